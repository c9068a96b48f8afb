"""Each reading against the leave-one-observer-out prediction, under some parameters."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import TypeVar

import numpy as np

from crowdfield.arrays import Floats
from crowdfield.gp.rows import IGNORED
from crowdfield.observers.crowd.local.state import ReadingState
from crowdfield.observers.crowd.parameters import Parameters
from crowdfield.threads import in_parallel

Answer = TypeVar("Answer")

CLIP = 25.0  # the largest squared standard score that counts in full
_LEAST_STRETCH = 0.2  # of the truth's scale, so that a bent scale stays monotone
_PIECE_ROWS = 100_000


@dataclass(frozen=True)
class Residuals:
    """y = prediction + shared effects of conditions + the faults' errors + offset + residual.

    Every array has an entry for each reading.
    """

    state: ReadingState
    parameters: Parameters

    @cached_property
    def error(self) -> Floats:
        """The reading less the prediction and the shared effects of conditions."""
        state = self.state
        error = state.latent.mean - state.loo.mean
        if len(state.conditions):
            error -= self.parameters.hyper.condition_effects @ state.conditions
        return error

    @cached_property
    def with_offset(self) -> Floats:
        """The residual plus the observer's offset."""
        return self.error - self.state.fault_errors(self.parameters.observers.coefficients)

    @cached_property
    def residual(self) -> Floats:
        return self.with_offset - self.state.each(self.parameters.intercept)

    @cached_property
    def unexplained(self) -> Floats:
        """The residual plus the part of the offset that is not the observer's own bias."""
        return self.with_offset - self.state.each(self.parameters.observers.bias)

    @property
    def raw_error(self) -> Floats:
        """The reading less the prediction, corrected only for what the observer's peers share."""
        centres = self.parameters.hyper.centres[self.parameters.peers]
        bias = centres[:, self.parameters.design.bias]
        return self.error - self.state.fault_errors(centres) - self.state.each(bias)

    @property
    def with_time_faults(self) -> Floats:
        """The residual plus the offset and the faults that follow time."""
        coefficients = self.parameters.observers.coefficients
        return self.error - self.state.fault_errors(coefficients, timeless=True)

    @cached_property
    def noise(self) -> Floats:
        """The noise variance. Up to its group's level it scales with any stated variance."""
        state = self.state
        own = self.parameters.observers.noise
        if state.data.stated is None:
            return state.each(own)
        scaled = np.minimum(own, self.parameters.group_noise)
        return state.each(scaled) * state.relative_stated + state.each(own - scaled)

    @cached_property
    def loo_variance(self) -> Floats:
        """E[gain^2] times the part of the prediction's variance that differs between readings."""
        state = self.state
        observers = self.parameters.observers
        gain = self.parameters.design.gains(observers.coefficients)
        varying = state.loo.variance - state.loo.shared
        return state.each(gain**2 + observers.gain_variance) * varying

    @cached_property
    def variance(self) -> Floats:
        """The residual's variance, before the local scale multiplies it."""
        return self.noise + self.loo_variance

    @cached_property
    def truth(self) -> Floats:
        """The prediction, on the main group's scale."""
        design = self.parameters.design
        main = self.parameters.hyper.main_centre
        truth = self.state.loo.mean + main[design.bias]
        for coefficient, column in zip(main[design.shape], self.state.columns, strict=True):
            truth += coefficient * column
        return truth

    @cached_property
    def gain(self) -> Floats:
        """The derivative of each reading in `truth`: its own slope over the main group's."""
        state = self.state
        design = self.parameters.design
        main = self.parameters.hyper.main_centre
        coefficients = self.parameters.observers.coefficients
        own = np.ones(len(state.data.y))
        stretch = np.ones(len(own))
        for fault, span in design:
            if fault.follows_truth:
                slopes = fault.slopes(state.loo.mean)
                stretch += main[span] @ slopes
                for slope, values in zip(slopes, coefficients.T[span], strict=True):
                    own += slope * state.each(values)
        stretch = np.maximum(np.abs(stretch), _LEAST_STRETCH)
        return own / np.copysign(stretch, design.gains(main))

    @cached_property
    def row_variance(self) -> Floats:
        """The noise variance with which each reading enters the field.

            (variance + that of rounding) / belief - loo_variance + Var[gain] lever^2

        The lever is the prediction, by which an error in the gain is multiplied. The sum is then
        scaled up where several readings share one error.
        """
        state = self.state
        observers = self.parameters.observers
        variance = (self.variance + state.latent.added_variance) / state.weights.belief
        variance -= self.loo_variance
        lever = state.loo.mean
        if state.data.space.place:  # there a record's mean error is solved for, as its bias
            lever = lever - state.each(state.data.mean(lever))
        variance += state.each(observers.gain_variance) * lever**2
        # Where a snapshot is rough, the kernel understates the field's variance. Less noise has the
        # same effect on the estimate, and the root gives half of the roughness to the field.
        if state.spec.short_records:
            variance /= np.sqrt(np.maximum(state.amplitude, 1))
        variance *= state.each(observers.source_size) * state.redundancy
        left_out = state.stuck | state.each(observers.dropped)
        return np.where(left_out, IGNORED, np.minimum(variance, IGNORED))


def piecewise(
    work: Callable[[Residuals], Answer], state: ReadingState, parameters: Parameters
) -> list[Answer]:
    """`work` on a few successive observers at a time, so that arrays stay in the cache."""
    starts = np.unique(state.data.observer[::_PIECE_ROWS]).tolist()
    if len(starts) == 1:
        return [work(Residuals(state, parameters))]
    pieces = list(pairwise([*starts, state.data.observers]))

    def on(which: slice) -> Answer:
        start, stop = pieces[which.start]
        return work(Residuals(state.of(slice(start, stop)), parameters.of(np.arange(start, stop))))

    return in_parallel(on, len(pieces), 1)
