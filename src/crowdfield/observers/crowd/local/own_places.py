"""What a sound sensor shows steadily is real at its own place, as a cold hollow's nights are.

Its residuals from the posterior are averaged by the time of day, and by eighths of the record. A
sensor's own bias does not follow the sun, so the daily pattern joins the estimate. A lasting
difference may as well be that bias, so it only widens the interval until that holds it. So does
the whole pattern of a sensor that is called `scaled` or `noisy`, since a daily pattern can pass for
either.
"""

import numpy as np

from crowdfield.arrays import TINY, Floats, Ints, evenly, means, number, sums
from crowdfield.gp.parts.steady import Steady, part_of_day
from crowdfield.gp.posterior import Posterior
from crowdfield.observers.crowd.local.residuals import Residuals
from crowdfield.tables.parsing.durations import DAY

OWN_PLACE = 0.125  # of the places' spacing: the width of what one instrument alone has seen
_HOURS = 24
_DATES = 8
_FEWEST = 12  # readings at a station
_NOTABLE = 1.0  # sds of a left-out reading, by which a station must differ at some hour or date
_MOST_ROWS = 24 * 11  # of a station, at which the posterior is asked
_MOST_STATIONS = 100
_HELD_WITHIN = 1.7  # sds: where a lasting difference lies in the interval
_PLAUSIBLE_GAIN = 0.4  # from one
_CLIP = 8.0  # sds, so that a spike makes no pattern
_HOUR_ERROR = 0.25  # of the daily pattern, which may be the sensor's answer to heat or damp


def with_own_places(residuals: Residuals, verdict: np.ndarray, posterior: Posterior) -> Posterior:
    state = residuals.state
    data = state.data
    space = data.space
    if space.places is None or space.clock is None:
        return posterior
    hours = _HOURS if space.clock.step < DAY else 1
    times = data.points[:, space.time[0]]
    dates = np.linspace(times.min(), times.max(), _DATES + 1)[1:-1]
    hour = part_of_day(data.points[:, space.time_of_day], hours)[data.site]
    date = np.searchsorted(dates, times, side="right")[data.site]

    modest = np.abs(data.mean(residuals.gain) - 1) < _PLAUSIBLE_GAIN
    lookalike = np.isin(verdict, ("scaled", "noisy")) & modest
    heard = ((verdict == "ok") | lookalike) & data.fixed
    rows = np.flatnonzero(state.each(heard) & ~state.stuck)
    rows = rows[np.bincount(data.place[rows])[data.place[rows]] >= _FEWEST]
    if not len(rows):
        return posterior
    variance = state.loo.variance + residuals.noise
    error = np.clip(residuals.raw_error, -_CLIP * np.sqrt(variance), _CLIP * np.sqrt(variance))
    station = number(data.place[rows])[0]
    by_hour, _, by_date = _patterns(station, hour[rows], hours, date[rows], error[rows])
    sd = np.sqrt(means(station, variance[rows]))
    score = np.abs(np.hstack([by_hour, by_date])).max(axis=1) / sd
    notable = np.argsort(-score)[: min(np.sum(score > _NOTABLE), _MOST_STATIONS)]
    if not len(notable):
        return posterior

    own = [rows[station == each] for each in notable]
    rows = np.concatenate([some[_whole_days(hour[some])] for some in own])
    station, first = number(data.place[rows])
    points = data.points[data.site[rows]]
    left = (state.loo.mean + error)[rows] - posterior.local().moments(points)[0]
    by_hour, hour_sd, by_date = _patterns(station, hour[rows], hours, date[rows], left)
    hour_sd = np.hypot(hour_sd, _HOUR_ERROR * by_hour)
    doubted = lookalike[data.observer[rows[first]], None]
    whole = np.abs(by_hour + by_date.mean(axis=1, keepdims=True)) / _HELD_WITHIN
    steady = Steady(
        place=space.place,
        time=space.time + space.time_of_day,
        stations=points[first][:, space.place],
        width=OWN_PLACE * (space.places.spacing or 1.0),
        by_hour=by_hour * ~doubted,
        hour_sd=np.where(doubted, whole, hour_sd),
        dates=dates,
        date_sd=np.abs(by_date) / _HELD_WITHIN,
    )
    return posterior.plus("own places", steady)


def _whole_days(hour: Ints) -> Ints:
    """The positions of some of a station's readings, spread evenly over each hour of the day."""
    by_hour = np.argsort(hour, kind="stable")
    return by_hour[evenly(len(hour), _MOST_ROWS)]


def _patterns(
    station: Ints, hour: Ints, hours: int, date: Ints, error: Floats
) -> tuple[Floats, Floats, Floats]:
    """Each station's mean error by hour about its own mean, with its sd, and its mean by date."""
    level = means(station, error)
    by_hour, hour_sd = _shrunk(station, hour, hours, error - level[station])
    by_date = _shrunk(station, date, _DATES, error - level[station] - by_hour[station, hour])[0]
    return by_hour, hour_sd, level[:, None] + by_date


def _shrunk(station: Ints, part: Ints, parts: int, error: Floats) -> tuple[Floats, Floats]:
    """The posterior mean and sd of a one-way random effect at each station, (stations, parts)."""
    cell = station * parts + part
    cells = (station.max() + 1) * parts
    count = np.bincount(cell, minlength=cells).reshape(-1, parts)
    mean = sums(cell, error, cells).reshape(-1, parts) / np.maximum(count, 1)
    seen = np.count_nonzero(count, axis=1)
    repeats = count.sum(axis=1) - seen
    within = sums(station, (error - mean[station, part]) ** 2) / np.maximum(repeats, 1)
    # The variance between parts is lowered by two standard errors, so that chance gives none.
    chance = within * (seen + 2 * np.sqrt(2 * seen))
    between = np.maximum(np.sum(count * mean**2, axis=1) - chance, 0) / count.sum(axis=1)
    between = (between * (repeats >= seen))[:, None]
    share = between * count / (between * count + within[:, None] + TINY)
    return share * mean, np.sqrt(between * (1 - share))
