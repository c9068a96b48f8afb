"""A factor on the posterior's variance that changes from place to place and from step to step."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from crowdfield.arrays import Floats, untied
from crowdfield.threads import thread_count

_CONSULTED = 8  # sites, for each point
_REACH = 3.0  # kernel lengths, over which the sites' say falls by a factor of e


@dataclass(frozen=True)
class LocalScale:
    """The factor is known at sites and interpolated between them. Far from all it returns to 1."""

    points: Floats  # (m, d)
    metric: Floats  # (d,), one over the kernel's length along each column
    factor: Floats  # (m,)

    def __call__(self, points: Floats) -> Floats:
        ranks = np.arange(min(_CONSULTED, len(self.points))) + 1
        queries = untied(self._scaled(points))
        distance, near = self._tree.query(queries, ranks, workers=thread_count())
        say = np.exp(-distance.mean(axis=1) / _REACH)
        # A site's weight reaches zero as it drops out of the nearest, so there are no edges.
        weight = distance[:, -1:] - distance + 1e-9
        return 1 + say * (np.average(self.factor[near], axis=1, weights=weight) - 1)

    @cached_property
    def _tree(self) -> KDTree:
        return KDTree(self._scaled(self.points), balanced_tree=False, compact_nodes=False)

    def _scaled(self, points: Floats) -> Floats:
        return points[:, self.metric > 0] * self.metric[self.metric > 0]
