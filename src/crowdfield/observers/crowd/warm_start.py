"""The crowd model's part of `Result.memory`, from which an update starts."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from crowdfield import priors
from crowdfield.gp.rows import IGNORED, Rows
from crowdfield.observers.crowd.design import Design
from crowdfield.observers.crowd.parameters import (
    Hyperparameters,
    ObserverPosterior,
    Parameters,
    groups_by_size,
)
from crowdfield.observers.interface import Observations


def remember(
    data: Observations, parameters: Parameters, corrections: pd.DataFrame
) -> dict[str, Any]:
    hyper = {name: value for name, value in vars(parameters.hyper).items() if name != "design"}
    return {
        "ids": data.ids,
        "group ids": data.group_ids,
        "faults": _names(parameters.design),
        "observers": dict(vars(parameters.observers)),
        "hyperparameters": hyper,
        "corrections": corrections,
    }


def corrections(data: Observations, rows: Rows) -> pd.DataFrame:
    """How each reading entered the solver, by its position in the input."""
    columns = {"shift": rows.y - data.y, "gain": rows.gain, "variance": rows.variance}
    return pd.DataFrame(columns, index=data.row, dtype=np.float32)


def suits(memory: dict[str, Any], data: Observations, design: Design) -> bool:
    return list(memory["faults"]) == _names(design) and data.group_ids.equals(memory["group ids"])


def parameters(memory: dict[str, Any], data: Observations, design: Design) -> Parameters:
    """The earlier parameters, with a vague prior on each new observer's bias."""
    hyper = Hyperparameters(design=design, **memory["hyperparameters"])
    vague = np.full(data.observers, (priors.NEWCOMER_SD * hyper.error_sd) ** 2)
    fresh = replace(ObserverPosterior.sound(groups_by_size(data), hyper), prior_variance=vague)
    position = data.ids.get_indexer(memory["ids"])
    known = memory["observers"] | {"source": position[memory["observers"]["source"]]}
    merged = {name: values.copy() for name, values in vars(fresh).items()}
    for name, values in merged.items():
        values[position] = known[name]
    return Parameters(ObserverPosterior(**merged), hyper)


def carried_over(corrections: pd.DataFrame, data: Observations, blank: Rows) -> Rows:
    """Old readings as they were, and new ones corrected like their observer's latest."""
    old = corrections.reindex(data.row)
    new = old["shift"].isna().to_numpy()
    shift, gain, variance = old.groupby(data.observer).ffill().to_numpy(float).T
    seen = ~np.isnan(shift)
    variance = np.where(variance > IGNORED / 2, IGNORED, variance)
    return replace(
        blank,
        y=np.where(seen, data.y + shift, blank.y),
        gain=np.where(seen, gain, blank.gain),
        variance=np.where(new & (variance != IGNORED), blank.variance, variance),
    )


def _names(design: Design) -> list[str]:
    return [fault.verdict for fault in design.faults]
