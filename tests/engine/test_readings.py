"""Lone readings share their commits, and keep every promise that other writes do."""

import asyncio
import contextlib
import math
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import livefit
from livefit.core.inputs.reading import Reading
from livefit.core.inputs.rows import UNLABELLED
from livefit.engine import gathering
from livefit.engine.backlog import Intake
from livefit.engine.grants import Grant
from livefit.engine.limits import Limits
from livefit.engine.producers import Origin
from livefit.engine.reads import Query
from livefit.engine.samples import FORM, Samples
from livefit.engine.store import Kind, Store
from livefit.engine.writes import Batch
from livefit.server.access import Tokens
from livefit.server.service import Service
from livefit.v1 import livefit_pb2 as pb
from livefit.wire.readings import reading_of
from tests.commands import refused, stub_of
from tests.exact import assert_exact, close
from tests.web.test_http import call

OPTIONS = [
    {},
    {"degree": 5},
    {"x_transform": "reciprocal", "y_transform": "log", "x_offset": 2.0},
    {"x_transform": "square", "degree": 2},
    {"missing": [7.0], "y_range": (0, 20), "x_range": (-3, 1e9)},
    {"window": 12},
    {"window": "10s"},
    {"half_life": 9},
    {"half_life": "1h"},
    {"restart_after": 3},
]
ODD = [math.nan, math.inf, 0.0, -1.0, 2.0, 7.0, 1e-320, 1e-60, 1e19, 1e30, 1e60, -1e101, 1.7e12]


def post(server, name, x, y, **more):
    return call(f"{server.url}/v1/streams/{name}/rows", "POST", {"x": [x], "y": [y]}, **more)


def send(server, name, xs):
    for x in xs:
        assert post(server, name, x, x * x % 7)["receipt"]["used"] == "1"


def assert_has(client, name, xs):
    assert_exact(client.get(name).fit(), xs, [x * x % 7 for x in xs])


def kinds_in(folder):
    with contextlib.closing(Store(folder)) as store:
        return [record.kind for record in store.scan()]


@given(
    st.sampled_from(OPTIONS),
    st.lists(st.sampled_from([*ODD, *[3.0, 11.5] * 9]), min_size=4, max_size=4),
    st.booleans(),
)
@pytest.mark.parametrize("repeat", range(5))
def test_a_reading_that_is_gathered_is_used(repeat, options, numbers, x_is_time):
    x, y, weight, at = ([each] for each in numbers[repeat:] + numbers[:repeat])
    x_is_time &= "degree" not in options
    reading = reading_of(
        [] if x_is_time else x, y, weight, at, 0, UNLABELLED, None, time.time(), True
    )
    if reading:
        (regression := livefit.Regression(**options))._stream.submit(reading.rows())
        intake = Intake(regression._stream.current(), reading.form)
        assert regression.fit().n == 1 or not intake.takes(reading)


def test_every_option_gives_the_fit_of_a_regression_also_after_a_kill(server):
    random, twins = np.random.default_rng(1), {}
    with livefit.connect(server.address) as client, stub_of(server.address) as stub:
        for i, options in enumerate(OPTIONS):
            client.stream(f"s{i}", **options), client.fleet(f"f{i}", **options)
            for name in (f"s{i}", f"f{i}/a", f"f{i}"):
                twin = twins[name] = livefit.Regression(**options)
                keys = {"keys": {"names": ["b"]}} if name == f"f{i}" else {}
                client.stream(name) if "/" in name else None
                for j in range(40):
                    x = random.uniform(3, 9)
                    y = random.choice(ODD[:6]) if j % 9 == 4 else 9 + x + random.normal()
                    at, before = 1.7e9 + j - 20 * (j == 30), twin.fit().skipped
                    twin.add(x, y, 2.0, at)
                    rows = {"x": [x], "y": [y], "weight": [2], "at": [at], **keys}
                    receipt = stub.AddRows(pb.AddRowsRequest(stream=name, rows=rows)).receipt
                    if "restart_after" not in options:
                        assert receipt.skipped == (twin.fit().skipped != before)
        for _ in range(2):
            for name, twin in twins.items():
                fit = client.stream(name + "/b" * (name[0] == "f" and "/" not in name)).fit()
                assert (fit.n, fit.skipped) == (twin.fit().n, twin.fit().skipped)
                assert [*fit.coef, fit.sse] == close([*twin.fit().coef, twin.fit().sse], 1e-7)
            server.crash()


@pytest.mark.parametrize("name", ["stream", "fleet/a"])
@pytest.mark.parametrize("mover", ["reading", "batch", "merge", "restart"])
def test_a_reading_is_told_that_it_is_late_whatever_moved_the_window(server, name, mover):
    def is_used(at):
        body = {"x": [1], "y": [2], "at": [at]}
        return call(f"{server.url}/v1/streams/{name}/rows", "POST", body)["receipt"]["used"] == "1"

    with livefit.connect(server.address) as client:
        client.stream("stream", window="10s"), client.fleet("fleet", window="10s")
        assert all(map(is_used, [100, 101, 102, 95]))
        (other := livefit.Regression(window="10s")).extend([1, 2], [1, 2], at=[199, 200])
        if mover == "reading":
            assert all(map(is_used, [199, 200]))
        elif mover == "merge":
            client.stream(name).merge(other)
        else:
            client.stream(name).extend([1, 2], [1, 2], at=[199, 200])
            client.flush()
        if mover == "restart":
            server.stop(), server.start()
        assert [is_used(at) for at in (103, 104, 190, 191, 201)] == [0, 0, 0, 1, 1]
        fit = client.stream(name).fit()
        assert (fit.n, fit.skipped) == (3, {"late": 3})


def test_no_other_change_loses_or_revives_a_reading(server):
    old, new = [1, 2, 3, 4, 5], [6, 7, 8, 9]
    with livefit.connect(server.address) as client:
        fleet = client.fleet("f")
        names = ["reset", "deleted", "again", "renamed", "altered", "merged", "f/a", "f/b", "f/c"]
        for name in names:
            send(server, name, old)
        client.stream("reset").reset()
        client.delete("deleted"), client.delete("again"), fleet.remove("b")
        client.rename("renamed", "moved"), client.rename("f/c", "f/d")
        client.stream("altered").alter(y_name="level")
        client.stream("merged").merge(client.stream("f/a"))
        expected = dict.fromkeys(["reset", "again", "renamed", "f/b"], new)
        expected |= dict.fromkeys(["moved", "altered", "f/a", "f/d"], old + new)
        expected["merged"] = old * 2 + new
        for name in expected:
            send(server, name, new)
        server.kill()
        assert Kind.READINGS in kinds_in(server.folder)
        for restart in (server.start, server.crash, lambda: (server.stop(), server.start())):
            restart()
            assert client.counts() == {name: len(xs) for name, xs in expected.items()}
            for name, xs in expected.items():
                assert_has(client, name, xs)
    server.stop()
    assert Kind.READINGS not in kinds_in(server.folder)


def test_lists_and_watchers_see_them_at_once(server):
    with livefit.connect(server.address) as client:
        send(server, "s", [1, 2, 3])
        fits = client.stream("s").watch(0)
        assert next(fits).n == 3
        send(server, "s", [4])
        assert next(fits).n == 4
        send(server, "s", [5])
        [listed] = call(f"{server.url}/page/streams")["streams"]
        assert (listed["n"], listed["slope"]) == (5, close(0.4))
        send(server, "s", [6])
        assert client.counts() == {"s": 6}


@pytest.mark.parametrize("then", ["nothing", "a batch", "a clean stop"])
def test_a_producers_position_and_a_key_outlast_a_kill(server, then):
    def add(x, count=1):
        rows = {"x": range(x, x + count), "y": [i * i % 7 for i in range(x, x + count)]}
        request = pb.AddRowsRequest(stream="s", rows=rows, origin=origin | {"position": x})
        with stub_of(server.address) as stub:
            return stub.AddRows(request).receipt.duplicates

    with stub_of(server.address) as stub:
        stub.CreateStream(pb.CreateStreamRequest(stream="s"))
        origin = {"producer": stub.OpenProducer(pb.OpenProducerRequest()).producer}
    assert [add(x) for x in (0, 1, 2, 2, 1, 3, 4)] == [0, 0, 0, 1, 1, 0, 0]
    send(server, "k", [1, 2])
    with ThreadPoolExecutor(4) as pool:
        copies = pool.map(lambda _: post(server, "k", 3, 2, Idempotency_Key="k"), range(4))
        assert sorted(each["receipt"]["used"] for each in copies) == ["0", "0", "0", "1"]
    if then == "a batch":
        assert add(3, 2) == 2
    elif then == "a clean stop":
        server.stop()
        server.start()
    server.crash()
    assert [add(x) for x in (4, 5, 6, 6)] == [1, 0, 0, 1]
    with refused("OUT_OF_RANGE"):
        add(8)
    assert post(server, "k", 3, 2, Idempotency_Key="k")["receipt"]["duplicates"] == "1"
    post(server, "k", 3, 5, Idempotency_Key="k", status=400)
    with livefit.connect(server.address) as client:
        assert_has(client, "s", range(7))
        assert_has(client, "k", [1, 2, 3])


def test_a_reading_that_the_disk_refused_is_never_seen(server):
    send(server, "s", [1, 2, 3, 4])
    server.limit_files(0)
    post(server, "s", 5, 99, status=507)
    with livefit.connect(server.address) as client:
        assert_has(client, "s", [1, 2, 3, 4])
        server.limit_files()
        time.sleep(0.3)
        send(server, "s", [6, 7])
        server.crash()
        assert_has(client, "s", [1, 2, 3, 4, 6, 7])


def test_a_quiet_stream_does_not_keep_the_shared_records(tmp_path, monkeypatch):
    monkeypatch.setattr(gathering, "_MOST_SHARED", 100)
    monkeypatch.setattr(gathering, "_SHARED_FOR_STREAM", 8)

    async def feed(engine, name, count):
        for x in range(count):
            reading = reading_of([x], [x * x % 7], [], [], 0, UNLABELLED, None, time.time(), True)
            await engine.add(Grant(), name, Batch(reading, b""), Origin(), create=True)

    async def serve():
        engine = Service(store := Store(tmp_path), Limits(), Tokens(), 60).engine
        async with engine.running():
            await feed(engine, "quiet", 4)
            await asyncio.gather(*(feed(engine, f"busy-{i}", 600) for i in range(3)))
            await asyncio.sleep(1.3)
            assert 0 < sum(record.kind == Kind.READINGS for record in store.scan()) < 100
            return [await engine.read(Grant(), name, Query()) for name in ("quiet", "busy-1")]

    for answer, n in zip(asyncio.run(serve()), (4, 600), strict=True):
        assert_exact(livefit.Fit(*answer.snapshot), range(n), np.arange(n) ** 2 % 7)


def test_a_slow_sensors_commits_take_little_memory():
    """The server keeps a note of some 260,000 of them."""

    async def serve():
        engine = Service(None, Limits(), Tokens(), 60).engine
        async with engine.running():
            for x in range(2000):
                reading = reading_of([x], [x % 7], [], [], 0, UNLABELLED, None, time.time(), True)
                await engine.add(Grant(), "slow", Batch(reading, b""), Origin(), create=True)
                if x == 10:
                    tracemalloc.start()
            return tracemalloc.take_snapshot()

    try:
        kept = asyncio.run(serve()).filter_traces([tracemalloc.Filter(True, gathering.__file__)])
    finally:
        tracemalloc.stop()
    assert 0 < sum(trace.size for trace in kept.traces) < 24 * 2000


def test_an_agents_later_samples_do_not_overtake_a_reading():
    """They would make it late, after it was found sure to be used."""

    def samples(at):
        values, ids = np.array([[at, 1.0]]), np.array([at], np.uint64)
        return Samples(["f"], [1], ["a"], values, ids, time.time())

    async def serve():
        engine = Service(None, Limits(), Tokens(), 60).engine
        gatherer, calls = engine._streams._gatherer, []

        def read(at):
            batch = Batch(Reading(FORM, [at, 1.0], None, time.time()), b"")
            return asyncio.ensure_future(engine.add(Grant(), "f/a", batch, Origin()))

        async def slow_commit(*_):
            if not calls:
                calls.append(read(102.0))
                await asyncio.sleep(0.01)
                calls.append(asyncio.ensure_future(engine.add_samples(Grant(), samples(200), {})))
                await asyncio.sleep(0.01)
            return gatherer._journal.new_id()

        async with engine.running():
            await engine.open(Grant(), "f", True, {"window": "10s"})
            await engine.add_samples(Grant(), samples(100), {})
            gatherer._journal.commit_readings = slow_commit
            await read(101.0)
            receipt, _ = await asyncio.gather(*calls)
            return receipt.used, await engine.read(Grant(), "f/a", Query())

    used, answer = asyncio.run(serve())
    assert (used, livefit.Fit(*answer.snapshot).skipped) == (1, {})
