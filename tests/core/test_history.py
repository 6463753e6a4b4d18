"""Any past range has the fit of its rows, whatever the order in which they came."""

import math
import pickle
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from livefit import Fleet, Regression
from tests.exact import close
from tests.series import DAY, HOUR, MINUTE, START, ar1, as_dates, assert_ols, readings

T, Y = readings(60 * 1440)
MEMORIES = [
    {},
    {"window": 100},
    {"window": "1h"},
    {"half_life": 50},
    {"half_life": "2h"},
    {"alarm_level": 0.99},
    {"restart_after": 3},
    {"restart_after": 3, "window": "1h"},
    {"restart_after": 3, "half_life": "2h"},
]


def fed(make, t=T, y=Y, **options):
    regression = make(**options)
    regression.extend(as_dates(t), y)
    return regression


def rows_of(fit, t=T):
    return (t >= fit.start) & (t < fit.end)


def ways(t, y, **options):
    """The same rows sorted, shuffled, newest first, in small batches and as merged shards."""
    order = np.random.default_rng(2).permutation(len(t))
    for parts in ([slice(None)], [order], [slice(None, None, -1)], np.array_split(order, 41)):
        regression = Regression(**options)
        for part in parts:
            regression.extend(t[part], y[part], at=t[part])
        yield regression
    for parts in (np.array_split(order, 5), np.array_split(np.arange(len(t)), 3)[::-1]):
        regression = Regression(**options)
        for part in parts:
            (shard := Regression(**options)).extend(t[part], y[part], at=t[part])
            regression.merge(shard)
        yield regression


def test_a_range_has_the_fit_of_its_rows(make):
    stream, start, end = fed(make), START + 40 * DAY, START + 41 * DAY
    fit = stream.fit(start=datetime.fromtimestamp(start, UTC), end=end)
    assert (fit.start, fit.end, fit.n) == (start, end, 1440)
    assert_ols(fit, T[rows_of(fit)], Y[rows_of(fit)])
    assert "Range: from 2024-01-18 00:00:00 UTC to before 2024-01-19" in str(fit)
    assert stream.fit(start="2024-01-18").n == 20 * 1440
    assert stream.fit(end=1000 * end).n == 41 * 1440
    assert math.isnan(stream.fit().start)
    for inference in ("robust", "anytime"):
        batch = fed(Regression, T[rows_of(fit)], Y[rows_of(fit)]).fit(inference)
        assert stream.fit(inference, start=start, end=end).confint() == close(batch.confint())


def test_edges_move_out_or_the_range_is_refused(make):
    stream, day = fed(make), START + 40 * DAY
    fit = stream.fit(start=day + 10 * MINUTE, end=day + 5.5 * HOUR)
    assert (fit.start, fit.end, fit.n) == (day, day + 6 * HOUR, 360)
    with pytest.raises(ValueError, match="edges are 2024-01-18T00:00:00Z and 2024-01-18T01:00:00Z"):
        stream.fit(start=day + 10 * MINUTE, end=day + 39 * MINUTE)
    last = stream.fit(last=timedelta(days=7))
    assert T[-1] - 7 * DAY - HOUR < last.start <= T[-1] - 7 * DAY
    assert_ols(last, T[rows_of(last)], Y[rows_of(last)])
    assert stream.fit(start=START - 2 * DAY, end=START - DAY).status == "too few points"


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"start": 5, "end": 5}, "before end"),
        ({"start": 1, "last": "1h"}, "leave out start"),
        ({"start": math.nan}, "start must be a time"),
        ({"end": "Tuesday"}, "end: expected"),
        ({"start": "20231210"}, "start must be a time"),
        ({"start": True}, "start must be a time"),
        ({"last": 0}, "last must be"),
        ({"last": "1h", "inference": "anytime"}, "only grows"),
    ],
)
def test_mistakes_are_named(make, asked, message):
    with pytest.raises(ValueError, match=message):
        fed(make, T[:9], Y[:9]).fit(**asked)


def test_a_range_needs_times_and_a_history(make):
    undated = make()
    assert undated.fit(last="1h").n == len(undated.history("1h").n) == 0
    undated.extend([1, 2, 3], [1, 2, 4])
    with pytest.raises(ValueError, match="rows with times"):
        undated.fit(last="1h")
    undated.extend([4, 5], [4, 7], at=START)
    assert (undated.fit(last="1h").n, undated.fit().n) == (2, 5)
    with pytest.raises(ValueError, match="history=True"):
        fed(make, T[:9], Y[:9], history=False).fit(last="1h")


@pytest.mark.parametrize("options", MEMORIES, ids=str)
def test_history_has_every_row_whatever_the_memory(options):
    t, y = T[:3000], Y[:3000] + 100 * (np.arange(3000) >= 1000)
    late = np.r_[0:500, 600:3000, 500:600] if "restart_after" not in options else np.arange(3000)
    for regression in (fed(Regression, t[late], y[late], **options), Regression(**options)):
        for i in late if not regression.fit().n else ():
            regression.add(t[i], y[i], at=t[i])
        assert_ols(pickle.loads(pickle.dumps(regression)).fit(start=START), t, y)


@pytest.mark.parametrize("window", [None, "1d"])
def test_a_spike_is_in_no_range(window):
    y = np.where(np.arange(500) == 300, 65535, Y[:500])
    fit = fed(Regression, T[:500], y, restart_after=3, window=window).fit(start=START)
    assert_ols(fit, np.delete(T[:500], 300), np.delete(y, 300))


def test_ranges_with_weights_predictors_transforms_and_bad_rows():
    random, t = np.random.default_rng(3), T[:5000]
    x, weight = random.uniform(1, 9, (5000, 3)), random.uniform(0.5, 2, 5000)
    y = np.exp(x @ [0.1, 0.2, -0.1] + random.normal(size=5000) / 9)
    y[::7], y[-40:] = math.nan, -1
    regression = Regression(y_transform="log")
    regression.extend(x, y, weight, np.where(np.arange(5000) == 12, 1e300, t))
    fit = regression.fit(start=START + DAY, end=START + 3 * DAY)
    rows = rows_of(fit, t) & (y > 0)
    assert_ols(fit, x[rows], np.log(y[rows]), weight[rows])


def test_what_is_kept_at_any_age():
    """Sixty years of hours, then two months of minutes, then an hour of seconds."""
    steps = np.repeat([HOUR, MINUTE, 1], [60 * 8766, 60 * 1440, 3600])
    t = START - steps[::-1].cumsum()[::-1]
    regression = fed(Regression, t, y := np.sin(t) + t / 1e8)
    assert len(regression.to_bytes()) < 300_000
    assert regression._stream._state.memory.history._arrays.table.nbytes < 300_000
    for width, kept in ((MINUTE, 3 * HOUR), (HOUR, 35 * DAY), (DAY, 731 * DAY)):
        periods = regression.history(width, start=START - kept)
        assert (periods.end - periods.start).tolist() == [width] * int(kept / width)
    assert_ols(regression.fit(end=START), t, y)


@pytest.mark.parametrize("span", [1e-3, 0.7, 45, 601, 5 * HOUR, 9 * DAY, 1e9])
@pytest.mark.parametrize("predictors", [1, 30])
def test_any_span_has_sixteen_stretches(span, predictors):
    t, regression = START + np.linspace(0, span, 1000), Regression()
    regression.extend(np.random.default_rng(1).normal(size=(1000, predictors)), t % 7, at=t)
    assert regression.history(1e-6).n.max() <= 1000 / 16 + 1
    assert len(regression.to_bytes()) < 1_000_000


def test_a_wild_date_costs_no_detail():
    regression = fed(Regression)
    regression.extend(as_dates([0, 4e9]), [1, 1])
    assert regression.fit(start=T[-100], end=T[-97]).n == 3


def test_chosen_widths():
    regression = fed(Regression, history="1h:90d, 10m:50d")
    assert regression.fit(start=START + 11 * DAY, end=START + 11 * DAY + 10 * MINUTE).n == 10
    assert regression.fit(start=START, end=START + HOUR).n == 60
    assert "history='10m:50d,1h:90d'" in repr(regression)
    for text in ("1h", "7m:1h,1h:2d", "1m:2d,1h:1d", "1s:1y", "3h:1m", "100ms:1m", ""):
        with pytest.raises(ValueError, match="history"):
            Regression(history=text)


def test_order_and_shards_change_nothing():
    random = np.random.default_rng(4)
    t = START + random.exponential(random.choice([1, 300, 3000], 20_000)).cumsum()
    y = ar1(random, len(t), 0.9)
    y[random.integers(len(t), size=300)] = math.nan
    first, *others = ways(t, y)
    for other in others:
        for name in ("start", "end", "n"):
            assert other.history(1e-6)[name].tolist() == first.history(1e-6)[name].tolist()
        assert other.fit("robust").confint() == close(first.fit("robust").confint())
        assert "independence" in other.diagnostics().warnings


def test_a_batch_for_several_threads_has_the_same_history():
    t, y = readings(2_200_000, step=7.0)
    y[::997] = y[-3] = y[5000:5100] = math.nan
    whole, parts, shuffled = fed(Regression, t, y), Regression(), np.r_[len(t) - 1, 0 : len(t) - 1]
    for part in np.array_split(np.arange(len(t)), 9):
        parts.extend(as_dates(t[part]), y[part])
    for other in (parts, fed(Regression, t[shuffled], y[shuffled])):
        assert other.history(1).n.tolist() == whole.history(1).n.tolist()
        assert other.history("1d").slope == close(whole.history("1d").slope)
    fit = whole.fit(last="2d")
    assert_ols(fit, t[rows := rows_of(fit, t) & (y == y)], y[rows])


def test_robust_inference_is_the_jackknife_of_blocks_of_time():
    t, y = readings(1440, rho=0.9)
    slopes = [
        np.polyfit(np.delete(t, b) - START, np.delete(y, b), 1)[0]
        for b in np.split(np.arange(1440), 8)
    ]
    expected = math.sqrt(7 / 8 * np.square(slopes - np.polyfit(t - START, y, 1)[0]).sum())
    for regression in ways(t, y):
        fit = regression.fit("robust")
        assert (fit.stderr[1], fit.df) == close((expected, 7))


def test_shuffled_correlated_rows_are_covered():
    random, t, held = np.random.default_rng(5), T[:2000], 0
    for _ in range(200):
        order = random.permutation(2000)
        lower, upper = (
            fed(Regression, t[order], ar1(random, 2000, 0.9)[order]).fit("robust").confint()[1]
        )
        held += lower < 0 < upper
    assert held >= 180


@pytest.mark.parametrize("options", [{}, {"window": 1000}], ids=str)
def test_independence_follows_time(options):
    t, y = readings(800, rho=0.9)
    errors = sm.OLS(y, sm.add_constant(t - START)).fit().resid
    for regression in (
        list(ways(t, y, **options))[:4]
        if not options
        else [fed(Regression, t[::-1], y[::-1], **options)]
    ):
        assert regression.diagnostics().durbin_watson == close(sm.stats.durbin_watson(errors), 1e-7)
    assert not any("independence" in r.diagnostics().warnings for r in ways(*readings(9000)))


def test_rows_that_share_a_time_go_by_their_order():
    dated, undated = Regression(), Regression()
    dated.extend(T[:500], Y[:500], at=START)
    undated.extend(T[:500], Y[:500])
    assert dated.fit("robust").stderr == close(undated.fit("robust").stderr)


def test_a_row_for_each_period(make):
    stream = fed(make)
    days = pd.DataFrame(stream.history(every="1d"))
    assert days.start.tolist() == (START + DAY * np.arange(60)).tolist()
    assert (days.end - days.start == DAY).all()
    assert days.slope.to_numpy() == close(
        [np.polyfit(T[:1440] - START, y, 1)[0] for y in np.split(Y, 60)]
    )
    assert set(days.status) == {"ok"}
    weeks = stream.history("1w", "robust", start=START + 30 * DAY)
    assert {datetime.fromtimestamp(end, UTC).weekday() for end in weeks.end} == {0}
    assert weeks.stderr[1] == close(
        stream.fit("robust", start=weeks.start[1], end=weeks.end[1]).stderr[1]
    )
    hours = stream.history("1h")
    assert hours.n.tolist() == ((hours.end - hours.start) / MINUTE).tolist()
    assert (hours.n[0], hours.n[-1], hours.n.sum()) == (1440, 60, len(T))


def test_a_change_is_the_difference_of_two_fits(make):
    at = START + 50 * DAY + 14 * HOUR
    y = Y + (at <= T) * (3 - 5 * (T - at) / DAY)
    change = fed(make, T, y).change(as_dates(at)[()])
    before, after = (np.polyfit(T[side] - at, y[side], 1) for side in (at > T, at <= T))
    assert (change.slope.value, change.level.value) == close(after - before)
    assert change.level.lower < 3 < change.level.upper < 3.2
    assert change.slope.lower < -5 / DAY < change.slope.upper < 0
    assert (change.slope.p < 1e-9, change.terms["x"], change.n_after) == (
        True,
        change.slope,
        (at <= T).sum(),
    )


def test_a_change_when_x_is_not_the_time():
    load, regression = np.random.default_rng(6).uniform(0, 10, 2000), Regression()
    y = np.where(np.arange(2000) < 1200, load, 2 * load) + ar1(np.random.default_rng(7), 2000, 0)
    regression.extend(load, y, at=T[:2000])
    change = regression.change(T[1200])
    assert change.slope.lower < 1 < change.slope.upper
    assert change.level.lower < load.mean() < change.level.upper
    with pytest.raises(ValueError, match="no rows after"):
        regression.change(T[2000])


@pytest.mark.parametrize("n", [200, 2000])
def test_correlated_noise_is_seldom_a_change(n):
    random = np.random.default_rng(8)
    changes = [fed(Regression, T[:n], ar1(random, n, 0.9)).change(T[n // 2]) for _ in range(300)]
    assert np.mean([c.level.p < 0.05 for c in changes]) <= 0.1
    assert np.mean([c.slope.p < 0.05 for c in changes]) <= 0.1


def test_soon_after_the_moment_too():
    random = np.random.default_rng(10)
    changes = [
        fed(Regression, T[:2000], ar1(random, 2000, 0.9)).change(T[1980]) for _ in range(300)
    ]
    assert np.mean([c.level.p < 0.05 for c in changes]) <= 0.1


@pytest.mark.parametrize("options", [{"half_life": "1d"}, {"window": "3d"}], ids=str)
def test_rows_that_a_brief_history_lacks_are_not_taken_for_none(options):
    (fleet := Fleet(**options)).extend(np.zeros(len(T), int), as_dates(T), Y)
    with pytest.raises(ValueError, match="in no history; history=True"):
        fleet.table(last="5d")


def test_a_fleet_with_a_history(make_fleet):
    fleet, keys = make_fleet(history=True), np.arange(len(T)) % 3
    fleet.extend(keys, as_dates(T), Y)
    table = fleet.table(start=START + 40 * DAY, end=START + 42 * DAY)
    for key in range(3):
        rows = (keys == key) & (table.start[key] <= T) & (table.end[key] > T)
        assert (table.n[key], table.slope[key]) == close(
            (960, np.polyfit(T[rows] - START, Y[rows], 1)[0])
        )
    assert fleet.table(time_to=200, last="7d").forecast.tolist() == ["approaching"] * 3
    assert fleet[1].history("1d").n.tolist() == [480] * 60


def test_a_default_fleet_keeps_little_and_says_so():
    fleet, keys = Fleet(), np.arange(len(T)) % 50
    fleet.extend(keys, as_dates(T), Y)
    assert (
        max(len(fleet.to_bytes()), fleet._stream._state._arrays.recent.outlines.nbytes) <= 50 * 1200
    )
    assert fleet.table(start=START).n.sum() == len(T)
    with pytest.raises(ValueError, match=r"member '0'.*history=True"):
        fleet.table(last="1d")


@pytest.mark.parametrize("options", [{}, {"half_life": "9d"}, {"sample": 5}], ids=str)
def test_an_outline_has_the_means_of_its_stretches_in_any_order(options):
    t, y, keys = T[:40_000], Y[:40_000], np.arange(40_000) % 4
    order, outlines = np.random.default_rng(9).permutation(len(t)), []
    for parts in ([slice(None)], [order], np.array_split(order, 50)):
        fleet, merged = Fleet(**options), Fleet(**options)
        for part in parts:
            fleet.extend(keys[part], as_dates(t[part]), y[part])
            (shard := Fleet(**options)).extend(keys[part], as_dates(t[part]), y[part])
            merged.merge(shard)
        for each in (fleet, merged, pickle.loads(pickle.dumps(fleet))):
            outlines.append(each._stream._state.member("2").memory.recent().stretches)
    for count, _, first, last, mean_x, mean_y in outlines[0]:
        rows = (keys == 2) & (t >= first) & (t <= last)
        assert (count, mean_x, mean_y) == close((rows.sum(), t[rows].mean(), y[rows].mean()))
    assert (len(outlines[0]) >= 12, outlines[0][:, 0].sum()) == (True, 10_000)
    assert all(outline == close(outlines[0]) for outline in outlines)
