import multiprocessing
import os
import threading

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from crowdfield.threads import in_parallel, one_blas_thread


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


@pytest.mark.parametrize("second_limits", [True, False])
def test_fits_that_overlap_leave_the_blas_threads_as_they_were(second_limits):
    with threadpool_limits(2, user_api="blas"):
        before = blas_threads()
        if before != {2}:
            pytest.skip("This BLAS has no threads to set.")
        first, second = one_blas_thread(), one_blas_thread(when=second_limits)
        # Two threads can leave in the order in which they came, as nested blocks cannot.
        first.__enter__()
        second.__enter__()
        assert blas_threads() == {1}
        first.__exit__(None, None, None)
        assert blas_threads() == ({1} if second_limits else before)
        second.__exit__(None, None, None)
        assert blas_threads() == before


def test_results_keep_their_order_when_the_work_is_itself_parallel(monkeypatch):
    monkeypatch.setenv("CROWDFIELD_THREADS", "3")

    def inner(outer):
        return in_parallel(lambda part: (outer.start, part.start), 5, 1)

    assert in_parallel(inner, 20, 1) == [[(i, j) for j in range(5)] for i in range(20)]


@pytest.mark.parametrize("failing", [0, 19])
def test_an_error_in_any_part_reaches_the_caller(monkeypatch, failing):
    monkeypatch.setenv("CROWDFIELD_THREADS", "2")
    with pytest.raises(ZeroDivisionError):
        in_parallel(lambda part: 1 / (part.start - failing), 20, 1)


def threads_that_meet():
    """Each of two parts waits for the other, so one thread alone cannot finish."""
    meeting = threading.Barrier(2, timeout=20)
    return sorted(in_parallel(lambda part: meeting.wait(), 2, 1))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="This system does not fork.")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_process_gets_helpers_of_its_own(monkeypatch):
    monkeypatch.setenv("CROWDFIELD_THREADS", "2")
    assert threads_that_meet() == [0, 1]
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply(threads_that_meet) == [0, 1]
