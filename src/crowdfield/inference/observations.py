"""From checked readings to the arrays and the field that a model works on."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from crowdfield.arrays import Floats, Ints, number, pairs
from crowdfield.errors import InputError
from crowdfield.gp import candidates
from crowdfield.gp.clock import Clock, seconds
from crowdfield.gp.covariance import Kernel
from crowdfield.gp.field import Field, PlainField
from crowdfield.gp.network import Network, NetworkField
from crowdfield.gp.ordinal import Ordinal
from crowdfield.gp.space import Space
from crowdfield.gp.transforms import Transform
from crowdfield.inference.bounds import bounds
from crowdfield.inference.stations import gridded_share
from crowdfield.observers.interface import Model, Observations
from crowdfield.tables.readings import CONDITION

_SHARED_PLACES = 0.1  # with this share of places seen by several observers, a nugget shows
_STEPS_PER_STATION = 2.0  # with fewer, observers are taken to move
_PLACES_PER_STEP = 1.5  # of an observer, on average; with more, likewise
_NO_LAG = 0.1  # of a step; calendar months and days differ in length by as much
_OBSERVERS_PER_STEP = 1.5  # with fewer, the level cannot be told from the observers' offsets
_MOST_HASHED = 4  # columns; with more, places are numbered by sorting


def observe(used: pd.DataFrame, space: Space, transform: Transform) -> Observations:
    """The used readings as arrays on the working scale, sorted by observer and then by time."""
    observer = used["observer"].cat.codes.to_numpy(np.int64)
    place = _places(used, space)
    stamps = seconds(used["time"]) if "time" in used else None
    moment = place if stamps is None else _ranks(stamps)
    occasion = observer * (moment.max() + 1) + moment
    order = np.argsort(occasion)
    if (np.diff(occasion[order]) == 0).any():  # only ties need the slower, stable sort
        order = np.lexsort((place, occasion))
    observer = observer[order]
    place = place[order]
    used = used.iloc[order]
    step = np.zeros(len(used), int)
    if space.clock is not None:
        step = _ranks(space.clock.snapped(used["time"]))
    site, first = pairs(step, place)
    points = space.points(used.iloc[first], snap=True)

    values = used["value"].to_numpy()
    if isinstance(transform, Ordinal):
        y, lower, upper = transform.impressions(transform.grade_of(values))
    else:
        y = transform.forward(values)
        sides = used["bound"].to_numpy() if "bound" in used else None
        lower, upper = bounds(values, observer, sides, transform)
    stated = None
    if "sd" in used:
        stated = (used["sd"].to_numpy() / transform.slope(y)) ** 2
    ids = used["observer"].cat.categories
    group_ids = pd.Index([None])
    group = np.zeros(len(ids), int)
    if "group" in used:
        group[observer], group_ids = used["group"].cat.codes, used["group"].cat.categories
    names = [column for column in used if column.startswith(CONDITION)]
    return Observations(
        y=y,
        lower=lower,
        upper=upper,
        stated=stated,
        observer=observer,
        ids=ids,
        group=group,
        group_ids=group_ids,
        row=used.index.to_numpy(),
        site=site,
        place=place,
        points=points,
        stamps=None if stamps is None else stamps[order],
        conditions=used[names].to_numpy(float),
        condition_names=tuple(name.removeprefix(CONDITION) for name in names),
        space=space,
        transform=transform,
        lag=_lag(used, space.clock) if space.clock else None,
        gridded=gridded_share(used.iloc[number(place)[1]]) if space.place else 0.0,
    )


class Layout(NamedTuple):
    """What the readings' arrangement lets a field show."""

    nugget: bool  # fine-scale variation can be told from noise
    stations: bool  # observers stay in their places over time

    @classmethod
    def of(cls, data: Observations) -> "Layout":
        places = int(data.place.max()) + 1
        _, stations = pairs(data.observer, data.place)
        shared = np.mean(np.bincount(data.place[stations]) > 1) >= _SHARED_PLACES
        fixed = places > 1 and len(data.points) >= _STEPS_PER_STATION * places
        steps = len(pd.unique(data.points[:, data.space.time[0]])) if data.space.time else 1
        fixed &= len(data.y) >= _OBSERVERS_PER_STEP * steps
        if fixed and data.space.time:  # one who does the rounds within a step is on the move
            step = _ranks(data.points[:, data.space.time[0]])[data.site]
            visits, stops = (len(pairs(data.observer, each)[1]) for each in (step, data.site))
            fixed = stops < _PLACES_PER_STEP * visits
        return cls(data.stated is not None or bool(shared), fixed)


def field_for(
    data: Observations, model: Model, layout: Layout, learned: Kernel | None = None
) -> Field:
    """The field that suits the layout. `learned` is an earlier fit's kernel."""
    space = data.space
    nugget = layout.nugget
    given = model._kernel(space)
    used = {column for term in given.terms for column in term.columns} if given else set()
    if not used <= set(range(space.width)):
        raise InputError(
            f"The kernel names column {max(used, key=abs)}, and points have only {space.width}. "
            "Leave out columns=, and the kernel will cover the places and features."
        )
    usual = candidates.lasting(space, nugget, data.place.max() + 1)
    lasting = candidates.Candidates(given) if given else usual
    if space.clock is None or not used <= set(space.lasting):
        choices = lasting  # a user's kernel that covers time is the whole of the field
    elif layout.stations:
        network = Network(data.points, data.site, data.place, data.observer, data.y, data.lag)
        return NetworkField.create(space, network, nugget, model.solver, learned, given)
    else:
        choices = candidates.moving(space, lasting)
    return PlainField.create(data.points, data.site, choices, model.solver, learned)


def _lag(used: pd.DataFrame, clock: Clock) -> Floats | None:
    """From each reading's step to the middle of its own interval, less half a step."""
    lag = clock.position(used["time"]) - clock.snapped(used["time"])
    if "duration" in used:
        lag += np.nan_to_num(used["duration"].to_numpy() / clock.step - 1) / 2
    return lag if np.ptp(lag) > _NO_LAG else None


def _ranks(values: np.ndarray) -> Ints:
    return pd.factorize(values, sort=True)[0]


def _places(used: pd.DataFrame, space: Space) -> Ints:
    """Number the distinct places, features and items. An item's features are its own."""
    if space.items is not None and space.places is None:
        return used["item"].cat.codes.to_numpy(np.int64)
    columns = [*(["x", "y"] if space.places is not None else []), *space.feature_names]
    keys = [used[column].to_numpy() for column in columns]
    if space.items is not None:
        keys.append(used["item"].cat.codes.to_numpy())
    place: Ints = np.zeros(len(used), np.int64)
    if len(keys) > _MOST_HASHED:
        return number(*keys)[0]
    for key in keys:  # hashing is much faster than sorting when places repeat
        ranks = _ranks(key)
        place = _ranks(place * (ranks.max() + 1) + ranks)
    return place
