"""A fleet whose members keep rows or blocks, and so are each a state of their own."""

import math
from collections.abc import Collection
from itertools import accumulate, pairwise

import numpy as np

from livefit.core.inputs.keys import from_objects
from livefit.core.inputs.rows import Rows
from livefit.core.model import Model
from livefit.core.numerics.arrays import Ints
from livefit.core.numerics.estimate import Estimate
from livefit.core.states import Step
from livefit.core.states.alarms import Alarms
from livefit.core.states.fleet import FleetState, grouped
from livefit.core.states.members import no_skips
from livefit.core.states.state import Saved, State

_MOST_AS_STEPS = 256


class ObjectFleet(FleetState):
    AS_OBJECTS = True

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._states: dict[str, State] = {}
        self._kept = 0
        self._touched: dict[str, int] = {}  # The members that may have changed, and what each kept.

    @property
    def members(self) -> Collection[str]:
        return self._states

    @property
    def kept(self) -> int:
        self._kept += sum(self._states[key].kept - before for key, before in self._touched.items())
        self._touched.clear()
        return self._kept

    def steps(self, rows: Rows) -> list[Step] | None:
        shares = self._split(rows) if len(rows.y) <= _MOST_AS_STEPS else None
        if shares is None or not shares.keys() <= self._states.keys():
            return None
        memories = {key: self._member(key).memory for key in shares}
        steps = [step for key in shares for step in memories[key].steps(shares[key])]
        return steps + [memory.tidy for memory in memories.values()]

    def learn(self, model: Model, rows: Rows) -> int:
        self.adopt(model)
        self.add_members(list(shares := self._split(rows)))
        return sum(self._member(key).learn(model, some) for key, some in shares.items())

    def all_skipped(self) -> Ints:
        return sum((state.all_skipped() for state in self._states.values()), no_skips())

    def extent(self) -> tuple[int, float]:
        counts, newest = zip((0, -math.inf), *map(State.extent, self._states.values()), strict=True)
        return max(counts), max(newest)

    def estimates(self, keys: list[str], inference: str = "classical") -> tuple[Estimate, Ints]:
        values, skipped = np.empty((len(keys), self.model.offsets[-1])), no_skips(len(keys))
        blocks, alarms = np.empty(len(keys)), Alarms.blank(self.model, len(keys))
        for i, member in enumerate(map(self._member, keys)):
            _, estimate, skipped[i] = member.snapshot(inference)
            values[i], blocks[i] = estimate.values, estimate.blocks
            alarms[i] = member.memory.own.alarms
        figures = Alarms(self.model, alarms).figures()
        return Estimate(values, self.model.offsets, inference, blocks, figures), skipped

    def save(self, keys: list[str]) -> Saved:
        skipped, alarms = no_skips(len(keys)), Alarms.blank(self.model, len(keys))
        bodies, sizes = [], list[int]()
        for i, key in enumerate(keys):
            skipped[i], alarms[i], body, size = self.member(key).save()
            bodies += body
            sizes += size or ()
        return Saved(skipped, alarms, bodies, sizes)

    def load(self, keys: list[str], saved: Saved) -> None:
        spans = pairwise(accumulate(saved.sizes or (), initial=0))
        for key, skipped, alarms, (start, stop) in zip(keys, *saved[:2], spans, strict=True):
            own = Saved(skipped, alarms, [saved.bodies[0][start:stop]], None)
            self._member(key).load(None, own)

    def _split(self, rows: Rows) -> dict[str, Rows]:
        """Each member's rows, in their order. 7 and "7" are one member."""
        assert rows.keys
        keys = rows.keys.compact()
        distinct = from_objects(keys.names)
        rows = rows._replace(keys=distinct._replace(codes=distinct.codes[keys.codes]))
        rows, starts = grouped(self.model, rows)
        spans = zip(distinct.names, pairwise(starts.tolist()), strict=True)
        return {name: rows.cut(start, stop) for name, (start, stop) in spans}

    def _add_members(self, new: list[str]) -> None:
        self._states.update((key, State(self.model)) for key in new)

    def _member(self, key: str) -> State:
        state = self._states[key]
        state.adopt(self.model)
        if key not in self._touched:
            self._touched[key] = state.kept
        return state

    def _remove(self, key: str) -> None:
        self._kept -= self._touched.pop(key, self._states.pop(key).kept)
