"""Alarms and restarts do what reading the fit before each row would."""

import math
import pickle

import numpy as np
import pytest
import scipy.stats
from hypothesis import given, settings
from hypothesis import strategies as st

from livefit import Fleet, Regression
from livefit.core.statistics import predict
from tests import reference, streams
from tests.exact import assert_exact, close
from tests.feeding import IN_ORDER

MEMORIES = [{}, {"window": 40}, {"window": "60s"}, {"half_life": 30}, {"half_life": "40s"}]
FIGURES = ["n", "alarms", "alarm_run", "last_score", "restarts", "restarted_at"]


def figures(fit):
    return np.array([*(getattr(fit, name) for name in FIGURES), *fit.coef], float).tolist()


class Plainly:
    """The rules of docs/alarms.md, on a regression that knows nothing of them."""

    def __init__(self, level, restart_after, **options):
        self.level, self.restart_after, self.reg = level, restart_after, Regression(**options)
        self.run, self.side, self.alarms, self.restarts, self.spikes = [], 0, 0, 0, 0
        self.score, self.restarted_at, self.share = math.nan, math.nan, 0
        self.old_mse, self.largest, self.widening = None, 0, 1

    def add(self, row):
        fit, trial = self.reg.fit(), pickle.loads(pickle.dumps(self.reg))
        trial.add(*row)
        if trial.fit().skipped != fit.skipped:
            return
        self.score, mse, df = math.nan, fit.mse, fit.df_resid
        error = variance = stderr = math.nan
        if df < 8 and self.old_mse is not None:
            mse, df = ((df and df * mse) + (8 - df) * self.old_mse) / 8, 8
        if fit.n:
            rise, variance, _ = predict.fitted(fit._model, fit._estimate, np.array([row[0]]))
            error = row[1] - (fit._estimate.level + rise).item()
            variance = variance.item() + 1 / row[2]
        if fit.n and df >= (1 if mse > 1e-14 else 8):
            stderr = np.sqrt(mse * variance)
            with np.errstate(all="ignore"):
                self.score = 0 * stderr if error == 0 else error / stderr
        p = 2 * scipy.stats.t.sf(abs(self.score), df)
        side = np.sign(self.score) if p < 1 - self.level else 0
        noise = math.sqrt(min(self.largest, fit.sse) * variance)
        spike = p < 1e-4 and (df > fit.df_resid or abs(error) > max(20 * stderr, 2 * noise))
        if not spike:
            self.largest = np.fmax(self.largest, error**2 / variance)
        self.alarms += abs(side)
        self.share += 0.05 * (spike - self.share)
        self.widening = max(self.widening * 1.1 ** (-5 * (1 - self.level)), 1)
        limit = stderr * scipy.stats.t.isf((1 - self.level) / 2, df)
        if side != self.side:
            self.end_run(limit)
            self.side = side
        if side:
            self.run.append((row, spike, error))
        if not (side and self.restart_after):
            self.reg.add(*row)
        elif len(self.run) < self.restart_after or self.drop_stray(stderr):
            pass
        elif self.widening > 1 and self.least_error() < limit * self.widening:
            self.end_run(limit)
        else:
            self.old_mse = mse
            self.reg.reset()
            for held, *_ in self.run:
                self.reg.add(*held)
            self.restarts, self.restarted_at = self.restarts + 1, self.run[0][0][3]
            self.run, self.side, self.share, self.largest = [], 0, 0, 0

    def least_error(self):
        return min(abs(error) for *_, error in self.run)

    def end_run(self, limit):
        if self.restart_after:
            kept = [held for held, is_spike, _ in self.run if not is_spike or self.share > 0.2]
            self.spikes += len(self.run) - len(kept)
            for held in kept:
                self.reg.add(*held)
            if kept and 1.2 * self.least_error() > limit * self.widening:
                self.widening = min(1.1 * self.widening, 20)
        self.run, self.side = [], 0

    def drop_stray(self, stderr):
        errors = np.array([error for *_, error in self.run])
        for i in range(len(errors) if len(errors) > 2 and self.share <= 0.2 else 0):
            others = np.delete(errors, i)
            if abs(others - errors[i]).min() > max(8 * stderr, 5 * np.ptp(others)):
                del self.run[i]
                self.spikes += 1
                return True
        return False


@settings(max_examples=50)
@given(
    streams.awkward(200), st.sampled_from(MEMORIES), st.sampled_from([None, 1, 3]), st.booleans()
)
@pytest.mark.slow
def test_against_the_plain_rules(rows, memory, restart_after, intercept):
    n = len(rows.y)
    rows.y += 12 * np.cumsum(rows.random.choice([0, 1, -1], n, p=[0.96, 0.02, 0.02]))
    options = {"alarm_level": 0.95, "restart_after": restart_after, "intercept": intercept} | memory
    plain = Plainly(0.95, restart_after, intercept=intercept, **memory)
    for i in range(n):
        plain.add(streams.part(rows, i))
    restarts = plain.restarts if restart_after else math.nan
    expected = [plain.reg.fit().n, plain.alarms, len(plain.run), plain.score, restarts]
    expected += [plain.restarted_at, *plain.reg.fit().coef]

    single, fleet = Regression(**options), Fleet(**options)
    for chosen in np.split(np.arange(n), np.sort(rows.random.integers(0, n, 12))):
        single.extend(*streams.part(rows, chosen))
        fleet.extend(np.tile(["a", "b"], len(chosen)), *streams.part(rows, chosen.repeat(2)))
        single, fleet = pickle.loads(pickle.dumps((single, fleet)))
    for fit in (single.fit(), fleet["a"].fit(), fleet["b"].fit()):
        assert figures(fit) == close(expected, 1e-6, 1e-8)
        assert fit.skipped.get("spike", 0) == plain.spikes
    assert fleet.table().alarms.tolist() == [plain.alarms] * 2


def line(n, seed=0):
    x = np.arange(n, dtype=float)
    return x, 50 + 0.1 * x + np.random.default_rng(seed).normal(size=n)


@pytest.mark.parametrize("way", IN_ORDER)
@pytest.mark.parametrize("spike", [30, 1e12])
@pytest.mark.parametrize("options", [{}, {"window": 150}])
@pytest.mark.slow
def test_a_spike_restarts_nothing_and_hides_no_jump(make, way, spike, options):
    x, y = line(140)
    y[100] += spike
    y[110:] -= 9
    calm = way(lambda: make(restart_after=3, **options), x[:110], y[:110], at=x[:110])
    assert (calm.fit().restarts, calm.fit().skipped) == (0, {"spike": 1})
    assert_exact(calm.fit(), np.delete(x[:110], 100), np.delete(y[:110], 100))
    calm.extend(x[110:112], y[110:112], at=x[110:112])
    assert (calm.fit().n, calm.fit().alarm_run, calm.fit().last_score < -5) == (109, 2, True)
    calm.extend(x[112:], y[112:], at=x[112:])
    fit = calm.fit()
    assert (fit.restarts, fit.restarted_at, fit.alarms) == (1, 110, 4)
    assert_exact(fit, x[110:], y[110:])
    assert "restarts: 1, the last from 1970-01-01 00:01:50 UTC" in str(fit)
    # The sample and the blocks begin afresh too.
    fresh = Regression()
    fresh.extend(x[110:], y[110:])
    assert calm.diagnostics().x.tolist() == x[110:].tolist()
    assert calm.fit("robust").stderr == close(fresh.fit("robust").stderr)


@pytest.mark.parametrize("level", [0.95, 0.999])
@pytest.mark.parametrize("restart_after", [None, 10])
def test_clean_rows_alarm_at_the_stated_rate_and_keep_their_sigma(level, restart_after):
    n = 400_000
    reg = Regression(alarm_level=level, restart_after=restart_after)
    reg.extend(*line(n))
    fit = reg.fit()
    assert fit.alarms == pytest.approx(n * (1 - level), abs=4 * math.sqrt(n * (1 - level)))
    assert fit.sigma == pytest.approx(1, abs=0.005)
    assert fit.n + fit.skipped.get("spike", 0) + ((restart_after and fit.alarm_run) or 0) == n


def test_a_run_goes_on_across_the_shares_of_a_large_batch():
    x, y = line(1_000_000)
    y[-140_000:] += 1e3 * 1.0002 ** np.arange(140_000)
    y[-70_000:-3] = math.nan
    reg, pieces = Regression(alarm_level=0.9), Regression(alarm_level=0.9)
    flags = reg.trace(x, y, columns="alarm").alarm
    for start in range(0, len(x), 50_000):
        pieces.extend(x[start : start + 50_000], y[start : start + 50_000])
    assert figures(reg.fit()) == close(figures(pieces.fit()))
    assert (reg.fit().alarms, reg.fit().alarm_run >= 70_003) == (flags.sum(), True)


@pytest.mark.parametrize("start", [0, 1.8e9])
@pytest.mark.parametrize("options", MEMORIES)
def test_rounding_is_no_alarm_and_a_counter_reset_is(start, options):
    x = start / 2 + 0.1 * np.arange(30_000)
    reg = Regression(restart_after=3, **options)
    reg.extend(x, 0.7 * np.arange(30_000) + 0.3, at=x)
    assert (reg.fit().alarms, reg.fit().last_score) == (0, 0)
    reg.extend(x[-1] + np.arange(1, 5), np.arange(4), at=x[-1] + np.arange(1, 5))
    assert (reg.fit().restarts, reg.fit().n, reg.fit().slope) == (1, 4, close(1))


@pytest.mark.parametrize("place", [99, 100, 101, 102, 103])
@pytest.mark.parametrize("spike", [800, 15])
def test_a_spike_beside_a_jump_stays_out_of_the_new_fit(place, spike):
    x, y = line(200)
    y[100:] += 30
    y[place] += spike
    reg = Regression(restart_after=3)
    reg.extend(x, y)
    kept = np.setdiff1d(np.arange(100, 200), place)
    assert_exact(reg.fit(), x[kept], y[kept])


@pytest.mark.parametrize("length", [3, 4, 5])
def test_a_quick_jump_back_is_a_jump(length):
    x, y = line(200)
    y[100 : 100 + length] += 40
    reg = Regression(restart_after=3)
    reg.extend(x, y)
    assert reg.fit().restarts == 2
    assert_exact(reg.fit(), x[100 + length :], y[100 + length :])


def test_a_member_whose_rows_are_held_is_not_silent(make_fleet):
    fleet, (x, y) = make_fleet(restart_after=3), line(50)
    fleet.extend([1] * 50, x, y + 99 * (x > 47), at=x)
    assert (fleet.table().last_at.tolist(), fleet[1].fit().last_at) == ([49], 49)
    assert "last 2 of the rows are alarms" in str(fleet[1].fit().time_to(90))


def test_rounding_is_no_alarm_against_a_frozen_fit():
    reg, x = Regression(alarm_level=0.999), np.arange(400.0)
    reg.extend(x[:200], 0.1 * x[:200] + 0.3)
    assert not reg.trace(x, 0.1 * x + 0.3, learn=False).alarm.any()


def test_equal_first_readings_do_not_make_the_rest_spikes():
    reg = Regression(restart_after=3)
    reg.extend(range(10), [20.1, 20.1, 20.1, 20.1, 20.2, 20.1, 20.0, 20.2, 20.1, 20.1])
    assert (reg.fit().n, reg.fit().alarms) == (10, 0)


def test_spikes_that_keep_coming_are_the_new_noise():
    reg = Regression(restart_after=3)
    reg.extend(range(1100), [0] * 100 + [5, -5] * 500)
    assert reg.fit().n > 1080


NOISES = {
    "rare counts": (lambda random, n: random.poisson(0.05, n), 0.05),
    "very rare counts": (lambda random, n: random.poisson(0.004, n), 0.004),
    "counts above one": (lambda random, n: 1 + random.poisson(0.05, n), 1.05),
    "exponential": (lambda random, n: random.exponential(size=n), 1),
    "lognormal": (lambda random, n: random.lognormal(size=n), math.exp(0.5)),
    "t(3)": (lambda random, n: random.standard_t(3, n), 0),
}


@pytest.mark.parametrize("n", [5000, 30_000])
@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.slow
def test_noise_that_is_not_normal_is_kept(noise, n):
    (draw, mean), random, runs = NOISES[noise], np.random.default_rng(1), 200
    covered = kept = 0
    for _ in range(runs):
        reg = Regression(restart_after=3, sample=0, robust=False)
        reg.extend(np.arange(n), draw(random, n))
        fit = reg.fit()
        _, lower, upper, *_ = fit.predict(fit.mean_x)
        covered, kept = covered + (lower <= mean <= upper), kept + fit.n
    assert covered >= 0.9 * runs
    assert kept >= 0.97 * runs * n


@pytest.mark.parametrize("noise", NOISES)
def test_in_any_noise_a_wild_reading_is_skipped_and_a_jump_is_seen(noise):
    y = NOISES[noise][0](np.random.default_rng(2), 3000).astype(float)
    sigma, reg = y.std(), Regression(restart_after=3)
    y[[2000, 2200, 2400]] += 100 * sigma
    y[2800:] += 12 * sigma
    reg.extend(np.arange(2000), y[:2000])
    for start in (2000, 2200, 2400):
        before = reg.fit()
        reg.extend([start, start + 1], y[start : start + 2])
        assert reg.fit().skipped["spike"] == before.skipped.get("spike", 0) + 1
        reg.extend(np.arange(start + 2, start + 200), y[start + 2 : start + 200])
        assert reg.fit().restarts == before.restarts
    reg.extend(np.arange(2600, 2800), y[2600:2800])
    reg.extend(np.arange(2800, 3000), y[2800:], at=np.arange(2800, 3000))
    assert reg.fit().restarted_at == 2800


@pytest.mark.parametrize("place", range(12))
def test_garbage_among_the_first_rows_does_not_let_later_garbage_in(place):
    y = np.random.default_rng(0).normal(size=5000)
    y[place] = y[1000::500] = 100
    reg = Regression(restart_after=3)
    reg.extend(np.arange(5000), y)
    assert reg.fit().skipped["spike"] >= 8
    assert reg.fit().sigma < math.sqrt(1.1 + 100**2 / 5000)


def test_a_stuck_sensor_skips_garbage_however_often_it_comes():
    reg, y = Regression(restart_after=3), np.full(500, 20.0)
    y[50::50] = 65535
    reg.extend(np.arange(500), y)
    assert (reg.fit().mean_y, reg.fit().skipped) == (20, {"spike": 9})


def test_alarms_are_off_by_default(make):
    reg = make()
    reg.extend(*line(20))
    assert (reg.fit().alarms, reg.fit().restarts) == (None, None)
    assert math.isnan(reg.fit().last_score)


def test_watch_carries_an_alarm_that_is_held_out(client, name):
    stream = client.stream(name, restart_after=3)
    stream.extend(*line(50))
    fits = stream.watch(interval=0)
    assert next(fits).alarms == 0
    stream.add(50, 500)
    stream.flush()
    assert figures(next(fits))[:3] == [50, 1, 1]


@pytest.mark.parametrize("kept", [{}, {"sample": 10}])
def test_history_merges_in_unscored_and_an_empty_one_takes_over(make_fleet, kept):
    x, y = line(60)
    history, live = Fleet(), make_fleet(restart_after=3, **kept)
    history.extend([1] * 60, x, y)
    live.merge(history)
    live.extend([1, 1], [60, 61], [0, 0])
    moved, plain = make_fleet(restart_after=3), make_fleet()
    for other in (moved, plain):
        other.merge(live)
    moved.add(1, 62, 0)
    assert (moved[1].fit().restarts, moved[1].fit().n) == (1, 3)
    assert (plain[1].fit().n, plain[1].fit().skipped) == (60, {"spike": 2})


@pytest.mark.parametrize(
    "options",
    [{"alarm_level": 99.9}, {"alarm_level": 0.001}, {"restart_after": 0}, {"restart_after": 2.5}],
)
def test_mistaken_options(make, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        make(**options)


@pytest.mark.parametrize("options", [{}, {"intercept": False}, {"half_life": 20}])
def test_a_frozen_trace_is_the_first_row_of_one_that_learns(make, options):
    options = options | {"alarm_level": 0.9, "y_range": (0, 99), "y_transform": "log"}
    reg, (x, y) = make(**options), line(40)
    reg.extend(x, y)
    rows = [(41, 54.0, 1), (50, 80.0, 2), (3, 100.0, 1), (math.nan, 50, 1), (5, 50, 0)]
    frozen = reg.trace(*zip(*rows, strict=True), learn=False, level=0.8)
    assert reg.fit().n == 40
    assert frozen.stderr == close([reg.fit().stderr[-1]] * 5)
    for i, row in enumerate(rows):
        learning = Regression.from_bytes(reg.to_bytes()).trace(*np.c_[row].T, level=0.8)
        for column in ("predicted", "lower", "upper", "z", "alarm"):
            assert float(frozen[column][i]) == close(float(learning[column][0])), column


@pytest.mark.parametrize("path", reference.cases("messy/machine_temperature.json"))
@pytest.mark.parametrize(
    ("options", "share", "runs"),
    [({"alarm_level": 0.999}, 0.95, 11), ({"alarm_level": 0.95, "window": "6h"}, 0.07, 1506)],
)
def test_the_failure_of_a_real_machine(path, options, share, runs):
    _, times, temperature, _ = reference.load(path)
    flags = Regression(**options).trace(times, temperature, columns="alarm").alarm
    failure = (times >= np.datetime64("2014-02-08")) & (times < np.datetime64("2014-02-09T12"))
    assert flags[failure].mean() == pytest.approx(share, abs=0.01)
    assert (np.diff(flags.astype(int), prepend=0) == 1).sum() == runs
