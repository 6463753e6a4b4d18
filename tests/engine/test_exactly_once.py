"""Histories that would lose rows or count them twice."""

import contextlib
import pickle
import shutil
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest

import livefit
from livefit.v1 import livefit_pb2 as pb
from tests.commands import channel_to, python, refused, stub_of
from tests.faults import Proxy, Server


@pytest.fixture
def stub(address, name):
    with stub_of(address) as stub:
        stub.CreateStream(pb.CreateStreamRequest(stream=name))
        yield stub


def issued(stub):
    return {"producer": stub.OpenProducer(pb.OpenProducerRequest()).producer}


def send(stub, name, start, stop, timeout=30, **origin):
    """Rows that hold their own numbers."""
    rows, position = (
        {"x": range(start, stop), "y": range(start, stop)},
        0 if "key" in origin else start,
    )
    request = pb.AddRowsRequest(stream=name, rows=rows, origin={"position": position} | origin)
    receipt = stub.AddRows(request, timeout).receipt
    return receipt.used, receipt.duplicates


def held(stub, name):
    """The count and the sum of the numbers."""
    fit = stub.GetFit(pb.GetFitRequest(stream=name)).fit
    return fit.n, round(fit.n * fit.mean_y)


@pytest.mark.parametrize("named", [False, True])
def test_a_replay_may_be_cut_differently_and_a_gap_is_an_error(stub, name, named):
    who = {"named": "job"} if named else issued(stub)
    answers = [send(stub, name, *cut, **who) for cut in [(0, 5), (0, 5), (2, 4), (3, 10)]]
    assert answers == [(5, 0), (0, 5), (0, 2), (5, 2)]
    bad = pb.AddRowsRequest(stream=name, rows={"x": [1, 2], "y": [1], "predictors": 2})
    bad.origin.CopyFrom(pb.Origin(position=10, **who))
    with refused("INVALID_ARGUMENT"):
        stub.AddRows(bad)
    with refused("OUT_OF_RANGE", "stands at 10"):
        send(stub, name, 11, 12, **who)
    assert held(stub, name) == (10, 45)
    assert [send(stub, name, 11, 12, after_gap=True, **who) for _ in range(2)] == [(1, 0), (0, 1)]


def test_copies_that_arrive_together_count_once(stub, name):
    for who in (issued(stub), {"key": "k"}):
        with ThreadPoolExecutor(8) as pool:
            copies = [pool.submit(send, stub, name, 0, 100, **who) for _ in range(8)]
        assert sorted(copy.result() for copy in copies) == [(0, 100)] * 7 + [(100, 0)]
    with refused("INVALID_ARGUMENT", "already used"):
        send(stub, name, 0, 3, key="k")


def test_a_deadline_during_the_commit(stub, name):
    who, expired = issued(stub), 0
    for i, timeout in enumerate(np.geomspace(2e-4, 2e-2, 80)):
        try:
            send(stub, name, 3000 * i, 3000 * (i + 1), timeout, **who)
        except grpc.RpcError:
            expired += 1
        send(stub, name, 3000 * i, 3000 * (i + 1), **who)
    assert (held(stub, name), expired > 0) == ((240_000, sum(range(240_000))), True)


def test_a_retried_reset_wipes_nothing_new_and_writers_carry_on(stub, name):
    who, reset = issued(stub), pb.ResetStreamRequest(stream=name, key="once")
    send(stub, name, 0, 5, **who)
    stub.ResetStream(reset)
    assert [send(stub, name, *cut, **who) for cut in [(0, 5), (5, 7)]] == [(0, 5), (2, 0)]
    stub.ResetStream(reset)
    assert held(stub, name) == (2, 11)


def test_a_late_batch_does_not_bring_back_a_deleted_stream(stub, name):
    who, delete = issued(stub), pb.DeleteStreamRequest(stream=name, key="once")
    send(stub, name, 0, 5, **who)
    send(stub, name, 0, 5, named="job")
    stub.DeleteStream(delete)
    stub.DeleteStream(delete)
    with refused("NOT_FOUND"):
        send(stub, name, 0, 5, **who)
    stub.CreateStream(pb.CreateStreamRequest(stream=name))
    stub.DeleteStream(delete)
    assert send(stub, name, 0, 5, **who) == (0, 5)
    assert stub.GetPosition(pb.GetPositionRequest(stream=name, named="job")).position == 0


def test_positions_and_keys_survive_a_kill(server):
    shard = livefit.Regression()
    shard.add(7, 7)
    merge = pb.MergeSummaryRequest(stream="s", summary=shard.to_bytes(), origin={"key": "m"})
    with stub_of(server.address) as stub:
        stub.CreateStream(pb.CreateStreamRequest(stream="s"))
        origins = [issued(stub), {"named": "job"}, {"key": "k"}]
    for expected in ((5, 0), (0, 5)):
        with stub_of(server.address) as stub:
            assert [send(stub, "s", 0, 5, **who) for who in origins] == [expected] * 3
            stub.MergeSummary(iter([merge]))
            assert held(stub, "s") == (16, 37)
        server.crash()


def test_rows_in_any_encoding_are_replayed_and_match_a_canonical_key(server):
    def add(key, *parts):
        requests = [{"stream": "s", "origin": {"key": key}}, *({"rows": part} for part in parts)]
        data = b"".join(pb.AddRowsRequest(**fields).SerializeToString() for fields in requests)
        with channel_to(server.address) as channel:
            answer = channel.unary_unary("/livefit.v1.RegressionService/AddRows")(data)
        receipt = pb.AddRowsResponse.FromString(answer).receipt
        return receipt.used, receipt.duplicates

    halves = {"y": [1], "x": [1]}, {"y": [2], "x": [2]}
    with stub_of(server.address) as stub:
        stub.CreateStream(pb.CreateStreamRequest(stream="s"))
    assert [add("whole", {"x": [1, 2], "y": [1, 2]}), add("halves", *halves)] == [(2, 0)] * 2
    server.crash()
    assert [add("whole", *halves), add("halves", *halves)] == [(0, 2)] * 2
    with refused("INVALID_ARGUMENT", "another write"):
        add("whole", *reversed(halves))
    with livefit.connect(server.address) as client:
        assert (client.stream("s").fit().n, client.stream("s").fit().slope) == (4, pytest.approx(1))


def after(seconds, action):
    timer = threading.Timer(seconds, action)
    timer.start()
    return timer


def test_the_client_repeats_what_went_unanswered(server, connect):
    with Proxy(server.port) as proxy, livefit.connect(server.address) as direct:
        client, seen = connect(proxy.address), direct.stream("s")
        stream = client.stream("s")
        stream.add(1, 1)
        stream.flush()

        def meanwhile():
            seen.add(0, 0)
            seen.flush()
            proxy.cut()

        for write, n in [
            (lambda: (stream.add(2, 2), stream.flush()), 3),
            (lambda: stream.merge(livefit.Regression.from_bytes(seen.to_bytes())), 7),
            (stream.reset, 1),
        ]:
            proxy.deaf = True
            cutter = after(0.4, meanwhile)
            write()
            cutter.join()
            assert seen.fit().n == n
        client.close()


def test_rows_in_doubt_are_not_resent_under_a_new_producer(tmp_path):
    with (
        Server(tmp_path, "--producer-expiry", "1s") as server,
        Proxy(server.port) as proxy,
        livefit.connect(proxy.address) as client,
    ):
        stream = client.stream("s")
        for _ in range(2):  # An idle client just gets a new producer.
            stream.add(1, 1)
            stream.flush()
            time.sleep(1.8)
        stream.add(1, 1)
        stream.flush()
        proxy.deaf = True
        stream.extend([2, 3], [2, 3])
        time.sleep(1.8)
        proxy.cut()
        with pytest.raises(livefit.DeliveryError, match=r"2 rows were not ack.*expired"):
            stream.flush()
        stream.add(4, 4)
        assert stream.fit().n == 6


def test_a_writer_hears_of_a_restored_backup(server, tmp_path):
    with livefit.connect(server.address) as client:
        stream = client.stream("s")
        stream.add(1, 1)
        stream.flush()
        server.stop()
        backup = shutil.copytree(server.folder, tmp_path / "backup")
        server.start()
        stream.add(2, 2)
        stream.flush()
        server.stop()
        server.folder = backup
        server.start()
        stream.add(3, 3)
        with pytest.raises(livefit.DeliveryError, match="backup was restored"):
            stream.flush()
        stream.add(4, 4)
        assert stream.fit().n == 2


def test_a_refused_batch_costs_only_its_own_rows(connect, address, name):
    ours, theirs = connect(address).stream(name), connect(address).stream(name)
    theirs.add({"a": 1, "b": 2}, 3)
    theirs.flush()
    ours.extend({"a": [1], "c": [1]}, [1])
    with contextlib.suppress(livefit.DeliveryError):
        ours.flush()
    ours.extend([[1, 2]] * 5, [1] * 5)
    assert ours.fit().n == 6


def test_rows_wait_for_a_dead_server_and_a_watch_resumes(server, connect):
    client = connect(server.address, timeout=0.5)
    stream = client.stream("s")
    with livefit.connect(server.address, timeout=0.2) as other, ThreadPoolExecutor(1) as pool:
        fits = other.stream("s").watch(0)
        watched = pool.submit(lambda: next(fit for fit in fits if fit.n))
        server.kill()
        stream.extend([1, 2], [3, 4])
        with pytest.raises(livefit.DeliveryError, match=f"2 rows .*{server.address}") as caught:
            stream.flush()
        assert pickle.loads(pickle.dumps(caught.value)).queued == 2
        server.start()
        assert watched.result(30).n == 2


def test_a_frozen_server_meets_a_bounded_buffer(server, connect):
    client = connect(server.address, timeout=0.5)
    stream = client.stream("s")
    server.process.send_signal(signal.SIGSTOP)
    try:
        with pytest.raises(livefit.DeliveryError, match="did not answer in time") as caught:
            stream.extend(np.zeros(10**7), np.zeros(10**7))
        with pytest.raises(livefit.DeliveryError):
            stream.add(1.0, 2.0)
    finally:
        server.process.send_signal(signal.SIGCONT)
    assert (caught.value.rows, 0 < caught.value.queued < 2_300_000) == (10**7, True)
    with livefit.connect(server.address) as reader:
        fits = reader.stream("s").watch(0)
        assert next(fit for fit in fits if fit.n >= caught.value.queued).n == caught.value.queued


def test_closing_or_exiting_says_what_was_not_sent(server):
    code = f"""
import livefit, os
closed, left = (livefit.connect({server.address!r}, 0.3) for _ in range(2))
a, b = closed.stream("s"), left.stream("s")
os.kill({server.process.pid}, 9)
a.extend([1, 2], [1, 2]), b.extend([1, 2, 3], [1, 2, 3])
try:
    closed.close()
except livefit.DeliveryError as error:
    print(error.rows, error.queued)
"""
    done = python(code)
    assert (done.stdout, "livefit: 3 rows were not acknowledged" in done.stderr) == ("2 0\n", True)


def test_a_named_producer_resumes(connect, address, name):
    first, shard = connect(address).stream(name, producer="job"), livefit.Regression()
    shard.add(0, 0)
    first.extend([1, 2, 3], [1, 2, 3])
    first.merge(shard)
    assert first.position() == 4
    client = connect(address)
    again = client.stream(name, producer="job")
    with pytest.raises(ValueError, match=r"call position\(\)"):
        again.add(4, 4)
    assert again.position() == 4
    again.add(4, 4)
    assert (again.position(), again.fit().n) == (5, 5)
    assert client.stream(name, producer="other").position() == 0
    client.delete(name)
    fresh = client.stream(name, producer="job")
    fresh.add(1, 1)
    assert fresh.position() == 1
    with pytest.raises(ValueError, match="producer="):
        client.stream(name).position()


def test_a_forked_child_has_its_own_buffer_and_producer(client, address, name):
    done = python(f"""
import os, sys, warnings, livefit
warnings.simplefilter("ignore")
stream = livefit.connect({address!r}).stream({name!r})
stream.add(1.0, 1.0), stream.flush(), stream.add(1.0, 10.0)
child = os.fork()
stream.add(1.0, 100.0 if child else 1000.0)
stream.flush()
sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])) if child else os._exit(0)
""")
    fit = client.stream(name).fit()
    assert (done.returncode, fit.n, fit.n * fit.mean_y) == (0, 4, pytest.approx(1111))


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_worker_of_multiprocessing_flushes_as_it_ends(client, address, name, method, tmp_path):
    (tmp_path / "job.py").write_text(f"""
import multiprocessing, livefit
def work():
    livefit.connect({address!r}).stream({name!r}).add(1, 2)
if __name__ == "__main__":
    worker = multiprocessing.get_context({method!r}).Process(target=work)
    worker.start(), worker.join()
""")
    subprocess.run([sys.executable, tmp_path / "job.py"], check=True, timeout=60)
    assert client.stream(name).fit().n == 1


def test_a_delete_does_not_overtake_the_clients_own_rows(server):
    with livefit.connect(server.address) as client:
        stream = client.stream("s")
        server.kill()
        stream.add(1, 2)
        server.start()
        client.delete("s")
        assert client.stream("s").fit().n == 0


def test_each_threads_flush_hears_of_dropped_rows(address, name):
    with livefit.connect(address) as client, ThreadPoolExecutor(1) as pool:
        stream = client.stream(name)
        client.delete(name)
        stream.add(1, 2)
        assert isinstance(pool.submit(client.flush).exception(), livefit.DeliveryError)
        with pytest.raises(livefit.DeliveryError, match="1 row"):
            stream.flush()


def test_equal_merges_at_the_same_time_all_count(address, name):
    shard = livefit.Regression()
    shard.add(1, 2)
    with livefit.connect(address) as client, ThreadPoolExecutor(4) as pool:
        stream = client.stream(name)
        list(pool.map(stream.merge, [shard] * 20))
        assert stream.fit().n == 20


def test_a_members_named_producer_is_its_own(client, name):
    client.fleet(name)
    for key in "ab":
        client.stream(f"{name}/{key}", producer="job").extend([1, 2], [1, 2])
    client.delete(f"{name}/a")
    assert [client.stream(f"{name}/{key}", producer="job").position() for key in "ab"] == [0, 2]


def test_a_dropped_client_outwaits_an_outage(server):
    stream = livefit.connect(server.address, timeout=0.5).stream("s")
    server.kill()
    stream.add(1, 2)
    del stream
    time.sleep(0.6)
    server.start()
    with livefit.connect(server.address) as reader:
        assert next(fit for fit in reader.stream("s").watch(0) if fit.n).n == 1


def test_a_fork_does_not_close_the_clients_of_other_threads(client, address, name):
    done = python(f"""
import os, threading, time, warnings, livefit
from concurrent.futures import ThreadPoolExecutor
warnings.simplefilter("ignore")
local = threading.local()
def write():
    local.stream = getattr(local, "stream", None) or livefit.connect({address!r}).stream({name!r})
    local.stream.add(1, 2), local.stream.flush(), local.stream.add(1, 2)
with ThreadPoolExecutor(1) as pool:
    pool.submit(write).result()
    if not (child := os.fork()):
        time.sleep(0.2), os._exit(0)
    os.waitpid(child, 0), pool.submit(write).result()
""")
    assert (done.returncode, "livefit" in done.stderr, client.stream(name).fit().n) == (0, False, 4)
