"""`solve` and `time_to`: a fit read backwards."""

import math
import pickle
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.stats

from examples import calibration, disks
from livefit import Regression
from tests import reference
from tests.exact import close, exact_fit

START = datetime(2026, 3, 1, tzinfo=UTC)
HOURS = np.arange(48)
TIMES = [START + timedelta(hours=int(hour)) for hour in HOURS]
NOISE = np.random.default_rng(3).normal(0, 0.3, 48)


def fitted(x, y, make=Regression, inference="classical", **options):
    reg = make(**options)
    reg.extend(x, y)
    return reg.fit(inference)


def fieller(x, y, reading, noise):
    """As in Draper and Smith's Applied Regression Analysis, on the exact fit."""
    exact, n = exact_fit(x, y), len(x)
    slope, sxx, s = exact.coef[1], np.var(x) * n, math.sqrt(exact.sse / (n - 2))
    t, distance = scipy.stats.t.ppf(0.975, n - 2), (reading - np.mean(y)) / slope
    g = (t * s / slope) ** 2 / sxx
    half = t * s / abs(slope) * math.sqrt(distance**2 / sxx + (1 - g) * (noise + 1 / n))
    return np.mean(x) + np.array([distance * (1 - g), distance - half, distance + half]) / (1 - g)


@pytest.mark.parametrize("slope", [0.4, -0.02])
def test_solve_is_fiellers(make, slope):
    y = 5 + slope * HOURS + NOISE
    fit = fitted(HOURS, y, make)
    assert fit.solve(y[20])[:3] == close(fieller(HOURS, y, y[20], 1))
    assert fit.solve(30, "confidence")[:3] == close(fieller(HOURS, y, 30, 0))
    assert fit.solve(30, weight=4)[:3] == close(fieller(HOURS, y, 30, 1 / 4))
    many = fit.solve(pd.Series([y[20], 30, None]))
    assert many.status.tolist() == ["ok", "ok", "no reading"]
    assert many.extrapolated.tolist() == [False, True, False]
    assert many.lower[:2] == close([fieller(HOURS, y, v, 1)[1] for v in (y[20], 30)])


SHAPES = {
    "line": ({}, lambda x: 2 + x),
    "origin": ({"intercept": False}, lambda x: 2 * x),
    "log x": ({"x_transform": "log"}, lambda x: 5 * np.log(x)),
    "reciprocal x": ({"x_transform": "reciprocal"}, lambda x: 40 / x),
    "square": ({"x_transform": "square", "x_offset": 12}, lambda x: (x - 12) ** 2 / 9),
    "parabola": ({"degree": 2}, lambda x: x + x * x / 9),
    "quintic": ({"degree": 5, "x_offset": 5}, lambda x: 2 * x + (x - 5) ** 3 / 30),
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("extra", [{}, {"y_transform": "log"}, {"half_life": 30}])
def test_the_ends_are_where_the_prediction_interval_meets_the_reading(shape, extra):
    options, truth = SHAPES[shape]
    x, raw = np.linspace(2, 10, 48), np.exp if "y_transform" in extra else np.asarray
    fit = fitted(x, raw(truth(x) + NOISE), **options, **extra)
    reading = float(raw(truth(6.0)))
    found = fit.solve(reading)
    assert (found.status, found.extrapolated) == ("ok", False)
    assert found.lower < found.value < found.upper
    back = fit.predict(found[:3], "prediction", original_scale=True)
    assert back.value[0] == close(reading)
    ends = sorted(abs(np.concatenate([back.lower[1:], back.upper[1:]]) / reading - 1))
    assert ends[:2] == close([0, 0], abs=1e-9)


@pytest.mark.parametrize("shape", ["line", "log x", "parabola"])
@pytest.mark.parametrize("noise", [0.3, 4])
@pytest.mark.slow
def test_solve_covers_as_it_says(shape, noise):
    (options, truth), random = SHAPES[shape], np.random.default_rng(5)
    x, hits = np.linspace(2, 10, 12), []
    for _ in range(400):
        fit = fitted(x, truth(x) + random.normal(0, noise, 12), **options)
        true = random.uniform(2, 10, 20)
        found = fit.solve(truth(true) + random.normal(0, noise, 20))
        hits.append((found.lower <= true) & (true <= found.upper))
    # An interval that is unbounded, or spans two roots, covers more.
    assert 0.935 < np.mean(hits) < (0.965 if noise < 1 else 1)


def test_what_cannot_be_solved_says_so():
    x = np.linspace(-3, 5, 48)
    flat = fitted(x, NOISE).solve(0.1)
    assert (flat.status, flat.lower, flat.upper) == ("unbounded", -math.inf, math.inf)
    for options in ({"degree": 2}, {"x_transform": "square"}):
        for noise in (0, NOISE / 30):
            bowl = fitted(x, x * x + noise, **options)
            two, one, none = map(bowl.solve, (4, 16, -5))
            assert (two.status, two.roots) == ("two roots", close((-2, 2), 0.01))
            assert two[:3] == close([math.nan, -2, 2], 0.01)
            assert (one.status, one.value, one.extrapolated) == ("ok", close(4, 0.01), False)
            assert (none.status, none[:3]) == ("no root", close([math.nan] * 3))
    assert fitted(x, 1 + 2 * x, degree=3).solve(5)[:3] == close([2, 2, 2])
    bare = fitted([1, 3], [10, 30]).solve(20)
    assert (bare[:3], bare.status) == (close((2, math.nan, math.nan)), "too few points")
    assert fitted([1, 2, 3], [7, 7, 7]).solve(7).status == "no fit"
    assert Regression().fit().solve(1).status == "no fit"
    assert fitted(x, x).solve([]).value.shape == (0,)


def test_given_holds_other_predictors(make):
    random = np.random.default_rng(1)
    x = pd.DataFrame(random.uniform(0, 10, (48, 2)), columns=["gas", "celsius"])
    fit = fitted(x, 3 * x.gas - x.celsius + NOISE, make)
    gas = fit.solve([10, 10], given={"celsius": [5, 50]})
    assert gas.value == close([5, 20], 0.02)
    assert gas.extrapolated.tolist() == [False, True]
    assert fit.predict([gas.lower[0], 5], "prediction").upper == close(10)
    assert fit.solve(10, given=5).value == close(gas.value[0])
    for named in ({"gas": 5}, pd.Series({"gas": 5}), pd.Series([5], name="gas")):
        assert fit.solve(10, given=named).value == close(5, 0.05)
    for mistake in (None, {"humidity": 1}, {"gas": 1, "celsius": 2}, {"celsius": [1, 2]}):
        with pytest.raises(ValueError, match="given"):
            fit.solve(10, given=mistake)


# Each line's status toward 90: as a ceiling, as a floor, and with no direction.
LINES = {
    "filling": (40 + 0.5 * HOURS, "approaching", "reached", "approaching"),
    "draining": (80 - 0.5 * HOURS, "moving away", "reached", "moving away"),
    "flat": (50 + 0 * HOURS, "no clear trend", "reached", "no clear trend"),
    "just filled": (70 + 0.5 * HOURS, "reached", "moving away", "reached"),
    "long full": (97 + 0 * HOURS, "reached", "no clear trend", "no clear trend"),
    "level with it": (89.9 + 0 * HOURS, "reached", "reached", "no clear trend"),
    "past it and rising": (95 + 0.5 * HOURS, "reached", "moving away", "moving away"),
    "falling to it": (140 - 0.5 * HOURS, "reached", "approaching", "approaching"),
    "fallen through it": (100 - 0.5 * HOURS, "moving away", "reached", "reached"),
    "one full row": ([99], "reached", "no clear trend", "no clear trend"),
    "one row": ([9], "no clear trend", "reached", "no clear trend"),
}


@pytest.mark.parametrize("inference", ["classical", "robust", "anytime"])
def test_time_to_looks_only_forward(make_fleet, inference):
    fleet = make_fleet(robust=True)
    for key, (y, *_) in LINES.items():
        fleet.extend([key] * len(y), TIMES[: len(y)], y + NOISE[: len(y)])
    for column, direction in enumerate(["up", "down", None], 1):
        table = fleet.table(inference, time_to=90, direction=direction)
        expected = {key: line[column] for key, line in LINES.items()}
        assert dict(zip(table.key, table.forecast, strict=True)) == expected
        for row in pl.DataFrame(table).iter_rows(named=True):
            one = fleet[row["key"]].fit(inference).time_to(90, direction)
            assert str(one).startswith(row["forecast"])
            assert (one.fitted, one.remaining) == close((row["fitted"], row["remaining"]))
            assert (one.value.timestamp() if one.value else math.nan) == close(row["reaches_at"])
            assert (one.direction or "") == row["direction"]
            assert not row["reaches_lower"] < row["last_at"]
    found = {key: side for key, side in zip(table.key, table.direction, strict=True) if side}
    rising, falling = ("filling", "just filled"), ("falling to it", "fallen through it")
    assert found == dict.fromkeys(rising, "up") | dict.fromkeys(falling, "down")


@pytest.mark.parametrize("missing", [0, 1, 20])
def test_a_threshold_may_equal_a_missing_value(missing):
    forecast = fitted(HOURS[2:19], 100 - 2 * HOURS[2:19], missing=missing).time_to(missing)
    assert (forecast.status, forecast.value) == ("approaching", close(50 - missing / 2))


def test_time_to_is_a_timestamp_with_fiellers_interval(make):
    y = 40 + 0.5 * HOURS + NOISE
    forecast = fitted(TIMES, y, make).time_to(90)
    hours = [
        (end - START) / timedelta(hours=1)
        for end in (forecast.value, forecast.lower, forecast.upper)
    ]
    assert hours == close(fieller(HOURS, y, 90, 0))
    assert forecast.remaining == close((hours[0] - 47) * 3600)
    assert (forecast.extrapolated, forecast.curvature) == (True, "")
    assert "extrapolates 2.2" in str(forecast)


def test_a_direction_settles_what_a_flat_line_means():
    battery = fitted(TIMES, 80 + NOISE)
    assert (battery.time_to(20).status, battery.time_to(20).direction) == ("no clear trend", None)
    noisy = fitted(range(10), [80, 81, 76, 79, 74, 77, 73, 77, 71, 73])
    assert noisy.time_to(20).status == "approaching"
    assert "direction" in str(battery.time_to(20))
    floor = battery.time_to(20, "down")
    assert (floor.status, floor.value, floor.upper) == ("no clear trend", None, None)
    assert battery.predict(floor.lower).lower == close(20, 1e-6)
    assert fitted(TIMES, 120 - 0.5 * HOURS + NOISE).time_to(90, "up").status == "reached"


@pytest.mark.parametrize("transform", ["log", "sqrt", "reciprocal"])
def test_time_to_on_another_scale(transform):
    undo = {"log": np.exp, "sqrt": np.square, "reciprocal": lambda v: 1 / (9 - v)}[transform]
    fit = fitted(HOURS, undo(1 + HOURS / 20), y_transform=transform)
    forecast = fit.time_to(undo(6))
    assert (forecast.status, forecast.direction) == ("approaching", "up")
    assert (forecast.value, forecast.fitted) == close((100, undo(3.35)))
    assert fit.time_to(undo(2)).status == "reached"


def test_time_to_with_another_predictor(make_fleet):
    fleet, load = make_fleet(), np.resize([1.0, 3.0, 2.0], 48)
    x = pd.DataFrame({"load": load, "time": TIMES})
    fleet.extend([7] * 48, x, HOURS + 10 * load)
    for given in (2, {"load": 2}, pd.DataFrame({"load": [2]})):
        assert fleet.table(time_to=120, given=given).remaining == close([53 * 3600])
    with pytest.raises(ValueError, match="given"):
        fleet.table(time_to=120)


def test_an_empty_fleet_has_the_columns(make_fleet):
    assert len(make_fleet(restart_after=2).table(time_to=1).forecast) == 0


@pytest.mark.parametrize(
    "mistake", [{"y": math.nan}, {"direction": "rising"}, {"level": 95}, {"interval": "band"}]
)
def test_mistakes_name_the_argument(mistake):
    with pytest.raises(ValueError, match=f"^{next(iter(mistake))}"):
        fitted(HOURS, NOISE).time_to(**{"y": 1} | mistake, wander=False)


def test_few_or_noisy_rows_short_of_the_value_have_not_reached_it():
    assert (
        fitted([0, 1, 2, 3], [10, 60, 20, 50]).time_to(85, "up", wander=False).status
        == "no clear trend"
    )
    noisy = fitted(HOURS, 90 + 10 * NOISE).time_to(95, "up", interval="prediction", wander=False)
    assert noisy.status == "no clear trend"
    assert "cannot be told from 90" in str(
        fitted(HOURS, 89.9 + NOISE).time_to(90, "up", wander=False)
    )
    broken = fitted(np.c_[HOURS, 0 * HOURS], HOURS).time_to(9, given=1, wander=False)
    assert (broken.status, math.isnan(broken.fitted)) == ("no clear trend", True)


def test_checks_of_other_rows_are_not_passed_off_as_the_fits(make):
    reg = make()
    reg.extend(HOURS, HOURS**2 + NOISE)
    fit = reg.fit()
    reg.reset()
    reg.extend(HOURS, HOURS + NOISE)
    assert fit.time_to(1e5, wander=False).curvature is None


def test_a_printed_forecast_shows_curvature(make):
    fit = fitted(HOURS, HOURS**2 / 50 + NOISE, make)
    assert "Distrust it: the relation is curved: try degree=2" in str(
        fit.time_to(200, wander=False)
    )
    for unchecked in (pickle.loads(pickle.dumps(fit)), fitted(HOURS, HOURS, make, sample=0)):
        assert "not checked for curvature" in str(unchecked.time_to(200, wander=False))


@pytest.mark.parametrize("path", reference.cases("messy/mauna_loa.json"))
def test_carbon_dioxide(make, path):
    _, year, ppm, _ = reference.load(path)
    line, parabola = (fitted(year, ppm, make, degree=d).time_to(450, wander=False) for d in (1, 2))
    assert line.value == close(2046.7, 0, 0.05)
    assert (line.value, line.lower, line.upper) == close(fieller(year, ppm, 450, 0))
    assert parabola.value == close(2034.5, 0, 0.05)
    assert "curved" in str(line)


@pytest.mark.parametrize("seed", [1, 2])
def test_the_disks_example(make_fleet, seed):
    found, false, silent_apart = disks.main(make_fleet(restart_after=3), seed)
    assert (found >= 0.95, false <= 0.01, silent_apart) == (True, True, True)


def test_the_calibration_example(make):
    held, drifting = calibration.main(make())
    assert np.mean(held[: calibration.DRIFT_BEGINS - 1]) == close(0.95, 0, 0.03)
    assert drifting == list(range(calibration.DRIFT_BEGINS, 9))
