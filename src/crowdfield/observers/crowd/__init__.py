"""The default model: a mixture over kinds of fault, whose weights are learned from the crowd.

`mixture` states the model of an observer, and `em` lists the stages by which it is fitted.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

from crowdfield.gp.field import Field
from crowdfield.observers.crowd.em import MOST_ITERATIONS
from crowdfield.observers.crowd.estimator import CrowdEstimator
from crowdfield.observers.crowd.local.state import ReadingState
from crowdfield.observers.crowd.raters.panel import PanelEstimator
from crowdfield.observers.crowd.specification import Specification
from crowdfield.observers.crowd.tile import OneTile, Tile
from crowdfield.observers.interface import Estimator, Model, Observations


@dataclass(frozen=True, kw_only=True)
class Crowd(Model):
    """Corrects what can be corrected, turns down what cannot, and names each fault."""

    name: ClassVar[str] = "crowd"
    _pools_time: ClassVar[bool] = False
    _doubts = True
    _fits_grades: ClassVar[bool] = True
    _most_iterations: ClassVar[int] = MOST_ITERATIONS

    def _estimator(self, data: Observations, field: Field, memory: dict[str, Any]) -> Estimator:
        if data.space.rated:
            return PanelEstimator(data, field)
        spec = Specification.of(data)
        tile = Tile(ReadingState.initial(data, spec), field)
        return CrowdEstimator(data, spec, OneTile(tile), learns=not memory)
