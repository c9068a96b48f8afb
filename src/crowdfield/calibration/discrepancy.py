"""What the references say of the truth, beyond what the crowd says: a semiparametric process.

For n references with gaps y from the crowd's level,

    y = H beta + A u + w (d + e),

where H (n, q) is a design, u (S,) holds a lasting process at S places and A (n, S) interpolates it,
d is a passing process, e is each monitor's noise, and w is an amplitude. beta and u are integrated
out as explicit basis functions (Rasmussen and Williams 2006, section 2.7). Every variance and
length has a log-normal prior, and is found by maximising the posterior in a few rounds of EM.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize

from crowdfield import priors
from crowdfield.arrays import Floats, Ints, sums
from crowdfield.calibration.bayesian import Weights, regress
from crowdfield.calibration.correction import Block
from crowdfield.gp.covariance import Kernel, KernelMatrix, Pairs
from crowdfield.gp.field import MOST_EXACT
from crowdfield.gp.parts.calibrated import Process
from crowdfield.gp.solvers.exact import Exact
from crowdfield.gp.solvers.solver import Solver
from crowdfield.gp.solvers.windows import MOST_AT_A_TIME, Windows

JITTER = 1e-6  # of the lasting process's variance, so that close places can be factorised
_ROUNDS = 2  # of EM
_STEPS = 12  # of L-BFGS-B, in each maximisation
_REACH = 7.0  # prior sds, beyond which no search goes
# A prediction's neighbours, as for `Tree.nearest`. More are slower and score no better.
_CONSULTED = (32, 4, 2)
_RUNS = 16  # of references, from which the passing kernel is learned; their errors have long tails


@dataclass(frozen=True)
class Gaps:
    """The data of the model above, for n references."""

    y: Floats  # (n,): each reference less the crowd's level, at the gain's prior centre
    inputs: Floats  # (n, d), for both kernels
    blocks: list[Block]  # of H
    loudness: Floats  # (n, a): log w is a linear function of these
    monitor: Ints
    stated: Floats  # the variance of each one's noise, or NaN
    unseen: Floats  # the part of the crowd's variance that is not in d, on the references' scale
    least_noise: float  # a variance, which is added to any that is estimated
    places: Floats  # (S, d)
    time: tuple[int, ...] = ()  # the column of the inputs, if they have one

    def take(self, rows: Ints) -> "Gaps":
        return replace(
            self,
            y=self.y[rows],
            inputs=self.inputs[rows],
            blocks=[block._replace(columns=block.columns[rows]) for block in self.blocks],
            loudness=self.loudness[rows],
            monitor=self.monitor[rows],
            stated=self.stated[rows],
            unseen=self.unseen[rows],
        )

    @cached_property
    def solver(self) -> Solver:
        site = np.arange(len(self.y))
        if self.time and len(site) <= MOST_AT_A_TIME * len(np.unique(self.inputs[:, self.time])):
            return Windows(self.inputs, site, self.time[0], _RUNS)
        if len(site) <= MOST_EXACT:
            return Exact(self.inputs, site)
        from crowdfield.gp.solvers.vecchia import Vecchia  # importing Numba is slow

        return Vecchia(self.inputs, site, reach=_CONSULTED)


@dataclass(frozen=True)
class Hyperparameters:
    variances: Floats  # of each block's coefficients
    lasting: Kernel
    passing: Kernel
    noise: Floats  # each monitor's variance, where it states none
    amplitude: Floats  # the coefficients of log w


class Solution(NamedTuple):
    """The posterior of the p = q + S weights, beta and then u, and of the passing process."""

    weights: Floats  # (p,)
    root: Floats  # (p, p): R, where R R' is their covariance
    process: Process  # its values are (y - X weights) / w and then X R / w, for X = [H, A]


def solve(gaps: Gaps, hyper: Hyperparameters) -> Solution:
    system = _System(gaps, hyper)
    weights, root, _ = system.posterior(hyper)
    values = system.columns(weights, root)
    process = gaps.solver.process(hyper.passing, system.noise, values)
    return Solution(weights, root, process)  # type: ignore[arg-type]


def learn(gaps: Gaps, prior: Hyperparameters) -> Hyperparameters:
    """The posterior mode. `prior` holds the centres of the priors."""
    hyper = prior
    for _ in range(_ROUNDS):
        system = _System(gaps, hyper)
        hyper = _learn_weights(system, hyper, prior)
        columns = system.columns(*system.posterior(hyper)[:2]) * system.amplitude[:, None]
        hyper = _learn_amplitude(gaps, columns, hyper)
        hyper = _learn_passing(gaps, columns, hyper, prior)
    return _learn_weights(_System(gaps, hyper), hyper, prior)


class _System:
    """The normal equations of the weights, with C the covariance of d + e and X = [H, A] / w."""

    def __init__(self, gaps: Gaps, hyper: Hyperparameters) -> None:
        self.gaps = gaps
        self.amplitude = np.exp(gaps.loudness @ hyper.amplitude)
        self.noise = _noise(gaps, hyper)
        lasting = _interpolation(hyper.lasting, gaps.places, gaps.inputs)
        design = np.column_stack([*(block.columns for block in gaps.blocks), lasting])
        self.design = design / self.amplitude[:, None]
        self.y = gaps.y / self.amplitude
        self.block = np.repeat(range(len(gaps.blocks)), [b.columns.shape[1] for b in gaps.blocks])
        gaps.solver.prepare(hyper.passing)
        weighted = gaps.solver.factorise(hyper.passing, self.noise).solve(self.design)
        self.gram = self.design.T @ weighted  # X' C^-1 X
        self.information = weighted.T @ self.y  # X' C^-1 y

    def posterior(self, hyper: Hyperparameters) -> Weights:
        lasting = linalg.cholesky(_covariance(hyper.lasting, self.gaps.places), lower=True)
        prior = linalg.block_diag(np.diag(np.sqrt(hyper.variances[self.block])), lasting)
        return regress(self.gram, self.information, prior)

    def columns(self, weights: Floats, root: Floats) -> Floats:
        """(n, 1 + p): the residual, and then X R.

        The sum of these columns' outer products is the posterior mean of (d + e) (d + e)'.
        """
        return np.column_stack([self.y - self.design @ weights, self.design @ root])


def _learn_weights(
    system: _System, hyper: Hyperparameters, prior: Hyperparameters
) -> Hyperparameters:
    """Maximise the evidence over the weights' prior covariance B.

    With G = X' C^-1 X, its gradient in B is (a a' - G + G R R' G) / 2, where a = X' C^-1 residual.
    """
    gaps = system.gaps
    count = len(gaps.blocks)
    width = len(system.block)
    pairs = Pairs(gaps.places)

    def filled(x: Floats) -> Hyperparameters:
        lasting = hyper.lasting.with_parameters(x[count:])
        return replace(hyper, variances=np.exp(x[:count]), lasting=lasting)

    def evidence(x: Floats) -> tuple[float, Floats]:
        trial = filled(x)
        weights, root, log_evidence = system.posterior(trial)
        a = system.information - system.gram @ weights
        explained = system.gram @ root
        slope = (np.outer(a, a) - system.gram + explained @ explained.T) / 2
        by_block = sums(system.block, np.diag(slope)[:width], count) * trial.variances
        by_kernel = KernelMatrix(trial.lasting, pairs).gradient(slope[width:, width:])
        return float(log_evidence), np.r_[by_block, by_kernel]

    start, centre = (np.r_[np.log(h.variances), h.lasting.parameters] for h in (hyper, prior))
    free = np.r_[[block.learned for block in gaps.blocks], np.ones(len(start) - count, bool)]
    return filled(
        _maximise(evidence, start, centre, _REACH * priors.DISCREPANCY_LOG_SD * free, 1.0)
    )


def _learn_passing(
    gaps: Gaps, columns: Floats, hyper: Hyperparameters, prior: Hyperparameters
) -> Hyperparameters:
    """Maximise the expected log density of d + e over its kernel and the monitors' noises."""
    count = len(hyper.noise)
    values = columns / np.exp(gaps.loudness @ hyper.amplitude)[:, None]
    unstated = np.isnan(gaps.stated)

    def filled(x: Floats) -> Hyperparameters:
        passing = hyper.passing.with_parameters(x[count:])
        return replace(hyper, noise=np.exp(x[:count]), passing=passing)

    def density(x: Floats) -> tuple[float, Floats]:
        trial = filled(x)
        score = gaps.solver.score(trial.passing, _noise(gaps, trial), values, sample=True)
        by_monitor = sums(gaps.monitor, score.noise * unstated, count) * trial.noise
        return score.value, np.r_[by_monitor, score.kernel]

    start, centre = (np.r_[np.log(h.noise), h.passing.parameters] for h in (hyper, prior))
    reach = np.full(len(start), _REACH * priors.DISCREPANCY_LOG_SD)
    return filled(_maximise(density, start, centre, reach, max(len(values) ** 0.5 / 10, 1)))


def _learn_amplitude(gaps: Gaps, columns: Floats, hyper: Hyperparameters) -> Hyperparameters:
    """Fit log w by a gamma regression of the expected squared residuals on `loudness`.

    With s each square over the variance of d + e, the loss is sum(log w + s / (2 w^2)) and the
    prior. An intercept is fitted and then dropped, since the kernel's variances stand for it.
    """
    variance = hyper.passing.diagonal(gaps.inputs) + _noise(gaps, hyper)
    squares = np.sum(columns**2, axis=1) / variance
    design = np.column_stack([np.ones(len(squares)), gaps.loudness])
    precision = np.r_[0, np.full(len(hyper.amplitude), priors.LOUDNESS_SD**-2)]

    def loss(x: Floats) -> tuple[float, Floats]:
        log_sd = design @ x
        ratio = squares * np.exp(-2 * log_sd)
        value = np.sum(log_sd + ratio / 2) + precision @ x**2 / 2
        return value / len(ratio), (design.T @ (1 - ratio) + precision * x) / len(ratio)

    start = np.r_[np.log(squares.mean()) / 2, hyper.amplitude]
    return replace(
        hyper, amplitude=optimize.minimize(loss, start, jac=True, method="L-BFGS-B").x[1:]
    )


def _maximise(
    log_density: Callable[[Floats], tuple[float, Floats]],
    start: Floats,
    centre: Floats,
    reach: Floats,
    unit: float,
) -> Floats:
    """The mode under independent normal priors about `centre`, within `reach` of it.

    A parameter whose reach is zero is fixed. The search is over the parameters times `unit`.
    """

    def loss(step: Floats) -> tuple[float, Floats]:
        value, gradient = log_density(step / unit)
        away = (step / unit - centre) / priors.DISCREPANCY_LOG_SD
        return float(away @ away / 2 - value), (away / priors.DISCREPANCY_LOG_SD - gradient) / unit

    bounds = optimize.Bounds((centre - reach) * unit, (centre + reach) * unit)
    options = {"maxiter": _STEPS, "gtol": 0.05, "ftol": 0}
    found = optimize.minimize(
        loss, start * unit, jac=True, method="L-BFGS-B", bounds=bounds, options=options
    )
    return found.x / unit


def _noise(gaps: Gaps, hyper: Hyperparameters) -> Floats:
    """The variance of e. What is known of it is not multiplied by the amplitude."""
    known = (np.nan_to_num(gaps.stated) + gaps.unseen) * np.exp(
        -2 * gaps.loudness @ hyper.amplitude
    )
    return known + np.isnan(gaps.stated) * (hyper.noise[gaps.monitor] + gaps.least_noise)


def _covariance(kernel: Kernel, places: Floats) -> Floats:
    return kernel(places, places) + np.diag(JITTER * kernel.diagonal(places))


def _interpolation(kernel: Kernel, places: Floats, points: Floats) -> Floats:
    """A, (n, S): the weights that krige a process at `points` from its values at `places`."""
    return linalg.solve(_covariance(kernel, places), kernel(places, points), assume_a="pos").T
