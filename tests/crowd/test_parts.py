"""Each kind of fault, and the other small parts of the crowd model, on their own."""

import numpy as np
import pandas as pd
import pytest
from crowd.base import town
from scipy import stats

from crowdfield import priors
from crowdfield.arrays import Runs
from crowdfield.gp.tiling import Tiling
from crowdfield.gp.transforms import Transform
from crowdfield.inference.observations import observe
from crowdfield.inference.pipeline import lay_out
from crowdfield.inference.result import Settings
from crowdfield.inference.workspace import InMemory
from crowdfield.models import Crowd
from crowdfield.observers.faults import outliers, shift
from crowdfield.observers.faults.curve import Curve
from crowdfield.observers.faults.drift import Drift
from crowdfield.observers.faults.fault import Comparison
from crowdfield.observers.faults.gain import Gain
from crowdfield.observers.faults.stuck import stuck_rows
from crowdfield.tables import prepare


def observed(table):
    (readings,) = prepare(table.drop(columns="hour"))
    return observe(readings.used, lay_out(InMemory(readings), Settings(Crowd())), Transform())


@pytest.mark.parametrize("fault", [Gain(), Curve()])
def test_slopes_are_the_derivatives_of_the_columns(fault):
    truth = np.linspace(-4, 4, 17)
    numeric = (fault.at(truth + 1e-6) - fault.at(truth - 1e-6)) / 2e-6
    np.testing.assert_allclose(fault.slopes(truth), numeric, atol=1e-6)


def test_drift_runs_over_each_observers_own_record():
    base = town(sensors=2, hours=11)
    data = observed(base.table[~base.rows(1, 0, 5)])
    (column,) = Drift().columns(Comparison(data, data.y))
    np.testing.assert_allclose(column, np.r_[np.linspace(0, 1, 11), np.linspace(0, 1, 5)])


def test_the_best_run_is_the_one_that_brute_force_finds():
    rng = np.random.default_rng(0)
    runs = Runs(rng.integers(1, 15, 50))
    gain = rng.normal(size=runs.counts.sum())
    for first, count, found in zip(
        runs.first, runs.counts, shift._best_run(runs, gain).T, strict=True
    ):
        ends = range(first, first + count + 1)
        best = max((gain[a:b].sum(), a, b) for a in ends for b in ends if a < b)
        np.testing.assert_allclose(found, best)


def test_a_shift_is_found_but_noise_and_a_spike_are_not():
    data = observed(town(sensors=3, hours=80).table)
    error = np.random.default_rng(0).normal(size=240)
    error[20:45] += 6
    error[100] += 50
    columns = shift.Shift().columns(Comparison(data, data.y, error, np.ones(240), np.zeros(3)))
    assert np.flatnonzero(columns.any(axis=0)).tolist() == list(range(20, 45))


def test_a_repeated_value_is_stuck_only_if_the_truth_moves():
    base = town(sensors=2, hours=30)
    base.table.loc[base.rows([0, 1], 10), "value"] = 5.0
    expected = np.r_[np.arange(30.0), np.full(30, 5.0)]
    stuck = stuck_rows(observed(base.table), expected, np.ones(60), None)
    assert np.flatnonzero(stuck).tolist() == list(range(10, 30))


def test_the_share_of_wild_readings_is_learned():
    rng = np.random.default_rng(0)
    scores = rng.normal(0, np.where(rng.random(20_000) < 0.05, 45, 1))
    counts = outliers.histogram(outliers.binned(scores**2, None), np.ones(20_000))
    shares = outliers.learned(priors.READING_SHARES, counts)
    assert shares[-2] == pytest.approx(0.05, abs=0.01)
    bins = outliers.binned(np.array([1.0, 900.0]), None)
    ordinary, spike = outliers.weights(shares, bins, np.zeros(2)).belief
    assert ordinary > 0.9 and spike < 0.01


@pytest.mark.parametrize("real", [False, True])
def test_extremes_that_keep_to_rough_weather_are_believed_and_spikes_are_not(real):
    rng = np.random.default_rng(0)
    scale = rng.choice([1 / 16, 1, 16], 20_000)
    far = rng.random(20_000) < 0.05
    variance = np.where(far, 60 * scale if real else scale + 59, scale)
    bins = outliers.binned(rng.normal(size=20_000) ** 2 * variance / scale, scale)
    shares = priors.READING_SHARES
    for _ in range(5):
        shares = outliers.learned(shares, outliers.histogram(bins, np.ones(20_000)))
    bin_of_seven_sds = outliers.binned(np.array([49.0]), np.ones(1))
    (belief,) = outliers.weights(shares, bin_of_seven_sds, np.zeros(1)).belief
    assert belief > 0.8 if real else belief < 0.2


def test_tiles_count_each_reading_once_and_evenly():
    data = observed(town(sensors=50, hours=400).table)
    tiling = Tiling.over(data.points[::7], data.space, 1 / 7, 6)
    owned = np.array([tiling.owns(tile, data.points) for tile in range(len(tiling))])
    assert (owned.sum(axis=0) == 1).all() and np.ptp(owned.mean(axis=1)) < 0.03
    for tile, rows, _ in tiling.depths(data.points):
        assert owned[tile, rows].sum() == owned[tile].sum() < len(rows)


@pytest.mark.parametrize("kind", ["sqrt", "log"])
def test_means_are_transformed_back_correctly(kind):
    transform = Transform(kind, centre=3.0, spread=0.5, lower=0.0)
    (mean,), (sd,) = transform.moments(np.array([0.4]), np.array([0.8]))
    exact = (
        stats.lognorm(0.4, scale=np.exp(3.2)) if kind == "log" else stats.ncx2(1, 64, scale=0.16)
    )
    assert (mean, sd) == pytest.approx((exact.mean(), exact.std()), 1e-4)


def test_results_do_not_depend_on_threads_or_pieces(monkeypatch):
    base = town(hours=30)
    base.table["value"] += 9 * base.rows(3, 12)
    found = []
    for threads, rows in (("1", 10**6), ("3", 300)):
        monkeypatch.setenv("CROWDFIELD_THREADS", threads)
        monkeypatch.setattr("crowdfield.observers.crowd.local.residuals._PIECE_ROWS", rows)
        found.append(base.fit().predict(base.points(50)))
    pd.testing.assert_frame_equal(*found, rtol=1e-5)
