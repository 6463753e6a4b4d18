"""The queue of rows that the server has not acknowledged, each with its number."""

import dataclasses
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import Any

from livefit.core.inputs.rows import Rows
from livefit.errors import DeliveryError, UnknownProducerError
from livefit.v1 import livefit_pb2 as pb
from livefit.wire.rows import BATCH_BYTES, request_body

_BUFFER_BYTES = 32 * 2**20  # A durable server commits what is in flight together.
_LINGER_SECONDS = 0.01


@dataclasses.dataclass(eq=False)
class RowSequence:
    """One producer's rows for one stream or fleet. A row's number never changes."""

    stream: str
    named: str | None  # None for the client's own producer.
    position: int  # The number of the next row.
    after_gap: bool  # The server may lack numbers before that, and is to go on without them.
    needs_position: bool  # A named producer must call `position` before it adds rows.
    queued: int = 0  # How many of its rows are in the outbox.
    open_batch: _Batch | None = None  # It is unsent, so more rows may join it.


@dataclasses.dataclass(eq=False)
class _Batch:
    """Consecutive rows of one sequence, which travel as one request."""

    number: int
    sequence: RowSequence
    kind: tuple[bytes, bool, bool]  # Rows can join it if their head and columns are the same.
    position: int
    after_gap: bool
    parts: list[bytes] = dataclasses.field(default_factory=list)
    rows: int = 0
    size: int = 0
    in_doubt: bool = False  # It went unanswered, so it may have counted.

    def request(self, producer: str) -> bytes:
        named = self.sequence.named
        source: Any = {"named": named} if named else {"producer": producer}
        origin = pb.Origin(position=self.position, after_gap=self.after_gap, **source)
        return b"".join([pb.StreamRowsRequest(origin=origin).SerializeToString(), *self.parts])


class Outbox:
    """Writers put rows in, and a sender takes them out. A writer's lock comes before its own."""

    def __init__(self, start_sending: Callable[[], None]) -> None:
        self._start_sending = start_sending
        self._changed = threading.Condition()
        self._sequences = weakref.WeakValueDictionary[tuple[str, str | None], RowSequence]()
        self._expected: set[int] = set()  # The ids of the writers that have rows to come.
        self._unsent: deque[_Batch] = deque()
        self._unanswered: deque[_Batch] = deque()
        self._waiters: dict[Future[None], Callable[[], bool]] = {}
        self._due = 0.0  # When to send what has gathered.
        self._size = 0
        self._batches = 0
        self._rows = 0
        self._sending = False
        self.answered_at = 0.0  # When the server last answered.
        self.last_error: Exception | None = None  # Why sending has failed since then.
        self.failures: dict[str, DeliveryError] = {}  # Dropped rows by stream, until raised.
        self.full = False
        self.closed = False

    @property
    def idle(self) -> bool:
        return not (self._expected or self._size)

    def sequence(self, stream: str, named: str | None) -> RowSequence:
        """Find or start one. A new one begins past every number that an earlier one has used."""
        with self._changed:
            fresh = RowSequence(stream, named, self._rows, not named, bool(named))
            return self._sequences.setdefault((stream, named), fresh)

    def expect(self, writer_id: int) -> None:
        """Schedule a send for rows that a writer is buffering. It must call this before `put`."""
        with self._changed:
            self.require_open()
            if not (self._expected or self._unsent):
                self._due = time.monotonic() + _LINGER_SECONDS
                self._changed.notify()
            self._expected.add(writer_id)
            if not self._sending:
                self._sending = True
                self._start_sending()

    def stop_expecting(self, writer_id: int) -> None:
        with self._changed:
            self._expected.discard(writer_id)

    def put(self, sequence: RowSequence, head: bytes, rows: Rows) -> None:
        kind, n = (head, rows.weight is None, rows.at is None), len(rows.y)
        body = request_body(rows)
        with self._changed:
            if sequence.needs_position:
                self._report(sequence, n, ValueError("rows before them were refused"))
                return
            batch = sequence.open_batch
            if batch is None or batch.kind != kind or batch.size + len(body) > BATCH_BYTES:
                self._batches += 1
                batch = _Batch(self._batches, sequence, kind, sequence.position, sequence.after_gap)
                batch.parts, batch.size = [head], len(head)
                self._size += len(head)
                sequence.open_batch, sequence.after_gap = batch, False
                self._unsent.append(batch)
            batch.parts.append(body)
            batch.rows += n
            batch.size += len(body)
            sequence.position += n
            sequence.queued += n
            self._rows += n
            self._size += len(body)
            if batch.size >= BATCH_BYTES // 2:
                self._send_now()
            self._notify_waiters()

    def queued(self, stream: str | None) -> int:
        """Count the rows of this stream, or of all, that are still to be acknowledged."""
        with self._changed:
            return sum(s.queued for s in self._sequences.values() if stream in (None, s.stream))

    def room(self) -> Future[None]:
        return self._future_of(lambda: not self.full)

    def flushed(self, stream: str | None) -> Future[None]:
        """The future is done once every row so far is acknowledged or dropped.

        While sending fails, it waits only if this stream has rows queued.
        """
        last = self._batches

        def ready() -> bool:
            waiting = self._unanswered or self._unsent
            stuck = self.last_error is not None and not self.queued(stream)
            return not waiting or waiting[0].number > last or stuck

        return self._future_of(ready)

    def stop_waiting(self, future: Future[None]) -> None:
        with self._changed:
            self._waiters.pop(future, None)

    def take_failure(self, stream: str | None) -> DeliveryError | None:
        """Return and clear the error for the dropped rows of this stream, or of all."""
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
        """Refuse new rows. Those that writers have buffered can still be flushed."""
        with self._changed:
            self.closed = True

    # The rest is for the sender.

    def wait_until_due(self, ended: threading.Event) -> bool:
        """Wait until it is time to send. Return False if the call has ended."""
        with self._changed:
            while not ended.is_set():
                pause = self._due - time.monotonic() if self._expected or self._unsent else None
                if pause is not None and pause <= 0:
                    self._due = time.monotonic() + _LINGER_SECONDS
                    return True
                self._changed.wait(pause)
            return False

    def take_requests(self, producer: str, ended: threading.Event) -> Iterator[bytes]:
        """Yield each unsent batch as a request. It then counts as unanswered."""
        for _ in range(len(self._unsent)):
            with self._changed:
                if ended.is_set() or not self._unsent:
                    return
                batch = self._unsent.popleft()
                self._unanswered.append(batch)
                if batch.sequence.open_batch is batch:
                    batch.sequence.open_batch = None
            yield batch.request(producer)

    def acknowledge(self) -> None:
        with self._changed:
            if self._unanswered:  # Else the client has given up.
                self._remove(self._unanswered.popleft())
            self.answered_at, self.last_error = time.monotonic(), None
            self._notify_waiters()

    def requeue(self, ended: threading.Event, cause: Exception, refused: bool) -> None:
        """End a call, and queue its unanswered batches again. `refused` drops the first of them."""
        expired = isinstance(cause, UnknownProducerError)
        with self._changed:
            ended.set()
            first = self._unanswered[0] if self._unanswered else None
            while self._unanswered:
                self._unsent.appendleft(self._unanswered.pop())
                self._unsent[0].in_doubt |= not expired
            if expired:  # Under another producer, a batch that had counted would count again.
                own = [each for each in self._sequences.values() if not each.named]
                self._drop(lambda b: b.in_doubt and not b.sequence.named, cause, own)
            elif refused and first:
                hit = first.sequence  # A job's later rows must not take the numbers of these.
                self._drop(lambda b: b.sequence is hit if hit.named else b is first, cause, [hit])
            if expired or refused:
                self.answered_at = time.monotonic()
            self.last_error = None if expired or refused else cause
            self._send_now()
            self._changed.notify_all()
            self._notify_waiters()

    def abandon(self, cause: Exception) -> None:
        """Drop every row."""
        with self._changed:
            self._unsent.extend(self._unanswered)
            self._unanswered.clear()
            self._drop(lambda _: True, cause, list({batch.sequence for batch in self._unsent}))
            self._notify_waiters()

    def stop_if_idle(self) -> bool:
        """Tell whether the sending thread may end. The next row then starts another."""
        with self._changed:
            self._sending = not self.idle
            if self.idle:
                self.last_error = None
            return self.idle

    def _drop(
        self, chosen: Callable[[_Batch], bool], cause: Exception, gaps: list[RowSequence]
    ) -> None:
        """Drop the chosen unsent batches, and let the sequences in `gaps` go on without them."""
        kept, broken = deque[_Batch](), set(gaps)
        for batch in self._unsent:
            if chosen(batch):
                self._remove(batch)
                self._report(batch.sequence, batch.rows, cause)
            else:
                batch.after_gap |= batch.sequence in broken
                broken.discard(batch.sequence)
                kept.append(batch)
        for sequence in broken:
            sequence.after_gap, sequence.needs_position = not sequence.named, bool(sequence.named)
            sequence.open_batch = None
        self._unsent = kept

    def _remove(self, batch: _Batch) -> None:
        batch.sequence.queued -= batch.rows
        self._size -= batch.size

    def _report(self, sequence: RowSequence, rows: int, cause: Exception) -> None:
        failure = self.failures.setdefault(sequence.stream, DeliveryError(0, str(cause)))
        failure.rows += rows
        failure.__cause__ = failure.__cause__ or cause

    def _future_of(self, ready: Callable[[], bool]) -> Future[None]:
        future: Future[None] = Future()
        future.set_running_or_notify_cancel()
        with self._changed:
            self._waiters[future] = ready
            self._send_now()
            self._notify_waiters()
        return future

    def _notify_waiters(self) -> None:
        self.full = self._size >= _BUFFER_BYTES
        for future in [future for future, ready in self._waiters.items() if ready()]:
            del self._waiters[future]
            future.set_result(None)

    def _send_now(self) -> None:
        self._due = 0.0
        self._changed.notify()
