"""The state of a regression whose rows fade with a half-life."""

from livefit.core.inputs.rows import Rows
from livefit.core.kernels import members
from livefit.core.layout import LARGEST, Floats
from livefit.core.readings.sheet import Sheet
from livefit.core.states.bank import ONLY_SLOT, learn_members, trace_members
from livefit.core.states.state import State


class Forgetting(State):
    """Rows fade with a half-life. The kernels see a fleet of one."""

    def load_kernels(self) -> None:
        self.detail.make_room(1)
        super().load_kernels()

    def trace(self, rows: Rows, sheet: Sheet | None) -> int:
        if self.model.options.restart_after:
            return self._sift(rows, sheet)
        bank = self.record[None], self.skipped[None], self.watch[None]
        skips = trace_members(self.model, bank, ONLY_SLOT, rows, sheet)[0]
        self._pick(rows, skips, self.model.horizon(rows.received))
        return skips

    def _add_detail(self, before: Floats, rows: Rows) -> None:
        self._pick(rows, 0, LARGEST)

    def _learn(self, rows: Rows) -> int:
        skips = learn_members(self.model, self.record[None], self.skipped[None], ONLY_SLOT, rows)
        self._pick(rows, skips, self.model.horizon(rows.received))
        return skips

    def _merge(self, other: State) -> None:
        model, others = self.model, other.record[None].copy()
        sizes = model.p, model.k + 1
        members.merge_members(self.record[None], ONLY_SLOT, others, *sizes, model.options.memory)

    def _solve(self, values: Floats) -> None:
        model = self.model
        sizes = model.p, model.k + 1
        members.solve_members(
            self.record[None], ONLY_SLOT, *sizes, model.options.intercept, values[None]
        )
