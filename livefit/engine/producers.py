"""What makes a write count once: how far each producer has got in each stream, and recent keys."""

import dataclasses
import hashlib
import secrets
import struct
import time
import zlib
from collections import OrderedDict
from collections.abc import Container, Sequence
from typing import Any, NamedTuple

import numpy as np

from livefit.core.inputs.rows import fingerprint
from livefit.engine.counter_records import CounterRecords
from livefit.engine.journal import Journal
from livefit.engine.limits import Limits
from livefit.engine.manifest import Changes
from livefit.engine.renewals import Renewals
from livefit.engine.row_ids import NO_IDS, Ids, RowIds
from livefit.engine.store import Kind, Record
from livefit.engine.writes import Action, RowsCodec, Write
from livefit.errors import GapError, UnknownProducerError
from livefit.names import check_name

MOST_KEYS = 200_000
_KEY_SECONDS = 86_400
# A source is one of these letters, and then the id, the name or a digest of the key.
_ISSUED, _NAMED, _KEY = "ink"
_PROGRESS = struct.Struct("<QId")
_TIME = struct.Struct("<d")


class Origin(NamedTuple):
    """Where a write comes from, so that it counts once. At most one of the first four is set."""

    producer: str | None = None  # An id that the engine issued.
    named: str | None = None  # A producer's name of the caller's choice.
    key: str | None = None  # An idempotency key.
    row_ids: Sequence[int] | Ids | None = None
    position: int = 0  # The producer's number for the first row.
    after_gap: bool = False  # The producer has given up on earlier numbers that are missing.

    def source(self, name: str, member: str | None) -> str:
        """Return the text that its progress is filed under, which is empty if it has none."""
        if self.producer is not None:
            return _ISSUED + self.producer
        if self.named is not None:
            suffix = "" if member is None else f"\n{member}"
            return _NAMED + check_name(self.named, "a producer") + suffix
        if self.key is not None:
            key = check_name(self.key, "an idempotency key")
            return _KEY + hashlib.blake2b(f"{key}\n{name}".encode(), digest_size=16).hexdigest()
        if self.position or self.after_gap:
            raise ValueError("origin needs a producer for its position")
        return ""


NO_ORIGIN = Origin()


class Progress(NamedTuple):
    """How far one source has got in one stream."""

    record: int = 0  # The id of the record that holds this, or 0 if the source has not written.
    position: int = 0  # With an idempotency key, what the write answered.
    checksum: int = 0  # It covers a named producer's rows so far, or the write that had the key.
    at: float = 0.0


_NO_PROGRESS = Progress()


@dataclasses.dataclass(slots=True)
class _Issued:
    record: int
    seen: float
    streams: dict[str, Progress] = dataclasses.field(default_factory=dict)


class Producers:
    """The committed progress of every source. `PendingProgress` holds what is not yet."""

    def __init__(self, journal: Journal, limits: Limits, expiry: float, codec: RowsCodec) -> None:
        self.journal, self.limits, self.expiry, self._codec = journal, limits, expiry, codec
        # An issued producer's progress outlives the stream, so that its duplicates stay so.
        self._issued: dict[str, _Issued] = {}
        self.named: dict[str, dict[str, Progress]] = {}  # By stream, and then by source.
        self._keys: OrderedDict[str, Progress] = OrderedDict()
        self.row_ids = RowIds(journal, codec)
        self.renewals = Renewals(journal)
        self.counters = CounterRecords(journal)
        self.count = 0

    def load(self, record: Record) -> None:
        """Take in a committed record, whether it is a new one or a recovered one."""
        if record.kind == Kind.ROW_IDS:
            self.row_ids.load(record)
        elif record.kind == Kind.RENEWAL:
            self.renewals.load(record)
            self.counters.forget(record.stream)
        elif record.kind == Kind.COUNTER:
            self.counters.load(record)
        elif record.kind == Kind.PRODUCER:
            source = record.data[_TIME.size :].decode()
            self._issued[source] = _Issued(record.id, *_TIME.unpack_from(record.data))
            self.count += 1
        else:
            progress = Progress(record.id, *_PROGRESS.unpack_from(record.data))
            self._set_progress(record.data[_PROGRESS.size :].decode(), record.stream, progress)

    def publish(self, stream: str, committed: Changes) -> None:
        """Make a transaction's progress known to later ones."""
        puts, drops = committed
        if drops:
            ended, named = set(drops), self.named.pop(stream)
            self.count -= len(ended)
            if kept := {source: p for source, p in named.items() if p.record not in ended}:
                self.named[stream] = kept
        for record in puts:
            self.load(record)

    async def issue(self) -> str:
        self.limits.check("max_producers", self.count + 1)
        producer = secrets.token_urlsafe(12)
        data = _TIME.pack(time.time()) + (_ISSUED + producer).encode()
        self.load(record := Record(self.journal.new_id(), Kind.PRODUCER, "", data))
        try:
            await self.journal.commit([record], [])
        except BaseException:
            self.release(producer)
            raise
        return producer

    def release(self, producer: str) -> None:
        if issued := self._issued.pop(_ISSUED + producer, None):
            self.count -= 1
            # The producer goes first: without its progress it would take duplicates for new rows.
            self.journal.discard([issued.record, *(p.record for p in issued.streams.values())])

    def progress(self, source: str, stream: str) -> Progress:
        if source[0] == _KEY:
            return self._keys.get(source, _NO_PROGRESS)
        if source[0] == _NAMED:
            return self.named.get(stream, {}).get(source, _NO_PROGRESS)
        if (issued := self._issued.get(source)) is None:
            raise UnknownProducerError(
                "the server does not know this producer: it may have expired"
            )
        issued.seen = time.time()
        return issued.streams.get(stream, _NO_PROGRESS)

    def was_committed(self, source: str, write: Write) -> bool:
        """Return whether this write was committed before under this idempotency key."""
        return source in self._keys and self.is_retry(self._keys[source], write)

    def is_retry(self, earlier: Progress, write: Write) -> bool:
        if not earlier.record or earlier.checksum == zlib.crc32(write.payload, write.action):
            return bool(earlier.record)
        # A store may hold the checksum of the same rows in their canonical encoding.
        canonical = (
            self._codec.canonical(bytes(write.payload)) if write.action == Action.ADD else b""
        )
        if earlier.checksum != zlib.crc32(canonical, write.action):
            raise ValueError("this idempotency key was already used for another write")
        return True

    def expire(self, streams: Container[str]) -> None:
        now = time.time()
        while self._keys and next(iter(self._keys.values())).at < now - _KEY_SECONDS:
            self.journal.discard([self._keys.popitem(last=False)[1].record])
        for source, issued in list(self._issued.items()):
            if issued.seen < now - self.expiry:
                self.release(source[1:])
                continue
            for stream, progress in list(issued.streams.items()):
                if progress.at < now - self.expiry and stream not in streams:
                    self.journal.discard([issued.streams.pop(stream).record])

    def _set_progress(self, source: str, stream: str, progress: Progress) -> None:
        if source[0] == _KEY:
            self._keys[source] = progress
            if len(self._keys) > MOST_KEYS:
                self.journal.discard([self._keys.popitem(last=False)[1].record])
        elif source[0] == _NAMED:
            self.count += source not in self.named.setdefault(stream, {})
            self.named[stream][source] = progress
        elif issued := self._issued.get(source):
            issued.streams[stream], issued.seen = progress, max(issued.seen, progress.at)
        else:
            self.journal.discard([progress.record])


class PendingProgress:
    """The progress that sources make in one transaction on one stream."""

    def __init__(self, producers: Producers, stream: str) -> None:
        self._producers, self._stream = producers, stream
        self._advanced: dict[str, Progress] = {}
        self._ids = NO_IDS

    def deduplicate(
        self, name: str, source: str, origin: Origin, write: Write
    ) -> tuple[Write, Ids]:
        """Remove or pass over the rows that were counted before. Also return any new row ids."""
        if origin.row_ids is not None:
            return self._producers.row_ids.deduplicate(name, origin.row_ids, write, self._ids)
        duplicates = self._count_duplicates(source, origin, write) if source else 0
        return write._replace(duplicates=duplicates) if duplicates else write, NO_IDS

    def advance(
        self, source: str, origin: Origin, write: Write, ids: Ids, answer: Any = None
    ) -> None:
        if len(ids):
            self._ids = np.append(self._ids, ids)
        if source:
            before, checksum, count = self._progress(source), 0, write.length
            if source[0] == _KEY:
                checksum = zlib.crc32(write.payload, write.action)
            elif source[0] == _NAMED and write.rows:
                checksum = fingerprint(write.rows.cut(write.duplicates, count), before.checksum)
            record, end = before.record or self._producers.journal.new_id(), origin.position + count
            end = answer if write.action == Action.FORGET else end
            self._advanced[source] = Progress(record, end, checksum, time.time())

    def earlier_answer(self, source: str, write: Write) -> int | None:
        return self._progress(source).position if write.action == Action.FORGET else None

    def records(self) -> list[Record]:
        """What to commit after writes that only add rows, and have no row ids."""
        return [_record(self._stream, source, p) for source, p in self._advanced.items()]

    def changes(self, last: Write) -> Changes:
        """Return what to commit. Named producers end with a deletion, and follow a renaming."""
        named, ended = self._producers.named.get(self._stream, {}), {}
        if last.action in (Action.DELETE, Action.RENAME):
            ended = {source: p for source, p in named.items() if _writes_to(source, last.key)}
        puts = [
            _record(self._stream, source, p)
            for source, p in self._advanced.items()
            if not (last.action == Action.DELETE and _writes_to(source, last.key))
        ]
        for source, progress in ended.items() if last.action == Action.RENAME else ():
            stream, progress = (
                last.argument,
                progress._replace(record=self._producers.journal.new_id()),
            )
            if last.key is not None:
                stream, _, key = stream.partition("/")
                source = source.removesuffix(last.key) + key
            puts.append(_record(stream, source, progress))
        if len(self._ids):
            puts.append(self._producers.row_ids.record(self._stream, self._ids))
        return puts, [progress.record for progress in ended.values()]

    def _count_duplicates(self, source: str, origin: Origin, write: Write) -> int:
        progress, count = self._progress(source), write.length
        if source[0] == _KEY:
            return count * self._producers.is_retry(progress, write)
        if origin.position > progress.position and not origin.after_gap:
            raise GapError(
                f"this write is for position {origin.position:,}, but its producer stands at "
                f"{progress.position:,}: an earlier write was refused, or a backup was restored"
            )
        if origin.position + count >= 2**63:
            raise ValueError("position must be below 2^63")
        if source[0] == _NAMED and not progress.record:
            more = 1 + sum(each[0] == _NAMED for each in self._advanced)
            self._producers.limits.check("max_producers", self._producers.count + more)
        return min(max(progress.position - origin.position, 0), count)

    def _progress(self, source: str) -> Progress:
        return self._advanced.get(source) or self._producers.progress(source, self._stream)


def _record(stream: str, source: str, progress: Progress) -> Record:
    data = _PROGRESS.pack(*progress[1:]) + source.encode()
    return Record(progress.record, Kind.PROGRESS, stream, data)


def is_of_producer(progress: Record) -> bool:
    """Or else it is of an idempotency key."""
    return progress.data[_PROGRESS.size] != ord(_KEY)


def _writes_to(source: str, member: str | None) -> bool:
    """Return whether it is a named producer of this member, or with None any named producer."""
    return source[0] == _NAMED and (member is None or source.partition("\n")[1:] == ("\n", member))
