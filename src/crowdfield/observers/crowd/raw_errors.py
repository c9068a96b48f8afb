"""Each observer's error before any correction, and whether it is large enough to matter.

Sound stations differ from what their neighbours imply, and some by much more than others. So the
default tolerance is learned as an empirical null (Efron 2004, Large-scale simultaneous hypothesis
testing). With q_j for observer j's mean squared standard score,

    log sqrt(q_j) ~ N(centre, spread^2)    among sound observers,

and an error matters once it is beyond the range that this predicts. This is done for the whole
error, and again for its varying part, which the ground's lasting differences do not blur.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy import special

from crowdfield import priors
from crowdfield.arrays import MAD_TO_SD, TINY, Flags, Floats, Ints
from crowdfield.observers.crowd.local.residuals import Residuals, piecewise
from crowdfield.observers.crowd.local.state import ReadingState
from crowdfield.observers.crowd.local.statistics import added_by_observer
from crowdfield.observers.crowd.parameters import Parameters
from crowdfield.observers.faults.fault import FEWEST_FOR_SHAPE
from crowdfield.observers.tolerance import Tolerance
from crowdfield.tables.parsing.durations import DAY

_BY_CHANCE = 0.003  # the share of sound observers beyond the limit, if the null were exactly normal
_WIDEST_SPREAD = 0.45  # a wider one is taken to come from faults, which must not excuse each other
_MAD_EFFICIENCY = 0.37  # against the sd, in a normal sample (Rousseeuw and Croux 1993)
_NULL_STEPS = 6  # rounds of fitting the null and choosing its members
_CLIP = 10.0  # the largest score that counts in full, so that a spike or two cannot make a fault
_FAR = 3.0  # a standard score
_FAR_BY_CHANCE = 0.01  # the share of a real network's sound readings beyond it
_LATE_RISE = 8.0  # the factor on that share which shows a fault that has just begun
_TWICE = 4.0  # twice an error, as a ratio of mean squares
_RECENT_SHARE = 0.2  # of a record
_LONGEST_RECENT = 7 * DAY
# The three columns of a sum are over a whole record, its episodes, and its recent part.
_WHOLE, _EPISODIC, _RECENT = range(3)


class RawErrors(NamedTuple):
    """Sums over each observer's readings. Those of shape (J, 3) are over three sets of them."""

    rows: Floats  # (J, 3)
    scores: Floats  # (J, 3): squared errors, over a sound observer's variance
    excess: Floats  # (J, 3): squared errors, over the user's squared tolerance
    far: Floats  # (J, 3): the readings that lie beyond `_FAR` from its mean error
    varying: Floats  # as `scores`, about the observer's mean error
    sound_variance: Floats
    recent_in_episodes: Floats  # the number of rows

    @classmethod
    def added(cls, parts: Sequence["RawErrors"], members: Sequence[Ints]) -> "RawErrors":
        return cls(*(added_by_observer(values, members) for values in zip(*parts, strict=True)))


def raw_errors(
    state: ReadingState, parameters: Parameters, tolerance: Tolerance | None
) -> RawErrors:
    """The local step that sums up one tile's errors."""
    pieces = piecewise(partial(_sums, tolerance=tolerance), state, parameters)
    return RawErrors(*(np.concatenate(values) for values in zip(*pieces, strict=True)))


@dataclass(frozen=True)
class Materiality:
    """Whose error matters. Every array has an entry for each observer."""

    sums: RawErrors
    unblamed: Flags  # the model finds no fault in them, so the null starts from them
    given: bool  # the user gave a tolerance
    learns: bool  # a default is learned, which needs long records of a field and not ratings

    @cached_property
    def mean_scores(self) -> Floats:
        """(J, 3): the mean squared standard score in each set of readings."""
        return self.sums.scores / np.maximum(self.sums.rows, 1)

    @property
    def whole(self) -> Floats:
        """q_j, the mean squared standard score over the whole record."""
        return self.mean_scores[:, _WHOLE]

    @cached_property
    def varying(self) -> Floats:
        """As `whole`, for the error about each observer's own mean."""
        return self.sums.varying / self.sums.rows[:, _WHOLE]

    @cached_property
    def sound_variance(self) -> Floats:
        return self.sums.sound_variance / self.sums.rows[:, _WHOLE]

    @cached_property
    def null(self) -> "_Null":
        return _Null.fitted(self.whole, self._long, self.unblamed)

    @cached_property
    def varying_null(self) -> "_Null":
        return _Null.fitted(self.varying, self._long, self.unblamed)

    @property
    def matters(self) -> Flags:
        """Whether the error is beyond the tolerance, over the record or in its episodes."""
        if self.given:
            return np.asarray(self._excess[:, [_WHOLE, _EPISODIC]].max(axis=1) > 1)
        if not self.learns:
            return np.ones(len(self.unblamed), bool)
        whole, episodic, _ = self.mean_scores.T / self.null.limit
        # A sound observer's worst stretch is worse than its whole record, so its limit is higher.
        return np.asarray(
            (whole > 1) | (episodic > _TWICE) | (self.varying > self.varying_null.limit)
        )

    @property
    def conspicuous(self) -> Flags:
        """Whether the error is so large that it is a fault, even if it has no known shape."""
        large = self.whole > self.null.conspicuous_limit
        large |= self.varying > self.varying_null.conspicuous_limit
        return np.asarray(large & self.matters & self._long & self.learns)

    @property
    def lately(self) -> Flags:
        """Whether it has lately been far off much more often than before, and than others."""
        rows = self.sums.rows
        far = self.sums.far
        recent = far[:, _RECENT] / np.maximum(rows[:, _RECENT], 1)
        earlier = (far[:, _WHOLE] - far[:, _RECENT]) / np.maximum(
            rows[:, _WHOLE] - rows[:, _RECENT], 1
        )
        usual = np.maximum(np.maximum(earlier, np.median(recent)), _FAR_BY_CHANCE)
        found = (recent > _LATE_RISE * usual) & (far[:, _RECENT] >= FEWEST_FOR_SHAPE)
        if self.given:
            found &= self._excess[:, _RECENT] > 1
        return np.asarray(found & self.learns)

    @property
    def used_tolerance(self) -> Floats:
        """The mean squared error, over the largest that may go unnamed."""
        learned = self.whole / self.null.conspicuous_limit
        return np.minimum(learned, self._excess[:, _WHOLE]) if self.given else learned

    @property
    def subsided(self) -> Flags:
        """Whether the recent error is within the tolerance, and half of what it was or less."""
        whole, episodic, recent = self.mean_scores.T
        if self.given:
            within = self._excess[:, _RECENT] < 1
        else:
            within = recent < self.null.conspicuous_limit
        seen = self.sums.rows[:, _RECENT] >= FEWEST_FOR_SHAPE
        seen &= (self.sums.recent_in_episodes == 0) & ~self.lately
        return np.asarray(seen & within & (_TWICE * recent < np.maximum(whole, episodic)))

    @property
    def _excess(self) -> Floats:
        return self.sums.excess / np.maximum(self.sums.rows, 1)

    @property
    def _long(self) -> Flags:
        return self.sums.rows[:, _WHOLE] >= FEWEST_FOR_SHAPE


class _Null(NamedTuple):
    """The mean squared scores of sound observers."""

    typical: float  # their median
    limit: float  # which a further sound observer exceeds with the chance `_BY_CHANCE`

    @classmethod
    def fitted(cls, squares: Floats, long: Flags, unblamed: Flags) -> "_Null":
        """Fit the normal by the median and its absolute deviation, among the `long` records.

        The fit starts from the `unblamed`, and is repeated on all who are below its limit. That
        limit is the bound of a prediction interval by Student's t.
        """
        if not long.any():
            return cls(1.0, _TWICE)
        logs = np.log(squares[long] + TINY) / 2
        members = unblamed[long] if unblamed[long].any() else logs <= np.median(logs)
        for _ in range(_NULL_STEPS):
            count = members.sum()
            centre = np.median(logs[members])
            seen = min(MAD_TO_SD * np.median(np.abs(logs[members] - centre)), _WIDEST_SPREAD)
            degrees = [_MAD_EFFICIENCY * count, priors.ERROR_SPREAD_WORTH]
            variance = np.average([seen**2, priors.ERROR_SPREAD**2], weights=degrees)
            quantile = special.stdtrit(sum(degrees), 1 - _BY_CHANCE)
            limit = centre + quantile * np.sqrt(variance * (1 + 1 / count))
            members = logs < limit
        return cls(float(np.exp(2 * centre)), float(np.exp(2 * limit)))

    @property
    def conspicuous_limit(self) -> float:
        """`limit`, but at least twice the typical error and twice what the model expects."""
        return max(self.limit, _TWICE * max(self.typical, 1))


def _sums(residuals: Residuals, tolerance: Tolerance | None) -> RawErrors:
    state = residuals.state
    data = state.data
    parameters = residuals.parameters
    error = residuals.raw_error
    noise = state.each(parameters.sound_noise) * state.relative_stated
    variance = (noise + state.loo.variance) * state.local_scale + parameters.hyper.bias_sd**2
    clipped = np.clip(error, -_CLIP * np.sqrt(variance), _CLIP * np.sqrt(variance))
    about_mean = clipped - state.each(data.mean(clipped))
    # The mean that is taken away has an error of its own, which a calm spell does not shrink.
    about_variance = variance + state.loo.shared * np.maximum(1 - state.local_scale, 0)

    excess: Floats = np.zeros(len(error))
    if tolerance is not None:
        read = data.transform.unbounded(state.latent.mean)
        sound = data.transform.unbounded(state.latent.mean - error)
        allowed = np.maximum(tolerance.at(sound), np.sqrt(TINY))
        excess = np.minimum(np.abs(read - sound) / allowed, _CLIP) ** 2
    episodic = np.any([state.stuck, *state.episodes], axis=0)
    recent = _recent(state)

    def in_parts(values: Floats) -> Floats:
        return np.column_stack([state.total(values * rows) for rows in (1, episodic, recent)])

    scores = in_parts(clipped**2 / variance)
    # An episode is no spike. Clipped, it could never stand out where sound observers differ widely.
    scores[:, _EPISODIC] = state.total(episodic * error**2 / variance)
    return RawErrors(
        rows=in_parts(np.ones(len(error))),
        scores=scores,
        excess=in_parts(excess),
        far=in_parts(1.0 * (about_mean**2 > _FAR**2 * about_variance)),
        varying=state.total(about_mean**2 / about_variance),
        sound_variance=state.total(variance),
        recent_in_episodes=state.total(recent & episodic),
    )


def _recent(state: ReadingState) -> Flags:
    """The rows in the last fifth of each record, or in its last week if that is shorter."""
    data = state.data
    if data.stamps is None or data.space.clock is None:
        return np.zeros(len(data.y), bool)
    _, since, until = data.records
    length = np.minimum(_RECENT_SHARE * (until - since), _LONGEST_RECENT)
    return np.asarray(data.stamps >= state.each(until - length))
