"""`Fit.observers`: each observer's figures, its verdict with the reason, and what to do."""

import numpy as np
import pandas as pd

from crowdfield.calibration.scales import Calibration
from crowdfield.diagnosis.verdicts import Diagnosis
from crowdfield.inference.reasons import reasons
from crowdfield.observers.fault_table import moments
from crowdfield.observers.interface import CrowdFit, Observations
from crowdfield.tables.readings import Roles

# The most specific key that applies gives the action: a status, then a cause, then the fault.
_ACTIONS = {
    "sound": "Nothing is needed.",
    "unchecked": "Compare it with a reference or with another observer.",
    "silent": "Check its power and its connection.",
    "retired": "Nothing is needed.",
    "recovered": "Nothing is needed now, but watch for the fault's return.",
    "dead": "Check for a blockage or a loose wire, or replace it.",
    "pegged": "Clean it and restart it, and replace it if it stays at its limit.",
    "indoors": "Ask whether it is indoors, and move it outside.",
    "sunlit": "Shade it, or fit a radiation shield.",
    "clock": "Set its clock and its time zone.",
    "unit": "Set its unit, and convert its past readings.",
    "misplaced": "Check its coordinates.",
    "stuck": "Restart it, or replace it.",
    "noisy": "Clean it, and check its power and its siting.",
    "unrelated": "Check where it is and what it measures.",
    "inverted": "Check its wiring and the sign of its readings.",
    "colluding": "Look for what it has in common with those that share its error.",
    "conditional": "Shield it from the condition, or use its corrected readings.",
    "shifted": "Ask what changed when the fault began.",
}
_RECALIBRATE = "Calibrate it beside a reference, and use its corrected readings until then."
_MEASURE_AGAIN = "Measure there again, with another instrument."
_STILL_IN_USE = "Ask whether it is still being taken out."  # for a silent observer that moves
FOR_RATERS = {
    "sound": _ACTIONS["sound"],
    "retired": _ACTIONS["retired"],
    "unchecked": "Give this rater more items that others have rated.",
    "faulty": "Look over this rater's answers.",
}
_MAY_BE_RIGHT = 0.1  # the chance of being real, above which a surprise is checked before its sensor


def observer_table(
    data: Observations,
    fit: CrowdFit,
    calibration: Calibration,
    diagnosis: Diagnosis,
    used: pd.DataFrame,
    roles: Roles,
    unconfirmed: pd.DataFrame | None,
) -> pd.DataFrame:
    """`Fit.observers`. `used` is the table that `data` came from."""
    doubted = (
        []
        if unconfirmed is None
        else unconfirmed["observer"][unconfirmed["chance"] > _MAY_BE_RIGHT].tolist()
    )
    cause = np.full(data.observers, "", object)
    cause[list(diagnosis.causes)] = [each.name for each in diagnosis.causes.values()]
    columns = {
        **({} if data.group_ids[0] is None else {"group": data.group_ids[data.group]}),
        "readings": fit.errors.readings,
        "trust": diagnosis.trust,
        "usefulness": np.clip(fit.errors.usefulness, 0, 1),
        **{str(name): line.to_numpy() for name, line in calibration.lines(data, fit).items()},
        "noise_sd": fit.errors.noise_sd(data.transform),
        "verdict": diagnosis.verdict,
        "reason": reasons(data, fit, diagnosis),
        **({} if fit.families is None else {"family": fit.families.names}),
        **fit.remarks.columns,
        "status": diagnosis.status,
        "cause": cause,
        "action": _actions(data, diagnosis, cause, roles, doubted),
    }
    if "time" in used:
        columns["last_seen"] = moments(data.records.until).tz_convert(roles.timezone)
    if roles.place:
        in_order = used.sort_values("time", kind="stable") if "time" in used else used
        last = in_order.groupby("observer", observed=True)[["x", "y"]].last().reindex(data.ids)
        for name, axis in zip(roles.place, "xy", strict=True):
            columns[f"{name}_input" if name in columns else name] = last[axis].to_numpy()
    return pd.DataFrame(columns, data.ids.rename("observer"))


def _actions(
    data: Observations,
    diagnosis: Diagnosis,
    causes: np.ndarray,
    roles: Roles,
    doubted: list[object],
) -> list[str]:
    if roles.item and not roles.place:
        return [FOR_RATERS[status] for status in diagnosis.status]
    # One reading, or a few neighbours who agree, may be right after all.
    unsure = data.ids.isin(doubted) | (bool(roles.place) & (data.records.length == 1))
    unsure &= diagnosis.status == "faulty"
    actions = [
        _ACTIONS.get(status) or _ACTIONS.get(cause) or _ACTIONS.get(fault, _RECALIBRATE)
        for status, cause, fault in zip(diagnosis.status, causes, diagnosis.present, strict=True)
    ]
    parked = (diagnosis.status == "silent") & ~data.fixed
    return np.select([unsure, parked], [_MEASURE_AGAIN, _STILL_IN_USE], actions).tolist()
