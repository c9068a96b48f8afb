"""Teams are calibrated as wholes: makes of sensor, and rings of observers who collude."""

from dataclasses import replace

import numpy as np

from crowdfield.observers.crowd.state import Opinion, Population
from crowdfield.observers.faults.collusion import Ring


def with_ring(opinion: Opinion, population: Population, ring: Ring) -> tuple[Opinion, Population]:
    """Make the ring's members a team of their own."""
    members, team = ring.members, len(population.centres)
    centre = population.centres[opinion.team[members[0]]].copy()
    centre[-1] += ring.offset
    noise = population.noise[opinion.team[members[0]]] + ring.moving
    joined = np.isin(np.arange(len(opinion.team)), members)
    opinion = replace(
        opinion,
        team=np.where(joined, team, opinion.team),
        coefficients=np.where(joined[:, None], centre, opinion.coefficients),
        prior_bias=np.where(joined, centre[-1], opinion.prior_bias),
        noise=np.where(joined, noise, opinion.noise),
        voice=np.where(joined & (ring.moving > 0), members[0], opinion.voice),
        colludes=opinion.colludes | joined,
    )
    centres = np.vstack([population.centres, centre])
    return opinion, replace(population, centres=centres, noise=np.r_[population.noise, noise])
