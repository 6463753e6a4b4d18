"""A fleet whose members have a fixed size, and so are the rows of a few arrays."""

from collections.abc import Collection
from itertools import repeat

import numpy as np

from livefit.core.inputs.keys import Keys
from livefit.core.inputs.rows import Rows
from livefit.core.kernels.bulk import learn_groups
from livefit.core.kernels.members import Members, Routing, solve_members
from livefit.core.kernels.summary import COUNT
from livefit.core.model import Model
from livefit.core.numerics.arrays import Ints
from livefit.core.numerics.estimate import Estimate
from livefit.core.states import Step, members, run
from livefit.core.states.alarms import Alarms
from livefit.core.states.fleet import FleetState, grouped
from livefit.core.states.memory import SHARE
from livefit.core.states.state import Saved, State
from livefit.core.states.validity import are_records, require
from livefit.core.threads import in_threads

# Sorting rows by member pays once a batch has this many, and this many for each member.
_FEWEST_TO_GROUP = 16_384
_FEWEST_IN_GROUP = 32


class ArrayFleet(FleetState):
    AS_OBJECTS = False

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._arrays = members.blank_members(model, 0)
        self._slots: dict[str, int] = {}
        self._vacant: list[int] = []
        self._last_lookup: tuple[list[str], Ints] | None = None

    @property
    def members(self) -> Collection[str]:
        return self._slots

    def adopt(self, model: Model) -> None:
        if model.p != self.model.p:
            self._arrays = members.blank_members(model, len(self._arrays.records))
        self.model = model

    def steps(self, rows: Rows) -> list[Step] | None:
        assert rows.keys
        if self._pays_to_group(rows.keys):
            return None
        # A server gets the same names with batch after batch.
        if self._last_lookup and self._last_lookup[0] is rows.keys.names:
            return [self._step(self._last_lookup[1], rows.keys, rows)]
        if (slots := self._slots_of(rows.keys.names)).min(initial=0) < 0:
            return None
        self._last_lookup = (rows.keys.names, slots) if len(slots) <= 2**16 else None
        return [self._step(slots, rows.keys, rows)]

    def learn(self, model: Model, rows: Rows) -> int:
        assert rows.keys
        self.adopt(model)
        if steps := self.steps(rows):
            return run(steps)
        if self._pays_to_group(rows.keys):
            return self._learn_in_groups(rows, rows.keys.names)
        self.add_members(rows.keys.compact().names)
        return self._step(self._slots_of(rows.keys.names), rows.keys, rows)()

    def all_skipped(self) -> Ints:
        return self._arrays.skipped.sum(axis=0)  # type: ignore[no-any-return]

    def extent(self) -> tuple[int, float]:
        return members.extent_of(self._arrays)

    def estimates(self, keys: list[str], inference: str = "classical") -> tuple[Estimate, Ints]:
        model, slots, arrays = self.model, self._slots_of(keys), self._arrays
        values = np.empty((len(keys), model.offsets[-1]))
        solve_members(arrays, slots, model.terms.design, values)
        alarms = Alarms(model, arrays.alarms[slots]).figures()
        return Estimate(values, model.offsets, inference, 0, alarms), arrays.skipped[slots]

    def save(self, keys: list[str]) -> Saved:
        records, skipped, alarms, _ = members.take(self._arrays, self._slots_of(keys))
        return Saved(skipped, alarms, [records], None)

    def load(self, keys: list[str], saved: Saved) -> None:
        records, skipped, alarms, _ = self._arrays
        records[:], skipped[:], alarms[:] = saved.bodies[0].reshape(records.shape), *saved[:2]
        require(are_records(self.model, records, members.blank_record(self.model)), "summaries")

    def _slots_of(self, keys: list[str]) -> Ints:
        """-1 for a key with no member."""
        return np.fromiter(map(self._slots.get, keys, repeat(-1)), np.int64, len(keys))

    def _step(self, slots: Ints, keys: Keys, rows: Rows) -> Step:
        routing, batch = Routing(slots, keys.codes), self.model.batch(rows)
        return members.learning_step(self.model, self._arrays, routing, batch)

    def _add_members(self, new: list[str]) -> None:
        taken, capacity = len(self._slots) + len(self._vacant), len(self._arrays.records)
        slots = [self._vacant.pop() for _ in range(min(len(new), len(self._vacant)))]
        slots += range(taken, taken + len(new) - len(slots))
        if (needed := len(self._slots) + len(new)) > capacity:
            larger = members.blank_members(self.model, max(needed, capacity * 9 // 8))
            members.assign(larger, self._arrays)
            self._arrays = larger
        self._slots.update(zip(new, slots, strict=True))

    def _member(self, key: str) -> State:
        slot = self._slots[key]
        return State(self.model, members.take(self._arrays, slice(slot, slot + 1)))

    def _remove(self, key: str) -> None:
        self._vacant.append(self._slots.pop(key))
        self._last_lookup = None

    def _pays_to_group(self, keys: Keys) -> bool:
        in_order = self.model.options.half_life or self.model.options.alarm_level
        enough = max(_FEWEST_TO_GROUP, _FEWEST_IN_GROUP * len(keys.names))
        return not in_order and min(len(keys.codes), SHARE // (self.model.k + 1)) >= enough

    def _learn_in_groups(self, rows: Rows, names: list[str]) -> int:
        model, share = self.model, SHARE // (self.model.k + 1)

        def summarise(start: int) -> Members:
            part = members.blank_members(model, len(names))
            ordered, starts = grouped(model, rows.cut(start, start + share))
            learn_groups(
                part.records, part.skipped, starts, model.terms.design, model.batch(ordered)
            )
            return part

        parts = in_threads(summarise, range(0, len(rows.y), share))
        skips = sum((part.skipped for part in parts), members.no_skips(len(names)))
        used = np.flatnonzero(sum(part.records[:, COUNT] for part in parts) + skips.sum(axis=1))
        names = [names[i] for i in used.tolist()]
        self.add_members(names)
        slots = self._slots_of(names)
        for part in parts:
            members.merge_records(model, self._arrays, slots, part.records[used])
        np.add.at(self._arrays.skipped, slots, skips[used])
        return int(skips.sum())

    def _merge(self, other: FleetState) -> None:
        if not isinstance(other, ArrayFleet):
            return super()._merge(other)
        ours, slots = self._arrays, self._slots_of(other.keys())
        theirs = members.take(other._arrays, other._slots_of(other.keys()))
        empty = np.flatnonzero(ours.records[slots, COUNT] == 0)
        members.merge_counts(self.model, ours, slots, empty, other.model, theirs)
        return members.merge_records(self.model, ours, slots, theirs.records)
