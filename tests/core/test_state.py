"""Bytes, copies, resets, threads and memory."""

import copy
import pickle
import struct
import sys
import time
import tracemalloc
import zlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

from livefit import Regression
from tests import feeding
from tests.exact import assert_exact, close

X, Y = np.random.default_rng(1).uniform(1, 9, size=(2, 30))


def sealed(body):
    return body + struct.pack("<I", zlib.crc32(body))


@pytest.fixture(scope="module", params=[{}, {"window": 4}, {"half_life": 4}], ids=str)
def data(request):
    return feeding.in_bulk(
        lambda: Regression(**request.param), pd.Series(X, name="g"), Y
    ).to_bytes()


def test_bytes_hold_everything(make):
    options = {"x_transform": "log", "missing": [-1], "y_range": (0, None), "x_offset": 0.5}
    regression = make(**options)
    regression.extend(pd.Series(X[:20], name="größe"), Y[:20], at=5)
    regression.add(-1, 1)
    restored = Regression.from_bytes(regression.to_bytes())
    assert str(restored.fit()) == str(regression.fit())
    restored.extend([*X[20:], 2], [*Y[20:], -5])
    assert restored.fit().skipped == {"missing": 1, "out_of_range": 1}
    assert_exact(restored.fit(), np.log(X - 0.5), Y)


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda r: pickle.loads(pickle.dumps(r))]
)
@pytest.mark.parametrize("n", [0, 20])
def test_copies_are_whole_and_independent(clone, n):
    original = feeding.point_by_point(Regression, X[:n], Y[:n])
    twin = clone(original)
    twin.extend(X[n:], Y[n:])
    assert original.fit().n == n
    assert_exact(twin.fit(), X, Y)


def test_damaged_bytes_are_refused(data):
    for position in range(len(data)):
        flipped = data[:position] + bytes([data[position] ^ 4]) + data[position + 1 :]
        for bad in (flipped, data[:position]):
            with pytest.raises(ValueError, match=r"^data "):
                Regression.from_bytes(bad)


def test_bytes_of_a_later_format_say_so(data):
    with pytest.raises(ValueError, match=r"format 3.*upgrade"):
        Regression.from_bytes(sealed(data[:4] + b"\x03" + data[5:-4]))


def test_a_reset_keeps_only_the_options(make):
    regression = make(intercept=False)
    regression.extend(pd.DataFrame({"a": X, "b": Y}), Y)
    regression.add([1, 2], 3)
    regression.reset()
    assert regression.to_bytes() == make(intercept=False).to_bytes()
    regression.extend(X, Y)
    assert_exact(regression.fit(), X, Y, intercept=False)


def test_merging_leaves_the_other_as_it_was_and_may_be_with_itself(make):
    regression, other = make(), feeding.point_by_point(Regression, X, Y)
    regression.merge(other)
    regression.merge(regression)
    assert_exact(other.fit(), X, Y)
    assert_exact(regression.fit(), [*X, *X], [*Y, *Y])


def test_predictors_in_another_order_do_not_merge(make):
    regression = feeding.in_bulk(make, pd.DataFrame({"a": X, "b": Y}), Y)
    with pytest.raises(ValueError, match="same order"):
        regression.merge(feeding.in_bulk(make, pd.DataFrame({"b": Y, "a": X}), Y))


@pytest.mark.parametrize("flavour", ["local", "sync"])
def test_threads_add_and_read_at_once(flavour, connect_as, address, name):
    regression = Regression() if flavour == "local" else connect_as("sync", address).stream(name)

    def work(thread):
        for i in range(20_000):
            regression.add(float(i + thread), 3.0 * (i + thread), None if i % 50 else 2)
            if i % 500 == thread:
                regression.fit()

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(work, range(4)))
    finally:
        sys.setswitchinterval(interval)
    fit = regression.fit()
    assert (fit.n, fit.slope, fit.r2) == (80_000, close(3), close(1))


def test_adding_under_a_debugger_while_another_thread_reads():
    regression = Regression()

    def tracer(*_):
        time.sleep(0)
        return tracer

    def write():
        sys.settrace(tracer)
        for i in range(1500):
            regression.add(float(i), 2.0 * i)
        sys.settrace(None)

    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(write)
        while not writing.done():
            regression.fit()
            time.sleep(0)
    fit = regression.fit()
    assert (fit.n, fit.mean_x, fit.sse) == (1500, close(749.5), close(0, abs=1e-12))


def test_memory_does_not_grow_with_the_points():
    regression = Regression()
    tracemalloc.start()
    for i in range(200_000):
        regression.add(float(i), float(i))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2_500_000
    assert regression.fit().n == 200_000
