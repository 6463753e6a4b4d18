"""The service's calls as HTTP routes. docs/http.md lists them."""

import asyncio
import base64
import contextlib
from collections.abc import AsyncIterator
from typing import Any

import grpc
from aiohttp import web
from google.protobuf.message_factory import GetMessageClass

from livefit.engine.grants import WRITE, Grant
from livefit.errors import StreamNotFoundError
from livefit.server import bulky
from livefit.server.refusals import as_message, refusal
from livefit.server.service import Service
from livefit.v1 import livefit_pb2 as pb
from livefit.web import bodies, messages, records, sensors
from livefit.web.offloading import in_thread_unless
from livefit.wire import SERVICE
from livefit.wire.model import unsent
from livefit.wire.rows import RowsRequest

_STREAM, _FLEET = "/v1/streams/{stream:.+}", "/v1/fleets/{fleet}"
_WHOLE_FLEET = "/v1/fleets/{stream}"  # For the calls that take a stream or a fleet.
# The verb, the path, the proto's method, and the field that the body fills: "" for all.
_ROUTES = [
    ("GET", "/v1/streams", "ListStreams", None),
    ("GET", f"{_STREAM}/fit", "GetFit", None),
    ("GET", f"{_STREAM}/predict", "Predict", None),
    ("GET", f"{_STREAM}/forecast", "Predict", None),
    ("GET", f"{_STREAM}/solve", "Solve", None),
    ("GET", f"{_STREAM}/test", "TestTerms", None),
    ("GET", f"{_STREAM}/time-to", "TimeTo", None),
    ("GET", f"{_STREAM}/diagnostics", "GetDiagnostics", None),
    ("GET", f"{_STREAM}/history", "GetHistory", None),
    ("GET", f"{_STREAM}/change", "GetChange", None),
    ("GET", f"{_STREAM}/model", "GetModel", None),
    ("GET", f"{_STREAM}/watch", "WatchFit", None),
    ("GET", f"{_FLEET}/table", "GetFleetTable", None),
    ("GET", f"{_FLEET}/compare", "CompareMembers", None),
    ("GET", "/v1/alerts", "ListAlerts", None),
    ("POST", f"{_STREAM}/reset", "ResetStream", None),
    *(("POST", f"{path}/forget", "ForgetRows", "") for path in (_STREAM, _WHOLE_FLEET)),
    *(("POST", f"{path}/rename", "RenameStream", "") for path in (_STREAM, _WHOLE_FLEET)),
    *(("PATCH", path, "AlterStream", "options") for path in (_STREAM, _WHOLE_FLEET)),
    ("PUT", _STREAM, "CreateStream", "options"),
    ("PUT", _FLEET, "CreateFleet", "options"),
    ("DELETE", _STREAM, "DeleteStream", None),
    ("DELETE", _WHOLE_FLEET, "DeleteStream", None),
    *(("POST", f"/v1/{m.name}", m.name, "") for m in SERVICE.methods if not m.server_streaming),
]
_HTTP_CODES = {
    "INVALID_ARGUMENT": 400,
    "UNAUTHENTICATED": 401,
    "PERMISSION_DENIED": 403,
    "NOT_FOUND": 404,
    "ALREADY_EXISTS": 409,
    "OUT_OF_RANGE": 409,
    "FAILED_PRECONDITION": 409,
    "RESOURCE_EXHAUSTED": 413,
    "UNAVAILABLE": 503,
    "ABORTED": 507,
}
_QUICK_BYTES, _BULKY_BYTES = 2**14, 2**20
_STALL_SECONDS = 30.0  # An export is cut off if its caller reads nothing for so long.
_CHUNK_BYTES = 3 * 2**15  # Multiples of three need no padding in base64.
_HEARTBEAT_SECONDS = 15.0  # Proxies drop a silent connection.
# Without the second, nginx holds events back until they fill its buffer.
_EVENT_HEADERS = {"Content-Type": "text/event-stream", "X-Accel-Buffering": "no"}


def routes(service: Service) -> list[web.RouteDef]:
    calls = (web.route(verb, path, _Call(service, *rest).handle) for verb, path, *rest in _ROUTES)
    return [web.post(f"{_STREAM}/rows", _FromSensor(service, "AddRows", None).handle), *calls]


def grant_of(request: web.Request, service: Service) -> Grant:
    return service.tokens.grant(request.headers.get("Authorization", ""))


def failure(error: Exception) -> web.Response:
    if isinstance(error, web.HTTPException):  # The router or the content type refused it.
        code = grpc.StatusCode["NOT_FOUND" if error.status == 404 else "INVALID_ARGUMENT"]
        return as_json(as_message(code, error.text or ""), error.status)
    if isinstance(error, web.RequestPayloadError | ConnectionResetError):
        error = ValueError("the body was cut short or damaged")
    code, message = refusal(error)
    response = as_json(as_message(code, message), _HTTP_CODES.get(code.name, 500))
    if code == grpc.StatusCode.UNAUTHENTICATED:
        response.headers["WWW-Authenticate"] = "Bearer"
    return response


def as_json(message: Any, status: int = 200, is_large: bool = False) -> web.Response:
    return web.json_response(text=messages.to_json(message, is_large) + "\n", status=status)


class _Call:
    def __init__(self, service: Service, name: Any, body: str | None) -> None:
        self._service, self._method, self._body = service, SERVICE.methods_by_name[name], body
        self._act = service.method(name)

    async def handle(self, request: web.Request) -> web.StreamResponse:
        grant = grant_of(request, self._service)
        message = await self._message(request)
        if self._method.server_streaming:
            return await _events(request, self._act(message, grant))
        if self._method.name == "ExportSummary":
            async with self._service.engine.reserve_export(grant, message.stream):
                return await _export(request, await self._act(message, grant))
        if self._method.name == "AddRows":
            message = _with_encoding(message.stream, message.origin, message.rows)
        if self._method.client_streaming:
            message = _once(message)
        answer = await self._act(message, grant)
        if (size := answer.ByteSize()) < _QUICK_BYTES:
            return as_json(answer)
        return await bulky.build(size > _BULKY_BYTES, as_json, answer, 200, True)

    async def _message(self, request: web.Request) -> Any:
        message: Any = GetMessageClass(self._method.input_type)()
        query = messages.from_query(message, request.query.items())
        messages.fill(message, query | request.match_info)
        if self._body is not None and (
            body := await bodies.unpacked(request, request.client_max_size)
        ):
            await in_thread_unless(len(body) < _QUICK_BYTES, self._fill, message, body)
        if self._method.name == "Predict" and request.path.endswith("/forecast"):
            message.forecast = True
        if key := request.headers.get("Idempotency-Key"):
            target = getattr(message, "origin", message)
            if hasattr(target, "key"):
                target.key = key
        return message

    def _fill(self, message: Any, body: bytes) -> None:
        given = list(fields := messages.parse_json(body))
        messages.fill(message, {self._body: fields} if self._body else fields)
        if self._method.name == "AlterStream" and self._body:  # null asks for the default.
            message.defaults.extend(unsent(map(messages.option_name, given), message.options))


class _FromSensor(_Call):
    """Its rows get the time and create their streams if they need to."""

    async def handle(self, request: web.Request) -> web.StreamResponse:
        self._service.engine.authorize(grant := grant_of(request, self._service), WRITE)
        message = await self._message(request)
        body = await bodies.unpacked(request, request.client_max_size)

        formula = await self._service.engine.formula(grant, message.stream)

        def parse() -> dict[str, pb.Rows]:
            payload = messages.parse_any(body or b"{}")
            if formula and (rows := records.rows_of_records(payload, formula)):
                return {message.stream: rows}
            return sensors.rows_by_stream(message.stream, payload, self._service.engine.rules)

        found = await in_thread_unless(len(body) < _QUICK_BYTES, parse)
        if found.keys() - {message.stream} and _is_numbered(message.origin):
            raise ValueError(
                "a producer numbers the rows of one stream, so it cannot send named readings"
            )
        receipts = []
        for name, rows in found.items():
            rows.MergeFrom(message.rows)
            receipts.append(self._add(_with_encoding(name, message.origin, rows), grant))
        total = pb.AddRowsResponse(receipt=pb.Receipt())
        for answer in await asyncio.gather(*receipts, return_exceptions=True):
            if isinstance(answer, BaseException):
                raise answer
            for field, count in answer.receipt.ListFields():
                setattr(total.receipt, field.name, getattr(total.receipt, field.name) + count)
        return as_json(total)

    async def _add(self, request: RowsRequest, grant: Grant) -> Any:
        try:
            return await self._act(request, grant)
        except StreamNotFoundError:
            if _is_numbered(request.origin):
                raise
        return await self._service.add_rows(request, grant, create=True)


def _is_numbered(origin: pb.Origin) -> bool:
    return origin.WhichOneof("source") in ("producer", "named")


def _with_encoding(stream: str, origin: pb.Origin, rows: pb.Rows) -> RowsRequest:
    return RowsRequest(stream, origin, rows, rows.SerializeToString())


async def _once(message: Any) -> AsyncIterator[Any]:
    yield message


async def _export(request: web.Request, summary: bytes) -> web.StreamResponse:
    """Encode the summary as it is read, since its JSON would take several times its memory."""
    response = web.StreamResponse(headers={"Content-Type": "application/json; charset=utf-8"})
    try:
        await response.prepare(request)
        await response.write(b'{"summary": "')
        for start in range(0, len(summary), _CHUNK_BYTES):
            async with asyncio.timeout(_STALL_SECONDS):
                await response.write(base64.b64encode(summary[start : start + _CHUNK_BYTES]))
            await asyncio.sleep(0)  # A quick reader must not hold up other calls.
        await response.write(b'"}\n')
    except TimeoutError, ConnectionError:
        if request.transport:
            request.transport.abort()
    return response


async def _events(request: web.Request, answers: Any) -> web.StreamResponse:
    async with contextlib.aclosing(answers):
        first = await anext(answers)  # It comes first, so that a refusal has its status code.
        response = web.StreamResponse(headers=_EVENT_HEADERS)
        await response.prepare(request)
        beating = asyncio.create_task(_beat(response))
        try:
            await response.write(_event(first))
            async for answer in answers:
                await response.write(_event(answer))
        except ConnectionResetError:
            pass
        except Exception as error:
            ending = as_message(*refusal(error))
            with contextlib.suppress(ConnectionResetError):
                await response.write(b"event: end\n" + _event(ending))
        finally:
            beating.cancel()
    return response


def _event(message: Any) -> bytes:
    return f"data: {messages.to_json(message)}\n\n".encode()


async def _beat(response: web.StreamResponse) -> None:
    with contextlib.suppress(ConnectionResetError):
        while True:
            await asyncio.sleep(_HEARTBEAT_SECONDS)
            await response.write(b":\n\n")
