"""The truth's mean over many steps at many places, for a fraction of the cost of every pair.

A few anchor places are predicted at every step, jointly. They show which steps can stand for
the rest, what that sample misses, and how much of the uncertainty at one step averages out.
"""

import numpy as np

from crowdfield.api.output import Output
from crowdfield.arrays import TINY, Floats, chunks
from crowdfield.field.transforms import Transform
from crowdfield.inference.result import Result

MOST_STEPS = 48  # that are predicted everywhere
_ANCHORS, _MOST_ANCHOR_POINTS, _MOST_ANCHOR_STEPS, _FEWEST_ANCHORS = 24, 12_000, 1500, 6
_DRAWS = 400
_POINTS_AT_ONCE = 100_000
_AFFORDABLE_POINTS = 400_000  # a few seconds of predictions from a crowd alone
_REFERENCES_PER_POINT = 150  # so many reference rows double the cost of a prediction
_MOST_COSTLY_REFERENCES = 3000  # more are solved locally
_MATCHING_TURNS = 4


def affordable_points(output: Output) -> int:
    """How many predictions a map may take."""
    references = 0 if output.reference is None else len(output.reference.used)
    cost = 1 + min(references, _MOST_COSTLY_REFERENCES) / _REFERENCES_PER_POINT
    return int(_AFFORDABLE_POINTS / cost)


def period_mean(
    result: Result, points: Floats, steps: Floats, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """At each point, the Gaussian on the working scale that stands for the mean over `steps`."""
    transform, steps = result.transform, steps[evenly(len(steps), _MOST_ANCHOR_STEPS)]
    doubt = np.log(result.surface.predict(_crossed(result, points, steps[[len(steps) // 2]]))[1])
    wanted = np.clip(_MOST_ANCHOR_POINTS // len(steps), _FEWEST_ANCHORS, _ANCHORS)
    anchors = np.argsort(doubt, kind="stable")[evenly(len(points), int(wanted))]

    at = _crossed(result, points[anchors], steps)
    mean, variance = result.surface.predict(at)
    series = transform.moments(mean, np.sqrt(variance))[0].reshape(len(anchors), len(steps))
    draws = transform.back(mean[:, None] + result.surface.errors(at, _DRAWS, rng))
    draws = draws.reshape(*series.shape, _DRAWS)
    lasting = (draws.mean(axis=1).var(axis=1) + TINY) / (draws.var(axis=2).mean(axis=1) + TINY)

    # Steps of like level form a stratum, and its middle one stands for it.
    strata = np.array_split(np.argsort(series.mean(axis=0)), min(len(steps), MOST_STEPS))
    chosen = np.array([stratum[len(stratum) // 2] for stratum in strata])
    weights = np.array([len(stratum) for stratum in strata]) / len(steps)
    missed = transform.forward(series.mean(axis=1)) - transform.forward(series[:, chosen] @ weights)

    centre, spread = np.empty((2, len(points)))
    for part in chunks(len(points), _POINTS_AT_ONCE // len(chosen)):
        mean, variance = result.surface.predict(_crossed(result, points[part], steps[chosen]))
        each, sd = np.reshape(transform.moments(mean, np.sqrt(variance)), (2, -1, len(chosen)))
        centre[part], spread[part] = each @ weights, np.sqrt(sd**2 @ weights)
    # Less of the doubt averages out far from the data, where it is about the lasting pattern.
    spread *= np.sqrt(np.interp(doubt, doubt[anchors], _smoothed(lasting)))
    mean, variance = _matching(transform, centre, spread)
    return mean + missed.mean(), variance + missed.var()


def evenly(count: int, most: int) -> np.ndarray:
    """The middles of at most `most` equal runs of `count` positions."""
    runs = min(count, most)
    return (2 * np.arange(runs) + 1) * count // (2 * runs)


def _crossed(result: Result, points: Floats, steps: Floats) -> Floats:
    """Each point at each step."""
    return result.space.at_steps(points.repeat(len(steps), axis=0), np.tile(steps, len(points)))


def _smoothed(values: Floats) -> Floats:
    return np.convolve(np.pad(values, 1, "edge"), np.ones(3) / 3, "valid")


def _matching(transform: Transform, centre: Floats, spread: Floats) -> tuple[Floats, Floats]:
    """The Gaussians on the working scale that have this mean and sd in the user's units."""
    goal = transform.forward(centre)
    mean, sd = goal, spread / transform.slope(goal) + np.sqrt(TINY)
    for _ in range(_MATCHING_TURNS):
        found, width = transform.moments(mean, sd)
        mean = mean + goal - transform.forward(found)
        sd = sd * np.clip(spread / (width + TINY), 0.5, 2)
    return mean, sd**2
