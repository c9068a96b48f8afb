"""Gathering what the report shows."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from crowdfield.api import predicting
from crowdfield.api.output import Output
from crowdfield.api.period_means import affordable, evenly, hastened
from crowdfield.errors import InputError
from crowdfield.outputs.files import PathLike, known_suffix
from crowdfield.outputs.findings import worst_first
from crowdfield.outputs.report import write_report

if TYPE_CHECKING:
    import xarray as xr

_MOST_FRAMES, _MOST_FRAME_CELLS = 24, 4000
_MOST_CURVES = 2000


def report(
    output: Output,
    summary: dict[str, Any],
    path: PathLike,
    grid: "xr.Dataset | None",
    features: Any,
    outline: Any,
    anonymous: bool,
    rng: np.random.Generator,
) -> None:
    known_suffix(path, (".html", ".htm"), "a report")
    result, roles, frames = output.result, output.roles, None
    if roles.place is not None:
        try:
            grid, frames = _maps(output, grid, features, rng)
        except InputError as error:
            if features is not None:
                raise
            if grid is None:
                summary = summary | {"notes": [*summary["notes"], f"There is no map. {error}"]}
    rated = result.space.items is not None
    write_report(
        path,
        summary=summary,
        observers=result.observers,
        faults=result.faults,
        readings=output.readings.used.join(result.readings),
        items=predicting.items(output) if rated else None,
        curves=_curves(output) if rated or roles.place is None else None,
        grid=grid,
        frames=frames,
        crs=roles.crs,
        geographic=roles.geographic,
        outline=outline,
        anonymous=anonymous,
    )


def _maps(
    output: Output, main: "xr.Dataset | None", features: Any, rng: np.random.Generator
) -> "tuple[xr.Dataset, xr.Dataset | None]":
    """The main map, and coarser ones of the same ground for the time slider."""
    from crowdfield.api.mapping import Question, coarser, grid_for, make_map
    from crowdfield.outputs.grids import Grid, north_up

    if main is None:
        main = make_map(output, grid_for([output]), Question(features=features), rng)
    steps, clock = output.result.steps, output.result.space.clock
    if clock is None:
        return main, None
    steps = steps[evenly(len(steps), _MOST_FRAMES)]
    grid = replace(Grid.of(north_up(main)), data_crs=output.roles.crs or "")
    grid = coarser(grid, min(affordable(output, len(steps))[0], _MOST_FRAME_CELLS))
    question = Question(list(clock.moments(steps)), None, main.attrs.get("above"), features)
    return main, make_map(replace(output, result=hastened(output.result)), grid, question, rng)


def _curves(output: Output) -> pd.DataFrame:
    result, truth = output.result, predicting.truth_range(output)
    shown = worst_first(result.observers.reset_index(drop=True)).index[:_MOST_CURVES]
    curves = [predicting.response(result, position, truth) for position in shown]
    columns = {name: np.concatenate([curve[name] for curve in curves]) for name in curves[0]}
    return pd.DataFrame({"observer": result.observers.index[shown.repeat(len(truth))], **columns})
