"""After a fleet or a member is emptied, an agent's samples count anew, as a second import needs."""

from collections import defaultdict

import numpy as np

from livefit.engine.journal import Journal
from livefit.engine.row_ids import salt_of
from livefit.engine.samples import Samples
from livefit.engine.store import Kind, Record
from livefit.engine.writes import Action, Write

_MOST = 10_000
_EMPTYING = Action.RESET, Action.DELETE, Action.RENAME


class Renewals:
    """Each changes the ids of later samples, by the id of its own record."""

    def __init__(self, journal: Journal) -> None:
        self._journal, self._records = journal, dict[str, int]()  # By name, the oldest first.
        self._salts = defaultdict[str, dict[str | None, int]](dict)  # By fleet, and then by key.

    def records(self, fleet: str, done: list[Write]) -> list[Record]:
        names = (
            fleet if w.key is None else f"{fleet}/{w.key}" for w in done if w.action in _EMPTYING
        )
        return [Record(self._journal.new_id(), Kind.RENEWAL, name, b"") for name in names]

    def load(self, record: Record) -> None:
        if record.stream in self._records:
            self._forget(record.stream)
        elif len(self._records) == _MOST:
            self._forget(next(iter(self._records)))
        fleet, key = split_member(record.stream)
        self._records[record.stream], self._salts[fleet][key] = record.id, salt_of(str(record.id))

    def apply(self, samples: Samples) -> None:
        """Change their ids in place."""
        if self._salts.keys().isdisjoint(samples.fleets):
            return
        for fleet, (start, stop) in samples.each():
            if salts := self._salts.get(fleet):
                own = [salts.get(key, 0) for key in samples.keys[start:stop]]
                samples.ids[start:stop] ^= np.array(own, np.uint64) ^ np.uint64(salts.get(None, 0))

    def _forget(self, name: str) -> None:
        self._journal.discard([self._records.pop(name)])
        fleet, key = split_member(name)
        del self._salts[fleet][key]
        if not self._salts[fleet]:
            del self._salts[fleet]


def split_member(name: str) -> tuple[str, str | None]:
    fleet, slash, key = name.partition("/")
    return fleet, key if slash else None
