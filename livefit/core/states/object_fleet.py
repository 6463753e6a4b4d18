"""A fleet whose members keep rows or blocks, and so are each a state of their own."""

import math
from collections.abc import Collection
from itertools import pairwise

from livefit.core.inputs.rows import Rows
from livefit.core.model import Model
from livefit.core.numerics.arrays import Ints
from livefit.core.numerics.estimate import Estimate
from livefit.core.states import Step, tidying
from livefit.core.states.fleet import FleetState, distinct_keys, grouped, stacked
from livefit.core.states.members import no_skips
from livefit.core.states.saved import Saved
from livefit.core.states.state import State

_MOST_AS_STEPS = 256


class ObjectFleet(FleetState):
    AS_OBJECTS = True

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._states: dict[str, State] = {}
        self._kept = self._stretches = 0
        # The members that may have changed, and the rows and stretches that each held before.
        self._touched: dict[str, tuple[int, int]] = {}

    @property
    def members(self) -> Collection[str]:
        return self._states

    @property
    def kept(self) -> int:
        self._count_touched()
        return self._kept

    @property
    def stretches(self) -> int:
        self._count_touched()
        return self._stretches

    def steps(self, rows: Rows) -> list[Step] | None:
        shares = self._split(rows) if len(rows.y) <= _MOST_AS_STEPS else None
        if shares is None or not shares.keys() <= self._states.keys():
            return None
        memories = {key: self._member(key).memory for key in shares}
        steps = [step for key in shares for step in memories[key].steps(shares[key])]
        return steps + [tidying(memory) for memory in memories.values()]

    def learn(self, model: Model, rows: Rows) -> int:
        self.adopt(model)
        self.add_members(list(shares := self._split(rows)))
        return sum(self._member(key).learn(model, some) for key, some in shares.items())

    def all_skipped(self) -> Ints:
        return sum((state.all_skipped() for state in self._states.values()), no_skips())

    def extent(self) -> tuple[int, float]:
        counts, newest = zip((0, -math.inf), *map(State.extent, self._states.values()), strict=True)
        return max(counts), max(newest)

    def estimates(
        self, keys: list[str], inference: str = "classical", with_course: bool = False
    ) -> tuple[Estimate, Ints]:
        snapshots = (self._member(key).snapshot(inference) for key in keys)
        return stacked(self.model, snapshots, inference, with_course)

    def save(self, keys: list[str]) -> Saved:
        return Saved.of_each(self.model, (self.member(key).save() for key in keys))

    def load(self, keys: list[str], saved: Saved) -> None:
        for key, own in zip(keys, saved.each(), strict=True):
            self._member(key).load(None, own)

    def _count_touched(self) -> None:
        for key, (kept, stretches) in self._touched.items():
            self._kept += self._states[key].kept - kept
            self._stretches += self._states[key].stretches - stretches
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
        state = self._states[key]
        state.adopt(self.model)
        if key not in self._touched:
            self._touched[key] = state.kept, state.stretches
        return state

    def _remove(self, key: str) -> None:
        self._count_touched()  # It has just been cleared.
        del self._states[key]
