"""Linear observers (Xiao, Xiao and Eckert 2013, Eq. 6). Observer j reports the truth z as

    y = slope_j z(x) + offset_j + e,    e ~ N(0, noise_j).

The paper's likelihood (Eq. 7) integrates z out for each observer apart. Here all observers share
one z, so that they can check one another. There are n rows and J observers.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from crowdfield.arrays import Floats, Ints, indicator, sums
from crowdfield.errors import InputError
from crowdfield.gp import covariance
from crowdfield.gp.covariance import Kernel
from crowdfield.gp.field import Field, PlainField, SitePosterior, plain
from crowdfield.gp.parts.responses import LinearResponses, Responses
from crowdfield.gp.posterior import Posterior
from crowdfield.gp.rows import LeaveOut, Rows
from crowdfield.gp.space import Space
from crowdfield.observers.evidence import ObserverErrors
from crowdfield.observers.interface import (
    CrowdFit,
    Estimator,
    Model,
    Observations,
    Remarks,
)
from crowdfield.observers.published.appraisal import accompanied, appraise, can_be_checked
from crowdfield.observers.published.lob_priors import Estimates, Pooled, Prior
from crowdfield.observers.signs import loadings

_LEAST_GAIN = 0.05  # a flatter response is not divided by
_VAGUE = 0.25  # the precision of a weak prior about the ideal, for when readings say nothing
_FIRST_NOISE = 0.3  # of the values' variance
_LEAST_NOISE = 1e-6  # of the values' variance
_LEAST_RATIO = 0.1  # of an observer's noise sd to the typical one, so that none becomes the truth
_ENOUGH = 5  # readings that can show a line
_SWEEPS = 10  # over observers and sites, for each solve of the field
_FOLLOWS = 0.25  # the truth explains this share of the variance of an observer who follows it
_CONVERGED = 0.01  # the change in the truth in an iteration, as a share of its sd
_FEW_FEATURES = 20  # with more, a length for each fits the noise
_POOLED = Pooled()


@dataclass(frozen=True, kw_only=True)
class LOB(Model):
    """Each observer has a slope, an offset and a noise level, with a prior on each."""

    slope: Prior = _POOLED
    offset: Prior = _POOLED
    noise: Prior = _POOLED

    name = "lob"

    def __post_init__(self) -> None:
        for role in ("slope", "offset", "noise"):
            prior = getattr(self, role)
            if isinstance(prior, type) or not hasattr(prior, "shrink"):
                raise InputError(
                    f"{role} must be Pooled(), General(), Laplace() or Proximity(matrix), "
                    f"not {prior!r}."
                )

    def _kernel(self, space: Space) -> Kernel | None:
        if self.kernel is None and (space.place or space.features):
            return composite(space)
        return super()._kernel(space)

    def _estimator(self, data: Observations, field: Field, memory: dict[str, Any]) -> Estimator:
        return LOBInference(data, plain(field), self, memory)


def composite(space: Space) -> Kernel:
    """Xiao's Eq. 5: squared exponential + linear + white + constant, at their starting values.

    Places have one length, and so have many features; a few features have one each.
    """
    count = len(space.features)
    columns = space.place + space.features
    pattern = covariance.constant()
    if space.place:
        pattern *= covariance.squared_exponential(0.5, space.place)
    if count:
        lengths = [count**0.5] * (count if count <= _FEW_FEATURES else 1)
        pattern *= covariance.squared_exponential(lengths, space.features)
    return (
        pattern.named("pattern")
        + (covariance.linear(columns) * (0.3 / len(columns))).named("trend")
        + (covariance.white(space.item or columns) * 0.1).named("own")
        + covariance.constant().named("mean")
    )


class LOBInference:
    """Expectation-maximisation, with the truth as the latent variable.

    Solving the field is the costly step. Between solves each site's cavity, which is what the other
    sites say of it, is held, and the E and M steps alternate at a cost linear in the readings.
    """

    def __init__(
        self, data: Observations, field: PlainField, model: LOB, memory: dict[str, Any]
    ) -> None:
        self.data = data
        self.field = field
        self.model = model

        # For each row, (n,).
        self.truth: Floats = np.zeros(len(data.y))
        self.truth_variance: Floats = np.ones(len(data.y))
        self.row_weight = np.ones(len(data.y))  # its precision, over its observer's mean precision
        if data.stated is not None:
            self.row_weight = 1 / np.maximum(data.stated, _LEAST_NOISE)
            self.row_weight /= data.mean(self.row_weight)[data.observer]

        # For each observer, (J,).
        lines = _initial_lines(data)
        if "lines" in memory:
            lines = memory["lines"].reindex(data.ids).fillna(lines)
        self.slope: Floats = lines["slope"].to_numpy(float)
        self.offset: Floats = lines["offset"].to_numpy(float)
        self.noise: Floats = lines["noise"].to_numpy(float)
        self.slope_variance: Floats = np.zeros(data.observers)
        self.offset_variance: Floats = np.zeros(data.observers)
        self.level_prior: Floats = np.ones(data.observers)  # the prior variance of its mean report

    def rows(self) -> Rows:
        """The variance of an observer's line counts as more noise."""
        who = self.data.observer
        mean_square = self.truth**2 + self.truth_variance
        of_line = self.offset_variance[who] + self.slope_variance[who] * mean_square
        variance = self.noise[who] / self.row_weight + of_line
        return Rows(self.data.y - self.offset[who], self.slope[who], variance, who)

    def refine(self, iteration: int) -> bool:
        before = self.truth
        rows = self.rows()
        learned = self.field.learn(rows, scale_noise=False)
        self.field = learned.field
        sites = learned.condition().at_sites()
        cavity_precision, cavity_information = _cavity(sites, rows)
        for sweep in range(_SWEEPS):
            precision, information = _natural_parameters(self.rows(), sites.site)
            self.truth_variance = 1 / (precision + cavity_precision)[sites.site]
            self.truth = (information + cavity_information)[sites.site] * self.truth_variance
            self._fix_scale()
            self._fit_observers(first_sweep=sweep == 0)
        change = np.std(self.truth - before)
        return bool(change < _CONVERGED * np.sqrt(self._total_variance()))

    def _total_variance(self) -> float:
        """The variance of the truth over the rows, with its uncertainty."""
        return float(np.var(self.truth) + self.truth_variance.mean())

    def _votes(self) -> Floats:
        """Each observer's signed share in the average response. The majority's are positive.

        An observer has a full vote once the truth explains `_FOLLOWS` of its variance, and it has
        `_ENOUGH` readings.
        """
        signal = self.slope**2 * self._total_variance()
        follows = np.minimum(signal / (signal + self.noise) / _FOLLOWS, 1) + 1e-9
        votes = np.copysign(follows, self.slope) * np.minimum(self.data.counts / _ENOUGH, 1)
        return votes / np.copysign(np.abs(votes).sum(), votes.sum())

    def _fix_scale(self) -> None:
        """The data fix neither the truth's sign nor its scale: make it the average response."""
        votes = self._votes()
        stretch = away_from_zero(votes @ self.slope)
        majority = votes > 0
        centre = np.mean(self.truth)
        responses = self.offset + self.slope * centre
        level = np.average(responses, weights=np.abs(votes) * majority + 1e-12)
        self.truth = level + stretch * (self.truth - centre)
        self.truth_variance = self.truth_variance * stretch**2

    def _fit_observers(self, first_sweep: bool) -> None:
        """The M step."""
        self._fit_lines(self.data.y)

    def _fit_lines(
        self, y: Floats, removed_variance: Floats | float = 0.0, removed_slope: Floats | float = 0.0
    ) -> None:
        """Regress each observer's `y` on the uncertain truth z, under the model's priors.

        Without the priors, slope = cov(y, z) / (var(z) + V), where V is z's posterior variance,
        offset = mean(y - slope z), and noise = mean((y - slope z - offset)^2 + slope^2 V).
        If a function of z was taken out of `y`, `removed_variance` and `removed_slope` are its
        variance and its slope at each row.
        """
        data = self.data
        who = data.observer
        z = self.truth

        def mean(values: Floats) -> Floats:
            return data.mean(values, self.row_weight)

        weight = data.counts / self.noise
        mean_y = mean(y)
        mean_z = mean(z)
        centred = z - mean_z[who]
        spread = mean(centred**2 + self.truth_variance)

        # The slope shows in how readings vary, and through the offset's prior in their level.
        by_level = 1 / (1 / weight + np.var(self.offset) + self.offset_variance.mean())
        precision = weight * spread + by_level * mean_z**2
        information = weight * mean(centred * y - removed_slope * self.truth_variance)
        information += by_level * mean_z * mean_y
        self.slope, self.slope_variance = self._shrunk(self.model.slope, information, precision, 1)

        information = weight * (mean_y - self.slope * mean_z)
        self.offset, self.offset_variance = self._shrunk(self.model.offset, information, weight, 0)
        self.level_prior = _prior_variance(self.offset_variance, weight)
        self.level_prior += _prior_variance(self.slope_variance, precision) * mean_z**2

        slope = self.slope[who]
        squares = (y - slope * z - self.offset[who]) ** 2
        squares += (slope + removed_slope) ** 2 * self.truth_variance
        squares += removed_variance
        self._fit_noise(mean(squares) + self.offset_variance + self.slope_variance * spread)

    def _fit_noise(self, mean_square: Floats) -> None:
        """Shrink each log sd towards the typical one. From k readings, it has precision 2 k."""
        counts = self.data.counts
        log_sd = np.log(np.maximum(mean_square, _LEAST_NOISE)) / 2
        precision = 2.0 * counts
        typical = np.median(log_sd[counts >= np.median(counts)])
        ratio = np.maximum(log_sd - typical, np.log(_LEAST_RATIO))
        ratio, _ = self._shrunk(self.model.noise, precision * ratio, precision, 0)
        self.noise = np.exp(2 * (typical + ratio))

    def _shrunk(
        self, prior: Prior, information: Floats, precision: Floats, ideal: float
    ) -> tuple[Floats, Floats]:
        """A parameter's posterior mean and variance. `information` is precision times estimate."""
        value = (information + _VAGUE * ideal) / (precision + _VAGUE)
        return prior.shrink(Estimates(value, precision + _VAGUE, float(ideal), self.data.ids))

    def _responses(self) -> Responses:
        return LinearResponses.lines(self.offset, self.slope, self.noise)

    def _departures(self) -> tuple[Floats, Floats]:
        """The mean square of each observer's bend, and of its error that follows the features."""
        return np.zeros(self.data.observers), np.zeros(self.data.observers)

    def _sds(self, loo: LeaveOut, posterior_variance: Floats) -> tuple[Floats, Floats]:
        """The sds of the offsets and of the slopes, each (J,).

        They are those of a weighted regression on the leave-out prediction, under the priors. The
        posterior of the truth would not do, since it follows the observer's own readings.
        """
        data = self.data
        who = data.observer
        unshared = self.slope[who] ** 2 * (loo.variance - loo.shared)
        weight = 1 / (self.noise[who] / self.row_weight + unshared)
        centred = loo.mean - data.mean(loo.mean, weight)[who]
        shared = loo.shared * np.maximum(posterior_variance / loo.variance, 1)
        offset = 1 / sums(who, weight) + self.slope**2 * data.mean(shared)
        among_slopes = np.mean((self.slope - 1) ** 2 + self.slope_variance) + 1e-12
        slope = 1 / (sums(who, weight * centred**2) + 1 / among_slopes)
        return (1 / offset + 1 / self.level_prior) ** -0.5, np.sqrt(slope)

    def _posterior(self, rows: Rows) -> Posterior:
        """The posterior of the truth, with the level of each lone observer integrated out.

        Where nobody shares an observer's sites, its level cannot be told from the truth's.
        """
        data = self.data
        lone = sums(data.observer, accompanied(data)) == 0
        levels = indicator(np.where(lone[data.observer], data.observer, -1), data.observers)
        rows = replace(rows, effects=levels, effect_variance=self.level_prior)
        solution = self.field.condition(rows)
        self.field = solution.next_field()
        return solution.posterior

    def conclude(self) -> CrowdFit:
        data = self.data
        rows = self.rows()
        posterior = self._posterior(rows)
        loo = self.field.condition(rows).leave_out()
        offset_sd, slope_sd = self._sds(loo, posterior.predict(data.points)[1][data.site])

        typical = data.mean(self.truth)
        spread = data.mean((self.truth - typical[data.observer]) ** 2 + self.truth_variance)
        offset = self.offset + (self.slope - 1) * typical
        bend, habit = self._departures()
        error = offset**2 + (self.slope - 1) ** 2 * spread + self.noise + bend + habit
        error += self.offset_variance + self.slope_variance * spread
        precision = rows.gain**2 / rows.variance
        sound_precision = np.median(data.mean(precision)) + 1e-12
        errors = ObserverErrors(
            readings=data.counts,
            typical=typical,
            offset=offset,
            offset_sd=offset_sd,
            gain=self.slope,
            gain_sd=slope_sd,
            noise=self.noise,
            sound_noise=np.full(data.observers, np.median(self.noise)),
            trust=np.median(error[self.slope >= min(self.slope.max(), 0)]) / error,
            usefulness=data.mean(precision) / sound_precision,
        )
        errors, evidence = appraise(
            data,
            errors,
            truth_variance=spread,
            reports=data.counts.astype(float),
            checked=can_be_checked(data, loo, self.field.kernel) & (data.counts > 2),
            bend=bend,
            habit=habit,
        )
        corrected = self.truth + (rows.y - rows.gain * self.truth) / away_from_zero(rows.gain)
        lines = {"slope": self.slope, "offset": self.offset, "noise": self.noise}
        return CrowdFit(
            posterior=posterior,
            kernel=self.field.kernel,
            method=self.field.method,
            loo=loo,
            corrected=corrected,
            weight=np.minimum(precision / sound_precision, 1),
            variance=1 / (precision + 1e-12),
            errors=errors,
            evidence=evidence,
            responses=self._responses(),
            remarks=Remarks(fitted={"scale": "the average response of the majority of observers"}),
            memory={"lines": pd.DataFrame(lines, index=data.ids)},
        )


def away_from_zero(gain: Floats) -> Floats:
    """Gains with their signs, but at least `_LEAST_GAIN` in size."""
    return np.copysign(np.maximum(np.abs(gain), _LEAST_GAIN), gain)


def _initial_lines(data: Observations) -> pd.DataFrame:
    """Slopes of ±1. Where observers share sites, half of each one's mean counts as its offset."""
    share_sites = np.bincount(data.site)[data.site].mean() > 2
    columns = {
        "slope": np.where(loadings(data) < 0, -1.0, 1.0),
        "offset": data.mean(data.y) * share_sites / 2,
        "noise": _FIRST_NOISE,
    }
    return pd.DataFrame(columns, index=data.ids)


def _prior_variance(posterior_variance: Floats, precision: Floats) -> Floats:
    """The variance of the Gaussian prior that leaves this one after data of this precision."""
    return 1 / np.maximum(1 / (posterior_variance + 1e-12) - precision, _VAGUE)


def _natural_parameters(rows: Rows, site: Ints) -> tuple[Floats, Floats]:
    """What each site's own rows say of it: the two sums over observers in Xiao's Eq. 11.

    They are the precision, sum(gain^2 / variance), and the information, sum(gain y / variance).
    """
    weight = rows.gain / rows.variance
    return sums(site, weight * rows.gain), sums(site, weight * rows.y)


def _cavity(sites: SitePosterior, rows: Rows) -> tuple[Floats, Floats]:
    """The precision and information of each site's posterior, less those of its own rows."""
    precision, information = _natural_parameters(rows, sites.site)
    rest = np.maximum(1 / sites.variance - precision, 1 / sites.prior_variance)
    return rest, sites.mean * (rest + precision) - information
