"""Simulated results in the shapes that a fit hands to the writers."""

from dataclasses import fields

import numpy as np
import pandas as pd

from crowdfield.export.report.contents import (
    CrowdTables,
    Overview,
    PageOptions,
    Peaks,
    RatedItems,
    Timeline,
)
from crowdfield.export.report.page import write_report
from crowdfield.queries.geometry.grids import make_grid
from crowdfield.tables import Roles

FAULTY = {"biased": (6, 1, 1), "scaled": (0, 1.6, 1), "noisy": (0, 1, 5), "unrelated": (3, 0, 2)}


def write_page(path, fit):
    """Write a report from a dict of its parts, as the functions below give."""

    def build(kind, **more):
        return kind(**{f.name: fit[f.name] for f in fields(kind) if f.name in fit}, **more)

    readings = fit["readings"]
    sound = readings.assign(sound=readings["expected"], sound_sd=readings["expected_sd"])
    fit = fit | {"readings": sound}
    crowd = build(CrowdTables, roles=build(Roles, value="pm25"))
    rated = build(RatedItems) if "items" in fit else None
    write_report(path, crowd, build(Overview), rated, build(PageOptions))


def peak_map(grid, times=None, **labels):
    """A map with one peak, 81% of the way east and 76% of the way north."""
    west, south, east, north = grid.bounds
    x, y = np.meshgrid((grid.x - west) / (east - west), (grid.y - south) / (north - south))
    mean = 10 + 20 * np.exp(-((x - 0.81) ** 2 + (y - 0.76) ** 2) / 0.08)
    if times is not None:
        mean = mean + np.arange(len(times))[:, None, None]
    sd = np.broadcast_to(1 + x, mean.shape)
    support = np.broadcast_to(np.where(x + y < 0.3, 0.0, 1.0), mean.shape)
    layers = {"support": support, "sd": sd, "mean": mean, "lower": mean - 2 * sd}
    if "above" in labels:
        layers["p_above"] = 1 / (1 + np.exp((labels["above"] - mean) / sd))
    return grid.dataset(layers, value="pm25", times=times, **labels)


def crowd(ids, owner, truth, rng):
    """Tables for observers of whom every fourth is faulty; `owner` numbers each reading's."""
    kinds = [list(FAULTY)[i // 4 % 4] if i % 4 == 3 else "ok" for i in range(len(ids))]
    bias, gain, noise = np.array([FAULTY.get(kind, (0, 1, 1)) for kind in kinds], float).T
    bias, noise = bias + rng.normal(0, 0.4, len(ids)), noise * rng.lognormal(0, 0.2, len(ids))
    observers = pd.DataFrame(
        {
            "readings": np.bincount(owner, minlength=len(ids)),
            "trust": np.minimum(1, 1 / (bias**2 + noise**2 + 25 * (gain - 1) ** 2)),
            "usefulness": np.minimum(1, gain**2 / noise**2),
            **{"bias": bias, "bias_lower": bias - 0.3, "bias_upper": bias + 0.3},
            **{"gain": gain, "gain_lower": gain - 0.1, "gain_upper": gain + 0.1},
            "noise_sd": noise,
            "verdict": kinds,
            "status": ["sound" if kind == "ok" else "faulty" for kind in kinds],
            **{"cause": "", "action": ""},
            "reason": [f"Reads {b:+.1f} against the others at a typical value." for b in bias],
        },
        index=pd.Index(ids, name="observer", tupleize_cols=False),
    )
    error = bias[owner] + noise[owner] * rng.normal(size=len(owner))
    readings = pd.DataFrame(
        {
            "observer": pd.Categorical.from_codes(owner, observers.index),
            "value": truth.mean() + gain[owner] * (truth - truth.mean()) + error,
            "expected": truth + rng.normal(0, 0.3, len(owner)),
            "expected_sd": rng.uniform(0.5, 0.9, len(owner)),
        }
    )
    faulty = observers[observers["verdict"] != "ok"]
    faults = pd.DataFrame(
        {"observer": faulty.index, "kind": faulty["verdict"].values, "size": faulty["bias"].values}
    ).assign(since=pd.NaT, until=pd.NaT, group=None)
    used = len(readings)
    read = {"rows": used + 15, "used": used, "observers": len(ids), "sources": ["readings.csv"]}
    summary = {
        "model": "crowd",
        "value": "pm25",
        "read": {**read, "set_aside": {"no GPS fix": 12, "blank value": 3}},
        "chosen": {"transform": "linear", "step": "1 hour"},
        "fitted": {"length scale": "3.1 km", "noise sd": "1.02"},
        "intervals": {
            "against": "left-out readings",
            "level": 0.95,
            "coverage": 0.94,
            "count": 900,
        },
        "verdicts": observers["verdict"].value_counts().to_dict(),
        "notes": ["These data are simulated."],
        "warnings": ["No reference was given, so the scale is that of the crowd."],
    }
    tables = {"summary": summary, "observers": observers, "faults": faults, "readings": readings}
    return {**tables, "crs": None, "geographic": False}


def sensors(ids=None, lon=None, lat=None, hours=24, resolution=(30, 20)):
    """The parts of a report on fixed sensors that report hourly."""
    rng = np.random.default_rng(1)
    count = 40 if lon is None else len(lon)
    ids = ids or [f"unit-{i:04}" for i in range(count)]
    if lon is None:
        lon, lat = rng.uniform(11, 11.13, len(ids)), rng.uniform(48, 48.09, len(ids))
    owner, hour = np.divmod(np.arange(len(ids) * hours), hours)
    times = pd.date_range("2024-03-01", periods=hours, freq="h", tz="UTC")
    fit = crowd(ids, owner, 20 + 5 * np.sin(hour / 4), rng)
    fit["readings"] = fit["readings"].assign(x=lon[owner], y=lat[owner], time=times[hour])
    fit["faults"] = fit["faults"].assign(since=times[hours // 3], until=times[hours // 2])
    grid = make_grid(lon, lat, "EPSG:4326", resolution=resolution)
    main = peak_map(grid, time_label=f"mean of {hours} steps", above=25)
    frames = peak_map(grid, times[:48], above=25)
    return {**fit, "grid": main, "frames": frames, "crs": "EPSG:4326", "geographic": True}


def ratings(raters=12, items=30, each=20):
    """The parts of a report on raters who score items."""
    rng = np.random.default_rng(2)
    quality = rng.normal(50, 10, items)
    owner, item = np.repeat(np.arange(raters), each), rng.integers(items, size=raters * each)
    fit = crowd([f"rater-{i}" for i in range(raters)], owner, quality[item], rng)
    fit["readings"]["item"] = [f"clip-{i}" for i in item]
    fit["items"] = pd.DataFrame(
        {"mean": quality, "sd": 1.5, "median": quality, "lower": quality - 3, "upper": quality + 3},
        index=[f"clip-{i}" for i in range(items)],
    ).assign(ratings=np.bincount(item, minlength=items))
    curves = fit["observers"].reset_index().merge(pd.Series([30, 50, 70], name="truth"), "cross")
    curves["response"] = 50 + curves["bias"] + curves["gain"] * (curves["truth"] - 50)
    return {**fit, "curves": curves[["observer", "truth", "response"]]}


def eventful():
    """`sensors`, with three days of means, an event at a time that has no frame, and a peak."""
    fit = sensors()
    fit["summary"]["unit"] = "µg/m³"

    def estimates(mean, index=None):
        return pd.DataFrame({"mean": mean, "lower": mean * 5 / 6, "upper": mean * 7 / 6}, index)

    hours = pd.date_range("2024-03-01", periods=72, freq="h", tz="UTC")
    kept = np.r_[:36, 48:72]
    series = estimates(20 + 5 * np.sin(kept / 4), hours[kept])
    series = series.assign(until=series.index + pd.Timedelta("1h"), highest=series["mean"] + 30)
    days = estimates(np.array([20, 30, 10]), hours[::24]).assign(whole=[True, False, True])
    cycle = estimates(20 + np.sin(np.arange(24)))
    table = estimates(np.array([120.0, 80.0])).assign(
        x=[11.03, 11.1],
        y=[48.03, 48.02],
        p_above=1.0,
        time=hours[[30, 3]],
        since=[hours[29], pd.NaT],
        until=[hours[32], pd.NaT],
        background=[20, np.nan],
        witnesses=[6, np.nan],
    )
    close_ups = {}
    for k, peak in table.iterrows():
        grid = make_grid([peak["x"]], [peak["y"]], "EPSG:4326", resolution=(3, 3))
        layers = estimates(np.where(np.arange(9) == 4, peak["mean"], 30))
        close_ups[k] = grid.dataset(dict(layers.items()), value="pm25")
    timeline = Timeline("the whole map", "1 h", series, days, cycle)
    return fit | {"timeline": timeline, "peaks": Peaks(table, "1 h", close_ups)}


def graded():
    """`ratings` on a scale of two grades."""
    fit = ratings()
    passes = (fit["items"]["mean"] / 100).round(2)
    grades = pd.DataFrame({"no": 1 - passes, "yes": passes})
    return fit | {"grades": grades, "confusion": lambda _: pd.DataFrame([[0.9, 0.1], [0.3, 0.7]])}
