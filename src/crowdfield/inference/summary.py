"""A result's summary: what was chosen, fitted and checked, with notes and warnings."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from crowdfield.calibration.by_references import ByReferences
from crowdfield.calibration.gold import ByGold
from crowdfield.calibration.references import Pairing
from crowdfield.calibration.scales import Calibration
from crowdfield.calibration.timing import SEVERAL_STEPS
from crowdfield.diagnosis.verdicts import Diagnosis
from crowdfield.figures import figure
from crowdfield.gp.clock import duration
from crowdfield.inference import descriptions
from crowdfield.inference.diagnostics import fit_warnings
from crowdfield.inference.guards import guards
from crowdfield.inference.named import known_as
from crowdfield.inference.reasons import family_phrases
from crowdfield.inference.result import Settings
from crowdfield.observers.evidence import NO_FAULT
from crowdfield.observers.interface import CrowdFit, Observations
from crowdfield.tables.messages import listing
from crowdfield.tables.readings import FEATURE

_MOST_NAMED = 6
_MOST_FAMILIES = 5  # that have a note each
_NEWS = {"faulty": "Newly faulty", "silent": "Newly silent", "recovered": "Recovered"}
_WELL_BEYOND = 0.25  # of a condition's sd, outside the range that the references saw
_OFTEN = 0.02  # the share of the crowd's sites that may lie there without a warning
_SCALES = {"linear": "linear", "sqrt": "square root", "log": "logarithmic", "ordinal": "ordinal"}


def summarise(
    data: Observations,
    fit: CrowdFit,
    calibration: Calibration,
    diagnosis: Diagnosis,
    settings: Settings,
    *,
    converged: bool,
    zone: str,
) -> dict[str, Any]:
    sound = np.isin(diagnosis.verdict, NO_FAULT)
    warnings = guards(data, fit, sound) + fit_warnings(data, fit.kernel, converged, sound)
    warnings += fit.remarks.warnings
    if isinstance(calibration, ByReferences):
        warnings += _beyond_calibration(calibration)
    return {
        "chosen": _chosen(data, fit, settings, zone),
        "fitted": descriptions.kernel_lines(fit.kernel, data.space, data.transform)
        | descriptions.feature_lines(fit.posterior, data)
        | fit.remarks.fitted
        | descriptions.calibration_lines(calibration, data),
        "intervals": _intervals(calibration),
        "notes": fit.remarks.notes
        + _family_notes(data, fit)
        + _pooling_notes(data, settings)
        + _unknown_names(data, settings)
        + _scale_notes(calibration, data),
        "warnings": warnings,
    }


def news(now: pd.Series, earlier: pd.Series) -> list[str]:
    """Notes on the observers whose status has changed since an earlier fit."""
    before = earlier.reindex(now.index)
    now = now.mask((now == "sound") & before.isin(["faulty", "silent"]), "recovered")
    changed = now[now != before]
    return [
        f"{words} since the last fit: {listing(changed.index[changed == status])}."
        for status, words in _NEWS.items()
        if (changed == status).any()
    ]


def _chosen(data: Observations, fit: CrowdFit, settings: Settings, zone: str) -> dict[str, str]:
    space = data.space
    transform = data.transform
    chosen = {"scale": _SCALES[transform.kind], "solver": fit.method}
    ends = {"at least": transform.lower, "at most": transform.upper}
    bounds = [f"{side} {end:g}" for side, end in ends.items() if np.isfinite(end)]
    features = [name.removeprefix(FEATURE) for name in space.feature_names]
    named = {"limits": bounds, "features": features, "conditions": data.condition_names}
    chosen |= {role: _some(names) for role, names in named.items() if names}
    if tolerance := settings.tolerance or fit.remarks.tolerance:
        chosen["tolerance"] = str(tolerance)
    if space.clock is not None:
        chosen["step"] = f"{duration(space.clock.step)}, in {zone}"
        chosen["steps"] = f"{len(np.unique(data.points[:, space.time])):,}"
    return chosen


def _family_notes(data: Observations, fit: CrowdFit) -> list[str]:
    phrases = enumerate(family_phrases(data.ids, fit.families), 1)
    notes = [f"Family {number} is {names}. Their {worth}." for number, (names, worth) in phrases]
    if (more := len(notes) - _MOST_FAMILIES) > 0:
        notes[_MOST_FAMILIES:] = [f"The observers' column 'family' names {more} more."]
    return notes


def _scale_notes(calibration: Calibration, data: Observations) -> list[str]:
    """Whose scale the truth is on, and what became of the references."""
    match calibration:
        case ByReferences(pairing=pairing):
            note = (
                "Bias and gain are against the references. Trust and verdicts are against the "
                "crowd, so an error that all share is nobody's fault."
            )
            return [note, *_unmatched(pairing.unmatched), *_timing_notes(pairing)]
        case ByGold(unmatched=count):
            note = (
                "Bias and gain are against the gold items, which also adjust the raters' weights."
            )
            return [note, *_unmatched(count)]
    if data.observers == 1:
        return []
    whose = "a typical rater" if data.space.rated else "the largest group of observers who agree"
    return [
        "With no reference, an error that the whole crowd shares cannot be seen. The scale is "
        f"that of {whose}."
    ]


def _unmatched(count: int) -> list[str]:
    return [f"{count:,} reference rows have no crowd readings to compare with."] if count else []


def _unknown_names(data: Observations, settings: Settings) -> list[str]:
    """Warn of ids in `retired` or `believe` that no observer has.

    A mistyped id would otherwise change nothing, without a word.
    """
    notes = []
    for kind, names in (("retired", settings.retired), ("believed", settings.believe)):
        ids = known_as(names, data.ids)
        if len(unknown := ids[~ids.isin(data.ids)]):
            notes.append(f"These {kind} observers have no readings: {listing(unknown)}.")
    return notes


def _pooling_notes(data: Observations, settings: Settings) -> list[str]:
    if data.space.clock is not None or data.stamps is None or not np.ptp(data.stamps):
        return []
    return [f"Times are pooled, because {_why_pooled(data, settings)}."]


def _why_pooled(data: Observations, settings: Settings) -> str:
    if settings.model._pools_time:
        return "this model has no time"
    if data.observers == 1:
        return "one moving observer cannot tell place from time"
    return "they are one snapshot" if data.space.items is None else "items do not change"


def _timing_notes(pairing: Pairing) -> list[str]:
    """A sentence for each way in which monitors' values were not taken as they were stamped."""
    if pairing.timings is None:
        return []
    found: dict[str, list[str]] = {}
    for name, (gap, length, shift) in zip(pairing.names, pairing.timings.to_numpy(), strict=True):
        if length * SEVERAL_STEPS <= gap:
            text = f"are means over {duration(length)} in every {duration(gap)}"
            found.setdefault(text, []).append(str(name))
        if shift == -length:
            text = f"agree best with the crowd if stamped at the end of their {duration(length)}"
            found.setdefault(text, []).append(str(name))
        elif shift:
            side = "behind" if shift > 0 else "ahead of"
            text = f"seem to have a clock or time zone {duration(abs(shift))} {side} the crowd's"
            found.setdefault(text, []).append(str(name))
    return [
        f"The references from {_some(names)} {text}, and were compared in that way."
        for text, names in found.items()
    ]


def _beyond_calibration(calibration: ByReferences) -> list[str]:
    """A warning for each condition that often lies well outside what the references saw."""
    conditions = calibration.truth.conditions
    covariates = calibration.correction.covariates
    found = []
    for k, (name, values) in enumerate(
        zip(conditions.names, conditions.values.T, strict=True), start=1
    ):
        low, high = covariates.seen[:, k]
        margin = _WELL_BEYOND * covariates.spread[k]
        share = np.mean((values < low - margin) | (values > high + margin))
        if share > _OFTEN:
            found.append(
                f"The references saw {name} only from {figure(low)} to {figure(high)}, and "
                f"{share:.0%} of the readings lie well beyond that range. There its effect is held "
                "level and the intervals are wider. Add references from those conditions."
            )
    return found


def _some(names: Sequence[str]) -> str:
    more = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + (f" and {more} more" if more > 0 else "")


def _intervals(calibration: Calibration) -> dict[str, Any] | None:
    held, count = calibration.coverage
    if not count:
        return None
    left_out = "references" if isinstance(calibration, ByReferences | ByGold) else "readings"
    return {
        "against": f"left-out {left_out}",
        "level": 0.95,
        "coverage": held / count,
        "count": count,
    }
