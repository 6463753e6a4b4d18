"""The names that a server holds, in order."""

import asyncio
import bisect
import reprlib
from collections.abc import Iterator
from typing import Any

from livefit.errors import OptionsConflictError, StreamNotFoundError
from livefit.server.journal import Stored
from livefit.server.writes import Held


class Entry:
    """A stream that is no member, or a fleet. While `lock` is free, `state` is committed."""

    __slots__ = ("_change", "exists", "lock", "queue", "size", "state", "stored", "writer")

    def __init__(self, stored: Stored, exists: bool) -> None:
        self.stored, self.exists = stored, exists  # It holds its name while it is being created.
        self.state: Held | None = None  # Loaded at first need.
        self.size = stored.size
        self.lock = asyncio.Lock()
        self.queue: list[Any] = []
        self.writer: asyncio.Task[None] | None = None
        self._change: asyncio.Event | None = None

    def changed(self) -> None:
        if self._change:
            self._change.set()
            self._change = None

    def change(self) -> asyncio.Event:
        """Set by the next change."""
        self._change = self._change or asyncio.Event()
        return self._change


class Catalogue:
    def __init__(self, recovered: list[Stored]) -> None:
        self.entries = {stored.name: Entry(stored, True) for stored in recovered}
        # Sorted, so that a page costs no more than its length. A fleet stands there as "<fleet>/",
        # which is where its members belong.
        self._listed = sorted(map(_listing, recovered))
        self.fleets = {stored.name for stored in recovered if stored.fleet}

    def locate(self, name: str) -> tuple[Entry | None, str | None]:
        """The entry of that name; or for a member, even an absent one, its fleet's and the key."""
        fleet, slash, key = name.partition("/")
        return (
            (self.entries[fleet], key)
            if slash and fleet in self.fleets
            else (self.entries.get(name), None)
        )

    def claim(self, name: str, fleet: bool) -> Entry:
        if fleet and next(self.within(f"{name}/", ""), None):
            raise OptionsConflictError(
                f"streams named '{name}/...' are in the way of a fleet {name!r}"
            )
        entry = self.entries[name] = Entry(Stored(name, fleet), False)
        bisect.insort(self._listed, _listing(entry.stored))
        if fleet:
            self.fleets.add(name)
        return entry

    def remove(self, entry: Entry) -> None:
        del self._listed[bisect.bisect_left(self._listed, _listing(entry.stored))]
        del self.entries[entry.stored.name]
        self.fleets.discard(entry.stored.name)

    def within(self, prefix: str, lowest: str) -> Iterator[Entry]:
        """In order, the entries that may hold names with this prefix from `lowest` on."""
        lowest = max(prefix, lowest)
        position = bisect.bisect_left(
            self._listed, lowest.removesuffix(self.locate(lowest)[1] or "")
        )
        while position < len(self._listed):
            listed = self._listed[position]
            entry, key = self.locate(listed)
            if not (listed.startswith(prefix) or (key is not None and prefix.startswith(listed))):
                return
            assert entry
            yield entry
            position = bisect.bisect_right(self._listed, listed)  # The caller may have waited.


def not_found(name: str) -> StreamNotFoundError:
    quoted = repr(name) if len(name) < 100 else reprlib.repr(name)
    return StreamNotFoundError(f"there is no stream or fleet {quoted}")


def _listing(stored: Stored) -> str:
    return f"{stored.name}/" if stored.fleet else stored.name
