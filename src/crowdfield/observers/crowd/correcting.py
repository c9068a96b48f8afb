"""From an opinion of the observers to the linear Gaussian problem that a solver takes."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from crowdfield.arrays import Floats
from crowdfield.observers.crowd.ledger import Errors
from crowdfield.solvers.rows import IGNORED, Rows, indicator

_WORTH_CORRECTING = 0.5  # of the variance of a sound error
_TEAM_VARIANCE = 1.0  # of a whole team's offset, where the data's own is one


def corrected_rows(errors: Errors) -> Rows:
    """Readings less their faults. Biases are left as effects, to be solved with the field."""
    ledger, data = errors.ledger, errors.ledger.data
    if data.space.place and ledger.faults:
        errors = _worth_correcting(errors)
    opinion, variance = errors.opinion, errors.row_variance
    bias, bias_variance = _bias_prior(errors)
    y = errors.level - ledger.each(bias) + errors.gain * errors.truth
    effects = indicator(ledger.who, data.observers)
    if teams := len(errors.population.centres) - 1:
        effects = sparse.hstack([effects, indicator(ledger.each(opinion.team) - 1, teams)], "csr")
    prior = np.r_[bias_variance, np.full(teams, _TEAM_VARIANCE)]
    gain = np.where(variance < IGNORED, errors.gain, 1.0)
    return Rows(y, gain, variance, ledger.each(opinion.voice), effects, prior)


def _bias_prior(errors: Errors) -> tuple[Floats, Floats]:
    """The crowd's prior on each bias, with what the observer's readings in other tiles say."""
    data, opinion = errors.ledger.data, errors.opinion
    elsewhere = (1 - data.counts / data.records.length) / opinion.offset_variance
    variance = 1 / (1 / opinion.prior_variance + elsewhere)
    pull = variance * elsewhere * (opinion.offset - opinion.prior_bias)
    return opinion.prior_bias + pull, variance


def _worth_correcting(errors: Errors) -> Errors:
    """Without the corrections that are small beside the noise.

    Those are often the neighbours' errors, and neighbours corrected towards each other would keep
    them for good.
    """
    ledger, opinion, population = errors.ledger, errors.opinion, errors.population
    own = opinion.coefficients - population.centres[opinion.team]
    own[:, -1] = 0
    part = ledger.shape(own)
    mean, square, doubt = (
        ledger.total(values) / ledger.data.counts for values in (part, part**2, errors.doubt)
    )
    size = np.maximum(square - mean**2, 0)
    left = 1 / (1 + (size / (population.noise[opinion.team] + doubt) / _WORTH_CORRECTING) ** 2)
    opinion = replace(
        opinion,
        coefficients=opinion.coefficients - left[:, None] * own,
        prior_bias=opinion.prior_bias + left * mean,
        offset=opinion.offset + left * mean,
        noise=opinion.noise + left**2 * size,
    )
    return replace(errors, opinion=opinion)
