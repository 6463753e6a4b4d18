"""Steady use of every way into and out of a server, apart from gRPC's lone readings."""

import contextlib
import json
import time

import numpy as np

import livefit
from tests import prometheus
from tests.broker import Mosquitto, bridging
from tests.web.test_http import fetch

PREFIXES = ("json/", "disk.used", "load", "mqtt/", "batches")
PAGES = ("page/streams", "page/view?stream=json/0", "metrics", "v1/alerts")


def use_every_door(server, folder, sensors, seconds):
    """Each door has so many sensors, at a reading a second. Returns the rows sent and kept."""
    if not sensors:
        return 0, 0
    random, start, ids = np.random.default_rng(0), int(time.time()), range(sensors)

    def request(path, *arguments, **headers):
        with fetch(f"{server.url}/{path}", *arguments, **headers) as answer:
            said = answer.read()
            assert answer.status in (200, 204), said

    with contextlib.ExitStack() as stack:
        client = stack.enter_context(livefit.connect(server.address))
        broker = stack.enter_context(Mosquitto(folder))
        stack.enter_context(bridging(broker, server.address, "mqtt/#", "--at=ts"))
        batches, levels = client.fleet("batches", formula="y ~ x + g"), np.full(sensors, 50.0)
        for at in range(start, start + seconds):
            time.sleep(max(at - time.time(), 0))
            levels += random.normal(0, 0.1, sensors)
            readings = list(enumerate(levels.tolist()))
            for i, y in readings:
                request(f"v1/streams/json/{i}/rows", "POST", {"y": y})
            lines = "\n".join(f"disk,host={i} used={y} {at}" for i, y in readings)
            request("write?precision=s", "POST", lines.encode())
            series = (({"__name__": "load", "host": str(i)}, [(at, y)]) for i, y in readings)
            samples = prometheus.packed(prometheus.unpacked_request(series))
            request("api/v1/write", "POST", samples, **prometheus.HEADERS)
            broker.publish([(f"mqtt/{i}", json.dumps({"value": y, "ts": at})) for i, y in readings])
            table = {
                "x": random.random(sensors),
                "g": random.choice(list("abc"), sensors),
                "y": levels,
            }
            batches.extend(list(ids), table)
            request(PAGES[at % len(PAGES)])
        sent, deadline = len(PREFIXES) * sensors * seconds, time.time() + 30
        client.flush()
        while (kept := _rows(client)) < sent and time.time() < deadline:
            time.sleep(0.1)
    return sent, kept


def _rows(client):
    return sum(sum(client.counts(prefix).values()) for prefix in PREFIXES)
