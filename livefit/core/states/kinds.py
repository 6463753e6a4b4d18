"""Which kind of state serves a model, and the fleet that holds one for each member."""

import math
from collections.abc import Collection
from itertools import pairwise

import numpy as np

from livefit.core.estimate import Estimate
from livefit.core.inputs.keys import Keys, from_objects
from livefit.core.inputs.rows import Rows
from livefit.core.layout import WAITING, Ints
from livefit.core.model import Model
from livefit.core.readings import times
from livefit.core.states.array_fleet import ArrayFleet
from livefit.core.states.bank import no_skips
from livefit.core.states.fleet_state import FleetState, grouped
from livefit.core.states.forgetting import Forgetting
from livefit.core.states.state import State
from livefit.core.states.validity import MOST_ROWS
from livefit.core.states.window import Window


def check_merge(ours: State | FleetState, theirs: State | FleetState, now: float) -> None:
    """Refuse a merge that would make a count inexact, or shut out every later row."""
    ours.model.merged(theirs.model)
    (count, _), (more, newest) = ours.extent(), theirs.extent()
    if count + more > MOST_ROWS:
        raise ValueError("other cannot be merged: together they would count over 2^53 rows")
    if newest > ours.model.horizon(now):
        raise ValueError(
            f"other cannot be merged: it has a row dated {times.moment(newest)}, which is more "
            "than max_lead ahead of the clock"
        )


def new_state(model: Model) -> State:
    if model.options.window:
        return Window(model)
    return Forgetting(model) if model.options.half_life else State(model)


def new_fleet(model: Model) -> FleetState:
    return (
        ObjectFleet(model) if model.options.window or model.options.detailed else ArrayFleet(model)
    )


class ObjectFleet(FleetState):
    """Each member is a state of its own, since it holds rows or blocks."""

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._states: dict[str, State] = {}
        self._kept = 0
        self._lent: dict[str, int] = {}  # The members that may have changed, and what each kept.

    @property
    def members(self) -> Collection[str]:
        return self._states

    @property
    def kept(self) -> int:
        self._kept += sum(self._states[key].kept - before for key, before in self._lent.items())
        self._lent.clear()
        return self._kept

    def all_skipped(self) -> Ints:
        return sum((state.skipped for state in self._states.values()), no_skips())

    def extent(self) -> tuple[int, float]:
        counts, newest = zip(
            (0, -math.inf), *(s.extent() for s in self._states.values()), strict=True
        )
        return max(counts), max(newest)

    def estimates(self, keys: list[str], inference: str = "classical") -> tuple[Estimate, Ints]:
        values, skipped = np.empty((len(keys), self.model.offsets[-1])), no_skips(len(keys))
        blocks = np.empty(len(keys))
        watch = np.empty((len(keys), WAITING)) if self.model.options.alarm_level else None
        for i, key in enumerate(keys):
            _, estimate, skipped[i] = self._member(key).snapshot(inference)
            values[i], blocks[i] = estimate.values, estimate.blocks
            if watch is not None:
                watch[i] = estimate.watch
        return Estimate(values, self.model.offsets, inference, blocks, watch), skipped

    def _enrol(self, new: list[str]) -> None:
        self._states.update((key, new_state(self.model)) for key in new)

    def _member(self, key: str) -> State:
        state = self._states[key]
        state.adopt(self.model)
        if key not in self._lent:
            self._lent[key] = state.kept
        return state

    def _remove(self, key: str) -> None:
        self._kept -= self._lent.pop(key, self._states.pop(key).kept)

    def _learn(self, rows: Rows, keys: Keys) -> int:
        # 7 and "7" are one member, whose rows must keep their order.
        keys = keys.compact()
        distinct = from_objects(keys.names)
        rows, starts = grouped(
            rows._replace(keys=distinct._replace(codes=distinct.codes[keys.codes]))
        )
        self.enrol(distinct.names)
        return sum(
            self._member(name).learn(self.model, rows.cut(start, stop))
            for name, (start, stop) in zip(distinct.names, pairwise(starts.tolist()), strict=True)
        )
