"""Many small Gaussian conditionals at once.

A set is a target point with its neighbours. The Cholesky factor L of the set's covariance, with the
target last, gives the target's kriging weights and its variance given the neighbours.

A processor's vector instruction works on several numbers at once, each in what is called a lane.
Here each lane holds another set: `LANES` sets lie side by side in the last axis of every array, and
the code reads like that for one set. A matrix is stored as its lower triangle, row after row, so
entry (i, j) is at i (i + 1) / 2 + j.
"""

from typing import Any, NamedTuple

import numpy as np

from crowdfield.arrays import Flags, Floats, Ints
from crowdfield.gp.compiled.jit import compiled, inlined
from crowdfield.gp.compiled.simd import LANES, equal, every, greater, lesser, load, sqrt, store
from crowdfield.gp.covariance import SHAPES, Kernel
from crowdfield.gp.numerics import FAR

Vector = Any
_ABSENT = 1e30  # the noise of a neighbour that pads a short set
_MATERN_32, _MATERN_52, _SQUARED_EXPONENTIAL, _WHITE, _LINEAR = map(SHAPES.index, SHAPES[1:])


class FlatKernel(NamedTuple):
    """A kernel as arrays. Factors over the same columns share a metric, and so a square root."""

    columns: Ints  # those that any factor uses
    scale: Floats  # (metrics, columns): the weights of the squared differences
    dot: Flags  # of each metric: whether it is a dot product, and no distance
    variance: Floats  # of each term
    factors: Ints  # where each term's factors begin
    shape: Ints  # of each factor
    metric: Ints  # of each factor
    rate: Floats  # of each factor: r, as `kernels` has it, for a unit of its metric
    lengths: Ints  # how many each factor has
    jitter: float  # added to each variance, as a share of it

    def narrowed(self, points: Floats) -> tuple["FlatKernel", Floats]:
        """The kernel and the points, without the columns that the kernel ignores."""
        kernel = self._replace(columns=np.arange(len(self.columns)))
        return kernel, points.take(self.columns, axis=1)


def flatten(kernel: Kernel, width: int, jitter: float) -> FlatKernel:
    factors = [factor for term in kernel.terms for factor in term.factors]
    shape = np.array([SHAPES.index(factor.shape) for factor in factors], np.int64)
    rate = np.where(shape < _SQUARED_EXPONENTIAL, np.sqrt(2 * shape + 1), 1)
    scale = np.zeros((len(factors), width))
    for f, factor in enumerate(factors):
        unit = factor.lengths[0] if factor.lengths else 1.0
        scale[f, list(factor.columns or range(width))] = (unit / np.array(factor.lengths or 1)) ** 2
        rate[f] /= unit
    columns = np.flatnonzero(scale.any(axis=0))
    keys = [(kind == _LINEAR, row.tobytes()) for kind, row in zip(shape, scale, strict=True)]
    first, metric = np.unique([keys.index(key) for key in keys], return_inverse=True)
    first = first.astype(np.int64)
    return FlatKernel(
        columns=columns,
        scale=np.ascontiguousarray(scale[first][:, columns]),
        dot=shape[first] == _LINEAR,
        variance=np.array([term.variance for term in kernel.terms]),
        factors=np.cumsum([0] + [len(term.factors) for term in kernel.terms]),
        shape=shape,
        metric=metric,
        rate=rate,
        lengths=np.array([len(factor.lengths) for factor in factors], np.int64),
        jitter=float(jitter),
    )


def gradient_of(kernel: Kernel, flat: FlatKernel, by_variance: Floats, by_length: Floats) -> Floats:
    """Put the results of `score` in the order of the kernel's parameters."""
    gradient = []
    rows = iter(by_length)
    for term, slope in zip(kernel.terms, by_variance, strict=True):
        gradient.append(slope)
        for factor, row in zip(term.factors, rows, strict=False):
            if len(factor.lengths) > 1:
                gradient.extend(row[np.searchsorted(flat.columns, factor.columns or flat.columns)])
            else:
                gradient.extend(row[: len(factor.lengths)])
    return np.array(gradient)


@inlined
def _decay(x: Vector) -> Vector:
    """exp(-x), as a short series squared six times: libraries have no vector form of it."""
    y = lesser(x, FAR) * (-1 / 64)
    series = 1 / 120 + y * (1 / 720 + y * (1 / 5040 + y * (1 / 40320 + y * (1 / 362880))))
    value = 1 + y * (1 + y * (1 / 2 + y * (1 / 6 + y * (1 / 24 + y * series))))
    for _ in range(6):
        value *= value
    return value


@inlined
def _polynomial(shape: int, r: Vector) -> Vector:
    """A factor is this times exp(-`_exponent`), so that a term needs only one exponential."""
    if shape == _LINEAR:
        return r
    if shape == _WHITE:
        return equal(r, 0.0)
    if shape == _MATERN_52:
        return 1 + r * (1 + r * (1 / 3))
    return 1 + r if shape == _MATERN_32 else every(1.0)


@inlined
def _exponent(shape: int, r: Vector) -> Vector:
    if shape >= _WHITE:
        return every(0.0)
    return r * r * 0.5 if shape == _SQUARED_EXPONENTIAL else r


@inlined
def _elasticity(shape: int, r: Vector) -> Vector:
    """d log(factor) / d log(length), if all its lengths move together."""
    if shape == _SQUARED_EXPONENTIAL:
        return r * r
    if shape == _MATERN_52:
        return r * r * (1 + r) / (3 + r * (3 + r))
    return r * r / (1 + r) if shape == _MATERN_32 else r


@compiled
def _gather(
    columns: Ints,
    points: Floats,
    noise: Floats,
    sites: Ints,
    lane: int,
    place: Floats,
    diagonal: Floats,
) -> None:
    """Copy one set's coordinates and noise into its lane."""
    for i in range(len(sites)):
        diagonal[i, lane] = noise[sites[i]] if sites[i] >= 0 else _ABSENT
        for c in range(len(columns)):
            place[i, c, lane] = points[max(sites[i], 0), columns[c]]


@compiled
def _measure(kernel: FlatKernel, place: Floats, distances: Floats) -> None:
    """The distance between each pair of a set's points, in each metric."""
    size, width = place.shape[:2]
    for m in range(len(distances)):
        scale = kernel.scale[m]
        used = np.flatnonzero(scale)
        dot = kernel.dot[m]
        distance = distances[m]
        pair = 0
        for i in range(size):
            for j in range(i + 1):
                total = every(0.0)
                if len(used) == 1 and not dot:  # a root is the slowest instruction here
                    gap = load(place, i * width + used[0]) - load(place, j * width + used[0])
                    total = greater(gap, 0 - gap)
                else:
                    for c in used:
                        a = load(place, i * width + c)
                        b = load(place, j * width + c)
                        total += a * b if dot else (a - b) * (a - b) * scale[c]
                    total = total if dot else sqrt(total)
                store(distance, pair, total)
                pair += 1


@compiled
def _fill(kernel: FlatKernel, distances: Floats, matrix: Floats, terms: Floats) -> None:
    """The sets' covariances. Each term is kept too, unless `terms` is empty."""
    shape = kernel.shape
    rate = kernel.rate
    packed = len(matrix)
    start = kernel.metric * packed
    matrix.fill(0.0)
    for t, variance in enumerate(kernel.variance):
        factors = range(kernel.factors[t], kernel.factors[t + 1])
        decays = kernel.lengths[factors.start : factors.stop].any()
        for pair in range(packed):
            term = every(variance)
            exponent = every(0.0)
            for f in factors:
                r = load(distances, start[f] + pair) * rate[f]
                term *= _polynomial(shape[f], r)
                exponent += _exponent(shape[f], r)
            if decays:
                term *= _decay(exponent)
            store(matrix, pair, load(matrix, pair) + term)
            if len(terms):
                store(terms, t * packed + pair, term)


@compiled
def _factorise(lower: Floats, diagonal: Floats, jitter: float) -> None:
    """Cholesky in place, after adding `diagonal`; the factor's diagonal is kept as reciprocals."""
    size = len(diagonal)
    for j in range(size):
        b = j * (j + 1) // 2
        rest = load(lower, b + j) * (1 + jitter) + load(diagonal, j)
        for k in range(j):
            rest -= load(lower, b + k) * load(lower, b + k)
        pivot = 1 / sqrt(greater(rest, 1e-14))
        store(lower, b + j, pivot)
        for i in range(j + 1, size, 2):  # two rows at once share the loads of row j
            a = i * (i + 1) // 2
            below = a + i + 1 if i + 1 < size else a
            first = load(lower, a + j)
            second = load(lower, below + j)
            for k in range(j):
                shared = load(lower, b + k)
                first -= load(lower, a + k) * shared
                second -= load(lower, below + k) * shared
            store(lower, a + j, first * pivot)
            store(lower, below + j, second * pivot)


@compiled
def _forward(lower: Floats, x: Floats) -> None:
    """Solve L z = x in place."""
    for i in range(len(x)):
        a = i * (i + 1) // 2
        rest = load(x, i)
        for k in range(i):
            rest -= load(lower, a + k) * load(x, k)
        store(x, i, rest * load(lower, a + i))


@compiled
def _backward(lower: Floats, x: Floats) -> None:
    """Solve L' z = x in place."""
    for i in range(len(x) - 1, -1, -1):
        a = i * (i + 1) // 2
        solved = load(x, i) * load(lower, a + i)
        store(x, i, solved)
        for k in range(i):
            store(x, k, load(x, k) - load(lower, a + k) * solved)


@compiled
def _last_column(lower: Floats, out: Floats) -> None:
    """The last column of the inverse of L': (-kriging weights, 1) / conditional sd."""
    out.fill(0.0)
    store(out, len(out) - 1, 1.0)
    _backward(lower, out)


@compiled
def krige(
    kernel: FlatKernel,
    points: Floats,
    noise: Floats,
    targets: Floats,
    neighbours: Ints,
    weights: Floats,
    variance: Floats,
) -> None:
    """Fill in each target's weights on its noisy neighbours, and its variance given them."""
    size = neighbours.shape[1] + 1
    width = len(kernel.columns)
    packed = size * (size + 1) // 2
    place = np.zeros((size, width, LANES))
    diagonal = np.zeros((size, LANES))
    distances = np.empty((len(kernel.scale), packed, LANES))
    unkept = np.empty((0, packed, LANES))
    lower = np.empty((packed, LANES))
    column = np.empty((size, LANES))
    for start in range(0, len(targets), LANES):
        live = min(LANES, len(targets) - start)
        for lane in range(live):
            _gather(kernel.columns, points, noise, neighbours[start + lane], lane, place, diagonal)
            for c in range(width):
                place[-1, c, lane] = targets[start + lane, kernel.columns[c]]
        _measure(kernel, place, distances)
        _fill(kernel, distances, lower, unkept)
        _factorise(lower, diagonal, kernel.jitter)
        _last_column(lower, column)
        for lane in range(live):
            sd = 1 / column[-1, lane]
            variance[start + lane] = sd * sd
            for i in range(size - 1):
                weights[start + lane, i] = -column[i, lane] * sd


@compiled
def score(
    kernel: FlatKernel,
    points: Floats,
    noise: Floats,
    values: Floats,
    sets: Ints,
    by_variance: Floats,
    by_length: Floats,
    by_noise: Floats,
) -> float:
    """The log density of each set's last site given the others, summed; gradients are added up.

    With u the last column of the inverse of L', the gradient in the set's covariance is
    (u h' + h u') / 2 for a vector h, so every parameter costs one pass over the pairs.
    """
    size = sets.shape[1]
    packed = size * (size + 1) // 2
    place = np.zeros((size, len(kernel.columns), LANES))
    diagonal = np.ones((size, LANES))
    terms = np.empty((len(kernel.variance), packed, LANES))
    distances = np.empty((len(kernel.scale), packed, LANES))
    lower = np.empty((packed, LANES))
    total = 0.0
    counts = np.empty((1, LANES))
    u = np.empty((size, LANES))
    h = np.empty((size, LANES))
    for start in range(0, len(sets), LANES):
        live = min(LANES, len(sets) - start)
        for lane in range(live):
            _gather(kernel.columns, points, noise, sets[start + lane], lane, place, diagonal)
        _measure(kernel, place, distances)
        _fill(kernel, distances, lower, terms)
        _factorise(lower, diagonal, kernel.jitter)
        _last_column(lower, u)

        counts[0, live:] = 0  # so spare lanes add nothing
        counts[0, :live] = 1
        h.fill(0.0)
        for lane in range(live):
            squares = _innovations(values, sets[start + lane], lane, u, h)
            total += counts[0, lane] * (np.log(u[-1, lane]) - squares / 2)
        _forward(lower, h)
        store(h, size - 1, (load(h, size - 1) - 1) * 0.5)
        _backward(lower, h)
        for i in range(size):
            store(h, i, load(h, i) * load(counts, 0))
        for lane in range(live):
            for i in range(size):
                by_noise[start + lane, i] = u[i, lane] * h[i, lane]
        _symmetric_product(u, h, lower)
        _add_gradient(kernel, place, distances, terms, lower, by_variance, by_length)
    return total


@compiled
def _innovations(values: Floats, sites: Ints, lane: int, u: Floats, out: Floats) -> float:
    """With z = u' v for each column v of one set's values: the sum of z^2. Adds z v to `out`."""
    squares = 0.0
    for column in range(values.shape[1]):
        z = 0.0
        for i in range(len(sites)):
            z += u[i, lane] * values[max(sites[i], 0), column]
        for i in range(len(sites)):
            out[i, lane] += z * values[max(sites[i], 0), column]
        squares += z * z
    return squares


@compiled
def _symmetric_product(u: Floats, h: Floats, out: Floats) -> None:
    """(u h' + h u') / 2, with each pair off the diagonal doubled, as it stands twice."""
    pair = 0
    for i in range(len(u)):
        for j in range(i):
            store(out, pair + j, load(u, i) * load(h, j) + load(h, i) * load(u, j))
        store(out, pair + i, load(u, i) * load(h, i))
        pair += i + 1


@compiled
def _add_gradient(
    kernel: FlatKernel,
    place: Floats,
    distances: Floats,
    terms: Floats,
    slope: Floats,
    by_variance: Floats,
    by_length: Floats,
) -> None:
    """Add the gradients in each term's log variance and log lengths.

    `slope` is the gradient in the covariance of each pair.
    """
    summed = np.empty((1, LANES))
    for t in range(len(terms)):
        term = terms[t]
        total = every(0.0)
        for pair in range(len(term)):
            store(term, pair, load(term, pair) * load(slope, pair))
            total += load(term, pair)
        store(summed, 0, total)
        by_variance[t] += summed.sum()
        for f in range(kernel.factors[t], kernel.factors[t + 1]):
            distance = distances[kernel.metric[f]]
            if kernel.lengths[f] > 1:
                by_length[f] += _by_column(kernel, f, place, distance, term)
            elif kernel.lengths[f] == 1:
                shape = kernel.shape[f]
                rate = kernel.rate[f]
                total = every(0.0)
                for pair in range(len(term)):
                    total += load(term, pair) * _elasticity(shape, load(distance, pair) * rate)
                store(summed, 0, total)
                by_length[f, 0] += summed.sum()


@compiled
def _by_column(
    kernel: FlatKernel, factor: int, place: Floats, distance: Floats, weighted: Floats
) -> Floats:
    """The gradient in a length for each column, which has its share of the squared distance."""
    size, width = place.shape[:2]
    scale = kernel.scale[kernel.metric[factor]]
    used = np.flatnonzero(scale)
    shape = kernel.shape[factor]
    rate = kernel.rate[factor]
    summed = np.zeros((width, LANES))
    for i in range(size):
        for j in range(i):
            pair = i * (i + 1) // 2 + j
            apart = load(distance, pair)
            weight = load(weighted, pair) * _elasticity(shape, apart * rate)
            weight /= greater(apart * apart, 1e-200)
            for c in used:
                gap = load(place, i * width + c) - load(place, j * width + c)
                store(summed, c, load(summed, c) + weight * gap * gap)
    return scale * summed.sum(axis=1)
