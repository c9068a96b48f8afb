"""Solves on a table of T steps by S stations, whose kernel is separable. See `parts.table`."""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.sparse.linalg import LinearOperator, cg

from crowdfield.arrays import Flags, Floats, chunks, sums
from crowdfield.gp.parts.table import StepFactors, markov_precision

_PIECES = (64, 24, 8)  # the numbers of steps that are tried
_OVERHEAD = 4e6  # of a piece, in operations
_INVERTING = 8  # how much slower small inverses are than products
_TOLERANCE = 0.01  # of conjugate gradients, as a share of what the first answer leaves
_MOST_ROUNDS = 20


class Solved(NamedTuple):
    """What each step's own readings show. The first two are (T, S), and hold only at readings."""

    mean: Floats  # of the truth, given the other stations
    variance: Floats
    slope: Floats  # (S, S): the sum of P_t y y' P_t - P_t, twice the log likelihood's gradient in K


def solve_steps(prior: Floats, noise: Floats, values: Floats) -> Solved:
    """The steps are taken a few at a time, without the stations that are silent meanwhile."""
    seen = np.isfinite(noise)
    found = Solved(np.zeros(noise.shape), np.zeros(noise.shape), np.zeros(prior.shape))
    for steps in chunks(len(seen), min((len(seen), *_PIECES), key=partial(_cost, seen))):
        some = np.flatnonzero(seen[steps].any(axis=0))
        among = np.ix_(some, some)
        part = _solved(StepFactors(prior[among], noise[steps, some]), values[steps, some])
        found.mean[steps, some], found.variance[steps, some] = part.mean, part.variance
        found.slope[among] += part.slope
    return found


def _cost(seen: Flags, size: int) -> float:
    """About the operations that pieces of so many steps would take."""
    stations = np.logical_or.reduceat(seen, np.arange(0, len(seen), size)).sum(axis=1)
    of_step = np.repeat(stations, size)[: len(seen)]
    cells = np.minimum(seen.sum(axis=1), of_step - seen.sum(axis=1))
    return float(np.sum(stations**3 + _OVERHEAD) + cells**2 @ (_INVERTING * cells + of_step))


def _solved(factors: StepFactors, values: Floats) -> Solved:
    """A reading's error against the others is (P_t y)_s / (P_t)_ss, of variance 1 / (P_t)_ss."""
    precision = factors.precision
    count = len(precision)
    y = np.where(np.isfinite(factors.further), values, 0)
    weights = y @ precision
    diagonal = np.tile(np.diag(precision), (len(y), 1))
    lost, found = np.zeros((2, count * count))
    error, variance = np.zeros((2, *y.shape))
    unusual = np.zeros(y.shape, bool)
    in_full = len(y)
    for direct, steps, cells, inverse in factors:
        at = (steps[:, None], cells)
        own = np.einsum("bii->bi", inverse)
        pair = (cells[:, :, None] * count + cells[:, None]).ravel()
        solved = np.einsum("bij,bj->bi", inverse, (y if direct else weights)[at])
        if direct:
            weights[steps] = 0
            weights[at] = solved
            diagonal[at] = own
            found += sums(pair, inverse.ravel(), len(found))
            in_full -= len(steps)
            continue
        rows = precision[cells]
        weights[steps] -= np.einsum("bk,bks->bs", solved, rows)
        diagonal[steps] -= np.einsum("bks,bks->bs", inverse @ rows, rows)
        lost += sums(pair, inverse.ravel(), len(lost))
        # At the unusual cells themselves those subtractions lose every digit.
        unusual[at] = own > 0
        further = np.where(own > 0, factors.further[at], 1)
        weights[at] = np.where(own > 0, solved / further, weights[at])
        kept = 1 - own / further
        error[at] = solved / kept
        variance[at] = own / kept

    plain = ~unusual & np.isfinite(factors.further)
    error[plain] = weights[plain] / diagonal[plain]
    variance[plain] = 1 / diagonal[plain] - factors.further[plain]
    slope = weights.T @ weights - found.reshape(count, count) - in_full * precision
    slope += precision @ lost.reshape(count, count) @ precision
    return Solved(y - error, variance - factors.usual, slope)


def table_weights(factors: StepFactors, values: Floats, times: Floats, length: float) -> Floats:
    """`TableProcess.weights`: R F y, for the correlations R in time and the table's precision F.

    In a full table with the usual noise, the modes part this into S
    tridiagonal systems in time. So the unusual cells b are first cleared of their further errors,
    which solve (F_bb + E^-1) u = (F y)_b. Conjugate gradients start from each step's own answer.
    """
    eigenvalues, vectors = factors.modes()
    # With Q = R^-1, (l R + I)^-1 = I - l (Q + l I)^-1.
    signal = eigenvalues[:, None]
    bands = markov_precision(times, np.full(len(signal), length))
    bands[1] += np.repeat(signal, len(times))
    factor = linalg.cholesky_banded(bands), False

    def smoothed(modes: Floats) -> Floats:
        return linalg.cho_solve_banded(factor, modes.ravel(), False, False).reshape(modes.shape)

    unusual = factors.further > 0
    looseness = 1 / factors.further[unusual]
    whole = factors.prior + np.diag(factors.usual)
    batches = list(factors)

    def as_table(u: Floats) -> Floats:
        table = np.zeros(values.shape)
        table[unusual] = u
        return table

    def precision_times(table: Floats) -> Floats:
        modes = vectors.T @ table.T
        return ((modes - signal * smoothed(modes)).T @ vectors.T)[unusual]

    def step_by_step(right: Floats) -> Floats:
        """(P_bb + E^-1)^-1 at each step, which is also A - A P_t A for A = K + D."""
        table = as_table(right)
        for direct, steps, cells, inverse in batches:
            own = table[steps] @ whole if direct else table[steps]
            solved = np.zeros(own.shape)
            some = np.einsum("bij,bj->bi", inverse, np.take_along_axis(own, cells, axis=1))
            np.put_along_axis(solved, cells, some, axis=1)
            table[steps] = own - solved @ whole if direct else solved
        return table[unusual]

    first = step_by_step((values @ factors.precision)[unusual])
    cleared = values - as_table(first)
    shape = (len(first), len(first))
    system = LinearOperator(
        shape, lambda u: precision_times(as_table(u)) + looseness * u, dtype=float
    )
    right = precision_times(cleared) - looseness * first
    inverse = LinearOperator(shape, step_by_step, dtype=float)
    cleared -= as_table(cg(system, right, rtol=_TOLERANCE, maxiter=_MOST_ROUNDS, M=inverse)[0])
    return smoothed(vectors.T @ cleared.T).T @ vectors.T
