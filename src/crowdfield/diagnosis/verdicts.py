"""The third stage: each observer's verdict, the cause of its fault, and its present status.

It reads the crowd's fit, so an error that all observers share is nobody's fault. Of the references
it reads only whether a sensor beside one has changed.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from crowdfield.arrays import Flags, Floats, Ints, means, medians, robust_sd, spaced
from crowdfield.diagnosis.causes import HIGH_SUN, Cause, cause_of, sunlit
from crowdfield.diagnosis.records import NetworkRecords
from crowdfield.diagnosis.status import ongoing, present_faults, present_status
from crowdfield.observers.evidence import NO_FAULT, UserLine
from crowdfield.observers.fault_table import fault_table, main_episodes, moments
from crowdfield.observers.interface import CrowdFit, Observations
from crowdfield.tables.readings import Roles

NEAR_COPIES = 0.9  # the correlation of errors above which a family's members are `colluding`
_GLARING = 5.0  # times the usual error of a rating, if that is a third of the scale too
_FEW_GRADES = 3  # on so short a scale, no mark is glaring
_OFTEN_GLARING = 0.05  # the share of a rater's marks that makes it `noisy`
_IN_SUNSHINE = 6.0  # the default tolerance in sunshine, in robust sds of the usual error there
_SUNNY_SHARE = 0.01  # of a record, that must read high by half the tolerance for it to be examined
_SAMPLED = 200  # observers, from which the usual error is found
# These causes explain a whole record, whatever shape the model gave to its error.
_VERDICT_OF_CAUSE = {"sunlit": "conditional", "indoors": "unrelated"}


@dataclass(frozen=True)
class Diagnosis:
    """Each array has an entry for each observer."""

    verdict: np.ndarray
    causes: dict[int, Cause]  # by position
    by_cause: Flags  # whether the verdict follows from the cause, and not from the model
    copies: Flags  # whether its only fault is to be a near copy of another rater
    status: np.ndarray
    present: np.ndarray  # its fault at the end of its record, which is usually its verdict
    ongoing: pd.DataFrame  # the episode of each such fault that has a date
    trust: Floats
    episodes: pd.DataFrame  # as `fault_table` gives them
    glaring: dict[int, pd.DataFrame]  # by position, the ratings that are far from all others'


def diagnose(
    data: Observations,
    fit: CrowdFit,
    used: pd.DataFrame,
    roles: Roles,
    retired: Flags,
    changes: pd.Series,
) -> Diagnosis:
    """Each observer's verdict, cause, status and episodes.

    `used` is the table that `data` came from. Both may be a sample of the readings.

    `changes` is `Calibration.changes`.
    """
    varies = bool(np.ptp(data.y))
    found = fit.evidence.main if varies else np.full(data.observers, "unchecked", object)
    episodes = fit.episodes
    if episodes is None or not varies:
        episodes = _whole_records(data, fit, found)

    changes = changes[np.isin(found[changes.index], NO_FAULT)]
    glaring = _glaring(data, fit, used) if data.space.rated and varies else {}
    often = [j for j, rows in glaring.items() if len(rows) > _OFTEN_GLARING * data.counts[j]]
    if (careless := np.isin(range(data.observers), often) & np.isin(found, NO_FAULT)).any():
        found = np.where(careless, "noisy", found)
        episodes = pd.concat([episodes, _whole_records(data, fit, np.where(careless, found, "ok"))])
    changed = np.isin(range(data.observers), changes.index)
    if changed.any():
        found = np.where(changed, "shifted", found)
        episodes = pd.concat([episodes, _since(changes, data, fit)], ignore_index=True)
    copies = np.zeros(data.observers, bool)
    if fit.families is not None and varies:
        copies = (fit.families.correlation > NEAR_COPIES) | (fit.families.kept >= 0)
        copies &= np.isin(found, NO_FAULT)

    causes: dict[int, Cause] = {}
    in_sun: dict[int, Cause] = {}
    trust = np.clip(fit.errors.trust, 0, 1)
    present, latest = found, episodes[:0]
    if data.space.clock is not None and varies:
        latest = ongoing(episodes, pd.Series(moments(data.records.until), data.ids))
        present = present_faults(data, fit.evidence, latest)
        present = np.where(changed, found, present)
        faults = pd.Series(present, data.ids)
        latest = latest[latest["kind"] == faults[latest["observer"]].to_numpy()]
        dated = pd.concat([latest, main_episodes(faults, episodes)]).drop_duplicates("observer")
        network = NetworkRecords(data, fit.loo.mean, used, roles, dated)
        causes = _causes(network, ~np.isin(found, NO_FAULT))
        in_sun = _only_in_sunshine(network, found == "ok", data)
        if in_sun:
            trust = _with_sunny_errors(trust, network, found == "ok", list(in_sun))
    causes |= in_sun

    verdict = np.where(copies, "colluding", found)
    by_cause = np.zeros(data.observers, bool)
    for j, cause in causes.items():
        if cause.lasting and cause.name in _VERDICT_OF_CAUSE and verdict[j] != "colluding":
            verdict[j] = _VERDICT_OF_CAUSE[cause.name]
            by_cause[j] = True

    owner = data.ids.get_indexer(pd.Index(episodes["observer"]))
    main = episodes["kind"].to_numpy() == found[owner]
    parts = [episodes.assign(kind=episodes["kind"].mask(main, verdict[owner]))]
    if fit.families is not None and copies.any():
        of_copies = _whole_records(data, fit, np.where(copies, "colluding", "ok"))
        parts.append(of_copies.assign(group=fit.families.names[copies]))
    if in_sun:
        parts.append(_sunlit_episodes(data, in_sun))
    status = present_status(
        data, verdict, causes, None if fit.subsided is None else fit.subsided & ~changed, retired
    )
    present = np.where(verdict == found, present, verdict)
    episodes = pd.concat(parts, ignore_index=True)
    return Diagnosis(
        verdict, causes, by_cause, copies, status, present, latest, trust, episodes, glaring
    )


def _whole_records(data: Observations, fit: CrowdFit, verdict: np.ndarray) -> pd.DataFrame:
    """An episode for each faulty observer, whose size is its root mean square error."""
    errors = fit.errors
    bias = UserLine.of(data.transform, errors.typical, errors.offset, errors.gain).bias
    size = np.copysign(np.hypot(bias, errors.noise_sd(data.transform)), bias)
    faulty = ~np.isin(verdict, NO_FAULT)
    stop = np.cumsum(data.counts)[faulty]
    return fault_table(data, verdict[faulty], stop - data.counts[faulty], stop, size[faulty])


def _glaring(data: Observations, fit: CrowdFit, used: pd.DataFrame) -> dict[int, pd.DataFrame]:
    """Each rater's glaring marks, the worst first, with their `item`, `value` and `expected`.

    They are judged in the user's units, since an ordinal scale draws a rare grade in.
    """
    rows = used.loc[data.row, ["item", "value"]].assign(expected=data.transform.back(fit.loo.mean))
    error = (rows["value"] - rows["expected"]).to_numpy()
    error = np.abs(error - data.runs.each(medians(data.observer, error)))
    far = error > max(_GLARING * np.sqrt(np.mean(error**2)), np.ptp(rows["value"]) / 3)
    far &= rows["value"].nunique() > _FEW_GRADES
    rows = rows.assign(rater=data.observer, error=error)[far].sort_values("error", ascending=False)
    return {int(own["rater"].iloc[0]): own for _, own in rows.groupby("rater")}


def _since(changes: pd.Series, data: Observations, fit: CrowdFit) -> pd.DataFrame:
    """The episodes of sensors that a monitor shows to have changed, though the crowd does not."""
    assert data.stamps is not None
    who = changes.index.to_numpy()
    later = data.stamps >= changes.reindex(data.observer).to_numpy()
    error = data.transform.unbounded(data.y) - data.transform.unbounded(fit.loo.mean)
    size = data.mean(error, 1.0 * later) - data.mean(error, 1.0 * ~later)
    stop = np.cumsum(data.counts)[who]
    start = stop - data.runs.total(later)[who].astype(int)
    return fault_table(data, np.full(len(who), "shifted"), start, stop, size[who])


def _causes(network: NetworkRecords, faulty: Flags) -> dict[int, Cause]:
    records = ((j, network.record(j)) for j in np.flatnonzero(faulty).tolist())
    return {j: cause for j, record in records if record and (cause := cause_of(record))}


def _only_in_sunshine(network: NetworkRecords, ok: Flags, data: Observations) -> dict[int, Cause]:
    """The observers that are `ok` overall, but far off in the sun.

    Sunny hours can be so few that the model sets them aside as spikes.
    """
    if not network.follows_sun:
        return {}
    if data.tolerance is None:
        least = _IN_SUNSHINE * _usual_in_sunshine(network, np.flatnonzero(ok))
    else:
        least = float(data.tolerance.at(network.table["expected"].median()))
    position, error = network.errors
    often = means(position, 1.0 * (error > least / 2), count=len(ok)) > _SUNNY_SHARE
    tried = ((j, network.record(j)) for j in np.flatnonzero(ok & often).tolist())
    return {j: cause for j, record in tried if record and (cause := sunlit(record, least))}


def _usual_in_sunshine(network: NetworkRecords, positions: Ints) -> float:
    """The robust sd of these observers' varying errors under a high sun, when they are widest."""
    records = map(network.record, positions[spaced(len(positions), _SAMPLED)].tolist())
    errors = [
        (record.error - record.error.mean())[record.daylight > HIGH_SUN]
        for record in records
        if record and record.daylight is not None
    ]
    return robust_sd(np.concatenate(errors)) if errors else np.inf


def _with_sunny_errors(
    trust: Floats, network: NetworkRecords, ok: Flags, some: list[int]
) -> Floats:
    """Lower some observers' trust to a sound observer's mean squared error over their own."""
    position, error = network.errors
    squares = means(position, error**2, count=len(ok))
    trust = trust.copy()
    trust[some] = np.minimum(trust[some], np.median(squares[ok]) / squares[some])
    return trust


def _sunlit_episodes(data: Observations, causes: dict[int, Cause]) -> pd.DataFrame:
    some = list(causes)
    columns = {
        "observer": data.ids[some],
        "kind": _VERDICT_OF_CAUSE["sunlit"],
        "since": moments(data.records.since[some]),
        "until": moments(data.records.until[some]),
        "size": [cause.size for cause in causes.values()],
        "group": None,
    }
    return pd.DataFrame(columns)
