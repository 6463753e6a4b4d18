"""A trace holds what reading the fit before and after each row would give."""

import math

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.stats
from hypothesis import given, settings
from hypothesis import strategies as st

from livefit import Fleet, Regression
from livefit.core.statistics import student
from tests import streams
from tests.exact import close, exact_fit

MEMORIES = [{}, {"window": 6}, {"window": 300}, {"window": "15s"}, {"window": "400s"}]
MEMORIES += [{"half_life": 8}, {"half_life": "20s"}]
QUICK = ["n", "slope", "intercept", "stderr", "r2"]


@settings(max_examples=40)
@given(streams.awkward(700), st.sampled_from(MEMORIES), st.booleans())
def test_equals_reading_around_each_row(rows, memory, intercept):
    traced, plain = (Regression(**memory, intercept=intercept) for _ in range(2))
    columns = ["n", "coef", "intercept", "stderr", "r2", "predicted", "lower", "upper", "z"]
    cut = len(rows.y) // 3
    parts = [
        traced.trace(*streams.part(rows, chosen), columns=columns, level=0.9)
        for chosen in (slice(cut), slice(cut, None))
    ]
    trace = {name: np.concatenate([part[name] for part in parts]) for name in columns}
    before = plain.fit()
    for i in range(len(rows.y)):
        x, y, weight, _ = row = streams.part(rows, i)
        plain.add(*row)
        fit = plain.fit()
        expected = [math.nan] * 4
        if before.n and fit.skipped == before.skipped:
            value, lower, upper, stderr, _ = (
                c[0] for c in before.predict([x], "prediction", 0.9, weight)
            )
            expected = [value, lower, upper, (y - value) / stderr]
        if (
            before.df_resid == 0 or before.df_resid > 0.1
        ):  # Below that, quantiles are ill-conditioned.
            assert [trace[name][i] for name in columns[5:]] == close(expected, 1e-6, 1e-8)
        stderr = fit.stderr[-1] if len(x) == 1 else fit.stderr
        for name, value in zip(
            columns, [fit.n, fit.coef, fit.intercept, stderr, fit.r2], strict=False
        ):
            assert trace[name][i] == close(value, 1e-7, 1e-8), name
        before = fit
    assert traced.fit().skipped == fit.skipped
    assert traced.fit().coef == close(fit.coef, 1e-7, 1e-8)


@pytest.mark.parametrize("size", [3, 20, 700])
@pytest.mark.parametrize(
    "shape", ["noise", "epoch", "walk", "spike", "flat", "missing", "weights", "tight"]
)
@pytest.mark.slow
def test_the_quick_window_against_exact_arithmetic(shape, size):
    n, random = 40_000, np.random.default_rng(size)
    x, noise, weight = *random.normal(size=(2, n)), np.ones(n)
    if shape == "epoch":
        x = 1.8e9 + np.arange(n) / 8
    y = {"walk": noise.cumsum(), "tight": 3 * x + 1e-5 * noise}.get(shape, 0.5 * (x - x[0]) + noise)
    if shape == "spike":
        x[5000], y[5000] = 3e12, -8e14
    if shape == "flat":
        y[4000:5000] = 0.1
    if shape == "missing":
        y[random.random(n) < 0.05] = math.nan
    if shape == "weights":
        weight[4990:5000] = 7
    regression = Regression(window=size)
    trace = regression.trace(x, y, weight, columns=QUICK)
    for i in [size + 5, 4999, 5000 + size, 5001 + size, *random.integers(7000, n, 12), n - 1]:
        held = np.flatnonzero(~np.isnan(y[: i + 1]))[-size:]
        exact = exact_fit(x[held], y[held], weight[held])
        expected = [len(held), *exact.coef[::-1], exact.stderr[1], exact.r2]
        assert [trace[name][i] for name in QUICK] == close(expected, 1e-8, 1e-15), i
    assert regression.fit().coef == close(exact.coef, 1e-8)
    assert sum(regression.fit().skipped.values()) == np.isnan(y).sum()


@pytest.mark.parametrize("level", [0.5, 0.95, 0.999, 1 - 1e-12])
def test_interpolated_quantiles(level):
    df = np.r_[0, math.nan, np.geomspace(0.5, 1e12, 2000)]
    assert student.quantiles(df, level) == close(scipy.stats.t.isf((1 - level) / 2, df), 1e-12)


def test_the_default_columns_make_a_data_frame():
    trace = Regression().trace([1, 2, 3, 4], [2, 4, 7, 8])
    names = ["n", "slope", "intercept", "stderr", "r2", "predicted", "lower", "upper", "z"]
    assert list(pd.DataFrame(trace)) == pl.DataFrame(trace).columns == names
    assert trace.slope == close([math.nan, 2, 2.5, 2.1])
    assert trace["predicted"] == close([math.nan, math.nan, 6, 28 / 3])


def test_transforms_and_fleet_members():
    x, y = np.random.default_rng(1).uniform(1, 2, size=(2, 30))
    fleet = Fleet(window=10, degree=2, y_transform="log")
    fleet.add("a", x[0], y[0])
    trace = fleet["a"].trace(x[1:], y[1:], columns="coef")
    exact = exact_fit(np.column_stack([x, x * x])[-10:], np.log(y[-10:]))
    assert list(trace) == ["coef_(Intercept)", "coef_x", "coef_x^2"]
    assert trace.coef[-1] == close(exact.coef)
    assert fleet["a"].fit().coef == close(exact.coef)


@pytest.mark.parametrize(
    ("x", "arguments", "message"),
    [
        ([1], {"columns": ["slop"]}, "columns must be one of"),
        ([[1, 2]], {"columns": ["slope"]}, "columns must be one of"),
        ([1], {"level": 95}, "level"),
    ],
)
def test_a_mistake_changes_nothing(x, arguments, message):
    regression = Regression()
    with pytest.raises(ValueError, match=message):
        regression.trace(x, [1], **arguments)
    assert regression.to_bytes() == Regression().to_bytes()
    assert regression.trace([], [])["z"].shape == (0,)


@pytest.mark.parametrize("order", ["newest first", "shuffled"])
def test_a_large_time_window_in_any_order(order):
    at = np.arange(300_000.0)[::-1]
    at = np.random.default_rng(1).permutation(at) if order == "shuffled" else at
    traced, plain, y = Regression(window="3d"), Regression(window="3d"), at % 7 + at / 100
    slope = traced.trace(at, y, at=at, columns="slope").slope[-1]
    plain.extend(at, y, at=at)
    assert (slope, traced.to_bytes() == plain.to_bytes()) == (close(plain.fit().slope), True)
