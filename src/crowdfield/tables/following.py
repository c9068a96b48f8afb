"""Tables that follow a fit's roles: references, query points and further readings."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from crowdfield.arrays import Flags
from crowdfield.errors import InputError
from crowdfield.tables import columns, screening
from crowdfield.tables.cells import as_ids, compound_ids, match_ids
from crowdfield.tables.checking import Limits, check, drop_unused_ids
from crowdfield.tables.loading import load, open_table, remembering
from crowdfield.tables.messages import ORIGIN, count, first_cell, listing
from crowdfield.tables.parsing import Parser
from crowdfield.tables.places import WGS84, describe_crs
from crowdfield.tables.readings import CONDITION, FEATURE, Readings, Roles
from crowdfield.tables.roles import Casting
from crowdfield.tables.source import Options, Source
from crowdfield.tables.typed import type_times


def prepare_reference(data: Any, roles: Roles, **reading: Any) -> Readings:
    """Trusted readings, with places in the crowd's system.

    They have a time only if the table gives one, and rated items need no features.
    """
    options = _options(roles, reading | {"wide": bool(reading.get("wide"))})
    try:
        source = load(data, options)
        cast = Casting(source)
        own = _follow(cast, roles)
        if own.item is None and (roles.item and not (own.features or own.place)):
            columns.find(source.columns, roles.item, "item")
        if all(columns.lookup(cast.free, name) for name in roles.observer):
            for name in roles.observer:
                cast.name("observer", name)
        if own.place or not own.item:
            cast.guess("observer", columns.BARE_ID)
        _adopt(cast, "value", roles.value)
        cast.guess_value(columns.TRUTH)
        own = replace(own, value=cast.all("value")[0], observer=cast.all("observer"))
        readings = check(source, own, options, cast.notes(), target=roles)
    except InputError as error:
        raise InputError(f"In the reference: {error}") from None
    used = readings.used
    if own.place and not own.observer:
        used = used.assign(observer=compound_ids(used[["x", "y"]]))
    return replace(readings, used=used, notes=[f"Reference: {note}" for note in readings.notes])


def prepare_points(points: Any, roles: Roles, **reading: Any) -> pd.DataFrame:
    """Points to predict at, under the column names of `Readings.used` and on the caller's index.

    Where both items and features are given, a row needs only one of the two.
    """
    options = _options(roles, reading)
    source = open_table(points, options)
    cast = Casting(source)
    own = _follow(cast, roles)
    if roles.item and not (own.item or own.features or own.place):
        columns.find(source.columns, roles.item, "item")
    parser = Parser(source, options, _refuse)
    parsed = parser.place(own, roles) if own.place else {}
    if own.time is not None:
        parsed["time"] = parser.time(own.time, roles.timezone, np.arange(len(source.table)))
    for name, known_as in zip(own.features, roles.features, strict=False):
        parsed[FEATURE + known_as] = parser.numbers(name, "feature", required=not own.item)
    if own.item is not None:
        items = parser.ids((own.item,), "item", required=not own.features)
        parsed["item"] = pd.Series(np.asarray(items.astype(object)), dtype=object)
        for known_as in roles.features if own.features else ():
            neither = items.isna() & np.isnan(parsed[FEATURE + known_as])
            _refuse(neither, source.table[own.item], f"item and {known_as} both missing")
    for known_as in roles.conditions:
        if (given := columns.lookup(cast.free, known_as)) is not None:
            parsed[CONDITION + known_as] = parser.numbers(given, "condition", required=False)
    table = pd.DataFrame(parsed, pd.RangeIndex(len(source.table)))
    index = source.table.index
    return table if tuple(index.names) == ORIGIN else table.set_axis(index)


def read_points(paths: Any, roles: Roles, **reading: Any) -> pd.DataFrame:
    """Files of points with all their columns, refused here if a point cannot be used."""
    options = _options(roles, reading)
    prepare_points(paths, roles, **reading)  # its errors name the file and the line
    table = remembering(open_table(paths, options))
    if roles.time is not None and (time := columns.lookup(list(table), roles.time)):
        table[time] = type_times(table[time], options.dayfirst)
    return table


def prepare_more(
    data: Any, roles: Roles, *, limits: Limits | None = None, **reading: Any
) -> Readings:
    """Further readings for a fit, which must have its columns. Conditions may be left out."""
    options = _options(roles, reading)
    source = load(data, options)
    absent = [name for name in roles.conditions if not columns.lookup(source.columns, name)]
    source.table = source.table.assign(**dict.fromkeys(absent, np.nan))
    cast = Casting(source)
    own = _follow(cast, roles)
    for role in ("value", "observer", "group", "time", "item", "sd", "precision"):
        for name in columns.as_list(getattr(roles, role)):
            if role in ("value", "observer", "group", "sd", "precision") or not cast.all(role):
                cast.name(role, name)
    own = replace(
        own,
        value=cast.all("value")[0],
        observer=cast.all("observer"),
        group=cast.one("group"),
        sd=cast.one("sd"),
        precision=cast.one("precision"),
        features=tuple(columns.find(source.columns, n, "features") for n in roles.features),
        conditions=tuple(columns.find(source.columns, n, "conditions") for n in roles.conditions),
    )
    readings = check(source, own, options, [], target=roles, limits=limits)
    respelled = {own.value: roles.value} | dict(zip(own.observer, roles.observer, strict=True))
    return replace(readings, roles=roles, table=readings.table.rename(columns=respelled))


def combine(old: Readings, new: Readings) -> Readings:
    """Append new readings to old ones. A row that was sent before is set aside as a repeat."""
    added = new.used.set_axis(new.used.index + len(old.table))
    used = pd.concat([old.used, added])
    for name in used.columns.intersection(["observer", "group", "item"]):
        before, after = old.used[name].array, added[name].array
        respelled = match_ids(pd.Series(after.categories), before.categories)
        ids = as_ids(pd.Series([*before.categories, *respelled]))
        used[name] = ids.take(np.r_[before.codes, len(before.categories) + after.codes.astype(int)])

    # A new row repeats an old one if it is the same, and the same in its count among its equals.
    is_new = np.arange(len(used)) >= len(old.used)
    same = used.groupby(screening.identity(used), observed=True, sort=False).ngroup().to_numpy()
    turn = pd.Series(same).groupby([same, is_new]).cumcount().to_numpy()
    repeated = is_new & (turn < np.bincount(same[~is_new], minlength=len(used))[same])
    unset = np.zeros(len(used), bool)
    if "time" in used:
        unset = is_new & screening.unset_clocks(used["time"].to_numpy("datetime64[ns]"))

    status = pd.concat([old.status.astype(object), new.status.astype(object)], ignore_index=True)
    status[used.index[repeated]] = screening.REPEAT
    status[used.index[unset]] = "unset clock"
    notes = list(dict.fromkeys([*old.notes, *new.notes]))
    if repeated.any():
        notes.append(f"Set aside {count(repeated.sum(), 'new row')} that had been sent before.")
    return Readings(
        pd.concat([old.table, new.table], ignore_index=True),
        status.astype("category"),
        drop_unused_ids(used[~(repeated | unset)]),
        old.roles,
        notes,
    )


def _options(roles: Roles, reading: dict[str, Any]) -> Options:
    named: dict[str, Any] = {"value": roles.value, "observer": roles.observer, "item": roles.item}
    given = [*(roles.place or ()), roles.time, *roles.features, *roles.conditions]
    spoken_for = [name for name in given if name is not None]
    return Options(**(named | reading), ids=columns.as_list(roles.group), spoken_for=spoken_for)


def _refuse(rows: Flags, column: pd.Series, reason: str) -> None:
    if rows.any():
        others = f", as in {count(rows.sum() - 1, 'other row')}" if rows.sum() > 1 else ""
        raise InputError(
            f"{first_cell(column, rows)} cannot be used ({reason}{others}). Mend the point, or "
            "leave it out."
        )


def _adopt(cast: Casting, role: str, name: str) -> None:
    """Give a role to the column of the fit's name for it, if there is one."""
    if (column := columns.lookup(cast.free, name)) is not None:
        cast.name(role, column)


def _follow(cast: Casting, roles: Roles) -> Roles:
    """The columns that say what a row is of: by the fit's names, or else by the usual ones."""
    own = Roles(roles.value, timezone=roles.timezone)
    for name in roles.features:
        _adopt(cast, "features", name)
    if roles.place:
        own = _follow_place(cast, roles, own)
    for role, known_as in (("time", roles.time), ("item", roles.item)):
        if known_as is not None:
            _adopt(cast, role, known_as)
            cast.guess(role)
    features = cast.all("features")
    if len(features) < len(roles.features):
        if not cast.all("item"):
            for name in roles.features:
                columns.find(cast.source.columns, name, "features")
        features = ()
    return replace(own, time=cast.one("time"), item=cast.one("item"), features=features)


def _follow_place(cast: Casting, roles: Roles, own: Roles) -> Roles:
    assert roles.place
    source: Source = cast.source
    crs, geographic = roles.crs, roles.geographic
    names = [columns.lookup(cast.free, name) for name in roles.place]
    if source.geometry:
        names = list(source.geometry)
        crs, geographic = describe_crs(source.crs) if source.crs else (crs, geographic)
    if all(names):
        pair = ("x", "y")
        for role, name in zip(pair, names, strict=True):
            cast.name(role, name)
    else:
        usual = [("lon", "lat"), ("x", "y")] if geographic else [("x", "y"), ("lon", "lat")]
        found = cast.guess_place(usual)
        if found is None:
            raise InputError(
                f"There are no columns for the place, such as {listing(roles.place)}. The columns "
                f"are {listing(source.columns)}."
            )
        pair = found
        if pair == ("lon", "lat") and not geographic:
            crs, geographic = WGS84, True
    if geographic and roles.crs is None:
        raise InputError(
            f"These places are in degrees, but the readings are on a plain plane. Give "
            f"{listing(roles.place)}, or fit with the readings' system (crs=, --crs)."
        )
    place = cast.all(pair[0])[0], cast.all(pair[1])[0]
    return replace(own, place=place, crs=crs, geographic=geographic)
