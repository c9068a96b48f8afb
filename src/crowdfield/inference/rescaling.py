"""An outcome on another working scale than the one that it was fitted on."""

from dataclasses import dataclass, replace

import numpy as np

from crowdfield.arrays import Floats
from crowdfield.field.transforms import Transform
from crowdfield.inference.loop import Outcome
from crowdfield.observers.base import Observations, Responses
from crowdfield.solvers.base import Surface
from crowdfield.solvers.rows import Others


@dataclass(frozen=True)
class Rescaled:
    surface: Surface
    source: Transform
    target: Transform

    def predict(self, points: Floats) -> tuple[Floats, Floats]:
        return self.source.moved(self.target, *self.surface.predict(points))

    def errors(self, points: Floats, count: int, rng: np.random.Generator) -> Floats:
        mean, variance = self.surface.predict(points)
        stretch = np.sqrt(self.source.moved(self.target, mean, variance)[1] / variance)
        return stretch[:, None] * self.surface.errors(points, count, rng)


@dataclass(frozen=True)
class RescaledResponses:
    responses: Responses
    source: Transform
    target: Transform

    def __call__(
        self, observer: int, truth: Floats, points: Floats | None, conditions: Floats | None
    ) -> tuple[Floats, Floats]:
        own = self.target.onto(self.source, truth)
        return self.source.moved(self.target, *self.responses(observer, own, points, conditions))


def rescaled(data: Observations, outcome: Outcome, kind: str) -> tuple[Observations, Outcome]:
    source, findings = data.transform, outcome.findings
    target = Transform.fitted(kind, source.unbounded(data.y), source.lower, source.upper)
    mean, variance = source.moved(target, findings.others.mean, findings.others.variance)
    findings = replace(
        findings,
        responses=RescaledResponses(findings.responses, source, target),
        others=Others(mean, variance, 0 * variance),
        corrected=source.onto(target, findings.corrected),
    )
    outcome = replace(outcome, surface=Rescaled(outcome.surface, source, target), findings=findings)
    return replace(data, y=source.onto(target, data.y), transform=target), outcome
