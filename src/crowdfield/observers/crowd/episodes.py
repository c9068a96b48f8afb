"""`Fit.faults`: each fault with its dates and its size."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from crowdfield.arrays import Flags, Floats
from crowdfield.figures import figure
from crowdfield.observers.crowd.case import Case
from crowdfield.observers.crowd.ledger import Errors, Ledger
from crowdfield.observers.crowd.state import spans
from crowdfield.observers.crowd.verdicts import LIKELY
from crowdfield.observers.faults.base import Episodes
from crowdfield.observers.standing import fault_table

DATED = ("shifted", "stuck", "spike")
_OVERRIDING = ("unrelated", "colluding", "inverted")
_LONGEST_PAUSE = 4  # steps
_LEAST_SHIFT = 2.0  # sds of a sound observer's noise


def episodes(errors: Errors, case: Case, sizes: pd.DataFrame, verdict: np.ndarray) -> pd.DataFrame:
    """A row for each dated episode, and for each named fault that lasts a whole record.

    The size is the root mean square of the readings' error, with the sign of its mean.
    """
    ledger, data = errors.ledger, errors.ledger.data
    overridden = np.isin(verdict, _OVERRIDING)
    parts = []
    for kind in sizes.columns.difference(DATED):
        others_count = ~(overridden | (verdict == "stuck"))
        named = (sizes[kind].to_numpy() > 0) & ((verdict == kind) | others_count)
        parts.append(
            (kind, Episodes(data.runs.first[named], (data.runs.first + data.counts)[named]))
        )
    for kind, rows in _dated(ledger, case, ~ledger.each(overridden)):
        parts.append((kind, Episodes.of(ledger.own(rows), ledger.who)))

    kinds = np.concatenate([np.full(len(found.start), kind, object) for kind, found in parts])
    start, stop = np.concatenate([found for _, found in parts], axis=1)
    error = data.transform.unbounded(data.y) - data.transform.unbounded(errors.truth)
    total, squares = (np.r_[0, np.cumsum(values)] for values in (error, error**2))
    size: Floats = np.sqrt(np.maximum(squares[stop] - squares[start], 0) / (stop - start))
    group, colluding = np.full(len(start), None), kinds == "colluding"
    rings = case.opinion.team[ledger.who[start[colluding]]] - len(data.group_ids) + 1
    group[colluding] = [f"ring {number}" for number in rings]
    return fault_table(
        data, kinds, start, stop, np.copysign(size, total[stop] - total[start]), group
    )


def date_reasons(observers: pd.DataFrame, faults: pd.DataFrame, zone: str) -> None:
    """Add its longest episode to the reason of each observer whose main fault has dates."""
    verdict = observers["verdict"].reindex(faults["observer"]).to_numpy()
    main = faults[(faults["kind"] == verdict) & faults["kind"].isin(DATED)]
    longest = main.assign(length=main["until"] - main["since"]).sort_values("length", kind="stable")
    longest = longest.drop_duplicates("observer", keep="last")
    since, until = (longest[end].dt.tz_convert(zone) for end in ("since", "until"))
    if len(longest):
        observers.loc[longest["observer"], "reason"] += [
            f" From {a:%Y-%m-%d %H:%M} to {b:%Y-%m-%d %H:%M %Z} "
            f"it is off by {figure(size, signed=True)}."
            for a, b, size in zip(since, until, longest["size"], strict=True)
        ]


def _dated(ledger: Ledger, case: Case, followed: Flags) -> Iterator[tuple[str, Flags]]:
    least = ledger.each(_LEAST_SHIFT * np.sqrt(case.typical_noise))
    for index, (fault, span) in enumerate(zip(case.faults, spans(case.faults), strict=True)):
        if fault.searched:
            likely = followed & ledger.each(case.opinion.fault_chances[:, index] > LIKELY)
            for column, offset in zip(ledger.columns[span], case.own.T[span], strict=True):
                yield fault.verdict, likely & (np.abs(column * ledger.each(offset)) > least)
    yield "stuck", ledger.stuck
    yield "spike", ledger.wild & followed


def joined(faults: pd.DataFrame, step: float) -> pd.DataFrame:
    """Tiles' tables as one, in which a fault that spans tiles has one row."""
    faults = faults.sort_values(["observer", "kind", "since"], ignore_index=True)
    before = faults.shift()
    goes_on = (faults["observer"] == before["observer"]) & (faults["kind"] == before["kind"])
    adjoins = faults["since"] - before["until"] <= pd.Timedelta(seconds=_LONGEST_PAUSE * step)
    goes_on &= ~faults["kind"].isin(DATED) | (adjoins & (faults["kind"] != "spike"))
    how = {"observer": "first", "kind": "first", "since": "min", "until": "max", "size": "median"}
    return faults.groupby((~goes_on).cumsum()).agg(how | {"group": "first"}).reset_index(drop=True)
