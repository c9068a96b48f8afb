"""`Fit`: what a user holds. Each method hands its job to a file of its own."""

import logging
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from crowdfield.errors import InputError
from crowdfield.export.json_summary import summary
from crowdfield.inference.output import Label, Output, Recipe, whole_number
from crowdfield.progress import Progress
from crowdfield.queries import points as at_points
from crowdfield.queries import ratings, row_status
from crowdfield.queries.question import Question
from crowdfield.storage import archive, cluster_folder, schema
from crowdfield.tables.messages import listing, quote
from crowdfield.tables.own_results import MODEL, headings

if TYPE_CHECKING:
    import xarray as xr

    from crowdfield.api.charts import Plots


class Fit:
    """The truth behind a crowd's readings, and a verdict on each observer.

    `crowdfield.fit` and `crowdfield.load` make one. With several outputs, each table has `output`
    as its first index level, and `fit[name]` is the fit of that output alone.
    """

    def __init__(self, outputs: Sequence[Output], recipe: Recipe) -> None:
        self._outputs = tuple(outputs)
        self._recipe = recipe

    @property
    def outputs(self) -> tuple[str, ...]:
        """The names of the fitted value columns, or of the criteria."""
        return tuple(output.roles.value for output in self._outputs)

    def __getitem__(self, name: str) -> "Fit":
        if name not in self.outputs:
            raise InputError(f"There is no output {quote(name)}. Name {listing(self.outputs)}.")
        return Fit([self._outputs[self.outputs.index(name)]], self._recipe)

    @cached_property
    def observers(self) -> pd.DataFrame:
        """Each observer's trust, usefulness, bias, gain, noise, verdict and its reason."""
        return self._stack(lambda output: output.result.observers.copy())

    @cached_property
    def faults(self) -> pd.DataFrame:
        """A row for each episode: observer, kind, since, until, size, and any shared error."""
        return self._stack(lambda output: output.result.faults.copy())

    @cached_property
    def events(self) -> pd.DataFrame:
        """A row for each local event: its span, its peak's place, time and size, and witnesses."""
        from crowdfield.queries.events import events

        return self._stack(events)

    @cached_property
    def unconfirmed(self) -> pd.DataFrame:
        """A row for each surprise that may be real or a fault, with its place and its chance."""
        from crowdfield.queries.events import unconfirmed

        return self._stack(unconfirmed)

    @cached_property
    def readings(self) -> pd.DataFrame:
        """Every input row: its status, expected and corrected value, weight, and why it is low."""

        def annotated(output: Output) -> pd.DataFrame:
            if (folder := self[output.roles.value].readings_folder) is not None:
                parts = sorted(folder.glob("*.parquet"))
                # `headings` leaves out the geometry, which is there for a GIS.
                tables = (pd.read_parquet(part, columns=headings(part) or None) for part in parts)
                return pd.concat(tables, ignore_index=True)
            return row_status.annotated(output)

        return self._stack(annotated)

    @property
    def readings_folder(self) -> Path | None:
        """For a fit made on a cluster, the Parquet files from which `readings` is read."""
        folder = self._one()._outputs[0].result.folder
        return folder and cluster_folder.present(folder) / cluster_folder.READINGS

    @cached_property
    def items(self) -> pd.DataFrame:
        """Each item's estimate, rank and plain mean with their 95% intervals, or its class."""
        return self._stack(lambda output: ratings.items(output, self._random()))

    @cached_property
    def grades(self) -> pd.DataFrame:
        """Each item's chance of each grade or class."""
        return self._stack(ratings.grades)

    def confusion(self, observer: Any) -> pd.DataFrame:
        """An observer's chance of each answer, in a row for each grade or class."""
        return self._stack(lambda output: ratings.confusion(output, observer))

    @cached_property
    def effects(self) -> pd.DataFrame:
        """By observer and condition: the slope of its error, with a 95% interval."""
        from crowdfield.queries.effects import effects

        return self._stack(effects)

    def explain(self, item: Any) -> pd.DataFrame:
        """An item's ratings, with each one's corrected value and its share of the estimate."""
        return self._stack(lambda output: ratings.explain(output, item))

    def means(self, by: str, *, level: float = 0.95, above: float | None = None) -> pd.DataFrame:
        """The columns of `predict` for each value of a column that describes the items."""
        from crowdfield.queries.groups import group_means

        question = Question(above=above, level=level)
        return self._stack(lambda output: group_means(output, by, question.level, question.above))

    def compare(
        self,
        a: Any,
        b: Any,
        *,
        by: str | None = None,
        paired: str | None = None,
        level: float = 0.95,
    ) -> pd.Series:
        """a less b: `mean`, `sd`, `lower`, `upper`, and `p_above`, the chance that a is greater.

        Args:
            a, b: Two items; or with `by`, two values of that column, such as two systems.
            paired: A column that the groups' items have in common, such as the prompt.
        """
        from crowdfield.queries.groups import compare

        level = Question(level=level).level
        found = {each.roles.value: compare(each, a, b, by, paired, level) for each in self._outputs}
        return pd.concat(found, names=["output"]) if len(found) > 1 else found[self.outputs[0]]

    @cached_property
    def summary(self) -> dict[str, Any]:
        """What was read, chosen and fitted, with notes and warnings, in the types of JSON."""
        each = [summary(output, self._recipe) for output, _ in self._measured]
        if len(each) == 1:
            return each[0]
        said = {key: [text for s in each for text in s[key]] for key in ("notes", "warnings")}
        joined = {key: list(dict.fromkeys(texts)) for key, texts in said.items()}
        return {"outputs": {s["value"]: s for s in each}, **joined}

    def predict(
        self,
        points: Any,
        level: float = 0.95,
        above: float | None = None,
        observer: Any = None,
    ) -> pd.DataFrame:
        """The truth at each point: mean, sd, median, lower and upper, on the caller's index.

        Args:
            points: A table or file with the fit's place, time and feature columns. A rated item
                needs only its id, and a new one only its features.
            level: The share of truths that the intervals should hold.
            above: A limit. The chance of exceeding it is added as `p_above`.
            observer: Predict what this observer would report, under the conditions in `points`
                or else typical ones.
        """
        question = Question(above=above, level=level)
        return self._stack(lambda output: at_points.predict(output, points, question, observer))

    def performance(self, every: Any = "1D", *, pollutant: str | None = None) -> pd.DataFrame:
        """How each sensor compares with a monitor beside it, by the US EPA's measures.

        With no reference, sensors that stand side by side are compared with their median.

        Args:
            every: The period of the means that are compared, such as "1h" or "1D".
            pollutant: "pm25", "pm10", "o3", "no2", "co" or "so2", for the targets, if the
                column's name does not say.
        """
        from crowdfield.queries.performance import performance

        return self._stack(lambda each: performance(each, every, pollutant, self._label(each).unit))

    @cached_property
    def equations(self) -> pd.DataFrame:
        """Each observer's calibration: coefficients, their range, and a spreadsheet's formula."""
        from crowdfield.queries.equations import equations

        return self._stack(equations)

    def correct(self, readings: Any, *, level: float = 0.95, **reading: Any) -> pd.DataFrame:
        """Later readings through their observers' `equations`, with no new fit.

        Each row gets `mean`, `sd`, `lower`, `upper`, `usable`, and a `reason` if it is not. They
        are read as the fit's were, but for the options of `read` that are given here.
        """
        return self._corrected(readings, with_input=False, level=level, **reading)

    def _corrected(
        self, readings: Any, with_input: bool, level: float = 0.95, **reading: Any
    ) -> pd.DataFrame:
        from crowdfield.inference.inputs import READER_OPTIONS, later_options
        from crowdfield.queries.equations import correct

        if unknown := set(reading) - set(READER_OPTIONS):
            raise TypeError(f"correct() got an unexpected keyword argument {min(unknown)!r}")
        if later_options(self._recipe)["where"] and "where" not in reading:
            logging.getLogger("crowdfield").warning(
                "Rows that fail the fit's where= are left out. To keep them, pass where=None "
                "(--forget where)."
            )

        def table(output: Output) -> pd.DataFrame:
            given, found = correct(output, readings, level, later_options(self._recipe) | reading)
            return row_status.beside(given, found) if with_input else found

        return self._stack(table)

    def response(self, observer: Any) -> pd.DataFrame:
        """What an observer reports of each truth, and with how much noise."""

        def curve(output: Output) -> pd.DataFrame:
            position = output.position(observer)
            truth = at_points.truth_range(output)
            return pd.DataFrame(at_points.response(output.result, position, truth))

        return self._stack(curve)

    def sample(self, points: Any, n: int, *, seed: int | None = None) -> pd.DataFrame:
        """`n` joint draws of the truth at the points: a row for each point, a column a draw."""
        count = whole_number("n", n, 1)
        rng = self._random(seed)
        return self._stack(lambda output: at_points.sample(output, points, count, rng))

    def map(
        self,
        *,
        resolution: float | Sequence[int] | None = None,
        bounds: Sequence[float] | None = None,
        time: Any = None,
        hours: Sequence[float] | None = None,
        above: float | str | None = None,
        features: Mapping[str, Any] | None = None,
        crs: Any = None,
        level: float = 0.95,
        every: Any = None,
        statistic: str | None = None,
        before: Any = None,
        after: Any = None,
        control: Any = None,
        weather: Any = None,
    ) -> "xr.Dataset":
        """A north-up grid of the columns of `predict`, and of `support`, the nearness of data.

        Args:
            resolution: A cell's side (in metres, for places on the Earth), or (columns, rows).
            bounds: West, south, east and north, in the map's system.
            time: A moment, a list of them, or a period to average over: `(start, end)` or
                `"start/end"`, without its end. By default, the mean of the observed steps.
            hours: The local hours to keep; `(22, 5)` is from 22:00 until 05:00.
            above: A limit. The chance of exceeding it is added as `p_above`.
            features: For each feature, a raster file, an `xarray.DataArray` or one number.
            crs: The map's coordinate system, if not that of the readings.
            level: The share of truths that the intervals should hold.
            every: With `above`, or for a named limit, the layers `exceedances`,
                `exceedances_lower` and `exceedances_upper` are added, as for `exceedances`.
            statistic: What those layers count, as for `series`.
            before, after, control, weather: With these, the layers are the columns of `change`.
        """
        from crowdfield.queries.changes.change import Comparison
        from crowdfield.queries.changes.change_map import change_map
        from crowdfield.queries.geometry.terrain import grid_for
        from crowdfield.queries.maps import make_map, stack_maps

        grid = grid_for(self._outputs, resolution, bounds, crs)
        question = Question(every=every, time=time, hours=hours, features=features, level=level)
        maps = {}
        for name, (output, label) in zip(self.outputs, self._measured, strict=True):
            asked = question.for_periods(above, statistic, output, label)
            if all(each is None for each in (before, after, control, weather)):
                maps[name] = make_map(output, grid, asked, label, self._random())
            else:
                compared = Comparison(before, after, control, weather, asked)
                maps[name] = change_map(output, grid, compared, label, self._random())
        return stack_maps(maps)

    def average(
        self,
        areas: Any,
        *,
        time: Any = None,
        hours: Sequence[float] | None = None,
        above: float | None = None,
        features: Mapping[str, Any] | None = None,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """The truth's mean over each area and the period, with the uncertainty of that mean.

        `areas` is a GeoJSON file, a GeoDataFrame, or shapely geometries in the readings' system:
        one, a list or a dict. A point gives the period's mean there. The rest is as for `map`.
        """
        from crowdfield.queries import averages

        question = Question(time=time, hours=hours, above=above, features=features, level=level)
        return self._ask(lambda output, _: averages.average(output, areas, question))

    def series(
        self,
        places: Any = None,
        *,
        every: Any = None,
        statistic: str | None = None,
        time: Any = None,
        hours: Sequence[float] | None = None,
        above: float | str | None = None,
        features: Mapping[str, Any] | None = None,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """The columns of `predict` for each period's mean, by place and then by period.

        `completeness` is the share of a period's steps that have readings, and `until` its end.

        Args:
            places: A table of points, areas as for `average`, or "observers" for their last
                places. By default, the whole map as one area.
            every: The periods, which follow the local calendar: "1h", "1D", "1W", "1M", "season",
                "1Y" and the like. By default, the fit's steps.
            statistic: "mean", "sum", "max", or the highest running mean, such as "max8h".
            time: A period, all of whose steps are taken. By default, the observed steps.
            above: A number, or a named limit such as "who-pm25-day", which sets both of those.
            hours, features, level: As for `map`.
        """
        from crowdfield.queries.series import series

        question = Question(every=every, time=time, hours=hours, features=features, level=level)

        def table(output: Output, label: Label) -> pd.DataFrame:
            asked = question.for_periods(above, statistic, output, label)
            return series(output, places, asked, label, self._random())

        return self._ask(table)

    def exceedances(
        self,
        places: Any = None,
        *,
        above: float | str,
        every: Any = None,
        statistic: str | None = None,
        time: Any = None,
        hours: Sequence[float] | None = None,
        features: Mapping[str, Any] | None = None,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """For each place, the number of periods whose mean is over a limit: mean, lower, upper.

        `periods` were counted, and `left_out` had less than three quarters of their steps. The
        arguments are as for `series`.
        """
        from crowdfield.queries.exceedances import exceedances

        question = Question(every=every, time=time, hours=hours, features=features, level=level)

        def table(output: Output, label: Label) -> pd.DataFrame:
            asked = question.for_periods(above, statistic, output, label)
            return exceedances(output, places, asked, label, self._random())

        return self._ask(table)

    def change(
        self,
        places: Any = None,
        *,
        before: Any,
        after: Any,
        control: Any = None,
        weather: Any = None,
        hours: Sequence[float] | None = None,
        features: Mapping[str, Any] | None = None,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """For each place, the means `before` and `after`, and their difference with its interval.

        The difference is `after` less `expected`, which is `before` unless something is allowed
        for. `attrs["sentence"]` says it in words.

        Args:
            before, after: Periods: `(start, end)`, "start/end", "2024", "2024-03" or "DJF 2024".
            control: Places or areas whose change is taken off, or "rest" for the other observers.
            weather: A table or file of the weather, whose effect is taken off.
            places, hours, features, level: As for `series`.
        """
        from crowdfield.queries.changes.change import Comparison, change

        question = Question(hours=hours, features=features, level=level)
        asked = Comparison(before, after, control, weather, question)
        return self._ask(lambda each, label: change(each, places, asked, label, self._random()))

    def by_wind(
        self,
        wind: Any,
        places: Any = None,
        *,
        time: Any = None,
        hours: Sequence[float] | None = None,
        features: Mapping[str, Any] | None = None,
        level: float = 0.95,
    ) -> pd.DataFrame:
        """By place, `direction` and class of `speed`: the mean, and its `share` of the total.

        `wind` is a table or file with `time`, `wind_speed` and `wind_direction`. Calm and variable
        winds have no direction. The rest is as for `series`.
        """
        from crowdfield.queries.changes.wind import by_wind

        question = Question(time=time, hours=hours, features=features, level=level)
        return self._ask(lambda output, label: by_wind(output, wind, places, question, label))

    @property
    def plot(self) -> "Plots":
        """Charts on Matplotlib axes: `plot.map()`, `.series()`, `.observer(id)` and others."""
        from crowdfield.api.charts import Plots

        return Plots(self._one(), *self._measured[0])

    def suggest(
        self, n: int, *, candidates: Any = None, features: Mapping[str, Any] | None = None
    ) -> pd.DataFrame:
        """The `n` measurements that together would teach the most, best first.

        For ratings they are pairs of item and observer, and otherwise points. `candidates` is a
        table of those to choose from; or "observers", for the sensors that are most worth
        checking against a reference; or "gold", for the items whose truth is most worth finding
        out. `features` is as for `map`.
        """
        from crowdfield.queries.suggestions import suggest

        count = whole_number("n", n, 1)
        return self._stack(lambda output: suggest(output, count, candidates, features))

    def update(
        self,
        readings: Any = None,
        *,
        reference: Any = None,
        progress: Progress = False,
        client: Any = None,
        folder: str | PathLike[str] | None = None,
        **reading: Any,
    ) -> "Fit":
        """A new fit with these readings and references added, started from this one.

        They are read as the first were, but for the options of `read` that are given here, such
        as `stations`. A row that was sent before counts once. A fit that was made on a cluster
        needs `client` again, and is fitted afresh; by default its `folder` is the earlier one.
        """
        given = (self._outputs, self._recipe, readings, reference, reading, progress)
        if client is not None:
            from crowdfield.distributed.cluster import update_on_cluster

            return Fit(*update_on_cluster(*given, client, folder))
        if folder is not None:
            raise InputError("folder is for an update with client=. To keep any other, use save().")
        from crowdfield.inference.update import update

        return Fit(*update(*given))

    def report(
        self,
        path: str | PathLike[str],
        *,
        map: "xr.Dataset | None" = None,
        features: Mapping[str, Any] | None = None,
        outline: Any = None,
        anonymous: bool = False,
        background: str | PathLike[str] | None = None,
        tiles: str | Mapping[str, Any] | None = "OpenStreetMap.Mapnik",
        credit: str | None = None,
        change: pd.DataFrame | None = None,
        wind: pd.DataFrame | None = None,
        by: str | None = None,
    ) -> None:
        """Write one HTML file that opens offline.

        Args:
            path: A name ending in .html.
            map: A result of `Fit.map`, to show in place of the default one.
            features: As for `map`. Without them, a fit with features gets no maps of its own.
            outline: A GeoJSON file, GeoDataFrame or geometry, to draw in place of the coast. The
                report is then about the inside of its polygons, if any readings lie there.
            anonymous: Leave out observers' ids, raw readings, exact places and file names.
            background: A raster file with coordinates, such as a street plan, to lie under the map.
            tiles: The street map that a reader may ask for: a provider's name in xyzservices, or
                a dict with `url` and `attribution`. None or "none" offers no street map.
            credit: Where the data came from, for the foot of the page.
            change, wind: Results of `change` and of `by_wind`, to show too.
            by: A column that describes the items, for a leaderboard. By default it is a part of
                their ids that has few values, if there is one.
        """
        from crowdfield.export.report.gather import report

        ((output, label),) = self._one()._measured
        page = {
            "outline": outline,
            "background": background,
            "tiles": tiles,
            "anonymous": anonymous,
            "credit": credit,
            "change": change,
            "wind": wind,
        }
        report(output, self.summary, label, path, map, features, by, self._random(), **page)

    def save(self, path: str | PathLike[str]) -> None:
        """Write a file that `crowdfield.load` opens. It holds the readings too."""
        document = schema.FIT.write(schema.SavedFit(self._outputs, self._recipe))
        for output in self._outputs:
            if output.result.folder is not None:
                cluster_folder.copy_into(
                    Path(path).expanduser().resolve().parent, output.result.folder
                )
        archive.write(document, path)

    def __repr__(self) -> str:
        from crowdfield.export.notebook import summary_text

        return "\n\n".join(self._views(summary_text))

    def _repr_html_(self) -> str:
        from crowdfield.export.notebook import summary_html

        return "".join(self._views(summary_html))

    def _one(self, name: str | None = None) -> "Fit":
        if name is None and len(self._outputs) > 1:
            first = self.outputs[0]
            raise InputError(
                f"This takes one output, and the fit has {listing(self.outputs)}. Choose one, as "
                f"in fit[{first!r}] (--output {first})."
            )
        return self if name is None else self[name]

    @cached_property
    def _measured(self) -> list[tuple[Output, Label]]:
        """Each output as means over time and area should see it, with its label."""
        from crowdfield.queries.conventions import as_measured

        labels = map(self._label, self._outputs)
        return [
            (as_measured(o, label), label) for o, label in zip(self._outputs, labels, strict=True)
        ]

    def _ask(self, table_of: Callable[[Output, Label], pd.DataFrame]) -> pd.DataFrame:
        return stack({each.roles.value: table_of(each, label) for each, label in self._measured})

    def _label(self, output: Output) -> Label:
        return self._recipe.label(output.roles)

    def _views(self, view: Callable[[dict[str, Any], pd.DataFrame], str]) -> list[str]:
        return [view(self[name].summary, self[name].observers) for name in self.outputs]

    def _stack(self, table_of: Callable[[Output], pd.DataFrame]) -> pd.DataFrame:
        return stack({output.roles.value: table_of(output) for output in self._outputs})

    def _random(self, seed: int | None = None) -> np.random.Generator:
        seed = self._recipe.seed if seed is None else whole_number("seed", seed, 0)
        return np.random.default_rng(seed)


def stack(tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """The outputs' tables as one."""
    if len(tables) == 1:
        return next(iter(tables.values()))
    joined = pd.concat(tables, names=["output"])
    if sentences := [
        each.attrs["sentence"] for each in tables.values() if "sentence" in each.attrs
    ]:
        joined.attrs["sentence"] = " ".join(sentences)
    return joined


def load(path: str | PathLike[str]) -> Fit:
    """Open a file that `Fit.save` wrote, or a folder of results. Nothing in the file is run."""
    path = Path(path).expanduser()
    path = path / MODEL if path.is_dir() else path
    saved = archive.read(path, schema.FIT.read)
    return Fit(saved.outputs, saved.recipe)
