import os

# Tests already run on every core, so threads of their own would only fight.
for name in ("OPENBLAS_NUM_THREADS", "CROWDFIELD_THREADS"):
    os.environ.setdefault(name, "1")

from types import SimpleNamespace  # noqa: E402

import pytest  # noqa: E402
from api import crowds  # noqa: E402
from browsing import CHROMIUM, PATIENCE, QUIET  # noqa: E402
from playwright.sync_api import expect, sync_playwright  # noqa: E402
from sources import simulated_town  # noqa: E402

import crowdfield  # noqa: E402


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
    return _fitted(*crowds.ratings(), value="score", features="size", shared_error=0)


@pytest.fixture(scope="module")
def browser():
    if not CHROMIUM:
        pytest.skip("no Chromium on PATH")
    expect.set_options(timeout=PATIENCE / 9)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET)


@pytest.fixture
def town(monkeypatch):
    yield from simulated_town.served(monkeypatch)
