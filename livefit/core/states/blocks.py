"""The part of a state that robust inference needs: summaries of consecutive blocks of rows."""

import math

import numpy as np

from livefit.core.kernels.blocks import MOST_BLOCKS, NOT_KEPT, SIZE, USED, BlockArrays
from livefit.core.kernels.summary import COUNT, LAST_AT, Summary, starts_of
from livefit.core.model import Model
from livefit.core.numerics.arrays import Floats
from livefit.core.states.validity import MOST_ROWS, are_counts, are_records, require


class Blocks:
    def __init__(self, model: Model) -> None:
        width, self._model = starts_of(model.p, model.k + 1)[2], model
        self._summaries = np.empty(self.size(model, 1, 0)).reshape(-1, width)
        self.counters = np.array([0.0 if len(self._summaries) else NOT_KEPT, 1.0])
        self.arrays = BlockArrays(self.counters, self._summaries)

    @staticmethod
    def size(model: Model, members: int, rows: int) -> int:
        kept = model.options.robust and not model.options.memory
        return members * kept * (MOST_BLOCKS + 1) * starts_of(model.p, model.k + 1)[2]

    @property
    def summaries(self) -> list[Summary] | None:
        """In order. None if there are none, or if a merge has mixed the rows."""
        p, m = self._model.p, self._model.k + 1
        return None if self.counters[USED] == NOT_KEPT else [Summary(v, p, m) for v in self.save()]

    def merge(self, other: Blocks, n: int, other_n: int) -> None:
        ours, theirs = self.summaries, other.summaries
        if not other_n:
            return
        if ours and theirs and _precedes(theirs, ours):
            ours, theirs = theirs, ours
        if ours is None or theirs is None or (ours and not _precedes(ours, theirs)):
            self.forget_order()
            return
        self.hold(ours + theirs)

    def hold(self, blocks: list[Summary]) -> None:
        """Keep these consecutive blocks in place of any others, if the option is on."""
        if not len(self._summaries):
            return
        while len(blocks) > MOST_BLOCKS:
            counts = np.array([block.values[COUNT] for block in blocks])
            i = (counts[:-1] + counts[1:]).argmin()
            blocks[i : i + 2] = [blocks[i].merge(blocks[i + 1])]
        if blocks:  # They are copied first, since some are views of the rows that they move to.
            self._summaries[: len(blocks)] = np.array([block.values for block in blocks])
        self.counters[:] = len(blocks), 1
        while sum(block.values[COUNT] for block in blocks) > MOST_BLOCKS * self.counters[SIZE]:
            self.counters[SIZE] *= 2

    def forget_order(self) -> None:
        self.counters[USED] = NOT_KEPT

    def save(self) -> Floats:
        return self._summaries[: max(int(self.counters[USED]), 0)]

    def load(self, counters: Floats, numbers: Floats, n: int) -> Floats:
        require(are_counts(counters[SIZE:]) and counters[SIZE], "counts")
        require(counters[USED] in range(NOT_KEPT, len(self._summaries)), "blocks")
        self.counters[:] = counters
        blocks, blank = self.save(), Summary.empty(self._model.p, self._model.k + 1).values
        blocks[:] = numbers[: blocks.size].reshape(blocks.shape)
        require(are_records(self._model, blocks, blank) and blocks[:, COUNT].all(), "blocks")
        is_exact = counters[USED] != NOT_KEPT and n < MOST_ROWS
        require(not is_exact or blocks[:, COUNT].sum() == n, "blocks")
        return numbers[blocks.size :]


def _precedes(earlier: list[Summary], later: list[Summary]) -> bool:
    """Whether the one stream ends before any block of the other does."""
    ends, later_ends = ([block.values[LAST_AT] for block in each] for each in (earlier, later))
    return bool(-math.inf < max(ends) < min(later_ends))
