"""Covariance functions. Every kernel is a sum of terms, and every term a product of factors.

With d the distance between two points in units of the lengths, the factors are (Rasmussen and
Williams 2006, chapter 4):

    matern12               exp(-r)                      r = d
    matern32               (1 + r) exp(-r)              r = sqrt(3) d
    matern52               (1 + r + r^2 / 3) exp(-r)    r = sqrt(5) d
    squared_exponential    exp(-d^2 / 2)
    white                  1 where d = 0, and 0 elsewhere
    linear                 the points' dot product

Points are the rows of an (n, columns) array.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import iadd

import numpy as np
from scipy.spatial.distance import cdist

from crowdfield.arrays import Floats, number
from crowdfield.errors import InputError
from crowdfield.gp.numerics import BETWEEN_IDS, FAR

SHAPES = ("matern12", "matern32", "matern52", "squared_exponential", "white", "linear")
_NARROW = 8  # columns, up to which distances are found from differences
_MANY = 64  # points, for which it pays to look for repeats among the others
_NO_DISTANCE = 1e-6  # in lengths
Columns = Sequence[int] | None
Lengths = float | Sequence[float]


@dataclass(frozen=True)
class Factor:
    """A correlation over some columns of the points, with one length or one for each column."""

    shape: str
    columns: tuple[int, ...] | None  # None until `Kernel.over` says which
    lengths: tuple[float, ...] = ()
    shortest: float = 0.0  # that a length may be learned to be

    def scaled(self, points: Floats) -> Floats:
        chosen = points if self.columns is None else points[:, self.columns]
        return chosen / np.array(self.lengths or 1.0)

    def __call__(self, a: Floats, b: Floats) -> Floats:
        a = self.scaled(a)
        b = self.scaled(b)
        if self.shape == "linear":
            return a @ b.T
        if len(a) > _MANY and b.shape[1] <= _NARROW:  # a table repeats its places and its times
            which, first = number(*b.T)
            if 2 * len(first) < len(b):
                return self._between(a, b[first]).take(which, axis=1)
        return self._between(a, b)

    def _between(self, a: Floats, b: Floats) -> Floats:
        return _profile(self.shape, _distances(a, b, self.shape == "white"))[0]


@dataclass(frozen=True)
class Term:
    """A named component of the field. With no factors it is a constant."""

    variance: float
    factors: tuple[Factor, ...] = ()
    name: str = ""
    fixed: bool = False  # the variance is known, and not to be learned

    @property
    def columns(self) -> set[int]:
        return {column for factor in self.factors for column in factor.columns or ()}

    def __call__(self, a: Floats, b: Floats) -> Floats:
        if not self.factors:
            return np.full((len(a), len(b)), self.variance)
        matrix = self.factors[0](a, b)
        for factor in self.factors[1:]:
            matrix *= factor(a, b)
        matrix *= self.variance
        return matrix


@dataclass(frozen=True)
class Kernel:
    """A covariance function. Kernels add and multiply, and a number scales one."""

    terms: tuple[Term, ...]

    def __add__(self, other: "Kernel") -> "Kernel":
        return Kernel(self.terms + other.terms)

    def __mul__(self, other: "Kernel | float") -> "Kernel":
        right = other if isinstance(other, Kernel) else constant(other)
        return Kernel(
            tuple(
                Term(a.variance * b.variance, a.factors + b.factors, a.name or b.name)
                for a in self.terms
                for b in right.terms
            )
        )

    __rmul__ = __mul__

    def __call__(self, a: Floats, b: Floats) -> Floats:
        """The covariance matrix, (len(a), len(b))."""
        return reduce(iadd, (term(a, b) for term in self.terms))

    def named(self, name: str) -> "Kernel":
        return Kernel(tuple(replace(term, name=name) for term in self.terms))

    def over(self, columns: Sequence[int]) -> "Kernel":
        """This kernel with `columns` given to each factor that names none."""

        def bound(factor: Factor) -> Factor:
            own = tuple(columns) if factor.columns is None else factor.columns
            if len(factor.lengths) not in (0, 1, len(own)):
                raise InputError(
                    f"The kernel has {len(factor.lengths)} lengths for {len(own)} coordinates. "
                    "Give one length, or one for each."
                )
            return replace(factor, columns=own)

        return self.with_factors(bound)

    def with_factors(self, change: Callable[[Factor], Factor]) -> "Kernel":
        return Kernel(tuple(replace(t, factors=tuple(map(change, t.factors))) for t in self.terms))

    def paired(self, a: Floats, b: Floats) -> Floats:
        """The covariance of each row of `a` with the same row of `b`."""
        total = np.zeros(len(a))
        for term in self.terms:
            product = np.full(len(a), term.variance)
            for factor in term.factors:
                left = factor.scaled(a)
                right = factor.scaled(b)
                if factor.shape == "linear":
                    product *= np.sum(left * right, axis=1)
                else:
                    product *= _profile(factor.shape, np.linalg.norm(left - right, axis=1))[0]
            total += product
        return total

    def diagonal(self, points: Floats) -> Floats:
        return self.paired(points, points)

    @property
    def parameters(self) -> Floats:
        """The log of each term's variance, followed by the logs of its lengths."""
        return np.log(
            [
                value
                for term in self.terms
                for value in (term.variance, *(x for f in term.factors for x in f.lengths))
            ]
        )

    def with_parameters(self, parameters: Floats) -> "Kernel":
        values = iter(np.exp(parameters).tolist())

        def refilled(factor: Factor) -> Factor:
            return replace(factor, lengths=tuple(next(values) for _ in factor.lengths))

        return Kernel(
            tuple(
                Term(next(values), tuple(map(refilled, t.factors)), t.name, t.fixed)
                for t in self.terms
            )
        )

    def metric(self, width: int) -> Floats:
        """A scale for each column, under which near points are the most correlated.

        It is the root of the sum of variance / length^2 over the factors that use the column.
        A column of ids, which only a white factor uses, breaks ties: an item is then nearer to
        itself than to others with the same features, and is never merged with them.
        """
        roughness = np.zeros(width)
        for term in self.terms:
            for factor in term.factors:
                if factor.lengths:
                    columns = range(width) if factor.columns is None else factor.columns
                    roughness[list(columns)] += term.variance / np.square(factor.lengths)
        for ids in (f.columns for t in self.terms for f in t.factors if f.shape == "white"):
            if ids and len(ids) == 1 and roughness.any() and not roughness[ids[0]]:
                roughness[ids[0]] = BETWEEN_IDS**2
        return np.sqrt(roughness)


class Pairs:
    """All pairs of some points. What no parameter changes is kept, since a search asks again."""

    def __init__(self, points: Floats) -> None:
        self.points = points
        self._kept: dict[Factor, Floats] = {}

    def correlation(self, factor: Factor) -> tuple[Floats, Floats | None]:
        """The factor's matrix, and the derivative of its log in the log of all its lengths."""
        if len(factor.lengths) > 1:
            scaled = factor.scaled(self.points)
            return _profile(factor.shape, _distances(scaled, scaled), with_slope=True)
        key = Factor("" if factor.lengths else factor.shape, factor.columns)
        if key not in self._kept:
            points = key.scaled(self.points)
            found = _distances(points, points) if factor.lengths else key(self.points, self.points)
            self._kept[key] = found
        if not factor.lengths:
            return self._kept[key], None
        return _profile(factor.shape, self._kept[key] / factor.lengths[0], with_slope=True)


class KernelMatrix:
    """A kernel's matrix on some points, kept with what its gradient needs."""

    def __init__(self, kernel: Kernel, pairs: Pairs) -> None:
        self._points = pairs.points
        self._terms: list[tuple[Floats | float, list[tuple[Factor, Floats]]]] = []
        self.matrix = np.zeros((len(pairs.points), len(pairs.points)))
        for term in kernel.terms:
            product: Floats | float = term.variance
            slopes = []
            for factor in term.factors:
                value, slope = pairs.correlation(factor)
                product = product * value
                if slope is not None:
                    slopes.append((factor, slope))
            self.matrix += product
            self._terms.append((product, slopes))

    def gradient(self, weights: Floats) -> Floats:
        """The gradient of `sum(weights * matrix)` in the kernel's parameters.

        For a term T, dT / d log variance = T, and dT / d log length = T slope. Where each column
        has a length, it has its share of the squared distance.
        """
        gradient: list[float] = []
        for product, slopes in self._terms:
            weighted = weights * product
            gradient.append(weighted.sum())
            for factor, slope in slopes:
                if len(factor.lengths) == 1:
                    gradient.append(float(np.vdot(weighted, slope)))
                    continue
                x = factor.scaled(self._points - self._points.mean(axis=0))
                by_pair = weighted * slope / np.maximum(_distances(x, x), _NO_DISTANCE) ** 2
                cross = np.sum(x * (by_pair @ x), axis=0)
                gradient.extend(2 * (by_pair.sum(axis=1) @ x**2 - cross))
        return np.array(gradient)


def _distances(a: Floats, b: Floats, exactly: bool = False) -> Floats:
    """Differences lose no digits, and products are faster where there are many columns."""
    if exactly or a.shape[1] <= _NARROW:
        return cdist(a, b)
    return np.sqrt(np.maximum(np.sum(a**2, 1)[:, None] + np.sum(b**2, 1) - 2 * a @ b.T, 0))


def _profile(shape: str, d: Floats, with_slope: bool = False) -> tuple[Floats, Floats | None]:
    """A correlation at the distances d, which are overwritten, and -d log(it) / d log d."""
    if shape == "white":
        return (d == 0).astype(float), None
    if shape == "squared_exponential":
        d *= d
        return np.exp(np.maximum(-d / 2, -FAR)), d
    if shape != "matern12":
        d *= np.sqrt(2 * SHAPES.index(shape) + 1)
    r = np.minimum(d, FAR, out=d)
    decay = np.exp(-r)
    if shape == "matern12":
        return decay, r
    rise = 1 + r
    if shape == "matern32":
        return rise * decay, r * r / rise if with_slope else None
    bend = r * r / 3
    return (rise + bend) * decay, bend * rise / (rise + bend) if with_slope else None


def stationary(shape: str, length: Lengths = 1.0, columns: Columns = None) -> Kernel:
    lengths = tuple(np.atleast_1d(length).astype(float).tolist())
    if min(lengths) <= 0:
        raise InputError(f"A kernel's length must be positive, not {length}.")
    return _single(shape, columns, lengths)


def squared_exponential(length: Lengths = 1.0, columns: Columns = None) -> Kernel:
    """A kernel for functions that are smooth at every scale."""
    return stationary("squared_exponential", length, columns)


def matern(smoothness: float = 1.5, length: Lengths = 1.0, columns: Columns = None) -> Kernel:
    """A Matérn kernel of smoothness 0.5 (rough), 1.5 or 2.5."""
    if smoothness not in (0.5, 1.5, 2.5):
        raise InputError(f"A Matérn kernel's smoothness is 0.5, 1.5 or 2.5, not {smoothness}.")
    return stationary(SHAPES[int(smoothness)], length, columns)


def constant(variance: float = 1.0) -> Kernel:
    """An unknown level, the same everywhere."""
    if variance <= 0:
        raise InputError(f"A kernel's variance must be positive, not {variance}.")
    return Kernel((Term(float(variance)),))


def linear(columns: Columns = None) -> Kernel:
    """An unknown slope along each column."""
    return _single("linear", columns)


def white(columns: Columns = None) -> Kernel:
    """A part of its own for each distinct point."""
    return _single("white", columns)


def _single(shape: str, columns: Columns, lengths: tuple[float, ...] = ()) -> Kernel:
    factor = Factor(shape, None if columns is None else tuple(columns), lengths)
    return Kernel((Term(1.0, (factor,)),))
