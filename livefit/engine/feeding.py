"""Take an agent's samples. A refusal costs only the rows of its fleet, or of its new series."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from livefit.core.inputs.keys import from_objects
from livefit.core.inputs.rows import Labels, Rows
from livefit.core.numerics.arrays import Floats, Ints
from livefit.engine.counters import Counters, Declared
from livefit.engine.grants import Grant
from livefit.engine.limits import Limits
from livefit.engine.row_ids import Ids
from livefit.engine.rules import Rules
from livefit.engine.samples import FORM, Samples
from livefit.engine.streams import Streams
from livefit.errors import DamagedError, StreamNotFoundError

# For the fleets whose x is not the time: the names of their predictors, and the values of those.
Predictors = Mapping[str, tuple[tuple[str, ...], Floats]]
Refusals = list[tuple[Ints, Exception]]  # Each has the positions of its rows among the samples.
Add = Callable[[Grant, str, Rows, Ids], Awaitable[Any]]


class _Part(NamedTuple):
    """The samples of one fleet."""

    rows: Rows
    ids: Ids
    positions: Ints

    def take(self, chosen: Any) -> _Part:
        rows = self.rows.take(chosen)
        rows = rows._replace(keys=rows.keys and rows.keys.compact())
        return _Part(rows, self.ids[chosen], self.positions[chosen])


class Feeder:
    def __init__(self, streams: Streams, limits: Limits, rules: Rules, add: Add) -> None:
        """`add` writes one fleet's rows in a transaction, and creates the fleet if need be."""
        self._streams, self._limits, self._add = streams, limits, add
        self._admitting = asyncio.Lock()
        self._counters = Counters(streams, rules)

    async def feed(
        self, grant: Grant, samples: Samples, predictors: Predictors, declared: Declared
    ) -> Refusals:
        await self._counters.undo_resets(grant, samples, declared)
        if refusals := await self._store(grant, samples, predictors):
            await self._counters.forget_refused(samples, np.concatenate([r for r, _ in refusals]))
        return refusals

    async def _store(self, grant: Grant, samples: Samples, predictors: Predictors) -> Refusals:
        self._streams.producers.renewals.apply(samples)
        excluded = list(predictors)
        if grant.prefix:
            excluded += [name for name in samples.fleets if not f"{name}/".startswith(grant.prefix)]
        others, gathered = await self._streams.gather(samples, excluded)
        try:
            parts, refusals = {}, Refusals()
            for name, (start, stop) in others:
                part = _part_of(samples, start, stop, predictors.get(name))
                if (is_foreign := self._foreign(grant, name, part.rows)).any():
                    refusals.append((part.positions[is_foreign], grant.refusal()))
                    part = part.take(~is_foreign)
                if len(part.ids):
                    parts[name] = part
                await asyncio.sleep(0)
            refusals += await self._transact(grant, parts) if parts else []
        finally:
            await gathered
        return refusals

    def _foreign(self, grant: Grant, name: str, rows: Rows) -> Any:
        """The rows that it may not write. A token for some members cannot create their fleet."""
        assert rows.keys
        if f"{name}/".startswith(grant.prefix):
            return np.zeros(0, bool)
        exists = name in self._streams.catalogue.fleets
        are_own = [exists and f"{name}/{key}".startswith(grant.prefix) for key in rows.keys.names]
        return ~np.array(are_own)[rows.keys.codes]

    async def _transact(self, grant: Grant, parts: dict[str, _Part]) -> Refusals:
        if not any([await self._new_keys(name, part.rows) for name, part in parts.items()]):
            return await self._write(grant, parts)
        async with self._admitting:
            catalogue, refusals = self._streams.catalogue, Refusals()
            manifests = (catalogue.entries[name].manifest for name in catalogue.fleets)
            count = int(sum(each.figures.n for each in manifests if each.is_fed))
            for name, part in list(parts.items()):
                new, keys = await self._new_keys(name, part.rows), part.rows.keys
                room = max(self._limits.max_series - count, 0)
                if keys and (refused := set(new[room:])):
                    is_refused = np.array([key in refused for key in keys.names])[keys.codes]
                    error = self._limits.refusal("max_series", count + len(new))
                    refusals.append((part.positions[is_refused], error))
                    parts[name] = part.take(~is_refused)
                count += min(len(new), room)
            return refusals + await self._write(grant, parts)

    async def _write(self, grant: Grant, parts: dict[str, _Part]) -> Refusals:
        async def write(name: str, part: _Part) -> Refusals:
            try:
                await self._add(grant, name, part.rows, part.ids)
            except Exception as error:
                return [(part.positions, error)]
            return []

        tasks = []
        for name, part in parts.items():
            if len(part.ids):
                tasks.append(asyncio.create_task(write(name, part)))
                await asyncio.sleep(0)
        return [refusal for some in await asyncio.gather(*tasks) for refusal in some]

    async def _new_keys(self, name: str, rows: Rows) -> list[str]:
        assert rows.keys
        keys, target = rows.keys.names, self._streams.catalogue.resolve(name)
        if target.entry and not target.is_fleet:  # The write will be refused.
            return []
        try:
            return await self._streams.read(
                target, lambda f: [k for k in keys if k not in f.members]
            )
        except StreamNotFoundError, DamagedError:
            return keys


def _part_of(
    samples: Samples, start: int, stop: int, predictors: tuple[tuple[str, ...], Floats] | None
) -> _Part:
    (times, y), keys = samples.values[start:stop].T, from_objects(samples.keys[start:stop])
    rows = Rows(times[:, None], y, None, None, FORM.labels, keys, samples.received)
    if predictors:
        rows = rows._replace(x=predictors[1], at=times, labels=Labels(predictors[0]))
    return _Part(rows, samples.ids[start:stop], np.arange(start, stop))
