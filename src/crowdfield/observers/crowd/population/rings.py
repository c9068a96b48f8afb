"""Rings of colluding observers. Each becomes a group, which is calibrated as a whole."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from crowdfield.arrays import Ints
from crowdfield.observers.crowd import components
from crowdfield.observers.crowd.local.residuals import Residuals
from crowdfield.observers.crowd.local.state import ReadingState
from crowdfield.observers.crowd.parameters import Parameters
from crowdfield.observers.faults import collusion
from crowdfield.observers.faults.collusion import Ring


def local_rings(state: ReadingState, parameters: Parameters) -> list[Ring]:
    """Neighbours who agree with each other, but not with those among and around them."""
    return collusion.local_rings(state.data, state.step)


def moving_rings(state: ReadingState, parameters: Parameters) -> list[Ring]:
    """Noisy observers whose noise turns out to be one and the same."""
    observers = parameters.observers
    suspects = np.flatnonzero((observers.noisy_probability > 0.5) & ~observers.colludes)
    occasion = state.data.site if state.step is None else state.step
    residual = Residuals(state, parameters).residual
    return [
        Ring(ring, float(np.median(observers.bias[ring])), float(np.median(observers.noise[ring])))
        for ring in collusion.moving_rings(state.data, occasion, residual, suspects)
    ]


def with_rings(
    parameters: Parameters, found: Sequence[list[Ring]], members: Sequence[Ints]
) -> Parameters:
    """The parameters with the rings that each tile found among its `members`."""
    rings = [
        ring._replace(members=of_tile[ring.members])
        for rings, of_tile in zip(found, members, strict=True)
        for ring in rings
    ]
    for ring in collusion.merged(rings):
        parameters = _with_ring(parameters, ring)
    return parameters


def recruits(state: ReadingState, parameters: Parameters) -> Ints:
    """Each observer's group, after nearby observers with a ring's offset have joined that ring."""
    data = state.data
    observers = parameters.observers
    group = observers.group.copy()
    places = data.points[data.site[data.runs.first]][:, data.space.place]
    steady = observers.source_size == 1
    free = steady & ((observers.bias_probabilities[:, components.SOUND] < 0.5) | observers.colludes)
    for ring in np.unique(observers.group[observers.colludes & steady])[::-1]:
        if (members := group == ring).any():
            offset = observers.bias / parameters.hyper.group_biases[ring]
            group[free & collusion.belongs(places, members, offset)] = ring
    return group


def with_recruits(
    parameters: Parameters, found: Sequence[Ints], members: Sequence[Ints]
) -> Parameters:
    """The parameters with the groups that `recruits` gave for each tile's `members`."""
    observers = parameters.observers
    group = observers.group.copy()
    for new, of_tile in zip(found, members, strict=True):
        group[of_tile] = np.where(new == observers.group[of_tile], group[of_tile], new)
    colludes = observers.colludes | (group != observers.group)
    return replace(parameters, observers=replace(observers, group=group, colludes=colludes))


def _with_ring(parameters: Parameters, ring: Ring) -> Parameters:
    observers = parameters.observers
    hyper = parameters.hyper
    first = ring.members[0]
    centre = hyper.centres[observers.group[first]].copy()
    centre[hyper.design.bias] += ring.offset
    noise = hyper.noise[observers.group[first]] + ring.moving
    joined = np.isin(np.arange(len(observers.group)), ring.members)
    in_step = joined & (ring.moving > 0)
    observers = replace(
        observers,
        group=np.where(joined, len(hyper.centres), observers.group),
        coefficients=np.where(joined[:, None], centre, observers.coefficients),
        prior_bias=np.where(joined, centre[hyper.design.bias], observers.prior_bias),
        noise=np.where(joined, noise, observers.noise),
        source=np.where(in_step, first, observers.source),
        source_size=np.where(in_step, len(ring.members), observers.source_size),
        colludes=observers.colludes | joined,
    )
    centres = np.vstack([hyper.centres, centre])
    return Parameters(observers, replace(hyper, centres=centres, noise=np.r_[hyper.noise, noise]))
