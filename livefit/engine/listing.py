"""Read many streams at once. Those that are damaged, or deleted meanwhile, are left out."""

import asyncio
import bisect
import heapq
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from typing import Any, NamedTuple, TypeVar

import numpy as np

from livefit.core.inputs.arguments import check_choice
from livefit.core.inputs.tags import selector
from livefit.core.numerics.arrays import Floats
from livefit.core.states.fleet import FleetState, stacked
from livefit.core.states.state import State
from livefit.core.statistics.figures import Figures, Snapshot
from livefit.engine.catalogue import Entry
from livefit.engine.main_figures import MainFigures, main_figures
from livefit.engine.manifest import Manifest
from livefit.engine.streams import Streams
from livefit.errors import DamagedError, StreamNotFoundError

Item = TypeVar("Item")
Row = tuple[str, MainFigures]
_QUICK_BYTES = 2**20


class Group(NamedTuple):
    """Streams of one model, with their figures along a leading axis."""

    names: list[str]
    fits: Figures
    seen: Any  # As in `MainFigures`.


def _with_course(state: State) -> list[Snapshot]:
    state.work_out_course((snapshot := state.snapshot())[1])
    return [snapshot]


class Listing:
    """A view of the streams and members whose names start with the prefix `visible`."""

    def __init__(self, streams: Streams, visible: str) -> None:
        self._streams, self._catalogue, self._visible = streams, streams.catalogue, visible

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
            if name.startswith(prefix) and name > after and f"{name}/".startswith(self._visible)
            if (entry := self._catalogue.entries[name]).exists
        )

    async def ranked(
        self, search: str, sort: str, descending: bool, most: int
    ) -> tuple[list[Row], int, float]:
        """Return the first rows by name or by a figure, how many match, and the CPU seconds.

        Words of the search such as host=db1 choose by tags.
        """
        check_choice(sort, "sort", ("name", *MainFigures._fields))
        where = [word for word in search.split() if word.find("=") > 0]
        words = [word for word in search.split() if word not in where] if where else [search]
        search, total, seconds, has_tags = " ".join(words).casefold(), 0, 0.0, selector(where)

        def timed(look: Callable[..., list[Row]], *arguments: Any) -> list[Row]:
            nonlocal seconds
            start, rows = time.thread_time(), look(*arguments)
            seconds += time.thread_time() - start
            return rows

        def matching(head: str, names: list[str]) -> list[str]:
            nonlocal total
            names = [n for n in names if search in (head + n).casefold()] if search else names
            names = [n for n in names if has_tags((head + n).partition("/")[2])] if where else names
            total += len(names)
            return names

        def best(figures: Floats) -> Any:
            column = figures[MainFigures._fields.index(sort)]  # NaN comes last in either order.
            return (-column if descending else column).argsort(kind="stable")[:most]

        def first(rows: list[Row]) -> list[Row]:
            if sort == "name" or not rows:
                return (heapq.nlargest if descending else heapq.nsmallest)(most, rows)
            return [rows[i] for i in best(np.array([figures for _, figures in rows]).T)]

        def of_streams(entries: list[Entry]) -> list[Row]:
            manifests = (e.manifest for e in entries if e.exists and not e.manifest.fleet)
            found = {m.name: m.figures for m in manifests if m.name.startswith(self._visible)}
            return first([(name, found[name]) for name in matching("", list(found))])

        def of_fleet(head: str, fleet: FleetState) -> list[Row]:
            keys = matching(head, self._keys(head, fleet))
            if sort == "name":
                keys = keys[-most:] if descending else keys[:most]
            figures = main_figures(Figures(fleet.model, *fleet.estimates(keys)))
            chosen = range(len(keys)) if sort == "name" else best(figures)
            return [(head + keys[i], MainFigures(*figures[:, i].tolist())) for i in chosen]

        start = time.thread_time()
        for entry in self._streams.behind:
            await self._bring_up_to_date(entry)
        seconds += time.thread_time() - start
        rows = await asyncio.to_thread(timed, of_streams, list(self._catalogue.entries.values()))
        for name in list(self._catalogue.fleets):
            if self._overlaps(f"{name}/"):
                rows += await self._read(name, partial(timed, of_fleet, f"{name}/"))
        return first(rows), total, seconds

    async def estimates(
        self, prefix: str, wanted: Callable[[str], bool], only: Callable[[Manifest], bool] = bool
    ) -> list[Group]:
        """Solve the wanted streams and members with this prefix, of `only` some manifests."""

        def of_fleet(head: str, fleet: FleetState) -> list[Group]:
            keys = [key for key in self._keys(head, fleet, prefix) if wanted(head + key)]
            fits = Figures(fleet.model, *fleet.estimates(keys, with_course=True))
            return [Group([head + key for key in keys], fits, fits.last_at)]

        groups, alike = [], defaultdict(list)
        for count, entry in enumerate(self._scan(prefix), 1):
            name = entry.manifest.name
            if not only(entry.manifest):
                pass
            elif entry.manifest.fleet:
                groups += await self._read(name, partial(of_fleet, f"{name}/"))
            elif wanted(name):
                for snapshot in await self._read(name, _with_course, entry.size > _QUICK_BYTES):
                    alike[snapshot[0]].append((name, snapshot, entry.manifest.figures.seen))
                    await asyncio.sleep(0)
            if count % 100 == 0:
                await asyncio.sleep(0)
        for model, members in alike.items():
            names, snapshots, seen = zip(*members, strict=True)
            fits = Figures(model, *stacked(model, snapshots, "classical", True))
            groups.append(Group(list(names), fits, np.array(seen)))
        return groups

    async def _bring_up_to_date(self, entry: Entry) -> None:
        if entry.is_behind and entry.manifest.name.startswith(self._visible):
            await self._read(entry.manifest.name, lambda _: [], False)
            await asyncio.sleep(0)

    def _overlaps(self, prefix: str) -> bool:
        return prefix.startswith(self._visible) or self._visible.startswith(prefix)

    def _scan(self, prefix: str, lowest: str = "") -> Iterator[Entry]:
        if self._overlaps(prefix):
            yield from self._catalogue.scan(max(prefix, self._visible, key=len), lowest)

    def _keys(
        self, head: str, fleet: FleetState, prefix: str = "", lowest: str = "", most: int = 2**62
    ) -> list[str]:
        """Return in order the keys of visible members. A member's name is `head` and its key."""
        keys, prefix = fleet.keys(), max(prefix, self._visible, key=len)
        start = bisect.bisect_left(keys, max(prefix, lowest), key=head.__add__)
        stop = bisect.bisect_right(keys, prefix, key=lambda key: (head + key)[: len(prefix)])
        return keys[start : min(stop, start + most)]

    async def _read(
        self, name: str, look: Callable[[Any], list[Item]], slow: bool = True
    ) -> list[Item]:
        try:
            return await self._streams.read(self._catalogue.resolve(name), look, slow)
        except (StreamNotFoundError, DamagedError):
            return []
