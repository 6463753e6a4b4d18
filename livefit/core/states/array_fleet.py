"""A fleet whose members have a fixed size, and so are the rows of a few arrays."""

import math
from collections.abc import Collection, Sequence
from itertools import chain, repeat
from typing import Any, cast

import numpy as np

from livefit.core.inputs.keys import Keys
from livefit.core.inputs.rows import Rows
from livefit.core.kernels.bulk import learn_groups
from livefit.core.kernels.members import Members, Routing, solve_members
from livefit.core.kernels.recent import follow_groups
from livefit.core.kernels.summary import COUNT
from livefit.core.model import Model
from livefit.core.numerics.arrays import Floats, Ints
from livefit.core.numerics.estimate import Estimate
from livefit.core.pieces import pieces
from livefit.core.states import Step, course, line_sums, members, recent, rising, run
from livefit.core.states.alarms import Alarms
from livefit.core.states.all_rows import SHARE
from livefit.core.states.fleet import FleetState, grouped
from livefit.core.states.saved import CARRIED, STRETCHES, Saved, no_pasts
from livefit.core.states.state import State
from livefit.core.states.validity import are_records, require
from livefit.core.states.widening import Widening
from livefit.core.threads import in_threads, shares

# Sorting rows by member pays once a batch has this many, and this many for each member.
_FEWEST_TO_GROUP = 16_384
_FEWEST_IN_GROUP = 32
_SHARES_HELD = 4  # Outlines need the sorted rows again.


class ArrayFleet(FleetState):
    AS_OBJECTS = False

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._arrays = members.blank_members(model, 0, False)
        self._slots: dict[str, int] = {}
        self._vacant: list[int] = []
        self._last_lookup: tuple[list[str], Ints] | None = None

    @property
    def members(self) -> Collection[str]:
        return self._slots

    def adopt(self, model: Model) -> None:
        if model.p != self.model.p:
            self._arrays = members.blank_members(model, len(self._arrays.records), False)
        elif model.levels != self.model.levels:
            self._arrays = members.widened(self._arrays, Widening(self.model, model))
        self.model = model

    @property
    def stretches(self) -> int:
        return min(self._arrays.recent.outlines.shape[1], 1)

    def runs_over_time(self, model: Model, rows: Rows) -> bool:
        """Outlines take most of a member's room, so undated rows get them only once x rises."""
        if super().runs_over_time(model, rows):
            return True
        if self.stretches or not (model.has_outline and self.model.p == 1 and len(rows.y)):
            return False
        return rising.is_rising(model, rows, self._record_of, self.n)

    def runs_on_with(self, other: FleetState | State) -> bool:
        if super().runs_on_with(other):
            return True
        are_lines = self.model.has_outline and other.model.has_outline
        if self.stretches or not (are_lines and isinstance(other, ArrayFleet)):
            return False
        return rising.is_rising_in_merge(other.keys(), self._record_of, other._record_of, self.n)

    def expect_times(self, newest: float = -math.inf) -> None:
        if self.model.has_outline and not self.stretches:
            latest, _, half_life = self._arrays.recent
            room = recent.blank(len(latest), True, half_life)._replace(latest=latest)
            recent.start_outlines(self.model, room, self._arrays.records)
            self._arrays = self._arrays._replace(recent=room)

    def steps(self, rows: Rows) -> list[Step] | None:
        assert rows.keys
        if self.runs_over_time(self.model, rows):
            self.expect_times()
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
        if self._pays_to_group(rows.keys) and not self.stretches and line_sums.applies(model, rows):
            cuts = shares(len(rows.y), line_sums.MOST_ROWS)
            return sum(self._learn_from_sums(rows.take(cut)) for cut in cuts)
        return self._learn_any(rows)

    def _learn_any(self, rows: Rows) -> int:
        assert rows.keys
        if self._pays_to_group(rows.keys):
            return self._learn_in_groups(rows, rows.keys.names)
        self.add_members(rows.keys.compact().names)
        return self._step(self._slots_of(rows.keys.names), rows.keys, rows)()

    def all_skipped(self) -> Ints:
        return self._arrays.skipped.sum(axis=0)

    def extent(self) -> tuple[int, float]:
        return members.extent_of(self._arrays)

    def estimates(
        self, keys: list[str], inference: str = "classical", with_course: bool = False
    ) -> tuple[Estimate, Ints]:
        model, slots, arrays = self.model, self._slots_of(keys), self._arrays
        values = np.empty((len(keys), model.offsets[-1]))
        solve_members(arrays, slots, model.terms.design, values)
        alarms = Alarms(model, arrays.alarms[slots]).figures()
        estimate = Estimate(
            values, model.offsets, inference, 0, alarms, None, arrays.recent.latest[slots]
        )
        if with_course and self.stretches:
            estimate._course = course.of_outlines(arrays.recent, slots, estimate.mse)
        return estimate, arrays.skipped[slots]

    def save(self, keys: list[str]) -> Saved:
        (records, skipped, alarms, own), slots = self._arrays, self._slots_of(keys)
        contents = recent.contents(own, slots)
        return Saved(
            skipped[slots], alarms[slots], [records[slots]], None, no_pasts(len(keys)), [], contents
        )

    def load(self, keys: list[str], saved: Saved) -> None:
        if saved.recent.counters.any():
            self.expect_times()
        records, skipped, alarms, *_ = self._arrays
        records[:], skipped[:], alarms[:] = saved.bodies[0].reshape(records.shape), *saved[:2]
        require(are_records(self.model, records, members.blank_record(self.model)), "summaries")
        require(not saved.pasts[:, [STRETCHES, CARRIED]].any(), "history")
        recent.merge(self._arrays.recent, np.arange(len(keys)), saved.recent)

    def _slots_of(self, keys: list[str]) -> Ints:
        """-1 for a key with no member."""
        found = (map(self._slots.get, piece, repeat(-1)) for piece in pieces(keys))
        return np.fromiter(chain.from_iterable(found), np.int64, len(keys))

    def _record_of(self, key: str) -> Floats | None:
        return self._arrays.records[self._slots[key]] if key in self._slots else None

    def _step(self, slots: Ints, keys: Keys, rows: Rows) -> Step:
        routing, batch = Routing(slots, keys.codes), self.model.batch(rows)
        return members.learning_step(self.model, self._arrays, routing, batch)

    def _add_members(self, new: list[str]) -> None:
        taken = len(self._slots) + len(self._vacant)
        slots = [self._vacant.pop() for _ in range(min(len(new), len(self._vacant)))]
        slots += range(taken, taken + len(new) - len(slots))
        self._reserve(len(self._slots) + len(new))
        self._slots.update(zip(new, slots, strict=True))

    def _reserve(self, size: int) -> None:
        if size > (capacity := len(self._arrays.records)):
            size, is_dated = max(size, capacity * 9 // 8), bool(self.stretches)
            members.assign(
                larger := members.blank_members(self.model, size, is_dated), self._arrays
            )
            self._arrays = larger

    def _member(self, key: str) -> State:
        slot = self._slots[key]
        return State(self.model, members.take(self._arrays, slice(slot, slot + 1)))

    def _remove(self, key: str) -> None:
        self._vacant.append(self._slots.pop(key))
        self._last_lookup = None

    def _pays_to_group(self, keys: Keys) -> bool:
        in_order = self.model.options.half_life or self.model.options.is_scored
        enough = max(_FEWEST_TO_GROUP, _FEWEST_IN_GROUP * len(keys.names))
        return not in_order and min(len(keys.codes), SHARE // (self.model.k + 1)) >= enough

    def _learn_from_sums(self, rows: Rows) -> int:
        assert rows.keys
        (part, done, rest), names = line_sums.summarise(self.model, rows), rows.keys.names
        self.add_members(chosen := [names[i] for i in done.tolist()])
        slots = self._slots_of(chosen)
        members.merge_records(self.model, self._arrays, slots, part.records[done])
        recent.merge(self._arrays.recent, slots, recent.contents(part.recent, done))
        return self._learn_any(rest) if len(rest.y) else 0

    def _learn_in_groups(self, rows: Rows, names: list[str]) -> int:
        model, share = self.model, SHARE // (self.model.k + 1)
        if len(rows.y) > (most := _SHARES_HELD * share) and self.stretches:
            starts = range(0, len(rows.y), most)
            return sum(self._learn_in_groups(rows.cut(i, i + most), names) for i in starts)

        def summarise(start: int) -> tuple[Members, tuple[Any, ...]]:
            part, slots = members.blank_members(model, len(names), False), np.arange(len(names))
            ordered, starts = grouped(model, rows.cut(start, start + share))
            groups = starts, model.terms.design, model.batch(ordered)
            learn_groups(part.records, part.skipped, *groups)
            if self.stretches:  # An outline must get its rows in order, so they wait for it.
                return part, (part.skipped.sum(axis=1), *groups)
            follow_groups(part.recent, slots, part.skipped.sum(axis=1), *groups)
            return part, ()

        parts, groups = zip(*in_threads(summarise, range(0, len(rows.y), share)), strict=True)
        skips = sum((part.skipped for part in parts), members.no_skips(len(names)))
        used = np.flatnonzero(sum(part.records[:, COUNT] for part in parts) + skips.sum(axis=1))
        self.add_members([names[i] for i in used.tolist()])
        slots = self._slots_of(names)
        for part in parts:
            members.merge_records(model, self._arrays, slots[used], part.records[used])
            if not self.stretches:
                recent.merge(self._arrays.recent, slots[used], recent.contents(part.recent, used))
        np.add.at(self._arrays.skipped, slots[used], skips[used])
        if self.stretches:
            self._follow_in_threads(slots, groups)
        return int(skips.sum())

    def _follow_in_threads(self, slots: Ints, groups: Sequence[tuple[Any, ...]]) -> None:
        """Each thread has the slots of one remainder, since two names may be of the same slot."""

        def learn(remainder: int) -> None:
            own = np.where((slots >= 0) & (slots // 64 % _SHARES_HELD == remainder), slots, -1)
            for each in groups:
                follow_groups(self._arrays.recent, own, *each)

        in_threads(learn, range(_SHARES_HELD))

    def _merge(self, other: FleetState) -> None:
        if not isinstance(other, ArrayFleet):
            return super()._merge(other)
        if self.stretches and not other.stretches:
            (other := cast(ArrayFleet, other.copy())).expect_times()
        ours, slots = self._arrays, self._slots_of(other.keys())
        their_slots = other._slots_of(other.keys())
        recent.merge(ours.recent, slots, recent.contents(other._arrays.recent, their_slots))
        theirs = members.take(other._arrays, their_slots)
        empty = np.flatnonzero(ours.records[slots, COUNT] == 0)
        members.merge_counts(self.model, ours, slots, empty, other.model, theirs)
        return members.merge_records(self.model, ours, slots, theirs.records)
