"""`stuck`: a repeated value where a sound observer would have changed.

A stuck observer repeats itself for certain, and a sound one with a chance p_i, which is that of the
reading's rounding cell. So a run of equal readings is stuck with the log odds

    log(rate) - sum over its repeats of log p_i,

where the rate is the chance that an observer sticks at a given reading. A zero in dry weather has
p_i = 1, and is no evidence.
"""

import numpy as np

from crowdfield import priors
from crowdfield.arrays import Flags, Floats, Ints, sums
from crowdfield.observers.interface import Observations

_EQUAL = 1e-4  # readings this close, in sds of the data, are the same value
_SHORTEST = 3  # readings in a run that may be stuck
_BRIEF = 5  # runs of up to so many readings show how often an observer repeats itself anyway
_SURE = 3.0  # the log odds that a run needs, once its observer is known to stick
_CAUTION = 2.0  # a factor on p_i, since a sound observer's repeats come in spells
_STRAY = 2.0  # sds by which a sound observer may fall behind the truth with no evidence against it
_PSEUDO_REPEATS = 0.25  # the prior count of repeats, in one more neighbour


def stuck_rows(
    data: Observations, expected: Floats, sound_variance: Floats, neighbours: Ints | None
) -> Flags:
    """The rows in runs that are surely stuck. `sound_variance` is that of y - `expected`."""
    if data.space.clock is None:
        return np.zeros(len(data.y), bool)
    value = data.transform.unbounded(data.y) / data.transform.slope(np.zeros(1))
    repeats = np.r_[False, (np.abs(np.diff(value)) < _EQUAL) & (np.diff(data.observer) == 0)]
    run = np.cumsum(~repeats) - 1
    length = np.bincount(run)[run]
    rows = np.flatnonzero(repeats & (length >= _SHORTEST))
    if not len(rows):
        return np.zeros(len(data.y), bool)

    # `chance` is p_i, for each of the repeats in `rows`.
    first = np.flatnonzero(~repeats)
    sd = np.sqrt(sound_variance[rows])
    width = _cell_width(data)[rows]
    around = _neighbours_repeating(repeats, rows, neighbours)
    chance = np.maximum(_CAUTION * _in_same_cell(data, expected, rows, width), around)
    # Many small changes of the truth add up to one that should have shown.
    moved = np.abs(expected[rows] - expected[first[run[rows]]]) - width
    chance = np.minimum(chance, _CAUTION * _student_cdf(_STRAY - moved / (np.sqrt(2) * sd)))
    # Some observers repeat themselves often but briefly, being coarse or slow. That does not
    # excuse a pile of readings at a ceiling or floor of the observer's own.
    repeat_rate = data.mean(1.0 * repeats, 1.0 * (length <= _BRIEF))
    closed = np.isfinite(data.upper[rows] - data.lower[rows])
    chance = np.maximum(chance, closed * repeat_rate[data.observer[rows]])
    # At an end of the crowd's range, the cell holds every truth beyond it.
    for bound, side in ((data.lower, -1), (data.upper, 1)):
        end = np.isinf(bound[rows]) & (side * value[rows] > np.max(side * value) - _EQUAL)
        beyond = _student_cdf(side * (expected[rows[end]] - data.y[rows[end]]) / sd[end])
        chance[end] = np.maximum(_CAUTION * beyond, around[end])

    evidence = sums(run[rows], -np.log(np.minimum(chance, 1)), len(first))
    return np.asarray(_stuck_runs(data, evidence, data.observer[first])[run])


def _stuck_runs(data: Observations, evidence: Floats, owner: Ints) -> Flags:
    """Decide each run from its `evidence`, which is minus the sum of its log p_i.

    A run is stuck if it is likelier than not at the first rate. Such runs raise their observer's
    rate, at which its other runs must reach the log odds `_SURE`.
    """
    clear = evidence + np.log(priors.STUCK_RATE) > 0
    rate = priors.STUCK_RATE + sums(owner, clear, data.observers) / data.counts
    return clear | (evidence + np.log(rate)[owner] > _SURE)


def _cell_width(data: Observations) -> Floats:
    """Each reading's step of rounding. An open cell gets the mean of its observer's others."""
    closed = np.isfinite(data.upper - data.lower)
    width = np.where(closed, data.upper - data.lower, 0)
    return np.where(closed, width, data.runs.each(data.mean(width, 1.0 * closed))) + _EQUAL


def _in_same_cell(data: Observations, expected: Floats, rows: Ints, width: Floats) -> Floats:
    """The chance that the error's change cancels the truth's, to within the rounding."""
    follows = np.r_[False, np.diff(data.observer) == 0]
    change = np.abs(np.diff(data.y - expected, prepend=0))
    scale = data.mean(change, 1.0 * follows)[data.observer[rows]] + _EQUAL
    step = np.abs(expected[rows] - expected[rows - 1])
    return _student_cdf((width / 2 - step) / scale) - _student_cdf((-width / 2 - step) / scale)


def _neighbours_repeating(repeats: Flags, rows: Ints, neighbours: Ints | None) -> Floats:
    """The share of a row's neighbours that repeat too. What they all do is nobody's fault."""
    if neighbours is None:
        return np.full(len(rows), _PSEUDO_REPEATS)
    near = neighbours[rows]
    count = np.sum(repeats[near] & (near >= 0), axis=1)
    return np.asarray((count + _PSEUDO_REPEATS) / (np.sum(near >= 0, axis=1) + 1))


def _student_cdf(score: Floats) -> Floats:
    """The distribution function of Student's t with four degrees of freedom, in closed form."""
    root = np.sqrt(4 + score**2)
    rest = 4 / (root * (root + np.abs(score)))  # 1 - |score| / root, with all its digits
    tail = rest**2 * (3 - rest) / 4
    return np.where(score < 0, tail, 1 - tail)
