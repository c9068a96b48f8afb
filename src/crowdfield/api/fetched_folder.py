"""A folder that `fetch` made, as the input of a fit."""

from os import PathLike
from pathlib import Path
from typing import Any

from crowdfield.errors import InputError
from crowdfield.sources.plan import MONITORS, PLAN, SENSORS, STATIONS, Plan


def fetched_folder(data: Any) -> Path | None:
    only = data[0] if isinstance(data, list | tuple) and len(data) == 1 else data
    if isinstance(only, str | PathLike) and (Path(only).expanduser() / PLAN).is_file():
        return Path(only).expanduser()
    return None


def with_downloads(keywords: dict[str, Any]) -> dict[str, Any]:
    """The arguments of `fit`. If `data` is such a folder, it supplies those that were left out."""
    folder = fetched_folder(keywords["data"])
    if folder is None:
        return keywords
    from crowdfield.sources.services import QUANTITIES

    plan = Plan.open(folder)
    known = downloads(folder) | {
        "value": plan.quantity,
        "timezone": plan.timezone,
        "title": f"{QUANTITIES[plan.quantity]} in {plan.title}",
    }
    if not known["data"]:
        raise InputError(f"{folder} has no readings yet. Fetch a wider area, or try later.")
    given = keywords | {"data": None}
    return keywords | {name: each for name, each in known.items() if given.get(name) is None}


def downloads(folder: Path) -> dict[str, Any]:
    """`data`, `reference` and `stations`. Where there are only monitors, they are the crowd."""
    sensors, monitors = _replies(folder / SENSORS), _replies(folder / MONITORS)
    return {
        "data": sensors or monitors,
        "reference": monitors if sensors and monitors else None,
        "stations": folder / STATIONS if (folder / STATIONS).exists() else None,
    }


def credit(folder: Path) -> str:
    return "; ".join(Plan.open(folder).credits.values())


def _replies(folder: Path) -> list[Path]:
    """Its files, without the hidden ones that a killed run may have left."""
    files = (each for each in sorted(folder.rglob("*")) if each.is_file())
    return [
        each
        for each in files
        if not each.name.startswith(".") and not each.parent.name.startswith(".")
    ]
