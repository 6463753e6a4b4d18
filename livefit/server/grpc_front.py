"""Serve a `Service` over gRPC, with the standard health and reflection services."""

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

from livefit.server.access import Grant, Tls
from livefit.server.limits import MIB
from livefit.server.logs import refusal
from livefit.server.service import Service
from livefit.v1 import livefit_pb2 as pb
from livefit.wire import SERVICE, calls
from livefit.wire.rows import field_prefix

_GRACE_SECONDS = 1.0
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

    def grant(context: Any) -> Grant:
        headers = dict(context.invocation_metadata()) if service.tokens else {}
        return service.tokens.grant(headers.get("authorization", ""))

    async def one(request: Any, context: Any) -> Any:
        try:
            return await act(request, grant(context))
        except Exception as error:
            await context.abort(*refusal(error), (calls.SERVER_TRAILER,))

    async def many(request: Any, context: Any) -> None:
        try:
            async with contextlib.aclosing(act(request, grant(context))) as responses:
                async for response in responses:
                    try:
                        await context.write(response)
                    except Exception:  # The caller has gone.
                        return
        except Exception as error:
            await context.abort(*refusal(error), (calls.SERVER_TRAILER,))

    async def export(request: Any, context: Any) -> None:
        """On the wire this is a unary call. Unlike a return, `write` lasts until it is sent."""
        try:
            async with service.exports.reserve(request.stream, grant(context)):
                message = _export_response(await act(request, grant(context)))
                with contextlib.suppress(Exception):  # The caller has gone.
                    await context.send_initial_metadata(())
                    await context.write(message)
        except Exception as error:
            await context.abort(*refusal(error), (calls.SERVER_TRAILER,))

    if method.name == "ExportSummary":
        return grpc.unary_stream_rpc_method_handler(export, pb.ExportSummaryRequest.FromString)
    shape = "_".join(
        "stream" if s else "unary" for s in (method.client_streaming, method.server_streaming)
    )
    return getattr(grpc, f"{shape}_rpc_method_handler")(
        many if method.server_streaming else one,
        request_deserializer=GetMessageClass(method.input_type).FromString,
        response_serializer=GetMessageClass(method.output_type).SerializeToString,
    )


def _export_response(summary: bytes) -> bytes:
    """Serialise it with one copy of the summary, where protobuf would make three."""
    return field_prefix(pb.ExportSummaryResponse.SUMMARY_FIELD_NUMBER, len(summary)) + summary


def require_free(host: str, port: int) -> None:
    """gRPC gives no reason when it cannot bind, and is content with one address of several."""
    found = socket.getaddrinfo(
        host.strip("[]"), port, type=socket.SOCK_STREAM, flags=socket.AI_PASSIVE
    )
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
    most = ("grpc.max_receive_message_length", 4 * service.limits.max_message * MIB)
    server = grpc.aio.server(options=[*_OPTIONS, most])
    handlers = {method.name: _handler(service, method) for method in SERVICE.methods}
    server.add_generic_rpc_handlers(
        [grpc.method_handlers_generic_handler(SERVICE.full_name, handlers)]
    )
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
        service.stop()
        await server.stop(_GRACE_SECONDS)
