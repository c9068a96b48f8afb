"""The global step: from sums alone, judge every observer and learn the crowd's priors."""

from dataclasses import replace

import numpy as np

from crowdfield.arrays import TINY, Floats, Ints
from crowdfield.observers.base import Observations
from crowdfield.observers.crowd import priors
from crowdfield.observers.crowd.judge import judge
from crowdfield.observers.crowd.population import find_agreement, learn_shares
from crowdfield.observers.crowd.state import Opinion, Population, Tally, gains, truth_columns
from crowdfield.observers.faults.base import FEWEST_FOR_SHAPE, Fault
from crowdfield.observers.faults.collusion import Ring
from crowdfield.observers.faults.gain import unrelated

Verdicts = tuple[Opinion, Population]

_VIEW_ERRORS, _NOISES = 1.5, 0.5  # variances that the truth must change by, within a record


def teams(data: Observations) -> Ints:
    """Each observer's make. The largest is team 0, which sets the scale."""
    return np.argsort(np.argsort(-np.bincount(data.group), kind="stable"))[data.group]


def first_opinion(team: Ints, population: Population, faults: tuple[Fault, ...]) -> Opinion:
    """Everybody is taken to be a sound member of its team."""
    count = len(team)
    zeros, sound = np.zeros(count), np.full(count, population.spreads[-1] ** 2)
    return Opinion(
        team=team,
        voice=np.arange(count),
        chorus=np.ones(count, int),
        colludes=np.zeros(count, bool),
        coefficients=population.centres[team],
        bias=zeros,
        bias_variance=sound,
        gain_variance=zeros,
        noise=population.noise[team],
        offset=zeros,
        offset_variance=np.full(count, np.inf),
        prior_bias=population.centres[team, -1],
        prior_variance=sound,
        fault_chances=np.zeros((count, len(faults))),
        bias_chances=np.tile(priors.BIAS_START, (count, 1)),
        noisy_chance=zeros,
        trust=np.ones(count),
        dropped=np.zeros(count, bool),
    )


def global_step(
    tally: Tally, before: Opinion, population: Population, faults: tuple[Fault, ...], rated: bool
) -> Verdicts:
    shaped = truth_columns(faults)
    blind = bool(shaped) and not rated and _truth_is_still(tally, population)
    if blind:
        tally.gram[:, shaped], tally.gram[:, :, shaped] = 0, 0
    population = find_agreement(tally, before, population, faults)
    opinion, chances = judge(tally, before, population, faults)
    if blind:
        opinion.coefficients[:, shaped] = population.centres[:, shaped] = 0
        opinion = replace(opinion, gain_variance=0 * opinion.noise, dropped=opinion.noise < 0)
    elif shaped:
        scale = gains(population.centres, faults)[np.where(opinion.colludes, 0, opinion.team)]
        scale = np.where(scale == 0, 1, scale)
        gain, sd = gains(opinion.coefficients, faults), np.sqrt(opinion.gain_variance)
        dropped = unrelated(gain / scale, sd / np.abs(scale), _explained(tally))
        dropped &= tally.rows >= FEWEST_FOR_SHAPE
        opinion = replace(opinion, dropped=dropped & ~dropped.all())
    return opinion, learn_shares(tally, before, opinion, chances, population)


def _truth_is_still(tally: Tally, population: Population) -> bool:
    """Whether the others' view changes within records too little to show a response to it.

    What change there is would be mostly the view's own error, to which nobody responds.
    """
    change = tally.about_means()[:, 0, 0] / (tally.gram[:, -2, -2] + TINY)
    least = _VIEW_ERRORS * tally.doubt / tally.rows + _NOISES * population.noise[0]
    return bool(np.average(change > least, weights=tally.rows) < 0.5)


def _explained(tally: Tally) -> Floats:
    """The squared correlation of each observer's readings with the others' view."""
    about = tally.about_means()
    truth, both = about[:, 0, 0], about[:, 0, 0] + about[:, 0, -1]
    reading = about[:, -1, -1] + 2 * about[:, 0, -1] + truth
    return both**2 / np.maximum(truth * reading, 1e-9 * truth**2 + TINY)


def regauge(opinion: Opinion, population: Population, faults: tuple[Fault, ...]) -> Verdicts:
    """Express coefficients against a truth that has moved to the scale of those who agree."""
    anchor = population.centres[0]

    def moved(coefficients: Floats) -> Floats:
        result = coefficients - anchor
        if faults and faults[0].follows_truth:
            result[:, 0] /= gains(anchor, faults)
            result[:, -1] -= result[:, 0] * anchor[-1]
        return result

    coefficients = moved(opinion.coefficients)
    shift = coefficients[:, -1] - opinion.coefficients[:, -1]
    opinion = replace(
        opinion,
        coefficients=coefficients,
        bias=opinion.bias + shift,
        offset=opinion.offset + shift,
        prior_bias=opinion.prior_bias + shift,
    )
    return opinion, replace(population, centres=moved(population.centres))


def with_ring(opinion: Opinion, population: Population, ring: Ring) -> Verdicts:
    """Make a ring of colluding observers a team, which is calibrated as a whole, like a make."""
    members, team = ring.members, len(population.centres)
    centre = population.centres[opinion.team[members[0]]].copy()
    centre[-1] += ring.offset
    noise = population.noise[opinion.team[members[0]]] + ring.moving
    joined = np.isin(np.arange(len(opinion.team)), members)
    opinion = replace(
        opinion,
        team=np.where(joined, team, opinion.team),
        coefficients=np.where(joined[:, None], centre, opinion.coefficients),
        prior_bias=np.where(joined, centre[-1], opinion.prior_bias),
        noise=np.where(joined, noise, opinion.noise),
        voice=np.where(joined & (ring.moving > 0), members[0], opinion.voice),
        chorus=np.where(joined & (ring.moving > 0), len(members), opinion.chorus),
        colludes=opinion.colludes | joined,
    )
    centres = np.vstack([population.centres, centre])
    return opinion, replace(population, centres=centres, noise=np.r_[population.noise, noise])
