"""How the time of a job grows with its size, and what references add to a map. Data are simulated.

python benchmarks/growth.py
"""

import numpy as np
import pandas as pd
from everyday import network, timed

import crowdfield


def monitored(monitors: int) -> dict[str, pd.DataFrame]:
    """Every tenth station of a network, from the third on, is sound and may be a monitor."""
    table = network(500, 240)
    candidates = table["sensor"] % 10 == 2
    chosen = candidates & (table["sensor"] < 10 * monitors)
    return {"crowd": table[~candidates & (table["sensor"] < 100)], "reference": table[chosen]}


def ratings(items: int) -> pd.DataFrame:
    """Five of a hundred biased raters score each item."""
    rng = np.random.default_rng(0)
    item = np.repeat(np.arange(items), 5)
    rater = (rng.integers(0, 100, items)[item] + 7 * np.arange(len(item))) % 100
    score = rng.normal(size=items)[item] + rng.normal(0, 0.5, 100)[rater]
    return pd.DataFrame({"item": item, "rater": rater, "score": rng.normal(score, 0.5)})


def fit_time(crowd: pd.DataFrame, reference: pd.DataFrame | None = None) -> float:
    return timed(lambda: crowdfield.fit(crowd, reference=reference))[1]


def tenfold() -> None:
    jobs = {
        "sensors": (100, lambda count: fit_time(network(count, 240))),
        "steps": (240, lambda count: fit_time(network(100, count))),
        "monitors": (5, lambda count: fit_time(**monitored(count))),
        "items": (10_000, lambda count: fit_time(ratings(count))),
    }
    for name, (count, job) in jobs.items():
        job(count)  # imports and compiles
        small, large = job(count), job(10 * count)
        print(f"{count:,} {name}: {small:.1f} s, and {large / small:.1f} times that for ten times")


def calibrated_map() -> None:
    crowd, reference = monitored(5).values()
    fits = crowdfield.fit(crowd), crowdfield.fit(crowd, reference=reference)
    fits[0].map()  # imports
    plain, calibrated = (timed(fit.map)[1] for fit in fits)
    print(f"A map: {plain:.1f} s, and {calibrated / plain:.1f} times that with references")


if __name__ == "__main__":
    tenfold()
    calibrated_map()
