"""Excel and OpenDocument workbooks."""

import io
import re
import zipfile
from typing import Any

from crowdfield.errors import InputError
from crowdfield.tables import columns, limits
from crowdfield.tables.cells import spell
from crowdfield.tables.formats import layout
from crowdfield.tables.formats.archives import File
from crowdfield.tables.messages import flag, listing, quote
from crowdfield.tables.sheet import Sheet

ZIP, OLD_EXCEL = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
CELL_BYTES = 32  # what calamine spends on each cell of a sheet's rectangle, full or empty


def recognises(data: bytes) -> bool:
    return data.startswith((ZIP, OLD_EXCEL))  # any other zip file has been unpacked by now


def read(file: File, wanted: str | None) -> Sheet:
    grids = _grids(file)
    if wanted is not None:
        title = columns.lookup(list(grids), wanted)
        if title is None:
            raise InputError(f"{file.name} has no sheet {quote(wanted)}, only {listing(grids)}.")
        return _sheet(file, title, grids[title])
    full = [title for title, rows in grids.items() if any(any(row) for row in rows)]
    if not full:
        raise InputError(f"{file.name} is empty. Export it again.")
    tables = [title for title in full if _is_table(grids[title])] or full[:1]
    if len(tables) > 1:
        raise InputError(
            f"{file.name} has several sheets with tables: {listing(tables)}. Choose one, as in "
            f"{flag('sheet', tables[0])}."
        )
    return _sheet(file, tables[0], grids[tables[0]])


def _sheet(file: File, title: str, rows: list[list[Any]]) -> Sheet:
    limits.check("rows", len(rows) - 1, f"Split {file.name}.")
    text = [[_spell(cell) for cell in row] for row in rows]
    sheet = layout.from_rows(file.name, text, range(1, len(rows) + 1), f"sheet {title!r}, row")
    sheet.typed_by_locale = True
    return sheet


def _spell(cell: Any) -> str:
    """A stored number such as 1.234 gains a zero, so that it cannot be read as thousands."""
    text = spell(cell)
    return (
        text + "0" if isinstance(cell, float) and text[-4:-3] == "." and "e" not in text else text
    )


def _is_table(rows: list[list[Any]]) -> bool:
    """Whether a sheet is more than a cover or a few notes."""
    filled = [[cell for cell in row if cell != ""] for row in rows[: layout.TOP_ROWS]]
    data = [row for row in filled if any(layout.NUMBER.fullmatch(str(cell)) for cell in row)]
    return sum(len(row) > 1 for row in data) > 1


def _grids(file: File) -> dict[str, list[list[Any]]]:
    import python_calamine as calamine

    try:
        if file.data.startswith(ZIP):
            _check_extent(file)
        book = calamine.CalamineWorkbook.from_filelike(io.BytesIO(file.data))
        return {
            sheet.name: book.get_sheet_by_name(sheet.name).to_python(skip_empty_area=False)
            for sheet in book.sheets_metadata
            if sheet.typ == calamine.SheetTypeEnum.WorkSheet
        }
    except (InputError, KeyboardInterrupt, MemoryError):
        raise
    except BaseException as error:  # a panic in calamine is no Exception
        raise InputError(
            f"{file.name} cannot be opened as a workbook: {error}. Remove any password and save it "
            "again, or save it as CSV."
        ) from None


def _check_extent(file: File) -> None:
    """One stray cell in a far corner makes a small file unpack to billions of empty ones."""
    with zipfile.ZipFile(io.BytesIO(file.data)) as archive:
        for member in archive.namelist():
            if member.startswith("xl/worksheets/"):
                xml = archive.read(member)
                rows = max(map(int, re.findall(rb'row [^>]*?\br="(\d+)"', xml)), default=0)
                letters = set(re.findall(rb' r="([A-Z]+)\d+"[^>/]*>', xml))
                width = max(map(_column_number, letters), default=0)
                remedy = f"Delete stray cells far from the table in {file.name}."
                limits.check("unpacked_bytes", rows * width * CELL_BYTES, remedy)


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(letters[::-1]))
