"""Learn rows into a window one by one. A line gets a kernel of its own, as in `trace`."""

import functools
import math
from collections.abc import Callable

import numpy as np

from livefit.core.kernels import jit
from livefit.core.kernels.jit import allocating, entry
from livefit.core.kernels.notes import ALARM_RULES, SHEET, meet, note_after
from livefit.core.kernels.screen import BLOCK_ROWS, new_block, screen
from livefit.core.kernels.solve import offsets, solve_into
from livefit.core.kernels.summary import add_row, add_summary, assign, clear, summary_size
from livefit.core.kernels.window import (
    admit,
    head_after,
    held_rows,
    newest_held,
    sort_late,
    summarise_from,
)
from livefit.core.layout import (
    HEAD,
    LARGEST,
    PANE,
    REASONS,
    TAIL,
    TIMES,
    TRACE_N,
    USABLE,
    Floats,
    Ints,
)


@allocating
def _restack(
    held: Floats,
    marks: Ints,
    tree: Floats,
    rules: Floats,
    p: int,
    m: int,
    plain_line: bool,
    most: int,
    fronts: Floats,
    back: Floats,
) -> tuple[int, int]:
    """Returns where the rows of `fronts`, at most `most`, start and stop."""
    first, n = marks[HEAD], min(marks[TAIL] - marks[HEAD], most)
    summarise_from(first + n, held, marks, tree, rules, m, plain_line, back)
    clear(fronts[n], p, m)
    if n:
        row, block = np.empty(m), new_block(p, m, n)
        screen(rules, LARGEST, m, held_rows(held, first, first + n), 0, n, block)
        for i in range(n - 1, -1, -1):
            assign(fronts[i], fronts[i + 1], p, m)
            add_row(fronts[i], p, m, block, i, row)
    return first, first + n


@functools.cache
def window_tracer(line: bool) -> Callable[..., int]:
    """Two stacks: `fronts[i]` summarises the oldest rows from the i-th on, and `back` the rest."""

    @entry(
        *(jit.MATRIX, jit.TABLE, jit.COUNTS, jit.MATRIX, jit.COUNTS, jit.VECTOR, jit.MATRIX),
        *(jit.INTEGER, jit.FLAG, jit.FLAG, jit.NUMBER, jit.FLAG, jit.INTEGER, jit.NUMBER),
        *(*ALARM_RULES, *jit.ROWS, *SHEET),
    )
    def trace_window(
        held: Floats,
        frozen: Floats,  # `held` again, with the type that the other kernels were compiled for.
        marks: Ints,
        tree: Floats,
        skipped: Ints,
        watch: Floats,
        rules: Floats,
        columns: int,
        plain_line: bool,
        intercept: bool,
        length: float,
        by_time: bool,
        most: int,
        horizon: float,
        limits: Floats,
        restart_after: int,
        x: Floats,
        y: Floats,
        weight: Floats,
        at: Floats,
        where: Ints,
        out: Floats,
        offset: int,
    ) -> int:
        """Returns how many rows were not usable."""
        p, m = (1, 2) if line else (x.shape[1], columns)
        size, extent, sheet = summary_size(p, m), (length, by_time, most), (where, out)
        row, estimate = np.empty(m), np.empty(offsets(p, m - 1)[-1])
        block, alarms = new_block(p, m, len(y), restart_after), (watch, limits, restart_after)
        depth = min(len(y) + 1, PANE)  # A few rows do not pay for a deep stack.
        fronts, back, whole = np.empty((depth + 1, size)), np.empty(size), np.empty(size)
        first, boundary = _restack(
            frozen, marks, tree, rules, p, m, plain_line, depth, fronts, back
        )
        skips, after = 0, where[TRACE_N:].max() >= 0
        newest, in_order = newest_held(held, marks), marks[TAIL]
        for start in range(0, len(y), BLOCK_ROWS):
            n = min(len(y) - start, BLOCK_ROWS)
            screen(rules, horizon, m, (x, y, weight, at), start, n, block)
            for i in range(n + after):
                column = offset + start + i
                assign(whole, back, p, m)
                add_summary(whole, fronts[marks[HEAD] - first], p, m, row)
                solve_into(whole, p, m, intercept, row, estimate)
                if after and i:
                    note_after(sheet, column - 1, estimate, p, m, row)
                if i == n:
                    break
                reason = int(block[m + REASONS, i])
                if reason == USABLE:
                    reason = head_after(held, marks, extent, newest, block[m + TIMES, i])[0]
                skips += reason != USABLE
                restart, low, high = meet(
                    (sheet, column),
                    (estimate, p, m, intercept),
                    alarms,
                    skipped,
                    reason,
                    (block, i, n),
                    row,
                )
                if restart:
                    marks[HEAD] = in_order = marks[TAIL]
                    newest = -math.inf
                for j in range(low, high):
                    # Late rows can stay where they are until a newer one may push some out.
                    late = by_time and block[m + TIMES, j] < newest
                    if not late and in_order < marks[TAIL]:
                        boundary *= sort_late(held, marks, in_order) >= boundary
                        in_order = marks[TAIL]
                    reason = admit(held, marks, extent, newest, p, m, block, j)
                    if reason != USABLE:  # Overtaken while it was held.
                        skipped[reason] += 1
                        continue
                    if not late:
                        newest, in_order = block[m + TIMES, j], marks[TAIL]
                    if late or marks[HEAD] < boundary:
                        add_row(back, p, m, block, j, row)
                    else:
                        first, boundary = _restack(
                            frozen, marks, tree, rules, p, m, plain_line, depth, fronts, back
                        )
        if in_order < marks[TAIL]:
            sort_late(held, marks, in_order)
        return skips

    return trace_window
