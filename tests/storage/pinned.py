"""Small simulated fits that every later version must open, and the answers that they must give.

    cd tests && python -m storage.pinned FOLDER

writes them with the installed version. A file that is there already is never written again.
NAME.json.gz holds a fit's `answers`, and NAME.derived.gz what is `derived` from it. Those of the
latter in format_1 are by the release of format 2, which was the first to give them.
"""

import gzip
import json
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import shapely
from api import crowds

import crowdfield
from crowdfield import kernels, models

AREAS = {"box": shapely.box(2, 2, 8, 7), "point": shapely.Point(4, 6)}
# These rest on random draws or on sampled steps, so a version may work them out more exactly.
ESTIMATED = ("sample", "average", "period map", "suggest")
WHOLE_PERIODS = {"every": "4h", "time": ("2024-03-01 04:00", "2024-03-01 12:00")}


def plume():
    """A snapshot in which five neighbours see a release."""
    rng = np.random.default_rng(0)
    table = crowds.snapshot(sensors=200)[0]
    table.loc[:4, ["x", "y"]] = rng.normal(7, 0.1, (5, 2))
    table.loc[:4, "value"] += rng.uniform(180, 220, 5)
    return table


def event():
    """A network in which four neighbours see a puff from hour 4 to hour 6."""
    table = crowds.network(sensors=40, hours=30)[0]
    near = table["sensor"] >= 36
    table.loc[near, ["x", "y"]] = 5 + 0.5 * np.c_[np.divmod(table["sensor"][near] - 36, 2)]
    table["value"] += 120 * (near & table["time"].between(crowds.at(4), crowds.at(6)))
    return table


def smoke():
    """A skewed network, and six monitors whose scale is not a multiple of its own."""
    table, truth = crowds.network(sensors=12, hours=16)
    rng = np.random.default_rng(0)
    x, y = rng.uniform(0, 10, (2, 6)).repeat(16, axis=1)
    hour = np.tile(np.arange(16), 6)
    level = np.exp(truth(x, y, hour) / 6)
    monitors = {"sensor": np.arange(6).repeat(16), "x": x, "y": y, "time": crowds.at(hour)}
    monitors["value"] = (0.7 * level**0.5 + rng.normal(5, 0.5, len(x))) ** 2
    return table.assign(value=np.exp(table["value"] / 6)), pd.DataFrame(monitors)


def habits():
    """Ratings in which rater 1 likes large items, and rater 2 saturates."""
    table = crowds.ratings(items=60, raters=5)[0]
    table["score"] += 1.5 * (table["rater"] == 1) * np.cos(3 * table["size"])
    table["score"] = table["score"].where(table["rater"] != 2, table["score"].clip(upper=5))
    return table


def beside():
    """Sensors 0 and 1 stand at an hourly monitor. All read high when damp, and sensor 5 drifts."""
    table, truth = crowds.network(sensors=9, hours=36)
    rng = np.random.default_rng(1)
    hour = np.tile(np.arange(36), 9)
    table.loc[table["sensor"] < 2, ["x", "y"]] = 4.0, 6.0
    level = truth(table["x"], table["y"], hour)
    table["humidity"] = 70 + 20 * np.sin(hour / 3) + rng.normal(0, 2, len(table))
    table["value"] = level * (0.9 + table["humidity"] / 200) + rng.normal(0, 0.5, len(table))
    table["value"] += 0.6 * hour * (table["sensor"] == 5)
    monitor = table[:36].assign(sensor="monitor", value=level[:36] + rng.normal(0, 0.2, 36))
    return table, monitor.drop(columns="humidity")


def grades():
    """Whole grades from 3 to 7, and those of some gold items."""
    table, truth = crowds.ratings(items=30, raters=6)
    gold = pd.DataFrame({"item": range(10), "score": truth[:10].round().clip(3, 7)})
    return table.assign(score=table["score"].round().clip(3, 7)), gold


def hollow():
    """A sound sensor in a hollow that is cold every night."""
    table = crowds.network(sensors=14, hours=72)[0]
    night = table["time"].dt.hour < 6
    return table.assign(value=table["value"] - 4 * (night & (table["sensor"] == 5)))


def judgements():
    """The name and the table of a fit to comparisons, and of one to classes."""
    table = crowds.ratings(items=12, raters=5)[0]
    two = table.merge(table, on="rater", suffixes=("_a", "_b")).query("item_a < item_b")
    two["winner"] = np.where(two["score_a"] > two["score_b"], "a", "b")
    yield "pairs", two[["rater", "item_a", "item_b", "winner"]]
    kinds = pd.cut(table["score"], 3, labels=["oak", "ash", "elm"]).astype(str)
    yield "classes", table[["item", "rater"]].assign(score=kinds)


def judged(fit):
    """What a fit to comparisons or classes gives. The intervals of ranks rest on draws."""
    found = {
        "observers": fit.observers,
        "items": fit.items.drop(columns=["rank_lower", "rank_upper"], errors="ignore"),
        "predict": fit.predict(pd.DataFrame({"item": fit.items.index})),
    }
    with suppress(crowdfield.InputError):
        found |= {"grades": fit.grades, "confusion": fit.confusion(1)}
    return {name: as_json(table) for name, table in found.items()}


def cases(folder):
    """The name, the table and the keywords of each fit."""
    series, truth = crowds.network(sensors=10, hours=24)
    series["humidity"] = np.random.default_rng(0).uniform(40, 95, len(series))
    series["make"] = np.where(series["sensor"] < 7, "a", "b")
    snapshot = crowds.snapshot(sensors=30)[0].assign(sd=1.0)
    rated = crowds.ratings(items=20, raters=4)[0]
    rated["style"] = rated["score"] ** 2
    smoky, monitors = smoke()
    gold = pd.DataFrame({"item": range(8), "score": rated.groupby("item")["score"].mean()[:8] * 2})
    alike = models.Proximity(pd.DataFrame([[0.1, 0.09], [0.09, 0.1]], [2, 3], [2, 3]))
    smooth = kernels.squared_exponential() + kernels.constant()
    local = models.Crowd(solver="vecchia")
    calibrated = {"reference": crowds.monitors(truth, 24), "conditions": "humidity"}
    featured = {"value": "score", "features": "size"}

    yield "makes", series, {"value": "value", "group": "make", "model": local}
    yield "calibrated", series, {"value": "value", "timezone": "Europe/Berlin", **calibrated}
    yield "rescaled", smoky, {"reference": monitors, "transform": "log"}
    yield "plume", plume(), {"limits": (0, None), "transform": "linear"}
    yield "event", event(), {"transform": "linear"}
    yield "hollow", hollow(), {"transform": "linear"}
    yield "alone", snapshot.drop(columns=["sensor", "sd"]), {"model": "gp"}
    yield "hgp", snapshot, {"sd": "sd", "model": "hgp"}
    yield "trust", snapshot, {"sd": "sd", "model": models.Trust(kernel=smooth)}
    yield "outputs", rated, {"value": ["score", "style"]}
    yield "gold", rated, {"value": "score", "reference": gold}
    priors = {"slope": alike, "offset": models.Laplace(), "noise": models.General()}
    yield "lob", rated, {"model": models.LOB(**priors), **featured}
    yield "nlob", habits(), {"model": "nlob", **featured}
    together, monitor = beside()
    damp = {"value": "value", "conditions": "humidity"}
    yield "beside", together, {"reference": monitor, "transform": "sqrt", **damp}
    yield "peers", together[together["sensor"] < 3].assign(x=4.0, y=6.0), damp
    graded, known = grades()
    yield "ordinal", graded, {"value": "score", "transform": "ordinal"}
    yield "ordinal_gold", graded, {"value": "score", "transform": "ordinal", "reference": known}

    from distributed import Client

    with Client(n_workers=1, processes=False, dashboard_address=None) as client:
        yield "cluster", series, {"value": "value", "client": client, "folder": folder}


def answers(fit, points):
    """What each method gives, as tables."""
    observer = fit.observers.index.get_level_values(-1)[-1]
    draws = fit.sample(points, 4000, seed=1)
    found = {
        "observers": fit.observers,
        "faults": fit.faults,
        "readings": fit.readings,
        "predict": fit.predict(points, 0.9, 20),
        "predict a report": fit.predict(points, observer=observer),
        "response": fit.response(observer),
        "sample": pd.DataFrame({"mean": draws.mean(axis=1), "sd": draws.std(axis=1)}),
        "suggest": fit.suggest(3),
    }
    if "item" in points:
        found["items"] = fit.items
        found["predict a habit"] = fit.predict(points, observer=1)
    else:
        moment = {"time": crowds.at(5)} if "time" in points else {}
        found["map"] = fit.map(resolution=(5, 4), above=20, **moment).to_dataframe()
        found["period map"] = fit.map(resolution=(5, 4)).to_dataframe()
        found["average"] = fit.average(AREAS)
    return {name: as_json(table) for name, table in found.items()}


def derived(fit, points):
    """What the methods that format 1's release lacked give, as far as they suit the fit."""
    observer = fit.observers.index.get_level_values(-1)[-1]
    places = points.filter(["x", "y"]).drop_duplicates().head(3)
    later = points.assign(**{name: points[name] * 1.1 for name in fit.outputs})
    questions = {
        "equations": lambda: fit.equations,
        "correct": lambda: fit.correct(later, level=0.9),
        "performance": lambda: fit.performance("2h"),
        "grades": lambda: fit.grades,
        "confusion": lambda: fit.confusion(observer),
    }
    if "x" in points:
        questions["events"] = lambda: fit.events
    if "time" in points:
        limit = float(fit.readings["expected"].median())
        questions["series"] = lambda: fit.series(places, above=limit, **WHOLE_PERIODS)
        questions["exceedances"] = lambda: fit.exceedances(places, above=limit, **WHOLE_PERIODS)
    found = {}
    for name, question in questions.items():
        with suppress(crowdfield.InputError):
            found[name] = as_json(question())
    return found


def as_json(table):
    text = table.reset_index().to_json(orient="split", date_format="iso", double_precision=12)
    split = json.loads(text)
    names = map(str, split["columns"])
    return {name: [row[k] for row in split["data"]] for k, name in enumerate(names)}


def kept(path):
    return json.loads(gzip.decompress(path.read_bytes()))


def points_of(fit, path):
    """The rows of the readings at which the fit in `path` was asked, as they were given."""
    rounded = kept(path.with_suffix(".json.gz"))["points"]
    rows = fit[fit.outputs[0]].readings.loc[rounded["index"]]
    return rows[[name for name in rounded if name != "index"]]


def write(folder):
    def keep(path, content):
        path.write_bytes(gzip.compress(json.dumps(content).encode(), mtime=0))

    folder.mkdir(exist_ok=True)
    for name, table, keywords in cases(folder):
        path = folder / f"{name}.crowdfield"
        if not path.exists():
            fit = crowdfield.fit(table, **keywords)
            fit.save(path)
            points = table.iloc[::11]
            found = {"summary": fit.summary, "answers": answers(fit, points)}
            keep(path.with_suffix(".json.gz"), {"points": as_json(points), **found})
        if not path.with_suffix(".derived.gz").exists():
            fit = crowdfield.load(path)
            keep(path.with_suffix(".derived.gz"), derived(fit, points_of(fit, path)))
    for name, table in judgements():
        if not (path := folder / f"{name}.crowdfield").exists():
            fit = crowdfield.fit(table)
            fit.save(path)
            keep(path.with_suffix(".judged.gz"), judged(fit))


if __name__ == "__main__":
    write(Path(sys.argv[1]))
