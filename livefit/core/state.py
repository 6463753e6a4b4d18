"""All that a regression remembers, and the operations on it. Not safe across threads."""

from typing import TypeAlias

import numpy as np

from livefit.core import layout
from livefit.core.estimate import Estimate
from livefit.core.kernels import members
from livefit.core.kernels.learn import learn
from livefit.core.kernels.screen import RawRows
from livefit.core.kernels.solve import solve
from livefit.core.kernels.summary import merge
from livefit.core.kernels.trace import record_tracer
from livefit.core.layout import Floats, Ints
from livefit.core.model import Model
from livefit.core.rows import Rows
from livefit.core.sheet import Sheet
from livefit.core.threads import in_threads

# What a `Fit` is made of.
Snapshot: TypeAlias = tuple[Model, Estimate, list[int]]

_ABSENT = np.empty(0)
_NO_CODES = np.empty(0, np.int32)
_ONLY_SLOT = np.zeros(1, np.int64)

# A large batch is cut into shares of this many values, each summarised by some thread. The cuts do
# not depend on the number of cores, and so neither do the figures.
SHARE = 2**21


def raw(rows: Rows) -> RawRows:
    x, y, weight, at, labels, _ = rows
    if at is None:
        at = _ABSENT if labels.time_column is None else x[:, labels.time_column]
    return x, y, _ABSENT if weight is None else weight, at


def empty_record(model: Model) -> Floats:
    return layout.empty_record(model.p, model.k + 1, bool(model.options.half_life))


def no_skips(*shape: int) -> Ints:
    return np.zeros((*shape, len(layout.SKIP_REASONS)), np.int64)


def learn_members(model: Model, records: Floats, skipped: Ints, slots: Ints, rows: Rows) -> int:
    """Row i goes to record slots[rows.keys.codes[i]]. Returns how many rows were skipped."""
    options, codes = model.options, rows.keys.codes if rows.keys else _NO_CODES
    timing = options.memory, options.by_time, model.horizon()
    kernel = members.learner(model.k == 1)
    return kernel(records, skipped, slots, codes, model.rules, model.k + 1, *timing, *raw(rows))


class State:
    """Remembers every row alike. A fleet passes in the arrays of one of its members."""

    def __init__(self, model: Model, record: Floats | None = None, skipped: Ints | None = None):
        self.model = model
        self.record = empty_record(model) if record is None else record
        self.skipped = no_skips() if skipped is None else skipped

    @property
    def n(self) -> int:
        return int(self.record[layout.COUNT])

    def load_kernels(self) -> None:
        self._learn(Rows(np.empty((0, self.model.p)), _ABSENT))
        self.snapshot()

    def adopt(self, model: Model) -> None:
        """Take on what `self.model` became when it admitted rows or a merge."""
        grown, self.model = model.p != self.model.p, model
        if grown:
            self._start()

    def clear(self) -> None:
        self.record[:], self.skipped[:] = empty_record(self.model), 0

    def learn(self, model: Model, rows: Rows) -> int:
        """Take what `self.model.conform` returned. Returns how many of the rows were skipped."""
        if model is not self.model:
            self.adopt(model)
        return self._learn(rows)

    def trace(self, rows: Rows, sheet: Sheet) -> None:
        model, options = self.model, self.model.options
        record_tracer(model.k == 1)(
            *(self.record, self.skipped, model.rules, model.k + 1, options.intercept),
            *(options.memory, options.by_time, model.horizon(), *raw(rows)),
            *(sheet.where, sheet.out, 0),
        )

    def merge(self, other: "State") -> None:
        self.adopt(self.model.merged(other.model))
        if other.model.predictors:
            self._merge(other)
            self.skipped += other.skipped

    def snapshot(self) -> Snapshot:
        offsets = self.model.offsets
        values = np.empty(offsets[-1])
        self._solve(values)
        return self.model, Estimate(values, offsets), self.skipped.tolist()

    def _start(self) -> None:
        self.record = empty_record(self.model)

    def _learn(self, rows: Rows) -> int:
        model = self.model
        m = model.k + 1
        if len(rows.y) * m < 2 * SHARE:
            return learn(self.record, self.skipped, model.rules, m, model.is_plain_line, *raw(rows))

        def summarise(start: int) -> State:
            part = State(model)
            part._learn(rows.cut(start, start + SHARE // m))
            return part

        parts = in_threads(summarise, range(0, len(rows.y), SHARE // m))
        for part in parts:
            self.merge(part)
        return len(rows.y) - sum(part.n for part in parts)

    def _merge(self, other: "State") -> None:
        merge(self.record, other.record, self.model.p, self.model.k + 1)

    def _solve(self, values: Floats) -> None:
        model = self.model
        solve(self.record, model.p, model.k + 1, model.options.intercept, values)


class Forgetting(State):
    """Rows fade with a half-life. The kernels see a fleet of one."""

    def _learn(self, rows: Rows) -> int:
        return learn_members(self.model, self.record[None], self.skipped[None], _ONLY_SLOT, rows)

    def _merge(self, other: "State") -> None:
        model, others = self.model, other.record[None].copy()
        sizes = model.p, model.k + 1
        members.merge_members(self.record[None], _ONLY_SLOT, others, *sizes, model.options.memory)

    def _solve(self, values: Floats) -> None:
        model = self.model
        sizes = model.p, model.k + 1
        members.solve_members(
            self.record[None], _ONLY_SLOT, *sizes, model.options.intercept, values[None]
        )
