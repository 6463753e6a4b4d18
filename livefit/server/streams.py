"""The named streams and fleets that a server holds."""

import asyncio
import bisect
import reprlib
from collections.abc import Iterator

from livefit.core.states.fleet_state import FleetState
from livefit.core.states.state import State
from livefit.errors import OptionsConflictError, StreamNotFoundError


class Entry:
    """A stream that is no member, or a fleet."""

    def __init__(self, state: State | FleetState) -> None:
        self.state = state
        self._change: asyncio.Event | None = None

    def changed(self) -> None:
        if self._change:
            self._change.set()
            self._change = None

    async def next_change(self) -> None:
        self._change = self._change or asyncio.Event()
        await self._change.wait()


class Streams:
    def __init__(self) -> None:
        self.entries: dict[str, Entry] = {}
        # Sorted, so that a page costs no more than its length. A fleet stands there as "<fleet>/",
        # which is where its members belong.
        self._listed: list[str] = []

    def fleet_of(self, name: str) -> tuple[FleetState, str] | None:
        """The fleet and the key, if this is the name of a member, whether or not it exists."""
        fleet, slash, key = name.partition("/")
        entry = self.entries.get(fleet) if slash else None
        return (entry.state, key) if entry and isinstance(entry.state, FleetState) else None

    def find(self, name: str) -> tuple[Entry, str | None]:
        """The entry of that name; or for a member, its fleet's and the key."""
        if name in self.entries:
            return self.entries[name], None
        member = self.fleet_of(name)
        if member and member[1] in member[0].members:
            return self.entries[name.partition("/")[0]], member[1]
        raise StreamNotFoundError(f"there is no stream or fleet {_quoted(name)}")

    def any(self, name: str) -> State | FleetState:
        entry, key = self.find(name)
        if isinstance(entry.state, FleetState) and key is not None:
            return entry.state.member(key)
        return entry.state

    def stream(self, name: str) -> State:
        state = self.any(name)
        if isinstance(state, FleetState):
            raise ValueError(f"{name!r} is a fleet: name a member, as in '{name}/<key>'")
        return state

    def fleet(self, name: str) -> FleetState:
        state = self.any(name)
        if not isinstance(state, FleetState):
            raise ValueError(f"{name!r} is a stream, not a fleet")
        return state

    def add(self, name: str, state: State | FleetState) -> None:
        if isinstance(state, FleetState) and (taken := next(self.names(f"{name}/", ""), None)):
            raise OptionsConflictError(f"the stream {taken!r} is in the way of a fleet {name!r}")
        self.entries[name] = Entry(state)
        bisect.insort(self._listed, self._listing(name))

    def remove(self, name: str) -> None:
        entry, key = self.find(name)
        entry.changed()
        if isinstance(entry.state, FleetState) and key is not None:
            entry.state.remove(key)
        else:
            del self._listed[bisect.bisect_left(self._listed, self._listing(name))]
            del self.entries[name]

    def names(self, prefix: str, after: str) -> Iterator[str]:
        """Those of streams and members, in order."""
        lowest = max(prefix, after + "\0")
        member = self.fleet_of(lowest)
        start = bisect.bisect_left(
            self._listed, lowest.removesuffix(member[1]) if member else lowest
        )
        for position in range(start, len(self._listed)):
            listed = self._listed[position]
            fleet = self.fleet_of(listed)
            keys = fleet[0].keys() if fleet else [""]
            for i in range(bisect.bisect_left(keys, lowest, key=listed.__add__), len(keys)):
                if not (listed + keys[i]).startswith(prefix):
                    return
                yield listed + keys[i]

    def fleet_names(self, prefix: str, after: str) -> list[str]:
        fleets = (name for name, e in self.entries.items() if isinstance(e.state, FleetState))
        return sorted(name for name in fleets if name.startswith(prefix) and name > after)

    def _listing(self, name: str) -> str:
        return f"{name}/" if isinstance(self.entries[name].state, FleetState) else name


def _quoted(name: str) -> str:
    return repr(name) if len(name) < 100 else reprlib.repr(name)
