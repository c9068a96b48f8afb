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

_DAMPING = 0.5  # stations' means and anomalies are updated in parallel, which can overshoot
_FIRST_PASSES = 4  # between steps' means and stations' means, in the first sweep
_LATER_PASSES = 2
_ANOMALY_SHARE = 0.1  # of the anomalies' variance, that counts as noise in a mean over places
_UNKNOWN = 1.0  # the variance of all the values, on the working scale
_FARTHEST = 10.0  # times the whole field's robust sd; no feature explains a larger offset
_LEVEL_RUNS = 4  # of steps, from which the level's kernel is learned
_LEAST_GAIN = 1e-6  # a smaller one is not divided by
_NOISIEST_TRAINED_ON = 16.0  # times the median variance of a row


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
    anomaly: Floats  # (n,) each row's anomaly, predicted from the other observers
    anomaly_variance: Floats  # (S,) the mean variance of those predictions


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
        backfit = Backfit(None, np.zeros(len(site)), np.zeros(len(first)))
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
        """Each layer learns from what the layers before it leave, so learning is itself a sweep."""
        noise_scale = 1.0

        def level(rows: Rows) -> PlainSolution:
            if self.level.trained and not choose_form:  # correcting observers hardly moves it
                return self.level.condition(rows)
            return self.level.learn(rows, choose_form=choose_form, scale_noise=False).condition()

        def pattern(rows: Rows) -> PlainSolution:
            some = _evened(rows) if scale_noise else rows
            learned = self.pattern.learn(some, choose_form=choose_form, scale_noise=scale_noise)
            return learned.field.condition(_with_usual_noise(rows, learned.noise_scale))

        def anomaly(rows: Rows) -> AnomalySolution:
            nonlocal noise_scale
            some = _evened(rows) if scale_noise else rows
            # What the pattern has missed of a station would pass for its noise.
            missed = means(self.station, some.y, 1 / some.variance)[self.station]
            some = replace(some, y=some.y - missed * (np.bincount(self.station) > 1)[self.station])
            field, noise_scale = self.anomaly.learn(some, choose_form, scale_noise)
            return field.condition(_with_usual_noise(rows, noise_scale))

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
        gap_variance = self._gap_variance(values.weight)

        step_means, within = self._step_means(values, self._aligned(rows, values, gap_variance))
        level = fit_level(step_means)
        common = level.solved.site_means()[self.step] + within

        stations = self._station_means(rows, values, common, gap_variance)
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
            field, level, pattern, anomaly, common, stations, gap_variance, unknown
        )

    def _values(self, rows: Rows) -> _Values:
        gain = np.where(np.abs(rows.gain) < _LEAST_GAIN, _LEAST_GAIN, rows.gain)
        noise = np.maximum(rows.variance, LEAST_NOISE) / gain**2
        anomalies = 0.0 if self.backfit.lasting is None else self.anomaly.spatial.terms[0].variance
        # Anomalies vary too, so in a mean over places no reading is worth much more than another.
        weight = 1 / (noise + np.median(noise) + _ANOMALY_SHARE * anomalies)
        return _Values(gain, rows.y / gain, noise, weight)

    def _aligned(self, rows: Rows, values: _Values, gap_variance: Floats) -> Floats | None:
        """The stations' offsets to start from.

        Campaigns are linked only through the pattern, which so decides how much of a campaign's
        mean is the level's.
        """
        count = self.campaign.max() + 1
        if count == 1:
            return self.backfit.lasting
        steps, within = self._step_means(values, self.backfit.lasting)
        stations = self._station_means(rows, values, steps.y[self.step] + within, gap_variance)
        shifted = stations.with_effects(indicator(self.campaign, count), np.full(count, _UNKNOWN))
        residuals = self.pattern.condition(shifted).solved.weighted_residuals()
        return stations.y - _UNKNOWN * sums(self.campaign, residuals)[self.campaign]

    def _step_means(self, values: _Values, lasting: Floats | None) -> tuple[Rows, Floats | float]:
        """The level's T rows: the mean of each step, less the offsets of the stations in it.

        Also returns how the level changes from each row's step to its own moment.
        """
        _, value, noise, weight = values
        passes = _FIRST_PASSES if lasting is None else _LATER_PASSES
        if lasting is None:
            lasting = np.zeros(len(self.first))
        within: Floats | float = 0.0
        for _ in range(passes):
            by_step = means(self.step, value - lasting[self.station], weight)
            if self.lag is not None:
                left = values.value - by_step[self.step] - lasting[self.station]
                within = self._within_steps(by_step, left, weight)
                value = values.value - within
            lasting = means(self.station, value - by_step[self.step] - self.backfit.anomaly, weight)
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

    def _station_means(
        self, rows: Rows, values: _Values, common: Floats, gap_variance: Floats
    ) -> Rows:
        """The pattern's S rows: the mean of each station, less the level and the anomalies."""
        gain, value, noise, weight = values
        share = weight / sums(self.station, weight)[self.station]
        effects = None
        if rows.effects is not None:
            entries = (share / gain, self.station, np.arange(len(share) + 1))
            effects = sparse.csr_array(sparse.csr_array(entries).T @ rows.effects)
        return replace(
            rows,
            y=sums(self.station, share * (value - common - self.backfit.anomaly)),
            gain=np.ones(len(self.first)),
            variance=_variance_of_means(self.station, noise, weight) + gap_variance,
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

    def _gap_variance(self, weight: Floats) -> Floats:
        """The variance that unseen anomalies leave in the mean of a record with gaps, (S,).

        It is v min(tau / k, 1) (1 - k / T), as for k draws without replacement from T steps: v is
        the anomalies' variance, k the effective number of readings, and tau the steps for which
        an anomaly lasts.
        """
        seen = sums(self.station, weight) ** 2 / (sums(self.station, weight**2) + TINY)
        duration = 1 + 2 * self.anomaly.length
        unseen = np.maximum(1 - seen / (self.step.max() + 1), 0)
        return self.backfit.anomaly_variance * np.minimum(duration / (seen + TINY), 1) * unseen


@dataclass(frozen=True)
class NetworkSolution:
    field: NetworkField
    level: PlainSolution
    pattern: PlainSolution
    anomaly: AnomalySolution
    common: Floats  # (n,) the level at each row
    stations: Rows  # the pattern's
    gap_variance: Floats  # (S,)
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
        never_checked = _UNKNOWN * (means(station, unknown) == _UNKNOWN)
        return LeaveOut(
            self.common + pattern.mean[station] + anomaly,
            (pattern.variance + self.gap_variance)[station] + variance + unknown,
            (pattern.shared + self.gap_variance + never_checked)[station],
        )

    def next_field(self) -> NetworkField:
        before = self.field.backfit
        mean, variance = self.anomaly.leave_out()
        share = _DAMPING if before.anomaly.any() else 1.0
        backfit = before._replace(
            anomaly=before.anomaly + share * (mean - before.anomaly),
            anomaly_variance=means(self.field.station, variance),
        )
        anomaly = replace(self.field.anomaly, length=self.anomaly.length())
        return replace(self.field, anomaly=anomaly, backfit=backfit)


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


def _evened(rows: Rows) -> Rows:
    """Rows to learn from: without the noisiest, and as if none were steadier than the median.

    Observers' noise was judged against the present kernel, and taken as it is would confirm it.
    """
    usual = np.median(rows.variance)
    even = np.maximum(rows.variance, usual)
    return replace(rows, variance=np.where(even > _NOISIEST_TRAINED_ON * usual, IGNORED, even))


def _with_usual_noise(rows: Rows, scale: float) -> Rows:
    """Shift all variances so that the usual one is scaled. Smaller ones fall in proportion."""
    usual = float(np.median(rows.variance))
    change = usual * scale - usual
    share = 1 if change > 0 else np.minimum(rows.variance / usual, 1)
    return replace(rows, variance=rows.variance + change * share)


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
