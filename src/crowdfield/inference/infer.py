"""Fitting one output from start to finish."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from crowdfield.arrays import Floats
from crowdfield.field.clock import Clock, duration
from crowdfield.field.space import Space
from crowdfield.field.transforms import Transform
from crowdfield.figures import figure
from crowdfield.inference import describing
from crowdfield.inference.calibration import Calibrated, Check, calibrate
from crowdfield.inference.loop import Outcome, Progress, alternate
from crowdfield.inference.observing import observe
from crowdfield.inference.references import Pairing, pair
from crowdfield.inference.rescaling import rescaled
from crowdfield.inference.result import Result, Settings
from crowdfield.inference.scale import choose_transform
from crowdfield.observers.base import Findings, Observations
from crowdfield.observers.crowd.findings import Marks
from crowdfield.observers.standing import lasting_faults
from crowdfield.tables import limits
from crowdfield.tables.readings import FEATURE, Readings

_OUTGROWN = 2  # once the readings have grown by this factor, scale and kernel are chosen afresh
_STATIONS_TO_CHOOSE, _THREADED_REFERENCES = 5, 1000
_BELIEVED = 0.1  # a reading's weight
_A_WALK = 10  # places
_MOST_NAMED = 6
_SCALES = {"linear": "linear", "sqrt": "square root", "log": "logarithmic"}


def infer(
    readings: Readings,
    reference: Readings | None,
    settings: Settings,
    progress: Progress = lambda text: None,
    previous: Result | None = None,
) -> Result:
    """Fit the readings. `previous`, a fit to the first of them, is the starting point."""
    used = readings.used
    if previous is not None and len(used) > _OUTGROWN * previous.memory["chosen from"]:
        previous = None
    space = lay_out(readings, settings, previous)
    if previous is not None and (space.clock is None) != (previous.space.clock is None):
        previous = None  # a snapshot has become a series, which is another kind of field
    transform = (
        previous.memory["transform"]
        if previous
        else choose_transform(used, space, settings.transform, settings.limits)
    )
    transform = transform.reaching(used["value"].to_numpy())
    data = observe(used, space, transform)
    pairing = None if reference is None else pair(reference.used, data)
    start = (previous.kernel, previous.memory) if previous else ()
    outcome = alternate(data, settings.model, progress, *start)
    result = conclude(data, outcome, pairing, settings, readings.roles.timezone, progress)
    result.memory["chosen from"] = previous.memory["chosen from"] if previous else len(used)
    return result


def conclude(
    data: Observations,
    outcome: Outcome,
    pairing: Pairing | None,
    settings: Settings,
    zone: str,
    progress: Progress,
) -> Result:
    """Put an outcome on the references' scale, and into the user's terms."""
    if np.ptp(data.y) == 0:
        value = figure(data.transform.unbounded(data.y)[0])
        reason = f"Every reading is {value}, so none can be checked."
        observers = outcome.findings.observers.assign(verdict="unchecked", reason=reason)
        blank = replace(outcome.findings, observers=observers, faults=None, coverage=None)
        outcome = replace(outcome, findings=blank)
    summary, calibrated = _summary(data, outcome, settings, zone), None
    outcome.findings.memory["transform"] = data.transform
    if pairing is not None:
        progress("Calibrating against the references")
        data, outcome, calibrated, check = _calibrate(data, outcome, pairing)
        coverage = check and (check.coverage, check.references)
        summary["fitted"] |= describing.correction_lines(calibrated.correction, data)
        summary["intervals"] = _intervals("left-out references", coverage)
        summary["notes"].append(
            "Bias and gain are against the references. Trust and verdicts are against the crowd, "
            "so an error that all share is nobody's fault."
        )
        if pairing.unmatched:
            summary["notes"].append(
                f"{pairing.unmatched:,} reference rows have no crowd readings to compare with."
            )
    elif data.observers > 1:
        summary["notes"].append(
            "With no reference, an error that the whole crowd shares cannot be seen. The scale is "
            "that of the largest group of observers who agree."
        )

    findings, space = outcome.findings, data.space
    transform = _within_sight(data, findings, pairing)
    faults = (
        lasting_faults(data, findings.observers) if findings.faults is None else findings.faults
    )
    for column in ("since", "until"):
        faults[column] = faults[column].dt.tz_convert(zone)
    return Result(
        space=space,
        transform=transform,
        kernel=outcome.kernel,
        surface=calibrated or outcome.surface,
        correction=calibrated.correction if calibrated else None,
        responses=findings.responses,
        steps=np.unique(data.points[:, space.time]),
        observers=_observers(data, findings, calibrated),
        faults=faults,
        readings=marked_readings(data, findings, transform, calibrated),
        summary=summary,
        memory=findings.memory,
    )


def _calibrate(
    data: Observations, outcome: Outcome, pairing: Pairing
) -> tuple[Observations, Outcome, Calibrated, Check | None]:
    """On a log scale a correction grows without bound, so the square root is tried as well."""
    ways = [(data, outcome)]
    if data.transform.kind == "log" and len(np.unique(pairing.station)) >= _STATIONS_TO_CHOOSE:
        ways.append(rescaled(data, outcome, "sqrt"))
    with threadpool_limits(1 if len(pairing.value) < _THREADED_REFERENCES else None):
        tried = [(d, o, *calibrate(o.surface, o.kernel, d, pairing)) for d, o in ways]
    return min(tried, key=lambda way: way[3].squared_error if way[3] else 0)


def _within_sight(data: Observations, findings: Findings, pairing: Pairing | None) -> Transform:
    """The transform with its ceiling at the largest believed value, not at the wildest."""
    believed = findings.corrected[findings.weight > _BELIEVED]
    top = np.nanmax(np.r_[believed, findings.others.mean, np.median(data.y)])
    transform = replace(data.transform, ceiling=float(top))
    return transform if pairing is None else transform.reaching(pairing.value)


def lay_out(readings: Readings, settings: Settings, previous: Result | None = None) -> Space:
    used, roles = readings.used, readings.roles
    clock = previous.space.clock if previous else None
    pooled = settings.model._pools_time and (roles.place or roles.item or roles.features)
    rated = roles.item and not roles.place  # an item is the same whenever it is rated
    if clock is None and "time" in used and not (pooled or rated or _lone_walk(used, settings)):
        observer = used["observer"].cat.codes.to_numpy(np.int64)
        clock = Clock.fitted(used["time"], observer, settings.step, roles.timezone)
    space = Space.fitted(used, roles, clock)
    if previous is not None:  # the kernel's lengths are in the earlier coordinates
        space = replace(previous.space, clock=clock, items=space.items)
    if clock is not None:
        limits.check("time_steps", len(pd.unique(clock.snapped(used["time"]))))
    return space


def _lone_walk(used: pd.DataFrame, settings: Settings) -> bool:
    """Whether one observer is in one place at a time, so that place and time cannot be parted."""
    if settings.step is not None or "x" not in used or len(used["observer"].cat.categories) > 1:
        return False
    return bool(used["time"].nunique() > len(used) / 2 and used["x"].nunique() > _A_WALK)


def _summary(data: Observations, outcome: Outcome, settings: Settings, zone: str) -> dict[str, Any]:
    space, transform, findings = data.space, data.transform, outcome.findings
    chosen = {"scale": _SCALES[transform.kind], "solver": outcome.method}
    ends = {"at least": transform.lower, "at most": transform.upper}
    bounds = [f"{side} {end:g}" for side, end in ends.items() if np.isfinite(end)]
    features = [name.removeprefix(FEATURE) for name in space.feature_names]
    named = {"limits": bounds, "features": features, "conditions": data.condition_names}
    chosen |= {role: _some(names) for role, names in named.items() if names}
    notes = list(findings.notes)
    sound = findings.observers["verdict"].isin(["ok", "unchecked"]).to_numpy()
    if space.clock is not None:
        chosen["step"] = f"{duration(space.clock.step)}, in {zone}"
        chosen["steps"] = f"{len(np.unique(data.points[:, space.time])):,}"
    elif data.stamps is not None and np.ptp(data.stamps) > 0:
        why = "they are one snapshot" if space.items is None else "items do not change"
        why = "one moving observer cannot tell place from time" if data.observers == 1 else why
        why = "this model has no time" if settings.model._pools_time else why
        notes.append(f"Times are pooled, because {why}.")
    return {
        "chosen": chosen,
        "fitted": describing.kernel_lines(outcome.kernel, space, transform)
        | describing.feature_lines(outcome.surface, data)
        | findings.fitted,
        "intervals": _intervals("left-out readings", findings.coverage),
        "notes": notes,
        "warnings": describing.doubts(data, outcome.kernel, outcome.converged, sound)
        + findings.warnings,
    }


def _some(names: Sequence[str]) -> str:
    more = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + (f" and {more} more" if more > 0 else "")


def _intervals(against: str, coverage: tuple[float, int] | None) -> dict[str, Any] | None:
    if coverage is None:
        return None
    return {"against": against, "level": 0.95, "coverage": coverage[0], "count": coverage[1]}


def _observers(
    data: Observations, findings: Findings, calibrated: Calibrated | None
) -> pd.DataFrame:
    """The model's table, with bias and gain against the references' scale if there is one."""
    table = findings.observers.copy()
    if data.group_ids[0] is not None:
        table.insert(0, "group", data.group_ids[data.group])
    if calibrated is not None:
        typical = data.mean(_known(findings.others.mean, data.y))
        crowd, truth = (
            [data.transform.unbounded(scale(typical + step)) for step in (0, 0.25, -0.25)]
            for scale in (np.asarray, calibrated.correction)
        )
        rise = truth[1] - truth[2]
        stretch = np.divide(crowd[1] - crowd[2], rise, out=np.ones(len(rise)), where=rise != 0)
        table[["bias", "bias_lower", "bias_upper"]] += (crowd[0] - truth[0])[:, None]
        table[["gain", "gain_lower", "gain_upper"]] *= stretch[:, None]
    return table


def marked_readings(
    data: Observations,
    findings: Findings | Marks,
    transform: Transform,
    calibrated: Calibrated | None,
) -> pd.DataFrame:
    expected, variance = findings.others.mean, findings.others.variance
    corrected = findings.corrected
    if transform.kind != data.transform.kind:
        expected, variance = data.transform.moved(transform, expected, variance)
        corrected = data.transform.onto(transform, corrected)
    if calibrated is not None:
        conditions = calibrated.conditions(data.points)[data.site]
        expected, corrected = (calibrated.correction(v, conditions) for v in (expected, corrected))
    columns = {
        "expected": transform.back(expected),
        "expected_sd": np.sqrt(variance) * transform.slope(expected),
        "corrected": transform.back(corrected),
        "weight": findings.weight,
    }
    return pd.DataFrame(columns, index=data.row).sort_index()


def _known(values: Floats, otherwise: Floats) -> Floats:
    return np.where(np.isnan(values), otherwise, values)
