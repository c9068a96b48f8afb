"""Trusted readings, or gold, beside what the crowd's field says of the same place or item."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from crowdfield.arrays import Floats, Ints, means, number
from crowdfield.calibration.timing import choose_timings, intervals, stamped_timings, steps_within
from crowdfield.errors import InputError
from crowdfield.gp.clock import seconds, typical_gap
from crowdfield.gp.posterior import Posterior
from crowdfield.gp.transforms import Transform
from crowdfield.observers.interface import Observations
from crowdfield.tables.readings import FEATURE

_MOST_STEPS_AVERAGED = 48  # that stand for one reference's interval


@dataclass(frozen=True)
class Pairing:
    """Each reference value is the mean of the truth over some of `points`."""

    value: Floats  # in the user's units
    sd: Floats  # that it states, or NaN
    monitor: Ints
    names: pd.Index  # of the monitors
    points: Floats
    of: Ints  # the value that each point belongs to, ascending
    steps: float  # in a typical reference's interval, or 1 if it is shorter
    unmatched: int  # reference rows that the crowd says nothing about
    timings: pd.DataFrame | None  # each monitor's gap, duration and shift, if there is a clock


def pair(reference: pd.DataFrame, data: Observations, crowd: Posterior | None = None) -> Pairing:
    """Match each reference value with the points of the field that it is a mean over.

    Given the `crowd`'s field, each monitor's timing is chosen by evidence. Otherwise its stamps are
    taken as they stand.
    """
    space = data.space
    given = len(reference)
    reference = _with_features(reference, data)
    if space.items is not None and not space.features:
        reference = reference[reference["item"].astype(object).isin(space.items)]
    if space.clock is None and not space.rated:
        reference = _during(reference, data.stamps)
    if not len(reference):
        raise InputError(
            "None of the reference's items was rated. Check that both tables spell the ids alike."
        )
    points = space.points(reference, snap=True)
    if space.rated:  # a rated item's features are those that its raters were shown
        item = points[:, -1].astype(int)
        points[item >= 0] = data.points[item[item >= 0]]
    row: Ints = np.arange(len(points))
    steps = 1.0
    timings = None
    if (clock := space.clock) is not None:
        if crowd is None:
            timings = stamped_timings(reference, clock.step)
        else:
            timings = choose_timings(reference, data, crowd)
        start, end = intervals(reference, timings)
        observed = np.unique(data.points[:, space.time[0]])
        row, step = steps_within(start, end, clock, observed, _MOST_STEPS_AVERAGED)
        points = space.at_steps(points[row], step)
        steps = max(float(np.median(seconds(end) - seconds(start))) / clock.step, 1.0)
    if not len(row):
        raise InputError(
            "The reference's times do not overlap the crowd's. Check the period and the time zone "
            "of both."
        )
    # A monitor's values at one site, such as hourly ones in a daily step, become their mean.
    # All gold counts as one monitor's.
    matched, first, which = np.unique(row, return_index=True, return_inverse=True)
    monitor = reference["observer"].cat.codes.to_numpy()[matched] * (not space.rated)
    site, one = number(*points[first].T, monitor)
    value = means(site, reference["value"].to_numpy()[matched])
    sd = reference["sd"].to_numpy()[matched] if "sd" in reference else np.full(len(site), np.nan)
    kept = np.flatnonzero(np.isin(which, one))
    kept = kept[np.argsort(site[which][kept], kind="stable")]
    return Pairing(
        value=value,
        sd=np.sqrt(means(site, sd**2) / np.bincount(site)),
        monitor=monitor[one],
        names=reference["observer"].cat.categories,
        points=points[kept],
        of=site[which][kept],
        steps=steps,
        unmatched=given - len(matched),
        timings=timings,
    )


def averaged(transform: Transform, of: Ints, working: Floats) -> Floats:
    """The mean of each group in the user's units, back on the working scale."""
    if len(of) == of.max() + 1:
        return means(of, working)
    return transform.forward(means(of, transform.unbounded(working)))


def _with_features(reference: pd.DataFrame, data: Observations) -> pd.DataFrame:
    """Give gold items the features that they were rated with."""
    space = data.space
    missing = [name for name in space.feature_names if name not in reference]
    if not missing:
        return reference
    if space.items is None:
        names = ", ".join(name.removeprefix(FEATURE) for name in missing)
        raise InputError(f"The reference lacks the features {names}. Add those columns to it.")
    reference = reference[reference["item"].astype(object).isin(space.items)]
    rated = np.empty((len(space.items), len(space.features)))
    rated[data.points[:, space.item[0]].astype(int)] = data.points[:, space.features]
    values = rated[space.items.get_indexer(reference["item"].astype(object))]
    columns = (values * space.feature_spread + space.feature_centre).T
    return reference.assign(**dict(zip(space.feature_names, columns, strict=True)))


def _during(reference: pd.DataFrame, stamps: Floats | None) -> pd.DataFrame:
    """For a field without time: the reference's rows that are nearest to the crowd's period."""
    if stamps is None or "time" not in reference or not len(reference):
        return reference
    start = seconds(reference["time"])
    first, last = np.quantile(stamps, [0.02, 0.98])
    length = typical_gap(start, reference["observer"].cat.codes.to_numpy()) or 0.0
    away = np.maximum(start - last, first - (start + length - 1))
    return reference[away <= max(away.min(), 0)] if length else reference
