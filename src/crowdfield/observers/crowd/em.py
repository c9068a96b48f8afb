"""The crowd model's EM algorithm, as a schedule of stages. The schedule is at the end.

An iteration solves the field for the corrected readings, and predicts each reading from the other
observers. A local step then renews the readings' state and sums it up, and a global step learns the
parameters from those sums. Only sums, kernels and parameters pass between the two, so the same
stages serve one tile and many.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np

from crowdfield.arrays import Floats
from crowdfield.gp.covariance import Kernel
from crowdfield.observers.crowd import tile
from crowdfield.observers.crowd.local.amplitude import estimate_amplitude
from crowdfield.observers.crowd.local.local_events import (
    detect_lasting_events,
    detect_passing_events,
)
from crowdfield.observers.crowd.local.stages import evaluate_columns, flag_stuck, search_shifts
from crowdfield.observers.crowd.local.statistics import Statistics
from crowdfield.observers.crowd.parameters import Parameters
from crowdfield.observers.crowd.population import rings
from crowdfield.observers.crowd.population.global_step import global_step
from crowdfield.observers.crowd.population.m_step import learn_condition_effects
from crowdfield.observers.crowd.specification import Specification
from crowdfield.observers.crowd.tile import Arguments, FieldUpdate, LocalStage, Tiles


@dataclass(frozen=True)
class GlobalState:
    """All that is known outside the tiles. Each stage takes one and returns another."""

    spec: Specification
    parameters: Parameters
    learns: bool = True  # False in an update, which keeps the earlier kernel
    kernel: Kernel = field(default_factory=lambda: Kernel(()))
    condition_effects: Floats | None = None  # with which the field is to be solved next
    change: float = np.inf  # in the leave-out prediction, at the last solve of the field

    def arguments(self, tiles: Tiles, *more: Any) -> Arguments:
        """For each tile: the parameters of its own observers, and then `more`."""
        return [(self.parameters.of(members), *more) for members in tiles.members]


Stage: TypeAlias = Callable[[Tiles, GlobalState], GlobalState]
Schedule: TypeAlias = tuple[tuple[Stage, ...], ...]  # the stages of each iteration

# EM stops once `GlobalState.change` is below `SETTLED`, within these numbers of iterations.
SETTLED = 0.05
FEWEST_ITERATIONS, MOST_ITERATIONS = 4, 7
FLICKER = 0.3  # verdicts near a threshold can keep up this much change, which is no cause to warn
_DAMPING = 0.4


def run(stages: Sequence[Stage], tiles: Tiles, state: GlobalState) -> GlobalState:
    for stage in stages:
        state = stage(tiles, state)
    return state


def initialise(tiles: Tiles, state: GlobalState) -> GlobalState:
    """Make the first leave-out prediction, and scale the first guess of the noise to it."""
    update = _pooled(tiles.update(tile.first_prediction, state.arguments(tiles)))
    observers = state.parameters.observers
    hyper = state.parameters.hyper
    noise = observers.noise + (update.noise_scale - 1) * observers.noise.min()
    if state.spec.typical_stated is None:
        hyper = replace(hyper, noise=hyper.noise * update.noise_scale)
    parameters = Parameters(replace(observers, noise=noise), hyper)
    return replace(state, parameters=parameters, kernel=update.kernel)


@dataclass(frozen=True, kw_only=True)
class SolveField:
    """Learn the kernel, and renew the leave-out prediction."""

    learn: bool = True
    choose_form: bool = False
    find_neighbours: bool = False
    damping: float = 0.0

    def __call__(self, tiles: Tiles, state: GlobalState) -> GlobalState:
        if state.condition_effects is not None:
            hyper = replace(state.parameters.hyper, condition_effects=state.condition_effects)
            state = replace(state, parameters=replace(state.parameters, hyper=hyper))
        kernel = state.kernel
        choose_form = self.choose_form
        learn = self.learn and state.learns
        if choose_form and len(tiles.members) > 1:  # the first tile chooses for all
            first = state.arguments(tiles, kernel, True, True, False)[:1]
            kernel = tiles.update(tile.solve_field, first)[0].kernel
            choose_form = False
        arguments = state.arguments(
            tiles, kernel, learn, choose_form, self.find_neighbours, self.damping
        )
        update = _pooled(tiles.update(tile.solve_field, arguments))
        return replace(state, kernel=update.kernel, change=update.change)


def recentre(tiles: Tiles, state: GlobalState) -> GlobalState:
    """Restate the observers' coefficients against the main group's, which set the field's scale."""
    return replace(state, parameters=state.parameters.recentred())


class Refit:
    """A local step through some stages, and then a global step. `robust` reweighs outliers."""

    def __init__(self, *stages: LocalStage, robust: bool = True) -> None:
        self.stages = stages
        self.robust = robust

    def __call__(self, tiles: Tiles, state: GlobalState) -> GlobalState:
        parts = tiles.update(tile.update_readings, state.arguments(tiles, self.stages, self.robust))
        statistics = Statistics.added(parts, tiles.members)
        parameters = global_step(statistics, state.parameters, state.spec)
        effects = learn_condition_effects(statistics, parameters.hyper.condition_effects)
        return replace(state, parameters=parameters, condition_effects=effects)


def find_local_rings(tiles: Tiles, state: GlobalState) -> GlobalState:
    found = tiles.query(rings.local_rings, state.arguments(tiles))
    return replace(state, parameters=rings.with_rings(state.parameters, found, tiles.members))


def find_moving_rings(tiles: Tiles, state: GlobalState) -> GlobalState:
    found = tiles.query(rings.moving_rings, state.arguments(tiles))
    return replace(state, parameters=rings.with_rings(state.parameters, found, tiles.members))


def recruit_to_rings(tiles: Tiles, state: GlobalState) -> GlobalState:
    if not state.parameters.observers.colludes.any():
        return state
    found = tiles.query(rings.recruits, state.arguments(tiles))
    return replace(state, parameters=rings.with_recruits(state.parameters, found, tiles.members))


def _pooled(updates: list[FieldUpdate]) -> FieldUpdate:
    """The tiles' average, weighted by their rows. They share the kernel's form."""
    kernels, noise_scales, changes, rows = zip(*updates, strict=True)
    kernel = kernels[0]
    if len(kernels) > 1:
        kernel = kernel.with_parameters(np.average([each.parameters for each in kernels], 0, rows))
    noise_scale = float(np.exp(np.average(np.log(noise_scales), weights=rows)))
    return FieldUpdate(kernel, noise_scale, float(np.average(changes, weights=rows)), sum(rows))


# These local stages must follow every new leave-out prediction.
_RENEW = (flag_stuck, evaluate_columns, estimate_amplitude)
_FIT_OBSERVERS = (recentre, Refit(detect_passing_events, *_RENEW, search_shifts))

# The last iteration is repeated until the prediction has settled.
SCHEDULE: Schedule = (
    (
        find_local_rings,
        initialise,
        recentre,
        Refit(*_RENEW, robust=False),  # an outlier needs its observer's noise to be known
        Refit(),
        Refit(search_shifts),
    ),
    (SolveField(find_neighbours=True), *_FIT_OBSERVERS, find_moving_rings),
    (SolveField(), *_FIT_OBSERVERS),
    # The faults are known by now, and no longer mislead the choice of the kernel's form.
    (SolveField(choose_form=True, find_neighbours=True), *_FIT_OBSERVERS),
    # Undamped, two sensors side by side would swap their corrections for ever.
    (SolveField(learn=False, damping=_DAMPING), *_FIT_OBSERVERS),
)
# These run once, after EM has ended, since they need a field that has settled.
CLOSING = (
    recruit_to_rings,
    Refit(detect_lasting_events, *_RENEW, search_shifts),
    Refit(),  # so that the witnesses, and records with a new episode, are judged without those
)
