"""All that a regression remembers, and the operations on it. Not safe across threads."""

import numpy as np

from livefit.core import layout
from livefit.core.estimate import Estimate
from livefit.core.kernels.learn import learn
from livefit.core.kernels.solve import solve
from livefit.core.kernels.summary import merge
from livefit.core.model import Model
from livefit.core.rows import Rows
from livefit.core.threads import in_threads

_ABSENT = np.empty(0)
_EMPTY = layout.empty_summary(1, 2)

# A large batch is cut into shares of this many values, each summarised by some thread. The cuts do
# not depend on the number of cores, and so neither do the figures.
_SHARE = 2**21


class State:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.summary = layout.empty_summary(model.p, model.k + 1)
        self.skipped = np.zeros(len(layout.SKIP_REASONS), np.int64)

    def load_kernels(self) -> None:
        self._learn_here(Rows(np.empty((0, self.model.p)), _ABSENT))
        self.snapshot()
        merge(self.summary, _EMPTY, 1, 2)

    @property
    def n(self) -> int:
        return int(self.summary[layout.COUNT])

    def learn(self, model: Model, rows: Rows) -> int:
        """Take what `self.model.conform` returned. Returns how many of the rows were skipped."""
        if model is not self.model:
            self._adopt(model)
        share = _SHARE // (model.k + 1)
        if len(rows.y) < 2 * share:
            return self._learn_here(rows)

        def summarise(start: int) -> State:
            part = State(model)
            part._learn_here(rows.cut(start, start + share))
            return part

        parts = in_threads(summarise, range(0, len(rows.y), share))
        for part in parts:
            self.merge(part)
        return len(rows.y) - sum(part.n for part in parts)

    def _learn_here(self, rows: Rows) -> int:
        model = self.model
        x, y, weight, at, labels = rows
        if at is None:
            at = _ABSENT if labels.time_column is None else x[:, labels.time_column]
        weight = _ABSENT if weight is None else weight
        m, plain = model.k + 1, model.is_plain_line
        return learn(self.summary, self.skipped, model.rules, m, plain, x, y, weight, at)

    def merge(self, other: "State") -> None:
        self._adopt(self.model.merged(other.model))
        if other.model.predictors:
            merge(self.summary, other.summary, self.model.p, self.model.k + 1)
            self.skipped += other.skipped

    def _adopt(self, model: Model) -> None:
        if not self.model.predictors:
            self.summary = layout.empty_summary(model.p, model.k + 1)
        self.model = model

    def snapshot(self) -> tuple[Model, Estimate, list[int]]:
        """What a `Fit` is made of."""
        model = self.model
        values = np.empty(model.offsets[-1])
        solve(self.summary, model.p, model.k + 1, model.options.intercept, values)
        return model, Estimate(values, model.offsets), self.skipped.tolist()
