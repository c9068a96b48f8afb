"""Each observer's departure from a straight line: a Gaussian process over the truth.

The process is kept at K evenly spaced knots and is straight between them, so it is a linear model
with K hat functions as its basis. All J observers are fitted at once, at a cost linear in their
readings.
"""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from crowdfield.arrays import Floats, Ints, chunks, sums

_KNOTS = 20
_ENOUGH = 10  # readings that can show a bend
# Squared-exponential kernels as (sd, length), in shares of the truth's range. The first is no bend.
_KERNELS = ((0.0, 1.0), *((sd, length) for sd in (0.03, 0.1, 0.3) for length in (0.12, 0.25, 0.5)))
_PENALTY = 2.0  # nats that a bend must gain over a straight line
_LINE_SD = 3.0  # of the level and the rise of the line under a bend, in the truth's range
_AT_ONCE = 2048  # observers
# The three-point Gauss-Hermite rule for a standard normal.
_NODES = np.array([-(3**0.5), 0, 3**0.5])
_MASS = np.array([1, 4, 1]) / 6


class Linearisation(NamedTuple):
    """f(z) = mean + slope (z - E z) + a residual of this variance, for a Gaussian z."""

    mean: Floats
    slope: Floats
    variance: Floats


@dataclass(frozen=True)
class Bends:
    knots: Floats  # (K,)
    heights: Floats  # (J, K)
    offer: Ints  # (J,) which of `_KERNELS` each observer has; 0 is a straight line
    doubt: Floats  # (J,) the mean posterior variance of each observer's bend

    @classmethod
    def none(cls, observers: int) -> "Bends":
        flat = np.zeros((observers, _KNOTS))
        return cls(np.linspace(-1, 1, _KNOTS), flat, np.zeros(observers, int), np.zeros(observers))

    def __call__(self, observer: Ints | int, truth: Floats) -> Floats:
        """Beyond the knots a bend stays level, so that the observer's line takes over."""
        left, share = _between(self.knots, truth)
        return self.heights[observer, left] * (1 - share) + self.heights[observer, left + 1] * share

    def linearised(self, observer: Ints | int, truth: Floats, variance: Floats) -> Linearisation:
        """The best line where the truth z is Gaussian: its slope is cov(f(z), z) / var(z)."""
        values = self(observer, _quadrature_points(truth, variance))
        mean = _MASS @ values
        rise = (_MASS * _NODES) @ values
        residual = np.maximum(_MASS @ (values - mean) ** 2 - rise**2, 0)
        return Linearisation(mean, rise / np.sqrt(variance), residual)

    def refitted(
        self,
        observer: Ints,
        y: Floats,
        precision: Floats,
        truth: Floats,
        variance: Floats,
        choose: bool,
    ) -> "Bends":
        """Regress `y` on an uncertain truth. With `choose`, each kernel is chosen by evidence.

        With B the hat functions at an observer's rows and W their precisions, the data enter
        through the tridiagonal Gram matrix E[B' W B] and the information E[B' W y].
        """
        count = np.bincount(observer)
        nodes = _quadrature_points(truth, variance)
        knots = np.linspace(nodes.min(), nodes.max(), _KNOTS)
        left, share = _between(knots, nodes)
        cell = (observer * _KNOTS + left).ravel()
        weight = _MASS[:, None] * precision

        def totals(values: Floats, shift: int = 0) -> Floats:
            """Weighted sums at each row's left knot, or with a `shift` at its right, (J, K)."""
            found = sums(cell + shift, (weight * values).ravel(), len(count) * _KNOTS)
            return found.reshape(-1, _KNOTS)

        diagonal = totals((1 - share) ** 2) + totals(share**2, 1)
        off_diagonal = totals(share * (1 - share))
        information = totals((1 - share) * y) + totals(share * y, 1)

        heights = np.zeros(information.shape)
        chosen = self.offer.copy()
        bend_variance = np.zeros(len(count))
        roots = _prior_roots() * np.ptp(knots)
        eligible = np.flatnonzero((count >= _ENOUGH) & (choose | (chosen > 0)))
        for part in chunks(len(eligible), _AT_ONCE):
            some = eligible[part]
            upper = off_diagonal[some, :, None] * np.eye(_KNOTS, k=1)
            gram = diagonal[some, :, None] * np.eye(_KNOTS) + upper + upper.mT
            if choose:
                evidence = np.array([_regress(root, gram, information[some])[0] for root in roots])
                evidence[0] += _PENALTY
                chosen[some] = evidence.argmax(axis=0)
            _, curve, degrees = _regress(roots[chosen[some]], gram, information[some])
            bent = chosen[some] > 0
            heights[some] = _without_line(curve, gram) * bent[:, None]
            # Two of the degrees of freedom are the line's.
            bend_variance[some] = np.maximum(degrees - 2, 0) / gram.sum(axis=(1, 2)) * bent
        return Bends(knots, heights, chosen, bend_variance)


def _quadrature_points(mean: Floats, variance: Floats) -> Floats:
    """The Gauss-Hermite nodes of each N(mean, variance), (3, n)."""
    return mean + _NODES[:, None] * np.sqrt(variance)


def _between(knots: Floats, truth: Floats) -> tuple[Ints, Floats]:
    """The knot to the left of each truth, and the share of the way to the next."""
    position = np.clip((truth - knots[0]) / (knots[1] - knots[0]), 0, len(knots) - 1)
    left = np.minimum(np.nan_to_num(position).astype(int), len(knots) - 2)
    return left, position - left


def _line() -> Floats:
    """The basis of straight lines at the knots, (K, 2)."""
    return np.column_stack([np.ones(_KNOTS), np.linspace(-0.5, 0.5, _KNOTS)])


@cache
def _prior_roots() -> Floats:
    """For each kernel, R such that R R' is the prior covariance at the knots, over a unit range."""
    line = _line()
    gaps = line[:, 1] - line[:, 1:]
    covariances = [
        _LINE_SD**2 * line @ line.T + sd**2 * np.exp(-((gaps / length) ** 2) / 2)
        for sd, length in _KERNELS
    ]
    values, vectors = np.linalg.eigh(covariances)
    return vectors * np.sqrt(np.maximum(values, 0))[:, None]


def _regress(root: Floats, gram: Floats, information: Floats) -> tuple[Floats, Floats, Floats]:
    """Bayesian linear regression for the heights R w, where w ~ N(0, I).

    With the Gram matrices G (J, K, K) and the information b (J, K), w has precision
    A = R' G R + I and mean A^-1 R' b. Returns the log evidence less a constant,
    (b' R A^-1 R' b - log |A|) / 2, the heights, and the degrees of freedom, K - tr A^-1.
    """
    precision = root.mT @ gram @ root + np.eye(_KNOTS)
    covariance = np.linalg.inv(precision)
    projected = root.mT @ information[:, :, None]
    weights = covariance @ projected
    evidence = (np.sum(weights * projected, axis=(1, 2)) - np.linalg.slogdet(precision)[1]) / 2
    return evidence, (root @ weights)[:, :, 0], _KNOTS - np.einsum("bii->b", covariance)


def _without_line(curve: Floats, gram: Floats) -> Floats:
    """Take out each curve's best line, which is fitted apart, under the priors on lines."""
    line = _line()
    best = np.linalg.pinv(line.T @ gram @ line) @ line.T @ gram @ curve[:, :, None]
    return curve - (line @ best)[:, :, 0]
