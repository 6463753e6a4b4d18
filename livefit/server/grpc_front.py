"""Serve a `Service` over gRPC, with the standard health and reflection services."""

import asyncio
import contextlib
import errno
import logging
import os
import re
import socket
from collections.abc import AsyncIterator, Callable
from typing import Any

import grpc
from google.protobuf.message_factory import GetMessageClass
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from livefit.server.service import Service
from livefit.wire import SERVICE, calls

_GRACE_SECONDS = 1.0

_log = logging.getLogger(__name__)


async def _abort(context: Any, error: Exception) -> None:
    if isinstance(error, calls.EXPECTED_ERRORS):
        await context.abort(*calls.status_of(error))
    _log.error("a call failed", exc_info=error)
    await context.abort(grpc.StatusCode.INTERNAL, "an internal error; see the server's log")


def _handler(service: Service, method: Any) -> Any:
    act: Callable[[Any], Any] = getattr(
        service, re.sub("(?<=.)([A-Z])", r"_\1", method.name).lower()
    )

    async def one(request: Any, context: Any) -> Any:
        try:
            return await act(request)
        except Exception as error:
            await _abort(context, error)

    async def many(request: Any, context: Any) -> AsyncIterator[Any]:
        try:
            async for response in act(request):
                yield response
        except Exception as error:
            await _abort(context, error)

    shape = "_".join(
        "stream" if s else "unary" for s in (method.client_streaming, method.server_streaming)
    )
    return getattr(grpc, f"{shape}_rpc_method_handler")(
        many if method.server_streaming else one,
        request_deserializer=GetMessageClass(method.input_type).FromString,
        response_serializer=GetMessageClass(method.output_type).SerializeToString,
    )


def _require_free(host: str, port: int) -> None:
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
async def serving(service: Service, host: str, port: int) -> AsyncIterator[int]:
    """Serve until the block ends, and yield the port. Raises OSError if it cannot listen."""
    _require_free(host, port)
    # By default a second server would silently share the port, and the rows.
    server = grpc.aio.server(options=[("grpc.so_reuseport", 0)])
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
        port = server.add_insecure_port(f"{host}:{port}")
    except RuntimeError as error:
        raise OSError(errno.EADDRINUSE, os.strerror(errno.EADDRINUSE)) from error
    service.start()
    await server.start()
    try:
        yield port
    finally:
        await checker.enter_graceful_shutdown()
        service.stop()
        await server.stop(_GRACE_SECONDS)
        # gRPC logs a traceback for each call that the closing loop has to cancel.
        if ending := asyncio.all_tasks() - {asyncio.current_task()}:
            await asyncio.wait(ending, timeout=_GRACE_SECONDS)
