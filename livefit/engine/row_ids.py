"""The ids of the latest rows that came with one, for senders that cannot number their rows."""

import functools
import hashlib
from array import array
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from livefit.core.kernels.digests import IdSet, mark_known
from livefit.engine.journal import Journal
from livefit.engine.store import Kind, Record
from livefit.engine.writes import RowsCodec, Write

type Ids = NDArray[np.uint64]

# At least the latest so many are remembered, or those of so many commits.
MOST_IDS, _MOST_RECORDS = 2**21, 2**18
NO_IDS: Ids = np.empty(0, np.uint64)


class _Generation:
    """A set of ids that is only ever forgotten as a whole."""

    def __init__(self, room: int = 0) -> None:
        self.count, self.records = 0, array("q")
        self.table = np.zeros(2 << room.bit_length(), np.uint64)

    def add(self, ids: Ids) -> Any:
        """Returns which were there already."""
        if 2 * (self.count + len(ids)) > len(self.table):
            old, room = self.table[self.table != 0], self.count + len(ids)
            # Growing stops the server for a moment, so a busy one goes straight to the full size.
            self.table = _Generation(
                room if room < MOST_IDS // 16 else max(room, MOST_IDS - 1)
            ).table
            mark_known(IdSet(self.table), old, True, np.zeros(len(old), bool))
        mark_known(IdSet(self.table), ids, True, known := np.zeros(len(ids), bool))
        self.count += len(ids)
        return known


class RowIds:
    def __init__(self, journal: Journal, codec: RowsCodec) -> None:
        self._journal, self._codec = journal, codec
        self._older, self._newer = _Generation(), _Generation()

    def record(self, stream: str, ids: Ids) -> Record:
        data = ids.astype("<u8", copy=False).tobytes()
        return Record(self._journal.new_id(), Kind.ROW_IDS, stream, data)

    def load(self, record: Record) -> None:
        ids, newer = np.frombuffer(record.data, "<u8"), self._newer
        if newer.count + len(ids) > MOST_IDS or len(newer.records) >= _MOST_RECORDS:
            self._journal.discard(self._older.records.tolist())
            self._older, self._newer = newer, _Generation()
        self._newer.add(ids)
        self._newer.records.append(record.id)

    def are_new(self, ids: Ids, pending: Ids = NO_IDS) -> Any:
        """Of ids that are salted. One that repeats among them is new only the first time."""
        (together := _Generation(len(ids) + len(pending))).add(pending)
        known = together.add(ids)
        for generation in (self._older, self._newer):
            mark_known(IdSet(generation.table), ids, False, known)
        return ~known

    def deduplicate(
        self, name: str, row_ids: Sequence[int] | Ids, write: Write, pending: Ids
    ) -> tuple[Write, Ids]:
        """Remove the rows whose ids were seen or are `pending`. Also return the other ids."""
        if (rows := write.rows) is None or len(row_ids) != len(rows.y):
            raise ValueError("row_ids must hold an id for each row")
        ids = np.asarray(row_ids, np.uint64) ^ np.uint64(salt_of(name))
        if not (is_new := self.are_new(ids, pending)).all():
            rows, ids = rows.take(is_new), ids[is_new]
            write = write._replace(rows=rows, payload=self._codec.encode(rows) if len(ids) else b"")
        return write, ids


@functools.lru_cache(maxsize=2**14)
def salt_of(name: str) -> int:
    """It makes the ids of each stream its own."""
    return int.from_bytes(hashlib.blake2b(name.encode(), digest_size=8).digest(), "little")
