"""Over gRPC on loopback, with each server in a process of its own."""

import asyncio
import subprocess
import sys

import grpc
import pandas as pd
import pytest

import livefit
from livefit.cli.demo import running_server
from livefit.v1 import livefit_pb2 as pb
from livefit.v1.livefit_pb2_grpc import RegressionServiceStub
from livefit.wire.rows import BATCH_BYTES

DIRECT = [("grpc.enable_http_proxy", 0)]
CALLS = 200


@pytest.fixture(scope="module")
def address():
    with running_server() as (_, address, _):
        yield address


@pytest.fixture(scope="module")
def null_address():
    command = [sys.executable, "-m", "benchmarks.null_server"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        yield f"127.0.0.1:{int(process.stdout.readline())}"
        process.terminate()


@pytest.fixture
def null(null_address):
    with grpc.insecure_channel(null_address, DIRECT) as channel:
        yield channel


@pytest.fixture
def stream(address, request, points):
    with livefit.connect(address) as client:
        stream = client.stream(request.node.name)
        stream.extend(points[0][:10_000], points[1][:10_000])
        stream.flush()
        yield stream


@pytest.mark.parametrize(
    ("work", "label"),
    [
        ("remote_extend", "livefit"),
        ("remote_fleet remote_column remote_categorical remote_million", "one livefit stream"),
    ],
)
def test_extend(measure, stream, points, work, label):
    def send():
        stream.extend(*points)
        return stream.fit().slope

    assert measure(work, label, send, len(points[0])) == pytest.approx(2, 1e-3)


@pytest.mark.parametrize(
    ("work", "column"),
    [
        ("remote_fleet", list),
        ("remote_column", pd.Series),
        ("remote_categorical", lambda names: pd.Series(names, dtype="category")),
    ],
    ids=["list", "column", "categorical"],
)
def test_fleet_rows(measure, address, points, keys, work, column):
    names = column(keys[1])
    with livefit.connect(address) as client:
        fleet = client.fleet(work)

        def send():
            fleet.extend(names, *points)
            return fleet["sensor-1"].fit().slope

        assert measure(work, "livefit", send, len(names)) == pytest.approx(2, 1e-2)


def test_a_million_sensors(measure, address, points):
    names = pd.Series([f"sensor-{i}" for i in range(10**6)], dtype="category")
    with livefit.connect(address) as client:
        fleet = client.fleet("million")

        def send():
            fleet.extend(names, points[0][: len(names)], points[1][: len(names)])
            fleet.flush()

        measure("remote_million", "livefit", send, len(names))
        assert len(fleet) == len(names)
        client.delete("million")


def test_discarding_the_same_bytes(measure, null, points):
    (x, y), step = points, BATCH_BYTES // 16
    batches = (pb.Rows(x=x[i : i + step], y=y[i : i + step]) for i in range(0, len(x), step))
    messages = [pb.StreamRowsRequest(stream="s", rows=rows).SerializeToString() for rows in batches]
    discard = null.stream_stream("/Null/Discard")
    answers = measure(
        "remote_extend", "discarding the bytes", lambda: list(discard(iter(messages))), len(x)
    )
    assert len(answers) == len(messages)


def test_add(measure, stream, points):
    pairs = list(zip(*(column[:200_000].tolist() for column in points), strict=True))

    def send():
        for x, y in pairs:
            stream.add(x, y)
        return stream.fit().slope

    assert measure("remote_add", "livefit", send, len(pairs)) == pytest.approx(2, 1e-3)


def test_a_unary_call_per_point(measure, stream, address):
    with grpc.insecure_channel(address, DIRECT) as channel:
        stub = RegressionServiceStub(channel)

        def send():
            return stub.AddRows(pb.AddRowsRequest(stream=stream.name, rows=pb.Rows(x=[1], y=[3])))

        assert measure("remote_add", "a unary call per point", send).receipt.used == 1


def test_fit(measure, stream):
    assert measure("remote_fit", "livefit", stream.fit).n == 10_000


def test_an_empty_call(measure, null):
    empty = null.unary_unary("/Null/Empty")
    assert measure("remote_fit", "an empty call", lambda: empty(b"")) == b""


async def repeat(call):
    return [await call() for _ in range(CALLS)][-1]


def test_fit_in_asyncio(measure, stream, address):
    with asyncio.Runner() as runner:
        client = livefit.aio.connect(address)
        read = runner.run(client.stream(stream.name)).fit
        fit = measure("remote_fit_asyncio", "livefit", lambda: runner.run(repeat(read)), CALLS)
        runner.run(client.close())
    assert fit.n == 10_000


def test_an_empty_call_in_asyncio(measure, null_address):
    async def connect():
        return grpc.aio.insecure_channel(null_address, DIRECT)

    with asyncio.Runner() as runner:
        channel = runner.run(connect())
        empty = channel.unary_unary("/Null/Empty")
        answer = measure(
            "remote_fit_asyncio",
            "an empty grpc.aio call",
            lambda: runner.run(repeat(lambda: empty(b""))),
            CALLS,
        )
        runner.run(channel.close())
    assert answer == b""
