"""The noise of observers with one reading each, in which bias and noise are one.

Only the shape of the errors' distribution then tells the sound from the faulty. A wide core with
no faults is a local optimum, so widths and centres are searched, each with its best shares.
"""

from dataclasses import replace

import numpy as np

from crowdfield.arrays import Floats, spaced
from crowdfield.observers.crowd import priors
from crowdfield.observers.crowd.state import Population

_WIDTHS = 1.25 ** np.arange(-5, 4)  # of the present sd
_SHIFTS = np.linspace(-0.6, 0.6, 5)
_NOISE_IS_REAL = 2.0  # nats for each factor e by which noise falls short of the others' doubt
_SAMPLE, _STEPS, _PSEUDO_OBSERVERS = 1200, 8, 6


def single_readings(
    gap: Floats, doubt: Floats, stretch: Floats, population: Population
) -> tuple[Population, float]:
    """The population with its best noise and shares, and how far its centre should move.

    A sound `gap` has the variance `doubt + stretch * noise`.
    """
    some = spaced(len(gap), _SAMPLE)
    gap, doubt, stretch = gap[some], doubt[some], stretch[some]
    shifts, scores, mixes = population.unit * _SHIFTS, [], []
    for noise in population.noise[0] * _WIDTHS**2:
        mean, spread = priors.biases(float(np.sqrt(noise + np.median(doubt))), 0.0)
        variance = spread[:, None] + doubt + stretch * noise
        squares = (gap - shifts[:, None, None] - mean[:, None]) ** 2 / variance
        density = np.exp(-np.minimum(squares / 2, 60)) / np.sqrt(variance)
        shares = np.tile(priors.BIAS_START, (len(shifts), 1))[:, None]
        for _ in range(_STEPS):
            counts = shares * np.swapaxes(density @ np.swapaxes(1 / (shares @ density), 1, 2), 1, 2)
            shares = (counts + _PSEUDO_OBSERVERS * priors.BIAS_START) / (
                len(gap) + _PSEUDO_OBSERVERS
            )
        prior = np.log(shares[:, 0]) @ (_PSEUDO_OBSERVERS * priors.BIAS_START)
        scores.append(np.log(shares @ density).sum(axis=(1, 2)) + prior)
        mixes.append(shares[:, 0])
    # A few readings cannot tell small noise from none, and none would convict the innocent.
    noises = population.noise[0] * _WIDTHS**2
    prior = _NOISE_IS_REAL * np.log(noises / (noises + np.median(doubt))) - np.log(_WIDTHS) ** 2
    score = np.array(scores) + prior[:, None]
    chance = np.exp(score - score.max())
    chance /= chance.sum()
    width = np.exp(chance.sum(axis=1) @ np.log(_WIDTHS))
    found = np.tensordot(chance, np.array(mixes), 2)
    return replace(population, noise=population.noise * width**2, bias_shares=found), float(
        chance.sum(axis=0) @ shifts
    )
