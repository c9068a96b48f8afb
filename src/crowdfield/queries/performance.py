"""How sensors compare with a monitor beside them, by the US EPA's measures.

The definitions and targets are those of its testing protocols of 2021 and their supplements of
2024, as its sensortoolkit library has them. With x a sensor's means and r the monitor's,

    x = intercept + slope r, by least squares      rmse = sqrt(mean((x - r)^2))
    nrmse = 100 rmse / mean(r)                     cv = 100 sd / mean(x)
    sd = sqrt(sum((x - the sensors' mean)^2) / (N M - 1)), over the N periods that all M report.
"""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from crowdfield.arrays import Floats
from crowdfield.calibration.colocation import reporting_gaps
from crowdfield.calibration.regression import FEWEST_PAIRS
from crowdfield.errors import InputError
from crowdfield.gp.clock import seconds
from crowdfield.inference.output import Output
from crowdfield.queries.calendar import Every
from crowdfield.queries.comparisons import MONITOR, side_by_side
from crowdfield.queries.coverage import LEAST_COVERED, covered
from crowdfield.queries.equations import Equation, inputs_of
from crowdfield.queries.standards import pollutants_in
from crowdfield.tables.messages import listing, quote
from crowdfield.tables.parsing.durations import DAY, HOUR
from crowdfield.tables.parsing.units import MASS, between

_FOLDS = 5  # stretches of time, each corrected by an equation from the others
_FEWEST_PERIODS = 3


class Targets(NamedTuple):
    """Of rmse and nrmse only one need be met, and so with sd and cv."""

    unit: str
    period: float  # seconds, of the means that they are for
    slope: float  # either side of one
    intercept: float  # either side of zero
    r2: float
    rmse: float
    nrmse: float
    sd: float
    cv: float

    def in_unit(self, unit: str) -> "Targets | None":
        if (change := between(self.unit, unit)) is None:
            return None
        intercept, rmse, sd = (change(each) for each in (self.intercept, self.rmse, self.sd))
        return self._replace(unit=unit, intercept=intercept, rmse=rmse, sd=sd)


TARGETS = {
    "pm25": Targets(MASS, DAY, 0.35, 5, 0.7, 7, 30, 5, 30),
    "pm10": Targets(MASS, DAY, 0.35, 10, 0.7, 14, 30, 5, 30),
    "o3": Targets("ppb", HOUR, 0.2, 5, 0.8, 5, 0, 5, 30),
    "no2": Targets("ppb", HOUR, 0.35, 5, 0.7, 15, 0, 5, 30),
    "so2": Targets("ppb", HOUR, 0.35, 5, 0.7, 15, 0, 5, 30),
    "co": Targets("ppm", HOUR, 0.2, 0.05, 0.8, 0.15, 0, 0.02, 30),
}


def period_means(output: Output, every: Any) -> pd.DataFrame:
    """`value`, `reference` and `corrected` for each observer, monitor and complete period."""
    length = Every.parse(every)
    pairs = side_by_side(output)
    if not len(pairs):
        beside = "a monitor" if output.reference is not None else "another sensor"
        raise InputError(
            f"No sensor reported within 100 m of {beside} at the same time. Check the places and "
            "times. If all stood together, leave the places out with lon=None and lat=None."
        )
    against = pairs["against"].iloc[0]
    pairs = pairs[_coverage(pairs, output) >= LEAST_COVERED]
    if not len(pairs):
        raise InputError(
            f"No sensor reported in {LEAST_COVERED:.0%} of the hours of any of the monitor's "
            "intervals. Give the sensors' full records."
        )
    corrected = [_left_out(own, output) for _, own in pairs.groupby("observer")]
    pairs = pairs.assign(corrected=np.concatenate(corrected)).sort_values("start", kind="stable")
    middle = pd.to_datetime(pairs["start"] + pairs["length"] / 2, unit="s", utc=True)
    starts, ends = length.around(pd.DatetimeIndex(middle).tz_convert(output.roles.timezone))
    share = pairs["length"] / (seconds(pd.Series(ends)) - seconds(pd.Series(starts)))
    periods = pairs.assign(time=starts, share=share).groupby(["observer", "monitor", "time"])
    means = periods[["value", "reference", "corrected"]].mean()
    means = means[periods["share"].sum() >= LEAST_COVERED - 1e-9].reset_index()
    means = means[means.groupby("observer")["value"].transform("size") >= _FEWEST_PERIODS]
    if not len(means):
        raise InputError(
            f"No sensor has {_FEWEST_PERIODS} periods of one {length} that are {LEAST_COVERED:.0%} "
            "complete. Choose a shorter period, such as every='1h'."
        )
    return means.assign(against=against)


def performance(
    output: Output, every: Any, pollutant: str | None, unit: str | None
) -> pd.DataFrame:
    """`Fit.performance`: each sensor against the monitor beside it.

    The targets are judged only on a monitor's means of their own period, and in their unit.
    """
    targets = _targets_in(output.roles.value) if pollutant is None else targets_named(pollutant)
    if targets and unit is not None:
        targets = targets.in_unit(unit)
    means = period_means(output, every)
    table = pd.DataFrame({j: _measures(own) for j, own in means.groupby("observer")}).T
    # A sensor's peers are those at the monitor where it stood longest.
    home = means.groupby("observer")["monitor"].agg(lambda monitors: monitors.mode().iloc[0])
    at_home = means[means["monitor"] == means["observer"].map(home)]
    precision = pd.DataFrame({k: _precision(own) for k, own in at_home.groupby("monitor")}).T
    table = table.join(precision.loc[home].set_axis(home.index))
    table = table.astype({"pairs": int, "peers": int})
    against = means["against"].iloc[0]
    table.insert(0, "against", against)

    table["meets_targets"] = pd.Series(pd.NA, table.index, "boolean")
    table["missed"] = pd.Series(pd.NA, table.index, "string")
    if targets and against == MONITOR and Every.parse(every).seconds == targets.period:
        met = _met(table, targets)
        table["meets_targets"] = met.all(axis=1).astype("boolean")
        table["missed"] = pd.array(
            [", ".join(met.columns[~row]) for row in met.to_numpy()], "string"
        )
    return table.set_axis(output.result.observers.index[table.index])


def targets_named(pollutant: str) -> Targets:
    if (found := _targets_in(str(pollutant))) is None:
        raise InputError(
            f"There are targets for {listing(TARGETS)}, and none for {quote(pollutant)}."
        )
    return found


def _targets_in(name: str) -> Targets | None:
    return next((TARGETS[each] for each in TARGETS if each in pollutants_in(name)), None)


def _coverage(pairs: pd.DataFrame, output: Output) -> pd.Series:
    """The share of the hours of each pair's interval in which its sensor reported."""
    used = output.readings.used
    stamps = seconds(used["time"])
    gaps = reporting_gaps(used)
    rows = used.groupby(used["observer"].cat.codes.to_numpy()).indices
    shares = pd.Series(1.0, pairs.index)
    for observer, own in pairs[pairs["length"] > HOUR].groupby("observer"):
        starts, lengths = own[["start", "length"]].to_numpy().T
        gap = gaps[observer]
        found = covered(np.sort(stamps[rows[observer]]), gap, starts, starts + lengths)
        shares[own.index] = np.where(gap < lengths, found, 1.0)
    return shares


def _left_out(pairs: pd.DataFrame, output: Output) -> Floats:
    """One observer's readings, each corrected by an equation that never saw its stretch."""
    inputs = inputs_of(pairs, output)
    truth = pairs["reference"].to_numpy()
    fold = np.arange(len(pairs)) * _FOLDS // len(pairs)
    corrected = np.full(len(pairs), np.nan)
    for out in (fold == k for k in np.unique(fold)):
        if np.count_nonzero(~out) >= FEWEST_PAIRS:
            corrected[out] = Equation.fitted(inputs[~out], truth[~out])(inputs[out])[0]
    return np.clip(corrected, output.result.transform.lower, output.result.transform.upper)


def _measures(means: pd.DataFrame) -> dict[str, float]:
    sensor = means["value"]
    monitor = means["reference"]
    covariance = sensor.cov(monitor)
    slope = covariance / (monitor.var() or np.nan)
    rmse = np.sqrt(((sensor - monitor) ** 2).mean())
    return {
        "pairs": len(means),
        "slope": slope,
        "intercept": sensor.mean() - slope * monitor.mean(),
        "r2": slope * covariance / (sensor.var() or np.nan),
        "rmse": rmse,
        "nrmse": 100 * rmse / monitor.mean() if monitor.mean() > 0 else np.nan,
        "bias": (sensor - monitor).mean(),
        "rmse_corrected": np.sqrt(((means["corrected"] - monitor) ** 2).mean()),
    }


def _precision(means: pd.DataFrame) -> dict[str, float]:
    together = means.pivot(index="time", columns="observer", values="value").dropna().to_numpy()
    sd = np.nan
    cv = np.nan
    if len(together) and together.shape[1] > 1:
        squares = np.sum((together - together.mean(axis=1)[:, None]) ** 2)
        sd = np.sqrt(squares / (together.size - 1))
        cv = 100 * sd / together.mean() if together.mean() > 0 else np.nan
    return {"peers": together.shape[1] - 1, "precision_sd": sd, "precision_cv": cv}


def _met(table: pd.DataFrame, targets: Targets) -> pd.DataFrame:
    """Which of the targets are met.

    Precision is not held against a sensor that has no peers.
    """
    imprecise = (table["precision_sd"] > targets.sd) & ~(table["precision_cv"] <= targets.cv)
    return pd.DataFrame(
        {
            "slope": (table["slope"] - 1).abs() <= targets.slope,
            "intercept": table["intercept"].abs() <= targets.intercept,
            "r2": table["r2"] >= targets.r2,
            "error": (table["rmse"] <= targets.rmse) | (table["nrmse"] <= targets.nrmse),
            "precision": ~imprecise,
        }
    )
