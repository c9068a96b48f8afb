"""Whatever the shape of a small crowd, a fit gives finite answers, and can be saved and updated."""

import numpy as np
import pandas as pd
import pytest
from api import crowds

import crowdfield


def any_crowd(seed):
    rng = np.random.default_rng(seed)
    observers, each = rng.choice([1, 2, 3, 7, 30]), rng.choice([1, 2, 5, 20])
    who, turn = np.divmod(np.arange(observers * each), each)
    fixed, roles = rng.random() < 0.7, {"value": "value"}
    x, y = (
        rng.choice([0.0, 1.0, 1.0, 1.0], 2)[:, None]
        * rng.random((2, len(who)))[:, who if fixed else turn + who]
    )
    value = rng.normal(np.sin(5 * x) + np.cos(turn / 3), 0.2) + 30 * (rng.random(len(who)) < 0.05)
    value = [value, np.exp(value.clip(max=6)), np.maximum(value, 0).round(), 1e9 + value][
        rng.integers(4)
    ]
    table = pd.DataFrame({"observer": who, "value": value})
    if rng.random() < 0.7:
        table = table.assign(x=x, y=y)
        if rng.random() < 0.7:
            table["time"] = crowds.at(turn + rng.choice([0, 0.9]) * rng.random(len(who)))
    else:
        table["item"] = (turn + who) % (each + 2)
    extras = {"group": who % 2, "sd": rng.uniform(0.1, 1, len(who)), "features": x + 1}
    extras["conditions"] = np.where(rng.random(len(who)) < 0.2, np.nan, turn + y)
    if "item" in table:
        extras["features"] = np.sqrt(table["item"])
    for role, column in extras.items():
        if rng.random() < 0.3:
            table[role], roles[role] = column, role
    if rng.random() < 0.4:
        trusted = table.sample(min(len(table), rng.choice([1, 4, 40])), random_state=seed)
        roles["reference"] = trusted.assign(value=0.7 * trusted["value"])
    return table, roles


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("seed", range(30))
def test_any_crowd(seed, tmp_path):
    table, roles = any_crowd(seed)
    crowdfield.fit(table, **roles).save(tmp_path / "model.crowdfield")
    loaded = crowdfield.load(tmp_path)
    for fit in (
        loaded,
        loaded.update(table[-1:].assign(observer=99, value=table["value"].median())),
    ):
        found = fit.predict(table)
        assert np.isfinite(found).all(axis=None) and (found["sd"] > 0).all()
        assert fit.observers.notna().all(axis=None) and fit.observers["trust"].between(0, 1).all()
