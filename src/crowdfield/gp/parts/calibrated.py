"""The truth on the references' scale, as a component of a posterior.

    truth(x) = m(x) + h(x)' beta + q(x)' gamma + u(x) + w(x) (d(x) + n(x)) + g k(x) e(x)

m is the crowd's mean and e its residual. h is a basis in m and the conditions, and q holds the
contrasts: parts of m that may not be wholly real. u is a lasting process, d a passing one, n is
white, and w is their amplitude.

Let v be the crowd's variance, and `seen_variance` a high quantile of v at the references.
Up to that size the references measure the crowd's error, as a term of d. Nothing checks the excess,
so it counts in full, at the gain g: k^2 = 1 - min(v, seen_variance) / v.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np
from scipy.spatial.distance import cdist

from crowdfield.arrays import TINY, Floats, chunks, number
from crowdfield.gp.covariance import Kernel
from crowdfield.gp.parts.curves import Basis, BrokenLines
from crowdfield.gp.parts.dense import ExactProcess
from crowdfield.gp.parts.interpolants import Conditions
from crowdfield.gp.parts.windows import WindowedProcess
from crowdfield.gp.posterior import (
    Broadcast,
    Component,
    Loadings,
    Nugget,
    Posterior,
    Source,
    Weights,
)

if TYPE_CHECKING:
    from crowdfield.gp.parts.kriging import VecchiaProcess

Process: TypeAlias = "ExactProcess | WindowedProcess | VecchiaProcess"

_POINTS_AT_ONCE = 8192


class CrowdView(NamedTuple):
    """What the crowd says at n points."""

    points: Floats  # (n, d)
    covariates: Floats  # (n, 1 + k): its level, and the conditions
    variance: Floats
    contrasts: Floats  # (n, c): parts of the level, of which only a share may be real

    @classmethod
    def at(
        cls, crowd: Posterior, conditions: Conditions, swings: Basis, points: Floats
    ) -> "CrowdView":
        parts, variance = crowd.parts(points)
        covariates = np.column_stack([parts.sum(axis=0), conditions(points)])
        return cls(points, covariates, variance, np.column_stack([*parts[1:], swings(points)]))

    @property
    def level(self) -> Floats:
        return self.covariates[:, 0]

    def inputs(self, loudness: BrokenLines, seen_variance: float) -> Floats:
        """(n, d + 2): the points, then the crowd's sd and level, capped as the references saw."""
        sd = np.sqrt(np.minimum(self.variance / seen_variance, 1))
        return np.column_stack([self.points, sd, loudness(self.covariates)[:, 0]])


@dataclass(frozen=True)
class Calibrated(Component):
    crowd: Posterior
    conditions: Conditions
    swings: Basis  # of a point: the contrasts other than the crowd's components
    basis: Basis  # h
    seen_variance: float
    gain: float  # g
    lasting: Kernel  # of u
    places: Floats  # (S, d + 2), at which u is among the weights
    jitter: float  # of u's variance there
    weights: Floats  # on the basis, the contrasts and the places
    root: Floats  # R, where R R' is their covariance
    passing: Process  # d
    loudness: BrokenLines  # of m: the covariates of log w, of which the first is an input of d
    amplitude: Floats  # their coefficients
    nugget: float  # the variance of n
    carried: float = 1.0  # the share of the components' weights that holds away from the places
    near: float = 1.0  # the distance from the places, over which the rest falls by a factor of e

    def predict(self, points: Floats) -> tuple[Floats, Floats]:
        return self.given(self._view(points))

    def given(self, view: CrowdView) -> tuple[Floats, Floats]:
        """As `predict`, where the crowd has been asked already."""
        mean, variance = np.empty((2, len(view.points)))
        for part in chunks(len(mean), _POINTS_AT_ONCE):
            mean[part], sources = self._terms(CrowdView(*(column[part] for column in view)))
            variance[part] = sum(source.variance for source in sources)
        return mean, variance

    def sources(self, points: Floats) -> tuple[Floats, list[Source]]:
        return self._terms(self._view(points))

    def covariance(self, points: Floats, weights: Weights) -> Floats:
        total = np.zeros((weights.shape[0], weights.shape[0]))
        for source in self.sources(points)[1]:
            if source.variance.any():
                total += source.covariance(weights)
        return total

    def residuals(self, points: Floats, count: int, rng: np.random.Generator) -> Floats:
        total = np.zeros((len(points), count))
        for process, inputs, factor, variance in self.sources(points)[1]:
            if variance.any():
                total += factor[:, None] * process.residuals(inputs, count, rng)
        return total

    def detail(self, points: Floats) -> tuple[Floats, Floats]:
        """The crowd's own, on the references' scale. What the references add is smooth."""
        level, variance = self.crowd.detail(points)
        return self.gain * level, self.gain**2 * variance

    def local(self) -> Component:
        return replace(self, crowd=self.crowd.local(), passing=self.passing.local())  # type: ignore[arg-type]

    def rough(self, time: tuple[int, ...]) -> Component:
        return replace(self, crowd=self.crowd.rough(time), passing=self.passing.rough(time))  # type: ignore[arg-type]

    def _view(self, points: Floats) -> CrowdView:
        return CrowdView.at(self.crowd, self.conditions, self.swings, points)

    @cached_property
    def _lasting_columns(self) -> tuple[int, ...]:
        factors = (factor for term in self.lasting.terms for factor in term.factors)
        return tuple(sorted({0}.union(*(factor.columns or () for factor in factors))))

    @cached_property
    def _between_places(self) -> ExactProcess:
        """u, given its values at the places."""
        zero = np.zeros((len(self.places), 1))
        return ExactProcess(self.lasting, self.places, zero[:, 0], zero, self.jitter)

    @cached_property
    def _given_weights(self) -> Component:
        """d, given beta and u."""
        return replace(self.passing, values=self.passing.values[:, :1])

    def _terms(self, view: CrowdView) -> tuple[Floats, list[Source]]:
        """The mean of the equation above, and the independent parts of its error."""
        inputs = view.inputs(self.loudness, self.seen_variance)
        columns = self._lasting_columns
        place, first = number(*inputs[:, columns].T)
        lasting = self._between_places.site_weights(inputs[first])[place]
        distance = cdist(inputs[first][:, columns], self.places[:, columns]).min(axis=1)
        share = self.carried + (1 - self.carried) * np.exp(-distance[place, None] / self.near)
        components, swings = np.split(view.contrasts, [len(self.crowd.components) - 1], axis=1)
        design = np.column_stack([self.basis(view.covariates), share * components, swings, lasting])
        amplitude = np.exp(self.loudness(view.covariates) @ self.amplitude)
        kriged, passing_variance = self.passing.krige(inputs)
        loadings = design @ self.root - amplitude[:, None] * kriged[:, 1:]
        unseen = self.gain**2 * np.maximum(view.variance - self.seen_variance, 0)

        ones = np.ones(len(inputs))
        sources = [
            Source(Loadings(), loadings, ones, np.sum(loadings**2, axis=1)),  # beta and u
            *Broadcast(self._between_places, columns).sources(inputs)[1],
            Source(self._given_weights, inputs, ones, passing_variance).times(amplitude),
            Source(Nugget(self.nugget), inputs, ones, self.nugget * ones).times(amplitude),
            Source(self.crowd, view.points, np.sqrt(unseen / (view.variance + TINY)), unseen),
        ]
        return view.level + design @ self.weights + amplitude * kriged[:, 0], sources
