"""The check of a calibration: each reference is predicted from the others, a fifth at a time."""

from collections.abc import Callable

import numpy as np

from crowdfield.arrays import Floats, Ints

_FOLDS = 5
_MOST_CHECKED = 1000


def left_out(
    place: Ints, time: Floats, predict: Callable[[Ints, Ints], tuple[Floats, Floats]]
) -> tuple[Ints, Floats, Floats]:
    """The references that could be checked, with the mean and the variance that the rest give.

    Whole places or items are left out, or stretches of time if there is only one. `predict` takes
    the references that are kept, and those that are wanted.
    """
    count = len(place)
    order = np.argsort(time, kind="stable")
    fold = place % _FOLDS
    if not place.any():
        fold = np.searchsorted(time[order], time) * _FOLDS // count
    # Of many references, some long runs in order of time are enough.
    checked = order[np.arange(count) * _FOLDS % count < _MOST_CHECKED]
    fold = fold[checked]
    if not np.ptp(fold):
        checked = fold = checked[:0]
    mean, variance = np.empty((2, len(checked)))
    for each in np.unique(fold):
        out = fold == each
        mean[out], variance[out] = predict(checked[~out], checked[out])
    return checked, mean, variance
