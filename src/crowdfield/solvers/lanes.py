"""Many small Gaussian conditionals at once.

`LANES` neighbour sets lie side by side in the last axis of every array, so each innermost loop
runs over sets and compiles to vector instructions. A set's matrix is its packed lower triangle,
with the target last.
"""

from typing import NamedTuple

import numpy as np

from crowdfield.arrays import Floats, Ints
from crowdfield.field.kernels import SHAPES, Kernel
from crowdfield.solvers.compiling import compiled
from crowdfield.solvers.exact import JITTER

LANES = 32
_ABSENT = 1e30  # the noise of a neighbour that pads a short set
_SQUARED_EXPONENTIAL, _WHITE, _LINEAR = map(SHAPES.index, SHAPES[3:])


class Flat(NamedTuple):
    """A kernel as arrays."""

    columns: Ints  # those that any factor uses
    variance: Floats  # of each term
    factors: Ints  # where each term's factors begin
    shape: Ints  # of each factor
    scale: Floats  # 1 / length^2 for each factor and used column


def flatten(kernel: Kernel, width: int) -> Flat:
    factors = [factor for term in kernel.terms for factor in term.factors]
    scale = np.zeros((len(factors), width))
    for row, factor in zip(scale, factors, strict=True):
        row[list(factor.columns or range(width))] = 1 / np.square(factor.lengths or 1.0)
    columns = np.flatnonzero(scale.any(axis=0))
    return Flat(
        columns,
        np.array([term.variance for term in kernel.terms]),
        np.cumsum([0] + [len(term.factors) for term in kernel.terms]),
        np.array([SHAPES.index(factor.shape) for factor in factors], np.int64),
        np.ascontiguousarray(scale[:, columns]),
    )


def gradient_of(kernel: Kernel, flat: Flat, by_variance: Floats, by_column: Floats) -> Floats:
    """Put the results of `score` in the order of the kernel's parameters."""
    gradient, rows = [], iter(by_column)
    for term, slope in zip(kernel.terms, by_variance, strict=True):
        gradient.append(slope)
        for factor, row in zip(term.factors, rows, strict=False):
            own = row[np.searchsorted(flat.columns, factor.columns or flat.columns)]
            gradient.extend([own.sum()] if len(factor.lengths) == 1 else own[: len(factor.lengths)])
    return np.array(gradient)


@compiled
def _decay(x: float) -> float:
    """exp(-x) as a short series squared six times, which unlike the library's call vectorises."""
    y = min(x, 60.0) / -64
    series = 1 / 120 + y * (1 / 720 + y * (1 / 5040 + y * (1 / 40320 + y / 362880)))
    value = 1 + y * (1 + y * (1 / 2 + y * (1 / 6 + y * (1 / 24 + y * series))))
    for _ in range(6):
        value *= value
    return value


@compiled
def _gather(
    columns: Ints,
    points: Floats,
    noise: Floats,
    targets: Floats,
    neighbours: Ints,
    start: int,
    place: Floats,
    diagonal: Floats,
) -> None:
    """Copy the sets from `start` on into lanes. Spare lanes repeat the last set."""
    size = neighbours.shape[1]
    for lane in range(LANES):
        row = min(start + lane, len(targets) - 1)
        for i in range(size):
            site = neighbours[row, i]
            diagonal[i, lane] = noise[site] if site >= 0 else _ABSENT
            for c in range(len(columns)):
                place[c, i, lane] = points[max(site, 0), columns[c]]
        diagonal[size, lane] = 0.0
        for c in range(len(columns)):
            place[c, size, lane] = targets[row, columns[c]]


@compiled
def _separations(place: Floats, scale: Floats, is_linear: bool, out: Floats) -> None:
    """Scaled squared distances between all pairs; for a linear factor, inner products."""
    out.fill(0.0)
    for c in range(len(scale)):
        if scale[c] == 0:
            continue
        x, weight, pair = place[c], scale[c], 0
        for i in range(len(x)):
            for j in range(i + 1):
                if is_linear:
                    for lane in range(LANES):
                        out[pair, lane] += x[i, lane] * x[j, lane]
                else:
                    for lane in range(LANES):
                        out[pair, lane] += weight * (x[i, lane] - x[j, lane]) ** 2
                pair += 1


@compiled
def _multiply(shape: int, separation: Floats, product: Floats) -> None:
    if shape == _LINEAR:
        for p in range(len(product)):
            product[p] *= separation[p]
    elif shape == _WHITE:
        for p in range(len(product)):
            product[p] *= separation[p] == 0
    elif shape == _SQUARED_EXPONENTIAL:
        for p in range(len(product)):
            product[p] *= _decay(separation[p] / 2)
    else:
        order, first, second = 2.0 * shape + 1, 1.0 * (shape > 0), (shape > 1) / 3
        for p in range(len(product)):
            r = np.sqrt(order * separation[p])
            product[p] *= (1 + r * (first + r * second)) * _decay(r)


@compiled
def _times_slope(shape: int, separation: Floats, weighted: Floats, out: Floats) -> None:
    """`weighted` times -2 d log(correlation) / d separation."""
    if shape == _SQUARED_EXPONENTIAL:
        for p in range(len(out)):
            out[p] = weighted[p]
        return
    order, first, second = 2.0 * shape + 1, 1.0 * (shape > 0), (shape > 1) / 3
    for p in range(len(out)):
        r = np.sqrt(order * separation[p])
        fall = (1 - first) + r * (first - 2 * second + r * second)
        out[p] = weighted[p] * order * fall / (max(r, 1e-9) * (1 + r * (first + r * second)))


@compiled
def _factorise(
    kernel: Flat, place: Floats, diagonal: Floats, terms: Floats, separations: Floats, lower: Floats
) -> None:
    """Cholesky factors of the sets' covariances, with the reciprocal on the diagonal.

    Terms and separations are kept apart for the gradient where their arrays have room.
    """
    total = lower.ravel()
    total.fill(0.0)
    for t in range(len(kernel.variance)):
        product = terms[t % len(terms)].ravel()
        product.fill(kernel.variance[t])
        for f in range(kernel.factors[t], kernel.factors[t + 1]):
            separation = separations[f % len(separations)]
            _separations(place, kernel.scale[f], kernel.shape[f] == _LINEAR, separation)
            _multiply(kernel.shape[f], separation.ravel(), product)
        for p in range(len(total)):
            total[p] += product[p]

    rest = np.empty(LANES)
    for i in range(len(diagonal)):
        a = i * (i + 1) // 2
        for lane in range(LANES):
            diagonal[i, lane] += JITTER * lower[a + i, lane]
        for j in range(i + 1):
            b = j * (j + 1) // 2
            for lane in range(LANES):
                rest[lane] = lower[a + j, lane]
            for k in range(0, j - 3, 4):  # four products for each trip to memory
                for lane in range(LANES):
                    rest[lane] -= (
                        lower[a + k, lane] * lower[b + k, lane]
                        + lower[a + k + 1, lane] * lower[b + k + 1, lane]
                        + lower[a + k + 2, lane] * lower[b + k + 2, lane]
                        + lower[a + k + 3, lane] * lower[b + k + 3, lane]
                    )
            for k in range(j - j % 4, j):
                for lane in range(LANES):
                    rest[lane] -= lower[a + k, lane] * lower[b + k, lane]
            if j < i:
                for lane in range(LANES):
                    rest[lane] *= lower[b + j, lane]
            else:
                for lane in range(LANES):
                    rest[lane] = 1 / np.sqrt(max(rest[lane] + diagonal[i, lane], 1e-14))
            for lane in range(LANES):
                lower[a + j, lane] = rest[lane]


@compiled
def _forward(lower: Floats, x: Floats) -> None:
    """Solve L z = x in place."""
    rest = np.empty(LANES)
    for i in range(len(x)):
        a = i * (i + 1) // 2
        rest.fill(0.0)
        for k in range(i):
            for lane in range(LANES):
                rest[lane] += lower[a + k, lane] * x[k, lane]
        for lane in range(LANES):
            x[i, lane] = (x[i, lane] - rest[lane]) * lower[a + i, lane]


@compiled
def _backward(lower: Floats, x: Floats) -> None:
    """Solve L' z = x in place."""
    solved = np.empty(LANES)
    for i in range(len(x) - 1, -1, -1):
        a = i * (i + 1) // 2
        for lane in range(LANES):
            solved[lane] = x[i, lane] * lower[a + i, lane]
            x[i, lane] = solved[lane]
        for k in range(i):
            for lane in range(LANES):
                x[k, lane] -= lower[a + k, lane] * solved[lane]


@compiled
def _last_column(lower: Floats, out: Floats) -> None:
    """The last column of the inverse of L': (-kriging weights, 1) / conditional sd."""
    out.fill(0.0)
    out[-1].fill(1.0)
    _backward(lower, out)


@compiled
def krige(
    kernel: Flat,
    points: Floats,
    noise: Floats,
    targets: Floats,
    neighbours: Ints,
    weights: Floats,
    variance: Floats,
) -> None:
    """Fill in each target's weights on its noisy neighbours, and its variance given them."""
    size = neighbours.shape[1] + 1
    packed = size * (size + 1) // 2
    place, diagonal = np.empty((len(kernel.columns), size, LANES)), np.empty((size, LANES))
    terms, separations = np.empty((1, packed, LANES)), np.empty((1, packed, LANES))
    lower, column = np.empty((packed, LANES)), np.empty((size, LANES))
    for start in range(0, len(targets), LANES):
        _gather(kernel.columns, points, noise, targets, neighbours, start, place, diagonal)
        _factorise(kernel, place, diagonal, terms, separations, lower)
        _last_column(lower, column)
        for lane in range(min(LANES, len(targets) - start)):
            sd = 1 / column[-1, lane]
            variance[start + lane] = sd * sd
            for i in range(size - 1):
                weights[start + lane, i] = -column[i, lane] * sd


@compiled
def score(
    kernel: Flat,
    points: Floats,
    noise: Floats,
    values: Floats,
    sets: Ints,
    by_variance: Floats,
    by_column: Floats,
    by_noise: Floats,
) -> float:
    """The log density of each set's last site given the others, summed; gradients are added up.

    With u the last column of the inverse of L', the gradient in the set's covariance is
    (u h' + h u') / 2 for a vector h, so every parameter costs one pass over the pairs.
    """
    size = sets.shape[1]
    packed = size * (size + 1) // 2
    place, diagonal = np.empty((len(kernel.columns), size, LANES)), np.empty((size, LANES))
    terms = np.empty((len(kernel.variance), packed, LANES))
    separations = np.empty((max(len(kernel.shape), 1), packed, LANES))
    lower, slope, pull = (
        np.empty((packed, LANES)),
        np.empty((packed, LANES)),
        np.empty((packed, LANES)),
    )
    u, h, z = np.empty((size, LANES)), np.empty((size, LANES)), np.empty((size, LANES))
    neighbours, targets = (
        np.empty((LANES, size - 1), sets.dtype),
        np.empty((LANES, points.shape[1])),
    )
    running, total = np.empty(LANES), 0.0
    for start in range(0, len(sets), LANES):
        live = min(LANES, len(sets) - start)
        for lane in range(LANES):
            members = sets[start + min(lane, live - 1)]
            for i in range(size - 1):
                neighbours[lane, i] = members[i]
            for c in range(points.shape[1]):
                targets[lane, c] = points[members[-1], c]
        _gather(kernel.columns, points, noise, targets, neighbours, 0, place, diagonal)
        for lane in range(live):
            diagonal[-1, lane] = noise[sets[start + lane, -1]]
        _factorise(kernel, place, diagonal, terms, separations, lower)
        _last_column(lower, u)

        h.fill(0.0)
        for lane in range(live):
            total += np.log(u[-1, lane])
            h[-1, lane] = -0.5
        for k in range(values.shape[1]):
            z.fill(0.0)
            for lane in range(live):
                for i in range(size):
                    z[i, lane] = values[max(sets[start + lane, i], 0), k]
            _forward(lower, z)
            for lane in range(live):
                total -= z[-1, lane] ** 2 / 2
                h[-1, lane] += z[-1, lane] ** 2 / 2
                for i in range(size - 1):
                    h[i, lane] += z[-1, lane] * z[i, lane]
        _backward(lower, h)

        pair = 0
        for i in range(size):
            for j in range(i + 1):
                share = 1.0 if j < i else 0.5  # a pair off the diagonal stands twice in the matrix
                for lane in range(LANES):
                    slope[pair, lane] = share * (u[i, lane] * h[j, lane] + h[i, lane] * u[j, lane])
                pair += 1
            for lane in range(live):
                by_noise[start + lane, i] = slope[pair - 1, lane]

        for t in range(len(kernel.variance)):
            weighted, flat_slope, added = terms[t].ravel(), slope.ravel(), 0.0
            for p in range(len(weighted)):
                weighted[p] *= flat_slope[p]
                added += weighted[p]
            by_variance[t] += added
            for f in range(kernel.factors[t], kernel.factors[t + 1]):
                if kernel.shape[f] >= _WHITE:
                    continue
                _times_slope(kernel.shape[f], separations[f].ravel(), weighted, pull.ravel())
                for c in range(len(kernel.columns)):
                    if kernel.scale[f, c] > 0:
                        _sum_over_pairs(place[c], pull, running)
                        by_column[f, c] += kernel.scale[f, c] * running.sum()
    return total


@compiled
def _sum_over_pairs(x: Floats, pull: Floats, out: Floats) -> None:
    out.fill(0.0)
    for i in range(len(x)):
        for j in range(i):
            pair = i * (i + 1) // 2 + j
            for lane in range(LANES):
                out[lane] += pull[pair, lane] * (x[i, lane] - x[j, lane]) ** 2
