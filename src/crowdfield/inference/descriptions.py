"""What was fitted, in words and in the user's units."""

import numpy as np
from scipy import sparse

from crowdfield.arrays import Z95, Floats, spaced
from crowdfield.calibration.by_references import ByReferences
from crowdfield.calibration.gold import ByGold
from crowdfield.calibration.scales import Calibration
from crowdfield.figures import figure
from crowdfield.gp.candidates import STEP_MEAN
from crowdfield.gp.clock import duration
from crowdfield.gp.covariance import Factor, Kernel
from crowdfield.gp.posterior import Posterior
from crowdfield.gp.space import Space
from crowdfield.gp.transforms import Transform
from crowdfield.observers.interface import Observations
from crowdfield.tables.readings import FEATURE

_SHAPES = {
    "matern12": "Matérn 1/2",
    "matern32": "Matérn 3/2",
    "matern52": "Matérn 5/2",
    "squared_exponential": "squared exponential",
}
_MOST_FEATURES_NAMED = 5
_POINTS_AVERAGED = 100  # over which a feature's effect is averaged


def kernel_lines(kernel: Kernel, space: Space, transform: Transform) -> dict[str, str]:
    """Each component's sd, at a typical value, and its lengths."""
    unit = float(transform.slope(np.zeros(1))[0])
    lines = {}
    for index, term in enumerate(kernel.terms):
        if term.factors and term.name != STEP_MEAN:
            lengths = (_lengths(f, space) for f in term.factors if f.lengths)
            own = "each item's own part" if space.item else "fine-scale variation"
            name = own if term.name == "own" else term.name or f"component {index + 1}"
            lines[name] = "; ".join([f"sd {figure(unit * term.variance**0.5)}", *lengths])
    return lines


def _lengths(factor: Factor, space: Space) -> str:
    columns = factor.columns or ()
    lengths = np.array(factor.lengths)
    shape = _SHAPES[factor.shape]
    if columns == space.time and space.clock is not None:
        return f"{shape} over {duration(lengths[0] * space.clock.step)}"
    if space.places is not None and columns in (space.place, space.directions):
        scale = space.places.spread
        unit = " km" if space.places.geographic else " (units of x, y)"
        if len(lengths) == 1:
            return f"{shape} over {figure(lengths[0] * scale)}{unit}"
        # Lengths along the axes and the two diagonals add up to one quadratic form, an ellipse.
        east, north, *_, rising, falling = lengths**-2.0
        both = (rising + falling) / 2
        skew = (rising - falling) / 2
        roughness, axes = np.linalg.eigh([[east + both, skew], [skew, north + both]])
        long, short = scale / np.sqrt(roughness)
        bearing = np.degrees(np.arctan2(*axes[:, 0])) % 180
        along = f"{figure(long)}{unit} along bearing {bearing:.0f}°"
        return f"{shape} over {along}, {figure(short)} across"
    if columns == space.features:
        lengths = np.broadcast_to(lengths, len(columns))
        names = [name.removeprefix(FEATURE) for name in space.feature_names]
        named = (
            f"{figure(lengths[k] * space.feature_spread[k])} in {names[k]}"
            for k in np.argsort(lengths)[:_MOST_FEATURES_NAMED]
        )
        return f"{shape} over " + ", ".join(named)
    return shape


def feature_lines(posterior: Posterior, data: Observations) -> dict[str, str]:
    """How the truth on a map changes with each feature, on average over the places."""
    space = data.space
    lines = {}
    points = data.points[spaced(len(data.points), _POINTS_AVERAGED)]
    for k, name in enumerate(space.feature_names if space.place else ()):
        step = 0.5 * np.eye(space.width)[space.features[k]]
        low, high = (
            data.transform.unbounded(posterior.predict(points + s)[0]) for s in (-step, step)
        )
        slope = np.mean(high - low) / space.feature_spread[k]
        ends = np.vstack([points - step, points + step])
        gains = data.transform.slope(posterior.predict(ends)[0]) * np.repeat([-1, 1], len(points))
        weights = sparse.csr_array(gains[None] / len(points) / space.feature_spread[k])
        reach = Z95 * np.sqrt(max(posterior.covariance(ends, weights)[0, 0], 0))
        lines[f"effect of {name.removeprefix(FEATURE)}"] = (
            f"{figure(slope, True)} for each unit (95% interval {figure(slope - reach, True)} to "
            f"{figure(slope + reach, True)})"
        )
    return lines


def calibration_lines(calibration: Calibration, data: Observations) -> dict[str, str]:
    match calibration:
        case ByReferences():
            monitors = _monitor_lines(calibration, data.transform)
            return _correction_lines(calibration, data) | monitors
        case ByGold():
            return _gold_lines(calibration, data)
    return {}


def _gold_lines(calibration: ByGold, data: Observations) -> dict[str, str]:
    curve = calibration.curve
    target = curve.target
    low, middle, high = curve.source.unbounded(np.quantile(data.y, [0.1, 0.5, 0.9]))
    levels = np.unique([low, middle, high])
    shared = curve.shared_sd * target.slope(curve.at(target.forward(np.array([middle]))))[0]
    return {
        "calibration": _calibration_line(levels, calibration.moved(levels)),
        "error that all raters share": f"sd {figure(shared)}",
    }


def _calibration_line(of_crowd: Floats, corrected: Floats) -> str:
    pairs = zip(of_crowd, corrected, strict=True)
    return "corrects " + ", ".join(f"{figure(a)} to {figure(b)}" for a, b in pairs)


def _correction_lines(calibration: ByReferences, data: Observations) -> dict[str, str]:
    """What the references make of a low, a middling and a high level, and of each condition."""
    back = data.transform.unbounded
    correction = calibration.correction
    levels = np.quantile(data.y, [0.1, 0.5, 0.9])
    lines = {"calibration": _calibration_line(back(levels), back(correction(levels)))}
    for k, name in enumerate(calibration.truth.conditions.names, start=1):
        covariates = correction.covariates.usual(levels[[1, 1]])
        covariates[:, k] = correction.covariates.well_seen[:, k]
        low, high = back(correction(covariates[:, 0], covariates[:, 1:]))
        lines[f"effect of {name} against the references"] = (
            f"corrects {figure(back(levels)[1])} to {figure(low)} at {name} "
            f"{figure(covariates[0, k])}, and to {figure(high)} at {figure(covariates[1, k])}"
        )
    return lines


def _monitor_lines(calibration: ByReferences, transform: Transform) -> dict[str, str]:
    """The noise that was estimated for monitors that state none, at a typical value."""
    pairing = calibration.pairing
    unstated = np.unique(pairing.monitor[np.isnan(pairing.sd)])
    if not len(unstated):
        return {}
    typical = transform.forward(np.median(pairing.value, keepdims=True))
    noise = calibration.noise[unstated] * transform.slope(typical)
    ends = dict.fromkeys(map(figure, (noise.min(), noise.max())))
    return {"noise of a reference": "sd " + " to ".join(ends)}
