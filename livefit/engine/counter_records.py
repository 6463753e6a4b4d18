"""The committed records about counters: a metric's declared type, and a series' evidence."""

from livefit.engine.counter import Counter
from livefit.engine.journal import Journal
from livefit.engine.renewals import split_member
from livefit.engine.store import Kind, Record
from livefit.engine.writes import Action, Write


class CounterRecords:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        # By fleet and key. A fleet's own record has the key None.
        self._records: dict[str, dict[str | None, Record]] = {}
        self.loaded: dict[str, dict[str, Counter]] = {}  # Those that have been fed since the start.

    @property
    def fleet_count(self) -> int:
        return len(self._records)

    def get(self, fleet: str, key: str | None) -> bytes | None:
        record = self._records.get(fleet, {}).get(key)
        return record.data if record else None

    async def commit(self, data: dict[str, bytes]) -> None:
        """By the name of a fleet or a member."""
        records = [self._record(name, each) for name, each in data.items()]
        await self._journal.commit(records, [])
        for record in records:
            self.load(record)

    def load(self, record: Record) -> None:
        fleet, key = split_member(record.stream)
        if older := (own := self._records.setdefault(fleet, {})).get(key):
            self._journal.discard([older.id])
        own[key] = record

    def renamed(self, fleet: str, done: list[Write]) -> list[Record]:
        """Totals move with their rows, so their resets must too."""
        if (write := done[-1]).action != Action.RENAME:
            return []
        old = fleet if write.key is None else f"{fleet}/{write.key}"
        return [
            self._record(write.argument + record.stream.removeprefix(old), record.data)
            for record in self._of_series(old)
        ]

    def forget(self, name: str) -> None:
        """A member, or all of a fleet's. The type of its metric stays."""
        fleet, key = split_member(name)
        for record in self._of_series(name):
            del self._records[fleet][split_member(record.stream)[1]]
            self._journal.discard([record.id])
        if key is not None:
            self.loaded.get(fleet, {}).pop(key, None)
        if key is None or not self.loaded.get(fleet):
            self.loaded.pop(fleet, None)

    def _of_series(self, name: str) -> list[Record]:
        fleet, key = split_member(name)
        own = self._records.get(fleet, {})
        keys = own.keys() - {None} if key is None else {key}
        return [own[each] for each in keys if each in own]

    def _record(self, name: str, data: bytes) -> Record:
        return Record(self._journal.new_id(), Kind.COUNTER, name, data)
