"""Where, when and how often, for the report: the maps, the timeline, the peaks and a count."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from crowdfield.arrays import Floats, evenly, halton, spaced
from crowdfield.export.report import peaks
from crowdfield.export.report.contents import Count, Limit, Overview, Peaks, Timeline
from crowdfield.export.report.periods import period_maps
from crowdfield.export.report.studied import Study, where_measured
from crowdfield.export.report.timeline import chart_periods, timeline
from crowdfield.gp.clock import duration
from crowdfield.inference.output import Label, Output
from crowdfield.queries.calendar import clock_of
from crowdfield.queries.coverage import LEAST_COVERED, reading_length, step_coverage
from crowdfield.queries.exceedances import exceedances
from crowdfield.queries.geometry import geography
from crowdfield.queries.geometry.coarse_grid import coarser
from crowdfield.queries.geometry.grids import MIN_SUPPORT, Grid, masked, north_up
from crowdfield.queries.geometry.terrain import Ground, grid_for
from crowdfield.queries.maps import make_map
from crowdfield.queries.means import localised
from crowdfield.queries.question import Question
from crowdfield.queries.time_label import TimeLabel

_MOST_FRAMES = 24  # maps on the time slider
_PEAK_FRAMES = 12  # of those, at the times of peaks
_FRAME_CELLS = 40_000  # in all of them together
_FEWEST_FRAMES = 4  # among which those are shared
_PEAKS_COUNTED = 3  # at whose places the periods over the limit are counted
_SPOTS = (64, 512)  # the fewest and the most that stand for the whole map
_CHART_POINTS = 25_000  # spots in all the periods of the chart, within those bounds
_TRIES = 5000  # of cells, most of which may be blank


def main_map(
    output: Output, label: Label, given: xr.Dataset | None, features: Any, rng: np.random.Generator
) -> xr.Dataset:
    """The user's map or the default one. Missing `features` are an error in either case."""
    grid = grid_for([output])
    Ground(output, features).features(*coarser(grid, 1).centres())
    if given is not None:
        return given
    return make_map(output, grid, Question(features=features), label, rng)


def overview(
    output: Output,
    label: Label,
    main: xr.Dataset | None,
    mappable: bool,
    features: Any,
    outline: Any,
    rng: np.random.Generator,
) -> Overview:
    """The main map, and what the report shows of the ground and the period that it covers.

    `mappable` is whether the truth can be had anywhere, and not only at the readings' places.
    """
    crs = output.roles.crs or ""
    study = Study(outline if output.roles.place else None, output.readings.used, crs)
    main = None if main is None else study.of(north_up(main))
    grid = None if main is None else replace(Grid.of(main), data_crs=crs)
    limit = Limit.of(main)
    question = Question(above=limit.value if limit else None, features=features)
    output = replace(output, result=replace(output.result, steps=_steps(output, main)))
    result = output.result
    clock = result.space.clock
    rows = _rows(output, grid, study)
    measured = None
    if main is not None and grid is not None:
        measured = where_measured(main, *grid.locate(rows["x"], rows["y"], crs))
    found = Overview(main, measured=measured)
    periods = chart_periods(result) if len(result.steps) > 1 else None

    starts = np.array([steps[0] for steps in periods.steps] if periods else [-np.inf])
    high = peaks.high_points(output, rows, starts)
    table = peaks.peaks(output, rows, high, question.above)
    close_ups = peaks.close_ups(output, table, grid, question) if grid and mappable else {}
    step = None
    if clock is not None:
        seconds = _seconds_per_value(output)
        step = duration(seconds)
        table["until"] = pd.to_datetime(table["until"]) - pd.Timedelta(seconds=clock.step - seconds)
    doubted = peaks.unconfirmed(output, rows, table)
    found = replace(found, peaks=Peaks(table, step, close_ups, doubted))
    if periods is None or clock is None:
        return found

    count = int(np.clip(_CHART_POINTS // len(periods), *_SPOTS))
    spots, area = _area(output, main if mappable else None, features, count)
    known = pd.concat([high[["step", "mean"]], table[["step", "mean"]]])
    highest = known.groupby(np.searchsorted(starts, known["step"], side="right") - 1)["mean"].max()
    means = timeline(output, periods, spots, area, highest, question.above)
    if len(periods) == len(result.steps) and step is not None:
        means = replace(means, every=step)
    found = replace(found, timeline=means)
    if measured is not None and grid is not None and mappable:
        steps = _frame_steps(result.steps, table["step"].unique())
        cells = _FRAME_CELLS / max(len(steps), _FEWEST_FRAMES)
        moments = replace(question, time=list(clock.moments(steps)))
        nearby = replace(output, result=localised(result, roughly=True))
        frames = make_map(nearby, coarser(grid, cells), moments, label, rng, MIN_SUPPORT)
        frames = study.of(peaks.between_close_ups(frames, table, close_ups))
        found = replace(found, frames=frames, complete=len(steps) == len(result.steps))
        if not found.complete and (each := period_maps(output, grid, question)):
            found = replace(found, periods=replace(each, maps=study.of(each.maps)))
        if limit is not None and "time" not in measured.dims:
            count_there = _count(output, label, measured, means, table, question, rng)
            found = replace(found, count=count_there)
    return found


def _seconds_per_value(output: Output) -> float:
    """What one value stands for. Readings that are days apart may each stand for an hour."""
    step = clock_of(output.result).step
    whole = np.median(step_coverage(output)) >= LEAST_COVERED
    return step if whole else reading_length(output)


def _steps(output: Output, main: xr.Dataset | None) -> Floats:
    """The observed steps within the main map's period."""
    steps = output.result.steps
    clock = output.result.space.clock
    if clock is None or main is None or "time_coverage_start" not in main.attrs:
        return steps
    ends = [main.attrs[f"time_coverage_{end}"] for end in ("start", "end")]
    first, last = clock.position(pd.Series(pd.to_datetime(ends, utc=True, format="ISO8601")))
    return steps[(first - 0.5 <= steps) & (steps <= last + 0.5)]


def _rows(output: Output, grid: Grid | None, study: Study) -> pd.DataFrame:
    """The readings that lie on the map and in the result's steps, each with its `step`.

    The references are among them, with numbers below zero.
    """
    used = output.readings.used
    if output.reference is not None and output.roles.place and not output.roles.item:
        given = output.reference.used
        given = given[given.columns.intersection(used.columns).difference(["observer"])]
        used = pd.concat([used, given.set_axis(-1 - np.arange(len(given)))])
    clock = output.result.space.clock
    rows = used.assign(step=clock.snapped(used["time"]) if clock else 0.0)
    if clock is not None:
        rows = rows[np.isin(np.floor(rows["step"]), np.floor(output.result.steps))]
    if grid is not None:
        rows = rows[grid.covers(*grid.locate(rows["x"], rows["y"], grid.data_crs))]
        rows = rows[study.holds(rows["x"].to_numpy(), rows["y"].to_numpy(), grid.data_crs)]
    return rows


def _area(output: Output, main: xr.Dataset | None, features: Any, count: int) -> tuple[Floats, str]:
    """Spots that cover what is not blank on the map, or else the observers' places; and words."""
    if main is not None:
        shown = masked(main, "mean").notnull().values.reshape(-1, *Grid.of(main).shape)[0]
        tries = halton(_TRIES)
        row, column = (tries * shown.shape).astype(int).T
        kept = np.flatnonzero(shown[row, column])[:count]
        if len(kept):
            ground = Ground(output, features)
            x = main["x"].values[column[kept]]
            y = main["y"].values[row[kept]]
            places = geography.transform(x, y, Grid.of(main).crs, ground.crs)
            return ground.points(*places)[0], "the whole map"
    space = output.result.space
    spots = space.points(output.each("observer"))
    return spots[spaced(len(spots), count if space.lasting else 1)], "the observers' places"


def _frame_steps(steps: Floats, at_peaks: Floats) -> Floats:
    """The steps of the highest peaks, and others that are spread evenly."""
    if len(steps) <= _MOST_FRAMES:
        return steps
    at_peaks = at_peaks[:_PEAK_FRAMES]
    return np.union1d(steps[evenly(len(steps), _MOST_FRAMES - len(at_peaks))], at_peaks)


def _count(
    output: Output,
    label: Label,
    main: xr.Dataset,
    overall: Timeline,
    peak_table: pd.DataFrame,
    question: Question,
    rng: np.random.Generator,
) -> Count | None:
    """The map's largest count. If it has none, the days over the limit where it is highest.

    A peak can lie between the cells, so the highest peaks' places are counted too.
    """
    counted = "exceedances" in main
    mean = masked(main, "mean")
    if mean.isnull().all():
        return None
    if counted:  # of the cells with the largest whole count, the highest
        whole = masked(main, "exceedances").round()
        mean = mean.where(whole == whole.max())
    row, column = np.unravel_index(np.nanargmax(mean.values), mean.shape)
    cell = main.isel(y=row, x=column)
    x = float(cell["x"])
    y = float(cell["y"])
    roles = output.roles
    grid = Grid.of(main)
    places = peak_table.head(_PEAKS_COUNTED)[["x", "y"]].to_numpy()
    found = []
    if counted:
        stated = main["exceedances"].attrs
        lower, upper = (int(cell[f"exceedances_{end}"]) for end in ("lower", "upper"))
        every = stated["every"]
        times = float(cell["exceedances"])
        found = [
            Count(
                x,
                y,
                "in the worst measured place",
                every,
                times,
                lower,
                upper,
                int(stated["periods"]),
            )
        ]
        when = TimeLabel.of(main.attrs)
        if when.hours or not when.whole_record:
            return found[0]  # of a part of the record, which is not counted again here
    elif overall.days is None or not overall.days["whole"].any():
        return None
    else:
        every = "day"
        on_average = geography.transform([x], [y], grid.crs, roles.crs or "")
        places = np.vstack([np.column_stack(on_average), places])
    if len(places):
        table = pd.DataFrame(places, columns=list(roles.place or ()))
        counts = exceedances(output, table, replace(question, every=every), label, rng)
        on_map = np.column_stack(grid.locate(places[:, 0], places[:, 1], roles.crs or ""))
        for k, (_, row) in enumerate(counts.iterrows()):
            why = "at a peak" if counted or k else "where the average is highest"
            lower, upper, periods = (int(row[name]) for name in ("lower", "upper", "periods"))
            found.append(
                Count(on_map[k, 0], on_map[k, 1], why, every, row["mean"], lower, upper, periods)
            )
    return max(found, key=lambda count: round(count.mean))
