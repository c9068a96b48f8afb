"""The posterior for a long series: each stretch of time has an exact process of its own."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from crowdfield.arrays import Floats, Ints
from crowdfield.gp.covariance import Kernel
from crowdfield.gp.parts.dense import ExactProcess
from crowdfield.gp.posterior import Component, Weights


def windows(times: Floats, size: int, margin: Ints) -> list[tuple[Ints, Ints]]:
    """Runs of `size` sites in order of time. Each comes alone, and then followed by its margins.

    `margin` says how many sites before the run's first, and after its last, each further one lies.
    """
    order = np.argsort(times, kind="stable")
    found: list[tuple[Ints, Ints]] = []
    for start in range(0, len(order), size):
        run = order[start : start + size]
        around = np.r_[start - margin, start + size - 1 + margin]
        found.append((run, np.r_[run, order[around[(around >= 0) & (around < len(order))]]]))
    return found


@dataclass(frozen=True)
class WindowedProcess(Component):
    """A point is answered by the window whose run is nearest in time. Windows err independently."""

    kernel: Kernel
    points: Floats  # (m, d)
    noise: Floats  # (m,)
    values: Floats  # as in `ExactProcess`
    jitter: float
    time: int  # the column
    size: int  # this and the next are as in `windows`
    margin: Ints

    def predict(self, points: Floats) -> tuple[Floats, Floats]:
        found, variance = self.krige(points)
        return found[:, 0], variance + np.sum(found[:, 1:] ** 2, axis=1)

    def krige(self, points: Floats) -> tuple[Floats, Floats]:
        """The prediction from each column of the values, (n, 1 + p), and the kriging variance."""
        found = np.empty((len(points), self.values.shape[1]))
        variance = np.empty(len(points))
        for rows, process in self._answering(points):
            found[rows], variance[rows] = process.krige(points[rows])
        return found, variance

    def covariance(self, points: Floats, weights: Weights) -> Floats:
        parts = (
            each.covariance(points[rows], weights[:, rows])
            for rows, each in self._answering(points)
        )
        return sum(parts, np.zeros((weights.shape[0], weights.shape[0])))

    def residuals(self, points: Floats, count: int, rng: np.random.Generator) -> Floats:
        draws = np.empty((len(points), count))
        for rows, process in self._answering(points):
            draws[rows] = process.residuals(points[rows], count, rng)
        return draws

    @cached_property
    def _windows(self) -> tuple[Floats, list[ExactProcess]]:
        """The times that part the windows, and their processes."""
        times = self.points[:, self.time]
        ordered = np.sort(times)
        edges = (ordered[self.size - 1 : -1 : self.size] + ordered[self.size :: self.size]) / 2
        return edges, [
            ExactProcess(self.kernel, self.points[at], self.noise[at], self.values[at], self.jitter)
            for _, at in windows(times, self.size, self.margin)
        ]

    def _answering(self, points: Floats) -> Iterator[tuple[Ints, ExactProcess]]:
        edges, processes = self._windows
        window = np.searchsorted(edges, points[:, self.time])
        order = np.argsort(window, kind="stable")
        for rows in np.split(order, np.flatnonzero(np.diff(window[order])) + 1):
            if len(rows):
                yield rows, processes[window[rows[0]]]
