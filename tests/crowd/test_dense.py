"""The crowd model's two shortcuts, against the slow and obvious calculation."""

import numpy as np
import pytest
from crowd.base import rms, town
from crowd.test_parts import observed
from scipy import special, stats

from crowdfield.arrays import indicator
from crowdfield.gp.network import Network, NetworkField
from crowdfield.gp.rows import Rows
from crowdfield.observers.crowd import components
from crowdfield.observers.crowd.design import Design
from crowdfield.observers.crowd.parameters import Hyperparameters
from crowdfield.observers.crowd.population import mixture
from crowdfield.observers.faults.drift import Drift
from crowdfield.observers.faults.gain import Gain

READINGS = 12


@pytest.mark.parametrize("shared", [0.0, 0.3])
def test_the_closed_form_mixture_equals_dense_gaussians(shared):
    """error = columns @ coefficients + bias + the others' common error + noise."""
    rng, faults = np.random.default_rng(0), (Gain(), Drift())
    columns = np.column_stack([rng.normal(size=READINGS), np.linspace(0, 1, READINGS)])
    design = np.column_stack([columns, np.ones(READINGS)])
    variance = rng.uniform(0.05, 0.2, READINGS)
    error = design @ [0.3, -0.5, 0.8] + rng.normal(0, variance**0.5)
    hyper = Hyperparameters.initial(Design(faults), 1, 0.1)
    ratios, chances = np.array([0.5, 1, 4]), np.array([0.2, 0.7, 0.1])
    both = np.column_stack([design, error])
    regression = mixture._Regression(
        (both.T / variance @ both)[..., None],
        *(np.array([READINGS]), np.array([shared]), np.zeros((3, 1))),
        *(0.1 * ratios[:, None], ratios[:, None], np.log(chances)[:, None], np.ones(1)),
    )
    biases = zip(hyper.bias_weights, *components.biases(hyper.error_sd, hyper.bias_sd), strict=True)
    biases, gaps = list(biases), []
    for shape in components.shapes(hyper.design, hyper.spreads):
        log_weights, means = [], []
        for ratio, chance in zip(ratios, chances, strict=True):
            for share, bias, spread in biases:
                prior_mean = np.r_[shape.mean, bias]
                prior = np.diag(np.r_[shape.sd**2, spread + shared])
                covariance = design @ prior @ design.T + np.diag(ratio * variance)
                density = stats.multivariate_normal(design @ prior_mean, covariance).logpdf(error)
                pull = design.T @ np.linalg.solve(covariance, error - design @ prior_mean)
                log_weights.append(np.log(chance * share) + density)
                means.append([*(prior_mean + prior @ pull), bias + spread * pull[-1]])
        evidence, moments = mixture._given_shape(regression, shape, hyper)
        found = [*moments.coefficients[:, 0], *moments.bias]
        np.testing.assert_allclose(found, special.softmax(log_weights) @ means, atol=1e-6)
        gaps.append(evidence[0] - special.logsumexp(log_weights))
    assert np.ptp(gaps) < 1e-6  # only a constant, the same for every shape, is left out


@pytest.mark.parametrize("kept", [1.0, 0.8])
def test_a_networks_three_layers_are_near_one_dense_process(kept):
    base = town(sensors=25, hours=30)
    base.table["value"] = (base.table["value"] - 20) / 5
    data = observed(base.table.sample(frac=kept, random_state=0))
    size, biases = len(data.y), indicator(data.observer, data.observers)
    rows = Rows(
        data.y, np.ones(size), np.full(size, 0.04), data.observer, biases, np.full(25, 1e-3)
    )
    field = NetworkField.create(
        data.space, Network(data.points, data.site, data.place, data.observer, data.y), False
    )
    for _ in range(2):
        field = field.learn(rows, scale_noise=False).condition().next_field()
    for _ in range(4):
        solution = field.condition(rows)
        field = solution.next_field()

    known, asked = data.points[data.site], data.space.points(base.points(300, 1, 9))
    covariance = field.kernel(known, known) + np.diag(rows.variance)
    covariance += 1e-3 * (biases @ biases.T).toarray()
    cross = field.kernel(asked, known)
    weights = np.linalg.solve(covariance, cross.T).T
    sd = np.sqrt(field.kernel.diagonal(asked) - np.sum(weights * cross, axis=1))
    mean, variance = solution.posterior.predict(asked)
    assert rms((mean - weights @ data.y) / sd) < 0.35
    assert np.median(variance**0.5 / sd) == pytest.approx(1, abs=0.2)
