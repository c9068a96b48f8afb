"""The solver for a long series with few sites at a time: exact within windows of time."""

import numpy as np

from crowdfield.arrays import Floats, Ints, evenly, spaced
from crowdfield.gp.covariance import Kernel
from crowdfield.gp.parts.dense import Cholesky
from crowdfield.gp.parts.windows import WindowedProcess, windows
from crowdfield.gp.rows import JITTER
from crowdfield.gp.solvers.exact import Exact
from crowdfield.gp.solvers.solver import Score, Solver

_SIZE = 80  # sites in a run
MOST_AT_A_TIME = 20  # sites, so that a run and each of its margins hold several steps
# The nearest sites on either side, and then ever sparser ones, which show the slow changes.
_MARGIN = np.r_[1:MOST_AT_A_TIME, MOST_AT_A_TIME * 1.5 ** np.arange(12)].astype(int)


class _Factors:
    """(K + D)^-1 as B'B, where B whitens each run given the earlier sites of its window."""

    def __init__(self, solver: "Windows", kernel: Kernel, noise: Floats) -> None:
        self.parts = []
        for run, window in solver.windows:
            earlier = solver.rank[window] < solver.rank[run[0]]
            at = np.r_[window[earlier], run]
            points = solver.points[at]
            self.parts.append(
                (at, earlier.sum(), Cholesky(kernel(points, points), noise[at], JITTER))
            )

    def solve(self, values: Floats) -> Floats:
        solved = np.zeros(values.shape)
        for at, earlier, factor in self.parts:
            white = factor.whiten(values[at])
            white[:earlier] = 0
            solved[at] += factor.whiten(white, transposed=True)
        return solved


class Windows(Solver):
    name = "windows"

    def __init__(self, points: Floats, site: Ints, time: int, scored: int) -> None:
        """The kernel is learned from `scored` runs."""
        super().__init__(points, site)
        self.time = time
        self.rank = np.argsort(np.argsort(points[:, time], kind="stable"))
        self.size = _SIZE if len(points) > 2 * _SIZE else len(points)
        self.windows = windows(points[:, time], self.size, _MARGIN)
        sets = [self.windows[k][0] for k in evenly(len(self.windows), scored)]
        sets += [spaced(len(points), _SIZE)] * (len(sets) > 1)
        self.scored = [Exact(points[at], at) for at in sets]

    def factorise(self, kernel: Kernel, noise: Floats) -> _Factors:
        return _Factors(self, kernel, noise)

    def score(self, kernel: Kernel, noise: Floats, values: Floats, sample: bool = False) -> Score:
        """A composite likelihood: of some runs, and of sites spread over the whole series."""
        value, gradient, slope = 0.0, np.zeros(len(kernel.parameters)), np.zeros(len(noise))
        for exact in self.scored:
            at = exact.site
            score = exact.score(kernel, noise[at], values[at])
            value += score.value
            gradient += score.kernel
            slope[at] += score.noise
        return Score(value, gradient, slope, sum(len(exact.site) for exact in self.scored))

    def process(self, kernel: Kernel, noise: Floats, values: Floats) -> WindowedProcess:
        return WindowedProcess(
            kernel, self.points, noise, values, JITTER, self.time, self.size, _MARGIN
        )
