"""People rating things."""

import numpy as np
import pandas as pd
import pytest
from crowd.base import covered, faulty, rms
from scipy import sparse, stats

import crowdfield
from crowdfield.arrays import indicator
from crowdfield.gp import covariance as kernels
from crowdfield.gp.rows import Rows
from crowdfield.gp.solvers.effects import with_uncertain_effects
from crowdfield.gp.solvers.exact import Exact
from crowdfield.gp.solvers.independent import Independent


def panel(seed=0, items=150, raters=12, share=1.0, noise=0.4):
    """A table of simulated ratings with each one's truth, and the items' truths."""
    rng = np.random.default_rng(seed)
    truth = rng.normal(3, 1, items)
    item, rater = np.nonzero(rng.random((items, raters)) < share)
    score = rng.normal(truth[item], noise)
    return pd.DataFrame({"item": item, "rater": rater, "truth": truth[item], "score": score}), truth


def fitted(table, **keywords):
    """These simulated raters share no error, and the intervals are held to their level."""
    return crowdfield.fit(table[["item", "rater", "score"]], shared_error=0, **keywords)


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


@pytest.mark.parametrize("grades", [False, True])
@pytest.mark.parametrize("regulars", [0, 0.25])
def test_raters_seen_once_are_not_accused_and_their_noise_counts(grades, regulars):
    table, truth, expected = graded(items=300, raters=4, noise=0.7)
    if not grades:
        table, expected = panel(items=300, raters=4, noise=0.7)[0], truth
    regular = np.random.default_rng(1).random(len(table)) < regulars
    fit = fitted(table.assign(rater=table["rater"].where(regular, table.index + 4)))
    plain = table.groupby("item")["score"].mean()
    assert rms(fit.items["mean"] - expected) < rms(plain - expected)
    assert 0.9 < covered(fit.items, expected) < 0.99
    assert set(faulty(fit).values()) == {"unchecked"} and not fit.summary["warnings"]


def test_ratings_with_no_rater_named_grow_surer_with_their_number():
    table, truth = panel(items=200, raters=16, noise=0.8)
    items = crowdfield.fit(table[["item", "score"]]).items
    assert items["sd"].mean() == pytest.approx(0.8 / 16**0.5, rel=0.1)
    assert 0.9 < covered(items, truth) < 0.99


def graded(seed=0, cuts=(1.6, 2.0, 3.2, 3.8), noise=0.5, **keywords):
    """Grades from 1 up, with uneven cut points, and each item's expected grade."""
    table, truth = panel(seed, noise=noise, **keywords)
    table["score"] = 1 + np.searchsorted(cuts, table["score"])
    expected = 1 + stats.norm.cdf(truth[:, None], cuts, noise).sum(axis=1)
    return table, truth, expected


def test_grades_find_their_cut_points_and_stay_on_the_scale(tmp_path):
    cuts = np.array([1.6, 2.0, 3.2, 3.8])
    table, truth, expected = graded(items=300, raters=8, share=0.7)
    fit = fitted(table)
    assert fit.summary["chosen"]["scale"] == "ordinal" and not faulty(fit)
    items = fit.items
    plain = table.groupby("item")["score"].mean()
    assert rms(items["mean"] - expected[items.index]) < rms(plain - expected[items.index])
    assert 0.88 < covered(items, expected[items.index]) < 0.995
    assert fit.sample(items.reset_index(), 50).stack().between(1, 5).all()

    grade = 1 + np.searchsorted(cuts, truth[items.index])
    assert list(fit.grades.columns) == [1, 2, 3, 4, 5] and np.allclose(fit.grades.sum(axis=1), 1)
    right = np.mean(fit.grades.idxmax(axis=1) == grade)
    assert right > 0.7 and abs(fit.grades.max(axis=1).mean() - right) < 0.08
    seen = pd.crosstab(1 + np.searchsorted(cuts, table["truth"]), table["score"], normalize="index")
    confusion = np.mean([fit.confusion(rater) for rater in range(8)], axis=0)
    assert np.abs(confusion - seen.to_numpy()).max() < 0.12

    fit.save(tmp_path / "fit.crowdfield")
    opened = crowdfield.load(tmp_path / "fit.crowdfield")
    assert opened.items.equals(items) and np.allclose(opened.confusion(0), fit.confusion(0))


def test_grades_do_not_depend_on_their_unit_or_on_jitter():
    table, _, _ = graded(items=60, raters=5)
    jitter = np.random.default_rng(1).normal(0, 1e-6, len(table))
    other = fitted(table.assign(score=10 * table["score"] + 7 + jitter))
    assert np.allclose(other.items["mean"], 10 * fitted(table).items["mean"] + 7, atol=1e-3)


def test_a_split_vote_is_uncertain_and_alike_voters_are_not_accused():
    rng = np.random.default_rng(0)
    item, rater = np.divmod(np.arange(1000), 5)
    vote = rng.integers(0, 2, 200)[item] ^ (rng.random(1000) < 0.15)
    fit = fitted(pd.DataFrame({"item": item, "rater": rater, "score": vote}))
    split = np.isin(np.bincount(item, vote), [2, 3])
    assert not faulty(fit) and fit.items["sd"][split].median() > 0.1


@pytest.mark.parametrize("seed", range(3))
def test_a_rare_yes_among_many_raters(seed):
    table, _, expected = graded(seed, cuts=(4.8,), noise=0.6, items=20, raters=200, share=0.3)
    fit = fitted(table)
    plain = table.groupby("item")["score"].mean()
    assert rms(fit.items["mean"] - expected) < 1.5 * rms(plain - expected)
    assert set(faulty(fit).values()) <= {"unchecked"}


@pytest.mark.parametrize("seed", range(4))
def test_sharing_a_rare_yes_makes_no_family(seed):
    table, *_ = graded(seed, cuts=(4.8,), noise=0.6, items=100, raters=40, share=0.4)
    fit = fitted(table)
    assert not faulty(fit) and (fit.observers["family"] == "").all()


def test_copies_who_seldom_say_yes_are_found_among_many_items():
    table, *_ = graded(cuts=(4.8,), noise=0.6, items=1500, raters=6)
    runs = [table.query("rater == 0").assign(rater=k) for k in (6, 7)]
    assert faulty(fitted(pd.concat([table, *runs]))) == dict.fromkeys([0, 6, 7], "colluding")


def test_a_few_grades_at_the_top_stay_on_the_scale():
    table, _ = panel(items=10, raters=3)
    fit = fitted(table.assign(score=[2, 4, 5, 3] + [5] * 26))
    assert fit.items["upper"].max() <= 5 + 1e-6 and not fit.summary["warnings"]


def test_what_is_not_graded_says_so():
    table, _ = panel(items=40)
    with pytest.raises(crowdfield.InputError, match="distinct grades"):
        fitted(table, transform="ordinal")
    with pytest.raises(crowdfield.InputError, match="transform='ordinal'"):
        fitted(table).confusion(0)


def test_counts_find_their_log_scale():
    table, _ = panel(items=60, noise=0.25)
    assert fitted(table).summary["chosen"]["scale"] == "linear"
    counts = table.assign(score=np.round(10 * np.exp(table["score"])))
    assert fitted(counts).summary["chosen"]["scale"] == "logarithmic"


def test_repeats_are_one_opinion():
    table, truth = panel(items=200, raters=4, noise=0.6)
    table = pd.concat([table] * 5)
    table["score"] += np.random.default_rng(1).normal(0, 0.2, len(table))
    assert 0.9 < covered(fitted(table).items, truth) < 0.99


@pytest.mark.parametrize("seed", range(3))
def test_repeats_add_nothing_to_the_evidence_against_a_rater(seed):
    table, _ = panel(seed, items=60, raters=40, share=0.12, noise=0.6)
    again = pd.concat([table] * 10)
    again["score"] += np.random.default_rng(1).normal(0, 0.02, len(again))
    once, often = fitted(table).observers, fitted(again).observers
    assert (often["readings"] == 10 * once["readings"]).all()
    assert (often["verdict"] != once["verdict"]).sum() <= 1
    widths = [(each["bias_upper"] - each["bias_lower"]).median() for each in (once, often)]
    assert 0.7 < widths[1] / widths[0] < 1.4


def test_copies_are_named_and_have_one_voice():
    table, truth = panel(items=300, raters=5, noise=0.6)
    rng = np.random.default_rng(1)
    first = table.query("rater == 0")
    runs = [first.assign(rater=k, score=rng.normal(first["score"], 0.02)) for k in range(5, 10)]
    fit = fitted(pd.concat([table, *runs]))
    assert faulty(fit) == dict.fromkeys([0, 5, 6, 7, 8, 9], "colluding")
    assert set(fit.observers.query("family == 'family 1'").index) == set(fit.faults["observer"])
    assert rms(fit.items["mean"] - fitted(table).items["mean"]) < 0.08
    assert 0.9 < covered(fit.items, truth) < 0.99


def test_no_copy_is_asked_for_what_its_family_has_rated():
    table, _ = panel(items=200, raters=5, noise=0.5)
    first = table.query("rater == 0 and item >= 3")
    runs = [first[k:].assign(rater=k) for k in range(5, 8)]
    fit = fitted(pd.concat([first, table.query("rater > 0"), *runs]))
    assert sorted(fit.suggest(10)["item"]) == [0, 1, 2]


def test_copies_of_a_harsh_rater_do_not_set_the_level():
    table, truth = panel(items=200, raters=5, noise=0.5)
    harsh = table.query("rater == 0").assign(score=lambda rows: rows["score"] - 0.8)
    rng = np.random.default_rng(1)
    runs = [harsh.assign(rater=k, score=rng.normal(harsh["score"], 0.02)) for k in range(5, 11)]
    fit = fitted(pd.concat([table.query("rater > 0"), *runs]))
    assert abs(np.mean(fit.items["mean"] - truth)) < 0.2
    assert set(faulty(fit)) == set(range(5, 11))


@pytest.mark.parametrize("seed", range(3))
def test_precise_raters_set_the_scale_where_they_agree_better(seed):
    """A fifth of the raters count, and the others guess, each too low by an amount of its own."""
    table, truth = panel(seed, items=60, raters=100, share=0.3)
    rng = np.random.default_rng(seed + 9)
    guesses = np.arange(100) >= 20
    noise = np.where(guesses, rng.uniform(0.2, 0.5, 100), 0.06)
    bias = noise * rng.normal(-0.5 * guesses, 0.7)
    table["score"] = rng.normal(table["truth"] + bias[table["rater"]], noise[table["rater"]])
    assert abs(np.mean(fitted(table).items["mean"] - truth)) < abs(bias.mean()) / 2


def test_each_rater_has_one_vote_on_the_level_of_grades_and_a_random_one_has_none():
    table, _, expected = graded(items=400, raters=24)
    rng = np.random.default_rng(1)
    table = table[(table["rater"] < 4) | (rng.random(len(table)) < 0.15)].copy()
    table.loc[table["rater"] == 0, "score"] = (table["score"] - 1).clip(lower=1)
    random = table["rater"].between(1, 2)
    table.loc[random, "score"] = rng.integers(4, 6, random.sum())
    assert abs(np.mean(fitted(table).items["mean"] - expected)) < 0.08


def test_precise_raters_are_no_family():
    table, _ = panel(items=300, raters=9, noise=1.0)
    precise = table["truth"] + (table["score"] - table["truth"]) / 4
    table["score"] = table["score"].where(table["rater"] > 2, precise)
    assert not fitted(table).observers["family"].any()


def test_the_doubt_in_many_offsets_is_that_of_integrating_them_out():
    """Ten rooms of six judges, each with twenty items of its own."""
    rng = np.random.default_rng(0)
    item = np.repeat(np.arange(200), 3)
    judge = 6 * (item // 20) + rng.integers(0, 6, 600)
    effects = indicator(judge, 60)
    rows = Rows(rng.normal(size=600), np.ones(600), np.full(600, 0.2), judge, effects, np.ones(60))
    kernel = kernels.white([0]) + kernels.constant()
    points = np.arange(200.0)[:, None]
    found = with_uncertain_effects(Independent(points, item).condition(kernel, rows))

    prior = kernel(points, points)
    readings = prior[np.ix_(item, item)] + (effects @ effects.T).toarray() + 0.2 * np.eye(600)
    dense = prior - prior[:, item] @ np.linalg.solve(readings, prior[item])
    rooms = sparse.csr_array(indicator(np.arange(200) // 20, 10).T / 20)
    assert np.allclose(found.predict(points)[1], np.diag(dense), rtol=0.1)
    assert np.allclose(found.covariance(points, rooms), rooms @ dense @ rooms.T, atol=0.005)


def test_a_linear_trend_among_items_equals_the_dense_process():
    rng = np.random.default_rng(0)
    points = np.column_stack([rng.normal(size=(40, 5)), np.arange(40)])
    item = np.repeat(np.arange(40), 2)
    rows = Rows(rng.normal(size=80), np.ones(80), rng.uniform(0.1, 1, 80), np.arange(80))
    kernel = 0.2 * kernels.linear(range(5)) + 0.5 * kernels.white([5]) + kernels.constant()
    asked = np.vstack([points[:5], np.r_[rng.normal(size=5), -1]])
    answers = []
    for solver in (Independent(points, item), Exact(points, item)):
        evidence = solver.evidence(kernel, rows)
        solution = solver.condition(kernel, rows)
        loo = solution.leave_out()
        covariance = solution.posterior.covariance(asked).ravel()
        mean = solution.posterior.predict(asked)[0]
        answers.append(
            np.r_[evidence.value, evidence.kernel, loo.mean, loo.variance, covariance, mean]
        )
    assert np.allclose(*answers, atol=1e-6)


def test_items_with_equal_features_stay_apart():
    table, truth = panel(items=600, raters=4, noise=0.3)
    table["kind"] = table["item"] % 3
    fit = crowdfield.fit(table.drop(columns="truth"), value="score", features="kind")
    assert rms(fit.items["mean"] - truth) < 0.2


def test_ten_gold_items_do_no_harm_and_are_known_exactly(tmp_path):
    table, _, expected = graded(items=120, raters=6)
    fit = fitted(table, reference=pd.DataFrame({"item": range(10), "score": expected[:10]}))
    errors = [rms((each.items["mean"] - expected)[10:]) for each in (fit, fitted(table))]
    assert errors[0] < 1.1 * errors[1]
    assert np.allclose(fit.items["mean"][:10], expected[:10]) and fit.items["sd"][:10].max() < 1e-3
    chosen = fit.suggest(5, candidates="gold")
    assert chosen["item"].nunique() == 5 and chosen["item"].min() >= 10
    assert chosen["benefit"].is_monotonic_decreasing and 0 < chosen["benefit"].sum() < 1
    fit.save(tmp_path / "fit.crowdfield")
    opened = crowdfield.load(tmp_path / "fit.crowdfield")
    assert opened.grades.equals(fit.grades) and np.allclose(opened.response(0), fit.response(0))


def test_gold_outweighs_a_majority_who_are_wrong_together():
    table, truth = panel(items=300, raters=8, noise=0.5)
    wrong = table["rater"] >= 2
    table["score"] += wrong * np.random.default_rng(1).normal(0, 0.8, 300)[table["item"]]
    fit = fitted(table, reference=pd.DataFrame({"item": range(80), "score": truth[:80]}))
    errors = [rms((each.items["mean"] - truth)[80:]) for each in (fit, fitted(table))]
    assert errors[0] < 0.7 * errors[1]
    usefulness = fit.observers["usefulness"]
    assert usefulness[:2].min() > usefulness[2:].max()
    assert (fit.observers["verdict"][:2] == "ok").all()


def test_four_of_nine_raters_may_use_the_scale_the_wrong_way_round():
    rng = np.random.default_rng(0)
    truth = rng.normal(size=40)
    rater, item = np.divmod(np.arange(9 * 40), 40)
    score = rng.normal(np.where(rater < 4, -1, 1) * truth[item], 0.6)
    fit = crowdfield.fit(pd.DataFrame({"rater": rater, "item": item, "score": score}))
    assert np.corrcoef(fit.items["mean"].sort_index(), truth)[0, 1] > 0.95
    assert list(fit.observers["verdict"].sort_index()) == ["inverted"] * 4 + ["ok"] * 5
