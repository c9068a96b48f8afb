"""Cells as text, and ids as categories."""

import re
import unicodedata
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from crowdfield.arrays import Flags

TEXT = pd.StringDtype("pyarrow")
ID_SEPARATOR = "/"
# The apostrophe that our CSV files put before what a spreadsheet would take for a formula.
# It must match wherever `export.tables._FORMULA` inserts one.
GUARD = re.compile(r"^'(?=[\t\r]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20])|(?<=[;\t\r\n])'(?=[=@])")


def spell(cell: Any) -> str:
    """A cell as a spreadsheet would show it: 7.0 is "7"."""
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53:
        return str(int(cell))
    return str(cell)


def folded(word: str) -> str:
    """A word without its case, its spacing and the way in which its letters are encoded."""
    return " ".join(unicodedata.normalize("NFKC", word).casefold().split())


def as_text(column: pd.Series) -> pd.Series:
    """Any column as trimmed text, missing where it is blank."""
    if pd.api.types.infer_dtype(column) != "string":
        column = column.astype(object).map(spell, na_action="ignore")
    return trimmed(column.astype(TEXT))


def trimmed(text: pd.Series) -> pd.Series:
    cells = pc.utf8_trim_whitespace(pa.array(text))
    cells = pc.if_else(pc.equal(cells, ""), pa.scalar(None, cells.type), cells)
    return pd.Series(pd.array(cells, TEXT), text.index, name=text.name)


def holds(test: pd.Series) -> Flags:
    """The result of a test on cells as plain flags, which are False where a cell is missing."""
    return test.to_numpy(dtype=bool, na_value=False)


def as_ids(column: pd.Series) -> pd.Categorical:
    """The caller's ids in sorted order, missing where blank."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        codes, ids = column.cat.codes.to_numpy(), column.cat.categories
    else:
        try:
            codes, ids = pd.factorize(column)
        except (TypeError, NotImplementedError):  # lists and the like cannot be hashed
            codes, ids = pd.factorize(as_text(column))
    if isinstance(ids.dtype, pd.StringDtype):
        ids = pd.Index(ids.tolist())
    try:
        order = ids.argsort()
    except TypeError:  # numbers mixed with text
        order = ids.map(str).argsort()
    if not pd.api.types.is_numeric_dtype(ids):
        order = order[as_text(pd.Series(ids)).notna().to_numpy()[order]]
    rank = np.full(len(ids) + 1, -1, np.int32)  # the last place is for code -1, a missing id
    rank[order] = np.arange(len(order))
    return pd.Categorical.from_codes(rank[codes], ids[order], validate=False)


def compound_ids(parts: pd.DataFrame) -> pd.Categorical:
    """Ids made of several columns, such as "unit7/A". Missing only where every part is."""
    if parts.shape[1] == 1:
        return as_ids(parts.iloc[:, 0])
    parts = parts.reset_index(drop=True)
    codes = parts.groupby(list(parts), sort=False, dropna=False, observed=True).ngroup().to_numpy()
    distinct = parts.iloc[np.unique(codes, return_index=True)[1]]
    texts = [as_text(distinct[name]).fillna("").tolist() for name in distinct]
    joined = [
        ID_SEPARATOR.join(map(_escape, row)) if any(row) else None
        for row in zip(*texts, strict=True)
    ]
    return as_ids(pd.Series(joined)).take(codes)


def unguarded(text: pd.Series) -> pd.Series:
    """Ids without the apostrophes that guard them in a CSV file."""
    guarded = holds(text.str.contains("'", regex=False))
    if not guarded.any():
        return text
    return text.replace({name: GUARD.sub("", name) for name in text[guarded].unique()})


def match_ids(ids: pd.Series, known: pd.Index) -> pd.Series:
    """Respell ids as the known ids that read the same, so that "7" from a file finds 7."""
    by_text = {GUARD.sub("", spell(name)): name for name in known}
    exact = set(known)
    matched = [
        name if name in exact else by_text.get(GUARD.sub("", spell(name)), name) for name in ids
    ]
    return pd.Series(matched, ids.index, dtype=object, name=ids.name)


def _escape(part: str) -> str:
    return part.replace("\\", "\\\\").replace(ID_SEPARATOR, "\\" + ID_SEPARATOR)
