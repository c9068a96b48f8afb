"""From comparisons or classes to a result, with the same tables as for scores."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from crowdfield import priors
from crowdfield.arrays import TINY, Z95, Floats, means, sums
from crowdfield.errors import InputError
from crowdfield.gp.covariance import Kernel
from crowdfield.gp.parts.doubts import Doubts
from crowdfield.gp.parts.responses import Grading, LinearResponses
from crowdfield.gp.parts.scored import Scored
from crowdfield.gp.posterior import Posterior
from crowdfield.gp.space import Space
from crowdfield.gp.transforms import Transform
from crowdfield.inference.diagnostics import connected_sets
from crowdfield.inference.named import known_as
from crowdfield.inference.observer_table import FOR_RATERS
from crowdfield.inference.result import Result, Settings
from crowdfield.observers.classes import Answers, fit_classes
from crowdfield.observers.evidence import NO_FAULT
from crowdfield.observers.pairs import Comparisons, fit_pairs
from crowdfield.tables import Readings, match_ids
from crowdfield.tables.checking.judgements import both_sides
from crowdfield.tables.messages import count, quote

_LOGISTIC_SD = np.pi / np.sqrt(3)
_UNCHECKED = 0.75  # of its prior sd, that a rater's care keeps if the others say little of it
_SURE = 2.5  # sds by which a fault must pass its threshold
_CARELESS = 0.7  # of a typical rater's care
_RANDOM = 0.25
_ONE_SIDED = 0.4  # a lead for one side that makes an even match 60 to 40
_NOTED = 0.01  # a correlation of errors
_FAVOURED = 0.15  # the share of its answers by which a rater may overuse a class


def infer_judgements(readings: Readings, reference: Readings | None, settings: Settings) -> Result:
    roles = readings.roles
    kind = "Comparisons" if roles.second else "Classes"
    unused = {
        "model": settings.model.name != "crowd",
        "transform": settings.transform not in ("auto", "nominal"),
        "conditions": roles.conditions,
        "sd or precision": roles.sd or roles.precision,
        "features": roles.nominal and roles.features,
    }
    if named := [name for name, given in unused.items() if given]:
        raise InputError(
            f"{kind} have a model of their own, which takes no {named[0]}. Leave it out."
        )
    return (_of_pairs if roles.second else _of_classes)(readings, reference, settings)


def _of_pairs(readings: Readings, reference: Readings | None, settings: Settings) -> Result:
    used = readings.used
    sides = both_sides(used)
    space = Space.fitted(sides, readings.roles, None)
    item = sides["item"].cat.codes.to_numpy(np.int64)
    rows = np.column_stack([*item.reshape(2, -1), used["value"], used["observer"].cat.codes])
    notes = ["Scores are in logits: an item that is 1 ahead wins 73% of the time. Their mean is 0."]
    if reference is not None:
        gold = reference.used
        numbers = [_numbers(gold[side], space.items) for side in ("item", "second")]
        known = np.column_stack([*numbers, gold["value"], np.full(len(gold), -1)])
        rows = np.vstack([rows, _matched(known, np.min(numbers, axis=0) >= 0, notes)])
    first, second, judge = rows[:, [0, 1, 3]].astype(np.int64).T
    last = np.zeros(item.max() + 1, np.int64)
    last[item] = np.arange(len(item))
    features = space.points(sides.iloc[last])[:, space.features]
    fit = fit_pairs(Comparisons(first, second, rows[:, 2], judge), features)

    care, side = fit.care / np.median(fit.care[0]), fit.side
    verdict = _verdicts(
        care, checked=(fit.care[1] < _UNCHECKED * priors.CARE_SD) | (side[1] < priors.SIDE_SD / 2)
    )
    one_sided = np.abs(side[0]) - _SURE * side[1] > _ONE_SIDED
    verdict = np.where(one_sided & np.isin(verdict, NO_FAULT), "biased", verdict)
    reasons = [
        f"Tells items apart {gain:.2f} times as sharply as a typical judge. In an even match that "
        f"is no tie, it picks the first {special.expit(lead):.0%} of the time."
        for gain, lead in zip(care[0], side[0], strict=True)
    ]
    lead, threshold = fit.lead[: len(used)], fit.threshold[: len(used)]
    expected = (1 + special.expit(lead - threshold) - special.expit(-lead - threshold)) / 2
    centre = float(-np.mean(features @ fit.weights))
    warnings = []
    if (apart := connected_sets(first, second).max() + 1) > 1:
        warnings.append(
            f"The items fall into {apart} sets that were never compared with each other, so their "
            "scores are not comparable across sets. Compare some items of each."
        )
    return _result(
        readings,
        space,
        Scored(fit.scores, fit.root, fit.own, centre, fit.weights, fit.variance),
        _observers(readings, settings, verdict, reasons, care, side, _LOGISTIC_SD),
        expected,
        {"chosen": {"scale": "comparisons"}, "notes": notes, "warnings": warnings},
        doubts=Doubts(shared_sd=settings.shared_error.amount if settings.shared_error else 0.0),
    )


def _of_classes(readings: Readings, reference: Readings | None, settings: Settings) -> Result:
    used = readings.used
    space = Space.fitted(used, readings.roles, None)
    item, rater, answer = (
        used[name].cat.codes.to_numpy(np.int64) for name in ("item", "observer", "class")
    )
    labels = used["class"].cat.categories
    gold = np.full(item.max() + 1, -1)
    notes: list[str] = []
    if reference is not None:
        given = match_ids(reference.used["class"].astype(object), labels)
        labels = labels.append(pd.Index(given.unique()).difference(labels))
        known = np.column_stack(
            [_numbers(reference.used["item"], space.items), labels.get_indexer(pd.Index(given))]
        )
        known = _matched(known, known[:, 0] >= 0, notes)
        gold[known[:, 0]] = known[:, 1]
    if len(labels) < 2:
        raise InputError(f"Every answer is {quote(labels[0])}, so there is nothing to tell apart.")
    sd = settings.shared_error
    shared = 0.0 if sd is None else min(sd.amount + sd.share, 1)
    fit = fit_classes(Answers(item, rater, answer, len(labels)), gold, shared)

    # A rater who is right with the chance g, and otherwise answers by its own habit h, gives the
    # class k with the chance h_k + g (q_k - h_k), where q is from the others. So g is a slope.
    others = fit.from_others - np.column_stack([means(rater, q) for q in fit.from_others.T])[rater]
    information = sums(rater, np.sum(others**2, axis=1))
    agreed = others[np.arange(len(item)), answer]
    usual = agreed.sum() / (information.sum() + TINY)
    precision = (
        information * usual**2 / (agreed.var() / (np.mean(np.sum(others**2, axis=1)) + TINY) + TINY)
    )
    slope = sums(rater, agreed) / (information * usual + TINY)
    precision += priors.CARE_SD**-2
    care = np.array([slope + (1 - slope) / (precision * priors.CARE_SD**2), precision**-0.5])
    checked = care[1] < _UNCHECKED * priors.CARE_SD
    care /= np.quantile(care[0, checked], 0.75) if checked.any() else 1
    verdict = _verdicts(care, checked)

    answered = np.bincount(rater)
    excess = np.column_stack(
        [means(rater, (answer == k) - q) for k, q in enumerate(fit.from_others.T)]
    )
    excess -= np.average(excess, axis=0, weights=answered)
    favoured = np.array([excess.max(axis=1), 0.5 / np.sqrt(answered)])
    habit = favoured[0] - _SURE * favoured[1] > _FAVOURED
    verdict = np.where(habit & np.isin(verdict, (*NO_FAULT, "noisy")), "biased", verdict)
    right = fit.chances[item, answer]
    accuracy = means(rater, right)
    reasons = [
        f"About {share:.0%} of its {count(total, 'answer')} are right."
        + f" It says {quote(labels[k])} too often." * bool(overused)
        for share, total, k, overused in zip(
            accuracy, answered, excess.argmax(axis=1), habit, strict=True
        )
    ]
    observers = _observers(
        readings, settings, verdict, reasons, care, favoured, np.sqrt(1 - accuracy)
    )
    top = fit.chances.max(axis=1)
    if fit.correlation > _NOTED:
        notes.append(
            f"Some items are hard for everybody: errors within an item correlate by "
            f"{fit.correlation:.2f}. The chances allow for that."
        )
    return _result(
        readings,
        space,
        Scored(top, np.zeros((len(top), 0)), top * (1 - top), fit.prior.max(), np.zeros(0), 0.25),
        observers.assign(accuracy=accuracy),
        fit.predicted,
        {"chosen": {"scale": "nominal"}, "notes": notes, "warnings": []},
        grading=Grading(labels, np.zeros(0), np.vstack([fit.chances, fit.prior]), 1.0),
    )


def _numbers(ids: pd.Series, items: pd.Index | None) -> np.ndarray:
    assert items is not None
    return items.get_indexer(pd.Index(match_ids(ids.astype(object), items)))


def _matched(gold: np.ndarray, known: np.ndarray, notes: list[str]) -> np.ndarray:
    if not known.any():
        raise InputError(
            "None of the reference's items was rated. Check that both tables spell the ids alike."
        )
    if not known.all():
        notes.append(f"{count(np.sum(~known), 'gold row')} named items that nobody rated.")
    return gold[known]


def _verdicts(care: Floats, checked: np.ndarray) -> np.ndarray:
    """From each rater's care against a typical one's, (2, J): its mean and its sd."""
    most = care[0] + _SURE * care[1]
    found = [most < 0, (most < _CARELESS) & (care[0] < _RANDOM), most < _CARELESS, checked]
    return np.select(found, ["inverted", "unrelated", "noisy", "ok"], "unchecked").astype(object)


def _observers(
    readings: Readings,
    settings: Settings,
    verdict: np.ndarray,
    reasons: list[str],
    care: Floats,
    bias: Floats,
    noise: Floats | float,
) -> pd.DataFrame:
    raters = readings.used["observer"].cat
    ids = raters.categories.rename("observer")
    status = np.select([verdict == "ok", verdict == "unchecked"], ["sound", "unchecked"], "faulty")
    status = np.where(ids.isin(known_as(settings.retired, ids)), "retired", status).astype(object)
    columns: dict[str, Any] = {
        "readings": np.bincount(raters.codes),
        "trust": np.clip(care[0], 0, 1) ** 2 / (1 + (verdict == "biased") * (1 + bias[0] ** 2)),
        "usefulness": np.minimum(care[0] ** 2, 1),
    }
    for name, (mean, sd) in {"bias": bias, "gain": care}.items():
        columns |= {name: mean, f"{name}_lower": mean - Z95 * sd, f"{name}_upper": mean + Z95 * sd}
    columns |= {"noise_sd": noise, "verdict": verdict, "reason": reasons, "family": ""}
    columns |= {"status": status, "cause": "", "action": [FOR_RATERS[each] for each in status]}
    return pd.DataFrame(columns, ids)


def _result(
    readings: Readings,
    space: Space,
    scores: Scored,
    observers: pd.DataFrame,
    expected: Floats,
    summary: dict[str, Any],
    **more: Any,
) -> Result:
    used = readings.used
    weight = observers["usefulness"].to_numpy()[used["observer"].cat.codes]
    estimates = {
        **dict.fromkeys(["expected", "sound"], expected),
        **dict.fromkeys(["expected_sd", "sound_sd"], np.sqrt(expected * (1 - expected))),
        **dict.fromkeys(["corrected", "corrected_sd"], np.nan),
        "weight": weight,
        "witnessed": False,
    }
    faulty = observers[~observers["verdict"].isin(NO_FAULT)]
    never = pd.array([None] * len(faulty), "datetime64[ns, UTC]")
    faults = {
        "observer": faulty.index,
        "kind": faulty["verdict"].array,
        "since": never,
        "until": never,
    }
    lines = observers[["bias", "gain", "noise_sd"]].to_numpy().T
    return Result(
        space=space,
        transform=Transform(lower=0, upper=1) if readings.roles.nominal else Transform(),
        kernel=Kernel(()),
        posterior=Posterior({"items": scores}),
        responses=LinearResponses.lines(lines[0], lines[1], lines[2] ** 2),
        steps=np.zeros(0),
        observers=observers,
        faults=pd.DataFrame(faults).assign(size=faulty["bias"].array, group=None),
        readings=pd.DataFrame(estimates, used.index),
        summary={"fitted": {}, "intervals": None} | summary,
        memory={},
        **more,
    )
