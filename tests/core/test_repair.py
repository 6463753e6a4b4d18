"""forget and alter leave what a regression would be if it had been so from the start."""

import itertools
import math
import pickle

import numpy as np
import pytest

from livefit import Fleet, Regression
from tests.core.test_history import MEMORIES, fed
from tests.exact import close
from tests.series import DAY, HOUR, MINUTE, START, as_dates, assert_ols, readings

T, Y = readings(6000, step=5 * MINUTE)
BAD = START + 20 * DAY, START + 20 * DAY + HOUR
IS_BAD = (BAD[0] <= T) & (BAD[1] > T)


def assert_same(fit, twin):
    for name in ("n", "coef", "stderr", "sse", "df_resid", "last_at", "mean_y", "sd_x", "aic"):
        assert getattr(fit, name) == close(getattr(twin, name)), name
    assert [*fit._estimate.low, *fit._estimate.high] == [*twin._estimate.low, *twin._estimate.high]


def reloaded(regression):
    return Regression.from_bytes(regression.to_bytes())


@pytest.mark.parametrize("garbage", [65535, 1e30])
def test_forgetting_garbage_leaves_no_trace(make, garbage):
    stream, twin = (
        fed(make, T, np.where(IS_BAD, garbage, Y)),
        fed(Regression, T[~IS_BAD], Y[~IS_BAD]),
    )
    assert (stream.forget(*BAD, dry_run=True), stream.fit().n) == (12, 6000)
    assert [stream.forget(*as_dates(BAD)), stream.forget(*BAD)] == [12, 0]
    assert_ols(stream.fit(), T[~IS_BAD], Y[~IS_BAD])
    assert stream.fit("robust").stderr == close(twin.fit("robust").stderr)
    assert stream.history("1d").sigma == close(twin.history("1d").sigma)
    assert reloaded(stream).diagnostics().y.max() < 100
    assert 0 < stream.diagnostics().durbin_watson < 4


@pytest.mark.parametrize("options", [*MEMORIES[:6], {"window": "4d"}, {"window": 900}], ids=str)
@pytest.mark.parametrize("rows", [slice(-700, -688), slice(-8, None), slice(-20, -8)], ids=str)
def test_forgetting_in_every_memory(options, rows):
    (t, y), stays = (T[-900:], Y[-900:].copy()), np.ones(900, bool)
    y[rows], stays[rows] = 1e30, False
    regression, twin = (
        fed(Regression, t, y, **options),
        fed(Regression, t[stays], y[stays], **options),
    )
    if rows.start == -700:  # Only whole hours can be told apart there.
        rows = slice(-708, -684)
        stays[rows] = False
        twin = fed(Regression, t[stays], y[stays], **options)
    assert regression.forget(t[rows][0], t[rows][-1] + 1) == (~stays).sum()
    for _ in range(2):
        assert_same(regression.fit(), twin.fit())
        assert_same(reloaded(regression).fit(start=START), twin.fit(start=START))
        regression = reloaded(regression)
        for each in (regression, twin):
            each.extend(as_dates(T[-1] + 300 * np.arange(1, 6)), Y[:5])


def test_a_complete_sample_is_as_if_the_rows_had_never_come():
    t, y, stays = (
        T[:200],
        np.where(np.arange(200) // 12 == 5, 1e30, Y[:200]),
        np.arange(200) // 12 != 5,
    )
    regression, twin = fed(Regression, t, y), fed(Regression, t[stays], y[stays])
    regression.forget(t[60], t[72])
    for each in (regression, twin):
        each.extend(as_dates(T[200:300]), Y[200:300])
    for name in ("exact", "rows", "y", "durbin_watson", "cooks"):
        assert getattr(regression.diagnostics(), name) == close(getattr(twin.diagnostics(), name))


def test_the_sample_fills_again_and_stays_even():
    regression = fed(Regression, T[:3000], Y[:3000], sample=300)
    regression.forget(end=START + 9 * DAY)
    regression.extend(as_dates(T[3000:]), Y[3000:])
    sampled = regression.diagnostics().at
    assert len(sampled) == 300
    assert 15 < (sampled < T[3000]).sum() < 60  # 408 of 3,408 rows.


def test_no_row_outside_the_range_is_taken(make):
    stream, day = fed(make, T, Y), START + 5 * DAY
    before = stream.to_bytes()
    with pytest.raises(ValueError, match="2023-12-14T00:00:00Z and 2023-12-14T02:00:00Z"):
        stream.forget(day + 20 * MINUTE, day + 80 * MINUTE)
    with pytest.raises(ValueError, match="needs start or end"):
        stream.forget()
    assert stream.to_bytes() == before
    assert stream.forget("2023-12-14T00:00:00Z", "2023-12-14T02:00:00Z") == 24
    assert [stream.forget(end=day), stream.forget(start=day), stream.fit().n] == [1440, 4536, 0]


def test_undated_rows_stay():
    regression = Regression()
    regression.extend(T[:2000], Y[:2000])
    regression.extend(T[2000:4000], np.full(2000, 1e30), at=T[2000:4000])
    regression.extend(T[4000:], Y[4000:])
    assert reloaded(regression).forget(start=0) == regression.forget(start=0) == 2000
    assert_ols(regression.fit(), np.delete(T, np.s_[2000:4000]), np.delete(Y, np.s_[2000:4000]))


@pytest.mark.parametrize("options", MEMORIES[6:], ids=str)
def test_forgetting_since_a_restart(options):
    y, stays = Y[:300] + 100 * (np.arange(300) >= 283), ~np.isin(np.arange(300), [290, 291, 299])
    y[299] = 1e30  # It is held out.
    regression, twin = (
        fed(Regression, T[:300], y, **options),
        fed(Regression, T[:300][stays], y[stays], **options),
    )
    assert [regression.forget(T[290], T[292]), regression.forget(T[299])] == [2, 1]
    assert_same(reloaded(regression).fit(), twin.fit())
    assert (regression.fit().restarts, regression.fit().alarm_run) == (1, 0)


@pytest.mark.parametrize("options", MEMORIES[6:], ids=str)
@pytest.mark.parametrize("stop", [600, 612, 620])
def test_a_restart_that_garbage_caused_is_undone(options, stop):
    stays = (np.arange(620) < 588) | (np.arange(620) >= 600)
    t, y, stays = T[:stop], np.where(stays, Y[:620], 65535)[:stop], stays[:stop]
    regression, twin = (
        fed(Regression, t, y, **options),
        fed(Regression, t[stays], y[stays], **options),
    )
    assert regression.forget(T[588], T[600]) == 12
    assert (regression.fit().n, regression.fit().restarts) == (twin.fit().n, 0)
    assert regression.fit().slope == close(twin.fit().slope, 0.02)


def test_a_few_undated_rows_stay_robust():
    regression, twin = Regression(), Regression()
    for each in (regression, twin):
        each.extend(T[:100], Y[:100])
    regression.add(T[100], 1e30)
    regression.forget(start=0)
    assert regression.fit("robust").stderr == close(twin.fit("robust").stderr)


@pytest.mark.parametrize("window", ["1d", 288])
def test_a_default_fleet_keeps_its_past_until_its_new_window_has_filled(window):
    (fleet := Fleet()).extend([0] * 5000, as_dates(T[:5000]), Y[:5000])
    assert "all past rows" in fleet.alter(window=window)[0]
    fleet.extend([0] * 100, as_dates(T[5000:5100]), Y[5000:5100])
    (back := pickle.loads(pickle.dumps(fleet))).alter(window=None)
    for each in (fleet, back):
        assert_ols(each[0].fit(), T[:5100], Y[:5100])
    fleet.extend([0] * 188, as_dates(T[5100:5288]), Y[5100:5288])
    assert_ols(fleet[0].fit(), T[5000:5288], Y[5000:5288])


def test_another_writer_learns_that_times_are_no_longer_needed(connect, address, name):
    ours, theirs = (connect(address).stream(name, window="1h") for _ in range(2))
    ours.alter(window=None)
    theirs.extend([1, 2], [1, 2])
    assert theirs.fit().n == 2


def test_a_fleet_forgets_in_every_member_or_in_none(make_fleet):
    fleet, keys = make_fleet(history=True), np.arange(6000) % 2
    fleet.extend(keys, as_dates(T), np.where(IS_BAD, 1e30, Y))
    fleet.extend(["dense"] * 90_000, as_dates(START + 30 * np.arange(90_000)), np.ones(90_000))
    with pytest.raises(ValueError, match="member 'dense'"):
        fleet.forget(BAD[0] + 1, BAD[1])
    assert [fleet[0].forget(*BAD), fleet.forget(*BAD)] == [6, 126]
    assert_ols(fleet[1].fit(), T[~IS_BAD & (keys == 1)], Y[~IS_BAD & (keys == 1)])


def test_forgetting_without_a_full_history():
    fleet, windows = Fleet(), Fleet(window=50)
    for each in (fleet, windows):
        each.extend(np.arange(6000) // 3000, as_dates(T), Y)
    with pytest.raises(ValueError, match="history=True"):
        fleet.forget(*BAD)
    assert (fleet.forget(T[3000]), fleet.table().n.tolist()) == (3000, [3000, 0])
    assert windows.forget(T[-9], T[-2]) == 7
    assert_ols(windows[1].fit(), np.r_[T[-50:-9], T[-2:]], np.r_[Y[-50:-9], Y[-2:]])


@pytest.mark.parametrize(("old", "new"), list(itertools.permutations(MEMORIES[:5], 2)), ids=str)
def test_a_short_stream_takes_another_memory_exactly(old, new):
    regression, twin = (
        fed(Regression, T[:12], Y[:12], **old),
        fed(Regression, T[:12], Y[:12], **new),
    )
    assert regression.alter(**dict.fromkeys(old) | new)
    for start in (12, 200):
        assert_same(reloaded(regression).fit(), twin.fit())
        for each in (regression, twin):
            each.extend(as_dates(T[start : start + 150]), Y[start : start + 150])
    assert_same(regression.fit(start=START), twin.fit(start=START))


@pytest.mark.parametrize("window", ["2d", 576])
def test_a_window_starts_from_the_history(make, window):
    stream = fed(make, T[:5004], Y[:5004])
    [note] = stream.alter(window=window)
    assert "past stretches" in note
    for stop in (5004, 5005, 5300, 5580, 5700):
        stream.extend(
            as_dates(T[stream.fit(start=START).n : stop]), Y[stream.fit(start=START).n : stop]
        )
        fit = reloaded(stream).fit()
        assert 576 - 12 * (stop < 5580) <= fit.n <= 576
        assert_ols(fit, T[stop - fit.n : stop], Y[stop - fit.n : stop])
        assert stream.fit("robust").stderr[1] == close(fit.stderr[1], 0.7)
    stream.alter(window="5d")
    assert_ols(stream.fit(), T[5700 - 1440 : 5700], Y[5700 - 1440 : 5700])
    stream.alter(window=None)
    assert_ols(stream.fit(), T[:5700], Y[:5700])


def test_a_half_life_starts_from_the_history(make):
    stream, twin = fed(make, T, Y), fed(Regression, T, Y, half_life="1d").fit()
    assert "by their stretches" in stream.alter(half_life="1d")[0]
    assert abs(stream.fit().slope - twin.slope) < 0.05 * twin.stderr[1]
    assert stream.fit().stderr == close(twin.stderr, 0.01)
    stream.alter(half_life=None)
    assert_ols(stream.fit(), T, Y)


def test_names_ranges_and_alarms_change_for_later_rows(make):
    stream, x = make(x_names=["a", "b"]), np.column_stack([T - START, np.sin(T)])
    stream.extend(x[:3000], Y[:3000])
    notes = stream.alter(
        x_names=["age", "tide"], y_name="level", missing=Y[5], y_range=(0, 200), alarm_level=0.9999
    )
    assert [note.split()[0] for note in notes] == [
        "x_names",
        "y_name",
        "missing",
        "y_range",
        "alarm_level",
    ]
    stream.extend({"b": x[3000:4000, 1], "a": x[3000:4000, 0]}, Y[3000:4000])
    stream.extend({"tide": x[4000:, 1], "age": x[4000:, 0]}, Y[4000:])
    stream.extend(x[:2], [Y[5], 65535])
    fit = reloaded(stream).fit()
    assert_ols(fit, x, Y)
    assert (fit.x_names, fit.y_name, fit.alarms < 5) == (("age", "tide"), "level", True)
    assert fit.skipped == {"missing": 1, "out_of_range": 1}
    assert not math.isnan(stream.diagnostics().lag1)
    stream.alter(missing=[], alarm_level=None)
    stream.add(x[5], Y[5])
    assert (stream.fit().n, stream.fit().alarms) == (6001, None)


def test_a_range_applies_to_the_rows_in_a_window():
    regression = fed(Regression, T, np.where(IS_BAD, 65535, Y), window=1000)
    assert "while it had a window" in regression.alter(y_range=(0, 200))[0]
    assert_ols(regression.fit(), T[5000:][~IS_BAD[5000:]], Y[5000:][~IS_BAD[5000:]])


def test_rows_that_were_held_out_are_not_lost():
    regression = fed(Regression, T[:100], Y[:100] + 50 * (np.arange(100) >= 98), restart_after=5)
    regression.alter(restart_after=None)
    assert_ols(regression.fit(), T[:100], Y[:100] + 50 * (np.arange(100) >= 98))


@pytest.mark.parametrize(
    ("options", "changes", "message"),
    [
        ({}, {"degree": 2}, "degree cannot change"),
        ({}, {"y_transform": "log"}, "y_transform cannot change"),
        ({}, {"x_names": ["a", "b"]}, "for 2 predictors"),
        ({}, {"window": "1h"}, "needs dated rows"),
        ({}, {"window": 50}, "no times"),
        ({}, {"half_life": 50}, "no times"),
        ({}, {"window": 5, "half_life": 5}, "choose one"),
        ({"half_life": 50}, {"half_life": None}, "have faded"),
    ],
)
def test_what_cannot_be_done_is_refused(make, options, changes, message):
    stream = make(**options)
    stream.extend(T, Y)
    before = stream.to_bytes()
    with pytest.raises(ValueError, match=message):
        stream.alter(**changes)
    assert stream.to_bytes() == before


def test_history_can_start_thin_and_stop():
    regression = fed(Regression, T[:3000], Y[:3000], history=False)
    regression.alter(history=True)
    regression.extend(as_dates(T[3000:]), Y[3000:])
    assert_ols(regression.fit(start=T[3000]), T[3000:], Y[3000:])
    assert_ols(regression.fit(end=T[3000]), T[:3000], Y[:3000])
    regression.alter(history="1d:1y")
    assert len(regression.history(1).n) <= 96
    regression.alter(history=False)
    assert_ols(regression.fit(), T, Y)


def test_a_fleet_is_altered_whole(make_fleet):
    fleet, keys = make_fleet(), np.arange(6000) % 2
    fleet.extend(keys[:3000], as_dates(T[:3000]), Y[:3000])
    fleet.alter(y_name="level", alarm_level=0.999)
    fleet.alter(history=True)
    fleet.extend(keys[3000:], as_dates(T[3000:]), Y[3000:])
    assert_ols(fleet[0].fit(), T[::2], Y[::2])
    fleet.alter(window="1d")
    assert_ols(fleet[1].fit(), T[-287::2], Y[-287::2])
    with pytest.raises(ValueError, match="alter the fleet"):
        fleet[0].alter(window=None)


CHANGES = [
    *MEMORIES,
    {"history": False},
    {"history": "brief"},
    {"sample": 0},
    {"sample": 9, "robust": True},
    {"intercept": False},
]


@pytest.mark.parametrize("kind", [Regression, Fleet])
def test_any_run_of_repairs_leaves_a_state_that_saves_and_goes_on(kind):
    random, done = np.random.default_rng(1), 0
    for _ in range(60):
        whole, count = kind(**random.choice(CHANGES)), 0
        for _ in range(8):
            rows = random.permutation(
                np.arange(count, count := count + random.choice([1, 30, 700]))
            )
            rows = rows if random.random() < 0.3 else np.sort(rows)
            at = T[rows] if random.random() < 0.9 or whole._stream.model.options.by_time else None
            whole.extend(
                *[rows % 2] * (kind is Fleet), T[rows], Y[rows] + 40 * (rows // 500 % 2), at=at
            )
            before = whole.to_bytes()
            try:
                if random.random() < 0.7:
                    whole.alter(**dict.fromkeys(random.choice(CHANGES)) | random.choice(CHANGES))
                else:
                    whole.forget(T[count] // HOUR * HOUR - random.choice([1, 30]) * HOUR)
                done += 1
            except ValueError as error:
                assert "cannot have come" not in str(error)  # noqa: PT017
                assert whole.to_bytes() == before
            assert pickle.loads(pickle.dumps(whole)).to_bytes() == whole.to_bytes()
            one = whole if kind is Regression else whole[whole.keys()[0]]
            assert one.fit().n <= count
    assert done > 300
