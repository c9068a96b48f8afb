"""CSV and its kin: cells parted by commas, semicolons, tabs, bars or spaces."""

import csv
import io
import re
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from crowdfield.errors import InputError
from crowdfield.tables import limits
from crowdfield.tables.cells import TEXT
from crowdfield.tables.formats import layout
from crowdfield.tables.sheet import Sheet, located

DELIMITERS = ",;\t|"
EXCEL_HINT = re.compile(r'"?sep=(.)"?\n', re.IGNORECASE)
SAMPLE = 2**20
SNIFFED = 2**14  # characters; the sniffer parses them once for each possible dialect
OPENING_SPACE = ' "'  # a space before a quote, which Arrow takes for part of the cell


def read(name: str, text: str) -> Sheet:
    limits.check("rows", text.count("\n") - 1, f"Split {name}.")
    if (hint := EXCEL_HINT.match(text)) and hint[1] in DELIMITERS:
        delimiter, text = hint[1], text[hint.end() - 1 :]
    else:
        delimiter = _delimiter(text)
    sheet = _regular(name, text, delimiter) or _irregular(name, text, delimiter)
    sheet.typed_by_locale = delimiter == ";"  # which goes with decimal commas
    return sheet


def _reader(text: str, delimiter: str, strict: bool = False) -> Any:
    spaced = delimiter == " "
    lines = (line.strip() for line in io.StringIO(text)) if spaced else io.StringIO(text)
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def _top(text: str, delimiter: str) -> list[list[str]]:
    try:
        return list(islice(_reader(text[:SAMPLE], delimiter), layout.TOP_ROWS))
    except csv.Error:
        return []


def _delimiter(text: str) -> str:
    sample = "".join(islice(io.StringIO(text[:SNIFFED].replace("\0", "")), layout.TOP_ROWS))
    # A single column of names or times has spaces in it too.
    words = {len(row) for row in _top(sample, " ") if row}
    spaced = len(words) == 1 and min(words) > 2
    import clevercsv  # slow to import, and a table in memory does not need it

    dialect = clevercsv.Sniffer().sniff(sample, list(DELIMITERS + " " * spaced))
    return (dialect and dialect.delimiter) or ","


def _regular(name: str, text: str, delimiter: str) -> Sheet | None:
    """The quick way, for a file with one full row on each line."""
    top = _top(text, delimiter)
    if not top or delimiter == " " or delimiter + OPENING_SPACE in text or text.count('"') % 2:
        return None
    start = layout.header_row(name, top)
    if any("\n" in cell for row in top[: start + 1] for cell in row):
        return None
    names = [str(column) for column in range(len(top[start]))]
    try:
        cells = pyarrow.csv.read_csv(
            io.BytesIO(text.encode()),
            pyarrow.csv.ReadOptions(column_names=names, skip_rows=start + 1, use_threads=False),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter, newlines_in_values=True, ignore_empty_lines=False
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.large_string())),
        )
    except (pa.ArrowInvalid, UnicodeError):
        return None
    lines = np.arange(start + 1, text.count("\n") + (not text.endswith("\n"))) + 1
    if len(lines) != len(cells):
        return None
    table = cells.to_pandas(types_mapper=lambda _: TEXT)
    return layout.tidy(name, top[start], located(table, name, lines))


def _irregular(name: str, text: str, delimiter: str) -> Sheet:
    """The slow way, which allows ragged rows and line breaks within cells."""
    # Spaces after a closing quote are harmless, and would fail the check for an unclosed one.
    text = re.sub(f'" +(?=[{re.escape(delimiter)}\n])', '"', text) if delimiter != " " else text
    reader = _reader(text, delimiter, strict=True)
    rows, lines = [], [1]
    try:
        for row in reader:
            rows.append(row)
            lines.append(reader.line_num + 1)
    except csv.Error as error:
        raise InputError(
            f"{name}, line {lines[-1]} has a quotation mark that is not closed, or a cell that is "
            f"too long ({error}). Close the quote, and write one inside a cell twice."
        ) from None
    return layout.from_rows(name, rows, lines[:-1], "line")
