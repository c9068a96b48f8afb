"""How many readings `Fit.suggest` saves against random choice, on simulated crowds.

    python benchmarks/suggest.py [RUNS]

Both strategies start from the same readings and add batches, refitting after each. The saving is
the share of the added readings that `suggest` does not need to reach the root mean squared error
at which random choice ends. Errors are pooled over the runs.
"""

import sys

import numpy as np
import pandas as pd

import crowdfield

BATCHES = 6


def places(seed: int, guided: bool) -> list[float]:
    """30 sensors, most in one corner of a 10 km square; 8 more in each batch."""
    rng = np.random.default_rng(seed)
    lattice = np.mgrid[0.25:10:0.5, 0.25:10:0.5].reshape(2, -1).T
    covariance = crowdfield.kernels.matern(2.5, 2.5)(lattice, lattice) + 1e-9 * np.eye(400)
    truth = 20 + 5 * np.linalg.cholesky(covariance) @ rng.normal(size=400)
    sites = pd.DataFrame(lattice, columns=["x", "y"])
    popularity = np.exp(-np.hypot(*lattice.T) / 4)
    chosen = rng.choice(400, 30, replace=False, p=popularity / popularity.sum())
    readings = sites.assign(sensor=sites.index, value=truth + rng.normal(0, 1, 400))
    errors = []
    for _ in range(BATCHES + 1):
        fit = crowdfield.fit(readings.loc[chosen], transform="linear")
        errors.append(np.mean((fit.predict(sites)["mean"] - truth) ** 2))
        free = sites.drop(chosen)
        added = fit.suggest(8, candidates=free) if guided else free.sample(8, random_state=rng)
        chosen = np.r_[chosen, added.index]
    return errors


def ratings(seed: int, guided: bool) -> list[float]:
    """150 items with one to six ratings by 20 raters of unequal care; 75 more in each batch."""
    rng = np.random.default_rng(seed)
    truth, bias, noise = rng.normal(0, 1, 150), rng.normal(0, 0.3, 20), rng.lognormal(-0.3, 0.5, 20)
    scores = truth[:, None] + bias + noise * rng.normal(size=(150, 20))
    rated = rng.random((150, 20)).argsort(axis=1) < rng.integers(1, 7, (150, 1))
    errors = []
    for _ in range(BATCHES + 1):
        item, rater = np.nonzero(rated)
        fit = crowdfield.fit(pd.DataFrame({"item": item, "rater": rater, "score": scores[rated]}))
        errors.append(np.mean((fit.items["mean"] - truth) ** 2))
        if guided:
            added = fit.suggest(75)
            rated[added["item"], added["observer"]] = True
        else:
            rated.flat[rng.choice(np.flatnonzero(~rated), 75, replace=False)] = True
    return errors


if __name__ == "__main__":
    runs = int(sys.argv[1]) if len(sys.argv) > 1 else 10
    for study in (places, ratings):
        guided, random = (
            np.sqrt(np.mean([study(seed, way) for seed in range(runs)], axis=0))
            for way in (True, False)
        )
        needed = np.interp(-random[-1], -np.minimum.accumulate(guided), range(BATCHES + 1))
        print(f"{study.__name__} (simulated, {runs} runs): saves {1 - needed / BATCHES:.0%}")
        print(f"  RMSE by batch, suggested: {guided.round(3)}")
        print(f"  RMSE by batch, at random: {random.round(3)}")
