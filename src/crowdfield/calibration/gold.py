"""Gold items: a rater with no error, whose scale is the truth's.

With x the crowd's estimate of an item and v its variance, both on the working scale,

    truth = x + a + b t + c' h(t) + e,    e ~ N(0, s^2 + g^2 v),

where t is x in sds about the items' mean, h is a quadratic and a cubic, and g is the line's
slope. s is the error that all raters share, which no number of ratings removes. a, b and c are
normal about zero. Their sds and s are integrated over a grid, so a few gold items move the
estimates little, and many can set another unit altogether.
"""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np
import pandas as pd
from scipy import special

from crowdfield import priors
from crowdfield.arrays import Floats, Ints
from crowdfield.calibration.bayesian import regress
from crowdfield.calibration.check import left_out
from crowdfield.calibration.references import Pairing
from crowdfield.calibration.scales import BIAS, GAIN, Calibration
from crowdfield.gp.ordinal import Ordinal
from crowdfield.gp.parts.anchored import Anchored, GoldCurve, estimates
from crowdfield.gp.parts.curves import ONE, Basis, BoundedPolynomials, BrokenLines, straight
from crowdfield.gp.parts.responses import Recalibrated
from crowdfield.gp.posterior import Posterior
from crowdfield.gp.transforms import Transform
from crowdfield.observers.interface import NOT_CHECKED, Coverage, CrowdFit, Observations

_SHARED_SDS = np.geomspace(0.002, 2, 25)  # the grid of s, in sds of the truth
_WIDENINGS = np.geomspace(1, 2, 15)  # factors on s, tried until the intervals cover
_LEVEL = 0.95
_BENDS = np.array([[-0.7, 0, 1, 0], [0, -1.5, 0, 1]]).T  # h: t^2 - 0.7 and t^3 - 1.5 t
_REACH = 2.0  # sds of the estimates, beyond which the bends stay level
_FARTHEST = 3.0  # sds beyond a limit, at which an estimate is as good as on it
_LATENT = np.linspace(-10, 10, 401)  # a grid on the crowd's working scale, to invert the curve


def gold_at_sites(gold: Pairing, data: Observations) -> Floats:
    """The value of each rated item, or NaN."""
    number = gold.points[:, -1].astype(int)
    values = np.full(len(data.points), np.nan)
    values[number[number >= 0]] = gold.value[number >= 0]
    return values


@dataclass(frozen=True, kw_only=True)
class ByGold(Calibration):
    curve: GoldCurve
    unmatched: int  # rows of gold whose items the crowd says nothing about

    @classmethod
    def fitted(cls, data: Observations, fit: CrowdFit, gold: Pairing) -> "ByGold":
        crowd = Calibration.none(data, fit)
        target = _target(crowd.transform, gold.value)
        curve, coverage = _curve(crowd, target, data.points, gold)
        rated = np.flatnonzero(gold.points[:, -1] >= 0)
        rated = rated[np.argsort(gold.points[rated, -1])]
        known = (gold.points[rated, -1], target.forward(gold.value[rated]))
        return cls(
            posterior=Posterior({"anchored": Anchored(fit.posterior, curve, *known)}),
            transform=target,
            responses=Recalibrated(fit.responses, _inverse(curve), (curve.source, target)),
            coverage=coverage,
            curve=curve,
            unmatched=gold.unmatched,
        )

    def moved(self, values: Floats) -> Floats:
        """Values in the user's units, from the crowd's scale to that of the gold items."""
        return self.transform.back(self.curve.at(self.transform.forward(values)))

    def convert(self, data: Observations, mean: Floats, variance: Floats) -> tuple[Floats, Floats]:
        source = self.curve.source
        sd = np.sqrt(variance) * source.slope(mean) * abs(self.curve.slope)
        return self.moved(source.back(mean)), sd

    def lines(self, data: Observations, fit: CrowdFit) -> pd.DataFrame:
        """Each rater's bias and gain against gold, at the level that it typically rated."""
        curve = self.curve
        table = super().lines(data, fit)
        typical = data.mean(curve.source.back(fit.loo.mean))
        typical = np.where(np.isnan(typical), curve.source.unbounded(data.mean(data.y)), typical)
        table[BIAS] += (typical - self.moved(typical))[:, None]
        at = curve.target.forward(typical)
        stretch = curve.target.slope(at) / curve.target.slope(curve.at(at)) / curve.slope
        lower, gain, upper = np.sort(table[GAIN].to_numpy() * stretch[:, None]).T
        table[GAIN] = np.column_stack([gain, lower, upper])
        return table

    def thresholds(self, scale: Ordinal) -> Floats:
        """The cut points between grades, which lie midway on the gold items' scale."""
        between = self.transform.forward((scale.grades[1:] + scale.grades[:-1]) / 2)
        if not np.isfinite(self.transform.lower):  # gold is in another unit than the grades
            return np.sort(self.curve.at(between))
        return between


def _target(source: Transform, gold: Floats) -> Transform:
    """The truth's scale: the crowd's, or a linear one for grades. Gold may lift its limits."""
    if isinstance(source, Ordinal):
        source = Transform("linear", 0.0, source.centre, source.spread, source.lower, source.upper)
    if source.kind == "linear" and (gold.min() < source.lower or gold.max() > source.upper):
        source = replace(source, lower=-np.inf, upper=np.inf)
    return source.reaching(gold)


def _curve(
    crowd: Calibration, target: Transform, items: Floats, gold: Pairing
) -> tuple[GoldCurve, Coverage]:
    """The posterior of the model above, and its coverage of left-out gold."""
    source = crowd.transform
    everywhere = estimates(source, target, *crowd.posterior.predict(items))[0]
    spread = float(everywhere.std()) or 1.0
    curve = _identity(source, target, everywhere, spread)
    x, variance = estimates(source, target, *crowd.posterior.predict(gold.points))
    truth = target.forward(gold.value)

    def predict(kept: Ints, out: Ints) -> tuple[Floats, Floats]:
        rest = _learned(curve, x[kept], variance[kept], truth[kept], spread)
        of_curve = np.sum((rest.design(x[out]) @ rest.root) ** 2, axis=1)
        return rest.at(x[out]), of_curve + rest.slope**2 * variance[out]

    checked, mean, unshared = left_out(np.arange(len(x)), np.zeros(len(x)), predict)
    curve = _learned(curve, x, variance, truth, spread)
    if not len(checked):
        return curve, NOT_CHECKED
    # Errors are seldom normal, so s grows until the shortfall in coverage could be chance.
    enough = _LEVEL - np.sqrt(_LEVEL * (1 - _LEVEL) / len(checked))
    known = gold.value[checked]
    for shared in curve.shared_sd * _WIDENINGS:
        sd = np.sqrt(shared**2 + unshared)
        interval = target.summarise(curve.before_limits(mean, sd), sd**2, _LEVEL)
        held = int(np.sum((interval["lower"] <= known) & (known <= interval["upper"])))
        if held / len(checked) >= enough:
            break
    return replace(curve, shared_sd=float(shared)), Coverage(held, len(checked))


def _learned(
    curve: GoldCurve, x: Floats, variance: Floats, truth: Floats, spread: float
) -> GoldCurve:
    """The regression under each of P priors and S sizes of s, averaged by their evidence."""
    unit = max(float(truth.std()), spread) if len(x) > 2 else spread
    design = curve.design(x)
    gap = truth - x
    choices = list(product(priors.GOLD_LINE_SDS, priors.GOLD_LINE_SDS, priors.GOLD_BEND_SDS))
    roots = np.array([np.diag([a, b, unit * c, unit * c]) for a, b, c in choices])[:, None]
    log_prior = np.log(
        [
            [priors.GOLD_LINE_SDS[a] * priors.GOLD_LINE_SDS[b] * priors.GOLD_BEND_SDS[c]]
            for a, b, c in choices
        ]
    )
    log_prior = (
        log_prior
        - (np.log(_SHARED_SDS / priors.GOLD_SCATTER) / priors.GOLD_SCATTER_LOG_SD) ** 2 / 2
    )
    for _ in range(2):  # the second time with the slope that the first has found
        noise = (unit * _SHARED_SDS[:, None]) ** 2 + curve.slope**2 * variance
        each = regress(design.T / noise[:, None] @ design, gap / noise @ design, roots)
        misfit = np.sum(gap**2 / noise + np.log(noise), axis=1)
        chance = special.softmax(log_prior + each.log_evidence - misfit / 2)
        mean = np.einsum("ps,psk->k", chance, each.mean)
        columns = np.concatenate([each.root, (each.mean - mean)[..., None]], axis=-1)
        covariance = np.tensordot(chance, columns @ columns.mT)
        shared = unit * float(np.sqrt(chance.sum(axis=0) @ _SHARED_SDS**2))
        root = np.linalg.cholesky(covariance)
        curve = replace(curve, coefficients=mean, root=root, shared_sd=shared)
    return curve


def _identity(source: Transform, target: Transform, x: Floats, spread: float) -> GoldCurve:
    """The curve before any gold is seen, for items whose estimates are `x`."""
    centre = float(x.mean())
    bends = BoundedPolynomials(0, _BENDS, _REACH, centre, spread, float(x.min()), float(x.max()))
    basis = Basis.of(ONE, [straight(0, centre, spread)], [bends])
    rises = np.r_[0, 1 / spread, np.zeros(_BENDS.shape[1])]
    none = np.zeros_like(rises)
    return GoldCurve(source, target, basis, rises, none, np.diag(none), 0.0, _FARTHEST)


def _inverse(curve: GoldCurve) -> BrokenLines:
    """From the truth to the crowd's working scale."""
    x = estimates(curve.source, curve.target, _LATENT, 0 * _LATENT)[0]
    return BrokenLines.inverting(_LATENT, curve.at(x), rises=curve.slope > 0)
