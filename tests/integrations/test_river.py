"""The regressor for river. Expected values are those of scikit-learn's LinearRegression."""

import math
import pickle

import numpy as np
import pandas as pd
import pytest
from river import checks, compose, evaluate, metrics, preprocessing
from sklearn.linear_model import LinearRegression

from livefit.river import LiveRegressor

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(60, 3))
Y = 4 + X @ [1.0, -2.0, 0.5] + RANDOM.normal(size=60)
ROWS = [dict(zip("abc", row, strict=True)) for row in X.tolist()]


def trained(model, rows=ROWS):
    for x, y in zip(rows, Y, strict=False):
        model.learn_one(x, y)
    return model


def assert_same(ours, theirs):
    assert [ours.weights[name] for name in "abc"] == pytest.approx(theirs.coef_, rel=1e-9)
    assert ours.intercept == pytest.approx(theirs.intercept_, rel=1e-9)
    assert list(map(ours.predict_one, ROWS)) == pytest.approx(theirs.predict(X), rel=1e-9)


@pytest.mark.parametrize("options", [{}, {"fit_intercept": False}, {"window": 50}], ids=str)
def test_every_check_of_river_passes(options):
    model = LiveRegressor(**options)
    assert not model._unit_test_skips()
    checks.check_estimator(model)


def test_progressive_validation_of_a_pipeline():
    expected = [0, *(Y[:n].mean() for n in (1, 2))]
    expected += [
        LinearRegression().fit(X[:n, :2], Y[:n]).predict(X[[n], :2])[0] for n in range(3, 60)
    ]
    model = compose.Select("a", "b") | LiveRegressor()
    score = evaluate.progressive_val_score(zip(ROWS, Y, strict=True), model, metrics.MAE())
    assert score.get() == pytest.approx(abs(Y - expected).mean(), rel=1e-9)


def test_features_emerge_and_disappear():
    table, weights = X.copy(), np.linspace(1, 3, 60)
    table[:10, 2] = table[:30, 0] = table[45:, 1] = table[0] = 0
    ours = LiveRegressor()
    for row, y, w in zip(table, Y, weights, strict=True):
        ours.learn_one({name: v for name, v in zip("abc", row, strict=True) if v}, y, w)
        ours = pickle.loads(pickle.dumps(ours))
    theirs = LinearRegression().fit(table, Y, weights)
    assert_same(ours, theirs)
    assert ours.predict_one({"a": 2, "unseen": 9}) == pytest.approx(theirs.predict([[2, 0, 0]])[0])
    assert ours.fit.x_names == ("b", "c", "a")


@pytest.mark.parametrize("late", [3, 20, 12_000])
@pytest.mark.parametrize(
    "options",
    [{}, {"half_life": 5000}, {"window": 11_000}, {"outliers": "skip"}, {"restart_after": 5}],
    ids=str,
)
def test_a_new_feature_loses_no_row(options, late):
    n, random = late + 50, np.random.default_rng(late)
    table = random.normal(size=(n, 3))
    table[:late, 1:] = 0
    y, ages = table @ [1.0, -2.0, 0.5] / 100 + random.uniform(-1, 1, n), np.arange(n)[::-1]
    weights = 0.5 ** (ages / options.get("half_life", math.inf)) * (ages < options.get("window", n))
    if options.keys() & {"outliers", "restart_after"} and late > 3:
        y[late - 1], weights[late - 1] = 1e6, 0  # It is still in doubt when the features come.
    ours = LiveRegressor(**options)
    for row, value in zip(table.tolist(), y, strict=True):
        ours.learn_one({name: v for name, v in zip("abc", row, strict=True) if v}, value)
    assert_same(ours, LinearRegression().fit(table, y, weights))


def test_the_history_and_the_sample_gain_a_new_feature():
    table, ours, days = X.copy(), LiveRegressor(), pd.date_range("2020-01-01", periods=60)
    table[:50, 2] = 0
    for row, y, at in zip(table, Y, days, strict=True):
        ours.learn_one({name: v for name, v in zip("abc", row, strict=True) if v}, y, at=at)
    later = LinearRegression().fit(table[20:], Y[20:])
    assert ours.regression.fit(start=days[20]).coef[1:] == pytest.approx(later.coef_)
    rest = LinearRegression().fit(table[1:], Y[1:])
    assert ours.regression.without(table[0], Y[0]).coef[1:] == pytest.approx(rest.coef_)


def test_a_window_in_time_survives_a_new_feature():
    table, ours = X.copy(), LiveRegressor(window="20D")
    table[:50, 2] = 0
    for row, y, at in zip(table, Y, pd.date_range("2020-01-01", periods=60), strict=True):
        ours.learn_one({name: v for name, v in zip("abc", row, strict=True) if v}, y, at=at)
    assert_same(ours, LinearRegression().fit(table[40:], Y[40:]))


def test_categories_from_an_encoder():
    model = preprocessing.OneHotEncoder() | LiveRegressor(fit_intercept=False)
    trained(model, [{"g": "uvw"[i // 20]} for i in range(60)])
    found = [model.predict_one({"g": level}) for level in "uvw"]
    assert found == pytest.approx(Y.reshape(3, 20).mean(axis=1), rel=1e-9)


def test_with_no_fit_it_predicts_the_mean():
    assert LiveRegressor().predict_one({"a": 1}) == 0
    for rows in ([{}] * 5, [{"a": 1}] * 5, ROWS[:3]):
        found = trained(LiveRegressor(), rows).predict_one({"a": None})
        assert found == pytest.approx(Y[: len(rows)].mean())


@pytest.mark.parametrize("bad", [None, math.nan, math.inf])
def test_a_bad_reading_costs_its_row(bad):
    ours, theirs = trained(LiveRegressor()), LinearRegression().fit(X, Y)
    ours.learn_one({"a": bad, "b": 1, "c": 1}, 100)
    ours.learn_one(ROWS[0], bad)
    assert_same(ours, theirs)
    [expected] = theirs.predict([[X[:, 0].mean(), 1, 1]])
    assert ours.predict_one({"a": bad, "b": 1, "c": 1}) == pytest.approx(expected)


def test_a_mistake_changes_nothing():
    ours = trained(LiveRegressor())
    with pytest.raises(TypeError, match="feature 'g' must be a number"):
        ours.learn_one({"g": "north"}, 1)
    with pytest.raises(ValueError, match="weight"):
        ours.learn_one({"g": 1}, 1, w=-1)
    with pytest.raises(ValueError, match="at most 64 features"):
        ours.learn_one(dict.fromkeys(range(62), 1), 1)
    assert_same(ours, LinearRegression().fit(X, Y))
