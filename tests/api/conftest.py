from types import SimpleNamespace

import pytest
from api import crowds

import crowdfield


def _fitted(table, truth, **keywords):
    return SimpleNamespace(table=table, truth=truth, fit=crowdfield.fit(table, **keywords))


@pytest.fixture(scope="session")
def snapshot():
    return _fitted(*crowds.snapshot())


@pytest.fixture(scope="session")
def network():
    return _fitted(*crowds.network(), transform="linear")


@pytest.fixture(scope="session")
def calibrated(network):
    fit = network.fit.update(reference=crowds.monitors(network.truth))
    return SimpleNamespace(table=network.table, truth=network.truth, fit=fit)


@pytest.fixture(scope="session")
def ratings():
    return _fitted(*crowds.ratings(), value="score", features="size")
