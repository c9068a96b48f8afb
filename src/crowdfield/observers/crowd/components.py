"""The components of the three mixture priors of an observer: its shape, its bias and its noise.

In each mixture the first component is the sound one. Faults come in several sizes, as multiples of
a sound error, so learning the mixture's weights learns how large they tend to be.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from crowdfield import priors
from crowdfield.arrays import Floats
from crowdfield.observers.crowd.design import Design

SOUND = 0
FAULTY = slice(1, None)


# The starting weights: the sound component, each of the sizes, and for the bias the gross one.
BIAS_START = np.r_[
    1 - priors.FAULTY_SHARE, np.array([1, 3, 3, 3, 3, 1, 1]) * priors.FAULTY_SHARE / 15
]
NOISE_START = np.r_[1 - priors.FAULTY_SHARE, np.array([5, 3, 1, 1]) * priors.FAULTY_SHARE / 10]

# The noise variance is integrated on this grid of log ratios to an observer's present variance.
_STEPS = np.array([0.1, 0.35, 0.8, 1.6, 2.8, 4.6, 7.5])
NOISE_GRID = np.r_[-_STEPS[::-1], 0, _STEPS]
_EDGES = np.r_[-np.inf, (NOISE_GRID[1:] + NOISE_GRID[:-1]) / 2, np.inf]


class Shape(NamedTuple):
    """A Gaussian prior, with independent entries, on the coefficients of the K columns."""

    faults: tuple[int, ...]  # the positions of the faults that it grants
    mean: Floats
    sd: Floats


def shapes(design: Design, spreads: Floats) -> list[Shape]:
    """A spike-and-slab prior: no fault, each slab of each fault, and all the faults at once."""
    sound = spreads[design.shape]
    zero = np.zeros(len(sound))
    found = [Shape((), zero, sound)]
    widest = sound
    for index, (fault, span) in enumerate(design):
        for slab_mean, slab_sd in fault.slabs:
            mean = zero.copy()
            mean[span] = slab_mean
            sd = sound.copy()
            # A slab about zero must be clearly wider than the spike.
            sd[span] = np.maximum(slab_sd, (1 if slab_mean else 3) * sound[span])
            widest = np.maximum(widest, sd + np.abs(mean) / 2)
            found.append(Shape((index,), mean, sd))
    if len(design.faults) > 1:
        found.append(Shape(tuple(range(len(design.faults))), zero, widest))
    return found


def shape_start(count: int) -> Floats:
    """The starting weights of so many shapes."""
    weights = np.r_[
        1 - priors.FAULTY_SHARE, np.full(count - 1, priors.FAULTY_SHARE / max(count - 1, 1))
    ]
    return weights / weights.sum()


def biases(error_sd: float, sound_sd: float) -> tuple[Floats, Floats]:
    """The mean and the variance of each Gaussian component of the bias."""
    sizes = error_sd * priors.BIAS_SIZES
    sd = np.r_[sound_sd, np.abs(sizes) * priors.BIAS_SIZE_SD, priors.GROSS_BIAS_SD]
    return np.r_[0, sizes, 0], sd**2


def noise_masses(present: Floats, typical: Floats, spread: float, loo_variance: float) -> Floats:
    """(components, grid, J): the mass that each log-normal component puts on each grid cell.

    `present` is each observer's noise variance, and `typical` its group's.
    """
    noisy = np.log(np.outer(priors.NOISE_SIZES, typical + loo_variance / 4))
    centres = np.vstack([np.log(typical), noisy]) - np.log(present)
    sds = np.r_[spread, np.full(len(noisy), priors.NOISE_SIZE_SD)]
    return cell_masses(centres[:, None], sds[:, None, None])


def cell_masses(centre: Floats, sd: Floats | float) -> Floats:
    """(..., grid, J): the mass of N(centre, sd^2) in each cell of `NOISE_GRID`."""
    below = special.ndtr((_EDGES[:, None] - centre) / sd)
    return np.diff(below, axis=-2) + 1e-12
