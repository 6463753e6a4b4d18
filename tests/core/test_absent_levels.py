"""Fits that lack some levels, or a row, beside others of the same model."""

import itertools
import math

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

from livefit import Fleet, Regression
from tests.core.test_formulas import FRAME, fitted, near

DAY, START = 86_400, 1_700_006_400
MEANS = {"a": 0, "b": 10, "c": 15}


def crossed(seed=0):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(list(itertools.product("abc", "uv")) * 8, columns=["g", "h"])
    x, z, noise = random.normal(size=(3, len(frame)))
    return frame.assign(x=x + 3, z=z, y=frame.g.map(MEANS) + x + noise)


def design(formula, frame):
    """statsmodels' columns, under R's names."""
    model = smf.ols(formula, frame)
    names = (n.replace("[T.", "").replace("[", "").replace("]", "") for n in model.exog_names)
    return pd.DataFrame(model.exog, frame.index, [frozenset(n.split(":")) for n in names])


@pytest.mark.parametrize(
    "kept", ["g != 'a'", "g != 'b'", "g == 'c'", "h == 'v'", "g + h != 'au'", "g + h != 'bv'"]
)
@pytest.mark.parametrize(
    "formula",
    [
        "y ~ g + h",
        "y ~ x * g + z",
        "y ~ g * h + x",
        "y ~ x + x:g",
        "y ~ 0 + h + g",
        "y ~ x*g + x*h",
    ],
)
def test_a_table_has_just_the_coefficients_that_the_rows_determine(formula, kept):
    frame, fleet = crossed(), Fleet(formula=formula)
    some = frame.query(kept, engine="python")
    fleet.extend(["all"] * len(frame), frame)
    fleet.extend(["some"] * len(some), some)
    table, x = fleet.table(), design(formula, frame).loc[some.index]
    inverse = np.linalg.pinv(x.to_numpy(), 1e-10)
    is_determined = np.isclose((inverse @ x.to_numpy()).diagonal(), 1)
    expected = dict(zip(x, np.where(is_determined, inverse @ some.y, math.nan), strict=True))
    for term in fleet["all"].fit().terms:
        column = "intercept" if term == "(Intercept)" else f"coef_{term}"
        assert np.isfinite(table[column][0])
        assert table[column][1] == near(expected[frozenset(term.strip("()").split(":"))]), term
        if column != "intercept":
            assert np.isnan(table[f"p_{term}"][1]) == np.isnan(table[column][1])


def test_a_member_without_the_baseline_is_not_compared(make_fleet):
    fleet, frames = make_fleet(formula="y ~ x + g"), [crossed(seed) for seed in range(3)]
    frames[2] = frames[2].query("g != 'a'")
    for key, frame in enumerate(frames):
        fleet.extend([key] * len(frame), frame)
    found = fleet.compare(term="gc")
    own = [smf.ols("y ~ x + g", frame).fit().params for frame in frames]
    assert found.members.slope == near([own[0]["g[T.c]"], own[1]["g[T.c]"], math.nan])
    assert found.p > 0.05
    assert not found.members.stands_out.any()
    assert fleet.compare(term="x").members.slope == near([each["x"] for each in own])


def test_a_lone_term_has_no_trend_without_its_baseline():
    fleet = Fleet(formula="y ~ g")
    fleet.extend(list("ppppqq"), {"g": list("aabbbb"), "y": [1, 3, 6, 8, 6, 8]})
    table = fleet.table()
    assert (table.intercept, table.trend) == (near([2, math.nan]), near([5, math.nan]))


def two_days(make, *levels):
    regression = make(formula="y ~ g", history=True)
    for day, own in enumerate(levels):
        g = list(own) * (240 // len(own))
        noise = np.resize(np.repeat([0.5, -0.5], len(own)), 240)
        y = np.array([MEANS[each] for each in g]) + noise
        regression.extend({"g": g, "y": y}, at=START + day * DAY + np.arange(240) * 360)
    return regression


@pytest.mark.parametrize("order", [1, -1])
def test_a_baseline_on_one_side_is_no_change(make, order):
    regression = two_days(make, *["bc", "abc"][::order])
    change, days = regression.change(START + DAY), regression.history("1d")
    assert np.isnan([change.terms["gc"].value, change.terms["gc"].p]).all()
    assert [change.terms["gc"].before, change.terms["gc"].after] == near([math.nan, 15][::order])
    assert [change.level.before, change.level.after] == near([12.5, 12.5])
    assert days.coef_gc == near([math.nan, 15][::order])
    assert days.intercept == near([math.nan, 0][::order])


def test_another_level_on_one_side_leaves_the_rest_to_compare():
    change = two_days(Regression, "ac", "abc").change(START + DAY)
    assert [change.terms["gc"].value, change.level.value, change.level.after] == near([0, 0, 7.5])
    assert math.isnan(two_days(Regression, "ab", "ac").change(START + DAY).level.value)


def test_without_a_row_of_a_category(make):
    regression = fitted("y ~ g", {"g": list("ababab"), "y": [1, 5, 2, 7, 4, 6]}, make)
    assert regression.without({"g": "a", "y": 1}).coef == near([3, 3])


@pytest.mark.parametrize(
    "formula",
    ["y ~ 1", "y ~ g", "y ~ 0 + g", "y ~ x * g + z", "y ~ g * h + x", "y ~ g:h", "y ~ x + w + z"],
)
@pytest.mark.filterwarnings("ignore:The design matrix is rank-deficient")
def test_without_each_row(formula):
    frame = FRAME[:80].assign(w=2 * FRAME.x + 1)
    regression = fitted(formula, frame)
    for i in range(0, len(frame), 4):
        fit, expected = regression.without(frame.loc[i]), smf.ols(formula, frame.drop(i)).fit()
        assert [fit.sse, fit.df_resid] == near([expected.ssr, expected.df_resid])
        assert fit.predict(frame.drop(i)).value == near(expected.fittedvalues.to_numpy())


def test_without_leaves_a_fit_that_can_drop_terms():
    smaller = fitted("y ~ x * g").without(FRAME.loc[0]).drop("x")
    assert smaller.sse == near(smf.ols("y ~ g + x:g", FRAME[1:]).fit().ssr)


def test_without_down_to_a_row_for_each_level():
    regression = fitted("y ~ g", {"g": list("abca"), "y": [1, 5, 2, 7]})
    assert regression.without({"g": "a", "y": 7}).coef == near([1, 4, 1])
    with pytest.raises(ValueError, match="no correct digits"):
        regression.without({"g": "b", "y": 5})


def test_without_a_row_that_breaks_an_alias():
    regression = fitted("y ~ x + w", FRAME.assign(w=2 * FRAME.x))
    with pytest.raises(ValueError, match="not in the fit"):
        regression.without({"x": FRAME.x[0], "w": -1, "y": FRAME.y[0]})
