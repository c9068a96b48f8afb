"""Maps: numerics, units, geography, scales and honest intervals."""

import numpy as np
import pandas as pd
import pytest
from api import crowds
from crowd.base import covered, faulty, references, rms, town, unmet

import crowdfield

MODELS = ["crowd", "trust"]


@pytest.mark.parametrize("moving", [False, True])
def test_two_sensors_on_one_spot_keep_their_own_biases(moving):
    base = town(moving=moving, more=[(5, 5), (5, 5)])
    base.table["value"] += 1.0 * base.rows(41) - 1.0 * base.rows(40)
    low, high = base.fit().observers.loc[[40, 41], "bias"]
    assert low == pytest.approx(-1, abs=0.6) and high == pytest.approx(1, abs=0.6)


@pytest.mark.parametrize("model", MODELS)
def test_noise_free_readings_within_a_metre_give_finite_sds(model):
    rng = np.random.default_rng(0)
    x, y = np.r_[5 + rng.uniform(0, 1e-3, (200, 2)), rng.uniform(0, 10, (20, 2))].T
    table = pd.DataFrame({"sensor": range(220), "x": x, "y": y, "value": crowds.field(rng)(x, y)})
    found = crowdfield.fit(table, model=model).predict(table)
    assert np.isfinite(found).all(axis=None) and (found["sd"] >= 0).all()
    assert rms((found["mean"] - table["value"])[:200]) < 0.01


@pytest.mark.parametrize("model", MODELS)
def test_units_change_nothing(model):
    base = town(hours=24)
    base.table["value"] += 8 * base.rows(3)
    points, fit = base.points(100), base.fit(model=model)

    def in_metres(table):
        return table.assign(x=1000 * table["x"] + 4e6, y=1000 * table["y"] + 4e6)

    base.table = in_metres(base.table).assign(value=base.table["value"] * 1e-6)
    other = base.fit(model=model)
    np.testing.assert_allclose(other.predict(in_metres(points)) * 1e6, fit.predict(points), 1e-3)
    np.testing.assert_allclose(other.observers["trust"], fit.observers["trust"], 1e-3)


@pytest.mark.parametrize("model", MODELS)
def test_constant_data(model):
    base = town(hours=24)
    base.table["value"] = 12.0
    fit = base.fit(model=model)
    found = fit.predict(base.points(20))
    np.testing.assert_allclose(found["mean"], 12)
    assert np.isfinite(found).all(axis=None) and fit.observers.notna().all(axis=None)
    assert "Nothing varies" in fit.summary["warnings"][0]


def test_degrees_are_not_metres():
    table = crowds.snapshot()[0]
    points = pd.DataFrame(np.random.default_rng(0).uniform(0, 10, (100, 2)), columns=["x", "y"])
    north, equator = (crowdfield.fit(crowds.in_degrees(table, 20, lat)) for lat in (65, 0))
    a, b = (f.predict(crowds.in_degrees(points, 20, lat)) for f, lat in ((north, 65), (equator, 0)))
    assert rms(a["mean"] - b["mean"]) < 0.01 * b["mean"].std()
    assert north.summary["fitted"]["pattern"].endswith(" km")


def test_a_snapshot_finds_its_length_and_pure_noise_is_called_flat():
    table, truth = crowds.snapshot()
    fit = crowdfield.fit(table)
    assert 1 < float(fit.summary["fitted"]["pattern"].split("over ")[1].split()[0]) < 9
    x, y = np.random.default_rng(0).uniform(0, 10, (2, 300))
    mean = fit.predict(pd.DataFrame({"x": x, "y": y}))["mean"]
    assert rms(mean - truth(x, y)) < 0.4 * rms(table["value"].mean() - truth(x, y))
    assert not fit.summary["warnings"]
    for seed in range(4):
        noise = table.assign(value=np.random.default_rng(seed).normal(20, 5, len(table)))
        assert "No spatial pattern" in " ".join(crowdfield.fit(noise).summary["warnings"])


@pytest.mark.parametrize("transform", ["auto", "linear", "sqrt", "log"])
def test_nothing_is_negative_beside_a_plume(transform):
    rng = np.random.default_rng(0)
    x, y = np.r_[rng.uniform(0, 10, (55, 2)), rng.normal(5, 0.3, (5, 2))].T
    value = rng.integers(0, 3, 60) + np.round(250 * np.exp(-((x - 5) ** 2 + (y - 5) ** 2)))
    table = pd.DataFrame({"sensor": range(60), "x": x, "y": y, "value": value})
    fit = crowdfield.fit(table, limits=(0, None), transform=transform)
    grid = fit.map(resolution=(30, 30))
    assert fit.summary["read"]["used"] == 60
    assert grid["lower"].min() >= 0 and grid["mean"].min() >= 0 and grid["mean"].max() > 100


@pytest.mark.parametrize(
    ("hours", "moving", "fields"), [(1, True, 20), (12, True, 20), (24, False, 8), (24, True, 8)]
)
def test_intervals_cover_over_many_fields_with_faulty_sensors(hours, moving, fields):
    """The readings are the same whether their scatter of sd 1 is noise or the ground's detail."""
    smooth, detailed = [], []
    for seed in range(fields):
        base = town(seed, moving, hours)
        wild = np.resize([-9, 9], len(base.table))
        base.table["value"] += 12 * base.rows(0) + wild * base.rows(1)
        points, scale = base.points(200), (1, 40)[seed % 2]
        base.table["value"] *= scale
        found = base.fit().predict(points, level=0.9)
        smooth.append(covered(found, scale * points["truth"]))
        detailed.append(covered(found, scale * np.random.default_rng(seed).normal(points["truth"])))
    assert np.mean(smooth) > 0.85 and 0.85 < np.mean(detailed) < 0.95


def test_stated_errors_show_that_scatter_is_noise_and_intervals_leave_it_out():
    shares, sds = [], []
    for seed in range(8):
        base = town(seed, hours=12)
        base.table["value"] += 12 * base.rows(0)
        base.table["sd"] = 1.0
        points = base.points(200)
        found = base.fit(sd="sd").predict(points, level=0.9)
        shares.append(covered(found, points["truth"]))
        sds.append(found["sd"].median())
    assert np.mean(sds) < 0.8 and max(sds) < 1  # with the scatter, each would be above 1
    assert np.mean(shares) > 0.85


def test_a_town_that_is_the_same_everywhere_cannot_check_a_distant_sensor():
    base = town(more=[(205, 5)])
    level = 20 + 5 * np.cos(base.table["hour"] / 4)
    base.table["value"] = np.random.default_rng(0).normal(level) + 15 * base.rows(40)
    assert faulty(base.fit()) == {40: "unchecked"}


def test_an_isolated_sensor_is_unchecked():
    base = town(more=[(205, 5)])
    base.table["value"] += 15 * base.rows(40)
    observers = base.fit().observers
    assert observers.loc[40, "verdict"] == "unchecked"
    assert (observers["bias_upper"] - observers["bias_lower"]).idxmax() == 40


@pytest.mark.parametrize("moving", [False, True])
def test_each_observer_has_its_own_noise(moving):
    base = town(moving=moving, noise=np.resize([0.5, 4], 40))
    fit = base.fit()
    noise = fit.observers["noise_sd"]
    assert noise[::2].median() == pytest.approx(0.5, 0.3)
    assert noise[1::2].median() == pytest.approx(4, 0.3)
    assert base.error(fit) < base.error(base.fit(model="gp"))
    towns = [town(seed, moving, noise=np.resize([0.5, 4], 40)) for seed in range(4)]
    errors = [[each.error(each.fit(model=name)) for name in ("crowd", "gp")] for each in towns]
    assert np.less(*np.mean(errors, axis=0))


def test_a_second_make_is_calibrated_as_a_whole():
    base = town()
    second = base.table["sensor"] >= 26
    base.table["make"] = np.where(second, "second", "first")
    base.table["value"] = np.where(second, 1.5 * base.table["value"] + 4, base.table["value"])
    base.table["value"] += 12 * base.rows(30)
    fit = base.fit(group="make")
    assert faulty(fit) == {30: "biased"}
    assert fit.observers["gain"][26:].median() == pytest.approx(1.5, abs=0.1)
    assert base.error(fit) < 0.9 and "group second" in fit.summary["fitted"]


@pytest.mark.parametrize(
    ("sensors", "broken", "hours"),
    [(200, 110, 12), pytest.param(80, 48, 24, marks=unmet("the map bends to faulty sensors"))],
)
def test_most_observers_may_be_faulty_if_they_disagree(sensors, broken, hours):
    base = town(sensors=sensors, hours=hours)
    bias = np.random.default_rng(0).uniform(4, 20, sensors) * np.resize([1, -1, 1], sensors)
    base.table["value"] += np.where(np.arange(sensors) < broken, bias, 0)[base.table["sensor"]]
    fit = base.fit()
    assert base.error(fit) < 1.0
    assert (fit.observers["verdict"][:broken] == "biased").mean() > 0.9


def test_a_stated_sd_is_a_claim_to_be_checked():
    base = town(hours=24, noise=np.where(np.arange(40) == 7, 5.0, 1.0))
    base.table["sd"] = np.where(base.rows(7), 0.1, 1.0)
    fit = base.fit(sd="sd")
    assert faulty(fit) == {7: "noisy"} and fit.observers["trust"].idxmin() == 7


@pytest.mark.parametrize("bound", [1.1, pytest.param(0.8, marks=unmet("the error is larger"))])
def test_a_feature_explains_what_places_cannot(bound):
    rng = np.random.default_rng(0)
    table, truth = crowds.snapshot(sensors=120)
    table["height"] = rng.uniform(0, 2000, 120)
    table["value"] -= 0.0065 * table["height"]
    fit = crowdfield.fit(table[:80], features="height")
    new = table[80:]
    error = fit.predict(new)["mean"] - truth(new["x"], new["y"]) + 0.0065 * new["height"]
    assert rms(error) < bound
    slope = float(fit.summary["fitted"]["effect of height"].split()[0])
    assert slope == pytest.approx(-0.0065, 0.15)


def test_references_that_all_see_one_value_do_not_flatten_the_map():
    base = town(moving=False)
    base.table["value"] += 5 + np.sin(base.table["hour"]) / 2
    assert base.error(base.fit(reference=references(base, [(5, 5)]))) < 0.7


@pytest.mark.parametrize("places", [[(5, 5)], [(2, 3), (5, 8), (8, 4)]])
def test_references_remove_the_error_that_the_crowd_shares(places):
    base = town()
    base.table["value"] = 1.4 * base.table["value"] + 5
    fit = base.fit(reference=references(base, places))
    points = base.points()
    assert base.error(fit) < 1.0 and covered(fit.predict(points), points["truth"]) > 0.85
    assert fit.observers["gain"].median() == pytest.approx(1.4, abs=0.15)
    assert "cannot be seen" in " ".join(base.fit().summary["notes"])


def humidity(hour):
    return 72 + 23 * np.sin(hour / 5)


@pytest.fixture(scope="module", params=[False, True])
def damp(request):
    """A town whose sensors all read up to 80% high in humid air, and its fit with references."""
    base = town(moving=request.param)
    table = base.table
    table["humidity"] = humidity(table["hour"]) + np.random.default_rng(0).normal(0, 2, len(table))
    table["value"] *= 1 + 0.8 * np.clip((table["humidity"] - 70) / 25, 0, 1)
    return base, base.fit(conditions="humidity", reference=references(base))


def test_a_shared_response_to_humidity_is_nobodys_fault(damp):
    assert len(faulty(damp[1])) <= 2


def test_humidity_is_removed_with_references(damp):
    base, fit = damp
    points = base.points()
    humid = points[humidity((points["time"] - crowds.START) / pd.Timedelta("1h")) > 80]
    assert np.mean(np.abs(fit.predict(humid)["mean"] / humid["truth"] - 1)) < 0.1
    assert "effect of humidity against the references" in fit.summary["fitted"]


@pytest.mark.parametrize("witnesses", [2, 5])
def test_neighbours_who_agree_on_a_release_are_believed_and_a_lone_one_is_not(witnesses):
    rng = np.random.default_rng(0)
    table, _ = crowds.snapshot(sensors=200)
    table.loc[: witnesses - 1, ["x", "y"]] = rng.normal(7, 0.1, (witnesses, 2))
    table.loc[: witnesses - 1, "value"] += rng.uniform(180, 220, witnesses)
    table.loc[10, ["x", "y", "value"]] = 2, 2, 220
    fit = crowdfield.fit(table)
    release, lone = fit.predict(pd.DataFrame({"x": [7, 2], "y": [7, 2]}))["median"]
    assert lone < 40 and fit.observers.loc[10, "verdict"] == "biased"
    if witnesses > 2:
        assert release > 120 and (fit.observers["verdict"][:witnesses] != "biased").all()
    else:
        assert release > 120 or "local event" in " ".join(fit.summary["warnings"])


def test_a_condition_does_not_make_a_snapshots_gains_seem_known():
    table = crowds.snapshot()[0]
    table["rh"] = np.random.default_rng(0).uniform(20, 90, len(table))
    plain, humid = (crowdfield.fit(table, conditions=c).observers for c in (None, ["rh"]))
    ends = ["gain_lower", "gain_upper"]
    np.testing.assert_allclose(humid[ends], plain[ends])
    assert (humid["gain_upper"] - humid["gain_lower"] > 0.1).all()
