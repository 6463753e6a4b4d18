"""The rows that the server has not acknowledged, each with its number. A `Sender` empties it."""

import dataclasses
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import Any, Protocol

from livefit.core.inputs.rows import Rows
from livefit.errors import DeliveryError, UnknownProducerError
from livefit.v1 import livefit_pb2 as pb
from livefit.wire.rows import BATCH_BYTES, request_body

_BUFFER_BYTES = 32 * BATCH_BYTES  # A durable server commits what is in flight together.
_LINGER_SECONDS = 0.01


class Source(Protocol):
    def hand_over(self) -> None:
        """Put any buffered points in the outbox, and tell it that they are collected."""


@dataclasses.dataclass(eq=False)
class Lane:
    """One producer's rows for one stream or fleet. A row's number never changes."""

    stream: str
    named: str | None  # None for the client's own producer.
    position: int  # Of the next row.
    after_gap: bool  # The server may lack numbers before that, and is to go on without them.
    lost: bool  # A named producer has to ask where it stands.
    queued: int = 0
    joinable: "_Batch | None" = None


@dataclasses.dataclass(eq=False)
class _Batch:
    number: int
    lane: Lane
    kind: tuple[bytes, bool, bool]  # Rows can join it if their head and columns are the same.
    position: int
    after_gap: bool
    parts: list[bytes] = dataclasses.field(default_factory=list)
    rows: int = 0
    size: int = 0
    in_doubt: bool = False  # It went unanswered, so it may have counted.

    def request(self, producer: str) -> bytes:
        source: Any = {"named": self.lane.named} if self.lane.named else {"producer": producer}
        origin = pb.Origin(position=self.position, after_gap=self.after_gap, **source)
        return b"".join([pb.StreamRowsRequest(origin=origin).SerializeToString(), *self.parts])


class Outbox:
    """A source's lock is always taken before the outbox's."""

    def __init__(self, wake: Callable[[], None]) -> None:
        self._wake = wake
        self._changed = threading.Condition()
        self._lanes = weakref.WeakValueDictionary[tuple[str, str | None], Lane]()
        self._sources: set[Source] = set()
        self._unsent: deque[_Batch] = deque()
        self._unanswered: deque[_Batch] = deque()
        self._waiters: dict[Future[None], Callable[[], bool]] = {}
        self._due = 0.0  # When to send what has gathered.
        self._size = 0
        self._batches = 0
        self._rows = 0
        self._sending = False
        self.heard = 0.0  # When the server last answered.
        self.trouble: Exception | None = None  # Why it has not since.
        self.failures: dict[str, DeliveryError] = {}  # Dropped rows by stream, until raised.
        self.full = False
        self.closed = False

    @property
    def idle(self) -> bool:
        return not (self._sources or self._size)

    def lane(self, stream: str, named: str | None) -> Lane:
        """A new one starts beyond every number that an earlier one of this stream can have used."""
        with self._changed:
            fresh = Lane(stream, named, self._rows, not named, bool(named))
            return self._lanes.setdefault((stream, named), fresh)

    def expect(self, source: Source) -> None:
        """Collect this source's rows soon. Only an expected source may `put`."""
        with self._changed:
            self.require_open()
            if not (self._sources or self._unsent):
                self._due = time.monotonic() + _LINGER_SECONDS
                self._changed.notify()
            self._sources.add(source)
            if not self._sending:
                self._sending = True
                self._wake()

    def collected(self, source: Source) -> None:
        with self._changed:
            self._sources.discard(source)

    def put(self, lane: Lane, head: bytes, rows: Rows) -> None:
        kind, n = (head, rows.weight is None, rows.at is None), len(rows.y)
        body = request_body(rows)
        with self._changed:
            if lane.lost:
                return self._report(lane, n, ValueError("rows before them were refused"))
            batch = lane.joinable
            if batch is None or batch.kind != kind or batch.size + len(body) > BATCH_BYTES:
                self._batches += 1
                batch = _Batch(self._batches, lane, kind, lane.position, lane.after_gap)
                batch.parts, batch.size = [head], len(head)
                self._size += len(head)
                lane.joinable, lane.after_gap = batch, False
                self._unsent.append(batch)
            batch.parts.append(body)
            batch.rows += n
            batch.size += len(body)
            lane.position += n
            lane.queued += n
            self._rows += n
            self._size += len(body)
            if batch.size >= BATCH_BYTES // 2:
                self._hurry()
            return self._review()

    def queued(self, stream: str | None) -> int:
        """The rows of this stream, or of all, that are still to be acknowledged."""
        self._collect()
        with self._changed:
            return self._queued(stream)

    def room(self) -> Future[None]:
        return self._when(lambda: not self.full)

    def flushed(self, stream: str | None) -> Future[None]:
        """Done once every row so far is acknowledged or dropped.

        Rows that are stuck do not hold up a call on another stream.
        """
        self._collect()
        last = self._batches

        def ready() -> bool:
            waiting = self._unanswered or self._unsent
            stuck = self.trouble is not None and not self._queued(stream)
            return not waiting or waiting[0].number > last or stuck

        return self._when(ready)

    def stop_waiting(self, future: Future[None]) -> None:
        with self._changed:
            self._waiters.pop(future, None)

    def take_failure(self, stream: str | None) -> DeliveryError | None:
        """The dropped rows of this stream, or of all, once."""
        with self._changed:
            names = [name for name in self.failures if stream in (None, name)]
            failures = [self.failures.pop(name) for name in names]
        if not failures:
            return None
        failures[0].rows = sum(failure.rows for failure in failures)
        return failures[0]

    def require_open(self) -> None:
        if self.closed:
            raise ValueError("the client is closed")

    def close(self) -> None:
        """Expect no more sources. What they hold already can still be flushed."""
        with self._changed:
            self.closed = True

    # The rest is for the sender.

    def requests(self, producer: str, over: threading.Event) -> Iterator[bytes]:
        """The messages of one call, until `interrupt` ends it."""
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
                    if over.is_set() or not self._unsent:
                        break
                    batch = self._unsent.popleft()
                    self._unanswered.append(batch)
                    if batch.lane.joinable is batch:
                        batch.lane.joinable = None
                yield batch.request(producer)

    def acknowledge(self) -> None:
        with self._changed:
            if self._unanswered:  # Else the client has given up.
                self._remove(self._unanswered.popleft())
            self.heard, self.trouble = time.monotonic(), None
            self._review()

    def interrupt(self, over: threading.Event, cause: Exception, refused: bool) -> None:
        """End a call, and queue its unanswered batches again. `refused` drops the first of them."""
        expired = isinstance(cause, UnknownProducerError)
        with self._changed:
            over.set()
            first = self._unanswered[0] if self._unanswered else None
            while self._unanswered:
                self._unsent.appendleft(self._unanswered.pop())
                self._unsent[0].in_doubt |= not expired
            if expired:  # Under another producer, a batch that had counted would count again.
                lanes = [lane for lane in self._lanes.values() if not lane.named]
                self._drop(lambda batch: batch.in_doubt and not batch.lane.named, cause, lanes)
            elif refused and first:
                lane = first.lane  # A job's later rows must not take the numbers of these.
                self._drop(
                    lambda b: b is first or bool(lane.named and b.lane is lane), cause, [lane]
                )
            if expired or refused:
                self.heard = time.monotonic()
            self.trouble = None if expired or refused else cause
            self._hurry()
            self._changed.notify_all()
            self._review()

    def abandon(self, cause: Exception) -> None:
        """Drop every row."""
        self._collect()
        with self._changed:
            self._unsent.extend(self._unanswered)
            self._unanswered.clear()
            self._drop(lambda _: True, cause, list({batch.lane for batch in self._unsent}))
            self._review()

    def rest(self) -> bool:
        """Whether the sender may end. The next row then wakes another."""
        with self._changed:
            self._sending = not self.idle
            if self.idle:
                self.trouble = None
            return self.idle

    def _drop(self, chosen: Callable[[_Batch], bool], cause: Exception, lanes: list[Lane]) -> None:
        """Drop unsent batches, and let these lanes go on after a gap."""
        kept, broken = deque[_Batch](), set(lanes)
        for batch in self._unsent:
            if chosen(batch):
                self._remove(batch)
                self._report(batch.lane, batch.rows, cause)
            else:
                batch.after_gap |= batch.lane in broken
                broken.discard(batch.lane)
                kept.append(batch)
        for lane in broken:
            lane.after_gap, lane.lost, lane.joinable = not lane.named, bool(lane.named), None
        self._unsent = kept

    def _remove(self, batch: _Batch) -> None:
        batch.lane.queued -= batch.rows
        self._size -= batch.size

    def _report(self, lane: Lane, rows: int, cause: Exception) -> None:
        failure = self.failures.setdefault(lane.stream, DeliveryError(0, str(cause)))
        failure.rows += rows
        failure.__cause__ = failure.__cause__ or cause

    def _queued(self, stream: str | None) -> int:
        return sum(lane.queued for lane in self._lanes.values() if stream in (None, lane.stream))

    def _when(self, ready: Callable[[], bool]) -> Future[None]:
        future: Future[None] = Future()
        future.set_running_or_notify_cancel()
        with self._changed:
            self._waiters[future] = ready
            self._hurry()
            self._review()
        return future

    def _review(self) -> None:
        self.full = self._size >= _BUFFER_BYTES
        for future in [future for future, ready in self._waiters.items() if ready()]:
            del self._waiters[future]
            future.set_result(None)

    def _hurry(self) -> None:
        self._due = 0.0
        self._changed.notify()

    def _collect(self) -> None:
        with self._changed:
            sources = list(self._sources)
        for source in sources:
            source.hand_over()
