"""The names that a server holds, in order, and what each stands for."""

import asyncio
import bisect
import dataclasses
import reprlib
from collections.abc import Iterator
from typing import Any, NamedTuple

from livefit.core.states.kinds import AnyState
from livefit.engine.backlog import Intake
from livefit.engine.changes import NextChange
from livefit.engine.manifest import Manifest
from livefit.engine.write_times import WriteTimes
from livefit.errors import OptionsConflictError, StreamNotFoundError


@dataclasses.dataclass(slots=True, eq=False)
class Entry:
    """A stream that is no member, or a fleet. While `lock` is free, `state` is committed."""

    manifest: Manifest
    exists: bool  # It is false while the entry only reserves the name for a creation.
    size: int = 0  # Its bytes in memory, with the writes that are not yet committed.
    state: AnyState | None = None  # It is loaded at first need.
    lock: asyncio.Lock = dataclasses.field(default_factory=asyncio.Lock)
    queue: list[Any] = dataclasses.field(default_factory=list)
    writer: asyncio.Task[None] | None = None
    next_change: NextChange | None = None  # The first watcher makes it.
    intake: Intake | None = None
    gathering: int = 0  # So many of its readings wait for a shared commit.

    @property
    def is_behind(self) -> bool:
        """Whether its state and its main figures lack some readings of its backlog."""
        backlog = self.manifest.backlog
        return backlog is not None and backlog.learned < backlog.count

    def wake_watchers(self) -> None:
        if self.next_change:
            self.next_change.happen()
            self.next_change = None


class Target(NamedTuple):
    """What a name stands for: a stream, a whole fleet, a member, or with no entry nothing yet."""

    name: str
    entry: Entry | None  # A member, even an absent one, has its fleet's entry.
    key: str | None = None  # Only a member has one.
    is_fleet: bool = False

    def state(self) -> Any:
        """Return a `FleetState` for a whole fleet, and otherwise a `State`. It must be loaded."""
        state: Any = self.entry and self.entry.state
        if state and self.key is not None:
            state = state.member(self.key) if self.key in state.members else None
        if state is None:
            raise self.not_found()
        return state

    def not_found(self) -> StreamNotFoundError:
        quoted = repr(self.name) if len(self.name) < 100 else reprlib.repr(self.name)
        return StreamNotFoundError(f"there is no stream or fleet {quoted}")


class Catalogue:
    def __init__(self, recovered: list[Manifest]) -> None:
        self.entries = {each.name: Entry(each, True, each.size) for each in recovered}
        self.fleets = {each.name for each in recovered if each.fleet}
        self.size = sum(each.size for each in recovered)
        self.write_times = WriteTimes()
        self._index = sorted(map(_index_key, recovered))  # A page costs no more than its length.

    def resolve(self, name: str) -> Target:
        fleet, slash, key = name.partition("/")
        if slash and fleet in self.fleets:
            return Target(name, self.entries[fleet], key)
        return Target(name, self.entries.get(name), None, name in self.fleets)

    def require_free(self, name: str, fleet: bool) -> None:
        if self.resolve(name).entry:
            raise OptionsConflictError(f"{name!r} is taken by a stream or a fleet")
        if fleet and next(self.scan(f"{name}/"), None):
            raise OptionsConflictError(
                f"streams named '{name}/...' are in the way of a fleet {name!r}"
            )

    def reserve(self, name: str, fleet: bool) -> Entry:
        self.require_free(name, fleet)
        entry = self.entries[name] = Entry(Manifest(name, fleet), False)
        bisect.insort(self._index, _index_key(entry.manifest))
        if fleet:
            self.fleets.add(name)
        return entry

    def resize(self, entry: Entry, size: int) -> None:
        self.size, entry.size = self.size - entry.size + size, size

    def remove(self, entry: Entry) -> None:
        del self._index[bisect.bisect_left(self._index, _index_key(entry.manifest))]
        del self.entries[entry.manifest.name]
        self.fleets.discard(entry.manifest.name)

    def scan(self, prefix: str, lowest: str = "") -> Iterator[Entry]:
        """Yield in order the entries that may hold names with this prefix, from `lowest` on."""
        lowest = max(prefix, lowest)
        at = bisect.bisect_left(self._index, lowest.removesuffix(self.resolve(lowest).key or ""))
        while at < len(self._index):
            name, entry, key, _ = self.resolve(self._index[at])
            if not (name.startswith(prefix) or (key is not None and prefix.startswith(name))):
                return
            assert entry
            yield entry
            at = bisect.bisect_right(self._index, name)  # The index may have changed meanwhile.


def _index_key(manifest: Manifest) -> str:
    """A fleet is sorted as "<fleet>/", which is where its members belong."""
    return f"{manifest.name}/" if manifest.fleet else manifest.name
