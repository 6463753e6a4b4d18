"""Counters across their resets, and gauges with the names of counters."""

import http.server
import threading
import time

import numpy as np
import pytest

import livefit
from livefit.cli.demo import running_server
from livefit.engine.counter import Counter, Evidence
from tests import prometheus
from tests.agents.test_line_protocol import TOKEN, write
from tests.agents.test_remote_write import T, send
from tests.exact import assert_exact, close
from tests.faults import Server
from tests.prometheus import packed, unpacked_request, until

COUNTER, GAUGE, HISTOGRAM, SUMMARY = 1, 2, 3, 5
TIMES = T + 15 * np.arange(30)
# It gains 30 in each scrape. Its process restarts just after scrapes 11, 19 and 20.
TOTALS = 600.0 + 30 * np.arange(30)
VALUES = np.concatenate([TOTALS[:12], 30 * np.arange(1, 9), [30], 29 + 30 * np.arange(9)])
TOTALS[21:] -= 1


def scrape(url, metric, values, start=0, stop=None, status=204, **labels):
    samples = list(zip(TIMES.tolist(), map(float, values), strict=False))[start:stop]
    send(url, packed(unpacked_request([({"__name__": metric} | labels, samples)])), status)


def declare(url, family, kind):
    request = prometheus.WriteRequest(metadata=[{"type": kind, "family": family}])
    send(url, packed(request.SerializeToString()))


def assert_holds(address, member, y):
    with livefit.connect(address) as client:
        assert_exact(client.get(member).fit(), TIMES[: len(y)], y)


@pytest.mark.parametrize("ending", ["_total", "_count", "_sum", "_bucket"])
@pytest.mark.parametrize("size", [1, 7, 30])
def test_a_counter_keeps_its_rate_through_resets(shared, address, name, ending, size):
    for start in range(0, 30, size):
        scrape(shared.url, name + ending, VALUES, max(start - 3, 0), start + size)
    assert_holds(address, f"{name}{ending}/", TOTALS)


@pytest.mark.parametrize(
    "values",
    [
        [8e9] * 12 + [2e9] * 12 + [0] * 6,  # A machine's memory is cut, or its swap switched off.
        [0] * 10 + [1, 0, 0, 2, 0] * 4,  # A queue is mostly empty.
        [*range(100, 112), 110, *range(111, 123), 3, 4],  # Users come, and one goes.
        np.random.default_rng(1).uniform(0, 100, 30),
        [*range(12), -3, 5],
    ],
)
def test_a_gauge_with_such_a_name_is_fitted_as_it_is(shared, address, name, values):
    for i in range(len(values)):
        scrape(shared.url, f"{name}_total", values, i, i + 1)
    assert_holds(address, f"{name}_total/", values)


def test_a_declared_type_settles_it_also_after_a_restart(server):
    kinds = {"errors": COUNTER, "wait": HISTOGRAM, "lag": SUMMARY, "queue_count": GAUGE}
    for family, kind in kinds.items():
        declare(server.url, family, kind)
    declare(server.url, "queue_count", COUNTER)
    server.crash()
    for metric in ("errors", "errors_total", "wait_bucket", "wait_sum", "lag_count"):
        scrape(server.url, metric, [3, 3, 2, 2, 0, 1])
        assert_holds(server.address, f"{metric}/", [3, 3, 5, 5, 5, 6])
    for metric in ("queue_count", "lag", "undeclared"):
        scrape(server.url, metric, VALUES)
        assert_holds(server.address, f"{metric}/", VALUES)


def test_resets_outlast_crashes_and_a_full_disk(server):
    scrape(server.url, "c_total", VALUES, 0, 12)
    server.crash()  # The counter's process restarts along with the server.
    scrape(server.url, "c_total", VALUES, 12, 15)
    server.crash()
    scrape(server.url, "c_total", VALUES, 5, 20)
    server.limit_files(0)
    scrape(server.url, "c_total", VALUES, 20, 25, status=503)
    server.limit_files()
    time.sleep(0.3)
    scrape(server.url, "c_total", VALUES, 20, 25)
    server.crash()
    scrape(server.url, "c_total", VALUES)
    assert_holds(server.address, "c_total/", TOTALS)


def test_rounding_makes_no_reset_after_a_restart(server):
    declare(server.url, "c", COUNTER)
    values = [0.2, 0.1, 0.1, 0.1]  # In doubles, 0.1 + 0.2 - 0.2 is more than 0.1.
    scrape(server.url, "c", values, 0, 2)
    server.crash()
    scrape(server.url, "c", values, 2)
    assert_holds(server.address, "c/", [0.2, 0.3, 0.3, 0.3])


def test_resets_move_with_a_renamed_stream_and_go_with_a_deleted_one(server):
    scrape(server.url, "c_total", VALUES, 0, 15, host="a")
    with livefit.connect(server.address) as client:
        client.rename("c_total/host=a", "c_total/host=b")
        client.rename("c_total", "d_total")
    server.crash()
    scrape(server.url, "d_total", VALUES, 15, host="b")
    assert_holds(server.address, "d_total/host=b", TOTALS)
    with livefit.connect(server.address) as client:
        client.delete("d_total/host=b")
    scrape(server.url, "d_total", np.arange(30) ** 2, 0, 15, host="b")
    server.crash()
    scrape(server.url, "d_total", np.arange(30) ** 2, 15, host="b")
    assert_holds(server.address, "d_total/host=b", np.arange(30) ** 2)


def test_a_reset_whose_samples_were_never_stored_counts_once():
    counter = Counter(Evidence([(10.0, 20.0, 100.0)]), at=10.0, total=100.0)
    assert [counter.total(30.0, 7.0, True), counter.total(20.0, 2.0, True)] == [107, 102]


@pytest.mark.parametrize("late", [11, 12])
def test_a_sample_beside_a_reset_may_come_late(server, late):
    declare(server.url, "c", COUNTER)
    values = [*range(100, 111), 110, 2, 5, 9]
    scrape(server.url, "c", values, 0, late)
    scrape(server.url, "c", values, late + 1)
    server.crash()
    scrape(server.url, "c", values, late, late + 1)
    assert_holds(server.address, "c/", [*range(100, 111), 110, 112, 115, 119])


def test_a_request_may_have_its_newest_sample_first(shared, address, name):
    samples = list(zip(TIMES.tolist(), VALUES.tolist(), strict=True))[::-1]
    send(shared.url, packed(unpacked_request([({"__name__": f"{name}_total"}, samples)])))
    assert_holds(address, f"{name}_total/", TOTALS)


@pytest.mark.parametrize(
    ("options", "junk"),
    [({"missing": 65535}, 65535), ({"y_range": (1, 1e6)}, 0), ({"y_range": (0, 1e6)}, 2.0**64)],
)
def test_a_value_that_the_stream_skips_is_no_reset(shared, address, name, options, junk):
    declare(shared.url, name, COUNTER)
    scrape(shared.url, name, VALUES, 0, 15)
    with livefit.connect(address) as client:
        client.get(name).alter(**options)
    send(shared.url, packed(unpacked_request([({"__name__": name}, [(TIMES[14] + 1, junk)])])))
    scrape(shared.url, name, VALUES, 15)
    assert_holds(address, f"{name}/", TOTALS)


@pytest.mark.parametrize("crashes", [False, True])
def test_one_sample_from_the_far_future_hides_no_reset(server, crashes):
    declare(server.url, "c", COUNTER)
    send(server.url, packed(unpacked_request([({"__name__": "c"}, [(4e9, 7)])])))
    if crashes:
        server.crash()
    scrape(server.url, "c", VALUES)
    with livefit.connect(server.address) as client:
        assert_exact(client.get("c/").fit(), [4e9, *TIMES], [7, *TOTALS])


def test_a_gauge_may_have_the_name_of_a_counters_family(shared, address, name):
    """In OpenMetrics, go_memstats_alloc_bytes names a gauge, and the family of its _total."""
    declare(shared.url, name, COUNTER)
    for metric in (f"{name}_total", name):
        scrape(shared.url, metric, VALUES)
    assert_holds(address, f"{name}_total/", TOTALS)
    assert_holds(address, f"{name}/", VALUES)


def test_a_fall_in_the_last_digit_is_no_reset():
    counter = Counter(Evidence(), at=10.0, total=0.1 + 0.2)
    assert counter.total(20.0, 0.3, True) == 0.3


def test_refused_samples_leave_no_reset_behind():
    def post(token, host, samples, status):
        body = packed(unpacked_request([({"__name__": "c_total", "host": host}, samples)]))
        send(url, body, status, Authorization=f"Bearer {token}")

    tokens = {"LIVEFIT_TOKENS": f"{TOKEN} admin;{TOKEN}-2 write other/"}
    samples = list(zip(TIMES.tolist(), VALUES.tolist(), strict=True))
    with (
        running_server("--max-series=1", env=tokens) as (_, address, url),
        livefit.connect(address, token=TOKEN) as client,
    ):
        post(TOKEN, "a", samples[:10], 204)
        post(f"{TOKEN}-2", "a", [(T + 136, 0)], 403)
        post(TOKEN, "a", samples[10:], 204)
        assert_exact(client.get("c_total/host=a").fit(), TIMES, TOTALS)
        post(TOKEN, "b", samples[:14], 400)
        client.delete("c_total/host=a")
        post(TOKEN, "b", samples[14:15], 204)
        assert client.get("c_total/host=b").fit().last_y == VALUES[14]


def test_rules_decide_and_line_protocol_needs_one(tmp_path):
    (rules := tmp_path / "livefit.toml").write_text(
        '[[rule]]\nmatch = "net.bytes"\ncounter = true\nwindow = 99\n'
        '[[rule]]\nmatch = "batch_total"\ncounter = false'
    )
    lines = [f"net bytes={y},queue_count={y} {t}" for t, y in zip(TIMES, VALUES, strict=True)]
    with Server(tmp_path / "data", f"--config={rules}") as server:
        write(server.url, "\n".join(lines[:12]))
        server.crash()
        write(server.url, "\n".join(lines[12:]))
        scrape(server.url, "batch_total", VALUES)
        assert_holds(server.address, "net.bytes/", TOTALS)
        assert_holds(server.address, "net.queue_count/", VALUES)
        assert_holds(server.address, "batch_total/", VALUES)


@pytest.mark.xdist_group("prometheus")
def test_the_types_that_a_real_prometheus_declares(shared, address, name, tmp_path):
    name = f"m{name}"  # A metric starts with a letter.

    class Exporter(http.server.BaseHTTPRequestHandler):
        value = 7

        def do_GET(self):
            kinds = {f"{name}_total": "counter", f"{name}_count": "gauge"}
            self.send_response(200)
            self.send_header("Content-Type", "text/plain; version=0.0.4")
            self.end_headers()
            for metric, kind in kinds.items():
                self.wfile.write(f"# TYPE {metric} {kind}\n{metric} {self.value}\n".encode())

        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Exporter) as exporter:
        threading.Thread(target=exporter.serve_forever, daemon=True).start()
        target = f"127.0.0.1:{exporter.server_port}"
        pace = {
            "queue_config": {"batch_send_deadline": "100ms"},
            "metadata_config": {"send_interval": "200ms"},
        }
        settings = {
            "global": {"scrape_interval": "200ms"},
            "scrape_configs": [{"job_name": "j", "static_configs": [{"targets": [target]}]}],
            "remote_write": [{"url": f"{shared.url}/api/v1/write", **pace}],
        }
        counter, gauge = (f"{name}_{end}/instance={target},job=j" for end in ("total", "count"))
        with prometheus.prometheus(tmp_path, settings), livefit.connect(address) as client:
            until(lambda: client.counts(counter)[counter] > 10)
            Exporter.value = 5
            until(lambda: all(client.get(each).fit().last_y != 7 for each in (counter, gauge)))
            assert [client.get(each).fit().last_y for each in (counter, gauge)] == close([12, 5])
        exporter.shutdown()
