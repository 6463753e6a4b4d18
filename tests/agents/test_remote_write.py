"""Prometheus' remote write, from a real Prometheus and from requests made here."""

import contextlib
import struct
import time

import numpy as np
import pytest

import livefit
from livefit.agents import remote_write
from livefit.core.kernels import interpreted
from livefit.core.kernels import remote_write as kernel
from tests import prometheus
from tests.exact import assert_exact
from tests.prometheus import get, packed, unpacked_request, until
from tests.web.test_http import fetch

T = 1_700_000_000
[STALE] = struct.unpack("<d", struct.pack("<Q", 0x7FF0000000000002))


def send(url, body, status=204, **headers):
    with fetch(f"{url}/api/v1/write", "POST", body, **prometheus.HEADERS | headers) as response:
        text = response.read().decode()
    assert response.status == status, text
    return text


def test_samples_count_once_and_stale_markers_not_at_all(shared, address, name):
    labels, samples = (
        {"__name__": name, "job": "a,b", "empty": ""},
        [(T + i, i * i) for i in range(6)],
    )
    ended = {"__name__": name, "job": "ended"}, [(T, STALE)]
    for some in (samples[:3], samples[1:5], [*samples, (T + 9, STALE), (T + 10, np.nan)]):
        send(shared.url, packed(unpacked_request([(labels, some), ended])))
    with livefit.connect(address) as client:
        [member] = client.streams(name)
        assert member == f"{name}/job=a\\,b"
        assert_exact(fit := client.get(member).fit(), *zip(*samples, strict=True))
        assert fit.skipped == {"missing": 1}


def test_what_is_refused(shared, address, name):
    good = {"__name__": name}, [(T, 1)]
    assert "Snappy" in send(shared.url, b"\x05plain text", 400)
    assert "WriteRequest" in send(shared.url, packed(b"\x0a\x7fshort"), 400)
    assert "32 MiB" in send(shared.url, b"\xff\xff\xff\xff\x0f" + bytes(99), 413)
    version_2 = {"Content-Type": "application/x-protobuf;proto=io.prometheus.write.v2.Request"}
    send(shared.url, packed(unpacked_request([good])), 415, **version_2)
    send(shared.url, packed(unpacked_request([good])), 403, Origin="http://elsewhere.example")
    assert "__name__" in send(
        shared.url, packed(unpacked_request([({"a": "b"}, [(T, 1)]), good])), 400
    )
    send(shared.url, packed(b""))
    with livefit.connect(address) as client:
        assert client.counts(name) == {f"{name}/": 1}


def test_fuzzed_requests_are_read_within_their_bounds_and_as_protobuf_does(monkeypatch):
    """Uncompiled, every index is checked."""
    for name in ("find_samples", "find_labels"):
        function = getattr(kernel, name).function
        monkeypatch.setattr(kernel, name, lambda *given, f=function: interpreted.run(f, given))
    seed = unpacked_request([({"__name__": "m", "a": "b"}, [(T, 1.5), (-1, 0)])] * 2)
    random, agreed = np.random.default_rng(1), 0
    for _ in range(1500):
        data = np.frombuffer(seed, np.uint8).copy()
        data[random.integers(len(data), size=random.integers(3))] = random.integers(256)
        data = data[: len(data) - random.integers(9) * (random.random() < 0.2)].tobytes()
        with contextlib.suppress(ValueError, prometheus.DecodeError):
            found, _ = remote_write.parse(packed(data), 2**20)
            names = [found.name_of(i) for i in range(len(found.values))]
            expected = prometheus.WriteRequest.FromString(data).timeseries
            samples = [(s.timestamp, s.value) for each in expected for s in each.samples]
            np.testing.assert_array_equal(found.ticks, [at for at, _ in samples])
            np.testing.assert_array_equal(found.values, [value for _, value in samples])
            agreed += bool(names)
    assert agreed > 500


@pytest.mark.xdist_group("prometheus")
def test_a_real_prometheus_and_node_exporter_across_a_kill(server, tmp_path):
    collectors = [
        "--collector.disable-defaults",
        *(f"--collector.{c}" for c in ("time", "meminfo", "cpu")),
    ]
    with prometheus.running("node_exporter", *collectors) as node:
        queue = {"batch_send_deadline": "200ms", "max_backoff": "300ms"}
        settings = {
            "global": {"scrape_interval": "500ms"},
            "scrape_configs": [{"job_name": "node", "static_configs": [{"targets": [node]}]}],
            "remote_write": [{"url": f"{server.url}/api/v1/write", "queue_config": queue}],
        }
        member = f"node_time_seconds/instance={node},job=node"
        with (
            prometheus.prometheus(tmp_path, settings) as theirs,
            livefit.connect(server.address, 60) as client,
        ):
            until(lambda: client.counts(member)[member] > 3)
            server.kill()
            time.sleep(2)
            server.start()
            restarted = time.time()
            until(lambda: client.get(member).fit().last_at > restarted + 1)
            fit = client.get(member).fit()
            [stored] = get(f"http://{theirs}/api/v1/query?query=node_time_seconds[9m]")["data"][
                "result"
            ]
            assert len(client.fleets("node_")) > 30
    samples = [(at, float(y)) for at, y in stored["values"] if at <= fit.last_at]
    assert (fit.n, fit.mean_y) == (len(samples), pytest.approx(np.mean(samples, 0)[1], abs=1e-5))
