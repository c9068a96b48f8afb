"""Each observer's posterior, from its sufficient statistics and the hyperparameters.

The error of an observer's reading i against the leave-one-observer-out prediction is

    e_i = x_i' theta + b + u + eps_i,    u ~ N(0, shared),    eps_i ~ N(0, r_l v_i).

x_i holds the K columns of the design, b is the observer's bias, and u is the error of the
prediction that is common to all of its readings. v_i is the variance under the present noise, and
r_l rescales it to level l of a grid. The prior is a product of three finite mixtures (`priors`):

    theta ~ N(m_s, diag(sd_s^2))    with weight w_s, for each of S shapes,
    b     ~ N(mu_c, tau_c^2)        with weight w_c, for each of C components,
    l     has the mass p_l,         for each of L levels.

Given (s, c, l) this is a Bayesian linear regression, whose evidence and posterior have a closed
form (Bishop 2006, Pattern Recognition and Machine Learning, sections 3.3 and 3.5). The posterior is
their average, weighted by the evidence. The offset o = b + u is first solved for under a flat
prior, so that one elimination serves all C components of the bias.

Arrays here have the J observers on their last axis.
"""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from crowdfield.arrays import Floats
from crowdfield.observers.crowd import components
from crowdfield.observers.crowd.design import Design
from crowdfield.observers.crowd.local.statistics import Statistics
from crowdfield.observers.crowd.parameters import Hyperparameters, ObserverPosterior, Parameters
from crowdfield.threads import in_parallel

LEAST_NOISE = 1e-9  # a variance
_NOISY = 4.0  # an observer is noisy above this multiple of its group's noise variance
_FLAT = 1e8  # the variance that stands for a flat prior
_NO_EPISODE = 30.0  # nats that rule out a searched fault where the search found nothing
_UNDERFLOW = -60  # log weights are cut here, since denormal numbers are slow
_OBSERVERS_AT_ONCE = 1024  # more leave the cache, and with fewer the threads wait for each other


class Responsibilities(NamedTuple):
    """What the hyperparameters are learned from, with a row for each observer."""

    shapes: Floats  # (J, S): posterior probabilities
    noise_components: Floats  # (J, components of the noise): posterior probabilities
    noise_likelihood: Floats  # (J, L): up to a factor for each observer


class _Regression(NamedTuple):
    """The data of some observers, and the priors that differ among them."""

    gram: Floats  # (K + 2, K + 2, J): the sum of [x, 1, e] [x, 1, e]' / v
    readings: Floats  # (J,): the effective number
    shared: Floats  # (J,): the variance of u
    centre: Floats  # (K + 1, J): the coefficients of the observer's group
    levels: Floats  # (L, J): the grid of noise variances
    ratio: Floats  # (L, J): r_l
    log_prior: Floats  # (L, J): log p_l
    sound_error: Floats  # (J,): the mean squared error of a sound observer


class _Moments(NamedTuple):
    """Posterior expectations under one shape, or under all. b and o are less the group's bias."""

    coefficients: Floats  # (K + 1, J): theta, and then the whole offset
    gain_square: Floats  # the square of the gain's coefficient
    bias: Floats
    bias_square: Floats
    bias_probabilities: Floats  # (C, J)
    level_probabilities: Floats  # (L, J)
    offset: Floats  # the estimate of o under the flat prior
    offset_variance: Floats  # of that estimate about b
    precision: Floats  # 1 / (offset_variance + tau_c^2)
    weighted_prior_mean: Floats  # precision * mu_c
    trust: Floats  # min(1, sound_error / (b^2 + noise))


class _Triangle(NamedTuple):
    """Normal equations after Gaussian elimination. Every entry is (L, J).

    Row i holds its pivot, then its entries for the later unknowns, and last its right-hand side.
    """

    unknowns: list[int]  # positions in the design; the offset is last
    rows: list[list[Floats]]
    misfit: Floats  # minus twice the log evidence, less a constant


def observer_posterior(
    statistics: Statistics, parameters: Parameters
) -> tuple[ObserverPosterior, Responsibilities]:
    work = partial(_posterior_of_some, statistics, parameters)
    parts = in_parallel(work, len(statistics.rows), _OBSERVERS_AT_ONCE)
    found: dict[str, Any] = {
        name: np.concatenate([part[name] for part in parts]) for name in parts[0]
    }
    responsibilities = Responsibilities(*(found.pop(name) for name in Responsibilities._fields))
    return replace(parameters.observers, **found), responsibilities


def _posterior_of_some(
    statistics: Statistics, parameters: Parameters, some: slice
) -> dict[str, Floats]:
    """The fields of `ObserverPosterior` that change, and those of `Responsibilities`."""
    hyper = parameters.hyper
    design = hyper.design
    present = parameters.observers.noise[some]
    typical = hyper.noise[parameters.observers.group[some]]
    masses = components.noise_masses(present, typical, hyper.noise_spread, hyper.loo_variance)
    masses *= hyper.noise_weights[:, None, None]
    level_prior = masses.sum(axis=0)
    regression = _regression(statistics, parameters, some, level_prior)

    shapes = components.shapes(design, hyper.spreads)
    shape_probabilities, mean = _over_shapes(regression, shapes, hyper)
    grants = np.array([[k in shape.faults for shape in shapes] for k in range(len(design.faults))])
    grants = grants.reshape(len(design.faults), len(shapes))

    # The level whose precision is the expected precision, as in robust regression.
    precisions = mean.level_probabilities / regression.ratio
    noise = np.sum(precisions * regression.levels, axis=0) / precisions.sum(axis=0)
    noisy = regression.levels > _NOISY * typical + hyper.loo_variance
    likelihood = mean.level_probabilities / level_prior
    group_bias = regression.centre[design.bias]
    gain_variance = np.maximum(mean.gain_square - mean.coefficients[design.gain] ** 2, 0)
    return {
        "coefficients": mean.coefficients.T,
        "bias": mean.bias + group_bias,
        "bias_variance": np.maximum(mean.bias_square - mean.bias**2, 0),
        "gain_variance": gain_variance * design.has_gain,
        "noise": noise,
        "offset": mean.offset + group_bias,
        "offset_variance": mean.offset_variance,
        # The Gaussian prior that pulls on the offset as the mixture does on average.
        "prior_bias": mean.weighted_prior_mean / mean.precision + group_bias,
        "prior_variance": np.maximum(1 / mean.precision - mean.offset_variance, hyper.bias_sd**2),
        "fault_probabilities": (grants @ shape_probabilities).T,
        "bias_probabilities": mean.bias_probabilities.T,
        "noisy_probability": np.sum(mean.level_probabilities * noisy, axis=0),
        "trust": mean.trust,
        "shapes": shape_probabilities.T,
        "noise_components": np.sum(masses * likelihood, axis=1).T,
        "noise_likelihood": likelihood.T,
    }


def _regression(
    statistics: Statistics, parameters: Parameters, some: slice, level_prior: Floats
) -> _Regression:
    hyper = parameters.hyper
    group = parameters.observers.group[some]
    present = parameters.observers.noise[some]
    typical = hyper.noise[group]
    rows = statistics.rows[some]
    levels = np.maximum(present * np.exp(components.NOISE_GRID)[:, None], LEAST_NOISE)

    # r_l is the mean over readings of (the variance at level l) / v_i. Noise up to the group's
    # scales with a reading's stated variance, and any more is added to every reading alike.
    scaled = np.minimum(levels, typical) - np.minimum(present, typical)
    added = levels - present - scaled
    change = scaled * statistics.stated_precision[some] + added * statistics.precision[some]

    worth = statistics.reading_worth[some]
    return _Regression(
        gram=np.moveaxis(statistics.gram[some], 0, -1) * worth,
        readings=statistics.informative[some] * worth,
        shared=statistics.shared_variance[some] / rows,
        centre=hyper.centres[group].T,
        levels=levels,
        ratio=np.maximum(1 + change / rows, 1e-12),
        log_prior=np.log(level_prior),
        sound_error=typical + hyper.bias_sd**2,
    )


def _over_shapes(
    regression: _Regression, shapes: list[components.Shape], hyper: Hyperparameters
) -> tuple[Floats, _Moments]:
    """The posterior probability of each shape, (S, J), and the expectations over all of them."""
    evidence, moments = zip(*(_given_shape(regression, s, hyper) for s in shapes), strict=True)
    penalty = [_search_penalty(regression, shape, hyper.design) for shape in shapes]
    log_weight = np.array(evidence) - penalty + np.log(hyper.shape_weights)[:, None]
    probabilities = special.softmax(log_weight, axis=0)
    each_moment = (np.array(values) for values in zip(*moments, strict=True))
    mean = _Moments(*(np.einsum("sj,s...j->...j", probabilities, each) for each in each_moment))
    return probabilities, mean


def _search_penalty(regression: _Regression, shape: components.Shape, design: Design) -> Floats:
    """Minus the log prior of the episodes: each was picked among about n^2 stretches."""
    penalty = np.zeros(len(regression.readings))
    for index in shape.faults:
        if design.faults[index].searched:
            found = np.diagonal(regression.gram)[:, design.spans[index]] > 0
            penalty += found.sum(axis=1) * 2 * np.log1p(regression.readings)
            penalty += _NO_EPISODE * (~found.any(axis=1) & (len(shape.faults) == 1))
    return penalty


def _given_shape(
    regression: _Regression, shape: components.Shape, hyper: Hyperparameters
) -> tuple[Floats, _Moments]:
    """The log evidence for a shape, (J,), and the expectations under it.

    Under the flat prior the data give o ~ N(offset, flat_variance). With V = flat_variance +
    shared, component c multiplies the evidence by N(offset; mu_c, V + tau_c^2). With the
    pull = (offset - mu_c) / (V + tau_c^2), it gives

        E[b] = mu_c + tau_c^2 pull,    Var[b] = tau_c^2 V / (V + tau_c^2),
        E[o] = offset - flat_variance pull.
    """
    design = hyper.design
    # A slab's mean is relative to the group's gain: an inverted member mirrors its own group.
    prior_mean = regression.centre.copy()
    prior_mean[design.shape] += shape.mean[:, None] * design.gains(regression.centre.T)
    triangle = _eliminate(regression, prior_mean, shape.sd, design)
    pivot, right_side = triangle.rows[-1]
    flat_variance = 1 / pivot
    offset = right_side * flat_variance
    offset_variance = flat_variance + regression.shared

    # From here on, an array with three axes is (C, L, J).
    mu, tau_squared = (
        each[:, None, None] for each in components.biases(hyper.error_sd, hyper.bias_sd)
    )
    precision = 1 / (offset_variance + tau_squared)
    pull = (offset - mu) * precision
    log_weight = regression.log_prior - (triangle.misfit + pull * (offset - mu)) / 2
    largest = log_weight.max(axis=(0, 1))
    joint = np.exp(np.maximum(log_weight - largest, _UNDERFLOW)) * np.sqrt(precision)
    joint *= hyper.bias_weights[:, None, None]
    total = joint.sum(axis=(0, 1))
    joint /= total
    of_level = joint.sum(axis=0)

    def expected(values: Floats) -> Floats:
        weights = joint if values.ndim == 3 else of_level
        count = len(total)
        return np.einsum("ij,ij->j", weights.reshape(-1, count), values.reshape(-1, count))

    bias = mu + tau_squared * pull
    bias_square = bias**2 + tau_squared * offset_variance * precision
    shrinkage = flat_variance * np.sum(joint * pull, axis=0) / (of_level + 1e-300)
    solution = _back_substitute(triangle, offset - shrinkage)
    coefficients = prior_mean.copy()
    coefficients[triangle.unknowns] += [expected(values) for values in solution]

    gain_square = coefficients[design.gain] ** 2
    if triangle.unknowns[-2:] == [design.gain, design.bias]:
        # The gain's variance given the offset, and what the offset's own variance adds to it.
        gain_pivot, with_offset, _ = triangle.rows[-2]
        through_offset = (with_offset / gain_pivot) ** 2 * flat_variance
        gain_square = gain_square + expected(1 / gain_pivot)
        gain_square += expected(through_offset * (1 - flat_variance * precision))

    return largest + np.log(total), _Moments(
        coefficients=coefficients,
        gain_square=gain_square,
        bias=expected(bias),
        bias_square=expected(bias_square),
        bias_probabilities=joint.sum(axis=1),
        level_probabilities=of_level,
        offset=expected(offset),
        offset_variance=1 / expected(1 / offset_variance),
        precision=expected(precision),
        weighted_prior_mean=expected(precision * mu),
        trust=expected(np.minimum(regression.sound_error / (bias_square + regression.levels), 1)),
    )


def _eliminate(
    regression: _Regression, prior_mean: Floats, prior_sd: Floats, design: Design
) -> _Triangle:
    """Triangulate A d = h, for the coefficients' departure d from their prior mean m.

    With the design X, the weights W = diag(1 / v), the residual t = e - X m and the prior
    covariance D,

        A = X' W X / r + inv(D),    h = X' W t / r,
        misfit = t' W t / r + n log r + log det(A D) - h' inv(A) h.

    The systems are small and there are L J of them, so each entry is an array of its own.
    """
    gram = regression.gram
    ratio = regression.ratio
    explained = np.einsum("abj,bj->aj", gram[:, design.coefficients], prior_mean)
    right_side = gram[design.coefficients, design.error] - explained[design.coefficients]
    squares = gram[design.error, design.error] - explained[design.error]
    squares -= np.sum(prior_mean * right_side, axis=0)

    # In reverse, so that the gain comes just before the offset, where its variance can be read.
    free = np.flatnonzero(prior_sd > 0)[::-1]
    unknowns = [*free.tolist(), design.bias]
    prior_variances = [*prior_sd[free] ** 2, _FLAT]
    rows = [
        [entry / ratio for entry in (*gram[unknown, unknowns[i:]], right_side[unknown])]
        for i, unknown in enumerate(unknowns)
    ]
    misfit = squares / ratio + regression.readings * np.log(ratio)
    for i, (row, prior_variance) in enumerate(zip(rows, prior_variances, strict=True)):
        pivot = np.maximum(row[0], 0) + 1 / prior_variance
        row[0] = pivot
        misfit += np.log(pivot * prior_variance) - row[-1] ** 2 / pivot
        for k in range(1, len(row) - 1):
            factor = row[k] / pivot
            for below, entry in zip(rows[i + k], row[k:], strict=True):
                below -= factor * entry
    return _Triangle(unknowns, rows, misfit)


def _back_substitute(triangle: _Triangle, offset: Floats) -> list[Floats]:
    """The mean of each unknown, (L, J), given that of the last one."""
    solution = [offset]
    for pivot, *entries, right_side in triangle.rows[-2::-1]:
        known = sum(entry * value for entry, value in zip(entries, solution, strict=True))
        solution.insert(0, (right_side - known) / pivot)
    return solution
