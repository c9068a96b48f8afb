"""`colluding`: observers who share an error, and so must count as one.

Judged one at a time, a group that outnumbers its honest neighbours would convict them. So groups
are looked for first, as wholes. A district that really differs has no dissenters inside it.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial import Delaunay, KDTree, QhullError

from crowdfield.arrays import Flags, Floats, Ints, spaced
from crowdfield.observers.interface import Observations

_FEWEST_MEMBERS = 4  # of a ring

# These are for rings of neighbours. A dissenter lives among a ring, but sides with those around it.
_LINKS = 10  # the nearest observers that each is compared with
_USUAL_GAP = 0.4  # the quantile of the gaps between neighbours that is taken as usual
_APART = 2.5  # neighbours disagree when they differ by this many times the usual
_APART_BY_CHANCE = 2.0  # more, over the number of steps: one difference scatters widely
_NEARER = 0.6  # a dissenter's gap to those around is below this share of its gap to the ring
_FEWEST_DISSENTERS = 2
_DISSENTING_INSIDE = 0.6  # the least share of those in a ring's midst who must dissent
_DISSENTERS_PER_MEMBER = 0.05  # the least
_SAME_OFFSET = 0.2  # a recruit's offset is within this share of the ring's
_MOST_STEPS = 200  # that are compared

# These are for rings whose errors move together.
_IN_STEP = 0.8  # the correlation of errors that links two observers
_FEWEST_IN_COMMON = 20  # occasions on which both read
_MOST_SUSPECTS = 1500  # that are compared
_MOST_OCCASIONS = 2000  # likewise


class Ring(NamedTuple):
    members: Ints
    offset: float
    moving: float  # the variance of the shared error about its offset; zero if it is steady


def local_rings(data: Observations, step: Ints | None) -> list[Ring]:
    """Groups of fixed observers who agree with each other, but not with those among and around."""
    if not data.space.place:
        return []
    if step is None:  # a snapshot is one step
        step = np.zeros(len(data.y), int)
    middle = data.runs.first + (data.counts - 1) // 2
    fixed = np.flatnonzero(data.stays_at(middle))
    if len(fixed) < 4 * _FEWEST_MEMBERS:
        return []
    places = data.points[data.site[middle[fixed]]][:, data.space.place[:2]]
    series = _table(data.observer, step, data.y, fixed, _MOST_STEPS)
    near = KDTree(places).query(places, _LINKS + 1)[1][:, 1:]
    gaps = np.column_stack([_rms(series - series[column]) for column in near.T])
    if not np.isfinite(gaps).any():
        return []
    apart = (_APART + _APART_BY_CHANCE / series.shape[1]) * float(np.nanquantile(gaps, _USUAL_GAP))
    makes = data.group[fixed]
    start, link = np.nonzero((gaps < apart) & (makes[near] == makes[:, None]))
    rings = []
    # The largest group who agree is taken to be honest.
    for members in _components(start, near[start, link], len(fixed))[1:]:
        found = _shared_error(members, makes == makes[members[0]], places, series, apart)
        if found is not None:
            rings.append(Ring(fixed[members], *found))
    return rings


def moving_rings(
    data: Observations, occasion: Ints, residual: Floats, suspects: Ints
) -> list[Ints]:
    """Groups among the suspects whose errors rise and fall together, wherever they are."""
    suspects = suspects[spaced(len(suspects), _MOST_SUSPECTS)]
    if len(suspects) < _FEWEST_MEMBERS:
        return []
    errors = _table(data.observer, occasion, residual, suspects, _MOST_OCCASIONS)
    seen = np.isfinite(errors).astype(float)
    errors = np.nan_to_num(errors)
    errors = np.sign(errors) * np.sqrt(np.abs(errors))  # one shared spike is not moving together
    power = errors**2 @ seen.T
    correlation = errors @ errors.T / np.sqrt(power * power.T + 1e-300)
    linked = (correlation > _IN_STEP) & (seen @ seen.T >= _FEWEST_IN_COMMON)
    a, b = np.nonzero(linked)
    return [suspects[members] for members in _components(a, b, len(suspects))]


def belongs(places: Floats, members: Flags, offset: Floats) -> Flags:
    """Who lies about a ring, with nearly its offset. `offset` is in multiples of the ring's."""
    distance = np.linalg.norm(places - places[members].mean(axis=0), axis=1)
    return (distance <= 2 * distance[members].max()) & (np.abs(offset - 1) < _SAME_OFFSET)


def merged(rings: list[Ring]) -> list[Ring]:
    """Rings that share a member as one: tiles overlap, and each finds its own part."""
    kept: list[Ring] = []
    for ring in sorted(rings, key=lambda ring: -len(ring.members)):
        shared = [k for k, old in enumerate(kept) if np.isin(ring.members, old.members).any()]
        if shared:
            old = kept[shared[0]]
            kept[shared[0]] = old._replace(members=np.union1d(old.members, ring.members))
        else:
            kept.append(ring)
    return kept


def _table(observer: Ints, occasion: Ints, values: Floats, chosen: Ints, most: int) -> Floats:
    """A row for each chosen observer and a column for some occasions; NaN where it was silent."""
    line = np.full(observer.max() + 1, -1)
    line[chosen] = np.arange(len(chosen))
    used = np.flatnonzero(np.bincount(occasion[line[observer] >= 0]))
    kept = used[spaced(len(used), most)]
    column = np.full(occasion.max() + 1, -1)
    column[kept] = np.arange(len(kept))
    rows = (line[observer] >= 0) & (column[occasion] >= 0)
    table = np.full((len(chosen), len(kept)), np.nan)
    table[line[observer[rows]], column[occasion[rows]]] = values[rows]
    return table


def _components(a: Ints, b: Ints, count: int) -> list[Ints]:
    """The connected groups that are large enough, largest first."""
    graph = sparse.coo_array((np.ones(len(a)), (a, b)), shape=(count, count))
    label = connected_components(graph, directed=False)[1]
    sizes = np.bincount(label)
    large = [k for k in np.argsort(-sizes, kind="stable") if sizes[k] >= _FEWEST_MEMBERS]
    return [np.flatnonzero(label == k) for k in large]


def _shared_error(
    members: Ints, same_make: Flags, places: Floats, series: Floats, apart: float
) -> tuple[float, float] | None:
    """The group's shared error, if the observers in its midst side with those around it.

    Its midst is the convex hull of its members' places. `series` is (observers, steps). Returns
    `Ring.offset` and `Ring.moving`.
    """
    try:
        within = Delaunay(places[members]).find_simplex(places) >= 0
    except QhullError:  # on one spot or one line, so nobody is in their midst
        return None
    stranger = same_make & ~np.isin(np.arange(len(places)), members)
    inside = np.flatnonzero(stranger & within)
    outside = np.flatnonzero(stranger & ~within)
    if len(inside) < _FEWEST_DISSENTERS or len(outside) < _LINKS:
        return None

    def median_near(of: Ints, count: int) -> Floats:
        return _median(series[of[KDTree(places[of]).query(places[inside], count)[1]]], axis=1)

    theirs = median_near(members, _FEWEST_MEMBERS)
    around = median_near(outside, _LINKS)
    gap = _rms(theirs - series[inside])
    dissents = (gap > apart) & (_rms(series[inside] - around) < _NEARER * gap)
    fewest = _FEWEST_DISSENTERS * (1 + (series.shape[1] == 1))  # in one step, two agree by chance
    needed = max(fewest, _DISSENTING_INSIDE * len(inside), _DISSENTERS_PER_MEMBER * len(members))
    if dissents.sum() < needed:
        return None
    shared = _median((theirs - series[inside])[dissents], axis=0)
    offset = float(np.nanmedian(shared))
    moving = float(np.nanmean((shared - offset) ** 2))
    return offset, moving if moving > (apart / 2) ** 2 else 0.0


def _rms(differences: Floats) -> Floats:
    seen = np.isfinite(differences).sum(axis=-1)
    return np.sqrt(np.nansum(differences**2, axis=-1) / np.where(seen > 0, seen, np.nan))


def _median(values: Floats, axis: int) -> Floats:
    """`nanmedian`, which gives NaN with no warning where all are silent."""
    silent = np.isnan(values).all(axis=axis, keepdims=True)
    median = np.nanmedian(np.where(silent, 0.0, values), axis=axis)
    return np.where(np.squeeze(silent, axis), np.nan, median)
