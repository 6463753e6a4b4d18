"""Being told: `livefit check`, and an Alertmanager."""

import http.server
import threading
import time
from urllib.parse import quote

import numpy as np
import pytest
from scipy.signal import lfilter

import livefit
from livefit.cli.demo import running_server
from livefit.core.statistics.figures import Figures
from livefit.engine.alerts import Thresholds, alerts_of
from livefit.engine.groups import Group
from tests import prometheus
from tests.commands import livefit_command
from tests.prometheus import get, until
from tests.web.test_http import DEPLOY, call


def test_check_says_what_is_due_and_exits_as_a_plugin_does(shared, address, name):
    random, hours = np.random.default_rng(1), np.arange(-48, 0.1, 0.25)
    noise, at = random.normal(0, 0.05, len(hours)), time.time() + 3600 * hours
    streams = {
        "fine": (at, 50 + noise, 0),
        "later": (at, 50 + hours / 2 + noise, 0),
        "due": (at, 90 + hours / 2 + noise, 1),
        "soon": (at, 94.75 + hours / 2 + noise, 2),
        "past|": (at, 99 + hours / 2 + noise, 2),
        "silent": (at - 4 * 3600, 50 + noise, 1),
        "daily": (at[-1] - 4 * 3600 + 86_400 * np.arange(-192, 1), 50 + noise, 0),
        "alarming": (at, 50 + noise + 9 * (hours > -0.6), 1),
    }
    with livefit.connect(address) as client:
        for kind, (x, y, _) in streams.items():
            options = {"restart_after": 9} if kind == "alarming" else {"ceiling": 95}
            client.stream(f"{name}/{kind}", **options).extend(x, y, at=x)
        client.stream(f"{name}/not watched").add(1, 1, at=1e9)
    alerts = call(f"{shared.url}/v1/alerts?prefix={name}")["alerts"]
    assert [each["stream"].partition("/")[2] for each in alerts] == [
        "past|",
        "soon",
        "due",
        "alarming",
        "silent",
    ]
    assert alerts[2]["remaining"] == pytest.approx(10 * 3600, 0.02)
    assert len(call(f"{shared.url}/v1/alerts?prefix={name}&within=4d&silence=5h")["alerts"]) == 5

    def check(prefix, *flags):
        return livefit_command("check", f"{name}/{prefix}", "--server", address, *flags)

    first, *details = (done := check("")).stdout.splitlines()
    assert (
        first == "LIVEFIT CRITICAL - 8 watched, 1 past, 2 due, 1 alarming, 1 silent"
        " | past=1 due=2 alarming=1 silent=1"
    )
    assert (done.stdout.count("|"), "due reaches its ceiling of 95 in " in details[2]) == (1, True)
    for kind in ("fine", "due", "soon"):
        assert check(kind).returncode == streams[kind][2]
    assert check("fine", "--quiet").stdout == ""
    unknown = check("not"), check("", "--within=x"), check("", "--token=\n\x01")
    assert [each.returncode for each in unknown] == [3] * 3


@pytest.mark.parametrize("options", [{}, {"history": True}, {"window": 500}], ids=str)
def test_silence_goes_by_the_usual_pause_in_alerts_and_on_the_page(shared, name, options):
    minutes, hours, now = 60.0 * np.arange(-100, 1), 3600.0 * np.arange(-100, 1), time.time()
    month_ago = minutes - 30 * 86_400
    times = {
        "dead after an old gap": np.append(month_ago, minutes) - 3 * 3600,
        "dead just after a gap": np.append(month_ago, 0) - 3 * 3600,
        "hourly": hours - 2 * 3600,
        "hourly with a repeat": np.append(hours, 1) - 2 * 3600,
        "hourly in batches": hours.repeat(5) - 2 * 3600,
        "undated since": minutes - 3 * 3600,
    }
    with livefit.connect(shared.address) as client:
        client.fleet(name, ceiling=95, **options)
        for key, at in times.items():
            lone = client.stream(f"{name}-{key}", ceiling=95, **options)
            for stream in (lone, client.stream(f"{name}/{key}")):
                stream.extend(now + at, np.resize([1, 2], len(at)), at=now + at)
                if key == "undated since":
                    stream.extend([now], [1])
    dead = sorted(f"{name}{mark}{key}" for mark in "-/" for key in times if "dead" in key)
    alerts = call(f"{shared.url}/v1/alerts?prefix={name}")["alerts"]
    assert [each["stream"] for each in alerts] == dead
    for stream in (f"{name}{mark}{key}" for mark in "-/" for key in times):
        needs = call(f"{shared.url}/page/view?stream={quote(stream)}")["needs"]
        assert [each["text"] for each in needs] == ["Silent for 3 hours"] * (stream in dead)


def test_a_member_without_times_falls_silent(shared, name):
    with livefit.connect(shared.address) as client:
        fleet = client.fleet(name, ceiling=95)
        fleet.extend(["dead", "live"], [1, 1], [1, 1])

        def silent():
            fleet.extend(["live"], [1], [1])
            fleet.flush()
            found = call(f"{shared.url}/v1/alerts?prefix={name}&silence=1s").get("alerts", [])
            return [each["stream"] for each in found]

        assert until(silent) == [f"{name}/dead"]


@pytest.mark.parametrize(
    ("memory", "step", "slope"),
    [(0.9, 0.4, 0), (0.99, 0.14, 0), (1, 0.03, 0), (1, 0.03, 35 / 2880)],
)
def test_a_young_stream_is_due_only_if_it_fills(memory, step, slope):
    """Readings come every 15 seconds for a day, and a filling one is full in half of that."""
    random, fleet, due, start = (
        np.random.default_rng(1),
        livefit.Fleet(ceiling=95, half_life="1d"),
        set(),
        0,
    )
    y = 60 + lfilter([step], [1, -memory], random.normal(size=(67, 5760))) + slope * np.arange(5760)
    keys, at = [f"{i:02}" for i in range(len(y))], 1.7e9 + 15 * np.arange(5760)
    for stop in np.unique(np.geomspace(2, 720 if slope else 5760, 100).astype(int)):
        times = np.tile(at[start:stop], len(y))
        fleet.extend(np.repeat(keys, stop - start), times, y[:, start:stop].ravel(), at=times)
        state, start = fleet._stream.read(None, lambda state: state), stop
        fits = Figures(state.model, *state.estimates(keys, with_course=True))
        group = Group(keys, fits, fits.last_at, 15)
        due |= {a.stream for a in alerts_of(group, Thresholds(), times[-1])}
    assert len(due) == len(keys) * bool(slope)


class _Disks(http.server.BaseHTTPRequestHandler):
    """As node_exporter would show one disk that fills in two hours, and one that wanders."""

    def do_GET(self):
        self.server.wander = 0.9 * self.server.wander + self.server.random.normal(0, 3e6)
        free = {
            "/filling": 7.2e9 - 1e6 * (time.time() - self.server.start),
            "/wandering": 7.2e9 + self.server.wander,
        }
        self.send_response(200)
        self.end_headers()
        for path, size in free.items():
            self.wfile.write(
                b'node_filesystem_avail_bytes{mountpoint="%b"} %d\n' % (path.encode(), size)
            )

    def log_message(self, *_):
        pass


@pytest.mark.xdist_group("prometheus")
def test_from_a_scrape_to_an_alert_for_the_disk_that_fills_alone(tmp_path):
    with (
        http.server.HTTPServer(("127.0.0.1", 0), _Disks) as node,
        prometheus.alertmanager(tmp_path) as manager,
    ):
        node.wander, node.random, node.start = 0, np.random.default_rng(1), time.time()
        threading.Thread(target=node.serve_forever, daemon=True).start()
        config = (DEPLOY / "livefit.toml").read_text().replace("localhost:9093", manager)
        (file := tmp_path / "livefit.toml").write_text(config)

        def alerts():
            return [each["labels"] for each in get(f"http://{manager}/api/v2/alerts")]

        with running_server("--config", file, "--alert-every=1s") as (_, address, url):
            target = {"targets": [f"127.0.0.1:{node.server_port}"]}
            settings = {
                "global": {"scrape_interval": "200ms"},
                "scrape_configs": [{"job_name": "node", "static_configs": [target]}],
                "remote_write": [
                    {"url": f"{url}/api/v1/write", "queue_config": {"batch_send_deadline": "200ms"}}
                ],
            }
            with prometheus.prometheus(tmp_path, settings):
                until(alerts)
                time.sleep(3)
                [labels] = until(alerts)
            assert (labels["alertname"], labels["mountpoint"], labels["job"]) == (
                "LivefitDue",
                "/filling",
                "node",
            )
            with livefit.connect(address) as client:
                client.delete("node_filesystem_avail_bytes")
            until(lambda: not alerts(), 20)
        node.shutdown()
