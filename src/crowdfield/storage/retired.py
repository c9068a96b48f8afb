"""Kinds that the model no longer makes, and that no part of today's can stand for.

This module is frozen, constants included, so that an old file gives its old answers.

`events`: only sites at the query's step count. For the nearest, let q = distance / reach and
a = (max(1 - q, 0) / q)^2. The weights are a / (1 + sum a). If M and S are the weighted sums of the
excess and of its square, the mean is M and the variance is max(S - M^2, 0) / 2 + 0.04 S.

`calibrated`: let s be the mean `scores` of the nearest `points`, m and v the crowd's mean and
variance, and H(z) = (2.5 tanh(z / 2.5))^2 - 0.8. The residual is taken at (x, sqrt v, z, H(z), h).

    h = (s, max(s, 0), max(s - 0.8, 0))
    z = (m - h . offsets) / max(1 + h . gains, 0.2)
    mean = z + curve . (1, z, H(z)) + unit * the residual's mean
    covariance = (unit * widening)^2 * the residual's covariance

`rescaled`: let G take a working value back through `source`, and forward through `target`. A mean m
and an sd s become the mean G(m) and the variance (G(m + s) - G(m - s))^2 / 4.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from crowdfield.arrays import Floats, Ints
from crowdfield.gp.numerics import untied
from crowdfield.gp.parts.responses import Responses
from crowdfield.gp.posterior import Component, Posterior, Weights, stretch
from crowdfield.gp.transforms import Transform

_EVENT_NEIGHBOURS = 6
_EVENT_ERROR = 0.2  # the sd of an event's size, as a share of it, even where its witnesses agree
_CONDITION_NEIGHBOURS = 6
_KNOTS = (0.0, 0.8)  # standard scores at which a condition's effect may change its slope
_LEAST_GAIN = 0.2  # to which conditions can bring the crowd's gain
_LEAST_SHARE = 1e-6  # of a variance, which a limit must not squeeze to nothing


@dataclass(frozen=True)
class EventsByDistance(Component):
    """What witnesses saw beyond the field, spread by inverse distance. Its error has rank one."""

    scaled = False

    place: tuple[int, ...]
    time: tuple[int, ...]
    points: Floats  # (m, d)
    excess: Floats  # (m,), zero at the calm sites
    reach: Floats  # (m,), beyond which a site says nothing

    def predict(self, points: Floats) -> tuple[Floats, Floats]:
        distance, near = _nearest(self._tree, self._steps_apart(points), _EVENT_NEIGHBOURS)
        scaled = np.maximum(distance / self.reach[near], 1e-6)
        weight = (np.maximum(1 - scaled, 0) / scaled) ** 2
        weight /= weight.sum(axis=1, keepdims=True) + 1  # the rest goes to no excess at all
        mean = np.sum(weight * self.excess[near], axis=1)
        square = np.sum(weight * self.excess[near] ** 2, axis=1)
        return mean, np.maximum(square - mean**2, 0) / 2 + _EVENT_ERROR**2 * square

    def covariance(self, points: Floats, weights: Weights) -> Floats:
        loading = weights @ np.sqrt(self.predict(points)[1])
        return np.outer(loading, loading)

    def residuals(self, points: Floats, count: int, rng: np.random.Generator) -> Floats:
        return np.outer(np.sqrt(self.predict(points)[1]), rng.standard_normal(count))

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self._steps_apart(self.points))

    def _steps_apart(self, points: Floats) -> Floats:
        """Coordinates in which no site reaches another step."""
        steps = np.round(points[:, self.time] - self.points[:1, self.time])
        return np.column_stack([points[:, self.place], 2 * self.reach.max() * steps])


@dataclass(frozen=True)
class HermiteCalibrated(Component):
    """The truth on the references' scale: a curve of the crowd's field, plus a residual process."""

    crowd: Posterior
    curve: Floats  # coefficients of an offset, a gain and a bow
    offsets: Floats  # what each column of the conditions adds to the crowd's level
    gains: Floats  # and to its gain
    points: Floats  # (m, d), at which the conditions are known
    metric: Floats  # (d,)
    scores: Floats  # (m, c): the conditions' standard scores
    residual: Component  # in multiples of `unit`
    unit: float
    widening: float  # a factor on the sd

    def predict(self, points: Floats) -> tuple[Floats, Floats]:
        corrected, inputs = self._inputs(points)
        mean, variance = self.residual.predict(inputs)
        return corrected + self.unit * mean, (self.unit * self.widening) ** 2 * variance

    def covariance(self, points: Floats, weights: Weights) -> Floats:
        sd = self.unit * self.widening
        return sd**2 * self.residual.covariance(self._inputs(points)[1], weights)

    def residuals(self, points: Floats, count: int, rng: np.random.Generator) -> Floats:
        sd = self.unit * self.widening
        return sd * self.residual.residuals(self._inputs(points)[1], count, rng)

    def detail(self, points: Floats) -> tuple[Floats, Floats]:
        """The crowd's detail times the correction's gain. The residual process is smooth."""
        level, variance = self.crowd.detail(points)
        gain = 1 + self.curve[1]
        return gain * level, gain**2 * variance

    def local(self) -> Component:
        return replace(self, residual=self.residual.local())

    def _inputs(self, points: Floats) -> tuple[Floats, Floats]:
        """The corrected level, and the points of the residual process."""
        level, variance = self.crowd.predict(points)
        conditions = self._conditions(points)
        gain = np.maximum(1 + conditions @ self.gains, _LEAST_GAIN)
        level = (level - conditions @ self.offsets) / gain
        bow = (2.5 * np.tanh(level / 2.5)) ** 2 - 0.8
        corrected = level + np.column_stack([np.ones(len(level)), level, bow]) @ self.curve
        return corrected, np.column_stack([points, np.sqrt(variance), level, bow, conditions])

    def _conditions(self, points: Floats) -> Floats:
        """(n, 3c): their standard scores, and a hinge at each knot."""
        if not self.scores.shape[1]:
            return np.zeros((len(points), 0))
        near = _nearest(self._tree, untied(points * self.metric), _CONDITION_NEIGHBOURS)[1]
        scores = self.scores[near].mean(axis=1)
        return np.column_stack([scores, *(np.maximum(scores - knot, 0) for knot in _KNOTS)])

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self.points * self.metric, balanced_tree=False, compact_nodes=False)


@dataclass(frozen=True)
class Rescaled(Component):
    """A posterior on another working scale than the one that it was fitted on."""

    posterior: Posterior
    source: Transform
    target: Transform

    def predict(self, points: Floats) -> tuple[Floats, Floats]:
        return _moved(self.source, self.target, *self.posterior.predict(points))

    def covariance(self, points: Floats, weights: Weights) -> Floats:
        return self.posterior.covariance(points, stretch(weights, self._sd_ratio(points)))

    def residuals(self, points: Floats, count: int, rng: np.random.Generator) -> Floats:
        return self._sd_ratio(points)[:, None] * self.posterior.residuals(points, count, rng)

    def _sd_ratio(self, points: Floats) -> Floats:
        mean, variance = self.posterior.predict(points)
        return np.sqrt(_moved(self.source, self.target, mean, variance)[1] / variance)


@dataclass(frozen=True)
class RescaledResponses:
    responses: Responses
    source: Transform
    target: Transform

    def __call__(
        self, observer: int, truth: Floats, points: Floats | None, conditions: Floats | None
    ) -> tuple[Floats, Floats]:
        own = self.source.forward(self.target.unbounded(truth))
        return _moved(self.source, self.target, *self.responses(observer, own, points, conditions))


def _moved(
    source: Transform, target: Transform, mean: Floats, variance: Floats
) -> tuple[Floats, Floats]:
    """Gaussians on the target scale, with the same median and the same spread within one sd."""
    sd = np.sqrt(variance)
    low, middle, high = (target.forward(source.unbounded(mean + z * sd)) for z in (-1, 0, 1))
    return middle, np.maximum((high - low) ** 2 / 4, _LEAST_SHARE * variance)


def _nearest(tree: KDTree, queries: Floats, count: int) -> tuple[Floats, Ints]:
    return tree.query(queries, np.arange(min(count, tree.n)) + 1)
