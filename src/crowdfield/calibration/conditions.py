"""The conditions, such as humidity, as the crowd's sites saw them."""

import numpy as np

from crowdfield.arrays import means, sums
from crowdfield.gp.covariance import Kernel
from crowdfield.gp.parts.interpolants import Conditions
from crowdfield.observers.interface import Observations

_ORDINARY = (0.002, 0.998)  # quantiles, to which each condition is clipped
_SAME_STEP_FIRST = 10.0  # one step is this many times as far as the kernel's shortest length


def conditions_at_sites(data: Observations, kernel: Kernel) -> Conditions:
    """The conditions that vary, in a form that can be interpolated to any point."""
    names = []
    columns = []
    seen = np.zeros(len(data.points), bool)
    for name, values in zip(data.condition_names, data.conditions.T, strict=True):
        known = np.isfinite(values)
        if not known.any():
            continue
        low, high = np.quantile(values[known], _ORDINARY)
        if high > low:
            here = sums(data.site, known) > 0
            mean = means(data.site, np.nan_to_num(np.clip(values, low, high)), 1.0 * known)
            names.append(name)
            columns.append(np.where(here, mean, np.median(values[known])))
            seen |= here
    metric = kernel.metric(data.space.width)
    metric[list(data.space.time)] = _SAME_STEP_FIRST * max(metric.max(), 1)
    table = np.reshape(columns, (len(names), len(seen))).T
    return Conditions(tuple(names), data.points[seen], metric, table[seen])
