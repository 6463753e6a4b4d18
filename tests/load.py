"""Many connections to a server of our own, and a large store. Sizes and times are the caller's."""

import asyncio
import contextlib
import multiprocessing
import re
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import grpc
import numpy as np

import livefit
from livefit.engine.row_ids import MOST_IDS
from livefit.v1 import livefit_pb2 as pb
from livefit.v1.livefit_pb2_grpc import RegressionServiceStub
from tests.doors import every_door
from tests.faults import Server

FULL = np.arange(3000.0)  # Rows that fill a stream's sample, and go straight into a snapshot.
OWN_CONNECTION = [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1)]


async def sense(address, name, pace):
    """Over its own connection, send a reading whenever `pace` yields, and wait for its answer."""
    async with grpc.aio.insecure_channel(address, OWN_CONNECTION) as channel:
        stub, sent = RegressionServiceStub(channel), 0
        await stub.CreateStream(pb.CreateStreamRequest(stream=name))
        producer = (await stub.OpenProducer(pb.OpenProducerRequest())).producer
        call = stub.StreamRows()
        async for _ in pace:
            rows, origin = {"x": [sent], "y": [sent % 7]}, {"producer": producer, "position": sent}
            await call.write(pb.StreamRowsRequest(stream=name, rows=rows, origin=origin))
            sent += (await call.read()).receipt.used
        await call.done_writing()
        await stub.CloseProducer(pb.CloseProducerRequest(producer=producer))
        return sent


def _crowd(address, sensors, watchers, start, seconds):
    async def each_second(phase):
        for second in range(seconds):
            await asyncio.sleep(start + second + phase - time.time())
            yield

    async def watch(name):
        async with livefit.aio.connect(address) as client:
            async for fit in (await client.stream(name)).watch():
                if fit.n == len(FULL) + seconds:
                    return 1
        return 0

    async def main():
        names = [f"sensor-{i}" for i in range(sensors)]
        writing = (sense(address, name, each_second(i / sensors)) for i, name in enumerate(names))
        watched = names[:: sensors // watchers]
        async with asyncio.timeout(seconds + 120):
            done = await asyncio.gather(*writing, *map(watch, watched))
        return sum(done[:sensors]), sum(done[sensors:])

    return asyncio.run(main())


def resident_mib(process):
    """Its own, and its mapped files'. The system may drop the second, which would hide a leak."""
    status = Path(f"/proc/{process.pid}/status").read_text()
    return [int(kib) / 1024 for kib in re.findall(r"Rss(?:Anon|File):\s*(\d+)", status)]


def fill_streams(client, count):
    for i in range(count):
        client.stream(f"sensor-{i}").extend(FULL, FULL % 7)


def fill_row_ids(address):
    """Bring both of the server's tables of ids to their full size, which takes hours of samples."""
    # Large batches would leave free memory behind, in which a leak could hide.
    batch = 2**13
    rows = pb.Rows(x=range(batch), y=range(batch))
    with grpc.insecure_channel(address, OWN_CONNECTION) as channel:
        stub = RegressionServiceStub(channel)
        stub.CreateStream(pb.CreateStreamRequest(stream="ids"))
        for first in range(0, MOST_IDS + MOST_IDS // 8, batch):
            origin = pb.Origin(row_ids=pb.RowIds(ids=range(first, first + batch)))
            stub.AddRows(pb.AddRowsRequest(stream="ids", rows=rows, origin=origin))


def soak(folder, sensors, watchers, seconds, at_each_door=0):
    """Returns the readings counted, the watchers that saw the last, and samples of two figures.

    Those are the seconds that a `fit` took, and the server's `resident_mib`. `at_each_door` counts
    further sensors that do not use gRPC's lone readings. Samples and row ids are full from the
    start, so that their filling is not taken for a leak.
    """
    context = multiprocessing.get_context("spawn")
    with (
        Server(folder / "data") as server,
        livefit.connect(server.address) as client,
        every_door(server, folder, at_each_door) as use_doors,
    ):
        fill_streams(client, sensors)
        if at_each_door:
            fill_row_ids(server.address)
        streams = [client.stream(f"sensor-{i}") for i in range(sensors)]
        start, times, memory = time.time() + 2 + sensors / 200, [], []
        with ProcessPoolExecutor(1, context) as pool, ThreadPoolExecutor(1) as thread:
            crowd = pool.submit(_crowd, server.address, sensors, watchers, start, seconds)
            doors = thread.submit(use_doors, seconds)
            streams[0].fit()
            time.sleep(max(start - time.time(), 0))
            while time.time() < start + seconds:
                before = time.perf_counter()
                streams[len(times) * 7 % sensors].fit()
                times.append(time.perf_counter() - before)
                memory.append(resident_mib(server.process))
                time.sleep(0.02)
            acknowledged, watched = crowd.result()
            sent, kept = doors.result()
        counted = sum(stream.fit().n - len(FULL) for stream in streams)
    assert (counted, kept) == (acknowledged, sent)
    return counted + kept, watched, np.array(times), np.array(memory)


def restart(folder, members, streams):
    """Kill a server with a full store. Returns the seconds from its start to each first fit."""
    keys, seconds = np.tile(np.arange(members), 3), {}
    with contextlib.ExitStack() as stack:
        server = stack.enter_context(Server(folder))
        client = stack.enter_context(livefit.connect(server.address, timeout=120))
        fill_streams(client, streams)
        fleet = client.fleet("fleet")
        fleet.extend(keys, np.arange(len(keys)), keys)
        firsts = {"a stream": (client.stream("sensor-1"), len(FULL)), "a member": (fleet[1], 3)}
        for kind, (stream, n) in firsts.items():
            server.kill()
            start = time.perf_counter()
            server.start()
            assert stream.fit().n == n
            seconds[kind] = time.perf_counter() - start
        assert len(fleet) == members
    return seconds
