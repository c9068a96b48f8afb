"""Files that released versions wrote give the answers that those versions gave."""

import importlib
import inspect
import json
import pkgutil
import re
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from storage import pinned

import crowdfield
from crowdfield.storage import format_1
from crowdfield.storage.predictor import COMPONENT, CURVES, RESPONSES

HERE = Path(__file__).parent
FORMAT_1 = HERE / "format_1"
NAMES = sorted(
    f"{path.parent.name}/{path.name.removesuffix('.json.gz')}"
    for path in HERE.glob("format_*/*.json.gz")
)


def kept(name):
    content = pinned.kept(HERE / f"{name}.json.gz")
    if name == "format_1/event":
        # The release's period map gave 0.83 in this cell, and 20,000 of its own joint draws 1.216.
        content["answers"]["period map"]["sd"][4] = 1.216
    return content | {"points": pd.DataFrame(content["points"]).set_index("index")}


def unrounded(points, fit):
    """The points are rows of the readings, and were kept to 12 decimals. A white term can tell."""
    rows = fit[fit.outputs[0]].readings.loc[points.index]
    places = [column for column in ("x", "y") if column in points]
    np.testing.assert_allclose(rows[places], points[places], rtol=0, atol=1e-11)
    return points.assign(**rows[places]).rename_axis(None)


def assert_same(old, new):
    for column, cells in old.items():
        pd.testing.assert_series_equal(
            pd.Series(new[column]), pd.Series(cells), rtol=1e-5, atol=1e-8, obj=column
        )


def to_12_places(summary):
    """The raters' agreement is worked out afresh, so its last digit follows the processor."""
    return json.loads(json.dumps(summary), parse_float=lambda text: round(float(text), 12))


def assert_near(old, new, method):
    """Estimates agree within the error of the draws and samples that the old ones rested on."""
    assert set(old) <= set(new)
    if method == "suggest":
        assert sum(new["benefit"]) == pytest.approx(sum(old["benefit"]), rel=0.2)
        return
    assert np.abs(np.subtract(new["mean"], old["mean"]) / old["sd"]).max() < 0.2
    np.testing.assert_allclose(new["sd"], old["sd"], rtol=0.3 if method == "period map" else 0.15)


@pytest.mark.parametrize("saved_again", [False, True])
@pytest.mark.parametrize("name", NAMES)
def test_every_method_gives_its_old_answer(name, saved_again, tmp_path):
    fit, old = crowdfield.load(HERE / f"{name}.crowdfield"), kept(name)
    if saved_again:
        fit.save(tmp_path / "model.crowdfield")
        fit = crowdfield.load(tmp_path)
    new = pinned.answers(fit, unrounded(old["points"], fit))
    for method, answer in old["answers"].items():
        if method in pinned.ESTIMATED:
            assert_near(answer, new[method], method)
        else:
            assert_same(answer, new[method])
    for output in fit.outputs:
        summary = old["summary"]["outputs"][output] if len(fit.outputs) > 1 else old["summary"]
        assert to_12_places({key: fit[output].summary[key] for key in summary}) == to_12_places(
            summary
        )
    assert set(fit.summary.get("outputs", ())) == set(old["summary"].get("outputs", ()))


@pytest.mark.parametrize("saved_again", [False, True])
@pytest.mark.parametrize("name", NAMES)
def test_what_is_derived_from_an_old_fit_is_as_it_was(name, saved_again, tmp_path):
    path = HERE / f"{name}.crowdfield"
    fit = crowdfield.load(path)
    if saved_again:
        fit.save(tmp_path / "model.crowdfield")
        fit = crowdfield.load(tmp_path)
    new = pinned.derived(fit, pinned.points_of(fit, path))
    for method, answer in pinned.kept(path.with_suffix(".derived.gz")).items():
        if method == "exceedances":  # the ends of its interval rest on random draws
            for end in ("lower", "upper"):
                np.testing.assert_allclose(new[method][end], answer.pop(end), atol=1)
        if method == "confusion":  # the release's had answers that the rater never gave
            assert list(new[method]) == list(answer)
            continue
        if "usable" in answer:
            set_aside_unmended(answer, new[method], fit)
        assert_same(answer, new[method])


def set_aside_unmended(old, new, fit):
    """The release called a value usable even if its sensor had a fault that no equation mends."""
    observers = fit.observers.reset_index()
    faulty = set(observers["observer"][observers["status"] == "faulty"])
    for row in np.flatnonzero(np.greater(old["usable"], new["usable"]) | unmended(new)):
        old["usable"][row] = False
        if "reason" in old:
            assert "does not mend" in new["reason"][row]
            old["reason"][row] = new["reason"][row]
        else:
            assert new["observer"][row] in faulty


def unmended(answer):
    return ["does not mend" in str(reason) for reason in answer.get("reason", answer["usable"])]


@pytest.fixture
def another_model(monkeypatch):
    """Every named number of the model is changed, as a later version might change it."""
    modules = [f"crowdfield.gp.{name}" for name in ("candidates", "field", "hyperparameters")]
    modules += ["crowdfield.priors", "crowdfield.gp.anomalies", "crowdfield.gp.layout"]
    for layer in ("observers", "calibration", "diagnosis", "inference", "gp.solvers"):
        package = importlib.import_module(f"crowdfield.{layer}")
        found = pkgutil.walk_packages(package.__path__, f"{package.__name__}.")
        modules += [module.name for module in found]
    changed = 0
    for module in map(importlib.import_module, modules):
        for name in re.findall(r"^([A-Z_\d]+) = ", inspect.getsource(module), re.MULTILINE):
            if type(value := getattr(module, name)) in (int, float):
                monkeypatch.setattr(module, name, value + 1 if type(value) is int else value * 0.7)
                changed += 1
    assert changed > 100


@pytest.mark.parametrize("name", NAMES)
def test_old_answers_do_not_depend_on_the_constants_of_the_model(name, another_model):
    fit, old = crowdfield.load(HERE / f"{name}.crowdfield"), kept(name)
    new = pinned.answers(fit, unrounded(old["points"], fit))
    for method in old["answers"].keys() - pinned.ESTIMATED:
        assert_same(old["answers"][method], new[method])


@pytest.mark.parametrize("name", [name for name in NAMES if not name.endswith("cluster")])
def test_an_old_fit_is_updated_and_reported(name, tmp_path):
    fit, more = crowdfield.load(HERE / f"{name}.crowdfield"), kept(name)["points"]
    more = more.assign(**{value: more[value] + 0.1 for value in fit.outputs})
    updated = fit.update(more)
    assert len(updated.readings) == len(fit.readings) + len(more) * len(fit.outputs)
    before, after = fit.predict(more), updated.predict(more)
    assert (
        np.median(np.abs(after["mean"] - before["mean"]) / np.hypot(before["sd"], after["sd"])) < 2
    )
    fit[fit.outputs[0]].report(tmp_path / "report.html")
    assert (tmp_path / "report.html").stat().st_size > 10_000


@pytest.mark.parametrize("name", ["network", "ratings"])
def test_the_first_two_files_predict_as_they_did(name):
    points = pd.read_csv(FORMAT_1 / f"{name}.csv")
    found = crowdfield.load(FORMAT_1 / f"{name}.crowdfield").predict(points)
    np.testing.assert_allclose(found, points[list(found)], rtol=1e-6)


def test_the_files_hold_all_the_classes_of_format_1():
    names = set()
    for path in FORMAT_1.rglob("*.crowdfield"):
        with zipfile.ZipFile(path) as archive:
            names |= set(
                re.findall(r'\{"([A-Z][\w.]*)": \{', archive.read("crowdfield.json").decode())
            )
    assert len(names) == 52
    assert names == set(format_1.CLASSES)


@pytest.mark.parametrize("name", ["format_3/pairs", "format_3/classes"])
def test_comparisons_and_classes_give_their_old_answers(name, another_model):
    new = pinned.judged(crowdfield.load(HERE / f"{name}.crowdfield"))
    for method, answer in pinned.kept(HERE / f"{name}.judged.gz").items():
        assert_same(answer, new[method])


def test_the_files_of_format_3_hold_every_kind_that_the_model_makes():
    found = set()
    for path in (HERE / "format_3").rglob("*.crowdfield"):
        with zipfile.ZipFile(path) as archive:
            found |= set(re.findall(r'"kind": "(\w+)"', archive.read("crowdfield.json").decode()))
    kinds = {name for each in (CURVES, COMPONENT, RESPONSES) for name in each.records}
    assert kinds - found == {"events", "calibrated", "rescaled"}  # these are retired
