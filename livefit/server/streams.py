"""Read and write streams, so that nobody sees what is not committed.

A stream's waiting writes are applied in one turn, under its lock and in a task that no cancelled
call can interrupt. The lock is held until they are committed, or else undone by a reload.
"""

import asyncio
import contextlib
import dataclasses
import time
from collections.abc import Callable, Coroutine
from typing import Any, NamedTuple, TypeVar

from livefit.core.model import Model
from livefit.core.readings.figures import last_at
from livefit.core.states.fleet_state import FleetState
from livefit.core.states.state import Snapshot
from livefit.errors import DamagedError, StorageError, UnreachableError
from livefit.server import metrics, warmup, writes
from livefit.server.catalogue import Catalogue, Entry, not_found
from livefit.server.journal import Journal
from livefit.server.limits import MIB, Limits
from livefit.server.producers import Producers, Tally, source_of, span
from livefit.server.store import Store
from livefit.server.writes import Action, Held, Write
from livefit.v1 import livefit_pb2 as pb
from livefit.wire.calls import EXPECTED_ERRORS

Result = TypeVar("Result")

_TIDY_SECONDS = 1.0
_EXPIRE_SECONDS = 600.0
_COMPACT_SECONDS = 5.0  # At shutdown. What is left stays in the log.


class Outcome(NamedTuple):
    receipt: pb.Receipt
    model: Model | None  # None if there is no stream afterwards.


@dataclasses.dataclass(slots=True)
class _Job:
    name: str
    write: Write
    origin: pb.Origin
    fleet: bool  # For CREATE.
    answer: "asyncio.Future[Outcome | Exception]"
    source: str = ""

    def finish(self, result: Outcome | Exception) -> None:
        if not self.answer.done():
            self.answer.set_result(result)


class Streams:
    def __init__(self, store: Store | None, limits: Limits, producer_expiry: float) -> None:
        self._journal, self._limits = Journal(store), limits
        self.producers = Producers(self._journal, limits, producer_expiry)
        self.catalogue = Catalogue(self._journal.recover(self.producers.restore))
        self.size = sum(entry.size for entry in self.catalogue.entries.values())
        for needs in self._journal.needs:
            warmup.load(needs)
        self._tasks: set[asyncio.Task[Any]] = set()
        self._closing = asyncio.Event()

    def start(self) -> None:
        self._spawn(self._keep_house())

    async def close(self) -> None:
        self._closing.set()
        while self._tasks:
            await asyncio.wait(self._tasks)
        loaded = [(e.stored, e.state) for e in self.catalogue.entries.values() if e.state]
        loaded.sort(key=lambda pair: pair[0].logged)
        deadline = time.monotonic() + _COMPACT_SECONDS
        while loaded and loaded[-1][0].logged and time.monotonic() < deadline:
            some, loaded = loaded[-100:], loaded[:-100]
            await asyncio.gather(*(self._journal.compact(*p) for p in some), return_exceptions=True)
        await self._journal.tidy(_COMPACT_SECONDS)
        await self._journal.close()

    async def read(self, name: str, look: Callable[[Held], Result], slow: bool = False) -> Result:
        """Look at a stream, a member or a fleet. If that is `slow`, it happens in a thread."""
        entry, key = self.catalogue.locate(name)
        if entry is None:
            raise not_found(name)

        def find() -> Result:
            state = entry.state
            if isinstance(state, FleetState) and key is not None:
                state = state.member(key) if key in state.members else None
            if state is None:
                raise not_found(name)
            return look(state)

        async def wait() -> Result:
            async with entry.lock:
                await self._load(entry)
                return await asyncio.to_thread(find) if slow else find()

        if entry.state and not (slow or entry.lock.locked()):
            return find()
        return await asyncio.shield(self._spawn(wait()))

    def seen(self, name: str, snapshot: Snapshot) -> float:
        """The time of a stream's newest row, or else of its latest write."""
        entry, key = self.catalogue.locate(name)
        return entry.stored.brief.seen if entry and key is None else float(last_at(snapshot[1]))

    def write(
        self, name: str, write: Write, origin: pb.Origin, fleet: bool = False
    ) -> "asyncio.Future[Outcome | Exception]":
        """Queue it at once, so that writes keep their order. A refusal is the future's result."""
        if self._closing.is_set():
            raise UnreachableError("the server is stopping")
        answer = asyncio.get_running_loop().create_future()
        self._route(_Job(name, write, origin, fleet, answer))
        return answer

    def _route(self, job: _Job) -> None:
        entry, key = self.catalogue.locate(job.name)
        try:
            job.source = source_of(job.origin, job.name, key)
            if entry is None and self.producers.was_done(job.source, job.write):
                return job.finish(Outcome(pb.Receipt(duplicates=span(job.write)), None))
            if entry is None and job.write.blank is None:
                raise not_found(job.name)
            if entry is None:
                self._limits.check("max_streams", len(self.catalogue.entries) + 1)
                entry = self.catalogue.claim(job.name, job.fleet)
        except EXPECTED_ERRORS as error:
            return job.finish(error)
        if key != job.write.key:
            job.write = job.write._replace(key=key)
        entry.queue.append(job)
        entry.writer = entry.writer or self._spawn(self._take_turns(entry))
        return None

    async def _take_turns(self, entry: Entry) -> None:
        while entry.queue:
            async with entry.lock:
                await self._turn(entry)
            if not entry.exists:
                self.catalogue.remove(entry)
                for job in entry.queue:
                    self._route(job)
                break
        entry.writer = None

    async def _turn(self, entry: Entry) -> None:
        # A creation or a deletion ends a turn: what follows may be for something else.
        ends = (i for i, job in enumerate(entry.queue, 1) if _ends_turn(entry, job.write))
        count = next(ends, len(entry.queue))
        jobs, entry.queue = entry.queue[:count], entry.queue[count:]
        tally, done = Tally(self.producers, self._journal, entry.stored.name), list[Write]()
        results: list[Outcome | Exception]
        try:
            if jobs[-1].write.action != Action.DELETE:
                self._journal.require_writable()
            results = await self._attempt_all(entry, jobs, tally, done)
            if done:
                deletion = done[-1] if done[-1].action == Action.DELETE else None
                await self._journal.save(entry.stored, entry.state, done, *tally.records(deletion))
                tally.publish(deletion)
                entry.exists = entry.state is not None
                entry.changed()
        except Exception as error:
            results = [error] * len(jobs)
            if done or not isinstance(error, StorageError):
                entry.state = None
        self._resize(entry, entry.stored.size)
        for job, result in zip(jobs, results, strict=True):
            job.finish(result)
            if job.write.rows and isinstance(result, Outcome):
                metrics.count_rows(result.receipt)

    async def _attempt_all(
        self, entry: Entry, jobs: list[_Job], tally: Tally, done: list[Write]
    ) -> list[Outcome | Exception]:
        try:
            await self._load(entry)
        except DamagedError as error:
            # What cannot be loaded can still be deleted.
            *others, last = jobs
            if last.write.action != Action.DELETE or last.write.key is not None:
                return [error] * len(jobs)
            if not tally.repeated(last.source, last.origin, last.write):
                tally.move(last.source, last.origin, last.write, set())
                done.append(last.write)
            return [*[error] * len(others), Outcome(pb.Receipt(), None)]
        return [await self._attempt(entry, job, tally, done) for job in jobs]

    async def _attempt(
        self, entry: Entry, job: _Job, tally: Tally, done: list[Write]
    ) -> Outcome | Exception:
        """Apply one write, and add it to `done` if it changed anything."""

        def room(model: Model, size: int) -> None:
            self._limits.check("max_predictors", model.predictors)
            if size > entry.size:
                self._limits.check("max_memory", (self.size - entry.size + size) / MIB)

        write, state, skipped = job.write, entry.state, 0
        try:
            write, ids = tally.sift(job.name, job.origin, write)
            sifted = span(job.write) - span(write)
            first = tally.repeated(job.source, job.origin, write)
            if state is None:
                if write.blank is None or write.key is not None:
                    raise not_found(job.name)
                state = await asyncio.to_thread(writes.create, write.blank, job.fleet, room)
            elif write.action == Action.CREATE and write.key is None:
                return Outcome(pb.Receipt(), state.model)
            if first == span(write) and not _only_labels(job.write):
                return Outcome(pb.Receipt(duplicates=first + sifted), state.model)
            write = write._replace(first=first) if first else write
            writes.require_member(state, write)
            if write.is_quick(state):
                state, skipped = writes.apply(state, write, room)
            else:
                state, skipped = await asyncio.to_thread(writes.apply, state, write, room)
        except Exception as error:
            if self._journal.durable and not isinstance(error, EXPECTED_ERRORS):
                raise  # It may be half applied, and only a reload can tell.
            return error
        entry.state = state
        self._resize(entry, writes.size_of(state) if state else 0)
        tally.move(job.source, job.origin, write, ids)
        done.append(write)
        receipt = pb.Receipt(
            used=span(write) - first - skipped, skipped=skipped, duplicates=first + sifted
        )
        return Outcome(receipt, state.model if state else None)

    async def _load(self, entry: Entry) -> None:
        if entry.exists and entry.state is None:
            entry.state = await asyncio.to_thread(self._journal.load, entry.stored)

    def _resize(self, entry: Entry, size: int) -> None:
        self.size, entry.size = self.size - entry.size + size, size

    async def _keep_house(self) -> None:
        # After a long stop, producers get some time to come back before any expires.
        period = min(self.producers.expiry / 2, _EXPIRE_SECONDS)
        due = time.monotonic() + period
        while not self._closing.is_set():
            if time.monotonic() > due:
                self.producers.expire(self.catalogue.entries)
                due = time.monotonic() + period
            await self._journal.tidy(_TIDY_SECONDS / 20)
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._closing.wait(), min(period, _TIDY_SECONDS))

    def _spawn(self, work: Coroutine[Any, Any, Result]) -> "asyncio.Task[Result]":
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task


def _only_labels(write: Write) -> bool:
    """Whether it has no rows and names y. The MQTT bridge claims a stream that way."""
    return write.rows is not None and not span(write) and bool(write.rows.labels.y_name)


def _ends_turn(entry: Entry, write: Write) -> bool:
    return not entry.exists or write.action == Action.DELETE
