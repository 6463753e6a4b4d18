"""All that a fleet remembers. Not safe across threads."""

import bisect
import reprlib
from abc import ABC, abstractmethod
from collections.abc import Collection
from itertools import pairwise, repeat

import numpy as np

from livefit.core import layout
from livefit.core.estimate import Estimate
from livefit.core.kernels import members
from livefit.core.kernels.groups import group, learn_groups
from livefit.core.keys import Keys, from_objects
from livefit.core.layout import Floats, Ints
from livefit.core.model import Model
from livefit.core.results import Columns
from livefit.core.rows import Rows
from livefit.core.state import (
    SHARE,
    Forgetting,
    State,
    check_guarantee,
    empty_record,
    learn_members,
    no_skips,
    raw,
)
from livefit.core.table import table
from livefit.core.threads import in_threads
from livefit.core.window import Window

# Sorting rows by member pays once a batch has this many, and this many for each member.
_FEWEST_TO_GROUP = 16_384
_FEWEST_IN_GROUP = 32


def new_state(model: Model) -> State:
    if model.options.window:
        return Window(model)
    return Forgetting(model) if model.options.half_life else State(model)


def new_fleet(model: Model) -> "FleetState":
    return (
        ObjectFleet(model) if model.options.window or model.options.detailed else ArrayFleet(model)
    )


class FleetState(ABC):
    def __init__(self, model: Model) -> None:
        self.model = model
        self._sorted: list[str] = []
        self._unsorted: list[str] = []

    @property
    @abstractmethod
    def members(self) -> Collection[str]: ...

    @property
    def n(self) -> int:
        return len(self.members)

    def keys(self) -> list[str]:
        """Sorted. The list is the fleet's own."""
        if self._unsorted:
            self._sorted, self._unsorted = sorted(self._sorted + self._unsorted), []
        return self._sorted

    def load_kernels(self) -> None:
        blank = type(self)(self.model)
        blank.learn(self.model, Rows(np.empty((0, self.model.p)), np.empty(0)).under(""))
        blank.enrol([""])
        blank.table([""])
        blank.member("").load_kernels()

    def adopt(self, model: Model) -> None:
        self.model = model

    def enrol(self, keys: list[str]) -> None:
        """Make an empty member of each key that has none."""
        new = [key for key in dict.fromkeys(keys) if key not in self.members]
        self._enrol(new)
        self._unsorted += new

    def member(self, key: str) -> State:
        """Good until the fleet next changes. Adopt a new model on the fleet, not on this."""
        self.require(key)
        return self._member(key)

    def remove(self, key: str) -> None:
        self.require(key)
        self._remove(key)
        del self.keys()[bisect.bisect_left(self.keys(), key)]

    def learn(self, model: Model, rows: Rows) -> int:
        """Take what `self.model.conform` returned. Returns how many of the rows were skipped."""
        assert rows.keys
        self.adopt(model)
        return self._learn(rows, rows.keys)

    def merge(self, other: "FleetState") -> None:
        self.adopt(self.model.merged(other.model))
        self.enrol(other.keys())
        if other.model.predictors:
            self._merge(other)

    def merge_member(self, key: str, other: State) -> None:
        self.require(key)
        self.adopt(self.model.merged(other.model))
        self._member(key).merge(other)

    def require(self, key: str) -> None:
        if key not in self.members:
            raise KeyError(f"the fleet has no member {reprlib.repr(key)}")

    def table(self, keys: list[str], inference: str = "classical") -> Columns:
        check_guarantee(self.model.options, inference)
        return table(self.model, keys, *self._estimates(keys, inference))

    @abstractmethod
    def _estimates(self, keys: list[str], inference: str) -> tuple[Estimate, Ints]:
        """These members' estimates along a leading axis, and their skipped rows."""

    @abstractmethod
    def _enrol(self, new: list[str]) -> None: ...

    @abstractmethod
    def _member(self, key: str) -> State: ...

    @abstractmethod
    def _remove(self, key: str) -> None: ...

    @abstractmethod
    def _learn(self, rows: Rows, keys: Keys) -> int: ...

    @abstractmethod
    def _merge(self, other: "FleetState") -> None: ...


class ArrayFleet(FleetState):
    """Each member is a row of `records` and of `skipped`."""

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.records, self.skipped = _blank(model, 0)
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
            self.records, self.skipped = _blank(model, len(self.records))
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
            records, skipped = _blank(self.model, max(needed, len(self.records) * 9 // 8))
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
            part = _blank(model, len(names))
            grouped, starts = _grouped(rows.cut(start, start + share))
            learn_groups(
                *part, starts, model.rules, model.k + 1, model.is_plain_line, *raw(grouped)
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


def _grouped(rows: Rows) -> tuple[Rows, Ints]:
    """The rows in order of their keys' codes, and where each code starts."""
    x, y, weight, at, labels, keys = rows
    assert keys
    p = x.shape[1]
    out = np.empty((len(y), p + 1 + (weight is not None) + (at is not None)))
    starts = group(keys.codes, len(keys.names), *raw(Rows(x, y, weight, at)), out)
    weight, at = None if weight is None else out[:, p + 1], None if at is None else out[:, -1]
    return Rows(out[:, :p], out[:, p], weight, at, labels), starts


def _blank(model: Model, size: int) -> tuple[Floats, Ints]:
    return np.tile(empty_record(model), (size, 1)), no_skips(size)


class ObjectFleet(FleetState):
    """Each member is a state of its own, since it holds rows or blocks."""

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._states: dict[str, State] = {}

    @property
    def members(self) -> Collection[str]:
        return self._states

    def _estimates(self, keys: list[str], inference: str) -> tuple[Estimate, Ints]:
        values, skipped = np.empty((len(keys), self.model.offsets[-1])), no_skips(len(keys))
        blocks = np.empty(len(keys))
        for i, key in enumerate(keys):
            _, estimate, skipped[i] = self._member(key).snapshot(inference)
            values[i], blocks[i] = estimate.values, estimate.blocks
        return Estimate(values, self.model.offsets, inference, blocks), skipped

    def _enrol(self, new: list[str]) -> None:
        self._states.update((key, new_state(self.model)) for key in new)

    def _member(self, key: str) -> State:
        self._states[key].adopt(self.model)
        return self._states[key]

    def _remove(self, key: str) -> None:
        del self._states[key]

    def _learn(self, rows: Rows, keys: Keys) -> int:
        # 7 and "7" are one member, whose rows must keep their order.
        keys = keys.compact()
        distinct = from_objects(keys.names)
        rows, starts = _grouped(
            rows._replace(keys=distinct._replace(codes=distinct.codes[keys.codes]))
        )
        self.enrol(distinct.names)
        return sum(
            self._member(name).learn(self.model, rows.cut(start, stop))
            for name, (start, stop) in zip(distinct.names, pairwise(starts.tolist()), strict=True)
        )

    def _merge(self, other: FleetState) -> None:
        for key in other.keys():  # noqa: SIM118
            self._member(key).merge(other.member(key))
