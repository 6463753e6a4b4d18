"""Past a limit, the refusal names its flag and nothing is applied."""

import contextlib
import threading
import time

import numpy as np
import pytest

import livefit
from livefit.cli.demo import running_server
from livefit.v1 import livefit_pb2 as pb
from tests.commands import refused, stub_of

SMALL = {"streams": 4, "name": 9, "predictors": 2, "window": 500_000, "sample": 1000}
SMALL |= {"watchers": 1, "producers": 3, "memory": 8, "summary": 2}


@pytest.fixture(scope="module")
def limited():
    with running_server(env={f"LIVEFIT_MAX_{k.upper()}": str(v) for k, v in SMALL.items()}) as s:
        yield s[1]


@pytest.fixture
def client(limited):
    with livefit.connect(limited) as client:
        yield client
        for name in client.fleets() + [name for name in client.streams() if "/" not in name]:
            client.delete(name)


@pytest.mark.parametrize(
    ("name", "options", "limit"),
    [
        ("ten_letter", {}, "name"),
        ("s", {"x_names": list("abc")}, "predictors"),
        ("s", {"window": 500_001}, "window"),
        ("s", {"sample": 1001}, "sample"),
    ],
)
def test_options(client, name, options, limit):
    with pytest.raises(livefit.LimitError, match=f"at most {SMALL[limit]:,} .*--max-{limit}$"):
        client.stream(name, **options)
    assert client.streams() == []


def test_streams(client):
    for name in "abcd":
        client.stream(name)
    with pytest.raises(livefit.LimitError, match="--max-streams"):
        client.fleet("e")
    client.delete("a")
    assert len(client.fleet("e")) == 0


def test_rows(client, limited):
    stream = client.stream("s")
    stream.add([1, 2, 3], 4)
    with pytest.raises(livefit.DeliveryError, match="--max-predictors"):
        stream.flush()
    rows = {"x": np.zeros(300_000), "y": np.zeros(300_000)}
    with stub_of(limited) as stub, refused("RESOURCE_EXHAUSTED", "--max-message"):
        stub.AddRows(pb.AddRowsRequest(stream="s", rows=rows))
    assert stream.fit().n == 0


def test_memory(client):
    fleet, zeros = client.fleet("f", sample=10), np.zeros(20_000)
    fleet.extend(np.arange(20_000), zeros, zeros)
    with pytest.raises(livefit.DeliveryError, match="--max-memory"):
        fleet.flush()
    large = livefit.Fleet()
    large.extend(np.arange(8000), zeros[:8000], zeros[:8000])
    with pytest.raises(livefit.LimitError, match="--max-memory"):
        fleet.merge(large)
    large.extend(np.arange(20_000), zeros, zeros)
    with pytest.raises(livefit.LimitError, match="--max-summary"):
        fleet.merge(large)
    assert len(fleet) == 0
    full, growing = client.stream("full", window=100_000), client.stream("growing", window=500_000)
    for _ in range(20):  # A full window does not grow.
        full.extend(zeros, zeros)
    full.flush()
    growing.extend(np.zeros(40_000), np.zeros(40_000))
    with pytest.raises(livefit.DeliveryError, match="--max-memory"):
        growing.flush()
    client.delete("full")
    growing.extend(np.zeros(40_000), np.zeros(40_000))
    assert growing.fit().n == 40_000


def test_a_time_window_at_the_limit_moves_on(client):
    stream = client.stream("s", window="1h")
    with contextlib.suppress(livefit.DeliveryError):
        for size in [100_000, *[1000] * 40]:
            stream.extend(np.zeros(size), np.zeros(size), at=0)
            stream.flush()
    assert 100_000 < stream.fit().n < 140_000
    stream.extend(np.zeros(1000), np.zeros(1000), at=7200)
    assert stream.fit().n == 1000


def test_watchers_and_producers(client, limited):
    client.stream("s")
    with stub_of(limited) as stub:
        first, second = (lambda: stub.WatchFit(pb.WatchFitRequest(stream="s")) for _ in range(2))
        next(watch := first())
        with refused("RESOURCE_EXHAUSTED", "--max-watchers"):
            next(second())
        watch.cancel()
        time.sleep(0.3)
        assert next(second()).fit.n == 0

        def add(named):
            rows = {"x": [1], "y": [1]}
            stub.AddRows(pb.AddRowsRequest(stream="s", rows=rows, origin={"named": named}))

        for named in "abc":
            add(named)
        for past in (lambda: add("d"), lambda: stub.OpenProducer(pb.OpenProducerRequest())):
            with refused("RESOURCE_EXHAUSTED", "--max-producers"):
                past()


def test_a_large_request_does_not_stall_the_others(address, name):
    with livefit.connect(address, timeout=60) as slow, livefit.connect(address) as quick:
        wide, stream = slow.stream(name, alarm_level=0.99), quick.stream(name + "2")
        x = np.random.default_rng(1).normal(size=(6000, 64))  # Each is a solution of its own.
        wide.extend(x[:, :63], x[:, 63])
        working = threading.Thread(target=wide.flush)
        working.start()
        served = 0
        while working.is_alive():
            stream.add(1, 2)
            served = stream.fit().n
        assert (served > 20, wide.fit().n) == (True, 6000)


def test_waiting_rows_take_no_room_from_others():
    """With no disk, no snapshot has the members learn them."""
    with running_server("--memory", "--max-memory=8") as s, livefit.connect(s.address) as client:
        keys = np.arange(500).repeat(20)
        fleet, other = client.fleet("f", window=5), client.stream("s", window=50_000)
        for i in range(11):  # The windows take 2 MiB, and all these rows would take over 3 more.
            fleet.extend(keys, np.full(len(keys), i), keys)
            fleet.flush()
        other.extend(np.zeros(50_000), np.zeros(50_000))  # 3 MiB.
        assert (other.fit().n, fleet.table().n.sum()) == (50_000, 5 * 500)


@pytest.mark.parametrize("how", ["reading", "merge", "merge a member"])
def test_outlines_that_do_not_fit_are_refused(client, limited, how):
    """Outlines for 8,000 members take 9 MiB."""
    fleet, keys = client.fleet("f"), np.arange(8000).repeat(5)
    fleet.extend(keys, np.zeros(len(keys)), keys)
    fleet.flush()
    (one := livefit.Regression()).extend([1], [1])
    (many := livefit.Fleet()).extend([0], [1], [1])
    if how == "reading":
        with stub_of(limited) as stub:
            stub.AddRows(pb.AddRowsRequest(stream="f/0", rows={"x": [0], "y": [1]}))
            with refused("RESOURCE_EXHAUSTED", "--max-memory"):
                stub.AddRows(pb.AddRowsRequest(stream="f/0", rows={"x": [1], "y": [1]}))
    else:
        with pytest.raises(livefit.LimitError, match="--max-memory"):
            fleet.merge(many) if how == "merge" else fleet[0].merge(one)
    assert client.stream("s").fit().n == 0
