"""Simulated crowds with a known truth."""

import numpy as np
import pandas as pd

START = pd.Timestamp("2024-03-01", tz="UTC")
KM_PER_DEGREE = 111.195


def field(rng, length=3.0, sd=5.0, hours=np.inf):
    """A random function of x and y in km, and of the hour, with a squared exponential kernel."""
    waves = rng.normal(size=(3, 200)) / [[length], [length], [hours]]
    phase, size = rng.uniform(0, 2 * np.pi, 200), rng.normal(size=200) * sd / 10
    return lambda x, y, hour=0: (
        np.cos(np.stack(np.broadcast_arrays(x, y, hour), -1) @ waves + phase) @ size
    )


def snapshot(seed=0, sensors=40, bias_sd=0.0):
    """One reading from each sensor in a 10 km square, and the truth."""
    rng = np.random.default_rng(seed)
    pattern = field(rng)
    x, y = rng.uniform(0, 10, (2, sensors))
    value = 20 + pattern(x, y) + rng.normal(0, np.hypot(1, bias_sd), sensors)
    table = pd.DataFrame({"sensor": np.arange(sensors), "x": x, "y": y, "value": value})
    return table, lambda x, y: 20 + pattern(x, y)


def network(seed=0, sensors=24, hours=60):
    """Hourly readings, of which sensor 3's are 8 too high, and the truth. Nights are 4 higher."""
    rng = np.random.default_rng(seed)
    pattern, passing = field(rng), field(rng, sd=2.0, hours=3.0)

    def truth(x, y, hour):
        return 30 + 4 * np.cos(hour * np.pi / 12) + pattern(x, y) + passing(x, y, hour)

    sensor, hour = np.divmod(np.arange(sensors * hours), hours)
    x, y = rng.uniform(0, 10, (2, sensors))[:, sensor]
    value = truth(x, y, hour) + rng.normal(size=len(x)) + 8 * (sensor == 3)
    columns = {"sensor": sensor, "x": x, "y": y, "time": at(hour), "value": value}
    return pd.DataFrame(columns), truth


def ratings(seed=0, items=40, raters=8):
    """Each rater skips some items; rater 0 adds 2. An item's truth follows its size."""
    rng = np.random.default_rng(seed)
    size = rng.uniform(0, 3, items)
    truth = 5 + 2 * np.sin(2 * size) + rng.normal(0, 0.3, items)
    item, rater = np.nonzero(rng.random((items, raters)) < 0.7)
    score = truth[item] + 2 * (rater == 0) + rng.normal(0, 0.4, len(item))
    return pd.DataFrame({"item": item, "rater": rater, "size": size[item], "score": score}), truth


def at(hour):
    return START + pd.to_timedelta(hour, unit="h")


def in_degrees(table, lon=0.0, lat=0.0):
    """The table with the middle of its square at this place."""
    east = (table["x"] - 5) / KM_PER_DEGREE / np.cos(np.radians(lat))
    moved = table.assign(lon=lon + east, lat=lat + (table["y"] - 5) / KM_PER_DEGREE)
    return moved.drop(columns=["x", "y"])


def monitors(truth, hours=60):
    """Three exact references that report every 12 hours' mean, on a scale 5 lower."""
    rows = [
        (name, x, y, at(hour), truth(x, y, np.arange(hour, hour + 12)).mean() - 5)
        for name, (x, y) in enumerate([(2, 3), (5, 8), (8, 4)])
        for hour in range(0, hours, 12)
    ]
    return pd.DataFrame(rows, columns=["sensor", "x", "y", "time", "value"])
