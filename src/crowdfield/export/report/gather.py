"""Gathering what the report shows."""

from dataclasses import replace
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from crowdfield.errors import InputError
from crowdfield.export.atomic import PathLike, known_suffix
from crowdfield.export.findings import worst_first
from crowdfield.export.report.causes import check_causes
from crowdfield.export.report.contents import CrowdTables, Overview, PageOptions, RatedItems
from crowdfield.export.report.page import write_report
from crowdfield.inference.output import Label, Output
from crowdfield.queries import points, ratings
from crowdfield.queries.decibels import Decibels
from crowdfield.queries.groups import compare, group_means

if TYPE_CHECKING:
    import xarray as xr

_MOST_GROUPS = 40  # on a leaderboard that nobody asked for, or that are compared
_MOST_CURVES = 2000  # observers whose response is drawn


def report(
    output: Output,
    summary: dict[str, Any],
    label: Label,
    path: PathLike,
    grid: "xr.Dataset | None",
    features: Any,
    by: str | None,
    rng: np.random.Generator,
    **page: Any,
) -> None:
    """`page` holds the fields of `PageOptions`."""
    known_suffix(path, (".html", ".htm"), "a report")
    options = PageOptions(**page)
    check_causes(options.change, options.wind, options.anonymous)
    result = output.result
    roles = output.roles
    rated = result.space.items is not None
    scored = not (roles.second or roles.nominal)
    board = _leaderboard(output, by)
    shown = Overview(grid)
    if roles.place is not None or result.space.clock is not None:
        from crowdfield.export.report.overview import main_map, overview

        mappable = roles.place is not None
        try:
            grid = main_map(output, label, grid, features, rng) if mappable else None
        except InputError as error:
            if features is not None:
                raise
            mappable = False
            if grid is None:
                summary = summary | {"notes": [*summary["notes"], f"There is no map. {error}"]}
        shown = overview(output, label, grid, mappable, features, options.outline, rng)
    readings = output.readings.used.join(result.readings)
    if roles.nominal:  # an answer is drawn as its chance of being right
        item, answer = (readings[name].cat.codes for name in ("item", "class"))
        readings["value"] = ratings.grades(output).to_numpy()[item, answer]
    observers = result.observers
    if not scored:  # a choice is neither harsh nor generous
        leaning = "favours one class" if roles.nominal else "favours one side"
        observers = observers.assign(cause=np.where(observers["verdict"] == "biased", leaning, ""))
    crowd = CrowdTables(
        summary,
        roles,
        observers,
        result.faults,
        readings=readings,
        references=None if output.reference is None else output.reference.used,
        curves=_curves(output) if scored and (rated or roles.place is None) else None,
        unconfirmed=result.unconfirmed,
        decibels=isinstance(result.transform, Decibels),
    )
    items = replace(_items(output), board=board) if rated else None
    write_report(path, crowd, shown, items, options)


def _leaderboard(output: Output, by: str | None) -> pd.DataFrame | None:
    """By default, by the part of the items' ids that has the fewest values, if they are few."""
    parts = output.roles.item_parts
    if by is None and parts and not output.roles.nominal:
        counts = output.readings.table[list(parts)].nunique()
        by = next(iter(counts[counts.between(2, _MOST_GROUPS)].sort_values().index), None)
    if by is None:
        return None
    board = group_means(output, by, 0.95, None).sort_values("mean", ascending=False, kind="stable")
    others = [part for part in parts if part != by]
    paired = others[0] if by in parts and len(others) == 1 else None

    def beats(a: Any, b: Any) -> float:
        try:
            return compare(output, a, b, by, paired, 0.95)["p_above"]
        except InputError:  # the two have nothing in common to pair
            return compare(output, a, b, by, None, 0.95)["p_above"]

    chances = [beats(*pair) for pair in pairwise(board.index[: _MOST_GROUPS + 1])]
    return board.assign(beats=pd.Series(chances, board.index[: len(chances)], float))


def _items(output: Output) -> RatedItems:
    items = ratings.items(output)
    if output.result.grading is None:
        return RatedItems(items)
    if output.roles.nominal:  # what is ranked is how sure each item's class is
        items = items.assign(**dict.fromkeys(["mean", "lower", "upper"], items["chance"]), sd=0.0)
    tables = dict(zip(output.result.observers.index, ratings.confusions(output), strict=True))
    return RatedItems(items, ratings.grades(output), lambda rater: pd.DataFrame(tables[rater]))


def _curves(output: Output) -> pd.DataFrame:
    result = output.result
    truth = points.truth_range(output)
    shown = worst_first(result.observers.reset_index(drop=True)).index[:_MOST_CURVES]
    curves = [points.response(result, position, truth) for position in shown]
    columns = {name: np.concatenate([curve[name] for curve in curves]) for name in curves[0]}
    return pd.DataFrame({"observer": result.observers.index[shown.repeat(len(truth))], **columns})
