"""The M-step for the mixtures' weights, the sound observers' noise and the effects of conditions.

This is empirical Bayes: the priors are fitted to the posteriors that they gave (Bishop 2006,
Pattern Recognition and Machine Learning, sections 3.5 and 9.3). `consensus` learns their centres.
"""

from dataclasses import replace

import numpy as np
from scipy import optimize

from crowdfield import priors
from crowdfield.arrays import Floats, spaced
from crowdfield.observers.crowd import components
from crowdfield.observers.crowd.local.statistics import Statistics
from crowdfield.observers.crowd.parameters import (
    MAIN_GROUP,
    Hyperparameters,
    ObserverPosterior,
    Parameters,
)
from crowdfield.observers.crowd.population.mixture import LEAST_NOISE, Responsibilities
from crowdfield.observers.faults import outliers

_FLOOR_SHARE = 0.6  # of the lower quartile of the observers' mean squared residuals
# These three are of the sd of the log noise variance among sound observers.
_LEAST_NOISE_SPREAD = 0.1
_MOST_NOISE_SPREAD = 1.3
_NOISE_STEP_SD = 2.0  # of the prior on one step's change in the log of the typical noise variance
_MOST_NOISE_STEP = 4.0
_FEWEST_IN_GROUP = 3  # observers, for a group to have a noise level of its own
_GROUP_QUANTILE = 0.4  # at which groups' noise is compared; below the median, as faults add noise
_MOST_OBSERVERS = 1200  # the size of the sample from which the noise is learned


def learn_hyperparameters(
    statistics: Statistics,
    before: Parameters,
    observers: ObserverPosterior,
    responsibilities: Responsibilities,
    single: bool,
) -> Hyperparameters:
    """The M-step for the mixtures' weights and the noise.

    `observers` and `responsibilities` are the posterior that `before` led to.
    """
    noise_weights = _weights(responsibilities.noise_components, components.NOISE_START)
    if statistics.rows.max() < 2:  # a single reading cannot be noisy, only off
        noise_weights = np.r_[1, 1e-9 * noise_weights[components.FAULTY]]
    shapes = responsibilities.shapes
    mean_squares = statistics.clipped_squares / (statistics.informative + 1e-9)
    hyper = replace(
        before.hyper,
        shape_weights=_weights(shapes, components.shape_start(shapes.shape[1])),
        bias_weights=_weights(observers.bias_probabilities, components.BIAS_START),
        noise_weights=noise_weights,
        variance_floor=_FLOOR_SHARE * float(np.quantile(mean_squares, 0.25)),
        outlier_weights=outliers.learned(before.hyper.outlier_weights, statistics.score_histogram),
    )
    if single:  # `consensus` has learned the noise, together with the biases
        return replace(hyper, noise_spread=_LEAST_NOISE_SPREAD)
    return _with_noise(hyper, before.observers.noise, observers, responsibilities.noise_likelihood)


def _weights(probabilities: Floats, start: Floats) -> Floats:
    """w_c = (sum over j of p_jc + a start_c) / (J + a): the mean under a Dirichlet prior."""
    counts = probabilities.sum(axis=0) + priors.FAULTY_SHARE_WORTH * start
    return counts / (len(probabilities) + priors.FAULTY_SHARE_WORTH)


def _with_noise(
    hyper: Hyperparameters, grid_centre: Floats, observers: ObserverPosterior, likelihood: Floats
) -> Hyperparameters:
    """The level and the spread of the sound observers' noise, by penalised marginal likelihood.

    `likelihood` is (J, L), on the grid about each observer's `grid_centre`. With f_jl for it, this
    maximises the sum over j of

        log sum over l of f_jl (w_sound mass_l(level, spread) + the noisy components' mass_l).
    """
    some = np.flatnonzero(~observers.dropped | observers.dropped.all())
    some = some[spaced(len(some), _MOST_OBSERVERS)]
    typical = hyper.noise[observers.group[some]]
    likelihood = likelihood[some].T
    masses = components.noise_masses(
        grid_centre[some], typical, hyper.noise_spread, hyper.loo_variance
    )
    weights = hyper.noise_weights
    noisy = np.einsum(
        "c,clj,lj->j", weights[components.FAULTY], masses[components.FAULTY], likelihood
    )
    log_level = np.log(typical / grid_centre[some])

    def loss(x: Floats) -> float:
        step, log_spread = x
        sound = components.cell_masses(log_level + step, np.exp(log_spread))
        evidence = weights[components.SOUND] * np.sum(sound * likelihood, axis=0) + noisy
        penalty = (step / _NOISE_STEP_SD) ** 2 + (log_spread - np.log(priors.NOISE_SPREAD)) ** 2
        return float(penalty / 2 - np.sum(np.log(evidence + 1e-300)))

    spread_bounds = np.log([_LEAST_NOISE_SPREAD, _MOST_NOISE_SPREAD])
    step, log_spread = optimize.minimize(
        loss,
        [0, np.clip(np.log(hyper.noise_spread), *spread_bounds)],
        bounds=[(-_MOST_NOISE_STEP, _MOST_NOISE_STEP), tuple(spread_bounds)],
        options={"ftol": 1e-4, "eps": 1e-4},
    ).x
    noise = _of_each_group(hyper.noise * np.exp(step), observers)
    return replace(
        hyper, noise=np.maximum(noise, LEAST_NOISE), noise_spread=float(np.exp(log_spread))
    )


def _of_each_group(noise: Floats, observers: ObserverPosterior) -> Floats:
    """Each group's level, moved so that its members lie about it as the main group's do."""
    log_ratio = np.log(observers.noise / noise[observers.group])

    def level(group: int) -> float:
        return float(np.quantile(log_ratio[observers.group == group], _GROUP_QUANTILE))

    moved = noise.copy()
    for group in np.flatnonzero(np.bincount(observers.group) >= _FEWEST_IN_GROUP).tolist():
        if group != MAIN_GROUP:
            moved[group] *= np.exp(level(group) - level(MAIN_GROUP))
    return moved


def learn_condition_effects(statistics: Statistics, present: Floats) -> Floats:
    """Ridge regression of the residuals on how conditions differ from the neighbours'.

    The residuals are already less the present effects, so this solves for the change in them.
    They hold only once the field has been solved again, since they move its level too.
    """
    products = statistics.contrasts * np.average(statistics.reading_worth, weights=statistics.rows)
    count = len(present)
    ridge = 1 / priors.SHARED_EFFECT_SD**2
    precision = products[:count, :count] + ridge * np.eye(count)
    return present + np.linalg.solve(precision, products[:count, count] - ridge * present)
