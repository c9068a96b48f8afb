"""The report in a real browser, with the network off."""

import io
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pypdfium2
import pytest
from browsing import PATIENCE
from export.simulated_fit import eventful, graded, ratings, sensors, write_page
from matplotlib.image import imread, imsave
from playwright.sync_api import expect

from crowdfield.queries.geometry.geography import transform

PHONE = {"viewport": {"width": 360, "height": 740}, "is_mobile": True, "has_touch": True}


@pytest.fixture
def opened(browser, tmp_path):
    """Opens a fit's report, and fails the test on any request or error."""
    path, trouble = tmp_path / "report.html", []

    def open_report(fit, server=None, **device):
        def note(request):
            allowed = ("data:", "blob:", *([server] if server else []))
            if request.url != path.as_uri() and not request.url.startswith(allowed):
                trouble.append(request.url)

        write_page(path, fit)
        context = browser.new_context(offline=not server, timezone_id="Asia/Tokyo", **device)
        context.set_default_timeout(PATIENCE)
        page = context.new_page()
        page.on("request", note)
        page.on("pageerror", lambda error: trouble.append(error.stack))
        page.on("console", lambda line: line.type == "error" and trouble.append(line.text))
        page.goto(path.as_uri())
        page.wait_for_selector("#status", state="hidden")
        return page

    yield open_report
    for context in browser.contexts:
        context.close()
    assert not trouble


def trace(page, chart, index):
    return page.evaluate(f"document.getElementById('{chart}').data.at({index})")


def test_u14_u15_the_map_shows_offline_with_its_peak_top_right(opened):
    page = opened(sensors())
    page.click("#layers >> text=Estimate")  # with a limit, the map opens in bands
    for part in ("#colour-bar", "#map-legend .verdict", "#observer-table td", "#fault-table td"):
        expect(page.locator(part).first).to_be_visible()
    assert page.locator("#map-chart .point").count() == 40
    bar, field = (page.locator(part).bounding_box() for part in ("#scale-bar", ".hm image"))
    kilometres = float(page.inner_text("#scale-bar").removesuffix(" km"))
    assert field["width"] / bar["width"] * kilometres == pytest.approx(10.3, rel=0.1)

    page.select_option("#shown", "none")
    pixels = imread(io.BytesIO(page.locator("#map-chart").screenshot()))[..., :3]
    rows, columns = np.nonzero(np.abs(pixels - (0.99, 0.91, 0.14)).max(axis=2) < 0.05)
    assert rows.mean() < 0.35 * pixels.shape[0]
    assert columns.mean() > 0.6 * pixels.shape[1]

    main = trace(page, "map-chart", 0)["z"]
    assert main[-1][0] is None
    page.fill("#time", "4")
    expect(page.locator("#time-label")).to_have_text("2024-03-01 03:00 UTC")
    assert trace(page, "map-chart", 0)["z"][0][0] == pytest.approx(main[0][0] + 3, abs=0.02)
    page.click("#layers >> text=Uncertainty")
    assert 1 < trace(page, "map-chart", 0)["z"][0][-1] < 2
    page.click("#zoom-in")
    expect(page.locator("#scale-bar")).not_to_have_text(f"{kilometres:g} km")


def test_the_table_sorts_searches_and_chooses_on_a_phone(opened):
    fit = sensors()
    observers, readings = fit["observers"], fit["readings"]
    page = opened(fit, **PHONE)
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    first = page.locator("#observer-table td.name").first
    expect(first).to_have_text(observers["trust"].idxmin())
    page.click("#observer-table th >> text=Bias")
    expect(first).to_have_text(observers["bias"].idxmin())
    page.fill("#observer-table input", "UNIT-0022")
    first.click()
    expect(page.locator("#chosen-name")).to_have_text("unit-0022")
    dots = trace(page, "time-chart", -1)
    assert dots["x"][0] == "2024-03-01 00:00:00"
    assert dots["y"] == pytest.approx(readings.query("observer == 'unit-0022'")["value"], abs=0.01)


def test_times_are_in_the_fits_zone_and_not_the_readers(opened):
    page = opened(sensors() | {"timezone": "America/New_York"})
    expect(page.locator("h1")).to_contain_text("29 February 2024 to 1 March 2024")
    assert trace(page, "time-chart", -1)["x"][0] == "2024-02-29 19:00:00"


def test_ids_and_file_names_stay_text(opened):
    markup = "</script><i>a</i> &amp; %{x} <a href='#data'>b</a>"
    fit = sensors([f"{markup}{i}" for i in range(8)])
    fit["summary"]["read"]["sources"] = [markup]
    fit["summary"]["value"] = fit["observers"]["reason"] = markup
    page = opened(fit)
    for part in ("h1", "#data", "#chosen-name", "#chosen-reason", "#time-chart .ytitle"):
        expect(page.locator(part)).to_contain_text(markup)
    marker = page.locator("#map-chart .point").first
    marker.hover(force=True)
    expect(page.locator("#map-chart .hovertext")).to_contain_text(markup)
    name = page.locator("#map-chart .hovertext .line").first.text_content()
    marker.click(force=True)
    expect(page.locator("#chosen-name")).to_have_text(name)
    ring, dot = page.evaluate(
        "['#ring', '#map-chart .point'].map(s => document.querySelector(s).getBoundingClientRect())"
        ".map(box => [box.x + box.width / 2, box.y + box.height / 2])"
    )
    assert ring == pytest.approx(dot, abs=2)
    assert page.locator("main a, h1 i, td i, li i").count() == 0


def test_ratings_show_items_and_curves(opened):
    fit = ratings()
    page = opened(fit)
    expect(page.locator("#item-table td").first).to_have_text(fit["items"]["mean"].idxmax())
    assert page.locator("#item-chart .point").count() == 30
    assert page.locator("#curve-chart .js-line").count() == 12 + 1
    assert page.locator("#map").count() == 0


def test_a_moving_observer_shows_its_route_on_a_plane_without_a_map(opened):
    fit = sensors() | {"grid": None, "frames": None, "crs": None, "geographic": False}
    fit["readings"]["x"] += np.tile(np.linspace(0, 0.05, 24), 40)
    page = opened(fit)
    assert np.ptp(trace(page, "map-chart", -1)["x"]) == pytest.approx(0.05, abs=1e-4)
    expect(page.locator("#scale-bar")).to_contain_text("units")


@pytest.mark.parametrize("dropped", [["x", "y"], ["x", "y", "time"]])
def test_a_lone_unchecked_observer_without_a_place(opened, dropped):
    fit = sensors([("unit", "A")]) | {"grid": None, "frames": None, "crs": None}
    fit["readings"] = fit["readings"].drop(columns=dropped).assign(expected=np.nan)
    fit["observers"] = fit["observers"].assign(verdict="unchecked", bias=np.nan, gain=np.nan)
    fit["summary"]["intervals"] = None
    page = opened(fit)
    expect(page.locator("#findings")).to_contain_text("No observer could be checked")
    expect(page.locator("#chosen-name")).to_have_text("unit / A")
    assert page.locator("#time-chart .point").count() == (0 if "time" in dropped else 24)


def test_an_event_between_the_frames_opens_the_report_and_shows_on_the_map(opened):
    page = opened(eventful())
    answer = page.locator(".answers article").first
    expect(answer).to_be_in_viewport()
    for words in ("120 µg/m³", "Saturday 2 March at 06:00", "between 100 and 140", "6 sensors"):
        expect(answer).to_contain_text(words)
    answer.get_by_role("button").click()
    expect(page.locator("#time-label")).to_have_text("2024-03-02 06:00 UTC")
    expect(page.locator("#readout")).to_contain_text("120 µg/m³ (100 to 140)")
    expect(page.locator("#readout")).to_contain_text("48.0300° N, 11.0300° E")

    # The second peak is beyond the usual colours of its frame, and the key says so.
    page.click("#layers >> text=Estimate")
    page.fill("#time", "4")
    expect(page.locator("#colour-bar")).to_contain_text(re.compile(r"≥.*stop short.* to 80"))
    page.locator("#calendar button").first.click()
    expect(page.locator("#time-label")).to_have_text("2024-03-01 12:00 UTC")
    page.locator("#calendar button").nth(1).click()  # no other day's map stands in for it
    expect(page.locator("#day-readout")).to_contain_text(re.compile("^2 March 2024: .*no map of"))


def test_the_chart_of_the_period_drives_the_map_and_breaks_at_gaps(opened):
    page = opened(eventful())
    mean = trace(page, "timeline", 2)["y"]
    assert mean.index(None) == 36 and mean.count(None) == 1
    chart = page.locator("#timeline .nsewdrag")
    chart.scroll_into_view_if_needed()
    box = chart.bounding_box()
    first, last = page.evaluate("byId('timeline').layout.xaxis.range")
    start, end, wanted = np.array([first, last, "2024-03-01 10:00"], "datetime64[ms]")
    low, high = page.evaluate("byId('timeline').layout.yaxis.range")
    x = box["x"] + box["width"] * ((wanted - start) / (end - start))
    y = box["y"] + box["height"] * (high - mean[10]) / (high - low)
    page.mouse.move(x, y)
    expect(page.locator("#timeline .hovertext")).to_be_visible()
    page.mouse.click(x, y)
    expect(page.locator("#time-label")).to_have_text("2024-03-01 10:00 UTC")


def test_the_keyboard_reads_the_map_and_keeps_its_place_in_a_table(opened):
    page = opened(sensors(), color_scheme="dark")
    assert page.evaluate("byId('crowd-chart').layout.font.color") == "#e4eaf0"
    page.focus("#map-frame")
    values = []
    for key in ("ArrowUp", "ArrowUp", "ArrowRight", "ArrowRight", "ArrowRight"):
        page.keyboard.press(key)
        values.append(float(re.search(r"E\)\n([\d.]+)", page.inner_text("#readout"))[1]))
    assert values == sorted(values) and values[0] < values[-1]  # towards the peak
    name = page.locator("#observer-table td.name button").nth(3)
    name.press("Enter")
    expect(page.locator("#chosen-name")).to_have_text(name.inner_text())
    expect(name).to_be_focused()
    onward = page.locator("#observer-table >> text=Next")
    for _ in range(5):
        onward.press("Enter")
    expect(page.locator("#observer-table .pager")).to_contain_text("31\N{EN DASH}40 of 40")
    expect(onward).to_be_focused()


def test_on_a_phone_nothing_is_out_of_sight_or_over_the_map(opened):
    page = opened(eventful(), **PHONE)
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert page.locator(".scroll").evaluate_all("s => s.every(e => e.scrollWidth <= e.clientWidth)")
    field = page.locator("#backdrop").bounding_box()
    for control in page.locator("#map-view :is(button, select, input), #scale-bar").all():
        box = control.bounding_box()
        assert box["y"] + box["height"] <= field["y"] or box["y"] >= field["y"] + field["height"]


def test_a_printed_report_has_every_row_and_stays_within_a4(opened):
    fit = eventful()
    page = opened(fit, viewport={"width": 1500, "height": 800}, color_scheme="dark")
    sheets = list(pypdfium2.PdfDocument(page.pdf(prefer_css_page_size=True)))
    assert sheets[0].get_size() == pytest.approx((595, 842), abs=2)
    texts = [sheet.get_textpage().get_text_range() for sheet in sheets]
    assert "Highest moment" in texts[0]
    assert all(name in "".join(texts) for name in fit["observers"].index)
    listing = [text for text in texts if re.search(r"unit-\d+ +ok", text)]
    assert listing and all("Usefulness" in text for text in listing)  # headings repeat
    assert "reads high" in "".join(texts)  # at the right-hand end of a chart
    pictures = [sheet.render(scale=0.5).to_numpy()[..., :3] for sheet in sheets]
    assert all((picture[:, -12:] > 250).all() and picture.mean() > 180 for picture in pictures)
    coloured = [(np.ptp(picture, axis=2) > 40).mean() for picture in pictures]
    assert max(coloured[:2]) > 0.03  # the map
    expect(page.locator("#observer-table tbody tr")).to_have_count(10)


@pytest.fixture
def tile_server():
    """A server of red tiles on the loopback address, and the paths that it was asked for."""
    asked, tile = [], io.BytesIO()
    imsave(tile, np.full((256, 256, 3), (255, 0, 0), np.uint8), format="png")

    class Tiles(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_response(200)
            self.send_header("Content-Type", "image/png")
            self.end_headers()
            self.wfile.write(tile.getvalue())

    with ThreadingHTTPServer(("127.0.0.1", 0), Tiles) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/", asked
        server.shutdown()


def test_streets_load_only_on_request_and_lie_where_they_belong(opened, tile_server):
    address, asked = tile_server
    tiles = {"url": address + "{z}/{x}/{y}.png", "attribution": "<b>Our</b> survey"}
    page = opened(sensors() | {"tiles": tiles}, server=address)
    assert not asked
    page.click("#streets")
    expect(page.locator("#street-credit")).to_have_text("Streets: <b>Our</b> survey.")
    page.wait_for_function(
        "() => [...document.querySelectorAll('#backdrop img')].every(i => i.naturalWidth)"
    )
    # Web Mercator, by PROJ, says which tile a sensor is on, and where.
    marker = trace(page, "map-chart", 3)
    mercator = transform(marker["x"][:1], marker["y"][:1], "EPSG:4326", "EPSG:3857")
    zoom = int(asked[0].split("/")[1])
    x, y = 2**zoom * (0.5 + np.ravel(mercator) * (1, -1) / 40_075_016.686)
    tile = page.locator(f"#backdrop img[src$='/{zoom}/{int(x)}/{int(y)}.png']").bounding_box()
    dot = page.locator("#map-chart .point").first.bounding_box()
    for start, side, share in (("x", "width", x % 1), ("y", "height", y % 1)):
        assert tile[start] + share * tile[side] == pytest.approx(dot[start] + dot[side] / 2, abs=2)


def test_ratings_find_an_exact_id_first_and_show_grades(opened):
    fit = graded()
    page = opened(fit)
    page.fill("#item-table input", "clip-2")
    expect(page.locator("#item-table td").first).to_have_text("clip-2")
    chances = fit["grades"].loc["clip-2"]
    likeliest = f"{chances.idxmax()}{chances.max():.0%}"
    expect(page.locator("#item-table tbody tr").first).to_contain_text(likeliest)
    expect(page.locator("#confusion td")).to_have_text(["90%", "10%", "30%", "70%"])
    for word in ("harsh", "generous", "scattered"):
        expect(page.locator("#crowd-chart")).to_contain_text(word)


def test_an_anonymous_report_works_without_readings(opened):
    page = opened(eventful() | {"anonymous": True})
    assert page.locator("#observer, #observer-table, #visits, #faults").count() == 0
    assert page.locator("#map-chart .point").count() == 40
    page.locator("#peak-table td button").first.click()
    expect(page.locator("#readout")).not_to_contain_text("48.0300° N, 11.0300° E")


def test_the_readout_follows_the_view_and_so_do_back_and_reload(opened):
    page = opened(sensors())

    def value():
        return float(re.search(r"E\)\n([\d.]+)", page.inner_text("#readout"))[1])

    page.focus("#map-frame")
    page.keyboard.press("ArrowUp")
    overall = value()
    page.click("#layers >> text=Uncertainty")
    page.fill("#time", "8")
    assert value() == pytest.approx(overall + 7, abs=0.11)  # each hour adds one
    name = page.locator("#observer-table td.name button").nth(3)
    chosen = name.inner_text()
    name.click()
    page.reload()
    page.wait_for_selector("#status", state="hidden")
    expect(page.locator("#chosen-name")).to_have_text(chosen)
    expect(page.locator("#layers [aria-pressed=true]")).to_have_text("Uncertainty")
    assert value() == pytest.approx(overall + 7, abs=0.11)
    page.go_back()
    expect(page.locator("#chosen-name")).not_to_have_text(chosen)
    page.go_back()
    expect(page.locator("#time")).to_have_value("0")
    assert value() == overall


def test_each_answer_shows_its_own_map_stops_play_and_takes_the_keyboard_along(opened):
    page = opened(eventful())
    page.click("#play")
    page.click("[data-section=peaks]")
    expect(page.locator("#play")).to_have_text("Play")
    expect(page.locator("#map-frame")).to_be_focused()
    expect(page.locator("#time-label")).to_have_text("2024-03-02 06:00 UTC")
    page.locator("[data-section=map]").first.click()
    expect(page.locator("#time")).to_have_value("0")
    expect(page.locator("#map")).to_be_focused()
    expect(page.locator("#time-label")).not_to_contain_text("06:00")


def test_a_town_is_found_and_an_unknown_view_is_ignored(opened):
    page = opened(sensors())
    page.goto(page.url + "#layer=constructor&time=5&peak=99&x=a&observer=nobody")
    expect(page.locator("#colour-bar")).to_be_visible()
    town = page.locator("#towns option").first.get_attribute("value")
    page.fill("#town", town.upper())
    page.press("#town", "Enter")
    expect(page.locator("#readout")).to_contain_text(f"Near {town}")
