"""The Trust HGP (Venanzi, Rogers and Jennings 2013): t in [0, 1] scales claimed precisions."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import optimize

from crowdfield.arrays import Floats, sums
from crowdfield.gp.field import Field, PlainField, plain
from crowdfield.gp.rows import IGNORED
from crowdfield.observers.interface import CrowdFit, Estimator, Model, Observations
from crowdfield.observers.published.gp import FIRST_NOISE, HGPInference, Reports

_LEAST_T = 1e-8  # stands for zero, which has no logarithm
_CAMPS = (0.15, 0.5, 0.85)  # quantiles of the observers' offsets, at which the truth may lie
_TRIAL_STEPS = 3  # of expectation-maximisation, after which starts are compared
_SEARCH = {"maxfun": 40, "gtol": 0.02, "ftol": 1e-7}  # L-BFGS-B's, in each iteration
_CLEAR = 3.0  # nats that a low t must gain before the kernel is learned with it
_CONVERGED = 0.05  # the mean change of log t in an iteration


@dataclass(frozen=True, kw_only=True)
class Trust(Model):
    """Each observer's claimed precisions are scaled by its t, which maximises the evidence."""

    name = "trust"

    def _estimator(self, data: Observations, field: Field, memory: dict[str, Any]) -> Estimator:
        return TrustInference(data, plain(field), memory)


class TrustInference(HGPInference):
    """Coordinate ascent on log N(y | 0, K + diag(claim_i / t_j)): the kernel, then t, in turn."""

    def __init__(self, data: Observations, field: PlainField, memory: dict[str, Any]) -> None:
        super().__init__(data, field, Reports.claimed(data))
        self.resumed = "t" in memory
        if self.resumed:
            self.t = memory["t"].reindex(data.ids, fill_value=1.0).to_numpy(float)

    def refine(self, iteration: int) -> bool:
        before = self.t
        if iteration == 0 and not self.resumed:
            self.t = self._initial_t()
        else:
            self.learn(self._clear_t(), choose_form=iteration == 1 and not self.resumed)
        self.t = self._maximise(self.t)
        return iteration > 0 and bool(np.mean(np.abs(np.log(self.t / before))) < _CONVERGED)

    def conclude(self) -> CrowdFit:
        fit = super().conclude()
        fitted = fit.remarks.fitted | {"observers with t < 0.5": f"{np.mean(self.t < 0.5):.0%}"}
        remarks = replace(fit.remarks, fitted=fitted, columns={"t": self.t})
        return replace(fit, remarks=remarks, memory={"t": pd.Series(self.t, self.data.ids)})

    def evidence(self, t: Floats) -> tuple[float, Floats]:
        """The log marginal likelihood, and its gradient in log t, (observers,).

        A report's log variance is a constant less log t_j, so the gradient is minus the sum of
        the gradients in the log variances of j's reports.
        """
        found = self.field.evidence(self.rows_at(t))
        gradient = found.log_variance * self.reports.counted
        return found.value, -sums(self.data.observer, gradient, len(t))

    def _trust(self, measured: Floats) -> Floats:
        return self.t

    def _initial_t(self) -> Floats:
        """Learn a first kernel, and give the best of several starts for t.

        The evidence has a peak for each camp of observers who agree. One start gives all observers
        the same noise, and each of the others believes one camp.
        """
        data = self.data
        # Until liars are known, claims mislead: the kernel would bend to pass through them all.
        even = np.where(self.reports.counted, FIRST_NOISE, IGNORED)
        learned = self.field.learn(replace(self.rows(), variance=even))
        self.field = learned.field
        if self.learns_noise:
            self.noise_scale = learned.noise_scale
        claim = data.mean(self.claims)
        starts = [np.minimum(claim / (FIRST_NOISE * learned.noise_scale), 1)]
        if np.median(self.counts) > 1:  # a single report shows no offset
            sites = learned.condition().at_sites()
            offset = data.mean(self.reports.y - sites.mean[sites.site])
            starts += [1 / (1 + (offset - at) ** 2 / claim) for at in np.quantile(offset, _CAMPS)]
        return max(map(self._trial, starts), key=lambda tried: tried[0])[1]

    def _trial(self, t: Floats) -> tuple[float, Floats]:
        """A few EM steps, t <- t / mean(E[error^2] / variance).

        Gives the evidence before the last step, and t after it.
        """
        for _ in range(_TRIAL_STEPS):
            value, gradient = self.evidence(t)
            misfit = np.maximum(1 - 2 * gradient / self.counts, _LEAST_T)
            t = np.clip(t / misfit, _LEAST_T, 1)
        return value, t

    def _maximise(self, t: Floats) -> Floats:
        unit = np.sqrt(self.counts / 2)  # the root of the Fisher information in log t

        def loss(x: Floats) -> tuple[float, Floats]:
            value, gradient = self.evidence(np.exp(x / unit))
            return -value, -gradient / unit

        bounds = optimize.Bounds(np.log(_LEAST_T) * unit, np.zeros(len(t)))
        found = optimize.minimize(
            loss, np.log(t) * unit, jac=True, method="L-BFGS-B", bounds=bounds, options=_SEARCH
        )
        return np.exp(found.x / unit)

    def _clear_t(self) -> Floats:
        """t where it clearly raises the leave-one-observer-out density, and 1 elsewhere.

        With few reports each, t can soak up any misfit; a kernel learned with all of it would be
        too smooth, and a learned noise level would sink to zero.
        """
        who = self.data.observer
        solution = self.field.condition(self.rows())
        self.field = solution.next_field()
        loo = solution.leave_out()

        def log_density(variance: Floats) -> Floats:
            total = variance + loo.variance
            return -(np.log(total) + (self.reports.y - loo.mean) ** 2 / total) / 2

        improvement = log_density(self.claims / self.t[who]) - log_density(self.claims)
        return np.where(sums(who, improvement * self.reports.counted) > _CLEAR, self.t, 1.0)
