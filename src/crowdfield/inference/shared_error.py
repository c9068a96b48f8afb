"""The error that a whole crowd may share, which no comparison within it can show."""

import re
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from crowdfield import priors
from crowdfield.arrays import Floats
from crowdfield.errors import InputError
from crowdfield.figures import figure
from crowdfield.inference.rating_scale import errors_are_proportional
from crowdfield.inference.result import Settings
from crowdfield.observers.tolerance import Tolerance
from crowdfield.tables.columns import stem
from crowdfield.tables.networks.common import NETWORK
from crowdfield.tables.parsing.numbers import as_numbers
from crowdfield.tables.parsing.units import MASS, differ
from crowdfield.tables.readings import Readings, Roles

_OFFICIAL = ("epa", "airnow", "eea", "aurn", "dwd")
_PARTICLES = re.compile(r"pm ?(1|10|25|4)(?!\d)")
# These are assumptions. Optical particle sensors often read half as high again, or more.
_OF_PARTICLES = Tolerance(share=0.5)
_AFTER_CORRECTION = Tolerance(share=0.2)  # the EPA's leaves regional biases of about this size
_OF_CITIZENS = {"temperature": Tolerance(1.0), "humidity": Tolerance(5.0)}  # in °C and in %
_OF_COUNTERS = Tolerance(share=0.15)  # Geiger counters are calibrated for one isotope
_USUAL_HUMIDITY = 50.0  # %, for a PurpleAir reading that has none


class SharedError(NamedTuple):
    sd: Tolerance
    notes: list[str]


def shared_error_named(given: Any) -> Tolerance | None:
    """From the keyword of `fit`. None stands for "auto"."""
    if isinstance(given, str) and given == "auto":
        return None
    try:
        return Tolerance.of([given])
    except InputError:
        raise InputError(
            "shared_error must be 'auto', an sd in the readings' units such as 2 or 0, or a share "
            f"such as '30%'. It cannot be {given!r}."
        ) from None


def shared_error(
    sample: pd.DataFrame, roles: Roles, networks: set[str], settings: Settings, corrected: bool
) -> SharedError:
    """The error that all observers are assumed to share.

    For a fit with no reference. `corrected` is whether `with_epa_correction` changed it.
    """
    notes = []
    sd = settings.shared_error
    if sd is None and corrected:
        sd = _AFTER_CORRECTION
        notes.append(
            "With no reference, PurpleAir's readings were given the US EPA's correction for PM2.5 "
            "and humidity. Bias, gain and verdicts are of the corrected readings. To fit the raw "
            "ones, give shared_error a value."
        )
    elif sd is None:
        sd = _usual(sample, roles, networks) if settings.model._doubts else Tolerance()
    if sd.amount or sd.share:
        size = f"{figure(100 * sd.share)}%" if sd.share else figure(sd.amount)
        whose = "all raters of an item" if roles.rated else "all observers"
        checks = "Gold items" if roles.rated else "A reference"
        notes.append(
            f"The intervals allow for an error with an sd of {size} that {whose} share. That is "
            f"an assumption. {checks} would measure it, and shared_error=0 leaves it out."
        )
    return SharedError(sd, notes)


def _usual(sample: pd.DataFrame, roles: Roles, networks: set[str]) -> Tolerance:
    if roles.rated:
        if sample["observer"].nunique() == 1:
            return Tolerance()
        proportional = errors_are_proportional(sample)
        values = sample["value"]
        values = np.log(values + 0.1 * values.median()) if proportional else values
        within = pd.Series(values).groupby(sample["item"], observed=True).var().mean()
        sd = priors.SHARED_BY_RATERS * float(np.nan_to_num(within)) ** 0.5
        return Tolerance(share=sd) if proportional else Tolerance(sd)
    quantity = stem(roles.value)
    if networks.intersection(_OFFICIAL):
        return Tolerance()
    if _PARTICLES.match(quantity):
        return _OF_PARTICLES
    if "safecast" in networks:
        return _OF_COUNTERS
    return _OF_CITIZENS.get(quantity, Tolerance()) if networks else Tolerance()


def networks_of(readings: Readings) -> set[str]:
    """The networks whose exports the readings are from."""
    if NETWORK not in readings.table or readings.roles.variant is None:
        return set()
    return set(readings.table[NETWORK].iloc[readings.used.index].dropna().unique())


def with_epa_correction(readings: Readings) -> Readings:
    """If all the readings are PurpleAir's PM2.5, they are put on the scale of US monitors."""
    roles = readings.roles
    correction = {"atm": _from_atm, "auto": _from_atm, "cf1": _from_cf1}.get(roles.variant or "")
    suited = stem(roles.value).startswith("pm25") and not differ(roles.unit, MASS)
    if correction is None or not suited or networks_of(readings) != {"purpleair"}:
        return readings
    used = readings.used
    humidity = as_numbers(readings.table.reindex(columns=["humidity"])["humidity"])[used.index]
    humidity = np.where((humidity >= 0) & (humidity <= 100), humidity, _USUAL_HUMIDITY)
    value = np.maximum(correction(used["value"].to_numpy(), 5.75 - 0.0862 * humidity), 0)
    return replace(readings, used=used.assign(value=value))


def _from_cf1(x: Floats, offset: Floats) -> Floats:
    """Barkjohn and others (2021), and for dense smoke (2022), Sensors 22, 9669."""
    smoke = np.interp(x, [570, 611], [0, 1])
    return (1 - smoke) * (0.524 * x + offset) + smoke * (4.21e-4 * x**2 + 0.392 * x + 3.44)


def _from_atm(x: Floats, offset: Floats) -> Floats:
    """The same correction as the AirNow Fire and Smoke Map applies it, in five pieces."""
    slope = np.interp(x, [30, 50], [0.524, 0.786])
    smoke = np.interp(x, [210, 260], [0, 1])
    return (1 - smoke) * (slope * x + offset) + smoke * (8.84e-4 * x**2 + 0.69 * x + 2.966)
