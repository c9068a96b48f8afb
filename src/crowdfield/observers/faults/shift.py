"""`shifted`: a step in an observer's error, or a faulty stretch of its record."""

from dataclasses import dataclass

import numpy as np

from crowdfield.arrays import TINY, Floats, Ints, means, sums
from crowdfield.observers.base import Observations
from crowdfield.observers.faults.base import Episodes, Fault, View, most_readings

_SHORTEST = 4  # readings; anything shorter is a spike
_LEAST_SHIFT = 1.5  # in sds of the observer's error
_CLIP = 3.0  # sds, so that one spike cannot carry a stretch


@dataclass(frozen=True)
class Shift(Fault):
    """A column for each of an observer's strongest episodes; the coefficient is its offset."""

    verdict = "shifted"
    width = 3
    slabs = ((0.0, 2.0),)
    follows_time = True
    searched = True

    @classmethod
    def offered(cls, data: Observations) -> list[Fault]:
        return [cls()] if data.space.clock is not None and most_readings(data) >= 12 else []

    def columns(self, view: View) -> Floats:
        columns = np.zeros((self.width, len(view.error)))
        rows = np.arange(len(view.error))  # of the observers that may have another episode
        for column in columns:
            new = np.r_[True, np.diff(view.data.observer[rows]) != 0]
            who, usual = np.cumsum(new) - 1, view.usual[view.data.observer[rows[new]]]
            sd = np.where(columns[:, rows].any(axis=0), np.inf, view.sd[rows])
            inside = _strongest(who, view.error[rows], sd, usual)
            column[rows] = inside & np.isfinite(sd)
            rows = rows[(sums(who, inside) > 0)[who]]
            if not len(rows):
                break
        return columns if view.data.part_of is None else _in_context(columns, view)

    def reason(self, coefficients: Floats, unit: float) -> str:
        return "Its error steps from one level to another."


def _in_context(columns: Floats, view: View) -> Floats:
    """For records that span tiles, whose episodes must then share a coefficient.

    Each column holds its episode's own size, and a tile's whole part of a record is one more
    episode if it is clearly worse than the rest.
    """
    data, weight = view.data, 1 / view.sd**2
    who, split = data.observer, data.counts < data.records.length
    rest = ~columns.any(axis=0)
    level, sd = data.mean(view.error, weight * rest), (data.mean(weight) + TINY) ** -0.5
    worse = split & (np.abs(level) > np.abs(view.usual) + _LEAST_SHIFT * sd)
    columns[-1] = np.where((worse & (data.counts >= _SHORTEST))[who], rest, columns[-1])
    for column in columns:
        column *= np.where(split, data.mean(view.error, weight * column) - view.usual, 1)[who]
    return columns


def _strongest(who: Ints, error: Floats, sd: Floats, usual: Floats) -> np.ndarray:
    """Flags on the stretch of each observer that differs most from the rest, if that is clear."""
    weight, count = 1 / sd**2, np.bincount(who)
    centre = usual + means(who, np.clip(error - usual[who], -_CLIP * sd, _CLIP * sd), weight)
    score = np.clip((error - centre[who]) / sd, -_CLIP, _CLIP)
    # Each reading inside gains its score less half the least shift: a likelihood ratio.
    up, down = (_best_run(who, count, s * score - _LEAST_SHIFT / 4) for s in (1, -1))
    start, stop = np.where(up[0] > down[0], up[1:], down[1:]).astype(int)
    clear = np.maximum(up[0], down[0]) > 2 * np.log(count)
    inside = Episodes(start[clear], stop[clear]).marked(len(who)) > 0

    rows = np.flatnonzero(clear[who])
    if len(rows):
        renumbered = (np.cumsum(clear) - 1)[who[rows]]
        inside[rows] = _sharpened(renumbered, error[rows], weight[rows], inside[rows])
    return inside


def _sharpened(who: Ints, error: Floats, weight: Floats, inside: np.ndarray) -> np.ndarray:
    """Move the edges to where they best part the two levels; the worse level is the fault."""
    count = np.bincount(who)
    for _ in range(2):
        within, without = (means(who, error, weight * side) for side in (inside, ~inside))
        gap = (within - without)[who]
        lean = np.clip((error - without[who]) / np.where(gap == 0, np.inf, gap) - 0.5, -1, 1)
        _, start, stop = _best_run(who, count, lean * weight / (means(who, weight) + TINY)[who])
        inside = Episodes(start.astype(int), stop.astype(int)).marked(len(who)) > 0
    within, without = (means(who, error, weight * side) for side in (inside, ~inside))
    left = error - np.where(inside, within[who], without[who])
    sd = np.sqrt(means(who, left**2, weight * ~inside))
    length = sums(who, inside & (weight > 0))
    real = (np.abs(within - without) > _LEAST_SHIFT * sd) & (length >= _SHORTEST)
    real &= count - length >= _SHORTEST
    return (inside ^ (np.abs(within) < np.abs(without))[who]) & real[who]


def _best_run(who: Ints, count: Ints, gain: Floats) -> Floats:
    """The total, start and stop of each observer's run of rows with the greatest total gain."""
    first, rows = np.cumsum(count) - count, np.arange(len(gain))
    after = np.cumsum(gain)
    # Sinking each record below all earlier ones restarts the running minimum.
    after -= (2 * np.cumsum(sums(who, np.abs(gain))))[who]
    before = after - gain
    lowest = np.minimum.accumulate(before)
    total = after - lowest
    best = np.maximum.reduceat(total, first)
    last = np.maximum.reduceat(np.where(total == best[who], rows, 0), first)
    begun = np.maximum.accumulate(np.where(before == lowest, rows, 0))
    return np.array([best, np.maximum(begun[last], first), last + 1])
