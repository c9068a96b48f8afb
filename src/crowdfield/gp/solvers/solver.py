"""What all solvers share: collapsing rows by site, linear effects, and the evidence.

The n rows are collapsed to m sites with values v and diagonal noise D (see `Collapsed`). A solver
supplies the algebra of K + D, where K is the kernel's matrix on the sites, and the rest is here.
The p effects are explicit basis functions, as in Rasmussen and Williams (2006), chapter 2.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy import linalg
from scipy.sparse.linalg import LinearOperator, cg
from scipy.spatial.distance import cdist

from crowdfield.arrays import Floats, Ints, pairs, sums
from crowdfield.gp.covariance import Kernel
from crowdfield.gp.numerics import untied
from crowdfield.gp.posterior import Component, Posterior
from crowdfield.gp.rows import LEAST_NOISE, Collapsed, Evidence, LeaveOut, Rows

VAST_NOISE = 1e6  # at a site this noisy, subtracting the noise's part loses every digit
LOG_2PI = float(np.log(2 * np.pi))
_ROUNDING = 1e-13  # of each effect's precision, added so that rounding leaves it positive
_MOST_COMPARED = 1500  # beyond this, a tree beats comparing every pair of points


class Covariance(Protocol):
    """K + D, factorised."""

    def solve(self, values: Floats) -> Floats:
        """(K + D)^-1 values, for values of shape (m,) or (m, k)."""
        ...


@dataclass(frozen=True)
class Score:
    """-(log |K + D| + the sum of v' (K + D)^-1 v over the columns v) / 2, and its gradients."""

    value: float
    kernel: Floats  # in the kernel's parameters
    noise: Floats  # in the diagonal of D
    count: int  # of the sites that were scored


class Solver(ABC):
    """Linear algebra for rows that lie at fixed sites. It knows nothing of trust."""

    name: str
    # Up to this many effects are integrated out; more are solved for, and then taken as known.
    most_integrated = 32

    def __init__(self, points: Floats, site: Ints) -> None:
        self.points = points  # (m, d)
        self.site = site  # of each row, (n,)

    @abstractmethod
    def factorise(self, kernel: Kernel, noise: Floats) -> Covariance: ...

    @abstractmethod
    def score(self, kernel: Kernel, noise: Floats, values: Floats, sample: bool = False) -> Score:
        """With `sample`, a solver may score only enough sites to learn the kernel from."""

    @abstractmethod
    def process(self, kernel: Kernel, noise: Floats, values: Floats) -> Component:
        """The posterior, from `values` as `Solution.values` gives them."""

    def leave_out(self, solution: "Solution") -> LeaveOut:
        """Only a solver whose rows are observers' readings has this."""
        raise NotImplementedError

    def prepare(self, kernel: Kernel) -> None:  # noqa: B027
        """Bring any cached sets of neighbours up to date with this kernel."""

    def nearest_others(self, kernel: Kernel, observer: Ints, count: int) -> Ints:
        """For each row, the nearest rows of other observers; -1 where there are too few."""
        pair, first = pairs(observer, self.site)
        points = self.points[self.site[first]]
        who = observer[first]
        metric = kernel.metric(points.shape[1])
        if len(points) > _MOST_COMPARED:
            from crowdfield.gp.compiled.tree import Tree

            found = Tree(points, metric, who).nearest(points, [count], other_than=who)
        else:
            distance = cdist(untied(points * metric), points * metric)
            distance[who == who[:, None]] = np.inf
            found = np.argsort(distance, kind="stable")[:, :count]
            found[np.isinf(np.take_along_axis(distance, found, axis=1))] = -1
        return np.where(found < 0, -1, first[found])[pair]

    def condition(self, kernel: Kernel, rows: Rows) -> "Solution":
        return Solution(self, kernel, Collapsed(rows, self.site, len(self.points)))

    def evidence(self, kernel: Kernel, rows: Rows) -> Evidence:
        """The log marginal likelihood, with the field and every effect integrated out.

        It is the density of the sites' values, times that of the rows about them, times the
        effects' Occam factor. With r a row's residual from the truth and the effects, the gradients
        are posterior means: (E[r^2] / variance - 1) / 2 in its log variance, and E[r z] / variance
        in its gain.
        """
        solution = self.condition(kernel, rows)
        sites = solution.sites
        variance = np.maximum(rows.variance, LEAST_NOISE)
        columns = rows.y[:, None]
        occam = 0.0
        if rows.effects is not None and rows.effect_variance is not None:
            beta, root = solution.integrated
            columns = np.column_stack([rows.y - rows.effects @ beta, rows.effects @ root])
            occam = np.sum(beta**2 / rows.effect_variance + np.log(rows.effect_variance))
            occam -= 2 * np.sum(np.log(np.diag(root)))
        values = sites.gather @ columns
        score = self.score(kernel, sites.noise, values)
        weights = solution.covariance.solve(values)
        # The score counts a quadratic form for every column, but only the first is in the density.
        density = score.value + np.vdot(values[:, 1:], weights[:, 1:]) / 2
        rest = np.sum(np.log(variance) + LOG_2PI) - np.sum(np.log(sites.noise))
        rest += sites.scatter(columns[:, 0]) + occam

        fitted = (values - sites.noise[:, None] * weights)[self.site]
        precision = np.sum(weights**2, axis=1) - 2 * score.noise
        site_variance = (sites.noise * (1 - sites.noise * precision))[self.site]
        residual = columns - rows.gain[:, None] * fitted
        mean_square = np.sum(residual**2, axis=1) + rows.gain**2 * site_variance
        return Evidence(
            float(density - rest / 2),
            score.kernel,
            (mean_square / variance - 1) / 2,
            (np.sum(residual * fitted, axis=1) - rows.gain * site_variance) / variance,
        )


@dataclass(frozen=True)
class Solution:
    """The field and the effects, given the rows. Each part is worked out when first asked for."""

    solver: Solver
    kernel: Kernel
    sites: Collapsed

    @cached_property
    def covariance(self) -> Covariance:
        return self.solver.factorise(self.kernel, self.sites.noise)

    @property
    def _integrates(self) -> bool:
        effects = self.sites.rows.effects
        return effects is not None and effects.shape[1] <= self.solver.most_integrated

    def _inverse_times(self, y: Floats) -> Floats:
        """C^-1 y, where C is the rows' covariance without the effects, (n, n)."""
        sites = self.sites
        values = sites.gather @ y
        fitted = values - sites.noise * self.covariance.solve(values)
        residual = y - sites.rows.gain * fitted[sites.site]
        return residual / np.maximum(sites.rows.variance, LEAST_NOISE)

    @cached_property
    def integrated(self) -> tuple[Floats, Floats]:
        """The effects' posterior mean (p,), and a triangular root R (p, p) of their covariance.

        With the design H and the prior covariance B, R R' = (H' C^-1 H + B^-1)^-1, and the mean is
        R R' H' C^-1 y.
        """
        sites = self.sites
        rows = self.sites.rows
        assert rows.effects is not None and rows.effect_variance is not None
        at_sites = (sites.gather @ rows.effects).toarray()
        weighted = rows.effects.multiply(1 / np.maximum(rows.variance, LEAST_NOISE)[:, None])
        known = at_sites / sites.noise[:, None] - self.covariance.solve(at_sites)
        precision = (rows.effects.T @ weighted).toarray() - at_sites.T @ known
        rounding = _ROUNDING * (rows.effects.multiply(weighted)).sum(axis=0)
        lower = linalg.cholesky(precision + np.diag(1 / rows.effect_variance + rounding), True)
        root = linalg.solve_triangular(lower, np.eye(len(lower)), lower=True).T
        return root @ (root.T @ (rows.effects.T @ self._inverse_times(rows.y))), root

    @cached_property
    def effects(self) -> Floats:
        """The posterior mean of beta, (p,). Many effects are found by conjugate gradients."""
        rows = self.sites.rows
        if rows.effects is None or rows.effect_variance is None:
            return np.zeros(0)
        if self._integrates:
            return self.integrated[0]
        design = rows.effects
        prior = 1 / rows.effect_variance
        diagonal = design.power(2).T @ (1 / np.maximum(rows.variance, LEAST_NOISE)) + prior
        shape = (len(prior), len(prior))
        normal = LinearOperator(
            shape, lambda b: design.T @ self._inverse_times(design @ b) + prior * b
        )
        jacobi = LinearOperator(shape, lambda b: b / diagonal)
        right_side = design.T @ self._inverse_times(rows.y)
        return cg(normal, right_side, rtol=1e-6, maxiter=200, M=jacobi)[0]

    @cached_property
    def cleaned(self) -> Floats:
        """The rows' y without the effects."""
        rows = self.sites.rows
        return rows.y if rows.effects is None else rows.y - rows.effects @ self.effects

    @cached_property
    def values(self) -> Floats:
        """The sites' values without the effects, and then the columns of H R at the sites.

        The shape is (m, 1 + p) if the effects are integrated out, and (m, 1) if not. The further
        columns carry the effects' uncertainty into the posterior of the truth.
        """
        sites = self.sites
        values = (sites.gather @ self.cleaned)[:, None]
        if not self._integrates:
            return values
        return np.column_stack([values, (sites.gather @ sites.rows.effects) @ self.integrated[1]])

    @cached_property
    def process(self) -> Component:
        return self.solver.process(self.kernel, self.sites.noise, self.values)

    @property
    def posterior(self) -> Posterior:
        return Posterior({"field": self.process})

    def site_means(self) -> Floats:
        """The posterior mean at each site: v - D (K + D)^-1 v, for values v with noise D."""
        values = self.values[:, 0]
        noise = self.sites.noise
        mean = values - noise * self.covariance.solve(values)
        vague = noise > VAST_NOISE
        if vague.any():
            mean[vague] = self.process.predict(self.solver.points[vague])[0]
        return mean

    def weighted_residuals(self) -> Floats:
        """Each row's residual from the field and the effects, over its variance, (n,)."""
        rows = self.sites.rows
        return (self.cleaned - rows.gain * self.site_means()[self.sites.site]) / rows.variance

    def leave_out(self) -> LeaveOut:
        """Each row's truth from the other observers, whose effects are taken as known."""
        return self.solver.leave_out(self)

    def natural_parameters(self, group: Ints) -> tuple[Floats, Floats]:
        """The precision and the information (precision times value) of groups of a site's rows."""
        weight = self.sites.weight
        return sums(group, weight * self.sites.rows.gain), sums(group, weight * self.cleaned)
