"""Readings far from what the others imply: the sensor's spikes, or the field's own extremes.

Where the field's local scale is a, a reading's standard score is drawn from a mixture of widths:

    ordinary: a,    an extreme of the field: a T_k,    a spike: a + W_k.

The two kinds of tail can be told apart over a whole crowd. Spikes come as often where the field is
calm, while its own extremes are in proportion to its roughness. Gauges that never read 20 mm on a
dry day are so believed when one of them does in a storm. The shares are learned by EM.
"""

from typing import NamedTuple

import numpy as np

from crowdfield import priors
from crowdfield.arrays import Floats, Ints

SPIKE = 1 / 20  # a reading that is believed less than this is reported
_LEAST_ORDINARY = 0.85  # or a wider component would pose as the observer's own noise

# Readings are binned by their local scale and their squared score over it. The last row of bins is
# for a field whose scale is the same everywhere, and which so has no extremes.
_SCALES = np.r_[2.0 ** np.arange(-6, 10), 1]
_BINS = 512
_BIN_WIDTH = 0.04  # in log(1 + squared score)
_SQUARES = np.expm1((np.arange(_BINS) + 0.5) * _BIN_WIDTH)


class Weights(NamedTuple):
    """Posterior expectations for each reading. An ordinary one has 1 in all."""

    precision: Floats  # its weight in its observer's regression, E[1 / width]
    belief: Floats  # its weight in the field, which is higher for an extreme of the field
    roughness: Floats  # a factor on the local scale


def binned(squared_scores: Floats, scale: Floats | None) -> Ints:
    """Each reading's bin. The scores are already over the local `scale`, which is None if even."""
    column = np.minimum(np.log1p(squared_scores) / _BIN_WIDTH, _BINS - 1).astype(np.intp)
    if scale is None:
        return (len(_SCALES) - 1) * _BINS + column
    row = np.clip(np.rint(np.log2(scale / _SCALES[0])), 0, len(_SCALES) - 2).astype(np.intp)
    return row * _BINS + column


def histogram(bins: Ints, weights: Floats) -> Floats:
    return np.bincount(bins, weights, len(_SCALES) * _BINS).astype(float)


def weights(shares: Floats, bins: Ints, noise_share: Floats) -> Weights:
    """The E-step. With P for the chance of no spike, and 1 + x for the harmonic mean width then,

        believed = P / (1 + x noise_share),    roughness = 1 + believed x,
        belief = believed + (1 - P) E[1 / width | spike].

    `noise_share` is the part of each reading's variance that is its observer's, not the field's.
    An extreme widens both parts alike, so only the field's part of it is believed.
    """
    responsibility = _responsibilities(shares, _DENSITY)
    real = slice(1 + len(priors.EXTREMES))
    precision = np.sum(responsibility / _WIDTHS, axis=1)
    chance = responsibility[:, real].sum(axis=1)
    of_real = np.sum(responsibility[:, real] / _WIDTHS[:, real], axis=1)
    excess = (chance / of_real - 1)[bins]
    believed = chance[bins] / (1 + excess * noise_share)
    return Weights(precision[bins], believed + (precision - of_real)[bins], 1 + believed * excess)


def learned(shares: Floats, counts: Floats) -> Floats:
    """The components' shares after some steps of EM, from the `histogram` of the readings."""
    density = _DENSITY[counts > 0]
    counts = counts[counts > 0]
    for _ in range(10):
        shares = (
            counts @ _responsibilities(shares, density)
            + priors.READING_SHARES_WORTH * priors.READING_SHARES
        )
        shares[0] = max(shares[0], shares[1:].sum() * _LEAST_ORDINARY / (1 - _LEAST_ORDINARY))
        shares /= shares.sum()
    return shares


def _responsibilities(shares: Floats, density: Floats) -> Floats:
    """(bins, components): the posterior probability of each component."""
    joint = density * shares
    return joint / joint.sum(axis=1, keepdims=True)


def _tables() -> tuple[Floats, Floats]:
    """For each bin and component: its width over the local scale, and its relative density."""
    real = np.tile(np.r_[1, priors.EXTREMES], (len(_SCALES), 1))
    widths = np.repeat(np.hstack([real, 1 + priors.SPIKES / _SCALES[:, None]]), _BINS, axis=0)
    log_density = -(np.log(widths) + np.tile(_SQUARES, len(_SCALES))[:, None] / widths) / 2
    log_density[-_BINS:, 1 : 1 + len(priors.EXTREMES)] = -np.inf
    return widths, np.exp(np.maximum(log_density - log_density.max(axis=1, keepdims=True), -60))


_WIDTHS, _DENSITY = _tables()
