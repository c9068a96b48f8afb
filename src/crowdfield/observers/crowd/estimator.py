"""The crowd model from its first parameters to its conclusions, on tiles wherever they are held."""

from dataclasses import replace

import numpy as np

from crowdfield.observers.bias_paths import with_bias_paths
from crowdfield.observers.crowd import description, em
from crowdfield.observers.crowd.assessment import Assessment
from crowdfield.observers.crowd.fault_sizes import material_faults, sure_faults
from crowdfield.observers.crowd.local.statistics import Totals, totals
from crowdfield.observers.crowd.parameters import Parameters
from crowdfield.observers.crowd.raw_errors import Materiality, RawErrors, raw_errors
from crowdfield.observers.crowd.response_curves import usual_responses
from crowdfield.observers.crowd.specification import Specification
from crowdfield.observers.crowd.tile import Tiles
from crowdfield.observers.crowd.tile_fit import conclude_tile
from crowdfield.observers.evidence import FaultEvidence
from crowdfield.observers.interface import CrowdFit, Observations
from crowdfield.observers.signs import loadings, share_by_kurtosis

_CHANGING = ("drifting", "shifted")  # the faults that a response follows through time
# A rater starts as inverted if its correlation with the others is below zero by both of these.
_CLEAR_LOADING = 0.3
_BEYOND_CHANCE = 3.0  # standard errors


class CrowdEstimator:
    """Runs `schedule` on the tiles, and turns the last state into a `CrowdFit`."""

    schedule = em.SCHEDULE
    closing: tuple[em.Stage, ...] = em.CLOSING

    def __init__(
        self, data: Observations, spec: Specification, tiles: Tiles, learns: bool = True
    ) -> None:
        """`data` may be a sample of the tiles' readings, if it has every observer in it.

        Unless it `learns`, the field keeps the kernel that it has.
        """
        self.data = data
        self.tiles = tiles
        parameters = Parameters.initial(data, spec)
        if spec.rated and spec.design.has_gain:
            parameters = _with_contrary_raters(parameters, data)
        self.state = em.GlobalState(spec, parameters, learns)

    def refine(self, iteration: int) -> bool:
        stages = self.schedule[min(iteration, len(self.schedule) - 1)]
        self.state = em.run(stages, self.tiles, self.state)
        enough = em.FLICKER if iteration + 1 == em.MOST_ITERATIONS else em.SETTLED
        return iteration + 1 >= em.FEWEST_ITERATIONS and self.state.change < enough

    def conclude(self) -> CrowdFit:
        data = self.data
        tiles = self.tiles
        state = em.run(self.closing, tiles, self.state)
        parameters = state.parameters
        sums = Totals.added(tiles.query(totals, state.arguments(tiles)), tiles.members)
        assessment = Assessment(sums, parameters, data.transform, state.spec.rated)
        found = sure_faults(assessment)
        materiality = self._materiality(state, found)
        evidence = material_faults(found, materiality)
        arguments = [
            (parameters.of(members), evidence.of(members), state.kernel)
            for members in tiles.members
        ]
        fit = tiles.conclude(conclude_tile, arguments)

        faults = fit.episodes
        assert faults is not None
        changing = data.ids.isin(faults["observer"][faults["kind"].isin(_CHANGING)])
        return CrowdFit(
            **vars(fit),
            errors=description.observer_errors(assessment, evidence, materiality),
            evidence=evidence,
            responses=with_bias_paths(usual_responses(parameters), data, fit.corrected, changing),
            subsided=materiality.subsided,
            remarks=description.remarks(assessment, evidence, materiality, data),
        )

    def _materiality(self, state: em.GlobalState, found: FaultEvidence) -> Materiality:
        tolerance = self.data.tolerance
        parts = self.tiles.query(raw_errors, state.arguments(self.tiles, tolerance))
        return Materiality(
            sums=RawErrors.added(parts, self.tiles.members),
            unblamed=found.main == "ok",
            given=tolerance is not None,
            learns=not (state.spec.rated or state.spec.short_records),
        )


def _with_contrary_raters(parameters: Parameters, data: Observations) -> Parameters:
    """Start raters who oppose the majority at a gain of -1, or they could cancel the rest."""
    clear = np.maximum(
        _CLEAR_LOADING, _BEYOND_CHANCE / np.sqrt(data.counts * share_by_kurtosis(data))
    )
    coefficients = parameters.observers.coefficients.copy()
    # A loading beyond one is no correlation: it comes of a rare answer that a few raters share.
    coefficients[np.maximum(loadings(data), -1) < -clear, parameters.design.gain] = -2
    return replace(parameters, observers=replace(parameters.observers, coefficients=coefficients))
