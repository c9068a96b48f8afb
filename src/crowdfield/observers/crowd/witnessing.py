"""Finding a tile's local events once the field has settled, and clearing their witnesses."""

import numpy as np

from crowdfield.arrays import Flags, Floats, Ints, means, number
from crowdfield.observers.crowd.events import Eventful, Events, witnesses
from crowdfield.observers.crowd.ledger import Errors, Ledger
from crowdfield.solvers.base import Surface
from crowdfield.solvers.rows import Others

_REACH = 1.5  # times the distance to a witness's farthest neighbour


def hear_witnesses(errors: Errors) -> Flags:
    """Add events to the others' view. Returns the observers whose event was not believed."""
    ledger, opinion, population = errors.ledger, errors.opinion, errors.population
    data, others, near = ledger.data, ledger.others, ledger.neighbours
    if near is None or not data.space.place:
        return np.zeros(data.observers, bool)
    if ledger.step is not None:
        near = np.where(ledger.step[near] == ledger.step[:, None], near, -1)
    places = data.points[:, data.space.place][data.site]
    centre, noise = population.centres[opinion.team, -1], population.noise[opinion.team]
    counts = ~(opinion.dropped | opinion.colludes)

    # An event lasts as long as the records, or else it passes.
    middle, offset = data.runs.first + data.counts // 2, opinion.coefficients[:, -1] - centre
    stays = np.ones(data.observers, bool) if ledger.single else _stays(ledger, middle)
    offset = data.mean(errors.raw) - centre if ledger.single else offset
    sd = np.sqrt(noise + population.spreads[-1] ** 2 + data.mean(others.variance))
    peers = np.where(near[middle] < 0, -1, ledger.who[near[middle]])
    lasting = witnesses(offset / sd * counts * stays, peers, places[middle])
    excess = ledger.each(offset * lasting.believed)
    if not ledger.single and ledger.step is not None:
        passing = errors.residual + ledger.shape(opinion.coefficients)
        passing -= ledger.shape(opinion.coefficients, timeless=True)
        own = (
            errors.expected_variance
            if data.stated is not None
            else ledger.each(noise) + errors.doubt
        )
        score = passing / np.sqrt(own) * ledger.each(counts) * ~ledger.stuck
        excess += passing * witnesses(score, near, places).believed

    if (seen := excess != 0).any():
        ledger.witnessed = np.where(seen, others.mean + excess, np.nan)
        mean, variance = np.zeros((2, len(seen)))
        events = _events(ledger, near, excess[seen])
        mean[seen], variance[seen] = events.predict(data.points[data.site[seen]], skip=1)
        variance += (excess - mean) ** 2  # events are rough, so a witness cannot be checked finely
        shared = others.shared + variance * ledger.each(lasting.believed)
        ledger.others = Others(others.mean + mean, others.variance + variance, shared)
    return lasting.doubted


def with_events(ledger: Ledger, surface: Surface) -> Surface:
    """`surface` is the field without the witnesses' readings."""
    if ledger.witnessed is None or ledger.neighbours is None:
        return surface
    data, seen = ledger.data, ~np.isnan(ledger.witnessed)
    excess = ledger.witnessed[seen] - surface.predict(data.points[data.site[seen]])[0]
    return Eventful(surface, _events(ledger, ledger.neighbours, excess))


def _stays(ledger: Ledger, middle: Ints) -> Flags:
    place = ledger.data.place
    return ledger.data.mean(1.0 * (place == ledger.each(place[middle]))) > 0.9


def _events(ledger: Ledger, near: Ints, excess: Floats) -> Events:
    data, space = ledger.data, ledger.data.space
    assert ledger.witnessed is not None
    rows = np.flatnonzero(~np.isnan(ledger.witnessed))
    around = np.where(near[rows] < 0, rows[:, None], near[rows])
    places = data.points[:, space.place]
    gaps = np.linalg.norm(places[data.site[around]] - places[data.site[rows], None], axis=2)
    least = space.places.spacing if space.places else 0.0
    reach = _REACH * np.maximum(gaps.max(axis=1), least or 1.0)
    calm = ~np.isin(data.site[around], data.site[rows])
    sites = np.r_[data.site[rows], data.site[around[calm]]]
    which, first = number(sites)
    values = np.r_[excess, np.zeros(calm.sum())]
    reaches = np.r_[reach, reach[np.nonzero(calm)[0]]]
    at = data.points[sites[first]]
    return Events(space.place, space.time, at, means(which, values), means(which, reaches))
