"""Formulas, outliers and grouped rolling fits. Each contender starts from the same pandas frame."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

import livefit

DAY = 86_400


@pytest.fixture(scope="module")
def frame():
    random, n = np.random.default_rng(4), 5_000_000
    x, level = random.uniform(0, 100, n), random.integers(0, 5, n)
    names = np.array(["north", "south", "east", "west", "centre"], object)
    y = 1 + 2 * x + level + random.normal(size=n)
    return pd.DataFrame({"x": x, "g": names[level], "key": random.integers(0, 1000, n), "y": y})


def fitted(rows, **options):
    (regression := livefit.Regression(**options)).extend(rows)
    return regression.fit()


@pytest.mark.parametrize("contender", ["livefit", "statsmodels"])
def test_categories(measure, frame, contender):
    def ours():
        fit = fitted(frame, formula="y ~ x * g")
        return fit.coef[1], fit.stderr[1]

    def theirs():
        fit = smf.ols("y ~ x * g", frame).fit()
        return fit.params["x"], fit.bse["x"]

    slope, _ = measure("formula", contender, ours if contender == "livefit" else theirs, len(frame))
    assert slope == pytest.approx(2, 1e-3)


@pytest.mark.parametrize("contender", ["livefit", "numpy lstsq"])
def test_seasons(measure, contender):
    seconds = 1_700_000_000 + 10 * np.arange(2_000_000)
    noise = np.random.default_rng(5).normal(size=len(seconds))
    y = 3 * np.sin(2 * np.pi * seconds / DAY) + noise
    rows = pd.DataFrame({"time": pd.to_datetime(seconds, unit="s"), "y": y})

    def ours():
        return fitted(rows, formula="y ~ time + season(time, '1d', 3)").coef

    def theirs():
        t = (rows.time.to_numpy() - np.datetime64("2023-11-14")) / np.timedelta64(1, "D")
        waves = [wave(2 * np.pi * k * t) for k in (1, 2, 3) for wave in (np.sin, np.cos)]
        return np.linalg.lstsq(np.column_stack([np.ones(len(t)), t, *waves]), rows.y.to_numpy())[0]

    coef = measure("seasons", contender, ours if contender == "livefit" else theirs, len(rows))
    assert coef[2] == pytest.approx(3, 1e-2)


@pytest.mark.parametrize("contender", ["livefit", "statsmodels RLM"])
def test_outliers(measure, frame, contender):
    random, x = np.random.default_rng(6), frame.x[:1_000_000]
    y = 2 * x + random.normal(size=len(x)) + 230 * (random.random(len(x)) < 0.02)
    rows = pd.DataFrame({"x": x, "y": y})

    def ours():
        return fitted(rows, formula="y ~ x", outliers="skip").intercept

    def theirs():
        return sm.RLM(rows.y, sm.add_constant(rows.x)).fit().params["const"]

    intercept = measure("outliers", contender, ours if contender == "livefit" else theirs, len(x))
    assert abs(intercept) < 0.1


@pytest.mark.parametrize("contender", ["livefit", "polars over"])
@pytest.mark.parametrize(("name", "n"), [("fleet_trace", 5_000_000), ("fleet_trace_short", 10**6)])
def test_grouped_rolling_slopes(measure, frame, contender, name, n):
    frame = frame[:n]

    def ours():
        return livefit.Fleet(window=100).trace(frame.key, frame.x, frame.y, columns="slope").slope

    def theirs():
        slope = pl.rolling_cov("x", "y", window_size=100) / pl.col("x").rolling_var(100)
        rows = pl.from_pandas(frame[["key", "x", "y"]])
        return rows.select(slope.over("key")).to_series().to_numpy()

    work = ours if contender == "livefit" else theirs
    assert measure(name, contender, work, len(frame))[-1] == pytest.approx(2, 0.05)
