"""How the client calls and waits: by blocking its thread, or by suspending its task."""

import asyncio
import contextlib
import math
import time
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterable, Iterator
from concurrent import futures
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, TypedDict, Unpack

import grpc
from google.protobuf.message_factory import GetMessageClass

from livefit.errors import CallResetError, UnreachableError
from livefit.v1 import livefit_pb2 as pb
from livefit.v1.livefit_pb2_grpc import RegressionServiceStub
from livefit.wire import SERVICE, calls
from livefit.wire.rows import CALL_BYTES

DEFAULT_TIMEOUT = 10.0
_COMPILE_SECONDS = 300.0
_RETRY_SECONDS = 0.05
_FRAME_BYTES = 5  # gRPC puts this many in front of each message.
_CODES = {code.value[0]: code for code in grpc.StatusCode}

_CHANNEL_OPTIONS = [
    ("grpc.enable_http_proxy", 0),  # It would apply even to loopback.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    ("grpc.dns_min_time_between_resolutions_ms", 1000),  # A restarted server may have moved.
    ("grpc.max_receive_message_length", -1),  # The summary of a window or a fleet can be large.
    ("grpc.use_local_subchannel_pool", 1),  # A new client does not inherit another's back-off.
    # Without pings, a connection that a network has silently dropped would never be replaced.
    ("grpc.keepalive_time_ms", 1000 * calls.PING_SECONDS),
    ("grpc.http2.ping_timeout_ms", 2000 * calls.PING_SECONDS),
    ("grpc.http2.max_pings_without_data", 0),
]


class Security(TypedDict, total=False):
    token: str | None
    tls: bool | None  # By default on with any of the files, or a token for another machine.
    ca: str | Path | None  # To check the server by. By default the public authorities.
    cert: str | Path | None  # With `key`, for a server that demands a client certificate.
    key: str | Path | None


def _credentials(host: str, security: Security) -> grpc.ChannelCredentials | None:
    for name in security.keys() - Security.__annotations__.keys():
        raise TypeError(f"connect takes no {name!r}")
    paths = security.get("ca"), security.get("key"), security.get("cert")
    if (paths[1] is None) != (paths[2] is None):
        raise ValueError("cert and key must be given together")
    tls = security.get("tls")
    if tls is None:
        tls = any(paths) or bool(security.get("token") and not calls.is_loopback(host))
    if any(paths) and not tls:
        raise ValueError("ca, cert and key need TLS, and tls is False")
    files = (Path(path).read_bytes() if path else None for path in paths)
    return grpc.ssl_channel_credentials(*files) if tls else None


class Transport(ABC):
    """Makes gRPC calls to one server, and turns their failures into livefit's exceptions."""

    def __init__(self, address: str, timeout: float, **security: Unpack[Security]) -> None:
        host, port = calls.split_address(address)
        self.address = f"{host}:{port}"
        self._timeout, self._patient_until = calls.check_seconds(timeout, "timeout"), 0.0
        if not self._timeout:
            raise ValueError("timeout must be more than 0 seconds")
        token = security.get("token")
        printable = isinstance(token, str) and token.isascii() and token.strip().isprintable()
        if token and not printable:
            raise ValueError("token must be printable ASCII text")
        self.metadata = (("authorization", f"Bearer {token.strip()}"),) if token else None
        self._credentials = _credentials(host, security)
        self._inherited: list[Any] = []
        self._closed = False
        self._call_limit = math.inf  # How many bytes one StreamRows call may carry.

    @property
    def timeout(self) -> float:
        return self._timeout + _COMPILE_SECONDS * (time.monotonic() < self._patient_until)

    def allow_for_compiling(self) -> None:
        self._patient_until = time.monotonic() + _COMPILE_SECONDS

    @cached_property
    def channel(self) -> grpc.Channel:
        """One channel serves all calls, from any thread or event loop."""
        target = f"dns:///{self.address}"
        if self._credentials:
            return grpc.secure_channel(target, self._credentials, _CHANNEL_OPTIONS)
        return grpc.insecure_channel(target, _CHANNEL_OPTIONS)

    async def call(self, request: Any, extra_time: float = 0.0) -> Any:
        """Call the method that takes this kind of request, or a list of them, until it answers.

        So every request must be safe to repeat.
        """
        start, give_up = time.monotonic(), None
        while True:
            try:
                return await self.call_once(request, self.timeout + extra_time)
            except UnreachableError:
                now = time.monotonic()
                give_up = give_up or min(now, start + extra_time) + self.timeout
                if now + _RETRY_SECONDS > give_up or self._closed:
                    raise
            await self.sleep(_RETRY_SECONDS)

    async def call_once(self, request: Any, timeout: float | None = None) -> Any:
        kind = type(request)
        if isinstance(request, list):
            kind, request = type(request[0]), iter(request)
        with self._translating():
            return await self._invoke(self._methods[kind], request, timeout or self.timeout)

    def call_now(self, request: Any, timeout: float | None = None) -> Any:
        """Make one attempt and block on it, for a caller that cannot await."""
        with self._translating():
            return self._methods[type(request)](request, timeout or self.timeout, self.metadata)

    def answers_to(self, request: Any) -> Iterator[Any]:
        """Make one attempt at a call that has many, for as long as it takes."""
        with self._translating():
            yield from self._methods[type(request)](request, None, self.metadata)

    def stream_rows(self, requests: Iterable[bytes]) -> Generator[pb.Receipt | Exception]:
        """Yield the answer to each serialised request, or why it was refused.

        A proxy may count a whole call as one request body. Once one has cut off a long call, the
        requests go in a series of short ones.
        """
        path = f"/{SERVICE.full_name}/StreamRows"
        method: Any = self.channel.stream_stream(path, None, pb.StreamRowsResponse.FromString)
        source, held_over, size = iter(requests), list[bytes](), 0

        def one_call() -> Iterator[bytes]:
            nonlocal size
            for request in chain([held_over.pop()] if held_over else [], source):
                is_first, size = not size, size + _FRAME_BYTES + len(request)
                if size > self._call_limit and not is_first:
                    held_over.append(request)
                    return
                yield request

        while True:
            size = 0
            call = method(one_call(), metadata=self.metadata)
            try:
                with self._translating():
                    for answer in call:
                        code, why = _CODES[answer.refusal.code], answer.refusal.message
                        ok = code == grpc.StatusCode.OK
                        yield answer.receipt if ok else calls.error_of(code, why, self.address)
            except CallResetError:
                if size > CALL_BYTES:
                    self._call_limit = CALL_BYTES
                raise
            finally:
                call.cancel()
            if not held_over:
                return

    @contextlib.contextmanager
    def _translating(self) -> Iterator[None]:
        try:
            yield
        except grpc.RpcError as error:
            raise calls.error_of_call(error, self.address, bool(self._credentials)) from None

    def close(self) -> None:
        self._closed = True
        self.channel.close()

    def forget_channel(self) -> None:
        """In a forked child, set the channel aside. Freeing it would close the parent's."""
        self._inherited += [vars(self).pop(name, None) for name in ("channel", "_methods")]

    @cached_property
    def _methods(self) -> dict[type, Any]:
        """The service's methods, by the type of their request."""
        stub = RegressionServiceStub(self.channel)
        return {GetMessageClass(m.input_type): getattr(stub, m.name) for m in SERVICE.methods}

    @abstractmethod
    async def _invoke(self, method: Any, request: Any, timeout: float) -> Any: ...

    @abstractmethod
    async def wait(self, future: futures.Future[None], seconds: float) -> None: ...

    @abstractmethod
    async def sleep(self, seconds: float) -> None: ...


class BlockingTransport(Transport):
    """Its coroutines never suspend: they block the caller's thread."""

    async def _invoke(self, method: Any, request: Any, timeout: float) -> Any:
        answer = method(request, timeout, self.metadata)
        return list(answer) if isinstance(method, grpc.UnaryStreamMultiCallable) else answer

    async def wait(self, future: futures.Future[None], seconds: float) -> None:
        futures.wait([future], seconds)

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)


class AsyncioTransport(Transport):
    """It avoids `grpc.aio` and `asyncio.wait_for`, as both can swallow a task's cancellation."""

    async def _invoke(self, method: Any, request: Any, timeout: float) -> Any:
        has_many_answers = isinstance(method, grpc.UnaryStreamMultiCallable)
        call = (method if has_many_answers else method.future)(request, timeout, self.metadata)
        try:
            if has_many_answers:
                return await asyncio.to_thread(list, call)
            await self.wait(call, None)
            return call.result()
        finally:
            call.cancel()

    async def wait(self, future: futures.Future[None], seconds: float | None) -> None:
        loop = asyncio.get_running_loop()
        done = loop.create_future()

        def wake(_: object) -> None:
            with contextlib.suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(done.set_result, None)

        future.add_done_callback(wake)
        await asyncio.wait([done], timeout=seconds)

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)
