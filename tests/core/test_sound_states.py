"""Every state that can be reached is sound: after extreme values, merges, interrupts and forks."""

import contextlib
import functools
import gc
import math
import os
import pickle
import signal
import time
import weakref

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from livefit import Fleet, Regression
from tests.commands import python
from tests.exact import assert_exact, close

MEMORIES = [{}, {"window": 5}, {"window": "9s"}, {"half_life": 0.01}, {"half_life": "1s"}]
EXTRAS = [{}, {"alarm_level": 0.9}, {"restart_after": 2}, {"sample": 3}, {"intercept": False}]
EXTRAS += [{"degree": 3}, {"y_transform": "reciprocal"}, {"x_offset": -1e100, "restart_after": 3}]
SIZES = [0, 5e-324, 1e-300, 1e-145, 1e-130, 1e-20, 1, 3, 1e33, 1e90, 1e100]
extreme = st.builds(math.copysign, st.sampled_from(SIZES), st.sampled_from([1, -1]))
row = st.tuples(
    extreme, extreme, st.sampled_from([1, 1, *SIZES]), st.sampled_from([0, 1, 2, -1e10, 1.7e9])
)


def reloaded(held):
    data = held.to_bytes()
    again = type(held).from_bytes(data)
    assert again.to_bytes() == data
    return again


@settings(max_examples=600)
@given(
    st.sampled_from(MEMORIES),
    st.sampled_from(EXTRAS),
    st.lists(st.lists(row, min_size=1, max_size=12) | st.sampled_from([1, 60]), max_size=6),
)
@pytest.mark.slow
def test_every_reachable_state_saves_and_loads(memory, extra, steps):
    one, fleet = Regression(**memory, **extra), Fleet(**memory, **extra)
    for step in steps:
        if isinstance(step, list):
            one.extend(*zip(*step, strict=True))
            fleet.extend(["a"] * len(step), *zip(*step, strict=True))
        for held in (one, fleet):
            with contextlib.suppress(ValueError):
                for _ in range(0 if isinstance(step, list) else 1 if "window" in memory else step):
                    held.merge(held)
        one, fleet = reloaded(one), reloaded(fleet)
        assert str(one.fit())
        assert len(fleet.table().n) == len(fleet)


@pytest.mark.parametrize("way", ["together", "apart"])
def test_a_row_that_swamps_the_others_gives_the_right_fit(make, way):
    x, y, reg = [0, 1e-130, 1e90], [0, 1e90, 0], make()
    for cut in [slice(3)] if way == "together" else [slice(2), slice(2, 3)]:
        reg.extend(x[cut], y[cut])
    assert_exact(Regression.from_bytes(reg.to_bytes()).fit(), x, y)


@pytest.mark.parametrize("y", [[1, 3, 2, 4], [math.nan] * 4])
def test_a_merge_may_not_take_a_count_past_what_doubles_hold(make, y):
    reg = make()
    reg.extend([1, 2, 3, 4], y)
    for _ in range(51):
        reg.merge(reg)
    before = reg.to_bytes()
    with pytest.raises(ValueError, match=r"2\^53"):
        reg.merge(reg)
    assert reg.to_bytes() == before
    reg.extend(range(100), range(100))
    fit = Regression.from_bytes(reg.to_bytes()).fit()
    assert fit.n + sum(fit.skipped.values()) == close(2**53 + 100, 1e-14)


def test_sums_that_overflow_say_so():
    reg = Regression()
    reg.extend([1, 2, 3], [1e100, -1e100, 1e100], weight=1e100)
    for _ in range(40):
        reg.merge(reg)
    fit = reloaded(reg).fit()
    assert (fit.status, math.isnan(fit.slope)) == ("overflow", True)


def interrupt(work, seconds):
    """As Ctrl-C does. An interrupt that lands in a finaliser is swallowed, so it repeats."""
    armed = True

    def handle(*_):
        if armed:
            raise KeyboardInterrupt

    previous = signal.signal(signal.SIGALRM, handle)
    try:
        signal.setitimer(signal.ITIMER_REAL, seconds, 1)
        work()
        time.sleep(10)
    except KeyboardInterrupt:
        armed = False
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)


INTERRUPTED = [{}, {"half_life": 50}, {"restart_after": 3}, {"window": 10**6}, {"sample": 5}]
pytestmark = pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")


@pytest.mark.parametrize("options", INTERRUPTED, ids=str)
@pytest.mark.parametrize("kind", [Regression, Fleet])
def test_an_interrupted_batch_counts_wholly_or_not_at_all(kind, options):
    random, n = np.random.default_rng(1), 100_000
    x, y = random.uniform(size=(n, 3)), random.uniform(size=n)
    keys = [random.integers(0, 50, n)] * (kind is Fleet)
    start, whole = time.perf_counter(), kind(**options)
    whole.extend(*keys, x, y)
    took = min(time.perf_counter() - start, 0.05)
    for share in np.geomspace(0.002, 1, 8):
        held = kind(**options)
        interrupt(functools.partial(held.extend, *keys, x, y), share * took)
        assert reloaded(held).to_bytes() in (whole.to_bytes(), kind(**options).to_bytes())
        if held.to_bytes() == whole.to_bytes():
            with pytest.raises(ValueError, match="3 predictors"):
                held.add(*["a"] * len(keys), 1.0, 2.0)
        assert kind is Regression or len(held.keys()) == len(held)


@pytest.mark.parametrize("options", INTERRUPTED, ids=str)
@pytest.mark.parametrize("kind", [Regression, Fleet])
def test_an_interrupt_loses_no_point_that_was_added(kind, options):
    random, held, key = np.random.default_rng(1), kind(**options), ["a"] * (kind is Fleet)
    held.add(*key, 0.0, 0.0)
    one = held["a"] if key else held

    def add_and_read():
        nonlocal added
        for _ in range(10_000):
            held.add(*key, float(added), 2.0 * added, None if added % 5 else 2.0)
            added += 1
            if added % 3 == 0:
                one.fit()

    for _ in range(300):
        added = one.fit().n
        interrupt(add_and_read, random.uniform(1e-5, 5e-4))
        assert one.fit().n - added in (0, 1)  # The interrupted `add` may have counted.
    fit = reloaded(held)["a"].fit() if key else reloaded(held).fit()
    assert (fit.slope, one.fit().skipped) == (close(2), {})


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_that_is_forked_while_another_thread_adds_can_read():
    done = python("""
import os, signal, threading, numpy as np, livefit
reg, x = livefit.Regression(half_life=1e9), np.arange(50_000.0)
def add():
    while True:
        reg.extend(x, 2 * x)
threading.Thread(target=add, daemon=True).start()
for _ in range(10):
    if not (child := os.fork()):
        signal.alarm(20)
        os._exit(livefit.Regression.from_bytes(reg.to_bytes()).fit().n % len(x) != 0)
    print(os.waitpid(child, 0)[1], end="", flush=True)
os._exit(0)
""")
    assert done.stdout == "0" * 10, done.stderr


@pytest.mark.parametrize("kind", [Regression, Fleet])
def test_a_fit_does_not_keep_its_regression_alive(kind):
    held, key = kind(window=10_000), [["a"] * 3] * (kind is Fleet)
    held.extend(*key, [1, 2, 3], [2, 4, 6.1])
    fit, weak = (held["a"] if key else held).fit(), weakref.ref(held)
    del held
    gc.collect()
    assert weak() is None
    assert pickle.loads(pickle.dumps(fit)).n == 3
    assert fit.time_to(9).curvature is None
