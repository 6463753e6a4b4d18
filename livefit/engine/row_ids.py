"""The ids of the latest rows that came with one, for senders that cannot number their rows."""

import hashlib
from collections import deque
from collections.abc import Sequence

import numpy as np

from livefit.engine.journal import Journal
from livefit.engine.store import Kind, Record
from livefit.engine.writes import RowsCodec, Write

MOST_IDS = 250_000


class RowIds:
    def __init__(self, journal: Journal, codec: RowsCodec) -> None:
        self._journal, self._codec = journal, codec
        self._seen: set[int] = set()
        self._records: deque[tuple[int, bytes]] = deque()

    def record(self, stream: str, ids: set[int]) -> Record:
        data = np.array(list(ids), "<u8").tobytes()
        return Record(self._journal.new_id(), Kind.ROW_IDS, stream, data)

    def load(self, record: Record) -> None:
        self._seen.update(_ids(record.data))
        self._records.append((record.id, record.data))
        while len(self._seen) > MOST_IDS and len(self._records) > 1:
            number, data = self._records.popleft()
            self._seen.difference_update(_ids(data))
            self._journal.discard([number])

    def deduplicate(
        self, name: str, row_ids: Sequence[int], write: Write, pending: set[int]
    ) -> tuple[Write, set[int]]:
        """Remove the rows whose ids were seen or are `pending`. Also return the other ids."""
        rows, salt = write.rows, hashlib.blake2b(name.encode(), digest_size=8).digest()
        if rows is None or len(row_ids) != len(rows.y):
            raise ValueError("row_ids must hold an id for each row")
        ids = np.asarray(row_ids, np.uint64) ^ np.frombuffer(salt, "<u8")
        first: dict[int, int] = {}
        for i, each in enumerate(ids.tolist()):
            if each not in self._seen and each not in pending:
                first.setdefault(each, i)
        if len(first) < len(ids):
            rows = rows.take(np.array(list(first.values()), int))
            write = write._replace(rows=rows, payload=self._codec.encode(rows) if first else b"")
        return write, set(first)


def _ids(data: bytes) -> list[int]:
    return np.frombuffer(data, "<u8").tolist()  # type: ignore[no-any-return]
