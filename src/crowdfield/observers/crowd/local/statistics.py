"""Sums over each observer's readings. They add up over tiles, and are all the global step sees."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from typing import ClassVar, Self

import numpy as np

from crowdfield import priors
from crowdfield.arrays import TINY, Flags, Floats, Ints, means
from crowdfield.observers.crowd.design import Design
from crowdfield.observers.crowd.local.residuals import CLIP, Residuals, piecewise
from crowdfield.observers.crowd.local.state import ReadingState
from crowdfield.observers.crowd.parameters import Parameters
from crowdfield.observers.faults import outliers

_FEWEST_FOR_OUTLIERS = 5  # with fewer readings, an outlier cannot be told from a noisy observer
_UNKNOWABLE = 1e3  # the variance of the leave-out prediction for an isolated observer
_SLOWEST = 0.98  # the correlation of successive errors' slow parts
_LEAST_WORTH = 0.05
_LAGS = (0, 1, 12)  # readings


def added_by_observer(parts: Sequence[Floats], members: Sequence[Ints]) -> Floats:
    """(J, ...): the sum of arrays that each have rows for their own `members` alone."""
    observers = 1 + max(int(some.max()) for some in members)
    total = np.zeros((observers, *parts[0].shape[1:]))
    for some, rows in zip(members, parts, strict=True):
        total[some] += rows
    return total


@dataclass(frozen=True)
class _Sums:
    _OF_THE_CROWD: ClassVar[tuple[str, ...]] = ()  # the fields without a row for each observer

    rows: Floats  # the number of readings
    loo_variance: Floats  # the part of the prediction's variance that differs between readings
    shared_variance: Floats  # and the part that is common to all of an observer's

    @classmethod
    def added(cls, parts: Sequence[Self], members: Sequence[Ints]) -> Self:
        """The sum of several parts, each of which has rows for its `members`."""
        if len(parts) == 1:
            return parts[0]
        totals = {}
        for name in (field.name for field in fields(cls)):
            values = [getattr(part, name) for part in parts]
            if name in cls._OF_THE_CROWD:
                totals[name] = np.sum(values, axis=0)
            else:
                totals[name] = added_by_observer(values, members)
        return cls(**totals)

    @classmethod
    def stacked(cls, parts: Sequence[Self]) -> Self:
        """The sums of all observers, from those of successive sets of them."""
        ends = np.cumsum([len(part.rows) for part in parts])
        return cls.added(parts, np.split(np.arange(ends[-1]), ends[:-1]))


@dataclass(frozen=True)
class Statistics(_Sums):
    """The sufficient statistics of the observers' regressions; see `mixture` for the symbols."""

    _OF_THE_CROWD = ("score_histogram", "lagged", "contrasts")

    gram: Floats  # (J, K + 2, K + 2): the sum of [x, 1, e] [x, 1, e]' / v
    informative: Floats  # the number of readings that say something of the noise
    clipped_squares: Floats  # of the residuals, with no weights
    stated_precision: Floats  # the sum of (relative stated variance) / v
    precision: Floats  # the sum of 1 / v
    score_histogram: Floats  # of the squared standard scores, in the bins of `outliers`
    lagged: Floats  # the sum of the products of an observer's scores, at each of `_LAGS`
    contrasts: Floats  # the Gram matrix of the conditions' contrasts, and then the residual

    @property
    def mostly_single(self) -> bool:
        """Whether most readings are their observer's only one."""
        return bool(np.sum(self.rows < 2) > self.rows.sum() / 2)

    @cached_property
    def reading_worth(self) -> Floats:
        """The effective share of each observer's readings, given noise and a slow AR(1) error.

        At the lag k their correlation is c r^k, whose sum over all lags is 1 + 2 c r / (1 - r). A
        remote observer's errors hold more than the usual share of the field's, which last too.
        """
        first, later = np.clip(self.lagged[1:] / (self.lagged[0] + TINY), 0, _SLOWEST)
        fading = np.clip((later / (first + TINY)) ** (1 / (_LAGS[2] - 1)), first, _SLOWEST)
        share = self.loo_variance * self.precision / self.rows**2
        remote = np.maximum(share - np.median(share), 0) * (self.lagged[0] > 0)
        worth = 1 / (1 + 2 * first / (1 - fading) + 2 * remote * priors.ANOMALY_STEPS)
        return np.maximum(worth, np.maximum(_LEAST_WORTH, 1 / self.rows))

    def centred_gram(self, design: Design) -> Floats:
        """`gram` with each observer's weighted means taken out of the columns."""
        totals = self.gram[:, design.bias]
        weight = totals[:, design.bias, None, None] + 1e-9
        return self.gram - totals[:, :, None] * totals[:, None] / weight

    def without(self, columns: list[int]) -> "Statistics":
        """As if these columns of the design were zero."""
        gram = self.gram.copy()
        gram[:, columns] = 0
        gram[:, :, columns] = 0
        return replace(self, gram=gram)


@dataclass(frozen=True)
class Totals(_Sums):
    """The unweighted sums by which observers are described, once EM has ended."""

    given: Floats  # the number of readings; the other sums weigh repeats by their `worth`
    products: Floats  # (J, K + 1, K + 1): the sum of [x, 1] [x, 1]'
    truth: Floats
    stuck: Floats  # the number of stuck readings
    stuck_error: Floats  # and their squared residuals
    outliers: Floats
    outlier_error: Floats
    witnessed: Floats  # the number of readings that saw a local event


def sufficient_statistics(
    state: ReadingState, parameters: Parameters, robust: bool
) -> tuple[ReadingState, Statistics]:
    """The statistics. If `robust`, the readings' weights are first renewed, as an E-step."""
    work = partial(_weights_and_statistics, robust=robust)
    weights, parts = zip(*piecewise(work, state, parameters), strict=True)
    joined = outliers.Weights(*map(np.concatenate, zip(*weights, strict=True)))
    return replace(state, weights=joined), Statistics.stacked(parts)


def totals(state: ReadingState, parameters: Parameters) -> Totals:
    return Totals.stacked(piecewise(_totals, state, parameters))


def _weights_and_statistics(
    residuals: Residuals, robust: bool
) -> tuple[outliers.Weights, Statistics]:
    state = residuals.state
    variance = residuals.variance
    scale = state.local_scale
    squares = (_about_episodes(state, residuals.residual) ** 2 + state.latent.variance) / scale
    floor = residuals.parameters.hyper.variance_floor * np.minimum(state.relative_stated, 1)
    squared_scores = squares / np.maximum(variance, floor)
    bins = outliers.binned(squared_scores, scale if np.ptp(scale) else None)
    may_be_outlier = state.each(state.data.records.length >= _FEWEST_FOR_OUTLIERS) & robust
    weights = state.weights
    if robust:
        weights = _robust_weights(residuals, squared_scores, bins, may_be_outlier)
    weight = weights.precision

    precision = state.by_worth(weight * ~state.stuck / (variance * scale))
    # Where nothing happens at all, such as rain on a dry day, agreeing proves nothing.
    informative = ~state.stuck * state.amplitude / scale
    ones = np.ones(len(weight))
    rows = state.total(ones)
    contrasts = np.vstack([state.contrasts, residuals.residual])
    serial = robust and state.data.space.clock is not None
    gram = _products(state, [*state.columns, ones, residuals.error], precision)
    gram[:, -1, -1] += state.data.runs.total(precision * state.latent.variance)
    return weights, Statistics(
        rows=rows,
        loo_variance=state.total(residuals.loo_variance),
        shared_variance=_shared_variance(residuals, rows),
        gram=gram,
        informative=state.total(informative),
        clipped_squares=state.total(np.minimum(squares, CLIP * variance) * ~state.stuck),
        stated_precision=state.total(state.relative_stated / variance),
        precision=state.total(1 / variance),
        score_histogram=outliers.histogram(bins, state.counted(informative * may_be_outlier)),
        lagged=_lagged(state, residuals.residual, precision) if serial else np.zeros(len(_LAGS)),
        contrasts=contrasts * precision @ contrasts.T,
    )


def _robust_weights(
    residuals: Residuals, squared_scores: Floats, bins: Ints, may_be_outlier: Flags
) -> outliers.Weights:
    """The E-step of the outliers' mixture."""
    state = residuals.state
    own_share = (1 - state.spec.openness) * residuals.noise / residuals.variance
    weights = outliers.weights(residuals.parameters.hyper.outlier_weights, bins, own_share)
    for each in weights:
        each[~may_be_outlier] = 1
    _lower_in_episodes(state, weights, squared_scores)
    return weights


def _totals(residuals: Residuals) -> Totals:
    state = residuals.state
    squares = residuals.residual**2
    ones = np.ones(len(squares))
    rows = state.total(ones)
    outlier = state.outlier
    as_read = residuals.residual + state.data.y - state.latent.mean  # a stuck value is no bound
    return Totals(
        rows=rows,
        loo_variance=state.total(np.minimum(residuals.loo_variance, 1)),  # 1 is the data's own
        shared_variance=_shared_variance(residuals, rows),
        given=state.data.runs.total(state.counted(ones)),
        products=_products(state, [*state.columns, ones], state.by_worth(ones)),
        truth=state.total(residuals.truth),
        stuck=state.total(state.stuck),
        stuck_error=state.total(state.stuck * as_read**2),
        outliers=state.total(outlier),
        outlier_error=state.total(outlier * squares),
        witnessed=0 * rows if state.witnessed is None else state.total(~np.isnan(state.witnessed)),
    )


def _shared_variance(residuals: Residuals, rows: Floats) -> Floats:
    """(J,): the sum over each record of the variance of u, the error common to its predictions."""
    state = residuals.state
    # In a short record an offset is hardly more than a reading, and the local scale holds for it.
    scale = state.local_scale if state.spec.short_records else 1.0
    return state.total(state.loo.shared * scale) + _UNKNOWABLE * state.isolated * rows


def _products(state: ReadingState, columns: list[Floats], weight: Floats) -> Floats:
    """Each observer's weighted Gram matrix of the columns."""
    products = np.zeros((state.data.observers, len(columns), len(columns)))
    for a, column in enumerate(columns):
        weighted = weight * column
        for b in range(a, len(columns)):
            products[:, a, b] = state.data.runs.total(weighted * columns[b])
            products[:, b, a] = products[:, a, b]
    return products


def _lagged(state: ReadingState, residual: Floats, precision: Floats) -> Floats:
    """The sums of the products of standard scores that lie each of `_LAGS` apart."""
    data = state.data
    score = (residual - state.each(data.mean(residual, precision))) * np.sqrt(precision)
    same = [data.observer[lag:] == data.observer[:-lag] for lag in _LAGS[1:]]
    sums = [score[lag:] * own @ score[:-lag] for lag, own in zip(_LAGS[1:], same, strict=True)]
    # Taking out an observer's mean lowers the first autocorrelation by 1 / (count - 1), which is
    # put back. The later one is left lower, so that a short record shows no long memory by chance.
    sums[0] += same[0] @ (score**2 / state.each(np.maximum(data.counts - 1, 1)))[1:]
    return np.array([score @ score, *sums])


def _about_episodes(state: ReadingState, residual: Floats) -> Floats:
    """The residuals less each episode's mean.

    Otherwise the readings of a new episode would be weighed down as outliers, and its coefficient
    could never be learned.
    """
    residual = residual.copy()
    for column in state.episodes:
        rows = np.flatnonzero(column)
        observer = state.data.observer[rows]
        residual[rows] -= means(observer, residual[rows])[observer]
    return residual


def _lower_in_episodes(state: ReadingState, weights: outliers.Weights, squares: Floats) -> None:
    """Divide each episode's weights by how much noisier it is than its record."""
    for column in state.episodes:
        rows = np.flatnonzero(column)
        observer = state.data.observer[rows]
        excess = np.maximum(means(observer, squares[rows] * weights.precision[rows]), 1)[observer]
        weights.precision[rows] /= excess
        weights.belief[rows] /= excess
