"""`Fit.faults`: each fault with its dates and its size."""

import numpy as np
import pandas as pd

from crowdfield.arrays import Floats, Ints
from crowdfield.observers.crowd.ledger import Ledger
from crowdfield.observers.crowd.state import spans
from crowdfield.observers.crowd.verdicts import Case
from crowdfield.observers.faults.base import Episodes
from crowdfield.observers.standing import fault_table

_EPISODIC = ("shifted", "stuck")
_LIKELY = 0.9


def episodes(ledger: Ledger, case: Case, found: pd.DataFrame, verdict: np.ndarray) -> pd.DataFrame:
    """A row for each dated episode, and for each named fault that lasts a whole record.

    The size is the root mean square of the readings' error, with the sign of its mean.
    """
    data, opinion, who = ledger.data, case.opinion, ledger.who
    back = data.transform.unbounded
    error = back(data.y) - back(ledger.regauged(opinion, case.population)[0])
    total, squares = (np.r_[0, np.cumsum(values)] for values in (error, error**2))
    parts: list[tuple[str, Ints, Ints]] = []

    overridden = np.isin(verdict, ("unrelated", "colluding", "inverted"))
    for kind in found.columns.difference(_EPISODIC):
        named = (found[kind].to_numpy() > 0) & (
            (verdict == kind) | ~(overridden | (verdict == "stuck"))
        )
        parts.append((kind, ledger.first[named], (ledger.first + data.counts)[named]))
    followed = ~ledger.each(overridden)
    for index, (fault, span) in enumerate(zip(case.faults, spans(case.faults), strict=True)):
        for column, offset in (
            zip(ledger.columns[span], case.own.T[span], strict=True) if fault.searched else ()
        ):
            real = (opinion.fault_chances[:, index] > _LIKELY) & (
                offset**2 > 4 * case.typical_noise
            )
            parts.append(
                (fault.verdict, *Episodes.of((column > 0) & ledger.each(real) & followed, who))
            )
    parts.append(("stuck", *Episodes.of(ledger.stuck, who)))
    parts.append(("spike", *Episodes.of(ledger.wild & followed, who)))

    kinds = np.concatenate([np.full(len(start), kind, object) for kind, start, _ in parts])
    start, stop = (np.concatenate([part[side] for part in parts]) for side in (1, 2))
    size: Floats = np.sqrt(np.maximum(squares[stop] - squares[start], 0) / (stop - start))
    ring = np.unique(np.where(opinion.colludes, opinion.team, -1), return_inverse=True)[1]
    group = np.where(kinds == "colluding", np.char.add("ring ", ring[who[start]].astype(str)), None)
    return fault_table(
        data, kinds, start, stop, np.copysign(size, total[stop] - total[start]), group
    )
