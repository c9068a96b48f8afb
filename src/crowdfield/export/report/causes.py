"""A change between two periods, and the means by wind, as the page's data."""

from typing import Any

import numpy as np
import pandas as pd

from crowdfield.errors import InputError
from crowdfield.export.findings import figure, label
from crowdfield.export.report.answers import Answer
from crowdfield.export.report.payload import numbers
from crowdfield.queries.changes.wind import by_direction

_CHANGE = ("before", "after", "mean", "lower", "upper", "percent", "percent_lower", "percent_upper")
_MOST_ROSES = 6


def check_causes(change: Any, wind: Any, anonymous: bool) -> None:
    for keyword, table, mark, method in (
        ("change", change, "allowed_for", "change"),
        ("wind", wind, "sector", "by_wind"),
    ):
        if table is None:
            continue
        if mark not in getattr(table, "attrs", {}):
            raise InputError(f"{keyword} must be the table that {method}() gives for one output.")
        if anonymous and "observer" in table.index.names:
            raise InputError(
                f"An anonymous report cannot show the {keyword} at each observer. Give public "
                "places or areas, or none."
            )


def change_content(table: pd.DataFrame) -> dict[str, Any]:
    return {
        "name": list(map(label, table.index)),
        **{name: numbers(table[name]) for name in _CHANGE},
        "sentence": table.attrs["sentence"],
    }


def change_answer(table: pd.DataFrame, unit: str) -> Answer:
    """On the place that the table's own sentence is about."""
    row = table.iloc[int(np.argmax(table["mean"].abs() / (table["upper"] - table["lower"])))]
    size = figure(row["mean"])
    if np.isfinite(row["percent"]):
        size, unit = f"{row['percent']:.{int(abs(row['percent']) < 10)}f}", "%"
    size = size if size.startswith("-") else f"+{size}"
    return Answer("Did it change?", size, unit, table.attrs["sentence"], "change")


def wind_content(table: pd.DataFrame, decibels: bool) -> dict[str, Any]:
    """A rose for each of the places whose mean depends most on the wind."""
    usual = by_direction(table, decibels)
    spread = usual.max(axis=1) - usual.min(axis=1)
    shown = usual.iloc[np.argsort(-spread.to_numpy(), kind="stable")[:_MOST_ROSES]]
    return {
        "name": list(map(label, shown.index)),
        "direction": shown.columns.tolist(),
        "mean": numbers(shown),
        "sector": table.attrs["sector"],
        "sentence": table.attrs["sentence"],
        "places": len(usual),
    }
