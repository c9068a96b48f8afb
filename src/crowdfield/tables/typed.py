"""Give columns of text their types, where that loses nothing."""

import numpy as np
import pandas as pd

from crowdfield.arrays import Floats
from crowdfield.errors import InputError
from crowdfield.tables import numbers
from crowdfield.tables.cells import TEXT, as_text, holds
from crowdfield.tables.sheet import Sheet
from crowdfield.tables.times import read_stamps, to_utc

SAMPLE = 1000
CODE = r"[+-]?(?:0[0-9]+|[0-9]{16,})"  # digits that a number would not spell the same


def type_numbers(sheet: Sheet, ids: set[str], decimal: str | None) -> pd.DataFrame:
    """The sheet's table, with its ids as text and its numbers as numbers.

    A column that also holds words stays text, in which the numbers get a decimal point. One whose
    decimal mark is in doubt stays as it is, and is refused if it is ever used.
    """
    table = sheet.table
    typed = {name: as_text(table[name]) for name in ids}
    texts = {
        name: as_text(column) if column.dtype != TEXT else column
        for name, column in table.items()
        if name not in ids and _may_be_numbers(column)
    }
    proven = {name: numbers.proven_marks(text) for name, text in texts.items()}
    in_file = set().union(*proven.values())
    for name, text in texts.items():
        marks = {decimal} if decimal else proven[name] or in_file
        if len(marks) != 1:
            if holds(text.str.contains(",", regex=False)).any():
                continue
            if not marks and sheet.delimiter == ";":
                _refuse_thousands_points(text)
            marks = {"."}
        typed[name] = _typed(text, numbers.parse(text, *marks))
    return pd.DataFrame({name: typed.get(name, table[name]).array for name in table}, table.index)


def type_times(column: pd.Series, dayfirst: bool | None) -> pd.Series:
    """A column as times, if every cell is one and either all or none have a zone."""
    try:
        stamps = read_stamps(column, dayfirst)
    except InputError:  # raised again if the column is ever used
        return column
    read = ~np.isnat(stamps.clock)
    if not read.any() or not (read.all() or (read | numbers.is_blank(column)).all()):
        return column
    if stamps.zoned[read].all():
        return pd.Series(to_utc(stamps, "UTC"), column.index)
    if stamps.zoned[read].any() or pd.api.types.is_numeric_dtype(column):
        return column
    return pd.Series(to_utc(stamps, "UTC").tz_localize(None), column.index)


def _may_be_numbers(column: pd.Series) -> bool:
    if not isinstance(column.dtype, pd.StringDtype):
        return False
    present = column.dropna()
    sample = as_text(present.iloc[:: 1 + len(present) // SAMPLE].reset_index(drop=True))
    return not len(sample) or any((~np.isnan(numbers.parse(sample, m))).any() for m in ".,")


def _refuse_thousands_points(text: pd.Series) -> None:
    """Where cells are parted by semicolons, 987 beside 1.234 may well be 1234."""
    pointed = numbers.could_be_thousands(text, ".")
    if pointed.any() and holds(text.str.fullmatch("[0-9]+")).any():
        raise numbers.ambiguous(text, pointed)


def _typed(text: pd.Series, values: Floats) -> pd.Series:
    known = ~np.isnan(values)
    if not known.all() and not numbers.is_blank(text[~known]).all():
        if known.sum() < text.count() / 2 and not holds(text[known].str.contains(",")).any():
            return text
        return text.mask(known, as_text(pd.Series(values)).array)
    whole = (np.trunc(values[known]) == values[known]).all()
    if whole and holds(text.str.fullmatch(CODE)).any():
        return text
    if whole and known.all() and (np.abs(values) < 2**53).all():
        return pd.Series(values.astype(np.int64))
    return pd.Series(values)
