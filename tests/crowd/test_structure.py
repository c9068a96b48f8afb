"""What the pipeline and the crowd model promise to the code that builds on them."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from crowd.base import town

from crowdfield.inference.pipeline import infer
from crowdfield.inference.result import WARM_START_VERSION, Settings
from crowdfield.models import LOB, Crowd, Trust
from crowdfield.observers.crowd import em, tile
from crowdfield.observers.evidence import FaultEvidence
from crowdfield.tables import prepare


@pytest.fixture(scope="module")
def readings():
    base = town(sensors=20, hours=24)
    base.table["value"] += 9 * base.rows(3, 12)
    base.table.loc[base.rows(4, 8), "value"] = 19.4
    return prepare(base.table.drop(columns="hour"))[0]


def freeze(*holders):
    for holder in holders:
        for value in vars(holder).values():
            for array in value if isinstance(value, tuple) else [value]:
                if isinstance(array, np.ndarray):
                    array.flags.writeable = False


def test_no_step_writes_into_what_it_is_given(readings, monkeypatch):
    """Every state, parameter and statistic is made read-only, and the answer stays the same."""
    expected = infer(readings, None, Settings(Crowd())).observers
    assert {"shifted", "stuck"} < set(expected["verdict"])

    def frozen_input(method):
        def guarded(tiles, step, arguments):
            parameters = arguments[0][0]
            freeze(tiles.tile.state, tiles.tile.state.loo, parameters.observers, parameters.hyper)
            return method(tiles, step, arguments)

        return guarded

    for name in ("update", "query", "conclude"):
        monkeypatch.setattr(tile.OneTile, name, frozen_input(getattr(tile.OneTile, name)))
    step = em.global_step
    monkeypatch.setattr(em, "global_step", lambda sums, *more: freeze(sums) or step(sums, *more))
    pd.testing.assert_frame_equal(infer(readings, None, Settings(Crowd())).observers, expected)


def leaves(value):
    if isinstance(value, dict | list | tuple):
        for each in value.values() if isinstance(value, dict) else value:
            yield from leaves(each)
    else:
        yield value


@pytest.mark.parametrize("model", [Crowd(), Trust(), LOB()], ids=lambda model: model.name)
def test_the_warm_start_is_plain_data(readings, model):
    memory = infer(readings, None, Settings(model)).memory
    assert memory["version"] == WARM_START_VERSION
    plain = int | float | str | np.ndarray | pd.Index | pd.Series | pd.DataFrame
    assert [leaf for leaf in leaves(memory) if not isinstance(leaf, plain)] == []


def test_an_update_fits_afresh_without_a_warm_start_of_this_version(readings):
    settings = Settings(Crowd())
    first = infer(readings, None, settings)
    rough = replace(first.kernel, terms=tuple(replace(t, variance=1.0) for t in first.kernel.terms))
    kept = infer(readings, None, settings, previous=replace(first, kernel=rough)).kernel
    assert {term.variance for term in kept.terms} == {1.0}
    for memory in ({}, first.memory | {"version": WARM_START_VERSION + 1}):
        again = infer(
            readings, None, settings, previous=replace(first, kernel=rough, memory=memory)
        )
        pd.testing.assert_frame_equal(again.observers, first.observers)


def test_the_verdict_is_a_gross_fault_or_else_the_largest():
    sizes = {"biased": np.array([0, 0, 2.0, 1, 9, 0]), "noisy": np.array([0, 0, 1.0, 2, 0, 0])}
    gross = {"stuck": np.arange(6) == 5, "inverted": np.arange(6) >= 4}
    evidence = FaultEvidence(sizes, gross, checked=np.arange(6) != 1)
    assert list(evidence.main) == ["ok", "unchecked", "biased", "noisy", "inverted", "stuck"]
    assert list(evidence.of(np.array([3, 0])).main) == ["noisy", "ok"]
