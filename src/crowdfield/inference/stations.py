"""What the readings' coordinates really say: a GPS wanders, and a privacy rule rounds."""

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from crowdfield.gp.space import Places

_JITTER = 0.2  # how far a fixed observer may wander, as a share of the observers' usual spacing
_NEARLY_ALWAYS = 0.9  # the share of its readings that must lie so near its median place
_SHORTEST_RECORD = 3  # readings, to tell that an observer stays


def without_jitter(used: pd.DataFrame, geographic: bool) -> pd.DataFrame:
    """The readings, with each observer that only wanders about one spot put at that spot."""
    if "x" not in used or "time" not in used or "item" in used:
        return used
    observer = used["observer"].cat.codes.to_numpy()
    given = used[["x", "y"]].to_numpy()
    spots = used[["x", "y"]].groupby(observer).median().to_numpy()
    if (given == spots[observer]).all() or len(distinct := np.unique(spots, axis=0)) < 2:
        return used
    places = Places.fitted(distinct[:, 0], distinct[:, 1], geographic)

    def located(pairs: np.ndarray) -> np.ndarray:
        return places(pairs[:, 0], pairs[:, 1])[:, : len(places.axes)]

    spacing = np.median(KDTree(located(distinct)).query(located(distinct), [2])[0])
    near = np.linalg.norm(located(given) - located(spots)[observer], axis=1) < _JITTER * spacing
    count = np.bincount(observer)
    stays = (np.bincount(observer, near) > _NEARLY_ALWAYS * count) & (count >= _SHORTEST_RECORD)
    x, y = np.where((near & stays[observer])[:, None], spots[observer], given).T
    return used.assign(x=x, y=y)


def gridded_share(places: pd.DataFrame) -> float:
    """The share of distinct places that have the x or the y of another, as rounding makes them."""
    places = places[["x", "y"]].drop_duplicates()
    return float(np.mean(places["x"].duplicated(keep=False) | places["y"].duplicated(keep=False)))
