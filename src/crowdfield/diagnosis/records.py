"""Observers' records in the user's units and on the crowd's scale, as `causes` reads them."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np
import pandas as pd

from crowdfield.arrays import Floats, Ints, means, spaced
from crowdfield.diagnosis.causes import Record, follows_sun
from crowdfield.diagnosis.sun import sun_height
from crowdfield.gp.clock import seconds
from crowdfield.observers.interface import Observations
from crowdfield.tables.parsing.durations import HOUR
from crowdfield.tables.readings import Roles

_ROUNDING = 1e-3  # seconds, to which the dates of faults are kept
_MOST_STEPS = 150  # at which places are compared
_MOST_PLACES = 500
_LONGEST_STEP = 6 * HOUR  # at which day can still be told from night
_SUN_SAMPLE = 5  # of the longest records, by which the truth is judged to follow the sun
_NEAR = 0.25  # the share of places that are too near to tell from an observer's own
_MOSTLY = 0.8  # the share of a record's steps that another place must have, to be compared with it


class NetworkRecords:
    """Readings over time, with what the others imply for each."""

    def __init__(
        self,
        data: Observations,
        predicted: Floats,
        used: pd.DataFrame,
        roles: Roles,
        dated: pd.DataFrame,
    ) -> None:
        """`predicted` is the leave-out mean. `dated` has at most one episode for each observer."""
        assert data.space.clock is not None
        self.roles = roles
        self.step = data.space.clock.step
        self.table = used.assign(
            position=pd.Series(data.observer, data.row),
            seconds=seconds(used["time"]),
            expected=pd.Series(data.transform.back(predicted), data.row),
        ).dropna(subset="expected")
        owners = data.ids.get_indexer(pd.Index(dated["observer"]))
        ends = zip(seconds(dated["since"]), seconds(dated["until"]), strict=True)
        self._episodes = dict(zip(owners.tolist(), ends, strict=True))
        self._stuck = set(owners[dated["kind"] == "stuck"].tolist())
        self.rows = self.table.groupby("position").indices
        self._columns = {
            name: self.table[name].to_numpy() for name in ("seconds", "value", "expected")
        }

    def record(self, position: int) -> Record | None:
        if position not in self.rows:
            return None
        own = self._series(position)
        return Record(
            **own,
            step=self.step,
            episode=self._episode(position, own["seconds"]),
            stuck=position in self._stuck,
            sun=self._sun(position) if self.follows_sun else None,
            elsewhere=partial(self._elsewhere, position),
        )

    @cached_property
    def follows_sun(self) -> bool:
        """Whether the truth does, as temperature would."""
        if not (self.roles.place and self.roles.crs) or self.step > _LONGEST_STEP:
            return False
        votes = []
        for position in sorted(self.rows, key=lambda j: -len(self.rows[j]))[:_SUN_SAMPLE]:
            own = self._series(position)
            votes.append(follows_sun(own["seconds"], own["expected"], self._sun(position)))
        return 2 * sum(votes) > len(votes)

    @cached_property
    def errors(self) -> tuple[Ints, Floats]:
        """Each reading's observer, by position, and its error less that observer's mean one."""
        position = self.table["position"].to_numpy()
        error = self._columns["value"] - self._columns["expected"]
        return position, error - means(position, error)[position]

    def _series(self, position: int) -> dict[str, Floats]:
        rows = self.rows[position]
        rows = rows[np.argsort(self._columns["seconds"][rows], kind="stable")]
        return {name: values[rows] for name, values in self._columns.items()}

    def _sun(self, position: int) -> Callable[[Floats], Floats]:
        row = self.rows[position][len(self.rows[position]) // 2]
        place = (self.table[axis].iloc[row] for axis in "xy")
        return partial(sun_height, *self._to_degrees(*place))

    def _episode(self, position: int, moments: Floats) -> slice | None:
        if position not in self._episodes:
            return None
        since, until = self._episodes[position]
        start, stop = np.searchsorted(moments, [since - _ROUNDING, until + _ROUNDING])
        return slice(start, stop) if start < stop else None

    @cached_property
    def _to_degrees(self) -> Callable[[float, float], tuple[float, float]]:
        from pyproj import Transformer

        return Transformer.from_crs(self.roles.crs, "EPSG:4326", always_xy=True).transform

    @cached_property
    def _by_place(self) -> pd.DataFrame:
        """`expected`, with a row for each of some steps and a column for each of some observers."""
        table = self.table.assign(step=self.table["seconds"] // self.step)
        for column, most in (("step", _MOST_STEPS), ("position", _MOST_PLACES)):
            distinct = np.unique(table[column])
            table = table[table[column].isin(distinct[spaced(len(distinct), most)])]
        return table.pivot_table("expected", "step", "position").copy()  # as one block

    @cached_property
    def _filled(self) -> Floats:
        return self._by_place.ffill().bfill().to_numpy()

    @cached_property
    def _places(self) -> Floats:
        """Each observer's usual place. Without places all are at one, and none is distant."""
        places = self.table.reindex(columns=["position", "x", "y"], fill_value=0)
        return places.groupby("position").median().reindex(range(max(self.rows) + 1)).to_numpy()

    def _elsewhere(self, position: int, moments: Floats) -> tuple[Ints, Floats]:
        """`Record.elsewhere`: the sampled moments' positions, and `expected` at distant places."""
        steps = self._by_place.index.get_indexer(pd.Index(moments // self.step))
        rows = np.flatnonzero(steps >= 0)[:_MOST_STEPS]
        complete = np.isfinite(self._by_place.to_numpy()[steps[rows]]).sum(0) > _MOSTLY * len(rows)
        distance = np.linalg.norm(
            self._places[self._by_place.columns] - self._places[position], axis=1
        )
        distant = complete & (distance > np.quantile(distance, _NEAR))
        return rows, self._filled[steps[rows]][:, distant].T
