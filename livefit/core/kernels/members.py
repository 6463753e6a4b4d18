"""Row-by-row kernels over a bank of records, one for each member of a fleet.

A `half_life` of 0 means no forgetting.
"""

import functools
from collections.abc import Callable

import numpy as np

from livefit.core.kernels import jit
from livefit.core.kernels.forgetting import (
    add_fading,
    decay_over,
    merge_fading,
    new_scratch,
    solve_record,
)
from livefit.core.kernels.jit import entry, inlined, inner, prefetch
from livefit.core.kernels.screen import BLOCK_ROWS, new_block, screen
from livefit.core.kernels.summary import add_row, merge_into, summary_size
from livefit.core.layout import REASONS, USABLE, Codes, Floats, Ints

_AHEAD = 4


@inner
def decay_step(half_life: float, by_time: bool) -> float:
    return -1.0 if by_time else decay_over(1.0, half_life)


@inlined
def add_to_record(
    record: Floats,
    p: int,
    m: int,
    block: Floats,
    i: int,
    fades: bool,
    half_life: float,
    step: float,
    row: Floats,
) -> None:
    if fades:
        add_fading(record, p, m, block, i, half_life, step, row)
    else:
        add_row(record, p, m, block, i, row)


@functools.cache
def learner(line: bool) -> Callable[..., int]:
    """A line gets a kernel of its own, in which the sizes are constants and the loops unroll."""

    @entry(
        *(jit.MATRIX, jit.COUNT_TABLE, jit.INDICES, jit.CODES, jit.MATRIX, jit.INTEGER),
        *(jit.NUMBER, jit.FLAG, jit.NUMBER, *jit.ROWS),
    )
    def learn_members(
        records: Floats,
        skipped: Ints,
        slots: Ints,
        codes: Codes,
        rules: Floats,
        columns: int,
        half_life: float,
        by_time: bool,
        horizon: float,
        x: Floats,
        y: Floats,
        weight: Floats,
        at: Floats,
    ) -> int:
        """Row i is for record slots[codes[i]], or with no codes, slots[0]. Returns the skips."""
        p, m = (1, 2) if line else (x.shape[1], columns)
        row, block = np.empty(m), new_block(p, m, len(y))
        step, skips = decay_step(half_life, by_time), 0
        for start in range(0, len(y), BLOCK_ROWS):
            n = min(len(y) - start, BLOCK_ROWS)
            screen(rules, horizon, m, (x, y, weight, at), start, n, block)
            for i in range(n):
                if start + i + _AHEAD < len(codes):  # A large fleet's records are not in the cache.
                    coming = records[slots[codes[start + i + _AHEAD]]]
                    prefetch(coming.ctypes.data)
                    prefetch(coming[8:].ctypes.data)
                    prefetch(coming[-1:].ctypes.data)
                slot = slots[codes[start + i] if len(codes) else 0]
                if block[m + REASONS, i] == USABLE:
                    add_to_record(
                        records[slot], p, m, block, i, half_life > 0, half_life, step, row
                    )
                else:
                    skipped[slot, int(block[m + REASONS, i])] += 1
                    skips += 1
        return skips

    return learn_members


@entry(jit.MATRIX, jit.INDICES, jit.MATRIX, jit.INTEGER, jit.INTEGER, jit.NUMBER)
def merge_members(
    records: Floats, slots: Ints, others: Floats, p: int, m: int, half_life: float
) -> None:
    """Merge others[i], which is overwritten, into records[slots[i]]."""
    row = np.empty(m)
    for i in range(len(slots)):
        if half_life:
            merge_fading(records[slots[i]], others[i], p, m, half_life, row)
        else:
            merge_into(records[slots[i]], others[i], p, m, row)


@entry(jit.MATRIX, jit.INDICES, jit.INTEGER, jit.INTEGER, jit.FLAG, jit.MATRIX)
def solve_members(
    records: Floats, slots: Ints, p: int, m: int, intercept: bool, out: Floats
) -> None:
    scratch, fades = new_scratch(p, m), records.shape[1] > summary_size(p, m)
    for i in range(len(slots)):
        solve_record(records[slots[i]], p, m, intercept, fades, scratch, out[i])
