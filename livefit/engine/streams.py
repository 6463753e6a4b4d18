"""Read and write streams, so that nobody sees what is not committed.

A stream's waiting writes are applied in one transaction, under its lock and in a task that no
cancelled call can interrupt. The lock is held until they are committed, or else undone by a reload.
Lone readings mostly need no transaction: see `gathering`.
"""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Coroutine
from functools import partial
from itertools import takewhile
from typing import Any

import numpy as np

from livefit.core.kernels.entries import policy
from livefit.core.model import Model
from livefit.engine import metrics, writes
from livefit.engine.backlog import Intake
from livefit.engine.catalogue import Catalogue, Entry, Target
from livefit.engine.catching_up import catch_up, catch_up_if_quick
from livefit.engine.gathering import Gatherer
from livefit.engine.jobs import REFUSALS, Job, Receipt
from livefit.engine.journal import Journal
from livefit.engine.limits import MIB, Limits
from livefit.engine.manifest import NO_CHANGES, Changes
from livefit.engine.producers import NO_ORIGIN, Origin, PendingProgress, Producers
from livefit.engine.samples import FORM, Samples
from livefit.engine.store import Store
from livefit.engine.writes import Action, RowsCodec, Write
from livefit.errors import DamagedError, StorageError, UnreachableError

_VACUUM_SECONDS = 1.0
_TRANSACTION_SECONDS = 0.05
_EXPIRE_SECONDS = 600.0
_COMPACT_SECONDS = 5.0  # What shutdown cannot compact in this time stays in the log.


class Streams:
    def __init__(
        self, store: Store | None, limits: Limits, expiry: float, codec: RowsCodec
    ) -> None:
        self.journal, self._limits, self._codec = Journal(store), limits, codec
        self.producers = Producers(self.journal, limits, expiry, codec)
        self.catalogue = Catalogue(self.journal.recover(self.producers.load))
        self._gatherer = Gatherer(self.journal, self.catalogue, self.producers, limits, self._flush)
        self._tasks: set[asyncio.Task[Any]] = set()
        self._closing = asyncio.Event()

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        self._spawn(self._maintain())
        try:
            yield
        finally:
            self._closing.set()
            while self._tasks:
                await asyncio.wait(self._tasks)
            await self._gatherer.close()
            await self._compact_longest_logs()
            await self.journal.vacuum(_COMPACT_SECONDS)
            await self.journal.close()

    async def read[Result](
        self, target: Target, look: Callable[[Any], Result], slow: bool = False
    ) -> Result:
        """Call `look` with the target's committed state. If it is `slow`, it runs in a thread."""
        if (entry := target.entry) is None:
            raise target.not_found()
        slow |= policy.is_waiting
        is_ready = entry.state and not (slow or entry.lock.locked())
        if is_ready and catch_up_if_quick(entry, self.catalogue):
            return look(target.state())

        async def under_lock() -> Result:
            async with entry.lock:
                await self._load(entry)
                if slow:
                    return await asyncio.to_thread(lambda: look(target.state()))
                return look(target.state())

        return await asyncio.shield(self._spawn(under_lock()))

    @property
    def behind(self) -> list[Entry]:
        """Those whose main figures are out of date until they are next read."""
        return [e for e in self._gatherer.with_backlog if e.is_behind and not e.manifest.fleet]

    def write(
        self, target: Target, write: Write, origin: Origin = NO_ORIGIN, fleet: bool = False
    ) -> asyncio.Future[Receipt]:
        """Queue the write at once, so that writes keep their order."""
        if self._closing.is_set():
            raise UnreachableError("the server is stopping")
        answer = asyncio.get_running_loop().create_future()
        self._enqueue(Job(target, write, origin, fleet, answer))
        return answer

    async def gather(
        self, samples: Samples, excluded: Collection[str]
    ) -> tuple[list[tuple[str, tuple[int, int]]], Awaitable[Any]]:
        """Commit the samples that need no transaction. Returns the others, and that commit."""
        entries = self.catalogue.entries
        if writers := [
            e.writer for name in samples.fleets if (e := entries.get(name)) and e.writer
        ]:
            # Else a busy agent would keep its fleets in transactions for ever.
            await asyncio.wait(writers, timeout=_TRANSACTION_SECONDS)
        if self._closing.is_set():
            raise UnreachableError("the server is stopping")
        others = self._gatherer.declined(samples)
        if excluded:
            excluded = {*excluded, *(name for name, _ in others)}
            others = [each for each in samples.each() if each[0] in excluded]
        if len(others) == len(samples.fleets):
            return others, asyncio.gather()
        if others:
            is_gathered = np.ones(len(samples.keys), bool)
            for _, (start, stop) in others:
                is_gathered[start:stop] = False
            samples = samples.only(is_gathered)
        return others, asyncio.shield(self._gatherer.add_samples(samples))

    def _flush(self, entry: Entry) -> None:
        """Start a transaction that commits nothing but the stream's backlog."""
        if not (entry.writer or self._closing.is_set()):
            self.write(self.catalogue.resolve(entry.manifest.name), Write(Action.CREATE))

    def _enqueue(self, job: Job) -> None:
        name, entry, key, _ = job.target
        try:
            job.source = job.origin.source(name, key)
            if entry is None:
                if self.producers.was_committed(job.source, job.write):  # Such as a deletion.
                    return job.finish(Receipt(duplicates=job.write.length))
                if job.write.blank is None:
                    raise job.target.not_found()
                self._limits.check("max_streams", len(self.catalogue.entries) + 1)
                entry = self.catalogue.reserve(name, job.fleet)
        except REFUSALS as error:
            return job.finish(error)
        if key != job.write.key:
            job.write = job.write._replace(key=key)
        if not entry.writer and self._gatherer.takes(entry, job):
            return self._gatherer.add(entry, job)
        entry.queue.append(job)
        entry.writer = entry.writer or self._spawn(self._drain_queue(entry))
        return None

    async def _drain_queue(self, entry: Entry) -> None:
        while entry.queue:
            await self._gatherer.wait_for(entry)
            async with entry.lock:
                await self._transact(entry)
            if not entry.exists:
                self.catalogue.remove(entry)
                for job in entry.queue:
                    job.target = self.catalogue.resolve(job.target.name)
                    self._enqueue(job)
                break
            # Readings that came meanwhile would keep a busy fleet in transactions for ever.
            leading = list(takewhile(partial(self._gatherer.takes, entry), entry.queue))
            del entry.queue[: len(leading)]
            for job in leading:
                self._gatherer.add(entry, job)
        entry.writer = None

    async def _transact(self, entry: Entry) -> None:
        count = _length_of_transaction(entry.queue) if entry.exists else 1
        while count > 1 and self._gatherer.takes(entry, entry.queue[count - 1]):
            count -= 1
        jobs, entry.queue = entry.queue[:count], entry.queue[count:]
        pending, done = PendingProgress(self.producers, entry.manifest.name), list[Write]()
        results: list[Receipt | Exception]
        for job in jobs:
            job.write = job.write.with_rows(self._codec)
        try:
            if jobs[-1].write.action != Action.DELETE:
                self.journal.require_writable()
            try:
                await self._load(entry)
            except DamagedError as error:
                await self._log_backlog_of_damaged(entry)
                results = _delete_damaged(jobs, pending, done, error)
            else:
                done += self._backlog_to_log(entry)
                results = [await self._apply(entry, job, pending, done) for job in jobs]
            if done:
                changes = entry.manifest.with_progress(pending.changes(done[-1]))
                if entry.manifest.fleet:
                    changes[0].extend(self.producers.renewals.records(entry.manifest.name, done))
                    changes[0].extend(self.producers.counters.renamed(entry.manifest.name, done))
                if done[-1].action == Action.RENAME and done[-1].key is None:
                    await self._move(entry, done[-1].argument, changes)
                else:
                    await self.journal.save(entry.manifest, entry.state, done, changes)
                self.producers.publish(entry.manifest.name, changes)
                self._gatherer.release(entry)
                entry.exists = entry.state is not None
                entry.wake_watchers()
        except Exception as error:
            results = [error] * len(jobs)
            if done or not isinstance(error, StorageError):
                entry.state = None
        self.catalogue.resize(entry, entry.manifest.size)
        for job, result in zip(jobs, results, strict=True):
            job.finish(result)
            if job.write.rows and isinstance(result, Receipt):
                metrics.count_rows(result.used, result.skipped, result.duplicates)

    def _backlog_to_log(self, entry: Entry) -> list[Write]:
        rows = entry.manifest.backlog and entry.manifest.backlog.rows()
        return [Write(Action.ADD, None, self._codec.encode(rows), rows)] if rows else []

    async def _log_backlog_of_damaged(self, entry: Entry) -> None:
        """Otherwise it would keep all later shared records for ever."""
        if logged := self._backlog_to_log(entry):
            manifest, progress = entry.manifest, entry.manifest.with_progress(NO_CHANGES)
            await self.journal.log(manifest, logged, manifest.size, manifest.figures, progress)
            self._gatherer.release(entry)

    async def _move(self, entry: Entry, name: str, changes: Changes) -> None:
        """The new name is held until the commit, and calls for it wait."""
        assert entry.state
        heir = self.catalogue.reserve(name, entry.manifest.fleet)
        try:
            async with heir.lock:
                await self.journal.move(entry.manifest, heir.manifest, entry.state, changes)
                heir.state, heir.exists, entry.state = entry.state, True, None
                self.catalogue.resize(heir, heir.manifest.size)
        finally:
            if not (heir.exists or heir.writer):
                self.catalogue.remove(heir)

    async def _apply(
        self, entry: Entry, job: Job, pending: PendingProgress, done: list[Write]
    ) -> Receipt | Exception:
        """Apply one write, and add it to `done` if it changed anything."""

        def check_size(model: Model, size: int) -> None:
            self._limits.check("max_predictors", model.predictors)
            if size > entry.size:
                self._limits.check("max_memory", (self.catalogue.size - entry.size + size) / MIB)

        state, sent, outcome = entry.state, job.write.length, 0
        try:
            write, ids = pending.deduplicate(job.target.name, job.source, job.origin, job.write)
            new = write.length - write.duplicates
            if state is None:
                if write.blank is None or write.key is not None:
                    raise job.target.not_found()
                state = writes.create(write.blank, job.fleet, check_size)
            elif write.action == Action.CREATE and write.key is None:
                return Receipt(model=state.model)
            # A batch with no rows may still name y. The MQTT bridge claims a stream that way.
            if not new and (sent or not (write.rows and write.rows.labels.y_name)):
                earlier = pending.earlier_answer(job.source, write)
                return Receipt(duplicates=sent, model=state.model, answer=earlier)
            if write.key is not None and write.blank is None:
                writes.require_member(state, write.key)
            if write.action == Action.RENAME and write.key is None:
                self.catalogue.require_free(write.argument, state.is_fleet)
            elif write.is_quick(state):
                state, outcome = writes.apply(state, write, check_size)
            else:
                state, outcome = await asyncio.to_thread(writes.apply, state, write, check_size)
        except Exception as error:
            if self.journal.durable and not isinstance(error, REFUSALS):
                raise  # It may be half applied, and only a reload can tell.
            return error
        entry.state = state
        self.catalogue.resize(entry, state.size() if state else 0)
        pending.advance(job.source, job.origin, write, ids, outcome)
        done.append(write)
        if state and write.reading:
            entry.intake = Intake(state, write.reading.form)
        elif state and write.is_from_agent and write.x_is_clock:
            entry.intake = Intake(state, FORM)
        elif state and entry.intake:
            entry.intake.follow(state)
        entry.manifest.is_fed |= write.is_from_agent
        skipped, answer = (outcome, None) if write.rows else (0, outcome)
        return Receipt(new - skipped, skipped, sent - new, state.model if state else None, answer)

    async def _load(self, entry: Entry) -> None:
        """Have all that is committed in its state. The caller holds the lock."""
        if entry.exists and entry.state is None:
            if backlog := entry.manifest.backlog:
                backlog.learned = 0
            entry.state = await asyncio.to_thread(self.journal.load, entry.manifest, self._codec)
        await catch_up(entry, self.catalogue)

    async def _maintain(self) -> None:
        # After a long stop, producers get some time to come back before any expires.
        period = min(self.producers.expiry / 2, _EXPIRE_SECONDS)
        due = time.monotonic() + period
        while not self._closing.is_set():
            if time.monotonic() > due:
                self.producers.expire(self.catalogue.entries)
                due = time.monotonic() + period
            await self.journal.vacuum(_VACUUM_SECONDS / 20)
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._closing.wait(), min(period, _VACUUM_SECONDS))

    async def _compact_longest_logs(self) -> None:
        loaded = [entry for entry in self.catalogue.entries.values() if entry.state]
        waiting = sorted(filter(_replay_cost, loaded), key=_replay_cost)
        deadline = time.monotonic() + _COMPACT_SECONDS
        while waiting and time.monotonic() < deadline:
            some, waiting = waiting[-100:], waiting[:-100]
            await asyncio.gather(*map(self._compact, some), return_exceptions=True)

    async def _compact(self, entry: Entry) -> None:
        await self._load(entry)
        assert entry.state
        await self.journal.compact(entry.manifest, entry.state)
        self._gatherer.release(entry)

    def _spawn[Result](self, work: Coroutine[Any, Any, Result]) -> asyncio.Task[Result]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task


def _replay_cost(entry: Entry) -> int:
    backlog = entry.manifest.backlog
    return entry.manifest.replay_cost + (8 * len(backlog.values) if backlog else 0)


def _length_of_transaction(queue: list[Job]) -> int:
    """A deletion ends one, as what follows may be for something else. A renaming stands alone."""
    for i, job in enumerate(queue):
        if job.write.action == Action.DELETE:
            return i + 1
        if job.write.action == Action.RENAME:
            return max(i, 1)
    return len(queue)


def _delete_damaged(
    jobs: list[Job], pending: PendingProgress, done: list[Write], error: DamagedError
) -> list[Receipt | Exception]:
    """Refuse every write to a stream that cannot be loaded, except its deletion."""
    *others, last = jobs
    if last.write.action != Action.DELETE or last.write.key is not None:
        raise error
    write, ids = pending.deduplicate(last.target.name, last.source, last.origin, last.write)
    if not write.duplicates:
        pending.advance(last.source, last.origin, write, ids)
        done.append(write)
    return [*[error] * len(others), Receipt()]
