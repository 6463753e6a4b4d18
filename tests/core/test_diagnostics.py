"""Model checks, their sample and their plots."""

import functools
import io
import math

import numpy as np
import pandas as pd
import pytest
import scipy.stats
from matplotlib import pyplot

from examples.interval_coverage import autoregressive
from livefit import Regression
from tests import feeding, reference
from tests.core.test_reference import options_of
from tests.exact import close, exact_fit


def checks_of(x, y, **options):
    return feeding.in_bulk(lambda: Regression(**options), x, y).diagnostics()


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


@pytest.mark.parametrize(
    "feed", [feeding.in_bulk, feeding.point_by_point, feeding.split_and_merged]
)
@pytest.mark.parametrize("path", reference.cases("*.json", "messy/*.json", "nist/*[!d].json"))
@pytest.mark.slow
def test_matches_r(make, path, feed):
    case, x, y, weight = reference.load(path)
    expected, options = case["expected"], options_of(case) | {"sample": max(len(y), 1000)}
    d = feed(functools.partial(make, **options), x, y, weight).diagnostics()
    assert (d.exact, list(d.rows)) == (True, list(range(len(y))))
    rel = 1e-7 if path.parent.name == "nist" else 1e-9  # R itself has no more digits there.
    for name in {"residuals", "leverage", "cooks", "residual_quartiles", "durbin_watson"} & set(
        expected
    ):
        wanted = np.array(expected[name], float)
        assert getattr(d, name) == close(wanted, rel, rel * np.nanmax(abs(wanted))), name
    for name in {"reset", "breusch_pagan", "jarque_bera", "shapiro"} & set(expected):
        wanted = np.array(list((expected[name] or {"stat": None, "p": None}).values()), float)
        assert getattr(d, name).stat == close(
            wanted[0], 1e-6 if name == "shapiro" else 10 * rel, 1e-12
        ), name
        assert getattr(d, name).p == close(wanted[1], 1e-5, 1e-300), name
    if box := expected.get("boxcox"):
        assert d.boxcox[:3] == close((box["lambda"], *box["ci95"]), 1e-6)


@pytest.mark.parametrize(
    ("number", "warnings", "advice"),
    [
        (1, [], "no clear sign of curvature"),
        (2, ["linearity"], "the relation is curved: try degree=2"),
        (3, ["normality", "influence"], "row 2 (x = 13, y = 12.74) decides much of the fit"),
        (4, ["influence"], "row 7 (x = 19, y = 12.5) decides much of the fit"),
    ],
)
def test_anscombes_quartet(make, number, warnings, advice):
    _, x, y, _ = reference.load(reference.REFERENCE / f"anscombe{number}.json")
    d = feeding.in_bulk(make, x, y).diagnostics()
    assert d.warnings == warnings
    assert advice in str(d)


@pytest.mark.parametrize(
    ("n", "options"), [(6, {}), (11, {}), (100, {}), (5000, {}), (3000, {"half_life": 10})], ids=str
)
@pytest.mark.parametrize("x_is_time", [False, True])
@pytest.mark.slow
def test_clean_data_seldom_gets_a_warning(n, options, x_is_time):
    random, warned = np.random.default_rng(n), []
    for _ in range(300):
        x = np.arange(n) / n if x_is_time else random.normal(size=n)
        warned.append(bool(checks_of(x, x + random.normal(size=n), **options).warnings))
    assert np.mean(warned) <= 0.1


@pytest.mark.parametrize(("n", "p"), [(30, 10), (50, 20), (200, 64), (1500, 30)])
@pytest.mark.slow
def test_nor_does_clean_data_with_many_predictors(n, p):
    random, warned = np.random.default_rng(n), []
    for _ in range(60):
        x = random.normal(size=(n, p))
        warned.append(bool(checks_of(x, x.sum(axis=1) + random.normal(size=n)).warnings))
    assert np.mean(warned) <= 0.1


def test_a_spike_outside_the_sample_is_named_as_the_cause():
    x, y = np.random.default_rng(1).normal(size=(2, 100_000))
    y[500] = 1e6
    d = checks_of(x, x + y)
    assert 500 not in d.rows
    assert d.warnings == ["influence"]
    assert "outside the sample" in str(d)


def test_noise_far_below_the_values_is_still_noise():
    x = 1.7e9 + np.arange(1000.0)
    y = x + 1e-5 * np.random.default_rng(2).normal(size=1000)
    regression = feeding.in_bulk(Regression, x, y)
    assert regression.diagnostics().verdicts[0].holds
    assert regression.without(x[5], y[5]).sse == close(
        exact_fit(np.delete(x, 5), np.delete(y, 5)).sse, 1e-6
    )


def test_each_fault_gets_its_own_advice():
    random = np.random.default_rng(1)
    x, noise = random.uniform(1, 3, 20_000), random.normal(size=20_000)
    correlated = checks_of(x, x + autoregressive(random, len(x)))
    assert "errors are correlated: use inference='robust'" in str(correlated)
    assert "a sample of 1,000 of 20,000 rows" in str(correlated)
    assert [correlated.lag1, correlated.durbin_watson] == pytest.approx([0.9, 0.2], abs=0.04)
    assert "equal variance" in checks_of(x, x + x * noise).warnings
    assert checks_of(x, x + random.standard_t(3, len(x))).warnings == ["normality"]
    assert "try degree=3" in str(checks_of(x, (x - 2) ** 3 + noise / 5, sample=len(x)))
    assert "cannot tell beside the curve" in str(
        checks_of(np.sort(x), np.sort(x) ** 2 + noise / 50)
    )
    assert "y_transform='log'" in str(checks_of(x, np.exp(x + noise / 5)))


@pytest.mark.parametrize(
    ("x", "y"),
    [
        ([], []),
        ([1], [1]),
        ([1, 2], [1, 3]),
        ([1, 2, 3], [1, 3, 4]),
        (range(9), [2] * 9),
        (range(9), np.arange(1, 10) / 10),
    ],
)
@pytest.mark.parametrize("options", [{}, {"half_life": 5}, {"window": 20}], ids=str)
def test_rows_that_cannot_tell(x, y, options):
    regression = feeding.in_bulk(lambda: Regression(**options), x, y)
    d = regression.diagnostics()
    assert [verdict.holds for verdict in d.verdicts] == [None] * 5
    assert "cannot tell" in str(d)
    assert math.isnan(d.boxcox.power)
    assert len(regression.plot().axes) == 1
    if not options:
        assert len(d.plot().axes) == 6


def test_a_constant_x_still_shows_the_noise():
    regression = feeding.in_bulk(Regression, [1] * 9, range(9))
    assert regression.diagnostics().residuals == close(np.arange(9) - 4)
    assert [regression.diagnostics().verdicts[i].holds for i in (0, 2)] == [None, None]
    assert len(regression.plot().axes) == 1


def numbered(n, start=0):
    """Rows whose x is their position, with every seventh missing."""
    x = np.arange(start, start + n, dtype=float)
    return x, np.where(x % 7 == 3, math.nan, np.sin(x))


def assert_true_to(d, x, y):
    """Each sampled row is a usable one, paired with the usable one before it."""
    usable = np.flatnonzero(~np.isnan(y))
    places = x[usable].searchsorted(d.x)
    assert list(d.y) == list(y[usable][places])
    assert len(set(places)) == d.n
    residuals = d.fit.residuals(x[usable], y[usable])
    assert d.residuals == close(residuals[places])
    now, before = residuals[places[places > 0]], residuals[places[places > 0] - 1]
    assert d.lag1 == close(2 * now @ before / (now @ now + before @ before))


def test_the_sample_is_the_same_however_the_rows_arrive(make):
    x, y = numbered(3000)
    expected = checks_of(x, y, sample=50)
    assert_true_to(expected, x, y)
    assert (expected.n, expected.exact, list(expected.rows)) == (50, False, list(expected.x))
    resumed = Regression.from_bytes(
        feeding.in_bulk(lambda: make(sample=50), x[:999], y[:999]).to_bytes()
    )
    resumed.trace(x[999:], y[999:], columns="n")
    for regression in (resumed, feeding.point_by_point(lambda: make(sample=50), x, y)):
        assert list(regression.diagnostics().rows) == list(expected.rows)
        assert regression.diagnostics().lag1 == close(expected.lag1)


@pytest.mark.parametrize("shards", [[100_000], [500, 70_000, 1500, 8000]])
def test_the_sample_is_uniform_also_after_merging(shards):
    regression, start = Regression(), 0
    for size in shards:
        regression.merge(feeding.in_bulk(Regression, *numbered(size, start)))
        start += size
    regression.extend(*numbered(50_000, start))
    d, total = regression.diagnostics(), start + 50_000
    assert (d.n, list(d.rows)) == (1000, list(d.x))
    assert_true_to(d, *numbered(total))
    assert scipy.stats.kstest(d.x / total, "uniform").pvalue > 0.01


def test_the_sample_follows_a_window(make):
    x, y = numbered(3000)
    regression = feeding.in_bulk(lambda: make(window="700s", sample=100), x, y, None, x)
    d = regression.diagnostics()
    assert_true_to(d, x[-700:], y[-700:])
    assert (d.n, list(d.at)) == (100, list(d.x))


@pytest.mark.parametrize("feed", feeding.WAYS)
def test_under_a_half_life_the_sample_is_the_latest_rows(make, feed):
    x, y = numbered(200)
    regression = feed(lambda: make(half_life="30s", sample=40), x[:190], y[:190], None, x[:190])
    regression.extend(x[190:], y[190:], at=x[190:])
    d = Regression.from_bytes(regression.to_bytes()).diagnostics()
    assert list(d.x) == list(x[~np.isnan(y)][-40:])
    assert d.residuals == close(regression.fit().residuals(d.x, d.y))
    assert "the latest 40" in str(d)


def test_merging_a_smaller_sample_or_none(make):
    regression = feeding.in_bulk(make, *numbered(2000))
    regression.merge(feeding.in_bulk(lambda: make(sample=30), *numbered(2000, 2000)))
    regression.extend(*numbered(100, 4000))
    assert Regression.from_bytes(regression.to_bytes()).diagnostics().n == 30
    unsampled = feeding.in_bulk(lambda: make(sample=0), *numbered(10))
    regression.merge(unsampled)
    regression.add(1, 2)
    for each, message in ((unsampled, "set the option sample"), (regression, "merged in")):
        with pytest.raises(ValueError, match=message):
            Regression.from_bytes(each.to_bytes()).diagnostics()


def test_members_keep_a_sample_only_if_asked(make_fleet):
    x, y = numbered(30)
    plain, sampled = make_fleet(), make_fleet(sample=1000)
    for fleet in (plain, sampled):
        fleet.extend([1, 2] * 15, x, y)
    assert list(sampled[1].diagnostics().x) == [v for v in x[::2] if v % 7 != 3]
    assert sampled[1].without(x[0], y[0]).n == plain[1].without(x[0], y[0]).n == 12
    with pytest.raises(ValueError, match="set the option sample"):
        plain[1].diagnostics()


def test_the_plot_shows_points_line_and_both_bands(make):
    case, x, y, _ = reference.load(reference.REFERENCE / "trees_girth.json")
    regression = feeding.in_bulk(lambda: make(x_names=r"$\bad{$"), x, y)
    figure = regression.plot()
    [ax] = figure.axes
    points, *bands = ax.collections
    assert points.get_offsets().tolist() == np.column_stack([x, y]).tolist()
    along, line = ax.lines[0].get_data()
    assert line == close(np.polyval(exact_fit(x, y).coef[::-1], along))
    at = case["expected"]["predict"][0]
    for band, key in zip(bands, ("ci95", "pi95"), strict=True):
        [outline] = band.get_paths()
        for end, sign in zip(at[key], (1, -1), strict=True):
            assert outline.contains_point((at["x"][0], end + sign * 0.01))
            assert not outline.contains_point((at["x"][0], end - sign * 0.01))
    figure.savefig(io.BytesIO())  # A name is not read as a formula.


def test_plots_of_time_and_of_several_predictors(make):
    days, y = pd.date_range("2026-03-01", periods=40), np.random.default_rng(1).uniform(1, 2, 40)
    figure = feeding.in_bulk(make, days, y).plot(inference="robust")
    figure.savefig(io.BytesIO())
    assert "Apr" in [label.get_text() for label in figure.axes[0].get_xticklabels()]
    several = feeding.in_bulk(make, {"day": days, "load": y[::-1]}, y)
    assert several.plot().axes[0].get_xlabel() == "fitted y"
    panels = several.diagnostics().plot().axes
    assert [ax.get_title().split()[0] for ax in panels] == [
        "Residuals",
        "Normal",
        "Against",
        "Scale-location",
        "Leverage",
        "Box-Cox",
    ]
