"""Answer sensors' lone readings straight from the socket, at a quarter of aiohttp's cost.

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

import httptools

from livefit.engine import metrics
from livefit.engine.jobs import Receipt
from livefit.engine.producers import NO_ORIGIN, Origin
from livefit.errors import StreamNotFoundError
from livefit.server.pipeline import receipt_to
from livefit.server.service import Service
from livefit.v1 import livefit_pb2 as pb
from livefit.web import api, guard, readings

_ROUTE = re.compile(rb"/v1/streams/([\w.,:=@~/-]+)/rows")  # Such a name needs no unquoting.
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
        self, service: Service, only_loopback: bool, general: Callable[[], asyncio.Protocol]
    ) -> None:
        self.service, self.only_loopback, self.general = service, only_loopback, general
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
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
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
        self._is_other |= not (
            self._route
            and parser.get_method() == b"POST"
            and (self._is_closing or parser.get_http_version() == "1.1")
            and _NEED_MORE_CARE.isdisjoint(headers)
            and _JSON.fullmatch(headers.get(b"content-type", b""))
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
        service, headers, self.heard_at = self._express.service, self._headers, time.monotonic()
        # The parser may hold the first letters of a next request, which it has not yet reported.
        if not (self._route and self._unanswered.endswith(self._body)):
            return False
        try:
            key = headers.get(b"idempotency-key", b"").decode().strip()
            grant = service.tokens.grant(headers.get(b"authorization", b"").decode())
            if (batch := readings.parse(self._body, bool(key))) is None:
                return False
            origin = Origin(key=key) if key else NO_ORIGIN
            self._call = grant, self._route[1].decode(), batch, origin
            service.engine.add(*self._call).add_done_callback(self._on_first_try)
        except Exception:
            return False
        self._is_answering = True
        self._start_request()
        return True

    def _on_first_try(self, answer: "asyncio.Future[Receipt]") -> None:
        if not isinstance(answer.exception(), StreamNotFoundError):
            return self._respond(answer)
        return asyncio.ensure_future(self._create()).add_done_callback(self._respond)

    async def _create(self) -> Receipt:
        return await self._express.service.engine.add(*self._call, create=True)

    def _respond(self, answer: "asyncio.Future[Receipt]") -> None:
        error, is_last, self._is_answering = answer.exception(), self._is_closing, False
        if self._transport.is_closing():
            return
        if isinstance(error, Exception):
            failure = api.failure(error, self._express.service)
            self._transport.write(_response(failure.status, failure.text or "", is_last))
        else:
            self._transport.write(_acknowledgement(answer.result()[:3], is_last))
            _LATENCY.observe(time.monotonic() - self.heard_at)
        if is_last:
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


@functools.cache
def _acknowledgement(counts: tuple[int, int, int], is_last: bool) -> bytes:
    answer = pb.AddRowsResponse(receipt=receipt_to(Receipt(*counts)))
    return _response(HTTPStatus.OK, api.as_json(answer).text or "", is_last)


def _response(status: int, text: str, is_last: bool) -> bytes:
    body, kind = text.encode(), "application/json; charset=utf-8"
    headers = {"Content-Type": kind, "Content-Length": len(body), **guard.HEADERS}
    lines = [f"HTTP/1.1 {status:d} {HTTPStatus(status).phrase}"]
    lines += [f"{name}: {value}" for name, value in headers.items()]
    return "\r\n".join([*lines, *["Connection: close"] * is_last, "", ""]).encode() + body
