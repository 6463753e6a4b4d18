"""A fleet is a regression for each key, in process and over the wire."""

import copy
import enum
import math
import pickle
import subprocess
import sys
import time
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import livefit
from livefit import Fleet, Regression
from tests import feeding
from tests.exact import assert_exact, close, exact_fit

OPTIONS = [
    {},
    {"intercept": False, "y_transform": "log", "missing": -1, "x_range": (1.05, None)},
    {"degree": 2, "x_offset": 1.5},
    {"window": 20},
    {"window": "30s"},
    {"half_life": 15},
    {"half_life": "30s"},
    {"sample": 50, "robust": True},
]


def rows(n, members=3):
    random = np.random.default_rng(n)
    x, y, weight = random.uniform(1, 2, size=(3, n))
    y[::17] = math.nan
    return random.integers(0, members, n), x, y, weight, random.uniform(0, 100, n)


def assert_matches_singles(fleet, options, keys, *columns):
    table = pd.DataFrame(fleet.table()).set_index("key")
    assert list(table.index) == fleet.keys() == sorted(set(keys))
    for key in set(keys.tolist()):
        single = feeding.in_bulk(
            lambda: Regression(**options), *(c[keys == key] for c in columns)
        ).fit()
        member, row = fleet[key].fit(), table.loc[key]
        assert (member.n, member.skipped) == (single.n, single.skipped)
        assert [*member.coef, *member.stderr] == close([*single.coef, *single.stderr])
        each = np.column_stack([single.coef, single.stderr, single.p]).ravel()
        expected = [single.n, *each, single.r2, single.sigma, single.last_at]
        others = [name for name in row.index if name.startswith("trend")] + ["last_y"]
        assert list(row.drop(others)[:-3]) == close(expected, 1e-7)
        assert row.last_y == single.last_y
        assert row.age == pytest.approx(time.time() - single.last_at, abs=60)
        assert (row.skipped, row.status) == (sum(single.skipped.values()), "ok")


@pytest.mark.parametrize("n", [300, 20_000])
@pytest.mark.parametrize("options", OPTIONS, ids=str)
@pytest.mark.slow
def test_each_member_is_the_regression_of_its_rows(make_fleet, options, n):
    data = rows(n)
    fleet = make_fleet(**options)
    for i in range(40):  # Every way in, and in order.
        key, *row = (column[i] for column in data)
        if i > 20 and i % 3 == 0:
            fleet[key].add(*row)
        elif i > 20 and i % 3 == 1:
            fleet[key].extend(*([value] for value in row))
        else:
            fleet.add(key, *row)
    fleet.extend(*(column[40:] for column in data))
    assert_matches_singles(fleet, options, *data)
    assert_matches_singles(Fleet.from_bytes(fleet.to_bytes()), options, *data)


@pytest.mark.parametrize("options", [{}, {"half_life": "30s"}, {"window": "200s"}], ids=str)
def test_fleets_merge_by_key(make_fleet, options):
    data = rows(300, members=4)
    ours, theirs = make_fleet(**options), make_fleet(**options)
    first = (data[0] == 0) | ((data[0] < 3) & (np.arange(300) % 2 == 0))
    ours.extend(*(column[first] for column in data))
    theirs.extend(*(column[~first] for column in data))
    ours.merge(theirs)
    ours.merge(make_fleet(**options))
    assert_matches_singles(ours, options, *data)


def test_what_cannot_be_merged(make_fleet):
    fleet = make_fleet()
    fleet.add("a", 1, 2)
    for ours, theirs, message in [
        (fleet, Regression(), "expected a fleet"),
        (fleet["a"], Fleet(), "expected one regression"),
        (fleet, Fleet(degree=2), "degree is 1, not 2"),
        (make_fleet(window=5), Fleet(window=5), "cannot be merged"),
    ]:
        with pytest.raises(ValueError, match=message):
            ours.merge(theirs)


@pytest.mark.parametrize("options", [{}, {"window": "1h"}, {"half_life": "1h"}], ids=str)
def test_a_member_acts_as_a_regression(make_fleet, options):
    x, y = np.random.default_rng(1).normal(size=(2, 12))
    fleet = make_fleet(**options)
    fleet.extend(["a", "a", "b"], [9, math.nan, 9], [9, 9, 9], at=0)
    member = fleet["a"]
    member.reset()
    member.extend(x[:6], y[:6], at=0)
    member.merge(feeding.in_bulk(lambda: Regression(**options), x[6:], y[6:], None, 0))
    assert_exact(member.fit(), x, y)
    assert_exact(Regression.from_bytes(member.to_bytes()).fit(), x, y)
    assert (member.fit().skipped, list(fleet.table().n)) == ({}, [12, 1])


@pytest.mark.parametrize("options", [{}, {"window": 5}], ids=str)
def test_removing_and_resetting(make_fleet, options):
    fleet, keys = make_fleet(**options), ["a", "b", "b"]
    for _ in range(2):
        fleet.extend(keys, [1, 2, math.nan], [1, 2, 3])
    fleet.remove("b")
    for call in (lambda: fleet["b"], lambda: fleet.remove("b")):
        with pytest.raises(KeyError, match="b'"):
            call()
    fleet.add("c", 1, 2)
    fleet.extend(keys, [1, 2, 3], [1, 2, 3])
    table = fleet.table()
    assert (list(table.key), list(table.n), list(table.skipped)) == (
        list("abc"),
        [3, 2, 1],
        [0] * 3,
    )
    fleet.reset()
    assert pl.DataFrame(fleet.table()).shape == (0, 19)
    assert pl.DataFrame(fleet.table())["key"].dtype == pl.String
    fleet.add("a", [1, 2], 3)
    assert list(fleet.table())[5:8] == ["coef_x1", "stderr_x1", "p_x1"]


class Pump(enum.StrEnum):
    SEVEN = "7"


KEYS = [7, -3, 7, 12, 7]
TEXT = [str(key) for key in KEYS]


@pytest.mark.parametrize(
    "keys",
    [
        KEYS,
        [7, "-3", Pump.SEVEN, np.int8(12), np.str_("7")],
        *(np.array(KEYS, dtype) for dtype in ("i1", ">i4", "i8", object, "U3", "T")),
        *(pd.Series(TEXT, dtype=dtype) for dtype in (object, "str", "category")),
        *(
            pd.Series(KEYS, dtype=dtype, index=list("abcde"))
            for dtype in (int, "Int64", "category")
        ),
        pd.Categorical(TEXT, ["unused", "12", "7", "-3"]),
        pd.Series(pd.Categorical([7, "-3", "7", 12, 7])),
        pd.Index(TEXT),
        *(
            pl.Series(TEXT, dtype=t)
            for t in (pl.String, pl.Categorical, pl.Enum(["7", "x", "12", "-3"]))
        ),
        pl.Series(KEYS),
        pa.array(TEXT),
        pa.chunked_array([TEXT[:2], TEXT[2:]]),
        pa.chunked_array([pa.array(part).dictionary_encode() for part in (TEXT[:2], TEXT[2:])]),
    ],
    ids=lambda keys: type(keys).__name__,
)
@pytest.mark.parametrize("options", [{}, {"window": 2}], ids=str)
def test_keys_of_every_kind(make_fleet, keys, options):
    fleet = make_fleet(**options)
    fleet.extend(keys, [1, 2, 3, 4, 5], [1, 2, 3, 4, 9])
    cells = keys.to_pylist() if hasattr(keys, "to_pylist") else list(keys)
    has_text = any(isinstance(cell, str) for cell in cells)
    assert fleet.keys() == (["-3", "12", "7"] if has_text else [-3, 7, 12])
    assert fleet[7].fit().slope == fleet["7"].fit().slope == close(3 if options else 2)


@pytest.mark.parametrize(
    "keys",
    [
        np.array([-128, 127], "i1"),
        np.array([-(2**63), 2**63 - 1]),
        np.array([2**64 - 2, 2**64 - 1], "u8"),
    ],
)
def test_integer_keys_at_their_limits(keys):
    fleet = Fleet()
    fleet.extend(keys, [1, 2], [1, 2])
    assert [fleet[int(key)].fit().mean_x for key in keys] == [1, 2]


def test_chunks_with_more_names_than_their_index_type_holds():
    names = [[str(100 * chunk + i) for i in range(100)] for chunk in range(3)]
    keys = pa.chunked_array([pa.array(pd.Categorical(chunk)) for chunk in names])
    fleet = Fleet()
    fleet.extend(keys, range(300), range(300))
    assert [fleet[key].fit().mean_x for key in range(300)] == list(range(300))


def test_an_asyncio_fleet_is_not_iterable(connect_as, address, name):
    with pytest.raises(TypeError, match="await fleet"):
        list(connect_as("asyncio", address).fleet(name)._target)


def test_any_member_can_be_opened_by_name(client, name):
    fleet = client.fleet(name)
    for key in ("a\n", "k" * 255):
        fleet.add(key, 1, 2)
        assert client.stream(f"{name}/{key}").fit().n == 1
        client.delete(f"{name}/{key}")


def test_columns_of_keys_without_pyarrow(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    fleet = Fleet()
    fleet.extend(pl.Series(TEXT, dtype=pl.Categorical), KEYS, KEYS)
    assert list(fleet.table().n) == [1, 1, 3]


@pytest.mark.parametrize(
    ("keys", "error"),
    [
        (["a"], ValueError),
        ("ab", TypeError),
        (["a", None], TypeError),
        (["a", ["b"]], TypeError),
        ([1.5, 2], TypeError),
        (np.array([True, False]), TypeError),
        (np.array([1, 2], "datetime64[ns]"), TypeError),
        (np.ma.masked_equal([1, 2], 2), TypeError),
        (pd.Series(["a", None], dtype="category"), TypeError),
        (pl.Series([1, None]), TypeError),
        (pa.array([1.0, 2.0]), TypeError),
        (np.ones((2, 2), int), ValueError),
        (["a", "b" * 256], ValueError),
        (["a", "\ud800"], ValueError),
    ],
)
def test_bad_keys_change_nothing(make_fleet, keys, error):
    fleet = make_fleet()
    with pytest.raises(error, match="keys"):
        fleet.extend(keys, [1, 2], [1, 2])
    assert fleet.keys() == []


def test_many_rows_with_many_long_keys(make_fleet):
    names = np.array([f"{i:04}" + "é" * 250 for i in range(6000)], object)
    steps = np.repeat(np.arange(3.0), 6000)
    fleet = make_fleet()
    fleet.extend(np.tile(names, 3), steps, steps * np.tile(np.arange(6000), 3))
    table = fleet.table()
    assert list(table.key) == fleet.keys() == list(names)
    assert table.slope == close(np.arange(6000), abs=1e-9)


def test_a_batch_large_enough_for_threads():
    keys, x, y, _, _ = rows(1000)
    fleet = Fleet()
    fleet.extend(
        pa.array(np.tile(keys, 2500)).cast(pa.string()), np.tile(x, 2500), np.tile(y, 2500)
    )
    for key in range(3):
        chosen = (keys == key) & ~np.isnan(y)
        fit, exact = fleet[key].fit(), exact_fit(x[chosen], y[chosen])
        assert [fit.n, *fit.coef, fit.sse] == close([2500 * exact.n, *exact.coef, 2500 * exact.sse])
        assert fit.n + fit.skipped["missing"] == 2500 * (keys == key).sum()


@pytest.mark.parametrize("remote", [False, True])
def test_a_fleet_is_a_collection_of_keys(connect_as, address, name, remote):
    fleet = connect_as("sync", address).fleet(name) if remote else Fleet()
    fleet.extend([1, "b", 3], [1, 2, 3], [1, 2, 3])
    del fleet[3]
    assert (len(fleet), list(fleet), 1 in fleet, 3 in fleet) == (2, ["1", "b"], True, False)


def test_copies():
    fleet = Fleet(window=3)
    fleet.add("a", 1, 2)
    twin, single = pickle.loads(pickle.dumps(fleet)), copy.copy(fleet["a"])
    fleet.add("a", 2, 3)
    assert [each.fit().n for each in (fleet["a"], twin["a"], single)] == [2, 1, 1]


def test_a_member_takes_under_400_bytes():
    Fleet().extend(range(20_000), np.ones(20_000), np.ones(20_000))
    tracemalloc.start()
    fleet = Fleet()
    for start in range(0, 100_000, 7000):
        fleet.extend([f"sensor-{start + i:07}" for i in range(7000)], np.ones(7000), np.ones(7000))
    size = len(fleet.table().key)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held / size < 400


GROWTH = """
import os, numpy as np, livefit
resident = lambda: int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
fleet, ones = livefit.Fleet(**{options}), np.ones(2000)
fleet.extend(["first"], [1], [1])
before = resident()
for start in range(0, {members}, 2000):
    fleet.extend([str(start + i).zfill({length}) for i in range(2000)], ones, ones)
print((resident() - before) / fleet._stream.current().size())
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
@pytest.mark.parametrize(
    ("options", "members", "length"),
    [({}, 300_000, 9), ({}, 200_000, 255), ({"window": 5}, 10_000, 255)],
)
@pytest.mark.slow
def test_the_process_grows_by_little_more_than_is_counted(options, members, length):
    program = GROWTH.format(options=options, members=members, length=length)
    assert float(subprocess.check_output([sys.executable, "-c", program])) < 1.5


def test_members_are_streams(client, name):
    fleet = client.fleet(name, degree=2)
    fleet.extend([7, "a/b"], [1, 2], [1, 2])
    for other in ("-", "0"):  # These sort on both sides of "/".
        client.stream(name + other)
    client.stream(f"{name}/new").add(1, 2)
    assert client.streams(name) == [name + end for end in ("-", "/7", "/a/b", "/new", "0")]
    assert client.streams(f"{name}/a") == [f"{name}/a/b"]
    assert client.fleets(name) == [name]
    assert client.stream(f"{name}/7", degree=2).fit().n == 1
    for call, message in [
        (lambda: client.stream(f"{name}/8", degree=3), "other options"),
        (lambda: client.fleet(name, degree=3), "other options"),
        (lambda: client.stream(name), "exists as a fleet"),
        (lambda: client.fleet(name + "0"), "exists as a stream"),
        (lambda: client.fleet("a/b"), "must not contain"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
    client.delete(f"{name}/7")
    assert fleet.keys() == ["a/b", "new"]
    client.delete(name)
    with pytest.raises(livefit.StreamNotFoundError):
        fleet.keys()
    client.stream(f"{name}/7")
    with pytest.raises(ValueError, match="in the way"):
        client.fleet(name)


def test_watching_a_member_ignores_the_others(connect, address, name):
    fleet = connect(address).fleet(name)
    fleet.add("a", 1, 2)
    fits = fleet["a"].watch(0)
    assert next(fits).n == 1
    with livefit.connect(address) as other:
        writer = other.fleet(name)
        writer.add("b", 1, 2)
        writer.flush()
        writer.add("a", 1, 2)  # It leaves a moment after the next fit is asked for.
        assert next(fits).n == 2
