"""`Folder`: a fit as a folder of files, with the options that it remembers."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from crowdfield.api.fetched_folder import credit, fetched_folder
from crowdfield.api.fit import fit
from crowdfield.api.fitted import Fit, load
from crowdfield.api.folder_files import ALWAYS, ON_A_CLUSTER, drafting, folder_lock
from crowdfield.api.folder_options import KEPT, PARSING, Keywords, among, checked, merged, without
from crowdfield.api.folder_questions import Inquiry
from crowdfield.api.user_files import Inputs, obstacles, readings_in
from crowdfield.export.atomic import known_suffix
from crowdfield.progress import Progress
from crowdfield.tables.own_results import MODEL, summary_in

if TYPE_CHECKING:
    import xarray as xr

FilePath = str | PathLike[str]

# An update's choice of rows, layout or sheet is about the files at hand, and is not kept.
_LASTING = tuple(name for name in PARSING if name not in ("where", "wide", "sheet"))
_MODEL_ONLY = "The tables, map and report were not written. For those, name a folder with -o."


@dataclass(frozen=True, repr=False)
class Written:
    """What a fit or an update left in a folder."""

    folder: Path
    fit: Fit
    summary: dict[str, Any]  # as in summary.json: the fit's, with `files`, `skipped` and `options`

    def __repr__(self) -> str:
        return f"Wrote to {self.folder}: {', '.join(self.summary['files'])}"


class Folder:
    """A folder of results: the model, its tables, its map and its report.

    The files change together or not at all, writers take turns, and no file of the user's is ever
    replaced. `path` may also name a saved fit, to question or update it.
    """

    def __init__(self, path: FilePath) -> None:
        self.path = Path(path).expanduser()
        self._loaded: tuple[object, Fit] | None = None

    def __repr__(self) -> str:
        return f"Folder({str(self.path)!r})"

    @property
    def options(self) -> dict[str, Any]:
        """What the folder remembers for its own files and for later questions."""
        model = self._model
        return summary_in(model.parent).get("options", {}) if model.name == MODEL else {}

    def load(self) -> Fit:
        """The present fit. It is read again only if its file has changed."""
        status = self._model.stat() if self._model.is_file() else None
        version = status and (status.st_ino, status.st_mtime_ns, status.st_size)
        if self._loaded is None or self._loaded[0] != version:
            self._loaded = version, load(self.path)
        return self._loaded[1]

    def fit(
        self,
        data: Any,
        *,
        options: Mapping[str, Any] | None = None,
        progress: Progress = False,
        **keywords: Any,
    ) -> Written:
        """Fit readings and write the results, in place of any earlier ones.

        Args:
            data, progress, keywords: As for `crowdfield.fit`. A cluster must share this folder.
            options: For the map (`resolution`, `bounds`, `hours`, `above`, `every`, `features`)
                and the report (`outline`, `background`, `tiles`, `anonymous`), with files given by
                their paths; and `calibration`, a dict of the keywords of `Fit.performance`. Of the
                folder's earlier options only `anonymous` stays.
        """
        if isinstance(features := keywords.get("features"), Mapping):  # the map needs them too
            files = {name: each for name, each in features.items() if isinstance(each, str | Path)}
            options = {**(options or {})}
            options["features"] = files | (options.get("features") or {}) or None
        if downloaded := fetched_folder(data):
            options = {**(options or {})}
            options["credit"] = options.get("credit") or credit(downloaded)
        given = checked(options)
        on_cluster = keywords.get("client") is not None
        with folder_lock(self.path):
            data = readings_in(data)
            inputs = Inputs(data, keywords, given)
            needed = ON_A_CLUSTER if on_cluster else ALWAYS
            with drafting(self.path, given, given, inputs, needed) as draft:
                folder = draft.staging if on_cluster else None
                fitted = fit(data, progress=progress, folder=folder, **keywords)
                return Written(self.path, fitted, draft.write(fitted, progress))

    def demo(self, *, seed: int = 0, progress: Progress = False) -> Written:
        """Fit a simulated town's week, and write its readings and results."""
        from crowdfield.api import demo

        options = {"above": demo.LIMIT}
        with folder_lock(self.path), drafting(self.path, options, (), Inputs()) as draft:
            fitted = demo.fit_week(draft.staging, seed, progress)
            return Written(self.path, fitted, draft.write(fitted, progress))

    def update(
        self,
        readings: Any = None,
        *,
        options: Mapping[str, Any] | None = None,
        forget: Collection[str] = (),
        into: FilePath | None = None,
        progress: Progress = False,
        **keywords: Any,
    ) -> Written:
        """Add readings or references, or change the options, and write the results again.

        Args:
            readings, progress, keywords: As for `Fit.update`.
            options: As for `fit`. The folder's others stay.
            forget: The names of options to do without from now on.
            into: Another folder to write. By default this one changes; or, if `path` is a saved
                fit with a name of its own, only that file.
        """
        given = checked({**(options or {}), **among(keywords, _LASTING)})
        model = self._model
        target = model.parent if into is None else Path(into).expanduser()
        with folder_lock(target):  # before the model is opened, so that two updates both count
            fitted = self.load()
            readings = readings_in(readings)
            kept = merged(without(self.options, forget), given, KEPT)
            inputs = Inputs(readings, keywords, kept)
            of_fit: Keywords = among(kept, PARSING) | keywords | {"progress": progress}
            if into is None and self._stands_alone(inputs):
                fitted = fitted.update(readings, **of_fit)
                fitted.save(model)
                written = {"files": [model.name], "skipped": [_MODEL_ONLY], "options": {}}
                return Written(target, fitted, fitted.summary | written)
            with drafting(target, kept, [*given, *forget], inputs) as draft:
                if _changes_fit(readings, keywords) or not (given or forget or into):
                    folder = None if keywords.get("client") is None else draft.staging
                    fitted = fitted.update(readings, folder=folder, **of_fit)
                return Written(target, fitted, draft.write(fitted, progress))

    def ask(
        self,
        question: str,
        *,
        out: FilePath | None = None,
        forget: Collection[str] = (),
        **keywords: Any,
    ) -> pd.DataFrame:
        """The table of the command with this name, such as "series", "predict" or "check".

        The folder's options hold unless they are given, and a table of points or readings keeps
        its own columns beside the answer.

        Args:
            out: A .csv, .parquet, .json or .geojson file to write the table to.
            forget: The names of options to do without, this once.
            keywords: Those of the method of `Fit`, all by name; and for a file of points, `sheet`,
                `decimal`, `dayfirst` and `encoding`. For "series", "change" and "by_wind", `plot`
                is a .png file to draw the answer in.
        """
        return self._inquiry(forget).table(question, keywords, None if out is None else Path(out))

    def map(
        self,
        *,
        out: FilePath | None = None,
        output: str | None = None,
        forget: Collection[str] = (),
        **keywords: Any,
    ) -> "xr.Dataset":
        """`Fit.map` under the folder's options, of every output or of one.

        `out` is a .tif, .nc, .png or table to write it to. Only .nc holds several outputs.
        """
        from crowdfield.export.rasters import MAP_SUFFIXES

        if out is not None:
            known_suffix(out, MAP_SUFFIXES, "a map")
        return self._inquiry(forget, output).map(keywords, None if out is None else Path(out))

    def report(
        self,
        out: FilePath,
        *,
        output: str | None = None,
        forget: Collection[str] = (),
        **keywords: Any,
    ) -> None:
        """Write a report under the folder's options, with keywords of `Fit.map` and `report`.

        `before`, `after`, `control` and `weather` add a change, and `wind`, a file, adds the means
        by wind. Both are for the whole map, or for `places`.
        """
        self._inquiry(forget, output).report(keywords, Path(out))

    @property
    def _model(self) -> Path:
        return self.path.resolve() / MODEL if self.path.is_dir() else self.path.resolve()

    def _inquiry(self, forget: Collection[str], output: str | None = None) -> Inquiry:
        fitted = self.load()
        chosen = fitted if output is None else fitted[output]
        return Inquiry(chosen, self._model, without(self.options, forget))

    def _stands_alone(self, inputs: Inputs) -> bool:
        """Whether `path` is a saved fit beside which no results should be written."""
        if self.path.is_dir():
            return False
        folder = self._model.parent
        crowded = not summary_in(folder) and bool(obstacles(folder, ALWAYS, inputs))
        return self._model.name != MODEL or crowded


def _changes_fit(readings: Any, keywords: Keywords) -> bool:
    """Whether an update has more to it than how and where to read."""
    idle = (*PARSING, "stations", "items", "client")
    others = (value for name, value in keywords.items() if name not in idle)
    return any(value is not None for value in (readings, *others))
