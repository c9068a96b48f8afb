"""The anomalies of fixed stations: a kernel in space, times an exponential one in time.

Space is learned from the stations' covariance within steps, whose size does not grow with the
record. A station's own errors last, and would pass for the field's, so time is learned from how one
station follows the others' prediction a step later.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from crowdfield import priors
from crowdfield.arrays import TINY, Floats, evenly
from crowdfield.gp import candidates, hyperparameters
from crowdfield.gp.candidates import Candidates, KernelPrior
from crowdfield.gp.covariance import Factor, Kernel, matern
from crowdfield.gp.layout import MOST_STATIONS, Table
from crowdfield.gp.numerics import LEAST_VARIANCE
from crowdfield.gp.parts.dense import semidefinite_root
from crowdfield.gp.parts.table import StepFactors, TableProcess, usual_noise
from crowdfield.gp.posterior import Component
from crowdfield.gp.rows import Collapsed, Rows
from crowdfield.gp.solvers.exact import Exact
from crowdfield.gp.solvers.solver import VAST_NOISE
from crowdfield.gp.solvers.table import solve_steps, table_weights
from crowdfield.threads import in_parallel

_FIRST_ROUNDS = 3  # of EM, when there is no kernel to go on from
_LATER = 4  # readings
_MOST_PAIRS = 200_000  # of readings, from which the length is learned
_MOST_MEMORY = 0.99  # the correlation from one reading to a later one
_MOST_LASTING = 0.9  # share of a station's noise
_MOST_HELD = 3e7  # numbers in a `TableProcess`, with its inverses


@dataclass(frozen=True)
class Anomalies:
    """The field. It is a value, as a `PlainField` is."""

    table: Table
    time: int  # the column that counts steps
    spatial: Kernel
    length: float  # in steps
    prior: KernelPrior
    trained: bool

    @classmethod
    def create(cls, table: Table, time: int, start: Candidates, learned: Kernel | None) -> Self:
        field = cls(table, time, start.start, priors.ANOMALY_STEPS, start.prior, bool(learned))
        return field if learned is None else field.with_kernel(learned)

    @property
    def kernel(self) -> Kernel:
        return self.spatial * matern(0.5, self.length, [self.time])

    def with_kernel(self, kernel: Kernel) -> Self:
        def in_space(factors: tuple[Factor, ...]) -> tuple[Factor, ...]:
            return tuple(factor for factor in factors if factor.columns != (self.time,))

        spatial = Kernel(tuple(replace(t, factors=in_space(t.factors)) for t in kernel.terms))
        return replace(self, spatial=spatial, length=kernel.terms[0].factors[-1].lengths[0])

    def learn(self, rows: Rows, scale_noise: bool) -> tuple[Self, float]:
        """The field with a better kernel in space, and the factor on the rows' noise."""
        noise, values = _cells(self.table, rows)
        best = hyperparameters.Estimate(self.spatial)
        # Steps are not independent, and are worth this share of their number (Bartlett 1946).
        worth = np.tanh(1 / self.length) * len(noise)
        prior = replace(self.prior, most_sites=min(self.prior.most_sites, worth))
        for turn in range(_FIRST_ROUNDS)[-1 if self.trained else 0 :]:
            likelihood = _Likelihood(self.table, noise, values, best, scale_noise)
            objective = hyperparameters.Objective(likelihood, prior)
            best = objective.refine(best) if turn else objective.initialise(best.kernel)
        return replace(self, spatial=best.kernel, trained=True), best.noise_scale

    def condition(self, rows: Rows) -> "AnomalySolution":
        return AnomalySolution(self, *_cells(self.table, rows))


@dataclass(frozen=True)
class AnomalySolution:
    field: Anomalies
    noise: Floats  # of each cell
    values: Floats

    def leave_out(self) -> tuple[Floats, Floats]:
        """The mean and the variance at each row, given the other stations at its step."""
        mean, variance = self._from_others
        return mean[self.field.table.cell], variance[self.field.table.cell]

    def length(self) -> float:
        """The length in time, as the next reading shows it, or a later one if that shows less.

        A smooth field seems to last too long at first, but by no more than the ratio of the lags.
        """
        first = self._length_at(1) or self.field.length
        return float(np.clip(self._length_at(_LATER) or first, first / _LATER, first))

    def _length_at(self, lag: int) -> float | None:
        """A later reading has rho times this one's covariance with the others' prediction."""
        table = self.field.table
        mean, variance = self._from_others
        early = np.flatnonzero(table.station[lag:] == table.station[:-lag])
        if not len(early):
            return None
        early = early[evenly(len(early), _MOST_PAIRS)]
        gaps = table.times[table.step[early + lag]] - table.times[table.step[early]]
        gap = np.median(gaps)
        early = early[gaps <= 2 * gap]
        late = early + lag
        weight = 1 / (self.noise[early] + self.noise[late] + variance[early] + variance[late])
        apart = weight @ (mean[early] * self.values[late] + mean[late] * self.values[early])
        together = weight @ (mean[early] * self.values[early] + mean[late] * self.values[late])
        rho = np.clip(apart / max(together, TINY), 1 - _MOST_MEMORY, _MOST_MEMORY)
        return float(-gap / np.log(rho))

    def process(self) -> Component:
        """The posterior. For a large table, each point is kriged from its nearest cells."""
        field = replace(self.field, spatial=candidates.for_prediction(self.field.spatial))
        table = field.table
        seen = np.bincount(table.step)
        held = np.minimum(seen, len(table.points) - seen) ** 2 + len(table.points)
        if len(table.points) > MOST_STATIONS or held.sum() > _MOST_HELD:
            from crowdfield.gp.solvers.vecchia import nearest_kriging  # importing Numba is slow

            points = table.points[table.station]
            points[:, field.time] = table.times[table.step]
            metric = field.kernel.metric(points.shape[1])
            metric[field.time] = max(metric[field.time], table.least_step * metric[0])
            return nearest_kriging(field.kernel, points, self.noise, self.values[:, None], metric)
        whole = table.block(np.arange(len(self.noise)))
        noise = whole.of(self.noise, np.inf)
        own = self._lasting_share() * noise.min(axis=0)
        factors = StepFactors(field.spatial(table.points, table.points) + np.diag(own), noise - own)
        weights = table_weights(factors, whole.of(self.values, 0), table.times, field.length)
        return TableProcess(
            field.spatial,
            table.points,
            field.time,
            table.times,
            field.length,
            own,
            noise - own,
            weights,
        )

    def _lasting_share(self) -> float:
        """The share p of the noise D that lasts as the field does, and that no smoothing removes.

        Successive errors against a prediction of variance v have the covariance rho (v + p D).
        """
        table = self.field.table
        mean, variance = self._from_others
        total = variance + self.noise
        score = (self.values - mean) / np.sqrt(total)
        gaps = np.abs(np.diff(table.times[table.step]))
        rho = np.exp(-gaps / self.field.length) * (np.diff(table.station) == 0)
        seen = rho @ (score[1:] * score[:-1]) / (rho**2 @ score[1:] ** 2 + TINY)
        of_field = np.median(variance / total)
        return float(np.clip((seen - of_field) / (1 - of_field + TINY), 0, _MOST_LASTING))

    @cached_property
    def _from_others(self) -> Floats:
        table = self.field.table
        found = np.empty((2, len(self.noise)))

        def solve(which: slice) -> None:
            (block,) = table.blocks[which]
            points = table.points[block.stations]
            prior = self.field.spatial(points, points)
            solved = solve_steps(prior, block.of(self.noise, np.inf), block.of(self.values, 0))
            own = (block.cells >= 0) & (np.arange(len(block.stations)) < block.core)
            found[:, block.cells[own]] = solved.mean[own], solved.variance[own]

        in_parallel(solve, len(table.blocks), 1)
        found[1] = np.maximum(found[1], LEAST_VARIANCE)
        return found


class _Likelihood:
    """The sum over blocks of -T (log |K + s D| + tr((K + s D)^-1 C)) / 2, as an M-step has it.

    s is the scale on the usual noise D. C is the mean of y y' over the T steps, had every cell been
    read with that noise. Its expectation under the `present` estimate A = K + s D is A + A G A / T,
    where G is `Solved.slope`.
    """

    def __init__(
        self,
        table: Table,
        noise: Floats,
        values: Floats,
        present: hyperparameters.Estimate,
        scale_noise: bool,
    ) -> None:
        self.scale_noise = scale_noise
        self.typical_noise = float(np.median(noise))
        self.variance = hyperparameters.mean_square(values, noise)
        self.parts = []
        for block in table.samples:
            own = block.of(noise, np.inf)
            heard = np.flatnonzero(usual_noise(own) < VAST_NOISE)
            if not len(heard):
                continue
            own = own[:, heard]
            points = table.points[block.stations[heard]]
            prior = present.kernel(points, points)
            usual = usual_noise(own)
            slope = solve_steps(
                prior, own * present.noise_scale, block.of(values, 0)[:, heard]
            ).slope
            whole = prior + np.diag(usual * present.noise_scale)
            root = semidefinite_root(whole + whole @ slope @ whole / len(own))
            self.parts.append((Exact(points, heard), usual, root, len(own)))

    def prepare(self, kernel: Kernel) -> None:
        """Nothing is cached by the kernel."""

    def __call__(self, kernel: Kernel, scale: float) -> hyperparameters.Value:
        total = np.zeros(len(kernel.parameters) + 3)
        for solver, noise, root, steps in self.parts:
            score = solver.score(kernel, scale * noise, root)
            by_scale = score.noise @ noise * scale * self.scale_noise
            total += steps * np.r_[score.value, score.kernel, by_scale, score.count]
        return hyperparameters.Value(total[0], total[1:-1], total[-1])


def _cells(table: Table, rows: Rows) -> tuple[Floats, Floats]:
    """The noise and the value of each cell."""
    cells = Collapsed(rows, table.cell, len(table.step))
    noise = np.minimum(cells.noise, VAST_NOISE)  # a vaster one is the same as a smaller value
    return noise, cells.gather @ rows.y * noise / cells.noise
