"""A fleet whose members keep rows or blocks, and so are each a state of their own."""

import math
from collections.abc import Collection, Iterable
from itertools import pairwise

from livefit.core.inputs.reading import Form
from livefit.core.inputs.rows import Rows
from livefit.core.interrupts import uninterrupted
from livefit.core.model import Model
from livefit.core.numerics.arrays import Ints
from livefit.core.numerics.estimate import Estimate
from livefit.core.numerics.screening import KEPT_COLUMNS
from livefit.core.states import Step, tidying
from livefit.core.states.fleet import (
    FleetState,
    distinct_keys,
    grouped,
    grouped_table,
    newest_in_window,
    stacked,
)
from livefit.core.states.members import no_skips
from livefit.core.states.saved import Saved
from livefit.core.states.state import State
from livefit.core.states.waiting import Waiting, foreseen_skips, may_be_late, most_waiting

_MOST_AS_STEPS = 256
_FEWEST_TO_WAIT = 8  # Members in a batch.


class ObjectFleet(FleetState):
    """A member's rows may wait until there are many, or until anything looks at the member."""

    AS_OBJECTS = True

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._states: dict[str, State] = {}
        self._kept = self._fullest = self._stretches = 0
        # The members that may have changed, and the rows and stretches that each held before.
        self._touched: dict[str, tuple[int, int]] = {}
        self._waiting: dict[str, Waiting] = {}
        self._waiting_rows = 0

    @property
    def members(self) -> Collection[str]:
        return self._states

    @property
    def kept(self) -> int:
        self._count_touched()
        return self._kept + self._waiting_rows

    @property
    def fullest(self) -> int:
        self._count_touched()
        return self._fullest + most_waiting(self.model, 1)

    @property
    def stretches(self) -> int:
        self._count_touched()
        return self._stretches + self._waiting_rows

    @property
    def waiting_bytes(self) -> int:
        rows = self._waiting_rows
        return rows and self.size() - super().size(None, -rows, -rows)

    def size(
        self,
        model: Model | None = None,
        rows: int = 0,
        stretches: int = 0,
        members: int = 0,
        text: int = 0,
    ) -> int:
        waiting = 8 * (self.model.p + KEPT_COLUMNS) * self._waiting_rows
        return super().size(model, rows, stretches, members, text) + waiting

    def steps(self, rows: Rows) -> list[Step] | None:
        shares = self._split(rows) if len(rows.y) <= _MOST_AS_STEPS else None
        if shares is None or not shares.keys() <= self._states.keys():
            return None
        self._catch_up(shares)
        self.expect_times(newest_in_window(self.model, rows))
        memories = {key: self._member(key).memory for key in shares}
        steps = [step for key in shares for step in memories[key].steps(shares[key])]
        return steps + [tidying(memory) for memory in memories.values()]

    def learn(self, model: Model, rows: Rows) -> int:
        self.adopt(model)
        rows = rows._replace(keys=(keys := distinct_keys(rows)))
        self.add_members(keys.names)
        skips = foreseen_skips(model, rows) if self._may_wait(rows, len(keys.names)) else None
        self.expect_times(newest_in_window(model, rows))
        if skips is None:
            self._catch_up(shares := self._split(rows))
            return sum(self._member(key).learn(model, some) for key, some in shares.items())
        self._put_off(rows, keys.names)
        return skips

    def catch_up(self) -> None:
        self._catch_up(self._waiting)

    def all_skipped(self) -> Ints:
        self.catch_up()
        return sum((state.all_skipped() for state in self._states.values()), no_skips())

    def extent(self) -> tuple[int, float]:
        self.catch_up()
        counts, newest = zip((0, -math.inf), *map(State.extent, self._states.values()), strict=True)
        return max(counts), max(newest)

    def estimates(
        self, keys: list[str], inference: str = "classical", with_course: bool = False
    ) -> tuple[Estimate, Ints]:
        self._catch_up(keys)
        snapshots = (self._member(key).snapshot(inference) for key in keys)
        return stacked(self.model, snapshots, inference, with_course)

    def save(self, keys: list[str]) -> Saved:
        self._catch_up(keys)
        return Saved.of_each(self.model, (self.member(key).save() for key in keys))

    def load(self, keys: list[str], saved: Saved) -> None:
        for key, own in zip(keys, saved.each(), strict=True):
            self._member(key).load(None, own)
        if self.model.options.has_time_window:
            self.expect_times(self.extent()[1])

    def _may_wait(self, rows: Rows, members: int) -> bool:
        """Only if that pays, and if no member's own rows decide which of these it skips."""
        model, n = self.model, len(rows.y)
        if members < _FEWEST_TO_WAIT or n >= members * most_waiting(model, self.n):
            return False
        if not model.options.has_time_window:
            return True
        has_room, times = self.fullest + n < model.most_kept_rows, model.batch(rows).at
        return has_room and not may_be_late(times, self.newest, model.options.memory)

    def _put_off(self, rows: Rows, keys: list[str]) -> None:
        model, form, (table, starts) = self.model, Form.of(rows), grouped_table(self.model, rows)
        data, row_bytes = table.data.cast("B"), table.strides[0]
        most_bytes = most_waiting(model, self.n) * row_bytes
        self._waiting_rows += len(table)
        for key, (start, stop) in zip(keys, pairwise((starts * row_bytes).tolist()), strict=True):
            waiting = self._waiting.get(key)
            if waiting is None or waiting.model is not model or waiting.form != form:
                self._learn_waiting([key])
                waiting = self._waiting[key] = Waiting(model, form)
            waiting.data += data[start:stop]
            if len(waiting.data) >= most_bytes:
                self._learn_waiting([key])

    def _catch_up(self, keys: Iterable[str]) -> None:
        """Reads do this too, and those may be interrupted."""
        if behind := [key for key in keys if key in self._waiting]:
            uninterrupted(self._learn_waiting, behind)

    def _learn_waiting(self, keys: list[str]) -> None:
        for key in keys:
            if waiting := self._waiting.pop(key, None):
                self._waiting_rows -= len((rows := waiting.rows()).y)
                self._touch(key).learn(waiting.model, rows)

    def _count_touched(self) -> None:
        for key, (kept, stretches) in self._touched.items():
            state = self._states[key]
            self._kept += (held := state.kept) - kept
            self._stretches += state.stretches - stretches
            self._fullest = max(self._fullest, held)
        self._touched.clear()

    def _split(self, rows: Rows) -> dict[str, Rows]:
        """Each member's rows, in their order."""
        keys = distinct_keys(rows)
        rows, starts = grouped(self.model, rows._replace(keys=keys))
        spans = zip(keys.names, pairwise(starts.tolist()), strict=True)
        return {name: rows.cut(start, stop) for name, (start, stop) in spans}

    def _add_members(self, new: list[str]) -> None:
        self._states.update((key, State(self.model)) for key in new)

    def _member(self, key: str) -> State:
        if key in self._waiting:
            self._catch_up([key])
        (state := self._touch(key)).adopt(self.model)
        return state

    def _touch(self, key: str) -> State:
        state = self._states[key]
        if key not in self._touched:
            self._touched[key] = state.kept, state.stretches
        return state

    def _remove(self, key: str) -> None:
        self._count_touched()  # It has just been cleared.
        del self._states[key]
