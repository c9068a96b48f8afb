"""The global step: new parameters from sufficient statistics alone, with no sight of a reading."""

from dataclasses import replace

import numpy as np

from crowdfield.arrays import TINY, Flags, Floats
from crowdfield.observers.crowd.design import Design
from crowdfield.observers.crowd.local.statistics import Statistics
from crowdfield.observers.crowd.parameters import Hyperparameters, Parameters
from crowdfield.observers.crowd.population.consensus import find_consensus
from crowdfield.observers.crowd.population.m_step import learn_hyperparameters
from crowdfield.observers.crowd.population.mixture import observer_posterior
from crowdfield.observers.crowd.specification import Specification
from crowdfield.observers.faults.fault import FEWEST_FOR_SHAPE
from crowdfield.observers.faults.gain import unrelated

# To show a response, the truth must vary within a record by the sum of these multiples of the
# leave-out variance and of the noise variance.
_LOO_VARIANCES = 1.5
_NOISE_VARIANCES = 0.5


def global_step(statistics: Statistics, parameters: Parameters, spec: Specification) -> Parameters:
    """Centre the priors, find each observer's posterior, and learn the rest of the priors."""
    design = parameters.design
    still = design.has_gain and not spec.rated and _truth_is_still(statistics, parameters.hyper)
    if still:
        statistics = statistics.without(design.response)
    # Raters who are seen once scatter about their item, and that scatter is simply noise.
    single = statistics.mostly_single and not spec.rated
    hyper = find_consensus(statistics, parameters, single)
    observers, responsibilities = observer_posterior(statistics, replace(parameters, hyper=hyper))
    if still:
        hyper = replace(hyper, centres=_without_response(hyper.centres, design))
        observers = replace(
            observers,
            coefficients=_without_response(observers.coefficients, design),
            gain_variance=np.zeros_like(observers.gain_variance),
            dropped=np.zeros_like(observers.dropped),
        )
    elif design.has_gain:
        observers = replace(observers, dropped=_unrelated(statistics, Parameters(observers, hyper)))
    before = replace(parameters, hyper=hyper)
    hyper = learn_hyperparameters(statistics, before, observers, responsibilities, single)
    return Parameters(observers, hyper)


def _truth_is_still(statistics: Statistics, hyper: Hyperparameters) -> bool:
    """Whether the leave-out prediction changes within records too little to show a response.

    What change there is would be mostly the prediction's own error, to which nobody responds.
    """
    design = hyper.design
    weight = statistics.gram[:, design.bias, design.bias] + TINY
    change = statistics.centred_gram(design)[:, design.gain, design.gain] / weight
    least = _LOO_VARIANCES * statistics.loo_variance / statistics.rows
    least += _NOISE_VARIANCES * hyper.main_noise
    return bool(np.average(change > least, weights=statistics.rows) < 0.5)


def _without_response(coefficients: Floats, design: Design) -> Floats:
    cleared = coefficients.copy()
    cleared[:, design.response] = 0
    return cleared


def _unrelated(statistics: Statistics, parameters: Parameters) -> Flags:
    """The observers who do not follow the truth, unless that is all of them."""
    design = parameters.design
    scale = parameters.hyper.group_gains[parameters.peers]
    scale = np.where(scale == 0, 1, scale)
    gain = design.gains(parameters.observers.coefficients) / scale
    gain_sd = np.sqrt(parameters.observers.gain_variance) / np.abs(scale)
    found = unrelated(gain, gain_sd, _squared_correlation(statistics, design))
    found &= statistics.rows >= FEWEST_FOR_SHAPE
    # A prediction that varies no more than it errs, as on a vehicle's round, can convict nobody.
    swing = statistics.centred_gram(design)[:, design.gain, design.gain] / statistics.precision
    found &= swing > _LOO_VARIANCES * statistics.loo_variance / statistics.rows
    return found & ~found.all()


def _squared_correlation(statistics: Statistics, design: Design) -> Floats:
    """The squared correlation of each observer's readings with the leave-out prediction z.

    The gain's column is z, and a reading is z + e, so the centred Gram matrix has all the terms.
    """
    centred = statistics.centred_gram(design)
    truth = centred[:, design.gain, design.gain]
    cross = centred[:, design.gain, design.error]
    reading = centred[:, design.error, design.error] + 2 * cross + truth
    return (truth + cross) ** 2 / np.maximum(truth * reading, 1e-9 * truth**2 + TINY)
