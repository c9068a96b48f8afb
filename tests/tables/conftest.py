import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def base():
    """Simulated: 40 sensors near 48 N, 11 E for 72 hours, reading about 20."""
    rng = np.random.default_rng(0)
    sensor, hour = np.divmod(np.arange(40 * 72), 72)
    lon, lat = (rng.uniform(0, 0.1, (2, 40)) + np.array([[11], [48]])).round(4)
    return pd.DataFrame(
        {
            "sensor_id": [f"s{number:02}" for number in sensor],
            "time": pd.Timestamp("2024-03-11", tz="UTC") + pd.to_timedelta(hour, unit="h"),
            "lon": lon[sensor],
            "lat": lat[sensor],
            "value": (rng.normal(20, 2, 40)[sensor] + rng.normal(0, 4, len(hour))).round(1),
        }
    )


@pytest.fixture
def save(tmp_path):
    """Write text or bytes to a file, and give its path."""

    def save(content, name="readings.csv"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save
