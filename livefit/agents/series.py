"""Remember which fleet and member each series is, so that its name is read only once."""

import asyncio
import functools
import hashlib
import secrets
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from livefit.core.inputs.tags import key_of
from livefit.core.kernels.digests import Text
from livefit.core.kernels.entries import policy
from livefit.core.kernels.hashing import number_keys
from livefit.core.key_numbering import table_of
from livefit.core.numerics.arrays import Floats, Ints
from livefit.engine.feeding import Predictors
from livefit.engine.row_ids import Ids
from livefit.engine.rules import Rules
from livefit.engine.samples import Samples
from livefit.names import check_fleet_name

MOST_SAMPLES = 2**21  # In one request.
_MOST_KNOWN = 2**18  # Beyond that it starts afresh.
_QUICK_SAMPLES, _QUICK_NEW = 10_000, 200  # More are left to a thread.
_DROPPED, _UNREADABLE = -1, -2
_MULTIPLIERS = np.array([secrets.randbits(64) | 1 for _ in range(2)], np.uint64)
_ODD = np.uint64(0x9E3779B97F4A7C15)


class Name(NamedTuple):
    fleet: str
    tags: dict[str, str]
    field: str | None = None  # Of a line, which may have others.


class Found(NamedTuple):
    """What a parser found, for each sample."""

    digests: Any  # Of its series.
    times: Floats
    values: Floats
    ticks: Ints  # What tells it from others of its series and value.
    lines: Ints | None  # Where its line starts.
    name_of: Callable[[int], Name]  # It raises ValueError if the name cannot be read.


class Sorted(NamedTuple):
    samples: Samples
    predictors: Predictors
    order: Ints  # Where each of the samples was found.
    unreadable: list[tuple[int, str]]  # The same for some that have no name, and why.


def as_text(data: Any) -> Text:
    return Text.of(data, _MULTIPLIERS)


class Series:
    def __init__(self, rules: Rules) -> None:
        self._rules, self._lock = rules, asyncio.Lock()
        self._forget()

    async def sort(self, found: Found, received: float) -> Sorted:
        async with self._lock:
            codes = np.empty(len(found.values), np.int32)
            is_quick = len(codes) <= _QUICK_SAMPLES and not policy.is_waiting
            if (
                is_quick
                and (new := number_keys(self._table, found.digests, False, codes)) <= _QUICK_NEW
            ):
                return self._sort(found, received, None if new else codes)
            work = asyncio.ensure_future(asyncio.to_thread(self._sort, found, received, None))
            try:
                return await asyncio.shield(work)
            finally:
                await asyncio.wait([work])  # The lock must outlast a caller who has gone.

    def _forget(self) -> None:
        self._table = table_of(np.empty((0, 2), np.uint64))
        self._series = np.empty(
            0, [("fleet", int), ("field", int), ("salt", "u8"), ("key", object)]
        )
        self._fleets: list[tuple[str, tuple[str, ...]]] = []  # With the fields that are their x.
        self._fleet_numbers: dict[str, int] = {}
        self._field_numbers: dict[str | None, int] = {}

    def _sort(self, found: Found, received: float, codes: Any) -> Sorted:
        codes = self._codes(found) if codes is None else codes
        fleets = self._series["fleet"][codes]
        narrow = np.int16 if len(self._fleets) < 2**15 else int  # numpy sorts that by radix.
        order = np.argsort(fleets.astype(narrow), kind="stable")[np.count_nonzero(fleets < 0) :]
        starts = np.flatnonzero(np.diff(fleets[order], prepend=-1))
        names = [self._fleets[i] for i in fleets[order[starts]].tolist()]
        counts, own = np.diff(starts, append=len(order)).tolist(), codes[order]
        values = np.column_stack([found.times[order], found.values[order]])
        ids = _mixed(_mixed(self._series["salt"][own], found.ticks[order]), values[:, 1])
        keys = self._series["key"][own].tolist()
        samples = Samples([name for name, _ in names], counts, keys, values, ids, received)
        predictors = {
            name: (x, self._siblings(found, codes, order[start : start + count], x))
            for (name, x), start, count in zip(names, starts.tolist(), counts, strict=True)
            if x
        }
        nameless = np.flatnonzero(fleets == _UNREADABLE).tolist()
        unreadable = [(i, self._series["key"][codes[i]]) for i in nameless]
        return Sorted(samples, predictors, order, unreadable)

    def _codes(self, found: Found) -> Any:
        if self._table.used[0] > _MOST_KNOWN:
            self._forget()
        known, codes = int(self._table.used[0]), np.empty(len(found.values), np.int32)
        while number_keys(self._table, found.digests, True, codes):
            self._table = table_of(self._table.keys)
        if self._table.used[0] > known:
            if len(self._series) < len(self._table.keys):
                self._series = np.resize(self._series, len(self._table.keys))
            new = np.flatnonzero(codes >= known)
            for i in new[np.unique(codes[new], return_index=True)[1]].tolist():
                self._series[codes[i]] = self._describe(functools.partial(found.name_of, i))
        return codes

    def _describe(self, name_of: Callable[[], Name]) -> tuple[int, int, int, str]:
        """A row of `_series`. An unreadable one has the reason as its key."""
        try:
            fleet, tags, field = name_of()
            fleet, key = check_fleet_name(fleet.replace("/", "%2F")), key_of(tags)
        except ValueError as error:
            return _UNREADABLE, -1, 0, str(error)
        field_number = self._field_numbers.setdefault(field, len(self._field_numbers))
        if self._rules.of_series(fleet, key).drop:
            return _DROPPED, field_number, 0, ""
        if fleet not in self._fleet_numbers:
            self._fleet_numbers[fleet] = len(self._fleets)
            self._fleets.append((fleet, tuple(self._rules.of_stream(fleet).x) if field else ()))
        salt = int.from_bytes(hashlib.blake2b(key.encode(), digest_size=8).digest())
        return self._fleet_numbers[fleet], field_number, salt, key

    def _siblings(self, found: Found, codes: Any, chosen: Ints, names: tuple[str, ...]) -> Floats:
        """These fields of the chosen samples' lines, and NaN where a line lacks one."""
        lines = np.zeros(len(codes), int) if found.lines is None else found.lines
        columns, fields = np.full((len(chosen), len(names)), np.nan), self._series["field"][codes]
        for column, name in zip(columns.T, names, strict=True):
            if len(having := np.flatnonzero(fields == self._field_numbers.get(name, -2))):
                nearest = having.take(lines[having].searchsorted(lines[chosen]), mode="clip")
                column[:] = np.where(lines[nearest] == lines[chosen], found.values[nearest], np.nan)
        return columns


def _mixed(ids: Ids, more: Any) -> Ids:
    for operand in (more.view(np.uint64), np.uint64(1)):
        ids = (ids ^ operand) * _ODD
        ids ^= ids >> np.uint64(32)
    return ids
