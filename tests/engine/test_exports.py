"""Exports whose callers do not read them."""

import asyncio
import base64
import contextlib
import re
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import numpy as np
import pytest

import livefit
from livefit.cli.demo import running_server
from livefit.engine import exports
from livefit.engine.limits import Limits
from livefit.server import grpc_front
from livefit.server.access import Tokens
from livefit.server.service import Service
from livefit.v1 import livefit_pb2 as pb
from livefit.web import api, front
from livefit.wire import SERVICE
from tests.web.test_http import call, fetch, samples

_POST = (
    b"POST /v1/ExportSummary?stream=s HTTP/1.1\r\nHost: localhost\r\n"
    b"Content-Type: application/json\r\nContent-Length: 0\r\n\r\n"
)


@contextlib.contextmanager
def unread_over_http(address, url):
    with socket.create_connection(("127.0.0.1", int(url.rpartition(":")[2]))) as connection:
        connection.sendall(_POST)
        yield lambda: connection.recv(1)


@contextlib.contextmanager
def unread_over_grpc(address, url):
    options = [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1)]
    with grpc.insecure_channel(address, options) as channel:
        method = channel.unary_stream(f"/{SERVICE.full_name}/ExportSummary")
        export = method(pb.ExportSummaryRequest(stream="s").SerializeToString())
        yield export.initial_metadata


def filled(client, rows):
    stream = client.stream("s", window=rows)
    stream.extend(np.arange(rows), np.arange(rows))
    stream.flush()
    return stream


@pytest.mark.skipif(sys.platform != "linux", reason="reads memory from /proc")
def test_unread_exports_take_bounded_memory_and_others_get_their_turn():
    with (
        running_server("--memory") as (process, address, url),
        livefit.connect(address, 60) as ours,
    ):

        def peak():
            status = Path(f"/proc/{process.pid}/status").read_text()
            return 1024 * int(re.search(r"VmHWM:\s+(\d+)", status)[1])

        stream = filled(ours, 1_500_000)
        with fetch(f"{url}/metrics") as response:
            counted = samples(response.read().decode())["livefit_state_bytes",]
        before = peak()
        for unread in (unread_over_http, unread_over_grpc):
            with contextlib.ExitStack() as callers:
                callers.enter_context(unread(address, url))()
                for _ in range(5):
                    callers.enter_context(unread(address, url))
                time.sleep(0.5)
                assert stream.fit().n == 1_500_000
        with ThreadPoolExecutor(3) as pool:
            answer = pool.submit(call, f"{url}/v1/ExportSummary", "POST", {"stream": "s"})
            copies = set(pool.map(lambda _: stream.to_bytes(), range(2)))
        assert copies == {base64.b64decode(answer.result()["summary"])}
        assert peak() - before < 1.5 * counted


def test_an_unread_export_keeps_nobody_waiting_for_ever(monkeypatch):
    def export(address, url):
        with livefit.connect(address, 60) as client:
            stream, small = filled(client, 1_000_000), client.stream("small")
            monkeypatch.setattr(api, "_STALL_SECONDS", 0.2)
            with unread_over_http(address, url) as started:
                started()
                assert stream.to_bytes()
            monkeypatch.setattr(exports, "_WAIT_SECONDS", 0.2)
            with unread_over_grpc(address, url) as started:
                started()
                assert small.to_bytes()
                with pytest.raises(livefit.LimitError, match="other exports"):
                    stream.to_bytes()

    async def serve():
        service = Service(None, Limits(), Tokens(), 60)
        async with (
            grpc_front.serving(service, "127.0.0.1", 0, None) as port,
            front.serving(service, "127.0.0.1", 0, None, []) as http,
        ):
            await asyncio.to_thread(export, f"127.0.0.1:{port}", f"http://127.0.0.1:{http}")

    asyncio.run(serve())
