"""A Gaussian process that is conditioned on all its sites.

For sites with values v and noise D (Rasmussen and Williams 2006, chapter 2), and with further
columns of values F that carry the uncertainty of linear effects:

    w(x)              = (K + D)^-1 k(x)
    mean(x)           = w(x)' v
    covariance(x, x') = k(x, x') - w(x)' k(x') + w(x)' F F' w(x')
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from crowdfield.arrays import Floats, chunks
from crowdfield.gp import numerics
from crowdfield.gp.covariance import Kernel
from crowdfield.gp.posterior import Component, Weights, stretch

_CELLS_AT_ONCE = 2**16  # so that the kernel's arrays stay in the cache
_FEWEST_AT_ONCE = 64  # points


class Cholesky:
    """K + D = L L'."""

    def __init__(self, matrix: Floats, noise: Floats, jitter: float) -> None:
        """Factorise `matrix` plus `noise` on its diagonal, overwriting `matrix`."""
        matrix[np.diag_indices_from(matrix)] += noise + jitter * np.diag(matrix)
        self.lower = linalg.cholesky(matrix.T, lower=True, overwrite_a=True, check_finite=False)
        self.log_determinant = float(2 * np.sum(np.log(np.diag(self.lower))))

    def solve(self, values: Floats) -> Floats:
        return linalg.cho_solve((self.lower, True), values, check_finite=False)

    def whiten(self, values: Floats, transposed: bool = False) -> Floats:
        """L^-1 values, or the same with L'."""
        return lapack.dtrtrs(self.lower, values, lower=True, trans=transposed)[0]

    def inverse(self) -> Floats:
        half = lapack.dpotri(self.lower, lower=True)[0]
        whole = half + half.T
        whole[np.diag_indices_from(whole)] /= 2
        return whole


@dataclass(frozen=True)
class ExactProcess(Component):
    kernel: Kernel
    points: Floats  # (m, d)
    noise: Floats  # (m,)
    values: Floats  # (m, 1 + p): v, and then F
    jitter: float  # added to each site's prior variance, as a share of it

    @cached_property
    def _factor(self) -> tuple[Cholesky, Floats]:
        factor = Cholesky(self.kernel(self.points, self.points), self.noise, self.jitter)
        return factor, factor.whiten(self.values)

    def _project(self, points: Floats) -> tuple[Floats, Floats]:
        """L^-1 k(x), (m, n), and the prediction from each column of the values, (n, 1 + p)."""
        factor, whitened = self._factor
        cross = factor.whiten(self.kernel(points, self.points).T)
        return cross, cross.T @ whitened

    def predict(self, points: Floats) -> tuple[Floats, Floats]:
        mean = np.empty(len(points))
        variance = self.kernel.diagonal(points)
        size = max(_CELLS_AT_ONCE // len(self.points), len(self.points) // 4, _FEWEST_AT_ONCE)
        for part in chunks(len(points), size):
            cross, values = self._project(points[part])
            mean[part] = values[:, 0]
            variance[part] -= np.einsum("ij,ij->j", cross, cross)
            variance[part] += np.sum(values[:, 1:] ** 2, axis=1)
        return mean, np.maximum(variance, numerics.LEAST_VARIANCE)

    def krige(self, points: Floats) -> tuple[Floats, Floats]:
        """The prediction from each column of the values, (n, 1 + p), and the kriging variance."""
        cross, values = self._project(points)
        variance = self.kernel.diagonal(points) - np.einsum("ij,ij->j", cross, cross)
        return values, np.maximum(variance, numerics.LEAST_VARIANCE)

    def site_weights(self, points: Floats) -> Floats:
        """w(x), (n, m)."""
        return self._factor[0].solve(self.kernel(self.points, points)).T

    def covariance(self, points: Floats, weights: Weights) -> Floats:
        if len(points) > numerics.MOST_DRAWN_DENSELY:
            local = self._local()
            return local.covariance(points, stretch(weights, self._sd_ratio(local, points)))
        return weights @ (weights @ self._dense(points)).T

    def local(self) -> Component:
        return self if len(self.points) <= numerics.MOST_CHEAP else self._local()

    def rough(self, time: tuple[int, ...]) -> Component:
        factors = sum(len(term.factors) for term in self.kernel.terms)
        cheap = len(self.points) * factors <= 2 * numerics.MOST_CHEAP
        passes = any(term.columns & set(time) for term in self.kernel.terms)
        return self._local().rough(time) if passes and not cheap else self.local()

    def _local(self) -> Component:
        from crowdfield.gp.parts.kriging import VecchiaProcess  # importing Numba is slow

        return VecchiaProcess(
            self.kernel,
            self.points,
            self.noise,
            self.values,
            self.jitter,
            metric=self.kernel.metric(self.points.shape[1]),
            reach=numerics.LOCAL_REACH,
            gap=numerics.LOCAL_GAP,
            joint_neighbours=numerics.LOCAL_JOINT_NEIGHBOURS,
            most_noise=numerics.LOCAL_MOST_NOISE,
        )

    def _sd_ratio(self, other: Component, points: Floats) -> Floats:
        return np.sqrt(self.predict(points)[1] / other.predict(points)[1])

    def _dense(self, points: Floats) -> Floats:
        cross, values = self._project(points)
        return self.kernel(points, points) - cross.T @ cross + values[:, 1:] @ values[:, 1:].T

    def residuals(self, points: Floats, count: int, rng: np.random.Generator) -> Floats:
        if len(points) > numerics.MOST_DRAWN_DENSELY:
            local = self._local()
            return self._sd_ratio(local, points)[:, None] * local.residuals(points, count, rng)
        root = semidefinite_root(self._dense(points))
        return root @ rng.standard_normal((root.shape[1], count))


def semidefinite_root(covariance: Floats) -> Floats:
    """R, (n, rank), where R R' is the matrix. Close or repeated points lower its rank."""
    root, pivots, rank, _ = lapack.dpstrf(covariance, lower=True)
    return np.tril(root)[np.argsort(pivots), :rank]
