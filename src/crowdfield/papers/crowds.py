"""Simulated crowds for the experiments of Venanzi et al."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

from crowdfield.arrays import Floats

LIES = ("per report", "per user")  # how often an untrustworthy user's error w is drawn
PLANT = np.array([141.0, 37.4])  # longitude and latitude of the source
_USERS = 20
# Towns along an arc of Japan's size, with the share of the crowd that lives around each.
_TOWNS = np.array(
    [[130.8, 32.8], [132.8, 34.6], [135.5, 34.9], [137.2, 35.5], [139.5, 35.9], [140.5, 37.5],
     [140.7, 38.5], [140.7, 40.4], [142.2, 43.3]]
)  # fmt: skip
_CROWDING = np.array([0.05, 0.04, 0.1, 0.08, 0.38, 0.2, 0.08, 0.04, 0.03])
_TOWN_SD = 0.45  # degrees, of a counter's place about its town
_COAST_SD = 0.3  # degrees, of a reference station's place about the arc
_DEGREE_KM = np.array([88.0, 111.0])  # east and north, at the source


@dataclass(frozen=True)
class BetaCrowd:
    readings: pd.DataFrame  # observer, at, value, sd, liar
    curve: Callable[[Floats], Floats]


def beta_crowd(rng: np.random.Generator, share: float, lie: str, users: int = _USERS) -> BetaCrowd:
    """Users report a Beta density with known precisions, and a share of them add w ~ ±U[1, 5].

    One generator state gives the same honest readings whatever `share` and `lie` are.
    """
    curve = stats.beta(*rng.uniform(1, 20, size=2)).pdf
    reports = rng.integers(3, 20, size=users, endpoint=True)
    table = pd.DataFrame({"observer": np.arange(users).repeat(reports)})
    table["at"] = rng.random(len(table))
    table["sd"] = 1 / np.sqrt(rng.uniform(0.5, 20, len(table)))
    table["value"] = curve(table["at"]) + table["sd"] * rng.standard_normal(len(table))
    table["liar"] = table["observer"] < round(share * users)
    w = pd.Series(rng.uniform(1, 5, len(table)) * np.sign(rng.standard_normal(len(table))))
    if lie == "per user":
        w = w.groupby(table["observer"]).transform("first")
    table["value"] += w * table["liar"]
    return BetaCrowd(table, curve)


def dose_rate(places: pd.DataFrame) -> Floats:
    """An invented dose rate in nSv/h: a background, a plume to the north-west, and its wake."""
    km = (places[["lon", "lat"]].to_numpy() - PLANT) * _DEGREE_KM

    def patch(
        height: float, centre: tuple[int, int], angle: float, axes: tuple[int, int]
    ) -> Floats:
        """An elliptical Gaussian bump. `centre` and `axes` are in km, and `angle` in degrees."""
        rotated = np.exp(-1j * np.radians(angle)) * ((km - centre) @ np.array([1, 1j]))
        return height * np.exp(-((rotated.real / axes[0]) ** 2 + (rotated.imag / axes[1]) ** 2) / 2)

    background = 50 + 12 * np.sin(km[:, 0] / 170) * np.cos(km[:, 1] / 210)
    return background + patch(260, (-20, 15), 140, (55, 35)) + patch(50, (-90, -90), 55, (110, 45))


def geiger_crowd(rng: np.random.Generator, sensors: int, faulty: float = 0.15) -> pd.DataFrame:
    """A day of half-hourly readings from counters in towns.

    A third of the faulty ones read high by a factor, a third low, and a third send bursts of
    invalid values.
    """
    places = _TOWNS[rng.choice(len(_TOWNS), sensors, p=_CROWDING)]
    table = _sensors(rng.normal(places, _TOWN_SD))
    fault = rng.choice(
        ["none", "high", "low", "bursts"], sensors, p=[1 - faulty, *[faulty / 3] * 3]
    )
    factor = rng.uniform(2, 6, sensors) ** ((fault == "high") * 1.0 - (fault == "low"))
    series = _series(rng, dose_rate(table) * factor, 48, calibration=0.08, noise=0.12)
    invalid = (fault == "bursts")[:, None] & (rng.random(series.shape) < 0.1)
    series += invalid * rng.uniform(500, 5000, series.shape)
    return _summarised(table.assign(fault=fault), series)


def reference_network(rng: np.random.Generator, sites: int) -> pd.DataFrame:
    """A day of ten-minute readings from sound stations all along the arc."""
    along = rng.uniform(0, len(_TOWNS) - 1, sites)
    places = np.column_stack([np.interp(along, range(len(_TOWNS)), axis) for axis in _TOWNS.T])
    table = _sensors(rng.normal(places, _COAST_SD))
    return _summarised(table, _series(rng, dose_rate(table), 144, calibration=0.02, noise=0.05))


def _sensors(places: Floats) -> pd.DataFrame:
    return pd.DataFrame(places, columns=["lon", "lat"]).reset_index(names="observer")


def _series(
    rng: np.random.Generator, level: Floats, length: int, calibration: float, noise: float
) -> Floats:
    """A row for each sensor. Both kinds of error are relative."""
    own = level * rng.normal(1, calibration, len(level))
    return own[:, None] * rng.normal(1, noise, (len(level), length))


def _summarised(table: pd.DataFrame, series: Floats) -> pd.DataFrame:
    """One report for each sensor, as in the paper: its series' mean and standard deviation."""
    return table.assign(value=series.mean(axis=1), sd=series.std(axis=1, ddof=1))
