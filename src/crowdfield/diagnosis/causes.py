"""The physical cause of a fault, where an observer's record shows one.

Each function here is one explanation. It is accepted if it accounts for most of the error, and
then gives a sentence with its evidence. Everything is in the user's units.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from crowdfield.arrays import TINY, Floats, Ints, means, spaced
from crowdfield.figures import figure
from crowdfield.gp.clock import duration
from crowdfield.tables.parsing.durations import DAY, HOUR
from crowdfield.tables.parsing.units import MIX_UPS

_FEWEST = 12  # readings on which an explanation is tried
_MOST_ROWS = 500  # a longer record is sampled
_UNEXPLAINED = 0.6  # the share of the mean absolute error that an explanation may leave
_UNEXPLAINED_BY_UNIT = 0.15  # less, since any large gain is near to some conversion
_LAGS = np.r_[-14:0, 1:15]  # in steps and in hours; time zones reach 14 hours from UTC

# The truth follows the sun if its daily swing has this correlation with the sun's, a little before.
_FOLLOWS_SUN = 0.4
_AFTERNOON = 2 * HOUR  # by which the air's warmth lags the sun

# A sensor is sunlit if a quantile of its errors under a high sun is `_BY_DAY` times a quantile of
# its absolute errors by night.
HIGH_SUN = 0.5  # a share of the sine of the sun's greatest elevation in the record
_SUNNY = 0.9  # the quantile by day, which is high since most days may be dull
_WORST_NIGHTS = 0.95  # that by night, so that a fault of some whole days is not put down to the sun
_BY_DAY = 2.0

_DAMPED = 0.4  # an indoor sensor's daily swing is below this share of that outside
_HEATED = 3.0  # or it is too warm by this multiple of the scatter of its error

_FLAT = 0.1  # a frozen sensor has less than this share of the scatter that it should have had
# It is pegged, and not dead, if its value is above one of these quantiles of the truth.
_HIGH = 0.25  # where that value is the most that it ever reads
_FAR_ABOVE = 0.95  # otherwise


class Cause(NamedTuple):
    name: str
    evidence: str
    size: float = np.nan  # of the error, if the model may not have measured it
    lasting: bool = True  # it explains the whole record, and not one episode


@dataclass(frozen=True)
class Record:
    """One observer's n readings, in order of time."""

    seconds: Floats
    value: Floats
    expected: Floats  # what a sound observer would have read
    step: float  # seconds
    episode: slice | None  # the main one of its main fault, if that has dates
    stuck: bool  # whether that fault is to repeat one value
    # The sine of the sun's elevation at its place, if the truth follows the sun as warmth does.
    sun: Callable[[Floats], Floats] | None
    # For some of these moments, their positions (m,) and `expected` at distant places (places, m).
    elsewhere: Callable[[Floats], tuple[Ints, Floats]]

    @cached_property
    def some(self) -> "Record":
        """A sample of the readings, for speed."""
        return self[spaced(len(self.value), _MOST_ROWS)]

    def __getitem__(self, rows: Ints | slice) -> "Record":
        return replace(
            self, seconds=self.seconds[rows], value=self.value[rows], expected=self.expected[rows]
        )

    @property
    def error(self) -> Floats:
        return self.value - self.expected

    @cached_property
    def daylight(self) -> Floats | None:
        """`sun` at each reading as a share of its greatest, if it has both days and nights."""
        if self.sun is None:
            return None
        height = self.sun(self.seconds)
        height = height / max(height.max(), TINY)
        return height if min(np.sum(height > HIGH_SUN), np.sum(height < 0)) >= _FEWEST / 2 else None


Explanation = Callable[[Record], Cause | None]


def follows_sun(seconds: Floats, truth: Floats, sun: Callable[[Floats], Floats]) -> bool:
    """Whether a series rises and falls each day as the air's warmth does."""
    lagged = _swing(seconds, sun(seconds - _AFTERNOON))
    return _correlation(_swing(seconds, truth), lagged) > _FOLLOWS_SUN


def cause_of(record: Record) -> Cause | None:
    """The first explanation that holds. The more specific ones come first."""
    if frozen := _frozen(record):
        return frozen
    lasting = _first(record, (_unit, _indoors, _clock, sunlit, _misplaced))
    return lasting or _in_episode(record, (_unit, _indoors))


def _first(record: Record, explanations: Iterable[Explanation]) -> Cause | None:
    if len(record.value) < _FEWEST:
        return None
    return next(filter(None, (explanation(record) for explanation in explanations)), None)


def _in_episode(record: Record, explanations: Iterable[Explanation]) -> Cause | None:
    cause = record.episode and _first(record[record.episode], explanations)
    return cause._replace(lasting=False) if cause else None


def _frozen(record: Record) -> Cause | None:
    """The cause of a record that hardly moves: pegged at the top of its range, or else dead."""
    if record.episode is None:
        return None
    values = record.value[record.episode]
    expected = record.expected[record.episode]
    value = float(np.median(values))
    far_above = value > np.quantile(record.expected, _FAR_ABOVE)
    # A true reading as large would vary in proportion.
    sound_scatter = _scatter(expected) * (
        max(value / expected.mean(), 1) if expected.min() > 0 else 1
    )
    if not record.stuck and (len(values) < _FEWEST or _scatter(values) >= _FLAT * sound_scatter):
        return None
    if value >= record.value.max() and value > np.quantile(record.expected, _HIGH):
        return Cause("pegged", f"It stays at {figure(value)}, the most that it ever reads.")
    if far_above:  # but a heated room is as steady
        pegged = Cause("pegged", f"It stays at about {figure(value)}, far above the others.")
        return _in_episode(record, [_indoors]) or pegged
    return Cause("dead", f"It stays at {'' if record.stuck else 'about '}{figure(value)}.")


def _unit(record: Record) -> Cause | None:
    """It agrees with the others after one of the `MIX_UPS`."""
    errors = {
        words: (record.value - offset) / gain - record.expected
        for words, (_, gain, offset) in MIX_UPS.items()
    }
    best = min(errors, key=lambda words: np.median(np.abs(errors[words])))
    small = np.median(np.abs(errors[best])) < _UNEXPLAINED_BY_UNIT * np.median(np.abs(record.error))
    # Any steady reading is near to zero after some conversion, so it must follow the truth too.
    if small and _scatter(errors[best]) < _UNEXPLAINED * _scatter(record.expected):
        return Cause("unit", f"It seems to be {best}.")
    return None


def _indoors(record: Record) -> Cause | None:
    """Warmer than outside by night: with little of the day's swing, or heated in any weather."""
    some = record.some
    if some.daylight is None or (warmer := float(np.median(some.error[some.daylight < 0]))) <= 0:
        return None
    inside, outside = (np.std(_swing(some.seconds, each)) for each in (some.value, some.expected))
    if inside < _DAMPED * outside:
        share = f"{inside / outside:.0%}"
        return Cause("indoors", f"Its daily swing is {share} of the others', as if indoors.")
    unrelated = _scatter(some.error) > _UNEXPLAINED * max(
        _scatter(some.expected), _scatter(some.value)
    )
    if unrelated and warmer > _HEATED * _scatter(some.error):
        words = f"It is {figure(warmer)} too warm by night and ignores the weather, as if indoors."
        return Cause("indoors", words)
    return None


def _clock(record: Record) -> Cause | None:
    """It agrees with the others once its times are shifted by whole steps or hours."""
    some = record.some
    lags = np.union1d(_LAGS * record.step, _LAGS * max(record.step, HOUR))
    lags = lags[np.abs(lags) < np.ptp(record.seconds) / 4]
    earlier = np.interp(some.seconds - lags[:, None], record.seconds, record.expected)
    left = _scatter(some.value - earlier)
    if not len(lags) or left.min() >= _UNEXPLAINED * _scatter(some.error):
        return None
    lag = lags[np.argmin(left)]
    wrong = f"{duration(abs(lag))} {'fast' if lag > 0 else 'slow'}"
    return Cause("clock", f"It agrees with the others if its clock is {wrong}.")


def sunlit(record: Record, least: float = 0.0) -> Cause | None:
    """Too high under a high sun, by more than `least`, and steady by night."""
    some = record.some
    if some.daylight is None:
        return None
    night = some.daylight < 0
    # A large gain too reads high by day, but that shows by night as well.
    gain = max(_slope(some.expected[night], some.error[night]), 0)
    error = some.error - gain * some.expected
    error = error - np.median(error[night])
    excess = float(np.quantile(error[some.daylight > HIGH_SUN], _SUNNY))
    if excess > max(least, _BY_DAY * np.quantile(np.abs(error[night]), _WORST_NIGHTS)):
        words = f"In sunshine its error is {figure(excess)} higher than by night."
        return Cause("sunlit", words, excess)
    return None


def _misplaced(record: Record) -> Cause | None:
    """Its ups and downs are those of a distant observer's place."""
    rows, others = record.elsewhere(record.seconds)
    if len(rows) < _FEWEST or not len(others):
        return None
    value = record.value[rows]
    expected = record.expected[rows]
    # A sensor that reads low is like any clean place, so a wrong gain is tried first.
    here = min(_scatter(value - gain * expected) for gain in (1, _slope(expected, value)))
    if _scatter(value - others).min() < _UNEXPLAINED**2 * here:
        return Cause("misplaced", "It follows another part of the map far better than its own.")
    return None


def _swing(seconds: Floats, values: Floats) -> Floats:
    """The values less their day's mean."""
    day = ((seconds - seconds[0]) // DAY).astype(int)
    return values - means(day, values)[day]


def _slope(x: Floats, y: Floats) -> float:
    return float(_correlation(x, y) * y.std() / (x.std() + TINY))


def _correlation(a: Floats, b: Floats) -> float:
    return float(np.mean((a - a.mean()) * (b - b.mean())) / (a.std() * b.std() + TINY))


def _scatter(errors: Floats) -> Floats:
    """The mean absolute deviation from the median, along the last axis."""
    return np.asarray(np.mean(np.abs(errors - np.median(errors, -1, keepdims=True)), axis=-1))
