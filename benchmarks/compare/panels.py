"""Real comparisons, classes and systems: crowdfield's figures, or with --peers those of its peers.

    python benchmarks/compare/panels.py --data FOLDER
    peers/bin/python benchmarks/compare/panels.py --data FOLDER --peers

Each set has a subfolder with `truth.csv` (item, truth), and either `comparisons.csv.gz` (observer,
left, right, winner) or `responses.csv.gz` (item, observer, value; for systems also system, prompt).
"""

import argparse
import warnings
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import optimize, special, stats

PAIRS = {"readinglevel": None, "llmfao": None, "population": 12, "strength": 12}  # for each item
CLASSES = ("dog", "bird", "rte", "tweets", "music", "product")
SYSTEMS = ("summeval_systems", "wmt23")
TEXT_COLUMNS = ("item", "observer", "left", "right", "winner", "system")
GOLD_SHARE = 0.1
MOST_SYSTEMS = 16


def fitted(table, **keywords):
    import crowdfield

    return crowdfield.fit(table, **keywords)


def our_scores(matches):
    return fitted(matches, first="left", second="right", winner="winner").items["mean"]


def left_won(matches):
    won, lost = (matches["winner"] == matches[side] for side in ("left", "right"))
    return (1 + won.astype(float) - lost) / 2


def win_rate(matches):
    won = left_won(matches)
    shares = pd.concat([won.set_axis(matches["left"]), (1 - won).set_axis(matches["right"])])
    return shares.groupby(level=0).mean()


def bradley_terry(matches):
    """The posterior mode under a standard normal prior."""
    items = pd.Index(np.union1d(matches["left"], matches["right"]))
    left, right = (items.get_indexer(matches[side]) for side in ("left", "right"))
    won = left_won(matches).to_numpy()

    def loss(scores):
        lead = scores[left] - scores[right]
        excess = special.expit(lead) - won
        slope = np.bincount(left, excess, len(items)) - np.bincount(right, excess, len(items))
        return np.sum(np.logaddexp(0, lead) - won * lead) + scores @ scores / 2, slope + scores

    start = np.zeros(len(items))
    return pd.Series(optimize.minimize(loss, start, jac=True, method="L-BFGS-B").x, items)


def noisy_bradley_terry(matches):
    from crowdkit.aggregation import NoisyBradleyTerry

    decided = matches[left_won(matches) != 0.5]
    decided = decided.rename(columns={"observer": "worker", "winner": "label"})
    return NoisyBradleyTerry(n_iter=100).fit_predict(decided)


def our_chances(labels):
    return fitted(labels, item="item").grades


def majority(labels):
    return pd.crosstab(labels["item"], labels["value"], normalize="index")


def dawid_skene(labels):
    from crowdkit.aggregation import DawidSkene

    named = labels.rename(columns={"item": "task", "observer": "worker", "value": "label"})
    return DawidSkene().fit_predict_proba(named)


def our_intervals(ratings, gold, matches):
    fit = fitted(ratings, item="item", reference=gold.rename("value").reset_index())
    found = [fit.compare(a, b, by="system", paired="prompt") for a, b in matches]
    return pd.DataFrame(found)[["lower", "upper"]].to_numpy(float).T


def prediction_powered(ratings, gold, matches):
    """Angelopoulos et al. 2023, with the judges' mean weighted by its slope within systems."""
    system = ratings.groupby("item")["system"].first()
    judged = ratings.groupby("item")["value"].mean()
    x, y = (each - each.groupby(system).transform("mean") for each in (judged[gold.index], gold))
    predicted = judged * (x @ y) / (x @ x)
    errors = (gold - predicted[gold.index]).groupby(system)
    means = predicted.groupby(system).mean() + errors.mean()
    a, b = map(list, zip(*matches, strict=True))
    sd = np.hypot(errors.sem()[a].to_numpy(), errors.sem()[b].to_numpy())
    ends = stats.t.ppf([[0.025], [0.975]], 2 * errors.size().mean() - 2)
    return means[a].to_numpy() - means[b].to_numpy() + ends * sd


def read(folder, name):
    return pd.read_csv(folder / name, dtype=dict.fromkeys(TEXT_COLUMNS, str))


def score_pairs(folder, truth, method):
    """A set with a number in `PAIRS` is thinned to that, ten times over."""
    matches = read(folder, "comparisons.csv.gz")[["observer", "left", "right", "winner"]]
    matches = matches[matches["left"] != matches["right"]]
    each = PAIRS[folder.name]
    for run in range(10 if each else 1):
        rng = np.random.default_rng([0, run])
        some = matches.sample(each * len(truth), random_state=rng) if each else matches
        seen = truth[truth.index.isin(some[["left", "right"]].stack())]
        scores = method(some).reindex(seen.index)
        yield {"disorder": 1 - scores.fillna(scores.median()).corr(seen, method="spearman")}


def score_classes(folder, truth, method):
    labels = read(folder, "responses.csv.gz")
    truth = truth[truth.index.isin(labels["item"])]
    chances = method(labels).loc[truth.index].fillna(0)
    right = chances.to_numpy()[np.arange(len(truth)), chances.columns.get_indexer(truth)]
    top = chances.max(axis=1)
    ties = chances.eq(top, axis=0).sum(axis=1)
    yield {
        "wrong": 1 - ((right == top) / ties).mean(),
        "log loss": -np.log(right.clip(1e-4)).mean(),
    }


def score_systems(folder, truth, method):
    """Each criterion is a run. A set with none has four draws of its gold."""
    table = read(folder, "responses.csv.gz")
    table = table[table["item"].isin(truth.index)]
    for run in range(table["criterion"].nunique() if "criterion" in table else 4):
        ratings = list(table.groupby("criterion"))[run][1] if "criterion" in table else table
        system = ratings.groupby("item")["system"].first()
        means = truth[system.index].groupby(system).mean()
        chosen = np.random.default_rng([0, run]).permutation(means.index)[:MOST_SYSTEMS]
        rng = np.random.default_rng([0, run])
        gold = truth[system.groupby(system).sample(frac=GOLD_SHARE, random_state=rng).index]
        matches = list(combinations(sorted(chosen), 2))
        columns = ["item", "observer", "value", "system", "prompt"]
        lower, upper = method(ratings[columns], gold, matches)
        true = np.array([means[a] - means[b] for a, b in matches])
        miss = np.abs(true - np.clip(true, lower, upper))
        yield {"coverage": np.mean(miss == 0), "interval": np.mean(upper - lower + 40 * miss)}


KINDS = [  # the sets, their scoring, crowdfield, and its peers
    (PAIRS, score_pairs, our_scores, (win_rate, bradley_terry, noisy_bradley_terry)),
    (CLASSES, score_classes, our_chances, (majority, dawid_skene)),
    (SYSTEMS, score_systems, our_intervals, (prediction_powered,)),
]

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, default=Path("data"), metavar="FOLDER")
    parser.add_argument("--peers", action="store_true")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for names, score, ours, peers in KINDS:
        for name in names:
            truth = read(options.data / name, "truth.csv").set_index("item")["truth"]
            for method in peers if options.peers else [ours]:
                figures = pd.DataFrame(score(options.data / name, truth, method)).mean()
                said = "  ".join(f"{figure} {value:.3g}" for figure, value in figures.items())
                print(f"{name:<18}{method.__name__:<22}{said}", flush=True)
