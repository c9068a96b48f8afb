"""A tile is some readings with their field. One machine has one tile, and a cluster has many.

The local steps here take a tile, and return another with their answer.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np

from crowdfield.arrays import Ints
from crowdfield.gp.covariance import Kernel
from crowdfield.gp.field import Field, FieldSolution
from crowdfield.observers.crowd.local.censoring import impute
from crowdfield.observers.crowd.local.linear_problem import corrected_rows
from crowdfield.observers.crowd.local.neighbours import (
    NEIGHBOURS,
    median_prediction,
    with_neighbours,
)
from crowdfield.observers.crowd.local.residuals import Answer
from crowdfield.observers.crowd.local.state import ReadingState
from crowdfield.observers.crowd.local.statistics import Statistics, sufficient_statistics
from crowdfield.observers.crowd.parameters import Parameters
from crowdfield.observers.interface import FieldFit

LocalStage: TypeAlias = Callable[[ReadingState, Parameters], ReadingState]
Arguments: TypeAlias = Sequence[tuple[Any, ...]]


class Tile(NamedTuple):
    state: ReadingState
    field: Field


class FieldUpdate(NamedTuple):
    """What came of solving a tile's field."""

    kernel: Kernel
    noise_scale: float  # what the noise variances should be multiplied by
    change: float  # the mean change in the leave-out prediction, in sds of a sound error
    rows: int


class Tiles(Protocol):
    """Tiles, wherever they are held. The first is typical of all.

    A step runs on as many tiles as there are tuples of arguments, starting with the first.
    """

    @property
    def members(self) -> Sequence[Ints]:
        """Each tile's observers, by their position in the whole crowd."""
        ...

    def update(
        self, step: Callable[..., tuple[Tile, Answer]], arguments: Arguments
    ) -> list[Answer]:
        """Call `step(tile, ...)`, and keep the tile that it returns."""
        ...

    def query(self, step: Callable[..., Answer], arguments: Arguments) -> list[Answer]:
        """Call `step(tile.state, ...)`, and change nothing."""
        ...

    def conclude(self, step: Callable[..., FieldFit], arguments: Arguments) -> FieldFit:
        """Call `step(tile, ...)` as the last step of all, and join the answers."""
        ...


class OneTile:
    """`Tiles` for readings that are all in this process."""

    def __init__(self, tile: Tile) -> None:
        self.tile = tile
        self.members = [np.arange(tile.state.data.observers)]

    def update(
        self, step: Callable[..., tuple[Tile, Answer]], arguments: Arguments
    ) -> list[Answer]:
        self.tile, answer = step(self.tile, *arguments[0])
        return [answer]

    def query(self, step: Callable[..., Answer], arguments: Arguments) -> list[Answer]:
        return [step(self.tile.state, *arguments[0])]

    def conclude(self, step: Callable[..., FieldFit], arguments: Arguments) -> FieldFit:
        return step(self.tile, *arguments[0])


def first_prediction(tile: Tile, parameters: Parameters) -> tuple[Tile, FieldUpdate]:
    """The leave-out prediction before any observer is known.

    It is the neighbours' median where there are enough of them. Otherwise it is from the field,
    with every observer taken as sound.
    """
    data = tile.state.data
    if data.space.place and not tile.state.spec.short_records:
        state = _find_neighbours(tile, parameters).state
        y = state.latent.mean - state.each(parameters.observers.prior_bias)
        if (median := median_prediction(state, y)) is not None:
            loo, noise = median
            noise_scale = noise / float(parameters.observers.noise.min())
            update = FieldUpdate(tile.field.kernel, noise_scale, np.inf, len(y))
            return Tile(replace(state, loo=loo), tile.field), update
    learned = tile.field.learn(corrected_rows(tile.state, parameters))
    tile = _find_neighbours(_solved(tile, learned.condition()), parameters)
    return tile, FieldUpdate(tile.field.kernel, learned.noise_scale, np.inf, len(data.y))


def solve_field(
    tile: Tile,
    parameters: Parameters,
    kernel: Kernel,
    learn: bool,
    choose_form: bool,
    find_neighbours: bool,
    damping: float = 0.0,
) -> tuple[Tile, FieldUpdate]:
    """Learn on from `kernel` with the corrected readings, and renew the leave-out prediction.

    `damping` is the share of the earlier prediction that is kept.
    """
    state = tile.state
    field = tile.field.with_kernel(kernel)
    rows = corrected_rows(state, parameters)
    if learn:
        scale_noise = state.data.stated is None and not state.data.space.rated
        tile = _solved(
            tile, field.learn(rows, choose_form=choose_form, scale_noise=scale_noise).condition()
        )
    else:
        tile = _solved(tile, field.condition(rows))
    if find_neighbours:
        tile = _find_neighbours(tile, parameters)
    loo = tile.state.loo
    if damping:
        loo = replace(loo, mean=loo.mean + damping * (state.loo.mean - loo.mean))
        tile = Tile(replace(tile.state, loo=loo), tile.field)
    moved = np.abs(loo.mean - state.loo.mean) / np.sqrt(loo.variance + parameters.hyper.main_noise)
    change = float(np.mean(moved))
    return tile, FieldUpdate(tile.field.kernel, 1.0, change, len(moved))


def update_readings(
    tile: Tile, parameters: Parameters, stages: Sequence[LocalStage], robust: bool
) -> tuple[Tile, Statistics]:
    """Take the readings' state through some stages, and sum it up for the global step."""
    state = tile.state
    for stage in (*stages, impute):
        state = stage(state, parameters)
    state, statistics = sufficient_statistics(state, parameters, robust)
    return Tile(state, tile.field), statistics


def _solved(tile: Tile, solution: FieldSolution) -> Tile:
    return Tile(replace(tile.state, loo=solution.leave_out()), solution.next_field())


def _find_neighbours(tile: Tile, parameters: Parameters) -> Tile:
    """Find each reading's nearest readings of other observers, by the kernel's own metric."""
    if tile.state.spec.rated:
        return tile
    near = tile.field.neighbours(tile.state.each(parameters.observers.source), NEIGHBOURS)
    return Tile(with_neighbours(tile.state, near), tile.field)
