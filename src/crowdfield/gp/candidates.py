"""The kernels that a field may have: a plain start, and proposals that must raise the evidence.

Each layer of a network has a rough and a smooth term, since its long records can weigh them. In a
snapshot a rough term would pass for noise, so there the evidence chooses one smoothness.

Variances and lengths here are only where the search starts. Values and coordinates have unit
spread, and time is counted in steps.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from crowdfield import priors
from crowdfield.gp import covariance
from crowdfield.gp.covariance import Factor, Kernel, Term
from crowdfield.gp.space import Space
from crowdfield.tables.parsing.durations import DAY

# Gives the kernels to try in place of the best so far.
Proposal = Callable[[Kernel], list[Kernel]]

# The shapes to choose among, each with the relative length at which it suits the same data.
_EQUAL_LENGTHS = {"matern12": 3.0, "matern32": 1.0, "matern52": 0.8, "squared_exponential": 0.6}
_EMBEDDING = 32  # features, from which on they are taken for an embedding
_MOST_FOR_A_CURVE = 200_000  # items times features
_RESOLVED = 2.0  # the shortest length, in spacings of the places
_RANGE = 12**0.5  # of a feature that is spread evenly, in sds
_SCALE_APART = 8.0  # a broad term starts this many times longer, and a fine one its square shorter
_SLIGHT = 0.1  # the share of the variance with which a lesser term starts
_MEAN = covariance.constant().named("mean")

STEP_MEAN = "step mean"
_STEP_MEAN_VARIANCE = 10.0  # times that of a mean over all the places, so that it is nearly free
_MOST_WORTH = 4000.0  # readings in all


class Scatter(NamedTuple):
    """The sizes of a network's raw variation, from which its priors are set."""

    lasting: float  # a robust variance of the stations' offsets
    widest: float  # their plain variance: a feature may explain those that stand far out
    passing: float  # the typical variance about a station's offset
    places: int


@dataclass(frozen=True)
class KernelPrior:
    """What is expected of a kernel before it is learned. By default, next to nothing."""

    medians: Kernel = field(default_factory=lambda: Kernel(()))  # matched to terms by name
    most_sites: float = np.inf  # the likelihood of more is tempered to that of so many
    ceilings: Mapping[str, float] = field(default_factory=dict)  # on the named terms' variances


@dataclass(frozen=True)
class Candidates:
    """A first kernel, and proposals to change it. A kernel's first term is its main one."""

    start: Kernel
    proposals: tuple[Proposal, ...] = ()
    with_nugget: "Candidates | None" = None  # the same, for data that can show a nugget
    prior: KernelPrior = field(default_factory=KernelPrior)


def lasting(space: Space, nugget: bool, sites: float = np.inf) -> Candidates:
    """For a field over places, features and items. `nugget` says that the data can show one."""
    parts: list[Kernel] = []
    proposals: list[Proposal] = []
    if space.place:
        parts.append(_spatial(space).named("pattern"))
        proposals += [_smoothness, _second_scale, partial(_anisotropy, space)]
    if space.features:
        curve = _curve(space, sites)
        trend = _trend(space, "trend") * 0.3
        if space.place:
            parts.append(trend)
            proposals.append(partial(_with, curve * _SLIGHT))
        elif _is_large_embedding(space):
            parts.append(trend)
        else:
            parts.append(curve)
            proposals += [_relevance, _smoothness, partial(_with, trend)]
    if space.item:
        parts.append((covariance.white(space.item) * (0.3 if parts else 1.0)).named("own"))
    elif nugget and parts:
        own = (covariance.white(space.lasting) * 0.05).named("own")
        if space.place:  # real ground is never quite smooth; a function of features may be
            parts.append(own)
        else:
            proposals.append(partial(_with, own))
    start = _total([*parts, _MEAN])
    return Candidates(start, tuple(proposals), None if nugget else lasting(space, True, sites))


def level(space: Space) -> Candidates:
    """For what all places share over time."""
    assert space.clock is not None
    day = DAY / space.clock.step
    start = _rough_and_smooth(
        Factor("matern12", space.time, lengths=(20.0,)), "level", "squared_exponential"
    )
    if day > 2:
        shape = Factor("squared_exponential", space.time_of_day)  # a few harmonics of the day
        change = Factor("matern32", space.time, lengths=(10 * day,), shortest=2 * day)
        start += Kernel((Term(0.2, (shape, change), "daily cycle"),))
    return Candidates(start + _MEAN)


def pattern(space: Space, scatter: Scatter, shared_places: bool) -> Candidates:
    """For what lasts at fixed stations. Each site has a part of its own.

    Unless shared places show it, that part is held to the size of what passes. Larger differences
    are left to the observers' biases, among which a sound minority can still be found.
    """
    variance = scatter.lasting + scatter.passing / 2
    medians = _over_stations(space, "pattern", "squared_exponential") * (variance / 2)
    proposals: list[Proposal] = []
    if space.place:
        proposals.append(partial(_anisotropy, space))
    if space.features:
        medians += _trend(space, "trend") * max(scatter.widest, variance)
        proposals.append(partial(_with, _curve(space) * _SLIGHT))
    medians += covariance.white(space.lasting).named("own") * (variance / 3)
    prior = KernelPrior(medians, ceilings={} if shared_places else {"own": scatter.passing})
    return Candidates(medians + _MEAN, tuple(proposals), prior=prior)


def anomaly(space: Space, scatter: Scatter, shared_places: bool) -> Candidates:
    """For what differs from station to station at one step.

    Each step's mean has been taken out. A nearly free term for that mean keeps the negative
    correlation that this leaves from being taken for the field's, as in restricted likelihood.
    """
    shares = _over_stations(space, "anomaly", "matern32") * 0.5
    if space.place and space.features:  # a feature's effect changes with the hour and the season
        shares += _trend(space, "passing trend") * _SLIGHT
    if shared_places:
        shares += covariance.white(space.lasting).named("passing detail") * _SLIGHT
    medians = shares * scatter.passing
    mean = covariance.constant(_STEP_MEAN_VARIANCE * scatter.passing / scatter.places)
    prior = KernelPrior(medians, min(priors.WORTH_OF_A_PLACE * scatter.places, _MOST_WORTH))
    return Candidates(medians + mean.named(STEP_MEAN), prior=prior)


def for_prediction(anomalies: Kernel) -> Kernel:
    """The kernel with each step's mean as doubtful as it is, and no longer nearly free.

    Otherwise intervals would swell between one step and the next.
    """
    terms = (
        replace(t, variance=t.variance / _STEP_MEAN_VARIANCE) if t.name == STEP_MEAN else t
        for t in anomalies.terms
    )
    return Kernel(tuple(terms))


def moving(space: Space, still: Candidates) -> Candidates:
    """For a field in time whose observers do not stay in one place. `still` is for what lasts."""
    if not space.lasting:
        return level(space)
    passing = _passing(space) + covariance.matern(1.5, 10.0, space.time).named("level")
    return Candidates(still.start + passing * 0.3, still.proposals)


def _passing(space: Space) -> Kernel:
    return (_spatial(space) * covariance.matern(0.5, priors.ANOMALY_STEPS, space.time)).named(
        "anomaly"
    )


def _trend(space: Space, name: str) -> Kernel:
    return covariance.linear(space.features).named(name) * (1 / len(space.features))


def _curve(space: Space, sites: float = np.inf) -> Kernel:
    """As over places, a length below the sites' spacing would pass off noise as truth."""
    length = len(space.features) ** 0.5
    factor = Factor("matern52", space.features, (length,), _RANGE / sites)
    return Kernel((Term(1.0, (factor,), "features"),))


def _over_stations(space: Space, name: str, smoothest: str) -> Kernel:
    """The rough part reaches across the network."""
    factor = _spatial(space).terms[0].factors[0]
    return _rough_and_smooth(replace(factor, shape="matern12", lengths=(1.0,)), name, smoothest)


def _rough_and_smooth(rough: Factor, name: str, smoothest: str) -> Kernel:
    """Two terms, whose variances say how smooth the field is. No small change tips a choice."""
    smooth = replace(rough, shape=smoothest, lengths=(rough.lengths[0] / 2,))
    share = priors.ROUGH_SHARES[name]
    return Kernel((Term(share, (rough,), name), Term(1 - share, (smooth,), f"smooth {name}")))


def _is_large_embedding(space: Space) -> bool:
    """Whether a curve would cost too much: neighbours screen poorly among so many features."""
    count = len(space.features)
    items = 0 if space.items is None or space.time else len(space.items)
    return count >= _EMBEDDING and count * items > _MOST_FOR_A_CURVE


def _spatial(space: Space) -> Kernel:
    """Below the places' spacing, a component would only pass off observers' errors as truth."""
    spacing = 0.0 if space.places is None else _RESOLVED * space.places.spacing
    factor = Factor("matern32", space.place or space.lasting, lengths=(0.5,), shortest=spacing)
    return Kernel((Term(1.0, (factor,)),))


def _total(parts: list[Kernel]) -> Kernel:
    return Kernel(tuple(term for part in parts for term in part.terms))


def _main_with(kernel: Kernel, factor: Factor) -> Kernel:
    main, *rest = kernel.terms
    return Kernel((replace(main, factors=(factor,)), *rest))


def _smoothness(kernel: Kernel) -> list[Kernel]:
    """Each other shape for the main term. A smoother one suits the data at a shorter length."""
    (old,) = kernel.terms[0].factors
    lengths = np.divide(old.lengths, _EQUAL_LENGTHS[old.shape])
    return [
        _main_with(kernel, replace(old, shape=shape, lengths=tuple(lengths * ratio)))
        for shape, ratio in _EQUAL_LENGTHS.items()
        if shape != old.shape
    ]


def _with(extra: Kernel, kernel: Kernel) -> list[Kernel]:
    return [kernel + extra]


def _second_scale(kernel: Kernel) -> list[Kernel]:
    """A second term like the main one, either much broader or much finer."""
    main = kernel.terms[0]

    def pair(shape: str, ratio: float, share: float, name: str) -> Kernel:
        first = main.factors[0]
        factor = replace(first, shape=shape, lengths=tuple(x * ratio for x in first.lengths))
        second = Term(main.variance * share, (factor, *main.factors[1:]), f"{name} {main.name}")
        return kernel + Kernel((second,))

    return [
        pair("matern12", ratio=_SCALE_APART, share=0.5, name="broad"),
        pair("matern32", ratio=1 / _SCALE_APART**2, share=0.02, name="fine"),
    ]


def _relevance(kernel: Kernel) -> list[Kernel]:
    """A length for each feature: automatic relevance determination."""
    factor = kernel.terms[0].factors[0]
    count = len(factor.columns or ())
    if count < 2:
        return []
    return [_main_with(kernel, replace(factor, lengths=factor.lengths * count))]


def _anisotropy(space: Space, kernel: Kernel) -> list[Kernel]:
    """A length along each direction, in every factor over places."""

    def directed(factor: Factor) -> Factor:
        if factor.columns != space.place or not factor.lengths:
            return factor
        lengths = (factor.lengths[0] * 2**0.5,) * len(space.directions)
        return replace(factor, columns=space.directions, lengths=lengths)

    return [kernel.with_factors(directed)]
