"""People rating things."""

import numpy as np
import pandas as pd
import pytest
from crowd.base import covered, faulty, rms

import crowdfield


def panel(seed=0, items=150, raters=12, share=1.0, noise=0.4):
    """A table of simulated ratings with each one's truth, and the items' truths."""
    rng = np.random.default_rng(seed)
    truth = rng.normal(3, 1, items)
    item, rater = np.nonzero(rng.random((items, raters)) < share)
    score = rng.normal(truth[item], noise)
    return pd.DataFrame({"item": item, "rater": rater, "truth": truth[item], "score": score}), truth


def fitted(table, **keywords):
    return crowdfield.fit(table[["item", "rater", "score"]], **keywords)


def test_each_kind_of_rater_is_named():
    (table, truth), rng = panel(raters=16), np.random.default_rng(1)
    sound, centred = table["score"], table["truth"] - 3
    spoiled = {
        "biased": sound - 1.5,
        "scaled": sound + 0.9 * centred,
        "curved": sound + 0.5 * (centred**2 - 1),
        "inverted": 6 - sound,
        "noisy": rng.normal(sound, 1.5),
        "unrelated": rng.uniform(1, 5, len(table)),
    }
    table["score"] = np.select([table["rater"] == k for k in range(6)], [*spoiled.values()], sound)
    fit = fitted(table)
    assert faulty(fit) == dict(enumerate(spoiled))
    assert rms(fit.items["mean"] - truth) < 0.6 * rms(table.groupby("item")["score"].mean() - truth)
    assert 0.9 < covered(fit.items, truth) < 0.99
    harsh = fit.observers.loc[0]
    assert harsh["trust"] < 0.2 and harsh["usefulness"] > 0.7


def test_one_answer_and_always_the_same():
    table, _ = panel(items=30)
    table["score"] = np.where(table["item"] == 0, 5, table["score"].round().clip(1, 5))
    more = pd.DataFrame({"item": [4, *range(1, 30)], "rater": [12] + [13] * 29, "score": 3})
    fit = fitted(pd.concat([table, more]), limits=(1, 5))
    items, observers = fit.items, fit.observers
    assert items.notna().all(axis=None) and observers.notna().all(axis=None)
    assert (items["lower"] < items["upper"]).all() and items[["lower", "upper"]].stack().between(
        1, 5
    ).all()
    assert observers.loc[12, "verdict"] == "unchecked" and abs(observers.loc[12, "bias"]) < 0.3
    assert fit.readings.query("rater == 13")["weight"].max() < 0.05


def test_two_or_three_ratings_convict_nobody_of_ignoring_the_truth():
    table, _ = panel()
    few = table.query("rater == 0 and item < 3").assign(rater=99, score=3.0)
    assert fitted(pd.concat([table, few])).observers.loc[99, "verdict"] not in (
        "unrelated",
        "scaled",
    )


def test_ratings_outside_the_limits_are_counted():
    table, _ = panel(items=30)
    outside = int((~table["score"].between(1, 5)).sum())
    assert fitted(table, limits=(1, 5)).summary["read"]["set_aside"] == {"outside limits": outside}


def test_raters_who_share_no_item_are_not_comparable():
    table, _ = panel(items=40)
    apart = table[(table["item"] < 20) == (table["rater"] < 6)]
    assert "not comparable" in " ".join(fitted(apart).summary["warnings"])
    assert not fitted(table).summary["warnings"]


def test_gold_items_fix_the_scale_and_check_the_intervals():
    table, truth = panel(share=0.5)
    table["score"] = 0.6 * table["score"] + 2
    fit = fitted(table, reference=pd.DataFrame({"item": range(25), "score": truth[:25]}))
    assert rms(fit.items["mean"][25:] - truth[25:]) < 0.25
    assert 0.88 < covered(fit.items[25:], truth[25:]) <= 1
    assert fit.summary["intervals"]["against"] == "left-out references"


def test_shared_errors_do_not_lose_to_the_plain_mean():
    """Half of the raters agree closely because they make the same mistakes."""
    (table, truth), rng = panel(items=400, raters=10), np.random.default_rng(1)
    shared = rng.normal(0, 0.6, (400, 2))[table["item"], table["rater"] % 2]
    own = rng.normal(0, np.where(table["rater"] % 2, 0.2, 0.6))
    table["score"] = table["truth"] + shared + own
    fit, plain = fitted(table), table.groupby("item")["score"].mean()
    assert rms(fit.items["mean"] - truth) < 1.05 * rms(plain - truth)
    assert covered(fit.items, truth) > 0.8


@pytest.mark.parametrize("seed", range(3))
def test_sparse_raters_beat_the_plain_mean(seed):
    (table, truth), rng = (
        panel(seed, items=1000, raters=400, share=0.0125),
        np.random.default_rng(seed + 9),
    )
    careless = (rng.random(400) < 0.15)[table["rater"]]
    table["score"] += rng.normal(0, 0.4, 400)[table["rater"]]
    table["score"] = np.where(careless, rng.uniform(1, 5, len(table)), table["score"])
    items, plain = fitted(table).items, table.groupby("item")["score"].mean()
    assert rms(items["mean"] - truth[items.index]) < 0.8 * rms(plain - truth[plain.index])
    assert 0.9 < covered(items, truth[items.index]) < 0.98
