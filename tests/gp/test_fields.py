"""Fields are values, and answer as the dense formulas do."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from crowdfield.gp import candidates
from crowdfield.gp.clock import Clock
from crowdfield.gp.field import PlainField
from crowdfield.gp.network import Network, NetworkField
from crowdfield.gp.rows import Rows
from crowdfield.gp.space import Places, Space

STATIONS, STEPS, NOISE = 15, 12, 0.04


@pytest.fixture(params=["plain", "network"])
def case(request):
    """A field, its rows' points, and simulated rows from stations whose records have gaps."""
    rng = np.random.default_rng(0)
    x, y = rng.uniform(0, 10, (2, STATIONS))
    station, step = np.nonzero(rng.random((STATIONS, STEPS)) < 0.8)
    time = pd.Timestamp("2025-01-01", tz="UTC") + pd.to_timedelta(step, "h")
    table = pd.DataFrame({"x": x[station], "y": y[station], "time": time})
    clock = Clock.fitted(table["time"], station, None, "UTC")
    space = Space(Places.fitted(x, y, False), (), np.zeros(0), np.zeros(0), clock, None)
    points = space.points(table)
    site = np.arange(len(table))
    truth = np.sin(table["x"].to_numpy() / 3 + step / 8) + np.cos(step / 3)
    ones = np.ones(len(table))
    rows = Rows(rng.normal(truth, NOISE**0.5), ones, NOISE * ones, station)
    if request.param == "plain":
        moving = candidates.moving(space, candidates.lasting(space, False))
        return PlainField.create(points, site, moving), points, rows
    network = Network(points, site, station, station, rows.y)
    return NetworkField.create(space, network, False), points, rows


def test_neither_learning_nor_a_query_changes_a_field(case):
    field, _, rows = case
    kernel = field.kernel
    solution = field.condition(rows)
    before = solution.leave_out()
    solution.next_field()
    assert field.learn(rows, choose_form=True).field.kernel != kernel
    assert field.kernel == kernel
    for again in (solution.leave_out(), field.condition(rows).leave_out()):
        np.testing.assert_array_equal(again.mean, before.mean)
        np.testing.assert_array_equal(again.variance, before.variance)


def test_learning_finds_the_scale_of_the_noise(case):
    field, _, rows = case
    assert field.learn(rows.scaled(10)).noise_scale == pytest.approx(0.1, rel=0.5)
    assert field.learn(rows.scaled(10), scale_noise=False).noise_scale == 1


def test_the_evidence_and_the_posterior_at_the_sites_match_the_dense_formulas(case):
    field, points, rows = case
    plain = isinstance(field, PlainField)
    learned = field.learn(rows, scale_noise=False)
    prior = learned.field.kernel(points, points)
    covariance = prior + np.diag(rows.variance)
    dense = prior @ np.linalg.solve(covariance, rows.y)
    error = learned.condition().posterior.predict(points)[0] - dense
    assert np.sqrt(np.mean(error**2)) < (1e-6 if plain else NOISE**0.5 / 4)  # layers are not exact
    if plain:  # only the papers' models ask for these, and they pool time
        expected = stats.multivariate_normal(cov=covariance).logpdf(rows.y)
        assert learned.field.evidence(rows).value == pytest.approx(expected, abs=1e-4)
        sites = learned.condition().at_sites()
        np.testing.assert_allclose(sites.mean[sites.site], dense, atol=1e-6)
        np.testing.assert_allclose(sites.prior_variance[sites.site], np.diag(prior))
