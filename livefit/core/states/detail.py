"""What a regression keeps beside its summary: blocks for robust inference, and a sample of rows."""

import math

import numpy as np

from livefit.core import layout
from livefit.core.kernels.summary import merge
from livefit.core.layout import (
    BLOCK_SIZE,
    BLOCKS_USED,
    CAPACITY,
    CHANCE,
    COUNT,
    DRAWS,
    GAP,
    HELD_COLUMNS,
    LAST_AT,
    LAST_ROW,
    MOST_BLOCKS,
    OFFERED,
    SAMPLED,
    Floats,
)
from livefit.core.model import Model
from livefit.core.states.validity import MOST_ROWS, are_counts, are_records, require

_NO_BLOCKS = -1


class Detail:
    """A window has none: it makes both from its rows when they are asked for."""

    def __init__(self, model: Model) -> None:
        options, self._model = model.options, model
        self._width = model.p + HELD_COLUMNS
        self.ledger = np.full(LAST_ROW + self._width, math.nan)
        self.ledger[:LAST_ROW] = 0
        self.ledger[[BLOCK_SIZE, CHANCE]] = 1
        self.ledger[CAPACITY] = 0 if options.window else options.sample
        self._start_blocks(options.robust and not options.memory)
        self._hold(np.empty((0, layout.sample_width(model.p))))

    @property
    def used_blocks(self) -> Floats | None:
        return self.blocks[: int(self.ledger[BLOCKS_USED])] if len(self.blocks) else None

    @property
    def sampled(self) -> Floats:
        """The rows of the sample, in the order that they came."""
        rows = self.sample[: int(self.ledger[SAMPLED])]
        return rows[rows[:, -1].argsort()]

    def make_room(self, more: int) -> None:
        """Call it before a kernel adds to the sample, while `cramped`."""
        needed = self.ledger.item(SAMPLED) + more
        if needed > len(self.sample):
            self._hold(self.sample[: int(self.ledger[SAMPLED])], 2 * int(needed))

    def merge(self, other: "Detail", n: int, other_n: int) -> None:
        """The counts are those of the two summaries before they merge."""
        if other_n:
            self._merge_blocks(other)
            self._merge_sample(other, n, other_n)
        if self.ledger[CAPACITY]:
            self.ledger[OFFERED] += other.ledger[OFFERED]

    def forget_order(self) -> None:
        """The rows came in an order that means nothing, so no row has a neighbour."""
        self._start_blocks(False)
        # NaN would mark a first row, which a merge gives the row before it.
        self.sample[:, self._width : -1] = self.ledger[LAST_ROW:] = math.inf

    def dump(self) -> Floats:
        blocks = self.blocks[: max(int(self.ledger[BLOCKS_USED]), 0)]
        return np.concatenate([self.ledger, blocks, self.sample[: int(self.ledger[SAMPLED])]], None)

    def restore(self, numbers: Floats, n: int) -> None:
        """Take what `dump` gave for a summary of n rows. Raises ValueError if it cannot be that."""
        ledger, numbers = np.split(numbers, [len(self.ledger)])
        require(len(ledger) == len(self.ledger), "sizes")
        counts = ledger[[BLOCK_SIZE, SAMPLED, CAPACITY, GAP, DRAWS, OFFERED]]
        require(are_counts(counts) and ledger[BLOCK_SIZE] and 0 < ledger[CHANCE] <= 1, "counts")
        require(ledger[SAMPLED] == min(n, ledger[CAPACITY]), "counts")
        require(ledger[CAPACITY] <= self.ledger[CAPACITY], "counts")
        require(ledger[BLOCKS_USED] in range(_NO_BLOCKS, len(self.blocks)), "blocks")
        used, size = max(int(ledger[BLOCKS_USED]), 0), self.blocks.shape[1]
        blocks = numbers[: used * size].reshape(used, size)
        sample = numbers[blocks.size :].reshape(int(ledger[SAMPLED]), self.sample.shape[1])
        require(not used or (are_records(self._model, blocks) and blocks[:, COUNT].all()), "blocks")
        if max(n, ledger[OFFERED]) < MOST_ROWS:  # Larger counts are rounded.
            require(ledger[BLOCKS_USED] == _NO_BLOCKS or blocks[:, COUNT].sum() == n, "blocks")
            require((sample[:, -1] < ledger[OFFERED]).all(), "sample")
        require(are_counts(sample[:, -1]), "sample")
        self._start_blocks(ledger[BLOCKS_USED] != _NO_BLOCKS)
        self.ledger[:], self.blocks[:used] = ledger, blocks
        self._hold(sample)

    def _start_blocks(self, kept: bool) -> None:
        size = layout.summary_size(self._model.p, self._model.k + 1)
        self.blocks = np.empty((MOST_BLOCKS + 1 if kept else 0, size))  # The last is for working.
        self.ledger[BLOCKS_USED] = 0 if kept else _NO_BLOCKS

    def _hold(self, rows: Floats, room: int = 0) -> None:
        capacity = int(self.ledger[CAPACITY])
        # A position of -1 marks a slot that no row has taken.
        sample = np.full((min(max(len(rows), room), capacity), rows.shape[1]), -1.0)
        sample[: len(rows)] = rows
        self.sample, self.ledger[SAMPLED], self.cramped = sample, len(rows), len(sample) < capacity

    def _merge_blocks(self, other: "Detail") -> None:
        ours, theirs = self.used_blocks, other.used_blocks
        if ours is None or theirs is None:
            return self._start_blocks(False)
        if len(ours) and _precedes(theirs, ours):
            ours, theirs = theirs, ours
        elif len(ours) and not _precedes(ours, theirs):
            return self._start_blocks(False)
        blocks = list(np.concatenate([ours, theirs]))
        while len(blocks) > MOST_BLOCKS:
            i = min(range(len(blocks) - 1), key=lambda i: blocks[i][COUNT] + blocks[i + 1][COUNT])
            merge(blocks[i], blocks.pop(i + 1), self._model.p, self._model.k + 1)
        self.blocks[: len(blocks)], self.ledger[BLOCKS_USED] = blocks, len(blocks)
        while sum(block[COUNT] for block in blocks) > MOST_BLOCKS * self.ledger[BLOCK_SIZE]:
            self.ledger[BLOCK_SIZE] *= 2
        return None

    def _merge_sample(self, other: "Detail", n: int, other_n: int) -> None:
        ledger, width = self.ledger, self._width
        ours, theirs = self.sampled, other.sampled
        if len(theirs) < other_n:  # No more can be drawn evenly than the other kept.
            ledger[CAPACITY] = min(ledger[CAPACITY], len(theirs))
        theirs[:, -1] += ledger[OFFERED]
        theirs[np.isnan(theirs[:, width]), width:-1] = ledger[LAST_ROW:]
        rows, size = np.concatenate([ours, theirs]), min(int(ledger[CAPACITY]), n + other_n)
        if self._model.options.half_life:
            rows = rows[rows[:, layout.HELD_AT + self._model.p].argsort(kind="stable")][
                len(rows) - size :
            ]
            ledger[DRAWS] = 0
        elif size:
            random = np.random.default_rng([n, other_n])
            from_ours = (random.choice(n + other_n, size, replace=False) < n).sum()
            rows = np.concatenate(
                [
                    random.permutation(ours)[:from_ours],
                    random.permutation(theirs)[: size - from_ours],
                ]
            )
            if size == ledger[CAPACITY]:  # Where Algorithm L would stand after so many rows.
                ledger[CHANCE] = random.beta(size, n + other_n - size + 1)
                ledger[GAP] = random.geometric(ledger[CHANCE]) - 1
        ledger[LAST_ROW:] = other.ledger[LAST_ROW:]
        self._hold(rows[:size])


def _precedes(earlier: Floats, later: Floats) -> bool:
    """Whether the one stream ends before any block of the other does."""
    return bool(-math.inf < earlier[:, LAST_AT].max() < later[:, LAST_AT].min())
