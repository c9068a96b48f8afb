"""How the errors of a region's periods go together, as the ranks of joint draws."""

from collections.abc import Iterator, Sequence

import numpy as np

from crowdfield.arrays import Floats, Ints, chunks, evenly
from crowdfield.gp.parts.dense import semidefinite_root
from crowdfield.gp.posterior import Posterior, Weights
from crowdfield.inference.result import Result
from crowdfield.progress import counted
from crowdfield.queries.blocks import Blocks
from crowdfield.queries.means import in_user_units, localised, representatives
from crowdfield.queries.quantiles import Quantiles

NUMBERS_AT_ONCE = 10_000_000
_DRAWN_POINTS = 10_000  # the budget of points for joint draws; very many periods may exceed it
_FEWEST_PER_PERIOD = 6  # spots or steps that stand for a period in the draws
_FEW_PERIODS, _FEW_POINTS = 100, 2500
_ANCHORS = (4, 10)  # the fewest and the most places whose copulas stand for all


def copulas(
    result: Result,
    spots: Sequence[Floats],
    periods: Sequence[Floats] | Floats,
    means: Quantiles,
    draws: int,
    rng: np.random.Generator,
) -> Iterator[tuple[Ints, Floats]]:
    """Groups of regions, each with uniform draws of its periods' means, (periods, draws).

    Of many places, each takes the copula of the anchor whose uncertainty is most like its own.
    """
    uncertainty = np.log(means.spread).reshape(len(spots), -1).mean(axis=1)
    most = max(_DRAWN_POINTS // len(periods), _FEWEST_PER_PERIOD)
    steps = [each[evenly(len(each), most)] for each in periods]
    wanted = int(np.clip(_DRAWN_POINTS // sum(map(len, steps)), *_ANCHORS))
    anchors = representatives(uncertainty, wanted)
    nearest = np.abs(uncertainty[:, None] - uncertainty[anchors]).argmin(axis=1)
    nearest[anchors] = np.arange(len(anchors))

    nearby = localised(result, roughly=True)
    for number, anchor in enumerate(counted(list(anchors))):
        points, weights = Blocks.crossed(result.space, [spots[anchor][:most]], steps).points()
        weights = in_user_units(nearby, points, weights)
        ranks = (
            _draws(nearby.posterior, points, weights, draws, rng).argsort(axis=1).argsort(axis=1)
        )
        yield np.flatnonzero(nearest == number), (ranks + 0.5) / draws


def _draws(
    posterior: Posterior, points: Floats, weights: Weights, count: int, rng: np.random.Generator
) -> Floats:
    """Of the errors of the periods' means. For few periods, their covariance is quicker."""
    if weights.shape[0] <= _FEW_PERIODS and len(points) <= _FEW_POINTS:
        root = semidefinite_root(posterior.covariance(points, weights))
        return root @ rng.standard_normal((root.shape[1], count))
    sizes = (some.stop - some.start for some in chunks(count, NUMBERS_AT_ONCE // len(points)))
    return np.hstack([weights @ posterior.residuals(points, size, rng) for size in sizes])
