"""Learning the error that the whole crowd shares, from references that do not share it.

The model factorises as p(the crowd's field | its readings) p(truth | that field, references), so
this is a second stage. `Calibrated` has the equation.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from crowdfield import priors
from crowdfield.arrays import TINY, Z95, Floats, Ints, means, number, robust_sd
from crowdfield.calibration import discrepancy
from crowdfield.calibration.check import left_out
from crowdfield.calibration.conditions import conditions_at_sites
from crowdfield.calibration.correction import GAIN, TURNS, Block, Correction, Covariates
from crowdfield.calibration.discrepancy import Gaps, Hyperparameters
from crowdfield.calibration.references import Pairing, averaged
from crowdfield.calibration.swings import swings_of
from crowdfield.gp import covariance
from crowdfield.gp.covariance import Kernel
from crowdfield.gp.parts.calibrated import Calibrated, CrowdView
from crowdfield.gp.parts.curves import Basis
from crowdfield.gp.parts.interpolants import Conditions
from crowdfield.gp.posterior import Posterior
from crowdfield.gp.space import Space
from crowdfield.observers.interface import Coverage, Observations

_MOST_PLACES = 150  # at which the lasting process is solved for; it is kriged to the rest
_WELL_SEEN = 0.9  # a quantile of the crowd's variance at the references
_LEAST_NOISE = 0.02  # a monitor's sd, as a share of the spread of the references' values
_PRIOR_REFERENCES = 3  # the weight of the crowd's variance in the gaps' prior size, in references
_RELATED = 0.4  # a squared rank correlation, at which the gain has two thirds of its freedom
_LEAST_FREEDOM = 0.01  # the least share of its usual prior sd that the gain keeps

_APART = 0.01  # items are numbered, and at this length no two are alike


def learn_truth(
    crowd: Posterior, kernel: Kernel, data: Observations, pairing: Pairing
) -> tuple[Calibrated, Correction, Coverage, Floats]:
    """The truth's posterior given the crowd's and the references.

    Also gives the correction within it, its coverage of references that it was not given, and
    each monitor's noise sd.
    """
    conditions = conditions_at_sites(data, kernel)
    swings = swings_of(crowd, data)
    view = _over_intervals(CrowdView.at(crowd, conditions, swings, pairing.points), pairing, data)
    covariates = Covariates.of(view.covariates, conditions.values)
    seen_variance = float(np.quantile(view.variance, _WELL_SEEN))
    truth = data.transform.forward(pairing.value)
    inputs = view.inputs(covariates.loudness, seen_variance)
    place = _place_numbers(inputs, data.space)
    gain, freedom = _gain_prior(view.level, truth, place)
    components, quick = np.split(view.contrasts, [len(crowd.components) - 1], axis=1)
    contrasts = [
        Block(column[:, None], priors.COMPONENT_SD, learned=True) for column in components.T
    ]
    # If the references do not follow the level, its swings may be the crowd's own error. That is
    # weaker evidence when each reference is a mean over many steps.
    swing_sd = priors.SWING_SD + priors.UNRELATED_SWING_SD * (1 - freedom) / pairing.steps
    gaps = Gaps(
        y=truth - view.level - (gain - 1) * (view.level - covariates.centre[0]),
        inputs=inputs,
        blocks=[*covariates.blocks(view.covariates), *contrasts, Block(quick, swing_sd)],
        loudness=covariates.loudness(view.covariates),
        monitor=pairing.monitor,
        stated=(pairing.sd / data.transform.slope(truth)) ** 2,
        unseen=gain**2 * np.maximum(view.variance - seen_variance, 0),
        least_noise=float(_LEAST_NOISE**2 * truth.var()),
        places=_places(inputs, data.space),
        time=data.space.time,
    )
    prior = _prior(gaps, gain, freedom, seen_variance, data.space, pairing.steps)
    hyper = discrepancy.learn(gaps, prior)
    model = _Model(crowd, conditions, swings, covariates, seen_variance, gain, hyper)
    check = _check(model, gaps, view, truth, data.space)
    calibrated = model.given(gaps)
    correction = Correction(covariates, calibrated.weights, calibrated.root)
    return calibrated, correction, check, np.sqrt(hyper.noise + gaps.least_noise)


@dataclass(frozen=True)
class _Model:
    """All of a calibration but the references that it is conditioned on."""

    crowd: Posterior
    conditions: Conditions
    swings: Basis
    covariates: Covariates
    seen_variance: float
    gain: float  # the centre of its prior, which the gaps are measured from
    hyper: Hyperparameters

    def given(self, gaps: Gaps) -> Calibrated:
        hyper = self.hyper
        solution = discrepancy.solve(gaps, hyper)
        weights = solution.weights.copy()
        weights[GAIN] += self.gain - 1
        # Unstated noise cannot be told from the truth's fine detail, so it becomes the nugget.
        estimated = (hyper.noise[gaps.monitor] + gaps.least_noise) * np.isnan(gaps.stated)
        return Calibrated(
            crowd=self.crowd,
            conditions=self.conditions,
            swings=self.swings,
            basis=self.covariates.basis,
            gain=Correction(self.covariates, weights, solution.root).gain,
            seen_variance=self.seen_variance,
            lasting=hyper.lasting,
            places=gaps.places,
            jitter=discrepancy.JITTER,
            weights=weights,
            root=solution.root,
            passing=solution.process,
            loudness=self.covariates.loudness,
            amplitude=hyper.amplitude,
            nugget=float(estimated.mean()),
        )


def _over_intervals(view: CrowdView, pairing: Pairing, data: Observations) -> CrowdView:
    """The mean of the view over each reference's interval, placed at its middle."""
    of = pairing.of
    count = len(pairing.value)

    def mean(columns: Floats) -> Floats:
        return np.reshape([means(of, column) for column in columns.T], (len(columns.T), count)).T

    points = view.points[np.unique(of, return_index=True)[1]]
    points[:, data.space.time] = mean(view.points[:, data.space.time])
    covariates = mean(view.covariates)
    covariates[:, 0] = averaged(data.transform, of, view.level)
    # Some of the crowd's error lasts through an interval, and some cancels in its mean.
    variance = means(of, view.variance) / np.sqrt(np.bincount(of))
    return CrowdView(points, covariates, variance, mean(view.contrasts))


def _place_numbers(inputs: Floats, space: Space) -> Ints:
    return number(np.zeros(len(inputs)), *inputs[:, space.lasting].T)[0]


def _places(inputs: Floats, space: Space) -> Floats:
    """A row for each of the places with the most references. Without time, u is a part of d."""
    if not (space.time and space.lasting):
        return inputs[:1]
    place = _place_numbers(inputs, space)
    first = np.unique(place, return_index=True)[1]
    return inputs[first[np.argsort(-np.bincount(place), kind="stable")[:_MOST_PLACES]]]


def _gain_prior(level: Floats, truth: Floats, place: Ints) -> tuple[float, float]:
    """The centre of the gain's prior, and the share of its usual sd that it is allowed.

    If the level varies at each place only by the crowd's own error, a free gain would go to zero
    and flatten the map. So the gain is free only as far as the two sides move together there. The
    centre is the ratio of their spreads, and gives way to one as they become unrelated.

    With r^2 the squared rank correlation, mostly that within places, the share is
    f = 1 - exp(-(r^2 / `_RELATED`)^2). With R the correlation over all the references, the centre's
    size is the ratio to the power f + (1 - f) R^4.
    """
    overall = _rank_correlation(level, truth) * np.sqrt(max(1 - 2 / len(level), 0))
    within = _rank_correlation(*(side - means(place, side)[place] for side in (level, truth)))
    repeats = len(place) - place.max() - 1
    related = (repeats * within**2 + overall**2) / (repeats + 1)
    freedom = 1 - np.exp(-((related / _RELATED) ** 2))
    power = freedom + (1 - freedom) * overall**4
    ratio = (robust_sd(truth) or 1.0) / (robust_sd(level) or 1.0)
    sign = 1.0 if overall >= 0 else 1 - 2 * power
    return float(sign * ratio**power), float(freedom)


def _rank_correlation(first: Floats, second: Floats) -> float:
    a, b = (pd.Series(side).rank().to_numpy() - (len(side) + 1) / 2 for side in (first, second))
    return float(a @ b / (np.sqrt((a @ a) * (b @ b)) + TINY))


def _prior(
    gaps: Gaps, gain: float, freedom: float, seen_variance: float, space: Space, steps: float
) -> Hyperparameters:
    """The centres of the priors, in proportion to the gaps that a straight line leaves."""
    crowd_variance = seen_variance * gain**2
    squares = len(gaps.y) * robust_sd(gaps.y) ** 2 + _PRIOR_REFERENCES * crowd_variance
    size = squares / (len(gaps.y) + _PRIOR_REFERENCES - 1) + gaps.least_noise
    term = priors.DISCREPANCY_SHARE * size

    anywhere = covariance.constant()
    where = () if space.item else space.place or space.features
    near = covariance.matern(0.5, priors.NEAR_LENGTH, where) if where else anywhere
    near = covariance.matern(0.5, _APART, space.item) if space.item else near
    regional = covariance.matern(0.5, priors.REGIONAL_LENGTH, where) if where else anywhere
    sd = covariance.linear([space.width])
    level = covariance.linear([space.width + 1])

    lasting = (term * regional).named("regional") + (term * near).named("site")
    own = (min(crowd_variance, size) * sd * near).named("the crowd's own")
    passing = own + lasting
    if space.time:
        terms = own + (term * anywhere).named("common") + (term / 3 * level).named("gain")
        if where:
            terms += (term * regional).named("regional")
        passing = terms * covariance.matern(0.5, priors.PASSING_LENGTH * steps, space.time)
    if not (space.time and space.lasting):
        lasting = term * anywhere
    sds = abs(gain) * np.array([block.sd for block in gaps.blocks])
    sds[[GAIN, TURNS]] *= max(freedom, _LEAST_FREEDOM)
    sds[0] += abs(np.median(gaps.y))  # the references may be in another unit
    return Hyperparameters(
        variances=sds**2,
        lasting=lasting,
        passing=passing,
        noise=np.full(gaps.monitor.max() + 1, priors.MONITOR_NOISE_SHARE * size),
        amplitude=np.zeros(gaps.loudness.shape[1]),
    )


def _check(model: _Model, gaps: Gaps, view: CrowdView, truth: Floats, space: Space) -> Coverage:
    def predict(kept: Ints, out: Ints) -> tuple[Floats, Floats]:
        return model.given(gaps.take(kept)).given(CrowdView(*(column[out] for column in view)))

    time = gaps.inputs[:, space.time].sum(axis=1)
    checked, mean, variance = left_out(_place_numbers(gaps.inputs, space), time, predict)
    reach = Z95 * np.sqrt(variance + np.nan_to_num(gaps.stated[checked]))
    return Coverage(int(np.sum(np.abs(truth[checked] - mean) <= reach)), len(checked))
