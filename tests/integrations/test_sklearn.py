"""The estimator for scikit-learn. Expected values are LinearRegression's or statsmodels'."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

from livefit.sklearn import LiveRegressor
from tests.commands import python

RANDOM = np.random.default_rng(0)
X = pd.DataFrame(RANDOM.normal(size=(80, 3)), columns=["a", "b", "c"])
Y = (4 + X @ [1.0, -2.0, 0.5] + RANDOM.normal(size=80)).rename("y")
WEIGHTS = RANDOM.uniform(0.5, 3, 80)


def assert_same(ours, theirs):
    assert ours.coef_ == pytest.approx(theirs.coef_, rel=1e-9)
    assert ours.intercept_ == pytest.approx(theirs.intercept_, rel=1e-9)
    assert ours.predict(X) == pytest.approx(theirs.predict(X), rel=1e-9)


def test_every_check_of_scikit_learn_passes(monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")  # One check skips unless scipy starts with it.
    done = python("""
from sklearn.utils import estimator_checks as checks
from livefit.sklearn import LiveRegressor
checks.check_dataframe_column_names_consistency("LiveRegressor", LiveRegressor())
print({check["status"] for check in checks.check_estimator(LiveRegressor())})
""")
    assert done.stdout == "{'passed'}\n", done.stderr


@pytest.mark.parametrize("fit_intercept", [True, False])
def test_batches_give_the_fit_of_all_their_rows(fit_intercept):
    ours = LiveRegressor(fit_intercept=fit_intercept)
    for rows in (slice(0, 1), slice(1, 30), slice(30, 80)):
        ours.partial_fit(X[rows], Y[rows], WEIGHTS[rows])
    assert_same(ours, LinearRegression(fit_intercept=fit_intercept).fit(X, Y, WEIGHTS))
    ours.fit(X[:20], Y[:20])
    assert_same(ours, LinearRegression(fit_intercept=fit_intercept).fit(X[:20], Y[:20]))


def test_the_fit_has_names_and_standard_errors():
    ours = LiveRegressor().fit(X, Y, WEIGHTS)
    assert (list(ours.feature_names_in_), ours.fit_.x_names) == (["a", "b", "c"], ("a", "b", "c"))
    expected = sm.WLS(Y, sm.add_constant(X), WEIGHTS).fit().bse.to_numpy()
    assert ours.fit_.stderr == pytest.approx(expected, rel=1e-9)
    unnamed = LiveRegressor().fit(X.rename(columns={"a": ""}), Y, WEIGHTS)
    assert unnamed.fit_.stderr == pytest.approx(expected, rel=1e-9)


def test_a_pipeline_is_cross_validated():
    ours, theirs = (
        cross_val_score(
            make_pipeline(StandardScaler(), PolynomialFeatures(2, include_bias=False), last), X, Y
        )
        for last in (LiveRegressor(), LinearRegression())
    )
    assert ours == pytest.approx(theirs, rel=1e-9)


def test_windows_and_half_lives():
    last, days = LinearRegression().fit(X[-25:], Y[-25:]), pd.date_range("2020-01-01", periods=80)
    assert_same(LiveRegressor(window=25).fit(X, Y), last)
    assert_same(LiveRegressor(window="25D").fit(X, Y, at=days), last)
    faded = LinearRegression().fit(X, Y, 0.5 ** (np.arange(80)[::-1] / 10))
    assert_same(LiveRegressor(half_life=10).fit(X, Y), faded)


def test_a_merge_shows_in_the_estimator():
    ours = LiveRegressor().fit(X[:40], Y[:40])
    ours.regression_.merge(LiveRegressor().fit(X[40:], Y[40:]).regression_)
    assert_same(ours, LinearRegression().fit(X, Y))


def test_with_no_fit_it_predicts_the_mean():
    assert LiveRegressor().fit(X[:2], [1, 5], [3, 1]).predict(X) == pytest.approx([2] * 80)
    assert LiveRegressor().fit([[7]] * 3, [1, 2, 6]).predict([[0]]) == pytest.approx([3])
    assert LiveRegressor(fit_intercept=False).fit(X[:2], [1, 5]).predict(X).tolist() == [0] * 80


@pytest.mark.parametrize("extra", [1.0, 2 * X.a], ids=["constant", "collinear"])
def test_an_unusable_feature_counts_as_zero(extra):
    wide = X.assign(extra=extra)
    ours = LiveRegressor().fit(wide, Y)
    usable = X.columns[np.isfinite(ours.fit_.coef[1:4])]
    expected = sm.OLS(Y, X[usable].assign(one=1.0)).fit().fittedvalues.to_numpy()
    assert (ours.coef_[-1], ours.predict(wide)) == (0, pytest.approx(expected, rel=1e-9))


def test_mistakes():
    ours = LiveRegressor().fit(X, Y)
    with pytest.raises(ValueError, match="weight"):
        ours.partial_fit(X, Y, -WEIGHTS)
    assert_same(ours, LinearRegression().fit(X, Y))
    with pytest.raises(ValueError, match="64"):
        ours.fit(np.ones((2, 65)), [1, 2])
    with pytest.raises(NotFittedError):
        ours.predict(X)


def test_neither_library_is_needed_until_it_is_asked_for():
    done = python("""
import sys, livefit
livefit.Regression().fit()
print({"sklearn", "river"} & sys.modules.keys())
for name in ("sklearn", "river"):
    sys.modules[name] = None
    try:
        getattr(livefit, name)
    except ImportError as error:
        print(f"`{name}` extra" in str(error))
""")
    assert done.stdout == "set()\nTrue\nTrue\n", done.stderr
