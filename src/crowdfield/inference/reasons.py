"""The sentences that give the reason for each observer's verdict."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from crowdfield.diagnosis.verdicts import NEAR_COPIES, Diagnosis
from crowdfield.figures import figure
from crowdfield.gp.transforms import Transform
from crowdfield.observers.evidence import NO_FAULT, Families, UserLine
from crowdfield.observers.fault_table import main_episodes, moments
from crowdfield.observers.interface import CrowdFit, Observations
from crowdfield.tables.messages import listing, quote

_FOLLOWS = {
    "curved": "Its response departs from a straight line",
    "conditional": "Its error follows the features",
    "drifting": "Its error drifts",
    "shifted": "Its error steps from one level to another",
}
KEEP_ONLY = "Keep only"  # begins the advice on a rater who is a copy


def reasons(data: Observations, fit: CrowdFit, diagnosis: Diagnosis) -> list[str]:
    """How each observer stands now, then its main fault, its family and the fault's cause."""
    if not np.ptp(data.y):
        value = figure(data.transform.unbounded(data.y)[0])
        return [f"Every reading is {value}, so none can be checked."] * data.observers
    finding = _findings(data.transform, fit, "rating" if data.space.rated else "reading")
    main = fit.evidence.main
    silence = _silences(data, diagnosis)
    since = _since(data, diagnosis.ongoing)
    dates = _dates(data, fit, diagnosis.ongoing)
    kin = family_phrases(data.ids, fit.families)

    def reason(j: int) -> str:
        parts = [silence.get(j)]
        cause = diagnosis.causes[j].evidence if j in diagnosis.causes else None
        if j in diagnosis.glaring:
            item, value, expected = next(diagnosis.glaring[j].itertuples(index=False))[:3]
            parts += [f"Gave {quote(item)} {value:g}, where the others imply {figure(expected)}."]
        if fit.families is not None and (kept := fit.families.kept[j]) >= 0:
            others = data.ids[(fit.families.kept == kept) & (np.arange(data.observers) != j)]
            same = (
                f"Gives all but the same answers as {listing(others)}"
                if len(others)
                else "Is a copy"
            )
            parts += [f"{same}. {KEEP_ONLY} {quote(data.ids[kept])}."]
        if diagnosis.copies[j] or diagnosis.by_cause[j]:
            parts += [cause]
        elif j in diagnosis.glaring and main[j] in NO_FAULT:
            parts += ["Its other ratings show no fault." * bool(data.counts[j] > 1)]
        elif diagnosis.present[j] != main[j]:
            now = since.get(j) or finding(j, diagnosis.present[j])
            parts += [
                now,
                cause,
                f"It has also been {main[j]}." * (main[j] not in NO_FAULT),
                dates.get(j),
            ]
        else:
            parts += [finding(j, main[j]), since.get(j), cause, dates.get(j)]
        if fit.families is not None and (number := fit.families.number[j]):
            names, worth = kin[number - 1]
            parts.append(f"It is one of {names}, whose {worth}.")
        return " ".join(filter(None, parts))

    return [reason(j) for j in range(data.observers)]


def family_phrases(ids: pd.Index, families: Families | None) -> list[tuple[str, str]]:
    """For each family in turn: its members, and what they are worth together."""
    if families is None:
        return []
    phrases = []
    for number in range(1, families.number.max() + 1):
        members = np.flatnonzero(families.number == number)
        correlation = families.correlation[members[0]]
        voices = len(members) / (1 + (len(members) - 1) * correlation)
        # What a looser family shares may be an insight, so its members keep much of their say.
        effect = (
            f"they count as {voices:.1f}" if correlation > NEAR_COPIES else "intervals are wider"
        )
        worth = f"errors correlate by {correlation:.2f}, so {effect}"
        phrases.append((listing(ids[members]), worth))
    return phrases


def _silences(data: Observations, diagnosis: Diagnosis) -> dict[int, str]:
    silent = np.flatnonzero(diagnosis.status == "silent")
    stamps = zip(silent.tolist(), _local(data, moments(data.records.until[silent])), strict=True)
    return {j: f"It has been silent since {last:%Y-%m-%d %H:%M %Z}." for j, last in stamps}


def _since(data: Observations, ongoing: pd.DataFrame) -> dict[int, str]:
    return {
        j: f"Since {since:%Y-%m-%d %H:%M %Z} it {what}."
        for j, since, _, what in _described(data, ongoing)
    }


def _dates(data: Observations, fit: CrowdFit, ongoing: pd.DataFrame) -> dict[int, str]:
    """By position, a sentence on the main episode of each dated main fault, if that is over."""
    if data.space.clock is None or fit.episodes is None:
        return {}
    main = main_episodes(pd.Series(fit.evidence.main, data.ids), fit.episodes)
    return {
        j: f"From {since:%Y-%m-%d %H:%M} to {until:%Y-%m-%d %H:%M %Z} it {what}."
        for j, since, until, what in _described(data, main.drop(ongoing.index, errors="ignore"))
    }


def _described(data: Observations, episodes: pd.DataFrame) -> Iterator[tuple[int, Any, Any, str]]:
    """Each episode's observer by position, its two ends, and what the observer does in it."""
    owners = data.ids.get_indexer(pd.Index(episodes["observer"])).tolist()
    since, until = (_local(data, pd.DatetimeIndex(episodes[end])) for end in ("since", "until"))
    # A dead rain gauge is right on most days, so the size of its error would say nothing.
    what = [
        "does not move" if kind == "stuck" else f"is off by {figure(size, signed=True)}"
        for kind, size in zip(episodes["kind"], episodes["size"], strict=True)
    ]
    return zip(owners, since, until, what, strict=True)


def _local(data: Observations, times: pd.DatetimeIndex) -> pd.DatetimeIndex:
    return times.tz_convert(data.space.clock.timezone if data.space.clock else "UTC")


def _findings(transform: Transform, fit: CrowdFit, noun: str) -> Callable[[int, str], str]:
    """The sentence on a fault of the observer at a position, or on its lack of one."""
    errors, evidence, remarks = fit.errors, fit.evidence, fit.remarks
    relative = errors.relative or (errors.offset, errors.gain)
    truth, bias, gain = UserLine.of(transform, errors.typical, *relative)
    gain = gain.round(2) + 0.0  # so that none is "-0.00"
    unit = transform.slope(errors.typical)
    noise = unit * np.sqrt(errors.noise)
    sound_noise = unit * np.sqrt(errors.sound_noise)
    stuck = errors.readings if errors.stuck is None else errors.stuck
    left_out = np.zeros(len(stuck)) if errors.outliers is None else errors.outliers + stuck

    verb = "Rates" if noun == "rating" else "Reads"

    def finding(j: int, verdict: str) -> str:
        count = int(errors.readings[j])
        readings = f"{count:,} {noun}{'s' * (count != 1)}"
        match verdict:
            case "ok":
                slight = abs(bias[j]) < noise[j] / 100
                offset = "no offset" if slight else f"off by {figure(bias[j], signed=True)}"
                own_error = f"{offset}, with noise of {figure(noise[j])}"
                apart = f", apart from {int(left_out[j]):,} that are left out" * bool(left_out[j])
                return f"Agrees with the others over {readings}{apart}: {own_error}."
            case "unchecked":
                return f"Too few others overlap with its {readings} to check it."
            case "biased":
                where = f"where the others imply {figure(truth[j])}"
                return f"{verb} {_too_far(bias[j])} {where}, over {readings}."
            case "scaled":
                return f"Its {noun}s change {gain[j]:.2f} times as much as the truth does."
            case "noisy":
                outliers = 0 if errors.outliers is None else int(errors.outliers[j])
                also = f", and {outliers:,} are wild" if outliers else ""
                against = f"against {figure(sound_noise[j])} for a sound observer"
                return f"Its {noun}s scatter by {figure(noise[j])}, {against}{also}."
            case "stuck":
                share = f"{int(stuck[j]):,} of {readings}"
                return f"Repeats one value while the truth changes, in {share}."
            case "unrelated":
                return f"Does not follow the truth: its gain is {gain[j]:.2f} over {readings}."
            case "inverted":
                return f"Falls when the truth rises: its gain is {gain[j]:.2f}."
            case "colluding":
                assert errors.ring_size is not None and errors.in_step is not None
                steady = f"they all read about {_too_far(bias[j])}"
                what = "their errors move together" if errors.in_step[j] else steady
                return f"Shares an error with {errors.ring_size[j] - 1} others: {what}."
        size = unit[j] * np.sqrt(evidence.sizes[verdict][j])
        return f"{_FOLLOWS[verdict]}, by {figure(size)} (root mean square)."

    def sentence(j: int, verdict: str) -> str:
        explained = verdict == evidence.main[j] and remarks.explanations.get(j)
        found = explained or finding(j, verdict)
        return f"{found} {remarks.handling.get(verdict, '')}".rstrip()

    return sentence


def _too_far(bias: float) -> str:
    return f"{figure(abs(bias))} too {'high' if bias > 0 else 'low'}"
