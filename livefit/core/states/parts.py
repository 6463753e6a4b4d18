"""What a state keeps beside its memory, from the same rows. A new part joins `Parts`."""

from functools import partial
from typing import Protocol, Self

import numpy as np

from livefit.core.kernels.parts import PartArrays, learn
from livefit.core.kernels.recent import Recent
from livefit.core.kernels.summary import Summary
from livefit.core.model import Model
from livefit.core.numerics.arrays import Floats, Ints
from livefit.core.numerics.screening import Batch
from livefit.core.states import Step
from livefit.core.states.blocks import Blocks
from livefit.core.states.sample import Sample
from livefit.core.states.validity import require

_NO_OUTCOME = np.empty(0, np.int64)


class Part(Protocol):
    """It learns in `kernels.parts`, from the arrays that it passes there."""

    counters: Floats

    @staticmethod
    def size(model: Model, members: int, rows: int) -> int:
        """The doubles that so many members take, who between them were given so many rows."""

    def merge(self, other: Self, n: int, other_n: int) -> None:
        """The counts are those of the two memories before they merge."""

    def forget_order(self) -> None:
        """Take note that the rows came in an order that means nothing."""

    def save(self) -> Floats:
        """All but its counters."""

    def load(self, counters: Floats, numbers: Floats, n: int) -> Floats:
        """Take what was saved beside n rows, and return the numbers that follow it."""


class Parts:
    KINDS: tuple[type[Part], ...] = Blocks, Sample

    def __init__(self, model: Model, recent: Recent) -> None:
        self.recent = recent  # Only rows that are learned in bulk reach it from here.
        self.blocks, self.sample, self._design = Blocks(model), Sample(model), model.terms.design
        self.kept: tuple[Part, ...] = (self.blocks, self.sample) if model.options.has_parts else ()

    def step(
        self, summary: Summary, skipped: Ints, batch: Batch, outcome: Ints = _NO_OUTCOME
    ) -> Step:
        """See `kernels.parts.learn`."""
        arrays = self.arrays(len(batch.y))
        return partial(learn, summary, skipped, arrays, self._design, batch, outcome)

    def arrays(self, rows: int) -> PartArrays:
        """With room to learn so many rows."""
        if self.sample.may_grow:
            self.sample.make_room(rows)
        return tuple.__new__(PartArrays, (self.blocks.arrays, self.sample.arrays, self.recent))

    def merge(self, other: Parts, n: int, other_n: int) -> None:
        self.blocks.merge(other.blocks, n, other_n)
        self.sample.merge(other.sample, n, other_n)

    def forget_order(self) -> None:
        for part in self.kept:
            part.forget_order()

    def save(self) -> list[Floats]:
        return [*(part.counters for part in self.kept), *(part.save() for part in self.kept)]

    def load(self, numbers: Floats, n: int) -> None:
        ends = np.cumsum([len(part.counters) for part in self.kept], dtype=int)
        *counters, numbers = np.split(numbers, ends)
        for part, its_counters in zip(self.kept, counters, strict=True):
            require(len(its_counters) == len(part.counters), "sizes")
            numbers = part.load(its_counters, numbers, n)
        require(not len(numbers), "sizes")
