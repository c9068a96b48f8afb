"""The dense solver: exact, and cubic in the number of sites.

For sites with values v and noise D (Rasmussen and Williams 2006, chapter 5):

    d score / d theta = tr((a a' - (K + D)^-1) dK / d theta) / 2,    a = (K + D)^-1 v
"""

from functools import cached_property

import numpy as np

from crowdfield.arrays import Floats, chunks, pairs
from crowdfield.gp.covariance import Kernel, KernelMatrix, Pairs
from crowdfield.gp.numerics import LEAST_VARIANCE
from crowdfield.gp.parts.dense import Cholesky, ExactProcess
from crowdfield.gp.rows import JITTER, LeaveOut
from crowdfield.gp.solvers.solver import VAST_NOISE, Score, Solution, Solver

_CELLS_AT_ONCE = 2**16  # so that the blocks stay in the cache
_NEGLIGIBLE = 1e-9  # of a site's precision: less is rounding error


class Exact(Solver):
    name = "exact"
    most_integrated = 1000

    @cached_property
    def _pairs(self) -> Pairs:
        return Pairs(self.points)

    def factorise(self, kernel: Kernel, noise: Floats) -> Cholesky:
        return Cholesky(kernel(self.points, self.points), noise, JITTER)

    def score(self, kernel: Kernel, noise: Floats, values: Floats, sample: bool = False) -> Score:
        prior = KernelMatrix(kernel, self._pairs)
        factor = Cholesky(prior.matrix, noise, JITTER)
        weights = factor.solve(values)
        slope = weights @ weights.T
        slope -= factor.inverse()
        value = -(factor.log_determinant + np.vdot(values, weights)) / 2
        return Score(value, prior.gradient(slope) / 2, np.diag(slope) / 2, len(noise))

    def process(self, kernel: Kernel, noise: Floats, values: Floats) -> ExactProcess:
        return ExactProcess(kernel, self.points, noise, values, JITTER)

    def leave_out(self, solution: Solution) -> LeaveOut:
        """Leave out all of an observer's sites, and then put back what others said at them.

        With P = (K + D)^-1, the truth at a block b of sites, given all other sites, has mean
        v_b - (P_bb)^-1 (P v)_b and covariance (P_bb)^-1 - D_b. This is leave-one-out
        cross-validation (Rasmussen and Williams 2006, chapter 5) for a block.
        """
        noise = solution.sites.noise
        observer = solution.sites.rows.observer
        values = solution.values[:, 0]
        assert isinstance(solution.covariance, Cholesky)
        inverse = solution.covariance.inverse()
        weights = inverse @ values

        # For each pair of an observer and a site, what the other observers say at that site.
        pair, first = pairs(observer, self.site)
        site = self.site[first]
        own_precision, own_information = solution.natural_parameters(pair)
        precision = np.maximum(1 / noise[site] - own_precision, 0)
        precision[precision * noise[site] < _NEGLIGIBLE] = 0
        information = np.where(precision > 0, values[site] / noise[site] - own_information, 0)

        mean, variance, shared = np.empty((3, len(first)))
        starts = np.flatnonzero(np.r_[True, np.diff(observer[first]) != 0])
        sizes = np.diff(np.r_[starts, len(first)])
        for size in np.unique(sizes):  # observers with equally many sites are solved together
            blocks = starts[sizes == size, None] + np.arange(size)
            eye = np.eye(size)
            for part in chunks(len(blocks), max(_CELLS_AT_ONCE // size**2, 1)):
                own = blocks[part]  # (observers, size)
                at = site[own]
                covariance = np.linalg.inv(inverse[at[:, :, None], at[:, None, :]])
                centre = values[at] - np.einsum("bij,bj->bi", covariance, weights[at])
                covariance -= noise[at][:, :, None] * eye
                if precision[own].any():
                    update = eye + covariance * precision[own][:, None]
                    covariance = np.linalg.solve(update, covariance)
                    innovation = information[own] - precision[own] * centre
                    centre += np.einsum("bij,bj->bi", covariance, innovation)
                mean[own] = centre
                variance[own] = np.einsum("bii->bi", covariance)
                shared[own] = _common_part(covariance)[:, None]

        vague = noise[site] > VAST_NOISE
        if vague.any():
            mean[vague], variance[vague] = solution.process.predict(self.points[site[vague]])
            shared[vague] = np.where(np.repeat(sizes, sizes)[vague] == 1, variance[vague], 0)
        variance = np.maximum(variance, LEAST_VARIANCE)
        return LeaveOut(mean[pair], variance[pair], np.clip(shared, 0, variance)[pair])


def _common_part(covariance: Floats) -> Floats:
    """The variance of an error that is the same at all sites, for each of a stack of covariances.

    It is their mean off the diagonal, but no more than the whole error at the best known site.
    """
    size = covariance.shape[1]
    variance = np.einsum("bii->bi", covariance)
    if size == 1:
        return variance[:, 0]
    across = (covariance.sum(axis=(1, 2)) - variance.sum(axis=1)) / (size * (size - 1))
    return np.minimum(across, variance.min(axis=1))
