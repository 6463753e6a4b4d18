"""How the client calls and waits: by blocking its thread, or by suspending its task."""

import asyncio
import contextlib
import time
from abc import ABC, abstractmethod
from concurrent import futures
from typing import Any

import grpc
from google.protobuf.message_factory import GetMessageClass

from livefit.wire import SERVICE, calls

DEFAULT_TIMEOUT = 10.0

_CHANNEL_OPTIONS = [
    ("grpc.enable_http_proxy", 0),  # It would apply even to loopback.
    ("grpc.max_reconnect_backoff_ms", 1000),
    ("grpc.use_local_subchannel_pool", 1),  # A new client does not inherit another's back-off.
]


class Transport(ABC):
    def __init__(self, address: str, timeout: float) -> None:
        host, port = calls.split_address(address)
        self.address = f"{host}:{port}"
        self.timeout = calls.check_seconds(timeout, "timeout")
        self.channel = grpc.insecure_channel(f"dns:///{self.address}", _CHANNEL_OPTIONS)
        self._methods: dict[type, Any] = {}
        for method in SERVICE.methods:
            if not method.server_streaming:
                request = GetMessageClass(method.input_type)
                self._methods[request] = self.channel.unary_unary(
                    f"/{SERVICE.full_name}/{method.name}",
                    request.SerializeToString,
                    GetMessageClass(method.output_type).FromString,
                )

    async def call(self, request: Any, extra_time: float = 0.0) -> Any:
        """Call the method that takes this kind of request."""
        try:
            return await self._invoke(
                self._methods[type(request)], request, self.timeout + extra_time
            )
        except grpc.RpcError as error:
            raise calls.error_of(error.code(), error.details(), self.address) from None

    @abstractmethod
    async def _invoke(self, method: Any, request: Any, timeout: float) -> Any: ...

    @abstractmethod
    async def wait(self, future: futures.Future[None]) -> None:
        """Until the future is done, or for `timeout`."""

    @abstractmethod
    async def sleep(self, seconds: float) -> None: ...


class Blocking(Transport):
    async def _invoke(self, method: Any, request: Any, timeout: float) -> Any:
        return method(request, timeout)

    async def wait(self, future: futures.Future[None]) -> None:
        with contextlib.suppress(TimeoutError):
            future.result(self.timeout)

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)


class Suspending(Transport):
    async def _invoke(self, method: Any, request: Any, timeout: float) -> Any:
        call = method.future(request, timeout)
        try:
            await _done(call)
        finally:
            call.cancel()
        return call.result()

    async def wait(self, future: futures.Future[None]) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(self.timeout):
                await _done(future)

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)


async def _done(future: Any) -> None:
    loop, done = asyncio.get_running_loop(), asyncio.Event()

    def notify(_: Any) -> None:
        with contextlib.suppress(RuntimeError):  # The loop has closed, and nobody waits.
            loop.call_soon_threadsafe(done.set)

    future.add_done_callback(notify)
    await done.wait()
