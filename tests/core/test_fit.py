"""What a fit offers beyond the figures that R's answers cover."""

import copy
import datetime as dt
import math
import pickle
import statistics

import numpy as np
import pandas as pd
import pytest

from livefit import Regression
from tests.exact import assert_exact, close, exact_fit
from tests.reference import REFERENCE

TREES = pd.read_csv(REFERENCE / "trees.csv")
FUNCTIONS = {
    "log": (np.log, np.exp),
    "log10": (np.log10, lambda v: 10**v),
    "sqrt": (np.sqrt, np.square),
    "cbrt": (np.cbrt, lambda v: v**3),
    "square": (np.square, np.sqrt),
    "reciprocal": (np.reciprocal, np.reciprocal),
}


def fit_of(x, y, **options):
    regression = Regression(**options)
    regression.extend(x, y)
    return regression.fit()


@pytest.fixture
def line():
    return fit_of(TREES.Girth, TREES.Volume)


@pytest.fixture
def plane():
    return fit_of(TREES[["Girth", "Height"]], TREES.Volume)


@pytest.mark.parametrize("intercept", [True, False])
def test_descriptive_figures(intercept):
    x, y = list(TREES.Girth), list(TREES.Volume)
    fit = fit_of(x, y, intercept=intercept)
    assert [fit.mean_x, fit.mean_y] == close([statistics.mean(x), statistics.mean(y)])
    assert [fit.sd_x, fit.sd_y] == close([statistics.stdev(x), statistics.stdev(y)])
    products = [30 * statistics.covariance(a, b) for a, b in [(x, x), (x, y), (y, y)]]
    assert [fit.sxx, fit.sxy, fit.syy] == close(products)
    assert fit.r == close(statistics.correlation(x, y))


@pytest.mark.parametrize("intercept", [True, False])
def test_anova_is_sequential(intercept):
    x, y = TREES[["Girth", "Height"]], TREES.Volume
    first, both = exact_fit(x.Girth, y, None, intercept), exact_fit(x, y, None, intercept)
    fit = fit_of(x, y, intercept=intercept)
    table = pd.DataFrame(fit.anova())
    assert list(table.term) == ["Girth", "Height", "Residuals", "Total"]
    assert list(table.df) == [1, 1, 29 - intercept, 31 - intercept]
    squares = [first.total - first.sse, first.sse - both.sse, both.sse, both.total]
    assert list(table.sum_sq) == close(squares)
    # The last term's F-test is its t-test.
    assert [table.f[1], table.p[1]] == close([(both.coef[-1] / both.stderr[-1]) ** 2, fit.p[-1]])
    assert "Residuals" in str(fit.anova())


def test_a_test_agrees_with_the_confidence_interval(plane):
    lower, upper = plane.confint(0.9)[2]
    assert plane.test(lower, "greater", "Height").p == close(0.05)
    assert plane.test(upper, "less", term=2).p == close(0.05)
    assert plane.test(upper, "greater", term=-1).p == close(0.95)
    assert plane.test(upper, term="Height").p == close(0.1)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_transforms_and_the_original_scale(make, name):
    forward, back = FUNCTIONS[name]
    regression = make(x_transform=[name, None], y_transform=name)
    regression.extend(TREES[["Girth", "Height"]], TREES.Volume)
    fit = regression.fit()
    assert_exact(fit, np.column_stack([forward(TREES.Girth), TREES.Height]), forward(TREES.Volume))
    value, *ends = back(np.array(fit.predict([14, 75])[:3]))
    original = fit.predict([14, 75], original_scale=True)
    assert original[:4] == close((value, *sorted(ends), math.nan))


def test_intervals_that_leave_the_range_of_a_transform():
    x, noise = np.arange(6.0), np.array([0.9, -0.9, 0.8, -0.8, 0.9, -0.9])
    root = fit_of(x, (1 + noise) ** 2, y_transform="sqrt")
    assert root.predict(2, "prediction", original_scale=True).lower == 0
    inverse = fit_of(x, 1 / (1 + noise), y_transform="reciprocal")
    scaled = inverse.predict(2, "prediction")
    wanted = (1 / scaled.value, 1 / scaled.upper, math.inf)
    assert inverse.predict(2, "prediction", original_scale=True)[:3] == close(wanted)


def test_extrapolation_is_judged_on_raw_x(make, line, plane):
    assert list(line.predict([8.2, 8.3, 20.6, 20.7]).extrapolated) == [True, False, False, True]
    assert [line.predict(x).extrapolated for x in (8.2, 8.3, 20.7)] == [True, False, True]
    assert list(plane.predict([[10, 70], [10, 90]]).extrapolated) == [False, True]
    regression = make(x_transform="square")
    regression.extend([2, 3, 4, 50], [1, 2, 4, math.nan])
    assert list(regression.fit().predict([-3, 3, 5]).extrapolated) == [True, False, True]


def test_no_reading_gives_no_prediction_and_no_residual():
    fit = fit_of(TREES.Girth, TREES.Volume, missing=-200, x_transform="log")
    assert np.isnan(fit.predict([-200, 0, None, math.inf]).value).all()
    assert math.isnan(fit.residuals(10, -200))
    assert fit.predict([]).value.shape == (0,)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda fit: fit.confint(95), ValueError, "level must lie between 0 and 1"),
        (lambda fit: fit.confint("95%"), TypeError, "level must be a number"),
        (lambda fit: fit.predict([1, 2], level=math.nan), ValueError, "level"),
        (lambda fit: fit.predict([1, 2], "pred"), ValueError, "interval must be one of"),
        (lambda fit: fit.predict([1, 2], weight=0), ValueError, "weight must be positive"),
        (lambda fit: fit.predict(1), ValueError, "x must have 2 predictors"),
        (lambda fit: fit.predict(["1", "2"]), TypeError, "Girth must be a number"),
        (lambda fit: fit.residuals([[1, 2]], [1, 2]), ValueError, "x and y"),
        (lambda fit: fit.test(0), ValueError, "term must be one of"),
        (lambda fit: fit.test(0, "up", 1), ValueError, "alternative must be one of"),
        *[
            (lambda fit, name=name: getattr(fit, name), ValueError, f"{name} needs one predictor")
            for name in ("slope", "r", "sxx", "sxy")
        ],
    ],
)
def test_mistakes_in_reading(plane, call, error, message):
    with pytest.raises(error, match=message):
        call(plane)


def test_a_fit_is_an_immutable_snapshot(make):
    regression = make()
    regression.extend(TREES[["Girth", "Height"]], TREES.Volume)
    fit = regression.fit()
    regression.add([1, 1], 1000)
    fit.coef[:] = fit.mean_x[:] = fit.stderr[:] = 0
    with pytest.raises(AttributeError):
        fit.n = 0
    for same in (fit, copy.copy(fit), pickle.loads(pickle.dumps(fit))):
        assert_exact(same, TREES[["Girth", "Height"]], TREES.Volume)


def test_the_summary_shows_the_figures_of_r(line):
    lines = [" ".join(text.split()) for text in str(line).splitlines()]
    assert "(Intercept) -36.9435 3.365 -10.98 7.62e-12 ***" in lines
    assert "Girth 5.06586 0.2474 20.48 < 2.2e-16 ***" in lines
    assert "Residual standard error: 4.252 on 29 degrees of freedom" in lines
    assert "Multiple R-squared: 0.9353, Adjusted R-squared: 0.9331" in lines
    assert "F-statistic: 419.4 on 1 and 29 DF, p-value: < 2.2e-16" in lines
    assert "<tr><th>Girth</th><td>5.06586</td>" in line._repr_html_()


def test_a_time_axis_gives_a_readable_trend_and_the_current_value():
    times = [dt.datetime(2026, 5, 1, hour) for hour in range(4)]
    text = str(fit_of(times, [10.5, 11.5, 13.5, 16.5]))  # 10 + 2 an hour, and errors that cancel.
    assert "Trend of y: 2 per hour (95% interval" in text
    assert "Fitted y at 2026-05-01 03:00:00 UTC: 16 (95% interval" in text


def test_names_stay_text():
    fit = fit_of([1, 2, 3], [1, 2, 4], x_names="<script>{0}", y_name="\x1b[2Jy")
    for page in (fit._repr_html_(), fit.anova()._repr_html_()):
        assert "&lt;script&gt;{0}" in page
        assert "<script>" not in page
    assert str(fit).startswith(r"\x1b[2Jy ~ <script>{0}")
