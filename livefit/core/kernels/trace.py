"""Learn rows one by one, to raise alarms and to record figures for each.

A line gets kernels of its own, in which the sizes are constants and the loops unroll.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from livefit.core import estimate as e
from livefit.core import layout
from livefit.core.kernels import jit
from livefit.core.kernels.forgetting import new_scratch, solve_record
from livefit.core.kernels.jit import entry, inlined, inner, on_stack
from livefit.core.kernels.members import add_to_record, decay_step
from livefit.core.kernels.notes import ALARM_RULES, SHEET, meet, note_after
from livefit.core.kernels.screen import BLOCK_ROWS, new_block, screen
from livefit.core.kernels.solve import offsets
from livefit.core.kernels.summary import clear, summary_size
from livefit.core.kernels.window import (
    copy_row,
)
from livefit.core.layout import (
    REASONS,
    USABLE,
    Codes,
    Floats,
    Ints,
)

_LINE_ESTIMATE, _LINE_SCRATCH = e.offsets(1, 1)[-1], layout.summary_size(1, 2) + 6


@inner
def _forget(record: Floats, p: int, m: int) -> None:
    clear(record, p, m)
    if len(record) > summary_size(p, m):
        clear(record[summary_size(p, m) :], p, m)
        record[-1] = record[-2] = 0.0


@inlined
def _trace_block(
    bank: Any, model: Any, notes: Any, space: Any, taken: Floats, count: int
) -> tuple[int, int]:
    """Apart from its caller, which would count references to the arrays at every row."""
    records, skipped, watches, slots, codes = bank
    p, m, intercept, fades, half_life, step, limits, restart_after = model
    (sheet, offset, after), (block, n, row, scratch, estimate) = notes, space
    skips = 0
    for i in range(n + after):
        slot = slots[codes[i] if len(codes) else 0]
        record, alarms = records[slot], (watches[slot], limits, restart_after)
        solve_record(record, p, m, intercept, fades, scratch, estimate)
        if after and i:
            note_after(sheet, offset + i - 1, estimate, p, m, row)
        if i == n:
            break
        reason = int(block[m + REASONS, i])
        skips += reason != USABLE
        restart, first, stop = meet(
            (sheet, offset + i),
            (estimate, p, m, intercept),
            alarms,
            skipped[slot],
            reason,
            (block, i, n),
            row,
        )
        if restart:
            _forget(record, p, m)
            count = 0
        for j in range(first, stop):
            add_to_record(record, p, m, block, j, fades, half_life, step, row)
            if len(taken):
                copy_row(block, p, m, j, taken, count)
                count += 1
    return skips, count


@functools.cache
def record_tracer(line: bool, fades: bool, after: bool) -> Callable[..., tuple[int, int]]:
    """`after` says that the sheet wants figures from after each row."""

    @entry(
        *(jit.MATRIX, jit.COUNT_TABLE, jit.MATRIX, jit.INDICES, jit.CODES, jit.MATRIX, jit.INTEGER),
        *(jit.FLAG, jit.NUMBER, jit.FLAG, jit.NUMBER, *ALARM_RULES, jit.MATRIX, *jit.ROWS, *SHEET),
    )
    def trace_records(
        records: Floats,
        skipped: Ints,
        watches: Floats,
        slots: Ints,
        codes: Codes,
        rules: Floats,
        columns: int,
        intercept: bool,
        half_life: float,
        by_time: bool,
        horizon: float,
        limits: Floats,
        restart_after: int,
        taken: Floats,
        x: Floats,
        y: Floats,
        weight: Floats,
        at: Floats,
        where: Ints,
        out: Floats,
        offset: int,
    ) -> tuple[int, int]:
        """Rows go to records as in `learn_members`. A sheet needs them all to go to one.

        `taken`, unless it is empty, gets the rows learned since the last restart, as a window holds
        them. Returns how many rows were not usable, and how many were taken.
        """
        p, m = (1, 2) if line else (x.shape[1], columns)
        # On the stack, the compiler drops the parts of an estimate that nothing reads.
        row = on_stack(2) if line else np.empty(m)
        scratch = on_stack(_LINE_SCRATCH) if line else new_scratch(p, m)
        estimate = on_stack(_LINE_ESTIMATE) if line else np.empty(offsets(p, m - 1)[-1])
        block, step = new_block(p, m, len(y), restart_after), decay_step(half_life, by_time)
        skips = count = 0
        for start in range(0, len(y), BLOCK_ROWS):
            n = min(len(y) - start, BLOCK_ROWS)
            screen(rules, horizon, m, (x, y, weight, at), start, n, block)
            more, count = _trace_block(
                (records, skipped, watches, slots, codes[start:]),
                (p, m, intercept, fades, half_life, step, limits, restart_after),
                ((where, out), offset + start, after),
                (block, n, row, scratch, estimate),
                taken,
                count,
            )
            skips += more
        return skips, count

    return trace_records
