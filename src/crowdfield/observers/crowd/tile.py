"""The local steps, which see readings. One machine has one tile, and a cluster has many."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from crowdfield.arrays import Flags, Floats, Ints, means
from crowdfield.field.kernels import Kernel
from crowdfield.observers.base import Observations
from crowdfield.observers.crowd import amplitude, tallying, witnessing
from crowdfield.observers.crowd.correcting import corrected_rows
from crowdfield.observers.crowd.ledger import CLIP, Errors, Ledger, Terms
from crowdfield.observers.crowd.start import can_compare, neighbours_view
from crowdfield.observers.crowd.state import Account, Opinion, Population, Tally, spans
from crowdfield.observers.faults import collusion
from crowdfield.observers.faults.base import View
from crowdfield.observers.faults.stuck import stuck_rows
from crowdfield.solvers.base import Surface
from crowdfield.solvers.fields import Effort, Field
from crowdfield.solvers.rows import IGNORED, Rows
from crowdfield.solvers.widening import Widened

_ISOLATION = 20.0  # times the usual distance to the nearest other observer


class Look(NamedTuple):
    """What came of solving a tile's field."""

    kernel: Kernel
    noise_scale: float
    moved: float  # the mean change in the others' view, in sds of a sound error
    rows: int


class Tile:
    """Readings with their field. Each step takes the opinion of this tile's observers first."""

    def __init__(self, data: Observations, terms: Terms, field: Field) -> None:
        self.data, self.field, self.ledger = data, field, Ledger(data, terms)

    def rows(self, opinion: Opinion, population: Population) -> Rows:
        return corrected_rows(Errors(self.ledger, opinion, population))

    def glance(self, opinion: Opinion, population: Population) -> Look:
        """The first view from the others, before anybody has been judged."""
        data, ledger = self.data, self.ledger
        if data.space.place and not ledger.single and data.stated is None:
            self.meet(opinion)
            if ledger.neighbours is not None and can_compare(ledger.neighbours):
                y = data.y - ledger.each(opinion.prior_bias)
                ledger.others, noise = neighbours_view(data, y, ledger.neighbours, ledger.step)
                return Look(self.field.kernel, noise / population.noise[0], np.inf, len(y))
        rows = self.rows(opinion, population)
        ledger.others = self.field.solve(rows, Effort.PARAMETERS).from_others()
        self.meet(opinion)
        return Look(self.field.kernel, self.field.noise_scale, np.inf, len(data.y))

    def look(
        self, opinion: Opinion, population: Population, kernel: Kernel, effort: Effort, meet: bool
    ) -> Look:
        """Solve the field for the corrected readings, and take a new view from the others."""
        self.field.adopt(kernel)
        solution = self.field.solve(
            self.rows(opinion, population), effort, self.data.stated is None
        )
        before, others = self.ledger.others.mean, solution.from_others()
        moved = np.mean(
            np.abs(others.mean - before) / np.sqrt(others.variance + population.noise[0])
        )
        self.ledger.others = others
        if meet:
            self.meet(opinion)
        return Look(self.field.kernel, self.field.noise_scale, float(moved), len(before))

    def meet(self, opinion: Opinion) -> None:
        """Take note of each row's nearest rows of other observers, as the kernel has it."""
        data, ledger, step = self.data, self.ledger, self.ledger.step
        if data.space.items is not None:
            return
        near = self.field.neighbours(ledger.each(opinion.voice), amplitude.NEIGHBOURS)
        ledger.neighbours = near
        if not near.shape[1]:
            return
        if len(ledger.conditions):
            # Only neighbours at the same step compare: the truth too changes with the hour.
            alike = (near >= 0) & (True if step is None else step[near] == step[:, None])
            for contrast, column in zip(ledger.contrasts, ledger.conditions, strict=True):
                gaps = np.sum((column[:, None] - column[near]) * alike, axis=1)
                contrast[:] = gaps / np.maximum(alike.sum(axis=1), 1)
        if data.space.place:
            places = data.points[:, data.space.place]
            nearest = np.where(near[:, 0] < 0, data.site, data.site[near[:, 0]])
            gap = data.mean(np.linalg.norm(places[data.site] - places[nearest], axis=1))
            ledger.isolated = gap > max(_ISOLATION * float(np.quantile(gap, 0.75)), 1.0)

    def see(self, opinion: Opinion, population: Population, find_wild: bool) -> Tally:
        """Bring the ledger up to date with the others' view."""
        ledger, others = self.ledger, self.ledger.others
        self._renew(View(self.data, others.mean), searched=False)
        sound = population.noise[0] * ledger.claim + others.variance - others.shared
        sound *= np.maximum(ledger.amplitude, 1)
        ledger.stuck = stuck_rows(self.data, others.mean, sound, ledger.neighbours)
        errors = Errors(ledger, opinion, population)
        self._judge_amplitude(errors)
        return tallying.tally(errors, find_wild)

    def search(self, opinion: Opinion, population: Population, find_wild: bool) -> Tally:
        """Look for the episodes that searched faults need."""
        ledger, errors = self.ledger, Errors(self.ledger, opinion, population)
        if any(fault.searched for fault in ledger.faults):
            centre = population.centres[opinion.team, -1]
            error = errors.raw - ledger.shape(opinion.coefficients, True) - ledger.each(centre)
            variance = errors.expected_variance * (ledger.amplitude + amplitude.CALMEST)
            sd = np.sqrt(np.where(ledger.stuck, IGNORED**1.5, variance))
            usual = opinion.coefficients[:, -1] - centre
            self._renew(View(self.data, ledger.others.mean, error, sd, usual), searched=True)
        return tallying.tally(errors, find_wild)

    def tally(self, opinion: Opinion, population: Population, find_wild: bool) -> Tally:
        return tallying.tally(Errors(self.ledger, opinion, population), find_wild)

    def account(self, opinion: Opinion, population: Population) -> Account:
        return tallying.account(Errors(self.ledger, opinion, population))

    def local_rings(self, opinion: Opinion, population: Population) -> list[collusion.Ring]:
        return collusion.local_rings(self.data, self.ledger.step)

    def moving_rings(self, opinion: Opinion, population: Population) -> list[collusion.Ring]:
        """Groups of noisy observers whose noise turns out to be one and the same."""
        data, step = self.data, self.ledger.step
        suspects = np.flatnonzero((opinion.noisy_chance > 0.5) & ~opinion.colludes)
        residual = Errors(self.ledger, opinion, population).residual
        groups = collusion.moving_rings(
            data, data.site if step is None else step, residual, suspects
        )
        return [
            collusion.Ring(g, float(np.median(opinion.bias[g])), float(np.median(opinion.noise[g])))
            for g in groups
        ]

    def recruits(self, opinion: Opinion, population: Population) -> Ints:
        """Each observer's team, where a ring takes in those about it that share its offset."""
        data, team = self.data, opinion.team.copy()
        places = data.points[data.site[self.ledger.first]][:, data.space.place]
        free = (opinion.bias_chances[:, 0] < 0.5) | opinion.colludes
        for ring in np.unique(opinion.team[opinion.colludes & (opinion.chorus == 1)])[::-1]:
            if (members := team == ring).any():
                offset = opinion.bias / population.centres[ring, -1]
                team[free & (opinion.chorus == 1) & collusion.belongs(places, members, offset)] = (
                    ring
                )
        return team

    def hear_witnesses(self, opinion: Opinion, population: Population) -> tuple[int, Flags]:
        """How many readings witnessed an event; and the observers whose event was not believed."""
        doubted = witnessing.hear_witnesses(Errors(self.ledger, opinion, population))
        seen = self.ledger.witnessed
        return 0 if seen is None else int(self.ledger.own(~np.isnan(seen)).sum()), doubted

    def surface(self, rows: Rows) -> Surface:
        data, ledger = self.data, self.ledger
        if ledger.witnessed is not None:
            rows = replace(
                rows, variance=np.where(np.isnan(ledger.witnessed), rows.variance, IGNORED)
            )
        surface: Surface = Widened.for_learning(
            self.field.solve(rows).surface, self.field.kernel, len(data.points)
        )
        if np.ptp(ledger.amplitude):
            metric, lively = self.field.kernel.metric(data.space.width), ledger.liveliness
            surface = amplitude.Lively(surface, data.points, metric, means(data.site, lively))
        return witnessing.with_events(ledger, surface)

    def _renew(self, view: View, searched: bool) -> None:
        for fault, span in zip(self.ledger.faults, spans(self.ledger.faults), strict=True):
            if fault.searched == searched:
                self.ledger.columns[span] = fault.columns(view)

    def _judge_amplitude(self, errors: Errors) -> None:
        data, ledger, opinion = self.data, self.ledger, errors.opinion
        if ledger.neighbours is None:
            return
        variance: Floats = np.where(ledger.stuck, IGNORED, errors.expected_variance / ledger.weight)
        offset = data.mean(errors.level, 1 / variance)
        spread = 1 / ledger.total(1 / variance) + data.mean(ledger.others.shared)
        lasting = (offset - opinion.prior_bias) ** 2 / (spread + opinion.prior_variance)
        surprise = ledger.each(lasting)
        if not ledger.single:
            surprise = (errors.level - ledger.each(offset)) ** 2 / (variance * ledger.weight)
            surprise = np.minimum(surprise, CLIP * np.maximum(ledger.amplitude, 1))
        ledger.amplitude = amplitude.local_amplitude(surprise, ledger.neighbours, ledger.step)
        ledger.amplitude *= amplitude.prominence(ledger.others.mean, ledger.step)
        if ledger.single:
            ledger.lasting_amplitude = data.mean(ledger.amplitude) + amplitude.CALMEST
        else:
            near = ledger.neighbours[ledger.first + data.counts // 2]
            near = np.where(near < 0, -1, ledger.who[near])
            ledger.lasting_amplitude = np.maximum(amplitude.local_amplitude(lasting, near, None), 1)
