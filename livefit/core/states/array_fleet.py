"""A fleet whose members are the rows of one array."""

from collections.abc import Collection
from itertools import repeat

import numpy as np

from livefit.core import layout
from livefit.core.estimate import Estimate
from livefit.core.inputs.keys import Keys
from livefit.core.inputs.rows import Rows
from livefit.core.kernels import members
from livefit.core.kernels.groups import learn_groups
from livefit.core.layout import Floats, Ints
from livefit.core.model import Model
from livefit.core.states import alarms
from livefit.core.states.bank import (
    Bank,
    empty_records,
    extent_of,
    learn_members,
    no_skips,
    raw,
    trace_members,
)
from livefit.core.states.fleet_state import FleetState, grouped
from livefit.core.states.forgetting import Forgetting
from livefit.core.states.state import SHARE, State
from livefit.core.threads import in_threads

# Sorting rows by member pays once a batch has this many, and this many for each member.
_FEWEST_TO_GROUP = 16_384
_FEWEST_IN_GROUP = 32


class ArrayFleet(FleetState):
    """Each member is a row of `records`, of `skipped` and of `watches`."""

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._allot(model, 0, 0)
        self._slots: dict[str, int] = {}
        self._vacant: list[int] = []
        self._last_lookup: tuple[list[str], Ints] | None = None

    @property
    def members(self) -> Collection[str]:
        return self._slots

    def slots(self, keys: list[str]) -> Ints:
        """-1 for a key with no member."""
        return np.fromiter(map(self._slots.get, keys, repeat(-1)), np.int64, len(keys))

    def adopt(self, model: Model) -> None:
        if model.p != self.model.p:
            self._allot(model, len(self.records), 0)
        self.model = model

    @property
    def bank(self) -> Bank:
        return self.records, self.skipped, self.watches

    def all_skipped(self) -> Ints:
        return self.skipped.sum(axis=0)  # type: ignore[no-any-return]

    def extent(self) -> tuple[int, float]:
        return extent_of(*self.bank)

    def _allot(self, model: Model, size: int, kept: int) -> None:
        """Make arrays for so many members, with the first `kept` as they were."""
        bank = *empty_records(model, size), np.tile(alarms.empty_watch(model), (size, 1))
        if kept:
            for new, old in zip(bank, self.bank, strict=True):
                new[:kept] = old[:kept]
        self.records, self.skipped, self.watches = bank

    def estimates(self, keys: list[str], inference: str = "classical") -> tuple[Estimate, Ints]:
        model, slots = self.model, self.slots(keys)
        values = np.empty((len(keys), model.offsets[-1]))
        sizes = model.p, model.k + 1
        members.solve_members(self.records, slots, *sizes, model.options.intercept, values)
        watch = self.watches[slots, : layout.WAITING] if model.options.alarm_level else None
        return Estimate(values, model.offsets, inference, 0, watch), self.skipped[slots]

    def _enrol(self, new: list[str]) -> None:
        taken = len(self._slots) + len(self._vacant)
        slots = [self._vacant.pop() for _ in range(min(len(new), len(self._vacant)))]
        slots += range(taken, taken + len(new) - len(slots))
        needed = len(self._slots) + len(new)
        if needed > len(self.records):
            self._allot(self.model, max(needed, len(self.records) * 9 // 8), taken)
        self._slots.update(zip(new, slots, strict=True))

    def _member(self, key: str) -> State:
        kind = Forgetting if self.model.options.half_life else State
        slot = self._slots[key]
        return kind(self.model, self.records[slot], self.skipped[slot], self.watches[slot])

    def _remove(self, key: str) -> None:
        self._member(key).clear()
        self._vacant.append(self._slots.pop(key))
        self._last_lookup = None

    def _learn(self, rows: Rows, keys: Keys) -> int:
        model, share = self.model, SHARE // (self.model.k + 1)
        in_order = model.options.half_life or model.options.alarm_level
        enough = max(_FEWEST_TO_GROUP, _FEWEST_IN_GROUP * len(keys.names))
        if min(len(rows.y), share) >= enough and not in_order:
            return self._learn_in_groups(rows, keys.names, share)
        # A server gets the same names with batch after batch.
        if self._last_lookup and self._last_lookup[0] is keys.names:
            slots = self._last_lookup[1]
        elif (slots := self.slots(keys.names)).min(initial=0) < 0:
            self.enrol(keys.compact().names)
            slots = self.slots(keys.names)
        else:
            self._last_lookup = (keys.names, slots) if len(slots) <= 2**16 else None
        if model.options.alarm_level:
            return trace_members(model, self.bank, slots, rows)[0]
        return learn_members(model, self.records, self.skipped, slots, rows)

    def _learn_in_groups(self, rows: Rows, names: list[str], share: int) -> int:
        model = self.model

        def summarise(start: int) -> tuple[Floats, Ints]:
            part = empty_records(model, len(names))
            ordered, starts = grouped(rows.cut(start, start + share))
            learn_groups(
                *part, starts, model.rules, model.k + 1, model.is_plain_line, *raw(ordered)
            )
            return part

        parts = in_threads(summarise, range(0, len(rows.y), share))
        skips = sum((skipped for _, skipped in parts), no_skips(len(names)))
        used = np.flatnonzero(sum(records[:, layout.COUNT] for records, _ in parts) + skips.sum(1))
        names = [names[i] for i in used.tolist()]
        self.enrol(names)
        slots = self.slots(names)
        for records, _ in parts:
            self._merge_records(slots, records[used])
        np.add.at(self.skipped, slots, skips[used])
        return int(skips.sum())

    def _merge(self, other: FleetState) -> None:
        if not isinstance(other, ArrayFleet):
            return super()._merge(other)
        ours, theirs = self.slots(other.keys()), other.slots(other.keys())
        watches, empty = self.watches[ours], np.flatnonzero(self.records[ours, layout.COUNT] == 0)
        held = alarms.merge_watches(self.model, watches, empty, other.model, other.watches[theirs])
        self.watches[ours] = watches
        self.skipped[ours, layout.SPIKE] += held
        self._merge_records(ours, other.records[theirs])
        self.skipped[ours] += other.skipped[theirs]
        return None

    def _merge_records(self, slots: Ints, records: Floats) -> None:
        sizes = self.model.p, self.model.k + 1
        members.merge_members(self.records, slots, records, *sizes, self.model.options.memory)
