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
from livefit.core.states.fleet_state import FleetState, grouped
from livefit.core.states.forgetting import Forgetting, learn_members
from livefit.core.states.state import SHARE, State, empty_records, no_skips, raw
from livefit.core.threads import in_threads

# Sorting rows by member pays once a batch has this many, and this many for each member.
_FEWEST_TO_GROUP = 16_384
_FEWEST_IN_GROUP = 32


class ArrayFleet(FleetState):
    """Each member is a row of `records` and of `skipped`."""

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.records, self.skipped = empty_records(model, 0)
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
            self.records, self.skipped = empty_records(model, len(self.records))
        self.model = model

    def _estimates(self, keys: list[str], inference: str) -> tuple[Estimate, Ints]:
        model, slots = self.model, self.slots(keys)
        values = np.empty((len(keys), model.offsets[-1]))
        sizes = model.p, model.k + 1
        members.solve_members(self.records, slots, *sizes, model.options.intercept, values)
        return Estimate(values, model.offsets, inference), self.skipped[slots]

    def _enrol(self, new: list[str]) -> None:
        taken = len(self._slots) + len(self._vacant)
        slots = [self._vacant.pop() for _ in range(min(len(new), len(self._vacant)))]
        slots += range(taken, taken + len(new) - len(slots))
        needed = len(self._slots) + len(new)
        if needed > len(self.records):
            records, skipped = empty_records(self.model, max(needed, len(self.records) * 9 // 8))
            records[:taken], skipped[:taken] = self.records[:taken], self.skipped[:taken]
            self.records, self.skipped = records, skipped
        self._slots.update(zip(new, slots, strict=True))

    def _member(self, key: str) -> State:
        kind = Forgetting if self.model.options.half_life else State
        return kind(self.model, self.records[self._slots[key]], self.skipped[self._slots[key]])

    def _remove(self, key: str) -> None:
        self._member(key).clear()
        self._vacant.append(self._slots.pop(key))
        self._last_lookup = None

    def _learn(self, rows: Rows, keys: Keys) -> int:
        share = SHARE // (self.model.k + 1)
        enough = max(_FEWEST_TO_GROUP, _FEWEST_IN_GROUP * len(keys.names))
        if min(len(rows.y), share) >= enough and not self.model.options.half_life:
            return self._learn_in_groups(rows, keys.names, share)
        # A server gets the same names with batch after batch.
        if self._last_lookup and self._last_lookup[0] is keys.names:
            slots = self._last_lookup[1]
        elif (slots := self.slots(keys.names)).min(initial=0) < 0:
            self.enrol(keys.compact().names)
            slots = self.slots(keys.names)
        else:
            self._last_lookup = (keys.names, slots) if len(slots) <= 2**16 else None
        return learn_members(
            self.model, self.records, self.skipped, slots, rows, self.model.horizon()
        )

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
        assert isinstance(other, ArrayFleet)
        ours, theirs = self.slots(other.keys()), other.slots(other.keys())
        self._merge_records(ours, other.records[theirs])
        self.skipped[ours] += other.skipped[theirs]

    def _merge_records(self, slots: Ints, records: Floats) -> None:
        sizes = self.model.p, self.model.k + 1
        members.merge_members(self.records, slots, records, *sizes, self.model.options.memory)
