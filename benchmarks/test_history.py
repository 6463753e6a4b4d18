"""Dated rows with the figures of each hour. polars gets its seconds beforehand."""

import numpy as np
import polars as pl
import pytest

import livefit


@pytest.fixture(scope="module", params=["dated", "dated_timestamps", "dated_shuffled"])
def work(request, month):
    seconds, y = month
    order = np.random.default_rng(1).permutation(len(y)) if "shuffled" in request.param else ...
    return request.param, seconds[order], y[order]


def as_timestamps(seconds):
    return (seconds * 1e6).astype("datetime64[us]")


def fed(times, y, **options):
    regression = livefit.Regression(**options)
    regression.extend(times, y, at=times if times.dtype == float else None)
    return regression


def test_hours(measure, work):
    name, times, y = work
    times = as_timestamps(times) if name == "dated_timestamps" else times
    keys = "dated dated_cost" if name == "dated" else name
    hours = measure(keys, "livefit", lambda: fed(times, y).history("1h"), len(y))
    assert (len(hours.n), hours.slope.mean()) == (720, pytest.approx(1e-5, 0.2))


def test_without_history(measure, month):
    times, y = month
    fit = measure(
        "dated_cost", "`history=False`", lambda: fed(times, y, history=False).fit(), len(y)
    )
    assert fit.slope == pytest.approx(1e-5, 1e-3)


def test_hours_with_polars(measure, work):
    name, times, y = work
    frame = pl.DataFrame({"t": as_timestamps(times), "x": times, "y": y})
    frame = frame if "shuffled" in name else frame.set_sorted("t")

    def hours():
        groups = frame.sort("t").group_by_dynamic("t", every="1h")
        return groups.agg(slope=pl.cov("x", "y") / pl.col("x").var())["slope"]

    slopes = measure(name, "polars group_by_dynamic", hours, len(y))
    assert (len(slopes), slopes.mean()) == (720, pytest.approx(1e-5, 0.2))
