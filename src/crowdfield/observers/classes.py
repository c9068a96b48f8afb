"""Items of K classes with no order, and raters who confuse them in ways of their own.

Rater j answers k for an item of class t with the chance theta_j[t, k] (Dawid and Skene 1979). Each
row of theta_j has a Dirichlet prior about the crowd's pooled row, with the rate of errors scaled to
the rater's. theta is integrated out, so an answer is judged by its rater's other answers:

    p(k | t) = (N_j[t, k] + c prior_j[t, k]) / (N_j[t] + c),

where N counts them under the items' present chances (Asuncion and others 2009, CVB0). Some items
are hard for everybody, so errors within an item have a correlation r, and its n answers count as
n / (1 + (n - 1) r).
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from crowdfield import priors
from crowdfield.arrays import TINY, Floats, Ints, indicator, means, sums

_ROUNDS = 20
_REVIEWS = (4, 10)  # the rounds in which c and r are chosen
# An error that most of an item's raters share passes for its class, so the answers show only a part
# of r. On six public sets, the chances were best with three times as much.
_UNSEEN = 3.0
_MOST_HEDGED = 0.5


class Answers(NamedTuple):
    """n answers, by the numbers of their items, raters and classes."""

    item: Ints
    rater: Ints
    answer: Ints
    classes: int


class ClassFit(NamedTuple):
    chances: Floats  # (items, K)
    prior: Floats  # (K,): each class's share of the items
    from_others: Floats  # (n, K): the chances of each answer's item, without that answer
    log_likelihood: Floats  # (n, K): of each answer under each class
    correlation: float  # r

    @property
    def predicted(self) -> Floats:
        """The chance that each answer had, given the other answers."""
        return np.sum(self.from_others * np.exp(self.log_likelihood), axis=1)


def fit_classes(answers: Answers, gold: Ints, shared: float = 0.0) -> ClassFit:
    """`gold` is each item's known class, or -1. `shared` is the chance that all its raters err."""
    item = answers.item
    by_item = indicator(item, len(gold)).T.tocsr()
    one = np.eye(answers.classes)
    count = np.bincount(item, minlength=len(gold))[:, None]
    known = gold >= 0
    chances = by_item @ one[answers.answer] / count
    strength, correlation = priors.CONFUSION_WORTHS[0], 0.0
    for number in range(_ROUNDS):
        chances[known] = one[gold[known]]
        prior = (chances.sum(axis=0) + 1) / (len(gold) + answers.classes)
        agreeing, seen, usual = _counts(answers, chances)
        tried = []
        for each in priors.CONFUSION_WORTHS if number in _REVIEWS else [strength]:
            logs = np.log((agreeing + each * usual) / (seen + each))
            total = by_item @ logs
            tried.append((each, logs, total))
        if number in _REVIEWS:
            fits = [_without_each(item, prior, logs, total, 0.0) for _, logs, total in tried]
            best = np.argmax([np.log(fit.predicted).sum() for fit in fits])
            strength, logs, total = tried[best]
            correlation = _correlation(answers, special.softmax(np.log(prior) + total, axis=1))
        chances = special.softmax((np.log(prior) + total) / (1 + (count - 1) * correlation), axis=1)

    sure = special.softmax(
        (np.log(prior) + total) / (1 + (count - 1) * _UNSEEN * correlation), axis=1
    )
    # Where raters err together, the model of their confusions is wrong too, and the votes hedge it.
    hedge = min(_UNSEEN * correlation, _MOST_HEDGED)
    chances = (1 - hedge) * sure + hedge * (by_item @ one[answers.answer] + prior) / (count + 1)
    chances = (1 - shared) * chances + shared * prior
    chances[known] = one[gold[known]]
    fit = _without_each(item, prior, logs, total, correlation)
    fit.from_others[known[item]] = one[gold[item[known[item]]]]
    return fit._replace(chances=chances)


def _without_each(item: Ints, prior: Floats, logs: Floats, total: Floats, r: float) -> ClassFit:
    others = np.maximum(np.bincount(item)[item, None] - 1, 1)
    rest = (total[item] - logs) / (1 + (others - 1) * r)
    return ClassFit(np.zeros(0), prior, special.softmax(np.log(prior) + rest, axis=1), logs, r)


def _counts(answers: Answers, chances: Floats) -> tuple[Floats, Floats, Floats]:
    """(n, K) each: N_j[t, k], N_j[t] and prior_j[t, k] for each answer, without itself."""
    item, rater, answer, classes = answers
    own = chances[item]
    raters = rater.max() + 1
    counts = (indicator(rater * classes + answer, raters * classes).T @ own).reshape(
        raters, classes, -1
    )
    pooled = counts.sum(axis=0) + np.eye(classes) + 1 / classes  # by answer, and then by class
    pooled /= pooled.sum(axis=0)
    usual_errors = 1 - np.diag(pooled)
    rows = np.arange(len(item))
    made, expected = 1 - own[rows, answer], own @ usual_errors
    made, expected = (
        sums(rater, each)[rater] - each + priors.ERROR_RATE_WORTH for each in (made, expected)
    )
    errors = np.clip(usual_errors * (made / expected)[:, None], 1e-3, 1 - 0.5 / classes)
    usual = pooled[answer] / (usual_errors + TINY) * errors
    usual[rows, answer] = 1 - errors[rows, answer]
    agreeing = np.maximum(counts[rater, answer] - own, 0)
    return agreeing, np.maximum(counts.sum(axis=1)[rater] - own, 0), usual


def _correlation(answers: Answers, chances: Floats) -> float:
    """r. With classes drawn from the posterior, independent errors would show none."""
    item, rater, answer, classes = answers
    count = np.bincount(item)
    rng = np.random.default_rng(0)
    found = []
    for _ in range(1 + 20_000 // len(item)):
        truth = (chances.cumsum(axis=1) > rng.random((len(chances), 1))).argmax(axis=1)[item]
        right = 1.0 * (answer == truth)
        cell = rater * classes + truth
        seen = np.bincount(cell)[cell]
        usual = (sums(cell, right)[cell] + classes * means(rater, right)[rater]) / (seen + classes)
        residual = right - usual
        products = np.sum(sums(item, residual) ** 2) - residual @ residual
        found.append(products / max(count @ (count - 1), 1) / (np.mean(residual**2) + TINY))
    return float(np.clip(np.mean(found), 0, 1 / _UNSEEN))
