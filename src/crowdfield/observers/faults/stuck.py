"""`stuck`: a repeated value while the truth moves. Zeros in dry weather are not stuck."""

import numpy as np

from crowdfield.arrays import Flags, Floats, means, sums
from crowdfield.observers.base import Observations

_SHORTEST = 6  # readings
_EXCESS = 30.0  # of the run's squared standard scores over what a sound run would have


def stuck_rows(data: Observations, expected: Floats, sound_variance: Floats) -> Flags:
    """Rows in a run of equal readings over which the truth changed by far more than noise."""
    if data.space.clock is None:
        return np.zeros(len(data.y), bool)
    changed = np.r_[True, (np.diff(data.y) != 0) | (np.diff(data.observer) != 0)]
    run = np.cumsum(changed) - 1
    stuck = (np.bincount(run) >= _SHORTEST)[run]
    if stuck.any():
        run, expected = np.cumsum(changed[stuck]) - 1, expected[stuck]
        weight = 1 / sound_variance[stuck]
        moved = sums(run, weight * (expected - means(run, expected, weight)[run]) ** 2)
        stuck[stuck] = (moved > np.bincount(run) + _EXCESS)[run]
    return stuck
