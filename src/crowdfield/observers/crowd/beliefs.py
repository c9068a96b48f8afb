"""The crowd model's turn: see what the others imply, tally, and judge."""

from dataclasses import replace
from typing import Any

import numpy as np

from crowdfield.arrays import Floats, means
from crowdfield.observers import faults
from crowdfield.observers.alone import Grainy
from crowdfield.observers.base import Findings, Observations
from crowdfield.observers.crowd import amplitude, kinship
from crowdfield.observers.crowd.findings import findings
from crowdfield.observers.crowd.ledger import Ledger
from crowdfield.observers.crowd.memory import Memory
from crowdfield.observers.crowd.population import first_population
from crowdfield.observers.crowd.start import neighbours_view
from crowdfield.observers.crowd.step import first_opinion, global_step, regauge, with_ring
from crowdfield.observers.faults import collusion
from crowdfield.solvers.base import Surface
from crowdfield.solvers.fields import Effort, Field
from crowdfield.solvers.rows import Others, Rows

FORM_TURN = 2  # gross faults are known by then, and no longer mislead the choice of kernel
_SETTLED = 0.04  # the others' view has settled once it moves by this share of a sound error
_FIRST_NOISE, _FIRST_BIAS = 0.05, 0.1  # variances, where the data's own is one
_SMALL_UPDATE = 0.1  # of the readings; one turn takes in so few
_NOTABLE_LEAN = 0.05
_GROSS = 16.0  # times the usual squared error


class CrowdBeliefs:
    def __init__(self, data: Observations, remembered: dict[str, Any]) -> None:
        self.data, self.faults = data, faults.offered(data)
        self.ledger = Ledger(data, self.faults)
        self.heaped = data.space.items is not None and kinship.heaped(data.y)
        # The largest make is team 0, which sets the scale.
        team = np.argsort(np.argsort(-np.bincount(data.group), kind="stable"))[data.group]
        memory: Memory | None = remembered.get("crowd")
        self.memory = memory if memory and memory.suits(data, self.faults) else None
        if self.memory:
            self.population, self.shared_error = self.memory.population, self.memory.shared_error
            self.opinion = self.memory.opinion_of(data, team, self.faults)
        else:
            self._start(team)

    def _start(self, team: np.ndarray) -> None:
        data, ledger = self.data, self.ledger
        noise = _FIRST_NOISE if data.stated is None else float(np.median(data.stated))
        population = first_population(self.faults, team.max() + 1, noise, len(ledger.conditions))
        opinion = first_opinion(team, population, self.faults)
        if data.stated is not None:  # claims are not believed until they have been checked
            opinion = replace(opinion, noise=opinion.noise + _FIRST_NOISE)
            population = replace(population, claims_hold=bool(np.median(data.counts) < 2))
        if not ledger.single:  # records are first compared by their shape, not their level
            opinion = replace(opinion, prior_variance=np.full(len(team), _FIRST_BIAS))
        self.opinion, self.population, self.shared_error = opinion, population, 0.0
        self._form(collusion.local_rings(data, ledger.step))

    def rows(self) -> Rows:
        return self.ledger.rows(self.opinion, self.population)

    def refine(self, field: Field, turn: int) -> bool:
        if self.memory and turn == 0:
            return self._resume(field, self.memory)
        before = self.ledger.others.mean
        if turn == 0:
            others = self._first_view(field)
        else:
            effort = Effort.FORM if turn in (FORM_TURN, FORM_TURN + 2) else Effort.PARAMETERS
            others = field.solve(self.rows(), effort, self.data.stated is None).from_others()
        if turn <= FORM_TURN:  # the kernel decides who is near
            self._meet(field)
        self._see(others)
        if turn == 0:
            self._judge(find_wild=False)  # nobody's own noise is known yet
        self._judge()
        self.ledger.search(self.opinion, self.population)
        self._judge()
        if turn == FORM_TURN - 1:
            self._form(self._moving_rings())
            self.shared_error = self._shared_error()
        return turn > FORM_TURN and self._moved(before) < _SETTLED

    def _first_view(self, field: Field) -> Others:
        data, ledger, noise = self.data, self.ledger, self.opinion.noise
        if data.space.place and not ledger.single and data.stated is None:
            self._meet(field)
            if (
                ledger.neighbours is not None
                and np.mean(ledger.neighbours >= 0) > 0.9
                and ledger.neighbours.shape[1] > 3
            ):
                y = data.y - ledger.each(self.opinion.prior_bias)
                others, typical = neighbours_view(data, y, ledger.neighbours, ledger.step)
                self._rescale(noise + typical - _FIRST_NOISE, typical / _FIRST_NOISE)
                return others
        others = field.solve(self.rows(), Effort.PARAMETERS).from_others()
        self._rescale(noise * field.noise_scale, field.noise_scale if data.stated is None else 1.0)
        return others

    def _rescale(self, noise: Floats, typical: float) -> None:
        self.opinion = replace(self.opinion, noise=noise)
        self.population = replace(self.population, noise=self.population.noise * typical)

    def _resume(self, field: Field, memory: Memory) -> bool:
        """The first turn of an update, on the kernel and the opinions of the earlier fit."""
        others = field.solve(memory.carried_over(self.data, self.rows())).from_others()
        self._meet(field)
        self._see(others)
        self.ledger.search(self.opinion, self.population)
        self._judge()
        self._judge()
        return len(self.data.y) <= (1 + _SMALL_UPDATE) * len(memory.rows) and self._familiar(memory)

    def _familiar(self, memory: Memory) -> bool:
        """Whether the new readings held no surprise that would have misled their neighbours."""
        new = ~np.isin(self.data.row, memory.rows.index)
        return not new.any() or bool(np.mean(self.ledger.wild[new]) < 0.02)

    def _meet(self, field: Field) -> None:
        if self.data.space.items is None:
            voices = self.ledger.each(self.opinion.voice)
            self.ledger.meet(field.neighbours(voices, amplitude.NEIGHBOURS))

    def _see(self, others: Others) -> None:
        self.opinion, self.population = regauge(self.opinion, self.population, self.faults)
        self.ledger.see(others, self.opinion, self.population)

    def _judge(self, find_wild: bool = True) -> None:
        tally = self.ledger.tally(self.opinion, self.population, find_wild and not self.heaped)
        self.opinion, self.population = global_step(
            tally, self.opinion, self.population, self.faults
        )

    def _moved(self, before: Floats) -> float:
        others = self.ledger.others
        sd = np.sqrt(others.variance + self.population.noise[0])
        return float(np.mean(np.abs(others.mean - before) / sd))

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
            collusion.Ring(group, np.median(opinion.bias[group]), np.median(opinion.noise[group]))
            for group in groups
        ]

    def _shared_error(self) -> float:
        if self.data.space.items is None:
            return 0.0
        ledger, state = self.ledger, (self.opinion, self.population)
        doubt = ledger.doubt(self.opinion) * np.sign(ledger.regauged(*state)[1])
        counts = ~ledger.each(self.opinion.dropped | self.opinion.colludes)
        errors = (ledger.residual(*state), ledger.noise(*state), doubt)
        return kinship.shared_error(ledger.who, self.data.site, *errors, counts)

    def conclude(self, field: Field) -> tuple[Surface, Findings]:
        data, ledger, rows = self.data, self.ledger, self.rows()
        found = findings(ledger, self.opinion, self.population)
        kinds = tuple(fault.verdict for fault in self.faults)
        state = (self.opinion, self.population, self.shared_error, Memory.of_rows(data, rows))
        found.memory["crowd"] = Memory(data.ids, data.group_ids, kinds, *state)

        lean = 1.0 if self.heaped else kinship.leaning(self.shared_error)
        if lean > _NOTABLE_LEAN:
            found.notes.append(
                "Raters share errors, so agreement says less about accuracy: the estimates lean "
                f"{lean:.0%} of the way to the plain mean of those with no gross fault."
            )
            return self._leaning(field, rows, lean, found.observers["verdict"].to_numpy()), found
        surface = field.solve(rows).surface
        if np.ptp(ledger.amplitude) > 0:
            metric, lively = (
                field.kernel.metric(data.space.width),
                means(data.site, ledger.liveliness),
            )
            surface = amplitude.Lively(surface, data.points, metric, lively)
        return surface, found

    def _leaning(self, field: Field, rows: Rows, lean: float, verdict: np.ndarray) -> Surface:
        ledger, opinion = self.ledger, self.opinion
        usual = float(np.median(ledger.noise(opinion, self.population)))
        gross = np.isin(verdict, ("inverted", "unrelated", "colluding")) | (opinion.team > 0)
        gross |= opinion.noise + opinion.bias**2 > _GROSS * usual
        rows = kinship.towards_plain(rows, self.data.y, usual, ledger.each(lean * ~gross))
        surface = field.solve(rows, Effort.PARAMETERS).surface
        # What pairs of raters share, all of them may share; no number of ratings removes that.
        return Grainy(surface, self.shared_error * usual * field.noise_scale)
