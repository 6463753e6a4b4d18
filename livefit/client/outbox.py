"""Sends rows in the background, and knows which of them the server has acknowledged."""

import dataclasses
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import Any, Protocol

import grpc

from livefit.core.rows import Rows
from livefit.errors import DeliveryError
from livefit.v1 import livefit_pb2 as pb
from livefit.wire import SERVICE, calls
from livefit.wire.rows import request_body, request_head

BATCH_BYTES = 2**20
_BUFFER_BYTES = 4 * BATCH_BYTES  # More in flight only made the server fault in more pages.
_LINGER_SECONDS = 0.01

_CODES = {code.value[0]: code for code in grpc.StatusCode}


class Source(Protocol):
    def hand_over(self) -> None:
        """Put any buffered points in the outbox."""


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

    gRPC's own thread draws batches from `_requests`, and a thread of ours reads the answers. A
    source's lock is always taken before the outbox's.
    """

    def __init__(self, channel: grpc.Channel, address: str) -> None:
        self._open_call: Any = channel.stream_stream(
            f"/{SERVICE.full_name}/StreamRows",
            response_deserializer=pb.StreamRowsResponse.FromString,
        )
        self._address = address
        self._changed = threading.Condition()
        self._sources: set[Source] = set()
        self._unsent: deque[_Batch] = deque()
        self._joinable: dict[str, _Batch] = {}
        self._unanswered: deque[_Batch] = deque()
        self._waiters: list[tuple[Callable[[], bool], Future[None]]] = []
        self._call: Any = None
        self._generation = 0
        self._due = 0.0
        self._size = 0
        self._numbered = 0
        self._lost_rows = 0
        self._cause: Exception | None = None
        self._gave_up = False
        self.settled = 0  # The number of the last batch that was answered or dropped.
        self.closed = False
        self.blocked = False  # Whether a writer must call `room` first.

    @property
    def idle(self) -> bool:
        return not (self._sources or self._size or self.blocked)

    def expect(self, source: Source) -> None:
        """Collect this source's points soon."""
        with self._changed:
            self._wake()
            self._sources.add(source)

    def collected(self, source: Source) -> None:
        with self._changed:
            self._sources.discard(source)

    def put(self, stream: str, rows: Rows) -> None:
        head = request_head(stream, rows.x.shape[1], rows.labels)
        kind = head, rows.weight is None, rows.at is None
        with self._changed:
            self._wake()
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
        return self._when(lambda: self._size < _BUFFER_BYTES)

    def flushed(self) -> Future[None]:
        """Done once every row so far is acknowledged or dropped."""
        self._collect()
        last = self._numbered
        return self._when(lambda: self.settled >= last)

    def raise_failure(self) -> None:
        """Report dropped rows, once."""
        with self._changed:
            rows, cause = self._lost_rows, self._cause
            self._lost_rows, self._cause = 0, None
            self._review()
        if cause:
            raise DeliveryError(rows, str(cause)) from cause

    def give_up(self) -> None:
        """Drop what the server has left unanswered."""
        with self._changed:
            if self._call is not None:
                self._gave_up = True
                self._call.cancel()

    def close(self) -> None:
        with self._changed:
            self.closed = self.blocked = True
        self.give_up()

    def _when(self, ready: Callable[[], bool]) -> Future[None]:
        future: Future[None] = Future()
        future.set_running_or_notify_cancel()
        with self._changed:
            self._require_open()
            self._waiters.append((ready, future))
            self._hurry()
            self._review()
        return future

    def _require_open(self) -> None:
        if self.closed:
            raise ValueError("the client is closed")

    def _review(self) -> None:
        self.blocked = self.closed or self._cause is not None or self._size >= _BUFFER_BYTES
        for waiter in [waiter for waiter in self._waiters if waiter[0]()]:
            self._waiters.remove(waiter)
            waiter[1].set_result(None)

    def _hurry(self) -> None:
        self._due = 0.0
        self._changed.notify_all()

    def _wake(self) -> None:
        """Make sure that there is a call, and that it will send what is about to be added."""
        if not (self._sources or self._unsent):
            self._due = time.monotonic() + _LINGER_SECONDS
            self._changed.notify_all()
        if self._call is None:
            self._require_open()
            # Rows that have not left yet can safely wait out a short break.
            self._call = self._open_call(self._requests(self._generation), wait_for_ready=True)
            threading.Thread(target=self._read, args=[self._call], daemon=True).start()

    def _collect(self) -> None:
        with self._changed:
            sources = list(self._sources)
        for source in sources:
            source.hand_over()

    def _requests(self, generation: int) -> Iterator[bytes]:
        while True:
            with self._changed:
                while generation == self._generation:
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
                    if generation != self._generation:
                        return
                    batch = self._unsent.popleft()
                    self._unanswered.append(batch)
                    if self._joinable.get(batch.stream) is batch:
                        del self._joinable[batch.stream]
                yield b"".join(batch.parts)

    def _read(self, call: Any) -> None:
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
                grpc.StatusCode.DEADLINE_EXCEEDED if self._gave_up else grpc.StatusCode.UNAVAILABLE
            )
        self._end_call(calls.error_of(code, details, self._address))

    def _end_call(self, cause: Exception) -> None:
        while True:
            self._collect()
            with self._changed:
                if self._sources:
                    continue
                for batches in (self._unanswered, self._unsent):
                    while batches:
                        self._settle(batches.popleft(), cause)
                self._joinable.clear()
                self._call, self._gave_up = None, False
                self._generation += 1
                self._changed.notify_all()
                return

    def _settle(self, batch: _Batch, cause: Exception | None) -> None:
        if cause:
            self._lost_rows += batch.rows
            self._cause = self._cause or cause
            self.blocked = True
        self._size -= batch.size
        self.settled = batch.number
        self._review()
