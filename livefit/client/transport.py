"""How the client calls and waits: by blocking its thread, or by suspending its task."""

import asyncio
import time
from abc import ABC, abstractmethod
from concurrent import futures
from functools import cached_property
from types import ModuleType
from typing import Any

import grpc
from google.protobuf.message_factory import GetMessageClass

from livefit.v1.livefit_pb2_grpc import RegressionServiceStub
from livefit.wire import SERVICE, calls

DEFAULT_TIMEOUT = 10.0

_CHANNEL_OPTIONS = [
    ("grpc.enable_http_proxy", 0),  # It would apply even to loopback.
    ("grpc.max_reconnect_backoff_ms", 1000),
    ("grpc.max_receive_message_length", -1),  # The summary of a window or a fleet can be large.
    ("grpc.use_local_subchannel_pool", 1),  # A new client does not inherit another's back-off.
]


class Transport(ABC):
    def __init__(self, address: str, timeout: float) -> None:
        host, port = calls.split_address(address)
        self.address = f"{host}:{port}"
        self.timeout = calls.check_seconds(timeout, "timeout")
        if not self.timeout:
            raise ValueError("timeout must be more than 0 seconds")
        # Rows always leave from a thread, so that a busy event loop does not hold them back.
        self.channel = self._open(grpc)

    async def call(self, request: Any, extra_time: float = 0.0) -> Any:
        """Call the method that takes this kind of request, or a list of them."""
        kind = type(request)
        if isinstance(request, list):
            kind, request = type(request[0]), iter(request)
        try:
            return await self._invoke(kind, request, self.timeout + extra_time)
        except grpc.RpcError as error:
            raise calls.error_of(error.code(), error.details(), self.address) from None

    def call_now(self, request: Any) -> Any:
        """For a caller that cannot await, such as `print`. None if the call fails."""
        try:
            return self._blocking[type(request)](request, self.timeout)
        except grpc.RpcError:
            return None

    async def close(self) -> None:
        self.channel.close()

    @cached_property
    def _blocking(self) -> dict[type, Any]:
        return _methods_by_request(self.channel)

    def _open(self, flavour: ModuleType) -> Any:
        return flavour.insecure_channel(f"dns:///{self.address}", _CHANNEL_OPTIONS)

    @abstractmethod
    async def _invoke(self, kind: type, request: Any, timeout: float) -> Any: ...

    @abstractmethod
    async def wait(self, future: futures.Future[None]) -> None: ...

    @abstractmethod
    async def sleep(self, seconds: float) -> None: ...


def _methods_by_request(channel: Any) -> dict[type, Any]:
    stub = RegressionServiceStub(channel)
    return {GetMessageClass(m.input_type): getattr(stub, m.name) for m in SERVICE.methods}


class Blocking(Transport):
    async def _invoke(self, kind: type, request: Any, timeout: float) -> Any:
        return self._blocking[kind](request, timeout)

    async def wait(self, future: futures.Future[None]) -> None:
        future.result()

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)


class Suspending(Transport):
    _loop_channel: Any = None  # Opened by the first call, since it belongs to the running loop.

    async def _invoke(self, kind: type, request: Any, timeout: float) -> Any:
        if self._loop_channel is None:
            self._loop_channel = self._open(grpc.aio)
            self._methods = _methods_by_request(self._loop_channel)
        return await self._methods[kind](request, timeout=timeout)

    async def close(self) -> None:
        await super().close()
        if self._loop_channel is not None:
            await self._loop_channel.close()

    async def wait(self, future: futures.Future[None]) -> None:
        await asyncio.wrap_future(future)

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)
