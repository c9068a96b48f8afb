"""The state of a tile's readings. Each local stage takes one and returns another."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from crowdfield.arrays import Flags, Floats, Ints, median_polish
from crowdfield.gp.rows import LeaveOut
from crowdfield.observers.crowd.local.latent import Latent
from crowdfield.observers.crowd.specification import Specification
from crowdfield.observers.faults import outliers
from crowdfield.observers.faults.condition import shared_columns
from crowdfield.observers.interface import Observations

AMPLITUDE_FLOOR = 0.02  # added to the amplitude, whose average is one, to keep it above zero
_MOST_ERROR = 2.0  # an error counts for at most this multiple of its `departure`


@dataclass(frozen=True)
class ReadingState:
    """Arrays have an entry for each of n readings, on their last axis. None is ever written to."""

    # These stay as they are.
    data: Observations
    spec: Specification
    step: Ints | None  # the rank of each reading's time step
    relative_stated: Floats  # its stated variance over the typical one; 1 if none is stated
    conditions: Floats  # the columns of the error that the whole crowd shares
    departure: Floats  # its absolute residual from a median polish by step and observer

    # Each of these is renewed by the module that is named.
    loo: LeaveOut  # the leave-one-observer-out prediction of the truth: `tile`, `events`
    columns: tuple[Floats, ...]  # the K columns of the design: `local_stages`
    latent: Latent  # the value behind a rounded or censored reading: `censoring`
    redundancy: Floats  # a factor on its variance, for others with the same error: `kinship`
    worth: Floats | None  # the share of an independent rating that a repeat counts as: `kinship`
    stuck: Flags  # `local_stages`
    weights: outliers.Weights  # which are low for an outlier: `statistics`
    neighbours: Ints | None  # (n, k), the nearest readings of other observers: `neighbours`
    contrasts: Floats  # `conditions` less the neighbours': `neighbours`
    isolated: Flags  # for each observer, whether all others are far away: `neighbours`
    amplitude: Floats  # the local scale, a factor on the variance of errors: `amplitude`
    witnessed: Floats | None  # the truth as a witness of an event saw it, or NaN: `local_events`
    surprises: tuple[pd.DataFrame, ...]  # the passing ones, and then the lasting: `local_events`

    @classmethod
    def initial(cls, data: Observations, spec: Specification) -> "ReadingState":
        zeros = np.zeros(len(data.y))
        ones = np.ones(len(data.y))
        step = None
        departure = np.full(len(data.y), np.inf)
        if data.space.time:
            step = pd.factorize(data.points[:, data.space.time[0]], sort=True)[0][data.site]
            departure = np.abs(median_polish(data.y, step, data.observer)[0])
        relative_stated: Floats = ones
        if data.stated is not None and spec.typical_stated is not None:
            relative_stated = data.stated / spec.typical_stated
        conditions = shared_columns(spec.design.faults, data.conditions)
        return cls(
            data=data,
            spec=spec,
            step=step,
            relative_stated=relative_stated,
            conditions=conditions,
            departure=departure,
            loo=LeaveOut(zeros, ones, zeros),
            columns=(zeros,) * spec.design.bias,
            latent=Latent.initial(data),
            redundancy=ones,
            worth=None,
            stuck=np.zeros(len(data.y), bool),
            weights=outliers.Weights(ones, ones, ones),
            neighbours=None,
            contrasts=np.zeros_like(conditions),
            isolated=np.zeros(data.observers, bool),
            amplitude=ones,
            witnessed=None,
            surprises=(),
        )

    def of(self, observers: slice) -> "ReadingState":
        """The part of some successive observers, without what links them to the others."""
        rows = self.data.rows_of(observers)
        loo = self.loo
        return replace(
            self,
            data=self.data.of(observers),
            step=None,
            relative_stated=self.relative_stated[rows],
            conditions=self.conditions[:, rows],
            departure=self.departure[rows],
            loo=LeaveOut(loo.mean[rows], loo.variance[rows], loo.shared[rows]),
            columns=tuple(column[rows] for column in self.columns),
            latent=self.latent.of(rows),
            redundancy=self.redundancy[rows],
            worth=None if self.worth is None else self.worth[rows],
            stuck=self.stuck[rows],
            weights=outliers.Weights(*(each[rows] for each in self.weights)),
            neighbours=None,
            contrasts=self.contrasts[:, rows],
            isolated=self.isolated[observers],
            amplitude=self.amplitude[rows],
            witnessed=None if self.witnessed is None else self.witnessed[rows],
            surprises=(),
        )

    @property
    def weight(self) -> Floats:
        """Each reading's expected precision, where an ordinary one has 1."""
        return self.weights.precision

    @property
    def local_scale(self) -> Floats:
        """The amplitude with its floor, or ones where it does not vary."""
        return self.amplitude + AMPLITUDE_FLOOR * bool(np.ptp(self.amplitude))

    @property
    def episodes(self) -> list[Floats]:
        """The columns of the searched faults."""
        return [self.columns[index] for index in self.spec.design.searched]

    @property
    def outlier(self) -> Flags:
        """The readings that are hardly believed, and that no other fault explains."""
        found = (self.weights.belief < outliers.SPIKE) & ~self.stuck
        for column in self.episodes:
            found &= column == 0
        return found

    def clipped_by_medians(self, error: Floats) -> Floats:
        """The errors, clipped to a multiple of each reading's residual from the median polish.

        A wild reading that is believed drags the predictions of its neighbours, whose errors would
        then seem to bear it out. Medians are not dragged.
        """
        return np.clip(error, -_MOST_ERROR * self.departure, _MOST_ERROR * self.departure)

    def each(self, values: NDArray[Any]) -> NDArray[Any]:
        """An observer's value for each of its readings."""
        return self.data.runs.each(values)

    def counted(self, values: NDArray[Any]) -> NDArray[Any]:
        """Zero in the rows that overlap with another tile, which counts them."""
        return values if self.data.counted is None else values * self.data.counted

    def by_worth(self, values: NDArray[Any]) -> NDArray[Any]:
        """`counted`, with a rater's repeated ratings weighted down to their effective number."""
        return self.counted(values if self.worth is None else values * self.worth)

    def total(self, values: Floats | Flags) -> Floats:
        """The sum over each observer's counted readings."""
        return self.data.runs.total(self.by_worth(values))

    def fault_errors(self, coefficients: Floats, timeless: bool = False) -> Floats:
        """What the design's columns add to each reading, given each observer's coefficients.

        With `timeless`, the faults that follow time are left out.
        """
        total = np.zeros(len(self.data.y))
        for fault, span in self.spec.design:
            if not (timeless and fault.follows_time):
                for column, values in zip(self.columns[span], coefficients.T[span], strict=True):
                    total += column * self.each(values)
        return total
