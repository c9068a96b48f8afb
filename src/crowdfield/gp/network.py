"""A field in time over fixed stations, as three layers:

    z(x, t) = level(t) + pattern(x) + anomaly(x, t)

With a separable covariance and complete records the layers are independent problems: the level is
fitted to the steps' means, the pattern to the stations' means, and the anomalies to what is left.
Gaps couple them weakly, so each solve is one sweep of backfitting, which starts where the last one
ended. The cost is linear in the number of steps.

A station is an observer at a place. There are n rows, S stations and T steps.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from crowdfield.arrays import (
    TINY,
    Floats,
    Ints,
    indicator,
    means,
    medians,
    number,
    pairs,
    robust_sd,
    sums,
)
from crowdfield.gp import candidates
from crowdfield.gp.anomalies import Anomalies, AnomalySolution
from crowdfield.gp.covariance import Kernel, Term
from crowdfield.gp.field import Learned, PlainField, PlainSolution
from crowdfield.gp.layout import Table
from crowdfield.gp.posterior import Broadcast, Posterior
from crowdfield.gp.rows import IGNORED, LEAST_NOISE, LeaveOut, Rows
from crowdfield.gp.solvers.windows import Windows
from crowdfield.gp.space import Space

_PASSES = 2  # between steps' means and stations' means, in a sweep
_UNKNOWN = 1.0  # the variance of all the values, on the working scale
_FARTHEST = 10.0  # times the whole field's robust sd; no feature explains a larger offset
_LEVEL_RUNS = 4  # of steps, from which the level's kernel is learned
_STEADIEST = 0.25  # a share of the rows
_LEAST_GAIN = 1e-6  # a smaller one is not divided by


class Network(NamedTuple):
    """Where and when n rows were read, at m sites."""

    points: Floats  # (m, d)
    site: Ints
    place: Ints
    observer: Ints
    y: Floats  # as they were read; only the priors' scales are taken from them
    lag: Floats | None = None  # of each row behind its site's time, in steps


class Backfit(NamedTuple):
    """What one sweep hands to the next."""

    lasting: Floats | None  # (S,) each station's pattern plus effects; None before the first sweep
    # Unseen steps leave an error in the mean of a record with gaps. Both are (S,).
    gap_error: Floats  # as far as the other stations' anomalies show it
    gap_variance: Floats  # of the rest


class _Values(NamedTuple):
    """Rows as direct readings of the truth. Each is (n,)."""

    gain: Floats
    value: Floats  # y / gain
    noise: Floats  # its variance
    weight: Floats  # in means over a step or a station


# Fits one layer to its rows.
_Fit = Callable[[Rows], PlainSolution]


@dataclass(frozen=True)
class NetworkField:
    space: Space
    step: Ints  # of each row
    station: Ints  # of each row
    first: Ints  # a row of each station
    campaign: Ints  # of each station; no two campaigns have a step in common
    lag: Floats | None  # of each row behind its step
    visit: Ints  # of each row: a number for its observer at its step
    level: PlainField
    pattern: PlainField
    anomaly: Anomalies
    backfit: Backfit

    @classmethod
    def create(
        cls,
        space: Space,
        network: Network,
        nugget: bool,
        solver: str = "auto",
        learned: Kernel | None = None,
        given: Kernel | None = None,
    ) -> Self:
        """`learned` is an earlier fit's kernel, and `given` a user's for the pattern."""
        points, site, place, observer, y, lag = network
        step_of_site, site_of_step = number(points[:, space.time[0]])
        step = step_of_site[site]
        steps = np.arange(len(site_of_step))
        station, first = pairs(observer, place)
        places = points[site[number(place)[1]]]
        of_level, of_pattern, of_anomaly = _split(learned or Kernel(()), space)
        times = points[site_of_step]
        series = Windows(times, steps, space.time[0], _LEVEL_RUNS)
        level = PlainField.create(times, steps, candidates.level(space), series, of_level)
        scatter = _scatter(y, step, station, len(places))
        lasting = candidates.pattern(space, scatter, nugget)
        if given is not None:  # its constants go last, where `_split` expects them
            terms = sorted(given.terms, key=lambda term: not term.factors)
            lasting = candidates.Candidates(Kernel(tuple(terms)))
        pattern = PlainField.create(places, place[first], lasting, solver, of_pattern)
        passing = candidates.anomaly(space, scatter, nugget)
        near = space.place or space.lasting
        table = Table.of(station, step, points[site[first]], near, times[:, space.time[0]])
        anomaly = Anomalies.create(table, space.time[0], passing, of_anomaly)
        backfit = Backfit(None, *np.zeros((2, len(first))))
        visit = pairs(observer, step)[0]
        return cls(
            space,
            step,
            station,
            first,
            _campaigns(station, step),
            lag,
            visit,
            level,
            pattern,
            anomaly,
            backfit,
        )

    @property
    def kernel(self) -> Kernel:
        return self.level.kernel + self.pattern.kernel + self.anomaly.kernel

    @property
    def method(self) -> str:
        return f"{self.pattern.method} for the pattern, a table for anomalies"

    def with_kernel(self, kernel: Kernel) -> Self:
        level, pattern, anomaly = _split(kernel, self.space)
        return replace(
            self,
            level=self.level.with_kernel(level or self.level.kernel),
            pattern=self.pattern.with_kernel(pattern or self.pattern.kernel),
            anomaly=self.anomaly.with_kernel(anomaly or self.anomaly.kernel),
        )

    def learn(
        self, rows: Rows, *, choose_form: bool = False, scale_noise: bool = True
    ) -> Learned["NetworkField", "NetworkSolution"]:
        """Each layer learns from what the layers before it leave, so learning is itself a sweep.

        Only the pattern has a form to choose.
        """
        noise_scale = 1.0

        def level(rows: Rows) -> PlainSolution:
            if self.level.trained and not choose_form:  # correcting observers hardly moves it
                return self.level.condition(rows)
            return self.level.learn(rows, scale_noise=False).condition()

        def pattern(rows: Rows) -> PlainSolution:
            vague = scale_noise and not self.pattern.trained  # most biases are still to be found
            return self.pattern.learn(rows, choose_form=choose_form, scale_noise=vague).condition()

        def anomaly(rows: Rows) -> AnomalySolution:
            nonlocal noise_scale
            # What the pattern has missed of a station would pass for its noise.
            missed = means(self.station, rows.y, 1 / rows.variance)
            centred = rows.y - (missed * (np.bincount(self.station) > 1))[self.station]
            # The steadiest were judged against the present kernel, and would only confirm it.
            least = np.quantile(rows.variance, _STEADIEST) * scale_noise
            evened = replace(rows, y=centred, variance=np.maximum(rows.variance, least))
            field, noise_scale = self.anomaly.learn(evened, scale_noise)
            return field.condition(rows.scaled(noise_scale))

        solution = self._sweep(rows, level, pattern, anomaly)
        return Learned(solution.field, noise_scale, lambda: solution)

    def condition(self, rows: Rows) -> "NetworkSolution":
        return self._sweep(
            rows, self.level.condition, self.pattern.condition, self.anomaly.condition
        )

    def neighbours(self, observer: Ints, count: int) -> Ints:
        return self.anomaly.table.neighbours(observer, count)

    def _sweep(
        self,
        rows: Rows,
        fit_level: _Fit,
        fit_pattern: _Fit,
        fit_anomaly: Callable[[Rows], AnomalySolution],
    ) -> "NetworkSolution":
        values = self._values(rows)
        step_means, within = self._step_means(values, self._aligned(rows, values))
        level = fit_level(step_means)
        common = level.solved.site_means()[self.step] + within

        stations = self._station_means(rows, values, common)
        pattern = fit_pattern(stations.folded())
        lasting = stations.y - stations.variance * pattern.solved.weighted_residuals()

        rest = values.value - common - lasting[self.station]
        anomaly = fit_anomaly(Rows(rest, np.ones(len(rest)), values.noise, rows.observer))

        field = replace(
            self,
            level=level.field,
            pattern=pattern.field,
            anomaly=anomaly.field,
            backfit=self.backfit._replace(lasting=lasting),
        )
        unknown = self._unknown_level(values.noise)
        return NetworkSolution(
            field, level, pattern, anomaly, common, stations, values.weight, unknown
        )

    def _values(self, rows: Rows) -> _Values:
        gain = np.where(np.abs(rows.gain) < _LEAST_GAIN, _LEAST_GAIN, rows.gain)
        noise = np.maximum(rows.variance, LEAST_NOISE) / gain**2
        # Anomalies vary too, so in a mean over places no reading is worth much more than another.
        weight = 1 / (noise + np.median(noise))
        return _Values(gain, rows.y / gain, noise, weight)

    def _aligned(self, rows: Rows, values: _Values) -> Floats | None:
        """The stations' offsets to start from.

        Campaigns are linked only through the pattern, which so decides how much of a campaign's
        mean is the level's.
        """
        count = self.campaign.max() + 1
        if count == 1:
            return self.backfit.lasting
        steps, within = self._step_means(values, self.backfit.lasting)
        stations = self._station_means(rows, values, steps.y[self.step] + within)
        shifted = stations.with_effects(indicator(self.campaign, count), np.full(count, _UNKNOWN))
        residuals = self.pattern.condition(shifted).solved.weighted_residuals()
        return stations.y - _UNKNOWN * sums(self.campaign, residuals)[self.campaign]

    def _step_means(self, values: _Values, lasting: Floats | None) -> tuple[Rows, Floats | float]:
        """The level's T rows: the mean of each step, less the offsets of the stations in it.

        Also returns how the level changes from each row's step to its own moment.
        """
        _, value, noise, weight = values
        if lasting is None:
            lasting = np.zeros(len(self.first))
        within: Floats | float = 0.0
        for _ in range(_PASSES):
            by_step = means(self.step, value - lasting[self.station], weight)
            if self.lag is not None:
                left = values.value - by_step[self.step] - lasting[self.station]
                within = self._within_steps(by_step, left, weight)
                value = values.value - within
            lasting = means(self.station, value - by_step[self.step], weight)
            lasting -= self.backfit.gap_error
            lasting -= np.average(lasting, weights=sums(self.station, weight))
        by_step = means(self.step, value - lasting[self.station], weight)
        variance = _variance_of_means(self.step, noise, weight)
        return Rows(by_step, np.ones(len(by_step)), variance, np.arange(len(by_step))), within

    def _within_steps(self, by_step: Floats, left: Floats, weight: Floats) -> Floats:
        """The level's slope times each row's lag, as far as the residuals `left` bear that out."""
        times = self.anomaly.table.times
        rise = np.diff(by_step) / np.maximum(np.diff(times), 1)
        slope = (np.r_[rise[:1], rise] + np.r_[rise, rise[-1:]]) / 2
        change = slope[self.step] * self.lag
        centred = change - means(self.step, change, weight)[self.step]
        return change * np.clip(weight * centred @ left / (weight * centred @ centred + TINY), 0, 1)

    def _station_means(self, rows: Rows, values: _Values, common: Floats) -> Rows:
        """The pattern's S rows: the mean of each station, less the level and what gaps leave."""
        gain, value, noise, weight = values
        share = weight / sums(self.station, weight)[self.station]
        effects = None
        if rows.effects is not None:
            entries = (share / gain, self.station, np.arange(len(share) + 1))
            effects = sparse.csr_array(sparse.csr_array(entries).T @ rows.effects)
        return replace(
            rows,
            y=sums(self.station, share * (value - common)) - self.backfit.gap_error,
            gain=np.ones(len(self.first)),
            variance=_variance_of_means(self.station, noise, weight) + self.backfit.gap_variance,
            observer=rows.observer[self.first],
            effects=effects,
        )

    def _unknown_level(self, noise: Floats) -> Floats:
        """The variance of each row's level, given the other observers, that the anomalies lack.

        They allow for an error in a step's mean, but not for one as large as when the others are
        all noisy or absent. The level is then a row's own reading, and so is no check of it.
        """
        others = sums(self.step, 1 / noise)[self.step] - sums(self.visit, 1 / noise)[self.visit]
        terms = self.anomaly.spatial.terms
        allowed = sum(term.variance for term in terms if term.name == candidates.STEP_MEAN)
        return np.clip(1 / np.maximum(others, TINY) - allowed, 0, _UNKNOWN)


@dataclass(frozen=True)
class NetworkSolution:
    field: NetworkField
    level: PlainSolution
    pattern: PlainSolution
    anomaly: AnomalySolution
    common: Floats  # (n,) the level at each row
    stations: Rows  # the pattern's
    weight: Floats  # (n,) as in `_Values`
    unknown_level: Floats  # (n,) a variance

    @cached_property
    def posterior(self) -> Posterior:
        space = self.field.space
        return Posterior(
            {
                "level": Broadcast(self.level.process, space.time),
                "pattern": Broadcast(self.pattern.process, space.lasting),
                "anomaly": self.anomaly.process(),
            }
        )

    def leave_out(self) -> LeaveOut:
        station = self.field.station
        pattern = _along_moves(self.pattern.leave_out(), self.stations)
        anomaly, variance = self.anomaly.leave_out()
        unknown = self.unknown_level
        gap_variance = self.field.backfit.gap_variance
        never_checked = _UNKNOWN * (means(station, unknown) == _UNKNOWN)
        return LeaveOut(
            self.common + pattern.mean[station] + anomaly,
            (pattern.variance + gap_variance)[station] + variance + unknown,
            (pattern.shared + gap_variance + never_checked)[station],
        )

    def next_field(self) -> NetworkField:
        """With what the gaps leave in each station's mean, as in k draws without replacement.

        k is the effective number of its readings, among T steps. Their mean anomaly exceeds that
        of all steps by its share 1 - k / T. Anomalies of the variance v that last for tau steps
        leave the variance v min(tau / k, 1) (1 - k / T).
        """
        field = self.field
        station = field.station
        anomaly = replace(field.anomaly, length=self.anomaly.length())
        mean, variance = self.anomaly.leave_out()
        seen = sums(station, self.weight) ** 2 / (sums(station, self.weight**2) + TINY)
        unseen = np.maximum(1 - seen / len(anomaly.table.times), 0)
        alike = np.minimum((1 + 2 * anomaly.length) / (seen + TINY), 1)
        backfit = field.backfit._replace(
            gap_error=unseen * means(station, mean, self.weight),
            gap_variance=unseen * alike * means(station, variance),
        )
        return replace(field, anomaly=anomaly, backfit=backfit)


def _along_moves(others: LeaveOut, stations: Rows) -> LeaveOut:
    """The pattern's leave-out prediction, with one error for all of a moved observer's stations.

    An observer's bias goes with it, so what changes when it moves is the ground's. Its stations'
    gaps g_s from the prediction, of variances v_s, are drawn to their precision-weighted mean.
    """
    observer = stations.observer
    moved = np.bincount(observer)[observer] > 1
    if not moved.any():
        return others
    own = others.variance - others.shared
    precision = 1 / (own + stations.variance)
    gap = stations.y - others.mean
    ground = own * precision * (gap - means(observer, gap, precision)[observer])
    shared = others.shared + 1 / sums(observer, precision)[observer]
    return LeaveOut(
        others.mean + moved * ground,
        np.where(moved, shared + own * precision * stations.variance, others.variance),
        np.where(moved, shared, others.shared),
    )


def _campaigns(station: Ints, step: Ints) -> Ints:
    """A number for each set of stations that is joined by steps in common."""
    count = station.max() + 1
    one = np.empty(step.max() + 1, int)  # any station of each step
    one[step] = station
    links = sparse.coo_array((np.ones(len(step), bool), (station, one[step])), (count, count))
    return connected_components(links, directed=False)[1].astype(int)


def _variance_of_means(group: Ints, noise: Floats, weight: Floats) -> Floats:
    variance = sums(group, weight**2 * noise) / (sums(group, weight) ** 2 + TINY)
    return np.clip(variance, LEAST_NOISE, IGNORED)


def _scatter(y: Floats, step: Ints, station: Ints, places: int) -> candidates.Scatter:
    """By a sweep of median polish, so that faulty stations have little say."""
    left = y - medians(step, y)[step]
    offset = means(station, left)
    left -= offset[station]
    left -= medians(step, left)[step]
    passing = float(np.median(means(station, left**2))) + LEAST_NOISE
    reach = _FARTHEST * robust_sd(y)
    widest = float(np.var(np.clip(offset - np.median(offset), -reach, reach)))
    return candidates.Scatter(robust_sd(offset) ** 2, widest, passing, places)


def _split(kernel: Kernel, space: Space) -> list[Kernel | None]:
    """A network's kernel as those of the level, the pattern and the anomalies."""
    level: list[Term] = []
    pattern: list[Term] = []
    anomaly: list[Term] = []
    for term in kernel.terms:
        columns = term.columns
        if space.time[0] in columns:
            passes = columns & set(space.lasting) or term.name == candidates.STEP_MEAN
            (anomaly if passes else level).append(term)
        elif columns or pattern:
            pattern.append(term)
        else:  # a constant that comes before the pattern's terms
            level.append(term)
    return [Kernel(tuple(terms)) if terms else None for terms in (level, pattern, anomaly)]
