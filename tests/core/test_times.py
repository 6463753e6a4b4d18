"""Times in other units, times on an axis that is none, and the clock."""

import math
import time
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest

from livefit import DeliveryError, Fleet, Regression
from livefit.core import buffer
from tests.exact import close

START = 1_700_000_000
STAMPS = pd.to_datetime(START + np.arange(10), unit="s")
Y = 0.1 * np.arange(10)


@pytest.mark.parametrize("unit", [1, 10**3, 10**6, 10**9])
@pytest.mark.parametrize("options", [{}, {"window": "1h"}, {"half_life": "1h"}], ids=str)
def test_a_time_in_a_finer_unit_is_converted(make, unit, options):
    reg = make(**options)
    reg.extend(STAMPS, Y)
    reg.add((START + 10) * unit, 1.0, at=(START + 10) * unit)
    reg.extend([(START + 11) * unit], [1.1], at=[(START + 11) * unit])
    fit = reg.fit()
    assert (fit.n, fit.slope, fit.last_at) == (12, close(0.1, 1e-6), close(START + 11, 1e-15))
    assert fit.predict((START + 20) * unit).value == close(2, 1e-6)
    assert fit.predict([(START + 20) * unit]).value == close([2], 1e-6)


@pytest.mark.parametrize("at", [5e13, -1e12, 1e30])
def test_a_number_that_is_no_time_in_any_unit_costs_its_row(make, at):
    reg = make()
    reg.extend([1, 2, 3], [1, 2, 3], at=[START, at, START + 1])
    assert (reg.fit().last_at, reg.fit().skipped) == (START + 1, {"absurd": 1})


def test_a_large_x_that_is_no_time_stays_as_it_is(make):
    reg = make()
    reg.extend([1.7e12, 1.8e12], [0, 1])
    assert reg.fit().slope == close(1e-11)


def test_a_timestamp_is_refused_where_x_is_no_time():
    reg, two = Regression(), Regression()
    reg.extend(range(10), Y)
    two.extend({"t": STAMPS, "load": Y**2}, Y)
    asks = [
        lambda: reg.fit().predict(STAMPS[0]),
        lambda: reg.fit().predict(STAMPS),
        lambda: reg.fit().residuals(STAMPS, Y),
        lambda: reg.trace(STAMPS, Y, learn=False),
        lambda: two.fit().predict({"load": STAMPS[0], "t": 5}),
        lambda: two.fit().solve(1, given={"load": STAMPS[0]}),
    ]
    for ask in asks:
        with pytest.raises(ValueError, match="is not a time in this fit"):
            ask()
    assert two.fit().predict({"load": 0, "t": STAMPS[3]}).value == close(0.3, 1e-6)


@pytest.fixture
def clock(monkeypatch):
    now = [float(START)]
    monkeypatch.setattr(time, "time", lambda: now[0])
    monkeypatch.setattr(buffer, "time", lambda: now[0])
    return now


@pytest.mark.parametrize("memory", ["window", "half_life"])
@pytest.mark.parametrize("kind", [Regression, Fleet])
@pytest.mark.parametrize("step", [-86_400, 86_400])
def test_max_lead_is_judged_when_a_point_is_added(clock, memory, kind, step):
    held, key = kind(**{memory: "1h"}), ["a"] * (kind is Fleet)
    for i in range(5):
        held.add(*key, i, 2.0 * i)
        held.add(*key, i, 2.0 * i, at=START + i)
    held.add(*key, 9, 0.0, at=START + 7200)
    held.add(*key, 9, 0.0, at=datetime.fromtimestamp(START + 7200, UTC))
    clock[0] += step
    fit = (held["a"] if key else held).fit()
    assert (fit.n, fit.slope, fit.skipped) == (10, close(2), {"future": 2})


@pytest.mark.parametrize("memory", ["window", "half_life"])
def test_a_merge_heeds_max_lead(make, make_fleet, monkeypatch, memory):
    options, now = {memory: "1h"}, time.time()
    ahead, aheads = Regression(**options), Fleet(**options)
    with monkeypatch.context() as patch:  # Their clock is a year fast.
        patch.setattr(time, "time", lambda: now + 3.2e7)
        ahead.extend([0], [0], at=time.time())
        aheads.extend(["a"], [0], [0], at=time.time())
    reg, fleet = make(**options), make_fleet(**options)
    reg.extend(range(9), range(9), at=now)
    fleet.extend(["a"] * 9, range(9), range(9), at=now)
    for target, other in ((reg, ahead), (fleet, aheads), (fleet["a"], ahead)):
        with pytest.raises(ValueError, match="max_lead"):
            target.merge(other)
    for one in (reg, fleet["a"]):
        one.add(9, 9)
        assert (one.fit().n, one.fit().slope, math.isnan(one.fit().mse)) == (10, close(1), False)


def refused(match):
    """A stream hears of a refusal when it next waits for its server."""
    return pytest.raises((ValueError, DeliveryError), match=match)


@pytest.mark.parametrize("options", [{}, {"window": "1h"}, {"half_life": "1h"}], ids=str)
@pytest.mark.parametrize("method", ["add", "extend", "merge"])
def test_timestamps_after_milliseconds_are_refused(make, options, method):
    reg, dated = make(**options), Regression(**options)
    dated.extend(STAMPS, Y)
    reg.add(START * 1000, 0.0, at=START)
    assert reg.fit().n == 1
    arguments = {"add": (STAMPS[1], 0.1), "merge": (dated,)}.get(method, (STAMPS, Y))
    with refused("earlier values are too large"):
        getattr(reg, method)(*arguments), reg.fit()
    assert reg.fit().n == 1


def test_milliseconds_are_refused_in_a_merge_a_fleet_and_a_trace():
    plain, dated, fleet = Regression(), Regression(), Fleet()
    plain.add(START * 1000, 0.0)
    fleet.add("a", START * 1000, 0.0)
    dated.extend(STAMPS, Y)
    with refused("earlier values are too large"):
        dated.merge(plain)
    with refused("earlier values are too large"):
        fleet.add("b", STAMPS[0], 0.0)
    with refused("earlier values are too large"):
        plain.trace(STAMPS, Y)
    assert (dated.fit().n, list(fleet)) == (10, ["a"])


def test_timestamps_may_follow_seconds(make):
    reg = make(x_offset=START, x_range=(START, 1e18))
    reg.add(START, 0.0)
    assert reg.fit().n == 1
    reg.extend(STAMPS, Y)
    assert (reg.fit().n, reg.fit().slope) == (11, close(0.1, 1e-9))


@pytest.mark.parametrize("options", [{"x_offset": START * 1000}, {"x_range": (START * 1000, None)}])
def test_an_option_in_milliseconds_is_refused_on_a_time_axis(make, options):
    reg = make(**options)
    with refused(f"{next(iter(options))} is too large"):
        reg.extend(STAMPS, Y), reg.fit()


def test_fits_on_different_columns_merge_only_under_one_name(make):
    def fill(reg, column):
        reg.extend(pd.DataFrame({column: [1, 2, 3]}), [1, 2, 4])
        return reg

    with refused("'POP', not 'GNP'"):
        fill(make(), "GNP").merge(fill(Regression(), "POP"))
    reg = fill(make(x_names="size"), "GNP")
    reg.merge(fill(Regression(x_names="size"), "POP"))
    assert reg.fit().n == 6
