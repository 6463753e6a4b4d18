"""Trends and forecasts allow for wander by default, in every memory and through every front."""

import math
import pickle
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from livefit import Fleet, Regression
from tests import reference
from tests.exact import close
from tests.series import DAY, HOUR, MINUTE, START, ar1, as_dates, readings

T = START + 5 * MINUTE * np.arange(2000)
AXES = {"dates": as_dates(T), "numbers": np.arange(2000.0)}
MEMORIES = [{}, {"window": 1000}, {"half_life": 300}, {"restart_after": 3}]
WALK = ar1(np.random.default_rng(1), 2000, 0).cumsum()


def fit_of(x, y, make=Regression, **options):
    regression = make(**options)
    regression.extend(x, y)
    return regression.fit()


def sensor(name):
    table = pd.read_csv(reference.outside(f"sensors/{name}.csv.gz"), parse_dates=["timestamp"])
    return table.timestamp.to_numpy(), table.value.to_numpy()


@pytest.mark.parametrize("axis", AXES)
@pytest.mark.parametrize("options", MEMORIES, ids=str)
def test_wander_is_seldom_a_trend(axis, options):
    random = np.random.default_rng(2)
    fits = [fit_of(AXES[axis], ar1(random, 2000, 0.9), **options) for _ in range(100)]
    assert sum(fit.trend().p < 0.05 for fit in fits) <= 7
    assert sum(fit.p[1] < 0.05 for fit in fits) > 40


@pytest.mark.parametrize("axis", AXES)
@pytest.mark.parametrize("options", MEMORIES, ids=str)
def test_clean_lines_get_the_textbooks_answer(axis, options):
    fits = [
        fit_of(AXES[axis], readings(2000, 5 * MINUTE, seed=i)[1], **options) for i in range(100)
    ]
    assert sum(fit.wanders for fit in fits) <= 8
    fit, x = next(fit for fit in fits if not fit.wanders), AXES[axis][-5:]
    assert fit.trend() == close((fit.slope, *fit.confint()[1], fit.p[1]))
    assert np.array(fit.forecast(x)) == close(np.array(fit.predict(x, "prediction")))
    assert fit.time_to(99).remaining == fit.time_to(99, wander=False).remaining


def test_a_random_walk_is_forecast_from_where_it_is(make):
    fit, local = fit_of(as_dates(T), WALK, make), fit_of(as_dates(T), WALK)
    steps = np.array([10, 100, 400])
    ahead = fit.forecast(T[-1] + 5 * MINUTE * steps)
    assert abs(ahead.value[0] - WALK[-1]) < 2
    widths = (ahead.upper - ahead.value) / (1.96 * np.sqrt(steps))
    assert (widths > 0.9).all()
    assert widths[1:].max() < 1.5
    assert fit.coef[1] == close(sm.OLS(WALK, sm.add_constant(T - START)).fit().params[1])
    for twin in (local, pickle.loads(pickle.dumps(fit))):
        assert (twin.trend(), twin.last_y) == (close(fit.trend()), WALK[-1])
    assert "These allow for wander" in str(fit)


@pytest.mark.parametrize("options", [*MEMORIES, {"window": "2d"}, {"half_life": "1d"}], ids=str)
@pytest.mark.parametrize("axis", AXES)
def test_a_fit_keeps_its_forecast_as_rows_go_on(options, axis):
    regression, x = Regression(**options), AXES[axis]
    at = T if regression._stream.model.options.by_time else [None] * 2000
    for i in range(1000):
        regression.add(x[i], WALK[i], at=at[i])
    early, twin = regression.fit(), pickle.loads(pickle.dumps(regression)).fit()
    expected = twin.trend()
    for i in range(1000, 2000):
        regression.add(x[i], WALK[i], at=at[i])
    assert (early.trend(), early.last_y, early.wanders) == (close(expected, 1e-6), WALK[999], True)


@pytest.mark.parametrize("axis", AXES)
def test_chunks_do_not_change_a_forecast(axis):
    regression = Regression()
    for part in np.split(np.arange(2000), [1, 3, 40, 41, 900]):
        regression.extend(AXES[axis][part], WALK[part])
    assert regression.fit().trend() == close(fit_of(AXES[axis], WALK).trend(), 1e-7)


def test_a_batch_for_several_threads_has_the_same_forecast():
    x, y, parts = (
        np.arange(2.2e6),
        ar1(np.random.default_rng(3), 2_200_000, 0).cumsum(),
        Regression(),
    )
    y[-1] = math.nan
    for part in np.array_split(np.arange(len(x)), 3):
        parts.extend(x[part], y[part])
    whole = fit_of(x, y)
    assert (whole.trend(), whole.last_y) == (close(parts.fit().trend(), 1e-6), y[-2])


def test_an_x_that_falls_is_no_time():
    x = np.random.default_rng(4).permutation(2000)
    assert not fit_of(x, WALK).wanders
    assert fit_of(as_dates(T[x]), WALK[x]).trend() == close(fit_of(as_dates(T), WALK).trend(), 1e-7)


@pytest.mark.parametrize("options", [{}, {"window": 1500}], ids=str)
def test_other_predictors_are_allowed_for(options):
    load = np.random.default_rng(5).normal(size=2000)
    fit = fit_of({"load": load, "time": as_dates(T)}, WALK + 100 * load, **options)
    alone = fit_of(as_dates(T), WALK, **options)
    ahead, expected = fit.forecast([2, T[-1] + HOUR]), alone.forecast(T[-1] + HOUR)
    assert abs(ahead.value - 200 - expected.value) < 3
    assert fit.trend().p > 0.05
    assert fit.time_to(WALK[-1] + 190, given={"load": 2}, direction="up").status == "reached"


@pytest.mark.parametrize("transform", ["log", "reciprocal"])
def test_a_transform_is_undone(transform):
    y = np.exp(3 + np.arange(2000) / 1000 + WALK / 300)
    fit = fit_of(as_dates(T), y, y_transform=transform)
    assert fit.forecast(T[-1], original_scale=True).value == close(y[-1], 0.1)
    assert (fit.time_to(1.2 * y[-1]).status, fit.time_to(1.2 * y[-1]).direction) == (
        "approaching",
        "up",
    )
    assert fit.time_to(0.7 * y[-1], direction="up").status == "reached"


def test_a_daily_cycle_is_named_and_its_peak_comes_first(make):
    days = (T - START) / DAY
    y = 60 + days + 10 * np.sin(2 * np.pi * days) + ar1(np.random.default_rng(6), 2000, 0)
    fit = fit_of(as_dates(T), y, make)
    forecast = fit.time_to(80)
    assert (fit.cycles, forecast.cycles, "a daily cycle" in str(forecast)) == (
        ("daily",),
        ("daily",),
        True,
    )
    assert abs(forecast.value.timestamp() - START - 10.2 * DAY) < 1.1 * DAY
    assert fit.forecast(START + 8.25 * DAY).value == close(78.25, 0.02)


def test_the_real_hosts():
    saturated, stepped = sensor("ec2_cpu_utilization_ac20cd"), sensor("rds_cpu_utilization_cc0c53")
    fleet = Fleet(ceiling=95)
    for key, (t, y) in {"saturated": saturated, "stepped": stepped}.items():
        fleet.extend([key] * len(y), t, y)
    assert fleet.table().forecast.tolist() == ["reached", "no clear trend"]
    assert [fit_of(*each).time_to(95, "up").status for each in (saturated, stepped)] == [
        "reached",
        "no clear trend",
    ]
    assert fit_of(*saturated).time_to(95, wander=False).remaining > 10 * DAY


def test_growing_taxi_rides_reach_the_limit_at_a_peak():
    t, y = sensor("nyc_taxi")
    days = (t - np.datetime64("2014-09-08")) / np.timedelta64(1, "D")
    past = (days >= 0) & (days < 28)
    y = 30 + 45 * (y - y[past].min()) / np.ptp(y[past]) + days / 2
    first = pd.Timestamp(t[(days >= 0) & (y >= 95)][0], tz="UTC")
    forecast = fit_of(t[past], y[past]).time_to(95, interval="prediction")
    assert forecast.cycles == ("daily", "weekly")
    assert forecast.lower < first < forecast.upper
    assert forecast.value - first < timedelta(days=15)


@pytest.mark.parametrize("options", [*MEMORIES, {"sample": 9}, {"history": True}], ids=str)
def test_a_fleets_table_has_each_members_trend(make_fleet, options):
    fleet, rising = make_fleet(ceiling=1000, **options), WALK + np.arange(2000) / 3
    fleet.extend(np.repeat(["walk", "rising"], 2000), np.tile(as_dates(T), 2), np.r_[WALK, rising])
    table = fleet.table()
    for i, fit in enumerate(fleet[key].fit() for key in table.key):
        found = table.trend[i], table.trend_lower[i], table.trend_upper[i], table.trend_p[i]
        assert (fit.wanders, found, table.forecast[i]) == (
            True,
            close(fit.trend(), 1e-6),
            fit.time_to().status,
        )
    assert (table.forecast[0], table.last_y.tolist()) == ("approaching", [rising[-1], WALK[-1]])


def by_points(fleet, keys, x, y):
    for row in zip(keys.tolist(), x.tolist(), y.tolist(), strict=True):
        fleet.add(*row)


def by_pairs(fleet, *columns):
    for start in range(0, len(columns[0]), 2):
        fleet.extend(*(column[start : start + 2] for column in columns))


def with_reads(fleet, *columns):
    for rows in np.split(np.arange(len(columns[0])), [2, 4, 6, 100]):
        fleet.extend(*(column[rows] for column in columns))
        fleet.table()


def at_once(fleet, *columns):
    fleet.extend(*columns)


@pytest.mark.parametrize("feed", [at_once, by_points, by_pairs, with_reads])
@pytest.mark.parametrize("options", [{}, {"half_life": 300}, {"restart_after": 9}], ids=str)
def test_members_along_a_rising_number_allow_for_wander(make_fleet, feed, options):
    fleet, x, ys = make_fleet(**options), AXES["numbers"], [WALK, WALK + np.arange(2000) / 3]
    feed(fleet, np.tile([0, 1], 2000), x.repeat(2), np.column_stack(ys).ravel())
    alone = [fit_of(x, y, **options).trend() for y in ys]
    table = fleet.table()
    assert table.trend_upper.tolist() == close([trend.upper for trend in alone], 0.05)
    assert (table.p[0] < 1e-6, table.trend_p[0] > 0.05) == (True, True)


@pytest.mark.parametrize("is_sorted", [False, True])
@pytest.mark.parametrize("first", [math.nan, 0, np.arange(2000) % 7], ids=["dead", "stuck", "saw"])
def test_one_members_x_does_not_decide_for_the_fleet(first, is_sorted):
    keys, x = np.tile(np.arange(8), 2000), AXES["numbers"].repeat(8).astype(float)
    x[keys == 0] = first
    rows = keys.argsort(kind="stable") if is_sorted else slice(None)
    (fleet := Fleet()).extend(keys[rows], x[rows], WALK.repeat(8)[rows])
    assert fleet[3].fit().trend() == close(fit_of(AXES["numbers"], WALK).trend(), 0.05)


@pytest.mark.parametrize(
    "bad",
    [(-999, 1, 1), (math.inf, 1, 1), (math.nan, 1, 1), (-5, 1, 1), (0, math.nan, 1), (0, 1, 0)],
    ids=str,
)
def test_skipped_rows_do_not_hide_that_x_rises(bad):
    table = np.column_stack([AXES["numbers"], WALK, np.ones(2000)])
    table[1::2] = bad
    (fleet := Fleet(missing=[-999], x_range=(-1, 1e99))).extend(np.zeros(2000, int), *table.T)
    assert fleet[0].fit().trend() == close(fit_of(AXES["numbers"][::2], WALK[::2]).trend(), 0.05)


def test_merges_of_a_row_each_allow_for_wander(make_fleet):
    """As Spark's sink makes them, when each micro-batch has one reading of each sensor."""
    fleet, x, y = make_fleet(), AXES["numbers"][:200], WALK[:200]
    for i in range(len(x)):
        (part := Fleet()).extend([0], x[[i]], y[[i]])
        fleet.merge(part)
    assert fleet[0].fit().trend() == close(fit_of(x, y).trend(), 0.05)


def test_a_large_undated_fleet_stays_small_until_wander_could_show():
    fleet, dated, keys = Fleet(), Fleet(), np.arange(5000)
    walks = np.random.default_rng(3).normal(size=(200, len(keys))).cumsum(axis=0)
    for x, y in enumerate(walks):
        fleet.extend(keys, np.full(len(keys), x), y)
        dated.extend(keys, np.full(len(keys), x), y, at=np.full(len(keys), x))
        if x == 3:
            assert fleet._stream.current().size() < 500 * len(keys)
    table = Fleet.from_bytes(fleet.to_bytes()).table()
    assert table.trend_p == close(dated.table().trend_p, 1e-6)
    assert (table.trend_p < 0.05).sum() < (table.p < 0.05).sum() / 5


@pytest.mark.parametrize("how", ["trace", "merge", "merge a member", "merge a first row"])
def test_undated_members_allow_for_wander_however_they_got_their_rows(how):
    fleet, other, keys, x = Fleet(), Fleet(), np.zeros(2000, int), AXES["numbers"]
    if how == "trace":
        fleet.trace(keys, x, WALK)
    elif how == "merge a member":
        fleet.extend([0], x[:1], WALK[:1])
        (rest := Regression()).extend(x[1:], WALK[1:])
        fleet[0].merge(rest)
    else:
        first, rest = (fleet, other) if how == "merge" else (other, fleet)
        first.extend([0], x[:1], WALK[:1])
        rest.extend(keys[1:], x[1:], WALK[1:])
        fleet.merge(other)
    assert fleet[0].fit().trend() == close(fit_of(x, WALK).trend(), 0.05)


@pytest.mark.parametrize("options", [*MEMORIES, {"alarm_level": 0.99}], ids=str)
def test_two_readings_past_the_limit_have_reached_it(make, options):
    stream = make(ceiling=95, floor=5, **options)
    stream.extend(as_dates(T), 50 + WALK / 1000 + ar1(np.random.default_rng(7), 2000, 0))
    for i, (y, status) in enumerate([(97, False), (None, False), (96, True), (50, False)], 1):
        stream.add(as_dates(T[-1] + i)[()], y)
        assert (stream.fit().time_to().status == "reached") == status
        assert stream.fit().last_y == (y or 97)
    stream.extend(as_dates(T[-1] + np.arange(5, 7)), [4, 3])
    assert (stream.fit().time_to().direction, "Limit of " in str(stream.fit())) == ("down", True)


def test_the_newest_reading_goes_by_time_and_is_merged_and_forgotten():
    early, late = Regression(), Regression()
    early.extend(as_dates(T[:9][::-1]), WALK[:9][::-1])
    late.extend(as_dates(T[9:20]), WALK[9:20])
    late.merge(early)
    assert (early.fit().last_y, late.fit().last_y, math.isnan(Regression().fit().last_y)) == (
        WALK[8],
        WALK[19],
        True,
    )
    late.forget(T[15])
    assert (late.fit().last_y, late.fit(end=T[3]).last_y) == (WALK[14], WALK[2])


def test_limits_are_checked():
    for options in ({"ceiling": math.nan}, {"floor": "low"}, {"floor": 5, "ceiling": 5}):
        with pytest.raises(ValueError, match="must be"):
            Regression(**options)
    with pytest.raises(ValueError, match="ceiling or floor"):
        Regression().fit().time_to()


@pytest.mark.parametrize(
    "y", [[70, 70, 70], [70.1, 70.2, 70.3, 70.4], [0] * 500, [70] * 30 + [71] * 2]
)
@pytest.mark.parametrize("inference", ["classical", "robust"])
def test_rounded_readings_give_no_interval_of_zero_width(y, inference):
    (regression := Regression()).extend(as_dates(T[: len(y)]), y)
    fit = regression.fit(inference)
    trend, ahead, arrival = fit.trend(), fit.forecast(T[len(y)], "confidence"), fit.time_to(95)
    assert (trend.upper - trend.lower) * (T[len(y)] - START) > 0.05
    assert ahead.upper - ahead.lower > 0.05
    assert arrival.lower != arrival.upper


@pytest.mark.parametrize("back", [4, 10, 50])
@pytest.mark.parametrize("options", MEMORIES, ids=str)
def test_a_spike_that_is_over_does_not_fill_the_disk(back, options):
    y = 50 + 0.3 * np.random.default_rng(0).normal(size=2000)
    y[-back] = 65535
    forecast = fit_of(AXES["dates"], y, ceiling=95, **options).time_to()
    assert (forecast.status in ("no clear trend", "moving away"), forecast.fitted < 95) == (
        True,
        True,
    )


def test_two_weeks_of_a_daily_cycle_have_no_weekly_one():
    days, random = np.arange(4032) / 288, np.random.default_rng(0)
    curve = 60 + 20 * np.sin(2 * np.pi * days) + days / 2
    fits = [
        fit_of(as_dates(START + DAY * days), curve + random.normal(size=4032)) for _ in range(20)
    ]
    assert sum(fit.cycles == ("daily",) for fit in fits) >= 18


def test_a_forecast_says_which_way_it_goes_and_what_the_limit_is():
    noise = np.random.default_rng(0).normal(0, 0.01, 2000)
    falling = str(fit_of(AXES["dates"], np.linspace(100, 99.5, 2000) + noise).time_to(95))
    assert ("y falls from 99" in falling, "set direction" in falling) == (True, True)
    assert "Limit of 95, no clear trend: y is" in str(fit_of(AXES["dates"], WALK, ceiling=95))
