"""Sends rows in the background, and knows which of them the server has acknowledged."""

import dataclasses
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import Any, Protocol

import grpc

from livefit.core.inputs.rows import Rows
from livefit.errors import DeliveryError
from livefit.v1 import livefit_pb2 as pb
from livefit.wire import SERVICE, calls
from livefit.wire.rows import BATCH_BYTES, request_body

_BUFFER_BYTES = 4 * BATCH_BYTES  # More in flight only made the server fault in more pages.
_LINGER_SECONDS = 0.01

_CODES = {code.value[0]: code for code in grpc.StatusCode}


class Source(Protocol):
    def hand_over(self) -> None:
        """Put any buffered points in the outbox, and tell it that they are collected."""


@dataclasses.dataclass
class _Batch:
    number: int
    kind: tuple[bytes, bool, bool]  # Rows can join it if their head and columns are the same.
    stream: str
    parts: list[bytes] = dataclasses.field(default_factory=list)
    rows: int = 0
    size: int = 0


class Outbox:
    """One StreamRows call carries the batches of every stream of a client, in order.

    gRPC's own thread draws batches from `_requests`, one of ours reads the answers, and another
    ends the call if they stop coming. A source's lock is always taken before the outbox's.
    """

    def __init__(self, channel: grpc.Channel, address: str, timeout: float) -> None:
        self._open_call: Any = channel.stream_stream(
            f"/{SERVICE.full_name}/StreamRows",
            response_deserializer=pb.StreamRowsResponse.FromString,
        )
        self._address, self._timeout = address, timeout
        self._changed = threading.Condition()
        self._sources: set[Source] = set()
        self._unsent: deque[_Batch] = deque()
        self._joinable: dict[str, _Batch] = {}
        self._unanswered: deque[_Batch] = deque()
        self._waiters: list[tuple[Callable[[], bool], Future[None]]] = []
        self._call_over: threading.Event | None = None  # None while there is no call.
        self._due = 0.0  # When to send what has gathered.
        self._heard = 0.0  # Since when the server has owed an answer.
        self._size = 0
        self._numbered = 0
        self._settled = 0  # The number of the last batch that was answered or dropped.
        self.failures: dict[str, DeliveryError] = {}  # By stream, until they are raised.
        self.full = False
        self.closed = False

    @property
    def idle(self) -> bool:
        return not (self._sources or self._size)

    def expect(self, source: Source) -> None:
        """Collect this source's rows soon. Only an expected source may `put`."""
        with self._changed:
            self.require_open()
            now = time.monotonic()
            if self.idle:
                self._heard = now
            if not (self._sources or self._unsent):
                self._due = now + _LINGER_SECONDS
                self._changed.notify()
            if self._call_over is None:
                self._start_call()
            self._sources.add(source)

    def collected(self, source: Source) -> None:
        with self._changed:
            self._sources.discard(source)

    def put(self, stream: str, head: bytes, rows: Rows) -> None:
        kind = head, rows.weight is None, rows.at is None
        with self._changed:
            batch = self._joinable.get(stream)
            if batch is None or batch.kind != kind or batch.size >= BATCH_BYTES // 2:
                self._numbered += 1
                batch = self._joinable[stream] = _Batch(self._numbered, kind, stream)
                self._unsent.append(batch)
            part = request_body(rows, b"" if batch.parts else head)
            batch.parts.append(part)
            batch.rows += len(rows.y)
            batch.size += len(part)
            self._size += len(part)
            if batch.size >= BATCH_BYTES // 2:
                self._hurry()
            self._review()

    def room(self) -> Future[None]:
        return self._when(lambda: not self.full)

    def flushed(self) -> Future[None]:
        """Done once every row so far is acknowledged or dropped."""
        self._collect()
        last = self._numbered
        return self._when(lambda: self._settled >= last)

    def raise_failures(self, stream: str | None) -> None:
        """Report the dropped rows of this stream, or of all, once."""
        with self._changed:
            names = [name for name in self.failures if stream in (None, name)]
            failures = [self.failures.pop(name) for name in names]
        if failures:
            rows, first = sum(failure.rows for failure in failures), failures[0]
            raise DeliveryError(rows, first.reason) from first.__cause__

    def require_open(self) -> None:
        if self.closed:
            raise ValueError("the client is closed")

    def close(self) -> None:
        """Expect no more sources. What they hold already can still be flushed."""
        with self._changed:
            self.closed = True

    def _when(self, ready: Callable[[], bool]) -> Future[None]:
        future: Future[None] = Future()
        future.set_running_or_notify_cancel()
        with self._changed:
            self._waiters.append((ready, future))
            self._hurry()
            self._review()
        return future

    def _review(self) -> None:
        self.full = self._size >= _BUFFER_BYTES
        for waiter in [waiter for waiter in self._waiters if waiter[0]()]:
            self._waiters.remove(waiter)
            waiter[1].set_result(None)

    def _hurry(self) -> None:
        self._due = 0.0
        self._changed.notify()

    def _collect(self) -> None:
        with self._changed:
            sources = list(self._sources)
        for source in sources:
            source.hand_over()

    def _start_call(self) -> None:
        over = threading.Event()
        # Rows that have not left yet can safely wait out a short break.
        call = self._open_call(self._requests(over), wait_for_ready=True)
        self._call_over = over
        for job in (self._read, self._time_out):
            threading.Thread(target=job, args=[call, over], daemon=True).start()

    def _requests(self, over: threading.Event) -> Iterator[bytes]:
        while True:
            with self._changed:
                while not over.is_set():
                    pause = self._due - time.monotonic() if self._sources or self._unsent else None
                    if pause is not None and pause <= 0:
                        break
                    self._changed.wait(pause)
                else:
                    return
                self._due = time.monotonic() + _LINGER_SECONDS
            self._collect()
            for _ in range(len(self._unsent)):
                with self._changed:
                    if over.is_set():
                        return
                    batch = self._unsent.popleft()
                    self._unanswered.append(batch)
                    if self._joinable.get(batch.stream) is batch:
                        del self._joinable[batch.stream]
                yield b"".join(batch.parts)

    def _time_out(self, call: Any, over: threading.Event) -> None:
        while not over.wait(self._timeout / 4):
            with self._changed:
                if not self.idle and time.monotonic() - self._heard > self._timeout:
                    call.cancel()

    def _read(self, call: Any, over: threading.Event) -> None:
        code, details = grpc.StatusCode.UNAVAILABLE, None
        try:
            for response in call:
                cause = None
                if response.HasField("refusal"):
                    refusal = response.refusal
                    cause = calls.error_of(_CODES[refusal.code], refusal.message, self._address)
                with self._changed:
                    self._settle(self._unanswered.popleft(), cause)
        except grpc.RpcError:
            code, details = call.code(), call.details()
        if code == grpc.StatusCode.CANCELLED:
            code = (
                grpc.StatusCode.DEADLINE_EXCEEDED
                if call.cancelled()
                else grpc.StatusCode.UNAVAILABLE
            )
        self._end_call(over, calls.error_of(code, details, self._address))

    def _end_call(self, over: threading.Event, cause: Exception) -> None:
        while not over.is_set():
            self._collect()
            with self._changed:
                if not self._sources:
                    for batches in (self._unanswered, self._unsent):
                        while batches:
                            self._settle(batches.popleft(), cause)
                    self._joinable.clear()
                    self._call_over = None
                    over.set()
                    self._changed.notify_all()

    def _settle(self, batch: _Batch, cause: Exception | None) -> None:
        if cause:
            failure = self.failures.setdefault(batch.stream, DeliveryError(0, str(cause)))
            failure.rows += batch.rows
            failure.__cause__ = failure.__cause__ or cause
        self._size -= batch.size
        self._settled, self._heard = batch.number, time.monotonic()
        self._review()
