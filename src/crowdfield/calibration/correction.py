"""The part of the crowd's shared error that is a function of its level and of the conditions.

With m the crowd's level, the truth is m + h(m, c)' beta, plus what varies in place and time. Each
covariate x, the level or a condition, enters h as a broken line B(x) that is level beyond the range
that the references saw. Only the gain goes on beyond it. With d = m - the mean level seen,

    h = [1, d, the turns of B(m), beyond(m),
         and for each condition: B(c), d B(c), beyond(c), d beyond(c)].

beyond(x) is the distance outside that range. It is zero at every reference, so its coefficient
keeps its prior: it moves no estimate, and widens the intervals.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from crowdfield import priors
from crowdfield.arrays import Floats
from crowdfield.gp.parts.curves import ONE, Basis, BrokenLines, straight

_WELL_SEEN = (0.01, 0.99)  # quantiles of a covariate, beyond which its effect is level
GAIN = 1  # the position of d, both among the columns of h and among its blocks
TURNS = 2  # the position of the turns of B(m) among the blocks
_KNOTS = (0.16, 0.5, 0.84)  # quantiles at which a broken line may turn
_LEVELS = np.linspace(-10, 10, 401)  # a grid on the working scale, to invert the correction
_LEAST_SPREAD = 0.02  # of the level at the references; the readings' spread is one


class Block(NamedTuple):
    """Columns of a design, whose coefficients are independent with one prior variance."""

    columns: Floats  # (n, columns)
    sd: float  # of the prior, or the centre of its own prior if it is learned
    learned: bool = False


@dataclass(frozen=True)
class Covariates:
    """What the references saw. Each array has a last axis: the level, then the conditions."""

    centre: Floats
    spread: Floats
    knots: Floats  # (knots, covariates)
    well_seen: Floats  # (2, covariates): the lowest and highest
    seen: Floats  # (2, covariates)

    @classmethod
    def of(cls, seen: Floats, conditions: Floats) -> "Covariates":
        """From the covariates at the references, and the conditions at all the crowd's sites."""
        level_spread = np.hypot(seen[:, 0].std(), _LEAST_SPREAD)
        spread = np.array([level_spread, *(column.std() or 1.0 for column in conditions.T)])
        knots = np.quantile(seen, _KNOTS, axis=0)
        well_seen = np.quantile(seen, _WELL_SEEN, axis=0)
        return cls(seen.mean(axis=0), spread, knots, well_seen, np.quantile(seen, [0, 1], axis=0))

    def usual(self, level: Floats) -> Floats:
        """Covariates with each condition at its median at the references."""
        return np.column_stack([level, np.tile(self.knots[1, 1:], (len(level), 1))])

    def blocks(self, covariates: Floats) -> list[Block]:
        return [Block(basis(covariates), sd, learned) for basis, sd, learned in self._blocks]

    @cached_property
    def basis(self) -> Basis:
        """h(m, c)."""
        return Basis(tuple(product for block, _, _ in self._blocks for product in block.products))

    @property
    def loudness(self) -> BrokenLines:
        """The level less its centre, and that difference's size, both level outside `well_seen`."""
        ends = self.well_seen[:, 0]

        def curves(level: Floats) -> Floats:
            rise = np.clip(level, *ends) - self.centre[0]
            return np.hstack([rise, np.abs(rise)])

        return BrokenLines.tabulating(0, [*ends, self.centre[0]], curves)

    @cached_property
    def _blocks(self) -> list[tuple[Basis, float, bool]]:
        """The columns of each block, their prior sd, and whether that is learned."""
        rise = straight(0, self.centre[0])
        blocks = [
            (Basis.of(ONE), priors.OFFSET_SD, False),
            (Basis.of([rise]), priors.GAIN_SD, False),
            (Basis.of([self._level_turns()]), priors.BEND_SD, True),
            (Basis.of([self._beyond(0, 1.0)]), priors.BEYOND_SD, False),
        ]
        for k in range(1, len(self.centre)):
            line = self._line(k)
            outside = self._beyond(k, self.spread[k])
            blocks += [
                (Basis.of([line]), priors.CONDITION_SD, True),
                (Basis.of([rise, line]), priors.CONDITION_SD, True),
                (Basis.of([outside], [rise, outside]), priors.BEYOND_SD, False),
            ]
        return blocks

    def _beyond(self, k: int, unit: float) -> BrokenLines:
        """How far covariate k is outside the range seen, with its sign."""
        ends = self.seen[:, k]
        return BrokenLines.tabulating(k, ends, lambda x: (x - np.clip(x, *ends)) / unit)

    def _line(self, k: int) -> BrokenLines:
        """B(c) for condition k."""
        ends = self.well_seen[:, k]

        def curves(condition: Floats) -> Floats:
            held = np.clip(condition, *ends)
            return np.hstack([held - self.centre[k], self._turns(held, k)]) / self.spread[k]

        return BrokenLines.tabulating(k, [*ends, *self.knots[:, k]], curves)

    def _level_turns(self) -> BrokenLines:
        """The level's hinges, with one more for peaks, which are few and matter most."""
        ends = self.well_seen[0, 0], self.seen[1, 0]
        peak = (self.knots[-1, 0] + self.well_seen[1, 0]) / 2

        def curves(level: Floats) -> Floats:
            held = np.clip(level, *ends)
            return np.hstack([self._turns(held, 0), np.maximum(held - peak, 0)]) / self.spread[0]

        return BrokenLines.tabulating(0, [*ends, *self.knots[:, 0], peak], curves)

    def _turns(self, values: Floats, k: int) -> Floats:
        """(n, 3), from (n, 1): a hinge at each knot of covariate k. All are zero at its median."""
        low, middle, high = (values - self.knots[:, k]).T
        return np.column_stack([np.minimum(low, 0), np.abs(middle) / 2, np.maximum(high, 0)])


@dataclass(frozen=True)
class Correction:
    """m + h(m, c)' beta."""

    covariates: Covariates
    weights: Floats  # the posterior mean of beta, and then of any other weights
    root: Floats  # R, where R R' is their covariance

    def __call__(self, level: Floats, conditions: Floats | None = None) -> Floats:
        """Without conditions, the usual ones are meant."""
        inputs = self.covariates.usual(level)
        if conditions is not None:
            inputs[:, 1:] = conditions
        design = self.covariates.basis(inputs)
        return level + design @ self.weights[: design.shape[1]]

    def loadings(self, level: Floats) -> Floats:
        """(n, p): L, where L L' is the covariance of the correction's error in usual conditions."""
        design = self.covariates.basis(self.covariates.usual(level))
        return design @ self.root[: design.shape[1]]

    @property
    def gain(self) -> float:
        """The slope of the truth on the crowd's level, over one sd of the readings either way."""
        low, high = self(self.covariates.centre[0] + np.array([-1.0, 1.0]))
        return float(high - low) / 2

    @property
    def inverse(self) -> BrokenLines:
        """From the truth to the crowd's level, under the usual conditions."""
        truths = self(_LEVELS)
        return BrokenLines.inverting(_LEVELS, truths, rises=truths[-1] > truths[0])
