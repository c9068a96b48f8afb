"""Linear observers (Xiao, Xiao and Eckert 2013): y = slope * truth + offset + noise."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from crowdfield.arrays import Floats, sums
from crowdfield.errors import InputError
from crowdfield.field import kernels
from crowdfield.field.kernels import Kernel
from crowdfield.field.space import Space
from crowdfield.observers.appraisal import Errors, appraise, can_be_checked
from crowdfield.observers.base import Beliefs, Findings, Model, Observations, Responses
from crowdfield.observers.priors import Estimates, Pooled, Prior
from crowdfield.observers.standing import Lines, Standing
from crowdfield.solvers.base import Surface
from crowdfield.solvers.fields import Effort, Field, PlainField
from crowdfield.solvers.rows import Rows

_VAGUE = 0.25  # the precision about the ideal that holds a parameter of which readings say nothing
_FIRST_NOISE, _LEAST_NOISE = 0.3, 1e-6  # of the values' variance
_SWEEPS = 10  # over observers and sites, for each solve of the field
_SIGN_STEPS, _ENOUGH = 20, 5  # of the search for signs; readings that can show a line
_FOLLOWS = 0.25  # the truth explains this share of the variance of an observer who follows it
_SETTLED = 0.01  # the change in the truth in a turn, as a share of its sd
_LEAST_GAIN = 0.05  # a flatter response is not divided by


@dataclass(frozen=True, kw_only=True)
class LOB(Model):
    """Each observer has a slope, an offset and a noise level, with a prior on each."""

    slope: Prior = Pooled()
    offset: Prior = Pooled()
    noise: Prior = Pooled()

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
        columns = space.place + space.features
        if self.kernel is not None or not columns:
            return super()._kernel(space)
        return composite(columns, space.item or columns)

    def _beliefs(self, data: Observations, memory: dict[str, Any]) -> Beliefs:
        return Linear(data, self, memory)


def composite(columns: tuple[int, ...], own: tuple[int, ...]) -> Kernel:
    """Xiao's Eq. 5, with a length for each column. Points that differ in `own` have their own part."""
    count = len(columns)
    return (
        kernels.squared_exponential([count**0.5] * count, columns).named("pattern")
        + (kernels.linear(columns) * (0.3 / count)).named("trend")
        + (kernels.white(own) * 0.1).named("own")
        + kernels.constant().named("mean")
    )


class Linear:
    """Expectation-maximisation, with the truth integrated out jointly over all observers.

    Solving the field is the dear step. Between solves, what the other sites say of each site is
    held, and observers and sites are updated in turn at a cost linear in the readings.
    """

    def __init__(self, data: Observations, model: LOB, memory: dict[str, Any]) -> None:
        self.data, self.model = data, model
        size, count = len(data.y), data.observers
        self.truth, self.doubt = np.zeros(size), np.ones(size)  # its mean and variance at each row
        self.care = np.ones(size)  # the precision of a row, relative to its observer's others
        if data.stated is not None:
            self.care = 1 / np.maximum(data.stated, _LEAST_NOISE)
            self.care /= data.mean(self.care)[data.observer]
        level = data.mean(data.y) * (np.bincount(data.site)[data.site].mean() > 2)
        lines = pd.DataFrame(
            {"slope": _signs(data), "offset": level / 2, "noise": _FIRST_NOISE}, index=data.ids
        )
        self.resumed = "lines" in memory
        if self.resumed:
            lines = memory["lines"].reindex(data.ids).fillna(lines)
        self.slope, self.offset, self.noise = lines.to_numpy(float).T
        self.slope_doubt, self.offset_doubt = np.zeros((2, count))

    def rows(self) -> Rows:
        who = self.data.observer
        unsure = self.offset_doubt[who] + self.slope_doubt[who] * (self.truth**2 + self.doubt)
        variance = self.noise[who] / self.care + unsure
        return Rows(self.data.y - self.offset[who], self.slope[who], variance, who)

    def refine(self, field: Field, turn: int) -> bool:
        assert isinstance(field, PlainField)
        before, rows = self.truth, self.rows()
        surface = field.solve(rows, Effort.PARAMETERS, scale_noise=False).surface
        site = field.solver.site
        mean, variance = surface.predict(field.solver.points)
        precision, pull = _gathered(rows, site)
        # What the rest of the field says of each site: its posterior, less its own rows.
        rest = np.maximum(1 / variance - precision, 1 / field.kernel.diagonal(field.solver.points))
        rest_pull = mean * (rest + precision) - pull
        for sweep in range(_SWEEPS):
            precision, pull = _gathered(self.rows(), site)
            self.doubt = 1 / (precision + rest)[site]
            self.truth = (pull + rest_pull)[site] * self.doubt
            self._anchor()
            self._fit_observers(anew=sweep == 0)
        change = np.std(self.truth - before)
        return bool(change < _SETTLED * np.sqrt(np.var(self.truth) + self.doubt.mean()))

    def _votes(self) -> Floats:
        """Each observer's signed share in the average response, with the majority's sign positive."""
        signal = self.slope**2 * (np.var(self.truth) + self.doubt.mean())
        follows = np.minimum(signal / (signal + self.noise) / _FOLLOWS, 1) + 1e-9
        votes = np.copysign(follows, self.slope) * np.minimum(self.data.counts / _ENOUGH, 1)
        return votes / np.copysign(np.abs(votes).sum(), votes.sum())

    def _anchor(self) -> None:
        """The data fix neither the truth's sign nor its scale: make the average response the truth."""
        votes = self._votes()
        stretch = np.copysign(max(abs(votes @ self.slope), _LEAST_GAIN), votes @ self.slope)
        majority = votes > 0
        centre = np.mean(self.truth)
        responses = self.offset + self.slope * centre
        level = np.average(responses, weights=np.abs(votes) * majority + 1e-12)
        self.truth = level + stretch * (self.truth - centre)
        self.doubt = self.doubt * stretch**2

    def _fit_observers(self, anew: bool) -> None:
        self._fit_lines(self.data.y)

    def _fit_lines(
        self, y: Floats, unsure: Floats | float = 0.0, tilt: Floats | float = 0.0
    ) -> None:
        """If a part of the responses was taken out of `y`, it has variance `unsure` and slope `tilt`."""
        data, who, z = self.data, self.data.observer, self.truth
        weight = data.counts / self.noise
        mean_y, mean_z = data.mean(y, self.care), data.mean(z, self.care)
        centred = z - mean_z[who]
        spread = data.mean(centred**2 + self.doubt, self.care)
        # The slope shows in how readings vary, and through the offset's prior in their level.
        by_level = 1 / (1 / weight + np.var(self.offset) + self.offset_doubt.mean())
        precision = weight * spread + by_level * mean_z**2
        pull = weight * data.mean(centred * y - tilt * self.doubt, self.care)
        pull += by_level * mean_z * mean_y
        self.slope, self.slope_doubt = self._shrunk(self.model.slope, pull, precision, 1.0)
        pull = weight * (mean_y - self.slope * mean_z)
        self.offset, self.offset_doubt = self._shrunk(self.model.offset, pull, weight, 0.0)

        slope = self.slope[who]
        squares = (
            (y - slope * z - self.offset[who]) ** 2 + (slope + tilt) ** 2 * self.doubt + unsure
        )
        squares = data.mean(squares, self.care) + self.offset_doubt + self.slope_doubt * spread
        log_sd = np.log(np.maximum(squares, _LEAST_NOISE)) / 2
        weight = 2.0 * data.counts
        typical = np.median(log_sd[data.counts >= np.median(data.counts)])
        ratio, _ = self._shrunk(self.model.noise, weight * (log_sd - typical), weight, 0.0)
        self.noise = np.exp(2 * (typical + ratio))

    def _shrunk(
        self, prior: Prior, pull: Floats, precision: Floats, ideal: float
    ) -> tuple[Floats, Floats]:
        value = (pull + _VAGUE * ideal) / (precision + _VAGUE)
        return prior.shrink(Estimates(value, precision + _VAGUE, ideal, self.data.ids))

    def _responses(self) -> Responses:
        return Lines(self.offset, self.slope, self.noise)

    def _departures(self) -> tuple[Floats, Floats]:
        """The mean square of each observer's bend, and of its error that follows the features."""
        return np.zeros(self.data.observers), np.zeros(self.data.observers)

    def conclude(self, field: Field) -> tuple[Surface, Findings]:
        data, rows = self.data, self.rows()
        solution = field.solve(rows)
        others = solution.from_others()
        typical = data.mean(self.truth)
        spread = data.mean((self.truth - typical[data.observer]) ** 2 + self.doubt)
        offset = self.offset + (self.slope - 1) * typical
        bend, habit = self._departures()
        error = offset**2 + (self.slope - 1) ** 2 * spread + self.noise + bend + habit
        error += self.offset_doubt + self.slope_doubt * spread
        say = rows.gain**2 / rows.variance
        sound_say = np.median(data.mean(say)) + 1e-12
        standing = Standing(
            *(typical, offset, np.sqrt(self.offset_doubt + data.mean(others.shared))),
            *(self.slope, np.sqrt(self.slope_doubt), self.noise),
            trust=np.median(error[self.slope >= min(self.slope.max(), 0)]) / error,
            usefulness=data.mean(say) / sound_say,
        )
        sound = np.full(data.observers, np.median(self.noise))
        checked = can_be_checked(data, others, field.kernel, sound) & (data.counts > 2)
        errors = Errors(standing, spread, sound, data.counts.astype(float), checked, bend, habit)
        gain = np.copysign(np.maximum(np.abs(rows.gain), _LEAST_GAIN), rows.gain)
        lines = {"slope": self.slope, "offset": self.offset, "noise": self.noise}
        return solution.surface, Findings(
            appraise(data, errors),
            self._responses(),
            others,
            self.truth + (rows.y - rows.gain * self.truth) / gain,
            np.minimum(say / sound_say, 1),
            fitted={"scale": "the average response of the majority of observers"},
            memory={"lines": pd.DataFrame(lines, index=data.ids)},
        )


def _gathered(rows: Rows, site: np.ndarray) -> tuple[Floats, Floats]:
    """The precision of each site's rows, and that times their value."""
    pull = rows.gain / rows.variance
    return sums(site, pull * rows.gain), sums(site, pull * rows.y)


def _signs(data: Observations) -> Floats:
    """+1 or -1 for each observer, from the leading factor of readings that share sites."""
    who = data.observer
    centred = data.y - data.mean(data.y)[who]
    centred /= np.sqrt(data.mean(centred**2) + _LEAST_NOISE)[who]
    # Unequal loadings, so that two equal camps do not cancel.
    loading = 1 + np.arange(data.observers) / data.observers
    for _ in range(_SIGN_STEPS):
        factor = sums(data.site, loading[who] * centred) / (
            sums(data.site, loading[who] ** 2) + 1e-9
        )
        loading = data.mean(centred * factor[data.site]) / (
            data.mean(factor[data.site] ** 2) + 1e-9
        )
    known = data.counts >= _ENOUGH
    against = loading * np.copysign(1, np.sign(loading[known]).sum()) < 0
    return np.where(against & known, -1.0, 1.0)
