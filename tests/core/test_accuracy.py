"""Digits on awkward data, against exact arithmetic."""

import functools
import math

import numpy as np
import pytest

from livefit import Regression
from tests import feeding
from tests.exact import assert_exact, close, digits, exact_fit

N = 20_000
EPOCH = 1_798_761_600.0

every_way = pytest.mark.parametrize("feed", feeding.WAYS)


@functools.cache
def hard_case(name):
    noise, steps = np.random.default_rng(7).normal(size=N), np.arange(N, dtype=float)
    x, y = {
        "epoch seconds": (EPOCH + steps, 20 + 1e-4 * steps + noise),
        "epoch nanoseconds": ((EPOCH + steps) * 1e9, 20 + 1e-4 * steps + noise),
        "little noise": (steps, 5 + 3 * steps + 1e-4 * noise),
        "two clocks": (EPOCH + steps, EPOCH + 0.25 + steps * (1 + 2e-6) + 1e-5 * noise),
    }[name]
    return x, y, exact_fit(x, y)


@every_way
@pytest.mark.parametrize(
    ("name", "wanted"),
    [
        ("epoch seconds", 13.7),
        ("epoch nanoseconds", 13.7),
        ("little noise", 7.8),
        ("two clocks", 7),
    ],
)
@pytest.mark.slow
def test_digits_of_the_standard_error(feed, name, wanted):
    x, y, exact = hard_case(name)
    assert digits(feed(Regression, x, y).fit().stderr[1], exact.stderr[1]) >= wanted


@every_way
def test_first_two_x_differ_by_rounding(feed):
    x, y = [0.3, 0.1 + 0.2, 1, 2, 3, 4], [1.0, 2.5, 3.1, 4.9, 7.2, 8.8]
    assert_exact(feed(Regression, x, y).fit(), x, y, rel=1e-13)


@every_way
@pytest.mark.parametrize("n", [6, 200])
def test_a_weightless_first_spike_does_not_anchor_the_means(feed, n):
    random = np.random.default_rng(1)
    x, y = np.r_[3e15, random.normal(size=n)], np.r_[-8e15, random.normal(size=n)]
    weight = np.r_[1e-60, np.ones(n)]
    assert_exact(feed(Regression, x, y, weight).fit(), x, y, weight, rel=1e-12)


@every_way
@pytest.mark.parametrize("run", [3, 1500])
def test_stretches_of_constant_x_keep_their_spread_in_y(feed, run):
    x = np.repeat([0.7, 0.1, 2.3], run)
    y = x + np.random.default_rng(2).normal(size=len(x))
    assert_exact(feed(Regression, x, y).fit(), x, y, rel=1e-12)


@every_way
def test_a_vanishing_spread_of_x_counts_as_none(feed):
    x, y = np.r_[np.arange(100) * 1e-160, 1, 2], np.random.default_rng(3).normal(size=102)
    assert feed(Regression, x[:100], y[:100]).fit().status == "constant x"
    assert_exact(feed(Regression, x, y).fit(), x, y, rel=1e-12)


@every_way
@pytest.mark.parametrize("scale", [1e-100, 1e99])
def test_extreme_scales(feed, scale):
    x, y = np.random.default_rng(4).normal(size=(2, 300))
    assert_exact(feed(Regression, x * scale, (x + y) * scale).fit(), x * scale, (x + y) * scale)


@pytest.mark.parametrize(
    "shape", ["curve", "step", "spike in x", "spike in y", "flat then steep", "steep then flat"]
)
def test_the_one_pass_line_survives_a_poor_guess(shape):
    x, noise = np.arange(4096.0), 1e-3 * np.random.default_rng(5).normal(size=4096)
    y = noise + {
        "curve": 100 * np.sin(x / 3000),
        "step": 1e6 * (x > 1500),
        "spike in y": 1e12 * (x == 512),
        "flat then steep": 1e4 * np.maximum(x - 2048, 0),
        "steep then flat": 1e4 * np.minimum(x - 2048, 0),
    }.get(shape, x)
    if shape == "spike in x":
        x[512] = 1e12
    assert_exact(feeding.in_bulk(Regression, x, y).fit(), x, y, rel=1e-11)


def test_a_batch_large_enough_for_threads():
    # Repeating the rows leaves the exact line and multiplies SSE.
    x, y = np.random.default_rng(6).normal(size=(2, 999))
    exact, repeats = exact_fit(x, y), 3000
    regression = Regression()
    at = np.arange(1000.0 * repeats)
    regression.extend(np.tile(np.r_[math.nan, x], repeats), np.tile(np.r_[0, y], repeats), at=at)
    fit = regression.fit()
    assert (fit.n, fit.skipped, fit.last_at) == (999 * repeats, {"missing": repeats}, at[-1])
    assert [*fit.coef, fit.sse] == close([*exact.coef, exact.sse * repeats], 1e-12)


@pytest.mark.parametrize("weight", [1e-300, 1e-5, 1.0, 7.0, 1e100])
def test_the_likelihood_does_not_depend_on_the_scale_of_the_weights(weight):
    x, y, w = np.random.default_rng(8).uniform(0.5, 1, size=(3, 3000))
    sse = exact_fit(x, y, w).sse
    loglik = (math.fsum(np.log(w)) - 3000 * (math.log(2 * math.pi * sse / 3000) + 1)) / 2
    assert feeding.in_bulk(Regression, x * 1e20, y * 1e20, w * weight).fit().loglik == close(
        loglik - 3000 * math.log(1e20)
    )
