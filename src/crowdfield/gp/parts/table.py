"""The posterior for readings that form a table of T steps by S stations.

The kernel is separable, k(x, x') exp(-|t - t'| / length), so space is factorised once for all
steps. With K for k at the stations, D for each station's usual noise, and P = (K + D)^-1, a step
whose cells b have the further noise E has, by Woodbury's identity,

    P_t = P - P_.b (P_bb + E^-1)^-1 P_b.

A gap is a cell with infinite noise. Where those outnumber the readings, P_t is found directly.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from crowdfield.arrays import TINY, Flags, Floats, Ints, chunks, number, sums
from crowdfield.gp import numerics
from crowdfield.gp.covariance import Kernel
from crowdfield.gp.parts.dense import Cholesky, semidefinite_root
from crowdfield.gp.posterior import Component, Weights

_CELLS_AT_ONCE = 2**19


class Inverses(NamedTuple):
    """One small inverse for each of B steps, over k cells. Spare cells have zeros."""

    direct: bool  # the cells are the readings, and the inverse is P_t itself
    steps: Ints  # (B,)
    cells: Ints  # (B, k), stations
    inverse: Floats  # (B, k, k)


class StepFactors:
    """P_t for every step. `noise` is (T, S), and every station has a reading."""

    def __init__(self, prior: Floats, noise: Floats) -> None:
        self.prior = prior
        self.noise = noise
        self.usual = usual_noise(noise)
        self.precision = Cholesky(prior.copy(), self.usual, 0.0).inverse()
        further = noise - self.usual
        self.further = further * (further * np.diag(self.precision) > numerics.SLIGHT_NOISE)

    def modes(self) -> tuple[Floats, Floats]:
        """l and V, where V' K V = diag(l) and V' D V = I. In a full table they are independent."""
        sd = np.sqrt(self.usual)
        eigenvalues, vectors = linalg.eigh(self.prior / np.outer(sd, sd))
        return np.maximum(eigenvalues, 0), vectors / sd[:, None]

    def __iter__(self) -> Iterator[Inverses]:
        seen = np.isfinite(self.noise)
        unusual = self.further > 0
        direct = seen.sum(axis=1) < unusual.sum(axis=1)
        steps = np.flatnonzero(unusual.any(axis=1) & ~direct)
        with np.errstate(divide="ignore"):
            looseness = 1 / self.further
        for batch in _inverses(self.precision, looseness, unusual, steps):
            yield Inverses(False, *batch)
        for batch in _inverses(self.prior, self.usual + self.further, seen, np.flatnonzero(direct)):
            yield Inverses(True, *batch)


def usual_noise(noise: Floats) -> Floats:
    """D: the lower quartile of each station's."""
    count = np.isfinite(noise).sum(axis=0)
    return np.sort(noise, axis=0)[count // 4, np.arange(len(count))]


def _inverses(
    matrix: Floats, diagonal: Floats, chosen: Flags, steps: Ints
) -> Iterator[tuple[Ints, Ints, Floats]]:
    """The inverse of `matrix` + diag(`diagonal`) on each step's chosen cells, in batches."""
    counts = chosen.sum(axis=1)
    order = steps[np.argsort(-counts[steps], kind="stable")]
    while len(order):
        size = max(int(counts[order[0]]), 1)
        alike = np.count_nonzero(counts[order] ** 2 >= size**2 // 2)
        most = min(int(alike), _CELLS_AT_ONCE // (size * len(matrix)) + 1)
        steps, order = order[:most], order[most:]
        cells = np.argsort(~chosen[steps], axis=1, kind="stable")[:, :size]
        used = np.arange(size) < counts[steps, None]
        both = used[:, :, None] & used[:, None]
        small = matrix[cells[:, :, None], cells[:, None]] * both
        np.einsum("bii->bi", small)[:] += np.where(used, diagonal[steps[:, None], cells], 1)
        yield steps, cells, np.linalg.inv(small) * both


class _Memory(NamedTuple):
    """What time does in a full table. For each matrix M, |k(x, stations) M|^2 is a variance."""

    gains: Floats  # (3, S, S): what the steps on 0, 1 or 2 sides add to a single one
    sides: Ints  # (T,): how many sides of each step have a close one
    errors: Floats  # (S, S): what is left of each mode
    lengths: Floats  # (S,): for how long that error lasts


@dataclass(frozen=True)
class TableProcess(Component):
    """At step t the mean is k(x, stations) `weights`[t], and the variance is what P_t leaves.

    That variance is lessened by what the steps around would add in a full table. Between steps
    the process is a Markov bridge.
    """

    kernel: Kernel  # k
    stations: Floats  # (S, d)
    time: int  # the column that counts steps
    steps: Floats  # (T,), ascending
    length: float
    own: Floats  # (S,): the variance of each station's own error that lasts as the field does
    noise: Floats  # (T, S): and of that which is new at each step
    weights: Floats  # (T, S)

    def predict(self, points: Floats) -> tuple[Floats, Floats]:
        place, places = self._places(points)
        prior = self.kernel.diagonal(places)
        cross = self.kernel(places, self.stations)
        time = points[:, self.time]
        after = np.searchsorted(self.steps, time)
        ends = np.r_[-np.inf, self.steps, np.inf]
        near = np.exp(-np.abs(ends[[after, after + 1]] - time) / self.length)
        share = near * (1 - near[::-1] ** 2) / (1 - np.prod(near, axis=0) ** 2)
        side, row = np.nonzero(share > numerics.NO_SHARE)
        step = after[row] + side - 1
        mean, variance = self._at_steps(cross, prior, place[row], step)
        gains = np.sum((cross @ self._memory.gains) ** 2, axis=2)
        variance -= gains[self._memory.sides[step], place[row]]
        variance = np.maximum(variance, numerics.LEAST_VARIANCE)
        known = sums(row, share[side, row] * np.sqrt(variance), len(points)) ** 2
        bridge = prior[place] * np.maximum(1 - np.sum(share * near, axis=0), 0)
        return sums(row, share[side, row] * mean, len(points)), known + bridge

    def detail(self, points: Floats) -> tuple[Floats, Floats]:
        return np.zeros(len(points)), self.kernel.diagonal(points)

    def covariance(self, points: Floats, weights: Weights) -> Floats:
        moment, first = number(points[:, self.time])
        loadings, lengths = self._errors(points)
        entries = weights.tocoo()
        at = (entries.row * len(first) + moment[entries.col], entries.col)
        by_moment = sparse.csr_array(
            (entries.data, at), (weights.shape[0] * len(first), len(points))
        )
        loads = (by_moment @ loadings).reshape(weights.shape[0], len(first), -1)
        loads = loads.transpose(2, 1, 0).reshape(-1, len(loads))
        factor = linalg.cholesky_banded(markov_precision(points[first, self.time], lengths))
        return loads.T @ linalg.cho_solve_banded((factor, False), loads, check_finite=False)

    def residuals(self, points: Floats, count: int, rng: np.random.Generator) -> Floats:
        moment, first = number(points[:, self.time])
        loadings, lengths = self._errors(points)
        gaps = np.diff(points[first, self.time], prepend=-np.inf)
        state = np.zeros((len(lengths), count), np.float32)  # single precision is twice as quick
        draws = np.empty((len(points), count))
        order = np.argsort(moment, kind="stable")
        for gap, rows in zip(gaps, np.split(order, np.cumsum(np.bincount(moment))), strict=False):
            rho = np.exp(-gap / lengths, dtype=np.float32)[:, None]
            state = rho * state + np.sqrt(1 - rho**2) * rng.standard_normal(state.shape, np.float32)
            draws[rows] = loadings[rows].astype(np.float32) @ state
        return draws

    def _errors(self, points: Floats) -> tuple[Floats, Floats]:
        """The points' loadings on c independent Markov processes, (n, c), and the lengths of those.

        The stations' modes err as they would in a full table. The rest lasts as the prior does.
        """
        place, places = self._places(points)
        cross = self.kernel(places, self.stations)
        memory = self._memory
        modes = cross @ memory.errors
        rest = self.kernel(places, places) - cross @ self._factors.precision @ cross.T
        rest -= (1 - numerics.SLIGHT_SHARE) * modes @ modes.T
        root = semidefinite_root(rest)
        root /= np.linalg.norm(root, axis=1, keepdims=True) + TINY
        variance = self.predict(points)[1]
        resolved = np.sum(modes**2, axis=1)[place]
        of_modes = np.minimum(variance / (resolved + TINY), 1)
        left = np.maximum(variance - resolved, 0)
        loadings = [modes[place] * of_modes[:, None] ** 0.5, root[place] * left[:, None] ** 0.5]
        return np.hstack(loadings), np.r_[memory.lengths, np.full(root.shape[1], self.length)]

    @cached_property
    def _factors(self) -> StepFactors:
        return StepFactors(
            self.kernel(self.stations, self.stations) + np.diag(self.own), self.noise
        )

    @cached_property
    def _batches(self) -> list[Inverses]:
        return list(self._factors)

    @cached_property
    def _memory(self) -> _Memory:
        """A mode of variance l keeps the share s = 1 / (1 + l) of that after one reading.

        In a Kalman filter at rest it keeps f, and in a smoother 1 / (2 / f - 1 / s). The smoother's
        error is a Markov process, since its precision is tridiagonal too.
        """
        signal, vectors = self._factors.modes()
        gaps = np.diff(self.steps, prepend=-np.inf, append=np.inf)
        usual = np.median(gaps[1:-1]) if len(self.steps) > 1 else self.length
        kept = np.exp(-2 * usual / self.length)
        single = 1 / (1 + signal)
        filtered = 2 * single / (1 + np.sqrt(1 + 4 * kept / (1 - kept) * signal * single**2))
        left = np.array([single, filtered, 1 / (2 / filtered - 1 / single)])
        vectors = vectors / np.sqrt(np.maximum(signal, numerics.NO_SHARE))
        close = 1 * (gaps < 2 * usual)
        rho = max(kept**0.5, numerics.NO_SHARE)
        return _Memory(
            gains=vectors * np.sqrt(np.maximum(single - left, 0))[:, None],
            sides=close[1:] + close[:-1],
            errors=vectors * np.sqrt(left[2]),
            lengths=usual / np.arccosh((1 + kept + signal * (1 - kept)) / (2 * rho)),
        )

    def _places(self, points: Floats) -> tuple[Ints, Floats]:
        columns = sorted(set().union(*(term.columns for term in self.kernel.terms)))
        place, first = number(*points[:, columns].T)
        return place, points[first]

    def _at_steps(self, cross: Floats, prior: Floats, place: Ints, step: Ints) -> Floats:
        """(2, n): the mean and the variance at pairs of a place and an observed step."""
        precision = self._factors.precision
        usual = cross @ precision
        mean = np.empty(len(place))
        for part in chunks(len(place), _CELLS_AT_ONCE // len(precision)):
            mean[part] = np.einsum("ns,ns->n", cross[place[part]], self.weights[step[part]])
        variance = (prior - np.einsum("ps,ps->p", cross, usual))[place]

        order = np.argsort(step, kind="stable")
        counts = np.bincount(step, minlength=len(self.steps))
        starts = np.cumsum(counts) - counts
        for direct, steps, cells, inverse in self._batches:
            if not counts[steps].any():
                continue
            # Each step's points go in groups of one size, so that all are multiplied at once.
            size = int(np.mean(counts[steps], where=counts[steps] > 0))
            own, group = np.nonzero(counts[steps, None] > np.arange(0, counts[steps].max(), size))
            within = np.minimum(
                size * group[:, None] + np.arange(size), counts[steps[own], None] - 1
            )
            rows = order[starts[steps[own], None] + within]
            loads = (cross if direct else usual)[place[rows][:, :, None], cells[own, None]]
            change = np.einsum("gnk,gnk->gn", loads @ inverse[own], loads)
            variance[rows] = prior[place[rows]] - change if direct else variance[rows] + change
        return np.array([mean, variance])


def markov_precision(times: Floats, lengths: Floats) -> Floats:
    """The inverse of exp(-|t - t'| / length) is tridiagonal. This is its upper band and diagonal.

    Those of c lengths are laid end to end, (2, c T).
    """
    gaps = np.diff(times, prepend=-np.inf) / lengths[:, None]
    gaps = np.maximum(gaps.ravel(), numerics.NO_SHARE)
    rho = np.exp(-gaps)
    fresh = -np.expm1(-2 * gaps)
    return np.array([-rho / fresh, 1 / fresh + np.r_[(rho**2 / fresh)[1:], 0]])
