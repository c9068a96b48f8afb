"""The crowd model's local steps, on the tiles of a partition."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from crowdfield.arrays import Floats, Ints, spaced
from crowdfield.distributed.executor import Answer
from crowdfield.distributed.partition import Partition
from crowdfield.gp.candidates import Candidates
from crowdfield.gp.covariance import Kernel
from crowdfield.gp.field import PlainField
from crowdfield.gp.parts.tiled import Tiled
from crowdfield.gp.posterior import Nugget, Posterior
from crowdfield.gp.rows import LeaveOut, Rows
from crowdfield.observers.crowd.episodes import joined
from crowdfield.observers.crowd.tile import Arguments, Tile
from crowdfield.observers.interface import Coverage, FieldFit, Observations
from crowdfield.progress import Announce
from crowdfield.storage.cluster_folder import tile_path
from crowdfield.storage.predictor import TileFiles, write_tile

_LANDMARKS = 4000  # points at which the tiles' posteriors inform one broad field
_BROAD_NUGGET = 4.0  # times the tiles' median variance at the landmarks


class Concluded(NamedTuple):
    """What a tile's file holds after the last step."""

    data: Observations
    fit: FieldFit  # without its posterior, which has a file of its own


class _Digest(NamedTuple):
    """As much of a `FieldFit` as one process can hold for all tiles."""

    kernel: Kernel
    sampled: pd.DataFrame  # the estimates of the tile's readings that are in the sample
    faults: pd.DataFrame
    surprises: pd.DataFrame | None
    coverage: Coverage
    landmarks: tuple[Floats, Floats]  # the mean and variance at those in the tile's core
    steps: Floats


class RemoteTiles:
    """`Tiles` that workers hold. `conclude` writes their posteriors into `folder`."""

    steps: Floats  # the time coordinates of all steps, once concluded

    def __init__(
        self, partition: Partition, sample: Observations, folder: Path, progress: Announce
    ) -> None:
        self.members = partition.members
        self._partition = partition
        self._sample = sample
        self._folder = folder
        self._progress = progress

    def update(
        self, step: Callable[..., tuple[Tile, Answer]], arguments: Arguments
    ) -> list[Answer]:
        return self._partition.rewrite(step, arguments)

    def query(self, step: Callable[..., Answer], arguments: Arguments) -> list[Answer]:
        return self._partition.read(_query, [(step, given) for given in arguments])

    def conclude(self, step: Callable[..., FieldFit], arguments: Arguments) -> FieldFit:
        """The joined fit, whose readings are those of the sample."""
        self._progress("Writing the tiles")
        sample = self._sample
        tiling = self._partition.tiling
        points = sample.points[spaced(len(sample.points), _LANDMARKS)]
        landmarks = [points[tiling.owns(tile, points)] for tile in range(len(tiling))]
        of_tiles = [
            (step, given, sample.row, landmarks[tile], tile_path(self._folder, tile))
            for tile, given in enumerate(arguments)
        ]
        digests = self._partition.rewrite(_conclude, of_tiles)
        self.steps = np.unique(np.concatenate([each.steps for each in digests]))

        kernel = digests[0].kernel
        mean, variance = np.concatenate([each.landmarks for each in digests], axis=1)
        broad = _broad_field(kernel, np.vstack(landmarks), mean, variance)
        tiled = Tiled(tiling, TileFiles(self._folder, len(tiling)), broad)
        sampled = pd.concat(each.sampled for each in digests).reindex(sample.row)
        *loo, corrected, weight, own, witnessed = sampled.to_numpy().T
        clock = sample.space.clock
        faults = joined(pd.concat(each.faults for each in digests), clock.step if clock else 0.0)
        surprises = [
            found.assign(observer=sample.ids[found["observer"].to_numpy(int)])
            for each in digests
            if (found := each.surprises) is not None
        ]
        return FieldFit(
            posterior=Posterior({"tiles": tiled}),
            kernel=kernel,
            method=f"{len(tiling):,} tiles",
            loo=LeaveOut(*loo),
            corrected=corrected,
            weight=weight,
            variance=own,
            witnessed=witnessed == 1,
            surprises=pd.concat(surprises, ignore_index=True) if surprises else None,
            episodes=faults.assign(observer=sample.ids[faults["observer"].to_numpy(int)]),
            coverage=Coverage(*np.sum([each.coverage for each in digests], axis=0).tolist()),
        )


def _query(tile: Tile, step: Callable[..., Answer], arguments: tuple[Any, ...]) -> Answer:
    return step(tile.state, *arguments)


def _conclude(
    tile: Tile,
    step: Callable[..., FieldFit],
    arguments: tuple[Any, ...],
    sample: Ints,
    landmarks: Floats,
    path: Path,
) -> tuple[Concluded, _Digest]:
    data = tile.state.data
    fit = step(tile, *arguments)
    write_tile(fit.posterior, path)
    loo = fit.loo
    witnessed = np.zeros(len(loo.mean)) if fit.witnessed is None else fit.witnessed
    estimates = np.column_stack(
        [loo.mean, loo.variance, loo.shared, fit.corrected, fit.weight, fit.variance, witnessed]
    )
    wanted = tile.state.counted(np.isin(data.row, sample))
    return Concluded(data, replace(fit, posterior=Posterior({}))), _Digest(
        kernel=fit.kernel,
        sampled=pd.DataFrame(estimates[wanted], data.row[wanted]),
        faults=fit.episodes,
        surprises=fit.surprises,
        coverage=fit.coverage,
        landmarks=fit.posterior.predict(landmarks) if len(landmarks) else (np.zeros(0),) * 2,
        steps=np.unique(data.points[:, data.space.time]),
    )


def _broad_field(kernel: Kernel, landmarks: Floats, mean: Floats, variance: Floats) -> Posterior:
    """The field given the tiles' posteriors at the landmarks, for where a tile has no readings."""
    sites = np.arange(len(mean))
    field = PlainField.create(landmarks, sites, Candidates(kernel))
    posterior = field.condition(Rows(mean, np.ones(len(mean)), variance, sites)).posterior
    # The landmarks' errors are shared, so no number of them may outvote a tile with data.
    return posterior.plus("nugget", Nugget(_BROAD_NUGGET * float(np.median(variance))))
