"""Networks over time: clocks, faults with dates, events, collusion and updates."""

import numpy as np
import pandas as pd
import pytest
from api import crowds
from crowd.base import covered, faulty, hour_of, references, rms, town, unmet

import crowdfield

STILL_AND_MOVING = pytest.mark.parametrize("moving", [False, True])


def test_each_kind_of_fault_is_named_and_corrected():
    base, rng = town(sensors=70, hours=96), np.random.default_rng(0)
    table, clean = base.table, base.error(base.fit())
    sound, hour = table["value"], table["hour"]
    table["sun"] = np.maximum(np.sin(hour / 2.5), 0)
    spoiled = {
        "biased": sound + 7,
        "scaled": 1.7 * sound,
        "curved": sound + 0.25 * (sound - sound.groupby(table["sensor"]).transform("mean")) ** 2,
        "inverted": 40 - sound,
        "noisy": rng.normal(sound, 6),
        "drifting": sound + hour / 8,
        "shifted": sound + 9 * (hour > 60),
        "stuck": np.where(hour > 40, 19.4, sound),
        "unrelated": rng.normal(21, 1, len(table)),
        "conditional": sound + 9 * table["sun"],
    }
    kinds = list(spoiled.values())
    table["value"] = np.select([base.rows(k) for k in range(len(kinds))], kinds, sound)
    fit = base.fit(conditions="sun")
    assert faulty(fit) == dict(enumerate(spoiled))
    assert base.error(fit) < 1.25 * clean
    observers = fit.observers
    assert observers["trust"][:10].max() < observers["trust"][10:].min()
    assert observers.loc[0, "usefulness"] > 0.6 and observers.loc[8, "usefulness"] == 0


@STILL_AND_MOVING
def test_a_real_local_event_stays_and_a_lone_spike_goes(moving):
    near = [(5, 5), (5.5, 5), (5, 5.5), (5.6, 5.6)]
    middle = pd.DataFrame({"x": [5.3], "y": [5.3], "time": crowds.at([31])})
    base = town(moving=moving, more=near)
    base.table["value"] += 60 * base.rows([40, 41, 42, 43], 30, 32)
    fit, usual = base.fit(), base.truth(5.3, 5.3, 31)
    assert fit.predict(middle)["mean"][0] - usual > 30
    assert not faulty(fit) and fit.observers["trust"][40:].min() > 0.6
    later = base.table[base.table["hour"] == 71].drop(columns="hour").assign(time=crowds.at(72))
    updated = fit.update(later)
    assert updated.predict(middle)["mean"][0] - usual > 30 and not faulty(updated)

    base.table["value"] -= 60 * base.rows([41, 42, 43], 30, 32)
    fit = base.fit()
    assert abs(fit.predict(middle)["mean"][0] - usual) < 3
    assert fit.readings["weight"][base.rows(40, 30, 32)].max() < 0.1
    assert set(fit.faults["observer"]) == {40}


@STILL_AND_MOVING
def test_a_stuck_sensor_is_not_rewarded(moving):
    base = town(moving=moving)
    base.table.loc[base.rows(5, 24), "value"] = 19.4
    fit, there = base.fit(), base.table[base.rows(5, 24)]
    truth = base.truth(there["x"], there["y"], there["hour"])
    assert faulty(fit) == {5: "stuck"}
    assert rms(fit.predict(there)["mean"] - truth) < 0.1 * rms(19.4 - truth)
    (episode,) = fit.faults.query("kind == 'stuck'").itertuples()
    assert (hour_of(episode.since), hour_of(episode.until)) == (24, 71)
    assert fit.observers.loc[5, "noise_sd"] > 0.6 and fit.observers["trust"].idxmin() == 5


@STILL_AND_MOVING
def test_a_stuck_sensor_hardly_harms_the_map(moving):
    base = town(moving=moving)
    clean = base.error(base.fit())
    base.table.loc[base.rows(5, 24), "value"] = 19.4
    assert base.error(base.fit()) < 1.15 * clean


@STILL_AND_MOVING
def test_a_faulty_stretch_is_dated_and_the_rest_counts(moving):
    base = town(moving=moving)
    base.table.loc[base.rows(5, 30, 50), "value"] *= 8
    fit = base.fit()
    assert faulty(fit) == {5: "shifted"}
    own = fit.faults.query("observer == 5")
    assert abs(hour_of(own["since"].min()) - 30) <= 2 and abs(hour_of(own["until"].max()) - 50) <= 2
    assert fit.readings["weight"][base.rows(5) & ~base.rows(5, 30, 50)].median() > 0.5
    assert "2024-03-02" in fit.observers.loc[5, "reason"]


def test_a_day_of_a_sentinel_value_does_not_move_the_field():
    base = town()
    points, clean = base.points(), base.fit()
    base.table.loc[base.rows(5, 24, 47), "value"] = 555.5
    fit = base.fit()
    assert set(faulty(fit)) == {5}
    assert rms(fit.predict(points)["mean"] - clean.predict(points)["mean"]) < 0.3


@pytest.fixture(scope="module")
def showers():
    """A town's rain gauges, of which number 5 is blocked from hour 50, and their fit."""
    base, rng = town(hours=120), np.random.default_rng(0)
    table = base.table
    rain = np.maximum(np.sin(table["hour"] / 9) - 0.3, 0) * table["value"].clip(5) / 4
    table["value"] = np.round(rain * rng.lognormal(0, 0.1, len(table)), 1) * ~base.rows(5, 50)
    return base, base.fit()


@unmet("sound gauges are blamed")
def test_only_the_blocked_gauge_is_blamed(showers):
    assert faulty(showers[1]) == {5: "stuck"}


def test_dry_zeros_are_sound_and_false_zeros_in_rain_are_not(showers):
    base, fit = showers
    assert faulty(fit)[5] == "stuck" and set(fit.faults.query("kind == 'stuck'")["observer"]) == {5}
    assert fit.readings["expected"][base.rows(5, 68, 73)].min() > 1


def district(offset, honest_inside):
    """20 sensors in one district differ from 150 others, of whom some may lie among them."""
    rng = np.random.default_rng(1)
    base = town(sensors=150, hours=36, more=rng.uniform(3, 6, (20, 2)), noise=0.5)
    table = base.table
    inside = table["x"].between(3, 6) & table["y"].between(3, 6)
    table["value"] += offset * ((table["sensor"] >= 150) | (inside & (not honest_inside)))
    return base


def test_a_ring_that_outnumbers_its_honest_neighbours_is_named():
    base = district(-8, honest_inside=True)
    fit = base.fit()
    assert faulty(fit) == dict.fromkeys(range(150, 170), "colluding")
    assert fit.faults.query("kind == 'colluding'")["group"].nunique() == 1
    assert base.error(fit, low=3, high=6) < 0.5


def test_a_district_that_really_is_cooler_is_no_ring():
    base = district(-8, honest_inside=False)
    fit, points = base.fit(), base.points(low=3.5, high=5.5)
    assert "colluding" not in set(fit.observers["verdict"])
    assert np.mean(fit.predict(points)["mean"] - points["truth"]) == pytest.approx(-8, abs=1.5)


def test_errors_that_move_together_count_as_one_voice():
    base = town(sensors=60)
    shared = np.random.default_rng(0).normal(0, 6, 72)
    base.table["value"] += shared[base.table["hour"]] * base.rows(range(6))
    fit = base.fit()
    assert faulty(fit) == dict.fromkeys(range(6), "colluding")
    assert "move together" in fit.observers.loc[0, "reason"] and base.error(fit) < 0.8


def test_days_break_at_local_midnight():
    times = pd.date_range(
        "2024-10-25", "2024-10-28", freq="h", tz="Europe/Berlin", inclusive="left"
    )
    rng = np.random.default_rng(0)
    sensor, hour = np.divmod(np.arange(10 * 73), 73)
    x, y = rng.uniform(0, 10, (2, 10))[:, sensor]
    value = 10.0 * times.day[hour] + rng.normal(0, 0.1, len(hour))
    table = pd.DataFrame({"sensor": sensor, "x": x, "y": y, "time": times[hour], "value": value})
    fit = crowdfield.fit(table, step="1D", timezone="Europe/Berlin")
    assert fit.summary["chosen"]["step"] == "1 d, in Europe/Berlin"
    assert fit.summary["chosen"]["steps"] == "3" and np.sum(times.day == 27) == 25
    np.testing.assert_allclose(fit.readings["expected"], 10.0 * times.day[hour], atol=0.2)
    naive = crowdfield.fit(table.assign(time=table["time"].dt.tz_localize(None)), step="1D")
    assert any("UTC" in note for note in naive.summary["notes"])


def test_unset_clocks_leave_the_steps_alone():
    base = town(sensors=10)
    wrong = base.table[:7].assign(
        time=pd.to_datetime(["1970-01-01"] * 5 + ["2080-01-01"] * 2, utc=True)
    )
    base.table = pd.concat([base.table, wrong])
    summary = base.fit().summary
    assert summary["read"]["set_aside"] == {"unset clock": 7} and summary["chosen"]["steps"] == "72"


def test_unaligned_stamps_and_sensors_that_join_leave_and_move():
    base, rng = town(), np.random.default_rng(0)
    table = base.table
    hour = table["hour"] + rng.uniform(-0.15, 0.15, len(table))
    table.loc[base.rows(range(5), 36), "x"] = 10 - table["x"]
    table["time"] = crowds.at(hour).dt.round("s")
    table["value"] = rng.normal(base.truth(table["x"], table["y"], hour))
    base.table = table[~base.rows(range(5, 10), 30) & ~base.rows(range(10, 15), 0, 40)]
    fit = base.fit()
    assert fit.summary["chosen"]["step"].startswith("1 h")
    assert not faulty(fit) and base.error(fit) < 0.9


def test_gaps_are_filled_and_intervals_widen_past_the_end():
    base = town()
    base.table = base.table[~base.table["hour"].between(30, 31)]
    hours = np.array([29, 30.5, 71, 73, 80])
    found = base.fit().predict(pd.DataFrame({"x": 5, "y": 5, "time": crowds.at(hours)}))
    assert np.all(np.abs(found["mean"] - base.truth(5, 5, hours)) < 3 * found["sd"])
    assert found["sd"][0] < found["sd"][1] < 1.5 and found["sd"][2:].is_monotonic_increasing


def test_walkers_map_a_moving_field():
    base, rng = town(sensors=30, hours=48), np.random.default_rng(0)
    table = base.table
    table[["x", "y"]] = rng.uniform(0, 10, (len(table), 2))
    table["value"] = rng.normal(base.truth(table["x"], table["y"], table["hour"])) + 6 * base.rows(
        2
    )
    fit, points = base.fit(), base.points()
    assert faulty(fit) == {2: "biased"} and base.error(fit) < 0.9
    assert 0.88 < covered(fit.predict(points), points["truth"]) < 0.995


def test_daily_references_calibrate_an_error_that_changes_with_the_day():
    base = town(hours=24 * 8)
    base.table["value"] += np.array([2, 5, 9, 7, 3, 0, 4, 8])[base.table["hour"] // 24]
    assert base.error(base.fit(reference=references(base, every=24))) < 1.4


def test_an_update_keeps_what_is_known_and_agrees_with_a_fresh_fit():
    base = town(hours=240)
    base.table["value"] += 8 * base.rows(3) + 9 * base.rows(6, 100)
    fresh, table = base.fit(), base.table
    base.table = table[table["hour"] < 228]
    updated = base.fit().update(table[table["hour"] >= 220].drop(columns="hour"))
    assert faulty(updated) == faulty(fresh) == {3: "biased", 6: "shifted"}
    a, b = (fit.predict(base.points()) for fit in (updated, fresh))
    assert rms((a["mean"] - b["mean"]) / b["sd"]) < 0.3
    assert updated.summary["read"]["set_aside"] == {"repeat": 8 * 40}


def test_many_small_updates_end_where_one_large_update_does():
    base = town(sensors=20, hours=60)
    base.table["value"] += 8 * base.rows(3) + 9 * base.rows(6, 52)
    table = base.table.drop(columns="hour")
    hour = base.table["hour"]
    first = stepwise = crowdfield.fit(table[hour < 50])
    for start in range(50, 60, 2):
        stepwise = stepwise.update(table[hour.between(start, start + 1)])
    at_once = first.update(table[hour >= 50])
    assert faulty(stepwise) == faulty(at_once) == {3: "biased", 6: "shifted"}
    a, b = (fit.predict(base.points()) for fit in (stepwise, at_once))
    assert rms((a["mean"] - b["mean"]) / b["sd"]) < 0.01


@pytest.mark.parametrize("seed", range(5))
def test_sensors_that_take_turns_are_unchecked(seed):
    """Each is alone for a day, so nobody can vouch for it."""
    turns = town(seed, sensors=8, hours=8 * 24, noise=0.3)
    turns.table = turns.table.query("hour // 24 == sensor").copy()
    turns.table["value"] += 4 * np.cos(turns.table["hour"] * np.pi / 12) + 5 * turns.rows(3)
    assert set(turns.fit().observers["verdict"]) == {"unchecked"}
