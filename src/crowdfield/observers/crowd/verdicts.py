"""Naming each observer's main fault. A fault is named when it is likely, and large."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from crowdfield.arrays import TINY, Flags, Floats, Ints
from crowdfield.field.transforms import Transform
from crowdfield.figures import figure
from crowdfield.observers.crowd.state import (
    Account,
    Opinion,
    Population,
    gains,
    spans,
    truth_columns,
)
from crowdfield.observers.faults.base import FEWEST_FOR_SHAPE, Fault

LIKELY = 0.9
_LARGE = 0.5  # a fault's variance over a sound observer's
_UNUSUAL = 3.0  # in sds of the sound observers' coefficients
_MOSTLY_STUCK, _OFTEN_WILD = 0.1, 0.05  # shares of an observer's readings
_SLOW_ERRORS = 3.0  # times the variance of the others' view
_FAR_OUT = 4.0  # sds
_FEW_READINGS = 2
_LEAST_SPREAD = 1e-6  # of the truth within a record, for a slope to be fitted to it
_BLIND = 0.5  # the others' view is this uncertain, where the data's own variance is one


class Response(NamedTuple):
    """Each observer's error as a function of the truth, over the range that it saw."""

    mean: Floats
    slope: Floats
    line: Floats  # the variance that the slope explains
    bend: Floats  # and the rest
    gain: Floats  # against the truth, not its team
    gain_sd: Floats


@dataclass(frozen=True)
class Case:
    """The evidence on every observer, against the centre of its own team."""

    account: Account
    opinion: Opinion
    population: Population
    faults: tuple[Fault, ...]
    transform: Transform
    rated: bool

    @property
    def home(self) -> Ints:
        """The team by whose standard each is judged: a ring has none of its own."""
        return np.where(self.opinion.colludes, 0, self.opinion.team)

    @property
    def own(self) -> Floats:
        return self.opinion.coefficients - self.population.centres[self.home]

    @property
    def bias(self) -> Floats:
        return self.opinion.bias - self.population.centres[self.home, -1]

    @property
    def typical_noise(self) -> Floats:
        return self.population.noise[self.home]

    def moments(self, span: slice) -> tuple[Floats, Floats]:
        """The mean and the variance, over each record, of the error from some columns."""
        own, products = (
            self.own[:, :-1][:, span],
            self.account.products / self.account.rows[:, None, None],
        )
        mean = np.sum(own * products[:, :-1, -1][:, span], axis=1)
        square = np.einsum("ja,jab,jb->j", own, products[:, :-1, :-1][:, span, span], own)
        return mean, np.maximum(square - mean**2, 0)

    @cached_property
    def response(self) -> "Response":
        """Over a narrow range a curve can pose as a gain, so both are described afresh."""
        shaped, opinion = truth_columns(self.faults), self.opinion
        if not shaped:
            zero = np.zeros(len(self.bias))
            return Response(zero, zero, zero, zero, zero + 1, zero)
        products = self.account.products / self.account.rows[:, None, None]
        means = products[:, shaped, -1]
        together = products[:, 0, shaped] - means[:, :1] * means
        spread = np.maximum(together[:, 0], TINY)
        lines = np.where(
            spread[:, None] > _LEAST_SPREAD, together / spread[:, None], np.equal(shaped, 0)
        )
        slope, gain = (
            np.sum(c[:, shaped] * lines, axis=1) for c in (self.own, opinion.coefficients)
        )
        mean, variance = self.moments(slice(len(shaped)))
        scatter = opinion.noise + self.account.doubt / self.account.rows
        gain_sd = np.sqrt(
            np.minimum(opinion.gain_variance, 4 * scatter / (spread * self.account.rows + 1e-9))
        )
        line = slope**2 * spread
        return Response(mean, slope, line, np.maximum(variance - line, 0), 1 + gain, gain_sd)

    @cached_property
    def felt(self) -> tuple[Floats, Floats, Floats]:
        """In the user's units: a typical truth, and the bias and gain there, against the team."""
        transform, typical = self.transform, self.account.truth / self.account.rows
        reported = typical + self.bias + self.moments(slice(None))[0]
        gain = self.response.gain / gains(self.population.centres, self.faults)[self.home]
        truth, stretch = (
            transform.unbounded(typical),
            transform.slope(reported) / transform.slope(typical),
        )
        return truth, transform.unbounded(reported) - truth, gain * stretch

    def unchecked(self) -> Flags:
        few = self.account.rows <= _FEW_READINGS
        if not self.rated:
            return self.account.shared / self.account.rows > _BLIND
        return few | (
            self.opinion.offset_variance > _BLIND + self.opinion.noise / self.account.rows
        )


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


def sizes(case: Case) -> pd.DataFrame:
    """The squared error due to each fault that can be named; zero for the others."""
    opinion, population, account = case.opinion, case.population, case.account
    noise = case.typical_noise
    found, left = _varying(case)
    least = np.maximum(np.sqrt(noise), _UNUSUAL * population.spreads[-1])
    # The truth's own fine detail has long tails, and a reading or two cannot be told from it.
    fine = _FAR_OUT * np.sqrt(noise + account.shared / account.rows)
    least = np.where(account.rows <= _FEW_READINGS, np.maximum(least, fine), least)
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


def verdicts(case: Case, found: pd.DataFrame) -> np.ndarray:
    unfaulted = np.where(case.unchecked(), "unchecked", "ok")
    return np.where(found.max(axis=1) > 0, found.idxmax(axis=1), unfaulted).astype(object)


def reasons(case: Case, verdict: np.ndarray) -> list[str]:
    """A sentence for each observer, in the user's units."""
    account, opinion, transform = case.account, case.opinion, case.transform
    typical = account.truth / account.rows
    unit, own = transform.slope(typical), case.own
    truth, bias, gain = case.felt
    noise, usual = unit * np.sqrt(opinion.noise), unit * np.sqrt(case.typical_noise)
    gain, team_size = gain.round(2) + 0.0, np.bincount(opinion.team)
    chorus = opinion.chorus

    def reason(j: int) -> str:
        rows = int(account.rows[j])
        off = f"{figure(abs(bias[j]))} too {'high' if bias[j] > 0 else 'low'}"
        readings = f"{rows:,} reading{'s' * (rows != 1)}"
        match verdict[j]:
            case "ok":
                own_error = f"off by {bias[j]:+.2g}, with noise of {noise[j]:.2g}"
                return f"Agrees with the others over {readings}: {own_error}."
            case "unchecked":
                return f"Too few others overlap with its {readings} to check it."
            case "biased":
                return f"Reads {off} where the others imply {figure(truth[j])}, over {readings}."
            case "scaled":
                return f"Its readings change {gain[j]:.2f} times as much as the truth does."
            case "noisy":
                wild = f", and {int(account.wild[j]):,} are wild" if account.wild[j] else ""
                against = f"against {figure(usual[j])} for a sound observer"
                return f"Its readings scatter by {figure(noise[j])}, {against}{wild}."
            case "stuck":
                share = f"{int(account.stuck[j]):,} of {readings}"
                return f"Repeats one value while the truth changes, in {share}."
            case "unrelated":
                slope = f"its gain is {gain[j]:.2f} over {readings}"
                return f"Does not follow the truth: {slope}. It is left out."
            case "inverted":
                return f"Falls when the truth rises: its gain is {gain[j]:.2f}. It is turned round."
            case "colluding":
                what = "errors move together" if chorus[j] > 1 else f"readings are all about {off}"
                ring = team_size[opinion.team[j]]
                return f"One of {ring} observers whose {what}. They count as one."
        kinds = [
            (f, s)
            for f, s in zip(case.faults, spans(case.faults), strict=True)
            if f.verdict == verdict[j]
        ]
        fault, span = max(kinds, key=lambda kind: np.abs(own[j, kind[1]]).max())
        return fault.reason(own[j, span], unit[j])

    return [reason(j) for j in range(len(verdict))]
