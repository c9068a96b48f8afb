"""The mixture of ways in which an observer can be wrong: in shape, in bias and in noise."""

from typing import NamedTuple

import numpy as np
from scipy import special

from crowdfield.arrays import Floats
from crowdfield.observers.crowd.state import spans
from crowdfield.observers.faults.base import Fault

# Faults come in sizes, as multiples of a sound error. Learning their shares learns their size.
_BIAS_SIZES = np.array([-27.0, -9, -3.5, 3.5, 9, 27])
_NOISE_SIZES = np.array([9.0, 81, 729, 20_000])
_NOISE_SIZE_SD = 1.1  # of the log, so that neighbouring sizes overlap
_WILD_BIAS_SD = 4.0  # in units of the data's own spread
_FAULTY_AT_FIRST = 0.15

BIAS_START = np.r_[1 - _FAULTY_AT_FIRST, np.array([1, 3, 3, 3, 3, 1, 1]) * _FAULTY_AT_FIRST / 15]
NOISE_START = np.r_[1 - _FAULTY_AT_FIRST, np.array([5, 3, 1, 1]) * _FAULTY_AT_FIRST / 10]
# Noise levels are weighed on this grid of log ratios about an observer's present level.
_STEPS = np.array([0.08, 0.25, 0.55, 1, 1.6, 2.4, 3.4, 4.6, 6.2, 8.5])
NOISE_GRID = np.r_[-_STEPS[::-1], 0, _STEPS]
_EDGES = np.r_[-np.inf, (NOISE_GRID[1:] + NOISE_GRID[:-1]) / 2, np.inf]


class Shape(NamedTuple):
    """One hypothesis on the faults' coefficients."""

    faults: tuple[int, ...]  # that it grants
    mean: Floats
    sd: Floats


def shapes(faults: tuple[Fault, ...], spreads: Floats) -> list[Shape]:
    """No fault; each way of having one; and, if there are several, all of them at once."""
    sound, zero = spreads[:-1], np.zeros(len(spreads) - 1)
    found, widest = [Shape((), zero, sound)], sound.copy()
    for index, (fault, span) in enumerate(zip(faults, spans(faults), strict=True)):
        for slab_mean, slab_sd in fault.slabs:
            mean, sd = zero.copy(), sound.copy()
            mean[span] = slab_mean
            sd[span] = np.maximum(slab_sd, (1 if slab_mean else 3) * sound[span])
            widest = np.maximum(widest, sd + np.abs(mean) / 2)
            found.append(Shape((index,), mean, sd))
    if len(faults) > 1:
        found.append(Shape(tuple(range(len(faults))), zero, widest))
    return found


def shape_start(count: int) -> Floats:
    shares = np.r_[1 - _FAULTY_AT_FIRST, np.full(count - 1, _FAULTY_AT_FIRST / max(count - 1, 1))]
    return shares / shares.sum()


def biases(unit: float, sound_sd: float) -> tuple[Floats, Floats]:
    """The mean and variance of each component of the bias; the first is the sound one."""
    sizes = unit * _BIAS_SIZES
    sd = np.r_[sound_sd, np.abs(sizes) * 0.45, _WILD_BIAS_SD]
    return np.r_[0, sizes, 0], sd**2


def noise_masses(level: Floats, typical: Floats, spread: float, doubt: float) -> Floats:
    """The mass that each component puts on each step of each observer's grid."""
    noisy = np.log(np.outer(_NOISE_SIZES, typical + doubt / 4))
    centres = np.vstack([np.log(typical), noisy]) - np.log(level)
    sds = np.r_[spread, np.full(len(noisy), _NOISE_SIZE_SD)]
    return step_masses(centres[:, None], sds[:, None, None])


def step_masses(centre: Floats, sd: Floats | float) -> Floats:
    below = special.ndtr((_EDGES[:, None] - centre) / sd)
    return np.diff(below, axis=-2) + 1e-12
