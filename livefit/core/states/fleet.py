"""All that a fleet remembers. It has the operations of a `State`. Not safe across threads."""

import bisect
import math
import reprlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable
from itertools import filterfalse, pairwise
from typing import Any

import numpy as np

from livefit.core.inputs.goal import Goal
from livefit.core.inputs.keys import Keys, from_objects
from livefit.core.inputs.reading import Form
from livefit.core.inputs.rows import Rows
from livefit.core.inputs.span import Span
from livefit.core.inputs.tags import selected
from livefit.core.kernels.groups import group, ungroup
from livefit.core.model import Model
from livefit.core.numerics.arrays import Floats, Ints
from livefit.core.numerics.estimate import LATEST_SIZE, Estimate
from livefit.core.numerics.scoring import PENDING, Trace
from livefit.core.numerics.screening import SKIP_REASONS
from livefit.core.pieces import pieces, sorted_with
from livefit.core.states import Step, course, recent
from livefit.core.states.saved import Saved
from livefit.core.states.state import State, bytes_of
from livefit.core.statistics.compare import compare
from livefit.core.statistics.figures import Figures, Snapshot
from livefit.core.statistics.results import Columns, Comparison
from livefit.core.statistics.table import table

# A key's object without its text, its places in a dict and a list, and the gaps in the heap that
# growing arrays leave.
_KEY_BYTES = 220


def text_bytes(keys: list[str]) -> int:
    texts = ["".join(piece) for piece in pieces(keys)]
    if all(map(str.isascii, texts)):
        return sum(map(len, texts))
    return sum(len(key) if key.isascii() else 4 * len(key) for key in keys)


class FleetState(ABC):
    is_fleet = True
    AS_OBJECTS: bool  # Whether each member is a Python object.

    def __init__(self, model: Model) -> None:
        self.model, self._text_bytes = model, 0
        self.newest = -math.inf  # If its members are time windows, none has seen a later row.
        self._sorted: list[str] = []
        self._unsorted: list[str] = []

    @property
    @abstractmethod
    def members(self) -> Collection[str]: ...

    @property
    def n(self) -> int:
        return len(self.members)

    @property
    def kept(self) -> int:
        """How many raw rows its members hold."""
        return 0

    @property
    def fullest(self) -> int:
        """No member holds more raw rows."""
        return 0

    @property
    def waiting_bytes(self) -> int:
        """At most so many of its bytes are freed by `catch_up`."""
        return 0

    @property
    @abstractmethod
    def stretches(self) -> int:
        """How many its members hold in full. For outlines, 1 if there is room for them."""

    def size(
        self,
        model: Model | None = None,
        rows: int = 0,
        stretches: int = 0,
        members: int = 0,
        text: int = 0,
    ) -> int:
        """Its bytes, or what they would be with more of these. `text` counts the bytes of keys."""
        members, text = self.n + members, self._text_bytes + text
        rows, stretches = self.kept + rows, self.stretches + stretches
        states = bytes_of(model or self.model, members, rows, stretches, self.AS_OBJECTS)
        return states + members * _KEY_BYTES + text

    def keys(self) -> list[str]:
        """Sorted. The list is the fleet's own."""
        if self._unsorted:
            self._sorted, self._unsorted = sorted_with(self._sorted, self._unsorted), []
        return self._sorted

    def copy(self) -> FleetState:
        (twin := type(self)(self.model)).add_members(self.keys())
        twin.load(self.keys(), self.save(self.keys()).joined())
        return twin

    def adopt(self, model: Model) -> None:
        self.model = model

    def catch_up(self) -> None:  # noqa: B027
        """Have the members learn any rows that wait for them."""

    def runs_over_time(self, model: Model, rows: Rows) -> bool:
        """Whether these rows make it keep stretches."""
        return bool(len(model.batch(rows).at))

    def runs_on_with(self, other: FleetState | State) -> bool:
        """Whether a merge of this makes it keep stretches."""
        if isinstance(other, State) and other.n and recent.is_kept(other.memory.own.recent):
            return True
        return other.extent()[1] > -math.inf or bool(other.stretches)

    def expect_times(self, newest: float = -math.inf) -> None:
        """Call it before a member is given rows that run over time, up to `newest`."""
        self.newest = max(self.newest, newest)

    def add_members(self, keys: list[str]) -> None:
        """Make an empty member of each key that has none."""
        is_member = self.members.__contains__
        absent = [dict.fromkeys(filterfalse(is_member, piece)) for piece in pieces(keys)]
        if sum(map(len, absent)) == len(keys):  # Then few can be repeats.
            self._reserve(self.n + len(keys))
        for i, some in enumerate(absent):
            new = list(filterfalse(is_member, some) if i else some)
            self._add_members(new)
            self._unsorted += new
            self._text_bytes += text_bytes(new)

    def member(self, key: str) -> State:
        """It is valid until the fleet next changes. Adopt a new model on the fleet, not on this."""
        if key not in self.members:
            raise KeyError(f"the fleet has no member {reprlib.repr(key)}")
        return self._member(key)

    def remove(self, key: str) -> None:
        self.member(key).clear()
        self._remove(key)
        self._text_bytes -= text_bytes([key])
        del self.keys()[bisect.bisect_left(self.keys(), key)]

    def rename(self, key: str, new: str) -> None:
        """`new` must be no member's key."""
        saved = self.member(key).save().joined()
        self.add_members([new])
        self._member(new).load(None, saved)
        self.remove(key)

    def merge(self, other: FleetState) -> None:
        self.adopt(self.model.merged(other.model))
        self.add_members(other.keys())
        if self.runs_on_with(other):
            self.expect_times(other.extent()[1])
        if other.model.predictors:
            if other.model.levels != self.model.levels:
                (other := other.copy()).adopt(other.model.with_categories(self.model.categories))
            self._merge(other)

    def trace(self, model: Model, rows: Rows, trace: Trace) -> None:
        """`learn`, one member after another, with each row's figures in its own place."""
        self.adopt(model)
        keys = distinct_keys(rows)
        self.add_members(keys.names)
        if self.runs_over_time(model, rows):
            self.expect_times(newest_in_window(model, rows))
        if len(keys.names) == 1:
            self._member(keys.names[0]).learn(model, rows._replace(keys=None), trace)
            return
        ordered, starts = grouped(model, rows._replace(keys=keys))
        out = np.empty_like(trace.out)
        for key, (start, stop) in zip(keys.names, pairwise(starts.tolist()), strict=True):
            self._member(key).learn(model, ordered.cut(start, stop), Trace(trace.where, out, start))
        for source, target in zip(out, trace.out, strict=True):
            ungroup(keys.codes, starts, source, target)

    def merge_member(self, key: str, other: State) -> None:
        self.adopt(self.member(key).model.merged(other.model))
        if self.runs_on_with(other):
            self.expect_times(other.newest)
        self._member(key).merge(other)

    def table(
        self,
        keys: list[str],
        inference: str = "classical",
        goal: Goal | None = None,
        span: Span | None = None,
    ) -> Columns:
        return table(keys, self._figures(keys, inference, span), goal)

    def compare(
        self, prefix: str, term: str | None, level: float, span: Span | None, where: list[str]
    ) -> Comparison:
        keys = selected([key for key in self.keys() if key.startswith(prefix)], where)
        fits = self._figures(keys, "classical", span)
        return compare(fits._model, keys, fits._estimate, term, level)

    def _figures(self, keys: list[str], inference: str, span: Span | None) -> Figures:
        if span:
            model = self.model.of_a_range
            snapshots = (in_member(key, self.member(key).snapshot, inference, span) for key in keys)
            return Figures(model, *stacked(model, snapshots, inference, True, True))
        if refusal := self.model.options.refusal_of(inference):
            raise ValueError(refusal)
        return Figures(self.model, *self.estimates(keys, inference, True))

    @abstractmethod
    def steps(self, rows: Rows) -> list[Step] | None: ...

    @abstractmethod
    def learn(self, model: Model, rows: Rows) -> int: ...

    @abstractmethod
    def all_skipped(self) -> Ints: ...

    @abstractmethod
    def extent(self) -> tuple[int, float]: ...

    @abstractmethod
    def estimates(
        self, keys: list[str], inference: str = "classical", with_course: bool = False
    ) -> tuple[Estimate, Ints]:
        """These members' estimates along a leading axis, and their skipped rows."""

    @abstractmethod
    def save(self, keys: list[str]) -> Saved: ...

    @abstractmethod
    def load(self, keys: list[str], saved: Saved) -> None:
        """Give these members, which were the first to be added, what was saved of them."""

    def _reserve(self, size: int) -> None:  # noqa: B027
        """Make room for so many members in all."""

    @abstractmethod
    def _add_members(self, new: list[str]) -> None: ...

    @abstractmethod
    def _member(self, key: str) -> State: ...

    @abstractmethod
    def _remove(self, key: str) -> None: ...

    def _merge(self, other: FleetState) -> None:
        for key in other.keys():  # noqa: SIM118
            self._member(key).merge(other.member(key))


def newest_in_window(model: Model, rows: Rows) -> float:
    """The latest time that a time window would take from these rows."""
    if not model.options.has_time_window:
        return -math.inf
    _, _, _, times, horizon = model.batch(rows)
    return float(np.max(times, where=times <= horizon, initial=-math.inf))


def in_member[Result](key: str, work: Callable[..., Result], *arguments: Any) -> Result:
    """Name the member in a refusal."""
    try:
        return work(*arguments)
    except ValueError as error:
        raise ValueError(f"in the member {reprlib.repr(key)}, {error}") from None


def stacked(
    model: Model,
    snapshots: Iterable[Snapshot],
    inference: str,
    with_course: bool,
    of_ranges: bool = False,
) -> tuple[Estimate, Ints]:
    """Estimates along a leading axis, and their skipped rows."""
    each, skipped, courses = [], [], []
    for _, estimate, counts in snapshots:
        courses.append(
            estimate.course._replace(stretches=None) if with_course and estimate.course else None
        )
        estimate._course = None  # All members' stretches together would be large.
        each.append(estimate)
        skipped.append(counts)

    def rows(name: str, width: int) -> Floats:
        return np.array([getattr(estimate, name) for estimate in each], float).reshape(-1, width)

    many = Estimate(
        rows("values", model.offsets[-1]),
        model.offsets,
        inference,
        rows("blocks", 1)[:, 0],
        rows("alarms", PENDING) if model.options.alarm_level else None,
        rows("span", 2) if of_ranges else None,
        rows("latest", LATEST_SIZE),
        course.stacked(courses) if any(courses) else None,
    )
    return many, np.array(skipped, np.int64).reshape(-1, len(SKIP_REASONS))


def distinct_keys(rows: Rows) -> Keys:
    """With one name for each member that has a row. 7 and "7" are one member."""
    assert rows.keys
    keys = rows.keys.compact()
    distinct = from_objects(keys.names)
    is_same = len(distinct.names) == len(keys.names)
    return keys if is_same else distinct._replace(codes=distinct.codes[keys.codes])


def grouped(model: Model, rows: Rows) -> tuple[Rows, Ints]:
    """The rows in order of their keys' codes, and where each code starts."""
    table, starts = grouped_table(model, rows)
    return Form.of(rows).rows_in(table, None, rows.received), starts


def grouped_table(model: Model, rows: Rows) -> tuple[Floats, Ints]:
    """The same, with the rows in one table of their `Form`."""
    assert rows.keys
    table, batch = np.empty((len(rows.y), Form.of(rows).width)), model.batch(Rows(*rows[:4]))
    return table, group(rows.keys.codes, len(rows.keys.names), batch, table)
