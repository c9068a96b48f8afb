"""Naming each observer's main fault. A fault is named when it is likely, and large."""

import numpy as np
import pandas as pd
from scipy import special

from crowdfield.arrays import Floats
from crowdfield.observers.crowd.case import FEW_READINGS, Case
from crowdfield.observers.crowd.state import (
    gains,
    spans,
)
from crowdfield.observers.faults.base import FEWEST_FOR_SHAPE

LIKELY = 0.9
_LARGE = 0.5  # a fault's variance over a sound observer's
_UNUSUAL = 3.0  # in sds of the sound observers' coefficients
_SLOW_ERRORS = 3.0  # times the variance of the others' view
_FAR_OUT = 4.0  # sds
_MOSTLY_STUCK, _OFTEN_WILD = 0.1, 0.05  # shares of an observer's readings


def verdicts(case: Case, found: pd.DataFrame) -> np.ndarray:
    unfaulted = np.where(case.unchecked(), "unchecked", "ok")
    return np.where(found.max(axis=1) > 0, found.idxmax(axis=1), unfaulted).astype(object)


def sizes(case: Case) -> pd.DataFrame:
    """The squared error due to each fault that can be named; zero for the others."""
    opinion, population, account = case.opinion, case.population, case.account
    noise = case.typical_noise
    found, left = _varying(case)
    least = np.maximum(np.sqrt(noise), _UNUSUAL * population.spreads[-1])
    # The truth's own fine detail has long tails, and a reading or two cannot be told from it.
    fine = _FAR_OUT * np.sqrt(noise + account.shared / account.rows)
    least = np.where(account.rows <= FEW_READINGS, np.maximum(least, fine), least)
    beyond = special.ndtr((np.abs(case.bias) - least) / np.sqrt(opinion.bias_variance + 1e-24))
    likely = np.maximum(1 - opinion.bias_chances[:, 0], beyond) > LIKELY
    found["biased"] = left**2 * likely * (np.abs(left) > least)
    lone = (account.rows == 1) & (opinion.noisy_chance > LIKELY)  # one reading is off, not noisy
    found["biased"] = np.where(lone, opinion.noise, found["biased"])
    found |= _in_users_units(case, found)
    often_wild = account.wild > np.maximum(_OFTEN_WILD * account.rows, 2)
    found["noisy"] = opinion.noise * (opinion.noisy_chance > LIKELY)
    found["noisy"] *= account.rows > 1
    found["noisy"] += often_wild * account.wild_error / account.rows
    stuck_error = account.stuck_error / account.rows
    found["stuck"] = stuck_error * (stuck_error > _LARGE * noise)

    # These make the other faults' sizes meaningless, so they come first, in this order.
    gain = case.response.gain / gains(population.centres, case.faults)[case.home]
    overriding = {
        "inverted": gain + 1.5 * case.response.gain_sd < 0,
        "unrelated": opinion.dropped,
        "stuck": account.stuck > _MOSTLY_STUCK * account.rows,
        "colluding": opinion.colludes,
    }
    for rank, (verdict, applies) in enumerate(overriding.items()):
        found[verdict] = np.where(applies, 1e12 * (rank + 1), found.get(verdict, 0))
    return pd.DataFrame(found)


def _varying(case: Case) -> tuple[dict[str, Floats], Floats]:
    """The sizes of the faults that have columns, and the offset that they leave unexplained."""
    opinion, account, response = case.opinion, case.account, case.response
    # The others' view errs slowly too, and that must not be put down to the observer.
    least = _LARGE * case.typical_noise + _SLOW_ERRORS * account.doubt / account.rows
    follows = np.array([fault.follows_truth for fault in case.faults], bool)
    left = case.bias + response.mean
    found: dict[str, Floats] = {}
    for index, (fault, span) in enumerate(zip(case.faults, spans(case.faults), strict=True)):
        (mean, variance), chance = case.moments(span), opinion.fault_chances[:, index]
        own = case.own[:, span]
        if fault.follows_truth:
            mean, chance = 0 * mean, opinion.fault_chances[:, follows].sum(axis=1)
            variance, own = (
                (response.bend, own) if index else (response.line, response.slope[:, None])
            )
        unusual = np.any(np.abs(own) > _UNUSUAL * case.population.spreads[span], axis=1)
        named = (
            (chance > LIKELY) & unusual & (variance > least) & (account.rows >= FEWEST_FOR_SHAPE)
        )
        if fault.follows_truth:
            # A bend, or a gain about the user's zero, brings an offset, which is no second fault.
            zero = (
                case.transform.forward(np.zeros(1)) if case.transform.kind == "linear" else np.nan
            )
            rest = left + response.slope * (zero - account.truth / account.rows)
            rest = np.where(left**2 < 4 * variance, 0, left) if index else rest
            owns = named & (np.abs(rest) < np.abs(left))
            mean, left = np.where(owns, left, 0), np.where(owns, rest, left)
        found[fault.verdict] = np.maximum(found.get(fault.verdict, 0), named * (variance + mean**2))
    return found, left


def _in_users_units(case: Case, found: dict[str, Floats]) -> dict[str, Floats]:
    """On a bent scale an offset is a gain, and a gain an offset. Users mean their own units."""
    if case.transform.kind == "linear" or "scaled" not in found:
        return {}
    truth, bias, gain = case.felt
    scaled = np.abs(bias - (gain - 1) * truth) < np.abs(bias) / 2
    scaled |= np.abs(gain - 1) * truth > 2 * np.abs(bias)
    scaled &= (case.opinion.gain_variance > 0) & (case.account.rows >= FEWEST_FOR_SHAPE)
    size = found["biased"] + found["scaled"]
    return {"biased": size * ~scaled, "scaled": size * scaled}
