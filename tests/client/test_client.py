"""What a client does beyond acting as a regression."""

import asyncio
import contextlib
import itertools
import pickle
import socket
import sys
import threading
import time

import numpy as np
import pytest

import livefit
from tests.commands import python
from tests.exact import assert_exact, close, exact_fit


def test_a_buffered_point_is_sent_without_a_flush(client, address, name):
    stream = client.stream(name)
    with livefit.connect(address) as reader:
        fits = reader.stream(name).watch(0)
        assert next(fits).n == 0
        for n in range(1, 6):
            stream.add(float(n), 2.0)
            assert next(fits).n == n


def test_leaving_with_flushes(address, name):
    async def write():
        async with livefit.aio.connect(address) as client:
            await (await client.stream(name)).add(1, 2)

    asyncio.run(write())
    with contextlib.suppress(KeyError), livefit.connect(address) as client:
        client.stream(name).add(2, 3)
        raise KeyError
    with livefit.connect(address) as client:
        assert client.stream(name).fit().n == 2


def test_a_process_that_just_exits_still_delivers(client, address, name):
    done = python(f"import livefit; livefit.connect({address!r}).stream({name!r}).add(1, 2)")
    assert (done.returncode, done.stderr) == (0, "")
    assert client.stream(name).fit().n == 1


def test_an_extend_far_beyond_one_message(client, name):
    x, y, weight = np.random.default_rng(1).uniform(1, 2, size=(3, 1000))
    stream = client.stream(name)
    stream.extend(*np.tile([x, y, weight], 3000), at=1.0)
    fit, exact = stream.fit(), exact_fit(x, y, weight)
    assert [fit.n, *fit.coef, fit.sse] == close([3e6, *exact.coef, 3000 * exact.sse])


def test_small_batches_of_every_kind_are_gathered_rightly(client, name):
    x, y, weight = np.random.default_rng(2).uniform(1, 2, size=(3, 600))
    streams = [client.stream(name + suffix) for suffix in "ab"]
    for start in range(0, 600, 3):
        cut, weighted = slice(start, start + 3), start % 27 < 9
        weight[cut] = weight[cut] if weighted else 1
        for stream in streams:
            stream.extend(x[cut], y[cut], weight[cut] if weighted else None, start % 45 or None)
    for stream in streams:
        assert_exact(stream.fit(), x, y, weight)


def test_opening_an_existing_stream(client, connect, address, name):
    options = {"degree": 2, "x_range": (0, None), "y_transform": "log", "missing": [3, -1]}
    client.stream(name, **options).add(1, 2)
    assert client.stream(name, **options).fit().n == 1
    other = connect(address)
    assert other.stream(name).fit().terms == ("(Intercept)", "x", "x^2")
    with pytest.raises(ValueError, match="exists with other options: degree is 2, not 3"):
        other.stream(name, **options | {"degree": 3})
    with pytest.raises(ValueError, match="exists with other options"):
        other.stream(name, intercept=True)
    with pytest.raises(ValueError, match="x must have 1 predictor"):
        other.stream(name).add([1, 2], 3)


@pytest.mark.parametrize("bad", ["", "x" * 256, "a\nb", "\ud800"])
def test_bad_names(client, bad):
    with pytest.raises(ValueError, match="name must be 1 to 255 printable"):
        client.stream(bad)


def test_listing_and_deleting(client, name):
    names = [f"{name}.{i:04}" for i in range(1002)]
    for each in names[::-1]:
        client.stream(each)
    client.delete(names.pop(5))
    assert client.streams(name) == names
    with pytest.raises(livefit.StreamNotFoundError, match=name):
        client.delete(name)


def test_a_refused_background_send_is_raised_and_spares_other_streams(client, name):
    doomed, spared = client.stream(name), client.stream(name + "2")
    client.delete(name)
    doomed.extend([1, 2, 3], [1, 2, 3])
    spared.add(1, 2)
    with pytest.raises(livefit.DeliveryError, match=r"3 rows were not ack.*no stream") as caught:
        client.flush()
    assert isinstance(caught.value.__cause__, livefit.StreamNotFoundError)
    assert pickle.loads(pickle.dumps(caught.value)).rows == 3
    assert spared.fit().n == 1
    assert client.streams(name) == [name + "2"]


@pytest.mark.parametrize("call", ["add", "extend", "fit", "close"])
def test_the_next_call_of_any_kind_raises_a_failed_send(client, name, call):
    stream = client.stream(name)
    client.delete(name)
    stream.add(1.0, 2.0)
    time.sleep(0.3)
    target, arguments = {
        "add": (stream, (1.0, 2.0)),
        "extend": (stream, ([1], [2])),
        "fit": (stream, ()),
        "close": (client, ()),
    }[call]
    with pytest.raises(livefit.DeliveryError):
        getattr(target, call)(*arguments)


def test_a_failure_is_raised_by_its_own_stream(client, name):
    doomed, healthy = client.stream(name), client.stream(name + "2")
    client.delete(name)
    doomed.add(1, 2)
    assert healthy.fit().n == 0
    healthy.extend([1, 2], [1, 2])
    assert healthy.fit().n == 2
    with pytest.raises(livefit.DeliveryError, match="1 row was"):
        doomed.flush()


def test_every_add_that_returns_during_a_close_counts(address, name):
    client, accepted = livefit.connect(address), itertools.count()
    stream = client.stream(name)
    closer = threading.Timer(0.2, client.close)
    closer.start()
    with contextlib.suppress(ValueError):
        while True:
            stream.add(1.0, 2.0)
            next(accepted)
    closer.join()
    with livefit.connect(address) as reader:
        assert reader.stream(name).fit().n == next(accepted)


def test_a_writer_follows_what_another_did_to_the_stream(connect, address, name):
    ours, theirs = connect(address).stream(name), connect(address).stream(name)
    theirs.add({"a": 1, "b": 2}, 3)
    theirs.flush()
    ours.add(1, 2)
    with pytest.raises(livefit.DeliveryError, match="2 predictors"):
        ours.flush()
    ours.add([1, 2], 3)
    assert ours.fit().n == 2
    theirs.reset()
    theirs.add({"b": 100, "a": 1}, 3)
    theirs.flush()
    ours.add([100, 1], 3)
    assert list(ours.fit().mean_x) == [100, 1]


def test_a_closed_client_takes_nothing(client, name):
    stream = client.stream(name)
    stream.add(1.0, 2.0)
    client.close()
    for call in (lambda: stream.add(1.0, 2.0), stream.fit, client.streams):
        with pytest.raises(ValueError, match="the client is closed"):
            call()


def test_an_unreachable_server(connect):
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{ours.getsockname()[1]}"
        with pytest.raises(ConnectionError) as caught:
            connect(address)
    assert str(caught.value) == f"cannot reach a livefit server at {address}"


def test_a_slow_watcher_gets_the_latest(client, name):
    stream = client.stream(name)
    stream.add(0, 0)
    fits = stream.watch(0)
    assert next(fits).n == 1
    for i in range(50):
        stream.add(i, i)
        stream.flush()
    assert next(fits).n == 51
    stream.reset()
    assert next(fits).n == 0
    client.delete(name)
    with pytest.raises(livefit.StreamNotFoundError):
        next(fits)


def test_a_watcher_keeps_to_its_rate(client, name):
    stream = client.stream(name)
    fits, start = stream.watch(interval=0.1), time.monotonic()
    for n in range(4):
        assert next(fits).n == n
        stream.add(n, n)
        stream.flush()
    assert time.monotonic() - start >= 0.3


def test_closing_the_client_ends_its_watches(address, name):
    client = livefit.connect(address)
    stream = client.stream(name)
    threading.Timer(0.3, client.close).start()
    assert [fit.n for fit in stream.watch()] == [0]


def test_asyncio_tasks_share_a_client_and_may_be_cancelled(address, name):
    async def main():
        async with livefit.aio.connect(address) as client:
            stream = await client.stream(name)

            async def write():
                for i in range(100):
                    await stream.add(i, 2 * i)
                    await stream.flush()

            async def watch():
                return [fit async for fit in stream.watch()]

            watcher = asyncio.create_task(watch())
            await asyncio.gather(*(write() for _ in range(5)))
            watcher.cancel()
            return await stream.fit()

    fit = asyncio.run(main())
    assert (fit.n, fit.slope) == (500, close(2))


def test_sending_needs_only_numpy_grpcio_and_protobuf(address, name):
    done = python(f"""
import sys
others = ["numba", "llvmlite", "scipy", "click", "grpc_health", "grpc_reflection", "pandas"]
sys.modules.update(dict.fromkeys(others))
import livefit, livefit.aio
with livefit.connect({address!r}) as client:
    stream = client.stream({name!r}, y_transform="log")
    stream.add(1, 2)
    stream.extend([2, 3], [4, 9])
    stream.flush()
    del sys.modules["scipy"]
    print(stream.fit().predict(2).extrapolated, stream.fit().n)
""")
    assert (done.stdout, done.stderr) == ("False 3\n", "")


@pytest.mark.parametrize("loop", ["flush", "fit", "watch"])
def test_a_cancelled_task_always_ends(address, name, loop):
    async def main():
        async with livefit.aio.connect(address) as client:
            stream = await client.stream(name)

            async def work():
                fits = stream.watch(0)
                while not task.cancelling():
                    await stream.add(1, 2)
                    await (anext(fits) if loop == "watch" else getattr(stream, loop)())

            swallowed = 0
            for turns in range(60):
                task = asyncio.create_task(work())
                for _ in range(1 + turns % 12):
                    await asyncio.sleep(0)
                    time.sleep(0.002)  # So that answers and the cancellation arrive together.
                task.cancel()
                await asyncio.wait([task])
                swallowed += not task.cancelled()
            return swallowed

    assert asyncio.run(main()) == 0


@pytest.mark.skipif(sys.platform != "linux", reason="counts descriptors in /proc")
def test_dropped_clients_deliver_and_then_free_their_threads_and_sockets(address, name):
    done = python(f"""
import asyncio, os, threading, time, livefit

def sockets():
    with os.scandir("/proc/self/fd") as entries:
        return sum(os.path.realpath(entry).count("socket:") for entry in entries)

async def write():
    stream = await (await livefit.aio.connect({address!r})).stream({name!r})
    await stream.add(1, 2)

reader = livefit.connect({address!r}).stream({name!r})
before = sockets()
for _ in range(10):
    livefit.connect({address!r}).streams({name!r})
    livefit.connect({address!r}).stream({name!r}).add(1, 2)
    asyncio.run(write())
give_up = time.monotonic() + 30
while (threading.active_count() > 1 or sockets() > before) and time.monotonic() < give_up:
    time.sleep(0.02)
print(threading.active_count(), sockets() - before, reader.fit().n)
""")
    assert (done.stdout, done.stderr) == ("1 0 20\n", "")
