"""Tell an agent's counters from its gauges, and give each counter's total in place of its value."""

import asyncio
import contextlib
import functools
import math
import time
from collections.abc import Mapping

import msgspec
import numpy as np

from livefit.core.numerics.arrays import Ints
from livefit.core.numerics.estimate import NEWEST_AT, NEWEST_Y
from livefit.core.options import Options
from livefit.core.states.fleet import FleetState
from livefit.engine.counter import Counter, Evidence
from livefit.engine.grants import Grant
from livefit.engine.rules import Rules
from livefit.engine.samples import Samples
from livefit.engine.streams import Streams
from livefit.errors import DamagedError, StreamNotFoundError

# Whether each metric is a counter, for those that a request declares. None if its protocol has
# neither types nor Prometheus' names.
Declared = Mapping[str, bool] | None

_ENDINGS = "_total", "_count", "_sum", "_bucket"
_COUNTER, _GAUGE = b"\1", b"\0"
_MOST_DECLARED, _LONGEST_NAME = 100_000, 255
_AT_ONCE = 10_000  # Samples, before other work gets a turn.
_QUICK_MEMBERS = 100
_NO_ROW = -math.inf, -math.inf
_LONGEST_LEAD = 86_400  # After a sample from further ahead, all others would seem late.


class Counters:
    def __init__(self, streams: Streams, rules: Rules) -> None:
        self._streams, self._records = streams, streams.producers.counters
        self._rules, self._is_counter = rules, functools.lru_cache(2**14)(self._classify)
        self._unsaved: dict[str, Counter] = {}  # By the member's name. A failed commit leaves some.
        self._lock = asyncio.Lock()

    async def undo_resets(self, grant: Grant, samples: Samples, declared: Declared) -> None:
        """Change the values in place. Their ids stay, so a sample that is resent counts once."""
        if declared is None and not any(self._is_counter(name, False) for name in samples.fleets):
            return
        async with self._lock:
            await self._declare(grant, declared or {})
            await self._to_totals(grant, samples, declared is not None)
            # No total may be stored before the reset that it depends on.
            unsaved = {
                name: msgspec.msgpack.encode(c.evidence) for name, c in self._unsaved.items()
            }
            await self._records.commit(unsaved)
            for counter in self._unsaved.values():
                counter.is_saved = True
            self._unsaved.clear()

    async def forget_refused(self, samples: Samples, refused: Ints) -> None:
        """Otherwise series beyond the server's limits would still take memory."""
        is_refused = np.zeros(len(samples.keys), bool)
        is_refused[refused] = True
        samples = samples.only(is_refused)
        for fleet, (start, stop) in samples.each():
            if keys := self._records.loaded.get(fleet, {}).keys() & samples.keys[start:stop]:
                for key in keys - (await self._newest_rows(fleet, keys)).keys():
                    self._records.forget(f"{fleet}/{key}")

    async def _declare(self, grant: Grant, declared: Mapping[str, bool]) -> None:
        """A gauge stays one, since jobs may disagree and a false reset does the greater harm."""
        changes: dict[str, bytes] = {}
        for fleet, is_counter in declared.items():
            kind = _COUNTER if is_counter else _GAUGE
            is_fleet = "/" not in fleet and len(fleet) <= _LONGEST_NAME
            is_news = self._records.get(fleet, None) not in (kind, _GAUGE)
            has_room = self._records.fleet_count + len(changes) < _MOST_DECLARED
            if is_fleet and is_news and has_room and f"{fleet}/".startswith(grant.prefix):
                changes[fleet] = kind
        if changes:
            await self._records.commit(changes)
            self._is_counter.cache_clear()

    def _classify(self, fleet: str, has_types: bool) -> bool | None:
        """None if only its name suggests so. Each series must then show it."""
        if (ruled := self._rules.of_stream(fleet).counter) is not None or not has_types:
            return bool(ruled)
        if kind := self._records.get(fleet, None):
            return kind == _COUNTER
        return None if fleet.endswith(_ENDINGS) else False

    async def _to_totals(self, grant: Grant, samples: Samples, has_types: bool) -> None:
        keys, (times, values) = samples.keys, samples.values.T.tolist()
        order = samples.oldest_first()
        loaded = {} if grant.prefix else self._records.loaded  # `_load` checks a prefix.
        fed, latest = set(samples.fleets), samples.received + _LONGEST_LEAD
        for fleet, (start, stop) in samples.each():
            is_counter = self._is_counter(fleet, has_types)
            if is_counter is False or self._only_names_a_family(fleet, fed):
                continue
            # What the stream would skip is no reading, and must reach it as it is.
            options = self._loaded_options(fleet) or await self._options(fleet)
            missing, (low, high) = options.missing, options.y_range
            is_sure, own = bool(is_counter), loaded.get(fleet, {})
            has_loaded = False
            for i in order[start:stop]:
                if not ((counter := own.get(keys[i])) or has_loaded):
                    own, has_loaded = await self._load(grant, fleet, set(keys[start:stop])), True
                    counter = own.get(keys[i])
                is_reading = low <= values[i] <= high and values[i] not in missing
                if counter and is_reading and times[i] <= latest:
                    values[i] = counter.total(times[i], values[i], is_sure)
                    if not counter.is_saved:
                        self._unsaved[f"{fleet}/{keys[i]}"] = counter
                if i and not i % _AT_ONCE:
                    await asyncio.sleep(0)
        samples.values[:, 1] = values

    def _only_names_a_family(self, fleet: str, fed: set[str]) -> bool:
        """OpenMetrics declares the counter "x_total" as "x", and a gauge may have that name."""
        total = f"{fleet}_total"
        return (
            (total in fed or total in self._streams.catalogue.fleets)
            and self._records.get(total, None) == _COUNTER
            and self._rules.of_stream(fleet).counter is None
        )

    def _loaded_options(self, fleet: str) -> Options | None:
        """A read would first learn all its backlog."""
        entry = self._streams.catalogue.entries.get(fleet)
        return entry.state.model.options if entry and entry.state else None

    async def _options(self, fleet: str) -> Options:
        """Those that it has, or will be given."""

        def look(state: FleetState) -> Options:
            return state.model.options

        with contextlib.suppress(StreamNotFoundError, DamagedError):
            return await self._streams.read(self._streams.catalogue.resolve(fleet), look)
        return Options.parse(self._rules.of_stream(fleet).options, fleet=True)

    async def _load(self, grant: Grant, fleet: str, keys: set[str]) -> dict[str, Counter]:
        """The counters of those of these members that the caller may write."""
        known = self._records.loaded.get(fleet, {})
        own = {key: known.get(key) for key in keys if f"{fleet}/{key}".startswith(grant.prefix)}
        newest = await self._newest_rows(fleet, {key for key in own if not own[key]})
        return {
            key: counter or self._new_counter(fleet, key, *newest.get(key, _NO_ROW))
            for key, counter in own.items()
        }

    def _new_counter(self, fleet: str, key: str, at: float, total: float) -> Counter:
        data = self._records.get(fleet, key)
        evidence = msgspec.msgpack.decode(data, type=Evidence) if data else Evidence()
        counter = self._records.loaded.setdefault(fleet, {})[key] = Counter(evidence, at, total)
        return counter

    async def _newest_rows(self, fleet: str, keys: set[str]) -> dict[str, tuple[float, float]]:
        """The time and y of each that is a member."""

        def look(state: FleetState) -> dict[str, tuple[float, float]]:
            members = [key for key in keys if key in state.members]
            rows = state.estimates(members)[0].latest[:, [NEWEST_AT, NEWEST_Y]].tolist()
            latest = time.time() + _LONGEST_LEAD
            return {
                key: (at, y) if -math.inf < at <= latest else _NO_ROW
                for key, (at, y) in zip(members, rows, strict=True)
            }

        if keys and (target := self._streams.catalogue.resolve(fleet)).is_fleet:
            with contextlib.suppress(StreamNotFoundError, DamagedError):
                return await self._streams.read(target, look, len(keys) > _QUICK_MEMBERS)
        return {}
