"""A window equals a batch fit of precisely the rows in it."""

import datetime as dt
import math
import pickle
import time
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import livefit.core.states.window
from livefit import Regression
from tests import feeding, streams
from tests.exact import assert_exact, close, exact_fit

FIGURES = ["n", "coef", "stderr", "sse", "r2", "f", "loglik", "mean_x", "last_at"]


def assert_same(fit, batch, probes):
    assert fit.status == batch.status
    for figure in FIGURES:
        assert getattr(fit, figure) == close(getattr(batch, figure), 1e-8), figure
    assert list(fit.predict(probes).extrapolated) == list(batch.predict(probes).extrapolated)


@given(
    streams.awkward(4000),
    st.sampled_from([1, 3, 50, 700, 3000, "1s", "40s", "900s", "3000s"]),
    st.booleans(),
)
def test_along_the_stream(rows, window, intercept):
    regression, n = Regression(window=window, intercept=intercept), len(rows.y)
    stops = np.unique([*rows.random.integers(1, n, 10), *range(n - 4, n + 1)])
    for start, stop in zip([0, *stops], stops, strict=False):
        regression.extend(*streams.part(rows, slice(start, stop)))
        if rows.random.random() < 0.1:
            regression = pickle.loads(pickle.dumps(regression))
        held = streams.in_window(rows, stop, window)
        if len(held):
            batch = feeding.in_bulk(
                lambda: Regression(intercept=intercept), *streams.part(rows, held)
            )
            assert_same(regression.fit(), batch.fit(), rows.x)


@given(streams.awkward(60), st.sampled_from([8, "20s"]))
def test_against_exact_arithmetic_after_every_row(rows, window):
    regression = Regression(window=window)
    for i in range(len(rows.y)):
        regression.add(*streams.part(rows, i))
        held = streams.in_window(rows, i + 1, window)
        assert regression.fit().n == len(held)
        if len(held) > 4:
            assert_exact(regression.fit(), *streams.part(rows, held)[:3], rel=1e-8)


@pytest.mark.parametrize("size", [5, 1500])
def test_a_spike_leaves_no_trace_and_a_flat_window_is_flat(make, size):
    x, y = np.random.default_rng(1).normal(size=(2, size))
    regression = make(window=size)
    regression.extend([1, 3e90, 2], [1, -8e99, math.inf])
    regression.extend(x, y)
    assert_exact(regression.fit(), x, y, rel=1e-12)
    assert regression.fit().predict(1e3).extrapolated
    regression.extend(x, np.full(size, 0.1))
    assert (regression.fit().status, regression.fit().slope) == ("constant y", 0)
    regression.extend(np.full(size, 0.7), y)
    assert regression.fit().status == "constant x"


@pytest.mark.parametrize("feed", feeding.IN_ORDER)
def test_late_equal_and_future_rows(make, feed):
    at = [100, 110, 100, 100.5, 110, time.time() + 3 * 365 * 86400, math.nan, 105]
    x, y = np.random.default_rng(2).normal(size=(2, len(at)))
    fit = feed(lambda: make(window="10s"), x, y, None, at).fit()
    assert (fit.skipped, fit.last_at) == ({"late": 1, "future": 1, "missing": 1}, 110)
    assert_exact(fit, x[[1, 3, 4, 7]], y[[1, 3, 4, 7]])


def test_max_lead(make):
    regression = make(window="1d", max_lead="2h")
    regression.extend([1, 2], [1, 2], at=time.time() + np.array([7000, 7400]))
    assert regression.fit().skipped == {"future": 1}


@pytest.mark.parametrize(
    "span",
    ["300ms", "0.3s", dt.timedelta(seconds=0.3), np.timedelta64(300, "ms"), pd.Timedelta("300ms")],
)
def test_a_row_exactly_one_span_old_is_out(span):
    regression = Regression(window=span)
    for i, moment in enumerate(pd.date_range("2026-01-01", periods=200, freq="100ms")):
        regression.add(moment, i)
        assert regression.fit().n == min(i + 1, 3)


def test_the_edge_holds_for_times_that_count_from_zero():
    at = np.arange(5000) * np.timedelta64(100, "ms")
    trace = Regression(window="1m").trace(at, at, at=at, columns="n")
    assert list(trace.n) == [min(i + 1, 600) for i in range(5000)]


def test_a_time_window_needs_times(make):
    regression = make(window="1h30m")
    with pytest.raises(ValueError, match="at is needed"):
        regression.extend([1, 2], [1, 2])
    regression.add(1.0, 2.0)
    assert regression.fit().n == 1
    assert "Rows: 1 in a window of 1h30m" in str(regression.fit())


def test_a_silent_sensor_does_not_look_current(make):
    regression = make(window="1m")
    regression.add(1, 2, at=time.time() - 7300)
    fit = regression.fit()
    assert fit.age == pytest.approx(7300, abs=60)
    assert all("2 hours ago" in text for text in (str(fit), repr(fit), fit._repr_html_()))


def test_time_windows_merge_and_count_windows_do_not(make):
    x, y = np.random.default_rng(3).normal(size=(2, 60))
    at = np.random.default_rng(4).permutation(60)
    fit = feeding.split_and_merged(lambda: make(window="20s"), x, y, None, at).fit()
    assert_exact(fit, x[at > 39], y[at > 39])
    with pytest.raises(ValueError, match="in points cannot be merged"):
        make(window=5).merge(make(window=5))
    with pytest.raises(ValueError, match="window is '5s', not '6s'"):
        make(window="5s").merge(make(window="6s"))


def test_a_window_larger_than_a_message_travels_whole(make):
    x, y = np.random.default_rng(5).normal(size=(2, 1000))
    regression, other = make(window="1d"), make(window="1d")
    other.extend(np.tile(x, 300), np.tile(y, 300), at=1.0)
    regression.merge(other)
    assert (regression.fit().n, regression.fit().coef) == (300_000, close(exact_fit(x, y).coef))


def test_options_and_undated_rows_survive_bytes(make):
    x, y = np.random.default_rng(6).uniform(1, 2, size=(2, 20))
    regression = make(window=12, degree=2, y_transform="log", missing=-1)
    regression.extend(x[:14], y[:14], at=np.arange(14))
    regression.extend([-1, *x[14:]], [1, *y[14:]])
    fit = Regression.from_bytes(regression.to_bytes()).fit()
    assert (fit.last_at, fit.skipped) == (13, {"missing": 1})
    assert_exact(fit, np.column_stack([x, x * x])[8:], np.log(y[8:]))


def test_a_full_window_refuses_rows_until_time_makes_room(monkeypatch):
    monkeypatch.setattr(livefit.core.states.window, "most_window_rows", lambda p: 100)
    regression = Regression(window="10s")
    regression.extend(np.arange(150), np.arange(150), at=0)
    assert (regression.fit().n, regression.fit().skipped) == (100, {"window_full": 50})
    assert "50 window full" in str(regression.fit())
    regression.add(1, 1, at=10)
    assert regression.fit().n == 1


def test_a_count_window_must_fit_under_the_cap(make):
    with pytest.raises(ValueError, match="window may be at most 597,014 for 64 predictors"):
        make(window=10**6).add(np.ones(64), 1)


def test_memory_follows_the_rows_held():
    steps = np.arange(2e6)
    Regression(window="1s").extend([1, 2], [1, 2], at=[1, 0.5])
    tracemalloc.start()
    empty, small, shrinking = (
        Regression(window=10**7),
        Regression(window=100),
        Regression(window="1d", history=False),
    )
    empty.add(1, 2)
    small.extend(steps, steps)
    peak = tracemalloc.get_traced_memory()[1]
    shrinking.extend(steps, steps, at=steps / 100)
    shrinking.extend([1], [1], at=1e6)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert peak < 4_000_000
    assert held < 100_000
