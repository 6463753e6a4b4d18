"""The checks tell correlation, a jump, outliers and curvature apart."""

import numpy as np
import pytest

from livefit import Regression
from tests import reference
from tests.cli.test_commands import run
from tests.series import ar1


def verdicts(x, y, **options):
    (regression := Regression(**options)).extend(x, y)
    return {verdict.assumption: verdict for verdict in regression.diagnostics().verdicts}


def share_called(word, make, n, runs=100):
    random, x = np.random.default_rng(n), np.arange(float(n))
    return np.mean([word in verdicts(x, make(random, x))["linearity"].text for _ in range(runs)])


@pytest.mark.parametrize("n", [60, 500, 5000])
@pytest.mark.parametrize("rho", [0, 0.9, 0.99])
@pytest.mark.slow
def test_a_straight_line_is_seldom_called_curved_or_broken(n, rho):
    def line(random, x):
        return x / n + ar1(random, n, rho)

    assert share_called("is curved", line, n) + share_called("jumps", line, n) <= 0.08


@pytest.mark.parametrize("n", [60, 500, 5000])
@pytest.mark.parametrize(
    ("word", "shape"),
    [
        ("degree=2", lambda r, u: 20 * u**2 + r.normal(size=len(u))),
        ("degree=2", lambda r, u: 200 * u**2 + ar1(r, len(u), 0.9)),
        ("degree=2", lambda r, u: np.exp(5 * u) + r.normal(size=len(u))),
        ("jumps", lambda r, u: 5 * (u > 0.7) + r.normal(size=len(u))),
        ("jumps", lambda r, u: 30 * (u > 0.3) + ar1(r, len(u), 0.9)),
    ],
)
def test_a_curve_and_a_jump_are_named(word, shape, n):
    assert share_called(word, lambda random, x: shape(random, x / n), n, 30) >= 0.85


@pytest.mark.parametrize("n", [300, 3000])
@pytest.mark.parametrize("start", [0.05, 0.5, 0.9])
def test_garbage_is_no_curve(n, start):
    y = np.random.default_rng(1).normal(size=n)
    y[int(start * n) :][:12] = 65535
    found = verdicts(np.arange(n), y)
    assert (found["linearity"].holds, found["influence"].holds) == (True, False)
    assert "y_range" in found["influence"].text
    assert found["independence"].holds is not False


def test_a_slight_curve_shows_in_the_stretches_of_a_million_rows(make):
    u, stream = np.linspace(-1, 1, 10**6), make()
    stream.extend(u, 0.096 * u**2 + np.random.default_rng(2).normal(size=len(u)))  # t is near 28.7.
    assert stream.diagnostics().warnings == ["linearity"]


def test_the_checks_follow_a_half_life():
    x, noise = np.arange(100_000.0), np.random.default_rng(3).normal(size=100_000)
    assert "degree=2" in verdicts(x, (x / 30_000) ** 2 + noise, half_life=30_000)["linearity"].text
    assert verdicts(x[:1000], abs(x[:1000] - 500) + noise[:1000], half_life=20)["linearity"].holds


@pytest.mark.parametrize("flags", [[], ["--window", "100"]])
def test_an_influential_row_is_named_by_its_line(flags):
    printed = run("fit", reference.outside("files/influence-ok.csv"), *flags).stdout
    assert "WARN  influence       line 14 (x = 10, y = 10) decides much" in printed


def test_few_rows_get_no_tick_and_rounding_is_no_curve():
    random, x = np.random.default_rng(4), np.arange(4)
    lines = (
        np.round(20 + random.uniform(0, 2) * x + random.normal(0, 0.05, 4), 1) for _ in range(200)
    )
    assert sum(verdicts(x, y)["linearity"].holds is False for y in lines) <= 2
    assert not any(v.holds for v in verdicts(range(5), [0.2, 0.9, 4.3, 8.6, 16.1]).values())


def test_anytime_inference_says_when_it_does_not_hold(make):
    random, stream = np.random.default_rng(5), make()
    arm = random.random(3000) < 0.1
    stream.extend(arm, random.normal(size=3000) * np.where(arm, 3, 1))
    assert "the noise changes with x, so they do not hold" in str(stream.fit("anytime"))
