"""A large simulated survey on a local Dask cluster, under a limit on each worker's memory.

    python benchmarks/cluster.py FOLDER [--rows 10000000] [--limit 1.2GiB] [--compare]

Walkers take 200 readings each; a tenth are biased and a tenth noisy. `--compare` also fits the
readings on one machine. FOLDER needs about 700 bytes for each reading while the fit runs.
"""

import argparse
import resource
import time
from pathlib import Path

import numpy as np
import pandas as pd
from distributed import Client, LocalCluster

import crowdfield

WALK, WALKERS_IN_A_FILE, WAVES = 200, 2500, 100


def truth(points: np.ndarray) -> np.ndarray:
    """A Matérn 5/2 field of unit length and variance, as a sum of waves."""
    rng = np.random.default_rng(0)
    waves = rng.normal(size=(2, WAVES)) / np.sqrt(rng.chisquare(5, WAVES) / 5)
    phase = rng.uniform(0, 2 * np.pi, WAVES)
    parts = np.array_split(points, 1 + len(points) // 20_000)
    return (
        np.concatenate([np.cos(p @ waves + phase).sum(axis=1) for p in parts]) * (2 / WAVES) ** 0.5
    )


def write_part(path: Path, number: int, side: float) -> pd.Series:
    """Returns each walker's true verdict."""
    rng, count = np.random.default_rng([1, number]), WALKERS_IN_A_FILE
    heading = rng.uniform(0, 7, (count, 1)) + np.cumsum(rng.normal(0, 0.2, (count, WALK)), axis=1)
    steps = 0.3 * np.stack([np.cos(heading), np.sin(heading)], axis=-1)
    points = ((rng.uniform(0, side, (count, 1, 2)) + np.cumsum(steps, axis=1)) % side).reshape(
        -1, 2
    )
    kind = rng.choice(["ok", "biased", "noisy"], count, p=[0.8, 0.1, 0.1])
    bias = rng.normal(0, 0.1, count) + (kind == "biased") * rng.choice([-2, 2], count)
    sd = np.where(kind == "noisy", 2.5, rng.uniform(0.2, 0.4, count))
    ids = number * count + np.arange(count)
    value = rng.normal(truth(points) + bias.repeat(WALK), sd.repeat(WALK))
    columns = {"observer": ids.repeat(WALK), "x": points[:, 0], "y": points[:, 1], "value": value}
    pd.DataFrame(columns).to_parquet(path)
    return pd.Series(kind, ids.astype(str))


def peak_gib() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20  # as Linux counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--limit", default="1.2GiB")
    parser.add_argument("--compare", action="store_true")
    options = parser.parse_args()
    files, side = options.rows // (WALK * WALKERS_IN_A_FILE), options.rows**0.5 / 15
    (source := options.folder / "readings").mkdir(parents=True)
    points = np.random.default_rng(2).uniform(0, side, (20_000, 2))
    asked, true = pd.DataFrame(points, columns=["x", "y"]), truth(points)

    def scored(name: str, fit: crowdfield.Fit, start: float) -> pd.DataFrame:
        took, found = time.perf_counter() - start, fit.predict(asked)
        print(
            f"{name}: {took:.0f} s, RMSE {np.sqrt(np.mean((found['mean'] - true) ** 2)):.4f}, "
            f"coverage {np.mean((found['lower'] < true) & (true < found['upper'])):.3f}, "
            f"verdicts right {np.mean(fit.observers['verdict'] == kinds[fit.observers.index]):.2%}"
        )
        return found

    local = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with LocalCluster(memory_limit=options.limit, **local) as cluster, Client(cluster) as client:
        parts = [
            client.submit(write_part, source / f"{k:04}.parquet", k, side) for k in range(files)
        ]
        kinds, start = pd.concat(client.gather(parts)), time.perf_counter()
        fit = crowdfield.fit(source, client=client, folder=options.folder / "result", progress=True)
        tiled = scored(fit.summary["chosen"]["solver"], fit, start)
        workers = max(client.run(peak_gib).values())
    print(f"Peak memory: {workers:.2f} GiB in a worker, {peak_gib():.2f} GiB in this process")
    if options.compare:
        start = time.perf_counter()
        whole = scored("one machine", crowdfield.fit(source), start)
        apart = np.sqrt(np.mean(((tiled["mean"] - whole["mean"]) / whole["sd"]) ** 2))
        print(f"The means differ by {apart:.2f} sd; peak memory {peak_gib():.2f} GiB")


if __name__ == "__main__":
    main()
