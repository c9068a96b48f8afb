"""Real crowds, scored against instruments or labels that the contender never sees."""

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from problem import Key, Task

Problems = Iterator[tuple[Task, Key]]
DATA = Path(os.environ.get("BENCHMARK_DATA", "data"))
PLACE = {"lon": "lon", "lat": "lat"}
PLACE_AND_TIME = PLACE | {"time": "time"}


def read(path: str) -> pd.DataFrame:
    table = pd.read_csv(DATA / path, dtype={"observer": str, "item": str})
    if "time" in table:
        table["time"] = pd.to_datetime(table["time"], utc=True)
    return table


def anchored(
    seed: int,
    *,
    crowd: str,
    reference: str,
    conditions: tuple[str, ...] = (),
    positive: bool = True,
) -> Problems:
    """Half of the reference stations are given as anchors and the others predicted; then swap."""
    columns = ["observer", "time", "lon", "lat", "value"]
    readings, stations = read(crowd)[[*columns, *conditions]], read(reference)[columns]
    roles = PLACE_AND_TIME | ({"conditions": list(conditions)} if conditions else {})
    names = np.random.default_rng(seed).permutation(stations["observer"].unique())
    for half in (names[::2], names[1::2]):
        given = stations["observer"].isin(half)
        test = stations[~given]
        task = Task(readings, roles, test[["time", "lon", "lat"]], stations[given], positive)
        yield task, Key(test["value"].to_numpy())


def unanchored(seed: int, *, crowd: str, reference: str, positive: bool = False) -> Problems:
    """The crowd alone predicts every reference reading."""
    readings, test = read(crowd)[["observer", "time", "lon", "lat", "value"]], read(reference)
    task = Task(readings, PLACE_AND_TIME, test[["time", "lon", "lat"]], positive=positive)
    yield task, Key(test["value"].to_numpy())


def indoors(seed: int) -> Problems:
    """One hour of wildfire smoke in California: find the units that their owners call indoor."""
    units = read("purpleair/tidy.csv.gz").query("state == 'CA' and channel == 'A'")
    units = units.dropna(subset=["declared_location", "value"])
    kind = np.where(units["declared_location"] == "inside", "biased", "ok")
    readings = units[["observer", "lon", "lat", "value"]]
    task = Task(readings, PLACE, readings[["lon", "lat"]].head(10), positive=True)
    yield task, Key(kind=pd.Series(kind, units["observer"].to_numpy()))


def berlin(seed: int) -> Problems:
    """1.46 million hourly temperatures with no reference: predict 100 left-out stations.

    Those are drawn from the stations whose monthly mean is within 0.5 C of the city's median.
    """
    readings = read("berlin/crowd_january.csv.gz").drop(columns="elevation_m")
    anomaly = readings["value"] - readings.groupby("time")["value"].transform("median")
    level = anomaly.groupby(readings["observer"]).mean()
    names = np.random.default_rng(seed).choice(level.index[level.abs() < 0.5], 100, replace=False)
    out = readings["observer"].isin(names)
    test = readings[out].sample(10_000, random_state=seed)
    task = Task(readings[~out], PLACE_AND_TIME, test[["time", "lon", "lat"]])
    yield task, Key(test["value"].to_numpy())


def heaton(seed: int) -> Problems:
    """The large-data spatial competition: one instrument, 105,569 pixels in, 42,740 out."""
    pixels = read("heaton/tidy.csv.gz").assign(observer="modis")
    train, test = pixels.query("split == 'train'"), pixels.query("split == 'test'")
    yield (
        Task(train.drop(columns="split"), PLACE, test[["lon", "lat"]]),
        Key(test["value"].to_numpy()),
    )


def _rated(name: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    (responses,) = (DATA / name).glob("responses.csv*")
    readings, truth = read(f"{name}/{responses.name}"), read(f"{name}/truth.csv")
    return readings, truth[truth["item"].isin(readings["item"])]


def golden(seed: int, *, name: str) -> Problems:
    """A tenth of the truths, and at least ten, are given as gold; the rest are predicted."""
    readings, truth = _rated(name)
    for run in range(3 if len(truth) > 1000 else 10):
        gold = truth.sample(
            max(10, len(truth) // 10), random_state=np.random.default_rng([seed, run])
        )
        test = truth.drop(gold.index)
        reference = gold[["item", "truth"]].rename(columns={"truth": "value"})
        yield (
            Task(readings, {"item": "item"}, test[["item"]], reference),
            Key(test["truth"].to_numpy(float)),
        )


def ratings(seed: int, *, name: str) -> Problems:
    """Ratings alone give each item's value."""
    readings, truth = _rated(name)
    kind = None
    if name == "netflix":
        corrupted = read("netflix/observer_truth.csv").set_index("observer")["corrupted"]
        kind = corrupted.map({0: "ok", 1: "unrelated"})
    yield (
        Task(readings, {"item": "item"}, truth[["item"]]),
        Key(truth["truth"].to_numpy(float), kind),
    )


def unrated_movies(seed: int) -> Problems:
    """Ratings of 1,500 reviews and 100 text features predict 3,506 reviews that nobody rated."""
    features, truth = read("movies/features.csv"), read("movies/truth.csv")
    test = truth.query("split == 'test'").merge(features, on="item")
    names = list(features.columns.drop("item"))
    readings = read("movies/responses.csv").merge(features, on="item")
    task = Task(readings, {"item": "item", "features": names}, test[names])
    yield task, Key(test["truth"].to_numpy())


def release(seed: int) -> Problems:
    """SIC2004's simulated emergency. The focus is on the stations above 300 nSv/h."""
    table = read("sic2004/joker_SIMULATED_release.csv")
    given = table.pop("split") == "train"
    place = {"x": "x", "y": "y"}
    table = table.assign(x=table["x_m"], y=table["y_m"])[["observer", *place, "value"]]
    truth = table.loc[~given, "value"].to_numpy()
    task = Task(table[given], place, table.loc[~given, list(place)], positive=True)
    yield task, Key(truth, focus=truth > 300)
