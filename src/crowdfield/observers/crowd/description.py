"""What users are told of the crowd model's observers: their figures, and the summary's lines."""

import numpy as np

from crowdfield import priors
from crowdfield.arrays import Floats
from crowdfield.figures import figure
from crowdfield.observers.crowd import components
from crowdfield.observers.crowd.assessment import Assessment
from crowdfield.observers.crowd.parameters import MAIN_GROUP
from crowdfield.observers.crowd.raw_errors import Materiality
from crowdfield.observers.evidence import FaultEvidence, ObserverErrors
from crowdfield.observers.faults.condition import Condition, shared_columns
from crowdfield.observers.interface import Observations, Remarks

_TRUST_AT_TOLERANCE = 0.1  # the least that an observer has whose error is within the tolerance
_HANDLING = {
    "unrelated": "It is left out.",
    "inverted": "It is turned round.",
    "colluding": "They count as one.",
}


def observer_errors(
    assessment: Assessment, evidence: FaultEvidence, materiality: Materiality
) -> ObserverErrors:
    """Each observer's bias, gain, noise, trust and usefulness, with sentences on its faults.

    Offset and gain are against the truth. Trust and reasons are against the observer's make.
    """
    totals = assessment.totals
    parameters = assessment.parameters
    observers = parameters.observers
    hyper = parameters.hyper
    of_peers = (hyper.centres[parameters.peers] - hyper.main_centre) * assessment.column_means
    gain = assessment.response.gain / hyper.group_gains[MAIN_GROUP]
    offset_variance = _offset_variance(assessment)
    sound_error = parameters.sound_noise + hyper.bias_sd**2

    # Usefulness is the precision of a corrected reading, over that of a sound one.
    left = (observers.noise + offset_variance) * observers.source_size
    kept = (1 - (totals.outliers + totals.stuck) / totals.rows) * ~observers.dropped
    usefulness = np.minimum(gain**2 * sound_error / left, 1) * kept
    sound_share = hyper.bias_weights[components.SOUND]
    usefulness = evidence.average_if_unchecked(usefulness, sound_share)
    least_trust = _TRUST_AT_TOLERANCE / np.maximum(materiality.used_tolerance, 1)
    least_trust = least_trust * (evidence.main == "ok")
    trust = least_trust + (1 - least_trust) * _trust(assessment, sound_error)
    trust = evidence.average_if_unchecked(trust, sound_share)
    return ObserverErrors(
        readings=totals.given.astype(int),
        typical=assessment.typical,
        offset=assessment.relative_offset + of_peers.sum(axis=1),
        offset_sd=np.sqrt(offset_variance),
        gain=gain,
        gain_sd=np.where(
            observers.gain_variance > 0, assessment.response.gain_sd, priors.UNSEEN_GAIN_SD
        ),
        noise=observers.noise,
        sound_noise=parameters.sound_noise,
        trust=trust,
        usefulness=np.maximum(usefulness, trust * ~observers.dropped),
        relative=(assessment.relative_offset, assessment.relative_gain),
        outliers=np.round(totals.outliers * totals.given / totals.rows),
        stuck=totals.stuck,
        ring_size=np.bincount(observers.group)[observers.group],
        in_step=observers.source_size > 1,
    )


def remarks(
    assessment: Assessment,
    evidence: FaultEvidence,
    materiality: Materiality,
    data: Observations,
) -> Remarks:
    return Remarks(
        fitted=_fitted_lines(assessment, data),
        notes=_notes(round(assessment.totals.witnessed.sum())),
        tolerance=_default_tolerance(assessment, materiality),
        explanations=_explanations(assessment, evidence)
        | _unsteady_explanations(assessment, evidence, materiality),
        handling=_HANDLING,
    )


def _trust(assessment: Assessment, sound_error: Floats) -> Floats:
    """A sound observer's mean squared error over this one's, before any correction."""
    totals = assessment.totals
    parameters = assessment.parameters
    observers = parameters.observers
    bias = parameters.relative_bias
    variance = assessment.moments(parameters.design.shape)[1]
    # The posterior's trust counts bias and noise. This is the rest of the error.
    rest = np.maximum(assessment.relative_offset**2 - bias**2 + variance, 0)
    rest += (totals.outlier_error + totals.stuck_error) / totals.rows
    rest += observers.colludes * (bias**2 + observers.noise)
    return 1 / (1 / observers.trust + rest / sound_error)


def _offset_variance(assessment: Assessment) -> Floats:
    """The variance of each offset at its typical truth, where an uncertain gain adds nothing."""
    observers = assessment.parameters.observers
    if assessment.rated:
        return observers.bias_variance
    of_mean = (observers.noise + assessment.loo_variance) / assessment.totals.rows
    return np.minimum(observers.bias_variance, assessment.shared_variance + 4 * of_mean)


def _explanations(assessment: Assessment, evidence: FaultEvidence) -> dict[int, str]:
    """The faults' own sentences. Of several with one verdict, the largest coefficient's is used."""
    own = assessment.parameters.relative_coefficients
    unit = assessment.transform.slope(assessment.typical)
    largest = np.full(len(own), -1.0)
    found = {}
    for fault, span in assessment.parameters.design:
        size = np.abs(own[:, span]).max(axis=1)
        for j in np.flatnonzero((evidence.main == fault.verdict) & (size > largest)).tolist():
            largest[j] = size[j]
            if reason := fault.reason(own[j, span], unit[j]):
                found[j] = reason
    return found


def _unsteady_explanations(
    assessment: Assessment, evidence: FaultEvidence, materiality: Materiality
) -> dict[int, str]:
    """Sentences on the noisy observers whose usual scatter is not what sets them apart."""
    usual = assessment.parameters.observers.noisy_probability < 0.5
    lately = materiality.lately
    ratio = np.sqrt(materiality.varying / materiality.varying_null.typical)
    return {
        j: "Its readings have lately begun to scatter far more than they did."
        if lately[j]
        else f"Most of its readings are sound, but its error varies {ratio[j]:.1f} times as much "
        "as a sound observer's."
        for j in np.flatnonzero((evidence.main == "noisy") & usual).tolist()
    }


def _default_tolerance(assessment: Assessment, materiality: Materiality) -> str:
    """Words for the tolerance that was learned from the crowd.

    In the user's units, for a typically placed observer at a typical value.
    """
    transform = assessment.transform
    level = np.median(assessment.typical, keepdims=True)

    def size(variance: float) -> str:
        return figure(float(transform.slope(level)[0] * np.sqrt(variance)))

    typical = figure(transform.unbounded(level)[0])
    where = "" if transform.kind == "linear" else f" in a reading of {typical}"
    if not materiality.learns:
        return f"{size(assessment.parameters.hyper.main_noise)}{where}, a sound observer's noise"
    sound = float(np.median(materiality.sound_variance))
    return (
        f"an error of {size(sound * materiality.null.limit)}{where}, or a scatter of "
        f"{size(sound * materiality.varying_null.limit)}; chosen from the data"
    )


def _fitted_lines(assessment: Assessment, data: Observations) -> dict[str, str]:
    hyper = assessment.parameters.hyper
    unit = float(data.transform.slope(np.zeros(1))[0])
    lines = {"noise of a sound observer": f"sd {figure(unit * hyper.main_noise**0.5)}"}
    if np.median(assessment.totals.rows) > 1:
        lines["bias of a sound observer"] = f"sd {figure(unit * hyper.bias_sd)}"
    if data.stated is not None:
        ratio = (hyper.main_noise / np.median(data.stated)) ** 0.5
        lines["stated sd"] = f"a sound observer's noise is {ratio:.2f} times what it states"
    for make, name in enumerate(data.group_ids):
        group = assessment.parameters.peers[data.group == make].max()
        if group != MAIN_GROUP:
            offset = unit * (hyper.group_biases[group] - hyper.group_biases[MAIN_GROUP])
            gain = hyper.group_gains[group] / hyper.group_gains[MAIN_GROUP]
            lines[f"group {name}"] = (
                f"reads {figure(offset, signed=True)} at a typical value, with gain {gain:.2f} "
                f"and noise of sd {figure(unit * hyper.noise[group] ** 0.5)}"
            )
    for fault in hyper.design.faults:
        if isinstance(fault, Condition):
            ends = np.full((2, len(data.condition_names)), np.nan)
            ends[:, fault.index] = fault.low, fault.high
            low, high = hyper.condition_effects @ shared_columns(hyper.design.faults, ends)
            lines[f"effect of {fault.name} between neighbours"] = (
                f"{figure(unit * (high - low), signed=True)} "
                f"from {figure(fault.low)} to {figure(fault.high)}"
            )
    return lines


def _notes(witnesses: int) -> list[str]:
    if not witnesses:
        return []
    return [
        f"{witnesses:,} readings show a local event on which neighbours agree. It is "
        "on the map, and does not count against them."
    ]
