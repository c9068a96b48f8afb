"""Why a reading that was used was given next to no weight."""

import numpy as np
import pandas as pd

from crowdfield.arrays import Floats
from crowdfield.observers.interface import DISCOUNTED


def reasons(
    used: pd.DataFrame, weight: pd.Series, verdicts: pd.Series, faults: pd.DataFrame
) -> pd.Series:
    """For each discounted reading, the briefest fault that it falls in, or else a plain word."""
    who = used["observer"].cat.codes.to_numpy()
    low = (weight < DISCOUNTED).to_numpy()
    exceptional = (weight < DISCOUNTED * weight.groupby(who).transform("median")).to_numpy()
    reason = np.where(exceptional[low], "outlier", "imprecise").astype(object)

    times = _seconds(used["time"][low], 0) if "time" in used else np.zeros(low.sum())
    rows = pd.Series(times).groupby(who[low]).indices
    owner = verdicts.index.get_indexer(pd.Index(faults["observer"]))
    since = _seconds(faults["since"], -np.inf)
    until = _seconds(faults["until"], np.inf)
    kinds = faults["kind"].to_numpy(object)
    # Of two that last as long, the one that gave the verdict is written last.
    main = kinds == verdicts.to_numpy(object)[owner]
    for fault in np.lexsort([main, since - until]):
        if (own := rows.get(owner[fault])) is not None:
            reason[own[(since[fault] <= times[own]) & (times[own] <= until[fault])]] = kinds[fault]
    return pd.Series(reason, used.index[low], object)


def _seconds(times: pd.Series, blank: float) -> Floats:
    elapsed = pd.to_datetime(times, utc=True) - pd.Timestamp(0, tz="UTC")
    return elapsed.dt.total_seconds().fillna(blank).to_numpy()
