"""Commit the lone readings of all streams together, in one shared record.

A reading is gathered only if its stream is sure to use it. So it can be acknowledged as soon as it
is on disk, and wait in the stream's backlog until somebody reads. The stream's next transaction
moves the backlog to its own log, which frees the shared records in time.
"""

import asyncio
import struct
from collections import deque
from collections.abc import Callable
from itertools import islice
from typing import Any, cast

import numpy as np

from livefit.core.inputs.reading import Form
from livefit.engine import metrics
from livefit.engine.backlog import Backlog
from livefit.engine.catalogue import Catalogue, Entry
from livefit.engine.jobs import REFUSALS, Job, Receipt, fail
from livefit.engine.journal import Journal
from livefit.engine.limits import MIB, Limits
from livefit.engine.producers import PendingProgress, Producers, is_of_producer
from livefit.engine.row_ids import salt_of
from livefit.engine.samples import FORM, Samples

# Past so many readings, a backlog moves to its stream's log.
_MOST_FOR_STREAM, _MOST_FOR_FLEET = 2**11, 2**13
# The shared records hold about so many, or more for each stream and fleet that has a backlog.
_MOST_SHARED, _MOST_ALLOWED = 2**18, 2**22
_SHARED_FOR_STREAM, _SHARED_FOR_FLEET = 64, 2048
_ENOUGH_FOR_A_TRANSACTION = 4096  # Samples of one fleet.
_ENOUGH_TO_COMMIT = 256
_HEADROOM = 8  # Near the limit on memory, each reading is judged by itself.
# The id of a shared record, and its readings. Slow sensors make one each, so these are packed.
_SHARED_RECORD = struct.Struct("2q")
_USED, _DUPLICATE = Receipt(used=1), Receipt(duplicates=1)


class Gatherer:
    def __init__(
        self,
        journal: Journal,
        catalogue: Catalogue,
        producers: Producers,
        limits: Limits,
        flush: Callable[[Entry], None],
    ) -> None:
        """`flush` starts a transaction on a stream."""
        self._journal, self._catalogue, self._producers = journal, catalogue, producers
        self._most_bytes, self._flush = limits.max_memory * MIB, flush
        self._waiting: list[Job] = []
        self._waiting_samples = deque[tuple[Samples, list[Entry], asyncio.Future[None]]]()
        self._committer: asyncio.Task[None] | None = None
        self._committed = asyncio.Event()
        self._records = bytearray()
        self._shared = self._shared_ever = self._reserved = 0
        for number, readings in journal.shared_records:
            self._note_record(number, readings)
        journal.shared_records.clear()
        backlogs = [(e, b) for e in catalogue.entries.values() if (b := e.manifest.backlog)]
        self._backlogs = dict(sorted(backlogs, key=lambda pair: pair[1].first_record))
        self._allowed = sum(map(_allowance, self._backlogs))
        self._drop_unneeded_records()

    @property
    def with_backlog(self) -> list[Entry]:
        return list(self._backlogs)

    @property
    def _room(self) -> int:
        return self._most_bytes - self._catalogue.size - _HEADROOM * self._reserved

    def takes(self, entry: Entry, job: Job) -> bool:
        reading, intake = job.write.reading, entry.intake
        state: Any = entry.state
        if not (reading and intake and state and state.model is intake.model):
            return False
        if (job.write.key is None) == (reading.key is None):
            is_for_one = reading.key is None and not state.is_fleet
        else:
            is_for_one = state.is_fleet and _key_of(job) in state.members
        return (
            is_for_one
            and job.origin.named is None
            and job.origin.row_ids is None
            and self._room > (0 if entry.manifest.backlog else intake.outline_bytes)
            and intake.takes(reading)
        )

    def add(self, entry: Entry, job: Job) -> None:
        entry.gathering += 1
        self._waiting.append(job)
        self._committer = self._committer or asyncio.create_task(self._commit_all())

    def declined(self, samples: Samples) -> list[tuple[str, tuple[int, int]]]:
        """The fleets whose samples need a transaction, as `Samples.each` gives them.

        An agent is not told which rows are skipped, so only a refusal has to be ruled out.
        """
        entries, keys, has_room = self._catalogue.entries, samples.keys, self._room > 0
        lead = samples.values[:, 0].max(initial=0).item() - samples.received
        return [
            (name, (start, stop))
            for name, (start, stop) in samples.each()
            if not (
                has_room
                and (entry := entries.get(name))
                and not entry.writer
                and (intake := entry.intake)
                and (state := cast(Any, entry.state))
                and state.model is intake.model
                and intake.form is FORM
                and stop - start < _ENOUGH_FOR_A_TRANSACTION
                and lead <= intake.lead
                and all(map(state.members.__contains__, keys[start:stop]))
            )
        ]

    def add_samples(self, samples: Samples) -> asyncio.Future[None]:
        entries = list(map(self._catalogue.entries.__getitem__, samples.fleets))
        for entry in entries:
            entry.gathering += 1
            if entry.intake and entry.intake.model.options.has_time_window:
                entry.intake.expect(samples.values[:, 0].max(), len(samples.keys))
        done = asyncio.get_running_loop().create_future()
        self._waiting_samples.append((samples, entries, done))
        self._committer = self._committer or asyncio.create_task(self._commit_all())
        return done

    async def wait_for(self, entry: Entry) -> None:
        """Until none of its readings waits for a commit."""
        while entry.gathering:
            await self._committed.wait()

    def release(self, entry: Entry) -> None:
        """Take note that a transaction has committed the stream's backlog."""
        if backlog := self._backlogs.pop(entry, None):
            self._reserved -= backlog.reserved
            self._allowed -= _allowance(entry)
            entry.manifest.backlog = None
            self._drop_unneeded_records()

    async def close(self) -> None:
        if self._committer:
            await self._committer

    async def _commit_all(self) -> None:
        while self._waiting or self._waiting_samples:
            before = self._shared_ever
            if self._waiting:
                await self._let_others_join()
            # Samples that come during this commit could make a reading late that came before them.
            has_samples = bool(self._waiting_samples)
            if self._waiting:
                await self._finish_readings()
            if has_samples:
                await self._finish_samples(*self._waiting_samples.popleft())
            self._committed.set()
            self._committed.clear()
            self._flush_oldest(1 + 2 * (self._shared_ever - before) // _SHARED_FOR_STREAM)
        self._committer = None

    async def _finish_readings(self) -> None:
        jobs, self._waiting = self._waiting, []
        results: list[Receipt | Exception]
        try:
            results = await self._commit(jobs)
        except Exception as error:
            results = [error] * len(jobs)
        for job, result in zip(jobs, results, strict=True):
            job.target.entry.gathering -= 1  # type: ignore[union-attr]
            job.finish(result)

    async def _finish_samples(
        self, samples: Samples, entries: list[Entry], done: asyncio.Future[None]
    ) -> None:
        try:
            await self._commit_samples(samples)
            done.set_result(None)
        except Exception as error:
            fail(done, error)
        for entry in entries:
            entry.gathering -= 1

    async def _commit_samples(self, samples: Samples) -> None:
        self._journal.require_writable()
        salts = np.fromiter(map(salt_of, samples.fleets), np.uint64).repeat(samples.counts)
        row_ids, samples = self._producers.row_ids, samples._replace(ids=samples.ids ^ salts)
        if not (is_new := row_ids.are_new(samples.ids)).all():
            samples = samples.only(is_new)
        if samples.fleets:
            number = await self._journal.commit_samples(
                samples, [ids := row_ids.record("", samples.ids)]
            )
            row_ids.load(ids)
            self._note_record(number, len(samples.keys))
            entries, (_, _, keys, values, _, received) = self._catalogue.entries, samples
            data, size = values.tobytes(), 8 * FORM.width
            for name, (start, stop) in samples.each():
                entry = entries[name]
                backlog = entry.manifest.backlog or self._new_backlog(entry, FORM, number)
                backlog.extend(keys[start:stop], data[size * start : size * stop], received)
                self._grew(entry, backlog, stop - start)
        metrics.count_rows(len(samples.keys), 0, len(is_new) - len(samples.keys))

    async def _let_others_join(self) -> None:
        """Wait while each turn of the event loop brings more readings."""
        count = 0
        while count < len(self._waiting) < _ENOUGH_TO_COMMIT:
            count = len(self._waiting)
            await asyncio.sleep(0)
            await asyncio.sleep(0)  # A gRPC message takes two turns.

    async def _commit(self, jobs: list[Job]) -> list[Receipt | Exception]:
        self._journal.require_writable()
        pending: dict[str, PendingProgress] = {}
        results = [self._count_once(job, pending) if job.source else _USED for job in jobs]
        new: list[Any] = [job for job, result in zip(jobs, results, strict=True) if result is _USED]
        readings = [(j.target.entry.manifest.name, _key_of(j), j.write.reading) for j in new]
        progress = [record for each in pending.values() for record in each.records()]
        # A producer's record is replaced at each reading, so it too can wait in the backlog.
        passing = [record for record in progress if is_of_producer(record)]
        lasting = [record for record in progress if not is_of_producer(record)]
        if readings:
            number = await self._journal.commit_readings(readings, passing, lasting)
            self._note_record(number, len(readings))
            for job, (_, key, reading) in zip(new, readings, strict=True):
                entry = job.target.entry
                backlog = entry.manifest.backlog or self._new_backlog(entry, reading.form, number)
                backlog.append(key, reading.values, reading.received)
                self._grew(entry, backlog, 1)
            for record in progress:
                self._producers.load(record)
            for record in passing:
                self._backlogs[self._catalogue.entries[record.stream]].progress[record.id] = record
        metrics.count_rows(len(new), 0, results.count(_DUPLICATE))
        return results

    def _count_once(self, job: Job, pending: dict[str, PendingProgress]) -> Receipt | Exception:
        name = job.target.entry.manifest.name  # type: ignore[union-attr]
        if (progress := pending.get(name)) is None:
            progress = pending[name] = PendingProgress(self._producers, name)
        try:
            write, ids = progress.deduplicate(job.target.name, job.source, job.origin, job.write)
        except REFUSALS as error:
            return error
        if write.duplicates:
            return _DUPLICATE
        progress.advance(job.source, job.origin, write, ids)
        return _USED

    def _note_record(self, number: int, readings: int) -> None:
        self._records += _SHARED_RECORD.pack(number, readings)
        self._shared += readings
        self._shared_ever += readings

    def _new_backlog(self, entry: Entry, form: Form, record: int) -> Backlog:
        backlog = self._backlogs[entry] = entry.manifest.backlog = Backlog(form, record)
        assert entry.intake
        backlog.reserved = entry.intake.outline_bytes // _HEADROOM  # Known, so no headroom.
        self._reserved += backlog.reserved
        self._allowed += _allowance(entry)
        return backlog

    def _grew(self, entry: Entry, backlog: Backlog, readings: int) -> None:
        assert entry.intake
        backlog.reserved += (size := readings * entry.intake.reading_bytes)
        self._reserved += size
        if entry.next_change:
            entry.wake_watchers()
        if backlog.count > (_MOST_FOR_FLEET if backlog.keys else _MOST_FOR_STREAM):
            self._flush(entry)

    def _flush_oldest(self, most: int) -> None:
        """A few at each commit, so that no sensor waits for them all."""
        if self._shared > max(_MOST_SHARED, min(self._allowed, _MOST_ALLOWED)):
            idle = (entry for entry in self._backlogs if not entry.writer)
            for entry in list(islice(idle, most)):
                self._flush(entry)

    def _drop_unneeded_records(self) -> None:
        oldest = next(iter(self._backlogs.values()), None)
        while self._records:
            number, count = _SHARED_RECORD.unpack_from(self._records)
            if oldest and oldest.first_record <= number:
                break
            del self._records[: _SHARED_RECORD.size]  # A bytearray does this without moving.
            self._shared -= count
            self._journal.discard([number])


def _allowance(entry: Entry) -> int:
    return _SHARED_FOR_FLEET if entry.manifest.fleet else _SHARED_FOR_STREAM


def _key_of(job: Job) -> str | None:
    return job.write.reading.key if job.write.key is None else job.write.key  # type: ignore[union-attr]
