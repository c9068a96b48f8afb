"""What a fit tells of its readings, in its ledger and in its report."""

import numpy as np
import pandas as pd
import pytest
from api import crowds

import crowdfield


@pytest.fixture(scope="module")
def eventful():
    """Hour 41 is high everywhere. Sensor 5 sticks, 6 has one wild reading, and 7 a blank."""
    table = crowds.network(sensors=16)[0]
    hour, sensor = np.arange(len(table)) % 60, table["sensor"]
    table.loc[hour == 41, "value"] += 25
    table.loc[(sensor == 5) & (hour >= 20), "value"] = 19.4
    table.loc[(sensor == 6) & (hour == 10), "value"] += 80
    table.loc[(sensor == 7) & (hour == 10), "value"] = np.nan
    return crowdfield.fit(table, transform="linear")


@pytest.fixture
def frames(eventful, monkeypatch):
    def times(**period):
        page = {}
        monkeypatch.setattr(
            "crowdfield.export.report.gather.write_report",
            lambda *given: page.update(vars(given[2])),
        )
        eventful.report("r.html", map=eventful.map(resolution=(3, 3), **period))
        return list(pd.to_datetime(page["frames"]["time"].values, utc=True))

    return times


def test_each_reading_without_a_say_has_its_reason(eventful):
    readings = eventful.readings
    assert (readings["reason"].isna() == (readings["weight"] >= 0.1)).all()
    reason = readings["reason"].to_numpy(object).reshape(16, 60)
    assert set(reason[5, 22:]) == {"stuck"} and "stuck" not in set(reason[5, :18])
    assert list(reason[6:8, 10]) == ["spike", "value missing"]


def test_the_time_slider_keeps_to_the_period_and_has_the_peak(frames):
    whole = frames()
    assert crowds.at(41) in whole and len(whole) <= 24
    assert frames(time=(crowds.at(3), crowds.at(6))) == list(crowds.at(np.arange(3, 6)))


def test_the_report_on_grades_has_their_chances_and_each_raters_confusion(tmp_path):
    rng = np.random.default_rng(0)
    item, rater = np.divmod(np.arange(200), 5)
    score = np.clip(np.round(rng.normal(2, 1, 40)[item] + rng.normal(0, 0.5, 200)), 1, 3)
    table = pd.DataFrame({"item": item, "rater": rater, "score": score})
    crowdfield.fit(table, transform="ordinal").report(tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert 'id="confusion"' in page and "Items that most need a person" in page


def test_a_reading_far_above_the_map_opens_the_report(tmp_path):
    table = crowds.snapshot(sensors=200)[0]
    table.loc[0, ["x", "y", "value"]] = [5.0, 5.0, 61.0]
    fit = crowdfield.fit(table, transform="linear")
    assert fit.observers.loc[0, "action"].startswith("Measure there again")
    for anonymous in (False, True):
        fit.report(tmp_path / "r.html", anonymous=anonymous)
        page = (tmp_path / "r.html").read_text(encoding="utf-8")
        assert ("read far above the rest. The chance that this is real" in page) != anonymous


def test_days_over_the_limit_are_counted_at_a_peak_between_the_cells(tmp_path):
    table = crowds.network(sensors=40, hours=72)[0]
    near = table["sensor"] >= 35
    table.loc[near, ["x", "y"]] = 5 + 0.1 * np.c_[np.divmod(table["sensor"][near] - 35, 2)]
    table["value"] += 400 * (near & table["time"].between(crowds.at(30), crowds.at(33)))
    fit = crowdfield.fit(table, transform="linear")
    fit.report(tmp_path / "r.html", map=fit.map(resolution=(2, 2), above=70, every="1D"))
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert "At a peak" in page and "1 <small>of 3 days</small>" in page
