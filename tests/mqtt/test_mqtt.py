"""The bridge, between a real broker and a real server."""

import contextlib
import json
import shutil
import threading
import time
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest

import livefit
from livefit.mqtt import counts, session, topics
from livefit.mqtt.bridge import Bridge
from livefit.mqtt.connection import Broker
from livefit.mqtt.dating import Dater
from livefit.mqtt.payloads import Fields, Reading
from livefit.mqtt.spool import Received, Spool
from livefit.mqtt.subscriber import Subscriber
from livefit.mqtt.writer import Target, Writer
from tests.broker import Mosquitto, bridging, scripted_broker
from tests.commands import livefit_command
from tests.exact import assert_exact, close
from tests.faults import Server
from tests.prometheus import until
from tests.web.test_http import fetch

NOW = 1.8e9
OLD_MQTT = "--mqtt-version=3.1.1"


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
        (Fields(timezone=UTC), b"21.5", ([], 21.5, None, False)),
        (Fields(), b'{"value": 3, "ts": 1700000000}', ([], 3, 1.7e9, False)),
        (Fields(), b'{"y": 3, "time": "12:30"}', ([], 3, None, False)),
        (Fields(at="t"), b'{"y": 3, "t": "2023-11-14T22:13:20Z"}', ([], 3, 1.7e9, True)),
        (Fields(id="n"), b'{"y": 3, "n": "a7"}', ([], 3, None, True)),
        (Fields(ignores_time=True), b'{"value": 3, "ts": 1700000000}', ([], 3, None, False)),
        (Fields(y="ts"), b'{"ts": 1700000000}', ([], 1.7e9, None, False)),
        *(
            (Fields(), b'{"value": 3, "time": %s}' % no_time, ([], 3, None, False))
            for no_time in (b'"12:30"', b'""', b"{}", b"[1]", b"NaN", b"120", b"null", b"9" * 400)
        ),
        (Fields(y="a.b.1", id="n"), b'{"a": {"b": [1, 2]}, "n": 0}', ([], 2, None, True)),
        (
            Fields(["a.b"], at="t"),
            b'{"a.b": 1, "value": 2, "t": 1700000000500}',
            ([1], 2, 1700000000.5, True),
        ),
        (Fields(at="t"), b'{"value": 2, "t": "2023-11-14T23:13:20+01:00"}', ([], 2, 1.7e9, True)),
        (
            Fields(at="t", timezone=ZoneInfo("Asia/Tokyo")),
            b'{"value": 2, "t": "2023-11-15T07:13:20"}',
            ([], 2, 1.7e9, True),
        ),
    ],
)
def test_payloads(fields, payload, expected):
    assert fields.read(payload, NOW) == [Reading(*expected)]


@pytest.mark.parametrize(
    "at",
    [
        *(0, -1, 3500, 2**32 - 1, 946_684_803_000, "1970-01-01T00:00:03", "0000-00-00T00:00:00"),
        *("0001-01-01T00:00:00Z", "1980-01-06", "2001-01-01T00:05", "2036-02-07T06:28:16"),
    ],
)
def test_an_unset_clock_gives_no_time_and_no_identity(at):
    payload = json.dumps({"value": 2, "t": at}).encode()
    fields = Fields(at="t", timezone=ZoneInfo("Europe/Berlin"))
    assert fields.read(payload, NOW) == [Reading([], 2, None, False)]


@pytest.mark.parametrize("flags", [[], ["-y", "temp", "-y", "air.hum"], ["--fleet={}"]])
def test_named_readings_each_feed_a_stream(broker, address, name, flags):
    flags = [flag.format(name) for flag in flags] + ["--at=ts"]
    payloads = [
        json.dumps({"temp": i * i, "air": {"hum": 2 * i}, "unit": "C", "ts": NOW + i})
        for i in (1, 2, 3, 3, 4)
    ]
    with livefit.connect(address) as client, bridging(broker, address, f"{name}/#", *flags):
        broker.publish([(f"{name}/a", payload) for payload in payloads])
        head = f"{name}/" * (1 + (len(flags) == 2))
        slopes = [fit_with(client, f"{head}a/{field}", 4).slope for field in ("temp", "air.hum")]
        assert (slopes, list(client.counts(name).values())) == (close([5, 2]), [4, 4])


@pytest.mark.parametrize("flags", [[], ["-y", "value"], ["--timezone=Asia/Tokyo"]])
def test_a_time_beside_a_value_is_read_as_http_does(broker, shared, address, name, flags):
    x, y = int(time.time()) - 86_400.0 + 60 * np.arange(4), [1, 4, 9, 16]
    text = datetime.fromtimestamp(x[2], UTC).isoformat()
    times = {"ts": x[0]}, {"timestamp": 1000 * x[1]}, {"time": text}, {"at": x[3]}
    payloads = [{"value": value} | at for value, at in zip(y, times, strict=True)]
    with fetch(f"{shared.url}/v1/streams/{name}-http/rows", "POST", payloads) as answer:
        assert answer.status == 200
    with livefit.connect(address) as client, bridging(broker, address, name, *flags):
        broker.publish([(name, json.dumps(each)) for each in payloads])
        assert_exact(fit_with(client, name, 4), x, y)
        assert_exact(client.get(f"{name}-http").fit(), x, y)


@pytest.mark.parametrize(
    "clock",
    [
        pytest.param(lambda i, now: 15 * 86_400_000 + 50 * i, id="an uptime in milliseconds"),
        pytest.param(lambda i, now: 1_700_000_000, id="an old constant"),
        pytest.param(lambda i, now: int(now) - 86_400, id="the time of the boot"),
        pytest.param(lambda i, now: int(now), id="several readings in a second"),
        pytest.param(lambda i, now: int(now) + 7 * 86_400, id="an expiry"),
        pytest.param(
            lambda i, now: time.strftime("%FT%T", time.gmtime(now + 7200)), id="local time"
        ),
    ],
)
def test_a_time_that_was_not_chosen_costs_no_reading(broker, address, name, clock):
    now = time.time()
    payloads = ["1", *(json.dumps({"value": 1, "time": clock(i, now)}) for i in range(4))]
    with livefit.connect(address) as client, bridging(broker, address, name, "--window=1h"):
        broker.publish([(name, payload) for payload in payloads])
        fit = fit_with(client, name, 5)
        assert (fit.mean_x, fit.last_at) == pytest.approx((now, now), abs=60)


def test_a_clock_that_stands_still_gives_way_to_the_arrival(address, name, tmp_path):
    fields, tally, start = Fields(), counts.Counts(), NOW - 86_400
    with livefit.connect(address) as client:
        writer = Writer(client, Target(), fields, tally)
        dater = Dater(fields, writer, tally, Spool(tmp_path / "spool"), spread=True)
        found = []
        for at, arrived in (start, NOW), (start, NOW), (start + 1, NOW), (start + 1, NOW + 60):
            [reading] = fields.read(json.dumps({"value": 1, "ts": at}).encode(), arrived)
            received = Received(name, reading, 0, arrived, False)
            found += [row.at for row in dater.rows([received], writer.max_leads([name]), False)]
    assert found == [start, start, start + 1, NOW + 60]


def test_the_time_in_a_payload_can_be_ignored(broker, address, name):
    with livefit.connect(address) as client, bridging(broker, address, name, "--ignore-time"):
        broker.publish([(name, '{"value": 1, "ts": 1700000000}')] * 2)
        assert fit_with(client, name, 2).last_at == pytest.approx(time.time(), abs=60)


def test_rows_in_a_payload():
    def read(payload, **fields):
        return [each[:3] for each in Fields(**fields).read(json.dumps(payload).encode(), NOW)]

    assert read({"y": 21.5}) == [([], 21.5, None)]
    times = ["2023-11-14T22:13:20Z", 1.7e12 + 1000]
    assert read({"y": [1, 2], "time": times}) == [([], 1, 1.7e9), ([], 2, 1.7e9 + 1)]
    assert read([{"y": 1, "at": 1.7e9}, {"y": 2}]) == [([], 1, 1.7e9), ([], 2, None)]
    assert read({"x": [3, 4], "y": [1, 2]}, x=["x"]) == [([3], 1, None), ([4], 2, None)]
    for payload in ({"x": 1, "y": 2}, {"y": [1, 2]}, [1, 2], [], {"y": 1, "weight": 2}):
        with pytest.raises(ValueError, match='"y": '):
            read(payload)


def test_bad_messages_are_counted_and_stall_nothing(broker, address, name):
    bad = [b"", b"warm", b"\xff", b'{"other": "1"}', b'{"value": {}}', b"[" * 5000, b"1" * 70_000]
    broker.publish([(f"{name}/a", "1000")], retain=True)
    with (
        livefit.connect(address) as client,
        bridging(broker, address, f"{name}/#", "--window=1h") as bridge,
    ):
        refused = [(f"{name}/{'x' * 300}", "1")] * 2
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


@pytest.mark.parametrize("flags", [[], ["--fleet=f", OLD_MQTT]])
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


@pytest.mark.parametrize("version", ["--mqtt-version=5", OLD_MQTT])
def test_a_backlog_without_times_is_not_stamped_as_now(broker, address, name, version):
    with livefit.connect(address) as client:
        start = time.time() - 1000
        client.stream(f"{name}/a").add(np.datetime64(int(start), "s"), 0)
        with bridging(broker, address, f"{name}/#", version):
            pass
        broker.publish([(f"{name}/{key}", str(i)) for i in range(1, 101) for key in "ab"])
        with bridging(broker, address, f"{name}/#", version) as bridge:
            fit = fit_with(client, f"{name}/a", 101)
            assert (fit.slope, fit.r2) == close((0.1, 1), 0.03)
            assert "100 dropped for want of a time" in last_words(bridge)


@pytest.mark.parametrize("stop", ["kill", "terminate"])
def test_a_backlog_that_comes_a_few_at_a_time_outlasts_the_bridge(broker, address, name, stop):
    """The marker is stored only after the broker has had acknowledgements for all before it."""
    size, arguments = 6000, (f"{name}/#", OLD_MQTT)
    start = int(time.time()) - 2 * size
    with livefit.connect(address) as client:
        times = start + np.arange(-9, 1)
        client.stream(f"{name}/a/level").extend(times.astype("datetime64[s]"), np.arange(-9, 1))
        client.flush()
        with bridging(broker, address, *arguments):
            pass
        backlog = [(f"{name}/a", json.dumps({"level": i})) for i in range(1, size + 1)]
        backlog.insert(100, (f"{name}/marker", json.dumps({"y": 0, "at": start})))
        broker.publish(backlog)
        with bridging(broker, address, *arguments) as bridge:
            while not client.counts(f"{name}/marker").get(f"{name}/marker"):
                pass
            getattr(bridge, stop)()
            bridge.wait()
        assert client.get(f"{name}/a/level").fit().n == 10
        with bridging(broker, address, *arguments):
            fit = fit_with(client, f"{name}/a/level", size + 10)
            until(lambda: not list(broker.folder.glob("state/**/*.jsonl")))
        assert_exact(fit, start + np.arange(-9, size + 1), np.arange(-9, size + 1))


def test_a_backlog_is_stored_as_it_comes_if_it_cannot_be_spooled(broker, address, name):
    (broker.folder / "state").touch()  # No folder can be made there.
    start = int(time.time()) - 1000
    with livefit.connect(address) as client:
        x = np.arange(-9, 101)
        client.stream(name).extend((start + x[:10]).astype("datetime64[s]"), x[:10])
        client.flush()
        with bridging(broker, address, name, OLD_MQTT):
            pass
        broker.publish([(name, str(i)) for i in x[10:]])
        with bridging(broker, address, name, OLD_MQTT):
            assert_exact(fit_with(client, name, len(x)), start + x, x)


def test_one_bad_topic_costs_a_fleet_only_its_own_rows(broker, address, name):
    with livefit.connect(address) as client, bridging(broker, address, "#", f"--fleet={name}"):
        broker.publish([("x" * 300 if i == 20 else "good", "1") for i in range(41)])
        assert fit_with(client, f"{name}/good", 40).n == 40


@pytest.mark.parametrize(
    "filters",
    [
        *(["a/#/b"], ["a+"], ["$share/g/"], ["a/#", "a/+/t"], ["a", "a/#"], ["+/b", "a/+"]),
        *(["$share/g/a/#", "a/+"], ["$share/g/a", "$share/h/a"], ["$queue/a", "a"]),
    ],
)
def test_filters_that_are_wrong_or_overlap(filters):
    with pytest.raises(ValueError, match=r"filter|overlap"):
        topics.check(filters)
    topics.check(["a/+", "a/+/b", "b/#", "$share/g/c"])


def test_a_bare_number_is_no_chosen_field():
    with pytest.raises(ValueError, match="no field 'hum'"):
        Fields(y="hum").read(b"77", NOW)


def test_an_unreachable_broker(broker, address):
    broker.stop()
    done = livefit_command("mqtt", "t", f"--broker=127.0.0.1:{broker.port}", f"--server={address}")
    assert (done.returncode, "cannot reach the broker" in done.stderr) == (3, True)


@pytest.mark.parametrize(
    ("before", "after", "remembered"),
    [
        (["a/+", "b"], ["a/#"], True),
        (["a/+", OLD_MQTT], ["a/#", OLD_MQTT], True),
        (["a/+"], ["a/#"], False),
        (["a/#", OLD_MQTT], ["$share/g/a/+"], False),
    ],
)
def test_a_changed_filter_counts_each_message_once(
    broker, address, name, before, after, remembered
):
    """The readings have x but no time, so the backlog needs no earlier row. Many are equal."""
    x, y = np.arange(40) // 4, np.arange(40) // 4 % 3
    messages = [
        ("a/t", json.dumps({"x": int(a), "value": int(b)})) for a, b in zip(x, y, strict=True)
    ]
    flags = ["--client-id=fixed", "-x", "x", f"--prefix={name}/"]
    with livefit.connect(address) as client:
        with bridging(broker, address, *before, *flags):
            pass
        if not remembered:  # The bridge has moved to another machine.
            shutil.rmtree(broker.folder / "state")
        for start in (0, 20):
            broker.publish(messages[start : start + 10])
            broker.stop()
            broker.start()
            with bridging(broker, address, *after, *flags) as bridge:
                broker.publish([*messages[start + 10 : start + 20], ("b", "1")])
                for end in (f"a/{start}x", f"a/{start}y"):  # The second follows all earlier acks.
                    broker.publish([(end, json.dumps({"x": 0, "value": 0}))])
                    fit_with(client, f"{name}/{end}", 1)
                words = last_words(bridge)
            assert not (remembered and ("repeated" in words or "not asked" in words)), words
        assert_exact(client.get(f"{name}/a/t").fit(), x, y)


def test_an_unset_clock_is_dated_by_arrival_or_by_its_neighbours(broker, address, name):
    def publish(*readings):
        broker.publish([(name, json.dumps({"t": t, "value": y})) for t, y in readings])

    now, unset = time.time(), "1970-01-01T00:00:03"
    with livefit.connect(address) as client:
        with bridging(broker, address, name, "--at=t"):
            pass
        publish((now - 3e6, -3), (unset, -2), (now - 1e6, -1))
        with bridging(broker, address, name, "--at=t") as bridge:
            publish((unset, 0), (unset, 0))  # These are two reboots, and two readings.
            fit = fit_with(client, name, 5)
            assert (fit.slope * 1e6, fit.r2) == close((1, 1), 1e-4)
            assert "3 with an unset clock" in last_words(bridge)


def test_local_times_wait_with_the_broker_for_their_timezone(broker, address, name):
    x = int(time.time()) - 60.0 * np.arange(5)[::-1]
    local = [datetime.fromtimestamp(t + 7200, UTC).strftime("%Y-%m-%dT%H:%M:%S") for t in x]
    arguments = [name, "--at=Time", "--window=1h"]
    with bridging(broker, address, *arguments) as bridge:
        broker.publish(
            [(name, json.dumps({"Time": t, "value": i**2})) for i, t in enumerate(local)]
        )
        assert (bridge.wait(60), "--timezone" in bridge.stderr.read()) == (1, True)
    with (
        livefit.connect(address) as client,
        bridging(broker, address, *arguments, "--timezone=Africa/Maputo") as bridge,
    ):
        fit = fit_with(client, name, 5)
        assert_exact(fit, x, np.arange(5) ** 2)
        assert fit.last_at == x[-1]
        broker.publish([(name, json.dumps({"Time": x[-1] + 86_400, "value": 0}))])
        assert fit_with(client, name, 6).last_at == pytest.approx(time.time(), abs=60)
        assert "1 with a clock ahead" in last_words(bridge)


@pytest.mark.parametrize("held", [False, True])
def test_the_hour_that_clocks_repeat(address, name, held, tmp_path):
    zone, start = ZoneInfo("Europe/Berlin"), datetime(2026, 10, 25, 0, 0, tzinfo=UTC)
    moments = [start + timedelta(minutes=20 * i) for i in range(5)]  # From 02:00 to 02:20 again.
    fields, tally = Fields(at="t", timezone=zone), counts.Counts()
    with livefit.connect(address) as client:
        writer = Writer(client, Target(), fields, tally)
        for moment in moments:
            payload = json.dumps({"t": f"{moment.astimezone(zone):%Y-%m-%dT%H:%M}", "value": 1})
            arrived = (moments[-1] if held else moment).timestamp() + 1
            [reading] = fields.read(payload.encode(), arrived)
            received = Received(name, reading, abs(hash(payload)), arrived, held)
            restarted = Dater(fields, writer, tally, Spool(tmp_path / "spool"), spread=True)
            writer.send(restarted.rows([received], writer.max_leads([name]), False))
        fit = client.get(name).fit()
    assert (fit.n, fit.last_at) == (5, moments[-1].timestamp())
    assert fit.sxx == close(np.var([m.timestamp() for m in moments]) * 5)


@pytest.mark.parametrize(
    "flags", [["--timezone=Mars/Olympus", "--at=t"], ["--timezone=UTC", "--ignore-time"]]
)
def test_a_timezone_that_cannot_apply(broker, address, flags):
    where = [f"--broker=127.0.0.1:{broker.port}", f"--server={address}"]
    done = livefit_command("mqtt", "t", *flags, *where)
    assert (done.returncode, "--timezone" in done.stderr) == (2, True)


@pytest.mark.parametrize("flags", [["--window=2h"], ["-x", "a", "-x", "b"]])
def test_a_stream_of_another_kind_leaves_the_messages_with_the_broker(broker, address, name, flags):
    arguments = [f"{name}/#", "--at=t", "--client-id=fixed"]
    now = time.time()
    with livefit.connect(address) as client:
        client.stream(f"{name}/a", window="1h").add(np.datetime64(int(now), "s"), 0)
        client.flush()
        with bridging(broker, address, *arguments, *flags) as bridge:
            payloads = [json.dumps({"t": now + i, "value": i, "a": 1, "b": 2}) for i in (1, 2, 3)]
            broker.publish([(f"{name}/a", payload) for payload in payloads])
            assert (bridge.wait(60), f"Error: '{name}/a'" in bridge.stderr.read()) == (1, True)
        with bridging(broker, address, *arguments):
            assert fit_with(client, f"{name}/a", 4).mean_y == close(1.5)


def test_two_fields_never_share_a_stream(broker, address, name):
    payloads = [(name, json.dumps({"temp": 20, "hum": 70, "t": 1.7e9 + i})) for i in range(4)]
    with livefit.connect(address) as client, bridging(broker, address, name, "--at=t", "-ytemp"):
        broker.publish(payloads[:2])
        fit_with(client, name, 2)
        with bridging(broker, address, name, "--at=t", "-yhum") as second:
            broker.publish(payloads[2:])
            assert (second.wait(60), "holds the field 'temp'" in second.stderr.read()) == (1, True)
        assert fit_with(client, name, 4).mean_y == 20


@pytest.mark.parametrize("fleet", [False, True])
@pytest.mark.parametrize("x", [(), ("load",)])
def test_of_two_bridges_that_start_together_one_is_refused(server, fleet, x):
    target = Target(fleet="f" if fleet else None, options={"window": "1h"})
    with livefit.connect(server.address, timeout=60) as client:
        temp, hum = (Writer(client, target, Fields(x, y), counts.Counts()) for y in ("temp", "hum"))
        temp.max_leads(["t"])
        server.crash()
        with pytest.raises(ValueError, match="holds the field 'temp'"):
            hum.max_leads(["t"])


def test_default_client_ids(monkeypatch):
    def ids(topic="t", server="127.0.0.1", **fields):
        found = set()
        for machine in ("one", "two"):
            monkeypatch.setattr("socket.gethostname", lambda machine=machine: machine)
            found.add(
                session.default_client_id([topic], (server, 7411), Target(), Fields(**fields))
            )
        return found

    assert len(ids() | ids(y="hum") | ids(x=["load"])) == 6
    assert ids(at="t", timezone=UTC) == ids(ignores_time=True) == ids()
    assert (len(ids(server="fit.lan")), len(ids("$share/g/t", "fit.lan"))) == (1, 2)
    # The first release gave this id to `livefit mqtt t`.
    assert (
        session.legacy_client_id(["t"], ("127.0.0.1", 7411), Target()) == "livefit4270f5b2210f7232"
    )


def test_a_full_server_is_waited_for(broker, tmp_path):
    with (
        Server(tmp_path / "data", "--max-streams=1") as server,
        livefit.connect(server.address) as client,
        bridging(broker, server.address, "t") as bridge,
    ):
        client.stream("other")
        broker.publish([("t", "1"), ("t", "3")])
        assert "--max-streams" in bridge.stderr.readline()
        client.delete("other")
        assert fit_with(client, "t", 2).mean_y == 2


def subscribed(port):
    return contextlib.closing(Subscriber(Broker("127.0.0.1", port, "id"), ["t"], None))


def first_message(subscriber):
    for _ in range(600):
        if messages := subscriber.take(0.05)[0]:
            return messages[0]
    raise AssertionError("no message came")


def test_a_feed_that_never_gives_a_row_ends_the_bridge(broker, address, name, monkeypatch):
    monkeypatch.setattr(counts, "_FAILING_SECONDS", 0)
    monkeypatch.setattr(counts, "_REPORT_SECONDS", 0)
    fields, tally = Fields(y="typo"), counts.Counts()
    with livefit.connect(address) as client, subscribed(broker.port) as subscriber:
        broker.publish([("t", '{"value": 1}')] * 100)
        writer = Writer(client, Target(name), fields, tally)
        with pytest.raises(ValueError, match="no message has ever given a row"):
            Bridge(subscriber, writer, fields, tally, Spool(broker.folder / "spool"), True).run()


ACCEPT_3, ACCEPT_5 = b"\x20\2\0\0", b"\x20\3\0\0\0"


@pytest.mark.parametrize("to_mqtt_5", [b"\x20\2\0\1", b"", b"\x20\2\0\2"])
def test_a_broker_with_only_mqtt_3_and_qos_0(caplog, to_mqtt_5):
    grant_and_publish = b"\x90\3ID\0" + b"\x30\4\0\1t7"
    with scripted_broker([to_mqtt_5], [ACCEPT_3, grant_and_publish]) as port, subscribed(port) as s:
        assert first_message(s).payload == b"7"
        s.take(0)
    assert "granted only QoS 0 for 't'" in caplog.text


def test_a_quota_is_tried_again_and_a_ban_is_not():
    over_quota, grant_and_publish = b"\x90\4ID\0\x97", b"\x90\4ID\0\1" + b"\x30\5\0\1t\0" + b"7"
    script = [b"\x20\3\0\x97\0"], [ACCEPT_5, over_quota, grant_and_publish]
    with scripted_broker(*script) as port, subscribed(port) as subscriber:
        assert first_message(subscriber).payload == b"7"
    with (
        scripted_broker([b"\x20\3\0\x8a\0"]) as port,
        subscribed(port) as subscriber,
        pytest.raises(livefit.AccessError, match="Banned"),
    ):
        first_message(subscriber)


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
def test_a_dead_network_thread_ends_the_bridge(broker, monkeypatch):
    monkeypatch.setattr(Subscriber, "on_subscribe", lambda *_: 1 / 0)
    with subscribed(broker.port) as subscriber, pytest.raises(ConnectionError, match="has died"):
        first_message(subscriber)
