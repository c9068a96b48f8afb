"""What changed beyond the weather, and beyond what changed elsewhere.

With y the truth in a step, x the terms of the weather and c the truth in the control,

    E[y] = c exp(a + x'b),  or for a quantity with no true zero,  E[y] = c + a + x'b,

where a is one level before, another after, and others in the time around them. The effect is the
difference of the first two. The proportional form is fitted by quasi-Poisson regression, so it is
about means and not medians, and zeros do no harm.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial import KDTree

from crowdfield.arrays import TINY, Flags, Floats, chunks, spaced
from crowdfield.errors import InputError
from crowdfield.inference.output import Output
from crowdfield.inference.result import Result
from crowdfield.progress import counted
from crowdfield.queries.blocks import Blocks
from crowdfield.queries.calendar import clock_of
from crowdfield.queries.changes import unexplained, weather_steps
from crowdfield.queries.geometry import regions
from crowdfield.queries.geometry.geography import usual_gap
from crowdfield.queries.means import localised
from crowdfield.tables.parsing.durations import DAY
from crowdfield.tables.weather import read_weather

REST = "rest"
_CONTEXT = 2  # the record is used this far on each side, in lengths of the two periods together
_POINTS = 600_000  # that are predicted, unless that leaves too few steps or spots
_FEWEST_STEPS = 400  # to which a period is thinned
_SPOTS = (6, 60)  # the fewest and the most that stand for an area
_MOST_SITES = 40  # that stand for the rest of the network
_SHORTEST = 4  # steps in a period
_RIDGE = 1.0  # on the weather's terms, in steps
_ITERATIONS = 8


class Effects(NamedTuple):
    draws: Floats  # (k, count): the logarithm of a ratio, or a difference
    allowed_for: list[str]  # the quantities of the weather


@dataclass(frozen=True)
class Cause:
    output: Output
    proportional: bool
    control: list[Floats] | str | None  # the spots of areas, or `REST`
    weather: Any

    def effects(
        self,
        spots: list[Floats],
        periods: list[Floats],
        others: Floats,
        count: int,
        rng: np.random.Generator,
    ) -> Effects:
        """`others` are all the observed steps in the chosen hours."""
        result = self.output.result
        clock = clock_of(result)
        steps, inside = _context(periods, others)
        terms: Floats = np.zeros((len(steps), 0))
        named: list[str] = []
        if self.weather is not None:
            weather = weather_steps.at_steps(
                read_weather(self.weather, clock.timezone), clock, steps
            )
            terms, named = weather_steps.terms(weather, clock, steps)
        usable = np.isfinite(terms.sum(axis=1))
        _check(inside, usable, terms.shape[1])

        sites = self._sites()
        series = sum(min(len(each), _SPOTS[0]) for each in [*spots, *sites])
        most = max(_POINTS // (3 * series), _FEWEST_STEPS)
        parts = (np.flatnonzero(usable & own) for own in (*inside, ~inside.any(axis=0)))
        kept = np.sort(np.concatenate([own[spaced(len(own), most)] for own in parts]))
        steps, inside, terms = steps[kept], inside[:, kept], terms[kept]

        segment = np.r_[0, np.cumsum(np.diff(inside, axis=1).any(axis=0))]
        levels = np.equal.outer(segment, np.unique(segment))
        wanted = np.zeros(levels.shape[1] + terms.shape[1])
        wanted[segment[inside.argmax(axis=1)]] = -1, 1
        design = np.column_stack([levels, terms - terms.mean(axis=0)])
        penalty = np.r_[np.full(levels.shape[1], TINY), np.full(terms.shape[1], _RIDGE)]

        values = _values(result, spots, steps)
        controls = self._controls(spots, sites, steps)
        fits = [
            _regress(own, control, design, penalty, wanted, self.proportional)
            for own, control in zip(values, controls, strict=True)
        ]
        effect, residuals, contrasts = map(np.array, zip(*fits, strict=True))
        block = unexplained.blocks_of(steps, segment, DAY / clock.step)
        errors = unexplained.errors(steps, segment, block, residuals, contrasts, count, rng)
        return Effects(effect[:, None] + errors, named)

    def _sites(self) -> list[Floats]:
        if not isinstance(self.control, str):
            return self.control or []
        last = np.unique(np.vstack(regions.select(self.output, "observers", None, 1).spots), axis=0)
        return list(last[spaced(len(last), _MOST_SITES), None])

    def _controls(self, spots: list[Floats], sites: list[Floats], steps: Floats) -> Floats:
        """The control's estimate for each region in each step.

        (k, steps). The rest is the median of the sites that are not a region's neighbours.
        """
        shape = len(spots), len(steps)
        if not sites:
            return np.full(shape, float(self.proportional))
        values = _values(self.output.result, sites, steps)
        if self.control != REST:
            return np.broadcast_to(values.mean(axis=0), shape)
        level = values.mean(axis=1, keepdims=True)
        values = values / (level + TINY) if self.proportional else values - level
        place = list(self.output.result.space.place)
        at = np.vstack(sites)[:, place]
        gap = usual_gap(at)
        away = np.array([KDTree(each[:, place]).query(at)[0] >= gap for each in spots])
        if not away.any(axis=1).all():
            raise InputError(
                "control='rest' needs observers away from each place that is asked about. Name "
                "places or smaller areas, or allow for the weather instead."
            )
        distinct, which = np.unique(away, axis=0, return_inverse=True)
        return np.array([np.median(values[own], axis=0) for own in distinct])[which]


def _context(periods: list[Floats], others: Floats) -> tuple[Floats, Flags]:
    """The steps of the periods and of the time around them, and which are in each, (2, n)."""
    reach = _CONTEXT * sum(np.ptp(each) + 1 for each in periods)
    near = [(each[0] - reach <= others) & (others <= each[-1] + reach) for each in periods]
    steps = others[np.any(near, axis=0)]
    return steps, np.array([np.isin(steps, each) for each in periods])


def _check(inside: Flags, usable: Flags, terms: int) -> None:
    for name, own in zip(("before", "after"), inside, strict=True):
        if 2 * usable[own].sum() < own.sum():
            raise InputError(
                f"The weather is known in only {usable[own].mean():.0%} of the steps of {name}. "
                "Give it for both periods."
            )
    if (inside & usable).sum(axis=1).min() < _SHORTEST or usable.sum() < 2 * terms:
        raise InputError(
            "These periods have too few steps to tell a change from what comes and goes. Choose "
            "longer ones, or leave out control and weather."
        )


def _values(result: Result, spots: list[Floats], steps: Floats) -> Floats:
    """The estimate for each region in each step, (k, steps)."""
    most = int(np.clip(_POINTS // (len(spots) * len(steps)), *_SPOTS))
    spots = [each[:most] for each in spots]
    nearby = localised(result, roughly=True).posterior
    found = []
    for some in counted(list(chunks(len(spots), _POINTS // (10 * len(steps)) or 1))):
        points, weights = Blocks.crossed(result.space, spots[some], steps[:, None]).points()
        mean, variance = nearby.predict(points)
        values = result.transform.moments(mean, np.sqrt(variance))[0]
        shifts = result.doubts.at(points)
        values[shifts.rows] += np.sum(shifts.chance * shifts.size, axis=0)
        found.append((weights @ np.maximum(values, result.transform.lower)).reshape(-1, len(steps)))
    return np.vstack(found)


def _regress(
    values: Floats,
    control: Floats,
    design: Floats,
    penalty: Floats,
    wanted: Floats,
    proportional: bool,
) -> tuple[Floats, Floats, Floats]:
    """The effect; and residuals e and weights c, for which the effect's error is about c'e."""
    if not proportional:
        solver = np.linalg.solve(design.T @ design + np.diag(penalty), design.T)
        coefficients = solver @ (values - control)
        return wanted @ coefficients, values - control - design @ coefficients, wanted @ solver
    # A little is added to both, so that a dry spell is no division by zero.
    values, control = (each / (each.mean() + TINY) + 0.01 for each in (values, control))
    fitted = (values + control) / 2
    for _ in range(_ITERATIONS):
        weighted = design.T * fitted
        solver = np.linalg.solve(weighted @ design + np.diag(penalty), weighted)
        coefficients = solver @ (np.log(fitted / control) + values / fitted - 1)
        fitted = control * np.exp(design @ coefficients)
    return wanted @ coefficients, values / fitted - 1, wanted @ solver
