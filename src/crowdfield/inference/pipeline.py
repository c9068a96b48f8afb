"""The one path from readings to a result, wherever the readings are held.

    Readings -> Observations -> CrowdFit -> Calibration -> Diagnosis -> Result

Each stage runs once, and none rewrites what an earlier one gave.
"""

from dataclasses import asdict, replace

import numpy as np
import pandas as pd

from crowdfield.calibration.by_references import ByReferences
from crowdfield.calibration.gold import ByGold, gold_at_sites
from crowdfield.calibration.references import pair
from crowdfield.calibration.scales import Calibration
from crowdfield.diagnosis.verdicts import diagnose
from crowdfield.gp.clock import Clock
from crowdfield.gp.ordinal import ORDINAL, Ordinal
from crowdfield.gp.parts.responses import Grading
from crowdfield.gp.space import Space
from crowdfield.gp.transforms import Transform
from crowdfield.inference.doubting import doubts_of
from crowdfield.inference.grading import grading_of
from crowdfield.inference.guards import refuse_angles
from crowdfield.inference.judgements import infer_judgements
from crowdfield.inference.named import known_as
from crowdfield.inference.observer_table import observer_table
from crowdfield.inference.rating_scale import ordinal_scale, rating_kind
from crowdfield.inference.result import WARM_START_VERSION, Result, Settings
from crowdfield.inference.scale import choose_bend, standardise
from crowdfield.inference.shared_error import (
    SharedError,
    networks_of,
    shared_error,
    with_epa_correction,
)
from crowdfield.inference.summary import news, summarise
from crowdfield.inference.workspace import InMemory, Workspace
from crowdfield.observers.fault_table import in_zone
from crowdfield.observers.interface import CrowdFit, Estimator, Model, Observations
from crowdfield.observers.tolerance import Tolerance
from crowdfield.progress import Advance, Announce, tally
from crowdfield.tables.readings import Readings

_OUTGROWN = 1.25  # once the readings grow by this factor, scale and kernel are chosen afresh
_A_WALK = 10  # a lone observer at more places than this is taken to be moving
# How long each part usually takes, in iterations, for the progress bar.
_USUAL_FIT = 6
_CONCLUSION = 2
_CALIBRATION = 3


def infer(
    readings: Readings,
    reference: Readings | None,
    settings: Settings,
    progress: Announce = lambda text: None,
    previous: Result | None = None,
) -> Result:
    """Fit readings on this machine. `previous`, a fit to the first of them, is the start."""
    if readings.roles.second or readings.roles.nominal:
        return infer_judgements(readings, reference, settings)
    given = readings
    if reference is None and settings.shared_error is None and settings.model._doubts:
        readings = with_epa_correction(given)
    shared = shared_error(
        readings.used, readings.roles, networks_of(readings), settings, readings is not given
    )
    if previous and previous.memory.get("corrected", False) != (readings is not given):
        previous = replace(previous, memory={})  # its readings were on another scale
    result = run_pipeline(InMemory(readings), reference, settings, shared, progress, previous)
    return replace(result, memory=result.memory | {"corrected": readings is not given})


def run_pipeline(
    workspace: Workspace,
    reference: Readings | None,
    settings: Settings,
    shared: SharedError,
    progress: Announce,
    previous: Result | None = None,
) -> Result:
    start = _if_reusable(previous, workspace.count)
    space = lay_out(workspace, settings, start)
    if start is not None and (space.clock is None) != (start.space.clock is None):
        start = None  # a snapshot has become a series, which is another kind of field
    data = _observations(workspace, space, settings, start)
    if settings.transform == "auto" and previous is None:
        refuse_angles(data)
    memory = {
        "version": WARM_START_VERSION,
        "transform": asdict(data.transform),
        "chosen from": start.memory["chosen from"] if start else workspace.count,
    }
    # References that cannot be used are refused here, before the long work.
    pairing = None if reference is None else pair(reference.used, data)
    if pairing is not None and space.rated:
        data = replace(data, gold=gold_at_sites(pairing, data))

    later = _CONCLUSION + _CALIBRATION * (pairing is not None and not space.rated)
    with tally() as advance:
        with workspace.estimator(data, settings.model, start) as estimator:
            converged = _iterate(estimator, settings.model, progress, lambda n: advance(n + later))
            fit = estimator.conclude()
        del estimator  # its arrays are large
        advance(later - 1)
        data = replace(data, transform=fit.transform or data.transform)

        calibration: Calibration
        if reference is None or pairing is None:
            calibration = Calibration.none(data, fit)
        elif space.rated:
            calibration = ByGold.fitted(data, fit, pairing)
        else:
            progress("Calibrating against the references")
            calibration = ByReferences.fitted(data, fit, workspace.sample, reference.used)
    diagnosis = diagnose(
        data,
        fit,
        workspace.shown,
        workspace.roles,
        data.ids.isin(known_as(settings.retired, data.ids)),
        calibration.changes(),
    )
    if reference is not None:
        shared = SharedError(Tolerance(), [])
    doubts, unconfirmed = doubts_of(data, fit, calibration, shared.sd, settings.model._doubts)
    delivery = workspace.deliver(data, calibration, diagnosis)

    zone = workspace.roles.timezone
    observers = observer_table(
        data, fit, calibration, diagnosis, workspace.shown, workspace.roles, unconfirmed
    )
    summary = summarise(data, fit, calibration, diagnosis, settings, converged=converged, zone=zone)
    changes = news(observers["status"], previous.observers["status"]) if previous else []
    notes = [*changes, *summary["notes"], *shared.notes, *delivery.notes]
    return Result(
        space=data.space,
        transform=calibration.transform,
        kernel=fit.kernel,
        posterior=calibration.posterior,
        responses=calibration.responses,
        steps=delivery.steps,
        observers=observers,
        faults=in_zone(diagnosis.episodes, zone),
        readings=calibration.readings(data, fit),
        summary={**summary, **delivery.summary, "notes": notes},
        memory={} if delivery.folder else fit.memory | memory,
        folder=delivery.folder,
        grading=_grading(data, workspace.shown, fit, calibration),
        timings=calibration.timings,
        doubts=doubts,
        unconfirmed=unconfirmed,
    )


def lay_out(workspace: Workspace, settings: Settings, previous: Result | None = None) -> Space:
    """The coordinates of the field: places, features or items, and time if it has any."""
    sample = workspace.sample
    roles = workspace.roles
    clock = previous.space.clock if previous else None
    pooled = settings.model._pools_time and (roles.place or roles.item or roles.features)
    rated = roles.item and not roles.place  # an item is the same whenever it is rated
    if clock is None and "time" in sample and not (pooled or rated or _lone_walk(sample, settings)):
        series = workspace.series
        observer = series["observer"].cat.codes.to_numpy(np.int64)
        clock = Clock.fitted(series["time"], observer, settings.step, roles.timezone)
    space = Space.fitted(sample, roles, clock)
    if previous is not None:  # the kernel's lengths are in the earlier coordinates
        space = replace(previous.space, clock=clock, items=space.items)
    return space


def _observations(
    workspace: Workspace, space: Space, settings: Settings, start: Result | None
) -> Observations:
    """The readings as arrays, on the working scale that suits them."""
    space, bend = workspace.partition(space, settings)
    transform: Transform
    if grades := ordinal_scale(workspace.sample, space, settings):
        transform = grades
    elif start is None:
        kind = rating_kind(workspace.sample, space, settings)
        bend = bend or choose_bend(workspace.sample, space, kind, settings.limits)
        transform = standardise(bend, workspace.sample)
    else:
        transform = Transform(**start.memory["transform"])
    transform = transform.reaching(np.array([workspace.largest]))
    data = workspace.observe(space, transform)
    believed = tuple(known_as(settings.believe, data.ids))
    return replace(data, tolerance=settings.tolerance, believed=believed)


def _grading(
    data: Observations, used: pd.DataFrame, fit: CrowdFit, calibration: Calibration
) -> Grading | None:
    if not isinstance(data.transform, Ordinal):
        return None
    values = used["value"].loc[data.row].to_numpy()
    return grading_of(data, values, fit, calibration.thresholds(data.transform))


def _if_reusable(previous: Result | None, count: int) -> Result | None:
    """The earlier fit, if it has a warm start that suits `count` readings."""
    if previous is None or previous.memory.get("version") != WARM_START_VERSION:
        return None
    if previous.memory["transform"]["kind"] == ORDINAL:  # new ratings may bring new grades
        return None
    return previous if count <= _OUTGROWN * previous.memory["chosen from"] else None


def _iterate(estimator: Estimator, model: Model, progress: Announce, advance: Advance) -> bool:
    """Refine until an iteration changes nothing, and say whether that came about."""
    for iteration in range(model._most_iterations):
        progress(f"Weighing the observers, iteration {iteration + 1}")
        converged = estimator.refine(iteration)
        advance(0 if converged else max(_USUAL_FIT - iteration - 1, 1))
        if converged:
            return True
    return False


def _lone_walk(used: pd.DataFrame, settings: Settings) -> bool:
    """Whether one observer is in one place at a time, so that place and time cannot be parted."""
    if settings.step is not None or "x" not in used or len(used["observer"].cat.categories) > 1:
        return False
    return bool(used["time"].nunique() > len(used) / 2 and used["x"].nunique() > _A_WALK)
