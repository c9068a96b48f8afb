"""Warnings that the whole fit may be wrong. They come first in the summary."""

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from crowdfield.arrays import Flags, Floats, means, spaced
from crowdfield.errors import InputError
from crowdfield.figures import figure
from crowdfield.observers.interface import CrowdFit, Observations

_FULL_TURN = 360.0  # degrees
_FEWEST_CHANGES = 30  # between successive readings, to judge their pattern by
_ONE_WAY = 0.95  # the share of a running total's changes that are rises; the rest are resets
_LONG_RECORD = 20  # readings; anything may rise for a shorter time
_POINTS_TRIED = 200  # at which estimates are compared with the readings' range
_OVERSHOOT = 0.25  # of the readings' range, by which an estimate may lie outside it

# For the comparison with inverse distance.
_JUDGED = 10_000  # readings, roughly, in the steps that are sampled
_NEAREST = 8  # readings that it averages
_FEWEST_OBSERVERS = 5
_CLEARLY_WORSE = 1.15  # times the mean absolute error
_BEYOND_CHANCE = 2.5  # standard errors, over observers

_ANGLES = (
    "The values look like compass angles, which wrap from 360 to 0, so their means are wrong near "
    "north. Fit their sine and cosine as two value columns."
)


def refuse_angles(data: Observations) -> None:
    if not data.space.rated and _are_angles(data):
        raise InputError(
            f"{_ANGLES} If they are no angles, give transform='linear' (--transform linear)."
        )


def guards(data: Observations, fit: CrowdFit, sound: Flags) -> list[str]:
    if np.ptp(data.y) == 0:
        return []
    checks = (
        _ANGLES if _are_angles(data) else None,
        _running_total(data),
        _out_of_range(data, fit),
    )
    found = [*checks, _worse_than_inverse_distance(data, fit.loo.mean, sound)]
    return [warning for warning in found if warning]


def _changes(data: Observations, values: Floats) -> Floats:
    """From each reading to its observer's next, in time."""
    if data.stamps is None or data.space.items is not None:
        return np.zeros(0)
    return np.diff(values)[np.diff(data.observer) == 0]


def _are_angles(data: Observations) -> bool:
    """Whether the values look like compass angles.

    Angles pile up on both sides of north, or cross it more often than they swing half round.
    """
    turns = data.transform.unbounded(data.y) / _FULL_TURN
    if not (-1e-6 < turns.min() < 0.1 and 0.9 < turns.max() < 1 + 1e-6):
        return False
    low, middle, high = np.histogram(turns, [-1, 0.2, 0.8, 2])[0] / len(turns)
    _, swings, crossings = np.histogram(np.abs(_changes(data, turns)), [0, 0.25, 0.75, 2])[0]
    return bool(min(low, high) > max(middle, 0.1) or crossings > max(swings, _FEWEST_CHANGES))


def _running_total(data: Observations) -> str | None:
    changes = _changes(data, data.y)
    changes = changes[changes != 0]
    if len(changes) < _FEWEST_CHANGES or np.median(data.counts) < _LONG_RECORD:
        return None
    if np.mean(changes > 0) < _ONE_WAY:
        return None
    return (
        "The values hardly ever fall, as in a running total. Totals that began at different times "
        "cannot be compared. If these are totals, fit the change from each reading to the next."
    )


def _out_of_range(data: Observations, fit: CrowdFit) -> str | None:
    """Check whether the estimates lie far outside the range of the readings.

    Judged on the crowd's own scale, since a reference may rightly move it anywhere.
    """
    points = data.points[spaced(len(data.points), _POINTS_TRIED)]
    estimates = data.transform.back(fit.posterior.predict(points)[0])
    low, high = data.transform.unbounded(np.array([data.y.min(), data.y.max()]))
    beyond = np.maximum(low - estimates, estimates - high)
    if beyond.max() <= _OVERSHOOT * (high - low):
        return None
    return (
        f"Do not rely on this fit: it estimates {figure(estimates[beyond.argmax()])}, and the "
        f"readings run from {figure(low)} to {figure(high)}. Give the truth's limits, or try "
        "transform='linear'."
    )


def _worse_than_inverse_distance(data: Observations, predicted: Floats, sound: Flags) -> str | None:
    """Check whether inverse distance predicts sound observers clearly better than the fit.

    Both predict each sound observer from the others, at the same step.
    """
    space = data.space
    if not space.place or sound.sum() < _FEWEST_OBSERVERS:
        return None
    step = pd.factorize(data.points[:, space.time].sum(axis=1), sort=True)[0][data.site]
    sizes = np.bincount(step)
    chosen = np.isin(step, spaced(len(sizes), max(_JUDGED // sizes.max(), 1)))
    rows = np.flatnonzero(chosen & sound[data.observer] & np.isfinite(predicted))
    rows = rows[spaced(len(rows), 10 * _JUDGED)]
    places = data.points[data.site[rows]][:, space.place]
    if len(rows) <= _NEAREST or not (extent := np.ptp(places, axis=0).sum()):
        return None
    # Places are now at most 1 apart and steps at least 2, so a distance under 2 is the same step.
    located = np.column_stack([places / extent, 2 * step[rows]])
    asked = spaced(len(rows), _JUDGED // 5)
    distance, near = KDTree(located).query(located[asked], _NEAREST + 1)

    observer = data.observer[rows]
    values = data.transform.unbounded(data.y[rows])
    weight = ((observer[near] != observer[asked, None]) & (distance < 2)) / (distance**2 + 1e-12)
    judged = np.count_nonzero(weight, axis=1) >= _NEAREST // 2
    asked = asked[judged]
    if len(who := np.unique(observer[asked], return_inverse=True)[1]) == 0:
        return None
    baseline = np.average(values[near[judged]], axis=1, weights=weight[judged])
    theirs = means(who, np.abs(baseline - values[asked]))
    ours = means(who, np.abs(data.transform.back(predicted[rows[asked]]) - values[asked]))
    gap = ours - theirs
    clear = gap.mean() > _BEYOND_CHANCE * gap.std() / np.sqrt(len(gap))
    if len(gap) < _FEWEST_OBSERVERS or not clear or ours.mean() <= _CLEARLY_WORSE * theirs.mean():
        return None
    return (
        "This fit predicts left-out observers worse than inverse distance does: its mean error is "
        f"{figure(ours.mean())}, against {figure(theirs.mean())}. Compare other settings with "
        "evaluate before you use the map."
    )
