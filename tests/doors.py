"""Steady use of every way into and out of a server, apart from gRPC's lone readings."""

import contextlib
import json
import time

import numpy as np

import livefit
from livefit.core.options import Options
from tests import prometheus
from tests.broker import Mosquitto, bridging
from tests.web.test_http import fetch

PREFIXES = ("json/", "disk.used", "load", "mqtt/", "batches")
PAGES = ("page/streams", "page/view?stream=json/0", "metrics", "v1/alerts")
EARLIER = Options().sample  # So many readings fill a sensor's sample.


@contextlib.contextmanager
def every_door(server, folder, sensors):
    """Each door has so many sensors, whose samples are full, and each page has been read.

    Yields a function that sends a reading a second from each, for so many seconds. It returns the
    rows sent and kept.
    """
    if not sensors:
        yield lambda seconds: (0, 0)
        return
    random, levels = np.random.default_rng(0), np.full(sensors, 50.0)

    def request(path, *arguments, **headers):
        with fetch(f"{server.url}/{path}", *arguments, **headers) as answer:
            said = answer.read()
            assert answer.status in (200, 204), said

    def send(times):
        walks = levels + random.normal(0, 0.1, (len(times), sensors)).cumsum(axis=0)
        levels[:] = walks[-1]
        for i, ys in enumerate(walks.T.tolist()):
            body = {"y": ys, "at": times} if len(times) > 1 else {"y": ys[0]}
            request(f"v1/streams/json/{i}/rows", "POST", body)
        readings = [(i, times[j], float(y)) for (j, i), y in np.ndenumerate(walks)]
        lines = "\n".join(f"disk,host={i} used={y} {at}" for i, at, y in readings)
        request("write?precision=s", "POST", lines.encode())
        series = (({"__name__": "load", "host": str(i)}, [(at, y)]) for i, at, y in readings)
        samples = prometheus.packed(prometheus.unpacked_request(series))
        request("api/v1/write", "POST", samples, **prometheus.HEADERS)
        broker.publish([(f"mqtt/{i}", json.dumps({"value": y, "ts": at})) for i, at, y in readings])
        table = {
            "x": random.random(walks.size),
            "g": random.choice(list("abc"), walks.size),
            "y": walks.ravel(),
        }
        batches.extend([i for i, _, _ in readings], table)

    def wait_for(rows):
        deadline = time.time() + 30
        client.flush()
        while (kept := _rows(client)) < rows and time.time() < deadline:
            time.sleep(0.1)
        return kept

    def use(seconds):
        start = int(time.time())
        for at in range(start, start + seconds):
            time.sleep(max(at - time.time(), 0))
            send([at])
            request(PAGES[at % len(PAGES)])
        sent = len(PREFIXES) * sensors * seconds
        return sent, wait_for(earlier + sent) - earlier

    with contextlib.ExitStack() as stack:
        client = stack.enter_context(livefit.connect(server.address))
        broker = stack.enter_context(Mosquitto(folder))
        stack.enter_context(bridging(broker, server.address, "mqtt/#", "--at=ts"))
        batches = client.fleet("batches", formula="y ~ x + g")
        # Large batches would leave free memory behind, in which a leak could hide.
        for times in np.array_split(np.arange(-EARLIER, 0) + int(time.time()), 20):
            send(times.tolist())
        earlier = len(PREFIXES) * sensors * EARLIER
        assert wait_for(earlier) == earlier
        for page in PAGES:
            request(page)
        yield use


def _rows(client):
    return sum(sum(client.counts(prefix).values()) for prefix in PREFIXES)
