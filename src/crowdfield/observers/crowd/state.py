"""What passes between the local step, which sees readings, and the global one, which does not."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from itertools import pairwise
from typing import ClassVar, Self

import numpy as np

from crowdfield.arrays import Flags, Floats, Ints
from crowdfield.observers.faults.base import Fault


@dataclass(frozen=True)
class Sums:
    """Sums over readings, so those of separate tiles add up."""

    _OF_ALL: ClassVar[tuple[str, ...]] = ()  # the fields without a row for each observer

    @classmethod
    def gathered(cls, parts: Sequence[Self], members: Sequence[Ints]) -> Self:
        """The sum of the tiles' parts, each of which has rows for its `members`."""
        if len(parts) == 1:
            return parts[0]
        observers, totals = 1 + max(int(some.max()) for some in members), []
        for name in (field.name for field in fields(cls)):
            values = [getattr(part, name) for part in parts]
            if name in cls._OF_ALL:
                totals.append(np.sum(values, axis=0))
                continue
            totals.append(np.zeros((observers, *values[0].shape[1:])))
            for some, rows in zip(members, values, strict=True):
                totals[-1][some] += rows
        return cls(*totals)


@dataclass(frozen=True)
class Tally(Sums):
    """What observers are judged on."""

    _OF_ALL = ("surprises", "lagged", "contrasts")

    gram: Floats  # weighted products of the faults' columns, a constant, and the error
    rows: Floats
    count: Floats  # of the rows that tell something
    plain: Floats  # squared residuals, clipped but not weighted
    by_claim: Floats  # the change in log variance per unit of noise that scales with the claim
    by_excess: Floats  # and per unit that adds to it
    doubt: Floats  # the variance of the others' view that differs from row to row
    shared: Floats  # and that which does not
    surprises: Floats  # a histogram of squared standard scores
    lagged: Floats  # the product of successive scores, and their square
    contrasts: Floats  # weighted products of the shared conditions' columns and the error

    def about_means(self) -> Floats:
        """`gram` with each observer's weighted means taken out."""
        totals = self.gram[:, -2]
        return self.gram - totals[:, :, None] * totals[:, None] / (totals[:, -2:-1, None] + 1e-9)


@dataclass(frozen=True)
class Account(Sums):
    """What observers are described by, a row each."""

    rows: Floats
    products: Floats  # unweighted, of the faults' columns and a constant
    truth: Floats
    doubt: Floats  # the variance of the others' view that differs from row to row
    shared: Floats  # and that which does not
    stuck: Floats
    stuck_error: Floats  # squared
    wild: Floats
    wild_error: Floats

    def of(self, members: Ints) -> "Account":
        return Account(*(getattr(self, field.name)[members] for field in fields(self)))


@dataclass(frozen=True)
class Population:
    """The priors that the crowd teaches. Coefficients are the faults' columns, then the bias."""

    centres: Floats  # each team's typical coefficients; team 0 sets the scale
    spreads: Floats  # the sd of each coefficient among sound observers
    noise: Floats  # each team's typical variance
    noise_spread: float  # the sd of its log among sound observers
    unit: float  # the sd of a sound observer's error against the others
    doubt: float  # the typical variance of the others' view
    tame: float  # the least variance to be wild against, or ties would shrink it to nil
    claims_hold: bool  # nothing can check the stated sds, so what they leave over is the truth's
    fault_shares: Floats
    bias_shares: Floats
    noise_shares: Floats
    wild_shares: Floats
    conditions: Floats  # coefficients of the error that the whole crowd shares


@dataclass(frozen=True)
class Opinion:
    """The posterior of each observer."""

    team: Ints  # its make, or the group that it colludes with
    voice: Ints  # itself, or the first of those whose errors move with its own
    chorus: Ints  # how many share that voice
    colludes: Flags
    coefficients: Floats  # the last is the offset from the others' view, whoever is to blame
    bias: Floats
    bias_variance: Floats
    gain_variance: Floats
    noise: Floats
    offset: Floats  # what its readings alone say of the offset
    offset_variance: Floats
    prior_bias: Floats  # the Gaussian prior on its bias that stands in for the mixture
    prior_variance: Floats
    fault_chances: Floats
    bias_chances: Floats
    noisy_chance: Floats
    trust: Floats  # as far as bias and noise go
    dropped: Flags

    def of(self, members: Ints) -> "Opinion":
        if len(members) == len(self.team):
            return self
        some = Opinion(*(getattr(self, field.name)[members] for field in fields(self)))
        return replace(some, voice=np.unique(some.voice, return_inverse=True)[1])


def spans(faults: tuple[Fault, ...]) -> list[slice]:
    """Where each fault's coefficients lie."""
    ends = np.cumsum([0, *(fault.width for fault in faults)]).tolist()
    return [slice(start, stop) for start, stop in pairwise(ends)]


def gains(coefficients: Floats, faults: tuple[Fault, ...]) -> Floats:
    """The gain in each row of coefficients. If it is estimated at all, it comes first."""
    return 1 + coefficients[..., 0] * (bool(faults) and faults[0].follows_truth)


def truth_columns(faults: tuple[Fault, ...]) -> list[int]:
    """The coefficients of the faults that follow the truth."""
    return list(range(sum(fault.width for fault in faults if fault.follows_truth)))
