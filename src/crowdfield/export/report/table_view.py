"""The report's tables and each observer's readings, thinned to what a page can hold.

Each function adds a sentence to `thinned` for whatever it leaves out.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from crowdfield.arrays import Floats, Ints
from crowdfield.export.findings import is_fault, label, needs_attention, trouble
from crowdfield.export.report import payload
from crowdfield.export.report.payload import numbers, positions, seconds, stamps

MOST_ROWS = 10_000  # of observers or of faults
MOST_READING_NUMBERS = 2_600_000  # about 9 MB once packed, if they do not compress well
_MOST_READINGS_EACH = 5_000  # more would make a chart slow to draw
_MOST_CURVE_POINTS = 200_000
_FAULTY_WEIGHT = 4.0  # people look at faulty observers, so those keep more of their readings
_LONGEST_TEXT = 400

_OBSERVER_NUMBERS = (
    *("readings", "trust", "usefulness", "noise_sd", "t"),
    *("bias", "bias_lower", "bias_upper", "gain", "gain_lower", "gain_upper"),
)
_OBSERVER_TEXTS = ("verdict", "reason", "group", "family", "status", "action")


def observer_table(listed: pd.DataFrame, noun: str) -> dict[str, Any]:
    table = {name: _significant(listed[name]) for name in _OBSERVER_NUMBERS if name in listed}
    table |= {n: _texts(listed[n]) for n in _OBSERVER_TEXTS if n in listed}
    table["trouble"] = [
        trouble(row, noun) if wanting else None
        for row, wanting in zip(listed.to_dict("records"), needs_attention(listed), strict=True)
    ]
    if "last_seen" in listed:
        table["last_seen"] = stamps(listed["last_seen"])
    return {"name": _texts(listed.index), **table}


def fault_table(faults: pd.DataFrame, ids: pd.Index, thinned: list[str]) -> dict[str, Any]:
    """The episodes of the listed observers, worst observer first."""
    owner = positions(faults["observer"], ids)
    order = np.argsort(owner, kind="stable")
    order = order[owner[order] >= 0][:MOST_ROWS]
    shown = faults.iloc[order]
    if len(shown) < len(faults):
        thinned.append(f"The list of faults shows {len(shown):,} of {len(faults):,}.")
    return {
        "observer": owner[order].tolist(),
        "kind": _texts(shown["kind"]),
        "since": stamps(shown["since"]),
        "until": stamps(shown["until"]),
        "size": _significant(shown["size"]),
        "group": [text and text.replace("ring ", "group ") for text in _texts(shown["group"])],
    }


def item_table(ranked: pd.DataFrame, grades: pd.DataFrame | None) -> dict[str, Any]:
    """Every item, with its chance of each grade."""
    table: dict[str, Any] = {n: numbers(ranked[n]) for n in ("mean", "sd", "lower", "upper")}
    table |= {n: ranked[n].tolist() for n in ("ratings", "rank_lower", "rank_upper") if n in ranked}
    if grades is not None:
        table["grades"] = grades.loc[ranked.index].to_numpy().round(2).tolist()
    return {"name": _texts(ranked.index), **table}


def what_was_rated(readings: pd.DataFrame, ranked: pd.Index) -> dict[str, Ints]:
    """Each rating's item by its position, and its other item or its class if it has one."""
    found = {
        side: positions(readings[side], ranked) for side in ("item", "second") if side in readings
    }
    return found | (
        {"answer": readings["class"].cat.codes.to_numpy()} if "class" in readings else {}
    )


def board_table(board: pd.DataFrame) -> dict[str, Any]:
    table = {name: numbers(board[name]) for name in ("mean", "lower", "upper", "beats")}
    return {"by": label(board.index.name), "name": _texts(board.index), **table}


def doubt_table(doubts: pd.DataFrame) -> dict[str, Any]:
    table = {name: _significant(doubts[name]) for name in ("peak", "usual", "chance")}
    return {"observer": _texts(doubts["observer"]), "time": numbers(doubts["time"], 1e3), **table}


def curve_series(curves: pd.DataFrame, ids: pd.Index, thinned: list[str]) -> dict[str, Any]:
    rows = payload.rows_by_owner(positions(curves["observer"], ids), len(ids), curves["truth"])
    wanted = np.array([len(own) for own in rows])
    allowed = payload.allowances(wanted, np.ones(len(ids)), _MOST_CURVE_POINTS)
    if (allowed < wanted).any():
        thinned.append(f"Response curves are drawn through at most {allowed.max():,} points.")
    kept = [own[payload.evenly(len(own), most)] for own, most in zip(rows, allowed, strict=True)]
    return _series({name: curves[name].to_numpy(float) for name in ("truth", "response")}, kept)


def readings_by_observer(readings: pd.DataFrame, ids: pd.Index) -> list[Ints]:
    """Each listed observer's rows, in order of time if there is any."""
    order = seconds(readings["time"]) if "time" in readings else readings["expected"]
    return payload.rows_by_owner(positions(readings["observer"], ids), len(ids), order)


def reading_series(
    readings: pd.DataFrame,
    rows: list[Ints],
    verdicts: pd.Series,
    track: dict[str, Any],
    thinned: list[str],
) -> dict[str, Any]:
    """Each observer's readings beside what the others imply; `track` adds further columns."""
    drawn = {"value": "value", "expected": "sound", "expected_sd": "sound_sd"}
    columns = {name: readings[of].to_numpy(float) for name, of in drawn.items()} | track
    timed = "time" in readings and _has_series(readings["time"], rows)
    wanted = np.array([len(own) for own in rows])
    allowed = payload.allowances(
        np.minimum(wanted, _MOST_READINGS_EACH),
        np.where(is_fault(verdicts), _FAULTY_WEIGHT, 1.0),
        MOST_READING_NUMBERS // (len(columns) + timed),
    )
    departure = np.nan_to_num(np.abs(columns["value"] - columns["expected"]))
    kept = [
        own if most >= len(own) else own[_sample(departure[own], most)]
        for own, most in zip(rows, allowed, strict=True)
    ]
    if (allowed < wanted).any():
        thinned.append(
            f"The charts hold {sum(map(len, kept)):,} of {len(readings):,} readings: evenly spaced "
            "ones and each observer's largest departure, with more kept where there is a fault."
        )
    series = _series(columns, kept)
    if timed:
        # Gaps between times repeat, so they compress far better than the times themselves.
        times = seconds(readings["time"])[np.concatenate(kept)].astype(np.int64)
        series["gaps"] = np.diff(times, prepend=0).tolist()
    return series


def _has_series(times: pd.Series, rows: list[Ints]) -> bool:
    """Whether anyone reported at two times. In a snapshot, each has a stamp of its own."""
    instants = seconds(times)
    return any(len(own) and instants[own[0]] < instants[own[-1]] for own in rows)


def _sample(departure: Floats, most: int) -> Ints:
    """About `most` positions: evenly spaced ones, and that of the largest departure."""
    return np.union1d(payload.evenly(len(departure), max(most - 1, 0)), [departure.argmax()])


def _series(columns: dict[str, Floats], kept: list[Ints]) -> dict[str, Any]:
    """Columns in which observer i has the stretch from `starts[i]` to `starts[i + 1]`."""
    rows = np.concatenate(kept)
    series = {
        name: values[rows].tolist() if values.dtype.kind == "i" else numbers(values[rows])
        for name, values in columns.items()
    }
    return {"starts": np.cumsum([0, *map(len, kept)]).tolist(), **series}


def _significant(column: pd.Series) -> list[Any]:
    values = pd.to_numeric(column).astype(float)
    return [float(f"{value:.7g}") if np.isfinite(value) else None for value in values]


def _texts(cells: Iterable[Any]) -> list[str | None]:
    return [None if pd.isna(cell) is True else label(cell)[:_LONGEST_TEXT] for cell in cells]
