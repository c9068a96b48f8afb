"""Questions to a saved fit, which follow its folder's options and keep the user's own columns."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from crowdfield.api.fitted import Fit
from crowdfield.api.folder_options import (
    DRAWING,
    PAGE,
    PARSING,
    PERIODS,
    SPELLING,
    Keywords,
    among,
    merged,
)
from crowdfield.api.user_files import Inputs, check_output
from crowdfield.errors import InputError
from crowdfield.export.atomic import atomic, known_suffix
from crowdfield.export.signatures import SOFTWARE
from crowdfield.export.tables import PLACED_SUFFIXES, Places, write_table
from crowdfield.queries.row_status import beside
from crowdfield.queries.visits import visits
from crowdfield.tables import Roles, prepare_points, read_points

# The questions that a table answers, and the folder's options that hold for each.
QUESTIONS: dict[str, tuple[str, ...]] = {
    "check": (),
    "predict": ("above",),
    "correct": PARSING,
    "average": ("hours", "above", "features"),
    "series": PERIODS,
    "exceedances": PERIODS,
    "change": ("hours", "features"),
    "by_wind": ("hours", "features"),
    "suggest": ("features",),
    "means": (),
    "compare": (),
    "explain": (),
}

# The questions that have a chart: its method of `Fit.plot`, and its size in inches.
_CHARTS = {
    "series": ("series", (8, 4.5)),
    "change": ("change", (6.4, 5)),
    "by_wind": ("wind", (6.4, 6.8)),
}
_COMPARISON = ("before", "after", "control", "weather")
_YEAR_LAST = re.compile(r"(?<![\d.-])(\d\d?)([./-])(\d\d?)\2(\d{4})")


@dataclass(frozen=True)
class Inquiry:
    """A saved fit, as one question sees it."""

    fit: Fit
    file: Path
    remembered: Keywords  # the folder's options, without any that this question forgets

    def table(self, question: str, given: Keywords, out: Path | None) -> pd.DataFrame:
        if question not in QUESTIONS:
            raise InputError(f"Ask one of {', '.join(QUESTIONS)}, not {question!r}.")
        keywords = self._keywords(given, QUESTIONS[question])
        if (picture := keywords.pop("plot", None)) is not None:
            self._draw(question, keywords, Path(picture))
        keywords.pop("kind", None)
        table, shapes = self._answer(question, dict(keywords))
        if out is not None:
            if shapes is None and out.suffix.lower() in PLACED_SUFFIXES:
                shapes = self._places_in(table)
            write_answer(table, out, Inputs(self.file, keywords), self.fit.outputs, shapes)
        return table

    def map(self, given: Keywords, out: Path | None) -> Any:
        from crowdfield.export.rasters import write_map

        of_change = ("resolution", "bounds", "hours", "features")
        keywords = self._keywords(given, of_change if "before" in given else DRAWING)
        if out is None:
            return self.fit.map(**keywords)
        holds_several = out.suffix.lower() == ".nc"
        check_output(out, Inputs(self.file, self.remembered, keywords))
        grid = (self.fit if holds_several else self.fit._one()).map(**keywords)
        write_map(grid, out)
        return grid

    def report(self, given: Keywords, out: Path) -> None:
        fit = self.fit._one()
        asked = (*PAGE, *_COMPARISON, "places", "wind", "by")
        for_map = {name: value for name, value in given.items() if name not in asked}
        mapping = self._keywords(for_map, DRAWING)
        page = merged(self.remembered, among(given, PAGE), PAGE)
        check_output(out, Inputs(self.file, mapping, page, given))
        where = among(given | mapping, ("places", "features", "hours"))
        if self._is_table(where.get("places")):
            where["places"] = self._places(where, "places", {})
        if comparison := among(given, _COMPARISON):
            periods = self._keywords({"before": None, "after": None} | comparison, ())
            page["change"] = fit.change(**periods, **where)
        if "wind" in given:
            page["wind"] = fit.by_wind(given["wind"], **where, **among(mapping, ["time"]))
        page |= among(given, ["by"])
        try:
            grid = fit.map(**mapping) if mapping else None
        except InputError:
            if for_map:
                raise
            grid = None  # the folder has options for a map that it could not make either
        fit.report(out, map=grid, features=mapping.get("features"), **page)

    def _draw(self, question: str, keywords: Keywords, out: Path) -> None:
        from matplotlib.figure import Figure

        if question not in _CHARTS:
            raise InputError(f"Only {', '.join(_CHARTS)} have a chart. Leave out plot.")
        known_suffix(out, (".png",), "a chart")
        check_output(out, Inputs(self.file, keywords))
        spelling = among(keywords, SPELLING)
        asked = {name: value for name, value in keywords.items() if name not in spelling}
        if self._is_table(asked.get("places")):
            asked["places"] = self._places(asked, "places", spelling)
        method, size = _CHARTS[question]
        figure = Figure(size, dpi=150, layout="constrained")
        getattr(self.fit.plot, method)(ax=figure.add_subplot(), **asked)
        with atomic(out) as scratch:
            figure.savefig(scratch, format="png", metadata={"Software": SOFTWARE})

    @staticmethod
    def _is_table(places: Any) -> bool:
        from crowdfield.queries.geometry.regions import are_shapes

        is_word = isinstance(places, str) and places == "observers"
        return not (places is None or is_word or are_shapes(places))

    def _places(self, given: Keywords, keyword: str, spelling: Keywords) -> pd.DataFrame:
        from_rasters = {"features": ()} if "features" in given else {}
        points = self._points(given[keyword], spelling, time=None, **from_rasters)
        first = points.iloc[:, 0]  # it names the places in sentences and charts, if it can
        named = first.is_unique and first.map(type).eq(str).all()
        named = named and pd.to_numeric(first, errors="coerce").isna().all()
        return points.set_axis(pd.Index(first if named else range(len(first))).rename(None))

    @property
    def _roles(self) -> Roles:
        return self.fit._outputs[0].roles

    @property
    def _reading(self) -> Keywords:
        return self.fit._recipe.reading | self.remembered

    def _keywords(self, given: Keywords, held: Collection[str]) -> Keywords:
        """The keywords that were given, and those of the folder's that can apply beside them."""
        dated = among(given, ("time", "before", "after"))
        given = given | {name: self._unambiguous(value) for name, value in dated.items()}
        time = given.get("time")
        spans = isinstance(time, str) and time.count("/") == 1
        is_period = time is None or spans or isinstance(time, tuple | pd.Period)
        lacks_limit = held == DRAWING and "above" not in self.remembered | given
        applies = {
            "hours": is_period,
            "every": is_period and not lacks_limit,
            "bounds": "crs" not in given,
        }
        return merged(self.remembered, given, [name for name in held if applies.get(name, True)])

    def _answer(self, question: str, keywords: Keywords) -> tuple[pd.DataFrame, Places | None]:
        """The table, and each row's shape if its own columns do not hold it."""
        if question == "check":
            return self.fit._stack(visits), None
        if question == "correct":
            return self.fit._corrected(with_input=True, **keywords), None
        if question == "compare":
            each = [self.fit[name].compare(**keywords).rename(name) for name in self.fit.outputs]
            return pd.DataFrame(each).rename_axis("output"), None
        query = getattr(self.fit, question)
        spelling = {name: keywords.pop(name) for name in among(keywords, SPELLING)}
        if question == "predict":
            points = self._points(keywords.pop("points"), spelling)
            return beside(points, query(points, **keywords)), None
        if question == "exceedances":
            keywords.setdefault("above", None)  # whose error says what a limit may be
        for keyword in among(keywords, ("places", "areas")):
            return self._by_place(query, keyword, keywords, spelling)
        return query(**keywords), None

    def _by_place(
        self, query: Callable[..., pd.DataFrame], keyword: str, given: Keywords, spelling: Keywords
    ) -> tuple[pd.DataFrame, Places | None]:
        from crowdfield.queries.geometry.areas import read_areas

        places = given[keyword]
        if places is None:
            return query(**given), None
        if isinstance(places, str) and places == "observers" and keyword == "places":
            table = query(**given)
            last = [output.each("observer")[["x", "y"]] for output in self.fit._outputs]
            x, y = _for_each_row(table, [each.to_numpy() for each in last]).T
            return table, Places.at(x, y, self._roles.crs)
        if keyword == "areas" or not self._is_table(places):
            table = query(**given)
            areas, crs = read_areas(places, self._roles.crs or "")
            shapes = _for_each_row(table, [areas.to_numpy()] * len(self.fit.outputs))
            return table, Places(shapes, crs)
        points = self._places(given, keyword, spelling)
        return _after_columns_of(points, query(**given | {keyword: points})), None

    def _points(self, points: Any, given: Keywords, **changes: Any) -> pd.DataFrame:
        """A table of points, spelled as the readings were. `changes` are to the fit's roles."""
        roles = replace(self._roles, **changes)
        spelling = {name: self._reading.get(name) for name in ("dayfirst", "encoding")} | given
        try:
            return read_points(points, roles, **spelling)
        except InputError:
            # Points often come from another program, so the readings' decimal mark is tried second.
            if "decimal" in given or self._reading.get("decimal") is None:
                raise
            return read_points(points, roles, **spelling, decimal=self._reading["decimal"])

    def _places_in(self, table: pd.DataFrame) -> Places | None:
        """Each row's place in the fit's system, whatever the table calls its coordinates."""
        if self._roles.place is None:
            return None
        roles = replace(self._roles, time=None, item=None, features=(), conditions=())
        try:
            points = prepare_points(table.reset_index(drop=True), roles)
        except InputError:  # not every answer is about places
            return None
        return Places.at(points["x"], points["y"], roles.crs)

    def _unambiguous(self, time: Any) -> Any:
        """A time whose dates, such as 03/04/2025, follow the folder's order of day and month."""
        dayfirst = self._reading.get("dayfirst")
        if isinstance(time, list | tuple):
            return type(time)(map(self._unambiguous, time))
        if dayfirst is None or not isinstance(time, str):
            return time

        def iso(date: re.Match[str]) -> str:
            day, month = date.group(1, 3) if dayfirst else date.group(3, 1)
            return f"{date[4]}-{month:0>2}-{day:0>2}"

        return _YEAR_LAST.sub(iso, time)


def write_answer(
    table: pd.DataFrame,
    out: str | PathLike[str],
    inputs: Inputs,
    values: tuple[str, ...] = (),
    shapes: Places | None = None,
) -> None:
    """Write a table, unless that would replace a file of the user's. See `check_output`."""
    columns = [str(name) for name in (*table.index.names, *table.columns) if name is not None]
    check_output(Path(out), inputs, columns, values)
    write_table(table, out, shapes)


def _for_each_row(table: pd.DataFrame, places: list[np.ndarray]) -> np.ndarray:
    """The place of each row, from each output's places. Rows run by output, place and period."""
    sizes = table.groupby(level=0, sort=False).size() if len(places) > 1 else [len(table)]
    pairs = zip(places, sizes, strict=True)
    return np.concatenate([own[np.arange(size) * len(own) // size] for own, size in pairs])


def _after_columns_of(points: pd.DataFrame, table: pd.DataFrame) -> pd.DataFrame:
    """Each row with its place's columns in front. One whose name is taken gains "_input"."""
    ours = table.reset_index()
    theirs = points.loc[ours.pop("place")].reset_index(drop=True)
    joined = theirs.rename(columns={name: f"{name}_input" for name in ours}).join(ours)
    joined.attrs = table.attrs
    return joined
