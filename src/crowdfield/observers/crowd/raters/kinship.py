"""Ratings of one item whose errors are partly the same: a rater's repeats, and a family's ratings.

The mean of n errors with the correlation rho has the variance of a mean of n / (1 + (n - 1) rho)
independent ones. So each rating's variance is multiplied by its redundancy, a design effect:

    1 + (k - 1) rho_repeats + (n - k) rho_family,

where its rater gave k ratings of the item and its family n. A family is left out together when its
members are checked, so a member's noise includes what it shares.
"""

from dataclasses import replace

import numpy as np

from crowdfield import priors
from crowdfield.arrays import TINY, Floats, Ints, means, pairs, sums
from crowdfield.observers.crowd.local.residuals import Residuals
from crowdfield.observers.crowd.local.state import ReadingState
from crowdfield.observers.crowd.parameters import ObserverPosterior, Parameters
from crowdfield.observers.crowd.raters.families import LEAST_SHARED
from crowdfield.observers.evidence import Families

_MOST_RELATED = 0.4  # `independence` is zero once this share of voices are extra family members


def with_repeats_as_one(state: ReadingState) -> ReadingState:
    """The first state, in which a rater's repeats of an item count as one rating together."""
    repeats = _cell_sizes(state.data.observer, state).astype(float)
    return replace(state, redundancy=repeats, worth=1 / repeats)


def update_redundancy(state: ReadingState, parameters: Parameters) -> ReadingState:
    """The stage that renews `redundancy`, and `worth`: repeats tell less of their rater too."""
    observer = state.data.observer
    source = state.each(parameters.observers.source)
    repeats = _cell_sizes(observer, state)
    in_family = _cell_sizes(source, state)
    if in_family.max() == 1:
        return replace(state, redundancy=np.ones(len(in_family)))
    of_rater, of_family = shared_errors(state, parameters)
    own = 1 + (repeats - 1) * of_rater[observer]
    return replace(state, redundancy=own + (in_family - repeats) * of_family[source], worth=1 / own)


def shared_errors(state: ReadingState, parameters: Parameters) -> tuple[Floats, Floats]:
    """The correlation of errors within each rater's repeats, and within each family, by source.

    Each is (J,), and is one less the ratio of the scatter within an item to the scatter that
    independent errors would give.
    """
    data = state.data
    residuals = Residuals(state, parameters)
    score = residuals.residual * np.sqrt(state.weight) * np.sign(residuals.gain)
    score /= state.each(np.sqrt(data.mean(score**2)) + TINY)
    own = residuals.noise / residuals.variance  # the rest of a score is the prediction's error

    rater_item, first = pairs(data.observer, data.site)
    scatter, total = _within(rater_item, score, own, data.observer, data.observers)
    pooled = scatter.sum() / (total.sum() + TINY)
    of_rater = 1 - (scatter + priors.REPEATS_WORTH * pooled) / (total + priors.REPEATS_WORTH)

    source = state.each(parameters.observers.source)[first]
    cell = pairs(source, data.site[first])[0]
    scatter, total = _within(cell, means(rater_item, score), own[first], source, data.observers)
    of_family = (total - scatter) / (total + TINY)
    return np.maximum(of_rater, 0), np.maximum(of_family, 0)


def with_one_bias_for_copies(parameters: Parameters) -> Parameters:
    """Widen the priors of copies' biases, so that together they hold the level as one rater."""
    observers = parameters.observers
    observers = replace(observers, prior_variance=observers.prior_variance / observers.voice)
    return replace(parameters, observers=observers)


def independence(observers: ObserverPosterior, shared: Floats) -> float:
    """How far agreement is evidence of accuracy: from 1, with no families, down to 0.

    It falls in a straight line with the families' voices, less one for each family. Copies have one
    voice between them, so they do not lower it. `shared` is each family's correlation of errors.
    """
    voices = sums(observers.source, observers.voice, len(shared))
    related = np.sum(np.maximum(voices - 1, 0) * (shared > LEAST_SHARED))
    return float(max(1 - related / voices.sum() / _MOST_RELATED, 0))


def with_hedged_weights(
    state: ReadingState, parameters: Parameters, independence: float
) -> ReadingState:
    """Make the weights of an item's ratings more equal, the more of the panel is related.

    What a family shares may be an error, or something that only its members see, and the raters
    outside it may share an error too. The ratings cannot tell, so the weights are a mixture. One
    part is the precisions p. The other ignores families, and adds the items' variance to each
    rating's, which evens out precise raters and still discounts careless ones. With the mixed
    weights w, an item's mean has the variance sum(w^2 / p).
    """
    if independence == 1:
        return state
    site = state.data.site
    residuals = Residuals(state, parameters)
    precision = residuals.gain**2 / residuals.row_variance + TINY
    alone = 1 / (precision * state.redundancy) + np.var(state.loo.mean)
    count = state.each(parameters.observers.voice) / _cell_sizes(state.data.observer, state) / alone
    weight = independence * precision / sums(site, precision)[site]
    weight += (1 - independence) * count / sums(site, count)[site]
    variance = sums(site, weight**2 / precision)[site]
    return replace(state, redundancy=state.redundancy * precision * variance / weight)


def families(source: Ints, shared: Floats, kept: Ints) -> Families:
    """The sources of several raters whose errors are correlated enough to be named."""
    sizes = np.bincount(source, minlength=len(source))
    firsts = np.flatnonzero((sizes > 1) & (shared > LEAST_SHARED))
    number = np.zeros(len(source), np.int64)
    number[firsts[np.argsort(-sizes[firsts], kind="stable")]] = np.arange(len(firsts)) + 1
    return Families(number[source], shared[source], kept)


def _cell_sizes(owner: Ints, state: ReadingState) -> Ints:
    """For each rating, how many its `owner`, a rater or a family, gave of that item."""
    cell = pairs(owner, state.data.site)[0]
    return np.bincount(cell)[cell]


def _within(
    cell: Ints, score: Floats, own: Floats, owner: Ints, count: int
) -> tuple[Floats, Floats]:
    """Each owner's squares about its cells' means, and what independent errors would give."""
    freedom = 1 - 1 / np.bincount(cell)[cell]
    squares = (score - means(cell, score)[cell]) ** 2
    return sums(owner, squares, count), sums(owner, own * freedom, count)
