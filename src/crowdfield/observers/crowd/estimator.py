"""The crowd model from its first parameters to its conclusions, on tiles wherever they are held."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from crowdfield.observers.bias_paths import with_bias_paths
from crowdfield.observers.crowd import description, em, warm_start
from crowdfield.observers.crowd.assessment import Assessment
from crowdfield.observers.crowd.fault_sizes import material_faults, sure_faults
from crowdfield.observers.crowd.local.state import ReadingState
from crowdfield.observers.crowd.local.statistics import Totals, totals
from crowdfield.observers.crowd.parameters import Parameters
from crowdfield.observers.crowd.population import rings
from crowdfield.observers.crowd.raw_errors import Materiality, RawErrors, raw_errors
from crowdfield.observers.crowd.response_curves import usual_responses
from crowdfield.observers.crowd.specification import Specification
from crowdfield.observers.crowd.tile import Tiles
from crowdfield.observers.crowd.tile_fit import conclude_tile
from crowdfield.observers.evidence import FaultEvidence
from crowdfield.observers.interface import CrowdFit, Observations
from crowdfield.observers.signs import loadings, share_by_kurtosis

_CHANGING = ("drifting", "shifted")  # the faults that a response follows through time
_SMALL_UPDATE = 0.1  # the share of new readings that one iteration can take in
_FEW_OUTLIERS = 0.02  # the share of those that may be outliers without misleading their neighbours
# A rater starts as inverted if its correlation with the others is below zero by both of these.
_CLEAR_LOADING = 0.3
_BEYOND_CHANCE = 3.0  # standard errors


class CrowdEstimator:
    """Runs `schedule` on the tiles, and turns the last state into a `CrowdFit`."""

    schedule = em.SCHEDULE

    def __init__(
        self,
        data: Observations,
        spec: Specification,
        tiles: Tiles,
        memory: dict[str, Any] | None = None,
    ) -> None:
        """`data` may be a sample of the tiles' readings, if it has every observer in it."""
        self.data = data
        self.tiles = tiles
        self.memory = memory if memory and warm_start.suits(memory, data, spec.design) else None
        parameters = Parameters.initial(data, spec)
        if spec.rated and spec.design.has_gain:
            parameters = _with_contrary_raters(parameters, data)
        self.state = em.GlobalState(spec, _believing(parameters, data))

    def refine(self, iteration: int) -> bool:
        if self.memory and iteration == 0 and not self._has_new_ring(self.memory):
            return self._resume(self.memory)
        stages = self.schedule[min(iteration, len(self.schedule) - 1)]
        self.state = em.run(stages, self.tiles, self.state)
        enough = em.FLICKER if iteration + 1 == em.MOST_ITERATIONS else em.SETTLED
        return iteration + 1 >= em.FEWEST_ITERATIONS and self.state.change < enough

    def conclude(self) -> CrowdFit:
        data = self.data
        tiles = self.tiles
        state = em.run(em.CLOSING, tiles, self.state)
        parameters = state.parameters
        sums = Totals.added(tiles.query(totals, state.arguments(tiles)), tiles.members)
        assessment = Assessment(sums, parameters, data.transform, state.spec.rated)
        found = sure_faults(assessment)
        materiality = self._materiality(state, found)
        evidence = material_faults(found, materiality, assessment)
        arguments = [
            (parameters.of(members), evidence.of(members), state.kernel)
            for members in tiles.members
        ]
        fit = tiles.conclude(conclude_tile, arguments)

        faults = fit.episodes
        assert faults is not None
        changing = data.ids.isin(faults["observer"][faults["kind"].isin(_CHANGING)])
        fit = replace(
            fit,
            memory={"crowd": warm_start.remember(data, parameters, fit.memory["corrections"])},
        )
        return CrowdFit(
            **vars(fit),
            errors=description.observer_errors(assessment, evidence, materiality),
            evidence=evidence,
            responses=with_bias_paths(usual_responses(parameters), data, fit.corrected, changing),
            subsided=materiality.subsided,
            remarks=description.remarks(assessment, evidence, materiality, state, data),
        )

    def _has_new_ring(self, memory: dict[str, Any]) -> bool:
        """Whether a new ring has formed, so that the earlier verdicts cannot be built on."""
        known = warm_start.parameters(memory, self.data, self.state.spec.design).observers.colludes
        (found,) = self.tiles.query(rings.local_rings, self.state.arguments(self.tiles))
        return any(known[ring.members].mean() < 0.5 for ring in found)

    def _materiality(self, state: em.GlobalState, found: FaultEvidence) -> Materiality:
        tolerance = self.data.tolerance
        parts = self.tiles.query(raw_errors, state.arguments(self.tiles, tolerance))
        return Materiality(
            sums=RawErrors.added(parts, self.tiles.members),
            unblamed=found.main == "ok",
            given=tolerance is not None,
            learns=not (state.spec.rated or state.spec.short_records),
        )

    def _resume(self, memory: dict[str, Any]) -> bool:
        """Run an update's first iteration. It is enough if the new readings are few and usual."""
        corrections = memory["corrections"]
        parameters = warm_start.parameters(memory, self.data, self.state.spec.design)
        state = replace(self.state, parameters=_believing(parameters, self.data))
        self.state = em.run((em.WarmStart(corrections), *em.AFTER_WARM_START), self.tiles, state)
        ((new, outliers),) = self.tiles.query(_new_readings, [(corrections.index,)])
        return new <= _SMALL_UPDATE * len(corrections) and outliers <= _FEW_OUTLIERS * new


def _believing(parameters: Parameters, data: Observations) -> Parameters:
    believed = data.ids.isin(data.believed)
    return replace(parameters, observers=replace(parameters.observers, believed=believed))


def _with_contrary_raters(parameters: Parameters, data: Observations) -> Parameters:
    """Start raters who oppose the majority at a gain of -1, or they could cancel the rest."""
    clear = np.maximum(
        _CLEAR_LOADING, _BEYOND_CHANCE / np.sqrt(data.counts * share_by_kurtosis(data))
    )
    coefficients = parameters.observers.coefficients.copy()
    # A loading beyond one is no correlation: it comes of a rare answer that a few raters share.
    coefficients[np.maximum(loadings(data), -1) < -clear, parameters.design.gain] = -2
    return replace(parameters, observers=replace(parameters.observers, coefficients=coefficients))


def _new_readings(state: ReadingState, old: pd.Index) -> tuple[int, int]:
    """How many readings are new, and how many of those are outliers."""
    new = ~np.isin(state.data.row, old)
    return int(new.sum()), int(state.outlier[new].sum())
