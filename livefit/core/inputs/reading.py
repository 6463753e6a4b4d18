"""A lone row as plain numbers, since arrays for it would cost more than all else."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from livefit.core.inputs.keys import Keys, from_objects
from livefit.core.inputs.rows import Labels, Rows
from livefit.core.numerics.arrays import Floats


class Form(NamedTuple):
    """All about a reading but its numbers. Those are each x, y, any weight, and any time."""

    labels: Labels
    predictors: int
    is_weighted: bool
    is_dated: bool
    stamped: bool  # As in `Rows`.

    @classmethod
    def of(cls, rows: Rows) -> Form:
        x, _, weight, at, labels, _, _, stamped = rows
        return tuple.__new__(cls, (labels, x.shape[1], weight is not None, at is not None, stamped))

    @property
    def width(self) -> int:
        return self.predictors + 1 + self.is_weighted + self.is_dated

    def rows(self, values: Sequence[float], keys: list[str], received: float) -> Rows:
        """From the numbers of readings that stand end to end."""
        table = np.array(values, float).reshape(-1, self.width)
        return self.rows_in(table, from_objects(keys) if keys else None, received)

    def rows_in(self, table: Floats, keys: Keys | None = None, received: float = 0.0) -> Rows:
        p = self.predictors
        weight = table[:, p + 1] if self.is_weighted else None
        at = table[:, -1] if self.is_dated else None
        return Rows(
            table[:, :p], table[:, p], weight, at, self.labels, keys, received, self.stamped
        )


class Reading(NamedTuple):
    form: Form
    values: list[float]
    key: str | None  # It is given if the reading was sent to a whole fleet.
    received: float

    def rows(self) -> Rows:
        return self.form.rows(self.values, [] if self.key is None else [self.key], self.received)
