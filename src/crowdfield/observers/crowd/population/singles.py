"""The noise of observers with one reading each, in which bias and noise are one.

Only the shape of the errors' distribution then tells the sound from the faulty. A wide core with
no faults is a local optimum, so widths and centres are searched, each with its best weights.
"""

from dataclasses import replace

import numpy as np

from crowdfield import priors
from crowdfield.arrays import Floats, spaced
from crowdfield.observers.crowd import components
from crowdfield.observers.crowd.parameters import Hyperparameters

_WIDTHS = 1.25 ** np.arange(-5, 4)  # multiples of the present noise sd
_SHIFTS = np.linspace(-0.6, 0.6, 5)  # of the centre, in sds of a sound error
_SMALL_NOISE_PENALTY = 2.0  # nats for each factor e that the noise is below the leave-out variance
_MOST_OBSERVERS = 1200  # the size of the sample that is searched
_EM_STEPS = 8  # for the weights


def single_readings(
    gap: Floats, loo_variance: Floats, noise_factor: Floats, hyper: Hyperparameters
) -> tuple[Hyperparameters, float]:
    """The hyperparameters with their best noise and bias weights, and how far the centre moves.

    A sound observer's `gap` has the variance `loo_variance + noise_factor * noise`. The answers
    are posterior means over the grid of widths and shifts.
    """
    some = spaced(len(gap), _MOST_OBSERVERS)
    usual = np.median(loo_variance[some])
    shifts = hyper.error_sd * _SHIFTS
    noises = hyper.main_noise * _WIDTHS**2
    fits = []
    for noise in noises:
        mean, spread = components.biases(float(np.sqrt(noise + usual)), 0.0)
        variance = spread[:, None] + loo_variance[some] + noise_factor[some] * noise
        squares = (gap[some] - shifts[:, None, None] - mean[:, None]) ** 2 / variance
        fits.append(_best_weights(np.exp(-np.minimum(squares / 2, 60)) / np.sqrt(variance)))
    scores, weights = (np.array(values) for values in zip(*fits, strict=True))

    # A few readings cannot tell small noise from none, and with none, sound ones seem biased.
    log_prior = _SMALL_NOISE_PENALTY * np.log(noises / (noises + usual)) - np.log(_WIDTHS) ** 2
    scores += log_prior[:, None]
    posterior = np.exp(scores - scores.max())
    posterior /= posterior.sum()
    width = np.exp(posterior.sum(axis=1) @ np.log(_WIDTHS))
    bias_weights = np.tensordot(posterior, weights, 2)
    shift = float(posterior.sum(axis=0) @ shifts)
    return replace(hyper, noise=hyper.noise * width**2, bias_weights=bias_weights), shift


def _best_weights(density: Floats) -> tuple[Floats, Floats]:
    """EM for the weights of the bias's C components, from their densities, (shifts, C, J).

    Returns the log posterior at each shift, and the weights, (shifts, C).
    """
    shifts, _, observers = density.shape
    pseudo_counts = priors.FAULTY_SHARE_WORTH * components.BIAS_START
    weights = np.tile(components.BIAS_START, (shifts, 1))[:, None]
    for _ in range(_EM_STEPS):
        inverse = np.swapaxes(1 / (weights @ density), 1, 2)
        counts = weights * np.swapaxes(density @ inverse, 1, 2)
        weights = (counts + pseudo_counts) / (observers + priors.FAULTY_SHARE_WORTH)
    log_prior = np.log(weights[:, 0]) @ pseudo_counts
    return np.log(weights @ density).sum(axis=(1, 2)) + log_prior, weights[:, 0]
