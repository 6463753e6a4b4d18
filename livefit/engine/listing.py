"""Read many streams at once. Those that are damaged, or deleted meanwhile, are left out."""

import asyncio
import bisect
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Iterator
from functools import partial
from itertools import islice
from typing import Any

from livefit.core.inputs.tags import selector
from livefit.core.pieces import pieces
from livefit.core.states.fleet import FleetState
from livefit.core.states.state import State
from livefit.core.states.timeline import Timeline
from livefit.engine.catalogue import Entry
from livefit.engine.groups import Group, Solved
from livefit.engine.manifest import Manifest
from livefit.engine.streams import Streams
from livefit.errors import DamagedError, StreamNotFoundError

_QUICK_BYTES = 2**20
# A fleet takes no writes while it is read, so that goes in steps of some 50 ms.
_MEMBERS_AT_ONCE, _OBJECTS_AT_ONCE, _STREAMS_AT_ONCE = 2048, 128, 512
_READ_SECONDS = 1e-4  # About what a read costs beside the look itself.


class Listing:
    """A view of the streams and members whose names start with the prefix `visible`."""

    def __init__(self, streams: Streams, visible: str) -> None:
        self._streams, self._catalogue, self.visible = streams, streams.catalogue, visible
        self.seconds = 0.0  # The processor's time that it has taken.

    async def counts(
        self, prefix: str, after: str, most: int, where: list[str]
    ) -> list[tuple[str, int]]:
        """Return in order the next names of streams and members, each with its number of rows."""
        lowest, found = after + "\0", list[tuple[str, int]]()

        has_tags = selector(where)

        def of_fleet(head: str, fleet: FleetState) -> list[tuple[str, int]]:
            wanted = most - len(found)
            keys = self._keys(head, fleet, prefix, lowest, 2**62 if where else wanted)
            keys = list(islice(filter(has_tags, keys), wanted)) if where else keys
            return [(head + key, fleet.member(key).n) for key in keys]

        for entry in self._scan(prefix, lowest):
            name = entry.manifest.name
            if entry.manifest.fleet:
                found += await self._read(name, partial(of_fleet, f"{name}/"))
            elif entry.exists and (not where or has_tags(name.partition("/")[2])):
                await self._bring_up_to_date(entry)
                found.append((name, int(entry.manifest.figures.n)))
            if len(found) == most:
                break
        return found

    def fleets(self, prefix: str, after: str) -> list[tuple[str, int]]:
        """Return in order the fleets that are wholly visible, each with its number of members."""
        return sorted(
            (name, int(entry.manifest.figures.n))
            for name in self._catalogue.fleets
            if name.startswith(prefix) and name > after and f"{name}/".startswith(self.visible)
            if (entry := self._catalogue.entries[name]).exists
        )

    def anew(self) -> Listing:
        """The same view, which counts its own `seconds`."""
        return Listing(self._streams, self.visible)

    def fleet_of(self, name: str) -> str | None:
        """The fleet that it is a member of, if any."""
        return None if self._catalogue.resolve(name).key is None else name.partition("/")[0]

    def fleets_in_sight(self) -> list[Manifest]:
        """Those of which any member could be visible."""
        entries = map(self._catalogue.entries.__getitem__, sorted(self._catalogue.fleets))
        return [e.manifest for e in entries if e.exists and self._overlaps(f"{e.manifest.name}/")]

    async def estimates(
        self, prefix: str, wanted: Callable[[str], bool], only: Callable[[Manifest], bool] = bool
    ) -> list[Group]:
        """Solve the wanted streams and members with this prefix, of `only` some manifests."""
        return [group async for group in self.groups(prefix, wanted, only)]

    async def groups(
        self,
        prefix: str,
        wanted: Callable[[str], bool] = bool,
        only: Callable[[Manifest], bool] = bool,
        with_course: bool = True,
    ) -> AsyncIterator[Group]:
        """The same a few at a time, so that the caller need not hold them all."""
        solved: list[Solved] = []
        for count, entry in enumerate(self._scan(prefix), 1):
            name = entry.manifest.name
            if not only(entry.manifest):
                pass
            elif entry.manifest.fleet:
                async for group in self._members(entry, prefix, wanted, with_course):
                    yield group
            elif wanted(name):
                look = partial(_solved, entry)
                solved += await self._read(name, look, entry.size > _QUICK_BYTES)
                await asyncio.sleep(0)
            if len(solved) == _STREAMS_AT_ONCE:
                for group in await self._grouped(solved):
                    yield group
                solved = []
            if count % 100 == 0:
                await asyncio.sleep(0)
        for group in await self._grouped(solved):
            yield group
        self._forget_the_deleted()

    async def named(self, names: list[str]) -> tuple[list[Group], dict[str, Timeline]]:
        """Solve those of the names that are visible streams or members, and trace their pasts."""
        keys_by_entry, timelines = defaultdict(list), {}
        for name, entry, key, is_fleet in map(self._catalogue.resolve, names):
            if entry and not is_fleet and name.startswith(self.visible):
                keys_by_entry[entry].append(key or "")

        def of_fleet(entry: Entry, fleet: FleetState) -> list[Group]:
            keys, head = keys_by_entry[entry], f"{entry.manifest.name}/"
            members = ((key, fleet.member(key)) for key in keys if key in fleet.members)
            timelines.update({head + key: Timeline.of(state) for key, state in members})
            return self._group_of_members(entry, keys, True, fleet)

        def of_stream(entry: Entry, state: State) -> list[Solved]:
            timelines[entry.manifest.name] = Timeline.of(state)
            return _solved(entry, state)

        groups, solved = list[Group](), list[Solved]()
        for entry in keys_by_entry:
            if entry.manifest.fleet:
                groups += await self._read(entry.manifest.name, partial(of_fleet, entry))
            else:
                solved += await self._read(entry.manifest.name, partial(of_stream, entry))
        return groups + await self._grouped(solved), timelines

    async def one[Item](self, name: str, look: Callable[[State], Item]) -> Item:
        """Look at a stream or a member, in a thread. Unlike the others, it raises what it meets."""
        target = self._catalogue.resolve(name)
        if not name.startswith(self.visible):
            raise target.not_found()
        if target.is_fleet:
            raise ValueError(f"{name!r} is a fleet: name a member, as in '{name}/<key>'")
        return await self._streams.read(target, partial(self._timed, look), True)

    async def in_thread[Item](self, work: Callable[..., Item], *arguments: Any) -> Item:
        """For work on what was read, so that `seconds` counts it too."""
        return await asyncio.to_thread(self._timed, work, *arguments)

    def _timed[Item](self, work: Callable[..., Item], *arguments: Any) -> Item:
        start = time.thread_time()
        try:
            return work(*arguments)
        finally:
            self.seconds += time.thread_time() - start + _READ_SECONDS

    async def _members(
        self, entry: Entry, prefix: str, wanted: Callable[[str], bool], with_course: bool
    ) -> AsyncIterator[Group]:
        name = entry.manifest.name

        def in_steps(fleet: FleetState) -> list[list[str]]:
            keys = self._keys(f"{name}/", fleet, prefix)
            keys = keys if wanted is bool else [key for key in keys if wanted(f"{name}/{key}")]
            return list(pieces(keys, _OBJECTS_AT_ONCE if fleet.AS_OBJECTS else _MEMBERS_AT_ONCE))

        for keys in await self._read(name, in_steps):
            look = partial(self._group_of_members, entry, keys, with_course)
            for group in await self._read(name, look):
                yield group

    def _group_of_members(
        self, entry: Entry, keys: list[str], with_course: bool, fleet: FleetState
    ) -> list[Group]:
        if fleet is not entry.state:  # Its name has gone to another meanwhile.
            return []
        keys, times = list(filter(fleet.members.__contains__, keys)), self._catalogue.write_times
        return [Group.of_members(entry.manifest, fleet, keys, with_course, times)] if keys else []

    async def _grouped(self, solved: list[Solved]) -> list[Group]:
        times = self._catalogue.write_times
        return await self.in_thread(Group.of_streams, solved, times) if solved else []

    def _forget_the_deleted(self) -> None:
        entries, times = self._catalogue.entries, self._catalogue.write_times
        members = sum(entries[name].manifest.figures.n for name in self._catalogue.fleets)
        if len(times) > 2 * (population := len(entries) + int(members)):
            times.keep(population)

    async def _bring_up_to_date(self, entry: Entry) -> None:
        if entry.is_behind and entry.manifest.name.startswith(self.visible):
            await self._read(entry.manifest.name, lambda _: [], False)
            await asyncio.sleep(0)

    def _overlaps(self, prefix: str) -> bool:
        return prefix.startswith(self.visible) or self.visible.startswith(prefix)

    def _scan(self, prefix: str, lowest: str = "") -> Iterator[Entry]:
        if self._overlaps(prefix):
            yield from self._catalogue.scan(max(prefix, self.visible, key=len), lowest)

    def _keys(
        self, head: str, fleet: FleetState, prefix: str = "", lowest: str = "", most: int = 2**62
    ) -> list[str]:
        """Return in order the keys of visible members. A member's name is `head` and its key."""
        keys, prefix = fleet.keys(), max(prefix, self.visible, key=len)
        start = bisect.bisect_left(keys, max(prefix, lowest), key=head.__add__)
        stop = bisect.bisect_right(keys, prefix, key=lambda key: (head + key)[: len(prefix)])
        return keys[start : min(stop, start + most)]

    async def _read[Item](
        self, name: str, look: Callable[[Any], list[Item]], slow: bool = True
    ) -> list[Item]:
        target = self._catalogue.resolve(name)
        try:
            return await self._streams.read(target, partial(self._timed, look), slow)
        except StreamNotFoundError, DamagedError:
            return []


def _solved(entry: Entry, state: State) -> list[Solved]:
    return [Solved.of(entry.manifest, state)] if state is entry.state else []
