"""The ids of the latest rows that came with one, for senders that cannot number their rows."""

import hashlib
from collections import deque

import numpy as np

from livefit.server.journal import Journal
from livefit.server.store import Kind, Record
from livefit.server.writes import Write
from livefit.v1 import livefit_pb2 as pb
from livefit.wire.rows import rows_to

MOST_IDS = 250_000


class RowIds:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self.seen: set[int] = set()
        self._records: deque[tuple[int, bytes]] = deque()

    def record(self, stream: str, ids: set[int]) -> Record:
        data = np.array(list(ids), "<u8").tobytes()
        return Record(self._journal.new_id(), Kind.ROW_IDS, stream, data)

    def publish(self, record: Record) -> None:
        self.seen.update(_ids(record.data))
        self._records.append((record.id, record.data))
        while len(self.seen) > MOST_IDS and len(self._records) > 1:
            number, data = self._records.popleft()
            self.seen.difference_update(_ids(data))
            self._journal.discard([number])

    def sift(
        self, name: str, origin: pb.Origin, write: Write, pending: set[int]
    ) -> tuple[Write, set[int]]:
        """The write without the rows that were seen or are `pending`, and the ids of the rest."""
        rows, salt = write.rows, hashlib.blake2b(name.encode(), digest_size=8).digest()
        if rows is None or len(origin.row_ids.ids) != len(rows.y):
            raise ValueError("row_ids must hold an id for each row")
        ids = np.asarray(origin.row_ids.ids, np.uint64) ^ np.frombuffer(salt, "<u8")
        first: dict[int, int] = {}
        for i, each in enumerate(ids.tolist()):
            if each not in self.seen and each not in pending:
                first.setdefault(each, i)
        if len(first) < len(ids):
            rows = rows.take(np.array(list(first.values()), int))
            write = write._replace(
                rows=rows, payload=rows_to(rows).SerializeToString() if first else b""
            )
        return write, set(first)


def _ids(data: bytes) -> list[int]:
    return np.frombuffer(data, "<u8").tolist()  # type: ignore[no-any-return]
