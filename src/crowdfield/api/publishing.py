"""A fit as a folder of files."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from crowdfield.api.fitted import MODEL_FILE, Fit
from crowdfield.api.progress import Progress, announce, stages
from crowdfield.errors import InputError
from crowdfield.outputs.files import PathLike, atomic_folder
from crowdfield.outputs.tables import write_json, write_table

_SUMMARY = "summary.json"
_OPTIONAL = re.compile(r"(map|items|report)(-[\w-]*)?\.(tif|csv|html)")


@dataclass(frozen=True)
class Folder:
    """Where a fit's files are written, before they all move into place."""

    path: Path

    def write(
        self,
        fit: Fit,
        *,
        outline: Any = None,
        anonymous: bool = False,
        progress: Progress = False,
        **mapping: Any,
    ) -> dict[str, Any]:
        """Write every file, and return the summary with their names. `mapping` is for `map`."""
        with stages(progress) as stage:
            stage("Writing the model and the tables")
            fit.save(self.path / MODEL_FILE)
            for name in ("observers", "faults", "readings"):
                write_table(getattr(fit, name), self.path / f"{name}.csv")
            if fit._outputs[0].roles.item is not None:
                write_table(fit.items, self.path / "items.csv")
            skipped = []
            for number, name in enumerate(fit.outputs):
                ending = "" if len(fit.outputs) == 1 else f"-{number + 1}-{_plain(name)}"
                grid, roles = None, fit._outputs[number].roles
                if roles.place is not None:
                    stage(f"Mapping {name}")
                    try:
                        grid = self._map(fit[name], f"map{ending}.tif", mapping)
                    except InputError as error:
                        skipped.append(f"The map of {name} was skipped. {error}")
                stage(f"Writing the report on {name}")
                path = self.path / f"report{ending}.html"
                fit[name].report(path, map=grid, outline=outline, anonymous=anonymous)
        announce(skipped, progress)
        files = sorted([_SUMMARY, *(file.name for file in self.path.iterdir())])
        summary = fit.summary | {"files": files, "skipped": skipped}
        write_json(summary, self.path / _SUMMARY)
        return summary

    def _map(self, fit: Fit, name: str, mapping: dict[str, Any]) -> Any:
        from crowdfield.outputs.rasters import write_map

        grid = fit.map(**mapping)
        write_map(grid, self.path / name)
        return grid


@contextmanager
def results_folder(folder: PathLike) -> Iterator[Folder]:
    """Enter before fitting. Afterwards, what an earlier fit wrote and this one did not is gone."""
    folder = Path(folder).expanduser()
    earlier = _listed(folder)
    with atomic_folder(folder) as staging:
        yield Folder(staging)
    for name in earlier - _listed(folder):
        with suppress(OSError):
            (folder / name).unlink()


def _listed(folder: Path) -> set[str]:
    """The files that the folder's summary calls its own, of those that only some fits have."""
    try:
        names = json.loads((folder / _SUMMARY).read_bytes())["files"]
        return set(filter(_OPTIONAL.fullmatch, names))
    except (OSError, ValueError, LookupError, TypeError):
        return set()


def _plain(name: str) -> str:
    return re.sub(r"[^\w-]+", "_", name)[:60]
