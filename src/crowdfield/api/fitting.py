"""`fit`: from a table to a result."""

from typing import Any

import pandas as pd

from crowdfield.inference.infer import infer
from crowdfield.inference.result import Settings
from crowdfield.observers import model_named
from crowdfield.tables import prepare, prepare_points, prepare_reference


class Fit:
    def __init__(self, readings: Any, result: Any) -> None:
        self._readings, self._result = readings, result
        self.observers = result.observers

    def predict(self, points: Any, level: float = 0.95) -> pd.DataFrame:
        table = prepare_points(points, self._readings.roles)
        columns = self._result.transform.summarise(
            *self._result.surface.predict(self._result.space.points(table)), level
        )
        return pd.DataFrame(columns, index=table.index)


def fit(
    data: Any,
    *,
    model: Any = "crowd",
    reference: Any = None,
    step: Any = None,
    transform: str = "auto",
    limits: Any = None,
    **roles: Any,
) -> Fit:
    readings = prepare(data, limits=limits, **roles)[0]
    return Fit(
        readings,
        infer(
            readings,
            None if reference is None else prepare_reference(reference, readings.roles),
            Settings(model_named(model), step, transform, limits),
        ),
    )
