"""The method behind trends and forecasts that allow for wander, on stretches made here."""

import numpy as np
import pytest
from scipy import integrate, signal

from livefit.core.kernels import kriging, mixture
from livefit.core.numerics import posterior as p
from livefit.core.states.course import posteriors
from livefit.core.statistics import arrival, wander

DAY = 86400.0
T = 1.7e9 + 300.0 * np.arange(2016)
DAYS = (T - T[0]) / DAY


def posterior(y, t=T, size=12, cycles=True):
    """A row for each series in y, from stretches of `size` readings."""
    y, times = np.atleast_2d(y), t.reshape(-1, size)
    stretches = np.empty((len(y), len(times), p.STRETCH_SIZE))
    stretches[..., :5] = np.transpose(
        np.broadcast_arrays(size, size, times[:, 0], times[:, -1], times.mean(axis=1))
    )
    stretches[..., p.MEAN_Y] = y.reshape(len(y), -1, size).mean(axis=2)
    residuals = y.T - np.polyval(np.polyfit(t - t[0], y.T, 1), (t - t[0])[:, None])
    return posteriors(stretches, np.full(len(y), len(times)), (residuals**2).sum(axis=0), cycles)


def noise(*shape):
    return np.random.default_rng(1).normal(size=(*shape, len(T)))


def dense_covariance(process, ages):
    """Of a process at these ages. The walks start at the oldest, unlike the kernel's."""
    if process < kriging.WALK:
        return np.exp(-abs(ages[:, None] - ages) / p.TIME_CONSTANTS[process])
    early, late = np.minimum.outer(1 - ages, 1 - ages), np.maximum.outer(1 - ages, 1 - ages)
    return early if process == kriging.WALK else early**2 * (3 * late - early) / 6


def dense_mixture(y, t, size, ahead):
    """The means and variances of the slope and of the level ahead, by textbook kriging."""
    k, span, points = len(t) // size, t[-1] - t[0], 40
    edges = (t[-1] - t.reshape(k, size)[:, [0, -1]]) / span
    inside = integrate.trapezoid(np.eye(points + 1), np.linspace(0, 1, points + 1))
    ages = np.append(np.linspace(*edges.T, points + 1).T, (t[-1] - ahead) / span)
    average = np.kron(np.eye(k), inside)
    x, y = np.column_stack([np.ones(k), -edges.mean(axis=1)]), y.reshape(k, size).mean(axis=1)
    target, found = np.array([1, -ages[-1]]), []
    for process, variance, prior in kriging.CANDIDATES.T:
        full = variance * dense_covariance(int(process), ages)
        v = average @ full[:-1, :-1] @ average.T + np.eye(k) * k * kriging.TYPICAL_SHARE
        inverse, cross = np.linalg.inv(v), average @ full[:-1, -1]
        cov = np.linalg.inv(x.T @ inverse @ x)
        coef = cov @ x.T @ inverse @ y
        residuals, left = y - x @ coef, target - x.T @ inverse @ cross
        scale = residuals @ inverse @ residuals / (k - 2)
        weight = prior * np.sqrt(np.linalg.det(cov) / np.linalg.det(v) / scale ** (k - 2))
        level = target @ coef + cross @ inverse @ residuals
        unknown = full[-1, -1] - cross @ inverse @ cross + left @ cov @ left
        slope = coef[1] / span, scale * cov[1, 1] / span**2
        found.append((weight, *slope, level, scale * unknown))
    weight, *moments = np.array(found).T
    processes = kriging.CANDIDATES[kriging.PROCESS]
    return (
        *mixed(weight * (processes <= kriging.WALK), processes, *moments[:2]),
        *mixed(weight, processes, *moments[2:]),
    )


def mixed(weight, processes, mean, variance):
    weight = weight / weight.sum()
    for walk in (processes == kriging.WALK, processes == kriging.INTEGRATED_WALK):
        weight[walk] *= 1 - mixture._TRIM / max(weight[walk].sum(), mixture._TRIM)
    centre = np.average(mean, weights=weight)
    return centre, np.average(variance + (mean - centre) ** 2, weights=weight)


@pytest.mark.parametrize("rho", [0.97, 0.995, 1.0])
@pytest.mark.parametrize("days", [0.1, 3])
def test_it_agrees_with_dense_generalised_least_squares(rho, days):
    # The trend is steep, so that none of it is shrunk away.
    y, ahead = signal.lfilter([1], [1, -rho], noise()) + 1000 * DAYS, T[-1] + days * DAY
    slope, slope_variance, level, variance = dense_mixture(y, T, 126, ahead)
    rows = posterior(y, size=126, cycles=False)
    stderr, found = np.sqrt(slope_variance), wander.forecast(rows, np.array([ahead]), "confidence")
    assert wander.trend(rows).value[0] == pytest.approx(slope, abs=0.02 * stderr)
    assert rows[0, p.TREND_STDERR] == pytest.approx(1.2 * stderr, rel=0.02)
    assert found.value[0, 0] == pytest.approx(level, abs=0.02 * np.sqrt(variance))
    assert found.stderr[0, 0] ** 2 == pytest.approx(variance + rows[0, p.NOISE] / 16, rel=0.02)


@pytest.mark.parametrize("size", [12, 126])
def test_clean_lines_get_the_textbook_answer(size):
    assert posterior(DAYS + noise(1000), size=size)[:, p.TEXTBOOK].mean() >= 0.95


@pytest.mark.parametrize("y", [0 * T + 0.1, 3 + DAYS / 7])
def test_an_exact_line_gets_the_textbook_answer_and_no_figures(y):
    rows = posterior(y)
    assert rows[0, p.TEXTBOOK] == 1
    assert np.isnan(wander.trend(rows)).all()
    assert np.isnan(wander.forecast(rows, T[-2:])).all()
    assert np.isnan(arrival.time_to(rows, 95, True)[:3]).all()


@pytest.mark.parametrize("used", [0, 1, 4])
def test_so_do_very_few_stretches(used):
    assert posteriors(np.ones((1, used, 6)), np.array([used]), np.ones(1), True)[0, p.TEXTBOOK]


@pytest.mark.parametrize(("rho", "most"), [(0.9, 0.07), (0.99, 0.07), (1.0, 0.1)])
def test_wander_is_seldom_taken_for_a_trend_or_a_cycle(rho, most):
    rows = posterior(signal.lfilter([1], [1, -rho], noise(1000)))
    assert not rows[:, p.TEXTBOOK].any()
    assert np.mean(wander.trend(rows).p < 0.05) <= most
    assert rows[:, p.DAILY].mean() <= 0.05


@pytest.mark.parametrize("rows_ago", [12, 500])
def test_after_a_step_it_starts_from_the_new_level(rows_ago):
    rows = posterior(np.where(T[-rows_ago] <= T, 98, 40) + noise())
    assert rows[0, p.LEVEL] == pytest.approx(98, abs=1)
    assert wander.trend(rows).p[0] > 0.05
    assert arrival.time_to(rows, 95, True).value[0] == T[-1]
    assert not arrival.time_to(rows, 150, True).clear[0]


def test_rounded_readings_give_an_interval():
    band = wander.forecast(posterior(np.round(0.4 * DAYS)), T[-1] + DAY * np.arange(-8, 3))
    assert (band.upper - band.lower > 0.5).all()


@pytest.mark.parametrize("sign", [1, -1])
def test_a_daily_cycle_reaches_the_limit_at_its_peak(sign):
    def level(days):
        return sign * (50 + days + 10 * np.sin(2 * np.pi * days))

    rows, days = posterior(level(DAYS) + noise()), np.arange(7, 20, 0.001)
    assert (rows[0, p.DAILY], rows[0, p.WEEKLY]) == (1, 0)
    assert wander.forecast(rows, T[0] + days * DAY).value[0] == pytest.approx(level(days), abs=0.8)
    first = T[0] + DAY * days[np.argmax(sign * level(days) >= 72.7)]
    found = arrival.time_to(rows, sign * 72.7, sign > 0)
    assert found.value[0] == pytest.approx(first, abs=3600)
    assert found.lower[0] <= first <= found.upper[0]


def test_daily_readings_show_a_weekly_cycle():
    days = np.arange(77)
    level, t = 10.0 * (days % 7 >= 5), T[0] + DAY * days
    rows = posterior(level[:70] + noise()[:70] / 2, t[:70], size=1)
    assert (rows[0, p.DAILY], rows[0, p.WEEKLY]) == (0, 1)
    assert wander.forecast(rows, t[70:]).value[0] == pytest.approx(level[70:], abs=1)


@pytest.mark.parametrize("interval", ["confidence", "prediction"])
def test_time_to_inverts_the_forecast(interval):
    rows = posterior(30 * DAYS + noise(20).cumsum(axis=1) / 3, cycles=False)
    found = arrival.time_to(rows, 300, True, interval)
    for times, end in ((found.value, "value"), (found.lower, "upper"), (found.upper, "lower")):
        some = np.isfinite(times)
        band = wander.forecast(rows[some], times[some, None], interval)
        assert some.mean() > 0.5
        assert getattr(band, end) == pytest.approx(300, abs=0.1)
