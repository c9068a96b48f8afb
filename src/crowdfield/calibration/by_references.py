"""The truth on the scale of reference monitors, and observers' bias and gain against them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from crowdfield.arrays import TINY, Z95, Floats
from crowdfield.calibration.colocation import beside_monitors
from crowdfield.calibration.correction import Correction
from crowdfield.calibration.learning import learn_truth
from crowdfield.calibration.references import Pairing, pair
from crowdfield.calibration.regression import FEWEST_PAIRS, Regression, line_changes
from crowdfield.calibration.scales import BIAS, GAIN, SCORES, Calibration
from crowdfield.gp.parts.calibrated import Calibrated
from crowdfield.gp.parts.responses import Recalibrated
from crowdfield.gp.posterior import Posterior
from crowdfield.observers.interface import CrowdFit, Observations
from crowdfield.threads import one_blas_thread

_WHOLE_RANGE = (0.02, 0.98)  # quantiles of the crowd's level


@dataclass(frozen=True, kw_only=True)
class ByReferences(Calibration):
    truth: Calibrated  # the posterior's one component
    correction: Correction
    pairing: Pairing
    noise: Floats  # each monitor's sd on the working scale, where it states none
    beside: pd.DataFrame  # from `beside_monitors`

    @classmethod
    def fitted(
        cls, data: Observations, fit: CrowdFit, used: pd.DataFrame, reference: pd.DataFrame
    ) -> "ByReferences":
        """`used` is the table that `data` came from."""
        with one_blas_thread():
            pairing = pair(reference, data, fit.posterior)
            truth, correction, coverage, noise = learn_truth(
                fit.posterior, fit.kernel, data, pairing
            )
        return cls(
            posterior=Posterior({"calibrated": truth}),
            transform=Calibration.none(data, fit).transform.reaching(pairing.value),
            responses=Recalibrated(fit.responses, correction.inverse),
            coverage=coverage,
            correction=correction,
            timings=pairing.timings,
            truth=truth,
            pairing=pairing,
            noise=noise,
            beside=beside_monitors(used, reference, data.space, pairing.timings),
        )

    def convert(self, data: Observations, mean: Floats, variance: Floats) -> tuple[Floats, Floats]:
        conditions = self.truth.conditions(data.points)[data.site]
        sd = np.sqrt(variance)
        ends = (mean - sd, mean, mean + sd)
        low, middle, high = (self.correction(each, conditions) for each in ends)
        return super().convert(data, middle, ((high - low) / 2) ** 2)

    def corrected(self, level: Floats, points: Floats) -> Floats:
        return self.correction(level, self.truth.conditions(points))

    def changes(self) -> pd.Series:
        """By position, when each sensor's line against its monitor changed.

        A change that most of them share is the weather's or the monitor's.
        """
        found = line_changes(self.beside)
        return found if 2 * len(found) <= self.beside["observer"].nunique() else found[:0]

    def lines(self, data: Observations, fit: CrowdFit) -> pd.DataFrame:
        compounded = _with_shared_error(super().lines(data, fit), data, fit, self.correction)
        return _with_own_comparisons(compounded, self.beside)


def _with_shared_error(
    table: pd.DataFrame, data: Observations, fit: CrowdFit, correction: Correction
) -> pd.DataFrame:
    """The table, with each observer's error compounded with the one that all share.

    The shared bias is at the observer's typical level, and the shared gain over the whole range.
    """
    back = data.transform.unbounded
    level = np.where(np.isnan(fit.loo.mean), data.y, fit.loo.mean)
    table = table.copy()

    typical = data.mean(level)
    corrected, loadings = correction(typical), correction.loadings(typical)
    sd = np.linalg.norm(loadings, axis=1) * data.transform.slope(corrected)
    table[BIAS] = _widened(table[BIAS].to_numpy(), sd) + (back(typical) - back(corrected))[:, None]

    ends = np.quantile(level, _WHOLE_RANGE)
    corrected, loadings = correction(ends), correction.loadings(ends)
    rise = np.diff(back(corrected))[0]
    if rise:
        relative_sd = np.linalg.norm((data.transform.slope(corrected) * [-1, 1]) @ loadings) / rise
        gains = table[GAIN].to_numpy() * np.diff(back(ends))[0] / rise
        table[GAIN] = _widened(gains, gains[:, 0] * relative_sd)
    return table


def _with_own_comparisons(table: pd.DataFrame, pairs: pd.DataFrame) -> pd.DataFrame:
    """The table, with bias and gain from a direct regression for observers beside a monitor.

    `pairs` is from `beside_monitors`. The line holds wherever the observer goes afterwards.
    """
    table = table.copy()
    for observer, own in pairs.groupby("observer"):
        reference = own["reference"].to_numpy()
        if len(own) < FEWEST_PAIRS:
            continue
        design = np.column_stack([np.ones(len(own)), reference - reference.mean()])
        line = Regression.fitted(design, own["value"].to_numpy())
        bias, gain = line.coefficients - [reference.mean(), 0]
        bias_sd, gain_sd = np.sqrt(np.diag(line.covariance) + TINY)
        label = table.index[observer]
        table.loc[label, BIAS] = bias + bias_sd * SCORES
        if np.ptp(reference) > 0:
            table.loc[label, GAIN] = gain + gain_sd * SCORES
    return table


def _widened(intervals: Floats, sd: Floats) -> Floats:
    """Rows of an estimate and its two 95% limits, with an independent error added."""
    centre = intervals[:, :1]
    reach = np.hypot(np.sort(intervals[:, 1:]) - centre, Z95 * sd[:, None])
    return np.column_stack([centre, centre + reach * [-1, 1]])
