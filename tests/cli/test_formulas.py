"""Formulas, categories and outliers from the command line, against R and statsmodels."""

import csv
import io
import json

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import livefit
from livefit.cli.demo import running_server
from tests.agents.test_line_protocol import T, write
from tests.cli.test_commands import as_json, run
from tests.commands import livefit_command
from tests.exact import close
from tests.formats import DATA

FILE = DATA / "formulas/formulas.csv"
FRAME = pd.read_csv(FILE)
R = json.loads((DATA / "formulas/formulas.json").read_text())
OF_R = {case["formula"]: case for case in R["fits"] if not case["weighted"]}


def saved(tmp_path, frame, name="f.csv"):
    frame.to_csv(tmp_path / name, index=False)
    return tmp_path / name


def assert_is_of_r(fit, case):
    assert fit["terms"] == case["terms"]
    cov = [row[0] for row in fit["cov"]]
    for ours, theirs in ((fit["coef"], case["coef"]), (cov, case["intercept_cov"])):
        np.testing.assert_allclose(np.array(ours, float), theirs, 1e-9, 1e-12)


@pytest.mark.parametrize("case", R["fits"], ids=lambda case: case["formula"])
def test_formulas_give_the_figures_of_r(case):
    fit = as_json("fit", FILE, "--formula", case["formula"], *["--weight=w"] * case["weighted"])
    if "season" in case["formula"]:  # R numbers those terms.
        case = case | {"terms": fit["terms"]}
    assert_is_of_r(fit, case)


def test_a_category_without_a_formula_and_questions_about_it():
    case, command = OF_R["y ~ x + g"], ["fit", FILE, "-xx", "-xg", "-yy", "--interval=prediction"]
    command += ["--predict=23.8,alpha", "--predict", "G=beta, x=8.32", "--given=g=delta"]
    command += ["--solve", case["predictions"][2], "--time-to", 99, "--no-wander"]
    fit = as_json(*command)
    assert_is_of_r(fit, case)
    found = [each[end] for end in ("value", "lower", "upper") for each in fit["predict"]]
    assert found == close(np.reshape(case["predictions"], (3, 3))[:, :2].ravel())
    intercept, slope, _, delta, _ = case["coef"]
    assert fit["solve"][0]["value"] == close(21.28)
    assert fit["time_to"]["value"] == close((99 - intercept - delta) / slope)
    assert f"y at x = 8.32, g = Beta: {case['predictions'][1]:.4f} (95%" in run(*command).stdout


@pytest.mark.parametrize("formula", ["y ~ x + g", "y ~ g"])
def test_a_plot_with_a_category(tmp_path, formula):
    done = run("fit", FILE, "--formula", formula, "--plot", tmp_path / "p.png")
    assert (done.stderr, (tmp_path / "p.png").read_bytes()[:4]) == ("", b"\x89PNG")


def test_tests_and_dropped_terms():
    command = ["fit", FILE, "--formula=y ~ x * g + z", "--drop=x:g", "--test=x:g"]
    command += ["--test", "2*gdelta - ggamma = z + 1", "--test", "gdelta = ggamma, z"]
    fit, theirs = as_json(*command), smf.ols("y ~ x * g + z", FRAME).fit()
    joint, contrast, both = fit["test"]
    for found in (joint, fit["drop"]):
        assert [found[name] for name in ("f", "p", "df", "df_resid")] == close(R["nested"])
    assert fit["drop"]["fit"]["sse"] == close(smf.ols("y ~ x + g + z", FRAME).fit().ssr)
    assert both["f"] == close(theirs.f_test("g[T.delta] = g[T.gamma], z = 0").fvalue)
    theirs = smf.ols("y ~ x * C(g, Treatment('alpha')) + z", FRAME).fit()
    expected = theirs.t_test(([0, 0, 2, -1, 0, 0, 0, 0, -1], 1))
    assert [contrast["t"], contrast["lower"]] == close(
        [expected.tvalue.item(), expected.conf_int()[0, 0]]
    )
    assert fit["vif"][5] == close(1 / (1 - smf.ols("z ~ x * g", FRAME).fit().rsquared))
    assert "Without x:g:\ny ~ x + g + z" in run(*command).stdout


def test_a_term_may_have_operators_in_its_name():
    formula = "y ~ I(1/x) + log(x + 1) + I((x - 15)^2) + I(x * z)"
    [found] = as_json("fit", FILE, "--formula", formula, "--test=log(x+1)-I((x-15)^2)")["test"]
    assert found["value"] == close(OF_R[formula]["coef"][2] - OF_R[formula]["coef"][3])


@pytest.mark.parametrize(
    ("flags", "code", "message"),
    [
        (["--formula=y ~ x", "-xx"], 2, "takes the place of -x and -y"),
        (["--formula=y ~ nope"], 2, "no column 'nope'"),
        (["--formula=y ~ x +"], 2, "expected a column"),
        (["--formula=y ~ log(g)"], 1, "'g' holds 'alpha'"),
        (["--formula=y ~ factor(time)"], 1, "'time' has too many levels"),
        (["--formula=y ~ zero"], 1, "no coefficients, with n = 240: constant x"),
        (["--formula=y ~ factor(zero)"], 1, "no coefficients, with n = 240"),
        (["--formula=y ~ x + g", "--predict=3,nope"], 2, "'g' has no level 'nope'"),
        (["--formula=y ~ x + g", "--predict=Beta,3"], 2, "for 'x', expected a number"),
        (["--formula=y ~ x + g", "--predict=x=3,x=4"], 2, "once each"),
        (["--formula=y ~ x + g", "--predict=x=3"], 1, "a value for each of x, g"),
        (["--formula=y ~ x + g", "--test=g - x"], 2, "gBeta, gdelta"),
        (["--formula=y ~ x + g", "--test=x = 1, gBeta"], 2, "only with 0"),
        (["--formula=y ~ x + g", "--test="], 2, "--test takes terms"),
        (["--formula=y ~ x + g", "--drop=z"], 2, "The model has x, g"),
    ],
)
def test_mistakes_write_nothing(tmp_path, flags, code, message):
    done = run("fit", FILE, *flags, "--save", tmp_path / "m", "--trace", tmp_path / "t")
    assert (done.exit_code, message in done.stderr, list(tmp_path.iterdir())) == (code, True, [])


@pytest.mark.parametrize("by", [[], ["--by=h"]])
def test_a_trace_keeps_its_columns_when_the_baseline_comes_last(tmp_path, by):
    frame = FRAME.sort_values("g", key=lambda g: g == "alpha").replace({"g": {"gamma": "=g()"}})
    frame = frame.replace({"g": {"alpha": "!a"}}).assign(padding="." * 12_000)  # Several blocks.
    command = ["fit", saved(tmp_path, frame), "--formula=y ~ x + g", "--inference=anytime", *by]
    assert run(*command, "--trace", tmp_path / "t").exit_code == 0
    trace = pd.read_csv(tmp_path / "t")
    own = frame[frame.h == frame.h.iloc[-1]] if by else frame
    expected = smf.ols("y ~ x + g", own).fit().params
    assert trace.filter(like="coef_").iloc[-1].tolist() == close(expected.iloc[[0, 4, 1, 2, 3]])
    assert (trace.n.iloc[-1], trace.line.tolist()) == (len(own), list(range(2, 242)))
    assert ("'=g()" in set(trace.g), "p_x" in trace, "h" in trace) == (True, True, bool(by))


@pytest.mark.parametrize("by", [[], ["--by=h"]])
def test_outliers_are_left_out_with_their_lines(tmp_path, by):
    frame = FRAME.copy()
    frame.loc[[2, 100, 200], "y"] += [900, -700, 500]
    command = ["fit", saved(tmp_path, frame), "--formula=y ~ x + g", "--outliers=skip", *by]
    fit = as_json(*command)
    assert fit["left_out"] == {"spike": {"rows": 3, "lines": [4, 102, 202]}}
    clean = frame.drop([2, 100, 200])
    slope = smf.ols("y ~ x + g", clean[clean.h == "off"] if by else clean).fit().params["x"]
    assert (fit["members"][0]["coef_x"] if by else fit["coef"][1]) == close(slope)


def test_a_level_in_two_spellings_gets_a_warning(tmp_path):
    (tmp_path / "f").write_text("g,y\na,1\nb,2\nA.,3\nz\x1b[2J,4\nb,5\n")
    done = run("fit", tmp_path / "f", "--predict=z\x1b[2J")
    assert ("'a' and 'A.' are two levels" in done.stderr, "gz\\x1b[2J" in done.stdout) == (
        True,
        True,
    )
    assert "y at g = z\\x1b[2J: 4 (" in done.stdout


def test_questions_for_each_member():
    command = ["fit", FILE, "--formula=y ~ x + g", "--by=h", "--predict=3,delta", "--drop=g"]
    for member in as_json(*command, "--test=g", "--test=x")["members"]:
        own = FRAME[FRAME.h == member["key"]]
        fit = smf.ols("y ~ x + g", own).fit()
        f = fit.compare_f_test(smf.ols("y ~ x", own).fit())[0]
        expected = [fit.predict(own[:1].assign(x=3, g="delta")).item(), f, f, fit.params["x"]]
        assert [member[name] for name in ("predicted", "test_f", "drop_f", "test2")] == close(
            expected
        )


def test_apply_with_levels(tmp_path):
    run("fit", FILE, "--formula=y ~ x * g", "--save", tmp_path / "m")
    expected = OF_R["y ~ x * g"]["predictions"]
    (tmp_path / "f").write_text(f"G,x,y\n Beta ,8.32,{expected[1]}\nomega,1,1\n,1,1\n")
    for flags, head, value in (
        ([], "y_predicted", expected[1]),
        (["--solve"], "x_calibrated", 8.32),
    ):
        done = run("apply", tmp_path / "m", tmp_path / "f", *flags)
        rows = list(csv.DictReader(io.StringIO(done.stdout)))
        assert (float(rows[0][head]), rows[1][head]) == (close(value), "")
        assert [row[f"{head[0]}_note"] for row in rows] == ["", "unknown level of g", "no reading"]
        assert "unknown level of g (line 3)" in done.stderr
    (tmp_path / "f").write_text("x,y\n1,50\n2,51\n")
    assert "only a number" in run("apply", tmp_path / "m", tmp_path / "f").stderr


def test_totals(tmp_path):
    before, after = FRAME[:120], FRAME[120:].assign(y=lambda d: d.y - 5, padding="." * 20_000)
    after.loc[130, "y"], after.loc[230, "g"] = np.nan, "omega"
    run("fit", saved(tmp_path, before), "--formula=y ~ x + g", "--save", tmp_path / "m")
    command = ["apply", tmp_path / "m", saved(tmp_path, after), "--total"]
    fit, rows = smf.ols("y ~ x + g", before).fit(), after.drop([130, 230])
    summed = fit.t_test(smf.ols("y ~ x + g", rows).exog.sum(axis=0))
    value, sd = summed.effect.item(), summed.sd.item()
    margin = (summed.conf_int()[0, 1] - value) / sd * np.sqrt(sd**2 + len(rows) * fit.scale)
    found, savings = as_json(*command, "--independent"), value - rows.y.sum()
    names = ("n", "predicted", "upper", "actual", "savings", "savings_lower")
    assert [found[name] for name in names] == close(
        [118, value, value + margin, rows.y.sum(), savings, savings - margin]
    )
    assert {why: each["lines"] for why, each in found["left_out"].items()} == {
        "unknown level of g": [112],
        "no true y": [12],
    }
    # The daily cycle that this model lacks makes its errors correlated.
    assert as_json(*command)["upper"] > value + 1.2 * margin
    printed = run(*command, "-o", tmp_path / "out").stdout
    assert (f"Actual: {rows.y.sum():,.1f}" in printed, len(pd.read_csv(tmp_path / "out"))) == (
        True,
        120,
    )
    saved(tmp_path, rows.assign(y=np.nan))
    found = as_json(*command)
    assert (found["predicted"], "actual" in found, found["left_out"]) == (close(value), False, {})


def test_totals_of_members_and_those_that_cannot_be_had(tmp_path):
    command = ["apply", tmp_path / "m", FILE, "--total"]
    run("fit", FILE, "--formula=y ~ x", "--by=h", "--save", tmp_path / "m")
    members = as_json(*command, "--by=h", "--independent")["members"]
    assert [m["predicted"] for m in members] == close(FRAME.groupby("h").y.sum())
    assert "savings_upper" in run(*command, "--by=h", "--independent").stdout
    assert "--independent" in run(*command, "--by=h").stderr
    run("fit", FILE, "--formula=log(y) ~ x", "--save", tmp_path / "m")
    assert "does not add up" in run(*command).stderr
    assert "needs --total" in run(*command[:-1], "--independent").stderr


def test_push_show_and_alter(address, name, tmp_path, monkeypatch):
    monkeypatch.setenv("LIVEFIT_SERVER", address)
    frame = FRAME.sort_values("g", key=lambda g: g == "alpha")
    path = saved(tmp_path, frame[:100])
    assert "Sent 100" in livefit_command("push", name, path, "--formula=y ~ x * g + z").stderr
    saved(tmp_path, frame)
    assert "Sent 140" in livefit_command("push", name, path).stderr  # The stream has the formula.
    shown = as_json("show", name, "--test=x:g", "--drop=x:g", "--predict=z=0,x=3,g=alpha")
    assert [shown["test"][0]["f"], shown["drop"]["f"]] == close([R["nested"][0]] * 2)
    expected = smf.ols("y ~ x * g + z", FRAME).fit().predict(FRAME[:1].assign(x=3, z=0))
    assert shown["predict"][0]["value"] == close(expected[0])
    assert "leave out -x" in livefit_command("push", name, FILE, "-xw", "-yy").stderr
    assert "formula cannot change" in run("alter", name, "--formula=y ~ x").stderr
    assert run("alter", name, "--outliers=skip").exit_code == 0


def test_a_pipe_gives_a_formula_its_time(address, name):
    text = "g,y\n" + "a,1\nb,3\n" * 3
    done = livefit_command("push", name, "--formula=y ~ g + time", "--server", address, stdin=text)
    with livefit.connect(address) as client:
        fit = client.get(name).fit()
    assert (done.returncode, fit.n, fit.coef[1], fit.age < 60) == (0, 6, close(2), True)


def test_integer_keys(address, name, tmp_path, monkeypatch):
    monkeypatch.setenv("LIVEFIT_SERVER", address)
    with livefit.connect(address) as client:
        fleet = client.fleet(name, formula="y ~ x", history=True)
        fleet.extend("cyl", FRAME, at="time")
        (tmp_path / "m").write_bytes(fleet.to_bytes())
    for flags in (["--predict=3"], ["--where=a="], ["--compare"], ["--every=1000d"]):
        assert [m["key"] for m in as_json("show", name, *flags)["members"]] == [4, 6, 12]
        assert run("show", name, *flags).exit_code == 0
    assert "Against 240 true values" in run("apply", tmp_path / "m", FILE, "--by=cyl").stderr


def test_rules_with_formulas(tmp_path):
    rules = {"pump": "y ~ log(flow)", "room": "y ~ time + season(time, '1d')"}
    text = "".join(
        f'[[rule]]\nmatch = "{k}"\nformula = "{f}"\noutliers = "skip"\n' for k, f in rules.items()
    )
    (file := tmp_path / "livefit.toml").write_text(text)
    frame = FRAME[:40].assign(
        time=T + 3600 * np.arange(40), turns=lambda d: 2 * np.pi * (d.time % 86400) / 86400
    )
    with running_server("--config", file) as running, livefit.connect(running.address) as client:
        for row in frame.itertuples():
            write(
                running.url,
                f"pump,id=1 flow={row.x},p={row.y} {row.time}\nroom,id=1 t={row.y} {row.time}",
            )
        pump, room = (client.get(f"{name}/id=1").fit() for name in ("pump.p", "room.t"))
    assert pump.coef == close(smf.ols("y ~ np.log(x)", frame).fit().params)
    seasonal = smf.ols(f"y ~ I(time - {T}) + np.sin(turns) + np.cos(turns)", frame).fit()
    assert room.coef[1:] == close(seasonal.params.iloc[1:])
    file.write_text('[[rule]]\nmatch = "a"\nformula = "y ~ time"\ny = "p"\nx = "flow"\n')
    assert "line 5: the formula takes the place of x" in run("serve", "--config", file).stderr
