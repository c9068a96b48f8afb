"""The questions that the app answers live. Each gives a sentence, and its command."""

import math
from typing import Any

import shapely

from crowdfield import InputError
from crowdfield.app.commands import command
from crowdfield.app.projects import Project

_PLACE = "place.geojson"  # stands in a command for the place that was chosen on the map


def value(project: Project, place: list[float] | None = None, time: str = "") -> dict[str, str]:
    if place is None:
        raise InputError("Choose a place on the map first.")
    when = {"time": time} if time else {}
    table = project.saved.ask("average", areas=_named(place), **when)
    units = {name: own.get("unit") or "" for name, own in summaries(project).items()}
    rows = zip(units.items(), table.to_dict("records"), strict=True)
    said = [f"{name} was {_estimate(row, unit)}" for (name, unit), row in rows]
    start = f"At {time.replace('T', ' ')}" if time else "On average"
    far = " This is far from every reading." * bool(table["support"].min() < 0.1)
    return {
        "answer": f"{start} at this place, {'; '.join(said)}.{far}",
        "command": command("average", project.results, _PLACE, **when),
    }


def change(
    project: Project, before: str, after: str, place: list[float] | None = None, rest: bool = False
) -> dict[str, str]:
    keywords = {"before": before, "after": after} | ({"control": "rest"} if rest else {})
    table = project.saved.ask("change", places=place and _named(place), **keywords)
    where = [_PLACE] if place else []
    return {
        "answer": table.attrs["sentence"],
        "command": command("change", project.results, *where, **keywords),
    }


def compare(project: Project, a: str, b: str, by: str = "", paired: str = "") -> dict[str, str]:
    keywords = {name: column for name, column in (("by", by), ("paired", paired)) if column}
    table = project.saved.ask("compare", a=a, b=b, **keywords)
    said = [
        f"In {name}, {a} less {b} is {_estimate(row)}. The chance that {a} is higher is "
        f"{_chance(row['p_above'])}."
        for name, row in table.to_dict("index").items()
    ]
    return {
        "answer": " ".join(said),
        "command": command("compare", project.results, a, b, **keywords),
    }


QUESTIONS = {each.__name__: each for each in (value, change, compare)}


def summaries(project: Project) -> dict[str, dict[str, Any]]:
    """Each output's."""
    summary = project.summary
    return summary.get("outputs") or {summary.get("value", ""): summary}


def _named(place: list[float]) -> dict[str, Any]:
    return {"this place": shapely.Point(place)}


def _estimate(row: dict[Any, float], unit: str = "") -> str:
    """To three figures as in the report, or to more if the interval is narrow."""

    def figure(number: float) -> str:
        size = min(abs(number), 10 * (row["upper"] - row["lower"])) or 1
        return f"{number:,.{max(0, 2 - math.floor(math.log10(size)))}f}"

    mean, lower, upper = (figure(row[name]) for name in ("mean", "lower", "upper"))
    return f"{mean} {unit}".rstrip() + f", very likely between {lower} and {upper}"


def _chance(chance: float) -> str:
    return "over 99%" if chance > 0.99 else "under 1%" if chance < 0.01 else f"{chance:.0%}"
