"""Where the priors are centred, and how wide they are for sound observers.

The readings cannot show an error that everybody shares, so each group's centre is put on its
largest set of observers who agree. For one coefficient, observer j has an estimate t_j with the
sampling variance v_j, and

    t_j ~ p N(centre, v_j + spread^2) + (1 - p) Student's t about the centre.

The share p of sound observers and their spread are integrated over a grid.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import special

from crowdfield import priors
from crowdfield.arrays import Floats, Ints, spaced
from crowdfield.observers.crowd.design import Design
from crowdfield.observers.crowd.local.statistics import Statistics
from crowdfield.observers.crowd.parameters import (
    FIRST_SPREAD,
    MAIN_GROUP,
    Hyperparameters,
    Parameters,
)
from crowdfield.observers.crowd.population.singles import single_readings

_SOUND_SHARES = np.array([0.3, 0.6, 0.85, 0.98], np.float32)  # the grid of p
_SPREADS = np.geomspace(0.01, 100, 21)  # the grid of spreads, in sds of the noise
_FAULTY_DEGREES = 8  # of freedom of Student's t
_MOVE_PENALTY = 2.0  # nats by which a new centre must beat the present one
_CENTRE_PRECISION = 0.1  # of a prior about zero, so that vague estimates hardly move a centre
_ROBUST_TO_SD = 1.3  # turns the root mean square of gaps, cut at their upper quartile, into an sd
_OUTLYING = 8.0  # sds beyond which an estimate is left out of an average
_LEAST_GAIN = 0.2  # that the main group must have to set the scale
_BEND_DAMPING = 0.5  # the share of the main group's bend that one step takes out of the scale
_MOST_BEND = 0.1  # that one step takes out
_SEARCHED_OBSERVERS = 150  # the size of the sample on which candidate centres are scored
_FEWEST_SEARCHED = 40  # that sample is drawn from the more precise half, or at least this many
_MOST_OBSERVERS = 2400  # the size of the sample for everything else


class _Estimates(NamedTuple):
    """Each observer's coefficients with no prior, (J, K + 1), and their sampling variances."""

    value: Floats
    variance: Floats


def find_consensus(statistics: Statistics, parameters: Parameters, single: bool) -> Hyperparameters:
    """The hyperparameters with new centres and spreads, and the error sizes that follow.

    With `single`, the noise is learned here too, as `singles` describes.
    """
    hyper = parameters.hyper
    bias = hyper.design.bias
    centres, estimates = _centres(statistics, parameters)
    gaps = estimates.value - centres[parameters.observers.group]
    noise_sd = np.sqrt(hyper.main_noise)
    spreads = hyper.spreads.copy()
    for column in np.flatnonzero(spreads > 0):
        at = (parameters.observers.original, column)
        spreads[column] = _spread(gaps[at], estimates.variance[at], float(noise_sd))

    shared = statistics.shared_variance / statistics.rows
    if single:  # in a single reading, bias and noise are one
        if not hyper.stated_sd_holds:
            noise_factor = (estimates.variance[:, bias] - shared) / parameters.observers.noise
            hyper, shift = single_readings(gaps[:, bias], shared, noise_factor, hyper)
            centres[:, bias] += shift
        noise_sd = np.sqrt(hyper.main_noise)
        spreads[bias] = FIRST_SPREAD * noise_sd
    varying = statistics.loo_variance / statistics.rows
    return replace(
        hyper,
        centres=centres,
        spreads=spreads,
        error_sd=float(np.sqrt(noise_sd**2 + spreads[bias] ** 2 + np.median(shared))),
        loo_variance=float(np.median(shared) + np.median(varying)),
    )


def _centres(statistics: Statistics, parameters: Parameters) -> tuple[Floats, _Estimates]:
    """The groups' centres, and the observers' estimates with the inverted ones turned round.

    The bends are found first. The gain and then the bias are estimated with each observer's
    response held at its group's, so that they describe the group's average response.
    """
    design = parameters.design
    observers = parameters.observers
    response = design.response
    noise_sd = float(np.sqrt(parameters.hyper.main_noise))
    own = _estimates(statistics, observers.coefficients, design)
    held = observers.coefficients.copy()
    held[:, response] = 0
    slopes = design.gains(_estimates(statistics, held, design).value)
    sign = _sign_in_group(slopes, own.variance[:, design.gain], parameters)
    own = own._replace(value=_times_sign(own.value, sign, design))

    centres = parameters.hyper.centres.copy()
    voting = observers.original & ~observers.dropped
    for column in [*response[::-1], design.bias]:
        is_bend = column not in (design.gain, design.bias)
        values = own.value
        if not is_bend:
            held[:, response] = _times_sign(centres[observers.group], sign, design)[:, response]
            values = _times_sign(_estimates(statistics, held, design).value, sign, design)
        for group in np.unique(observers.group[voting]):
            members = (observers.group == group) & voting
            estimate = values[members, column]
            variance = own.variance[members, column]
            if is_bend:
                centres[group, column] = _robust_mean(estimate, variance)
            else:
                centres[group, column] = _mode(estimate, variance, noise_sd, centres[group, column])
        if is_bend:  # bending the scale is only approximate, so go part of the way
            bend = centres[MAIN_GROUP, column]
            centres[:, column] -= bend - np.clip(_BEND_DAMPING * bend, -_MOST_BEND, _MOST_BEND)
    if abs(design.gains(centres[MAIN_GROUP])) < _LEAST_GAIN:
        centres[MAIN_GROUP, design.shape] = 0  # those who ignore the truth cannot set its scale
    return centres, own


def _sign_in_group(slope: Floats, variance: Floats, parameters: Parameters) -> Floats:
    """-1 for an observer whose slope clearly opposes the majority of its group, and otherwise 1."""
    group = parameters.observers.group
    sign = np.where(slope**2 > 4 * variance, np.sign(slope), 0)
    majority = np.where(np.bincount(group, sign) >= 0, 1, -1)[group]
    return np.where(sign == -majority, -1.0, 1.0)


def _times_sign(coefficients: Floats, sign: Floats, design: Design) -> Floats:
    """The coefficients of each response times its sign."""
    turned = coefficients.copy()
    if design.has_gain:
        turned[:, design.response] *= sign[:, None]
        turned[:, design.gain] += sign - 1  # the coefficient is the gain less one
    return turned


def _estimates(statistics: Statistics, held: Floats, design: Design) -> _Estimates:
    """Least squares for each coefficient alone, with the others at the values `held`.

    With the centred Gram matrix S, theta_k = held_k + (S_ke - S_k. held) / S_kk, whose variance is
    1 / S_kk. The bias is the weighted mean of what `held` leaves of the error.
    """
    shape = design.shape
    held = held[:, shape]
    centred = statistics.centred_gram(design)
    squares = np.maximum(np.einsum("jaa->ja", centred)[:, shape], 0) + 1e-6
    left = centred[:, shape, design.error] - np.einsum("jab,jb->ja", centred[:, shape, shape], held)

    weight = statistics.gram[:, design.bias, design.bias] + 1e-9
    means = statistics.gram[:, design.bias] / weight[:, None]
    offset = means[:, design.error] - np.sum(means[:, shape] * held, axis=1)

    variance = 1 / (np.column_stack([squares, weight]) * statistics.reading_worth[:, None])
    variance[:, design.bias] += statistics.shared_variance / statistics.rows
    return _Estimates(np.column_stack([held + left / squares, offset]), variance)


def _mixture(gap: Floats, variance: Floats, noise_sd: float) -> tuple[Floats, Floats]:
    """The model above on its grid, for gaps t_j - centre of shape (..., J).

    Returns the log posterior, (shares, spreads, ...), and each observer's weight in the centre,
    (shares, spreads, ..., J): its probability of being sound, over v_j + spread^2.
    """
    gap = gap.astype(np.float32)  # for speed
    variance = variance.astype(np.float32)
    like_gap = [1] * gap.ndim

    # The faulty component's squared scale is about twice the precise estimates' mean square.
    precise = variance < 4 * np.median(variance)
    usual = np.mean(gap[..., precise] ** 2, axis=-1, keepdims=True)
    # A vague estimate widens only its own tail. Without that, a gross one could not be faulty.
    own = ~precise * gap**2 / len(precise)
    faulty_variance = variance + 2 * (usual + own) + noise_sd**2
    tail = (1 + gap**2 / faulty_variance / _FAULTY_DEGREES) ** ((_FAULTY_DEGREES + 1) / 2)
    faulty = 1 / (np.sqrt(faulty_variance) * tail)
    sound_variance = variance + ((noise_sd * _SPREADS) ** 2).astype(np.float32).reshape(
        -1, *like_gap
    )
    sound = np.exp(-np.minimum(gap**2 / sound_variance / 2, 60)) / np.sqrt(sound_variance)
    share = _SOUND_SHARES.reshape(-1, 1, *like_gap)
    density = share * sound + (1 - share) * faulty

    log_prior = -((np.log(_SPREADS / priors.SOUND_SPREAD) / priors.SOUND_SPREAD_LOG_SD) ** 2) / 2
    log_posterior = np.log(density).sum(axis=-1, dtype=float) + log_prior.reshape(-1, *like_gap[1:])
    weight = share * sound / density / sound_variance
    # The centre is integrated out by Laplace's method. Otherwise any few observers who happen to
    # be close would make a consensus.
    return log_posterior - np.log(weight.sum(axis=-1) + 1 / faulty_variance.min()) / 2, weight


def _mode(estimate: Floats, variance: Floats, noise_sd: float, present: float) -> float:
    """The centre of the sound observers: the best of some quantiles, then three steps of EM."""
    precise = np.argsort(variance, kind="stable")[: max(len(variance) // 2, _FEWEST_SEARCHED)]
    some: Ints = precise[spaced(len(precise), _SEARCHED_OBSERVERS)]
    candidates = np.r_[present, np.quantile(estimate[some], np.linspace(0.05, 0.95, 19))]
    log_posterior, _ = _mixture(estimate[some] - candidates[:, None], variance[some], noise_sd)
    score = special.logsumexp(log_posterior, axis=(0, 1)) + _MOVE_PENALTY * (candidates == present)
    centre = candidates[np.argmax(score)]

    some = spaced(len(estimate), _MOST_OBSERVERS)
    for _ in range(3):
        log_posterior, weights = _mixture(estimate[some] - centre, variance[some], noise_sd)
        weight = np.tensordot(special.softmax(log_posterior), weights, 2) + 1e-300
        centre = weight @ estimate[some] / (weight.sum() + _CENTRE_PRECISION)
    return float(centre)


def _robust_mean(estimate: Floats, variance: Floats) -> float:
    """A random-effects mean without the outliers. Bends have no mode: a few agree by chance."""
    gap = np.abs(estimate - np.median(estimate))
    scatter = np.average(np.minimum(gap, np.quantile(gap, 0.75)) ** 2, weights=1 / variance)
    weight = 1 / (variance + _ROBUST_TO_SD**2 * scatter)
    weight *= gap**2 * weight < _OUTLYING**2
    return float(weight @ estimate / (weight.sum() + _CENTRE_PRECISION))


def _spread(gap: Floats, variance: Floats, noise_sd: float) -> float:
    """The posterior geometric mean of the sound observers' spread."""
    some = spaced(len(gap), _MOST_OBSERVERS)
    log_posterior, _ = _mixture(gap[some], variance[some], noise_sd)
    return float(noise_sd * np.exp(special.softmax(log_posterior).sum(axis=0) @ np.log(_SPREADS)))
