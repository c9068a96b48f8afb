"""Local events, such as a plume: too rare and too steep for the field's kernel to follow.

Each surprising reading gets its chance of being real from `surprises`. Those that are more likely
real than not are witnesses. They are left out of the field, and what they saw is laid over it.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from crowdfield.arrays import TINY, Z95, Floats, Ints, means, number
from crowdfield.gp.parts.short_range import ShortRange
from crowdfield.gp.posterior import Posterior
from crowdfield.gp.rows import LeaveOut
from crowdfield.observers.crowd.local.neighbours import NEIGHBOURS, simultaneous
from crowdfield.observers.crowd.local.residuals import Residuals
from crowdfield.observers.crowd.local.state import ReadingState
from crowdfield.observers.crowd.local.surprises import SURPRISING, Comparisons, chances
from crowdfield.observers.crowd.parameters import Parameters

_WHEN_BROKEN = 0.1  # the factor on a peak's odds, if its witness is known to be faulty
_DISTINCT_SPANS = 10  # in which an episode could lie; ends within that part of it count as the same
_STREET = 0.5  # in spacings of the places
_NEARBY_READINGS = 32  # that are searched for other passes by a moving observer's place


class _Errors(NamedTuple):
    """Of n readings, or of n observers' means. Each has NaN for its error if it says nothing."""

    error: Floats
    sd: Floats
    level: Floats  # from which the error is measured
    observer: Ints
    places: Floats
    record: Floats  # for each observer, as in `Comparisons`


def detect_passing_events(state: ReadingState, parameters: Parameters) -> ReadingState:
    """The stage that adds passing events to a new prediction, before they distort the rest."""
    state = replace(state, witnessed=None, surprises=())
    data = state.data
    step = state.step
    if state.neighbours is None or step is None or state.spec.short_records or not data.space.place:
        return state
    residuals = Residuals(state, parameters)
    passing = residuals.with_time_faults - state.each(parameters.intercept)
    noise = state.each(parameters.group_noise) * state.relative_stated
    heard = state.each(parameters.observers.credible) & ~state.stuck
    error = np.where(heard, state.clipped_by_medians(passing), np.nan)
    sd = np.sqrt(noise + residuals.loo_variance)
    errors = _Errors(error, sd, state.loo.mean, data.observer, _places(state), _record(parameters))
    rows = _surprising(errors, parameters)
    run = _runs(errors, rows)
    groupings = [(data.observer[rows], data.counts), (step[rows], np.bincount(step))]
    near = simultaneous(state.neighbours, rows, step)
    found = _judged(state, errors, rows, run, near, groupings)
    if not data.fixed[data.observer[rows]].all():
        # What a moving observer meets may be a lasting peak, which other passes would see too.
        there = _judged(state, errors, rows, run, _other_passes(errors, rows, run), groupings[:1])
        lasts = ~data.fixed[data.observer[rows]] & (there["chance"] > found["chance"])
        found[lasts] = there.assign(lasts=True, event=there["event"] + len(rows))[lasts]
    return _with_surprises(state, parameters, found.assign(row=rows, error=passing[rows]), False)


def detect_lasting_events(state: ReadingState, parameters: Parameters) -> ReadingState:
    """Add the events that last as long as the records."""
    data = state.data
    short = state.spec.short_records
    if state.neighbours is None or not data.space.place:
        return state
    offset = data.mean(Residuals(state, parameters).error) if short else parameters.intercept
    offset = offset - parameters.group_bias
    passing = parameters.group_noise + data.mean(state.loo.variance - state.loo.shared)
    # Successive errors are alike, so their variance falls only with the root of their number.
    sd = np.sqrt(
        parameters.hyper.bias_sd**2 + data.mean(state.loo.shared) + passing / np.sqrt(data.counts)
    )
    errors, middle, near = _of_observers(state, parameters, offset, sd, _record(parameters))
    who = _surprising(errors, parameters)
    near = near[who]
    found = _judged(state, errors, who, np.arange(len(who)), near, [])
    found = found.assign(row=middle[who], error=offset[who], lasts=True, event=-1 - found["event"])
    return _with_shared_steps(_with_surprises(state, parameters, found, True), state, parameters)


def _with_shared_steps(
    state: ReadingState, earlier: ReadingState, parameters: Parameters
) -> ReadingState:
    """Judge shifts that neighbours share as possible events.

    Neighbours whose errors step together, as when a street is closed, may have seen it happen.

    Each observer's strongest episode counts as one error. One that nobody bears out stays a fault.
    """
    data = state.data
    step = state.step
    if not parameters.design.searched or step is None or state.neighbours is None:
        return state
    residuals = Residuals(earlier, parameters)
    passing = residuals.with_time_faults - state.each(parameters.intercept)
    inside = state.columns[parameters.design.searched[0]] != 0
    # An episode at the start of a record is the same as a step the other way at its end.
    inside = (inside != state.each(inside[data.runs.first])) & ~state.stuck
    length = data.runs.total(inside)
    outside = ~inside & ~state.stuck
    passing -= state.each(data.runs.total(passing * outside) / (data.runs.total(outside) + TINY))
    first, last = (
        pd.Series(step).where(inside).groupby(data.observer).agg(end).to_numpy()
        for end in ("min", "max")
    )
    variance = parameters.group_noise + data.mean(residuals.loo_variance)
    error = data.runs.total(passing * inside) / np.maximum(length, 1)
    sd = np.sqrt(variance / np.sqrt(np.where(length, length, data.counts)))
    # A step passes for a drift or a gain, so those tell nothing against its observer.
    errors, _, near = _of_observers(state, parameters, error, sd, np.ones(data.observers))
    who = np.flatnonzero(np.abs(errors.error) > SURPRISING * errors.sd)
    near = near[who]
    # An episode at another time says nothing of this one.
    apart = np.abs(first[near] - first[who, None]) + np.abs(last[near] - last[who, None])
    near[apart > (last - first)[who, None] / _DISTINCT_SPANS] = -1
    # A step that reached far would be the field's to follow, so only close neighbours bear it out.
    distance = np.linalg.norm(errors.places[near] - errors.places[who, None], axis=2)
    near[(distance > _STREET * _spacing(state)) & np.isin(near, who)] = -1
    judged = _judged(state, errors, who, np.arange(len(who)), near, [], _DISTINCT_SPANS)
    judged = judged.set_axis(who)[judged["chance"].to_numpy() > 0.5]
    rows = np.flatnonzero(inside & np.isin(data.observer, judged.index))
    if state.witnessed is not None:
        rows = rows[np.isnan(state.witnessed[rows])]
    found = judged.loc[data.observer[rows]].reset_index(drop=True)
    found = found.assign(row=rows, error=passing[rows], event=-1 - data.observers - found["event"])
    return _with_surprises(state, parameters, found, False)


def _of_observers(
    state: ReadingState, parameters: Parameters, error: Floats, sd: Floats, record: Floats
) -> tuple[_Errors, Ints, Ints]:
    """One error for each observer, with its middle reading and its nearest observers then."""
    data = state.data
    assert state.neighbours is not None
    middle = data.runs.first + data.counts // 2
    heard = parameters.observers.credible & (state.spec.short_records | data.stays_at(middle))
    error = np.where(heard, error, np.nan)
    each = np.arange(data.observers)
    errors = _Errors(error, sd, state.loo.mean[middle], each, _places(state)[middle], record)
    near = simultaneous(state.neighbours, middle, state.step)
    return errors, middle, np.where(near < 0, -1, data.observer[near])


def _record(parameters: Parameters) -> Floats:
    """A factor on the odds that each observer's surprises are real.

    Low for an observer whose gain is wrong or who drifts, which no peak would explain.
    """
    shapes = [not fault.searched for fault in parameters.design.faults]
    broken = parameters.observers.fault_probabilities[:, shapes].max(axis=1, initial=0)
    return 1 - (1 - _WHEN_BROKEN) * broken


def _surprising(errors: _Errors, parameters: Parameters) -> Ints:
    """The positions of the errors that are large enough to be judged as peak or fault.

    Of an observer that the user believes, whatever lies outside the 95% interval.
    """
    least = np.where(parameters.observers.believed[errors.observer], Z95, SURPRISING)
    return np.flatnonzero(np.abs(errors.error) > least * errors.sd)


def _runs(errors: _Errors, rows: Ints) -> Ints:
    """A number for each run of one observer's surprises of one sign."""
    side = (errors.observer[rows] + 1) * np.sign(errors.error[rows])
    return np.cumsum((np.diff(rows, prepend=-2) > 1) | (np.diff(side, prepend=0) != 0)) - 1


def _other_passes(errors: _Errors, rows: Ints, run: Ints) -> Ints:
    """For each row, the nearest reading of each other pass by its place, at any time; or -1."""
    count = min(_NEARBY_READINGS, len(errors.error))
    near = KDTree(errors.places).query(errors.places[rows], np.arange(count) + 1)[1]
    # Readings are in order of observer and time, so those of one pass have close positions.
    reach = (count + np.bincount(run)[run])[:, None]
    earlier = np.column_stack([rows, near])
    repeated = np.zeros(near.shape, bool)
    for k in range(count):
        other = earlier[:, [k]]
        same = errors.observer[near[:, k:]] == errors.observer[other]
        repeated[:, k:] |= same & (np.abs(near[:, k:] - other) <= reach)
    first = np.argsort(repeated, axis=1, kind="stable")[:, :NEIGHBOURS]
    return np.take_along_axis(np.where(repeated, -1, near), first, axis=1)


def _judged(
    state: ReadingState,
    errors: _Errors,
    rows: Ints,
    run: Ints,
    near: Ints,
    groupings: list[tuple[Ints, Ints]],
    occasions: int = 1,
) -> pd.DataFrame:
    """The chances of the surprising `rows` of the errors, whose neighbours are `near`.

    Each error could have fallen on any of so many `occasions`.
    """
    if not len(rows):
        return pd.DataFrame({"chance": 0.0, "width": 0.0, "event": rows, "lasts": False})
    spacing = _spacing(state)
    position = np.full(len(errors.error) + 1, -1)
    position[rows] = np.arange(len(rows))
    distance = np.linalg.norm(errors.places[near] - errors.places[rows, None], axis=2)
    absent = (near < 0) | np.isnan(errors.error[near])
    scale = state.data.transform
    level = errors.level[rows]
    rise = scale.unbounded(level + errors.error[rows]) - scale.unbounded(level)
    comparisons = Comparisons(
        error=errors.error[rows],
        sd=errors.sd[rows],
        size=np.abs(rise) / (errors.sd[rows] * scale.slope(level)),
        record=errors.record[errors.observer[rows]],
        run=run,
        near=position[near],
        near_error=np.nan_to_num(errors.error[near]),
        near_sd=errors.sd[near],
        distance=np.where(absent, np.inf, distance / spacing),
    )
    real, width, event = chances(comparisons, occasions * len(errors.error), groupings)
    return pd.DataFrame({"chance": real, "width": width * spacing, "event": event, "lasts": False})


def _spacing(state: ReadingState) -> float:
    assert state.data.space.places is not None
    return state.data.space.places.spacing or 1.0


def _with_surprises(
    state: ReadingState, parameters: Parameters, found: pd.DataFrame, whole: bool
) -> ReadingState:
    """Record the surprises, and believe the likely ones. With `whole`, each is its whole record."""
    data = state.data
    rows = found["row"].to_numpy()
    chance = found["chance"].mask(parameters.observers.believed[data.observer[rows]], 1.0)
    found = found.assign(chance=chance, level=state.loo.mean[rows], whole=whole)
    excess = np.zeros(len(data.y))
    excess[rows] = found["error"] * (chance > 0.5)
    if whole:
        excess = state.each(data.runs.total(excess))
    state = replace(state, surprises=(*state.surprises, found))
    return _with_excess(state, excess, lasts=whole)


def surprises(state: ReadingState) -> pd.DataFrame | None:
    """`FieldFit.surprises`."""
    if not any(map(len, state.surprises)):
        return None
    data = state.data
    found = pd.concat([part for part in state.surprises if len(part)], ignore_index=True)
    found = found[state.counted(np.ones(len(data.y), bool))[found["row"]]]
    rows = found["row"].to_numpy()
    points = pd.DataFrame(data.points[data.site[rows]], found.index).add_prefix("point ")
    found = found.assign(
        observer=data.ids[data.observer[rows]],
        time=np.nan if data.stamps is None else data.stamps[rows],
    )
    first = pd.Series(data.row[rows], found.index).groupby(found["event"]).transform("min")
    # An event is named by its first reading, so that tiles need not agree on numbers.
    return found.assign(row=data.row[rows], event=2 * first + found["lasts"]).join(points)


def with_events(state: ReadingState, posterior: Posterior) -> Posterior:
    """Add the events to `posterior`, which is the field without the witnesses' readings."""
    if state.witnessed is None:
        return posterior
    data = state.data
    seen = np.flatnonzero(~np.isnan(state.witnessed))
    excess = state.witnessed[seen] - posterior.predict(data.points[data.site[seen]])[0]
    return posterior.plus("events", _event_component(state, seen, excess))


def _with_excess(state: ReadingState, excess: Floats, lasts: bool) -> ReadingState:
    """The state with each witness's prediction raised by what the other witnesses saw.

    `excess` is (n,): a witness's error against the smooth field, and zero for any other reading.
    """
    if not len(rows := np.flatnonzero(excess)):
        return state
    data = state.data
    loo = state.loo
    witnessed = np.full(len(excess), np.nan) if state.witnessed is None else state.witnessed.copy()
    witnessed[rows] = loo.mean[rows] + excess[rows]
    mean, variance = np.zeros((2, len(excess)))
    events = _event_component(state, rows, excess[rows])
    mean[rows], variance[rows] = events.predict(data.points[data.site[rows]], skip=1)
    variance += (excess - mean) ** 2  # events are rough, so no witness is checked finely
    loo = LeaveOut(loo.mean + mean, loo.variance + variance, loo.shared + variance * lasts)
    return replace(state, loo=loo, witnessed=witnessed)


def _places(state: ReadingState) -> Floats:
    return state.data.points.take(state.data.space.place, axis=1).take(state.data.site, axis=0)


def _event_component(state: ReadingState, rows: Ints, excess: Floats) -> ShortRange:
    """A short-range term that is `excess` at the witnesses, and zero at their calm neighbours."""
    data = state.data
    space = data.space
    assert state.neighbours is not None
    near = simultaneous(state.neighbours, rows, state.step)
    around = np.where(near < 0, rows[:, None], near)
    apart = data.points[data.site[around]] - data.points[data.site[rows], None]
    gaps = np.linalg.norm(apart[..., space.place], axis=2)
    least = space.places.spacing if space.places else 0.0
    reach = np.maximum(gaps.max(axis=1), least or 1.0)  # as far as its farthest neighbour
    calm = ~np.isin(data.site[around], data.site[rows])
    sites = np.r_[data.site[rows], data.site[around[calm]]]
    which, first = number(sites)
    values = np.r_[excess, np.zeros(calm.sum())]
    reaches = np.r_[reach, reach[np.nonzero(calm)[0]]]
    at = data.points[sites[first]]
    return ShortRange(space.place, space.time, at, means(which, values), means(which, reaches))
