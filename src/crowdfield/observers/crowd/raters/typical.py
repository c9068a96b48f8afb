"""The typical rater, whose scale is the truth's. No ratings can show that it is the right one.

Precise raters have more say in it, but only as far as agreement is evidence of precision, which
`kinship.independence` measures.
"""

from dataclasses import replace

import numpy as np
from scipy import special

from crowdfield import priors
from crowdfield.arrays import TINY, Floats, Ints, spaced, sums
from crowdfield.gp.field import SitePosterior
from crowdfield.gp.ordinal import KNOTS, Ordinal, chances
from crowdfield.gp.parts.responses import Responses
from crowdfield.observers.crowd import components
from crowdfield.observers.crowd.local.residuals import Residuals
from crowdfield.observers.crowd.local.state import ReadingState
from crowdfield.observers.crowd.parameters import MAIN_GROUP, Parameters
from crowdfield.observers.crowd.response_curves import usual_responses

_SPREADS = np.geomspace(0.03, 3, 25)  # the grid of the offsets' sd, in sds of the noise
_BEYOND_CHANCE = 3.0  # sds by which a dropped rater's gain must be above zero, for it to vote
_MOST_ITEMS = 5000  # on which the level is found
_MOST_RATERS = 300  # whose curves are averaged
_QUANTILES = (np.arange(50) + 0.5) / 50  # of the items, over which a curve is judged
_SHIFTS = np.linspace(-1, 1, 21)  # of the curve, among which its level is found
_UNEXPLAINED = 0.05  # added to the share of noise, so that no single rater takes all the weight


def on_precise_scale(
    state: ReadingState, parameters: Parameters, independence: float
) -> Parameters:
    """For scores: move the typical response towards the sound raters' precision-weighted mean.

    It moves by the chance that precise raters also agree better in level, as people who count do
    beside people who guess. If they do not, their offsets are no better than anyone's.
    """
    observers = parameters.observers
    hyper = parameters.hyper
    sound = observers.bias_probabilities[:, components.SOUND] * ~observers.dropped
    sound *= np.maximum(1 - observers.fault_probabilities.sum(axis=1), 0)
    sound *= observers.voice * (observers.group == MAIN_GROUP)
    noise = observers.noise + hyper.loo_variance
    chance = _precise_agree(observers.offset, observers.offset_variance, noise, sound)
    columns = [*parameters.design.response, parameters.design.bias]
    design = np.array([*state.columns, np.ones(len(state.weight))])
    error = Residuals(state, parameters).error - hyper.main_centre @ design
    root = np.sqrt(state.weight * state.each(sound / noise / state.data.counts))
    step = np.linalg.lstsq((design[columns] * root).T, error * root)[0]
    centres = hyper.centres.copy()
    centres[MAIN_GROUP, columns] += independence * chance * step
    return replace(parameters, hyper=replace(hyper, centres=centres))


def _precise_agree(offset: Floats, variance: Floats, noise: Floats, counted: Floats) -> float:
    """The posterior chance of p = 1 against p = 0, with mu and tau integrated out, in

        offset_j ~ N(mu, variance_j + tau^2 (noise_j / typical noise)^p).

    Each rater's likelihood is raised to the power `counted`.
    """
    typical = np.exp(np.mean(np.log(noise)))
    scales = np.array([np.full(len(noise), typical), noise])
    total = variance + _SPREADS[:, None, None] ** 2 * scales  # (spreads, 2, J)
    weight = counted / total
    precision = weight.sum(axis=-1) + TINY
    gap = offset - (weight @ offset / precision)[..., None]
    misfit = np.sum(weight * gap**2 + counted * np.log(total), axis=-1) + np.log(precision)
    alike, in_proportion = special.logsumexp(-misfit / 2, axis=0)
    return float(special.expit(in_proportion - alike + special.logit(priors.PRECISE_AGREE)))


def with_expected_grades(
    state: ReadingState,
    parameters: Parameters,
    items: SitePosterior,
    independence: float,
) -> Ordinal:
    """For grades: the scale whose curve is the grade that a typical rater would give, on average.

    Noise flattens a rater's curve, so the shape is a mean of their curves, weighted by their ratios
    of signal to noise and the roots of their numbers of ratings. The level is a matter of taste,
    in which every rater who follows the items has one vote.
    """
    data = state.data
    scale = data.transform
    assert isinstance(scale, Ordinal)
    observers = parameters.observers
    # A rater who is left out for its noise still has a level, if it surely follows the items.
    margin = observers.dropped * _BEYOND_CHANCE * np.sqrt(observers.gain_variance)
    vote = observers.voice * (parameters.design.gains(observers.coefficients) > margin)
    busy = np.argsort(-data.counts, kind="stable")[:_MOST_RATERS]
    curves = usual_responses(parameters)
    usual = np.quantile(state.loo.mean, _QUANTILES)
    heights, signal = zip(*(_curve(scale, curves, j, usual) for j in busy.tolist()), strict=True)
    weight = np.sign(signal) * np.power(signal, independence) * (vote * data.counts**0.5)[busy]
    if not weight.any():
        return scale
    curve = np.average(heights, axis=0, weights=weight)
    shift = _shift(scale.through(curve), state, items, state.each(vote / data.counts))
    return scale.through(np.interp(KNOTS + shift, KNOTS, curve))


def _curve(scale: Ordinal, curves: Responses, rater: int, items: Floats) -> tuple[Floats, float]:
    """A rater's expected grade at `KNOTS`, and its ratio of signal to noise, or 0 if that falls."""
    mean, noise = curves(rater, KNOTS, None, None)
    chance = chances(scale.cuts, mean, np.sqrt(noise))
    heights = chance @ scale.grades
    expected = np.interp(items, KNOTS, heights)
    squares = np.interp(items, KNOTS, chance @ (scale.grades - expected.mean()) ** 2)
    explained = np.var(expected) / (squares.mean() + TINY)
    rises = expected @ (items - items.mean()) > 0
    return heights, float(rises * explained / (1 - explained + _UNEXPLAINED))


def _shift(scale: Ordinal, state: ReadingState, items: SitePosterior, weight: Floats) -> float:
    """The shift of the items at which the weighted ratings and their items have the same mean."""
    given = scale.grades[np.searchsorted(scale.cuts, state.data.upper)]
    mean = items.mean
    sd = np.sqrt(items.variance)
    of_item = sums(items.site, weight, len(mean))
    some = spaced(len(mean), _MOST_ITEMS)

    def level(shift: float, among: Ints | slice) -> float:
        expected = scale.moments(mean[among] + shift, sd[among])[0]
        return float(expected @ of_item[among] / (of_item[among].sum() + TINY))

    gap = np.average(given, weights=weight) - level(0, slice(None))
    levels = [level(shift, some) for shift in _SHIFTS]
    return float(np.interp(level(0, some) + gap, levels, _SHIFTS))
