"""Whole journeys through the app, which runs as a user would start it, in a real browser."""

import http.client
import json
import os
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import pandas as pd
import pytest
import shapely
from api import crowds
from browsing import PATIENCE, barriers
from playwright.sync_api import expect
from sources.simulated_town import BOX

import crowdfield
from crowdfield.app.server import MOST_UPLOAD
from crowdfield.sources import services

MARKUP = "<img src=x onerror=alert(1)>"


class Running:
    """The command, on a folder of projects."""

    def __init__(self, folder):
        self.folder, self.process = folder, None

    def start(self):
        command = [sys.executable, "-m", "crowdfield", "app", self.folder, "--no-browser"]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        self.address = self.process.stdout.readline().split()[-1]
        return self

    def stop(self):
        self.process.send_signal(signal.SIGINT)
        self.process.communicate(timeout=60)

    def request(self, method, path, body=None, **headers):
        connection = http.client.HTTPConnection(urlsplit(self.address).netloc, timeout=60)
        connection.request(method, path, body, {k.replace("_", "-"): v for k, v in headers.items()})
        reply = connection.getresponse()
        return reply.status, reply.read()


@pytest.fixture
def app(tmp_path):
    running = Running(tmp_path / "projects").start()
    yield running
    running.stop()


@pytest.fixture
def page(browser):
    """Fails the test on any error in a script, any dialogue, or any request beyond loopback."""
    trouble = []
    context = browser.new_context(viewport={"width": 1400, "height": 900})
    context.set_default_timeout(PATIENCE)
    page = context.new_page()
    page.on("pageerror", lambda error: trouble.append(error.stack))
    page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
    local = ("http://127.0.0.1:", "data:", "blob:")
    page.on("request", lambda sent: sent.url.startswith(local) or trouble.append(sent.url))
    yield page
    context.close()
    assert not trouble


def give(page, zone, name, table):
    content = table if isinstance(table, bytes) else table.to_csv(index=False).encode()
    page.set_input_files(zone, {"name": name, "mimeType": "text/csv", "buffer": content})


def report_in(page):
    page.wait_for_selector("#report, #job .problem")
    expect(page.locator("#job")).to_be_empty()
    report = page.frame_locator("#report")
    expect(report.locator("#status")).to_be_hidden()
    expect(report.locator("h1")).to_be_visible()
    return report


def answer_to(page, name):
    page.click(f"#ask-{name} button")
    page.wait_for_selector(f"#ask-{name} :is(.answer pre, .problem:not(:empty))", state="attached")
    return page.locator(f"#ask-{name}").inner_text()


def numbers_in(text):
    found = re.search(r"(?:was|is) (\S+?)(?: \S+)?, very likely between (\S+) and (\S+)\.", text)
    return list(map(float, found.groups()))


def test_sensors_from_files_to_a_public_page(app, page, tmp_path):
    table = crowds.in_degrees(crowds.network(sensors=12, hours=96)[0], 11, 48)
    table = table.assign(sensor=table["sensor"].astype(str).replace("3", MARKUP), spare=1.5)
    table = table.rename(columns={"value": "dust"})
    later = table["time"] >= crowds.at(72)
    page.goto(app.address)
    assert not barriers(page)
    give(page, "#first-files", "week.csv", table[~later])

    # Two columns could be the readings. The error stands beside the menu that mends it.
    expect(page.locator(".field:has(#choose-value) .problem")).to_contain_text("dust")
    expect(page.locator("#fit")).to_be_disabled()
    page.select_option("#choose-value", "dust")
    expect(page.locator("#understood")).to_contain_text("864 of 864 rows can be used, from 12")
    expect(page.locator("#understood circle")).to_have_count(12)
    page.select_option("#choose-timezone", "Europe/Berlin")
    expect(page.locator("#understood")).to_contain_text("from 2024-03-01 01:00")
    assert not barriers(page)

    page.click("#fit")
    page.click("#cancel")
    expect(page.locator("#job")).to_contain_text("cancelled")
    results = app.folder / "week" / "results"
    assert not (results / "model.crowdfield").exists()
    page.click("#fit")
    report = report_in(page)
    expect(report.locator("#chosen-name")).to_have_text(MARKUP)

    report.locator("#map-frame").focus()
    page.keyboard.press("ArrowUp")
    expect(page.locator("#chosen-place")).to_contain_text("° N")
    view = dict(re.findall(r"([xy])=([\d.]+)", page.frames[1].url))
    place = {"this place": shapely.Point(float(view["x"]), float(view["y"]))}
    page.fill("#ask-value input", "2024-03-02T05:00")
    fit = crowdfield.load(results)
    wanted = fit.average(place, time="2024-03-02 05:00").iloc[0][["mean", "lower", "upper"]]
    assert numbers_in(answer_to(page, "value")) == pytest.approx(list(wanted), abs=0.06)
    for name, day in {"BeforeFrom": 1, "BeforeTo": 1, "AfterFrom": 2, "AfterTo": 3}.items():
        page.fill(f"[name={name}]", f"2024-03-0{day}")
    periods = {"before": "2024-03-01/2024-03-02", "after": "2024-03-02/2024-03-04"}
    assert fit.change(place, **periods).attrs["sentence"] in answer_to(page, "change")
    assert not barriers(page)

    report.locator("#observer-table td.name button").first.click()
    page.click("#retire")
    page.wait_for_selector("#cancel")
    report_in(page)
    assert crowdfield.load(results).observers.loc[MARKUP, "status"] == "retired"

    app.stop()
    page.goto(app.start().address)
    page.click("#projects >> text=week")
    page.click("#tabs >> text=Add data")
    give(page, "#add-new-readings", "week.csv", table[later])
    page.click("#update:enabled")
    report_in(page)
    assert len(crowdfield.load(results).readings) == len(table)

    page.click("#tabs >> text=Download")
    for job, name in (("#export", "visits.geojson"), ("#publish", "public.html")):
        page.click(job)
        with page.expect_download() as download:
            page.click(f"#downloads >> text={name}")
    public = Path(download.value.path()).read_text(encoding="utf-8")
    assert "is anonymous" in public and "onerror=alert" not in public


def test_ratings_and_bad_files(app, page, tmp_path):
    table = crowds.ratings()[0].drop(columns="size")
    table["system"] = table["item"].mod(2).map({0: "old", 1: "new"})
    page.goto(app.address)
    give(page, "#first-files", "../marks.png", b"\x89PNG\r\n\x1a\n" + bytes(range(256)))
    expect(page.locator("#screen .problem").first).to_contain_text("marks.png")
    assert [path.name for path in tmp_path.iterdir()] == ["projects"]
    page.click("text=Remove")
    expect(page.locator("#fit")).to_have_count(0)
    give(page, "#add-readings", "marks.csv", table)
    expect(page.locator("#understood")).to_contain_text("from 8 observers on 40 items")

    # The command that is shown does the same.
    command = shlex.split(page.locator("#screen pre").text_content())
    subprocess.run([sys.executable, "-m", *command[:-1], tmp_path / "by-command"], check=True)
    page.click("#fit")
    report = report_in(page)
    fit = crowdfield.load(tmp_path / "by-command")
    pd.testing.assert_frame_equal(crowdfield.load(command[-1]).items, fit.items)
    expect(report.locator("#item-table td").first).to_have_text(str(fit.items["mean"].idxmax()))

    for name, text in {"a": "new", "b": "missing", "by": "system"}.items():
        page.fill(f"[name={name}]", text)
    assert "'missing'" in answer_to(page, "compare")
    page.fill("[name=b]", "old")
    wanted = fit.compare("new", "old", by="system")[["mean", "lower", "upper"]]
    assert numbers_in(answer_to(page, "compare")) == pytest.approx(list(wanted), abs=0.06)


def test_a_town_is_fetched_and_a_failing_source_is_named(town, page, tmp_path, monkeypatch):
    # Every process of the app is pointed at the simulated services, and at their date.
    (tmp_path / "sitecustomize.py").write_text(
        "import pandas\nfrom crowdfield.sources import plan, services\n"
        f"services.ADDRESSES.update({services.ADDRESSES!r})\n"
        "plan._now = lambda: pandas.Timestamp('2025-01-08 12:00')\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.delenv("OPENAQ_API_KEY")
    monkeypatch.delenv("PURPLEAIR_API_KEY")
    app = Running(tmp_path / "projects").start()
    try:
        page.goto(app.address)
        page.fill("[name=place]", BOX)
        page.fill("[name=since]", "2025-01-06")
        page.click("text=Fetch and fit")
        page.wait_for_selector("#job .problem")
        expect(page.locator("#job")).to_contain_text("OPENAQ_API_KEY")
        expect(page.frame_locator("#report").locator("h1")).to_contain_text("6 January 2025")
    finally:
        app.stop()


def test_only_its_own_page_is_answered_and_only_its_own_files_are_read(app, tmp_path):
    assert app.request("GET", "/projects")[0] == 200
    for headers in (
        {"Host": "elsewhere.example"},
        {"Origin": "http://elsewhere.example"},
        {"Sec_Fetch_Site": "cross-site"},
    ):
        assert app.request("POST", "/projects", '{"name": "a"}', **headers)[0] == 403
    assert not list(app.folder.iterdir())

    name = json.loads(app.request("POST", "/projects", '{"name": "../a"}')[1])["name"]
    assert [path.name for path in app.folder.iterdir()] == [name] == ["a"]
    (tmp_path / "private.csv").write_text("private")
    (app.folder / "a" / "public.html").symlink_to(tmp_path / "private.csv")
    for path in ("results/public.html", "results/..%2F..%2F..%2Fprivate.csv", "files/..?name=b"):
        assert app.request("PUT" if "?" in path else "GET", f"/projects/a/{path}", "")[0] == 404
    chosen = json.dumps({"stations": str(tmp_path / "private.csv")})
    assert app.request("PUT", "/projects/a/choices", chosen)[0] == 400

    pieces = (bytes(10**6) for _ in range(MOST_UPLOAD // 10**6 + 1))
    status, said = app.request("PUT", "/projects/a/files/readings?name=big.csv", pieces)
    assert status == 400 and b"500 MB" in said
    assert sorted(path.name for path in (app.folder / "a").iterdir()) == [
        *(".choices.json", "public.html")
    ]
