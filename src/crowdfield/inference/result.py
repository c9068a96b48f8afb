"""Fitting one output from start to finish, and the plain data that results."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from crowdfield.arrays import Floats, Ints
from crowdfield.field.clock import Clock, Step
from crowdfield.field.kernels import Kernel
from crowdfield.field.space import Space
from crowdfield.field.transforms import Transform
from crowdfield.inference.loop import Progress, alternate
from crowdfield.inference.observing import observe
from crowdfield.inference.scale import Limits, choose_transform
from crowdfield.observers.base import Findings, Model
from crowdfield.solvers.base import Surface
from crowdfield.tables.readings import Readings


@dataclass(frozen=True)
class Settings:
    model: Model
    step: Step = None
    transform: str = "auto"
    limits: Limits = None


@dataclass(frozen=True)
class Result:
    space: Space
    transform: Transform
    kernel: Kernel
    surface: Surface
    findings: Findings
    order: Ints

    def predict(self, table: pd.DataFrame) -> tuple[Floats, Floats]:
        return self.surface.predict(self.space.points(table))


def infer(readings: Readings, settings: Settings, progress: Progress = lambda text: None) -> Result:
    used, roles, model = readings.used, readings.roles, settings.model
    clock = None
    if "time" in used and not (model._pools_time and (roles.place or roles.item or roles.features)):
        observer = used["observer"].cat.codes.to_numpy(np.int64)
        clock = Clock.fitted(used["time"], observer, settings.step, roles.timezone)
    space = Space.fitted(used, roles, clock)
    transform = choose_transform(used, space, settings.transform, settings.limits)
    data, order = observe(used, space, transform)
    outcome = alternate(data, model, progress)
    return Result(space, transform, outcome.kernel, outcome.surface, outcome.findings, order)
