"""What was chosen, fitted and doubted, in words and in the user's units."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from crowdfield.arrays import spaced
from crowdfield.field.clock import duration
from crowdfield.field.kernels import Factor, Kernel
from crowdfield.field.space import Space
from crowdfield.field.transforms import Transform
from crowdfield.inference.calibration import Correction
from crowdfield.observers.base import Observations
from crowdfield.observers.faults.condition import Condition
from crowdfield.solvers.learning import LENGTHS, VARIANCES
from crowdfield.tables.readings import FEATURE

_SHAPES = {
    "matern12": "Matérn 1/2",
    "matern32": "Matérn 3/2",
    "matern52": "Matérn 5/2",
    "squared_exponential": "squared exponential",
}
_NO_PATTERN = 0.1  # the covariance of neighbouring sites, where the data's variance is one
_MOST_FEATURES_NAMED = 5


def kernel_lines(kernel: Kernel, space: Space, transform: Transform) -> dict[str, str]:
    """Each component's sd, at a typical value, and its lengths."""
    unit, lines = float(transform.slope(np.zeros(1))[0]), {}
    for index, term in enumerate(kernel.terms):
        if term.factors:
            lengths = (_lengths(f, space) for f in term.factors if f.lengths)
            name = {"own": "fine-scale variation"}.get(
                term.name, term.name or f"component {index + 1}"
            )
            lines[name] = "; ".join([f"sd {unit * term.variance**0.5:.3g}", *lengths])
    return lines


def _lengths(factor: Factor, space: Space) -> str:
    columns, lengths, shape = factor.columns or (), np.array(factor.lengths), _SHAPES[factor.shape]
    if columns == space.time and space.clock is not None:
        return f"{shape} over {duration(lengths[0] * space.clock.step)}"
    if space.places is not None and columns in (space.place, space.directions):
        scale, unit = space.places.spread, " km" if space.places.geographic else " (units of x, y)"
        if len(lengths) == 1:
            return f"{shape} over {lengths[0] * scale:.3g}{unit}"
        east, north, *_, rising, falling = lengths**-2.0
        both, skew = (rising + falling) / 2, (rising - falling) / 2
        roughness, axes = np.linalg.eigh([[east + both, skew], [skew, north + both]])
        (long, short), bearing = (
            scale / np.sqrt(roughness),
            np.degrees(np.arctan2(*axes[:, 0])) % 180,
        )
        return f"{shape} over {long:.3g}{unit} along bearing {bearing:.0f}°, {short:.3g} across"
    if columns == space.features:
        lengths = np.broadcast_to(lengths, len(columns))
        named = (
            f"{lengths[k] * space.feature_spread[k]:.3g} in {space.feature_names[k].removeprefix(FEATURE)}"
            for k in np.argsort(lengths)[:_MOST_FEATURES_NAMED]
        )
        return f"{shape} over " + ", ".join(named)
    return shape


def correction_lines(correction: Correction, data: Observations) -> dict[str, str]:
    back, levels = data.transform.unbounded, np.quantile(data.y, [0.1, 0.5, 0.9])
    pairs = zip(back(levels), back(correction(levels)), strict=True)
    lines = {"calibration": "; ".join(f"the crowd's {a:.3g} is {b:.3g}" for a, b in pairs)}
    faults = [fault for fault in Condition.offered(data) if isinstance(fault, Condition)]
    for index, fault in enumerate(faults):
        scores = np.zeros((2, len(faults)))
        scores[:, index] = (np.array([fault.low, fault.high]) - fault.typical) / fault.spread
        low, high = back(correction(levels[[1, 1]], scores))
        lines[f"effect of {fault.name} against the references"] = (
            f"the crowd's {back(levels)[1]:.3g} is {low:.3g} at {fault.name} {fault.low:.3g}, "
            f"and {high:.3g} at {fault.high:.3g}"
        )
    return lines


def doubts(data: Observations, kernel: Kernel, converged: bool) -> list[str]:
    if np.ptp(data.y) == 0:
        return ["Nothing varies: every reading has the same value, so nobody can be checked."]
    found = []
    if not converged:
        found.append(
            "The fit had not settled when it stopped, so verdicts near a threshold may change. "
            "Set aside observers known to be broken, add a reference, or try another transform."
        )
    if data.space.place and _shared_with_neighbours(data, kernel) < _NO_PATTERN:
        found.append(
            "No spatial pattern was found: neighbours are no more alike than distant places, so "
            "the map is nearly flat. Check the coordinates, or measure at closer places."
        )
    for term in kernel.terms:
        lengths = [x for factor in term.factors if len(factor.lengths) == 1 for x in factor.lengths]
        edge = any(not LENGTHS[0] * 1.1 < x < LENGTHS[1] / 1.1 for x in lengths)
        if term.factors and (term.variance > VARIANCES[1] / 1.1 or (edge and term.variance > 0.01)):
            found.append(
                f"The kernel's {term.name or 'component'} ended on a bound, so intervals far from "
                "the data are doubtful. Check for wild coordinates or values, or give a kernel."
            )
    if data.space.items is not None and not data.space.features and (apart := _islands(data)) > 1:
        found.append(
            f"The raters fall into {apart} groups that share no item, so ratings from different "
            "groups are not comparable. Have some items rated by members of each."
        )
    return found


def _shared_with_neighbours(data: Observations, kernel: Kernel) -> float:
    """The spatial terms' covariance between neighbouring places, over that of random places."""
    space = data.space
    first = np.unique(data.place[spaced(len(data.y), 20_000)], return_index=True)[1]
    points = data.points[data.site[spaced(len(data.y), 20_000)[first]]]
    if len(points) < 10:
        return np.inf
    points[:, space.time + space.time_of_day] = 0
    places = points[:, space.place]
    nearest = KDTree(places).query(places, [2])[1][:, 0]
    random = np.random.default_rng(0).permutation(len(points))
    near, far = (np.median(kernel.paired(points, points[rows])) for rows in (nearest, random))
    level = sum(term.variance for term in kernel.terms if term.name in ("level", "daily cycle"))
    return float(near - far) / max(1 - level, 0.01)


def _islands(data: Observations) -> int:
    size = data.observers + int(data.place.max()) + 1
    links = (np.ones(len(data.y), bool), (data.observer, data.observers + data.place))
    return int(connected_components(sparse.coo_array(links, shape=(size, size)), directed=False)[0])
