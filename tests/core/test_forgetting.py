"""A half-life is weighted least squares with the decay weights, and its intervals are honest."""

import functools
import math
import pickle

import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st

from examples.interval_coverage import with_half_life
from livefit import Regression
from tests import feeding, streams
from tests.exact import close, exact_fit


def sandwich(x, y, weight, decay, intercept):
    """The standard errors, degrees of freedom, F and sigma, from the matrices themselves."""
    design = np.column_stack([np.ones(len(y)), x]) if intercept else x
    a = np.linalg.inv((design.T * weight * decay) @ design)
    b = (design.T * weight * decay**2) @ design
    exact = exact_fit(x, y, weight * decay, intercept)
    mse = exact.sse / (decay.sum() - np.trace(a @ b))
    covariance, slopes = mse * a @ b @ a, exact.coef[intercept:]
    f = slopes @ np.linalg.solve(covariance[intercept:, intercept:], slopes) / len(slopes)
    return exact, covariance, decay.sum() ** 2 / (decay**2).sum() - design.shape[1], f, mse


@given(streams.awkward(80), st.sampled_from([2.5, 30, "6s", "200s"]), st.booleans())
def test_along_the_stream(rows, half_life, intercept):
    regression, n = Regression(half_life=half_life, intercept=intercept), len(rows.y)
    stops = np.unique([*rows.random.integers(1, n, 4), n])
    for start, stop in zip([0, *stops], stops, strict=False):
        regression.extend(*streams.part(rows, slice(start, stop)))
        regression = pickle.loads(pickle.dumps(regression))
        fit = regression.fit()
        if fit.df_resid < 0.5:
            continue
        usable, decay = streams.decays(rows, stop, half_life)
        x, y, weight, _ = streams.part(rows, usable)
        exact, covariance, df, f, mse = sandwich(x, y, weight, decay, intercept)
        assert [*fit.coef, fit.sse, fit.r2] == close([*exact.coef, exact.sse, exact.r2], 1e-8)
        assert fit.stderr == close(np.sqrt(covariance.diagonal()), 1e-8)
        assert [fit.n, fit.df_resid, fit.f, fit.mse] == close([len(usable), df, f, mse], 1e-8)
        point = np.r_[[1] * intercept, x[0]]
        margin = scipy.stats.t.ppf(0.975, df) * math.sqrt(point @ covariance @ point + mse)
        got = fit.predict(x[:1], "prediction")
        assert got.upper - got.value == close([margin], 1e-7)
        assert np.isnan([fit.loglik, fit.aic, fit.bic]).all()


@pytest.mark.parametrize("x_is_time", [False, True])
@pytest.mark.parametrize("half_life", [10, 200])
@pytest.mark.slow
def test_intervals_cover_94_to_96_percent(half_life, x_is_time):
    held = with_half_life(half_life, x_is_time, runs=30_000 if half_life == 10 else 8000)
    assert list(held) == pytest.approx([0.95] * 3, abs=0.01)


@pytest.mark.parametrize("stuck_at", [0.0, 0.7])
def test_an_input_stuck_for_a_million_points(make, stuck_at):
    x, y = np.random.default_rng(1).normal(size=(2, 40))
    regression = make(half_life=10)
    regression.extend(x, y)
    regression.extend(np.full(10**6, stuck_at), np.full(10**6, 3.0))
    assert regression.fit().status == "constant x"
    regression.extend(x, y)
    decay = 0.5 ** (np.arange(41)[::-1] / 10)
    decay[0] /= 1 - 0.5**0.1  # The stuck rows, all in one.
    fit = Regression.from_bytes(regression.to_bytes()).fit()
    assert (fit.status, fit.coef) == ("ok", close(exact_fit([stuck_at, *x], [3, *y], decay).coef))


def test_no_false_certainty_while_x_is_stuck():
    random, regression = np.random.default_rng(5), Regression(half_life=10)
    regression.extend(*random.normal(size=(2, 100)))
    least = regression.fit().stderr[1] / 4
    trace = regression.trace(np.zeros(12_000), random.normal(size=12_000), columns=["stderr"])
    assert not (trace.stderr < least).any()


def test_a_stuck_y_ends_with_no_slope():
    random, regression = np.random.default_rng(6), Regression(half_life=200)
    regression.extend(*random.normal(size=(2, 100)))
    regression.extend(random.normal(size=10**6), np.full(10**6, 20.1))
    fit = regression.fit()
    assert (fit.status, fit.slope, fit.p[1]) == ("constant y", 0, close(math.nan))


def test_silence_for_a_year(make):
    x, y = np.random.default_rng(2).normal(size=(2, 40))
    at = 1.7e9 + np.arange(40)
    regression = make(half_life="1m")
    regression.extend(x * 1e9, y * 1e9, at=at - 365 * 86400)
    regression.add(x[0], y[0], at=at[0])
    assert np.isnan([regression.fit().slope, regression.fit().mse]).all()
    regression.add(x[1], y[1], at=at[1])
    assert regression.fit().status == "too few points"
    regression.extend(x[2:], y[2:], at=at[2:])
    regression.add(5, 5, at=at[0] - 365 * 86400)
    exact, covariance, *_ = sandwich(x, y, np.ones(40), 0.5 ** ((at[-1] - at) / 60), True)
    fit = regression.fit()
    assert [*fit.coef, *fit.stderr] == close([*exact.coef, *np.sqrt(covariance.diagonal())])


def test_a_forgotten_first_spike_leaves_no_rounding(make):
    x, y = np.random.default_rng(3).normal(size=(2, 400))
    fit = feeding.in_bulk(lambda: make(half_life=2), [3e15, *x], [-8e15, *y]).fit()
    assert fit.coef == close(exact_fit(x, y, 0.5 ** (np.arange(400)[::-1] / 2)).coef, 1e-12)


@pytest.mark.parametrize("feed", feeding.WAYS)
def test_order_and_merging_do_not_matter_to_a_half_life_in_time(make, feed):
    x, y, weight, at = np.random.default_rng(4).uniform(1, 100, size=(4, 50))
    fit = feed(functools.partial(make, half_life="30s"), x, y, weight, at).fit()
    exact, covariance, df, _, _ = sandwich(x, y, weight, 0.5 ** ((at.max() - at) / 30), True)
    assert [*fit.coef, *fit.stderr, fit.df_resid] == close(
        [*exact.coef, *np.sqrt(covariance.diagonal()), df]
    )
    assert f"Rows: 50, worth {df + 2:.4g} at a half-life of 30s" in str(fit)
    assert fit.anova()[0].p == close(fit.p[1])


def test_a_row_from_the_future_does_not_fade_the_rest(make):
    regression = make(half_life="1h")
    regression.extend([1, 2, 3], [2, 4, 9], at=[0, 0, 1e11])
    assert (regression.fit().slope, regression.fit().skipped) == (close(2), {"future": 1})


def test_what_has_no_meaning_is_refused(make):
    with pytest.raises(ValueError, match="in points cannot be merged"):
        make(half_life=5).merge(make(half_life=5))
    with pytest.raises(ValueError, match="at is needed"):
        make(half_life="5m").extend([1], [1])
