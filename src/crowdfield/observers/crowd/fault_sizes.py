"""Which faults the crowd model is sure of, and their sizes. They must be both likely and large."""

import numpy as np

from crowdfield.arrays import Flags, Floats
from crowdfield.observers.crowd import components
from crowdfield.observers.crowd.assessment import Assessment
from crowdfield.observers.crowd.raw_errors import Materiality
from crowdfield.observers.evidence import FaultEvidence, UserLine
from crowdfield.observers.faults.fault import FEWEST_FOR_SHAPE

LIKELY = 0.9  # the posterior probability that a fault must have to be named
_LARGE = 0.5  # its variance must also exceed this share of a sound observer's noise variance
_TASTE = 0.1  # of a rater's noise variance, for an error that follows a condition
_UNUSUAL = 3.0  # a coefficient must exceed so many sds of the sound observers' coefficients
_FEW_READINGS = 2
_FAR_OUT = 4.0  # sds by which so few readings must be off
_SURELY_NEGATIVE = 1.5  # sds by which an inverted observer's gain is below zero
_OFTEN_STUCK = 0.1  # an observer with a larger share of stuck readings is `stuck`
_MANY_OUTLIERS = 0.05  # and one with a larger share of outliers is `noisy`
_UNINFORMED = 0.5  # a leave-out variance that checks nobody, where the data's own is one


def sure_faults(assessment: Assessment) -> FaultEvidence:
    """The faults that the model is sure of, whether or not they are within the tolerance."""
    totals = assessment.totals
    observers = assessment.parameters.observers
    sizes, offset = _shape_sizes(assessment)
    sizes["biased"] = _bias_size(assessment, offset)
    sizes |= _in_users_units(assessment, sizes)

    noisy = (observers.noisy_probability > LIKELY) & (totals.rows > 1)
    many_outliers = totals.outliers > np.maximum(_MANY_OUTLIERS * totals.rows, 2)
    sizes["noisy"] = noisy * observers.noise + many_outliers * totals.outlier_error / totals.rows
    stuck_error = totals.stuck_error / totals.rows
    sizes["stuck"] = stuck_error * (stuck_error > _LARGE * assessment.parameters.sound_noise)
    gross = {
        "inverted": assessment.relative_gain + _SURELY_NEGATIVE * assessment.response.gain_sd < 0,
        "unrelated": observers.dropped,
        "stuck": totals.stuck > _OFTEN_STUCK * totals.rows,
        "colluding": observers.colludes,
    }
    return FaultEvidence(sizes, gross, checked=~_unchecked(assessment))


def material_faults(found: FaultEvidence, materiality: Materiality) -> FaultEvidence:
    """Drop the faults that are within the tolerance, and add large errors of no known shape."""
    sizes = {name: size * materiality.matters for name, size in found.sizes.items()}

    whole = materiality.whole
    unnamed = materiality.conspicuous & (found.main == "ok")
    size = whole * materiality.sound_variance * unnamed
    steady = materiality.varying < whole / 2
    sizes["biased"] = sizes["biased"] + size * steady
    sizes["noisy"] = sizes["noisy"] + size * ~steady
    late = materiality.lately & (FaultEvidence(sizes, found.gross, found.checked).main == "ok")
    sizes["noisy"] = sizes["noisy"] + whole * materiality.sound_variance * late
    return FaultEvidence(sizes, found.gross, found.checked)


def _shape_sizes(assessment: Assessment) -> tuple[dict[str, Floats], Floats]:
    """The sizes of the faults that have columns, and the offset that they leave unexplained."""
    parameters = assessment.parameters
    design = parameters.design
    response = assessment.response
    probabilities = parameters.observers.fault_probabilities
    of_response = probabilities[:, [fault.follows_truth for fault in design.faults]].sum(axis=1)
    least = _LARGE * parameters.sound_noise
    offset = parameters.relative_bias + response.mean
    sizes: dict[str, Floats] = {}
    for index, (fault, span) in enumerate(design):
        is_gain = fault.follows_truth and span.start == design.gain
        own = response.slope[:, None] if is_gain else parameters.relative_coefficients[:, span]
        mean, variance = assessment.moments(span)
        probability = probabilities[:, index]
        if fault.follows_truth:
            variance = response.line if is_gain else response.bend
            probability = of_response
        named = (probability > LIKELY) & (variance > least)
        named &= np.any(np.abs(own) > _UNUSUAL * parameters.hyper.spreads[span], axis=1)
        if assessment.rated and fault.verdict == "conditional":
            named |= _has_taste(own[:, 0], assessment)
        named &= assessment.totals.rows >= FEWEST_FOR_SHAPE
        if fault.follows_truth:
            # A bend, or a gain about the user's zero, brings an offset, which is no second fault.
            # `rest` is the offset that would remain without it.
            if is_gain:
                rest = offset + response.slope * (_users_zero(assessment) - assessment.typical)
            else:
                rest = np.where(offset**2 < 4 * variance, 0, offset)
            explains = named & (np.abs(rest) < np.abs(offset))
            mean = np.where(explains, offset, 0)
            offset = np.where(explains, rest, offset)
        sizes[fault.verdict] = np.maximum(sizes.get(fault.verdict, 0), named * (variance + mean**2))
    return sizes, offset


def _has_taste(slope: Floats, assessment: Assessment) -> Flags:
    """Which raters' errors follow a condition, such as an answer's length.

    A panel is too small to show how far sound raters differ, so each is set against the median.

    `slope` is on a condition's standard score. A taste for length, or for one's own work, matters
    even where it is less than the noise.
    """
    square = (slope - np.median(slope)) ** 2 / assessment.parameters.observers.noise
    return np.asarray((square > _TASTE) & (square * assessment.totals.rows > _FAR_OUT**2))


def _users_zero(assessment: Assessment) -> Floats | float:
    """The user's zero on the working scale, or NaN if that scale is not linear."""
    transform = assessment.transform
    return transform.forward(np.zeros(1)) if transform.kind == "linear" else np.nan


def _bias_size(assessment: Assessment, offset: Floats) -> Floats:
    """The square of each `offset` that is likely a fault and is large, and otherwise zero."""
    parameters = assessment.parameters
    observers = parameters.observers
    rows = assessment.totals.rows
    least = np.maximum(np.sqrt(parameters.sound_noise), _UNUSUAL * parameters.hyper.bias_sd)
    # The truth's own fine detail has long tails, and a reading or two cannot be told from it.
    fine = _FAR_OUT * np.sqrt(parameters.sound_noise + assessment.shared_variance)
    least = np.where(rows <= _FEW_READINGS, np.maximum(least, fine), least)
    likely = 1 - observers.bias_probabilities[:, components.SOUND] > LIKELY
    lone = (rows == 1) & (observers.noisy_probability > LIKELY)  # one reading is off, not noisy
    return np.where(lone, observers.noise, offset**2 * likely * (np.abs(offset) > least))


def _in_users_units(assessment: Assessment, sizes: dict[str, Floats]) -> dict[str, Floats]:
    """Choose afresh between `biased` and `scaled`, by the response in the user's units.

    An offset on a log scale is a gain in the user's units, and other bent scales mix the two too.
    """
    transform = assessment.transform
    if transform.kind == "linear" or "scaled" not in sizes:
        return {}
    relative = (assessment.relative_offset, assessment.relative_gain)
    truth, bias, gain = UserLine.of(transform, assessment.typical, *relative)
    scaled = np.abs(bias - (gain - 1) * truth) < np.abs(bias) / 2
    scaled |= np.abs(gain - 1) * truth > 2 * np.abs(bias)
    scaled &= assessment.parameters.observers.gain_variance > 0
    scaled &= assessment.totals.rows >= FEWEST_FOR_SHAPE
    size = sizes["biased"] + sizes["scaled"]
    return {"biased": size * ~scaled, "scaled": size * scaled}


def _unchecked(assessment: Assessment) -> Flags:
    """Those of whom the others know too little, or whose errors are too slow to average out."""
    observers = assessment.parameters.observers
    rows = assessment.totals.rows
    unknown = observers.offset_variance - observers.noise / rows
    if assessment.rated:
        return (unknown > _UNINFORMED) | (rows <= _FEW_READINGS)
    # One sound reading would show an offset this well. Any more variance is its own noise.
    unknown = np.minimum(unknown, assessment.parameters.sound_noise + assessment.loo_variance)
    return np.maximum(unknown, assessment.shared_variance) + assessment.loo_variance > _UNINFORMED
