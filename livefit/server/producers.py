"""What makes a write count once: how far each producer has got in each stream, and recent keys."""

import dataclasses
import hashlib
import secrets
import struct
import time
import zlib
from collections import OrderedDict
from collections.abc import Container
from typing import NamedTuple

from livefit.core.inputs.rows import fingerprint
from livefit.errors import GapError, UnknownProducerError
from livefit.server.journal import Journal
from livefit.server.limits import Limits
from livefit.server.row_ids import RowIds
from livefit.server.store import Kind, Record
from livefit.server.writes import Write
from livefit.v1 import livefit_pb2 as pb
from livefit.wire.calls import check_name

MOST_KEYS = 200_000
_KEY_SECONDS = 86_400
# A mark is filed under one of these letters, and then the id, the name or a digest of the key.
_ISSUED, _NAMED, _KEY = "ink"
_MARK = struct.Struct("<QId")
_TIME = struct.Struct("<d")


class Mark(NamedTuple):
    record: int = 0
    position: int = 0
    checksum: int = 0  # Of a named producer's rows so far, or of the write that had a key.
    at: float = 0.0


@dataclasses.dataclass(slots=True)
class _Issued:
    record: int
    seen: float
    marks: dict[str, Mark] = dataclasses.field(default_factory=dict)  # By stream.


def source_of(origin: pb.Origin, name: str, member: str | None) -> str:
    """What a write's mark is filed under. Empty if it has none."""
    match origin.WhichOneof("source"):
        case "producer":
            return _ISSUED + origin.producer
        case "named":
            return _NAMED + check_name(origin.named, "a producer") + _of_member(member)
        case "key":
            key = check_name(origin.key, "an idempotency key")
            return _KEY + hashlib.blake2b(f"{key}\n{name}".encode(), digest_size=16).hexdigest()
    if origin.position or origin.after_gap:
        raise ValueError("origin needs a producer for its position")
    return ""


def _of_member(key: str | None) -> str:
    return "" if key is None else f"\n{key}"


def _ends_with(source: str, deletion: Write | None) -> bool:
    """Whether this is a named producer of what the write deletes."""
    if deletion is None or source[0] != _NAMED:
        return False
    return deletion.key is None or source.partition("\n")[1:] == ("\n", deletion.key)


class Producers:
    """All of it is committed. A `Tally` holds what is not yet."""

    def __init__(self, journal: Journal, limits: Limits, expiry: float) -> None:
        self._journal, self._limits, self.expiry = journal, limits, expiry
        # The marks of an issued producer outlive their stream, so that its duplicates stay so.
        self._issued: dict[str, _Issued] = {}
        self._named: dict[str, dict[str, Mark]] = {}  # By stream.
        self._keys: OrderedDict[str, Mark] = OrderedDict()
        self.row_ids = RowIds(journal)
        self.count = 0

    def restore(self, record: Record) -> None:
        if record.kind == Kind.ROW_IDS:
            self.row_ids.publish(record)
        elif record.kind == Kind.PRODUCER:
            source = record.data[_TIME.size :].decode()
            self._issued[source] = _Issued(record.id, *_TIME.unpack_from(record.data))
            self.count += 1
        else:
            mark = Mark(record.id, *_MARK.unpack_from(record.data))
            self.publish(record.data[_MARK.size :].decode(), record.stream, mark)

    async def issue(self) -> str:
        self.require_room()
        producer, issued = secrets.token_urlsafe(12), _Issued(self._journal.new_id(), time.time())
        data = _TIME.pack(issued.seen) + (_ISSUED + producer).encode()
        self._issued[_ISSUED + producer] = issued
        self.count += 1
        try:
            await self._journal.commit([Record(issued.record, Kind.PRODUCER, "", data)], [])
        except BaseException:
            self.release(producer)
            raise
        return producer

    def release(self, producer: str) -> None:
        if issued := self._issued.pop(_ISSUED + producer, None):
            self.count -= 1
            # The producer goes first: without its marks it would take duplicates for new rows.
            self._journal.discard([issued.record, *(m.record for m in issued.marks.values())])

    def require_room(self, more: int = 1) -> None:
        self._limits.check("max_producers", self.count + more)

    def mark(self, source: str, stream: str) -> Mark:
        if source[0] == _KEY:
            return self._keys.get(source, _NO_MARK)
        if source[0] == _NAMED:
            return self._named.get(stream, {}).get(source, _NO_MARK)
        if (issued := self._issued.get(source)) is None:
            raise UnknownProducerError(
                "the server does not know this producer: it may have expired"
            )
        issued.seen = time.time()
        return issued.marks.get(stream, _NO_MARK)

    def was_done(self, source: str, write: Write) -> bool:
        """Whether a write with this key was committed. It may have deleted its stream."""
        return source[:1] == _KEY and _repeats(self._keys.get(source, _NO_MARK), write)

    def ended_by(self, deletion: Write | None, stream: str) -> dict[str, Mark]:
        marks = self._named.get(stream, {}) if deletion else {}
        return {source: mark for source, mark in marks.items() if _ends_with(source, deletion)}

    def forget(self, deletion: Write | None, stream: str) -> None:
        for source in self.ended_by(deletion, stream):
            del self._named[stream][source]
            self.count -= 1
        if not self._named.get(stream):
            self._named.pop(stream, None)

    def publish(self, source: str, stream: str, mark: Mark) -> None:
        if source[0] == _KEY:
            self._keys[source] = mark
            if len(self._keys) > MOST_KEYS:
                self._journal.discard([self._keys.popitem(last=False)[1].record])
        elif source[0] == _NAMED:
            self.count += source not in self._named.setdefault(stream, {})
            self._named[stream][source] = mark
        elif issued := self._issued.get(source):
            issued.marks[stream], issued.seen = mark, max(issued.seen, mark.at)
        else:
            self._journal.discard([mark.record])

    def expire(self, streams: Container[str]) -> None:
        now = time.time()
        while self._keys and next(iter(self._keys.values())).at < now - _KEY_SECONDS:
            self._journal.discard([self._keys.popitem(last=False)[1].record])
        for source, issued in list(self._issued.items()):
            if issued.seen < now - self.expiry:
                self.release(source[1:])
                continue
            for stream, mark in list(issued.marks.items()):
                if mark.at < now - self.expiry and stream not in streams:
                    self._journal.discard([issued.marks.pop(stream).record])


_NO_MARK = Mark()


class Tally:
    """The marks that one turn of writes to a stream moves."""

    def __init__(self, producers: Producers, journal: Journal, stream: str) -> None:
        self._producers, self._journal, self._stream = producers, journal, stream
        self._moved: dict[str, Mark] = {}
        self._ids: set[int] = set()
        self._id_records: list[Record] = []

    def sift(self, name: str, origin: pb.Origin, write: Write) -> tuple[Write, set[int]]:
        """Without the rows whose ids have been seen, and the ids of the others."""
        if not origin.HasField("row_ids"):
            return write, set()
        return self._producers.row_ids.sift(name, origin, write, self._ids)

    def repeated(self, source: str, origin: pb.Origin, write: Write) -> int:
        """How many of the write's positions were counted before."""
        if not source:
            return 0
        mark = self._mark(source)
        if source[0] == _KEY:
            return span(write) * _repeats(mark, write)
        if origin.position > mark.position and not origin.after_gap:
            raise GapError(
                f"this write is for position {origin.position:,}, but its producer stands at "
                f"{mark.position:,}: an earlier write was refused, or a backup was restored"
            )
        if origin.position + span(write) >= 2**63:
            raise ValueError("position must be below 2^63")
        if source[0] == _NAMED and not mark.record:
            self._producers.require_room(1 + sum(s[0] == _NAMED for s in self._moved))
        return min(max(mark.position - origin.position, 0), span(write))

    def move(self, source: str, origin: pb.Origin, write: Write, ids: set[int]) -> None:
        self._ids |= ids
        if source:
            mark, checksum = self._mark(source), 0
            if source[0] == _KEY:
                checksum = _checksum(write)
            elif source[0] == _NAMED and write.rows:
                checksum = fingerprint(write.rows.cut(write.first, span(write)), mark.checksum)
            record = mark.record or self._journal.new_id()
            self._moved[source] = Mark(record, origin.position + span(write), checksum, time.time())

    def records(self, deletion: Write | None) -> tuple[list[Record], list[int]]:
        """Those to put and to drop. A stream's named producers go with it."""
        self._moved = {s: mark for s, mark in self._moved.items() if not _ends_with(s, deletion)}
        puts = [
            Record(mark.record, Kind.MARK, self._stream, _MARK.pack(*mark[1:]) + source.encode())
            for source, mark in self._moved.items()
        ]
        if self._ids:
            self._id_records = [self._producers.row_ids.record(self._stream, self._ids)]
        return puts + self._id_records, [
            m.record for m in self._producers.ended_by(deletion, self._stream).values()
        ]

    def publish(self, deletion: Write | None) -> None:
        self._producers.forget(deletion, self._stream)
        for record in self._id_records:
            self._producers.row_ids.publish(record)
        for source, mark in self._moved.items():
            self._producers.publish(source, self._stream, mark)

    def _mark(self, source: str) -> Mark:
        return self._moved.get(source) or self._producers.mark(source, self._stream)


def span(write: Write) -> int:
    """How many positions a write takes."""
    return 1 if write.rows is None else len(write.rows.y)


def _checksum(write: Write) -> int:
    return zlib.crc32(write.payload, write.action)


def _repeats(mark: Mark, write: Write) -> bool:
    if mark.record and mark.checksum != _checksum(write):
        raise ValueError("this idempotency key was already used for another write")
    return bool(mark.record)
