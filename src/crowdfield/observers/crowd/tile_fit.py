"""The last local step: a tile's posterior, and what became of each of its readings."""

from dataclasses import replace

import numpy as np

from crowdfield.arrays import Z95, Floats, means
from crowdfield.gp.covariance import Kernel
from crowdfield.gp.parts.interpolants import LocalScale
from crowdfield.gp.posterior import Posterior
from crowdfield.gp.rows import IGNORED, LeaveOut, Rows
from crowdfield.observers.crowd.episodes import episodes
from crowdfield.observers.crowd.local import ground
from crowdfield.observers.crowd.local.linear_problem import corrected_rows
from crowdfield.observers.crowd.local.local_events import surprises, with_events
from crowdfield.observers.crowd.local.own_places import with_own_places
from crowdfield.observers.crowd.local.residuals import Residuals
from crowdfield.observers.crowd.parameters import Parameters
from crowdfield.observers.crowd.tile import Tile
from crowdfield.observers.evidence import FaultEvidence
from crowdfield.observers.interface import Coverage, FieldFit, Observations

_SITES_PER_PARAMETER = 3.5  # set so that simulated snapshots of 40 sensors are covered
_LEAST_GAIN = 0.05  # below this, a reading cannot be turned back into a truth


def conclude_tile(
    tile: Tile, parameters: Parameters, evidence: FaultEvidence, kernel: Kernel
) -> FieldFit:
    state = tile.state
    field = tile.field.with_kernel(kernel)
    residuals = Residuals(state, parameters)
    scatter = ground.scatter(residuals, evidence.main == "ok")
    inflation = _inflation(state.data, kernel)
    coverage = _coverage(residuals, evidence, scatter)
    loo = _leave_out(residuals, scatter, inflation)
    corrected, weight, variance = _as_readings_of_truth(residuals)
    faults = episodes(residuals, evidence)
    del residuals  # it caches many arrays, and the posterior needs the room
    rows = corrected_rows(state, parameters)
    posterior = _posterior(Tile(state, field), rows, scatter, inflation)
    return FieldFit(
        posterior=with_own_places(Residuals(state, parameters), evidence.main, posterior),
        kernel=field.kernel,
        method=field.method,
        loo=loo,
        corrected=corrected,
        weight=weight,
        variance=variance,
        witnessed=None if state.witnessed is None else ~np.isnan(state.witnessed),
        surprises=surprises(state),
        episodes=faults,
        coverage=coverage,
    )


def _inflation(data: Observations, kernel: Kernel) -> float:
    """A factor on variances, for the error in a kernel that was learned from the same places.

    It is 1 + _SITES_PER_PARAMETER p / places, for p uncertain parameters. In time each place shows
    the kernel's shape again and again, so only its scale is uncertain, and p is 1.
    """
    parameters = 1 if data.space.time and data.space.lasting else len(kernel.parameters) + 1
    places = data.place.max() + 1 if data.space.lasting else len(data.points)
    return float(1 + _SITES_PER_PARAMETER * parameters / places)


def _posterior(tile: Tile, rows: Rows, scatter: ground.Scatter, inflation: float) -> Posterior:
    state, field = tile
    data = state.data
    posterior = with_events(state, replace(field.condition(rows).posterior, inflation=inflation))
    if np.ptp(state.amplitude):
        factor = means(data.site, scatter.local_scale(state.local_scale * state.weights.roughness))
        scale = LocalScale(data.points, field.kernel.metric(data.space.width), factor)
        posterior = replace(posterior, local_scale=scale)
    return scatter.added_to(posterior, data.space)


def _leave_out(residuals: Residuals, scatter: ground.Scatter, inflation: float) -> LeaveOut:
    """The leave-out prediction, as wide as `predict` would give it."""
    state = residuals.state
    variance = (state.loo.variance + scatter.unresolved) * inflation
    variance *= scatter.local_scale(state.local_scale)
    return LeaveOut(residuals.truth, variance, state.loo.shared)


def _as_readings_of_truth(residuals: Residuals) -> tuple[Floats, Floats, Floats]:
    """Each reading's corrected value, its weight, and the corrected value's variance."""
    state = residuals.state
    parameters = residuals.parameters
    gain = residuals.gain
    usable = (residuals.row_variance < IGNORED) & (np.abs(gain) > _LEAST_GAIN)
    corrected = residuals.truth + residuals.unexplained / np.where(usable, gain, 1)
    # A lone reading's bias is unknown, and so is part of its noise.
    lone_bias = np.where(state.data.records.length > 1, 0, parameters.observers.prior_variance)
    sound = state.each(parameters.sound_noise) * state.relative_stated
    sound += state.latent.added_variance  # a coarse reading is no less sound
    weight = gain**2 * sound / (residuals.row_variance + state.each(lone_bias))
    own_variance = residuals.row_variance * np.maximum(state.local_scale, 1)
    own_variance += state.each(parameters.observers.bias_variance)
    return (
        np.where(usable, corrected, np.nan),
        np.minimum(weight, 1) * usable,
        own_variance / np.where(usable, gain, 1) ** 2,
    )


def _coverage(residuals: Residuals, evidence: FaultEvidence, scatter: ground.Scatter) -> Coverage:
    """How many sound readings lie within the interval that `predict` would give without them.

    An error that is known to be the observer's own is added to the interval, and no other. The
    inflation is left out, because these readings taught the kernel, and so lack its error.
    """
    state = residuals.state
    # Remote observers count too. A short record is ok only if it was covered, so it is no test.
    sound = np.isin(evidence.main, ("ok", "unchecked")) & (state.data.records.length > 2)
    checked = state.counted(state.each(sound))
    error = residuals.unexplained
    own = residuals.noise
    if state.data.space.place:
        error = residuals.raw_error
        own = scatter.own * state.relative_stated
    variance = state.loo.variance + scatter.unresolved + own
    variance *= scatter.local_scale(state.local_scale)
    covered = checked & (error**2 <= Z95**2 * variance)
    return Coverage(int(covered.sum()), int(checked.sum()))
