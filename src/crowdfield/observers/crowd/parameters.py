"""What the global step estimates: a posterior for each observer, and the priors that they share.

There are J observers in G groups, and K columns in the design. A group is a make of sensor, or a
ring of colluding observers. Everything is on the working scale, where the data's variance is one.
"""

from dataclasses import dataclass, fields, replace

import numpy as np

from crowdfield import priors
from crowdfield.arrays import Flags, Floats, Ints
from crowdfield.observers.crowd import components
from crowdfield.observers.crowd.design import Design
from crowdfield.observers.crowd.specification import Specification
from crowdfield.observers.faults.condition import Condition
from crowdfield.observers.interface import Observations

MAIN_GROUP = 0  # the largest make, whose sound members define the scale of the truth
FIRST_SPREAD = 0.1  # of a sound observer's coefficients, in sds of its noise
_FIRST_NOISE = 0.05  # a variance
_FIRST_NOISE_SPREAD = 0.7  # the sd of the log of a sound observer's noise variance
_FIRST_BIAS_VARIANCE = 0.1


@dataclass(frozen=True)
class Hyperparameters:
    """The priors of the observers, which are learned from the whole crowd."""

    design: Design
    centres: Floats  # (G, K + 1): the coefficients of each group's typical member
    spreads: Floats  # (K + 1,): the sd of each coefficient among sound observers
    noise: Floats  # (G,): each group's typical noise variance
    noise_spread: float  # the sd of its log among sound observers
    error_sd: float  # of a sound observer's error against the leave-out prediction
    loo_variance: float  # the typical variance of the leave-out prediction
    variance_floor: float  # the least that outliers are judged by, as ties shrink the noise to zero
    stated_sd_holds: bool  # nothing can check the stated sds, so what is left over is the truth's
    shape_weights: Floats  # the mixture weights of `components.shapes`
    bias_weights: Floats  # of `components.biases`
    noise_weights: Floats  # of `components.noise_masses`
    outlier_weights: Floats  # of the components in `outliers`
    condition_effects: Floats  # the coefficients of the error that the whole crowd shares

    @classmethod
    def initial(cls, design: Design, groups: int, noise: float) -> "Hyperparameters":
        spreads = np.full(design.bias + 1, FIRST_SPREAD * noise**0.5)
        spreads[design.searched] = 0  # a sound observer has no episodes
        conditions = sum(isinstance(fault, Condition) for fault in design.faults)
        return cls(
            design=design,
            centres=np.zeros((groups, len(spreads))),
            spreads=spreads,
            noise=np.full(groups, noise),
            noise_spread=_FIRST_NOISE_SPREAD,
            error_sd=noise**0.5,
            loo_variance=0.0,
            variance_floor=0.0,
            stated_sd_holds=False,
            shape_weights=components.shape_start(len(components.shapes(design, spreads))),
            bias_weights=components.BIAS_START,
            noise_weights=components.NOISE_START,
            outlier_weights=priors.READING_SHARES,
            condition_effects=np.zeros(2 * conditions),
        )

    @property
    def bias_sd(self) -> float:
        """The sd of the bias among sound observers."""
        return float(self.spreads[self.design.bias])

    @property
    def main_centre(self) -> Floats:
        return np.asarray(self.centres[MAIN_GROUP])

    @property
    def main_noise(self) -> float:
        return float(self.noise[MAIN_GROUP])

    @property
    def group_biases(self) -> Floats:
        return self.centres[:, self.design.bias]

    @property
    def group_gains(self) -> Floats:
        return self.design.gains(self.centres)


@dataclass(frozen=True)
class ObserverPosterior:
    """Posterior moments and probabilities. Every array has a row for each observer.

    An observer's offset from the leave-out prediction is its own bias plus the error of that
    prediction which is common to all of its readings.
    """

    group: Ints
    source: Ints  # itself, or the first of the observers whose errors move with its own
    source_size: Ints  # how many observers share that source of error
    voice: Floats  # its weight in a vote: one, except that near copies among raters share one
    colludes: Flags
    believed: Flags  # the user has said that its surprising readings are real
    coefficients: Floats  # (J, K + 1); the constant is the whole offset
    bias: Floats
    bias_variance: Floats
    gain_variance: Floats
    noise: Floats  # a variance
    offset: Floats  # as its readings alone show it, with no prior
    offset_variance: Floats
    prior_bias: Floats  # the mean of a Gaussian prior on its bias that stands in for the mixture
    prior_variance: Floats
    fault_probabilities: Floats  # (J, faults)
    bias_probabilities: Floats  # (J, components of the bias)
    noisy_probability: Floats
    trust: Floats  # a sound observer's squared error over its own, from bias and noise alone
    dropped: Flags  # it does not follow the truth, and is left out of the field

    @classmethod
    def sound(cls, group: Ints, hyper: Hyperparameters) -> "ObserverPosterior":
        """Every observer as a sound member of its group."""
        count = len(group)
        zeros = np.zeros(count)
        bias_variance = np.full(count, hyper.bias_sd**2)
        return cls(
            group=group,
            source=np.arange(count),
            source_size=np.ones(count, int),
            voice=np.ones(count),
            colludes=np.zeros(count, bool),
            believed=np.zeros(count, bool),
            coefficients=hyper.centres[group],
            bias=zeros,
            bias_variance=bias_variance,
            gain_variance=zeros,
            noise=hyper.noise[group],
            offset=zeros,
            offset_variance=np.full(count, np.inf),
            prior_bias=hyper.group_biases[group],
            prior_variance=bias_variance,
            fault_probabilities=np.zeros((count, len(hyper.design.faults))),
            bias_probabilities=np.tile(components.BIAS_START, (count, 1)),
            noisy_probability=zeros,
            trust=np.ones(count),
            dropped=np.zeros(count, bool),
        )

    @property
    def credible(self) -> Flags:
        """Who may vouch for, or be compared with, another observer."""
        return self.believed | ~(self.dropped | self.colludes)

    @property
    def original(self) -> Flags:
        """Which observers are no copy of an earlier one. Copies' agreement is no consensus."""
        return (self.voice > 0.5) | (self.source == np.arange(len(self.source)))

    def of(self, members: Ints) -> "ObserverPosterior":
        if len(members) == len(self.group):
            return self
        some = ObserverPosterior(*(getattr(self, field.name)[members] for field in fields(self)))
        return replace(some, source=np.unique(some.source, return_inverse=True)[1])

    def with_bias_moved(self, shift: Floats) -> "ObserverPosterior":
        return replace(
            self,
            bias=self.bias + shift,
            offset=self.offset + shift,
            prior_bias=self.prior_bias + shift,
        )


@dataclass(frozen=True)
class Parameters:
    """All that a local step is told."""

    observers: ObserverPosterior
    hyper: Hyperparameters

    @classmethod
    def initial(cls, data: Observations, spec: Specification) -> "Parameters":
        group = groups_by_size(data)
        noise = spec.typical_stated or _FIRST_NOISE
        hyper = Hyperparameters.initial(spec.design, group.max() + 1, noise)
        observers = ObserverPosterior.sound(group, hyper)
        observers = replace(observers, believed=data.ids.isin(data.believed))
        if data.stated is not None:  # stated sds are not believed until they have been checked
            observers = replace(observers, noise=observers.noise + _FIRST_NOISE)
            hyper = replace(hyper, stated_sd_holds=bool(np.median(data.records.length) < 2))
        if not spec.short_records:  # records are first compared by their shape, not their level
            observers = replace(observers, prior_variance=np.full(len(group), _FIRST_BIAS_VARIANCE))
        return cls(observers, hyper)

    def of(self, members: Ints) -> "Parameters":
        return Parameters(self.observers.of(members), self.hyper)

    @property
    def design(self) -> Design:
        return self.hyper.design

    @property
    def intercept(self) -> Floats:
        """The constant in each observer's error."""
        return self.observers.coefficients[:, self.design.bias]

    @property
    def group_bias(self) -> Floats:
        return self.hyper.group_biases[self.observers.group]

    @property
    def group_noise(self) -> Floats:
        return self.hyper.noise[self.observers.group]

    @property
    def peers(self) -> Ints:
        """The group that each observer is judged against. A ring sets no standard of its own."""
        return np.where(self.observers.colludes, MAIN_GROUP, self.observers.group)

    @property
    def relative_coefficients(self) -> Floats:
        """Each observer's coefficients less those of its peers."""
        return self.observers.coefficients - self.hyper.centres[self.peers]

    @property
    def relative_bias(self) -> Floats:
        return self.observers.bias - self.hyper.group_biases[self.peers]

    @property
    def sound_noise(self) -> Floats:
        """The noise variance that each observer would have if it were like its peers."""
        return self.hyper.noise[self.peers]

    def recentred(self) -> "Parameters":
        """The same responses, against a truth that has moved to the main group's scale.

        If that group reads a + g z, the new truth is z' = a + g z. An error of b + c z becomes
        (b - a - c' a) + c' z', with c' = (c - (g - 1)) / g. The other columns are only shifted.
        """
        design = self.design
        main = self.hyper.main_centre

        def moved(coefficients: Floats) -> Floats:
            result = coefficients - main
            if design.has_gain:
                result[:, design.gain] /= design.gains(main)
                result[:, design.bias] -= result[:, design.gain] * main[design.bias]
            return result

        coefficients = moved(self.observers.coefficients)
        observers = self.observers.with_bias_moved(coefficients[:, design.bias] - self.intercept)
        return Parameters(
            replace(observers, coefficients=coefficients),
            replace(self.hyper, centres=moved(self.hyper.centres)),
        )


def groups_by_size(data: Observations) -> Ints:
    """Each observer's make, numbered from the largest."""
    return np.argsort(np.argsort(-np.bincount(data.group), kind="stable"))[data.group]
