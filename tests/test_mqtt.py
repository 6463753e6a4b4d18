"""The bridge, between a real broker and a real server."""

import json
import threading
import time

import numpy as np
import pytest

import livefit
from livefit.mqtt import topics
from livefit.mqtt.payloads import Fields, Reading
from tests.broker import Mosquitto, bridging
from tests.commands import livefit_command
from tests.exact import assert_exact, close


@pytest.fixture
def broker(tmp_path):
    with Mosquitto(tmp_path) as broker:
        yield broker


def fit_with(client, name, n):
    for _ in range(1200):
        if (count := client.counts(name).get(name, 0)) >= n:
            return client.get(name).fit()
        time.sleep(0.05)
    raise AssertionError(f"{name} has {count} of {n} rows")


def last_words(bridge):
    bridge.terminate()
    return bridge.stderr.read().splitlines()[-1]


@pytest.mark.parametrize(
    ("fields", "payload", "expected"),
    [
        (Fields(), b" 21.5\n", ([], 21.5, None, False)),
        (Fields(), b'{"value": "3"}', ([], 3, None, False)),
        (Fields(y="a.b.1", id="n"), b'{"a": {"b": [1, 2]}, "n": 0}', ([], 2, None, True)),
        (
            Fields(["a.b"], at="t"),
            b'{"a.b": 1, "value": 2, "t": 1700000000500}',
            ([1], 2, 1700000000.5, True),
        ),
        (Fields(at="t"), b'{"value": 2, "t": "1970-01-01T01:00:10+01:00"}', ([], 2, 10, True)),
    ],
)
def test_payloads(fields, payload, expected):
    assert fields.read(payload) == Reading(*expected)


def test_bad_messages_are_counted_and_stall_nothing(broker, address, name):
    bad = [b"", b"warm", b"\xff", b'{"other": 1}', b'{"value": {}}', b"[" * 5000, b"1" * 70_000]
    broker.publish([(f"{name}/a", "1000")], retain=True)
    with (
        livefit.connect(address) as client,
        bridging(broker, address, f"{name}/#", "--window=1h") as bridge,
    ):
        client.stream(f"{name}/other", degree=2)
        refused = [(f"{name}/other", "1"), (f"{name}/{'x' * 300}", "1")]
        broker.publish(
            [*((f"{name}/a", payload) for payload in [*bad * 5, "20", "20", "23"]), *refused]
        )
        fit = fit_with(client, f"{name}/a", 3)
        assert (fit.n, fit.mean_y, fit.x_names, fit.age < 60) == (3, close(21), ("time",), True)
        client.delete(f"{name}/a")
        broker.publish([(f"{name}/a", "5")])
        assert fit_with(client, f"{name}/a", 1).mean_y == 5
        time.sleep(0.2)
        assert set(last_words(bridge).removeprefix("Stopped after ").rstrip(".").split(", ")) == {
            "35 malformed",
            "2 refused",
            "4 used",
        }
    with bridging(broker, address, f"{name}/#", "--window=1h") as bridge:
        time.sleep(0.6)
        assert last_words(bridge) == "Stopped after no messages."


@pytest.mark.parametrize("flags", [[], ["--fleet=f"]])
def test_every_message_counts_once_through_restarts(broker, server, flags):
    x = 1.7e9 + np.arange(2400.0)
    y = x % 7 + x % 10_000 / 8
    parts = [
        [("t", json.dumps({"m": {"v": v}, "ts": t})) for t, v in zip(*part, strict=True)]
        for part in np.split(np.array([x, y]), 6, axis=1)
    ]
    arguments = [server.address, "t", "-y", "m.v", "--at", "ts", *flags]
    name = "f/t" if flags else "t"
    with livefit.connect(server.address, timeout=60) as client:
        with bridging(broker, *arguments):
            broker.publish(parts[0] + parts[0][:50])
            fit_with(client, name, 400)
            server.kill()
            broker.publish(parts[1])
            time.sleep(0.3)  # The bridge dies with messages that the server never had.
        server.start()
        broker.publish(parts[2])
        broker.stop()
        broker.start()
        with bridging(broker, *arguments):
            fit_with(client, name, 1200)
            crash = threading.Thread(target=server.crash)
            crash.start()
            broker.publish(parts[3] + parts[1])
            broker.stop()
            broker.start()
            broker.publish(parts[4])
            crash.join()
            fit_with(client, name, 2000)
        with bridging(broker, *arguments):
            broker.publish(parts[4] + parts[5])
            fit_with(client, name, 2400)
            time.sleep(0.3)
            assert_exact(client.get(name).fit(), x, y)


def test_a_backlog_without_times_is_not_stamped_as_now(broker, address, name):
    with livefit.connect(address) as client:
        start = time.time() - 1000
        client.stream(f"{name}/a").add(np.datetime64(int(start), "s"), 0)
        with bridging(broker, address, f"{name}/#"):
            pass
        broker.publish([(f"{name}/{key}", str(i)) for i in range(1, 101) for key in "ab"])
        with bridging(broker, address, f"{name}/#") as bridge:
            fit = fit_with(client, f"{name}/a", 101)
            assert (fit.slope, fit.r2) == close((0.1, 1), 0.03)
            assert "100 dropped for want of a time" in last_words(bridge)


def test_one_bad_topic_costs_a_fleet_only_its_own_rows(broker, address, name):
    with livefit.connect(address) as client, bridging(broker, address, "#", f"--fleet={name}"):
        broker.publish([("x" * 300 if i == 20 else "good", "1") for i in range(41)])
        assert fit_with(client, f"{name}/good", 40).n == 40


@pytest.mark.parametrize(
    "filters", [["a/#/b"], ["a+"], ["a/#", "a/+/t"], ["a", "a/#"], ["+/b", "a/+"]]
)
def test_filters_that_are_wrong_or_overlap(filters):
    with pytest.raises(ValueError, match=r"filter|overlap"):
        topics.check(filters)
    topics.check(["a/+", "a/+/b", "b/#", "$share/g/c"])


def test_a_bare_number_is_no_chosen_field():
    with pytest.raises(ValueError, match="no field 'hum'"):
        Fields(y="hum").read(b"77")


def test_an_unreachable_broker(broker, address):
    broker.stop()
    done = livefit_command("mqtt", "t", f"--broker=127.0.0.1:{broker.port}", f"--server={address}")
    assert (done.returncode, "cannot reach the broker" in done.stderr) == (3, True)
