"""The one object that every front calls. It takes and returns plain values."""

import asyncio
import bisect
import logging
import time
from collections.abc import AsyncGenerator, AsyncIterable, Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from itertools import islice
from operator import attrgetter
from typing import Any

from livefit.core.inputs.arguments import check_inference
from livefit.core.inputs.goal import Goal
from livefit.core.inputs.reading import Reading
from livefit.core.inputs.rows import Rows
from livefit.core.inputs.span import Span
from livefit.core.inputs.tags import selector
from livefit.core.model import Model
from livefit.core.options import parse_each
from livefit.core.states import codec, past
from livefit.core.states.fleet import FleetState
from livefit.core.states.forget import forget
from livefit.core.states.state import State
from livefit.core.statistics.results import Change, Columns, Comparison
from livefit.engine import metrics, writes
from livefit.engine.alerts import KINDS, Alert, Thresholds, alerts_of
from livefit.engine.backups import Backups
from livefit.engine.catalogue import Target
from livefit.engine.changes import NextChange
from livefit.engine.counters import Declared
from livefit.engine.creation import Creation
from livefit.engine.exports import Exports
from livefit.engine.feeding import Feeder, Predictors, Refusals
from livefit.engine.grants import ADMIN, READ, SCOPES, WRITE, Grant
from livefit.engine.jobs import Receipt
from livefit.engine.limits import MIB, Limits
from livefit.engine.listing import Listing
from livefit.engine.producers import Origin, Progress
from livefit.engine.reads import Answer, Inspection, Query
from livefit.engine.row_ids import Ids
from livefit.engine.rules import Rules
from livefit.engine.samples import Samples
from livefit.engine.store import Store
from livefit.engine.streams import Streams
from livefit.engine.writes import Action, Batch, RowsCodec, Write
from livefit.errors import AccessError, OptionsConflictError, StreamNotFoundError, UnreachableError
from livefit.names import check_fleet_name

_MAX_TABLE_PAGE = 2500  # With the longest keys, this is still under a client's default limit.
_QUICK_BYTES = 4 * MIB  # A larger window is read in a thread.
_RECHECK_SECONDS = 0.05  # The watchers of a member pause, as all the fleet's rows wake them.
_MODEL: Callable[[Any], Model] = attrgetter("model")

_log = logging.getLogger(__name__)


class Engine:
    """A name reaches its stream only through `authorize`, or through a caller's `listing`."""

    def __init__(
        self,
        store: Store | None,
        limits: Limits,
        producer_expiry: float,
        rows_codec: RowsCodec,
        rules: Rules,
    ) -> None:
        """It checks the whole store."""
        self._streams, self.limits = Streams(store, limits, producer_expiry, rows_codec), limits
        self._catalogue, self._producers = self._streams.catalogue, self._streams.producers
        self.rules, self._codec = rules, rows_codec
        self._creation = Creation(self._catalogue, limits, rules)
        self._backups = Backups(store)
        self._feeder = Feeder(self._streams, limits, rules, self._add_from_agent)
        self._exports = Exports(self._catalogue)
        self._watchers, self._stopping = 0, False
        self._arriving = 0  # The bytes of summaries that are on their way in.

    @property
    def stream_count(self) -> int:
        return len(self._catalogue.entries)

    @property
    def is_disk_failing(self) -> bool:
        return self._streams.journal.is_failing

    def running(self) -> AbstractAsyncContextManager[None]:
        """Do maintenance until the block ends. Then finish the writes and close the store."""
        return self._streams.running()

    def end_watches(self) -> None:
        self._stopping = True
        for entry in self._catalogue.entries.values():
            entry.wake_watchers()

    def authorize(
        self,
        grant: Grant,
        scope: int,
        name: str | None = None,
        fleet: bool | None = None,
        keys: Sequence[str] = (),
    ) -> Target:
        """Check the grant, and resolve the name. With no name, only the scope is checked.

        A fleet stands for all its members, unless `keys` says which of them are meant. A call that
        may create something says with `fleet` which kind it means.
        """
        if scope > grant.scope:
            needed, held = SCOPES[scope], SCOPES[grant.scope]
            raise AccessError(f"this needs a token of scope {needed}, not {held}")
        target = self._catalogue.resolve(name or "")
        if name is not None and grant.prefix:
            whole_fleet = target.is_fleet if fleet is None else fleet
            names = [f"{name}/" if whole_fleet else name]
            if keys and not f"{name}/".startswith(grant.prefix):
                names = [f"{name}/{key}" for key in keys]
            if not all(each.startswith(grant.prefix) for each in names):
                raise grant.refusal()
        return target

    def listing(self, grant: Grant) -> Listing:
        return Listing(self._streams, grant.prefix)

    def own_metrics(self, grant: Grant) -> bytes:
        """A caller with a prefix gets none, since they tell of other people's streams."""
        if grant.prefix:
            return b""
        metrics.STREAMS.set(self.stream_count)
        metrics.STATE_BYTES.set(self._catalogue.size)
        metrics.STATE_LIMIT.set(self.limits.max_memory * MIB)
        metrics.WATCHERS.set(self._watchers)
        metrics.PRODUCERS.set(self._producers.count)
        return metrics.report()

    async def open(
        self, grant: Grant, name: str, fleet: bool, options: dict[str, Any] | None
    ) -> tuple[Model, bool]:
        """Create it if it is absent. Return its model, and whether it is a member.

        `options` are those that the caller chose. With None, any that exist will do.
        """
        target = self.authorize(grant, READ, check_fleet_name(name) if fleet else name, fleet)
        if target.key is not None:  # A conflict with the fleet's options must create no member.
            parent = self._catalogue.resolve(name.partition("/")[0])
            self._creation.require_options(
                name, await self._streams.read(parent, _MODEL), options, True
            )
        try:
            model = await self._streams.read(target, _MODEL)
        except StreamNotFoundError:
            write = Write(
                Action.CREATE, blank=self._creation.blank_model(name, fleet, options or {})
            )
            await self._streams.write(self.authorize(grant, WRITE, name, fleet), write, fleet=fleet)
            model = await self._streams.read(target := self._catalogue.resolve(name), _MODEL)
        if target.is_fleet != fleet:
            raise OptionsConflictError(f"{name!r} exists as a {'stream' if fleet else 'fleet'}")
        self._creation.require_options(name, model, options, fleet or target.key is not None)
        return model, target.key is not None

    def add(
        self, grant: Grant, name: str, batch: Batch, origin: Origin, create: bool = False
    ) -> asyncio.Future[Receipt]:
        """Queue the rows at once. With `create`, a stream or a fleet that is absent is made."""
        rows, encoded, x_is_clock = batch
        if isinstance(rows, Reading):
            reading, many, keys = rows, None, None if rows.key is None else [rows.key]
        else:
            reading, many, keys = None, rows, (rows.keys.names or [""]) if rows.keys else None
        fleet = bool(create and keys)
        # A token for some members may neither create their fleet nor move its named producers.
        members = keys if keys and not (fleet or origin.named) else ()
        target = self.authorize(grant, WRITE, name, fleet or None, members)
        blank = self._creation.blank_model(name, fleet, {}) if create else None
        write = Write(Action.ADD, target.key, encoded, many, x_is_clock, blank, reading)
        return self._streams.write(target, write, origin, fleet)

    async def add_samples(
        self, grant: Grant, samples: Samples, predictors: Predictors, declared: Declared = None
    ) -> Refusals:
        """Fleets and members that are absent are made. Each row counts once, by its id."""
        self.authorize(grant, WRITE)
        return await self._feeder.feed(grant, samples, predictors, declared)

    async def merge(
        self, grant: Grant, name: str, parts: AsyncIterable[bytes], sizes: list[int], origin: Origin
    ) -> Receipt:
        """Merge the summary that the parts make up, or several that have these sizes."""
        self.authorize(grant, WRITE, name)  # A caller without the right must not fill the memory.
        data = bytearray()
        try:
            async for part in parts:
                data += part
                self._arriving += len(part)
                self.limits.check("max_summary", len(data) / MIB)
                self.limits.check("max_memory", self._arriving / MIB)
            whole: bytes | bytearray = data
            if sizes:
                whole = await asyncio.to_thread(writes.join, data, sizes, self.limits)
            write = Write(Action.MERGE, payload=whole, received=time.time())
            return await self._streams.write(self.authorize(grant, WRITE, name), write, origin)
        finally:
            self._arriving -= len(data)

    async def erase(self, grant: Grant, name: str, action: Action, key: str) -> Model | None:
        """Reset or delete it, with an idempotency key or "". Return its model afterwards."""
        target = self.authorize(grant, ADMIN, name)
        receipt = await self._streams.write(target, Write(action), Origin(key=key or None))
        if not receipt.duplicates:
            _log.info("%s %r", action.name.lower(), name)
        return receipt.model

    async def forget(self, grant: Grant, name: str, span: Span, key: str, dry_run: bool) -> int:
        """Return how many rows the span has. `key` is an idempotency key or ""."""
        if dry_run:
            target = self.authorize(grant, ADMIN, name)
            return await self._streams.read(target, lambda whole: forget(whole, span, True), True)
        return int((await self._repair(grant, name, Action.FORGET, span, key)).answer or 0)

    async def alter(self, grant: Grant, name: str, changes: dict[str, Any], key: str) -> Receipt:
        """Its answer says what each change does for past rows."""
        self.authorize(grant, ADMIN, name)
        self._creation.check_limits(parse_each(changes))
        return await self._repair(grant, name, Action.ALTER, changes, key)

    async def rename(self, grant: Grant, name: str, new: str, key: str) -> None:
        target = self.authorize(grant, ADMIN, name)
        self.authorize(grant, ADMIN, new, target.is_fleet)
        if target.key is None:
            self._creation.check_name(new, target.is_fleet)
        elif not new.startswith(head := name.removesuffix(target.key)):
            raise ValueError(f"a member stays in its fleet: the new name must start with {head!r}")
        await self._repair(grant, name, Action.RENAME, new, key)

    async def open_producer(self, grant: Grant) -> str:
        self.authorize(grant, WRITE)
        return await self._producers.issue()

    def close_producer(self, grant: Grant, producer: str) -> None:
        self.authorize(grant, WRITE)
        self._producers.release(producer)

    async def progress(self, grant: Grant, name: str, named: str) -> Progress:
        """Return how far a named producer has got, after any commit that is under way."""
        await self._streams.read(target := self.authorize(grant, READ, name), _MODEL)
        stream = name if target.key is None else name.partition("/")[0]
        return self._producers.progress(Origin(named=named).source(name, target.key), stream)

    async def model(self, grant: Grant, name: str) -> Model:
        return await self._streams.read(self.authorize(grant, READ, name), _MODEL)

    async def formula(self, grant: Grant, name: str) -> str | None:
        """That by which a writer's records are read, even if the stream has yet to be made."""
        entry = self._catalogue.resolve(name).entry
        if not name.startswith(grant.prefix):
            return None
        if not (entry and entry.exists):
            return self.rules.of_stream(name).options.get("formula")
        whole = self._catalogue.resolve(entry.manifest.name)
        model = entry.state.model if entry.state else await self._streams.read(whole, _MODEL)
        return model.options.formula

    async def read(self, grant: Grant, name: str, query: Query) -> Answer:
        if query.without and (query.inference != "classical" or query.span):
            raise ValueError("without gives only classical inference, of all rows")
        return await self._read_stream(self.authorize(grant, READ, name), query.run, query.is_slow)

    async def inspect(
        self, grant: Grant, name: str, inference: str, span: Span | None = None
    ) -> Inspection:
        target = self.authorize(grant, READ, name)
        check_inference(inference)
        return await self._read_stream(target, lambda s: Inspection.of(s, inference, span), True)

    async def periods(
        self, grant: Grant, name: str, every: float, span: Span, inference: str
    ) -> Columns:
        target = self.authorize(grant, READ, name)
        return await self._read_stream(
            target, lambda s: past.periods(s.memory, every, span, inference), True
        )

    async def change(self, grant: Grant, name: str, at: float, span: Span, level: float) -> Change:
        target = self.authorize(grant, READ, name)
        return await self._read_stream(
            target, lambda s: past.change_at(s.memory, at, span, level), True
        )

    async def watch(
        self, grant: Grant, name: str, query: Query, version: int = 0
    ) -> AsyncGenerator[Answer]:
        """Yield the latest answer whenever its version differs from the one before."""
        self.authorize(grant, READ, name)
        self.limits.check("max_watchers", self._watchers + 1)
        self._watchers += 1
        try:
            while not self._stopping:
                target, change = self.authorize(grant, READ, name), NextChange()
                if entry := target.entry:
                    change = entry.next_change = entry.next_change or change
                answer = await self._shared_read(change, target, query.probe)
                if answer.version != version and query.probe is not query:
                    answer = await self._shared_read(change, target, query)
                if answer.version != version:
                    version = answer.version
                    yield answer
                elif target.key is not None:
                    await asyncio.sleep(_RECHECK_SECONDS)
                await change.wait()
            raise UnreachableError("the server is stopping")
        finally:
            self._watchers -= 1

    async def table(
        self,
        grant: Grant,
        name: str,
        after: str | None,
        n: int,
        inference: str,
        goal: Goal | None,
        span: Span | None,
        where: list[str],
    ) -> tuple[Columns, bool]:
        """Return up to n rows of a fleet's table (with 0, a full page), and whether more follow."""

        def read_page(fleet: FleetState) -> tuple[Columns, bool]:
            keys, full = fleet.keys(), _MAX_TABLE_PAGE // (1 + fleet.model.k // 8)
            start = 0 if after is None else bisect.bisect_right(keys, after)
            size, later = min(n or full, full), map(keys.__getitem__, range(start, len(keys)))
            page = list(islice(filter(selector(where), later) if where else later, size + 1))
            return fleet.table(page[:size], inference, goal, span), len(page) > size

        return await self._read_fleet(self.authorize(grant, READ, name), read_page)

    async def compare(
        self,
        grant: Grant,
        name: str,
        prefix: str,
        term: str | None,
        level: float,
        span: Span | None,
        where: list[str],
    ) -> Comparison:
        target = self.authorize(grant, READ, name, keys=[prefix])
        return await self._read_fleet(
            target, lambda fleet: fleet.compare(prefix, term, level, span, where)
        )

    async def alerts(
        self, grant: Grant, prefix: str, thresholds: Thresholds
    ) -> tuple[list[Alert], int]:
        """The most pressing first, and how many streams were looked at."""
        groups = await self.listing(grant).estimates(
            prefix, bool, lambda m: m.has_limits or m.has_alarms
        )

        def find() -> list[Alert]:
            found = [each for group in groups for each in alerts_of(group, thresholds, time.time())]
            return sorted(
                found,
                key=lambda a: (KINDS.index(a.kind), a.remaining > 0 and a.remaining, a.stream),
            )

        return await asyncio.to_thread(find), sum(len(group.names) for group in groups)

    def backup(self, grant: Grant) -> AsyncGenerator[bytes]:
        """A copy of the store, in pieces."""
        self.authorize(grant, ADMIN)
        if grant.prefix:
            raise AccessError("a backup has every stream, so it needs a token with no prefix")
        _log.info("backup")
        return self._backups.download()

    def reserve_export(self, grant: Grant, name: str) -> AbstractAsyncContextManager[None]:
        """Wait for the memory that an export takes. The block must call `export` and send it."""
        return self._exports.reserve(self.authorize(grant, READ, name).entry)

    async def export(self, grant: Grant, name: str) -> bytes:
        return await self._streams.read(self.authorize(grant, READ, name), codec.encode, True)

    async def _add_from_agent(self, grant: Grant, name: str, rows: Rows, ids: Ids) -> Receipt:
        assert rows.keys
        target, blank = self.authorize(grant, WRITE, name, keys=rows.keys.names), None
        if not (target.entry and target.entry.exists):
            target, blank = (
                self.authorize(grant, WRITE, name, True),
                self._creation.blank_model(name, True, {}),
            )
        encoded, is_over_time = self._codec.encode(rows), rows.at is None
        write = Write(Action.ADD, None, encoded, rows, is_over_time, blank, is_from_agent=True)
        return await self._streams.write(target, write, Origin(row_ids=ids), True)

    async def _repair(
        self, grant: Grant, name: str, action: Action, argument: Any, key: str
    ) -> Receipt:
        target, write = self.authorize(grant, ADMIN, name), Write.repair(action, argument)
        receipt = await self._streams.write(target, write, Origin(key=key or None))
        if not receipt.duplicates:
            _log.info("%s %r: %r", action.name.lower(), name, argument)
        return receipt

    async def _shared_read(self, change: NextChange, target: Target, query: Query) -> Answer:
        """Many watchers mostly ask the same."""
        if query.without:
            return await self._read_stream(target, query.run, query.is_slow)
        if (answer := change.answers.get((target.name, query))) is None:
            answer = await self._read_stream(target, query.run, query.is_slow)
            change.remember((target.name, query), answer)
        return answer

    def _read_fleet[Result](
        self, target: Target, look: Callable[[FleetState], Result]
    ) -> Awaitable[Result]:
        def refuse(_: State) -> Result:
            raise ValueError(f"{target.name!r} is a stream, not a fleet")

        return self._streams.read(target, look if target.is_fleet else refuse, True)

    def _read_stream[Result](
        self, target: Target, look: Callable[[State], Result], slow: bool
    ) -> Awaitable[Result]:
        name, entry, _, is_fleet = target

        def refuse(_: FleetState) -> Result:
            raise ValueError(f"{name!r} is a fleet: name a member, as in '{name}/<key>'")

        if entry and entry.size > _QUICK_BYTES and entry.state and entry.state.model.options.window:
            slow = True
        return self._streams.read(target, refuse if is_fleet else look, slow)
