"""An area's mean through time, day by day and by the hour of the day, for the report."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from crowdfield.arrays import Floats, evenly
from crowdfield.export.report.contents import Timeline
from crowdfield.inference.output import Output
from crowdfield.inference.result import Result
from crowdfield.queries import estimates
from crowdfield.queries.blocks import Blocks
from crowdfield.queries.calendar import Every, Periods, divide
from crowdfield.queries.coverage import LEAST_COVERED, step_coverage
from crowdfield.queries.means import anchored_means, localised
from crowdfield.tables.parsing.durations import DAY

_MOST_PERIODS = 400  # on the chart
_LENGTHS = ("1min", "10min", "1h", "2h", "3h", "6h", "1D", "1W", "1M", "1Y")
_MOST_DAYS = 750  # in the calendar
_STEPS_IN_PERIOD = 60  # at most, that stand for it
_FEWEST_DAYS = 3  # for a calendar or a daily cycle


def chart_periods(result: Result) -> Periods:
    """The steps, or the shortest periods of which a chart can hold all."""
    clock = result.space.clock
    assert clock is not None
    if len(result.steps) <= _MOST_PERIODS:
        return divide(result, None, None, None)
    least = len(result.steps) * clock.step / _MOST_PERIODS
    every = next((text for text in _LENGTHS if Every.parse(text).seconds >= least), _LENGTHS[-1])
    return divide(result, every, None, None)


def timeline(
    output: Output,
    periods: Periods,
    spots: Floats,
    area: str,
    highest: pd.Series,
    above: float | None,
) -> Timeline:
    """`spots` cover the area evenly, and `highest` has a value for some of the `periods`."""
    result = localised(output.result, roughly=True)
    clock = result.space.clock
    assert clock is not None

    def means(steps: Sequence[Floats], index: pd.Index) -> pd.DataFrame:
        some = [each[evenly(len(each), _STEPS_IN_PERIOD)] for each in steps]
        blocks = Blocks.crossed(result.space, [spots], some)
        calm, shifts = anchored_means(result, blocks, blocks), result.doubts.over([spots], steps)
        return pd.DataFrame(estimates.columns(calm, result.doubts, shifts, 0.95, above), index)

    series = means(periods.steps, periods.starts).assign(until=periods.ends)
    series["highest"] = highest.reindex(range(len(periods))).to_numpy()
    found = Timeline(area, periods.noun.removeprefix("step of "), series, None, None)
    if clock.step > DAY:
        return found
    days = divide(result, "1D", None, None, step_coverage(output))
    if not _FEWEST_DAYS <= len(days) <= _MOST_DAYS:
        return found
    whole = days.covered >= LEAST_COVERED
    if len(days) == len(periods) and all(map(np.array_equal, days.steps, periods.steps)):
        daily = series.drop(columns=["until", "highest"]).set_axis(days.starts)
    else:
        daily = means(days.steps, days.starts)
    found = replace(found, days=daily.assign(whole=whole))
    if clock.step < DAY / 4:
        # With a step missing on a foul day, its hour would seem clean. So the model fills it.
        steps = _filled(days[whole].steps if whole.any() else days.steps)
        hour = clock.moments(steps).hour
        hours = np.unique(hour)
        found = replace(found, hours=means([steps[hour == h] for h in hours], pd.Index(hours)))
    return found


def _filled(periods: Sequence[Floats]) -> Floats:
    """The periods' steps, with those that are missing within each."""
    return np.concatenate([np.arange(each[0], each[-1] + 0.5) for each in periods])
