"""Comparisons of two items, by judges who differ in care and may prefer a side.

Judge j sees the first item a lead by u = g_j (s_a - s_b) + d_j. It wins with the chance
expit(u - t_j), loses with expit(-u - t_j), and otherwise they tie (Rao and Kupper 1967). With no
ties t is zero, which is Bradley and Terry's model. The scores are s = X w + e, for features X.
The posterior is taken as Gaussian about its mode, and the variances of w and e maximise that
Gaussian's evidence (MacKay 1992).
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg, optimize, sparse
from scipy.special import expit, log_expit

from crowdfield import priors
from crowdfield.arrays import Flags, Floats, Ints, sums

_GOLD_CARE = 4.0  # g of a comparison that is known to be right
_ROUNDS = 5  # of choosing the variances
_STEPS = 40  # of L-BFGS-B in each
_MOST_JOINT = 1500  # items whose whole covariance is kept


class Comparisons(NamedTuple):
    """n comparisons, by the numbers of their items and judges."""

    first: Ints
    second: Ints
    outcome: Floats  # 1 if the first won, 0 if it lost, and 0.5 for a tie
    judge: Ints  # -1 for gold


class PairFit(NamedTuple):
    scores: Floats  # (m,), with a mean of zero
    root: Floats  # (m, k) and
    own: Floats  # (m,): their covariance is root root' + diag(own)
    weights: Floats  # w
    variance: float  # of e
    care: Floats  # g, (2, J): its mean and sd
    side: Floats  # d, likewise
    lead: Floats  # (n,): u
    threshold: Floats  # (n,): t


class _Unknowns(NamedTuple):
    own: Floats  # e
    weights: Floats
    care: Floats  # g - 1
    side: Floats  # d less what all share
    ties: Floats  # log t less what all share
    shared: Floats  # d and log t


def fit_pairs(pairs: Comparisons, features: Floats) -> PairFit:
    """`features` is (m, f), and may have no columns."""
    judges = pairs.judge.max() + 1
    sizes = [*features.shape, judges, judges, judges, 2]
    sds = [1.0, max(features.shape[1], 1) ** -0.5, priors.CARE_SD, priors.SIDE_SD, 1.0, 1.0]
    model = _Model(pairs, features, np.cumsum(sizes)[:-1])
    x: Floats = np.zeros(sum(sizes))
    for number in range(_ROUNDS + 1):
        precision = np.repeat(sds, sizes) ** -2.0
        x = model.mode(x, precision)
        curvature = model.curvature(x)
        if number < _ROUNDS:
            determined = model.split(curvature / (curvature + precision))
            for k in (0, 1):  # e and w
                values = model.split(x)[k]
                prior = priors.SCORE_VARIANCE_WORTH / (max(len(values), 1) if k else 1)
                sds[k] = np.sqrt(
                    (values @ values + prior) / (determined[k].sum() + priors.SCORE_VARIANCE_WORTH)
                )
    return model.conclude(x, (curvature + precision) ** -0.5, sds[0] ** 2, sds[1] ** 2)


class _Model:
    def __init__(self, pairs: Comparisons, features: Floats, splits: Ints) -> None:
        self.pairs = pairs
        self.features = features
        self.splits = splits
        self.gold: Flags = pairs.judge < 0
        self.judge = np.maximum(pairs.judge, 0)
        self.held: Flags = pairs.outcome > 0  # the first did not lose
        self.yielded: Flags = pairs.outcome < 1
        self.tied: Flags = self.held & self.yielded
        count = len(pairs.first)
        at = (np.tile(np.arange(count), 2), np.r_[pairs.first, pairs.second])
        self.signs = sparse.csr_array((np.repeat([1.0, -1.0], count), at), (count, len(features)))

    def split(self, x: Floats) -> _Unknowns:
        return _Unknowns(*np.split(x, self.splits))

    def terms(self, x: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """For each comparison: s_a - s_b, g, u and t."""
        at = self.split(x)
        gap = self.signs @ (at.own + self.features @ at.weights)
        care = np.where(self.gold, _GOLD_CARE, 1 + at.care[self.judge])
        lead = care * gap + (at.side + at.shared[0])[self.judge] * ~self.gold
        threshold = np.exp(np.minimum(at.ties + at.shared[1], 5))[self.judge] * self.tied.any()
        return gap, care, lead, threshold

    def gathered(self, to_gap: Floats, of_judges: list[Floats], squared: bool = False) -> Floats:
        """From terms for each comparison to sums for each unknown."""
        signs, features = (
            (abs(self.signs), self.features**2) if squared else (self.signs, self.features)
        )
        to_items = signs.T @ to_gap
        care, side, ties = (sums(self.judge, each * ~self.gold) for each in of_judges)
        return np.r_[to_items, to_items @ features, care, side, ties, side.sum(), ties.sum()]

    def loss(self, x: Floats) -> tuple[float, Floats]:
        """The negative log likelihood, and its gradient."""
        gap, care, lead, threshold = self.terms(x)
        band = 2 * threshold[self.tied]
        value = self.held @ log_expit(lead - threshold) + self.yielded @ log_expit(
            -lead - threshold
        )
        value = value + np.log(np.expm1(band)).sum()
        up, down = self.held * expit(threshold - lead), self.yielded * expit(threshold + lead)
        to_ties = -(up + down) * threshold
        to_ties[self.tied] -= band / np.expm1(-band)
        to_lead = up - down
        return -float(value), -self.gathered(to_lead * care, [to_lead * gap, to_lead, to_ties])

    def information(self, lead: Floats, threshold: Floats) -> Floats:
        """The curvature of each comparison's loss in u."""
        up, down = expit(lead - threshold), expit(-lead - threshold)
        return self.held * up * (1 - up) + self.yielded * down * (1 - down)

    def curvature(self, x: Floats) -> Floats:
        """The diagonal of the loss's Hessian, roughly."""
        gap, care, lead, threshold = self.terms(x)
        h = self.information(lead, threshold)
        return self.gathered(h * care**2, [h * gap**2, h, 1.0 * self.tied], squared=True)

    def mode(self, start: Floats, precision: Floats) -> Floats:
        unit = (self.curvature(start) + precision) ** -0.5  # so that all directions are as steep

        def objective(step: Floats) -> tuple[float, Floats]:
            x = step * unit
            value, gradient = self.loss(x)
            return value + float(precision @ x**2) / 2, (gradient + precision * x) * unit

        options = {"maxiter": _STEPS, "gtol": 0.01, "ftol": 0}
        found = optimize.minimize(
            objective, start / unit, jac=True, method="L-BFGS-B", options=options
        )
        return found.x * unit

    def conclude(self, x: Floats, sd: Floats, variance: float, of_weights: float) -> PairFit:
        at, sds = self.split(x), self.split(sd)
        _, care, lead, threshold = self.terms(x)
        features = self.features
        scores = at.own + features @ at.weights
        root, own = features * sds.weights, sds.own**2
        if len(scores) <= _MOST_JOINT:
            weighted = sparse.diags_array(self.information(lead, threshold) * care**2) @ self.signs
            prior = variance * np.eye(len(scores)) + of_weights * features @ features.T
            precision = (self.signs.T @ weighted).toarray() + linalg.inv(prior)
            root = linalg.cholesky(linalg.inv(precision), lower=True)
            root, own = root - root.mean(axis=0), np.zeros(len(scores))
        return PairFit(
            scores - scores.mean(),
            root,
            own,
            at.weights,
            variance,
            np.array([1 + at.care, sds.care]),
            np.array([at.side + at.shared[0], sds.side]),
            lead,
            threshold,
        )
