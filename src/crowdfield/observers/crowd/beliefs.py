"""The crowd model's turn: see what the others imply, tally, and judge."""

from dataclasses import replace
from typing import Any

import numpy as np

from crowdfield.arrays import Floats, Ints, means
from crowdfield.observers import faults
from crowdfield.observers.alone import Grainy
from crowdfield.observers.base import Findings, Observations
from crowdfield.observers.crowd import amplitude, kinship, priors
from crowdfield.observers.crowd.findings import findings
from crowdfield.observers.crowd.judge import judge
from crowdfield.observers.crowd.ledger import Ledger
from crowdfield.observers.crowd.population import find_agreement, first_population, learn_shares
from crowdfield.observers.crowd.state import Opinion, Population, Tally
from crowdfield.observers.crowd.teams import with_ring
from crowdfield.observers.faults import collusion
from crowdfield.observers.faults.base import Fault
from crowdfield.observers.faults.gain import unrelated
from crowdfield.solvers.base import Surface
from crowdfield.solvers.fields import Effort, Field
from crowdfield.solvers.rows import Rows

_FORM_TURN = 2  # gross faults are known by then, and no longer mislead the choice of kernel
_SETTLED = 0.03  # the others' view has settled once it moves by this share of a sound error
_FIRST_NOISE = 0.05
_NOTABLE_LEAN = 0.05
_GROSS = 16.0  # times the usual squared error


class CrowdBeliefs:
    def __init__(self, data: Observations, memory: dict[str, Any]) -> None:
        self.data, self.faults = data, faults.offered(data)
        self.ledger = Ledger(data, self.faults)
        sizes = np.bincount(data.group)
        team = np.argsort(np.argsort(-sizes, kind="stable"))[data.group]
        noise = _FIRST_NOISE if data.stated is None else float(np.median(data.stated))
        self.population = first_population(
            self.faults, len(sizes), noise, len(self.ledger.conditions)
        )
        self.opinion = first_opinion(team, self.population, len(self.faults))
        if data.stated is not None:  # claims are not believed until they have been checked
            self.opinion = replace(self.opinion, noise=self.opinion.noise + _FIRST_NOISE)
            self.population = replace(self.population, claims_hold=bool(np.median(data.counts) < 2))
        self.shared_error, self.heaped = (
            0.0,
            data.space.items is not None and kinship.heaped(data.y),
        )
        if not self.ledger.single:  # records are first compared by their shape, not their level
            self.opinion = replace(self.opinion, prior_variance=np.full(len(team), 0.1))
        self._form(collusion.local_rings(data, self.ledger.step))

    def rows(self) -> Rows:
        return self.ledger.rows(self.opinion, self.population)

    def refine(self, field: Field, turn: int) -> bool:
        ledger, before = self.ledger, self.ledger.others.mean
        effort = Effort.FORM if turn == _FORM_TURN else Effort.PARAMETERS
        others = field.solve(
            self.rows(), effort, turn == 0 or self.data.stated is None
        ).from_others()
        if turn == 0:
            self.opinion = replace(self.opinion, noise=self.opinion.noise * field.noise_scale)
            scale = field.noise_scale if self.data.stated is None else 1.0
            self.population = replace(self.population, noise=self.population.noise * scale)
        else:
            self.opinion, self.population = regauge(self.opinion, self.population, self.faults)
        if turn in (0, _FORM_TURN) and self.data.space.items is None:
            ledger.meet(field.neighbours(ledger.each(self.opinion.voice), amplitude.NEIGHBOURS))
        ledger.see(others, self.opinion, self.population)
        for round_ in range(3 if turn == 0 else 2):
            if round_ == 1:
                ledger.search(self.opinion, self.population)
            self.tally = ledger.tally(
                self.opinion, self.population, judged=turn + round_ > 0 and not self.heaped
            )
            self.opinion, self.population = global_step(
                self.tally, self.opinion, self.population, self.faults
            )
        if turn == _FORM_TURN - 1:
            self._form(self._moving_rings())
            if self.data.space.items is not None:
                self.shared_error = self._shared_error()
        moved = np.mean(
            np.abs(others.mean - before) / np.sqrt(others.variance + self.population.noise[0])
        )
        import os

        if os.environ.get("D"):
            p = self.population
            print(
                turn,
                f"moved {moved:.3f} scale {field.noise_scale:.2f} noise {p.noise**0.5} {p.noise_spread:.2f} doubt {p.doubt**0.5:.3f}",
                "c",
                p.centres.round(2),
                "s",
                p.spreads.round(3),
                "f",
                p.fault_shares.round(2),
                "b",
                p.bias_shares.round(2),
                "n",
                p.noise_shares.round(2),
                "w",
                p.wild_shares.round(3),
                "A",
                np.quantile(ledger.amplitude, [0.1, 0.5, 0.9]).round(2),
                p.conditions.round(2),
                self.shared_error,
            )
        return turn > _FORM_TURN and moved < _SETTLED

    def conclude(self, field: Field) -> tuple[Surface, Findings]:
        data, ledger = self.data, self.ledger
        found = findings(ledger, self.opinion, self.population)
        lean = 1.0 if self.heaped else kinship.leaning(self.shared_error)
        if lean < _NOTABLE_LEAN:
            surface = field.solve(self.rows()).surface
        else:
            surface = self._leaning_surface(field, lean, found.observers["verdict"].to_numpy())
            found.notes.append(
                "Raters share errors, so agreement says less about accuracy: the estimates lean "
                f"{lean:.0%} of the way to the plain mean of those with no gross fault, and the "
                "intervals are wider."
            )
        if np.ptp(ledger.amplitude) > 0:
            metric = field.kernel.metric(data.space.width)
            lively = means(data.site, ledger.liveliness)
            surface = amplitude.Lively(surface, data.points, metric, lively)
        return surface, found

    def _leaning_surface(self, field: Field, lean: float, verdict: np.ndarray) -> Surface:
        ledger, opinion = self.ledger, self.opinion
        usual = float(np.median(ledger.noise(opinion, self.population)))
        gross = np.isin(verdict, ("inverted", "unrelated", "colluding")) | (opinion.team > 0)
        gross |= opinion.noise + opinion.bias**2 > _GROSS * usual
        rows = kinship.towards_plain(self.rows(), self.data.y, usual, ledger.each(lean * ~gross))
        surface = field.solve(rows, Effort.PARAMETERS).surface
        # What pairs of raters share, all of them may share; no number of ratings removes that.
        return Grainy(surface, self.shared_error * usual * field.noise_scale)

    def _shared_error(self) -> float:
        ledger, state = self.ledger, (self.opinion, self.population)
        doubt = ledger.doubt(self.opinion) * np.sign(ledger.regauged(*state)[1])
        counts = ~ledger.each(self.opinion.dropped | self.opinion.colludes)
        errors = (ledger.residual(*state), ledger.noise(*state), doubt)
        return kinship.shared_error(ledger.who, self.data.site, *errors, counts)

    def _form(self, rings: list[collusion.Ring]) -> None:
        for ring in rings:
            self.opinion, self.population = with_ring(self.opinion, self.population, ring)

    def _moving_rings(self) -> list[collusion.Ring]:
        """Groups of noisy observers whose noise turns out to be one and the same."""
        data, opinion, step = self.data, self.opinion, self.ledger.step
        suspects = np.flatnonzero((opinion.noisy_chance > 0.5) & ~opinion.colludes)
        residual = self.ledger.residual(opinion, self.population)
        groups = collusion.moving_rings(
            data, data.site if step is None else step, residual, suspects
        )
        return [
            collusion.Ring(
                members, np.median(opinion.bias[members]), np.median(opinion.noise[members])
            )
            for members in groups
        ]


def first_opinion(team: Ints, population: Population, fault_count: int) -> Opinion:
    count = len(team)
    zeros: Floats = np.zeros(count)
    sound = np.full(count, population.spreads[-1] ** 2)
    return Opinion(
        team=team,
        voice=np.arange(count),
        colludes=np.zeros(count, bool),
        coefficients=population.centres[team],
        bias=zeros,
        bias_variance=sound,
        gain_variance=zeros,
        noise=population.noise[team],
        offset=zeros,
        offset_variance=sound,
        prior_bias=population.centres[team, -1],
        prior_variance=sound,
        fault_chances=np.zeros((count, fault_count)),
        bias_chances=np.tile(priors.BIAS_START, (count, 1)),
        noisy_chance=zeros,
        trust=np.ones(count),
        dropped=np.zeros(count, bool),
    )


def global_step(
    tally: Tally, before: Opinion, population: Population, kinds: tuple[Fault, ...]
) -> tuple[Opinion, Population]:
    """Judge every observer, and learn the crowd's priors, from sums alone."""
    population = find_agreement(tally, before, population, kinds)
    opinion, chances = judge(tally, before, population, kinds)
    if kinds and kinds[0].follows_truth:
        scale = 1 + population.centres[opinion.team, 0]
        gain, sd = 1 + opinion.coefficients[:, 0], np.sqrt(opinion.gain_variance)
        opinion = replace(
            opinion, dropped=unrelated(gain / scale, sd / np.abs(scale), explained(tally))
        )
    return opinion, learn_shares(tally, before, opinion, chances, population)


def explained(tally: Tally) -> Floats:
    """The squared correlation of each observer's readings with the others' view."""
    gram = tally.gram
    about = gram - gram[:, -2, :, None] * gram[:, -2, None, :] / (
        gram[:, -2, -2, None, None] + 1e-300
    )
    truth, both = about[:, 0, 0], about[:, 0, 0] + about[:, 0, -1]
    reading = about[:, -1, -1] + 2 * about[:, 0, -1] + truth
    return both**2 / np.maximum(truth * reading, 1e-9 * truth**2 + 1e-300)


def regauge(
    opinion: Opinion, population: Population, kinds: tuple[Fault, ...]
) -> tuple[Opinion, Population]:
    """Express coefficients against a truth that has moved to the scale of those who agree."""
    anchor = population.centres[0]
    stretch = 1 + anchor[0] if kinds and kinds[0].follows_truth else 1.0

    def moved(coefficients: Floats) -> Floats:
        result = coefficients - anchor
        if stretch != 1:
            result[:, 0] /= stretch
            result[:, -1] -= result[:, 0] * anchor[-1]
        return result

    shift = moved(opinion.coefficients)[:, -1] - opinion.coefficients[:, -1]
    opinion = replace(
        opinion,
        coefficients=moved(opinion.coefficients),
        bias=opinion.bias + shift,
        prior_bias=opinion.prior_bias + shift,
    )
    return opinion, replace(population, centres=moved(population.centres))
