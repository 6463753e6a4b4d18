"""The state of a regression whose rows fade with a half-life."""

import numpy as np

from livefit.core.inputs.rows import Rows
from livefit.core.kernels import members
from livefit.core.layout import Floats, Ints
from livefit.core.model import Model
from livefit.core.states.sheet import Sheet
from livefit.core.states.state import State, raw

_NO_CODES = np.empty(0, np.int32)
_ONLY_SLOT = np.zeros(1, np.int64)


def learn_members(
    model: Model, records: Floats, skipped: Ints, slots: Ints, rows: Rows, horizon: float
) -> int:
    """Row i goes to record slots[rows.keys.codes[i]]. Returns how many rows were skipped."""
    options, codes = model.options, rows.keys.codes if rows.keys else _NO_CODES
    timing = options.memory, options.by_time, horizon
    kernel = members.learner(model.k == 1)
    return kernel(records, skipped, slots, codes, model.rules, model.k + 1, *timing, *raw(rows))


class Forgetting(State):
    """Rows fade with a half-life. The kernels see a fleet of one."""

    def load_kernels(self) -> None:
        self.detail.make_room(1)
        super().load_kernels()

    def trace(self, rows: Rows, sheet: Sheet) -> None:
        horizon, before = self.model.horizon(), self.n
        self._trace(self.record, self.skipped, rows, sheet, horizon)
        self._pick(rows, len(rows.y) - (self.n - before), horizon)

    def _learn(self, rows: Rows) -> int:
        horizon, kept = self.model.horizon(), (self.record[None], self.skipped[None])
        skips = learn_members(self.model, *kept, _ONLY_SLOT, rows, horizon)
        self._pick(rows, skips, horizon)
        return skips

    def _merge(self, other: State) -> None:
        model, others = self.model, other.record[None].copy()
        sizes = model.p, model.k + 1
        members.merge_members(self.record[None], _ONLY_SLOT, others, *sizes, model.options.memory)

    def _solve(self, values: Floats) -> None:
        model = self.model
        sizes = model.p, model.k + 1
        members.solve_members(
            self.record[None], _ONLY_SLOT, *sizes, model.options.intercept, values[None]
        )
