"""Non-linear observers (Xiao, Xiao and Eckert 2013): a Gaussian process over truth and features.

The paper's kernel (Eq. 18) is a sum, so the response of observer j to the truth z is a sum too:

    y = slope_j z + offset_j + bend_j(z) + habit_j(x) + e

The bend is the term that is squared exponential in z, and the habit is the term with a length for
each feature of x. An observer has either only if that raises the evidence.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from crowdfield.arrays import Floats
from crowdfield.gp.field import Field, PlainField, plain
from crowdfield.gp.parts.curves import ONE, Basis, BrokenLines, straight
from crowdfield.gp.parts.responses import Habits, LinearResponses, Responses
from crowdfield.gp.rows import Rows
from crowdfield.observers.interface import CrowdFit, Estimator, Observations
from crowdfield.observers.published.bends import Bends
from crowdfield.observers.published.habits import Habit, Residuals
from crowdfield.observers.published.lob import LOB, LOBInference, away_from_zero
from crowdfield.tables.readings import FEATURE

# The iterations that choose observers' kernels. Before them all responses are lines, and after
# them the kernels stay as chosen, so that the rest can converge.
_CHOOSING = range(2, 6)
_ENOUGH = 20  # readings that can show a habit
_PROMISING = 1.0  # nats that a first guess at a habit must gain, for the habit to be learned
_LEAST_RISE = 0.1  # the least slope of a warp of the truth, which must stay monotone


@dataclass(frozen=True, kw_only=True)
class NLOB(LOB):
    """`LOB`, and for each observer a bend and a dependence on the features, where they pay."""

    name = "nlob"

    def _estimator(self, data: Observations, field: Field, memory: dict[str, Any]) -> Estimator:
        return NLOBInference(data, plain(field), self, memory)


class NLOBInference(LOBInference):
    """LOB's iteration, in which the field sees each response as its best line near the truth."""

    def __init__(
        self, data: Observations, field: PlainField, model: LOB, memory: dict[str, Any]
    ) -> None:
        super().__init__(data, field, model, memory)
        self.iteration = 0
        self.bends = Bends.none(data.observers)
        self.habits: list[Habit | None] = [None] * data.observers
        self.habit_mean = np.zeros(len(data.y))  # at each row
        self.habit_variance = np.zeros(len(data.y))

    def rows(self) -> Rows:
        rows = super().rows()
        bend = self.bends.linearised(rows.observer, self.truth, self.truth_variance)
        variance = rows.variance + bend.variance + self.bends.doubt[rows.observer]
        return replace(
            rows,
            y=rows.y - self.habit_mean - bend.mean + bend.slope * self.truth,
            gain=rows.gain + bend.slope,
            variance=variance + self.habit_variance,
        )

    def refine(self, iteration: int) -> bool:
        self.iteration = iteration
        converged = super().refine(iteration)
        if iteration in _CHOOSING and self.data.space.features:
            converged &= not self._fit_habits()
        return converged and iteration > _CHOOSING.start

    def _fix_scale(self) -> None:
        """Any monotone warp of the truth fits as well: make the median observer straight."""
        if self.bends.offer.any():
            rises = np.diff(self.bends.heights) / away_from_zero(self.slope)[:, None]
            weights = np.abs(self._votes())

            def median(values: Floats) -> Floats:
                return np.quantile(values, 0.5, axis=0, weights=weights, method="inverted_cdf")

            rise = (median(rises) - median(-rises)) / 2  # so that two equal camps meet half way
            rise = np.maximum(rise, (_LEAST_RISE - 1) * np.diff(self.bends.knots))
            warps = replace(self.bends, heights=np.r_[0, np.cumsum(rise)][None])
            warp = warps.linearised(0, self.truth, self.truth_variance)
            self.truth = self.truth + warp.mean - warp.mean.mean()
            self.truth_variance = self.truth_variance * (1 + warp.slope) ** 2
        super()._fix_scale()

    def _fit_observers(self, first_sweep: bool) -> None:
        who = self.data.observer
        y = self.data.y - self.habit_mean
        if self.iteration >= _CHOOSING.start:
            choose = first_sweep and self.iteration in _CHOOSING
            precision = self.row_weight / self.noise[who]
            self.bends = self.bends.refitted(
                who, y, precision, self.truth, self.truth_variance, choose
            )
        bend = self.bends.linearised(who, self.truth, self.truth_variance)
        variance = bend.variance + self.bends.doubt[who] + self.habit_variance
        self._fit_lines(y - bend.mean, variance, bend.slope)

    def _fit_habits(self) -> bool:
        """Refit the habits, and look for more. True if an observer gained or lost one."""
        data = self.data
        rows = self.rows()
        error = rows.y + self.habit_mean - rows.gain * self.truth
        features = data.points[:, data.space.features]

        def own(j: int) -> slice:
            return data.rows_of(slice(j, j + 1))

        def residuals(j: int) -> Residuals:
            return Residuals(features[data.site[own(j)]], error[own(j)], rows.variance[own(j)])

        had = {j: habit.kernel for j, habit in enumerate(self.habits) if habit}
        eligible = np.flatnonzero(data.counts >= _ENOUGH).tolist()
        guesses = {j: residuals(j).guess() for j in eligible if j not in had}
        # One observer's habit leaks into the truth, and so shows faintly in all: take the clearest.
        clearest = max((nats for nats, _ in guesses.values()), default=0.0)
        least = max(clearest / 2, _PROMISING)
        new = {j: kernel for j, (nats, kernel) in guesses.items() if nats > least}
        for j, start in (had | new).items():
            seen = residuals(j)
            habit = Habit.learned(seen, start)
            mean, variance = habit.process.predict(seen.features) if habit else (0.0, 0.0)
            self.habits[j] = habit
            self.habit_mean[own(j)] = mean
            self.habit_variance[own(j)] = variance
        return set(had) != {j for j, habit in enumerate(self.habits) if habit}

    def _responses(self) -> Responses:
        bends = self.bends
        hats = BrokenLines.joining(0, bends.knots, np.eye(len(bends.knots)))
        curves = LinearResponses(
            Basis.of(ONE, [straight(0)], [hats]),
            np.column_stack([self.offset, self.slope, bends.heights]),
            self.noise + bends.doubt,
            usual=np.zeros(0),
        )
        processes = tuple(habit.process if habit else None for habit in self.habits)
        return Habits(curves, self.data.space.features, processes)

    def _departures(self) -> tuple[Floats, Floats]:
        bend = self.bends(self.data.observer, self.truth)
        return self.data.mean(bend**2), self.data.mean(self.habit_mean**2)

    def conclude(self) -> CrowdFit:
        fit = super().conclude()
        names = [name.removeprefix(FEATURE) for name in self.data.space.feature_names]
        relevance = np.array([h.relevance if h else np.zeros(len(names)) for h in self.habits])
        columns = {f"relevance:{name}": relevance[:, k] for k, name in enumerate(names)}
        kernel = [
            "line" + " + bend" * bool(offer) + " + features" * bool(habit)
            for offer, habit in zip(self.bends.offer, self.habits, strict=True)
        ]
        return replace(fit, remarks=replace(fit.remarks, columns={"kernel": kernel, **columns}))
