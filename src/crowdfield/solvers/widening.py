"""Surfaces that are less sure than their solver."""

from dataclasses import dataclass

import numpy as np

from crowdfield.arrays import Floats
from crowdfield.field.kernels import Kernel
from crowdfield.solvers.base import Surface

_SITES_PER_PARAMETER = 3.5  # set so that simulated snapshots of 40 sensors are covered


@dataclass(frozen=True)
class Grainy:
    """A surface with fine-scale variation of its own at every point."""

    smooth: Surface
    grain: float

    def predict(self, points: Floats) -> tuple[Floats, Floats]:
        mean, variance = self.smooth.predict(points)
        return mean, variance + self.grain

    def errors(self, points: Floats, count: int, rng: np.random.Generator) -> Floats:
        own = np.sqrt(self.grain) * rng.standard_normal((len(points), count))
        return self.smooth.errors(points, count, rng) + own


@dataclass(frozen=True)
class Widened:
    surface: Surface
    factor: float  # on the variance

    @classmethod
    def for_learning(cls, surface: Surface, kernel: Kernel, sites: int) -> "Widened":
        """Allow for the error in a kernel that was learned from these same sites."""
        return cls(surface, 1 + _SITES_PER_PARAMETER * (len(kernel.parameters) + 1) / sites)

    def predict(self, points: Floats) -> tuple[Floats, Floats]:
        mean, variance = self.surface.predict(points)
        return mean, variance * self.factor

    def errors(self, points: Floats, count: int, rng: np.random.Generator) -> Floats:
        return self.factor**0.5 * self.surface.errors(points, count, rng)
