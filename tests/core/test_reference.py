"""livefit against R's lm, NIST's certified values and faults reported in other tools."""

import functools
import math

import numpy as np
import pytest

import livefit
from tests import feeding, reference
from tests.exact import close, digits

FIGURES = ["n", "df_resid", "coef", "stderr", "t", "p", "sigma", "mse", "sse"]
FIGURES += ["r2", "adj_r2", "f", "f_p", "r", "loglik", "aic", "bic"]
INTERVALS = {"ci95": "confidence", "pi95": "prediction", "band95": "band"}


def options_of(case):
    return {
        "intercept": case["intercept"],
        "x_transform": [case["transform"].get(column) for column in case["x"]],
        "y_transform": case["transform"].get(case["y"]),
    }


@pytest.mark.parametrize("feed", feeding.WAYS)
@pytest.mark.parametrize("path", reference.cases("*.json", "messy/*.json"))
def test_matches_r(make, path, feed):
    case, x, y, weight = reference.load(path)
    if feed is feeding.reading_after_each and len(y) > 1000:
        make = livefit.Regression  # Tens of thousands of round trips would show nothing more.
    fit = feed(functools.partial(make, **options_of(case)), x, y, weight).fit()
    expected = case["expected"]

    assert fit.status == "ok"
    for figure in set(FIGURES) & set(expected):
        assert getattr(fit, figure) == close(expected[figure]), figure
    assert fit.confint() == close(np.array(expected["confint95"]))
    for point in expected["predict"]:
        at = point["x"][0] if len(point["x"]) == 1 else point["x"]
        for key, interval in INTERVALS.items():
            wanted = close([point["fit"], *point[key]])
            assert list(fit.predict(at, interval)[:3]) == wanted
            assert [column[0] for column in fit.predict([at], interval)[:3]] == wanted
    if "residuals" in expected:
        assert fit.residuals(x, y) == close(expected["residuals"], abs=1e-9 * fit.sigma)
    if test := expected.get("slope_test"):
        assert fit.test(test["null"], test["alternative"]) == close((test["t"], test["p"]))


@pytest.mark.parametrize("feed", feeding.WAYS)
@pytest.mark.parametrize("path", reference.cases("nist/*.certified.json"))
def test_matches_nist_in_file_order(make, path, feed):
    case, x, y, _ = reference.load(path)
    certified = case["certified"]
    wanted = 12 if case["name"] in ("norris", "longley") else 9
    fit = feed(functools.partial(make, intercept=case["intercept"]), x, y).fit()
    assert digits(fit.coef, np.array(certified["coef"], float)) >= wanted
    if float(certified["sse"]):
        assert fit.stderr == close(np.array(certified["stderr"], float))
        for figure in ("sigma", "r2", "f", "sse", "mse"):
            assert getattr(fit, figure) == close(float(certified[figure])), figure
        assert sum(row.sum_sq for row in fit.anova()[:-2]) == close(float(certified["ssr"]))
    if case["degree"] > 1:
        fit = feed(functools.partial(make, degree=case["degree"]), x[:, 0], y).fit()
        assert digits(fit.coef, np.array(certified["coef"], float)) >= wanted


@pytest.mark.parametrize("feed", feeding.WAYS)
@pytest.mark.parametrize("path", reference.cases("nist/*.certified.json"))
def test_matches_nist_in_any_order(path, feed):
    case, x, y, _ = reference.load(path)
    wanted = 11 if case["name"] in ("norris", "longley") else 8
    make = functools.partial(livefit.Regression, intercept=case["intercept"])
    random = np.random.default_rng(1)
    for order in [np.arange(len(y))[::-1], *(random.permutation(len(y)) for _ in range(50))]:
        fit = feed(make, x[order], y[order]).fit()
        assert digits(fit.coef, np.array(case["certified"]["coef"], float)) >= wanted


@pytest.mark.parametrize("feed", feeding.WAYS)
@pytest.mark.parametrize("case", reference.field_cases())
@pytest.mark.slow
def test_field_case(make, case, feed):
    x, y, options = np.array(case["x"], float), np.array(case["y"], float), case["options"]
    if (
        feed is feeding.split_and_merged
        and {"window", "half_life"} & set(options)
        and "at" not in case
    ):
        with pytest.raises(ValueError, match="cannot be merged"):
            feed(functools.partial(make, **options), x, y)
        return
    fit = feed(functools.partial(make, **options), x, y, case.get("weight"), case.get("at")).fit()
    for figure, expected in case["expected"].items():
        actual = fit.stderr[-1] if figure == "slope_stderr" else getattr(fit, figure)
        rel = 1e-5 if case["id"] == "negative-sse" else 1e-9
        assert actual == close(math.nan if expected is None else expected, rel), figure
