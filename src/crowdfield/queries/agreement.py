"""How well raters agree, by the usual measures, and how many ratings an item needs.

These describe the scores as they were given, before any correction. A rater's several scores for
an item count as their mean, and an item with one rater says nothing of agreement.
"""

import math
from typing import Any

import numpy as np
import pandas as pd

from crowdfield.arrays import Z95, Floats, Ints, means

RELIABILITIES = (0.7, 0.8, 0.9, 0.95)  # the customary targets
_MARGINS = 4  # how many margins of error are listed


def agreement(used: pd.DataFrame) -> dict[str, Any] | None:
    """The raters' agreement, as the summary gives it.

    None unless two items have several raters each, and the scores vary.
    """
    scores = used.groupby(["item", "observer"], observed=True)["value"].mean()
    scores = scores[scores.groupby("item", observed=True).transform("size") > 1]
    item, items = pd.factorize(scores.index.codes[0])
    value = scores.to_numpy()
    if len(items) < 2 or np.ptp(value) == 0:
        return None
    between, within, size = variance_components(item, value)
    single = between / (between + within)
    of_mean = between + within / size
    return {
        "items": len(items),
        "raters_per_item": size,
        "alpha": krippendorff_alpha(item, value),
        "alpha_ordinal": krippendorff_alpha(item, scores.rank().to_numpy()),
        "icc": single,
        "icc_of_mean": between / of_mean if of_mean > 0 else None,
        "rating_sd": math.sqrt(within),
        "ratings_for_reliability": [
            {"reliability": target, "ratings": _spearman_brown(single, target)}
            for target in RELIABILITIES
        ],
        "ratings_for_margin": [
            {"margin": margin, "ratings": math.ceil(within * (Z95 / margin) ** 2)}
            for margin in _round_margins(Z95 * math.sqrt(within))
        ],
    }


def krippendorff_alpha(item: Ints, value: Floats) -> float:
    """Alpha for interval data: 1 - D_o / D_e. On mid-ranks it is alpha for ordinal data.

    With m_i values of item i, whose squared deviations from their mean sum to S_i, and n values in
    all, D_o = (2 / n) sum_i m_i S_i / (m_i - 1), and D_e is twice the variance of all the values
    (Krippendorff, Content Analysis). `item` and `value` have the shape (n,).
    """
    size = np.bincount(item)[item]
    squares = (value - means(item, value)[item]) ** 2
    return float(1 - np.mean(squares * size / (size - 1)) / np.var(value, ddof=1))


def variance_components(item: Ints, value: Floats) -> tuple[float, float, float]:
    """The variances between and within items, and the effective number of raters k of an item.

    By one-way analysis of variance of a items, k = (n - sum_i m_i^2 / n) / (a - 1), the variance
    within is MSW, and that between is (MSB - MSW) / k. Its share of their sum is Shrout and
    Fleiss's ICC(1, 1), which asks for no balance, and counts raters' biases as disagreement.
    """
    sizes = np.bincount(item)
    centres = means(item, value)
    within = np.sum((value - centres[item]) ** 2) / (len(value) - len(sizes))
    among = sizes @ (centres - value.mean()) ** 2 / (len(sizes) - 1)
    size = (len(value) - sizes @ sizes / len(value)) / (len(sizes) - 1)
    return float((among - within) / size), float(within), float(size)


def _spearman_brown(single: float, target: float) -> int | None:
    """The least k for which the reliability of a mean, k r / (1 + (k - 1) r), reaches `target`."""
    if single <= 0:
        return None
    return max(1, math.ceil(round(target * (1 - single) / (single * (1 - target)), 9)))


def _round_margins(of_one: float) -> list[float]:
    """The largest numbers of the series 1, 2, 5, 10, ... below the margin of a single rating."""
    if of_one < np.finfo(float).tiny:
        return []
    power = math.floor(math.log10(of_one))
    series = (float(f"{digit}e{p}") for p in range(power, power - 3, -1) for digit in (5, 2, 1))
    return [margin for margin in series if margin < of_one][:_MARGINS]
