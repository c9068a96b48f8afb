"""The solver for many sites: each is conditioned on a few neighbours, so the cost is linear.

The sites are ordered from coarse to fine, and the density of their noisy values v is approximated
(Vecchia 1988) by

    p(v) = product over i of p(v_i | v at the nearest sites that come before i).

With B the sparse matrix of those conditionals' weights and d their variances, this makes
(K + D)^-1 = (I - B)' diag(1 / d) (I - B). The posterior is in `kriging`.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from crowdfield.arrays import Floats, Ints, means, pairs, spaced
from crowdfield.gp.compiled import conditionals
from crowdfield.gp.compiled.jit import compiled
from crowdfield.gp.compiled.tree import Tree
from crowdfield.gp.covariance import Kernel
from crowdfield.gp.parts.kriging import (
    SETS_AT_ONCE,
    VecchiaProcess,
    kriging_matrix,
    kriging_weights,
)
from crowdfield.gp.rows import IGNORED, JITTER, LeaveOut
from crowdfield.gp.solvers.solver import Score, Solution, Solver
from crowdfield.threads import in_parallel

NEIGHBOURS = 20  # earlier sites or points, on which each is conditioned
# Predictions take the nearest sites, and a few from ever sparser subsets to see across gaps.
REACH = (48, 6, 3, 3)
# As in `Tree.nearest`. Where sites are all around, far ones make an answer depend on their order.
_GAP = 1 / 6
_MOST_NOISE = 1e-6 * IGNORED  # of a site that is worth having as a neighbour
OTHERS = 16  # other observers' sites, from which a left-out reading is predicted
# The kernel is learned from the first sites in the order, and from a sample of the rest.
_SCORED_COARSE = 1024
_SCORED_FINE = 3072
_SAMPLED_PAIRS = 32  # of an observer's sites, on which the shared error is judged
_METRIC_SLACK = 1.5  # neighbours are found anew when the metric's shape changes by this factor


class SparseFactor:
    """K + D as B, each site's weights on its `earlier` neighbours, and the variances d."""

    def __init__(self, earlier: Ints, weights: Floats, variance: Floats) -> None:
        self.earlier = earlier
        self.weights = weights
        self.variance = variance

    def solve(self, values: Floats) -> Floats:
        columns = np.ascontiguousarray(values.reshape(len(values), -1), float)
        solved = _precision_times(self.earlier, self.weights, self.variance, columns)
        return solved.reshape(values.shape)


@compiled
def _precision_times(earlier: Ints, weights: Floats, variance: Floats, values: Floats) -> Floats:
    """(I - B)' diag(1 / d) (I - B) values. A sparse matrix would need a copy of `earlier`."""
    result = np.zeros_like(values)
    for site in range(len(values)):
        for column in range(values.shape[1]):
            innovation = values[site, column]
            for k in range(weights.shape[1]):
                innovation -= weights[site, k] * values[max(earlier[site, k], 0), column]
            innovation /= variance[site]
            result[site, column] += innovation
            for k in range(weights.shape[1]):
                result[max(earlier[site, k], 0), column] -= weights[site, k] * innovation
    return result


class _Pairs(NamedTuple):
    """The distinct pairs of an observer and a site, sorted by observer."""

    observer: Ints  # of each row
    pair: Ints  # of each row
    first: Ints  # a row of each pair


class Vecchia(Solver):
    """Sets of neighbours are cached until `prepare` sees the metric change shape."""

    name = "Vecchia"

    def __init__(
        self,
        points: Floats,
        site: Ints,
        neighbours: int = NEIGHBOURS,
        reach: Sequence[int] = REACH,
        others: int = OTHERS,
    ) -> None:
        super().__init__(np.ascontiguousarray(points), site)
        self.neighbours = neighbours
        self.reach = tuple(reach)
        self.others = others
        self._metric: Floats | None = None
        self._tree: Tree | None = None
        self._sets: dict[str, Ints] = {}
        self._pairs: _Pairs | None = None

    def prepare(self, kernel: Kernel) -> None:
        metric = kernel.metric(self.points.shape[1])
        if self._metric is None or not _alike(metric, self._metric):
            self._metric = metric
            self._tree = None
            self._sets = {}

    def _prepared(self, kernel: Kernel) -> Floats:
        if self._metric is None:
            self.prepare(kernel)
        assert self._metric is not None
        return self._metric

    def _earlier(self, kernel: Kernel, sites: Callable[[Tree], Ints]) -> Ints:
        """For each site, its earlier neighbours and then itself."""
        metric = self._prepared(kernel)
        tree = self._tree = self._tree or Tree(self.points, metric)
        asked = sites(tree)
        found = tree.nearest(self.points[asked], [self.neighbours], tree.rank[asked])
        return np.column_stack([found, asked])

    def _all_sets(self, kernel: Kernel) -> Ints:
        if "all" not in self._sets:
            sets = self._earlier(kernel, lambda tree: tree.order)
            self._sets["all"] = sets[np.argsort(sets[:, -1])]
            self._tree = None  # it is large, and has done its work
        return self._sets["all"]

    def _sampled_sets(self, kernel: Kernel) -> Ints:
        """Sites of all scales to learn from."""
        if "sample" not in self._sets:
            count = len(self.points)
            chosen = np.arange(count) < _SCORED_COARSE
            chosen[_SCORED_COARSE + spaced(max(count - _SCORED_COARSE, 0), _SCORED_FINE)] = True
            self._sets["sample"] = self._earlier(kernel, lambda t: t.order[chosen[t.rank[t.order]]])
        return self._sets["sample"]

    def factorise(self, kernel: Kernel, noise: Floats) -> SparseFactor:
        earlier = self._all_sets(kernel)[:, :-1]
        flat = conditionals.flatten(kernel, self.points.shape[1], JITTER)
        weights, variance = kriging_weights(flat, self.points, noise, self.points, earlier)
        return SparseFactor(earlier, weights, variance + noise)

    def score(self, kernel: Kernel, noise: Floats, values: Floats, sample: bool = False) -> Score:
        sets = self._sampled_sets(kernel) if sample else self._all_sets(kernel)
        flat = conditionals.flatten(kernel, self.points.shape[1], JITTER)
        by_noise = np.empty(sets.shape)
        values = np.ascontiguousarray(values)

        def solve(part: slice) -> tuple[float, Floats, Floats]:
            slopes = np.zeros(len(flat.variance)), np.zeros((len(flat.shape), len(flat.columns)))
            value = conditionals.score(
                flat, self.points, noise, values, sets[part], *slopes, by_noise[part]
            )
            return value, *slopes

        value, *slopes = zip(*in_parallel(solve, len(sets), SETS_AT_ONCE), strict=True)
        gradient = conditionals.gradient_of(kernel, flat, *(np.sum(s, axis=0) for s in slopes))
        slope = np.zeros(len(noise))
        _scatter(sets, by_noise, slope)
        return Score(sum(value), gradient, slope, len(sets))

    def process(self, kernel: Kernel, noise: Floats, values: Floats) -> VecchiaProcess:
        return nearest_kriging(
            kernel, self.points, noise, values, self._prepared(kernel), self.reach
        )

    def _other_observers(self, kernel: Kernel, observer: Ints) -> tuple[_Pairs, Ints]:
        """The rows' pairs, and each pair's nearest pairs of other observers."""
        metric = self._prepared(kernel)
        if self._pairs is None or not np.array_equal(self._pairs.observer, observer):
            pair, first = pairs(observer, self.site)
            self._pairs = _Pairs(observer, pair, first)
            self._sets.pop("others", None)
        if "others" not in self._sets:
            first = self._pairs.first
            points = self.points.take(self.site[first], axis=0)
            who = observer[first]
            found = Tree(points, metric, who).nearest(points, [self.others], other_than=who)
            if (rest := _beyond_roughest(kernel, points.shape[1])).terms:
                tree = Tree(points, rest.metric(points.shape[1]), who)
                found = _merged(found, tree.nearest(points, [self.others // 2], other_than=who))
            self._sets["others"] = found
        return self._pairs, self._sets["others"]

    def nearest_others(self, kernel: Kernel, observer: Ints, count: int) -> Ints:
        known, found = self._other_observers(kernel, observer)
        rows = np.r_[known.first, -1].astype(np.int32)
        return rows[found[:, :count]].take(known.pair, axis=0)

    def leave_out(self, solution: Solution) -> LeaveOut:
        """Krige each observer's sites from the nearest values of other observers."""
        kernel = solution.kernel
        observer = solution.sites.rows.observer
        known, neighbours = self._other_observers(kernel, observer)
        pair = known.pair
        site = self.site[known.first]
        precision, information = solution.natural_parameters(pair)
        noise = 1 / (precision + 1 / IGNORED**2)
        values = information * noise
        flat, points = conditionals.flatten(kernel, self.points.shape[1], JITTER).narrowed(
            self.points
        )
        points = points.take(site, axis=0)  # an observer's neighbours then lie in runs
        mean, variance = np.empty((2, len(points)))

        def solve(part: slice) -> None:
            near = neighbours[part]
            weights, variance[part] = kriging_matrix(flat, points, noise, points[part], near)
            mean[part] = weights @ values

        in_parallel(solve, len(points), 4 * SETS_AT_ONCE)
        who = observer[known.first]
        shared = _shared_fraction(kernel, self.points, site, who, variance)[who] * variance
        return LeaveOut(mean[pair], variance[pair], shared[pair])


def nearest_kriging(
    kernel: Kernel,
    points: Floats,
    noise: Floats,
    values: Floats,
    metric: Floats,
    reach: tuple[int, ...] = REACH,
) -> VecchiaProcess:
    return VecchiaProcess(
        kernel, points, noise, values, JITTER, metric, reach, _GAP, NEIGHBOURS, _MOST_NOISE
    )


@compiled
def _scatter(sets: Ints, values: Floats, total: Floats) -> None:
    """Add each of `values` to the total of the site that `sets` names in its position."""
    for row in range(len(sets)):
        for k in range(sets.shape[1]):
            total[max(sets[row, k], 0)] += values[row, k]


def _beyond_roughest(kernel: Kernel, width: int) -> Kernel:
    """The terms that change along a column on which the roughest does not.

    A street's fine pattern makes its own readings at any hour the nearest. Those do not show the
    hour's level, so half of a left-out reading's neighbours are chosen by these terms.
    """
    roughest = max(kernel.terms, key=lambda term: Kernel((term,)).metric(width).max())
    return Kernel(
        tuple(
            t for t in kernel.terms if roughest.columns and set(t.columns) - set(roughest.columns)
        )
    )


def _merged(first: Ints, second: Ints) -> Ints:
    """Lists as long as `first`: its first half, then what is new in `second`, then its rest."""
    half = first.shape[1] // 2
    both = np.hstack([first[:, :half], second, first[:, half:]])
    spare = both < 0
    for k in range(half, both.shape[1]):
        spare[:, k] |= (both[:, :k] == both[:, [k]]).any(axis=1)
    order = np.argsort(spare, axis=1, kind="stable")[:, : first.shape[1]]
    return np.take_along_axis(np.where(spare, -1, both), order, axis=1)


def _shared_fraction(
    kernel: Kernel, points: Floats, site: Ints, who: Ints, variance: Floats
) -> Floats:
    """How alike the errors at an observer's sites are, judged on random pairs of those sites.

    Errors at two sites differ by no more than the field does between them. `site`, `who` and
    `variance` have an entry for each of `_Pairs`.
    """
    count = np.bincount(who)
    start = np.cumsum(count) - count
    asked = np.repeat(np.arange(len(count)), np.minimum(count, _SAMPLED_PAIRS))
    rng = np.random.default_rng(0)
    a = rng.integers(0, count[asked])
    b = (a + rng.integers(1, np.maximum(count[asked], 2))) % count[asked]
    a = a + start[asked]
    b = b + start[asked]
    here, there = points[site[a]], points[site[b]]
    change = kernel.diagonal(here) + kernel.diagonal(there) - 2 * kernel.paired(here, there)
    alike = np.clip(1 - change / (variance[a] + variance[b]), 0, 1)
    return means(asked, alike, count=len(count))


def _alike(metric: Floats, other: Floats) -> bool:
    """Whether two metrics are nearly in proportion, and so choose the same neighbours."""
    used = metric > 0
    if not np.array_equal(used, other > 0):
        return False
    return not used.any() or bool(
        np.ptp(np.log(metric[used] / other[used])) < np.log(_METRIC_SLACK)
    )
