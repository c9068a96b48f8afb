"""The solver for items that share nothing but their average: linear in the number of rows."""

from dataclasses import dataclass

import numpy as np

from crowdfield.arrays import Floats, pairs
from crowdfield.field.kernels import Kernel
from crowdfield.solvers.base import Posterior, Score, Solver
from crowdfield.solvers.rows import Others


class DiagonalPlusConstant:
    def __init__(self, kernel: Kernel, noise: Floats) -> None:
        self.own, level = _variances(kernel)
        self.precision = 1 / (self.own + noise)
        self.level_doubt = 1 / (1 / level + self.precision.sum())
        self.log_determinant = float(
            np.log(level / self.level_doubt) - np.log(self.precision).sum()
        )

    def level(self, values: Floats) -> Floats:
        return self.level_doubt * (self.precision @ values)

    def solve(self, values: Floats) -> Floats:
        return ((values - self.level(values)).T * self.precision).T


@dataclass(frozen=True)
class IndependentSurface:
    kernel: Kernel
    points: Floats  # the items' numbers, ascending
    noise: Floats
    values: Floats

    def predict(self, points: Floats) -> tuple[Floats, Floats]:
        covariance = DiagonalPlusConstant(self.kernel, self.noise)
        at = np.minimum(np.searchsorted(self.points[:, 0], points[:, 0]), len(self.points) - 1)
        share = covariance.own * covariance.precision[at] * (self.points[at, 0] == points[:, 0])
        level = covariance.level(self.values)
        values = level + share[:, None] * (self.values[at] - level)
        variance = covariance.own * (1 - share) + (1 - share) ** 2 * covariance.level_doubt
        return values[:, 0], variance + np.sum(values[:, 1:] ** 2, axis=1)

    def errors(self, points: Floats, count: int, rng: np.random.Generator) -> Floats:
        distinct, which = np.unique(points[:, 0], return_inverse=True)
        draws = rng.standard_normal((len(distinct), count))[which]
        return np.sqrt(self.predict(points)[1])[:, None] * draws


class Independent(Solver):
    """For a kernel of constant and white terms, on points of one column."""

    name = "independent items"
    most_integrated = 8

    def factorise(self, kernel: Kernel, noise: Floats) -> DiagonalPlusConstant:
        return DiagonalPlusConstant(kernel, noise)

    def score(self, kernel: Kernel, noise: Floats, values: Floats, sample: bool = False) -> Score:
        covariance = self.factorise(kernel, noise)
        weights, precision = covariance.solve(values), covariance.precision
        diagonal = precision - covariance.level_doubt * precision**2
        slope = (np.sum(weights**2, axis=1) - diagonal) / 2
        across = np.sum(weights.sum(axis=0) ** 2) - covariance.solve(np.ones(len(noise))).sum()
        gradient = [t.variance * (slope.sum() if t.factors else across / 2) for t in kernel.terms]
        value = -(covariance.log_determinant + np.vdot(values, weights)) / 2
        return Score(value, np.array(gradient), slope, len(noise))

    def surface(self, kernel: Kernel, noise: Floats, values: Floats) -> IndependentSurface:
        return IndependentSurface(kernel, self.points, noise, values)

    def from_others(self, posterior: Posterior) -> Others:
        noise, values = posterior.sites.noise, posterior.values[:, 0]
        covariance = self.factorise(posterior.kernel, noise)
        visit, first = pairs(posterior.sites.rows.observer, self.site)
        site, precision, pull = self.site[first], *posterior.visits(visit)
        variance = 1 / (1 / covariance.own + np.maximum(1 / noise[site] - precision, 0))
        pull = values[site] / noise[site] - pull + covariance.level(values) / covariance.own
        return Others((variance * pull)[visit], variance[visit], np.zeros(len(visit)))


def _variances(kernel: Kernel) -> tuple[float, float]:
    """The variance of an item's own part, and that of the level which all items share."""
    own = sum(term.variance for term in kernel.terms if term.factors)
    return own, sum(term.variance for term in kernel.terms if not term.factors) or 1e-12
