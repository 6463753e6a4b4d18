"""Windows, forgetting and row-by-row results."""

import numpy as np
import polars as pl
import polars_ols  # noqa: F401 (it adds `least_squares` to polars)
import polars_online
import pytest

import livefit

SLOW_PEER_ROWS = 10**6
UPDATES = 2000


def frame(points, n=None):
    return pl.DataFrame({"x": points[0][:n], "y": points[1][:n]})


def test_trace(measure, points):
    def last_slope():
        regression = livefit.Regression(window=1000)
        return regression.trace(*points, columns=["slope", "stderr", "r2"])["slope"][-1]

    slope = measure("trace trace_ols", "livefit", last_slope, len(points[0]))
    assert slope == pytest.approx(2, 1e-2)


def test_polars_rolling(measure, points):
    table = frame(points)
    slope = pl.rolling_cov("x", "y", window_size=1000) / pl.col("x").rolling_var(1000)
    last = measure(
        "trace", "polars rolling, slope only", lambda: table.select(slope)[-1, 0], len(table)
    )
    assert last == pytest.approx(2, 1e-2)


def test_polars_ols(measure, points):
    table = frame(points, SLOW_PEER_ROWS)
    rolling = pl.col("y").least_squares.rolling_ols(
        "x", window_size=1000, add_intercept=True, mode="coefficients"
    )
    last = measure("trace_ols", "polars-ols", lambda: table.select(rolling)[-1, 0], len(table))
    assert last["x"] == pytest.approx(2, 1e-2)


def test_half_life(measure, points):
    def slope():
        regression = livefit.Regression(half_life=200)
        regression.extend(*points)
        return regression.fit().slope

    assert measure("half_life", "livefit", slope, len(points[0])) == pytest.approx(2, 1e-2)


def test_polars_online(measure, points):
    table = frame(points, SLOW_PEER_ROWS)

    def slope():
        bank = polars_online.ModelBank(
            [polars_online.spec.ewridge("fit", targets=["y"], features=["x"], half_life=200.0)]
        )
        bank.fit(table)
        return bank.coef()["coef"][-1]

    assert measure("half_life", "polars-online", slope, len(table)) == pytest.approx(2, 1e-2)


SCORING = {
    "scoring": {"alarm_level": 0.999},
    "scoring_restarts": {"restart_after": 3},
    "scoring_half_life": {"alarm_level": 0.999, "half_life": 200},
}


@pytest.mark.parametrize("work", SCORING)
def test_scoring(measure, points, work):
    def alarms():
        regression = livefit.Regression(**SCORING[work])
        regression.extend(*points)
        return regression.fit().alarms / len(points[0])

    assert measure(work, "livefit", alarms, len(points[0])) == pytest.approx(0.001, 0.1)


def test_scoring_trace(measure, points):
    def scores():
        return livefit.Regression().trace(*points, columns=["predicted", "z"])["z"]

    assert measure("scoring_trace", "livefit", scores, len(points[0]))[9:].std() < 1.01


def test_polars_online_scoring(measure, points):
    table = frame(points, SLOW_PEER_ROWS)

    def errors():  # With an infinite half-life it takes twice as long.
        spec = polars_online.spec.ewridge("fit", targets=["y"], features=["x"], half_life=200.0)
        return polars_online.ModelBank([spec]).fit_predict(table)["fit"].struct.field("resid_y")

    work = " ".join([*SCORING, "scoring_trace"])
    assert measure(work, "polars-online fit_predict", errors, len(table))[99:].std() < 1.1


@pytest.mark.parametrize(("label", "size"), [("livefit", 10**6), ("livefit at window 100", 100)])
def test_add_and_fit_in_a_window(measure, points, label, size):
    regression = livefit.Regression(window=size)
    regression.extend(*points)
    pairs = np.column_stack(points)[:UPDATES].tolist()

    def update():
        for x, y in pairs:
            regression.add(x, y)
            fit = regression.fit()
        return fit

    assert measure("window_flat", label, update, UPDATES).n == size
