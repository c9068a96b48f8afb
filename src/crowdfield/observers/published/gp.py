"""The two benchmarks of Venanzi, Rogers and Jennings (2013): a plain and a heteroskedastic GP.

Both take every observer to be honest, so they report faults but correct nothing.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from crowdfield.arrays import Flags, Floats, means, pairs, sums
from crowdfield.gp.field import Field, PlainField, plain
from crowdfield.gp.parts.responses import LinearResponses
from crowdfield.gp.rows import IGNORED, LeaveOut, Rows
from crowdfield.observers.evidence import ObserverErrors
from crowdfield.observers.interface import (
    CrowdFit,
    Estimator,
    Model,
    Observations,
    Remarks,
)
from crowdfield.observers.published.appraisal import appraise, can_be_checked

FIRST_NOISE = 0.5  # a starting value: half of the values' variance
_LEAST_CLAIM = 1e-8  # of the values' variance: nobody is believed to be exact
_WITH_SERIES = 0.5  # the share of reports that must have a series, for series to give the noise
_GAIN_SD = 1.0  # the prior sd of an observer's gain about 1
_REWEIGHTINGS = 3  # of an observer's line, by the noise that was found about it

# Where the reports' variances come from, as the summary puts it.
_STATED = "as stated"
_SERIES = "from each sensor's series"
_LEARNED = "learned"


@dataclass(frozen=True, kw_only=True)
class GP(Model):
    """One noise level for all readings, whatever they state."""

    name = "gp"

    def _estimator(self, data: Observations, field: Field, memory: dict[str, Any]) -> Estimator:
        return HGPInference(data, plain(field), Reports.alike(data))


@dataclass(frozen=True, kw_only=True)
class HGP(Model):
    """Each reading is as noisy as it states, or as its sensor's series shows."""

    name = "hgp"

    def _estimator(self, data: Observations, field: Field, memory: dict[str, Any]) -> Estimator:
        return HGPInference(data, plain(field), Reports.claimed(data))


@dataclass(frozen=True)
class Reports:
    """A value and the variance that it claims, for each of the n rows.

    A sensor's series at one site is one report, which its first row stands for.
    """

    y: Floats
    variance: Floats
    counted: Flags
    source: str  # of the variances; if learned, they are known only up to a factor

    @classmethod
    def alike(cls, data: Observations) -> "Reports":
        size = len(data.y)
        return cls(data.y, np.full(size, FIRST_NOISE), np.ones(size, bool), _LEARNED)

    @classmethod
    def claimed(cls, data: Observations) -> "Reports":
        """Stated variances, else each series' mean and variance, else one level for all."""
        if data.stated is not None:
            stated = np.maximum(data.stated, _LEAST_CLAIM)
            return cls(data.y, stated, np.ones(len(data.y), bool), _STATED)
        series, first = pairs(data.observer, data.site)
        length = np.bincount(series)
        mean = means(series, data.y)
        squares = sums(series, (data.y - mean[series]) ** 2)
        varies = squares > _LEAST_CLAIM
        if np.mean(varies) < _WITH_SERIES:
            return cls.alike(data)
        # One typical deviation joins each series, so that a short or stuck one is not exact.
        variance = (squares + np.median(squares[varies] / (length[varies] - 1))) / length
        counted = np.arange(len(series)) == first[series]
        return cls(mean[series], variance[series], counted, _SERIES)


class HGPInference:
    """Regression with a known noise for each report. Report i of observer j is (Venanzi, Eq. 3)

        y_i = z(x_i) + e_i,    e_i ~ N(0, noise_scale * variance_i / t_j).

    Here every t_j is 1; `TrustInference` learns them. `noise_scale` is 1 unless the reports claim
    no variances of their own.
    """

    def __init__(self, data: Observations, field: PlainField, reports: Reports) -> None:
        self.data = data
        self.reports = reports
        # Like stated errors, series can tell a nugget from noise.
        self.field = field.with_nugget() if reports.source == _SERIES else field
        self.noise_scale = 1.0
        self.learns_noise = reports.source == _LEARNED
        self.t: Floats = np.ones(data.observers)
        self.counts = sums(data.observer, reports.counted, data.observers)

    @property
    def claims(self) -> Floats:
        """Each report's noise variance if its observer is trusted, (n,)."""
        return self.noise_scale * self.reports.variance

    def rows(self) -> Rows:
        return self.rows_at(self.t)

    def rows_at(self, t: Floats) -> Rows:
        observer = self.data.observer
        variance = np.where(self.reports.counted, self.claims / t[observer], IGNORED)
        return Rows(self.reports.y, np.ones(len(observer)), variance, observer)

    def learn(self, t: Floats, choose_form: bool) -> None:
        """Learn the kernel, and the noise if it is unknown, with `t` held."""
        rows = self.rows_at(t)
        learned = self.field.learn(rows, choose_form=choose_form, scale_noise=self.learns_noise)
        self.field = learned.field
        self.noise_scale *= learned.noise_scale

    def refine(self, iteration: int) -> bool:
        self.learn(self.t, choose_form=True)
        return True

    def conclude(self) -> CrowdFit:
        data = self.data
        solution = self.field.condition(self.rows())
        self.field = solution.next_field()
        loo = solution.leave_out()
        errors, spread = self._errors(loo)
        lines = LinearResponses.lines(
            np.zeros(data.observers), np.ones(data.observers), errors.sound_noise / self.t
        )
        noise = self.reports.source
        if self.learns_noise:
            sd = np.sqrt(self.claims[0]) * data.transform.slope(np.zeros(1))[0]
            noise = f"one level, learned: sd {sd:.3g} at a typical value"
        checked = can_be_checked(data, loo, self.field.kernel)
        errors, evidence = appraise(
            data, errors, truth_variance=spread, reports=self.counts, checked=checked
        )
        return CrowdFit(
            posterior=solution.posterior,
            kernel=self.field.kernel,
            method=self.field.method,
            loo=loo,
            corrected=data.y,
            weight=self.t[data.observer],
            variance=self.rows().variance,
            errors=errors,
            evidence=evidence,
            responses=lines,
            remarks=Remarks(fitted={"noise": noise}),
        )

    def _errors(self, loo: LeaveOut) -> tuple[ObserverErrors, Floats]:
        """Regress each observer's errors on m, the truth as the other observers predict it:

            y - m = offset + tilt (m - typical) + e,    tilt ~ N(0, _GAIN_SD^2).

        The variance of e is the claimed one, plus that of m, plus an excess for each observer,
        which is estimated from the residuals. The gain is 1 + tilt. Also returns the variance of m.
        """
        data = self.data
        who = data.observer
        counted = self.reports.counted
        error = self.reports.y - loo.mean
        # Only the part of m's variance that is not shared falls as readings are averaged.
        expected = self.claims + (loo.variance - loo.shared)
        sound = data.mean(self.claims, counted / expected)

        excess = np.zeros(data.observers)
        for _ in range(_REWEIGHTINGS):
            weight = counted / (expected + excess[who])
            total = sums(who, weight, data.observers)
            typical = data.mean(loo.mean, weight)
            offset = data.mean(error, weight)
            centred = loo.mean - typical[who]
            spread = data.mean(centred**2, weight)
            tilt_variance = 1 / (total * spread + _GAIN_SD**-2)
            tilt = tilt_variance * total * data.mean(centred * error, weight)
            residual = error - offset[who] - tilt[who] * centred
            degrees = np.maximum(self.counts - 1 - tilt_variance * total * spread, 1)
            squares = data.mean(residual**2, weight) * self.counts / degrees
            excess = np.maximum(squares - data.mean(expected, weight), 0)

        offset_variance = 1 / total + data.mean(loo.shared, weight)
        systematic = np.maximum(offset**2 - offset_variance, 0)
        systematic += np.maximum(tilt**2 - tilt_variance, 0) * spread
        noise = sound + excess
        errors = ObserverErrors(
            readings=data.counts,
            typical=typical,
            offset=offset,
            offset_sd=np.sqrt(offset_variance),
            gain=1 + tilt,
            gain_sd=np.sqrt(tilt_variance),
            noise=noise,
            sound_noise=sound,
            trust=self._trust(sound / (noise + systematic)),
            usefulness=np.maximum(sound / noise * np.minimum((1 + tilt) ** 2, 1), 0),
        )
        return errors, spread

    def _trust(self, measured: Floats) -> Floats:
        """The trust to report, given a sound observer's squared error over each one's own."""
        return measured
