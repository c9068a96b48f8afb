"""What an observer model is given, and what it must answer."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np
import pandas as pd

from crowdfield.arrays import Flags, Floats, Ints, Runs
from crowdfield.gp.covariance import Kernel
from crowdfield.gp.field import Field
from crowdfield.gp.parts.responses import Responses
from crowdfield.gp.posterior import Posterior
from crowdfield.gp.rows import LeaveOut
from crowdfield.gp.space import Space
from crowdfield.gp.transforms import Transform
from crowdfield.observers.evidence import Families, FaultEvidence, ObserverErrors
from crowdfield.observers.tolerance import Tolerance

_NEARLY_ALWAYS = 0.9  # the share of its readings that a fixed observer takes at one place
DISCOUNTED = 0.1  # a reading with less weight is rejected; a sound one has 1
_MOST_OVERSHOOT = 3.0  # sds of a sound observer's error
# The fields of `Observations`, apart from `observer`, that have an entry for each reading.
_OF_ROWS = (
    "y", "lower", "upper", "stated", "row", "site", "place", "stamps", "conditions", "counted",
    "lag",
)  # fmt: skip


class Coverage(NamedTuple):
    """How many of some left-out values lay within their 95% intervals."""

    held: int
    checked: int


NOT_CHECKED = Coverage(0, 0)


class Records(NamedTuple):
    """Each observer's whole record: its length, and its first and last stamp if there are times."""

    length: Ints
    since: Floats
    until: Floats

    def of(self, some: Ints | slice) -> "Records":
        return Records(self.length[some], self.since[some], self.until[some])


@dataclass(frozen=True)
class Observations:
    """Readings as arrays, sorted by observer and then by time, on the working scale."""

    y: Floats
    # Each reading stands for the values between these: see `inference.bounds`.
    lower: Floats  # -inf at a floor
    upper: Floats  # inf at a ceiling
    stated: Floats | None  # the variance that each reading claims
    observer: Ints
    ids: pd.Index  # the caller's id of each observer
    group: Ints  # of each observer
    group_ids: pd.Index
    row: Ints  # the position of each in the input table
    site: Ints
    place: Ints  # the site, whatever the time
    points: Floats  # of each site
    stamps: Floats | None  # seconds since 1970, also when the field pools times
    conditions: Floats  # a column for each, in the user's units; NaN where blank
    condition_names: tuple[str, ...]
    space: Space
    transform: Transform
    tolerance: Tolerance | None = None  # the user's
    believed: tuple[Any, ...] = ()  # the ids of observers whose surprising readings are real
    lag: Floats | None = None  # of each reading behind its site's time, in steps; None if nil
    gridded: float = 0.0  # the share of places whose coordinates look rounded to a grid
    gold: Floats | None = None  # each item's known value, in the user's units, or NaN
    # These are set when the readings are a tile or a sample of more.
    part_of: Records | None = None
    counted: Flags | None = None  # the rest overlap with another tile, which counts them

    @property
    def observers(self) -> int:
        return len(self.ids)

    @cached_property
    def counts(self) -> Ints:
        return np.bincount(self.observer, minlength=self.observers)

    @cached_property
    def runs(self) -> Runs:
        return Runs(self.counts)

    @cached_property
    def records(self) -> Records:
        if self.part_of is not None:
            return self.part_of
        stamps = np.zeros(len(self.y)) if self.stamps is None else self.stamps
        last = np.cumsum(self.counts) - 1
        return Records(self.counts, stamps[last - self.counts + 1], stamps[last])

    def mean(self, values: Floats, weights: Floats | None = None) -> Floats:
        """The mean of each observer's rows."""
        return self.runs.mean(values, weights)

    @cached_property
    def fixed(self) -> Flags:
        """Whether each observer's reading is nearly always at the place of the one before."""
        moved = np.diff(self.place, prepend=0) != 0
        moved[self.runs.first] = False
        return self.mean(1.0 * ~moved) > _NEARLY_ALWAYS

    def stays_at(self, rows: Ints) -> Flags:
        """Whether each observer j is nearly always at the place of its reading `rows[j]`."""
        return self.mean(1.0 * (self.place == self.runs.each(self.place[rows]))) > _NEARLY_ALWAYS

    def of(self, observers: slice) -> "Observations":
        """Some successive observers' readings, as views of these."""
        rows = self.rows_of(observers)
        whole = self.part_of
        sliced = {name: getattr(self, name) for name in _OF_ROWS}
        return replace(
            self,
            **{name: values[rows] for name, values in sliced.items() if values is not None},
            observer=self.observer[rows] - observers.start,
            ids=self.ids[observers],
            group=self.group[observers],
            part_of=whole and whole.of(observers),
        )

    def rows_of(self, observers: slice) -> slice:
        start = int(self.runs.first[observers.start])
        return slice(start, start + int(self.counts[observers].sum()))


@dataclass(frozen=True, kw_only=True)
class FieldFit:
    """The truth's posterior and each reading's state. A tile has one, and tiles' can be joined."""

    posterior: Posterior
    kernel: Kernel
    method: str  # the solver
    # These have an entry for each reading.
    loo: LeaveOut  # the leave-one-observer-out prediction of the truth
    corrected: Floats  # the reading as one of the truth; NaN if it says nothing
    weight: Floats  # its influence on the field, where a sound reading has 1
    variance: Floats  # of `corrected`, about the truth
    witnessed: Flags | None = None  # whether it saw a local event, if the model looks for them
    # A row for each surprising reading: its `row` in the input, its `point 0` and so on, its
    # `error` from the `level` that the others imply, its `chance` of being real, its `event`, the
    # peak's `width`, and whether it `lasts`. The posterior holds the likely ones.
    surprises: pd.DataFrame | None = None
    # These are for models that date faults, test their own intervals and start warm.
    episodes: pd.DataFrame | None = None  # from `fault_table`
    coverage: Coverage = NOT_CHECKED  # of sound observers' left-out readings
    memory: dict[str, Any] = field(default_factory=dict)  # the model's part of `Result.memory`

    def recovered(self, y: Floats) -> Floats:
        """`corrected`, but NaN where the reading `y` is too poor, or the correction too bold.

        A correction is too bold if it lands far beyond both the reading and its prediction.
        """
        low = np.fmin(y, self.loo.mean)
        high = np.fmax(y, self.loo.mean)
        overshoot = np.abs(self.corrected - np.clip(self.corrected, low, high))
        sound = self.variance * self.weight + np.nan_to_num(self.loo.variance)
        kept = (self.weight >= DISCOUNTED) & (overshoot <= _MOST_OVERSHOOT * np.sqrt(sound))
        return np.where(kept, self.corrected, np.nan)


@dataclass(frozen=True, kw_only=True)
class Remarks:
    """What only one model can say. The result quotes it, and nothing is decided by it."""

    fitted: dict[str, str] = field(default_factory=dict)  # lines for the summary
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    tolerance: str | None = None  # what the model takes if the user gives none
    explanations: dict[int, str] = field(default_factory=dict)  # whole reasons, by position
    handling: dict[str, str] = field(default_factory=dict)  # what the model does, by fault
    columns: dict[str, Any] = field(default_factory=dict)  # further ones for `Fit.observers`


@dataclass(frozen=True, kw_only=True)
class CrowdFit(FieldFit):
    """What a model concludes of the field and of the observers, on the crowd's working scale."""

    errors: ObserverErrors
    evidence: FaultEvidence
    responses: Responses
    transform: Transform | None = None  # the scale, if the model has learned more of it
    subsided: Flags | None = None  # for each observer, whether its error has lately been small
    families: Families | None = None
    remarks: Remarks = Remarks()


class Estimator(Protocol):
    """A model in the course of being fitted to some readings."""

    def refine(self, iteration: int) -> bool:
        """Learn of the observers and of the field. True once nothing more changes."""
        ...

    def conclude(self) -> CrowdFit: ...


@dataclass(frozen=True, kw_only=True)
class Model:
    """An observer model with its settings.

    `kernel` replaces the kernel that would be chosen; its parameters are still learned, from the
    given ones, with coordinates and values scaled to unit spread. `solver` is "auto", "exact" or
    "vecchia".
    """

    kernel: Kernel | None = None
    solver: str = "auto"

    name: ClassVar[str]
    _pools_time: ClassVar[bool] = True
    _fits_grades: ClassVar[bool] = False  # on an ordinal scale
    _doubts: ClassVar[bool] = False  # it allows for heavy tails and for an error that all share
    _most_iterations: ClassVar[int] = 30

    def _kernel(self, space: Space) -> Kernel | None:
        """The kernel to learn, or None to choose one by evidence."""
        return self.kernel.over(space.lasting or space.time) if self.kernel else None

    def _estimator(self, data: Observations, field: Field, memory: dict[str, Any]) -> Estimator:
        """`memory` is empty, or holds an earlier fit's `CrowdFit.memory`."""
        raise NotImplementedError
