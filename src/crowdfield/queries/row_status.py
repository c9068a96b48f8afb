"""What became of each row of the input."""

import numpy as np
import pandas as pd

from crowdfield.calibration.scales import ESTIMATES
from crowdfield.inference.output import Output
from crowdfield.queries import discounts
from crowdfield.tables import USED, Readings


def annotated(output: Output) -> pd.DataFrame:
    result = output.result
    return annotate(output.readings, result.readings, result.observers["verdict"], result.faults)


def annotate(
    readings: Readings, estimates: pd.DataFrame, verdicts: pd.Series, faults: pd.DataFrame
) -> pd.DataFrame:
    """Every input row, with its status and what the fit made of it."""
    table = readings.table
    found = estimates[ESTIMATES].reindex(pd.RangeIndex(len(table)))
    found.insert(0, "status", readings.status.array)
    found["usable"] = found["corrected"].notna()
    reason = discounts.reasons(readings.used, estimates["weight"], verdicts, faults)
    reason = reason.reindex(found.index)
    found["reason"] = reason.where(found["status"] == USED, found["status"].astype(object))
    return beside(table, found)


def beside(given: pd.DataFrame, found: pd.DataFrame) -> pd.DataFrame:
    """The user's rows with ours, once for each output. A name that both have stays ours."""
    table = given.rename(columns={name: f"{name}_input" for name in found})
    if found.index.nlevels > 1:
        table = table.iloc[np.tile(np.arange(len(table)), len(found) // max(len(table), 1))]
        table = table.set_axis(found.index.get_level_values(0))
    return table.assign(**{name: column.array for name, column in found.items()})
