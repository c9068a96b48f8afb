"""The page's data: numbers and times, made small enough to embed."""

import base64
import gzip
import json
import math
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from crowdfield.arrays import Floats, Ints

_FEW_NUMBERS = 2000


def pack(content: dict[str, Any]) -> str:
    """Gzipped JSON in base 64: a quarter of the size, and no user's text can end its element."""
    text = json.dumps(content, separators=(",", ":"), allow_nan=False)
    return base64.b64encode(gzip.compress(text.encode(), compresslevel=4, mtime=0)).decode()


def numbers(values: ArrayLike, spread: float | None = None) -> list[Any]:
    """Numbers rounded to a thousandth of their spread or less, with None for what is missing."""
    array = np.asarray(values, dtype=float)
    finite = np.isfinite(array)
    if spread is None and finite.any():
        low, high = np.quantile(array[finite], [0.1, 0.9])
        spread = high - low or np.abs(array[finite]).max()
    # The page rounds again. That must not move a headline's figure, and a few cost no room.
    digits = 3 if array.size > _FEW_NUMBERS else 6
    rounded = array.round(digits - math.floor(math.log10(spread or 1))).astype(object)
    rounded[~finite] = None
    return rounded.tolist()


def seconds(times: Any) -> Floats:
    """Seconds since 1970 in UTC; NaN for a missing time."""
    elapsed = pd.DatetimeIndex(pd.to_datetime(times, utc=True)).tz_localize(None).as_unit("s")
    return np.where(elapsed.isna(), np.nan, elapsed.asi8)


def stamps(times: Any) -> list[int | None]:
    """Whole seconds since 1970, with None for a missing time."""
    return [None if math.isnan(time) else int(time) for time in seconds(times)]


def positions(ids: pd.Series, among: pd.Index) -> Ints:
    """Where each id is in an index, or -1."""
    codes, distinct = pd.factorize(ids)
    where = {name: position for position, name in enumerate(among)}
    return np.array([*(where.get(name, -1) for name in distinct), -1])[codes]


def evenly(count: int, most: int) -> Ints:
    """At most this many positions, evenly spread from the first to the last."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


def rows_by_owner(owner: Ints, owners: int, order: ArrayLike) -> list[Ints]:
    """Each owner's rows, sorted by `order`. Rows whose owner is -1 are left out."""
    rows = np.lexsort([np.asarray(order), owner])
    return list(np.split(rows, np.searchsorted(owner[rows], np.arange(owners)))[1:])


def allowances(wanted: Ints, weight: Floats, budget: int) -> Ints:
    """Share a budget: each gets min(wanted, level * weight), at the level that uses it all."""
    if wanted.sum() <= budget:
        return wanted
    from scipy.optimize import brentq

    level = brentq(lambda level: np.minimum(wanted, level * weight).sum() - budget, 0, budget)
    return np.minimum(wanted, level * weight).astype(int)
