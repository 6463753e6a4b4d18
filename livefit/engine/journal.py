"""Keep streams in the store, each as a snapshot and a log of later writes. Commit in groups."""

import asyncio
import contextlib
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

from livefit.core.inputs.reading import Reading
from livefit.core.states import codec
from livefit.core.states.kinds import AnyState
from livefit.engine import machine, metrics, shared_records, writes
from livefit.engine.logs import log_throttled
from livefit.engine.main_figures import MainFigures
from livefit.engine.manifest import NO_CHANGES, NO_FIGURES, Changes, Manifest
from livefit.engine.samples import Samples
from livefit.engine.store import Kind, Record, Store
from livefit.engine.writes import Action, RowsCodec, Write
from livefit.errors import DamagedError, StorageError

_PART = 2**21  # A large snapshot goes in a part at a time, so that others' commits get between.
_LEAST_LOG = 2**15
_LEAST_COST = 2**10  # However small, an entry of the log takes time to replay.
_MOST_ENTRIES = 40_000
_PAUSE_AFTER_FAILURE = 0.2  # Each failed attempt costs a reload.
_AFTERWARDS = struct.Struct("<Q5d")  # The size and main figures after a write's transaction.
_QUICK_ROWS = 100_000  # A larger window is solved in a thread.


def unloadable(folder: Path, rows_codec: RowsCodec) -> list[DamagedError]:
    """Load every stream of a store that no server is using, and say which cannot be."""
    errors = []
    with contextlib.closing(Store(folder)) as store:
        journal = Journal(store)
        for manifest in journal.recover(lambda _: None):
            try:
                journal.load(manifest, rows_codec)
            except DamagedError as error:
                errors.append(error)
    return errors


class Journal:
    """Without a store, every commit succeeds at once and keeps nothing."""

    def __init__(self, store: Store | None) -> None:
        self._store, self.durable = store, store is not None
        self._ids = itertools.count(1)
        self.shared_records: list[tuple[int, int]] = []  # Those recovered, and their readings.
        self._thread = ThreadPoolExecutor(1)
        self._group: list[tuple[list[Record], list[int], asyncio.Future[None]]] = []
        self._committer: asyncio.Task[None] | None = None
        self._garbage: list[int] = []  # Records that nothing refers to.
        self._dropping = asyncio.Lock()
        self._failure: StorageError | None = None
        self._next_attempt = 0.0

    @property
    def is_failing(self) -> bool:
        """Whether the latest commit failed."""
        return self._failure is not None

    def new_id(self) -> int:
        return next(self._ids)

    def discard(self, ids: list[int]) -> None:
        """Drop records at some later time."""
        if self._store:
            self._garbage += ids

    def recover(self, other: Callable[[Record], None]) -> list[Manifest]:
        """Check every record. Those of producers go to `other`."""
        found: dict[str, Manifest] = {}
        parts, last = set[int](), 0
        for record in self._store.scan() if self._store else ():
            last, kind, name, data = record
            if kind == Kind.LOG and (manifest := found.get(name)):
                manifest.size, *figures = _AFTERWARDS.unpack_from(data)
                manifest.figures = MainFigures(*figures)
                manifest.log.append(last)
                manifest.backlog = None  # Every transaction starts with that.
                manifest.replay_cost += max(len(data), _LEAST_COST)
            elif kind == Kind.LOG:
                self._garbage.append(last)
            elif kind == Kind.READINGS:
                self.shared_records.append(
                    (last, shared_records.recover_readings(found, last, data))
                )
            elif kind == Kind.SAMPLES:
                self.shared_records.append(
                    (last, shared_records.recover_samples(found, last, data))
                )
            elif kind == Kind.PART:
                parts.add(last)
            elif kind == Kind.HEAD:
                fields = json.loads(data)
                if "needs" in fields:  # Format 1.
                    fields["has_alarms"] = fields.pop("needs")[-1]
                fields["figures"] = MainFigures(*fields.pop("brief"))
                found[name] = Manifest(name, head=last, **fields)
            else:
                other(record)
        for manifest in found.values():
            for record in manifest.with_progress(NO_CHANGES)[0]:
                other(record)
        needed = {part for manifest in found.values() for part in manifest.parts}
        if needed - parts:
            raise DamagedError(
                "the store is damaged: part of a snapshot is missing. Restore a backup."
            )
        self._garbage += parts - needed
        self._ids = itertools.count(last + 1)
        return list(found.values())

    def load(self, manifest: Manifest, rows_codec: RowsCodec) -> AnyState:
        """Decode the snapshot and replay the log. It blocks, so call it in a thread."""
        assert self._store
        decode = codec.decode_fleet if manifest.fleet else codec.decode_state
        try:
            state: Any = decode(b"".join(self._store.read(manifest.parts)))
            for data in self._store.read(manifest.log):
                write = Write.decode(data[_AFTERWARDS.size :], rows_codec)
                state, _ = writes.apply(state, write, lambda *_: None)
        except (ValueError, LookupError, struct.error) as error:
            raise DamagedError(
                f"{manifest.name!r} cannot be loaded: {error}. Delete it, or restore a backup."
            ) from error
        return state  # type: ignore[no-any-return]

    def require_writable(self) -> None:
        """After a failure, let only a few writes try."""
        if self._failure:
            if time.monotonic() < self._next_attempt:
                raise StorageError(*self._failure.args)
            self._next_attempt = time.monotonic() + _PAUSE_AFTER_FAILURE

    async def save(
        self, manifest: Manifest, state: AnyState | None, done: list[Write], others: Changes
    ) -> None:
        """Commit what these writes made of the state, together with other changes."""
        size, figures = state.size() if state else 0, NO_FIGURES
        if state and state.kept > _QUICK_ROWS:
            figures = await asyncio.to_thread(MainFigures.of, state, manifest.fleet)
        elif state:
            figures = MainFigures.of(state, manifest.fleet)
        if state is None:
            await self._replace(manifest, *others)
        elif self._store and self._needs_snapshot(manifest, size, done):
            await self._snapshot(manifest, state, figures, others)
            if len(manifest.parts) > 1:
                await asyncio.to_thread(machine.release_freed_memory)
        elif self._store:
            await self.log(manifest, done, size, figures, others)
        manifest.figures, manifest.size = figures, size
        manifest.has_limits = bool(state and state.model.options.limits)
        manifest.has_alarms = bool(state and state.model.options.alarm_level)

    async def log(
        self,
        manifest: Manifest,
        done: list[Write],
        size: int,
        figures: MainFigures,
        others: Changes,
    ) -> None:
        """`size` and `figures` are those after the writes."""
        (puts, drops), prefix = others, _AFTERWARDS.pack(size, *figures)
        log = [Record(self.new_id(), Kind.LOG, manifest.name, prefix + w.encode()) for w in done]
        await self.commit(log + puts, drops)
        manifest.log.extend(record.id for record in log)
        manifest.replay_cost += _replay_cost(done)

    async def move(self, old: Manifest, new: Manifest, state: AnyState, others: Changes) -> None:
        """Commit the state under the new name, together with the end of the old."""
        new.is_fed = old.is_fed
        if self._store:
            await self._snapshot(new, state, old.figures, (others[0], [*others[1], old.head]))
            self.discard([*old.parts, *old.log])
        new.figures, new.size, old.size = old.figures, old.size, 0
        new.has_limits, new.has_alarms = old.has_limits, old.has_alarms

    async def commit_readings(
        self,
        readings: list[tuple[str, str | None, Reading]],
        progress: list[Record],
        others: list[Record],
    ) -> int:
        """Each has its stream and its key. Returns the id of the record that they share."""
        number = self.new_id()
        if self._store:
            data = shared_records.of_readings(readings, progress)
            await self.commit([Record(number, Kind.READINGS, "", data), *others], [])
        return number

    async def commit_samples(self, samples: Samples, others: list[Record]) -> int:
        """Returns the id of their record."""
        number = self.new_id()
        if self._store:
            data = shared_records.of_samples(samples)
            await self.commit([Record(number, Kind.SAMPLES, "", data), *others], [])
        return number

    async def compact(self, manifest: Manifest, state: AnyState) -> None:
        """The state must have learned any backlog."""
        if self._store and (manifest.log or manifest.backlog):
            await self._snapshot(
                manifest, state, manifest.figures, manifest.with_progress(NO_CHANGES)
            )

    async def commit(self, puts: list[Record], drops: list[int]) -> None:
        """Join the next group commit. If that raises StorageError, nothing has changed."""
        if self._store and (puts or drops):
            committed = asyncio.get_running_loop().create_future()
            self._group.append((puts, drops, committed))
            self._committer = self._committer or asyncio.create_task(self._commit_groups())
            await asyncio.shield(committed)

    async def vacuum(self, seconds: float) -> None:
        """Drop the garbage, and spend about so long on giving space back."""
        with contextlib.suppress(StorageError):
            await self._drop_garbage()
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

    def _needs_snapshot(self, manifest: Manifest, size: int, done: list[Write]) -> bool:
        # Sensors that report in step must not all be snapshotted in the same second.
        share = 0.5 + zlib.crc32(manifest.name.encode()) / 2**33
        cost = manifest.replay_cost + _replay_cost(done)
        return (
            not manifest.head
            or cost > share * max(min(manifest.length, size), _LEAST_LOG)
            or len(manifest.log) >= _MOST_ENTRIES
            or any(w.key is None and w.action == Action.RESET for w in done)
            or any(w.action in writes.REPAIRS for w in done)
            or any(len(w.payload) > 2 * _PART for w in done)
        )

    async def _snapshot(
        self, manifest: Manifest, state: AnyState, figures: MainFigures, others: Changes
    ) -> None:
        (puts, drops), size = others, state.size()
        slow = size >= _PART // 4
        data = await asyncio.to_thread(codec.encode, state) if slow else codec.encode(state)
        parts: list[int] = []
        try:
            for start in range(0, len(data), _PART):
                part = Record(self.new_id(), Kind.PART, manifest.name, data[start : start + _PART])
                parts.append(part.id)
                if start + _PART < len(data):
                    await self.commit([part], [])
            fields = {
                "fleet": manifest.fleet,
                "brief": figures,  # Format 1 fixes this name.
                "size": size,
                "has_limits": bool(state.model.options.limits),
                "has_alarms": bool(state.model.options.alarm_level),
                "is_fed": manifest.is_fed,
                "parts": parts,
                "length": len(data),
            }
            head = Record(self.new_id(), Kind.HEAD, manifest.name, json.dumps(fields).encode())
            await self._replace(manifest, [part, head, *puts], drops)
        except StorageError:
            self.discard(parts[:-1])
            raise
        manifest.head, manifest.parts, manifest.length = head.id, parts, len(data)

    async def _replace(self, manifest: Manifest, puts: list[Record], drops: list[int]) -> None:
        """Drop the head with this commit. The rest is then garbage, which can go bit by bit."""
        rest, large = [*manifest.parts, *manifest.log], len(manifest.parts) > 1
        await self.commit(puts, [manifest.head, *drops, *([] if large else rest)])
        manifest.log, manifest.replay_cost = array("q"), 0
        if large:
            self.discard(rest)
            with contextlib.suppress(StorageError):
                await self._drop_garbage()

    async def _drop_garbage(self) -> None:
        async with self._dropping:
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
                self._record_outcome(failure)
            for _, _, committed in group:
                if failure:
                    committed.set_exception(StorageError(*failure.args))
                else:
                    committed.set_result(None)
        self._committer = None

    def _record_outcome(self, failure: StorageError | None) -> None:
        if failure:
            log_throttled("disk failed", f"writes are refused: {failure}")
            self._next_attempt = time.monotonic() + _PAUSE_AFTER_FAILURE
        elif self._failure:
            log_throttled("disk recovered", "writes are accepted again")
        self._failure = failure
        metrics.DISK_FAILING.set(failure is not None)

    async def _in_thread(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return await asyncio.get_running_loop().run_in_executor(self._thread, function, *arguments)


def _replay_cost(done: list[Write]) -> int:
    return sum(max(len(write.payload), _LEAST_COST) for write in done)
