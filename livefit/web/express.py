"""Answer lone readings and lines straight from the socket, at a quarter of aiohttp's cost.

Each connection starts here. With its first request of any other kind, it goes to aiohttp for good.
"""

import asyncio
import functools
import re
import socket
import time
from collections.abc import Callable
from http import HTTPStatus
from typing import Any, cast
from urllib.parse import parse_qsl

import httptools

from livefit.engine import metrics
from livefit.engine.jobs import Receipt
from livefit.engine.producers import NO_ORIGIN, Origin
from livefit.errors import StreamNotFoundError
from livefit.server.pipeline import receipt_to
from livefit.server.service import Service
from livefit.v1 import livefit_pb2 as pb
from livefit.web import api, guard, influx, readings
from livefit.web.influx import LineDoor, Reply

_ROUTE = re.compile(rb"/v1/streams/([\w.,:=@~/-]+)/rows")  # Such a name needs no unquoting.
_LINE_PATHS = [path.encode() for path in influx.PATHS]
_JSON = re.compile(rb"application/json(; ?charset=utf-8)?", re.IGNORECASE)
_NEED_MORE_CARE = frozenset(
    b"content-encoding expect origin sec-fetch-site transfer-encoding upgrade".split()
)
_MOST_BYTES = 4 * readings.MOST_BYTES
_IDLE_SECONDS = 3600.0
_LATENCY = metrics.CALLS.labels("AddRows")


class Express:
    """The open connections, and what they share."""

    def __init__(
        self,
        service: Service,
        lines: LineDoor,
        only_loopback: bool,
        general: Callable[[], asyncio.Protocol],
    ) -> None:
        self.service, self.only_loopback, self.general = service, only_loopback, general
        self.lines = lines
        self.connections: set[_Connection] = set()

    def __call__(self) -> asyncio.Protocol:
        return _Connection(self)

    async def close_idle(self) -> None:
        """It runs until it is cancelled."""
        while True:
            await asyncio.sleep(_IDLE_SECONDS / 10)
            for connection in list(self.connections):
                if connection.heard_at < time.monotonic() - _IDLE_SECONDS:
                    connection.close()

    def close(self) -> None:
        for connection in list(self.connections):
            connection.close()


class _Connection(asyncio.Protocol):
    """It is also the parser's listener, whose methods start with `on_`."""

    def __init__(self, express: Express) -> None:
        self._express, self._parser = express, httptools.HttpRequestParser(cast(Any, self))
        self._is_answering = self._is_closing = False
        self._start_request()
        self.heard_at = time.monotonic()

    def connection_made(self, transport: Any) -> None:
        self._transport: asyncio.Transport = transport
        transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        self._express.connections.add(self)

    def connection_lost(self, _: Exception | None) -> None:
        self._express.connections.discard(self)
        del self._parser  # It refers to this object in turn.

    def pause_writing(self) -> None:
        self._transport.abort()  # It has sent hundreds of readings, and read no answer.

    def close(self) -> None:
        self._is_closing = True
        if not self._is_answering:
            self._transport.close()

    def data_received(self, data: bytes) -> None:
        self._unanswered += data
        if self._is_answering:
            return self._transport.pause_reading()
        if len(self._unanswered) > _MOST_BYTES:
            return self._hand_over()
        try:
            self._parser.feed_data(data)
        except httptools.HttpParserError, httptools.HttpParserUpgrade:
            return self._hand_over()
        if self._is_other or (self._is_complete and not self._answer()):
            self._hand_over()
        return None

    def on_url(self, piece: bytes) -> None:
        self._is_other |= self._is_complete  # A second request follows at once.
        self._url += piece

    def on_header(self, name: bytes, value: bytes) -> None:
        self._headers.setdefault(name.lower(), value)

    def on_headers_complete(self) -> None:
        headers, parser, self._route = self._headers, self._parser, _ROUTE.fullmatch(self._url)
        self._is_closing |= not parser.should_keep_alive()
        is_json = self._route and _JSON.fullmatch(headers.get(b"content-type", b""))
        self._is_other |= not (
            (is_json or self._url.partition(b"?")[0] in _LINE_PATHS)
            and parser.get_method() == b"POST"
            and (self._is_closing or parser.get_http_version() == "1.1")
            and _NEED_MORE_CARE.isdisjoint(headers)
            and (not self._express.only_loopback or _is_loopback(headers.get(b"host", b"")))
        )

    def on_body(self, piece: bytes) -> None:
        self._body += piece

    def on_message_complete(self) -> None:
        self._is_complete = True

    def _start_request(self) -> None:
        self._unanswered = self._url = self._body = b""
        self._headers: dict[bytes, bytes] = {}
        self._is_complete = self._is_other = False

    def _answer(self) -> bool:
        """Return False, with nothing done, if it is no lone reading or is refused at once."""
        self.heard_at = time.monotonic()
        try:
            # The parser may hold the first letters of a next request, which it has not reported.
            if not (self._body and self._unanswered.endswith(self._body) and self._start_write()):
                return False
        except Exception:
            return False
        self._is_answering = True
        self._start_request()
        return True

    def _start_write(self) -> bool:
        service, lines = self._express.service, self._express.lines
        authorization = self._headers.get(b"authorization", b"").decode()
        if not self._route:
            grant = lines.grant(authorization, query := _query_of(self._url))
            lines.write(grant, query, self._body).add_done_callback(self._on_lines_written)
            return True
        key = self._headers.get(b"idempotency-key", b"").decode().strip()
        grant, name = service.tokens.grant(authorization), self._route[1].decode()
        if (batch := readings.parse(self._body, bool(key))) is None:
            return False
        self._call = grant, name, batch, Origin(key=key) if key else NO_ORIGIN
        service.engine.add(*self._call).add_done_callback(self._on_first_try)
        return True

    def _on_lines_written(self, answer: asyncio.Future[Reply]) -> None:
        self._send(_reply(answer.result(), self._is_closing))

    def _on_first_try(self, answer: asyncio.Future[Receipt]) -> None:
        if not isinstance(answer.exception(), StreamNotFoundError):
            return self._respond(answer)
        return asyncio.ensure_future(self._create()).add_done_callback(self._respond)

    async def _create(self) -> Receipt:
        return await self._express.service.engine.add(*self._call, create=True)

    def _respond(self, answer: asyncio.Future[Receipt]) -> None:
        if isinstance(error := answer.exception(), Exception):
            failure = api.failure(error)
            return self._send(_response(failure.status, failure.text or "", self._is_closing))
        _LATENCY.observe(time.monotonic() - self.heard_at)
        return self._send(_acknowledgement(answer.result()[:3], self._is_closing))

    def _send(self, response: bytes) -> None:
        self._is_answering = False
        if self._transport.is_closing():
            return
        self._transport.write(response)
        if self._is_closing:
            self._transport.close()
        elif self._unanswered:
            self._transport.resume_reading()
            self._hand_over()

    def _hand_over(self) -> None:
        self.connection_lost(None)
        self._transport.set_protocol(general := self._express.general())
        general.connection_made(self._transport)
        general.data_received(self._unanswered)


@functools.lru_cache(maxsize=16)
def _is_loopback(host: bytes) -> bool:
    return guard.names_loopback(host.decode("latin-1"))


@functools.lru_cache(maxsize=16)
def _query_of(url: bytes) -> dict[str, str]:
    return dict(parse_qsl(url.partition(b"?")[2].decode())[::-1])  # The first of a name counts.


@functools.lru_cache(maxsize=4)
def _reply(reply: Reply, is_last: bool) -> bytes:
    return _response(*reply, is_last, reply.headers)


@functools.cache
def _acknowledgement(counts: tuple[int, int, int], is_last: bool) -> bytes:
    answer = pb.AddRowsResponse(receipt=receipt_to(Receipt(*counts)))
    return _response(HTTPStatus.OK, api.as_json(answer).text or "", is_last)


def _response(status: int, text: str, is_last: bool, more: dict[str, str] | None = None) -> bytes:
    body, kind = text.encode(), "application/json; charset=utf-8"
    headers = {"Content-Type": kind, "Content-Length": str(len(body))} if body else {}
    headers |= guard.HEADERS | (more or {})
    lines = [f"HTTP/1.1 {status:d} {HTTPStatus(status).phrase}"]
    lines += [f"{name}: {value}" for name, value in headers.items()]
    return "\r\n".join([*lines, *["Connection: close"] * is_last, "", ""]).encode() + body
