"""The table's algebra and the windows in time, against dense formulas, on simulated readings."""

import subprocess
import sys

import numpy as np
import pytest
from scipy import sparse

from crowdfield.gp import covariance, layout, numerics
from crowdfield.gp.layout import Table
from crowdfield.gp.parts.table import StepFactors, TableProcess
from crowdfield.gp.solvers import table as solver
from crowdfield.gp.solvers.exact import Exact
from crowdfield.gp.solvers.windows import Windows

STATIONS, STEPS, LENGTH = 12, 40, 3.0
SPACE = covariance.matern(1.5, 0.6, [0, 1]) + covariance.constant(0.1)
KERNEL = SPACE * covariance.matern(0.5, LENGTH, [2])


def simulated(kept, seed=0):
    """Stations, times with a long gap, and tables with gaps, doubted cells and a late station."""
    rng = np.random.default_rng(seed)
    stations = np.column_stack([rng.random((STATIONS, 2)), np.zeros(STATIONS)])
    times = np.arange(STEPS) + 7.0 * (np.arange(STEPS) > 25)
    noise = np.tile(rng.uniform(0.05, 0.2, STATIONS), (STEPS, 1))
    if kept < 1:
        noise[rng.random(noise.shape) < 0.05] = 1e4
        noise[rng.random(noise.shape) > kept] = np.inf
        noise[:24, 0] = np.inf
        noise[:, -1] = noise[-1] = 0.05
    cells = at(stations, times)
    values = rng.multivariate_normal(np.zeros(len(cells)), KERNEL(cells, cells))
    seen = np.isfinite(noise)
    values = values.reshape(noise.shape) + rng.normal(0, np.sqrt(np.where(seen, noise, 0)))
    return stations, times, noise, values * seen


def at(places, times):
    points = np.tile(places, (len(times), 1))
    points[:, 2] = np.repeat(times, len(places))
    return points


@pytest.fixture(autouse=True)
def every_noise_counts(monkeypatch):
    monkeypatch.setattr(numerics, "SLIGHT_NOISE", 0.0)
    monkeypatch.setattr("crowdfield.gp.parts.table.usual_noise", lambda noise: noise.min(axis=0))


@pytest.mark.parametrize("kept", [1.0, 0.8, 0.3])
@pytest.mark.parametrize("overhead", [0, 1e9])  # in pieces of time, and in one
def test_left_out_readings_and_the_gradient_are_those_of_each_step(kept, overhead, monkeypatch):
    monkeypatch.setattr(solver, "_OVERHEAD", overhead)
    stations, _, noise, values = simulated(kept)
    prior = SPACE(stations, stations)
    found = solver.solve_steps(prior, noise, values)
    slope = np.zeros(prior.shape)
    for step in range(STEPS):
        seen = np.flatnonzero(np.isfinite(noise[step]))
        whole = prior + np.diag(noise[step])
        precision = np.linalg.inv(whole[np.ix_(seen, seen)])
        weights = precision @ values[step, seen]
        slope[np.ix_(seen, seen)] += np.outer(weights, weights) - precision
        for own in seen:
            rest = seen[seen != own]
            kriging = np.linalg.solve(whole[np.ix_(rest, rest)], prior[rest, own])
            assert found.mean[step, own] == pytest.approx(kriging @ values[step, rest], abs=1e-6)
            left = prior[own, own] - kriging @ prior[rest, own]
            assert found.variance[step, own] == pytest.approx(left, abs=1e-6)
    np.testing.assert_allclose(found.slope, slope, atol=1e-6)


@pytest.mark.parametrize("kept", [1.0, 0.8, 0.3])
def test_the_posterior_is_that_of_one_dense_process(kept):
    stations, times, noise, values = simulated(kept)
    factors = StepFactors(SPACE(stations, stations), noise)
    weights = solver.table_weights(factors, values, times, LENGTH)
    table = TableProcess(SPACE, stations, 2, times, LENGTH, np.zeros(STATIONS), noise, weights)
    seen = np.isfinite(noise).ravel()
    dense = Exact(at(stations, times)[seen], seen).process(
        KERNEL, noise.ravel()[seen], values.reshape(-1, 1)[seen]
    )
    rng = np.random.default_rng(1)
    points = at(rng.random((5, 3)), np.r_[times, -2.5, 3.4, 29, 50, 500])
    mean, variance = table.predict(points)
    dense_mean, dense_variance = dense.predict(points)
    assert np.abs((mean - dense_mean) / dense_variance**0.5).max() < 0.05
    # Memory in time is taken as in a full table, so with gaps the intervals are approximate.
    ratio = np.sqrt(variance / dense_variance)
    assert ratio.min() > 0.95 and ratio.mean() < (1.01 if kept == 1 else 1.12)

    means = sparse.csr_array(np.tile(np.eye(5), len(points) // 5)[:, : 5 * STEPS] / STEPS)
    of_means = table.covariance(points[: 5 * STEPS], means)
    ratio = np.sqrt(np.diag(of_means) / np.diag(dense.covariance(points[: 5 * STEPS], means)))
    assert ratio.min() > 0.9 and ratio.max() < (1.05 if kept == 1 else 1.6)
    draws = means @ table.residuals(points[: 5 * STEPS], 4000, rng)
    np.testing.assert_allclose(np.cov(draws), of_means, atol=0.1 * of_means.max())


def test_neighbours_are_those_that_a_search_finds():
    rng = np.random.default_rng(0)
    station, step = np.nonzero(rng.random((30, 40)) < 0.9)
    places = rng.random((30, 2))
    table = Table.of(station, step, places, (0, 1), np.arange(40.0))
    observer = station // 2
    found = table.neighbours(observer, 10)
    points = np.column_stack([places[station], step * max(table.least_step, 1 / 3)])
    distance = np.linalg.norm(points[:, None] - points, axis=2)
    distance[observer == observer[:, None]] = np.inf
    nearest = np.take_along_axis(distance, found, 1)
    np.testing.assert_allclose(nearest, np.sort(distance)[:, :10], atol=1e-5)


def test_each_cell_is_in_the_core_of_one_block(monkeypatch):
    monkeypatch.setattr(layout, "MOST_STATIONS", 50)
    monkeypatch.setattr(layout, "_CORE", 30)
    rng = np.random.default_rng(0)
    present = rng.random((200, 100)) < 0.9
    present[:80, 50:] = present[80:140, :50] = False
    station, step = np.nonzero(present)
    table = Table.of(station, step, rng.random((200, 2)), (0, 1), np.arange(100.0))
    cores = np.concatenate([each.cells[:, : each.core].ravel() for each in table.blocks])
    assert np.array_equal(np.sort(cores[cores >= 0]), np.arange(len(step)))
    assert len(table.blocks) > 8 and all(len(each.steps) == 50 for each in table.blocks)


def test_windows_in_time_are_near_the_dense_answer():
    rng = np.random.default_rng(0)
    points = np.column_stack([np.tile(rng.random((3, 2)), (200, 1)), np.arange(600) // 3])
    noise = rng.uniform(0.05, 0.2, 600)
    whole = KERNEL(points, points) + np.diag(noise)
    values = rng.multivariate_normal(np.zeros(600), whole)[:, None]
    site = np.arange(600)
    windows, exact = Windows(points, site, 2, scored=8), Exact(points, site)
    solved = windows.factorise(KERNEL, noise).solve(values)
    np.testing.assert_allclose(solved, np.linalg.solve(whole, values), atol=0.01)
    asked = rng.random((300, 3)) * (1, 1, 220) - (0, 0, 10)
    near, dense = (each.process(KERNEL, noise, values).predict(asked) for each in (windows, exact))
    np.testing.assert_allclose(near, dense, atol=0.01)

    moved = KERNEL.parameters + 1e-6 * np.eye(len(KERNEL.parameters))
    score = windows.score(KERNEL, noise, values)
    steps = [windows.score(KERNEL.with_parameters(each), noise, values).value for each in moved]
    np.testing.assert_allclose((np.array(steps) - score.value) / 1e-6, score.kernel, atol=0.01)


def test_the_demo_needs_no_compiler(tmp_path):
    script = "import sys, crowdfield; crowdfield.Folder('.').demo(); print('numba' in sys.modules)"
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    assert done.stdout.split() == [b"False"], done.stderr
