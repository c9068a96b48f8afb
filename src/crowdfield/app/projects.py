"""Projects are ordinary folders: the files that were given, the choices made, and the results."""

import json
import re
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any

import crowdfield
from crowdfield import InputError

MODEL = "model.crowdfield"
PLAN = "fetch.json"  # marks a folder that `fetch` made
CHOICES = ".choices.json"  # hidden, since `fetch` begins only in an empty folder
PUBLIC = "public.html"
# The subfolders for each kind of file. The last two wait there until an update has taken them in.
KINDS = ("readings", "reference", "stations", "items", "new-readings", "new-reference")
_LONGEST_NAME = 60


class Missing(LookupError):
    """No such project or file."""


@dataclass(frozen=True)
class Project:
    name: str
    folder: Path

    @property
    def results(self) -> Path:
        return self.folder if (self.folder / MODEL).exists() else self.folder / "results"

    @property
    def fitted(self) -> bool:
        return (self.results / MODEL).exists()

    @property
    def fetched(self) -> bool:
        return (self.folder / PLAN).exists()

    @property
    def choices(self) -> dict[str, Any]:
        """The keywords of `fit` that the user has set."""
        return _json_in(self.folder / CHOICES)

    @property
    def summary(self) -> dict[str, Any]:
        return _json_in(self.results / "summary.json")

    @cached_property
    def saved(self) -> "crowdfield.Folder":
        """It keeps the fit in memory between questions."""
        return crowdfield.Folder(self.results)

    def choose(self, choices: dict[str, Any]) -> None:
        draft = self.folder / f"{CHOICES}.draft"
        draft.write_text(json.dumps(choices, indent=1), encoding="utf-8")
        draft.replace(self.folder / CHOICES)

    def files(self, kind: str) -> list[Path]:
        found = sorted(self.place_of(kind).glob("[!.]*"))
        return [each for each in found if each.is_file() and not each.is_symlink()]

    def place_of(self, kind: str) -> Path:
        if kind not in KINDS or (self.folder / kind).is_symlink():
            raise Missing(kind)
        return self.folder / kind

    def keep(self, file: Path, kind: str, name: str) -> None:
        """Move a file in. Weekly exports often share a name, so none replaces another."""
        self.place_of(kind).mkdir(exist_ok=True)
        file.rename(unused(self.place_of(kind), name))

    def inputs(self) -> dict[str, Any]:
        """The arguments of `fit`."""
        given = {"data": list(map(str, self.files("readings"))), **self.choices}
        if reference := self.files("reference"):
            given["reference"] = list(map(str, reference))
        for kind in ("stations", "items"):
            if files := self.files(kind):
                given[kind] = str(files[0])
        return given

    def downloads(self) -> dict[str, Path]:
        """By name: the results that the summary lists, and the public page."""
        listed = [self.results / Path(name).name for name in self.summary.get("files", [])]
        found = [*listed, self.folder / PUBLIC, *(self.folder / "exports").glob("[!.]*")]
        inside = self.folder.resolve()
        return {f.name: f for f in found if f.is_file() and f.resolve().is_relative_to(inside)}


class Workspace:
    """A folder of projects. It may be a project itself."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._known: dict[str, Project] = {}

    @classmethod
    def open(cls, folder: Path) -> "Workspace":
        folder = folder.expanduser().resolve()
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"{folder} cannot be made: {error.strerror}. Name another.") from None
        return cls(folder)

    def projects(self) -> dict[str, Project]:
        """The latest first."""
        folders = [each for each in self.folder.glob("[!.]*") if not each.is_symlink()]
        if (self.folder / CHOICES).exists() or (self.folder / PLAN).exists():
            folders = [each for each in folders if each.name != "results"]
        marked = [
            each
            for each in (*folders, self.folder)
            if any((each / mark).is_file() for mark in (MODEL, PLAN, CHOICES))
        ]
        found = {}
        for each in sorted(marked, key=lambda each: -each.stat().st_mtime):
            name = f".{each.name}" if each == self.folder else each.name
            found[name] = self._known.setdefault(name, Project(name, each))
        return found

    def __getitem__(self, name: str) -> Project:
        if (project := self.projects().get(name)) is None:
            raise Missing(name)
        return project

    def create(self, name: str) -> Project:
        folder = unused(self.folder, re.sub(r"[^\w]+", "-", name).strip("-") or "project")
        folder.mkdir()
        Project(folder.name, folder).choose({})
        return self[folder.name]


def unused(folder: Path, name: str) -> Path:
    """A path in the folder that is like `name`, and that nothing has yet."""
    plain = re.sub(r'[\x00-\x1f<>:"/\\|?*]', "_", name).lstrip(". ") or "file"
    stem, dot, suffixes = plain.partition(".")
    stem, suffixes = stem[:_LONGEST_NAME], suffixes[-_LONGEST_NAME:]
    tries = (folder / f"{stem}{f'-{k}' * (k > 1)}{dot}{suffixes}" for k in count(1))
    return next(each for each in tries if not (each.exists() or each.is_symlink()))


def _json_in(path: Path) -> dict[str, Any]:
    try:
        found = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return {}
    return found if isinstance(found, dict) else {}
