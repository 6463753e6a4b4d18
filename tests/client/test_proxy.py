"""Behind nginx with its default settings."""

import asyncio
import json
import os
import time

import numpy as np
import pytest
from playwright.sync_api import expect

import livefit
from livefit.cli.demo import running_server
from livefit.engine.limits import Limits
from livefit.mqtt.counts import Counts
from livefit.mqtt.payloads import Fields
from livefit.mqtt.writer import Row, Target, Writer
from livefit.server import grpc_front
from livefit.server.access import Tokens
from livefit.server.service import Service
from livefit.v1 import livefit_pb2 as pb
from livefit.wire.rows import BATCH_BYTES
from tests.browser import chromium
from tests.commands import livefit_command
from tests.faults import write_through
from tests.nginx import nginx
from tests.web.test_http import call, fetch


@pytest.fixture(scope="module")
def proxy(shared):
    with nginx(shared) as addresses:
        yield addresses


def count_and_sum(stream):
    fit = stream.fit()
    return fit.n, round(fit.n * fit.mean_y)


@pytest.mark.parametrize("step", [1000, 200_000])
@pytest.mark.parametrize("columns", [2, 4])
def test_rows_pass_the_limit_on_a_body(proxy, connect, name, step, columns):
    stream = connect(proxy[0], timeout=60).stream(name)
    for numbers in np.arange(200_000.0).reshape(-1, step):
        stream.extend(*[numbers, numbers, np.ones(step), numbers][:columns])
        stream.flush()
    assert count_and_sum(stream) == (200_000, sum(range(200_000)))


@pytest.mark.parametrize("members", [1500, 6000])
def test_so_do_rows_with_long_keys(proxy, name, members):
    keys = [f"{i % members:0255}" for i in range(60_000)]
    with livefit.connect(proxy[0], timeout=60) as client:
        fleet = client.fleet(name, sample=0)
        fleet.extend(keys, np.arange(60_000), np.arange(60_000))
        assert list(fleet.table().n) == [60_000 // members] * members


def test_so_do_the_batches_of_the_bridge(proxy, name):
    rows = pb.Rows(x=range(4000), y=range(4000))
    requests = [pb.StreamRowsRequest(stream=name, rows=rows, origin={"key": k}) for k in "abc" * 10]
    with livefit.connect(proxy[0]) as client:
        stream = client.stream(name)
        with pytest.raises(livefit.UnreachableError):  # The bridge then tries again.
            client._exchange(requests)
        assert (len(client._exchange(requests)), stream.fit().n) == (30, 12_000)


@pytest.mark.parametrize(("predictors", "topic"), [(64, "t"), (1, "温" * 255)], ids=["x", "keys"])
def test_the_bridge_cuts_wide_rows_by_size_and_counts_each_once(proxy, name, predictors, topic):
    rows = [Row(topic, [i] * predictors, i, 1.7e9 + i, 2**63 + i) for i in range(2000)]
    fields, counts = Fields([f"x{j}" for j in range(predictors)]), Counts()
    with livefit.connect(proxy[0], timeout=60) as client:
        writer = Writer(client, Target(fleet=name), fields, counts)
        sizes = [request.ByteSize() for request in writer._requests(name, rows)]
        assert max(sizes) <= BATCH_BYTES < 2**20 < sum(sizes)
        writer.send(rows)
        writer.send(rows[1:])  # The same rows come again, and are cut at other places.
        assert count_and_sum(client.get(f"{name}/{topic}")) == (2000, sum(range(2000)))


def test_push_passes_the_limit_on_a_body(proxy, connect_as, name, tmp_path):
    file = tmp_path / "rows.csv"
    file.write_text("x,y\n" + "".join(f"{i},{i}\n" for i in range(200_000)))
    done = livefit_command("push", name, file, "--server", proxy[0], "--timeout", "60")
    assert done.returncode == 0, done.stderr
    assert count_and_sum(connect_as("sync", proxy[0]).get(name)) == (200_000, sum(range(200_000)))


def test_a_merge_that_the_proxy_refuses_says_so_and_changes_nothing(proxy, name):
    shard = livefit.Regression(window=100_000)
    shard.extend(np.arange(100_000), np.arange(100_000))
    with livefit.connect(proxy[0], timeout=1) as client:
        stream = client.stream(name, window=100_000)
        with pytest.raises(livefit.UnreachableError, match="limit on the size of a request"):
            stream.merge(shard)
        assert stream.fit().n == 0


def test_writers_lose_nothing_across_restarts(server):
    def restart(_):
        next(endings)()
        server.start()
        time.sleep(0.7)  # For the writers to come back.

    endings = iter([server.stop, server.kill])
    with nginx(server) as (address, url):
        _, miscounted, error = write_through(address, url, restart, 2)
    assert (miscounted, error < 1e-9) == (0, True)


def test_a_quiet_call_may_time_out(shared, name, caplog):
    short = "grpc_read_timeout 500ms; client_body_timeout 500ms;"
    with nginx(shared, short) as (address, _), livefit.connect(address, timeout=60) as client:
        stream = client.stream(name)
        for number, pause in enumerate([0.5, 0.7, 0]):
            stream.add(number, number)
            time.sleep(pause)
        assert (count_and_sum(stream), caplog.text) == ((3, 3), "")


def test_an_internal_error_of_the_server_is_raised_and_not_retried(shared):
    async def broken(*_):
        raise RuntimeError("a bug")
        yield

    def write(port):
        behind = shared._replace(address=f"127.0.0.1:{port}")
        with nginx(behind) as (address, _), livefit.connect(address, timeout=60) as client:
            client.stream("s").add(1, 2)
            with pytest.raises(livefit.DeliveryError, match="see the server's log") as caught:
                client.flush()
        return caught.value

    async def serve():
        service = Service(None, Limits(), Tokens(), 60)
        service.stream_rows = broken
        async with grpc_front.serving(service, "127.0.0.1", 0, None) as port:
            return await asyncio.to_thread(write, port)

    error = asyncio.run(serve())
    assert (error.rows, error.queued) == (1, 0)


def test_events_are_not_buffered(proxy, name):
    call(f"{proxy[1]}/v1/streams/{name}", "PUT")
    with fetch(f"{proxy[1]}/v1/streams/{name}/watch") as events:
        assert json.loads(events.readline().removeprefix(b"data:"))["fit"]["n"] == "0"


def test_the_page_works_with_tokens_and_other_sites_stay_out():
    token = "t" * 16
    tokens = os.environ | {"LIVEFIT_TOKENS": f"{token} write"}
    with running_server(env=tokens) as server, nginx(server) as (_, url), chromium() as browser:
        rows, bearer = f"{url}/v1/streams/boiler/rows", {"Authorization": f"Bearer {token}"}
        call(rows, "POST", {"y": [1]}, **bearer)
        call(rows, "POST", {"y": [1]}, status=403, Origin="http://example.com", **bearer)
        call(f"{url}/static/page.js", status=403, Sec_Fetch_Site="cross-site")
        page = browser.new_page()
        page.goto(url)
        page.fill("#token", token)
        page.press("#token", "Enter")
        expect(page.get_by_role("link", name="boiler")).to_be_visible(timeout=30_000)
