"""A kernel's parameters by marginal likelihood, and its form by penalised evidence.

This is type II maximum likelihood (Rasmussen and Williams 2006, chapter 5), with weak priors. The
search is over x: the kernel's log parameters, and last the log of one scale on all rows' noise.
Values and coordinates have unit spread, so the constants hold whatever the user's units.
"""

from dataclasses import dataclass, replace
from operator import attrgetter
from typing import NamedTuple, Protocol

import numpy as np
from scipy import optimize

from crowdfield import priors
from crowdfield.arrays import Floats
from crowdfield.gp.candidates import Candidates, KernelPrior
from crowdfield.gp.covariance import Factor, Kernel, Term
from crowdfield.gp.rows import IGNORED, Collapsed, Rows
from crowdfield.gp.solvers.solver import Solver

# Bounds.
VARIANCES = (1e-9, 1e3)
LENGTHS = (1e-5, 1e4)
NOISE_SCALES = (1e-8, 1e4)

# Priors.
_SLIGHT = -5.0  # below this log variance the prior is flat, so that a term can vanish

# The search.
_FINAL_TOLERANCE = 0.02  # nats
_REFINING_TOLERANCE = 0.1
_ROUGH_TOLERANCE = 0.3  # nats, for a start or for comparing forms
_MANY_SITES = 300  # beyond which the tolerances are for each so many
_MOST_STEPS = 60
_PATIENCE = 5  # steps; the first few go to the steep directions, and say nothing of the rest
_UNFACTORISABLE = 1e12  # the loss where the covariance is not positive definite
_HOPELESS = 5.0  # a search stops if it trails its rival by this many times its last steps' gain
_FEW_SITES = 100  # whose likelihood often has several peaks
_START_LENGTHS = 3.0 ** np.arange(-4, 2)  # times the starting kernel's


@dataclass(frozen=True)
class Estimate:
    kernel: Kernel
    noise_scale: float = 1.0
    score: float = -np.inf  # the log posterior, less the penalty on the kernel's form


class Value(NamedTuple):
    log_density: float
    gradient: Floats  # in x
    sites: float  # that were scored, or the number that they are worth


class Likelihood(Protocol):
    """The log marginal likelihood of some data, given a kernel and a scale on their noise."""

    scale_noise: bool  # whether that scale is learned
    typical_noise: float
    variance: float  # of the values

    def prepare(self, kernel: Kernel) -> None: ...

    def __call__(self, kernel: Kernel, scale: float) -> Value: ...


def mean_square(values: Floats, noise: Floats) -> float:
    """Noisy values count for less."""
    return max(float(np.average(values**2, weights=1 / (noise + np.median(noise)))), 1e-6)


class RowsLikelihood:
    """For rows that collapse to m sites, with values v and noise D. Up to a constant it is

        log N(v | 0, K + s D) - (r log s + Q / s) / 2,

    where r rows repeat a site, and Q is their weighted scatter about the sites' values.
    """

    def __init__(self, solver: Solver, rows: Rows, scale_noise: bool) -> None:
        sites = Collapsed(rows, solver.site, len(solver.points))
        self.solver = solver
        self.scale_noise = scale_noise
        self.noise = sites.noise
        self.values = (sites.gather @ rows.y)[:, None]
        self.typical_noise = float(np.median(self.noise))
        self.variance = mean_square(self.values[:, 0], self.noise)
        self.scatter = sites.scatter(rows.y)
        self.repeats = np.count_nonzero(rows.variance < IGNORED)
        self.repeats -= np.count_nonzero(sites.noise < IGNORED / len(rows.y))
        # The share of the sites that are so noisy that their density ignores the scale.
        self.ignored = np.mean(sites.noise >= IGNORED / len(sites.noise))

    def prepare(self, kernel: Kernel) -> None:
        self.solver.prepare(kernel)

    def __call__(self, kernel: Kernel, scale: float) -> Value:
        noise = self.noise * scale
        score = self.solver.score(kernel, noise, self.values, sample=True)
        share = score.count / len(noise)  # a sample of the sites gets its share of the repeats
        degrees = share * self.repeats - self.ignored * score.count
        value = score.value - (degrees * np.log(scale) + share * self.scatter / scale) / 2
        by_scale = score.noise @ noise - (degrees - share * self.scatter / scale) / 2
        return Value(value, np.r_[score.kernel, by_scale * self.scale_noise], score.count)


class Objective:
    """A likelihood, tempered as the prior asks, with the searches for its best kernel."""

    def __init__(self, likelihood: Likelihood, prior: KernelPrior) -> None:
        self.likelihood = likelihood
        self.prior = prior

    def __call__(self, kernel: Kernel, scale: float) -> Value:
        value, gradient, sites = self.likelihood(kernel, scale)
        power = min(self.prior.most_sites / sites, 1.0)
        return Value(power * value, power * gradient, power * sites)

    def refine(self, start: Estimate) -> Estimate:
        """A short search, which the next iteration carries on."""
        return self.maximise(start, _REFINING_TOLERANCE)

    def maximise(
        self, start: Estimate, tolerance: float = _FINAL_TOLERANCE, rival: float = -np.inf
    ) -> Estimate:
        """L-BFGS-B, until a few steps gain under `tolerance` nats or `rival` is out of reach."""
        kernel = start.kernel
        prior = _Prior(kernel, self.prior)
        origin = np.r_[kernel.parameters, np.log(start.noise_scale)]
        origin = np.clip(origin, prior.low, prior.high)

        def log_posterior(x: Floats) -> Value:
            value, gradient, sites = self(kernel.with_parameters(x[:-1]), float(np.exp(x[-1])))
            log_prior, prior_gradient = prior(x)
            return Value(value + log_prior, (gradient + prior_gradient) * prior.free, sites)

        first = log_posterior(origin)
        best = first.log_density
        best_x = origin
        unit = first.sites**0.5 / 3  # a unit step moves each parameter by a few standard errors

        def loss(step: Floats) -> tuple[float, Floats]:
            nonlocal best, best_x
            x = origin + step / unit
            try:
                found = log_posterior(x) if step.any() else first
            except np.linalg.LinAlgError:
                return _UNFACTORISABLE, np.zeros(len(step))
            if found.log_density > best:
                best = found.log_density
                best_x = x
            return first.log_density - found.log_density, -found.gradient / unit

        gains = [0.0]
        least_gain = tolerance * max(first.sites / _MANY_SITES, 1)

        def stop_when_flat(_: Floats) -> None:
            gains.append(best - first.log_density)
            needed = max(least_gain, (rival + prior.penalty - best) / _HOPELESS)
            if len(gains) > _PATIENCE and gains[-1] - gains[-1 - _PATIENCE] < needed:
                raise StopIteration

        optimize.minimize(
            loss,
            np.zeros(len(origin)),
            jac=True,
            method="L-BFGS-B",
            bounds=optimize.Bounds((prior.low - origin) * unit, (prior.high - origin) * unit),
            callback=stop_when_flat,
            options={"maxiter": _MOST_STEPS, "gtol": tolerance / unit},
        )
        noise_scale = float(np.exp(best_x[-1]))
        return Estimate(kernel.with_parameters(best_x[:-1]), noise_scale, best - prior.penalty)

    def initialise(self, start: Kernel) -> Estimate:
        """Start from the prior's medians or the data's variance, and the best of some lengths."""
        variance = self.likelihood.variance
        by = 1.0 if self.prior.medians.terms else variance
        terms = (
            replace(t, variance=t.variance * by) if t.factors and not t.fixed else t
            for t in start.terms
        )
        kernel = Kernel(tuple(terms))
        self.likelihood.prepare(kernel)
        scales = {1.0}
        if self.likelihood.scale_noise:  # also try a quarter of the variance as noise
            scales.add(max(variance / 4 / self.likelihood.typical_noise, 1.0))
        starts = [Estimate(_stretched(kernel, by), s) for by in _START_LENGTHS for s in scales]
        best = max(starts, key=lambda start: self(start.kernel, start.noise_scale).log_density)
        return self.maximise(best, _ROUGH_TOLERANCE)

    def choose(self, candidates: Candidates, start: Estimate) -> Estimate:
        """A greedy search over forms: each proposal in turn is kept if it raises the score."""
        best = self.maximise(start, _ROUGH_TOLERANCE)
        if self(best.kernel, best.noise_scale).sites <= _FEW_SITES:
            # Earlier iterations saw worse data, and may have left the kernel on the wrong peak.
            best = max(best, self.initialise(candidates.start), key=attrgetter("score"))
        for propose in candidates.proposals:
            starts = (replace(best, kernel=kernel) for kernel in propose(best.kernel))
            tried = [self.maximise(each, _ROUGH_TOLERANCE, best.score) for each in starts]
            best = max([best, *tried], key=attrgetter("score"))
        return self.maximise(best)


class _Prior:
    """Bounds and independent normal priors on x, and the penalty on a kernel's form.

    Where a factor has a length for each column, that prior is on the mean of their logs, and each
    is drawn towards the mean. A term that has `medians` gets a further prior about them, of density
    sech(x - median)^a. Its tails are exponential, so a few sites cannot make a term vanish, and
    many can.
    """

    def __init__(self, kernel: Kernel, prior: KernelPrior) -> None:
        bounds: list[tuple[float, float]] = []
        free: list[bool] = []
        self.variances: list[int] = []  # positions in x
        self.groups: list[slice] = []  # of the lengths of one factor
        expected = {term.name: term for term in prior.medians.terms}
        centres: list[tuple[int, float, float]] = []  # a position in x, its median, and a
        for term in kernel.terms:
            median = expected.get(term.name)
            if median is not None:
                centres += _centres(term, median, len(bounds))
            self.variances.append(len(bounds))
            ceiling = np.clip(prior.ceilings.get(term.name, np.inf), *VARIANCES)
            bounds.append((VARIANCES[0], float(ceiling)))
            # One data set cannot show the variance of its own mean.
            free.append(bool(term.factors) and not term.fixed)
            for factor in term.factors:
                count = len(factor.lengths)
                if count > 1:
                    self.groups.append(slice(len(bounds), len(bounds) + count))
                shortest = max(LENGTHS[0], factor.shortest)
                bounds += [(shortest, LENGTHS[1] * max(factor.shortest, 1))] * count
                free += [not (term.fixed and median)] * count
        self.low, self.high = np.log([*bounds, NOISE_SCALES]).T
        self.free = np.array([*free, True])
        more_lengths = sum(group.stop - group.start - 1 for group in self.groups)
        self.penalty = priors.TERM_PENALTY * (len(kernel.terms) + len(self.groups))
        self.penalty += priors.LENGTH_PENALTY * more_lengths
        at, self.medians, self.firmness = np.reshape(centres, (-1, 3)).T
        self.expected = at.astype(int)

    def __call__(self, x: Floats) -> tuple[float, Floats]:
        """The log density less a constant, and its gradient."""
        away = x[self.expected] - self.medians
        x = x.copy()
        slight = [k for k in self.variances if x[k] < _SLIGHT]
        x[slight] = _SLIGHT
        gradient = -x / priors.KERNEL_LOG_SD**2
        for group in self.groups:
            mean = x[group].mean()
            gradient[group] = (mean - x[group]) / priors.RELEVANCE_SD**2
            gradient[group] -= mean / priors.KERNEL_LOG_SD**2 / (group.stop - group.start)
        log_density = float(x @ gradient / 2)
        gradient[slight] = 0
        log_density -= self.firmness @ (np.logaddexp(away, -away) - np.log(2))
        gradient[self.expected] -= self.firmness * np.tanh(away)
        return log_density, gradient


def _centres(term: Term, median: Term, position: int) -> list[tuple[int, float, float]]:
    """For each of a term's parameters: its position in x, its log median, and the power a."""
    found = [(float(np.log(median.variance)), priors.VARIANCE_FIRMNESS)]
    for factor, usual in zip(term.factors, median.factors, strict=True):
        if count := len(factor.lengths):
            found += [(float(np.log(usual.lengths[0])), priors.LENGTH_FIRMNESS / count)] * count
    return [(position + k, *centre) for k, centre in enumerate(found)]


def _stretched(kernel: Kernel, ratio: float) -> Kernel:
    """The kernel with its lengths multiplied, over the columns of its main factor."""
    main = [factor.columns for factor in kernel.terms[0].factors[:1]]

    def stretched(factor: Factor) -> Factor:
        by = ratio if factor.columns in main else 1.0
        return replace(factor, lengths=tuple(by * length for length in factor.lengths))

    return kernel.with_factors(stretched)
