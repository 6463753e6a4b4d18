"""Contrasts, nested models, totals, unusable terms and seasons, against R and statsmodels."""

import math

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import stats
from statsmodels.stats.outliers_influence import variance_inflation_factor

from livefit import Fleet, Regression
from tests.core.test_formulas import FITS, FRAME, R, assert_is_rs, fitted, near
from tests.series import DAY, HOUR, START, ar1, as_dates

LEVELS = FRAME.astype({"g": pd.CategoricalDtype(["alpha", "Beta", "delta", "gamma"])})


def test_contrasts_and_joint_tests(make):
    fit, ols = fitted("y ~ x * g + z", make=make).fit(), smf.ols("y ~ x * g + z", LEVELS).fit()
    found = fit.test({"gdelta": 1, "gBeta": -1}, equals=0.5, level=0.9)
    expected = ols.t_test("g[T.delta] - g[T.Beta] = 0.5")
    assert found[:4] == near(
        [v.item() for v in (expected.tvalue, expected.pvalue, expected.effect, expected.sd)]
    )
    assert found[4:] == near(expected.conf_int(0.1)[0])
    assert fit.test({"x": 1, "z": -1}, "less").p == near(
        stats.t.cdf(ols.t_test("x - z").tvalue.item(), 231)
    )
    assert fit.test("x:g") == near(R["nested"])
    mixed, expected = fit.test(["z", {"x": 1, "gBeta": 2}]), ols.f_test("z, x + 2 * g[T.Beta]")
    assert mixed == near((expected.fvalue, expected.pvalue, 2, 231))
    table = pd.DataFrame(fit.table()).set_index("term")
    assert table.loc["z"].tolist() == near(
        [each["z"] for each in (ols.params, ols.bse, ols.tvalues, ols.pvalues)]
        + ols.conf_int().loc["z"].tolist()
    )
    for wrong, words in [
        (["nothing"], "term must be"),
        ({"x": 0}, "not zero"),
        (["x", {"x": 2}], "follow"),
    ]:
        with pytest.raises(ValueError, match=words):
            fit.test(wrong)


def test_robust_tests_use_the_jackknife():
    x = sm.add_constant(FRAME[["x", "z", "w"]][:128]).to_numpy()
    y, regression = FRAME.y[:128].to_numpy(), Regression()
    regression.extend(x[:, 1:], y)
    blocks, whole = np.arange(128) // 8, np.linalg.lstsq(x, y)[0]
    changes = np.array(
        [np.linalg.lstsq(x[blocks != b], y[blocks != b])[0] - whole for b in range(16)]
    )
    cov, fit = changes.T @ changes * 15 / 16, regression.fit("robust")
    assert fit.cov == near(cov)
    t = (whole[1] - whole[2]) / math.sqrt(cov[1, 1] + cov[2, 2] - 2 * cov[1, 2])
    assert fit.test({"x1": 1, "x2": -1})[:2] == near((t, 2 * stats.t.sf(abs(t), 15)))
    f = whole[2:] @ np.linalg.solve(cov[2:, 2:], whole[2:]) * 14 / (2 * 15)
    assert fit.test(["x2", "x3"]) == near((f, stats.f.sf(f, 2, 14), 2, 14))
    with pytest.raises(ValueError, match="use test"):
        fit.drop("x1")


def test_anytime_tests_hold_however_often_they_are_read():
    random, wrong = np.random.default_rng(0), np.zeros(2)
    for _ in range(60):
        regression, rejected = Regression(formula="y ~ g"), np.zeros(2, bool)
        for _ in range(12):
            regression.extend({"g": list("abc") * 4, "y": random.normal(size=12)})
            fit = regression.fit("anytime")
            rejected |= np.array([fit.test("g").p, fit.test({"gb": 1, "gc": -1}).p]) < 0.05
        wrong += rejected
    assert wrong.max() <= 3
    regression.extend({"g": ["b"] * 100, "y": random.normal(2, 1, 100)})
    assert regression.fit("anytime").test("g").p < 0.001


def test_dropping_terms_gives_rs_smaller_fits(make):
    large = fitted("y ~ x * g + z", make=make).fit()
    assert_is_rs(large.drop("z"), FITS["y ~ x * g"])
    assert_is_rs(large.drop("z", "x:g", "x"), FITS["y ~ g"])
    assert_is_rs(large.drop("z", "x", "g"), FITS["y ~ x:g"])
    assert_is_rs(large.drop("z", "x:g").drop("x", "g"), FITS["y ~ 1"])
    assert large.compare(large.drop("x:g")) == near(R["nested"])
    assert fitted("y ~ x + g + z").fit().compare(large) == near(R["nested"])
    for other, words in [
        (fitted("y ~ x", FRAME[1:]), "same rows"),
        (fitted("y ~ w"), "all the terms"),
    ]:
        with pytest.raises(ValueError, match=words):
            large.compare(other.fit())
    with pytest.raises(ValueError, match="whole terms"):
        large.drop("gBeta")


NESTED = [
    ("y ~ x * g", "y ~ g * x + I(x^2)"),
    ("y ~ 0 + g", "y ~ g + x"),
    ("y ~ x", "y ~ x:g"),
    ("y ~ x + g", "y ~ g + g:x"),
    ("y ~ 1", "y ~ 0 + g"),
    ("y ~ 0 + x:g", "y ~ x * g"),
]


@pytest.mark.parametrize(("small", "large"), NESTED)
def test_nested_models_however_they_are_written(small, large):
    a, b = (smf.ols(each.replace("^", "**"), FRAME).fit() for each in (small, large))
    f, p, df = b.compare_f_test(a)
    assert fitted(small).fit().compare(fitted(large).fit()) == near((f, p, df, b.df_resid))
    # With so long a half-life, the Wald test that it takes is the same test.
    small_fit, large_fit = (fitted(each, half_life=1e15).fit() for each in (small, large))
    assert small_fit.compare(large_fit) == near((f, p, df, b.df_resid))
    for inference in ("robust", "anytime"):
        assert fitted(small).fit(inference).compare(fitted(large).fit(inference)).df == df


def test_dropping_needs_no_formula():
    regression = Regression(degree=3, x_offset=15)
    regression.extend(FRAME.x, FRAME.y)
    expected = sm.OLS(FRAME.y, np.column_stack([(FRAME.x - 15) ** n for n in (0, 1, 3)])).fit()
    small = regression.fit().drop("(x - 15)^2")
    assert small.stderr == near(expected.bse.to_numpy())
    assert small.predict(FRAME.x).value == near(expected.fittedvalues.to_numpy())
    repeated = fitted("y ~ x + twice").fit().drop("x")
    assert repeated.slope == near(smf.ols("y ~ twice", FRAME).fit().params["twice"])


def test_variance_inflation_and_its_warning():
    frame = FRAME.assign(near=FRAME.x + FRAME.w)
    regression, x = fitted("y ~ x + near + z", frame), sm.add_constant(frame[["x", "near", "z"]])
    expected = [variance_inflation_factor(x.to_numpy(), j) for j in (1, 2, 3)]
    assert regression.fit().vif == near([math.nan, *expected])
    verdict = regression.diagnostics().verdicts[-1]
    assert (verdict.assumption, verdict.holds) == ("collinearity", False)
    assert "x, near" in verdict.text
    assert "collinearity" not in fitted("y ~ x * g + I(x^2)").diagnostics().warnings


def test_the_summary_has_rs_residuals():
    lines = str(fitted("y ~ x * g + z").fit()).split("\n")
    assert lines[2] == "Residuals:"
    assert list(map(float, lines[4].split())) == pytest.approx(R["residuals"], 1e-3)


@pytest.mark.parametrize("options", [{}, {"window": 500}, {"half_life": 1e12}], ids=str)
def test_an_unusable_term_costs_only_itself(make, options):
    fit = fitted("y ~ zero + x + twice + z", make=make, **options).fit()
    expected = FITS["y ~ x + twice + z"]
    assert np.delete(fit.coef, 1) == pytest.approx(expected["coef"], 1e-8, nan_ok=True)
    assert np.delete(fit.stderr, 1) == pytest.approx(expected["stderr"], 1e-8, nan_ok=True)
    assert fit.status == "constant x: zero, x, twice"
    asked = pd.DataFrame({"zero": [0, 1, 0], "x": 50, "twice": [101, 101, 100], "z": 0})
    assert np.isnan(fit.predict(asked).value).tolist() == [False, True, True]
    assert fit.test(["zero", "z"]).f == near(fit.t[-1] ** 2)
    assert math.isnan(fit.test({"zero": 1, "z": 1}).p)


@pytest.mark.parametrize("options", [{}, {"window": 100}, {"half_life": 100}], ids=str)
def test_a_dummy_of_zeros_leaves_the_alarms_on(options):
    regression = fitted("y ~ zero + x + g", alarm_level=0.999999, **options)
    assert regression.fit().alarms == 0
    regression.add({"zero": 0, "x": 10, "g": "alpha", "y": 400})
    assert regression.fit().alarms == 1
    regression.add({"zero": 1, "x": 10, "g": "alpha", "y": 4000})  # Nothing predicts this one.
    assert regression.fit().alarms == 1


def test_the_textbooks_total(make):
    fit, ols = fitted("y ~ x + g", make=make).fit(), smf.ols("y ~ x + g", LEVELS).fit()
    summed = ols.t_test(ols.model.exog[:50].sum(axis=0))
    mean, new = (
        fit.total(FRAME[:50], kind, independent=True) for kind in ("confidence", "prediction")
    )
    assert mean[:3] == near([summed.effect.item(), *summed.conf_int()[0]])
    assert new.stderr == near(math.sqrt(summed.sd.item() ** 2 + 50 * ols.scale))
    assert fit.total(FRAME[:50]).stderr >= new.stderr


@pytest.mark.parametrize("rho", [0, 0.9])
def test_a_totals_interval_allows_for_correlated_errors(rho):
    random, held = np.random.default_rng(5), np.zeros(2)
    for _ in range(100):
        x, at = random.uniform(0, 20, 3000), START + HOUR * np.arange(3000)
        y, regression = 5 + 2 * x + ar1(random, 3000, rho), Regression()
        regression.extend(x, y, at=at)
        fit = regression.fit(end=at[2016])
        totals = (fit.total(x[2016:], independent=each) for each in (False, True))
        held += [total.lower < y[2016:].sum() < total.upper for total in totals]
    assert held[0] >= 91
    assert held[1] < 50 if rho else held[1] >= 90


def test_a_total_that_cannot_allow_for_correlation_is_refused():
    with pytest.raises(ValueError, match="independent=True"):
        fitted("y ~ x", robust=False).fit().total(FRAME)
    with pytest.raises(ValueError, match="y itself"):
        fitted("log(y) ~ x").fit().total(FRAME)


def daily(seconds):
    return 50 + 0.5 * (seconds - START) / DAY + 10 * np.sin(2 * np.pi * (seconds - START) / DAY)


@pytest.mark.parametrize("rho", [0, 0.98])
def test_forecasts_follow_seasons(make, rho):
    t = START + 600 * np.arange(2016)
    regression = make(formula="y ~ time + season(time, '1d', 2)", ceiling=70)
    regression.extend(
        {"time": as_dates(t), "y": daily(t) + 0.02 * ar1(np.random.default_rng(2), len(t), rho)}
    )
    fit, later = regression.fit(), t[-1] + 60 * np.arange(20_000)
    assert fit.wanders == bool(rho)
    assert fit.forecast(as_dates(later[::100])).value == pytest.approx(daily(later[::100]), abs=0.4)
    assert fit.trend().value * DAY == pytest.approx(0.5, abs=0.03)
    found, due = fit.time_to(), later[(daily(later) >= 70).argmax()]
    assert found.status == "approaching"
    assert found.lower.timestamp() <= due <= found.upper.timestamp()
    assert found.value.timestamp() == pytest.approx(due, abs=1.1 * DAY if rho else HOUR)
    assert fit.forecast(found.value).value == pytest.approx(70)
    assert fit.time_to(20, "down").status == "moving away"
    assert "Limit of 70, approaching" in str(fit)


def test_solving_and_time_to_take_levels(make):
    fit, (a, b, *rest) = fitted("y ~ x * g", make=make).fit(), FITS["y ~ x * g"]["coef"]
    x = (90 - a - rest[2]) / (b + rest[5])
    assert fit.solve(90, given={"g": "gamma"}).value == near(x)
    assert fit.time_to(90, given={"g": "gamma"}).value == near(x)
    with pytest.raises(ValueError, match="a level for 'g'"):
        fit.solve(90, given={"x": 1})
    hinged, (a, _, b, *_) = (
        fitted("y ~ below(x, 15) + above(x, 20) + g").fit(),
        FITS["y ~ below(x, 15) + above(x, 20) + g"]["coef"],
    )
    assert hinged.time_to(90, given="alpha").value == pytest.approx(20 + (90 - a) / b)
    with pytest.raises(ValueError, match="no hinge"):
        hinged.solve(90, given="alpha")


def test_pandas_takes_predictions_and_traces():
    regression, ols = Regression(), smf.ols("y ~ x + z", FRAME).fit()
    trace = regression.trace(FRAME[["x", "z"]], FRAME.y)
    assert pd.DataFrame(trace)["coef_z"].iloc[-1] == near(ols.params["z"])
    assert trace.coef[-1] == near(ols.params.to_numpy())
    expected = ols.get_prediction().summary_frame()
    for prediction in (regression.fit().predict(FRAME), regression.fit().predict()):
        value, lower, *_ = prediction
        assert [value, lower] == [
            near(expected["mean"].to_numpy()),
            near(expected.mean_ci_lower.to_numpy()),
        ]
        assert pd.DataFrame(prediction).upper.to_numpy() == near(expected.mean_ci_upper.to_numpy())
    assert fitted("y ~ x * g").fit().predict().value[:3] == near(
        FITS["y ~ x * g"]["predictions"][:3]
    )
    assert regression.fit().predict(FRAME.iloc[0]).value == near(ols.fittedvalues[0])


def test_integer_keys_come_back_as_integers(make_fleet):
    bulk, single, text = make_fleet(), make_fleet(), make_fleet()
    bulk.extend(FRAME.cyl, FRAME.x, FRAME.y)
    text.extend(FRAME.cyl.astype(str), FRAME.x, FRAME.y)
    for row in FRAME[["cyl", "x", "y"]].itertuples(index=False):
        single.add(np.int64(row[0]), *row[1:])
    for fleet in (bulk, single):
        joined = FRAME.merge(pd.DataFrame(fleet.table()), left_on="cyl", right_on="key")
        assert joined.n.tolist() == FRAME.groupby("cyl").x.transform("size").tolist()
        assert fleet.keys() == fleet.compare().members.key.tolist() == [4, 6, 12]
    assert Fleet.from_bytes(bulk.to_bytes()).keys() == [4, 6, 12]
    assert text.keys() == ["12", "4", "6"]
    bulk.add("spare", 1, 2)
    assert bulk.table().key.tolist() == ["12", "4", "6", "spare"]


@pytest.mark.parametrize("n", [300, 6000])
@pytest.mark.parametrize(
    "options", [{"window": 20}, {}, {"half_life": 9}, {"restart_after": 3}], ids=str
)
def test_a_fleet_traces_each_row_in_its_own_member(options, n):
    random, fleet = np.random.default_rng(3), Fleet(**options)
    frame = pd.DataFrame({"key": random.integers(0, 4, n), "x": random.normal(size=n)})
    frame["y"] = frame.x * frame.key + random.normal(size=n)
    columns = ["n", "slope", "stderr"]
    found = pd.concat(
        pd.DataFrame(fleet.trace(part.key, part.x, part.y, columns=columns))
        for part in (frame[:50], frame[50:])
    ).to_numpy()
    for key, rows in frame.groupby("key"):
        (alone := Regression(**options)).extend(rows.x, rows.y)
        assert fleet[key].fit().coef == near(alone.fit().coef)
        assert found[rows.index[-1]] == near(
            [alone.fit().n, alone.fit().slope, alone.fit().stderr[1]]
        )
        if "window" in options:
            rolling = rows.y.rolling(20).cov(rows.x) / rows.x.rolling(20).var()
            assert found[rows.index[19:], 1] == pytest.approx(rolling[19:].to_numpy(), 1e-8)


@pytest.mark.parametrize("inference", ["classical", "anytime"])
def test_the_curve_of_an_ab_test(inference):
    columns = ["slope", "slope_lower", "slope_upper", "p"]
    curve = pd.DataFrame(
        Regression(formula="y ~ h").trace(FRAME, columns=columns, inference=inference)
    )
    for n in (30, 240):
        fit = fitted("y ~ h", FRAME[:n]).fit(inference)
        assert curve.iloc[n - 1].tolist() == near([fit.slope, *fit.confint()[1], fit.p[1]])
    with pytest.raises(ValueError, match="every row to count in full"):
        Regression(formula="y ~ h", window=9).trace(FRAME, inference="anytime")
