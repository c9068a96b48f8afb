"""A field joins a kernel to a solver. It is all that an observer model sees of either.

A field is a value: `learn` gives a new one, and `condition` gives a solution. One iteration is

    learned = field.learn(rows)
    solution = learned.condition()
    others = solution.leave_out()
    field = solution.next_field()

Fields that descend from one another share a solver, which caches its sets of neighbours.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Generic, NamedTuple, Protocol, Self, TypeVar

import numpy as np

from crowdfield.arrays import Floats, Ints, means, number
from crowdfield.errors import InputError
from crowdfield.gp import hyperparameters
from crowdfield.gp.candidates import Candidates
from crowdfield.gp.covariance import Kernel
from crowdfield.gp.posterior import Component, Posterior
from crowdfield.gp.rows import Evidence, LeaveOut, Rows
from crowdfield.gp.solvers.exact import Exact
from crowdfield.gp.solvers.independent import Independent
from crowdfield.gp.solvers.solver import Solution, Solver

SOLVERS = ("auto", "exact", "vecchia")
MOST_EXACT = 500  # sites that "auto" gives to the dense solver
_MOST_EXACT_IF_WIDE = 2500  # neighbours screen poorly among many features
_WIDE = 5  # columns that count as many
_MERGE_ERROR = 0.02  # the variance that merging sites may add, as a share of a reading's noise


class SitePosterior(NamedTuple):
    """The truth at the m sites of n rows. Sites that the solver has merged count as one."""

    site: Ints  # of each row, (n,)
    mean: Floats  # (m,)
    variance: Floats  # (m,)
    prior_variance: Floats  # (m,)


class FieldSolution(Protocol):
    """A field conditioned on rows. No query changes it, or the field that it came from."""

    @property
    def posterior(self) -> Posterior: ...

    def leave_out(self) -> LeaveOut:
        """The truth at each row's site, predicted from the other observers' rows."""
        ...

    def next_field(self) -> "Field":
        """The field to use next: the same kernel, with this solution as its starting point."""
        ...


AnyField = TypeVar("AnyField", covariant=True)
AnySolution = TypeVar("AnySolution", covariant=True)


@dataclass(frozen=True)
class Learned(Generic[AnyField, AnySolution]):
    """The result of learning from some rows.

    `condition()` conditions the new field on those rows, with their noise as it was learned, and
    reuses what the learning has already worked out.
    """

    field: AnyField
    noise_scale: float  # what the rows' variances should be multiplied by
    condition: Callable[[], AnySolution]


class Field(Protocol):
    """A Gaussian process prior on the truth, at the sites of a fixed list of rows."""

    @property
    def kernel(self) -> Kernel: ...

    @property
    def method(self) -> str:
        """The solver's name, for the summary."""
        ...

    def with_kernel(self, kernel: Kernel) -> "Field":
        """This field with a kernel that another of its kind has learned."""
        ...

    def learn(
        self, rows: Rows, *, choose_form: bool = False, scale_noise: bool = True
    ) -> Learned["Field", FieldSolution]:
        """Maximise the marginal likelihood over the kernel's parameters.

        With `choose_form`, the candidates' proposals are tried too, once. With `scale_noise`,
        so is one factor on all the rows' variances.
        """
        ...

    def condition(self, rows: Rows) -> FieldSolution: ...

    def neighbours(self, observer: Ints, count: int) -> Ints:
        """For each row, the nearest rows of other observers; -1 where there are too few."""
        ...


@dataclass(frozen=True)
class PlainField:
    """One kernel on one solver."""

    kernel: Kernel
    solver: Solver
    candidates: Candidates
    trained: bool  # whether the kernel was learned, or is only a start
    may_merge: bool  # whether close sites may be merged, so that the dense solver can take over

    @classmethod
    def create(
        cls,
        points: Floats,
        site: Ints,
        candidates: Candidates,
        solver: str | Solver = "auto",
        learned: Kernel | None = None,
    ) -> Self:
        """`points` (m, d) are the sites, and `site` (n,) is each row's.

        `learned` is an earlier fit's kernel, whose form is then kept.
        """
        if learned is not None:
            candidates = Candidates(learned, prior=candidates.prior)
        return cls(
            candidates.start,
            _solver(points, site, candidates.start, solver) if isinstance(solver, str) else solver,
            candidates,
            trained=learned is not None,
            may_merge=solver == "auto",
        )

    @property
    def method(self) -> str:
        return self.solver.name

    def with_kernel(self, kernel: Kernel) -> Self:
        return replace(self, kernel=kernel)

    def with_nugget(self) -> Self:
        """This field, with the candidates for rows whose noise is known. Ask before learning."""
        candidates = self.candidates.with_nugget
        return replace(self, kernel=candidates.start, candidates=candidates) if candidates else self

    def learn(
        self, rows: Rows, *, choose_form: bool = False, scale_noise: bool = True
    ) -> Learned["PlainField", "PlainSolution"]:
        rows = rows.folded()
        solver = self.solver
        prior = self.candidates.prior
        best = hyperparameters.Estimate(self.kernel)
        if not self.trained:
            likelihood = hyperparameters.RowsLikelihood(solver, rows.without_effects(), scale_noise)
            objective = hyperparameters.Objective(likelihood, prior)
            best = objective.initialise(self.kernel)
        solver.prepare(best.kernel)

        cleaned = rows
        if rows.effects is not None:  # they are taken as known while the kernel moves
            y = solver.condition(best.kernel, rows.scaled(best.noise_scale)).cleaned
            cleaned = replace(rows.without_effects(), y=y)
        likelihood = hyperparameters.RowsLikelihood(solver, cleaned, scale_noise)
        objective = hyperparameters.Objective(likelihood, prior)
        candidates = self.candidates
        if choose_form:
            best = objective.choose(candidates, best)
            candidates = replace(candidates, proposals=())  # or their terms would come twice
        else:
            best = objective.refine(best)
        solver.prepare(best.kernel)

        # Many effects are taken as known anyway, and a small step in the kernel hardly moves them.
        many = rows.effects is not None and rows.effects.shape[1] > solver.most_integrated
        rows = (cleaned if many and self.trained else rows).scaled(best.noise_scale)
        field = replace(self, kernel=best.kernel, candidates=candidates, trained=True)._merged(rows)
        return Learned(field, best.noise_scale, partial(field._solve, rows))

    def condition(self, rows: Rows) -> "PlainSolution":
        rows = rows.folded()
        return self._merged(rows)._solve(rows)

    def evidence(self, rows: Rows) -> Evidence:
        """The log marginal likelihood of the rows, and its gradients."""
        return self.solver.evidence(self.kernel, rows)

    def neighbours(self, observer: Ints, count: int) -> Ints:
        return self.solver.nearest_others(self.kernel, observer, count)

    def _solve(self, rows: Rows) -> "PlainSolution":
        return PlainSolution(self, self.solver.condition(self.kernel, rows))

    def _merged(self, rows: Rows) -> Self:
        """Go exact if the field is so smooth along one column that a few merged sites suffice.

        Among dense, noisy sites, the few nearest that Vecchia consults would say too little.
        Moving a site from x to x' changes the truth by a variance of 2 (k(x, x) - k(x, x')).
        """
        if not (self.trained and self.may_merge) or self.method != "Vecchia":
            return self
        points = self.solver.points
        metric = self.kernel.metric(points.shape[1])
        if np.count_nonzero(metric) > 1:
            return self
        along = points @ metric
        cell, _ = number(np.round((along - along.min()) / (np.ptp(along) or 1) * (MOST_EXACT // 2)))
        merged = np.column_stack([means(cell, column) for column in points.T])
        change = self.kernel.diagonal(points) - self.kernel.paired(points, merged[cell])
        if 2 * np.mean(change) < _MERGE_ERROR * np.median(rows.variance):
            return replace(self, solver=Exact(merged, cell[self.solver.site]))
        return self


@dataclass(frozen=True)
class PlainSolution:
    field: PlainField
    solved: Solution

    @property
    def process(self) -> Component:
        return self.solved.process

    @property
    def posterior(self) -> Posterior:
        return self.solved.posterior

    def leave_out(self) -> LeaveOut:
        return self.solved.leave_out()

    def at_sites(self) -> SitePosterior:
        solver = self.field.solver
        mean, variance = self.posterior.predict(solver.points)
        return SitePosterior(solver.site, mean, variance, self.field.kernel.diagonal(solver.points))

    def next_field(self) -> PlainField:
        return self.field


def plain(field: Field) -> PlainField:
    """The field of readings that have no time, or whose times are pooled."""
    assert isinstance(field, PlainField)
    return field


def _solver(points: Floats, site: Ints, kernel: Kernel, wanted: str) -> Solver:
    """The solver that was asked for, or the one that suits the kernel and the number of sites."""
    if wanted not in SOLVERS:
        raise InputError(f"solver must be one of {SOLVERS}, not {wanted!r}.")
    if Independent.suits(kernel, points):
        return Independent(points, site)
    wide = np.count_nonzero(kernel.metric(points.shape[1])) >= _WIDE
    small = len(points) <= (_MOST_EXACT_IF_WIDE if wide else MOST_EXACT)
    if wanted == "exact" or (wanted == "auto" and small):
        return Exact(points, site)
    from crowdfield.gp.solvers.vecchia import Vecchia  # importing Numba is slow

    return Vecchia(points, site)
