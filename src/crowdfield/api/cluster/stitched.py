"""One surface made of tiles, each of which is read from its file when it is first needed."""

import shutil
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from crowdfield.api.storage import archive
from crowdfield.arrays import Floats
from crowdfield.errors import InputError
from crowdfield.inference.calibration import Calibrated
from crowdfield.inference.rescaling import Rescaled
from crowdfield.inference.result import Result
from crowdfield.inference.tiling import Tiling
from crowdfield.observers.crowd.amplitude import Lively
from crowdfield.observers.crowd.events import Eventful
from crowdfield.outputs.files import atomic_folder
from crowdfield.solvers.base import Surface

READINGS = "readings"
_WRAPS: dict[type, str] = {Calibrated: "crowd", Rescaled: "surface"}
_TILES_HELD = 8
_ABRUPTNESS = 4  # of the change from tiles to the broad field, as a power of their variances


@dataclass(frozen=True)
class Stitched:
    """`broad` is the field at landmarks from all tiles. It answers where it knows more."""

    folder: str  # in a saved file, just its name: it lies beside that file
    tiling: Tiling
    broad: Surface

    def predict(self, points: Floats) -> tuple[Floats, Floats]:
        total = np.zeros((4, len(points)))
        for tile, rows, weight in self.tiling.weights(points):
            surface = _opened(tile_path(Path(self.folder), tile))
            mean, variance = surface.predict(points[rows])
            calm = _calm(surface, points[rows], variance)
            total[:, rows] += weight * np.array([weight > 0, mean, variance, calm])
        mean, variance, calm = total[1:] / total[0]
        far_mean, far_variance = self.broad.predict(points)
        say = 1 / (1 + (far_variance / calm) ** _ABRUPTNESS)
        return mean + say * (far_mean - mean), variance * (1 + say * (far_variance / calm - 1))

    def errors(self, points: Floats, count: int, rng: np.random.Generator) -> Floats:
        """Draws of different tiles are independent."""
        draws, variance = np.zeros((len(points), count)), self.predict(points)[1]
        for tile, rows, _ in self.tiling.weights(points):
            if len(rows := rows[self.tiling.owns(tile, points[rows])]):
                surface = _opened(tile_path(Path(self.folder), tile))
                stretch = np.sqrt(variance[rows] / surface.predict(points[rows])[1])
                draws[rows] = stretch[:, None] * surface.errors(points[rows], count, rng)
        return draws


def _calm(surface: Surface, points: Floats, variance: Floats) -> Floats:
    """The part of the variance that is for want of data, and not because much is going on."""
    if isinstance(surface, Eventful):
        variance, surface = variance - surface.events.predict(points)[1], surface.surface
    return variance / surface.at(points) if isinstance(surface, Lively) else variance


def tile_path(folder: Path, tile: int) -> Path:
    return folder / "tiles" / f"{tile:05}.crowdfield"


def folder_of(result: Result) -> Path | None:
    """Where a cluster's result keeps its tiles and readings."""
    surface = result.surface
    while (part := _WRAPS.get(type(surface))) is not None:
        surface = getattr(surface, part)
    return Path(surface.folder) if isinstance(surface, Stitched) else None


def beside(result: Result, parent: Path) -> Result:
    """The result, looking for its folder in `parent`."""

    def moved(surface: Any) -> Any:
        if isinstance(surface, Stitched):
            return replace(surface, folder=str(parent / Path(surface.folder).name))
        part = _WRAPS[type(surface)]
        return replace(surface, **{part: moved(getattr(surface, part))})

    return result if folder_of(result) is None else replace(result, surface=moved(result.surface))


def copy_beside(result: Result, parent: Path) -> None:
    if (folder := folder_of(result)) is not None and not (parent / folder.name).exists():
        with atomic_folder(parent) as staging:
            shutil.copytree(present(folder), staging / folder.name)


def present(folder: Path) -> Path:
    if not folder.is_dir():
        raise InputError(
            f"This fit was made on a cluster, and its folder {folder} is missing. Keep that folder "
            "beside the saved file."
        )
    return folder


@lru_cache(_TILES_HELD)
def _opened(path: Path) -> Surface:
    present(path.parent.parent)
    return archive.read(path, lambda surface: surface)
