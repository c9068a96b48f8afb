"""The report's page: its content, template and scripts."""

import re
from dataclasses import replace
from importlib.resources import files
from typing import Any

import pandas as pd

from crowdfield.export import colours, findings
from crowdfield.export.atomic import PathLike, atomic, known_suffix
from crowdfield.export.findings import VERDICTS, Summary, label
from crowdfield.export.report import answers, causes, table_view
from crowdfield.export.report.answers import Answer
from crowdfield.export.report.backdrop import tile_server
from crowdfield.export.report.contents import (
    CrowdTables,
    Limit,
    Overview,
    PageOptions,
    RatedItems,
    Timeline,
)
from crowdfield.export.report.payload import pack
from crowdfield.export.report.time_view import peak_content, timeline_content

_LONG_GAP = 0.25  # a gap longer than this share of the whole period is mentioned
_DAY = pd.Timedelta(days=1)
# What comes before the file's name in "/home/My files/a.csv, line 7".
_FOLDERS = re.compile(r"(?<!\S)[^\s/\\]*[/\\](?:[^,:/\\]*[/\\])*(?=[^,:/\\]*\.\w+, )")
_SCRIPTS = (
    *("common.js", "view.js", "charts.js", "table.js", "places.js", "colours.js", "backdrop.js"),
    *("field.js", "map.js", "timeline.js", "street.js", "causes.js", "observer.js", "crowd.js"),
    *("items.js", "main.js"),
)


def write_report(
    path: PathLike,
    crowd: CrowdTables,
    overview: Overview,
    rated: RatedItems | None,
    options: PageOptions,
) -> None:
    """Write the report on one output of a fit, as an HTML file that needs no network."""
    known_suffix(path, (".html", ".htm"), "a report")
    readings, references = crowd.readings, crowd.references
    grid, frames, timeline, peaks = (
        overview.grid,
        overview.frames,
        overview.timeline,
        overview.peaks,
    )
    anonymous = options.anonymous
    timezone = crowd.roles.timezone
    summary = _without_folders(crowd.summary)
    placed = {"x", "y"} <= set(readings.columns)
    noun = "rater" if "item" in readings else "sensor" if placed else "observer"
    unit = summary.get("unit") or ""
    limit = Limit.of(grid)
    thinned: list[str] = []  # a sentence for each thing that the page leaves out

    ranked = findings.worst_first(crowd.observers)
    ids = ranked.index[: table_view.MOST_ROWS]
    if len(ids) < len(ranked) and not anonymous:
        thinned.append(f"Only the worst {len(ids):,} of {len(ranked):,} {noun}s are listed.")
    if anonymous:
        from crowdfield.export.report.privacy import public

        summary = public(summary)
    rows = table_view.readings_by_observer(readings, ids)
    content: dict[str, Any] = {
        "noun": noun,
        "kind": "classes" if crowd.roles.nominal else "pairs" if crowd.roles.second else "values",
        "value": findings.quantity(summary),
        "unit": unit,
        "limit": limit and {"value": limit.value, "text": limit.text, "every": limit.every},
        "marks": colours.VERDICT_MARKS,
        "spoken": {verdict: findings.in_words(verdict) for verdict in VERDICTS},
    }
    opening: list[Answer | None] = []  # the answers at the top of the page
    track: dict[str, Any] = {}  # further columns of the readings
    if options.change is not None:
        content["change"] = causes.change_content(options.change)
        opening.append(causes.change_answer(options.change, unit))
    if options.wind is not None:
        content["wind"] = causes.wind_content(options.wind, crowd.decibels)
    if rated is not None and rated.board is not None:
        content["board"] = table_view.board_table(rated.board)
        opening.append(answers.leader(rated.board, unit))
    if rated is not None and len(rated.items):
        items = rated.items.sort_values("mean", ascending=False, kind="stable")
        content["items"] = table_view.item_table(items, rated.grades)
        opening += answers.ends_of_ranking(rated.items, unit)
        track = table_view.what_was_rated(readings, items.index)
    if rated is not None and rated.grades is not None:
        content["grades"] = list(map(label, rated.grades.columns))
    if timeline is not None:
        content["timeline"] = timeline_content(timeline)

    view = None
    if placed:
        from crowdfield.export.report.map_view import MapView, bands
        from crowdfield.queries.geometry.geography import LON_LAT

        crs = crowd.roles.crs or (LON_LAT if crowd.roles.geographic else "")
        view = MapView(readings, frames if grid is None else grid, crs, anonymous, thinned)
        content["map"] = view.ground(options.outline, options.background) | {
            "places": view.places(rows, noun),
            "references": None if references is None else view.references(references),
            "main": None if grid is None else view.layers(grid),
            "frames": frames and view.layers(frames) | {"complete": overview.complete},
            "periods": overview.periods and view.periods(overview.periods),
        }
        server = tile_server(options.tiles)  # a bad name is refused even if no tiles will be shown
        content["map"]["tiles"] = server if content["map"]["degrees"] and not anonymous else None
        if crowd.unconfirmed is not None and not anonymous:
            doubts = crowd.unconfirmed.head(table_view.MOST_ROWS)
            content["unconfirmed"] = table_view.doubt_table(doubts) | view.doubts(doubts)
        if limit is not None:
            content["bands"] = bands(limit, [each for each in (grid, frames) if each is not None])
    if peaks is not None and len(peaks.table):
        places, drawn = view.peaks(peaks) if view else ("", {})
        peaks = replace(peaks, table=peaks.table.assign(place=places))
        content["peaks"] = peak_content(peaks.table) | drawn
        content["step"] = peaks.step and answers.span(peaks.step)
        if view is not None and len(doubted := peaks.unconfirmed) and not anonymous:
            x, y = view.grid.locate(doubted["x"], doubted["y"], crs or "")
            place = view.describe(x[0], y[0])
            opening.append(answers.unconfirmed(doubted, place, unit, noun))
        opening.append(answers.highest_moment(peaks, unit, limit, noun))
    if view is not None and grid is not None:
        measured = grid if overview.measured is None else overview.measured
        opening.append(answers.highest_on_map(grid, measured, view.describe, unit))
        if limit is not None:
            opening.append(
                answers.over_limit(grid, limit, overview.count, timeline, peaks, view.describe)
            )
    if anonymous:
        found = [findings.verdict_finding(ranked["verdict"], noun)]
    else:
        opening.append(answers.to_visit(ranked, noun))
        found = findings.findings(summary, ranked, noun)
        track |= view.track(rows) if view else {}
        content |= _about_observers(crowd, ranked.head(len(ids)), rated, noun, thinned)
        verdicts = ranked["verdict"].head(len(ids))
        content["readings"] = table_view.reading_series(readings, rows, verdicts, track, thinned)
    times = _times_shown(readings, timeline)

    _write_page(
        path,
        content,
        summary=summary,
        title=_title(summary, noun, content["kind"]),
        answers=list(filter(None, opening)),
        findings=found,
        verdicts=_verdict_rows(crowd.observers["verdict"], content["kind"]),
        thinned=thinned,
        anonymous=anonymous,
        credit=options.credit,
        timezone=timezone,
        period=_period(times, timezone) if len(times) else "",
        partial=0 < len(times) < len(readings),
        coast=placed and options.outline is None and bool(content["map"]["lines"]["x"]),
    )


def _about_observers(
    crowd: CrowdTables,
    listed: pd.DataFrame,
    rated: RatedItems | None,
    noun: str,
    thinned: list[str],
) -> dict[str, Any]:
    """The parts of the page that describe single observers. An anonymous report has none."""
    ids = listed.index
    content: dict[str, Any] = {"observers": table_view.observer_table(listed, noun)}
    if "family" in listed:
        content["families"] = findings.families(crowd.observers)
    if len(crowd.faults):
        content["faults"] = table_view.fault_table(crowd.faults, ids, thinned)
    if rated is not None and rated.confusion is not None:
        content["confusion"] = [rated.confusion(name).to_numpy().round(2).tolist() for name in ids]
    if crowd.curves is not None and len(crowd.curves):
        content["curves"] = table_view.curve_series(crowd.curves, ids, thinned)
    return content


def _times_shown(readings: pd.DataFrame, timeline: Timeline | None) -> pd.Series:
    """The times of the readings in the period that the page is about."""
    times = readings.get("time", pd.Series())
    if timeline is None:
        return times
    series = timeline.series
    return times[(series.index[0] <= times) & (times < series["until"].iloc[-1])]


def _without_folders(summary: Summary) -> Summary:
    """The summary with files' names but not their folders, since a report is shared."""
    keys = ("notes", "warnings")
    return {**summary, **{k: [_FOLDERS.sub("", text) for text in summary.get(k, [])] for k in keys}}


def _title(summary: Summary, noun: str, kind: str) -> str:
    """The user's title, or the column's name if that says anything."""
    title = str(summary.get("title", summary["value"]))
    if kind == "pairs" and title == summary["value"]:
        return "Comparisons and their judges"
    if title.lower() != "value":
        return title
    return "Ratings and raters" if noun == "rater" else f"Readings and {noun}s"


def _period(times: pd.Series, timezone: str) -> str:
    """The first and last day, and the number of days with readings if the record has a long gap."""
    moments = pd.to_datetime(times.drop_duplicates(), utc=True).dt.tz_convert(timezone)
    days = moments.dt.tz_localize(None).dt.normalize().drop_duplicates().sort_values()
    ends = (f"{day.day} {day.month_name()} {day.year}" for day in (days.min(), days.max()))
    period = " to ".join(dict.fromkeys(ends))
    if len(days) > 2 and days.diff().max() > _LONG_GAP * (days.max() - days.min()) + _DAY:
        period += f", with readings on only {len(days):,} days"
    return period


def _verdict_rows(verdicts: pd.Series, kind: str) -> list[dict[str, Any]]:
    biased = {"pairs": "favours one side", "classes": "favours one class"}
    meanings = VERDICTS | {"biased": biased.get(kind, VERDICTS["biased"])}
    counts = verdicts.astype(str).value_counts()
    return [
        {"name": name, "count": count, "meaning": meanings.get(name, "")}
        for name, count in counts.items()
    ]


def _write_page(path: PathLike, content: dict[str, Any], **context: Any) -> None:
    import jinja2
    from plotly.offline import get_plotlyjs

    def asset(name: str) -> str:
        return (files(__package__) / "assets" / name).read_text(encoding="utf-8")

    templates = jinja2.Environment(autoescape=True, lstrip_blocks=True)
    templates.filters |= {"percent": findings.percent, "thousands": "{:,}".format}
    page = templates.from_string(asset("report.html")).render(
        **context,
        content=content,
        interval_finding=findings.interval_finding(context["summary"]),
        style=asset("report.css"),
        packed=pack(content),
        plotly=get_plotlyjs(),
        scripts=[asset(name) for name in _SCRIPTS],
    )
    with atomic(path) as scratch:
        scratch.write_text(page, encoding="utf-8", errors="replace")
