"""Keep streams in the store, each as a snapshot and a log of later writes. Commit in groups."""

import asyncio
import contextlib
import dataclasses
import itertools
import json
import struct
import time
import zlib
from array import array
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from livefit.core.states import codec
from livefit.core.states.fleet_state import FleetState
from livefit.errors import DamagedError, StorageError
from livefit.server import metrics, warmup, writes
from livefit.server.brief import Brief, brief_of
from livefit.server.logs import seldom
from livefit.server.store import Kind, Record, Store
from livefit.server.writes import Action, Held, Write

_PART = 2**21  # A large snapshot goes in a part at a time, so that others' commits get between.
_LEAST_LOG = 2**15
_LEAST_COST = 2**10  # However small, an entry of the log takes time to replay.
_MOST_ENTRIES = 40_000
_PAUSE_AFTER_FAILURE = 0.2  # Each failed attempt costs a reload.
_AFTERWARDS = struct.Struct("<Q5d")  # Before a logged write: the size and brief after its turn.
_QUICK_ROWS = 100_000  # In a window that is read on the event loop.
_NO_BRIEF = Brief()


@dataclasses.dataclass(slots=True)
class Stored:
    """A stream or a fleet as of the last commit, and the records that hold it."""

    name: str
    fleet: bool
    brief: Brief = _NO_BRIEF
    size: int = 0  # In memory.
    head: int = 0
    parts: list[int] = dataclasses.field(default_factory=list)
    length: int = 0  # Of the snapshot.
    log: "array[int]" = dataclasses.field(default_factory=lambda: array("q"))
    logged: int = 0


def unloadable(folder: Path) -> list[DamagedError]:
    """Load every stream of a store that no server is using, and say which cannot be."""
    errors = []
    with contextlib.closing(Store(folder)) as store:
        journal = Journal(store)
        for stored in journal.recover(lambda _: None):
            try:
                journal.load(stored)
            except DamagedError as error:
                errors.append(error)
    return errors


class Journal:
    """Without a store, every commit succeeds at once and keeps nothing."""

    def __init__(self, store: Store | None) -> None:
        self._store = store
        self._ids = itertools.count(1)
        self.needs = {warmup.Needs()}  # Of a plain stream, and of those that were recovered.
        self._thread = ThreadPoolExecutor(1)
        self._group: list[tuple[list[Record], list[int], asyncio.Future[None]]] = []
        self._committer: asyncio.Task[None] | None = None
        self._garbage: list[int] = []  # Records that nothing refers to.
        self._sweeping = asyncio.Lock()
        self._failure: StorageError | None = None
        self._next_attempt = 0.0

    @property
    def durable(self) -> bool:
        return self._store is not None

    def new_id(self) -> int:
        return next(self._ids)

    def discard(self, ids: list[int]) -> None:
        """Drop records at some later time."""
        if self._store:
            self._garbage += ids

    def recover(self, other: Callable[[Record], None]) -> list[Stored]:
        """Check every record. Those of producers go to `other`."""
        found: dict[str, Stored] = {}
        parts, last = set[int](), 0
        for record in self._store.scan() if self._store else ():
            last, kind, name, data = record
            if kind == Kind.LOG and (stored := found.get(name)):
                stored.size, *brief = _AFTERWARDS.unpack_from(data)
                stored.brief = Brief(*brief)
                stored.log.append(last)
                stored.logged += max(len(data), _LEAST_COST)
            elif kind == Kind.LOG:
                self._garbage.append(last)
            elif kind == Kind.PART:
                parts.add(last)
            elif kind == Kind.HEAD:
                facts = json.loads(data)
                self.needs.add(warmup.Needs(*facts.pop("needs")))
                found[name] = Stored(name, head=last, brief=Brief(*facts.pop("brief")), **facts)
            else:
                other(record)
        needed = {part for stored in found.values() for part in stored.parts}
        if needed - parts:
            raise DamagedError(
                "the store is damaged: part of a snapshot is missing. Restore a backup."
            )
        self._garbage += parts - needed
        self._ids = itertools.count(last + 1)
        return list(found.values())

    def load(self, stored: Stored) -> Held:
        """It blocks, so call it in a thread."""
        assert self._store
        decode = codec.decode_fleet if stored.fleet else codec.decode_state
        try:
            state: Any = decode(b"".join(self._store.read(stored.parts)))
            for data in self._store.read(stored.log):
                write = Write.decode(data[_AFTERWARDS.size :])
                state, _ = writes.apply(state, write, lambda *_: None)
        except (ValueError, LookupError, struct.error) as error:
            raise DamagedError(
                f"{stored.name!r} cannot be loaded: {error}. Delete it, or restore a backup."
            ) from error
        return state  # type: ignore[no-any-return]

    def require_writable(self) -> None:
        """After a failure, let only a few writes try."""
        if self._failure:
            if time.monotonic() < self._next_attempt:
                raise StorageError(*self._failure.args)
            self._next_attempt = time.monotonic() + _PAUSE_AFTER_FAILURE

    async def save(
        self,
        stored: Stored,
        state: Held | None,
        done: list[Write],
        puts: list[Record],
        drops: list[int],
    ) -> None:
        """Commit what these writes made of the state, together with other records."""
        size, brief = 0, _NO_BRIEF
        if state:
            size, slow = writes.size_of(state), state.kept > _QUICK_ROWS
            brief = await asyncio.to_thread(brief_of, state) if slow else brief_of(state)
        cost = sum(max(len(write.payload), _LEAST_COST) for write in done)
        if not self._store:
            pass
        elif state is None:
            await self._replace(stored, puts, drops)
        elif self._is_due(stored, size, done, cost):
            await self._snapshot(stored, state, brief, puts, drops)
        else:
            prefix = _AFTERWARDS.pack(size, *brief)
            log = [Record(self.new_id(), Kind.LOG, stored.name, prefix + w.encode()) for w in done]
            await self.commit(log + puts, drops)
            stored.log.extend(record.id for record in log)
            stored.logged += cost
        stored.brief, stored.size = brief, size

    async def compact(self, stored: Stored, state: Held) -> None:
        if stored.log:
            await self._snapshot(stored, state, stored.brief, [], [])

    async def commit(self, puts: list[Record], drops: list[int]) -> None:
        """Raises StorageError if it changed nothing."""
        if self._store and (puts or drops):
            committed = asyncio.get_running_loop().create_future()
            self._group.append((puts, drops, committed))
            self._committer = self._committer or asyncio.create_task(self._commit_groups())
            await asyncio.shield(committed)

    async def tidy(self, seconds: float) -> None:
        """Drop the garbage, and spend about so long on giving space back."""
        with contextlib.suppress(StorageError):
            await self._sweep()
            deadline = time.monotonic() + seconds
            while self._store and time.monotonic() < deadline:
                if not await self._in_thread(self._store.shrink):
                    break

    async def close(self) -> None:
        if self._committer:
            await self._committer
        if self._store:
            await self._in_thread(self._store.close)
        self._thread.shutdown()

    def _is_due(self, stored: Stored, size: int, done: list[Write], cost: int) -> bool:
        # Sensors that report in step must not all be snapshotted in the same second.
        share = 0.5 + zlib.crc32(stored.name.encode()) / 2**33
        return bool(done) and (
            not stored.head
            or stored.logged + cost > share * max(min(stored.length, size), _LEAST_LOG)
            or len(stored.log) >= _MOST_ENTRIES
            or any(w.key is None and w.action == Action.RESET for w in done)
            or any(len(w.payload) > 2 * _PART for w in done)
        )

    async def _snapshot(
        self, stored: Stored, state: Held, brief: Brief, puts: list[Record], drops: list[int]
    ) -> None:
        size = writes.size_of(state)
        data = (
            codec.encode(state)
            if size < _PART // 4
            else await asyncio.to_thread(codec.encode, state)
        )
        parts: list[int] = []
        try:
            for start in range(0, len(data), _PART):
                part = Record(self.new_id(), Kind.PART, stored.name, data[start : start + _PART])
                parts.append(part.id)
                if start + _PART < len(data):
                    await self.commit([part], [])
            fleet = isinstance(state, FleetState)
            facts = {
                "fleet": fleet,
                "needs": warmup.Needs.of(state.model.options, fleet),
                "brief": brief,
                "size": size,
                "parts": parts,
                "length": len(data),
            }
            head = Record(self.new_id(), Kind.HEAD, stored.name, json.dumps(facts).encode())
            await self._replace(stored, [part, head, *puts], drops)
        except StorageError:
            self.discard(parts[:-1])
            raise
        stored.head, stored.parts, stored.length = head.id, parts, len(data)

    async def _replace(self, stored: Stored, puts: list[Record], drops: list[int]) -> None:
        """Drop the head with this commit. The rest is then garbage, which can go bit by bit."""
        rest, large = [*stored.parts, *stored.log], len(stored.parts) > 1
        await self.commit(puts, [stored.head, *drops, *([] if large else rest)])
        stored.log, stored.logged = array("q"), 0
        if large:
            self.discard(rest)
            with contextlib.suppress(StorageError):
                await self._sweep()

    async def _sweep(self) -> None:
        async with self._sweeping:
            while self._garbage:
                some = self._garbage[: max(16, len(self._garbage) // 50)]
                await self.commit([], some)
                del self._garbage[: len(some)]

    async def _commit_groups(self) -> None:
        assert self._store
        while self._group:
            group, self._group = self._group, []
            puts = [record for records, _, _ in group for record in records]
            drops = [number for _, numbers, _ in group for number in numbers]
            try:
                with metrics.COMMITS.time():
                    await self._in_thread(self._store.commit, puts, drops)
                failure = None
            except Exception as error:
                failure = error if isinstance(error, StorageError) else StorageError(repr(error))
            if failure or puts:
                self._note(failure)
            for _, _, committed in group:
                if failure:
                    committed.set_exception(StorageError(*failure.args))
                else:
                    committed.set_result(None)
        self._committer = None

    def _note(self, failure: StorageError | None) -> None:
        if failure:
            seldom("disk", "writes are refused: %s", failure)
            self._next_attempt = time.monotonic() + _PAUSE_AFTER_FAILURE
        elif self._failure:
            seldom("room", "writes are accepted again")
        self._failure = failure
        metrics.DISK_FAILING.set(failure is not None)

    async def _in_thread(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return await asyncio.get_running_loop().run_in_executor(self._thread, function, *arguments)
