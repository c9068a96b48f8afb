"""Writes the files that every later version must open. Never run it again after a release.

cd tests && python -m api.make_format_1
"""

from pathlib import Path

import numpy as np
from api import crowds

import crowdfield

FOLDER = Path(__file__).with_name("format_1")


def fits():
    table, truth = crowds.network(sensors=8, hours=24)
    table["humidity"] = np.random.default_rng(0).uniform(40, 95, len(table))
    reference = crowds.monitors(truth, 24)
    yield "network", crowdfield.fit(table, reference=reference, conditions="humidity"), table
    table = crowds.ratings(items=15, raters=4)[0]
    yield "ratings", crowdfield.fit(table, features="size", model="nlob"), table


if __name__ == "__main__":
    for name, fit, table in fits():
        fit.save(FOLDER / f"{name}.crowdfield")
        points = table.iloc[::17].drop(columns=fit.outputs[0])
        points.join(fit.predict(points)).to_csv(FOLDER / f"{name}.csv", index=False)
