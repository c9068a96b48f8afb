"""The form of the crowd model for some readings, on which all tiles must agree."""

from dataclasses import dataclass

import numpy as np

from crowdfield.arrays import pairs
from crowdfield.observers import faults
from crowdfield.observers.crowd.design import Design
from crowdfield.observers.interface import Observations

_FEWEST_IN_A_RECORD = 3  # readings, to tell an observer's bias from its noise
_HALF_OPEN = 3.0  # the number of comparisons at which `openness` is one half


@dataclass(frozen=True)
class Specification:
    design: Design
    short_records: bool  # most observers have too few readings to tell bias from noise
    typical_stated: float | None  # the median of the stated variances
    rated: bool  # the readings are ratings of items
    openness: float  # the share of sound observers' scatter that may be the ground's, not theirs

    @classmethod
    def of(cls, data: Observations) -> "Specification":
        rated = data.space.items is not None
        # On a map it is the readings that count, so that passers-by cannot outvote a network.
        lengths = data.records.length if rated else data.records.length[data.observer]
        return cls(
            design=Design(faults.offered(data)),
            short_records=bool(np.median(lengths) < _FEWEST_IN_A_RECORD),
            typical_stated=None if data.stated is None else float(np.median(data.stated)),
            rated=rated,
            openness=_openness(data),
        )


def _openness(data: Observations) -> float:
    """_HALF_OPEN / (_HALF_OPEN + k), where k comparisons can tell sensor from ground.

    Each further observer at one place and time is a comparison, and so is each further place of an
    observer. Places that were rounded to a grid are not really shared, and do not count.
    """
    if not data.space.place or data.stated is not None:
        return 0.0
    stations = len(pairs(data.observer, data.place)[1])
    site = data.site[pairs(data.observer, data.site)[1]]
    together = np.zeros(data.place.max() + 1)
    np.maximum.at(together, data.place, np.bincount(site)[data.site] - 1)
    shared = together.sum() * (1 - data.gridded)
    moves = stations - data.observers
    return float(_HALF_OPEN / (_HALF_OPEN + shared + moves))
