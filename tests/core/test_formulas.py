"""Formulas and categories against R's `lm`, however the rows arrive."""

import json
import math
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.formula.api as smf

from livefit import Fleet, Regression, connect

DATA = Path(__file__).parents[1] / "data"
FRAME = pd.read_csv(DATA / "formulas/formulas.csv")
R = json.loads((DATA / "formulas/formulas.json").read_text())
FITS = {case["formula"]: case for case in R["fits"] if not case["weighted"]}
# The baseline comes last, so that every other level has been the baseline before.
BASELINE_LAST = FRAME.sort_values("g", key=lambda g: g.str.lower(), ascending=False)


def near(expected):
    return pytest.approx(expected, rel=1e-9, abs=1e-11, nan_ok=True)


def fitted(formula, frame=FRAME, make=Regression, **options):
    regression = make(formula=formula, **options)
    regression.extend(frame)
    return regression


def assert_is_rs(fit, case):
    assert "season" in case["formula"] or list(fit.terms) == case["terms"]
    assert fit.coef == near(case["coef"])
    assert fit.stderr == near(case["stderr"])
    assert fit.cov[:, 0] == near(case["intercept_cov"])
    assert [fit.sigma, fit.r2, fit.adj_r2, fit.df_resid, fit.aic, fit.bic] == near(case["figures"])
    assert [fit.f] == near(case["f"])
    rows = [row for row in fit.anova()[:-1] if row.df]
    assert [row.df for row in rows] == case["anova_df"]
    assert [row.f for row in rows] == near(case["anova_f"])
    assert np.ravel(fit.predict(FRAME[:3], "prediction")[:3]) == near(case["predictions"])


def in_bulk(formula, weight):
    regression = Regression(formula=formula)
    regression.extend(FRAME, weight=weight)
    return regression


def record_by_record(formula, weight):
    regression = Regression(formula=formula)
    for record in BASELINE_LAST.to_dict("records"):
        regression.add(record, weight=weight)
    return regression


def merged_by_level(formula, weight):
    regression = Regression(formula=formula)
    for _, rows in FRAME.groupby(["h", "g"], sort=False):
        (part := Regression(formula=formula)).extend(rows, weight=weight)
        regression.merge(part)
    return regression


@pytest.mark.parametrize("way", [in_bulk, record_by_record, merged_by_level])
@pytest.mark.parametrize("case", R["fits"], ids=lambda case: case["formula"])
def test_a_formula_gives_rs_fit(case, way):
    regression = way(case["formula"], "w" if case["weighted"] else None)
    assert_is_rs(regression.fit(), case)
    assert_is_rs(Regression.from_bytes(regression.to_bytes()).fit(), case)
    assert case["formula"].replace("0 + ", "") in str(regression.fit()).replace("0 + ", "")
    assert regression.diagnostics().verdicts


@pytest.mark.parametrize("formula", ["y ~ 1", "y ~ g", "y ~ x * g", "y ~ factor(cyl)"])
def test_a_plot_draws_the_fitted_values(formula):
    line = fitted(formula).plot(band=True).axes[0].lines[0].get_ydata()
    expected = smf.ols(formula.replace("factor", "C"), FRAME).fit().fittedvalues
    assert [line.min(), line.max()] == near([expected.min(), expected.max()])


@pytest.mark.parametrize("formula", ["y ~ 1", "y ~ x * g", "y ~ factor(cyl) + x", "y ~ flag * z"])
def test_a_stream_on_a_server_is_the_same(make, formula):
    stream = fitted(formula, BASELINE_LAST[:100], make)
    for record in BASELINE_LAST[100:200].to_dict("records"):
        stream.add(record)
    stream.merge(fitted(formula, BASELINE_LAST[200:]))
    assert_is_rs(pickle.loads(pickle.dumps(stream.fit())), FITS[formula])


@pytest.mark.parametrize(
    "convert",
    [
        pl.from_pandas,
        lambda frame: pl.from_pandas(frame).cast({"g": pl.Categorical}),
        pa.Table.from_pandas,
        lambda frame: frame.astype({"g": object}),
        lambda frame: frame.astype(
            {"g": pd.CategoricalDtype(["alpha", "unused", "Beta", "delta", "gamma"])}
        ),
        lambda frame: frame.to_dict("records"),
        lambda frame: frame.to_dict("list"),
        lambda frame: list(frame.itertuples()),
        lambda frame: frame.astype({"g": object}).to_records(),
        lambda frame: {
            "x": frame.x.to_numpy(),
            "g": np.array(frame.g, "U"),
            "y": frame.y.to_numpy(),
        },
    ],
)
def test_every_kind_of_table(convert):
    assert_is_rs(fitted("y ~ x * g", convert(FRAME)).fit(), FITS["y ~ x * g"])


def test_categories_need_no_formula(make):
    named, listed, lone = make(), make(), make()
    named.extend(FRAME[["x", "g"]], FRAME.y)
    assert_is_rs(named.fit(), FITS["y ~ x + g"])
    listed.extend(FRAME[["x", "g"]].to_numpy().tolist(), FRAME.y)
    assert listed.fit().coef == near(FITS["y ~ x + g"]["coef"])
    for level, y in zip(FRAME.h, FRAME.y, strict=True):
        lone.add(level, y)
    assert lone.fit().slope == near(FITS["y ~ h"]["coef"][1])
    assert lone.fit().predict("off").value == near(FITS["y ~ h"]["coef"][0])


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_a_declared_order_sets_the_baseline_even_if_it_comes_last(library):
    order = ["gamma", "delta", "alpha", "Beta"]
    frame = FRAME.astype({"g": pd.CategoricalDtype(order)})
    regression = Regression(formula="y ~ x + g")
    for level in reversed(order):
        rows = frame[frame.g == level]
        regression.extend(
            rows
            if library == "pandas"
            else pl.from_pandas(rows.astype({"g": str})).cast({"g": pl.Enum(order)})
        )
    expected = smf.ols("y ~ g + x", frame).fit().params
    assert regression.fit().terms == ("(Intercept)", "x", "gdelta", "galpha", "gBeta")
    assert regression.fit().coef == near(expected.iloc[[0, 4, 1, 2, 3]].tolist())
    with pytest.raises(ValueError, match="'g' in another order"):
        regression.merge(fitted("y ~ x + g"))


OPTIONS = [
    {},
    {"window": 150},
    {"window": "150h"},
    {"half_life": 80},
    {"half_life": "80h"},
    {"alarm_level": 0.9},
    {"restart_after": 3, "alarm_level": 0.8},
    {"restart_after": 3, "window": 150},
    {"outliers": "skip"},
    {"outliers": "skip", "restart_after": 4, "half_life": 80},
    {"sample": 30, "history": False},
    {"missing": [0, 1, 2]},
]


@pytest.mark.parametrize("in_fleet", [False, True])
@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_levels_that_come_late_act_as_columns_that_were_zero(options, in_fleet):
    frame = FRAME.assign(
        g=BASELINE_LAST.g.to_numpy()[np.r_[0:20, 40:240, 20:40]], time=FRAME.time - 1e8
    )
    frame.loc[::3, "g"] = "gamma"
    whole, late = (
        (Fleet if in_fleet else Regression)(formula="y ~ x + g", **options) for _ in "ab"
    )
    keys = ["h"] * in_fleet
    whole.extend(*keys, frame, at="time")
    for start in range(0, len(frame), 7):
        late.extend(*keys, frame[start : start + 7], at="time")
        late = type(late).from_bytes(late.to_bytes())
    a, b = (each["on"] if in_fleet else each for each in (whole, late))
    assert b.fit().n == a.fit().n
    assert b.fit().coef == near(a.fit().coef)
    assert b.fit().stderr == near(a.fit().stderr)
    assert b.fit().alarms == a.fit().alarms
    if not (in_fleet or options.keys() & {"history", "restart_after"}):
        assert b.diagnostics().x.tolist() == a.diagnostics().x.tolist()
        assert b.fit(last="100h").coef == near(a.fit(last="100h").coef)


def test_a_fit_without_the_first_level_takes_the_next_as_r_does(make_fleet):
    frame = FRAME[(FRAME.h == "on") | (FRAME.g != "alpha")]
    fleet = make_fleet(formula="y ~ x * g")
    fleet.extend("h", frame)
    fit, rows = fleet["off"].fit(), frame[frame.h == "off"]
    expected = smf.ols("y ~ x * g", rows).fit()
    assert fit.coef[~np.isnan(fit.coef)] == near(expected.params.iloc[[0, 3, 1, 2, 4, 5]].tolist())
    assert fit.status == "constant x: galpha, x:galpha; the baseline is gBeta, x:gBeta"
    assert fit.predict(rows).value == near(expected.fittedvalues.to_numpy())
    assert math.isnan(fit.predict({"x": 3, "g": "alpha"}).value)
    assert fleet.table()["coef_x:ggamma"][0] == near(math.nan)


def test_windows_ranges_and_robust_inference_have_categories():
    frame = FRAME.assign(time=pd.to_datetime(FRAME.time - 1e8 + 1e8 % 86400, unit="s"))
    window = Regression(formula="y ~ x + h", window=50)
    window.extend(frame)
    assert window.fit().coef == near(
        smf.ols("y ~ x + h", frame[-50:]).fit().params.iloc[[0, 2, 1]].tolist()
    )
    coded, dummies = Regression(formula="y ~ x + h"), Regression()
    coded.extend(frame, at="time")
    dummies.extend(np.column_stack([frame.x, frame.h == "on"]), frame.y, at=frame.time)
    assert coded.fit("robust").stderr == near(dummies.fit("robust").stderr)
    start = frame.time[119]
    assert coded.change(start).level == near(dummies.change(start).level)
    assert coded.history("2d").coef_hon == near(dummies.history("2d").coef_x2)
    coded.forget(None, start)
    assert coded.fit().sse == near(smf.ols("y ~ x + h", frame[119:]).fit().ssr)
    coded.alter(half_life=50, sample=10)
    assert coded.fit().terms == ("(Intercept)", "x", "hon")


def test_a_missing_level_costs_its_row_and_an_unknown_one_has_no_prediction(make):
    bad = pd.DataFrame({"x": [1, 1, 1, math.nan], "g": [None, "", math.nan, "never"], "y": 1.0})
    regression = fitted("y ~ x + g", bad, make)
    regression.extend(pd.concat([bad, FRAME]))
    regression.add({"x": 1, "g": None, "y": 2})
    fit = regression.fit()
    assert_is_rs(fit, FITS["y ~ x + g"])
    assert fit.skipped == {"missing": 9}
    assert np.isnan(fit.predict(bad).value).all()


def test_mistakes_in_rows_change_nothing():
    regression = fitted("y ~ x + g")
    for rows, error, words in [
        (FRAME.drop(columns="g"), ValueError, "needs the column 'g'"),
        (FRAME.assign(g=1), ValueError, "'g' has levels such as 'alpha', and got a number"),
        (FRAME.assign(x="high"), TypeError, "x must be a number, as it was so far"),
        (FRAME.assign(x="1.5"), TypeError, "got text '1.5'"),
        (FRAME.assign(g=[f"id{i}" for i in FRAME.index]), ValueError, "'g' has too many levels"),
        (FRAME.assign(g=["a", 1] * 120), TypeError, "not both"),
    ]:
        with pytest.raises(error, match=words):
            regression.extend(rows)
    assert_is_rs(regression.fit(), FITS["y ~ x + g"])
    with pytest.raises(
        ValueError, match=r"'g' holds text or categories, and 'log\(g\)' needs numbers"
    ):
        fitted("y ~ log(g)")
    with pytest.raises(ValueError, match="'id' has too many levels"):
        fitted("y ~ id * g", FRAME.assign(id=[f"id{i % 60}" for i in FRAME.index]))
    with pytest.raises(TypeError, match="y is needed"):
        Regression().extend(FRAME)


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("", "expected a column"),
        ("y", "expected ~"),
        ("y ~", "expected a column"),
        ("y ~ x +", "expected a column"),
        ("y ~ x z", "expected an operator"),
        ("y ~ x^2", r"write I\(x\^2\)"),
        ("y ~ .", "expected a column"),
        ("y ~ 0", "a term or an intercept"),
        ("y ~ y", "on both sides"),
        ("y + z ~ x", "expected ~"),
        ("y ~ poly(x, 2)", "raw = TRUE"),
        ("y ~ exp(x)", "no function 'exp'"),
        ("y ~ __import__('os').system('true')", "no function '__import__'"),
        ("y ~ log(log(x))", "applies to one column"),
        ("y ~ season(t, '1M')", "period of a season"),
        ("y ~ season(t, '1d', 0)", "harmonics must be"),
        ("y ~ x + factor(x)", "both in factor"),
        ("y ~ " + "(" * 1000 + "x" + ")" * 1000, "nest at most"),
        ("y ~ " + "*".join("abcdefghijklmnopqrstuvw"), "at most 200 terms"),
    ],
    ids=lambda text: text[:30],
)
def test_what_is_no_formula_is_refused(formula, words):
    with pytest.raises(ValueError, match=words):
        Regression(formula=formula)


def test_other_options_must_not_contradict_a_formula():
    for options in ({"degree": 2}, {"intercept": False}, {"y_transform": "log"}, {"x_names": "z"}):
        with pytest.raises(ValueError, match="cannot stand beside a formula"):
            Regression(formula="y ~ x", **options)
    with pytest.raises(ValueError, match="formula cannot change"):
        fitted("y ~ x").alter(formula="y ~ x + g")
    (empty := Regression(formula="y~x")).alter(formula="y~x+g")
    empty.merge(fitted("y  ~  x + g"))
    assert_is_rs(empty.fit(), FITS["y ~ x + g"])


def test_unusual_names_stand_in_backticks():
    frame = FRAME.rename(columns={"x": "flow (l/s)", "g": "a`b", "y": "größe"})
    fit = fitted(r"größe ~ `flow (l/s)` + `a\`b`", frame).fit()
    assert fit.terms[1:3] == ("flow (l/s)", "a`bBeta")
    assert fit.coef == near(FITS["y ~ x + g"]["coef"])
    assert fit.drop("flow (l/s)").coef == near(FITS["y ~ g"]["coef"])


def test_a_small_device_needs_no_pandas():
    program = """
import sys, livefit
reg = livefit.Regression(formula="y ~ x + g")
for x, g, y in [(1, "b", 5), (2, "a", 4), (3, "b", 9), (4, "a", 8)]:
    reg.add({"x": x, "g": g, "y": y})
print(*reg.fit().coef.round(9) + 0, {"pandas", "pyarrow", "polars"} & set(sys.modules))
"""
    done = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    )
    assert done.stdout == "0.0 2.0 3.0 set()\n"


def test_a_server_keeps_levels_across_a_kill(server):

    with connect(server.address) as client:
        stream = client.stream("s", formula="y ~ x * g")
        for start in range(0, len(FRAME), 30):
            stream.extend(BASELINE_LAST[start : start + 30])
            stream.flush()
        server.kill()
        server.start()
        assert_is_rs(stream.fit(), FITS["y ~ x * g"])


@pytest.mark.parametrize("garbage", ["N/A", "unavailable", " NaN", "#DIV/0!"])
@pytest.mark.parametrize("formula", [None, "y ~ x"])
def test_a_bad_first_reading_makes_no_category(make, garbage, formula):
    regression = make(formula=formula)
    with pytest.raises((TypeError, ValueError), match="must be a number"):
        regression.extend(*([{"x": [garbage], "y": [1]}] if formula else [[garbage], [1]]))
    regression.extend(*([{"x": [0, 1], "y": [1, 3]}] if formula else [[0, 1], [1, 3]]))
    assert regression.fit().coef == near([1, 2])


@pytest.mark.parametrize(
    ("options", "x", "y"),
    [
        ({"missing": -200}, 1, -200),
        ({"y_range": (0, 99)}, 1, 100),
        ({"x_range": (0, 9)}, 10, 1),
        ({}, -1, 1),
    ],
)
def test_a_skipped_row_brings_no_level(options, x, y):
    regression = Regression(formula="y ~ sqrt(x) + g", **options)
    regression.extend({"x": [0, 1, 0, 1], "g": list("bbcc"), "y": [1, 3, 5, 7]})
    regression.add({"x": x, "g": "a", "y": y})
    assert regression.fit().coef == near([1, 2, 4])


def test_terms_never_share_a_name():
    frame = FRAME.assign(hon=FRAME.x, **{"x:z": FRAME.z**2})
    trace = (regression := Regression(formula="y ~ h + hon")).trace(frame)
    expected = smf.ols("y ~ h + x", frame).fit().params.tolist()
    assert regression.fit().terms == ("(Intercept)", "hon.1", "hon")
    assert trace.coef[-1] == near(expected)
    assert regression.fit().test({"hon": 1}).value == near(expected[2])
    rows = fitted("y ~ `x:z` + x:z", frame).fit().anova()
    assert [row.term for row in rows[:2]] == ["x:z", "x:z.1"]


def test_the_summary_of_a_mean_explains_nothing_as_in_r():
    summary = str(fitted("y ~ 1").fit())
    assert "Residual standard error" in summary
    assert "F-statistic" not in summary
    assert "R-squared" not in summary


def test_what_a_category_beside_time_rules_out_is_said():
    frame = FRAME.assign(t=pd.to_datetime(FRAME.time, unit="s"))
    with pytest.raises(ValueError, match=r"'t' as a term of its own.*\['t', 't:hon'\]"):
        fitted("y ~ t * h", frame).fit().trend()
    summary = str(fitted("y ~ t + h", frame, ceiling=95).fit())
    assert "Limit of 95, not watched" in summary


def test_records_one_by_one_with_a_time_and_levels_between_reads(make):
    times = pd.date_range("2026-03-01", periods=len(FRAME), freq="h", tz="UTC").to_pydatetime()
    frame, regression = BASELINE_LAST.assign(t=times), make(formula="y ~ t + g")
    for i, (t, g, y) in enumerate(zip(times, frame.g, frame.y, strict=True)):
        regression.add({"y": y, "g": g, "t": t})
        if i % 50 == 7:
            regression.fit()
        if i % 50 == 20:  # A number is no level's code.
            with pytest.raises(ValueError, match="got a number"):
                regression.add({"y": y, "g": 0, "t": t})
            with pytest.raises(ValueError, match="got a number"):
                regression.add([t.timestamp(), 0], y)
    expected = smf.ols("y ~ s + g", frame.assign(s=3600 * np.arange(len(frame)))).fit()
    fit = regression.fit()
    assert (fit.n, fit.last_at) == (len(frame), times[-1].timestamp())
    assert (fit.coef[1], fit.sse) == near((expected.params["s"], expected.ssr))
