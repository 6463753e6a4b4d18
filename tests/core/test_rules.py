"""Bad readings, callers' mistakes and figures that do not exist: in process and over the wire."""

import datetime as dt
import math
import sys

import numpy as np
import pytest

from tests import feeding
from tests.exact import assert_exact, close

X, Y = [1.0, 2.0, 4.0, 7.0, 8.0], [1.5, 2.25, 4.75, 6.5, 9.0]
nan, inf = math.nan, math.inf


@pytest.mark.parametrize("repeats", [1, 30])
@pytest.mark.parametrize(
    ("options", "row", "reason"),
    [
        ({}, (nan, 1, 1), "missing"),
        ({}, (1, None, 1), "missing"),
        ({}, (1, 1, nan), "missing"),
        ({}, (-inf, 1, 1), "infinite"),
        ({}, (1, 1, inf), "infinite"),
        ({}, (1, sys.float_info.max, 1), "absurd"),
        ({}, (-1.1e100, 1, 1), "absurd"),
        ({}, (10**400, 1, 1), "absurd"),
        ({}, (1, 1, 1e101), "absurd"),
        ({}, (1, 1, 0), "zero_weight"),
        ({"missing": -200}, (1, -200, 1), "missing"),
        ({"missing": [-200, 999], "x_range": (0, 10)}, (999, 1, 1), "missing"),
        ({"missing": -9.99}, (1, np.float32(-9.99), 1), "missing"),
        ({"x_range": (1, 8)}, (8.5, 1, 1), "out_of_range"),
        ({"y_range": (0, None)}, (1, -1, 1), "out_of_range"),
    ],
)
def test_a_bad_reading_is_skipped_and_counted(make, options, row, reason, repeats):
    good = X * repeats, Y * repeats, [1] * 5 * repeats
    x, y, weight = ([*column[:2], bad, *column[2:]] for column, bad in zip(good, row, strict=True))
    for feed in (feeding.in_bulk, feeding.point_by_point):
        fit = feed(lambda: make(**options), x, y, None if row[2] == 1 else weight).fit()
        assert fit.skipped == {reason: 1}
        assert f"1 skipped (1 {reason.replace('_', ' ')})" in str(fit)
        assert_exact(fit, *good)


@pytest.mark.parametrize(
    ("options", "x", "y", "reason"),
    [
        ({"x_transform": "log"}, 0, 1, "outside_domain"),
        ({"y_transform": "log10"}, 1, -1, "outside_domain"),
        ({"x_transform": "sqrt"}, -1, 1, "outside_domain"),
        ({"y_transform": "reciprocal"}, 1, 0, "outside_domain"),
        ({"x_transform": "square"}, 1e60, 1, "absurd"),
        ({"degree": 5}, 1e90, 1, "absurd"),
    ],
)
def test_a_row_that_cannot_be_transformed_is_skipped(make, options, x, y, reason):
    fit = feeding.in_bulk(lambda: make(**options), [*X, x], [*Y, y]).fit()
    assert (fit.n, fit.skipped) == (5, {reason: 1})


def test_skipped_rows_add_up_in_a_merge_and_go_with_a_reset(make):
    regression, other = make(), make()
    regression.add(nan, 1)
    other.extend([nan, 1], [1, inf])
    regression.merge(other)
    assert regression.fit().skipped == {"missing": 2, "infinite": 1}
    regression.reset()
    assert regression.fit().skipped == {}


@pytest.mark.parametrize(
    ("method", "arguments", "error", "message"),
    [
        ("extend", ([1, 2], [1]), ValueError, "x and y must have the same length, got 2 and 1"),
        ("extend", ([1, 2], [1, 2], [1]), ValueError, "x and weight"),
        ("extend", ([1, 2], [1, 2], None, [1]), ValueError, "x and at"),
        ("extend", ([[1, 2]], [1]), ValueError, "x must have 1 predictor in a row, got 2"),
        ("extend", ([[1, 2], [3]], [1, 2]), ValueError, "rows of x"),
        ("extend", (np.ones((1, 1, 1)), [1]), ValueError, "x must have the shape"),
        ("extend", ([1], [[1, 2]]), ValueError, "y must be one column"),
        ("extend", ([1, "2"], [1, 2]), TypeError, "x must be a number .* got text '2'"),
        ("extend", ([1, 2], np.array(["1", "2"])), TypeError, "y must be a number"),
        ("extend", ([1j], [1]), TypeError, "x must be a number"),
        ("extend", ("12", [1, 2]), TypeError, "x must be a number"),
        ("extend", (iter([1]), [1]), TypeError, "x must be a list"),
        ("extend", (1, 2), TypeError, r"use add\(\)"),
        ("extend", ([1, 2, 3], [1, 2, 3], [1, nan, -1]), ValueError, "weight must not be negative"),
        ("add", ("1.5", 2.0), TypeError, "x must be a number"),
        ("add", (1.5, "2"), TypeError, "y must be a number"),
        ("add", (1.5, [2]), TypeError, "y must be a number"),
        ("add", ([1, 2], 2), ValueError, "x must have 1 predictor"),
        ("add", ([], 2), ValueError, "x must have 1 predictor"),
        ("add", (1, 2, -1), ValueError, "weight must not be negative"),
        ("add", (1, 2, 1, "noon"), TypeError, "at must be a number"),
        ("merge", (7,), TypeError, "other must be a Regression"),
        ("fit", ("bayesian",), ValueError, "inference must be one of"),
    ],
)
def test_a_mistake_raises_at_the_call_and_changes_nothing(make, method, arguments, error, message):
    regression = feeding.point_by_point(make, X, Y)
    with pytest.raises(error, match=message):
        getattr(regression, method)(*arguments)
    assert_exact(regression.fit(), X, Y)
    assert regression.fit().skipped == {}


def test_one_number_is_refused_where_there_are_two_predictors(make):
    regression = make()
    regression.add(1.0, 2.0)
    regression.reset()
    regression.add([1.0, 2.0], 3.0)
    regression.fit()
    with pytest.raises(ValueError, match="x must have 2 predictors in a row, got 1"):
        regression.add(1.0, 2.0)


def test_a_refused_first_batch_fixes_nothing(make):
    regression = make()
    with pytest.raises(ValueError, match="1 to 64 predictors"):
        regression.extend(np.ones((3, 65)), np.ones(3))
    regression.extend([], [])
    regression.add([1, 2], 3)
    assert regression.fit().x_names == ("x1", "x2")


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"degre": 2}, TypeError, "'degre' is not an option"),
        ({"degree": 6}, ValueError, "degree must be"),
        ({"degree": 1.5}, ValueError, "degree must be"),
        ({"intercept": "no"}, TypeError, "intercept must be"),
        ({"x_transform": "ln"}, ValueError, "x_transform must be one of log,"),
        ({"y_transform": ["log"]}, ValueError, "y_transform must be"),
        ({"x_range": (2, 1)}, ValueError, "x_range must be"),
        ({"y_range": 5}, ValueError, "y_range must be"),
        ({"y_range": (nan, 1)}, ValueError, "y_range must be"),
        ({"missing": "NA"}, TypeError, "missing must be a number"),
        ({"window": 0}, ValueError, "window must be a whole number"),
        ({"window": 2.5}, ValueError, "window must be a whole number"),
        ({"window": 10**7 + 1}, ValueError, "up to 10,000,000"),
        ({"window": "100"}, ValueError, "window must be a time such as"),
        ({"window": "3 months"}, ValueError, "window must be a time such as"),
        ({"window": "0s"}, ValueError, "window must be at least"),
        ({"window": True}, ValueError, "window must be"),
        ({"half_life": -1}, ValueError, "half_life must be"),
        ({"half_life": dt.timedelta(seconds=-1)}, ValueError, "half_life must be"),
        ({"max_lead": "1m"}, ValueError, "max_lead needs"),
        ({"sample": -1}, ValueError, "sample must be"),
        ({"robust": 1}, TypeError, "robust must be"),
        ({"max_lead": "soon"}, ValueError, "max_lead must be"),
        ({"window": 5, "half_life": 5}, ValueError, "choose one"),
        ({"x_offset": inf}, ValueError, "x_offset must be"),
        ({"x_names": ["a", "a"]}, ValueError, "x_names must not repeat"),
        ({"x_names": ["a", "b"], "degree": 2}, ValueError, "disagree on the number of predictors"),
    ],
)
def test_a_bad_option_is_named(make, options, error, message):
    with pytest.raises(error, match=message):
        make(**options)


def test_a_polynomial_in_time_needs_an_offset(make):
    with pytest.raises(ValueError, match="needs x_offset"):
        make(degree=3).add(dt.datetime(2027, 1, 1), 1)


@pytest.mark.parametrize(
    ("options", "x", "message"),
    [({"y_transform": "log"}, 1, "y_transform is None, not 'log'"), ({}, [1, 2], "1 predictor")],
)
def test_unlike_regressions_do_not_merge(make, options, x, message):
    regression, other = feeding.in_bulk(make, X, Y), make(**options)
    other.add(x, 1)
    with pytest.raises(ValueError, match=message):
        regression.merge(other)
    assert_exact(regression.fit(), X, Y)


def assert_no_fit(fit, status):
    assert fit.status == status
    assert f"Status: {status}" in str(fit)
    x = np.ones(len(fit.x_names))
    figures = [fit.sse, fit.mse, fit.r2, fit.adj_r2, fit.f, fit.f_p, fit.aic, fit.bic]
    arrays = [
        fit.coef,
        fit.stderr,
        fit.p,
        fit.confint(),
        fit.predict([x])[:4],
        fit.residuals([x], [1]),
    ]
    assert all(np.isnan(each).all() for each in figures + arrays)


@pytest.mark.parametrize("n", [0, 1])
def test_too_few_points_for_a_line(make, n):
    fit = feeding.in_bulk(make, X[:n], Y[:n]).fit()
    assert_no_fit(fit, "too few points")
    assert (fit.n, fit.df_resid) == (n, 0)
    assert [fit.mean_y, fit.sd_y, fit.r] == close([Y[0] if n else nan, nan, nan])


def test_as_many_points_as_coefficients_give_no_standard_error(make):
    line = feeding.in_bulk(make, [0.1, 0.7], [0.3, 1.5]).fit()
    plane = feeding.in_bulk(make, [[0.1, 0], [0.7, 0], [0.1, 0.3]], [0.3, 1.5, 0.6]).fit()
    for fit, coef in [(line, [0.1, 2]), (plane, [0.1, 2, 1])]:
        assert (fit.status, fit.sse, fit.r2) == ("too few points", 0, 1)
        assert fit.coef == close(coef)
        assert np.isnan([*fit.stderr, *fit.p, fit.mse, fit.adj_r2, fit.f, fit.loglik]).all()
    assert line.predict(0.4)[:3] == close((0.9, nan, nan))


def assert_no_slope(fit, mean):
    """As in R, the intercept is then the mean."""
    assert (fit.status, fit.intercept, fit.r2) == ("constant x", close(mean), 0)
    assert "Status: constant x" in str(fit)
    assert np.isnan(
        [fit.slope, fit.stderr[-1], fit.p[-1], fit.f, fit.f_p, *fit.predict(1e3)[:4]]
    ).all()


@pytest.mark.parametrize("feed", feeding.WAYS)
@pytest.mark.parametrize("n", [3, 7, 130])
@pytest.mark.parametrize("constant", [0.1, 0.7, 0.0, -1e15 / 3])
@pytest.mark.slow
def test_constants(make, feed, n, constant):
    varied, flat = np.random.default_rng(n).uniform(1, 2, n), np.full(n, constant)
    for weight in (None, varied[::-1]):
        fit = feed(make, flat, varied, weight).fit()
        assert_no_slope(fit, np.average(varied, weights=weight))
        assert fit.predict(constant).value == close(fit.intercept)
        fit = feed(make, varied, flat, weight).fit()
        assert (fit.status, fit.slope, fit.intercept, fit.sse) == ("constant y", 0, constant, 0)
        assert np.isnan([fit.r2, fit.r, fit.f, fit.p[1]]).all()


def test_x_that_differs_only_by_rounding_is_constant(make):
    assert_no_slope(feeding.in_bulk(make, [0.3, 0.1 + 0.2, 0.3], Y[:3]).fit(), np.mean(Y[:3]))


def test_through_the_origin_only_zero_x_is_constant(make):
    origin = {"intercept": False}
    assert_exact(feeding.in_bulk(lambda: make(**origin), [2] * 5, Y).fit(), [2] * 5, Y, **origin)
    assert_no_slope(feeding.in_bulk(lambda: make(**origin), [0] * 5, Y).fit(), 0)


@pytest.mark.parametrize("feed", feeding.WAYS)
@pytest.mark.parametrize(
    ("third", "status"),
    [
        (lambda a, b: a * 1.8 + 32, "collinear predictors: a, c"),
        (lambda a, b: b + 1.8e9, "collinear predictors: b, c"),
        (lambda a, b: a / 3 - b / 7, "collinear predictors: a, b, c"),
        (lambda a, b: a * 0 + 0.7, "constant x: c"),
    ],
)
def test_collinear_predictors_are_named(make, feed, third, status):
    a, b, y = np.random.default_rng(1).normal(20, 5, size=(3, 40))
    x = np.column_stack([a, b, third(a, b)])
    fit = feed(lambda: make(x_names=["a", "b", "c"]), x, y).fit()
    expected = np.linalg.lstsq(np.column_stack([np.ones(40), a, b]), y)[0]
    assert (fit.status, fit.df_resid) == (status, 37)
    assert fit.coef == close([*expected, nan], 1e-6)
    assert fit.predict(x).value == close(expected[0] + x[:, :2] @ expected[1:], 1e-6)
    assert np.isnan(feed(make, x[:, ::-1], y).fit().coef).sum() == 1
