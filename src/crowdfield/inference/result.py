"""One output's fit, as plain data that can be saved."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from crowdfield.arrays import Floats
from crowdfield.gp.clock import Step
from crowdfield.gp.covariance import Kernel
from crowdfield.gp.parts.doubts import Doubts
from crowdfield.gp.parts.responses import Grading, Responses
from crowdfield.gp.posterior import Posterior
from crowdfield.gp.space import Space
from crowdfield.gp.transforms import Transform
from crowdfield.inference.scale import Limits
from crowdfield.observers.interface import Model
from crowdfield.observers.tolerance import Tolerance

WARM_START_VERSION = 5  # raise it whenever the contents or the meaning of `Result.memory` change


@dataclass(frozen=True)
class Settings:
    model: Model
    step: Step = None
    transform: str = "auto"
    limits: Limits = None
    tolerance: Tolerance | None = None
    retired: tuple[str, ...] = ()  # ids, as text
    believe: tuple[str, ...] = ()
    shared_error: Tolerance | None = None  # None chooses it from the quantity and the network


@dataclass(frozen=True)
class Result:
    """Points come from `space.points`. Fields are on the working scale of `transform`."""

    space: Space
    transform: Transform
    kernel: Kernel
    posterior: Posterior  # of the truth
    responses: Responses
    steps: Floats  # the time coordinate of each observed step; empty without time
    observers: pd.DataFrame
    faults: pd.DataFrame
    # expected and corrected with their sds, weight and witnessed; indexed as `Readings.used`
    readings: pd.DataFrame
    summary: dict[str, Any]  # chosen, fitted, intervals, notes, warnings
    # The warm start for an update, with `WARM_START_VERSION` under "version", or nothing. It holds
    # only numbers, strings, lists, NumPy arrays, pandas objects and dicts of those.
    memory: dict[str, Any]
    folder: Path | None = None  # where a cluster left the tiles and the readings
    grading: Grading | None = None  # of an ordinal fit
    timings: pd.DataFrame | None = None  # each monitor's gap, duration and shift, in seconds
    doubts: Doubts = field(default_factory=Doubts)
    # A row for each event that may or may not be real, indexed by the reading at its peak
    unconfirmed: pd.DataFrame | None = None
