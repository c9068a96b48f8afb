"""`fetch` and `refresh`: from a town's name to a page that is kept up to date."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from crowdfield.api.fetched_folder import credit, downloads
from crowdfield.api.folder import Folder
from crowdfield.api.folder_files import folder_lock
from crowdfield.errors import InputError
from crowdfield.inference.output import whole_number
from crowdfield.progress import Progress, stages
from crowdfield.sources.client import ServiceError
from crowdfield.sources.plan import PLAN, STATIONS, Plan, locate, write
from crowdfield.sources.services import QUANTITIES, SERVICES
from crowdfield.tables.columns import as_list
from crowdfield.tables.messages import count, listing, quote
from crowdfield.tables.own_results import MODEL

RESULTS, PUBLIC = "results", "public.html"


@dataclass(frozen=True)
class Fetched:
    folder: Path
    place: str
    files: dict[str, int]  # the number of new files from each source
    problems: dict[str, str]  # a sentence for each source that stopped early
    pages: list[Path] = field(default_factory=list)

    def __str__(self) -> str:
        got = ", ".join(
            f"{count(n, 'new file')} from {name}" for name, n in self.files.items() if n
        )
        lines = [f"{self.place}: {got or 'nothing new'}.", *self.problems.values()]
        return "\n".join([*lines, *(f"Wrote {page}" for page in self.pages)])


def fetch(
    place: str | Sequence[float],
    folder: str | PathLike[str],
    *,
    since: Any,
    until: Any = None,
    quantity: str = "pm25",
    radius: float = 10.0,
    sources: str | Sequence[str] | None = None,
    points: int = 0,
    progress: Progress = False,
) -> Fetched:
    """Download a place's readings and weather. Run again, it goes on where it stopped.

    Args:
        place: A town, such as "Bern" or "Bern, CH"; or west, south, east and north in degrees.
        since, until: Dates in UTC, without the last. By default, all whole days until now.
        quantity: "pm25", "pm10", "no2", "o3" or "temperature".
        radius: How far the area reaches from a town, in kilometres.
        sources: Any of "sensor.community", "openaq", "purpleair" and "open-meteo". By default all,
            but PurpleAir only if there is a key. Keys are read from the environment variables
            OPENAQ_API_KEY and PURPLEAIR_API_KEY.
        points: How many of PurpleAir's points one run may spend.
    """
    usual = [name for name in SERVICES if name != "purpleair" or "PURPLEAIR_API_KEY" in os.environ]
    chosen = as_list(sources) or usual
    if unknown := set(chosen) - set(SERVICES):
        raise InputError(
            f"There is no source {listing(sorted(unknown))}. Name {', '.join(SERVICES)}."
        )
    if quantity not in QUANTITIES:
        raise InputError(f"quantity must be one of {', '.join(QUANTITIES)}, not {quote(quantity)}.")
    dates = _date("since", since), None if until is None else _date("until", until)
    plan = Plan(*locate(place, radius), quantity, *dates, chosen, whole_number("points", points, 0))
    if pd.Timestamp(plan.since) >= plan.end:
        raise InputError(f"No whole day lies in that period. Begin before {plan.end:%Y-%m-%d}.")
    path = Path(folder).expanduser()
    with folder_lock(path):
        if (path / PLAN).exists():
            earlier = Plan.open(path)
            if (earlier.box, earlier.quantity, earlier.since) != (plan.box, quantity, plan.since):
                raise InputError(
                    f"{folder} holds {earlier.quantity} in {earlier.title} since {earlier.since}. "
                    "For another area, quantity or start, choose another folder."
                )
            plan = replace(earlier, until=plan.until, sources=chosen, points=plan.points)
        elif any(not each.name.startswith(".") for each in path.iterdir()):
            raise InputError(f"{folder} holds other files. Choose a new or an empty folder.")
        return _download(plan, path, progress)


def refresh(folder: str | PathLike[str], *, progress: Progress = False) -> Fetched:
    """Fetch what is new for a folder that `fetch` made, fit it, and write its pages."""
    path = Path(folder).expanduser()
    Plan.open(path)  # before the lock makes a folder
    with folder_lock(path):
        plan = Plan.open(path)
        fetched = _download(plan, path, progress)
        given = downloads(path)
        readings = given.pop("data")
        if not readings:
            raise InputError(
                f"{fetched}\nThere are no readings to fit yet. Try a wider area, or later."
            )
        newest = max(each.stat().st_mtime_ns for each in readings + (given["reference"] or []))
        if (path / PUBLIC).exists() and (path / PUBLIC).stat().st_mtime_ns > newest:
            return fetched
        results = Folder(path / RESULTS)
        if (path / RESULTS / MODEL).exists():  # a row that was sent before counts once
            results.update(readings, options={"credit": credit(path)}, progress=progress, **given)
        else:
            results.fit(path, progress=progress)
        results.report(path / PUBLIC, anonymous=True)
    return replace(fetched, pages=[path / RESULTS / "report.html", path / PUBLIC])


def _download(plan: Plan, folder: Path, progress: Progress) -> Fetched:
    """A source that fails does not stop the others."""
    files = dict.fromkeys(plan.sources, 0)
    problems = {}
    plan.save(folder)
    with stages(progress) as say:
        for name in plan.sources:
            say(f"Fetching from {name} for {plan.title}")
            try:
                for within, content in SERVICES[name](plan, folder, say):
                    write(folder / within, content)
                    plan.save(folder)
                    files[name] += 1
            except ServiceError as error:
                problems[name] = f"{name} {error}. A later run goes on from there."
            except (KeyError, TypeError, ValueError, AttributeError):
                problems[name] = f"{name} gave a reply of an unknown form. Try later, or upgrade."
            finally:
                plan.save(folder)
    places = [
        (sensor, facts["lon"], facts["lat"])
        for known in plan.known.values()
        for sensor, facts in known.items()
        if "lon" in facts
    ]
    if places:  # of the sensors whose replies do not say where they are
        table = pd.DataFrame(places, columns=["observer", "lon", "lat"])
        write(folder / STATIONS, table.to_csv(index=False).encode())
    return Fetched(folder, plan.title, files, problems)


def _date(name: str, given: Any) -> str:
    try:
        return f"{pd.to_datetime(str(given), format='ISO8601'):%Y-%m-%d}"
    except ValueError:
        raise InputError(f"{name} must be a date such as 2025-01-06, not {quote(given)}.") from None
