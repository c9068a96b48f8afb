"""From a tile's errors to sums for each observer, which add up over tiles."""

import numpy as np

from crowdfield.arrays import Floats, means
from crowdfield.observers.crowd.amplitude import CALMEST
from crowdfield.observers.crowd.ledger import CLIP, Errors, Ledger
from crowdfield.observers.crowd.state import Account, Tally
from crowdfield.observers.faults import wild

_FEWEST_FOR_WILD = 5  # with fewer readings, a wild one cannot be told from a noisy observer
_UNKNOWABLE = 1e3  # the variance of the others' view of an isolated observer


def tally(errors: Errors, find_wild: bool) -> Tally:
    """The sums to judge on. With `find_wild`, the ledger's weights are renewed first."""
    ledger, population = errors.ledger, errors.population
    data, plain, residual = ledger.data, errors.expected_variance, errors.residual
    lively = ledger.amplitude + CALMEST
    # Where nothing happens at all, such as rain on a dry day, agreeing proves nothing.
    telling = ~ledger.stuck * ledger.amplitude / lively
    calmed = _about_episodes(ledger, residual) ** 2 / lively
    squares = calmed / np.maximum(plain, population.tame * np.minimum(ledger.claim, 1))
    bins = wild.binned(squares)
    may_be_wild = ledger.each(data.records.length >= _FEWEST_FOR_WILD) & find_wild
    if find_wild:
        ledger.weight[:] = np.where(may_be_wild, wild.weights(population.wild_shares)[bins], 1.0)
        _weigh_episodes(ledger, squares)
    weight = ledger.own(ledger.weight * ~ledger.stuck / (plain * lively))

    def total(values: Floats) -> Floats:
        return ledger.total(ledger.own(values))

    ones, contrasts = np.ones(len(weight)), np.vstack([ledger.contrasts, residual])
    rows = total(ones)
    serial = find_wild and data.space.clock is not None
    return Tally(
        gram=_products(ledger, [*ledger.columns, ones, errors.raw], weight),
        rows=rows,
        count=total(telling),
        plain=total(np.minimum(calmed, CLIP * plain) * ~ledger.stuck),
        by_claim=total(ledger.claim / plain),
        by_excess=total(1 / plain),
        doubt=total(errors.doubt),
        shared=_shared_doubt(errors, rows),
        surprises=wild.histogram(bins, ledger.own(telling * may_be_wild)),
        lagged=_lagged(ledger, residual, weight) if serial else np.zeros(2),
        contrasts=contrasts * weight @ contrasts.T,
    )


def account(errors: Errors) -> Account:
    ledger, squares = errors.ledger, errors.residual**2
    own = ledger.own(np.ones(len(squares)))
    stuck, spikes = own * ledger.stuck, own * ledger.wild
    return Account(
        rows=ledger.total(own),
        products=_products(ledger, [*ledger.columns, own], own),
        truth=ledger.total(own * errors.truth),
        doubt=ledger.total(own * errors.doubt),
        shared=_shared_doubt(errors, ledger.total(own)),
        stuck=ledger.total(stuck),
        stuck_error=ledger.total(stuck * squares),
        wild=ledger.total(spikes),
        wild_error=ledger.total(spikes * squares),
    )


def _shared_doubt(errors: Errors, rows: Floats) -> Floats:
    ledger = errors.ledger
    shared = ledger.total(ledger.own(ledger.others.shared)) * ledger.lasting_amplitude
    if not ledger.single:
        shared += rows * (ledger.lasting_amplitude - 1) * errors.population.spreads[-1] ** 2
    return shared + _UNKNOWABLE * ledger.isolated * rows


def _products(ledger: Ledger, columns: list[Floats], weight: Floats) -> Floats:
    products = np.zeros((ledger.data.observers, len(columns), len(columns)))
    for a, column in enumerate(columns):
        weighted = weight * column
        for b in range(a, len(columns)):
            products[:, a, b] = products[:, b, a] = ledger.total(weighted * columns[b])
    return products


def _lagged(ledger: Ledger, residual: Floats, weight: Floats) -> Floats:
    # About each observer's mean, which makes its successive scores unalike by 1 / count.
    score = (residual - ledger.each(ledger.data.mean(residual, weight))) * np.sqrt(weight)
    before = score[:-1] + score[1:] / ledger.each(np.maximum(ledger.data.counts - 1, 1))[1:]
    later = score[1:] * (ledger.who[1:] == ledger.who[:-1])
    return np.array([later @ before, later @ score[1:]])


def _about_episodes(ledger: Ledger, residual: Floats) -> Floats:
    """Less each episode's own level, or its readings would be too wild to prove it."""
    residual = residual.copy()
    for column in ledger.episodes:
        rows = np.flatnonzero(column)
        residual[rows] -= means(ledger.who[rows], residual[rows])[ledger.who[rows]]
    return residual


def _weigh_episodes(ledger: Ledger, squares: Floats) -> None:
    """Turn each episode down by as much as it is noisier than the rest of its record."""
    for column in ledger.episodes:
        rows = np.flatnonzero(column)
        roughness = means(ledger.who[rows], squares[rows] * ledger.weight[rows])
        ledger.weight[rows] /= np.maximum(roughness, 1)[ledger.who[rows]]
