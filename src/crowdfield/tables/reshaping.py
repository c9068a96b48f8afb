"""Steps between opening a table and giving its columns roles. Each changes a `Source`."""

import operator
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from crowdfield.arrays import Flags
from crowdfield.errors import InputError
from crowdfield.tables import columns, limits
from crowdfield.tables.cells import as_text, holds, spell
from crowdfield.tables.columns import as_list
from crowdfield.tables.messages import count, first_cell, flag, listing, quote
from crowdfield.tables.numbers import as_numbers, is_blank
from crowdfield.tables.source import SET_ASIDE, Options, Source
from crowdfield.tables.times import read_stamps, to_utc
from crowdfield.tables.typed import type_times

ORDERS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt}
CONDITION = re.compile(r"(.+?)(!=|==|>=|<=|=|>|<)(.*)", re.DOTALL)
FEWEST_WIDE = 3  # two columns of numbers are more likely two quantities than two observers
FEWEST_DATES = 2
DATED = re.compile(r"(?<!\d)(?:19|20)\d\d(?!\d)|^\d\d?[./]\d\d?[./]\d\d$")  # it names a year
CORNER = "unnamed 0"
WHERE_OR_WHEN = ("lon", "lat", "x", "y", "time")


def id_columns(names: list[str], options: Options) -> set[str]:
    """The columns that hold ids, by the user's word or by their names."""
    given = [*as_list(options.observer), *as_list(options.item), *options.ids]
    found = {column for name in given if (column := columns.lookup(names, name)) is not None}
    found |= columns.ids_among(names)
    return found - {columns.lookup(names, name) for name in as_list(options.value)}


def lengthen(source: Source, options: Options, stations: Source | None) -> None:
    """Turn a column for each observer into a row for each reading."""
    if options.wide is False or source.quantities:
        return
    names, values = source.columns, as_list(options.value)
    has_value = any(columns.lookup(names, name) for name in values)
    has_observer = any(columns.lookup(names, name) for name in as_list(options.observer))
    if has_value or has_observer or columns.usual_for(names, "value", "observer"):
        if options.wide and not source.from_files:
            raise InputError(
                "wide=True (--wide) is for a table with a column for each observer, but this one "
                "already has a column of values or of observers. Leave it out."
            )
        return
    if names[:1] == [CORNER] and not _could_be_readings(source.table[CORNER]):
        names = _name_corner(source, options)
    about = {*columns.usual_for(names, *WHERE_OR_WHEN), *id_columns(names, options), SET_ASIDE}
    for given in options.spoken_for:
        about.update(columns.matching(names, str(given)))
    others = [name for name in names if name not in about]
    listed = set() if stations is None else set(as_text(stations.table[_key(stations, options)]))
    observers = [name for name in others if name in listed]
    if not observers:
        observers = [name for name in others if _could_be_readings(source.table[name])]
        numbered = len({re.sub(r"\d+$|[ _-]\w$", "", name) for name in observers}) == 1
        rated = options.item is not None or columns.usual_for(names, "item")
        evident = len(observers) >= FEWEST_WIDE and (numbered or rated)
        if not (options.wide or (evident and values in ([], ["value"]))):
            return
    if not observers:
        raise InputError(f"No column of {listing(names)} holds an observer's numbers.")
    observer, value = (as_list(options.observer) or ["observer"])[0], (values or ["value"])[0]
    _stack(source, observers, str(observer), str(value))
    source.notes.append(f"The table is wide: each of {listing(observers)} is an observer.")


def stack_dates(source: Source, options: Options) -> None:
    """Turn a column for each date into a row for each reading."""
    names, values = source.columns, as_list(options.value)
    named = [columns.lookup(names, name) for name in [*values, *options.spoken_for]]
    dated = [name for name in names if DATED.search(name) and name not in named]
    if options.wide is False or source.quantities or len(dated) < FEWEST_DATES:
        return
    if any(named[: len(values)]) or columns.usual_for(names, "value", "time"):
        return
    # The order of day and month is settled later, as for any column of times.
    headings = pd.Series(dated)
    either = [np.isnat(read_stamps(headings, dayfirst).clock) for dayfirst in (True, False)]
    dated = headings[~(either[0] & either[1])].tolist()
    if len(dated) < FEWEST_DATES:
        return
    if names[0] == CORNER and not columns.usual_for(names, "observer"):
        source.table = source.table.rename(columns={CORNER: "observer"})
    _stack(source, dated, "time", str((values or ["value"])[0]))
    if source.from_files:
        source.table["time"] = type_times(source.table["time"], options.dayfirst).array
    source.notes.append(f"The table is wide: each of {listing(dated)} is a time.")


def _stack(source: Source, wide: list[str], key: str, value: str) -> None:
    """A row for each filled cell of the `wide` columns, with the column's name under `key`."""
    limits.check("rows", len(source.table) * len(wide))
    cells = source.table[wide].to_numpy().ravel()
    row, column = np.divmod(np.flatnonzero(pd.notna(cells)), len(wide))
    added = {key: np.array(wide, object)[column], value: cells[pd.notna(cells)]}
    source.table = source.table.drop(columns=wide).iloc[row].assign(**added)


def blank_codes(source: Source, options: Options) -> None:
    """Blank the cells that the user declared to mean "no reading"."""
    codes = (
        as_text(pd.Series(as_list(options.missing), dtype=object))
        if options.missing is not None
        else None
    )
    if codes is None or codes.empty:
        return
    numbers = as_numbers(codes, ".")
    numbers = numbers[~np.isnan(numbers)]
    spared = id_columns(source.columns, options)
    places = columns.usual_for(source.columns, *WHERE_OR_WHEN)
    blanked = {}
    for name in (name for name in source.columns if name not in spared):
        column = source.table[name]
        # A code such as 0 or -1 is an ordinary coordinate.
        wanted = numbers[np.abs(numbers) > 360] if name in places else numbers
        if pd.api.types.is_datetime64_any_dtype(column):
            continue
        coded = np.isin(as_numbers(column, "."), wanted)
        if not pd.api.types.is_numeric_dtype(column) and name not in places:
            coded |= holds(as_text(column).isin(codes.dropna()))
        if coded.any():
            blanked[name] = column.mask(coded)
            source.notes.append(
                f"{count(coded.sum(), 'cell')} of {quote(name)} held a code declared as missing."
            )
    source.table = source.table.assign(**blanked)


def join(source: Source, side: Source, role: str, options: Options) -> None:
    """Add the columns of a table of observers or items. They fill blanks and replace nothing."""
    keyword = "stations" if role == "observer" else "items"
    theirs = _key(side, options, role)
    named = [columns.lookup(source.columns, name) for name in as_list(getattr(options, role))]
    ours = next(filter(None, [*named, columns.lookup(source.columns, role)]), None)
    ours = ours or columns.lookup(source.columns, theirs)
    ours = ours or columns.guess(source.columns, role, columns.BARE_ID)
    if ours is None:
        raise InputError(
            f"The readings have no column of ids to join {keyword} by. Name it with {role}= "
            f"(--{role}). The columns are {listing(source.columns)}."
        )
    known = as_text(side.table[theirs])
    table = side.table[known.notna().to_numpy() & ~side.table.astype(str).duplicated().to_numpy()]
    known = as_text(table[theirs])
    if (twice := known.duplicated().to_numpy()).any():
        raise InputError(
            f"{first_cell(known, twice)} is listed twice in {keyword}, with different details. "
            "Keep one row for each id."
        )
    ids = as_text(source.table[ours])
    rows = pd.Index(known).get_indexer(ids)
    if (rows < 0).all():
        if columns.usual_for(source.columns, "lon", "x") and role == "observer":
            source.notes.append("No observer is listed in stations, so each keeps its own place.")
            return
        raise InputError(
            f"No id in {quote(ours)} ({listing(ids.dropna().unique()[:3])}) is among those in "
            f"column {quote(theirs)} of {keyword} ({listing(known[:3])}). Spell them the same."
        )
    if len(unlisted := ids[rows < 0].dropna().unique()):
        source.notes.append(f"Not listed in {keyword}: {listing(unlisted)}.")

    joined = table.drop(columns=theirs).reset_index(drop=True).reindex(rows)
    joined = joined.set_axis(source.table.index)
    shared = {name: own for name in joined if (own := columns.counterpart(source.columns, name))}
    filled = {
        own: source.table[own].where(source.table[own].notna(), joined[name].to_numpy())
        for name, own in shared.items()
        if source.table[own].isna().any()
    }
    added = joined.drop(columns=list(shared))
    source.table = pd.concat([source.table.assign(**filled), added], axis=1)
    if side.geometry and not set(side.geometry) & set(shared):
        source.geometry, source.crs = side.geometry, side.crs


def keep_where(source: Source, options: Options) -> None:
    for name, relation, wanted in _conditions(options.where):
        column = source.table[columns.find(source.columns, name, "where")]
        keep = _compare(column, relation, wanted, options)
        test = f"{name} {relation} {listing(wanted)}"
        if not keep.any():
            raise InputError(
                f"No row has {test}. The column holds {listing(as_text(column).dropna().unique())}."
                " Change where= (--where)."
            )
        source.table = source.table[keep]
        source.notes.append(f"Kept the {count(keep.sum(), 'row')} of {len(keep):,} where {test}.")


def _name_corner(source: Source, options: Options) -> list[str]:
    """Row labels under a blank corner are times or items, unless another column is."""
    if not options.spoken_for and not columns.usual_for(source.columns, "time", "item"):
        stamps = read_stamps(source.table[CORNER].head(1), dayfirst=True)
        role = "item" if np.isnat(stamps.clock).all() else "time"
        source.table = source.table.rename(columns={CORNER: role})
    return source.columns


def _could_be_readings(column: pd.Series) -> bool:
    cells = column[~is_blank(column)]
    return not len(cells) or bool(np.isfinite(as_numbers(cells, ".")).mean() >= 0.5)


def _key(side: Source, options: Options, role: str = "observer") -> str:
    """The column of ids in a side table: as in the readings, of a usual name, or the first."""
    if not side.columns:
        raise InputError("The table to join has no columns.")
    named = [columns.lookup(side.columns, name) for name in as_list(getattr(options, role))]
    usual = columns.candidates(side.columns, [*columns.USUAL[role], *columns.BARE_ID])
    return next(filter(None, [*named, *usual]), side.columns[0])


def _conditions(where: Any) -> list[tuple[str, str, list[Any]]]:
    if isinstance(where, Mapping):
        return [(name, "=", as_list(wanted)) for name, wanted in where.items()]
    conditions = []
    for text in as_list(where):
        if not (match := CONDITION.fullmatch(str(text))):
            raise InputError(
                f"{quote(text)} is not a condition. Write one as in {flag('where', 'state=CA')}, "
                "with =, !=, <, <=, > or >=."
            )
        wanted = [part.strip().strip("'\"") for part in match[3].split("|")]
        conditions.append((match[1].strip(), match[2], wanted))
    return conditions


def _compare(column: pd.Series, relation: str, wanted: list[Any], options: Options) -> Flags:
    targets = pd.Series([spell(target) for target in wanted], dtype=object, name="where")
    cells: Any
    if pd.api.types.is_datetime64_any_dtype(column):
        cells, bounds = (to_utc(read_stamps(c, options.dayfirst), "UTC") for c in (column, targets))
    elif relation in ORDERS or column.dtype.kind in "iuf":
        cells, bounds = pd.Index(as_numbers(column)), pd.Index(as_numbers(targets, "."))
    else:
        cells, bounds = as_text(column).str.lower(), pd.Index(targets.str.lower())
    if relation not in ORDERS:
        return np.asarray(cells.isin(bounds.dropna()), bool) != (relation == "!=")
    if len(bounds) > 1 or bounds.hasnans:
        raise InputError(
            f"Column {quote(column.name)} cannot be compared with {listing(wanted)}. In where= "
            f"(--where), {relation} takes one number, or one date for a column of times."
        )
    return ORDERS[relation](cells, bounds[0])
