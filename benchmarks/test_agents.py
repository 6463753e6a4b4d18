"""Agents' large requests, beside the servers that they were made for. Two connections send them."""

import contextlib
import http.client
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import livefit
from benchmarks import peers
from benchmarks.conftest import RESULTS
from livefit.cli.demo import running_server
from tests import prometheus

LINES, LINE_REQUESTS, SAMPLES, SAMPLE_REQUESTS = 50_000, 40, 2000, 1000


def send_all(url, path, headers, bodies):
    """`bodies` has a list for each connection. Returns the seconds for one, after the first."""

    def send(some):
        with contextlib.closing(http.client.HTTPConnection(url.removeprefix("http://"))) as link:
            for body in some:
                link.request("POST", path, body, headers)
                said = (answer := link.getresponse()).read()
                assert answer.status == (200 if path.startswith("/v1/") else 204), said

    with ThreadPoolExecutor(len(bodies)) as pool:
        list(pool.map(send, [some[:1] for some in bodies]))  # These create the series.
        start = time.perf_counter()
        list(pool.map(send, [some[1:] for some in bodies]))
    return (time.perf_counter() - start) / sum(len(some) - 1 for some in bodies)


@contextlib.contextmanager
def livefit_with(rows):
    with running_server() as (_, address, url), livefit.connect(address) as client:
        yield url
        assert sum(client.counts().values()) == rows


@pytest.fixture(scope="module")
def lines():
    random, start = np.random.default_rng(1), int(time.time()) - 10**5

    def body(connection, request):
        return "".join(
            f"cpu,host=server-{2 * (i % 500) + connection},region=west usage={y} "
            f"{start + 100 * request + i // 500}000000000\n"
            for i, y in enumerate(random.uniform(0, 100, LINES).tolist())
        ).encode()

    return [[body(c, request) for request in range(LINE_REQUESTS)] for c in range(2)]


@pytest.mark.parametrize("contender", ["livefit", "InfluxDB"])
def test_lines(lines, contender):
    server = livefit_with(2 * LINES * LINE_REQUESTS) if contender == "livefit" else peers.influxdb()
    with server as url:
        RESULTS["lines"][contender] = send_all(url, "/write?db=bench", {}, lines) / LINES


@pytest.fixture(scope="module", params=[("remote_write", 10), ("remote_write_wide", 400)], ids=str)
def samples(request):
    """Each request has a sample of each of its connection's 2,000 series, as a scrape does."""
    (work, metrics), random, start = request.param, np.random.default_rng(2), time.time() - 1500

    def bodies(connection):
        labels = [
            {"__name__": f"node_metric_{i % metrics}_total", "device": f"disk-{i // metrics}"}
            | {"instance": f"server-{connection}.example:9100", "job": "node"}
            for i in range(SAMPLES)
        ]
        data = prometheus.unpacked_request((each, [(0, 0)]) for each in labels)
        message = prometheus.WriteRequest.FromString(data)
        own = [series.samples[0] for series in message.timeseries]
        for second in range(SAMPLE_REQUESTS):
            for sample, y in zip(own, random.uniform(0, 100, SAMPLES).tolist(), strict=True):
                sample.timestamp, sample.value = int(1000 * (start + second)), y
            yield prometheus.packed(message.SerializeToString())

    return work, [list(bodies(connection)) for connection in range(2)]


@pytest.mark.parametrize("contender", ["livefit", "Prometheus"])
def test_remote_write(tmp_path, samples, contender):
    work, bodies = samples
    if contender == "livefit":
        server = livefit_with(2 * SAMPLES * SAMPLE_REQUESTS)
    else:
        server = prometheus.prometheus(tmp_path, {}, "--web.enable-remote-write-receiver")
    with server as url:
        seconds = send_all(url, "/api/v1/write", prometheus.HEADERS, bodies)
    RESULTS[work][contender] = seconds / SAMPLES
