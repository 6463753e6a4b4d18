"""One reading at a time from 100 connections, each acknowledged once it is on disk."""

import asyncio
import re
import subprocess
import time

import grpc
import psycopg
import pytest
import uvloop

import livefit
from benchmarks import peers
from benchmarks.conftest import NOTES, RESULTS
from livefit.cli.demo import running_server
from livefit.v1 import livefit_pb2 as pb
from livefit.v1.livefit_pb2_grpc import RegressionServiceStub
from livefit.wire import SERVICE
from tests.load import OWN_CONNECTION

CONNECTIONS, SERIES, SECONDS, MESSAGES_EACH = 100, 1000, 15, 1000
LINE = '"/write?db=bench"', '"room,id=" .. series .. " y=" .. y'
SCRIPT = """
local requests, i = {{}}, 0
function init()
  for k = 1, 7 * {series} do
    local series, y = k % {series}, 20.5 + k % 7
    requests[k] = wrk.format("POST", {path}, {{["Content-Type"] = "application/json"}}, {body})
  end
end
function request() i = i % #requests + 1; return requests[i] end
"""


def output_of(name, *arguments):
    command = [peers.program(name), *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def drive(folder, url, path, body, works, contender):
    """`path` and `body` are in Lua. Returns how many requests were answered."""
    (script := folder / "load.lua").write_text(SCRIPT.format(series=SERIES, path=path, body=body))
    answered = 0
    for seconds in (2, SECONDS):  # The first run creates the series.
        flags = "-t1", f"-c{CONNECTIONS}", f"-d{seconds}", "--latency", "-s", script
        report = output_of("wrk", *flags, url)
        assert not re.search("Non-2xx|errors", report)
        answered += int(re.search(r"(\d+) requests in", report)[1])
    for work in works:
        RESULTS[work][contender] = 1 / float(re.search(r"Requests/sec:\s*(\S+)", report)[1])
    NOTES.append(f"{works[0]}, {contender}: p99 of {re.search(r'99% *(.*)', report)[1]}")
    return answered


@pytest.mark.parametrize("kind", ["streams", "members", "windows"])
def test_http(tmp_path, kind):
    with running_server() as (_, address, url), livefit.connect(address) as client:
        if kind != "streams":
            client.fleet("room", **{"window": "1h"} if kind == "windows" else {})
        path, body = '"/v1/streams/room/" .. series .. "/rows"', """'{"y": [' .. y .. ']}'"""
        works = [f"reading_{kind}", *["reading_postgresql"] * (kind == "streams")]
        answered = drive(tmp_path, url, path, body, works, "livefit")
        counts = client.counts()
    assert len(counts) == SERIES
    assert 0 <= sum(counts.values()) - answered <= 2 * CONNECTIONS  # wrk stops in mid-request.


def test_influxdb(tmp_path):
    with peers.influxdb() as url:
        works = ["reading_streams", "reading_members", "reading_windows", "lone_lines"]
        assert drive(tmp_path, url, *LINE, works, "InfluxDB")


def test_lone_lines(tmp_path):
    with running_server() as (_, address, url), livefit.connect(address) as client:
        answered = drive(tmp_path, url, *LINE, ["lone_lines"], "livefit")
        assert 0 <= sum(client.counts().values()) - answered <= 2 * CONNECTIONS


def test_postgresql(tmp_path):
    (script := tmp_path / "load.sql").write_text(
        f"\\set id random(1, {SERIES})\nINSERT INTO room VALUES (:id, now(), 20.5);"
    )
    with peers.postgresql() as folder:
        with psycopg.connect(host=folder, user="bench", dbname="postgres") as connection:
            connection.execute("CREATE TABLE room (id int, at timestamptz, y float8)")
        flags = "-n", "-Mprepared", f"-c{CONNECTIONS}", f"-T{SECONDS}", "-f", script
        report = output_of("pgbench", *flags, "-h", folder, "-U", "bench", "postgres")
    assert "failed transactions: 0 " in report
    rate = float(re.search(r"tps = (\S+)", report)[1])
    RESULTS["reading_postgresql"]["PostgreSQL prepared INSERT"] = 1 / rate


async def send_readings(address, method):
    """From ready-made messages, so that the client costs little. Returns the seconds for each."""
    ready = asyncio.Barrier(CONNECTIONS + 1)

    async def sense(name):
        async with grpc.aio.insecure_channel(address, OWN_CONNECTION) as channel:
            stub, producer = RegressionServiceStub(channel), "a name of 16 let"
            if SERVICE.full_name in method:
                await stub.CreateStream(pb.CreateStreamRequest(stream=name))
                producer = (await stub.OpenProducer(pb.OpenProducerRequest())).producer
            messages = [
                pb.StreamRowsRequest(
                    stream=name,
                    rows={"y": [i % 7], "stamp": True},
                    origin={"producer": producer, "position": i},
                ).SerializeToString()
                for i in range(MESSAGES_EACH)
            ]
            call = channel.stream_stream(method)()
            await ready.wait()
            for message in messages:
                await call.write(message)
                await call.read()
            await call.done_writing()

    sensors = asyncio.gather(*(sense(f"sensor-{i}") for i in range(CONNECTIONS)))
    await ready.wait()
    start = time.perf_counter()
    await sensors
    return (time.perf_counter() - start) / CONNECTIONS / MESSAGES_EACH


def test_grpc():
    with running_server() as (_, address, _), livefit.connect(address) as client:
        sending = send_readings(address, f"/{SERVICE.full_name}/StreamRows")
        RESULTS["reading_grpc"]["livefit"] = uvloop.run(sending)
        assert list(client.counts().values()) == [MESSAGES_EACH] * CONNECTIONS


def test_grpc_that_only_answers():
    with peers.python("-m", "benchmarks.null_server") as output:
        seconds = uvloop.run(send_readings(f"127.0.0.1:{int(output.readline())}", "/Null/Discard"))
    RESULTS["reading_grpc"]["a server that only answers"] = seconds
    assert seconds > 0
