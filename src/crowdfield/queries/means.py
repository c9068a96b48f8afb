"""The distribution of the truth's mean over a block, in the user's units.

The truth is y = g(z), where z is the posterior and g the way back from the working scale. At a
point, z has the mean m and the sd s, and y has the sd t. A block's mean is w'y, and its own mean is
w'E[y]. The mean correlation of z between the block's points is

    r = v' Cov[z] v / (w't)^2,    where v = w t / s.

A share l of the variance of y is linear in z, and has the correlations of z. The rest is mostly
quadratic, and has their squares, whose mean q lies between r^2 and r. So

    Var[w'y] = (w't)^2 (l r + (1 - l) q),

which is exact for one point and for a linear g. For quantiles, the points share one standard normal
factor u and the rest averages out, as in Curran's approximation for Asian options:

    w'y = sum over i of w_i E[g(m_i + s_i (sqrt(r) u + sqrt(1 - r) e)) | u].

That rises with u, so its quantiles are those of u.

For decibels, y is the energy, and only the answer is turned back into a level.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from crowdfield.arrays import TINY, Floats, Ints, Runs, batches, evenly, spaced
from crowdfield.gp.posterior import Source, Weights, stretch
from crowdfield.gp.transforms import Transform
from crowdfield.inference.result import Result
from crowdfield.progress import counted
from crowdfield.queries.blocks import Blocks
from crowdfield.queries.decibels import Decibels, additive
from crowdfield.queries.quantiles import SCORES, Quantiles

_POINTS_AT_ONCE = 30_000
_MOST_EXACT_POINTS = 6000  # the covariances of these take about a second
_MOST_CAREFUL_POINTS = 30_000  # with more, each is predicted from fewer sites
_ANCHOR_POINTS = 4000  # in the blocks that are worked out exactly, when the others are not
_FEWEST_ANCHORS = 6
_MOST_ANCHORS = 32
_PROBES = 8  # places at which the level of every step is predicted
_NODES, _MASS = np.polynomial.hermite_e.hermegauss(7)  # Gauss-Hermite, for N(0, 1)
_MASS = _MASS / _MASS.sum()


class _Marginals(NamedTuple):
    """What is known of k blocks, of n points in all, without any covariance."""

    working_mean: Floats  # (n,)
    working_sd: Floats  # (n,)
    sd: Floats  # (n,) t
    mean: Floats  # (k,)
    coherent_sd: Floats  # (k,) w't: the sd of the mean, if all the points erred as one
    # Each of the posterior's sources of error has a column of these, (k, sources).
    coherent: Floats  # its variance in the mean, if all the points erred as one
    independent: Floats  # and if they erred independently
    typical: Floats  # its mean variance at the points, on the working scale


def block_means(result: Result, blocks: Blocks) -> Quantiles:
    """The distribution of the truth's mean over each block.

    Exact if the blocks have few points in all. If not, they should be of one kind.
    """
    if blocks.sizes.sum() <= _MOST_EXACT_POINTS:
        return exact_means(result, blocks)
    return anchored_means(result, blocks, blocks)


def exact_means(result: Result, blocks: Blocks) -> Quantiles:
    marginals, variances = _exact(result, blocks)
    found = _distribution(
        additive(result.transform), marginals, blocks.sizes, variances.sum(axis=1)
    )
    return _as_levels(result.transform, found)


def anchored_means(result: Result, blocks: Blocks, sample: Blocks) -> Quantiles:
    """The means of many blocks, of which only a few, the anchors, are worked out exactly.

    `sample` is the blocks themselves, or the same at fewer steps. It is predicted point by point.
    The anchors show how far each source of error averages out: a place's lasting error not at all
    over time, and a nugget fully. They also show the error of the sample, whose mean is removed and
    whose variance is added.

    A source's variance in a block's mean is taken as coherent^(1 - p) independent^p, between the
    two extremes of `_Marginals`. The power p is regressed on the anchors.
    """
    wanted = np.clip(_ANCHOR_POINTS // blocks.sizes.mean(), _FEWEST_ANCHORS, _MOST_ANCHORS)
    if len(blocks) <= wanted:
        return exact_means(result, blocks)
    transform = additive(result.transform)
    nearby = localised(result, roughly=sample.sizes.sum() > _MOST_CAREFUL_POINTS)
    parts = [_marginals(nearby, *sample[rows].points())[0] for rows in counted(_batches(sample))]
    rough = _joined(parts)

    # Blocks of one point have nothing to average out, and so would show nothing.
    several = np.flatnonzero(blocks.sizes >= min(blocks.sizes.max(), 2))
    anchors = several[representatives(rough.typical[several].sum(axis=1), int(wanted))]
    exact, variances = _exact(result, blocks[anchors])
    independent = rough.independent * (sample.sizes / blocks.sizes)[:, None]
    variance = np.zeros(len(blocks))
    for source, coherent in enumerate(rough.coherent.T):
        log_share = _log_ratio(independent[:, source], coherent)
        # Errors last longer far from the data, where they are larger, and in shorter periods.
        traits = np.column_stack([np.log(rough.typical[:, source] + TINY), log_share])
        known = exact.coherent[:, source]
        room = _log_ratio(exact.independent[:, source], known)
        power = _regression(traits[anchors], _log_ratio(variances[:, source], known), room, traits)
        variance += coherent * np.exp(power * log_share)

    found = _distribution(transform, rough, sample.sizes, variance)
    missed = transform.working(exact.mean) - found.level[anchors]
    gain = found.gain[anchors].mean() + 1e-9
    return _as_levels(result.transform, found.shifted(missed.mean() / gain, missed.var() / gain**2))


def in_user_units(result: Result, points: Floats, weights: Weights) -> Weights:
    """Weights v for which v' Cov[z] v is the variance of a mean w'y in the user's units."""
    return _marginals(result, points, weights)[1]


def localised(result: Result, roughly: bool = False) -> Result:
    """Nearly the same result, in which each point consults only the sites near it.

    With `roughly`, the components that change with time use even fewer neighbours. That suits
    means over many steps, in which the error of doing so averages out.
    """
    posterior = result.posterior
    cheaper = posterior.rough(result.space.time) if roughly else posterior.local()
    return replace(result, posterior=cheaper)


def representatives(values: Floats, count: int) -> Ints:
    """The positions of `count` values at evenly spaced quantiles, from the least up."""
    return np.argsort(values, kind="stable")[evenly(len(values), count)]


def typical_steps(result: Result, nodes: Floats, steps: Floats, count: int) -> Floats:
    """A stratified sample of the steps: one from the middle of each run of like levels."""
    if len(steps) <= count:
        return steps
    probes = nodes[spaced(len(nodes), _PROBES)]
    points, _ = Blocks.crossed(result.space, probes, [steps]).points()
    mean, variance = localised(result, roughly=True).posterior.predict(points)
    levels = result.transform.moments(mean, np.sqrt(variance))[0].reshape(len(probes), -1)
    return steps[representatives(levels.mean(axis=0), count)]


def _as_levels(transform: Transform, means: Quantiles) -> Quantiles:
    """Means of energy as decibels. Their quantiles carry over, and give their mean and sd."""
    if not isinstance(transform, Decibels):
        return means
    levels = np.array([transform.back(means.working_at(node)) for node in _NODES])
    mean = _MASS @ levels
    return Quantiles.of_moments(transform, mean, np.sqrt(_MASS @ (levels - mean) ** 2), means.knots)


def _batches(blocks: Blocks) -> list[Ints]:
    return batches(blocks.sizes, _POINTS_AT_ONCE)


def _joined(parts: list[_Marginals]) -> _Marginals:
    return _Marginals(*map(np.concatenate, zip(*parts, strict=True)))


def _marginals(
    result: Result, points: Floats, weights: Weights
) -> tuple[_Marginals, Weights, list[Source]]:
    """The blocks' marginals, the weights v, and the sources of error at the points."""
    working_mean, sources = result.posterior.sources(points)
    variances = np.column_stack([source.variance for source in sources])
    working_sd = np.sqrt(variances.sum(axis=1))
    mean, sd = additive(result.transform).moments(working_mean, working_sd)
    stretched = stretch(weights, sd / working_sd)
    marginals = _Marginals(
        working_mean,
        working_sd,
        sd,
        weights @ mean,
        weights @ sd,
        (stretched @ np.sqrt(variances)) ** 2,
        stretched.power(2) @ variances,
        weights @ variances,
    )
    return marginals, stretched, sources


def _exact(result: Result, blocks: Blocks) -> tuple[_Marginals, Floats]:
    """The blocks' marginals, and each source's variance in their means, (k, sources)."""
    parts = []
    variances = []
    for rows in counted(_batches(blocks)):
        marginals, stretched, sources = _marginals(result, *blocks[rows].points())
        parts.append(marginals)
        variances.append(np.column_stack([source.variance_of(stretched) for source in sources]))
    return _joined(parts), np.concatenate(variances)


def _log_ratio(part: Floats, whole: Floats) -> Floats:
    """log(part / whole), kept finite. It is zero where both are zero."""
    return np.log((np.maximum(part, 1e-12 * whole) + TINY) / (whole + TINY))


def _regression(known: Floats, found: Floats, room: Floats, wanted: Floats) -> Floats:
    """p in found = room * p, as a parabola in the first trait and a line in the second.

    At each of a anchors, `found` is the log of its variance over the coherent one, and `room` is
    what that would be if its points erred independently. `known` (a, 2) and `wanted` (k, 2) are the
    traits of the anchors and of all blocks. Beyond the anchors' traits, p stays level.

    With no room at any anchor, p is zero: nothing is taken to average out.
    """
    informative = room < -1e-6
    if not informative.any():
        return np.zeros(len(wanted))
    known = known[informative]
    room = room[informative]
    found = found[informative]

    def design(traits: Floats) -> Floats:
        first, second = (np.clip(traits, known.min(0), known.max(0)) - known.mean(0)).T
        return np.column_stack([np.vander(first, 3), second])

    coefficients = np.linalg.lstsq(room[:, None] * design(known), found, rcond=1e-3)[0]
    seen = found / room
    return np.clip(design(wanted) @ coefficients, seen.min(), seen.max())


def _distribution(
    transform: Transform, marginals: _Marginals, sizes: Ints, variance: Floats
) -> Quantiles:
    """The blocks' distributions, given v' Cov[z] v for each."""
    runs = Runs(sizes)
    mean = marginals.working_mean
    sd = marginals.working_sd

    def expected(centre: Floats, spread: Floats, mass: Floats) -> Floats:
        values = (transform.back(centre + spread * node) for node in _NODES)
        return sum(map(np.multiply, mass, values), np.zeros(len(centre)))

    def independent_share(sds: Floats) -> Floats:
        """The share of the points' variance that a mean would keep if they erred independently."""
        return (runs.total(sds**2) + TINY) / (runs.total(sds) ** 2 + TINY)

    def swing(centre: Floats) -> Floats:
        return transform.back(centre + sd) - transform.back(centre - sd) + 1e-6 * marginals.sd

    linear = np.maximum(expected(mean, sd, _MASS * _NODES), 0)  # Cov[y, z] / s
    share = np.minimum(runs.mean(linear) / marginals.coherent_sd, 1) ** 2  # l
    correlation = np.clip(variance / marginals.coherent_sd**2, 1e-12, 1)  # r
    least = independent_share(marginals.sd)
    between = np.maximum(correlation - least, 0) / (1 - least + 1e-9)
    squared = correlation - (1 - least) * between * (1 - between) / 2  # q, midway between bounds
    variance = marginals.coherent_sd**2 * (share * correlation + (1 - share) * squared)
    power = np.log(correlation) / np.minimum(np.log(least), -1e-6)

    def quantile(score: float) -> Floats:
        """On the working scale, which goes on where the user's stops at a limit."""
        # In a tail, the points where g is steepest dominate the mean. The fewer they are, the less
        # averages out, so r is rescaled by their effective number.
        carried = independent_share(swing(mean + score * sd * runs.each(correlation**0.5)))
        common = np.clip(correlation * (carried / least) ** np.minimum(power, 1), 0, 1)
        common = runs.each(np.where(sizes == 1, 1, common))
        centre = mean + score * sd * np.sqrt(common)
        own = sd * np.sqrt(1 - common)
        value = runs.mean(expected(centre, own, _MASS))
        working = transform.working(value)
        plain = runs.mean(centre)
        slack = 1e-9 * marginals.coherent_sd
        working = np.where(value <= transform.lower + slack, np.minimum(plain, working), working)
        return np.where(value >= transform.upper - slack, np.maximum(plain, working), working)

    knots = np.maximum.accumulate([quantile(score) for score in SCORES])
    level = transform.working(marginals.mean)
    slope = transform.slope(level)
    spread = np.sqrt(np.maximum(variance, TINY)) / slope
    return Quantiles(transform, level, spread, runs.mean(linear / sd) / slope, tuple(knots))
