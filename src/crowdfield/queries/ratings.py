"""Questions that only ratings can answer: items, grades, confusions and explanations."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from crowdfield.arrays import TINY, Floats, evenly, indicator, means
from crowdfield.errors import InputError
from crowdfield.gp.parts.responses import Grading
from crowdfield.inference.output import Output
from crowdfield.inference.result import Result
from crowdfield.queries import estimates
from crowdfield.tables import match_ids
from crowdfield.tables.cells import compound_ids
from crowdfield.tables.messages import listing, quote

_PSEUDO_ANSWERS = 10.0  # from the crowd's row, in each row of a rater's confusions
_RANK_DRAWS = 1000
_MOST_RANKED_JOINTLY = 1500  # items. Among more, the others' errors average out.
# The prior sd of the raters' common offset and of their slope, as a share of the items' sd.
_LINE_SD = 0.3
PULL = "(the middle)"  # in `explain`, the row for what is known before any rating


def item_points(output: Output) -> Floats:
    if output.result.space.items is None:
        raise InputError("This fit has no items. Name their column with item= (--item).")
    return output.result.space.points(output.each("item"))


def items(output: Output, rng: np.random.Generator | None = None) -> pd.DataFrame:
    result = output.result
    points = item_points(output)
    assert result.space.items is not None
    index = result.space.items.rename("item")
    used = output.readings.used
    sides = [
        index.get_indexer(used[side].cat.categories)[used[side].cat.codes]
        for side in ("item", "second")
        if side in used
    ]
    item = np.concatenate(sides)
    columns: dict[str, Any] = {"ratings": np.bincount(item)}
    if not output.roles.nominal:
        columns = estimates.at_points(result, points) | columns
        columns |= _ranks(result, points, columns, rng or np.random.default_rng(0))
        values = used["value"].to_numpy()
        columns |= _plain_means(item, np.r_[values, 1 - values][: len(item)])
    if result.grading is not None:
        columns |= likeliest(result, points)
    return pd.DataFrame(columns, index)


def _ranks(
    result: Result, points: Floats, found: dict[str, Floats], rng: np.random.Generator
) -> dict[str, Any]:
    """The items' ranks and their intervals, where 1 is the greatest."""
    rank = np.argsort(np.argsort(-found["mean"], kind="stable")) + 1
    if len(points) <= _MOST_RANKED_JOINTLY:
        drawn = -estimates.draws(result, points, _RANK_DRAWS, rng)
        ranks = np.lexsort([rng.random(drawn.shape), drawn], axis=0).argsort(axis=0) + 1
        best, worst = np.quantile(ranks, [0.025, 0.975], axis=1, method="inverted_cdf")
    else:
        others = np.sort(rng.normal(found["mean"], found["sd"]))
        best, worst = len(points) - np.searchsorted(others, [found["upper"], found["lower"]])
    return {
        "rank": rank,
        "rank_lower": np.clip(best, 1, rank),
        "rank_upper": np.maximum(worst, rank),
    }


def _plain_means(item: np.ndarray, values: Floats) -> dict[str, Floats]:
    """Each item's plain mean rating, with Student's interval. A win counts 1, and a tie 0.5."""
    mean = means(item, values)
    freedom = np.where(np.bincount(item) > 1, np.bincount(item) - 1, np.nan)
    reach = special.stdtrit(freedom, 0.975) * np.sqrt(
        means(item, (values - mean[item]) ** 2) / freedom
    )
    return {"raw": mean, "raw_lower": mean - reach, "raw_upper": mean + reach}


def _chances(result: Result, points: Floats) -> Floats:
    number = points[:, -1].astype(np.int64)
    moments = result.posterior.predict(points) if len(points) else np.zeros((2, 0))
    return _grading(result).of_items(number, moments[0], moments[1], result.doubts.shared_sd)


def likeliest(result: Result, points: Floats, chances: Floats | None = None) -> dict[str, Any]:
    chances = _chances(result, points) if chances is None else chances
    labels = _labels(_grading(result), "label")
    return {"label": labels[chances.argmax(axis=1)].array, "chance": chances.max(axis=1)}


def grades(output: Output) -> pd.DataFrame:
    result = output.result
    labels = _labels(_grading(result), "grade")
    assert result.space.items is not None
    return pd.DataFrame(
        _chances(result, item_points(output)), result.space.items.rename("item"), labels
    )


def confusions(output: Output) -> Floats:
    """(raters, K, K): each rater's answers, counted under their items' chances of each grade."""
    used = output.readings.used
    grading = _grading(output.result)
    if "class" in used:
        answer = used["class"].cat.codes.to_numpy()
    else:
        values = np.asarray(grading.grades)
        answer = np.searchsorted((values[1:] + values[:-1]) / 2, used["value"])
    size = len(grading.grades)
    rater = used["observer"].cat.codes.to_numpy(np.int64)
    cells = indicator(rater * size + answer, (rater.max() + 1) * size)
    given = cells.T @ indicator(used["item"].cat.codes.to_numpy(), len(used["item"].cat.categories))
    counts = (given @ grades(output).to_numpy()).reshape(-1, size, size).swapaxes(1, 2)
    # The crowd's row stands in only with the answers that this rater is known or likely to give.
    pooled = counts.sum(axis=0) + TINY
    share = pooled.sum(axis=0) / pooled.sum()
    own = counts.sum(axis=1, keepdims=True)
    prior = pooled * (own + 1) / (share * own.sum(axis=2, keepdims=True) + 1)
    counts += _PSEUDO_ANSWERS * prior / prior.sum(axis=2, keepdims=True)
    return counts / counts.sum(axis=2, keepdims=True)


def confusion(output: Output, observer: Any) -> pd.DataFrame:
    grading = _grading(output.result)
    table = confusions(output)[output.position(observer)]
    return pd.DataFrame(table, _labels(grading, "grade"), _labels(grading, "answer"))


def answers(
    output: Output, result: Result, points: Floats, observer: Any, level: float, above: float | None
) -> dict[str, Any]:
    """The columns of `predict` for the grade or the class that a rater would give."""
    chances = _chances(result, points) @ confusions(output)[output.position(observer)]
    if output.roles.nominal:
        return likeliest(result, points, chances)
    values = np.asarray(_grading(result).grades, float)
    mean = chances @ values
    columns = {"mean": mean, "sd": np.sqrt(np.sum(chances * (values - mean[:, None]) ** 2, axis=1))}
    for name, share in {"median": 0.5, "lower": (1 - level) / 2, "upper": (1 + level) / 2}.items():
        columns[name] = values[np.sum(chances.cumsum(axis=1)[:, :-1] < share, axis=1)]
    return columns if above is None else columns | {"p_above": chances @ (values > above)}


def position_of(output: Output, item: Any) -> int:
    """A compound id may be given as a tuple."""
    ids = output.result.space.items
    if ids is None:
        raise InputError("This fit has no items. Name their column with item= (--item).")
    name = compound_ids(pd.DataFrame([item]))[0] if isinstance(item, tuple) else item
    if pd.api.types.is_scalar(name):
        found = ids.get_indexer(pd.Index(match_ids(pd.Series([name]), ids)))[0]
        if found >= 0:
            return int(found)
    raise InputError(f"There is no item {quote(item)} in this fit. Name one of {listing(ids)}.")


def explain(output: Output, item: Any) -> pd.DataFrame:
    """The estimate as a weighted mean of an item's corrected ratings, and of the middle.

    Ratings share by their weights. The middle is the mean of all items, or for a gold item its
    known value, and its share is what moves the ratings' mean to the estimate.
    """
    if output.roles.second or output.roles.nominal:
        raise InputError("explain is for scores. For this fit, see the item's rows in readings.")
    result = output.result
    position = position_of(output, item)
    used = output.readings.used
    own = used[used["item"].cat.codes == position].join(result.readings)
    weight = own["weight"].where(own["corrected"].notna(), 0)
    corrected = own["corrected"].fillna(own["value"])
    mean = estimates.at_points(result, item_points(output))["mean"]
    rated = corrected @ weight / (weight.sum() + TINY)
    middle = mean.mean()
    if output.reference is not None and own["item"].iloc[0] in set(
        match_ids(output.reference.used["item"].astype(object), own["item"].cat.categories)
    ):
        middle = mean[position]
    pull = np.clip((rated - mean[position]) / (rated - middle or TINY), 0, 1) if weight.any() else 1
    share = (1 - pull) * weight / (weight.sum() + TINY)
    rows = pd.DataFrame(
        {
            "observer": own["observer"].astype(object),
            "value": own["value"],
            "corrected": corrected,
            "share": share,
        }
    )
    last = pd.DataFrame({"observer": [PULL], "corrected": middle, "share": pull})
    return pd.concat([rows, last], ignore_index=True)


def worth_making_gold(output: Output, count: int) -> pd.DataFrame:
    """Items spread evenly through the ranking, so that gold shows the error of typical ones.

    The extremes would set a line best, but raters err there in ways of their own. An item's benefit
    is its own variance, and what it adds to the knowledge of that line.
    """
    if output.roles.second:
        raise InputError("Gold for comparisons is pairs of items. Leave out candidates.")
    result = output.result
    assert result.space.items is not None
    found = estimates.at_points(result, item_points(output))
    table = pd.DataFrame(found, result.space.items.rename("item"))
    if output.reference is not None:
        known = match_ids(output.reference.used["item"].astype(object), table.index)
        table = table[~table.index.isin(known)]
    ranked = table.sort_values("mean", kind="stable")
    chosen = ranked.iloc[evenly(len(ranked), count)].sort_values(
        "sd", ascending=False, kind="stable"
    )
    variance = chosen["sd"].to_numpy() ** 2
    # Each earlier gold item is worth one more of this typical variance, for a line of two unknowns.
    typical = np.mean(found["sd"] ** 2) + TINY
    seen = len(found["sd"]) - len(table) + np.arange(len(chosen) + 1)
    line = 2 / (1 / ((_LINE_SD * found["mean"].std()) ** 2 + TINY) + seen / typical)
    benefit = (variance - len(table) * np.diff(line)) / (len(table) * (typical + line[0]) + TINY)
    return chosen[["sd"]].reset_index().assign(benefit=benefit)


def _grading(result: Result) -> Grading:
    if result.grading is None:
        raise InputError(
            "This fit has no grades. If the values are ordered grades, or yes and no, fit them "
            "with transform='ordinal' (--transform ordinal)."
        )
    return result.grading


def _labels(grading: Grading, name: str) -> pd.Index:
    if isinstance(grading.grades, pd.Index):
        return grading.grades.rename(name)
    whole = np.array_equal(grading.grades, np.round(grading.grades))
    return pd.Index(grading.grades.astype(int) if whole else grading.grades, name=name)
