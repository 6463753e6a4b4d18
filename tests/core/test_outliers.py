"""`outliers="skip"` against least squares on the clean rows."""

import numpy as np
import pytest

from livefit import Fleet, Regression
from tests.core.test_formulas import FRAME, fitted, near
from tests.feeding import IN_ORDER
from tests.series import HOUR, START, assert_ols

KINDS = {
    "alike": lambda random, n: 230.0,
    "barely gross": lambda random, n: 12 * random.choice([-1, 1], n),
    "spread": lambda random, n: random.uniform(10, 100, n),
    "huge": lambda random, n: random.uniform(0, 1e9, n),
}


def spoiled(seed, n=400, share=0.1, kind="alike", first=2):
    """x rises, so the first rows have the most leverage. Also returns which rows are clean."""
    random, x = np.random.default_rng(seed), np.arange(n) / 10
    is_bad = (random.random(n) < share) | (np.arange(n) < first)
    return x, 2 * x + random.normal(size=n) + is_bad * KINDS[kind](random, n), ~is_bad


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("share", "first"), [(0.02, 0), (0.1, 0), (0.1, 3)])
def test_errors_are_those_of_the_clean_rows(kind, share, first):
    ours, best = [], []
    for seed in range(60):
        x, y, is_clean = spoiled(seed, 1000, share, kind, first)
        (regression := Regression(outliers="skip")).extend(x, y)
        ours.append(regression.fit().coef - [0, 2])
        best.append(np.polyfit(x[is_clean], y[is_clean], 1)[::-1] - [0, 2])
    assert (np.linalg.norm(ours, axis=0) <= 1.3 * np.linalg.norm(best, axis=0)).all()


@pytest.mark.parametrize("n", [9, 15, 60, 2000])
def test_clean_rows_stay(n):
    random, fleet, members = np.random.default_rng(n), Fleet(outliers="skip"), 40_000 // n
    x = random.normal(size=n * members)
    fleet.extend(np.arange(len(x)) % members, x, x + random.normal(size=len(x)))
    assert fleet.table().skipped.sum() <= 0.001 * len(x)


@pytest.mark.parametrize("way", IN_ORDER)
@pytest.mark.parametrize(
    "options", [{}, {"restart_after": 6}, {"alarm_level": 0.99}, {"window": 1000}], ids=str
)
@pytest.mark.slow
def test_no_trace_of_an_outlier_stays_anywhere(make, way, options):
    x, y, is_clean = spoiled(1, 120)
    at = START + HOUR * np.arange(len(x))
    regression = way(lambda: make(outliers="skip", **options), x, y, None, at)
    assert regression.fit().skipped == {"spike": (~is_clean).sum()}
    for fit in (regression.fit(), regression.fit(start=START)):
        assert_ols(fit, x[is_clean], y[is_clean])
    assert regression.diagnostics().y.tolist() == y[is_clean].tolist()
    assert regression.fit("robust").stderr[1] < 0.1


@pytest.mark.parametrize(
    "options", [{}, {"window": 20}, {"half_life": 20}, {"history": True}], ids=str
)
def test_a_member_that_is_saved_at_every_row(options):
    (x, y, is_clean), fleet, clean = (
        spoiled(2, 70),
        Fleet(outliers="skip", **options),
        Regression(**options),
    )
    for row in zip(x, y, strict=True):
        fleet = Fleet.from_bytes(fleet.to_bytes())
        fleet.add("a", *row)
    clean.extend(x[is_clean], y[is_clean])
    assert fleet["a"].fit().coef == near(clean.fit().coef)


def test_an_earlier_fit_keeps_its_forecast_through_a_review():
    x, y, _ = spoiled(3, 60)
    regression, twin = Regression(outliers="skip"), Regression(outliers="skip")
    for each in (regression, twin):
        each.extend(x[:6], y[:6], at=x[:6])
    early, expected = regression.fit(), twin.fit().forecast(9.0)
    regression.extend(x[6:], y[6:], at=x[6:])
    assert early.forecast(9.0) == near(expected)


@pytest.mark.parametrize("repair", ["merge", "forget", "alter"])
def test_a_review_never_undoes_a_repair(repair):
    (x, y, _), regression = (
        spoiled(4, 60, 0, first=1),
        Regression(outliers=None if repair == "alter" else "skip"),
    )
    regression.extend(x[:5], y[:5], at=x[:5])
    if repair == "merge":
        (other := Regression()).extend(x[5:], y[5:], at=x[5:])
        regression.merge(other)
    elif repair == "forget":
        regression.forget(0.15, 0.45)
    else:
        regression.alter(outliers="skip")
    regression.extend(x[5:], y[5:], at=x[5:] + 10)
    fit = regression.fit()
    assert fit.n + sum(fit.skipped.values()) == {"merge": 115, "forget": 57, "alter": 60}[repair]


@pytest.mark.parametrize(("jump", "louder"), [(10, 1), (100, 1), (1e6, 1), (0, 10), (0, 1000)])
def test_a_lasting_change_is_not_skipped_for_ever(jump, louder):
    y = np.random.default_rng(5).normal(size=20_000)
    y[10_000:] = y[10_000:] * louder + jump
    (regression := Regression(outliers="skip")).extend(np.arange(len(y)), y)
    assert regression.fit().skipped["spike"] < 100


@pytest.mark.parametrize("levels", [3, 5, 20])
@pytest.mark.parametrize("jumping", [0, 1])
@pytest.mark.parametrize(
    "options",
    [{"outliers": "skip"}, {"restart_after": 3}, {"outliers": "skip", "restart_after": 3}],
    ids=str,
)
@pytest.mark.slow
def test_nor_is_a_jump_of_one_level(levels, jumping, options):
    codes, y = np.arange(20_000) % levels, np.random.default_rng(0).normal(size=20_000)
    y[1000:] += 100 * (codes[1000:] == jumping)
    regression = Regression(formula="y ~ 0 + factor(g)", **options)
    for part in np.array_split(np.arange(len(y)), 200):
        regression.extend({"g": codes[part], "y": y[part]})
        regression = Regression.from_bytes(regression.to_bytes())
    assert regression.fit().skipped["spike"] < 40
    assert regression.fit().coef[jumping] == pytest.approx(y[codes == jumping].mean(), abs=1)


@pytest.mark.parametrize("row", [15, 20, 25, 30, 45, 60])
def test_a_jump_among_the_first_rows_restarts(row):
    x = np.arange(300.0)
    y = np.random.default_rng(0).normal(size=300) + 100 * (x >= row)
    (regression := Regression(restart_after=3, outliers="skip")).extend(x, y, at=x)
    assert regression.fit().restarts == 1
    assert_ols(regression.fit(), x[row:], y[row:])
    assert_ols(regression.fit(start=0), x, y)


@pytest.mark.parametrize("far", [2000, 5000, 10_000, 14_000, 20_000])
def test_garbage_after_an_outage(far):
    regression = Regression(outliers="skip")
    regression.extend(np.arange(1000), np.random.default_rng(0).normal(size=1000))
    regression.add(far, 1e6)
    assert regression.fit().skipped == {"spike": 1}


@pytest.mark.parametrize("row", [0, 1])
def test_a_late_level_with_an_outlier_among_its_first_rows_is_not_shut_out(row):
    regression = fitted(
        "y ~ x + g", FRAME.sample(20_000, replace=True, random_state=0), outliers="skip"
    )
    late = FRAME[FRAME.g == "alpha"].assign(g="new").reset_index(drop=True)
    late.loc[row, "y"] = 1000
    regression.extend(late)
    assert regression.fit().skipped == {"spike": 1}
    assert row == 0 or regression.diagnostics().y.max() < 1000


def test_with_categories_and_garbage_in_x():
    frame = FRAME.copy()
    frame.loc[[0, 5, 100, 200], "y"] += 500
    frame.loc[150, "x"] = 1e6
    expected = fitted("y ~ x * g", FRAME.drop([0, 5, 100, 150, 200])).fit()
    assert fitted("y ~ x * g", frame, outliers="skip").fit().coef == near(expected.coef)


def test_readings_with_no_noise():
    x = np.arange(200.0)
    line, flat = Regression(outliers="skip"), Regression(outliers="skip")
    line.extend(x, np.where(np.isin(x, [1, 60, 70]), 1000, 2 * x + 1))
    assert line.fit().coef == near([1, 2])
    flat.extend(x, 21 + 0.1 * (x % 7 == 0))
    assert flat.fit().n == 200
    (switch := Regression(outliers="skip")).extend(x, x % 50 == 49)
    assert switch.fit().n == 200
