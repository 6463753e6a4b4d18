"""HTTP, the page and MQTT, each with a durable server."""

import contextlib
import http.client
import itertools
import json
import socket
import struct
import threading
import time

import pytest

import livefit
from benchmarks import peers
from livefit.cli.demo import running_server
from tests.broker import Mosquitto, bridging

BODY_ROWS, MESSAGES, TOPICS = 20_000, 20_000, 20
IDLE_SUBSCRIBER = """
import sys, itertools
from paho.mqtt import client as paho, properties, packettypes
count, session = itertools.count(1), properties.Properties(packettypes.PacketTypes.CONNECT)
session.ReceiveMaximum = 60_000
client = paho.Client(paho.CallbackAPIVersion.VERSION2, protocol=paho.MQTTv5)
client.on_subscribe = lambda *_: print(flush=True)
client.on_message = lambda *_: next(count) % int(sys.argv[2]) or print(flush=True)
client.connect("127.0.0.1", int(sys.argv[1]), properties=session)
client.subscribe("t/#", 1)
client.loop_forever()
"""


@pytest.fixture(scope="module")
def running():
    with running_server() as running:
        yield running


def connection(url):
    return contextlib.closing(http.client.HTTPConnection(url.removeprefix("http://")))


@pytest.mark.parametrize("contender", ["livefit", "parsing the same body"])
def test_json(measure, running, points, contender):
    body = json.dumps(
        {name: c[:BODY_ROWS].tolist() for name, c in zip("xy", points, strict=True)}
    ).encode()
    with peers.python("-m", "benchmarks.null_http") as null:
        null_url = f"127.0.0.1:{int(null.readline())}"
        with connection(running.url if contender == "livefit" else null_url) as link:

            def post():
                link.request(
                    "POST", "/v1/streams/json/rows", body, {"Content-Type": "application/json"}
                )
                return link.getresponse().read()

            assert str(BODY_ROWS).encode() in measure("http", contender, post, BODY_ROWS)


@pytest.mark.parametrize(("label", "pages"), [("livefit", 10), ("with none", 0)])
def test_pages(measure, running, points, label, pages):
    """Each asks as the page does. A browser would take the two cores for itself."""
    done = threading.Event()

    def look(name):
        with connection(running.url) as link:
            pause = 0
            while not done.wait(pause):
                link.request("GET", f"/page/view?stream={name}&x=1&y=999")
                pause = json.loads(link.getresponse().read())["again"]

    with livefit.connect(running.address) as client:
        streams = [client.stream(f"seen-{i}") for i in range(10)]

        def send():  # Long enough for every page to ask, so that the median has their cost.
            for stream in streams * 2:
                stream.extend(*points)
            return stream.fit().slope

        send()
        lookers = [threading.Thread(target=look, args=[s.name]) for s in streams[:pages]]
        for looker in lookers:
            looker.start()
        try:
            assert measure("pages", label, send, 20 * len(points[0])) == pytest.approx(2, 1e-3)
        finally:
            done.set()
            for looker in lookers:
                looker.join()


def publish(port, serial):
    """As ready-made packets: paho would publish no faster than it receives."""
    packets = [b"\x10\x0c\0\x04MQTT\x04\x02\0\0\0\0"]
    for i, second in zip(range(MESSAGES), serial, strict=False):
        topic, payload = (
            f"t/{i % TOPICS}".encode(),
            b'{"value": %.2f, "ts": %d}' % (i % 97 / 4, second),
        )
        body = struct.pack(f">H{len(topic)}sH", len(topic), topic, i + 1) + payload
        packets.append(bytes([0x32, len(body)]) + body)
    with socket.create_connection(("127.0.0.1", port)) as link, link.makefile("rb") as answers:
        link.sendall(b"".join(packets))
        assert len(answers.read(4 + 4 * MESSAGES)) == 4 + 4 * MESSAGES


def test_mqtt(measure, running, tmp_path):
    serial, wanted = itertools.count(1_700_000_000), itertools.count(MESSAGES, MESSAGES)
    with (
        Mosquitto(tmp_path) as broker,
        livefit.connect(running.address) as client,
        bridging(broker, running.address, "t/#", "--at=ts"),
    ):

        def deliver():
            publish(broker.port, serial)
            total = next(wanted)
            while sum(client.counts("t/").values()) < total:
                time.sleep(0.02)

        measure("mqtt", "livefit", deliver, MESSAGES)
        assert len(client.counts("t/")) == TOPICS


def test_mqtt_doing_nothing(measure, tmp_path):
    serial = itertools.count(1_700_000_000)
    with (
        Mosquitto(tmp_path) as broker,
        peers.python("-c", IDLE_SUBSCRIBER, broker.port, MESSAGES) as idle,
    ):
        idle.readline()

        def deliver():
            publish(broker.port, serial)
            return idle.readline()

        assert measure("mqtt", "a paho subscriber that does nothing", deliver, MESSAGES) == b"\n"
