"""The chance that a surprising reading is real, and not its observer's fault.

A reading is surprising if it lies far from what the other observers imply. Either its observer has
a fault, or the truth has a local peak or dip there. A fault tells nothing of the neighbours. A peak
of width w is also seen by a neighbour at the distance d, with the chance q(d / w), and then at
about the same height. So the odds that reading i is real are

    r_i / f_i * sum over w of p(w) prod over neighbours j of (1 - q_j + q_j g_j / h_j).

g_j is the density of neighbour j's error if it sees the peak, and h_j if it is sound or has a fault
of its own. r is the rate of peaks, and f the rate of faults, both of about this size and sign.
They are learned from the crowd by EM. f is higher for an observer, and at a step, that has other
faults: each has a gamma-distributed factor on the crowd's rate.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse, special
from scipy.sparse.csgraph import connected_components

from crowdfield import priors
from crowdfield.arrays import Floats, Ints, means, pairs, sums

SURPRISING = 5.0  # a standard score
_WIDTHS = np.tile(2.0 ** np.arange(-3, 4), 2)  # in spacings of the places, for each of two shapes
_SAME_SPOT = 0.05  # spacings, within which it misses neither
_DIED_AWAY = 2.5  # widths
_MOST_ALONE = 0.5  # odds. No rate of broad peaks shows that a lone one is likelier than a fault.
_SURE = 30.0  # log odds
_ROUNDS = 4  # of EM


class Comparisons(NamedTuple):
    """m surprising readings, each with its k nearest readings of other observers."""

    error: Floats  # (m,)
    sd: Floats  # (m,), of a sound error
    size: Floats  # (m,): the error over its sd, when both are in the user's units
    record: Floats  # (m,): a factor on the odds, for other signs that its observer is broken
    run: Ints  # (m,): successive surprises of one observer share a number
    # These are (m, k). A missing neighbour is infinitely far away.
    near: Ints  # its position among the m, or -1 if it is not surprising
    near_error: Floats
    near_sd: Floats
    distance: Floats  # in spacings of the places


class Chances(NamedTuple):
    """Each has an entry for each surprise."""

    real: Floats
    width: Floats  # the peak's, if it is real, in spacings of the places
    event: Ints  # surprises that bear each other out, or follow one another, share a number


def chances(found: Comparisons, readings: int, groupings: list[tuple[Ints, Ints]]) -> Chances:
    """Each surprise's chance of being a real peak, with the rates of peaks and faults from EM.

    Each grouping, such as by observer, is each surprise's group and each group's readings.
    """
    score = found.error / found.sd
    length = np.bincount(found.run)[found.run]
    sees = np.exp(-((found.distance[..., None] / _WIDTHS) ** 2) / 2)  # q, (m, k, widths)
    ragged = np.repeat(priors.RAGGED, len(_WIDTHS) // 2)
    sees *= 1 + ragged * np.expm1(-found.distance / _SAME_SPOT)[..., None]
    if_seen = _student(
        found.near_error - found.error[:, None], priors.HEIGHT_SD * found.error[:, None]
    )
    if_sound = _student(found.near_error, found.near_sd)
    # Two runs of faults overlap by chance in proportion to their lengths.
    overlap = length[:, None] + np.where(found.near < 0, 0, length[found.near] - 1)
    # Faults of about one size are spread over a range that is about as wide as that size.
    spread = np.maximum(np.abs(found.near_error), np.abs(found.error[:, None]))
    as_large = (found.near >= 0) & (score[found.near] / score[:, None] > 0.5)

    real = np.zeros(len(score))
    witnesses = np.ones(len(score))
    for _ in range(_ROUNDS):
        # A run counts once, and so does a peak, however many see it.
        faults = (1 - real) / length
        share = real / length / witnesses
        peaks = _others_as_large(score, share, found.run)
        peaks = np.maximum(peaks - np.sum(share[found.near] * as_large, axis=1), 0)  # not its own
        peak_rate = (
            priors.PEAKS_SEEN / (1 + (found.size / priors.USUAL_PEAK) ** 2) + peaks
        ) / readings
        alike = priors.FAULTS_SEEN + _others_as_large(score, faults, found.run)
        fault_rate = alike / readings
        for group, sizes in groupings:
            others = sums(group, faults)[group] - _own_share(faults, found.run, group)
            expected = faults.sum() * sizes[group] / readings
            fault_rate *= (priors.EVENNESS + others) / (priors.EVENNESS + expected)

        near_rate = np.where(found.near < 0, fault_rate[:, None], fault_rate[found.near])
        ratio = if_seen / (if_sound + np.minimum(near_rate * overlap, 1) / spread)
        evidence = np.log1p(sees * (ratio[..., None] - 1)).sum(axis=1) - np.log(len(_WIDTHS))
        # The neighbours' faults have raised one another's rates. They must not raise this one too.
        beside = np.sum(faults[found.near] * as_large, axis=1)
        fault_rate *= np.maximum(alike - beside, priors.FAULTS_SEEN) / alike
        odds = np.minimum(peak_rate / fault_rate, _MOST_ALONE)
        agrees = (found.near >= 0) & (ratio > 1) & np.isfinite(found.distance)
        odds *= found.record / np.where(
            agrees.any(axis=1), 1, 1 + found.size / priors.USUAL_LONE_PEAK
        )
        log_odds = np.log(odds) + special.logsumexp(evidence, axis=1)
        real = special.expit(log_odds)
        witnesses = 1 + np.sum(real[found.near] * agrees, axis=1)
    width = np.exp(special.softmax(evidence, axis=1) @ np.log(_WIDTHS))
    row, link = np.nonzero(agrees & (found.distance < 2 * width[:, None]))
    other = found.near[row, link]
    # Any witness may be at the peak's centre, so the odds of those who agree are averaged.
    peak = _joined(row, other, len(real))
    odds = means(peak, np.exp(np.minimum(log_odds, _SURE)))[peak]
    event = _joined(found.run[row], found.run[other], found.run.max() + 1)[found.run]
    # Whatever its shape, a peak has died away at the nearest neighbour that missed it.
    missed = np.where(ratio > 1, np.inf, found.distance).min(axis=1, initial=np.inf)
    width = np.clip(missed / _DIED_AWAY, _WIDTHS[0], width)
    return Chances(odds / (1 + odds), width, event)


def _joined(first: Ints, second: Ints, count: int) -> Ints:
    """A number for each set of nodes that the links between `first` and `second` join."""
    graph = sparse.coo_array((np.ones(len(first)), (first, second)), (count, count))
    return connected_components(graph, directed=False)[1].astype(np.int64)


def _student(gap: Floats, scale: Floats) -> Floats:
    """The density of Student's t with three degrees of freedom."""
    return 2 / (np.pi * np.sqrt(3) * np.abs(scale) * (1 + (gap / scale) ** 2 / 3) ** 2)


def _others_as_large(score: Floats, weight: Floats, run: Ints) -> Floats:
    """The weight of the other runs' surprises that have this sign and at least half this size."""
    order = np.argsort(score)
    below = np.r_[0, np.cumsum(weight[order])]
    at_half = below[np.searchsorted(score[order], score / 2)]
    return np.maximum(np.where(score > 0, below[-1] - at_half, at_half) - sums(run, weight)[run], 0)


def _own_share(weight: Floats, run: Ints, group: Ints) -> Floats:
    """The weight of each surprise's own run within its group."""
    cell = pairs(run, group)[0]
    return sums(cell, weight)[cell]
