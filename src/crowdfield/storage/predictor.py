"""The keys under which a fit's predictor is saved. Nothing here may import the model.

A released kind keeps its keys and its equation for ever. When the model needs another equation, add
a kind, and describe it in docs/saved-format.md. When it stops using one, move that to `retired`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from crowdfield.gp import covariance, ordinal, transforms
from crowdfield.gp.clock import Clock
from crowdfield.gp.parts import curves, responses
from crowdfield.gp.parts.anchored import Anchored, GoldCurve
from crowdfield.gp.parts.calibrated import Calibrated
from crowdfield.gp.parts.dense import ExactProcess
from crowdfield.gp.parts.doubts import Bumps, Doubts
from crowdfield.gp.parts.interpolants import Conditions, LocalScale
from crowdfield.gp.parts.items import IndependentItems
from crowdfield.gp.parts.passing_nugget import PassingNugget
from crowdfield.gp.parts.scored import Scored
from crowdfield.gp.parts.short_range import ShortRange
from crowdfield.gp.parts.steady import Steady
from crowdfield.gp.parts.table import TableProcess
from crowdfield.gp.parts.tiled import Tiled
from crowdfield.gp.parts.windows import WindowedProcess
from crowdfield.gp.posterior import Broadcast, Nugget, Posterior
from crowdfield.gp.space import Places, Space
from crowdfield.gp.tiling import Tiling
from crowdfield.storage import archive, cluster_folder, retired
from crowdfield.storage.codecs import (
    FOLDER,
    LIST,
    Conversion,
    Key,
    Kinds,
    each,
    named,
    one_of,
    optional,
    record,
)

_TILES_HELD = 8  # in memory at once


@dataclass(frozen=True)
class TileFiles(Sequence[Posterior]):
    """The posteriors of a cluster's tiles. Each is read from its file when it is needed."""

    folder: Path
    size: int

    def __len__(self) -> int:
        return self.size

    def __getitem__(self, tile: Any) -> Any:
        return _read_tile(self.folder, range(self.size)[tile])


def write_tile(posterior: Posterior, path: Path) -> None:
    archive.write(POSTERIOR.write(posterior), path)


@lru_cache(_TILES_HELD)
def _read_tile(folder: Path, tile: int) -> Posterior:
    return archive.read(
        cluster_folder.tile_path(cluster_folder.present(folder), tile), POSTERIOR.read
    )


# Coordinates, scales, kernels and curves

PLACES = record(Places, "geographic", "centre", "axes", "spread", "spacing")
CLOCK = record(Clock, "step", "origin", "phase", "timezone", "snaps")
SPACE = record(
    Space,
    "feature_centre",
    "feature_spread",
    "items",
    places=optional(PLACES),
    feature_names=LIST,
    clock=optional(CLOCK),
)
_SCALING = ("origin", "centre", "spread", "lower", "upper", "ceiling", "floor")
TRANSFORM = record(transforms.Transform, *_SCALING, kind=one_of("transform", transforms.KINDS))
ORDINAL = record(ordinal.Ordinal, "kind", *_SCALING, "grades", "cuts", "knots", "heights")
SCALE = Conversion(
    lambda scale: (ORDINAL if scale.kind == ordinal.ORDINAL else TRANSFORM).write(scale),
    lambda part: (ORDINAL if part["kind"] == ordinal.ORDINAL else TRANSFORM).read(part),
)
FACTOR = record(
    covariance.Factor,
    "shortest",
    kind=Key(one_of("kernel", covariance.SHAPES), attribute="shape"),
    columns=optional(LIST),
    lengths=LIST,
)
TERM = record(covariance.Term, "variance", "name", "fixed", factors=each(FACTOR))
KERNEL = record(covariance.Kernel, terms=each(TERM))

CURVES = Kinds("curve")
CURVES.add("broken_lines", curves.BrokenLines, "column", "knots", "heights", "slopes")
CURVES.add(
    "polynomials",
    curves.BoundedPolynomials,
    *("column", "coefficients", "reach", "centre", "spread", "low", "high"),
)
BASIS = record(curves.Basis, products=each(each(CURVES)))

# The posterior

COMPONENT = Kinds("component")
LOCAL_SCALE = record(LocalScale, "points", "metric", "factor", "neighbours", "reach")
POSTERIOR = record(
    Posterior, "inflation", components=named(COMPONENT), local_scale=optional(LOCAL_SCALE)
)
TILING = record(Tiling, "low", "high", "halo", columns=LIST)
TILES = record(TileFiles, folder=FOLDER, count=Key(attribute="size"))
CONDITIONS = record(Conditions, "points", "metric", "values", "neighbours", "softening", names=LIST)
GOLD_CURVE = record(
    GoldCurve,
    *("rises", "coefficients", "root", "shared_sd", "farthest"),
    source=SCALE,
    target=TRANSFORM,
    basis=BASIS,
)
_SITES = ("points", "noise", "values")

COMPONENT.add("exact", ExactProcess, *_SITES, "jitter", kernel=KERNEL)
COMPONENT.add("independent", IndependentItems, *_SITES, kernel=KERNEL)
COMPONENT.add(
    "vecchia",
    "crowdfield.gp.parts.kriging:VecchiaProcess",  # by name, since importing Numba is slow
    *(*_SITES, "jitter", "metric", "gap", "joint_neighbours", "most_noise"),
    kernel=KERNEL,
    neighbours=Key(LIST, attribute="reach"),
)
COMPONENT.add(
    "windows", WindowedProcess, *_SITES, "jitter", "time", "size", "margin", kernel=KERNEL
)
COMPONENT.add(
    "table",
    TableProcess,
    "stations",
    "time",
    "steps",
    "length",
    "own",
    "noise",
    "weights",
    kernel=KERNEL,
)
COMPONENT.add("scored", Scored, "scores", "root", "own", "centre", "weights", "unseen")
COMPONENT.add("nugget", Nugget, "variance")
COMPONENT.add("passing_nugget", PassingNugget, "variance", "time", "length", place=LIST)
COMPONENT.add(
    "short_range",
    ShortRange,
    *("points", "excess", "reach", "length", "nugget", "neighbours"),
    place=LIST,
    time=LIST,
)
COMPONENT.add(
    "steady",
    Steady,
    *("stations", "width", "by_hour", "hour_sd", "dates", "date_sd"),
    place=LIST,
    time=LIST,
)
COMPONENT.add("broadcast", Broadcast, component=COMPONENT, columns=LIST)
COMPONENT.add("tiled", Tiled, "abruptness", tiling=TILING, tiles=TILES, broad=POSTERIOR)
COMPONENT.add(
    "referenced",
    Calibrated,
    *("seen_variance", "gain", "places", "jitter", "weights", "root"),
    *("carried", "near", "amplitude", "nugget"),
    crowd=POSTERIOR,
    conditions=CONDITIONS,
    swings=BASIS,
    basis=BASIS,
    lasting=KERNEL,
    passing=COMPONENT,
    loudness=CURVES,
)
COMPONENT.add("anchored", Anchored, "items", "values", crowd=POSTERIOR, curve=GOLD_CURVE)

BUMPS = record(
    Bumps,
    *("centres", "width", "since", "until", "height", "event", "chance"),
    place=LIST,
    time=LIST,
)
DOUBTS = record(Doubts, "shared_sd", "shared_share", "tail", bumps=optional(BUMPS))

# Observers' responses

RESPONSES = Kinds("response")
RESPONSES.add("linear", responses.LinearResponses, "coefficients", "noise", "usual", basis=BASIS)
RESPONSES.add(
    "bias_paths", responses.BiasPaths, "column", "observer", "time", "bias", responses=RESPONSES
)
RESPONSES.add(
    "habits",
    responses.Habits,
    responses=RESPONSES,
    features=LIST,
    processes=each(optional(COMPONENT)),
)
RESPONSES.add(
    "recalibrated",
    responses.Recalibrated,
    responses=RESPONSES,
    to_crowd=CURVES,
    scales=optional(each(SCALE)),
)
GRADING = record(responses.Grading, "grades", "thresholds", "chances", "trust", "counted")

# Retired kinds, which only format 1 made

COMPONENT.add(
    "events", retired.EventsByDistance, "points", "excess", "reach", place=LIST, time=LIST
)
COMPONENT.add(
    "calibrated",
    retired.HermiteCalibrated,
    *("curve", "offsets", "gains", "points", "metric", "scores", "unit", "widening"),
    crowd=POSTERIOR,
    residual=COMPONENT,
)
COMPONENT.add("rescaled", retired.Rescaled, posterior=POSTERIOR, source=TRANSFORM, target=TRANSFORM)
RESPONSES.add(
    "rescaled", retired.RescaledResponses, responses=RESPONSES, source=TRANSFORM, target=TRANSFORM
)
