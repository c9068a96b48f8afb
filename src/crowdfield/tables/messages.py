"""Pieces of error messages and notes."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from crowdfield.arrays import Flags

ORIGIN = ("file and unit", "number")  # the index of a table from files: ("a.csv, line", 7)
MOST_LISTED = 12
LONGEST_QUOTE = 60


def quote(cell: Any) -> str:
    text = str(cell)
    return repr(text if len(text) <= LONGEST_QUOTE else text[:LONGEST_QUOTE] + "...")


def listing(names: Iterable[Any]) -> str:
    names = list(names)
    shown = ", ".join(map(quote, names[:MOST_LISTED]))
    return shown + (f" and {len(names) - MOST_LISTED} more" if len(names) > MOST_LISTED else "")


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def flag(keyword: str, example: str) -> str:
    """A setting as Python and the command line spell it."""
    return f"{keyword}={example!r} (--{keyword} {example})"


def has_origin(index: pd.Index) -> bool:
    """Whether a table's index gives each row's file and line."""
    return tuple(index.names) == ORIGIN


def row_name(index: pd.Index, position: int) -> str:
    if has_origin(index):
        file, line = index[position]
        return f"{file} {line}"
    return f"Row {index[position]}"


def first_cell(column: pd.Series, among: Flags) -> str:
    """Where the first of these cells is, and what it holds."""
    position = int(np.argmax(among))
    cell = column.iloc[position]
    held = "a blank" if pd.isna(cell) is True else quote(cell)
    return f"{row_name(column.index, position)}, column {quote(column.name)}: {held}"
