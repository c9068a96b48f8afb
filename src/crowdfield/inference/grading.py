"""The chances of grades, from the ordinal model and from one of the raters' confusions."""

import numpy as np

from crowdfield.arrays import TINY, Floats
from crowdfield.gp.ordinal import Ordinal, chances
from crowdfield.gp.parts.responses import Grading
from crowdfield.observers.classes import Answers, fit_classes
from crowdfield.observers.interface import CrowdFit, Observations

_MOST_GRADES = 7  # beyond this, a rater's confusions are too many to learn
# The shares of the second model that are tried. Predicting raters is not predicting the truth, so
# the first always keeps a say.
_TRUSTS = np.linspace(0, 0.7, 8)


def grading_of(data: Observations, values: Floats, fit: CrowdFit, thresholds: Floats) -> Grading:
    """Mix the ordinal model's chances with those from the raters' confusions, by stacking.

    The shares are those that best predict left-out ratings.

    The second model wins where raters do not share a scale. `values` are the ratings as given.
    """
    scale = data.transform
    assert isinstance(scale, Ordinal)
    if len(scale.grades) > _MOST_GRADES or data.gold is not None or data.space.features:
        return Grading(scale.grades, thresholds)
    grade = scale.grade_of(values)
    items = len(data.points)
    by_confusions = fit_classes(
        Answers(data.site, data.observer, grade, len(scale.grades)), np.full(items, -1)
    )
    errors = fit.errors
    gain, typical = (data.runs.each(each) for each in (errors.gain, errors.typical))
    impression = typical + data.runs.each(errors.offset) + gain * (fit.loo.mean - typical)
    sd = np.sqrt(data.runs.each(errors.noise) + gain**2 * fit.loo.variance)
    on_scale = chances(scale.cuts, impression, sd)[np.arange(len(grade)), grade]
    gap = by_confusions.predicted - on_scale
    trust = max(_TRUSTS, key=lambda share: np.log(on_scale + share * gap + TINY).sum())
    table = np.vstack([by_confusions.chances, by_confusions.prior])
    return Grading(scale.grades, thresholds, table, float(trust))
