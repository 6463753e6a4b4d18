"""Robust and anytime inference, and leaving a point out."""

import math
import pickle
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
import scipy.stats

from examples import interval_coverage as coverage
from livefit import Regression
from tests import feeding, reference
from tests.exact import assert_exact, close, exact_fit


def noisy(n, p=1):
    random = np.random.default_rng(n)
    x = random.normal(size=(n, p))
    return x, x.sum(axis=1) + coverage.autoregressive(random, n), random.uniform(0.5, 2, n)


def jackknife(x, y, weight, edges, intercept=True):
    """The coefficients and their covariance, by refitting without each block."""
    design = (np.column_stack([np.ones(len(y)), x]) if intercept else x) * np.sqrt(weight)[:, None]
    y = y * np.sqrt(weight)
    coef, blocks = np.linalg.lstsq(design, y)[0], np.split(np.arange(len(y)), edges)
    changes = np.array(
        [np.linalg.lstsq(np.delete(design, b, 0), np.delete(y, b))[0] - coef for b in blocks]
    )
    return coef, changes.T @ changes * (1 - 1 / len(blocks))


@pytest.mark.parametrize("feed", feeding.IN_ORDER)
@pytest.mark.parametrize(
    ("n", "p", "intercept", "edges"),
    [
        (12, 1, True, range(1, 12)),
        (256, 1, False, range(16, 256, 16)),
        (257, 3, True, range(32, 256, 32)),  # The stub of one row joins the block before it.
        (310, 2, True, range(32, 310, 32)),
    ],
)
@pytest.mark.slow
def test_robust_is_the_block_jackknife(make, feed, n, p, intercept, edges):
    x, y, weight = noisy(n, p)
    spoiled = [
        np.insert(c, [0, 5, 5, n], bad, axis=0) for c, bad in ((x, 1), (y, math.nan), (weight, 1))
    ]
    fit = feed(lambda: make(intercept=intercept), *spoiled).fit("robust")
    coef, covariance = jackknife(x, y, weight, edges, intercept)
    df, stderr = len(edges), np.sqrt(covariance.diagonal())
    assert (fit.df, fit.df_resid, fit.inference) == (df, n - len(coef), "robust")
    assert [*fit.coef, *fit.stderr] == close([*coef, *stderr])
    assert fit.p == close(2 * scipy.stats.t.sf(abs(coef / stderr), df))
    assert fit.confint()[:, 1] == close(coef + scipy.stats.t.ppf(0.975, df) * stderr)
    point = np.r_[[1] * intercept, x[0]]
    for interval, noise in (("confidence", 0), ("prediction", fit.mse)):
        margin = scipy.stats.t.ppf(0.975, df) * math.sqrt(point @ covariance @ point + noise)
        assert fit.predict(x[:1], interval).upper == close([point @ coef + margin])
    slopes = coef[intercept:]
    f = (
        slopes
        @ np.linalg.solve(covariance[intercept:, intercept:], slopes)
        * (df + 1 - p)
        / (p * df)
    )
    assert [fit.f, fit.f_p] == close([f, scipy.stats.f.sf(f, p, df + 1 - p)])
    assert f"each of {df + 1} blocks" in str(fit)


@pytest.mark.parametrize("missing", [0, 0.01])
def test_threads_cut_the_same_blocks_and_draw_the_same_sample(missing):
    x, y, _ = noisy(2_500_000)
    y[np.random.default_rng(1).random(len(y)) < missing] = math.nan
    whole, pieces = Regression(), Regression()
    whole.extend(x[:777], y[:777])
    whole.extend(x[777:], y[777:])
    for start in range(0, len(y), 99_999):
        pieces.extend(x[start : start + 99_999], y[start : start + 99_999])
    assert whole.fit("robust").stderr == close(pieces.fit("robust").stderr)
    assert list(whole.diagnostics().rows) == list(pieces.diagnostics().rows)
    assert whole.diagnostics().lag1 == close(pieces.diagnostics().lag1)


def test_more_predictors_than_blocks(make):
    x, y, _ = noisy(5000, 12)
    fit = feeding.in_bulk(make, x, y).fit("robust")
    assert fit.stderr == close(
        np.sqrt(jackknife(x, y, np.ones(5000), range(512, 5000, 512))[1].diagonal())
    )
    assert [fit.f, fit.f_p] == close([math.nan, 12 * fit.p[1:].min()])
    with pytest.raises(ValueError, match="more blocks"):
        fit.predict(x[0], "band")


def test_a_window_is_robust_on_its_own_rows(make):
    x, y, weight = noisy(1000)
    fit = feeding.in_bulk(lambda: make(window=256), x, y, weight).fit("robust")
    covariance = jackknife(x[-256:], y[-256:], weight[-256:], range(16, 256, 16))[1]
    assert fit.stderr == close(np.sqrt(covariance.diagonal()))


@pytest.mark.parametrize("backwards", [False, True])
def test_shards_that_follow_each_other_stay_robust_with_no_history(make, backwards):
    make = partial(make, history=False)
    x, y, weight = noisy(256)
    halves = [slice(128), slice(128, None)][:: -1 if backwards else 1]
    ours, theirs = (feeding.in_bulk(make, x[h], y[h], weight[h], np.arange(256)[h]) for h in halves)
    ours.merge(theirs)
    restored = Regression.from_bytes(ours.to_bytes())
    covariance = jackknife(x, y, weight, range(16, 256, 16))[1]
    assert restored.fit("robust").stderr == close(np.sqrt(covariance.diagonal()))


def test_a_few_earlier_rows_are_merged_in_before_the_later():
    (x, y, weight), make = noisy(12), partial(Regression, history=False)
    ours, theirs = (
        feeding.in_bulk(make, x[h], y[h], weight[h], np.arange(12)[h])
        for h in (slice(4, 12), slice(4))
    )
    ours.merge(theirs)
    assert ours.fit("robust").stderr == close(
        np.sqrt(jackknife(x, y, weight, range(1, 12))[1].diagonal())
    )


@pytest.mark.parametrize("dated", [True, False])
def test_other_shards_are_refused(make, dated):
    make = partial(make, history=not dated)
    x, y, _ = noisy(200)
    ours, theirs = (
        feeding.in_bulk(make, x[i::2], y[i::2], None, np.arange(i, 200, 2) if dated else None)
        for i in (0, 1)
    )
    ours.merge(theirs)
    ours.add(1, 2)
    with pytest.raises(ValueError, match="no times or kept no history"):
        Regression.from_bytes(ours.to_bytes()).fit("robust")
    ours.reset()
    ours.extend(x, y)
    assert ours.fit("robust").status == "ok"


@pytest.mark.parametrize(
    ("options", "inference", "message"),
    [
        ({"half_life": 10}, "robust", "use a window"),
        ({"robust": False}, "robust", "robust=True"),
        ({"window": 10}, "anytime", "use 'robust'"),
        ({"half_life": "1h"}, "anytime", "use 'classical'"),
    ],
)
def test_no_guarantee_means_a_refusal(make, options, inference, message):
    with pytest.raises(ValueError, match=message):
        make(**options).fit(inference)


@pytest.mark.parametrize("inference", ["robust", "anytime"])
def test_figures_that_do_not_exist(make, inference):
    regression = make()
    for n in range(3):
        fit = regression.fit(inference)
        assert (fit.status, np.isnan([*fit.p, *fit.confint()[1], fit.f_p]).all()) == (
            "too few points",
            True,
        )
        assert "too few points" in str(fit)
        regression.add(n, 0.1)
    regression.extend(range(20), [0.1] * 20)
    assert (regression.fit(inference).status, regression.fit(inference).slope) == ("constant y", 0)


def test_x_that_varies_in_one_block_has_no_robust_error(make):
    fit = feeding.in_bulk(make, [0] * 63 + [1], noisy(64)[1]).fit("robust")
    assert (fit.status, np.isnan(fit.stderr).all()) == ("x varies in one block only", True)


@pytest.mark.parametrize("name", coverage.SCENARIOS)
@pytest.mark.slow
def test_robust_intervals_cover(name):
    held, widths = coverage.read_once(coverage.SCENARIOS[name], 5000, 1500, ("classical", "robust"))
    assert held[1] >= 0.91
    assert widths[1] <= 1.35 if "independent" in name else held[0] < 0.7


@pytest.mark.parametrize("x_is_time", [False, True])
def test_anytime_intervals_survive_constant_reading(x_is_time):
    classical, anytime = coverage.read_always(x_is_time, 10_000, 300)
    assert classical > 0.4
    assert anytime <= 0.05
    random = np.random.default_rng(1)
    x = np.arange(10_000) if x_is_time else random.normal(size=10_000)
    regression = feeding.in_bulk(Regression, x, random.normal(size=10_000))
    assert np.ptp(regression.fit("anytime").confint()[1]) <= 2.3 * np.ptp(
        regression.fit().confint()[1]
    )


def test_the_anytime_interval_is_the_narrowest_over_the_scales(make):
    x, y, weight = noisy(60, 2)
    fit, exact = feeding.in_bulk(make, x, y, weight).fit("anytime"), exact_fit(x, y, weight)
    nu, error = 57, exact.stderr[2]
    margins = []
    for power in range(-40, 61, 2):
        r = 10.0**power / (10.0**power + exact.sse / nu / error**2)
        q = (r * (0.1 / 51) ** 2) ** (1 / (nu + 1))
        margins.append(error * math.sqrt(nu * (1 - q) / (q - r)) if q > r else math.inf)
    lower, upper = fit.confint(0.9)[2]
    assert [lower, upper] == close(exact.coef[2] + np.array([-1, 1]) * min(margins))
    assert [fit.test(lower, side, 2).p for side in ("two-sided", "greater", "less")] == close(
        [0.1, 0.1, 1]
    )
    assert fit.predict([0, 0]).upper == close(fit.confint()[0, 1])
    assert fit.f_p == close(min(1, 2 * fit.p[1:].min()))
    assert pickle.loads(pickle.dumps(fit)).inference == "anytime"
    with pytest.raises(ValueError, match="no band"):
        fit.predict([0, 0], "band")


def test_an_anytime_prediction_interval_is_the_classical_one(make):
    regression = feeding.in_bulk(make, *noisy(30))
    assert regression.fit("anytime").predict(1, "prediction") == close(
        regression.fit().predict(1, "prediction")
    )


@pytest.mark.parametrize("inference", ["robust", "anytime"])
def test_fleets_and_watchers(make_fleet, inference):
    x, y, _ = noisy(300)
    fleet, single = make_fleet(robust=True), feeding.in_bulk(Regression, x, y).fit(inference)
    fleet.extend(["a"] * 300, x, y)
    fleet.add("b", 1, 2)
    table = fleet.table(inference)
    assert [*table.stderr, *table.p] == close([single.stderr[1], math.nan, single.p[1], math.nan])
    assert fleet["a"].fit(inference).p == close(single.p)
    if hasattr(fleet["a"], "watch"):
        assert next(fleet["a"].watch(0, inference)).p == close(single.p)
    with pytest.raises(ValueError, match="robust=True"):
        make_fleet().table("robust")


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("p", [1, 3])
def test_without_a_point(make, p, intercept):
    x, y, weight = noisy(25, p)
    regression = feeding.in_bulk(lambda: make(intercept=intercept), x, y, weight)
    for i in (0, 11, 24):
        rest = (np.delete(column, i, axis=0) for column in (x, y, weight))
        assert_exact(regression.without(x[i], y[i], weight[i]), *rest, intercept)
    assert_exact(regression.fit(), x, y, weight, intercept)


def test_without_an_outlier_or_down_to_an_exact_fit(make):
    _, x, y, _ = reference.load(reference.REFERENCE / "anscombe3.json")
    assert_exact(
        feeding.in_bulk(make, x, y).without(x[2], y[2]), np.delete(x, 2), np.delete(y, 2), rel=1e-7
    )
    assert feeding.in_bulk(make, [1, 2, 4], [1, 3, 4]).without(4, 4).slope == close(2)
    assert feeding.in_bulk(make, range(9), np.arange(9) / 10).without(4, 0.4).slope == close(0.1)


@pytest.mark.parametrize(
    ("options", "extra", "point", "message"),
    [
        ({}, (3, 1e12), (3, 1e12), "no correct digits"),
        ({}, (1e12, 3), (1e12, 3), "no correct digits"),
        ({}, (3, 3), (3, 1000), "not in the fit"),
        ({}, (3, 3), (1000, 1000), "not in the fit"),
        ({}, (3, 3), (3, math.nan), "would be skipped"),
        ({"window": 50}, (3, 3), (3, 3), "no window or half_life"),
    ],
)
def test_without_refuses(make, options, extra, point, message):
    regression = feeding.in_bulk(lambda: make(**options), *noisy(25)[:2])
    regression.add(*extra)
    with pytest.raises(ValueError, match=message):
        regression.without(*point)


@pytest.mark.parametrize(
    ("sample", "weight", "point", "message"),
    [
        (1000, None, (5, 2.5), "no row has its x and y"),
        (1000, None, (5.5, 2), "no row has its x and y"),
        (1000, 1 + np.arange(30) % 3, (5, 2), "with that weight"),
        (10, None, (30, 3), "outside the range"),
        (0, None, (-1, 3), "outside the range"),
        (0, None, (5, 2, 0.5), "with that weight"),
        (0, 2, (5, 2), "with that weight"),
    ],
)
def test_without_refuses_a_point_that_was_never_added(make, sample, weight, point, message):
    x, regression = np.arange(30), make(sample=sample)
    regression.extend(x, x * 6 % 7, weight)
    with pytest.raises(ValueError, match=message):
        regression.without(*point)


@pytest.mark.parametrize("options", [{}, {"sample": 0}, {"outliers": "skip"}, {"restart_after": 4}])
def test_without_takes_a_point_that_differs_by_rounding(make, options):
    x, y, regression = np.arange(30) * 0.1, np.arange(30) * 6 % 7, make(**options)
    regression.extend(x, y, 0.1)
    for i in (0, 3, 29):  # 3 * 0.1 is not 0.3.
        rest = np.delete(x, i), np.delete(y, i), np.full(29, 0.1)
        assert_exact(regression.without(i / 10, y[i], 0.1), *rest)


def test_the_example_prints_its_tables():
    printed = subprocess.check_output([sys.executable, coverage.__file__, "3"], text=True)
    assert printed.count("%") == 4 * 4 * 3 + 2 * 2 + 4 * 3
