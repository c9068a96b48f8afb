"""A real fit's report in a browser: each headline and readout is held against the fit."""

import re

import pandas as pd
import pytest
import shapely
from api import crowds
from browsing import PATIENCE, barriers
from playwright.sync_api import expect

import crowdfield

LIMIT = 31.0
SPIKE = crowds.at(50)


@pytest.fixture
def opened(browser, tmp_path):
    errors = []

    def open_report(fit, scheme="light", **keywords):
        fit.report(tmp_path / "report.html", **keywords)
        context = browser.new_context(offline=True, color_scheme=scheme)
        context.set_default_timeout(PATIENCE)
        page = context.new_page()
        page.on("pageerror", lambda error: errors.append(error.stack))
        page.goto((tmp_path / "report.html").as_uri())
        page.wait_for_selector("#status", state="hidden")
        return page

    yield open_report
    assert not errors


@pytest.fixture(scope="module")
def week():
    """A week of sensors, and monitors of which one once reads far more than any sensor."""
    table, truth = crowds.network(sensors=16, hours=168)
    monitors = pd.DataFrame(
        (name, x, y, crowds.at(hour), float(truth(x, y, hour)))
        for name, (x, y) in enumerate([(2, 3), (5, 8), (8, 4)])
        for hour in range(168)
    ).set_axis(["sensor", "x", "y", "time", "value"], axis=1)
    monitors.loc[(monitors["sensor"] == 1) & (monitors["time"] == SPIKE), "value"] = 200.0
    table, monitors = (crowds.in_degrees(each, 11, 48) for each in (table, monitors))
    return crowdfield.fit(table, reference=monitors)


def numbers(text):
    return [float(each.replace(",", "")) for each in re.findall(r"-?\d[\d,]*(?:\.\d+)?", text)]


def chosen_place(page):
    return {"here": shapely.Point(page.evaluate("view.place"))}


def readout(page):
    return numbers(re.search(r"\n[\d.]+ \([\d.]+ to [\d.]+\)", page.inner_text("#readout"))[0])


def assert_agrees(shown, row, within=0.25):
    """To a share of the interval's half width, since a page holds cells and not points."""
    wanted = list(row[["mean", "lower", "upper"]])
    assert shown == pytest.approx(wanted, abs=within * (wanted[2] - wanted[1]) / 2 + 0.05)


def show(page, question):
    answer = page.locator(".answers article", has_text=question)
    answer.get_by_role("button").click()
    return numbers(answer.locator(".figure").inner_text())


def test_headlines_and_readouts_are_the_fits_after_any_action(week, opened):
    page = opened(week, map=week.map(above=LIMIT))
    (highest,) = show(page, "Highest moment")
    expect(page.locator("#time-label")).to_have_text(f"{SPIKE:%Y-%m-%d %H:%M} UTC")
    at_peak = week.average(chosen_place(page), time=SPIKE).iloc[0]
    assert highest == pytest.approx(at_peak["mean"], abs=0.5) == pytest.approx(200, rel=0.1)
    assert readout(page)[0] == highest

    (on_average,) = show(page, "Highest on average")
    sensors = week.observers[["lon", "lat"]].apply(shapely.Point, axis=1).to_dict()
    assert on_average >= week.average(sensors)["mean"].max() - 0.3
    assert on_average <= float(week.map()["mean"].max()) + 0.05

    page.focus("#map-frame")
    page.keyboard.press("ArrowLeft")
    place = chosen_place(page)
    assert_agrees(readout(page), week.average(place).iloc[0])
    page.fill("#time", "3")
    moment = page.inner_text("#time-label").removesuffix(" UTC")
    assert_agrees(readout(page), week.average(place, time=moment).iloc[0])

    days = week.series(place, every="1D")
    page.locator("#calendar button").nth(4).click()
    expect(page.locator("#time-label")).to_have_text("Mean of the day 2024-03-05")
    assert_agrees(readout(page), days.iloc[4], within=0.6)
    page.go_back()
    expect(page.locator("#time-label")).to_contain_text(moment)

    drawn = page.evaluate("byId('place-chart').data.at(-1).y")
    assert drawn == pytest.approx(list(days["mean"]), abs=0.5)
    counted = week.exceedances(place, above=LIMIT, every="1D").iloc[0]
    often, total, *_ = numbers(page.inner_text("#place-words").rpartition(" on ")[2])
    assert total == 7 and often == pytest.approx(counted["mean"], abs=1)
    assert not barriers(page)


def test_changes_and_wind_are_shown_as_the_fit_gives_them(week, opened):
    periods = {"before": "2024-03-01/2024-03-04", "after": "2024-03-04/2024-03-08"}
    hours = pd.Series(range(168))
    wind = pd.DataFrame({"time": crowds.at(hours), "speed": 3.0, "direction": hours * 37 % 360})
    change = week.change(**periods)
    page = opened(week, "dark", change=change, wind=week.by_wind(wind))
    expect(page.locator("#change")).to_contain_text(change.attrs["sentence"])
    expect(page.locator("#roses .barlayer").first).to_be_visible()
    assert not barriers(page)


def test_snapshots_a_day_apart_are_not_taken_for_daily_means(opened):
    table = crowds.network(hours=96)[0]
    fit = crowdfield.fit(table[table["time"].dt.hour == 9])
    page = opened(fit, map=fit.map(above=LIMIT))
    expect(page.locator(".answers")).to_contain_text("The value for that hour")
    expect(page.locator(".answers")).not_to_contain_text("days had a mean")


def test_the_leaderboard_and_an_items_ratings_are_the_fits(opened):
    table = crowds.ratings()[0].drop(columns="size")
    table["system"] = table["item"].mod(3).map(dict(enumerate("ABC")))
    fit = crowdfield.fit(table)
    page = opened(fit, by="system")
    means = fit.means(by="system").sort_values("mean", ascending=False)
    expect(page.locator("#board-table td.name")).to_have_text(list(means.index))
    *first, beats = numbers(page.locator("#board-table tbody tr").first.inner_text())
    assert first == pytest.approx(list(means.iloc[0][["mean", "lower", "upper"]]), abs=0.006)
    compared = fit.compare(*means.index[:2], by="system")
    assert beats / 100 == pytest.approx(compared["p_above"], abs=0.01)

    page.locator("#doubted-table td.name button").first.click()
    item = fit.items["sd"].idxmax()
    expect(page.locator("#item-name")).to_have_text(str(item))
    given = page.locator("#own-table td[data-title=Gave]").all_inner_texts()
    wanted = table.loc[table["item"] == item, "score"]
    assert sorted(map(float, given)) == pytest.approx(sorted(wanted), abs=0.006)
    assert not barriers(page)


def test_an_outline_limits_the_answers_only_if_readings_lie_in_it(snapshot, opened):
    def highest(outline):
        page = opened(snapshot.fit, outline=outline)
        answer = page.locator(".answers article", has_text="Highest at a sensor")
        return numbers(answer.locator("p").last.inner_text())[:2]

    x, y = highest(None)
    elsewhere = shapely.box(0, 0, 10, 10) - shapely.Point(x, y).buffer(3)
    assert elsewhere.contains(shapely.Point(highest(elsewhere)))
    assert highest(elsewhere.boundary) == highest(shapely.box(20, 20, 21, 21)) == [x, y]
