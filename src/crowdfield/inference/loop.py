"""The loop between an observer model and a field."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from threadpoolctl import threadpool_limits

from crowdfield.field.kernels import Kernel
from crowdfield.inference.observing import field_for
from crowdfield.observers.alone import Alone
from crowdfield.observers.base import Beliefs, Findings, Model, Observations
from crowdfield.solvers.base import Surface

Progress = Callable[[str], None]


@dataclass(frozen=True)
class Outcome:
    surface: Surface
    findings: Findings
    kernel: Kernel
    method: str
    turns: int
    converged: bool


def alternate(
    data: Observations,
    model: Model,
    progress: Progress,
    kernel: Kernel | None = None,
    memory: dict[str, Any] | None = None,
) -> Outcome:
    """Refine the beliefs until they settle. `kernel` and `memory` come from an earlier fit."""
    field = field_for(data, model, kernel)
    beliefs: Beliefs = Alone(data) if data.observers == 1 else model._beliefs(data, memory or {})
    # BLAS threads only get in the way of small matrices, and of the Vecchia solver's own threads.
    large_and_dense = field.method == "exact" and len(data.points) > 1000
    with threadpool_limits(None if large_and_dense else 1):
        for turn in range(model._most_turns):
            progress(f"Weighing the observers, turn {turn + 1}")
            if converged := beliefs.refine(field, turn):
                break
        surface, findings = beliefs.conclude(field)
    return Outcome(surface, findings, field.kernel, field.method, turn + 1, converged)
