"""The crowd model for ratings of items: the same observers and field, on a schedule of its own.

Items have no neighbours, events or times, so those stages are left out. In their place are the
raters' families and repeats, and gold. A panel is one tile.
"""

from dataclasses import replace

import numpy as np

from crowdfield.arrays import means
from crowdfield.gp.field import Field, plain
from crowdfield.gp.ordinal import Ordinal
from crowdfield.gp.posterior import Posterior
from crowdfield.gp.solvers.effects import with_uncertain_effects
from crowdfield.observers.crowd import em
from crowdfield.observers.crowd.em import Refit, SolveField
from crowdfield.observers.crowd.estimator import CrowdEstimator
from crowdfield.observers.crowd.local.linear_problem import corrected_rows
from crowdfield.observers.crowd.local.stages import evaluate_columns
from crowdfield.observers.crowd.local.state import ReadingState
from crowdfield.observers.crowd.parameters import Parameters
from crowdfield.observers.crowd.raters import kinship, typical
from crowdfield.observers.crowd.raters.families import copies, find_families
from crowdfield.observers.crowd.raters.gold_weights import weigh_by_gold
from crowdfield.observers.crowd.specification import Specification
from crowdfield.observers.crowd.tile import OneTile, Tile, Tiles
from crowdfield.observers.interface import CrowdFit, Observations

_FIRST_NOISE = 0.5  # the share of the disagreement that is noise, and not bias or rounding


def _with_noise_of_grades(tiles: Tiles, state: em.GlobalState) -> em.GlobalState:
    """Raise the first guess of the noise to what the raters' disagreement about grades implies.

    Where most grades are the same, the guess is far too low. EM then hardly moves, since each
    latent value is imputed close to its prediction.
    """
    (disagreement,) = tiles.query(_disagreement, [()])
    observers = state.parameters.observers
    hyper = state.parameters.hyper
    factor = max(_FIRST_NOISE * disagreement / hyper.main_noise, 1)
    observers = replace(observers, noise=observers.noise * factor)
    hyper = replace(hyper, noise=hyper.noise * factor)
    return replace(state, parameters=Parameters(observers, hyper))


def _disagreement(state: ReadingState) -> float:
    """The share of the grades' variance that lies within items, or 0 for other scores."""
    data = state.data
    if not isinstance(data.transform, Ordinal):
        return 0.0
    squares = np.sum((data.y - means(data.site, data.y)[data.site]) ** 2)
    freedom = max(len(data.y) - len(data.points), 1)
    return min(float(squares / freedom / np.var(data.y)), 1.0)


_FIRST = (
    em.initialise,
    _with_noise_of_grades,
    em.recentre,
    Refit(evaluate_columns, robust=False),  # an outlier needs its rater's noise to be known
    Refit(),
    Refit(kinship.update_redundancy),
)
_FIT_RATERS = (
    em.recentre,
    Refit(evaluate_columns),
    Refit(kinship.update_redundancy),
)
SCHEDULE: em.Schedule = (
    _FIRST,
    (SolveField(), *_FIT_RATERS),
    (SolveField(choose_form=True), *_FIT_RATERS),
    (SolveField(), *_FIT_RATERS),
)


class PanelEstimator(CrowdEstimator):
    """The crowd model's fit for raters, who have no neighbours and no time.

    An update fits the raters afresh, since new ratings may join or part families.
    """

    schedule = SCHEDULE
    closing = ()
    tiles: OneTile

    def __init__(self, data: Observations, field: Field) -> None:
        spec = Specification.of(data)
        state = kinship.with_repeats_as_one(ReadingState.initial(data, spec))
        super().__init__(data, spec, OneTile(Tile(state, field)))
        source, voice = find_families(data)
        parameters = self.state.parameters
        observers = replace(parameters.observers, source=source, voice=voice)
        self.state = replace(self.state, parameters=replace(parameters, observers=observers))

    def conclude(self) -> CrowdFit:
        state, field = self.tiles.tile
        parameters = kinship.with_one_bias_for_copies(self.state.parameters)
        shared = kinship.shared_errors(state, parameters)[1]
        independence = kinship.independence(parameters.observers, shared)
        state = kinship.with_hedged_weights(state, parameters, independence)
        if isinstance(state.data.transform, Ordinal):
            items = plain(field).condition(corrected_rows(state, parameters)).at_sites()
            scale = typical.with_expected_grades(state, parameters, items, independence)
            self.data = replace(state.data, transform=scale)
            state = replace(state, data=self.data)
        else:
            parameters = typical.on_precise_scale(state, parameters, independence)
        if self.data.gold is not None:
            state, parameters = weigh_by_gold(state, parameters)
        self.tiles.tile = Tile(state, field)
        self.state = replace(self.state, parameters=parameters)

        fit = super().conclude()
        return replace(
            fit,
            posterior=self._with_offsets(fit),
            transform=self.data.transform,
            families=kinship.families(parameters.observers.source, shared, copies(self.data)),
        )

    def _with_offsets(self, fit: CrowdFit) -> Posterior:
        """The posterior with the uncertainty of the raters' offsets, however many there are."""
        state, field = self.tiles.tile
        rows = corrected_rows(state, self.state.parameters)
        solution = plain(field).with_kernel(fit.kernel).condition(rows)
        return fit.posterior.plus("field", with_uncertain_effects(solution.solved))
