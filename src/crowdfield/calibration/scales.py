"""The second stage: the scale on which the truth is reported."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from crowdfield.arrays import Z95, Floats
from crowdfield.gp.ordinal import Ordinal
from crowdfield.gp.parts.responses import Responses
from crowdfield.gp.posterior import Posterior
from crowdfield.gp.transforms import Transform
from crowdfield.observers.evidence import UserLine
from crowdfield.observers.interface import (
    DISCOUNTED,
    NOT_CHECKED,
    Coverage,
    CrowdFit,
    FieldFit,
    Observations,
)

# The columns of `Calibration.lines`: an estimate, and its 95% interval.
BIAS = ["bias", "bias_lower", "bias_upper"]
GAIN = ["gain", "gain_lower", "gain_upper"]
SCORES = Z95 * np.array([0, -1, 1])  # of those three
ESTIMATES = ["expected", "expected_sd", "corrected", "corrected_sd", "weight"]  # of each reading
SOUND = ["sound", "sound_sd"]  # as `expected`, but on the crowd's own scale, as the reading is


@dataclass(frozen=True, kw_only=True)
class Calibration:
    """With no references the scale is the crowd's own. `ByReferences` and `ByGold` move it."""

    posterior: Posterior  # of the truth
    transform: Transform  # between the posterior's working scale and the user's units
    responses: Responses
    coverage: Coverage  # the best check of the posterior's intervals that there is
    timings: pd.DataFrame | None = None  # each monitor's gap, duration and shift, in seconds

    @classmethod
    def none(cls, data: Observations, fit: CrowdFit) -> "Calibration":
        """The calibration of a fit with no references.

        Its transform's ceiling is at the largest believed value, and not at an outlier.
        """
        believed = fit.corrected[fit.weight > DISCOUNTED]
        top = np.nanmax(np.r_[believed, fit.loo.mean, np.median(data.y)])
        return Calibration(
            posterior=fit.posterior,
            transform=replace(data.transform, ceiling=float(top)),
            responses=fit.responses,
            coverage=fit.coverage if np.ptp(data.y) else NOT_CHECKED,
        )

    def convert(self, data: Observations, mean: Floats, variance: Floats) -> tuple[Floats, Floats]:
        """A level of the crowd's at each reading, as a value and its sd in the user's units."""
        return self.transform.back(mean), np.sqrt(variance) * self.transform.slope(mean)

    def corrected(self, level: Floats, points: Floats) -> Floats:
        """A level of the crowd's at some points, as the truth on the working scale."""
        return level

    def readings(self, data: Observations, fit: FieldFit) -> pd.DataFrame:
        """By input row: `ESTIMATES`, `SOUND`, and whether the reading `witnessed` an event."""
        expected = self.convert(data, fit.loo.mean, fit.loo.variance)
        corrected = self.convert(data, fit.recovered(data.y), fit.variance)
        sound = (
            data.transform.back(fit.loo.mean),
            np.sqrt(fit.loo.variance) * data.transform.slope(fit.loo.mean),
        )
        columns = zip(ESTIMATES + SOUND, [*expected, *corrected, fit.weight, *sound], strict=True)
        table = pd.DataFrame(dict(columns), data.row)
        table["witnessed"] = False if fit.witnessed is None else fit.witnessed
        return table.sort_index()

    def lines(self, data: Observations, fit: CrowdFit) -> pd.DataFrame:
        """Each observer's `BIAS` and `GAIN` against the truth, in the user's units."""
        errors = fit.errors
        offsets = errors.offset + SCORES[:, None] * errors.offset_sd
        gains = errors.gain + SCORES[:, None] * errors.gain_sd
        bias = UserLine.of(data.transform, errors.typical, offsets, errors.gain).bias
        gain = UserLine.of(data.transform, errors.typical, errors.offset, gains).gain
        return pd.DataFrame(np.vstack([bias, gain]).T, data.ids, [*BIAS, *GAIN])

    def changes(self) -> pd.Series:
        """By position, the moment from which a sensor has read otherwise beside its monitor."""
        return pd.Series(dtype=float)

    def thresholds(self, scale: Ordinal) -> Floats:
        """Where one grade of an item gives way to the next, on the posterior's scale."""
        return scale.cuts
