"""What follows from each reading's nearest readings of other observers."""

from dataclasses import replace

import numpy as np

from crowdfield.arrays import (
    MAD_TO_SD,
    Flags,
    Floats,
    Ints,
    chunks,
    means,
    medians,
    pairs,
)
from crowdfield.gp.rows import LeaveOut
from crowdfield.observers.crowd.local.state import ReadingState
from crowdfield.observers.interface import Observations

NEIGHBOURS = 8
_FEWEST_FOR_MEDIAN = 4  # neighbours
_SHORTEST_STAY = 6  # readings at one place, for that place to have an offset of its own
_ISOLATION = 20.0  # times the upper quartile of the distances to the nearest other observer


def with_neighbours(state: ReadingState, near: Ints) -> ReadingState:
    """Store the neighbours, (n, k), and work out `contrasts` and `isolated` from them."""
    state = replace(state, neighbours=near)
    if near.shape[1] and len(state.conditions):
        state = replace(state, contrasts=_contrasts(state, near))
    if near.shape[1] and state.data.space.place:
        state = replace(state, isolated=_isolated(state.data, near))
    return state


def simultaneous(neighbours: Ints, rows: Ints, step: Ints | None) -> Ints:
    """The neighbours of some rows, with -1 for those at another step."""
    near = neighbours[rows]
    return near if step is None else np.where(step[near] == step[rows, None], near, -1)


def median_prediction(state: ReadingState, y: Floats) -> tuple[LeaveOut, float] | None:
    """A first leave-out prediction that needs no kernel, and a typical noise variance.

    It is the median of the nearest readings, or None if many rows have too few. A kernel learned
    from uncorrected records would take each sensor's own slow error for a feature of the field.
    """
    data = state.data
    neighbours = state.neighbours
    if neighbours is None or neighbours.shape[1] < _FEWEST_FOR_MEDIAN:
        return None
    if np.mean(neighbours >= 0) <= 0.9:
        return None
    mean: Floats = np.zeros(len(y))
    if (step := state.step) is not None:  # each step's level, so that other steps can be compared
        mean = medians(step, y)[step]
        mean = medians(step, y - data.mean(y - mean)[data.observer])[step]
    local = (y - mean).astype(np.float32)
    middle = neighbours.shape[1] // 2
    for part in chunks(len(y), 2**16):
        near = np.where(neighbours[part] < 0, 0, local[neighbours[part]])
        mean[part] += np.sort(near, axis=1)[:, middle - 1 : middle + 1].mean(axis=1)
    offset = data.mean(y - mean)
    # What changes when an observer moves house is the ground's, and no step in its own error.
    station = pairs(data.observer, data.place)[0]
    stays = np.bincount(station) >= _SHORTEST_STAY
    mean += (stays * means(station, y - mean - offset[data.observer]))[station]
    scatter = data.mean((y - mean - offset[data.observer]) ** 2)
    # What is left is put down half to the reading and half to the prediction.
    noise = max(float(np.quantile(scatter, 0.3)) / 2, 1e-8)
    # A few offsets may agree by chance, so their median size is taken at an upper bound.
    size = np.quantile(np.abs(offset - np.median(offset)), min(0.5 + (2 * len(offset)) ** -0.5, 1))
    shared = np.full(len(y), (MAD_TO_SD * size) ** 2 / 2)
    return LeaveOut(mean, noise + shared, shared), noise


def _contrasts(state: ReadingState, near: Ints) -> Floats:
    """(columns, n): each reading's conditions less the mean of its neighbours'."""
    # Only neighbours at the same step compare: the truth too changes with the hour.
    alike = simultaneous(near, np.arange(len(near)), state.step) >= 0
    gaps = [np.sum((each[:, None] - each[near]) * alike, axis=1) for each in state.conditions]
    return np.array(gaps) / np.maximum(alike.sum(axis=1), 1)


def _isolated(data: Observations, near: Ints) -> Flags:
    """Whether each observer is far from all others, at eight readings spread over its record."""
    some = data.runs.first[:, None] + data.counts[:, None] * np.arange(1, 16, 2) // 16
    pair = data.site[[some, np.where(near[some, 0] < 0, some, near[some, 0])]]
    here, there = data.points[pair][..., data.space.place]
    gap = np.linalg.norm(here - there, axis=2).mean(axis=1)
    return np.asarray(gap > max(_ISOLATION * float(np.quantile(gap, 0.75)), 1.0))
