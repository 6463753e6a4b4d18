"""The longest that one client's `fit` waits while another does its worst. Name loads, or none."""

import asyncio
import contextlib
import gzip
import http.client
import json
import multiprocessing
import os
import sys
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import grpc
import numpy as np

import livefit
from benchmarks.report import duration, markdown
from livefit.cli.demo import running_server
from livefit.v1 import livefit_pb2 as pb
from livefit.v1.livefit_pb2_grpc import RegressionServiceStub
from tests.load import OWN_CONNECTION

TOKEN = "a-token-for-this-benchmark"
AUTHORIZED = {"Authorization": f"Bearer {TOKEN}"}


def call(url, path, body=None, headers=AUTHORIZED):
    """Returns the status."""
    with contextlib.closing(http.client.HTTPConnection(url.removeprefix("http://"))) as link:
        verb = "GET" if body is None else "POST"
        link.request(verb, path, body, {"Content-Type": "application/json", **headers})
        (response := link.getresponse()).read()
        return response.status


def late_rows(client, address, url):
    """20 late rows into a time window of 9 million"""
    stream, at = client.stream("window", window="1000d"), 1.7e9 + np.arange(9e6)
    stream.extend(at, at % 7, at=at)
    stream.flush()
    for i in range(20):
        stream.add(at[i], 1.0, at=at[i] + 0.5)
        stream.flush()
    assert stream.fit().n == len(at) + 20


def points(client, address, url):
    """8 calls for the points of a sample of 100,000"""
    x = np.arange(1e5)
    client.stream("sampled", sample=len(x)).extend(x, x % 7)
    client.flush()
    with ThreadPoolExecutor(8) as pool:
        paths = ["/v1/streams/sampled/diagnostics?points=true"] * 8
        assert set(pool.map(call, [url] * 8, paths)) == {200}


def watchers(client, address, url, at_once=50):
    """5,000 watchers of one stream"""
    stream, metadata = client.stream("watched"), [("authorization", AUTHORIZED["Authorization"])]
    stream.extend([1, 2, 3], [1, 3, 2])
    stream.flush()

    async def read_until(call, n):
        while (await call.read()).fit.n < n:
            pass

    async def main():
        async with grpc.aio.insecure_channel(address, OWN_CONNECTION) as channel:
            stub, request = RegressionServiceStub(channel), pb.WatchFitRequest(stream="watched")
            groups = []
            for _ in range(5000 // at_once):
                groups.append([stub.WatchFit(request, metadata=metadata) for _ in range(at_once)])
                await asyncio.gather(*(read_until(each, 3) for each in groups[-1]))
            reading = asyncio.gather(*(read_until(each, 13) for some in groups for each in some))
            for i in range(10):
                stream.add(i, i)
                await asyncio.sleep(0.5)
            await reading
            for some in groups:
                assert all(each.cancel() for each in some)
                await asyncio.sleep(0.02)

    asyncio.run(main())


def stampede(client, address, url):
    """The same, if they all come and go in the same instant"""
    watchers(client, address, url, 5000)


def oversized(client, address, url):
    """Oversized JSON to `Solve` and `Predict`"""
    for method, field in (("Solve", "y"), ("Predict", "x")):
        body = json.dumps({"stream": "quiet", field: [1] * 2_000_000}, separators=",:")
        assert call(url, f"/v1/{method}", body) == 400


def packed(client, address, url):
    """A gzip body of 3.8 MiB with no token"""
    body = gzip.compress(bytes(10**7)) * 400
    with contextlib.suppress(ConnectionError):
        assert call(url, "/v1/streams/quiet/rows", body, {"Content-Encoding": "gzip"}) == 401
    time.sleep(2)


def members(client, address, url):
    """A million members: feeding, a sorted page, an export"""
    fleet, random = client.fleet("large"), np.random.default_rng(1)
    keys = [f"sensor-{i}" for i in random.permutation(10**6).tolist()]
    for x in range(3):
        fleet.extend(keys, np.full(len(keys), x), random.normal(size=len(keys)))
    fleet.flush()
    for query in ("sort=slope", "sort=name", "search=99"):
        assert call(url, f"/page/streams?{query}") == 200
    assert len(fleet.to_bytes()) > 10**8


_ALL = late_rows, points, watchers, stampede, oversized, packed, members
LOADS = {load.__name__: load for load in _ALL}


def apply(name, address, url):
    os.nice(10)  # The wait must be for the server, and not for a core.
    with livefit.connect(address, token=TOKEN, timeout=300) as client:
        LOADS[name](client, address, url)


def worst_wait(name):
    env, context = (
        os.environ | {"LIVEFIT_TOKENS": f"{TOKEN} admin"},
        multiprocessing.get_context("spawn"),
    )
    with (
        running_server(env=env) as (_, address, url),
        livefit.connect(address, token=TOKEN) as client,
        ProcessPoolExecutor(1, context) as pool,
    ):
        (stream := client.stream("quiet")).extend([1, 2, 3], [1, 3, 2])
        stream.fit()
        load, waits = pool.submit(apply, name, address, url), []
        while not load.done():
            start = time.perf_counter()
            stream.fit()
            waits.append(time.perf_counter() - start)
            time.sleep(0.005)
        load.result()
    return max(waits)


if __name__ == "__main__":
    rows = [[LOADS[name].__doc__, duration(worst_wait(name))] for name in sys.argv[1:] or LOADS]
    print(markdown([["Load", "Longest wait"], *rows]))
