"""Learning the crowd's priors: who agrees with whom, how closely, and how many are faulty."""

from dataclasses import replace

import numpy as np
from scipy import optimize, special

from crowdfield.arrays import Floats, Ints, spaced
from crowdfield.observers.crowd import priors
from crowdfield.observers.crowd.judge import LEAST_NOISE, Chances, independence
from crowdfield.observers.crowd.singles import single_readings
from crowdfield.observers.crowd.state import Opinion, Population, Tally, gains, truth_columns
from crowdfield.observers.faults import wild
from crowdfield.observers.faults.base import Fault
from crowdfield.observers.faults.condition import Condition

_PSEUDO_OBSERVERS = 6  # the weight of the starting shares
_SOUND_SHARES = np.array([0.3, 0.6, 0.85, 0.98], np.float32)
_SPREADS = np.geomspace(0.01, 100, 21)  # of a sound coefficient, in sds of the noise
_SPREAD_GUESS, _SPREAD_GUESS_SD = 0.15, 1.5
_ROBUST_TO_SD, _OUTLYING = 1.3, 8.0  # for gaps cut at their upper quartile; in sds
_FIRST_SPREAD = 0.1
_LEAST_GAIN = 0.2
_NOISE_SPREADS = (0.1, 1.3)
_BEND_DAMPING, _MOST_BEND = 0.5, 0.1
_INERTIA = 2.0  # nats by which another group must be the better core
_TAME = 0.6  # of the plain variance of the steadier observers
_FEWEST_SOUND = 0.12  # at least this share of observers are no noisier than the typical sound one
_SAMPLE = 600  # observers, for the searches


def first_population(faults: tuple[Fault, ...], teams: int, noise: float) -> Population:
    spreads = [0.0 if f.searched else _FIRST_SPREAD for f in faults for _ in range(f.width)]
    sd = np.array([*spreads, _FIRST_SPREAD]) * noise**0.5
    return Population(
        centres=np.zeros((teams, len(sd))),
        spreads=sd,
        noise=np.full(teams, noise),
        noise_spread=0.7,
        unit=noise**0.5,
        doubt=0.0,
        tame=0.0,
        claims_hold=False,
        fault_shares=priors.shape_start(len(priors.shapes(faults, sd))),
        bias_shares=priors.BIAS_START,
        noise_shares=priors.NOISE_START,
        wild_shares=wild.START,
        conditions=np.zeros(2 * sum(isinstance(fault, Condition) for fault in faults)),
    )


def find_agreement(
    tally: Tally, opinion: Opinion, population: Population, faults: tuple[Fault, ...]
) -> Population:
    """Centre each team's priors on its largest group of observers who agree."""
    centres, gaps, variances = _centres(tally, opinion, population, faults)
    sd, spreads = float(np.sqrt(population.noise[0])), population.spreads.copy()
    for column in np.flatnonzero(spreads > 0):
        spreads[column] = _spread(gaps[:, column], variances[:, column], sd)
    shared = tally.shared / tally.rows
    if np.median(tally.rows) < 2:  # in a single reading, bias and noise are one
        if not population.claims_hold:
            stretch = (variances[:, -1] - shared) / opinion.noise
            population, shift = single_readings(gaps[:, -1], shared, stretch, population)
            centres[:, -1] += shift
        sd = float(np.sqrt(population.noise[0]))
        spreads[-1] = _FIRST_SPREAD * sd
    return replace(
        population,
        centres=centres,
        spreads=spreads,
        unit=float(np.sqrt(sd**2 + spreads[-1] ** 2 + np.median(shared))),
        doubt=float(np.median(shared) + np.median(tally.doubt / tally.rows)),
    )


def _centres(
    tally: Tally, opinion: Opinion, population: Population, faults: tuple[Fault, ...]
) -> tuple[Floats, Floats, Floats]:
    """The teams' centres; and each observer's gaps from its team's, with their variances."""
    sd, team, shaped = float(np.sqrt(population.noise[0])), opinion.team, truth_columns(faults)
    centres, straight = population.centres.copy(), opinion.coefficients.copy()
    own, variances = _estimates(tally, opinion.coefficients)
    straight[:, shaped] = 0
    slope = gains(_estimates(tally, straight)[0], faults)
    sign = np.where(slope**2 > 4 * variances[:, 0], np.sign(slope), 0)
    majority = np.where(np.bincount(team, sign, len(centres)) >= 0, 1, -1)[team]
    turn = np.where(sign == -majority, -1.0, 1.0)[:, None]

    def turned(coefficients: Floats) -> Floats:
        """An inverted observer agrees on the response's form once it is turned round."""
        coefficients[:, shaped] *= turn
        coefficients[:, shaped[:1]] += turn - 1
        return coefficients

    # The bends come first; the gain and the bias are then those of the team's average response.
    own = turned(own)
    for column in [*shaped[::-1], centres.shape[1] - 1]:
        straight[:, shaped] = turned(centres[team])[:, shaped]
        bend = column in shaped[1:]
        estimate = (own if bend else turned(_estimates(tally, straight)[0]))[:, column]
        for index, centre in enumerate(centres):
            if (voters := (team == index) & ~opinion.dropped).any():
                votes = estimate[voters], variances[voters, column]
                centre[column] = _average(*votes) if bend else _core(*votes, sd, centre[column])
        if bend:  # bending the scale is only approximate, so go part of the way
            taken = np.clip(_BEND_DAMPING * centres[0, column], -_MOST_BEND, _MOST_BEND)
            centres[:, column] -= centres[0, column] - taken
    if abs(gains(centres[0], faults)) < _LEAST_GAIN:
        centres[0, :-1] = 0  # those who agree on ignoring the truth cannot set its scale
    return centres, own - centres[team], variances


def _estimates(tally: Tally, coefficients: Floats) -> tuple[Floats, Floats]:
    """Each coefficient without its prior, with the others held at the given values."""
    gram, known = tally.gram, coefficients[:, :-1]
    worth = np.maximum(independence(tally), 1 / tally.rows)
    total = gram[:, -2, -2] + 1e-9
    mean = gram[:, -2, :] / total[:, None]
    about = tally.about_means()
    own = np.maximum(np.einsum("jaa->ja", about)[:, :-2], 0) + 1e-6
    left = about[:, :-2, -1] - np.einsum("jab,jb->ja", about[:, :-2, :-2], known)
    offset = mean[:, -1] - np.sum(mean[:, :-2] * known, axis=1)
    variance = 1 / (np.column_stack([own, total]) * worth[:, None])
    variance[:, -1] += tally.shared / tally.rows
    return np.column_stack([known + left / own, offset]), variance


def _mixture(gap: Floats, variance: Floats, sd: float) -> tuple[Floats, Floats]:
    """For each spread and share of the sound: the log posterior, and each observer's two parts."""
    gap, variance = gap.astype(np.float32), variance.astype(np.float32)  # for speed
    told = variance < 4 * np.median(variance)
    broad = variance + 2 * np.mean(gap[..., told] ** 2, axis=-1, keepdims=True) + sd**2
    narrow = variance + ((sd * _SPREADS) ** 2).astype(np.float32).reshape(-1, *[1] * gap.ndim)
    sound = np.exp(-np.minimum(gap**2 / narrow / 2, 60)) / np.sqrt(narrow)
    faulty = 1 / (np.sqrt(broad) * (1 + gap**2 / broad / 8) ** 4.5)  # Student's t
    share = _SOUND_SHARES.reshape(-1, 1, *[1] * gap.ndim)
    total = share * sound + (1 - share) * faulty
    surprise = (np.log(_SPREADS / _SPREAD_GUESS) / _SPREAD_GUESS_SD) ** 2 / 2
    score = np.log(total).sum(axis=-1, dtype=float) - surprise.reshape(-1, *[1] * (gap.ndim - 1))
    say = share * sound / total / narrow
    # The centre is integrated out, or any few observers who happen to be close would make a core.
    return score - np.log(say.sum(axis=-1) + 1 / broad.min()) / 2, say


def _core(estimate: Floats, variance: Floats, sd: float, before: float) -> float:
    best = np.argsort(variance, kind="stable")[: max(len(variance) // 2, 40)]
    some: Ints = best[spaced(len(best), _SAMPLE // 4)]
    tried = np.r_[before, np.quantile(estimate[some], np.linspace(0.05, 0.95, 19))]
    score, _ = _mixture(estimate[some] - tried[:, None], variance[some], sd)
    centre = tried[np.argmax(special.logsumexp(score, axis=(0, 1)) + _INERTIA * (tried == before))]
    some = spaced(len(estimate), 4 * _SAMPLE)
    for _ in range(3):
        score, say = _mixture(estimate[some] - centre, variance[some], sd)
        weights = np.tensordot(special.softmax(score), say, 2) + 1e-300
        centre = weights @ estimate[some] / (weights.sum() + 0.1)  # little said, little moved
    return float(centre)


def _average(estimate: Floats, variance: Floats) -> float:
    """Among many bent responses a few are alike by chance, so all but the outliers have a say."""
    gap = np.abs(estimate - np.median(estimate))
    spread = np.average(np.minimum(gap, np.quantile(gap, 0.75)) ** 2, weights=1 / variance)
    say = 1 / (variance + _ROBUST_TO_SD**2 * spread)
    say *= gap**2 * say < _OUTLYING**2
    return float(say @ estimate / (say.sum() + 0.1))  # little said, little moved


def _spread(gap: Floats, variance: Floats, sd: float) -> float:
    some = spaced(len(gap), 4 * _SAMPLE)
    score, _ = _mixture(gap[some], variance[some], sd)
    return float(sd * np.exp(special.softmax(score).sum(axis=0) @ np.log(_SPREADS)))


def learn_shares(
    tally: Tally, before: Opinion, opinion: Opinion, chances: Chances, population: Population
) -> Population:
    def shares(chance: Floats, start: Floats) -> Floats:
        return (chance.sum(axis=0) + _PSEUDO_OBSERVERS * start) / (len(chance) + _PSEUDO_OBSERVERS)

    noise_shares = shares(chances.noise_sizes, priors.NOISE_START)
    if tally.rows.max() < 2:  # a single reading cannot be noisy, only off
        noise_shares = np.r_[1, 1e-9 * noise_shares[1:]]
    population = replace(
        population,
        fault_shares=shares(chances.shapes, priors.shape_start(chances.shapes.shape[1])),
        bias_shares=shares(opinion.bias_chances, priors.BIAS_START),
        noise_shares=noise_shares,
        tame=_TAME * float(np.quantile(tally.plain / (tally.count + 1e-9), 0.25)),
        wild_shares=wild.learned(population.wild_shares, tally.surprises),
        conditions=_shared_conditions(tally.contrasts * independence(tally), population.conditions),
    )
    if np.median(tally.rows) < 2:
        return replace(population, noise_spread=_NOISE_SPREADS[0])
    return _typical_noise(before.noise, opinion, chances, population)


def _typical_noise(
    grid: Floats, opinion: Opinion, chances: Chances, population: Population
) -> Population:
    """The level and spread of the sound observers' noise, by marginal likelihood."""
    some = np.flatnonzero(~opinion.dropped | opinion.dropped.all())
    some = some[spaced(len(some), 2 * _SAMPLE)]
    typical, likelihood = population.noise[opinion.team[some]], chances.noise_likelihood[some].T
    masses = priors.noise_masses(grid[some], typical, population.noise_spread, population.doubt)
    noisy = np.einsum("s,sgj,gj->j", population.noise_shares[1:], masses[1:], likelihood)
    centre, (low, high) = np.log(typical / grid[some]), np.log(_NOISE_SPREADS)

    def loss(x: Floats) -> float:
        sound = np.sum(priors.step_masses(centre + x[0], np.exp(x[1])) * likelihood, axis=0)
        guess = x[0] ** 2 / 8 + (x[1] - np.log(0.4)) ** 2 / 2
        return guess - float(np.sum(np.log(population.noise_shares[0] * sound + noisy + 1e-300)))

    start = [0, np.clip(np.log(population.noise_spread), low, high)]
    bounds, options = [(-4, 4), (low, high)], {"ftol": 1e-4, "eps": 1e-4}
    shift, spread = optimize.minimize(loss, start, bounds=bounds, options=options).x
    floor = np.quantile(opinion.noise[some] / typical, _FEWEST_SOUND)
    noise = population.noise * max(np.exp(shift), floor)
    if len(noise) > 1:  # another make has a level of its own
        lean, teams = np.log(opinion.noise / noise[opinion.team]), len(noise)
        for team in range(teams):
            members = opinion.team == team
            if members.sum() >= 3:
                noise[team] *= np.exp(
                    np.quantile(lean[members], 0.4) - np.quantile(lean[opinion.team == 0], 0.4)
                )
    return replace(
        population, noise=np.maximum(noise, LEAST_NOISE), noise_spread=float(np.exp(spread))
    )


def _shared_conditions(contrasts: Floats, now: Floats) -> Floats:
    """One step of ridge regression of errors on how conditions differ from the neighbours'."""
    ridge = 1 / 0.3**2
    return now + np.linalg.solve(
        contrasts[:-1, :-1] + ridge * np.eye(len(now)), contrasts[:-1, -1] - ridge * now
    )
