"""Downloads from a simulated town."""

import re

import numpy as np
import pandas as pd
import pytest
from sources.simulated_town import BOX, KEY, air, hours

import crowdfield
from crowdfield.cli import main
from crowdfield.sources import plan


def fetch(folder, **keywords):
    return crowdfield.fetch(BOX, folder, **{"since": "2025-01-06", "points": 5000} | keywords)


def test_a_town_is_fetched_fitted_and_refreshed(town, tmp_path, monkeypatch):
    fetched = fetch(tmp_path)
    assert fetched.files == {"sensor.community": 6, "openaq": 3, "purpleair": 2, "open-meteo": 1}
    assert len(crowdfield.refresh(tmp_path).pages) == 2
    fit = crowdfield.load(tmp_path / "results")
    assert list(fit.observers["readings"]) == [48] * 6 and fit.summary["read"]["references"] == 96
    assert not crowdfield.refresh(tmp_path).pages  # nothing is new
    pd.testing.assert_frame_equal(crowdfield.fit(tmp_path).observers, fit.observers)

    monkeypatch.setattr(plan, "_now", lambda: pd.Timestamp("2025-01-09 12:00"))
    town.asked.clear()
    crowdfield.refresh(tmp_path)
    assert not any("2025-01-06" in address for address in town.asked)
    fit = crowdfield.load(tmp_path / "results")
    assert list(fit.observers["readings"]) == [72] * 6
    times = hours("2025-01-06", "2025-01-09")
    np.testing.assert_allclose(fit.series(every="1h")["mean"], air(0, times), atol=1.5)
    assert fit.by_wind(tmp_path / "weather.csv")["steps"].sum() == 67
    page = (tmp_path / "public.html").read_text(encoding="utf-8")
    for words in (
        "ODbL",
        "Open-Meteo.com",
        "&lt;b&gt;Simulated&lt;/b&gt; agency (CC0)",
        "is anonymous",
    ):
        assert words in page
    assert not any(
        KEY.encode() in each.read_bytes() for each in tmp_path.rglob("*") if each.is_file()
    )


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        ((503, b""), "failed (status 503)"),
        ((401, KEY.encode()), "refused the key"),
        ((429, b""), "fewer requests"),
        ((302, b""), "status 302"),
        ((200, b""), "empty or garbled"),
        ((200, b'{"detail": 1}'), "unknown form"),
    ],
)
def test_a_failure_stops_one_source_and_the_next_run_resumes(town, tmp_path, reply, words):
    town.broken = {"openaq/sensors/6": reply}
    first = fetch(tmp_path)
    assert list(first.problems) == ["openaq"] and words in str(first) and KEY not in str(first)
    assert first.files["openaq"] == 1 and first.files["purpleair"] == 2
    assert "/elsewhere" not in town.asked
    town.broken, town.asked = {}, []
    second = fetch(tmp_path)
    assert not second.problems and second.files["openaq"] == 2
    assert not any(re.search("archive|history|sensors/5", address) for address in town.asked)


def test_a_missing_day_is_asked_for_again_but_not_for_ever(town, tmp_path):
    town.broken = {"01-07_sds011_sensor_2": (200, b"")}
    asked = []
    for _ in range(5):
        town.asked.clear()
        fetch(tmp_path, sources="sensor.community")
        asked.append(any("01-07_sds011_sensor_2" in address for address in town.asked))
    assert asked == [True, True, True, False, False]


def test_no_points_are_spent_beyond_those_allowed(town, tmp_path):
    assert "--points" in str(fetch(tmp_path, sources="purpleair", points=0)) and not town.asked
    assert "about 411 points" in str(fetch(tmp_path, sources="purpleair", points=400))
    assert not any("history" in address for address in town.asked)


def test_the_command_names_a_missing_key_and_says_that_it_is_partly_done(
    town, tmp_path, monkeypatch, capsys
):
    monkeypatch.delenv("OPENAQ_API_KEY")
    with pytest.raises(SystemExit) as ended:
        main(
            [
                "fetch",
                BOX,
                "--since",
                "2025-01-06",
                "--sources",
                "openaq,open-meteo",
                "-o",
                str(tmp_path),
            ]
        )
    assert ended.value.code == 3 and "OPENAQ_API_KEY" in capsys.readouterr().out
    assert (tmp_path / "weather.csv").exists()


def test_bad_requests_are_refused_before_anything_is_fetched(town, tmp_path):
    for keywords, words in [
        ({"since": "last week"}, "must be a date"),
        ({"since": "2025-01-08"}, "No whole day"),
        ({"quantity": "dust"}, "quantity must be"),
        ({"sources": "elsewhere"}, "no source"),
    ]:
        with pytest.raises(crowdfield.InputError, match=words):
            fetch(tmp_path, **keywords)
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(crowdfield.InputError, match="other files"):
        fetch(tmp_path)
    with pytest.raises(crowdfield.InputError, match="crowdfield fetch"):
        crowdfield.refresh(tmp_path)
    assert not town.asked


def test_a_town_is_found_by_its_name_and_country():
    title, (west, south, east, north), zone = plan.locate("cambridge, gb", 5)
    assert (title, zone) == ("Cambridge, GB", "Europe/London")
    assert (
        west < 0.12 < east
        and south < 52.2 < north
        and north - south == pytest.approx(0.09, abs=0.001)
    )
