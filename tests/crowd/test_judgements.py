"""Simulated comparisons, classes and systems, against their known truth."""

import numpy as np
import pandas as pd
import pytest
from crowd.base import covered, faulty, rms
from scipy import special, stats
from sklearn.linear_model import LogisticRegression

import crowdfield
from crowdfield import InputError, priors
from crowdfield.observers import pairs
from crowdfield.queries import groups

FRUIT = np.array(["fig", "kiwi", "lime", "plum"])


def arena(seed=0, items=25, rows=3000):
    """Judge 0 guesses, 1 prefers the left, and 2 has the question backwards."""
    rng = np.random.default_rng(seed)
    score = rng.normal(0, 1.3, items)
    a, b = rng.integers(0, items, (2, rows))
    judge = rng.integers(0, 10, rows)
    lead = (score[a] - score[b]) * np.select([judge == 0, judge == 2], [0, -1], 1) + 2 * (
        judge == 1
    )
    lead += rng.logistic(size=rows)
    winner = np.select([lead > 0.4, lead < -0.4], ["left", "right"], "tie")
    table = pd.DataFrame({"left": a, "right": b, "judge": judge, "winner": winner})
    return table[a != b].reset_index(drop=True), score - score.mean()


def labelled(seed=0, items=400):
    """Raters 0 and 1 answer at random, and 2 says fig half of the time."""
    rng = np.random.default_rng(seed)
    truth = rng.integers(0, 4, items)
    item = np.arange(items).repeat(4)
    rater = np.concatenate([rng.choice(10, 4, replace=False) for _ in range(items)])
    right = rng.random(len(item)) < np.where(rater < 2, 0, 0.75)
    answer = np.where(right, truth[item], rng.integers(0, 4, len(item)))
    answer[(rater == 2) & (rng.random(len(item)) < 0.5)] = 0
    return pd.DataFrame({"item": item, "rater": rater, "label": FRUIT[answer]}), FRUIT[truth]


def panel(seed, flattery=0.5):
    """Three judges score five models on 60 prompts, and err alike on each model."""
    rng = np.random.default_rng(seed)
    model, prompt = np.divmod(np.arange(300), 60)
    worth = rng.normal(5, 0.7, 5)
    truth = worth[model] + rng.normal(0, 1, 60)[prompt] + rng.normal(0, 0.6, 300)
    seen = truth + rng.normal(0, flattery, 5)[model] + rng.normal(0, 0.3, 300)
    items = pd.DataFrame({"prompt_id": prompt, "model": np.array(list("abcde"))[model]})
    table = pd.concat(items.assign(judge=j, score=rng.normal(seen, 0.6)) for j in "xyz")
    gold = items.assign(truth=truth).groupby("model").sample(10, random_state=rng)
    return table, gold, worth


def test_scores_ranks_and_judges_are_recovered_from_comparisons():
    held = []
    for seed in range(4):
        table, score = arena(seed)
        fit = crowdfield.fit(table)
        items = fit.items
        assert np.corrcoef(items["mean"], score)[0, 1] > 0.98
        assert faulty(fit) == {0: "unrelated", 1: "biased", 2: "inverted"}
        rank = pd.Series(-score).rank()
        held.append(np.mean((items["rank_lower"] <= rank) & (rank <= items["rank_upper"])))
    assert np.mean(held) > 0.9
    assert fit.compare(score.argmax(), score.argmin())["p_above"] > 0.999


def test_with_equal_judges_and_no_ties_the_scores_are_a_logistic_regressions(monkeypatch):
    monkeypatch.setattr(priors, "CARE_SD", 1e-4)
    monkeypatch.setattr(priors, "SIDE_SD", 1e-4)
    table = arena()[0].query("winner != 'tie' and judge > 2")
    a, b, won = table["left"].to_numpy(), table["right"].to_numpy(), table["winner"] == "left"
    found = pairs.fit_pairs(pairs.Comparisons(a, b, 1.0 * won.to_numpy(), 0 * a), np.zeros((25, 0)))
    expected = LogisticRegression(C=found.variance, tol=1e-8).fit(
        np.eye(25)[a] - np.eye(25)[b], won
    )
    np.testing.assert_allclose(found.scores, expected.coef_[0], atol=0.01)


@pytest.mark.parametrize("spelling", ["ids", "letters", "headings"])
def test_a_winner_is_an_id_a_side_or_a_tie(spelling, tmp_path):
    table = arena(rows=300)[0]
    sides = {
        "ids": (table["left"], table["right"]),
        "letters": ("A", "B"),
        "headings": ("old", "new"),
    }
    chosen = [table["winner"] == side for side in ("left", "right")]
    other = table.assign(
        winner=np.select(chosen, [np.asarray(each).astype(str) for each in sides[spelling]], "Draw")
    )
    other.rename(columns={"left": "old", "right": "new", "winner": "vote"}).to_csv(
        tmp_path / "a.csv", index=False
    )
    found = crowdfield.fit(tmp_path / "a.csv", first="old", second="new", winner="vote").items
    expected = crowdfield.fit(table).items["mean"]
    np.testing.assert_allclose(found["mean"][expected.index.astype(str)], expected, atol=0.01)


def test_bad_comparisons_are_set_aside_with_their_reasons():
    table = arena(rows=200)[0]
    table.loc[0, "winner"], table.loc[1, "right"], table.loc[2, "winner"] = (
        "?",
        table.loc[1, "left"],
        None,
    )
    status = crowdfield.fit(table).readings["status"]
    assert "neither item" in status[0] or "missing" in status[0]
    assert status[1:4].tolist() == ["compared with itself", "value missing", "used"]
    with pytest.raises(InputError, match="first=, second= and winner="):
        crowdfield.fit(table.drop(columns="right"), first="left")


def test_features_score_an_item_that_was_never_compared():
    table, score = arena(items=60, rows=1500)
    features = pd.DataFrame(
        {"item": range(60), "size": score + np.random.default_rng(0).normal(0, 0.3, 60)}
    )
    fit = crowdfield.fit(table, items=features, features="size")
    small, large = fit.predict(pd.DataFrame({"item": ["p", "q"], "size": [-1.5, 1.5]}))["mean"]
    assert 1.8 < large - small < 3.6
    pd.testing.assert_series_equal(
        fit.predict(features[["item"]])["mean"], fit.items["mean"], check_index=False
    )


def test_gold_comparisons_show_that_most_judges_have_it_backwards():
    table, score = arena()
    table = table.assign(left=table["right"], right=table["left"])
    gold = table[["left", "right"]].head(300)
    gold = gold.assign(winner=np.where(score[gold["left"]] > score[gold["right"]], "left", "right"))
    few = table[table["judge"] > 6].head(300)
    assert np.corrcoef(crowdfield.fit(few).items["mean"], score)[0, 1] < -0.8
    assert np.corrcoef(crowdfield.fit(few, reference=gold).items["mean"], score)[0, 1] > 0.8


def test_the_next_pairs_are_close_matches():
    fit = crowdfield.fit(arena(rows=400)[0])
    chosen, mean = fit.suggest(10), fit.items["mean"]
    gaps = mean[chosen["left"]].to_numpy() - mean[chosen["right"]].to_numpy()
    assert rms(gaps) < mean.std() and not chosen.duplicated(["left", "right"]).any()
    assert (
        fit.update(chosen.assign(judge=3, winner="left")).summary["read"]["used"]
        == len(fit.readings) + 10
    )


def test_classes_beat_the_majority_and_their_chances_are_calibrated():
    table, truth = labelled(items=1500)
    fit = crowdfield.fit(table)
    right = fit.items["label"] == truth
    majority = table.groupby("item")["label"].agg(lambda votes: votes.mode()[0])
    assert right.mean() > (majority == truth).mean() + 0.04
    bins = pd.cut(fit.items["chance"], [0, 0.6, 0.9, 1])
    np.testing.assert_allclose(
        right.groupby(bins).mean(), fit.items["chance"].groupby(bins).mean(), atol=0.08
    )
    assert faulty(fit) == {0: "unrelated", 1: "unrelated", 2: "biased"}
    assert "'fig' too often" in fit.observers.loc[2, "reason"]
    assert fit.confusion(2).loc["plum", "fig"] == pytest.approx(0.53, abs=0.1)


def test_gold_classes_are_known_and_numbers_can_be_classes():
    table, truth = labelled(items=60)
    gold = pd.DataFrame({"item": [0, 1], "truth": ["pear", truth[1]]})
    assert crowdfield.fit(table, reference=gold).items.loc[0, ["label", "chance"]].tolist() == [
        "pear",
        1,
    ]
    numbered = crowdfield.fit(
        table.assign(label=np.searchsorted(FRUIT, table["label"])), transform="nominal"
    )
    np.testing.assert_allclose(numbered.grades, crowdfield.fit(table).grades)
    with pytest.raises(InputError, match="no order"):
        numbered.sample(gold, 3)


@pytest.mark.parametrize("simulate", [arena, labelled])
def test_they_are_updated_saved_evaluated_and_reported_as_scores_are(simulate, tmp_path):
    table = simulate()[0].sample(frac=1, random_state=0)
    folder = crowdfield.Folder(tmp_path)
    folder.fit(table[:500])
    folder.update(table[500:])
    whole = crowdfield.fit(table)
    pd.testing.assert_frame_equal(crowdfield.load(tmp_path).items, whole.items, atol=0.01, rtol=0.2)
    assert {"items.csv", "report.html"} <= {file.name for file in tmp_path.iterdir()}
    scores = crowdfield.evaluate(table, folds=3)
    assert scores["wrong"].iloc[0] < scores["wrong"].iloc[1] + 0.01 < 0.7


def test_differences_between_systems_are_covered_and_beat_the_gold_alone():
    held, errors = [], []
    for seed in range(12):
        table, gold, worth = panel(seed)
        fit = crowdfield.fit(table, item=["prompt_id", "model"], reference=gold)
        plain = gold.groupby("model")["truth"].mean().to_numpy()
        for a, b in ((0, 1), (2, 3), (4, 0), (1, 2), (3, 4)):
            found = fit.compare("abcde"[a], "abcde"[b], by="model", paired="prompt_id")
            held.append(covered(found, worth[a] - worth[b]))
            errors.append(np.array([found["mean"], plain[a] - plain[b]]) - (worth[a] - worth[b]))
    ours, theirs = map(rms, np.transpose(errors))
    assert np.mean(held) > 0.88 and ours < 0.6 * theirs


def test_the_sums_of_gaps_are_those_of_a_dense_process(monkeypatch):
    monkeypatch.setattr(groups, "_GROUP_SDS", [0.5])
    monkeypatch.setattr(groups, "_PAIR_SDS", (0.8,))
    rng = np.random.default_rng(0)
    group, pair = np.divmod(np.arange(30), 10)
    design = np.column_stack([np.ones(30), rng.normal(size=30), np.eye(3)[group]])
    known, weights = rng.random(30) < 0.5, rng.normal(size=(2, 30))
    gap = np.where(known, rng.normal(size=30), np.nan)
    prior = (
        design * [9, 1, 0.25, 0.25, 0.25] @ design.T + 0.64 * (pair == pair[:, None]) + np.eye(30)
    )
    gain = np.linalg.solve(prior[known][:, known], prior[known]).T
    unit = (gap[known] @ np.linalg.solve(prior[known][:, known], gap[known]) + 3 * 0.7) / (
        known.sum() + 1
    )
    mean, variance = groups._gaps(weights, design, gap, pair, 0.7)
    np.testing.assert_allclose(mean, weights @ gain @ gap[known])
    np.testing.assert_allclose(
        variance, unit * np.diag(weights @ (prior - gain @ prior[known]) @ weights.T)
    )


def test_without_gold_a_systems_mean_allows_for_what_the_judges_share():
    held = []
    for seed in range(6):
        table, _, worth = panel(seed, flattery=0.35)
        fit = crowdfield.fit(table)  # the model tells the ratings of a prompt apart
        held.append(covered(fit.means("model"), worth))
    assert len(fit.items) == 300 and np.mean(held) > 0.85
    with pytest.raises(InputError, match="'judge' does not describe items"):
        fit.means("judge")
    with pytest.raises(InputError, match="No item has 'z'"):
        fit.compare("a", "z", by="model")


def test_the_plain_mean_has_students_interval_and_an_estimate_is_explained():
    table = panel(0)[0].query("model == 'a'").drop(columns="model")
    fit = crowdfield.fit(table, item="prompt_id")
    scores = table.query("prompt_id == 7")["score"]
    expected = stats.ttest_1samp(scores, 0).confidence_interval()
    assert fit.items.loc[7, ["raw_lower", "raw_upper"]].tolist() == pytest.approx(list(expected))
    top = fit.items["mean"].idxmax()
    parts = fit.explain(top)
    assert parts["share"].sum() == pytest.approx(1) and 0 < parts["share"].iloc[-1] < 0.2
    assert parts["share"] @ parts["corrected"] == pytest.approx(fit.items["mean"][top])


def graded(seed=0, items=300, judges=5):
    rng = np.random.default_rng(seed)
    item, judge = np.divmod(np.arange(items * judges), judges)
    score = np.clip(
        np.round(rng.normal(5.5, 1.5, items)[item] + rng.normal(0, 0.6, len(item))), 1, 10
    )
    return pd.DataFrame({"item": item, "judge": judge, "score": score})


def test_a_taste_for_length_is_named_and_measured():
    table = graded()
    table["length"] = np.random.default_rng(1).normal(300, 100, 300)[table["item"]]
    table["score"] += np.round(0.008 * (table["length"] - 300)) * (table["judge"] == 0)
    fit = crowdfield.fit(
        table.assign(score=table["score"].clip(1, 10)), value="score", conditions="length"
    )
    assert faulty(fit) == {0: "conditional"}
    assert fit.effects.loc[(0, "length"), "mean"] == pytest.approx(0.008, rel=0.3)


def test_copies_are_named_with_the_one_to_keep():
    table = graded()
    copy = table[table["judge"] == 1].assign(judge=9)[1:]
    reasons = crowdfield.fit(pd.concat([table, copy])).observers["reason"]
    assert all("same answers" in reasons[j] and "Keep only '1'" in reasons[j] for j in (1, 9))


def test_a_glaring_mark_is_not_agreement():
    table = graded()
    best = table.groupby("item")["score"].mean().nlargest(3).index
    extra = pd.DataFrame({"item": best, "judge": 9, "score": [9, 9, 1]})
    found = crowdfield.fit(pd.concat([table, extra])).observers.loc[9]
    assert found["verdict"] == "noisy" and found["reason"].startswith(f"Gave '{best[2]}' 1, where")


def test_a_raters_confusions_and_predicted_answers_rest_on_its_own_answers():
    table = graded()
    table["score"] = np.where(
        table["judge"] == 0, np.minimum(table["score"] // 3, 2), table["score"] // 3
    )
    fit = crowdfield.fit(table)
    assert fit.confusion(0)[3].max() < 0.02
    own = table[table["judge"] == 0]
    said = fit.predict(own[["item"]], observer=0, above=1)
    assert said["p_above"].mean() == pytest.approx(np.mean(own["score"] > 1), abs=0.05)
    assert covered(said, own["score"]) > 0.9 and set(said["upper"]) <= {0, 1, 2}


def test_grades_are_right_where_raters_do_not_share_a_scale():
    """Half of the raters mix up the second grade with the last."""
    rng = np.random.default_rng(0)
    truth = rng.integers(0, 5, 500)
    item, rater = np.divmod(np.arange(3000), 6)
    answer = np.where(rater < 2, np.array([0, 4, 2, 3, 1])[truth[item]], truth[item])
    answer = np.where(rng.random(3000) < 0.35, rng.integers(0, 5, 3000), answer)
    fit = crowdfield.fit(pd.DataFrame({"item": item, "rater": rater, "score": answer}))
    assert np.mean(fit.items["label"] == truth) > 0.92
    assert np.mean(special.entr(fit.grades).sum(axis=1)) < 0.7 * np.log(5)


def test_an_item_that_all_rate_lowest_stays_and_a_criterion_is_taken_as_one():
    table = graded(items=60)
    table["score"] = table["score"].clip(5, 8).mask(table["item"] == 0, 1)
    fit = crowdfield.fit(pd.concat(table.assign(criterion=name) for name in ("style", "wit")))
    assert fit.outputs == ("style", "wit")
    assert fit["wit"].items.loc[0, ["rank", "lower"]].tolist() == [60, 1]
