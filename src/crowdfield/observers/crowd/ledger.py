"""The local step: readings against what the other observers imply, summed for each observer."""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import sparse

from crowdfield.arrays import Flags, Floats, Ints, means, number
from crowdfield.observers.base import Observations
from crowdfield.observers.crowd.amplitude import CALMEST, local_amplitude, prominence
from crowdfield.observers.crowd.state import Account, Opinion, Population, Tally, gains, spans
from crowdfield.observers.faults import wild
from crowdfield.observers.faults.base import Fault, View
from crowdfield.observers.faults.condition import Condition
from crowdfield.observers.faults.stuck import stuck_rows
from crowdfield.solvers.rows import IGNORED, Others, Rows, indicator

_FEWEST_FOR_WILD = 5  # with fewer readings, a wild one cannot be told from a noisy observer
_CLIP = 25.0  # squared standard scores
_WORTH_CORRECTING = 0.5  # of the variance of a sound error
_TEAM_VARIANCE = 1.0
_ISOLATION = 20.0  # times the usual distance to the nearest other observer


class Ledger:
    """One tile's readings, with what is believed about each."""

    def __init__(
        self, data: Observations, faults: tuple[Fault, ...], counted: Flags | None = None
    ) -> None:
        """Only `counted` rows enter the sums; the rest overlap with another tile, which has them."""
        self.counted = counted
        self.data, self.faults, size = data, faults, len(data.y)
        self.who, self.first = data.observer, np.cumsum(data.counts) - data.counts
        self.claim = np.ones(size) if data.stated is None else data.stated / np.median(data.stated)
        self.single = bool(np.median(data.counts) < 3)
        self.conditions = shared_columns(faults, data.conditions)
        self.contrasts = np.zeros_like(self.conditions)
        self.columns = np.zeros((sum(fault.width for fault in faults), size))
        self.others = Others(np.zeros(size), np.ones(size), np.zeros(size))
        self.neighbours: Ints | None = None
        self.amplitude, self.weight = np.ones(size), np.ones(size)
        self.lasting_amplitude = np.ones(data.observers)
        self.stuck = np.zeros(size, bool)
        self.isolated = np.zeros(data.observers, bool)

    @cached_property
    def step(self) -> Ints | None:
        time = self.data.space.time
        return number(self.data.points[:, time[0]])[0][self.data.site] if time else None

    @property
    def liveliness(self) -> Floats:
        return self.amplitude + CALMEST * bool(np.ptp(self.amplitude))

    @property
    def wild(self) -> Flags:
        return (self.weight < wild.SPIKE) & ~self.stuck & ~self.in_episode

    @property
    def in_episode(self) -> Flags:
        searched = [fault.searched for fault in self.faults for _ in range(fault.width)]
        return np.asarray(self.columns[np.array(searched, bool)].any(axis=0))

    def each(self, values: Floats) -> Floats:
        """An observer's value for each of its rows."""
        return np.repeat(values, self.data.counts)

    def total(self, values: Floats) -> Floats:
        return np.add.reduceat(values, self.first, dtype=float)

    def _own(self, values: Floats) -> Floats:
        return values if self.counted is None else values * self.counted

    def _sum(self, values: Floats) -> Floats:
        return self.total(self._own(values))

    def meet(self, neighbours: Ints) -> None:
        """Take note of each row's nearest rows of other observers."""
        self.neighbours, data = neighbours, self.data
        if not neighbours.shape[1]:
            return
        itself = np.arange(len(neighbours))
        near = [np.where(column < 0, itself, column) for column in neighbours.T]
        for contrast, column in zip(self.contrasts, self.conditions, strict=True):
            # Only neighbours at the same step compare: the truth too changes with the hour.
            alike = [
                np.ones(len(r), bool) if self.step is None else self.step[r] == self.step
                for r in near
            ]
            gaps = sum(
                (column - column[rows]) * same for rows, same in zip(near, alike, strict=True)
            )
            contrast[:] = gaps / np.maximum(np.sum(alike, axis=0), 1)
        if data.space.place:
            places = data.points[:, data.space.place]
            gap = data.mean(np.linalg.norm(places[data.site] - places[data.site[near[0]]], axis=1))
            self.isolated = gap > max(_ISOLATION * np.quantile(gap, 0.75), 1.0)

    def see(self, others: Others, opinion: Opinion, population: Population) -> None:
        """Take a new view from the others."""
        self.others = others
        self._update_columns(opinion, population, searched=False)
        sound = population.noise[0] * self.claim + others.variance - others.shared
        self.stuck = stuck_rows(self.data, others.mean, sound * np.maximum(self.amplitude, 1))
        if self.neighbours is None:
            return
        error = self.error(population) - self.shape(opinion)
        variance = (self.noise(opinion, population) + self.doubt(opinion)) / self.weight
        variance[self.stuck] = IGNORED
        offset = self.data.mean(error, 1 / variance)
        spread = 1 / self.total(1 / variance) + self.data.mean(others.shared)
        lasting = (offset - opinion.prior_bias) ** 2 / (spread + opinion.prior_variance)
        peaks = prominence(others.mean, self.step)
        if self.single:
            self.amplitude = local_amplitude(self.each(lasting), self.neighbours, self.step) * peaks
            self.lasting_amplitude = self.data.mean(self.amplitude) + CALMEST
            return
        surprise = (error - self.each(offset)) ** 2 / (variance * self.weight)
        surprise = np.minimum(surprise, _CLIP * np.maximum(self.amplitude, 1))
        self.amplitude = local_amplitude(surprise, self.neighbours, self.step) * peaks
        near = self.neighbours[self.first + self.data.counts // 2]
        near = np.where(near < 0, -1, self.who[near])
        self.lasting_amplitude = np.maximum(local_amplitude(lasting, near, None), 1)

    def search(self, opinion: Opinion, population: Population) -> None:
        """Look for the episodes that searched faults need."""
        self._update_columns(opinion, population, searched=True)

    def _update_columns(self, opinion: Opinion, population: Population, searched: bool) -> None:
        error = sd = np.zeros(0)
        for fault, span in zip(self.faults, spans(self.faults), strict=True):
            if fault.searched == searched:
                if fault.searched:
                    error = self.error(population) - self.shape(opinion, timeless=True)
                    error -= self.each(population.centres[opinion.team, -1])
                    sd = np.where(self.stuck, 1e9, np.sqrt(self.variance(opinion, population)))
                self.columns[span] = fault.columns(View(self.data, self.others.mean, error, sd))

    def error(self, population: Population) -> Floats:
        """Each reading minus the others' view, without the crowd's shared response to conditions."""
        return self.data.y - self.others.mean - population.conditions @ self.conditions

    def shape(self, opinion: Opinion, timeless: bool = False) -> Floats:
        """The part of each error that the faults' columns explain."""
        total = np.zeros(len(self.who))
        for fault, span in zip(self.faults, spans(self.faults), strict=True):
            if not (timeless and fault.follows_time):
                for column, values in zip(
                    self.columns[span], opinion.coefficients.T[span], strict=True
                ):
                    total += column * self.each(values)
        return total

    def slope(self, coefficients: Floats) -> Floats:
        """Each row's response to the truth, given a row of coefficients for each observer."""
        total = np.ones(len(self.who))
        for fault, span in zip(self.faults, spans(self.faults), strict=True):
            if fault.follows_truth:
                for slope, values in zip(
                    fault.slopes(self.others.mean), coefficients.T[span], strict=True
                ):
                    total += slope * self.each(values)
        return total

    def noise(self, opinion: Opinion, population: Population) -> Floats:
        """A stated sd scales the typical noise; noise beyond that is added to every reading."""
        claimed = np.minimum(opinion.noise, population.noise[opinion.team])
        return self.each(claimed) * self.claim + self.each(opinion.noise - claimed)

    def sound_noise(self, opinion: Opinion, population: Population) -> Floats:
        return self.each(population.noise[np.where(opinion.colludes, 0, opinion.team)]) * self.claim

    def doubt(self, opinion: Opinion) -> Floats:
        """The variance that the others' view adds to an error, beyond a common offset."""
        gain = gains(opinion.coefficients, self.faults)
        return self.each(gain**2 + opinion.gain_variance) * (
            self.others.variance - self.others.shared
        )

    def variance(self, opinion: Opinion, population: Population) -> Floats:
        return (self.noise(opinion, population) + self.doubt(opinion)) * (self.amplitude + CALMEST)

    def residual(self, opinion: Opinion, population: Population) -> Floats:
        return self.error(population) - self.shape(opinion) - self.each(opinion.coefficients[:, -1])

    def tally(self, opinion: Opinion, population: Population, find_wild: bool) -> Tally:
        data, doubt = self.data, self.doubt(opinion)
        plain = self.noise(opinion, population) + doubt
        variance = plain * (self.amplitude + CALMEST)
        error, residual = self.error(population), self.residual(opinion, population)
        # Where nothing happens at all, such as rain on a dry day, agreeing proves nothing.
        telling = ~self.stuck * self.amplitude / (self.amplitude + CALMEST)
        lively = self.amplitude + CALMEST
        squares = residual**2 / (
            np.maximum(plain, population.tame * np.minimum(self.claim, 1)) * lively
        )
        bins, may_be_wild = (
            wild.binned(squares),
            self.each(data.counts >= _FEWEST_FOR_WILD) & find_wild,
        )
        if find_wild:
            self.weight = np.where(may_be_wild, wild.weights(population.wild_shares)[bins], 1.0)
            self.weight /= self._roughness(squares)
        weight = self._own(self.weight * ~self.stuck / variance)

        gram = self._products([*self.columns, np.ones(len(error)), error], weight)
        # About each observer's mean, which makes its successive scores unalike by 1 / count.
        score = (residual - self.each(data.mean(residual, weight))) * np.sqrt(weight)
        before = score[:-1] + score[1:] / self.each(np.maximum(data.counts - 1, 1))[1:]
        successive = (
            self.who[1:] == self.who[:-1]
            if data.space.clock and find_wild
            else np.zeros(len(score) - 1)
        )
        contrasts = np.vstack([self.contrasts, residual])
        rows = self._sum(np.ones(len(error)))
        shared = self._sum(self.others.shared) * self.lasting_amplitude
        if not self.single:
            shared += rows * (self.lasting_amplitude - 1) * population.spreads[-1] ** 2
        return Tally(
            gram=gram,
            rows=rows,
            count=self._sum(telling),
            plain=self._sum(np.minimum(residual**2 / lively, _CLIP * plain) * ~self.stuck),
            by_claim=self._sum(self.claim / plain),
            by_excess=self._sum(1 / plain),
            doubt=self._sum(doubt),
            shared=shared + 1e3 * self.isolated * rows,
            surprises=wild.histogram(bins, self._own(telling * may_be_wild)),
            lagged=np.array(
                [(score[1:] * successive) @ before, (score[1:] * successive) @ score[1:]]
            ),
            contrasts=contrasts * weight @ contrasts.T,
        )

    def account(self, opinion: Opinion, population: Population) -> Account:
        squares, ones = self.residual(opinion, population) ** 2, np.ones(len(self.who))
        return Account(
            rows=self._sum(ones),
            products=self._products([*self.columns, ones], self._own(ones)),
            truth=self._sum(self.regauged(opinion, population)[0]),
            stuck=self._sum(self.stuck * ones),
            stuck_error=self._sum(self.stuck * squares),
            wild=self._sum(self.wild * ones),
            wild_error=self._sum(self.wild * squares),
        )

    def _products(self, columns: list[Floats], weight: Floats) -> Floats:
        products = np.zeros((self.data.observers, len(columns), len(columns)))
        for a, column in enumerate(columns):
            weighted = weight * column
            for b in range(a, len(columns)):
                products[:, a, b] = products[:, b, a] = self.total(weighted * columns[b])
        return products

    def _roughness(self, squares: Floats) -> Floats:
        """How much noisier than usual each row's episode is, if it lies in one."""
        roughness = np.ones(len(squares))
        for fault, span in zip(self.faults, spans(self.faults), strict=True):
            for column in self.columns[span] if fault.searched else ():
                rows = np.flatnonzero(column)
                found = means(self.who[rows], (squares * self.weight)[rows])
                roughness[rows] = np.maximum(found, 1)[self.who[rows]]
        return roughness

    def regauged(self, opinion: Opinion, population: Population) -> tuple[Floats, Floats]:
        """The others' view, and each row's gain, on the scale of the observers who agree."""
        anchor = population.centres[0]
        stretch = self.slope(np.broadcast_to(anchor, opinion.coefficients.shape))
        stretch = np.copysign(np.maximum(np.abs(stretch), 0.2), gains(anchor, self.faults))
        truth = self.others.mean + anchor[:-1] @ self.columns + anchor[-1]
        return truth, self.slope(opinion.coefficients) / stretch

    def row_variance(self, opinion: Opinion, population: Population) -> Floats:
        doubt = self.doubt(opinion)
        variance = (self.noise(opinion, population) + doubt) / self.weight - doubt
        variance += self.each(opinion.gain_variance) * self.others.mean**2
        if self.single:  # half of a lively spot's amplitude is the field's, so it is smoothed less
            variance /= np.sqrt(np.maximum(self.amplitude, 1))
        variance *= self.each(np.bincount(opinion.voice)[opinion.voice])
        return np.where(
            self.stuck | self.each(opinion.dropped), IGNORED, np.minimum(variance, IGNORED)
        )

    def _worth_correcting(self, opinion: Opinion, population: Population) -> Opinion:
        """The opinion without the corrections that are small beside the noise.

        Those are often the neighbours' errors, and neighbours corrected towards each other would
        keep them for good.
        """
        centre = population.centres[opinion.team]
        own = opinion.coefficients - centre
        own[:, -1] = 0
        part = self.shape(replace(opinion, coefficients=own))
        mean = self.data.mean(part)
        size = np.maximum(self.data.mean(part**2) - mean**2, 0)
        usual = population.noise[opinion.team] + self.data.mean(self.doubt(opinion))
        left = 1 / (1 + (size / usual / _WORTH_CORRECTING) ** 2)
        return replace(
            opinion,
            coefficients=opinion.coefficients - left[:, None] * own,
            prior_bias=opinion.prior_bias + left * mean,
            noise=opinion.noise + left**2 * size,
        )

    def rows(self, opinion: Opinion, population: Population) -> Rows:
        if self.data.space.place and self.faults:
            opinion = self._worth_correcting(opinion, population)
        truth, gain = self.regauged(opinion, population)
        variance = self.row_variance(opinion, population)
        y = (
            self.error(population)
            - self.shape(opinion)
            - self.each(opinion.prior_bias)
            + gain * truth
        )
        gain = np.where(variance < IGNORED, gain, 1.0)
        teams = len(population.centres) - 1
        design = [
            indicator(self.who, self.data.observers),
            indicator(self.each(opinion.team) - 1, teams),
        ]
        prior = np.r_[opinion.prior_variance, np.full(teams, _TEAM_VARIANCE)]
        effects = sparse.hstack(design, "csr") if teams else design[0]
        return Rows(y, gain, variance, self.each(opinion.voice), effects, prior)


def shared_columns(faults: tuple[Fault, ...], conditions: Floats) -> Floats:
    """For each condition, a line and a hinge at its typical value: humidity tells when high."""
    scores = [fault.scores(conditions) for fault in faults if isinstance(fault, Condition)]
    return np.array([*scores, *(np.maximum(s, 0) for s in scores)]).reshape(-1, len(conditions))
