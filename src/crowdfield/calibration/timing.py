"""The interval that each reference is a mean over, and the evidence for it.

A monitor's stamps show how often it reports, but not for how long it samples, nor whether its
clock is the crowd's. Each candidate says which of the crowd's steps a value belongs with. A line
through n such pairs leaves a mean square s^2, and its log evidence is -n' log(s^2) / 2, where
n' = n (1 - r) / (1 + r) allows for a correlation r between successive residuals.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from crowdfield import priors
from crowdfield.arrays import Floats, Ints, evenly, number
from crowdfield.autocorrelation import effective_share
from crowdfield.gp.clock import Clock, seconds, typical_gap
from crowdfield.gp.posterior import Posterior
from crowdfield.observers.interface import Observations
from crowdfield.tables.parsing.durations import DAY, HOUR, MONTH

SEVERAL_STEPS = 1.5  # an interval of fewer steps than this is matched with a single step
_USUAL_DURATIONS = (HOUR, DAY, 7 * DAY, 14 * DAY)
_HOURS_OFF = np.arange(-12, 13)  # by which a clock may be wrong
_MOSTLY_SEEN = 0.7  # the least observed share of an interval, relative to the best observed one
_PARTS = 12  # of an interval, at most. Each is observed if it holds an observed step.
_JUDGED = 150  # the most values of each monitor on which timings are compared
_STEPS_JUDGED = 24  # the most steps that stand for each of their intervals
_FEWEST_JUDGED = 5
_NEARLY_MONTHS = 0.08  # of a month; a gap this near to a whole number of months is that number
_RESOLUTION = 1e-4  # a mean square that is as good as none; the readings' variance is one


class Timing(NamedTuple):
    """A value stamped t is the mean from t + shift, for `duration`. Both are in seconds."""

    duration: float
    shift: float = 0.0


def stamped_timings(reference: pd.DataFrame, step: float) -> pd.DataFrame:
    """Each monitor's timing if its values follow one another with no pause, by its code."""
    stamps = seconds(reference["time"])
    monitor = reference["observer"].cat.codes.to_numpy()
    usual = typical_gap(stamps, monitor) or typical_gap(stamps, 0 * monitor) or step
    gaps = np.full(len(reference["observer"].cat.categories), usual)
    for code, rows in pd.Series(monitor).groupby(monitor).indices.items():
        gaps[code] = typical_gap(stamps[rows], monitor[rows]) or usual
    months = np.round(gaps / MONTH)
    monthly = np.abs(gaps / MONTH - months) < _NEARLY_MONTHS * (months > 0)
    gaps = np.where(monthly, months * MONTH, gaps)
    return pd.DataFrame({"gap": gaps, "duration": gaps, "shift": 0.0})


def choose_timings(reference: pd.DataFrame, data: Observations, crowd: Posterior) -> pd.DataFrame:
    """Each monitor's most probable timing."""
    clock = data.space.clock
    assert clock is not None
    timings = stamped_timings(reference, clock.step)
    steps = np.unique(data.points[:, data.space.time[0]])
    crowd = crowd.rough(data.space.time)
    position = clock.position(reference["time"])
    during = reference[(position > steps[0] - 1) & (position < steps[-1] + 1)]
    for _, rows in during.sort_values("time").groupby("observer", observed=True):
        code = rows["observer"].cat.codes.iloc[0]
        rows = rows.iloc[evenly(len(rows), _JUDGED)]
        stated = "duration" in rows and rows["duration"].notna().all()
        duration = rows["duration"].median() if stated else timings.loc[code, "gap"]
        candidates = _candidates(duration, stated, clock.step)
        best = Timing(duration)
        if len(candidates) > 1 and len(rows) >= _FEWEST_JUDGED:
            best = _most_probable(candidates, rows, data, steps, crowd)
        timings.loc[code, list(Timing._fields)] = best
    return timings


def intervals(reference: pd.DataFrame, timings: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    """The start and the end of each row's interval. A duration that is stated is kept."""
    own = timings.iloc[reference["observer"].cat.codes]
    return _bounds(reference, own["duration"].to_numpy(), own["shift"].to_numpy())


def steps_within(
    start: pd.Series, end: pd.Series, clock: Clock, steps: Floats, most: int
) -> tuple[Ints, Floats]:
    """At most `most` of the crowd's `steps` in each interval: (the interval's row, the step)."""
    begins = clock.position(start) - 1e-6
    length = clock.position(end) - 1e-6 - begins
    first, stop = (np.searchsorted(steps, begins + side * length) for side in (0, 1))
    long = length >= SEVERAL_STEPS
    # Steps are seen unevenly where some observers report far more often than others do.
    parts = np.clip(np.round(length), 1, _PARTS)[:, None]
    edges = begins[:, None] + length[:, None] * np.minimum(np.arange(_PARTS + 1) / parts, 1)
    share = np.count_nonzero(np.diff(np.searchsorted(steps, edges)), axis=1) / parts[:, 0] * long
    # An interval that the crowd mostly missed would be compared with the wrong hours.
    seen = np.where(long & (share >= _MOSTLY_SEEN * share.max()), stop - first, 0)

    snapped = clock.snapped(start)
    after = np.minimum(np.searchsorted(steps, snapped - 1), len(steps) - 1)
    count = np.where(long, np.minimum(seen, most), np.abs(steps[after] - snapped) <= 1)
    row = np.repeat(np.arange(len(start)), count)
    within = np.arange(len(row)) - (np.cumsum(count) - count)[row]
    index = first[row] + (2 * within + 1) * seen[row] // (2 * count[row])
    return row, np.where(long[row], steps[np.minimum(index, len(steps) - 1)], snapped[row])


def _bounds(
    reference: pd.DataFrame, duration: Floats | float, shift: Floats | float
) -> tuple[pd.Series, pd.Series]:
    stated = reference["duration"].to_numpy() if "duration" in reference else np.nan
    length = np.broadcast_to(np.where(np.isnan(stated), duration, stated), len(reference))
    start = _later(reference["time"], np.broadcast_to(shift, len(reference)))
    return start, _later(start, length)


def _later(times: pd.Series, lengths: Floats) -> pd.Series:
    """Each time plus its length in seconds. Multiples of `MONTH` are calendar months."""
    later = times + pd.to_timedelta(lengths, unit="s")
    for length in np.unique(lengths[(lengths % MONTH == 0) & (lengths != 0)]):
        # From the middle of the month, since local midnight on the 1st may be the 31st in UTC.
        middle = times + pd.Timedelta(days=14)
        days = middle + pd.DateOffset(months=int(length / MONTH)) - middle
        later = later.where(lengths != length, times + days)
    return later


def _candidates(longest: float, stated: bool, step: float) -> dict[Timing, float]:
    """Timings that the crowd's steps can tell apart, each with the log odds against it."""
    durations = {longest: 0.0}
    if not stated:
        shorter = [d for d in (step, *_USUAL_DURATIONS) if step <= d <= longest / SEVERAL_STEPS]
        durations |= dict.fromkeys(shorter, priors.AGAINST_SHORTER)
    found: dict[Timing, float] = {}
    for duration, against in durations.items():
        shifts = {0.0: 0.0}
        if step <= HOUR and duration <= DAY:
            shifts = dict.fromkeys(HOUR * _HOURS_OFF, priors.AGAINST_WRONG_CLOCK) | shifts
        if duration * SEVERAL_STEPS > step:
            shifts[-duration] = priors.AGAINST_END_STAMP
        found |= {Timing(duration, shift): against + odds for shift, odds in shifts.items()}
    return dict(sorted(found.items(), key=lambda candidate: candidate[1]))


def _most_probable(
    candidates: dict[Timing, float],
    rows: pd.DataFrame,
    data: Observations,
    steps: Floats,
    crowd: Posterior,
) -> Timing:
    """The timing with the greatest evidence.

    The first candidate is the stamps as they stand. Each other is compared with it.
    """
    level = _levels(list(candidates), rows, data, steps, crowd)
    truth = data.transform.forward(rows["value"].to_numpy())
    scores = []
    for other, against in zip(level, candidates.values(), strict=True):
        both = np.isfinite(level[0] + other)
        log_bayes_factor = 0.0
        if both.sum() >= _FEWEST_JUDGED:
            before, _ = _misfit(truth[both], level[0, both])
            after, count = _misfit(truth[both], other[both])
            log_bayes_factor = count / 2 * np.log(before / after)
        scores.append(log_bayes_factor - against)
    return list(candidates)[int(np.argmax(scores))]


def _levels(
    timings: list[Timing], rows: pd.DataFrame, data: Observations, steps: Floats, crowd: Posterior
) -> Floats:
    """The crowd's mean over each row's interval under each timing, (timings, rows), or NaN."""
    space = data.space
    assert space.clock is not None
    tried = np.repeat(timings, len(rows), axis=0)
    row = np.tile(np.arange(len(rows)), len(timings))
    bounds = _bounds(rows.iloc[row].reset_index(drop=True), *tried.T)
    interval, step = steps_within(*bounds, space.clock, steps, _STEPS_JUDGED)
    if not len(interval):
        return np.full((len(timings), len(rows)), np.nan)
    points = space.at_steps(space.points(rows)[row[interval]], step)
    site, first = number(*points[:, space.lasting + space.time].T)
    values = data.transform.unbounded(crowd.predict(points[first])[0])[site]
    mean = pd.Series(values).groupby(interval).mean().reindex(range(len(row))).to_numpy()
    return data.transform.forward(mean).reshape(len(timings), len(rows))


def _misfit(truth: Floats, level: Floats) -> tuple[float, float]:
    """The mean square about a rising line, and the number of independent residuals."""
    truth = truth - truth.mean()
    level = level - level.mean()
    residual = truth - level * max(level @ truth, 0) / (level @ level + _RESOLUTION)
    squares = residual @ residual + _RESOLUTION * (truth @ truth + _RESOLUTION)
    share = effective_share(residual[1:] @ residual[:-1] / squares)
    return squares / len(truth), (len(truth) - 2) * share
