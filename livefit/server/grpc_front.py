"""Serve a `Service` over gRPC, with the standard health and reflection services."""

import asyncio
import contextlib
import errno
import os
import socket
from collections.abc import AsyncIterator
from typing import Any

import grpc
from google.protobuf.message_factory import GetMessageClass
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from livefit.engine.grants import Grant
from livefit.engine.limits import MIB
from livefit.server.access import Tls
from livefit.server.refusals import refusal
from livefit.server.service import Service
from livefit.v1 import livefit_pb2 as pb
from livefit.wire import SERVICE, calls
from livefit.wire.rows import RowsRequest, field_prefix

_GRACE_SECONDS = 1.0
_PARSERS = {"AddRows": RowsRequest.parse, "StreamRows": RowsRequest.parse}
_OPTIONS = [
    ("grpc.so_reuseport", 0),  # By default a second server would silently share the port.
    ("grpc.keepalive_time_ms", 60_000),  # A sensor that loses power does not say goodbye.
    ("grpc.keepalive_permit_without_calls", 1),
    ("grpc.http2.min_ping_interval_without_data_ms", 500 * calls.PING_SECONDS),
    ("grpc.http2.max_pings_without_data", 0),
    # A thousand sensors reconnect in the same second after a restart.
    ("grpc.server.max_pending_requests", 50_000),
    ("grpc.server.max_pending_requests_hard_limit", 100_000),
]


def _handler(service: Service, method: Any) -> Any:
    act = service.method(method.name)

    async def one(request: Any, grant: Grant, context: Any) -> Any:
        return await act(request, grant)

    async def many(request: Any, grant: Grant, context: Any) -> None:
        async with contextlib.aclosing(act(request, grant)) as responses:
            async for response in responses:
                try:
                    await context.write(response)
                except Exception:  # The caller has gone.
                    return

    async def export(request: Any, grant: Grant, context: Any) -> None:
        """On the wire this is a unary call. Unlike a return, `write` lasts until it is sent."""
        async with service.engine.reserve_export(grant, request.stream):
            message = await asyncio.to_thread(_export_response, await act(request, grant))
            with contextlib.suppress(Exception):  # The caller has gone.
                await context.send_initial_metadata(())
                await context.write(message)

    async def handle(request: Any, context: Any) -> Any:
        try:
            headers = dict(context.invocation_metadata()) if service.tokens else {}
            grant = service.tokens.grant(headers.get("authorization", ""))
            return await respond(request, grant, context)
        except Exception as error:
            await context.abort(*refusal(error), (calls.SERVER_TRAILER,))

    parse = _PARSERS.get(method.name, GetMessageClass(method.input_type).FromString)
    respond = export if method.name == "ExportSummary" else many if method.server_streaming else one
    if respond is export:
        return grpc.unary_stream_rpc_method_handler(handle, parse)
    ends = ("stream" if s else "unary" for s in (method.client_streaming, method.server_streaming))
    serialise = GetMessageClass(method.output_type).SerializeToString
    return getattr(grpc, f"{'_'.join(ends)}_rpc_method_handler")(handle, parse, serialise)


def _export_response(summary: bytes) -> bytes:
    """Serialise it with one copy of the summary, where protobuf would make three."""
    prefix = field_prefix(pb.ExportSummaryResponse.SUMMARY_FIELD_NUMBER, len(summary))
    return b"".join([prefix, summary])  # Unlike +, this lets other threads run.


def require_free(host: str, port: int) -> None:
    """gRPC gives no reason when it cannot bind, and is content with one address of several."""
    host = host.strip("[]")
    found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM, flags=socket.AI_PASSIVE)
    failures = []
    for family, _, _, _, address in found:
        try:
            socket.create_server(address, family=family).close()
        except OSError as error:
            failures.append(error)
    for failure in failures:
        if failure.errno == errno.EADDRINUSE or len(failures) == len(found):
            raise OSError(failure.errno, os.strerror(failure.errno or 0))


@contextlib.asynccontextmanager
async def serving(service: Service, host: str, port: int, tls: Tls | None) -> AsyncIterator[int]:
    """Serve until the block ends, and yield the port. Raises OSError if it cannot listen."""
    # gRPC's own refusal cannot name our flag, so it is kept for messages far past the limit.
    most = ("grpc.max_receive_message_length", 4 * service.engine.limits.max_message * MIB)
    server = grpc.aio.server(options=[*_OPTIONS, most])
    handlers = {method.name: _handler(service, method) for method in SERVICE.methods}
    dispatcher = grpc.method_handlers_generic_handler(SERVICE.full_name, handlers)
    server.add_generic_rpc_handlers([dispatcher])
    checker = health.aio.HealthServicer()
    health_pb2_grpc.add_HealthServicer_to_server(checker, server)
    await checker.set(SERVICE.full_name, health_pb2.HealthCheckResponse.SERVING)
    names = [SERVICE.full_name, health.SERVICE_NAME, reflection.SERVICE_NAME]
    reflection.enable_server_reflection(names, server)
    try:
        if tls:
            pair = tls.key.read_bytes(), tls.certificate.read_bytes()
            clients = tls.client_ca.read_bytes() if tls.client_ca else None
            credentials = grpc.ssl_server_credentials([pair], clients, bool(clients))
            port = server.add_secure_port(f"{host}:{port}", credentials)
        else:
            port = server.add_insecure_port(f"{host}:{port}")
    except RuntimeError as error:
        raise OSError(errno.EADDRINUSE, os.strerror(errno.EADDRINUSE)) from error
    await server.start()
    try:
        yield port
    finally:
        await checker.enter_graceful_shutdown()
        service.engine.end_watches()
        await server.stop(_GRACE_SECONDS)
