"""The checks that every option must pass, together with each other option."""

import itertools
import math
import time

import numpy as np
import pytest

from livefit import Fleet, Regression
from livefit.core.options import Options
from tests.exact import close

START = 1.7e9
CHOICES = [
    {"intercept": False},
    {"x_names": "load"},
    {"y_name": "level"},
    {"x_transform": "sqrt"},
    {"y_transform": "log"},
    {"degree": 2},
    {"x_offset": -3},
    {"missing": [0, 1]},
    {"x_range": (2, 90)},
    {"y_range": (0, 500)},
    {"window": 50},
    {"window": "80s"},
    {"half_life": 30},
    {"half_life": "40s"},
    {"half_life": "40s", "max_lead": "1m"},
    {"alarm_level": 0.9},
    {"restart_after": 3},
    {"outliers": "skip"},
    {"formula": "log(y) ~ x + below(x, 40) + season(x, 30)"},
    {"sample": 7},
    {"sample": 0},
    {"robust": True},
    {"robust": False},
    {"ceiling": 400},
    {"floor": 0},
    {"history": False},
    {"history": "brief"},
    {"history": "10s:1m,1m:1h"},
]
SAID_BY_A_FORMULA = {
    "intercept",
    "x_names",
    "y_name",
    "x_transform",
    "y_transform",
    "degree",
    "x_offset",
}
PAIRS = [
    a | b
    for a, b in itertools.combinations(CHOICES, 2)
    if not (a.keys() & b.keys() or {"window", "half_life"} <= (a | b).keys())
    and not ("formula" in a | b and SAID_BY_A_FORMULA & (a | b).keys())
]
FIGURES = [
    "n",
    "df_resid",
    "sse",
    "r2",
    "f",
    "last_at",
    "last_y",
    "alarms",
    "alarm_run",
    "restarts",
]
TRACED = ["predicted", "lower", "upper", "z"]


def readings():
    """A line with a spike, a jump, late rows, weights and every kind of bad reading."""
    random, n = np.random.default_rng(1), 160
    x, at = random.uniform(1, 100, n), START + np.arange(n) - 5 * (np.arange(n) % 17 == 3)
    y = 20 + x / 2 + random.normal(size=n) + 200 * (np.arange(n) >= 110)
    weight = random.choice([1, 1, 2.5], n)
    y[[20, 30, 40, 50, 60]] = math.nan, 0, 1, -4, 4000
    x[70], at[80], at[85], weight[90] = math.inf, math.nan, time.time() + 1e6, 0
    return x, y, weight, at


ROWS = readings()


def cut(start=None, stop=None):
    return [column[start:stop] for column in ROWS]


def fed(held, *cuts):
    for start, stop in itertools.pairwise([0, *cuts, None]):
        held.extend(*cut(start, stop))
    return held


def assert_same(actual, expected):
    ours, theirs = actual.fit(), expected.fit()
    assert (ours.status, ours.skipped, ours.terms) == (theirs.status, theirs.skipped, theirs.terms)
    for name in (*FIGURES, "coef", "stderr"):
        value, wanted = (np.array(getattr(fit, name), float) for fit in (ours, theirs))
        assert value == close(wanted, 1e-7), name


def check_save_and_load(options, client):
    for stop in (0, 61, 111, 114):
        first = Regression(**options)
        first.extend(*cut(0, stop))
        again = Regression.from_bytes(first.to_bytes())
        for each in (first, again):
            each.extend(*cut(stop))
        assert_same(again, first)
        assert "window" in options or again.to_bytes() == first.to_bytes()


def check_chunking(options, client):
    whole, single = fed(Regression(**options)), Regression(**options)
    for row in zip(*ROWS, strict=True):
        single.add(*row)
    for other in (single, fed(Regression(**options), 1, 2, 9, 61, 111, 112)):
        assert_same(other, whole)
        if options.get("sample") != 0:
            assert other.diagnostics().rows.tolist() == whole.diagnostics().rows.tolist()


def check_fleet_member(options, client):
    fleet = Fleet(**options)
    for rows in (cut(0, 111), cut(111)):
        fleet.extend(["a", "b"] * len(rows[0]), *(column.repeat(2) for column in rows))
        fleet = Fleet.from_bytes(fleet.to_bytes())
    assert_same(fleet["b"], fed(Regression(**options)))
    assert fleet.table().r2 == close([fleet["a"].fit().r2] * 2)


def check_merge(options, client):
    parsed, merged = Options.parse(options), Regression(**options)
    if parsed.memory and not parsed.by_time:
        with pytest.raises(ValueError, match="cannot be merged"):
            merged.merge(fed(Regression(**options)))
        return
    # Merged rows are not scored, so with alarms only an empty regression ends up the same.
    for start, stop in [(0, None)] if parsed.is_scored else [(100, None), (0, 100)]:
        shard = Regression(**options)
        shard.extend(*cut(start, stop))
        merged.merge(shard)
    whole = fed(Regression(**options))
    if "window" in options and not parsed.is_scored:  # A shard cannot tell which rows are late.
        assert merged.fit().coef == close(whole.fit().coef, 1e-7)
    else:
        assert_same(merged, whole)


def check_forget_and_alter(options, client):
    """Rows that came last can go again in any memory, unless they restarted the fit."""
    whole, twin = Regression(**options), Regression(**options)
    for each in (whole, twin):
        each.extend(*cut(4, 20))  # A review of outliers is due at the last of them.
    whole.extend([50, 60], [43, 52], at=START + 20)
    if options.get("history") is False and "window" not in options:
        with pytest.raises(ValueError, match="history"):
            whole.forget(START + 20)
        return
    if options.get("history") == "brief" and options.get("sample", 99) < 18:
        return
    assert whole.forget(START + 20) == 2
    whole.alter(ceiling=999)
    assert (whole.fit().n, *whole.fit().coef) == close((twin.fit().n, *twin.fit().coef), 1e-7)


def check_remote(options, client):
    name = f"pair {options}"
    stream, local = fed(client.stream(name, **options), 111), fed(Regression(**options))
    assert_same(stream, local)
    assert_same(Regression.from_bytes(stream.to_bytes()), local)
    client.delete(name)


def check_trace_without_learning(options, client):
    columns = TRACED + ["alarm"] * bool(Options.parse(options).alarm_level)
    for stop in (61, 113, 114):
        reg = Regression(**options)
        reg.extend(*cut(0, stop))
        now = START + stop
        times = [now, now, now, math.nan, now - 500, time.time() + 1e6, now * 1000, 5e13]
        probes = 50, [45, 245, 0, 245, 245, 245, 245, 245], 2.5, times
        probes = np.array(np.broadcast_arrays(*probes))
        frozen = reg.trace(*probes, columns=columns, learn=False)
        for i, probe in enumerate(probes.T):
            copy = Regression.from_bytes(reg.to_bytes())
            learning = copy.trace(*probe[:, None], columns=columns)
            for column in columns:
                expected = close(float(learning[column][0]), 1e-7)
                assert float(frozen[column][i]) == expected, (stop, i, column)


@pytest.mark.parametrize("check", [f for name, f in globals().items() if name.startswith("check_")])
@pytest.mark.slow
def test_every_pair(check, connect_as, address):
    client = connect_as("sync", address, timeout=120)
    for options in PAIRS:
        try:
            check(options, client)
        except BaseException as error:
            error.add_note(f"with {options}")
            raise


def test_every_option_is_among_the_choices():
    assert set().union(*CHOICES) == Options.__dataclass_fields__.keys()
