"""Learn rows into a window one by one, to raise alarms and to record figures for each.

The fit comes from two stacks: `fronts[i]` summarises the oldest rows from the i-th on, and `back`
the rest.
"""

import functools
import math
from collections.abc import Callable

import numpy as np

from livefit.core.kernels.alarms import AlarmRules, Scorer, record_after, score_row
from livefit.core.kernels.bulk import CHUNK_ROWS, new_chunk, screen
from livefit.core.kernels.jit import allocating, entry
from livefit.core.kernels.members import Members
from livefit.core.kernels.parts import LEARNED, RESTARTED
from livefit.core.kernels.summary import (
    Summary,
    add_row,
    assign,
    clear,
    merge,
    offsets,
    solve,
    starts,
)
from livefit.core.kernels.trace import Learned
from livefit.core.kernels.window import (
    HEAD,
    PANE,
    TAIL,
    WindowArrays,
    admit,
    head_after,
    keep_row,
    kept_batch,
    newest_time,
    sort_late,
    summarise_from,
)
from livefit.core.numerics.arrays import Floats
from livefit.core.numerics.scoring import TRACE_N, Trace
from livefit.core.numerics.screening import LATE, REASONS, TIMES, USABLE, Batch, Design


@allocating
def _restack(window: WindowArrays, design: Design, fronts: Floats, back: Floats) -> tuple[int, int]:
    """Returns where the rows of `fronts` start and stop."""
    p, m, first = design.p, design.m, window.marks[HEAD]
    n = min(window.marks[TAIL] - first, len(fronts) - 1)
    summarise_from(first + n, window, design, Summary(back, p, m))
    clear(Summary(fronts[n], p, m))
    if n:
        row, chunk = np.empty(m), new_chunk(design, n)
        screen(design, kept_batch(window, first, first + n), 0, n, chunk)
        for i in range(n - 1, -1, -1):
            front = Summary(fronts[i], p, m)
            assign(front, fronts[i + 1])
            add_row(front, chunk, i, row)
    return first, first + n


@functools.cache
def window_tracer(line: bool) -> Callable[..., int]:
    @entry
    def trace_window(
        window: WindowArrays,
        own: Members,
        given: Design,
        rules: AlarmRules,
        batch: Batch,
        trace: Trace,
        learned: Learned,
    ) -> int:
        """`own` has the skipped rows and the alarms. Returns how many rows were not usable."""
        design = Design(given.rules, 1, 2, given.intercept, given.is_plain_line) if line else given
        p, m, marks, total = design.p, design.m, window.marks, len(batch.y)
        size, depth = starts(p, m)[2], min(total + 1, PANE)  # A few rows need no deep stack.
        row, estimate = np.empty(m), np.empty(offsets(p, m - 1)[-1])
        chunk, fronts = new_chunk(given, total, rules.restart_after), np.empty((depth + 1, size))
        back, whole = Summary(np.empty(size), p, m), Summary(np.empty(size), p, m)
        first, boundary = _restack(window, given, fronts, back.values)
        skips, after = 0, trace.where[TRACE_N:].max() >= 0
        newest, in_order, count = newest_time(window), marks[TAIL], 0
        for start in range(0, total, CHUNK_ROWS):
            n = min(total - start, CHUNK_ROWS)
            screen(given, batch, start, n, chunk)
            scorer = Scorer(rules, own.alarms[0], own.skipped[0], design, chunk, n)
            here = Trace(trace.where, trace.out, trace.start + start)
            for i in range(n + after):
                assign(whole, back.values)
                merge(whole, fronts[marks[HEAD] - first], row)
                solve(whole, design.intercept, row, estimate)
                if after and i:
                    record_after(here, here.start + i - 1, estimate, design, row)
                if i == n:
                    break
                reason = int(chunk[m + REASONS, i])
                if reason == USABLE:
                    reason = head_after(window, newest, chunk[m + TIMES, i])[0]
                skips += reason != USABLE
                if len(learned.rows) and reason >= LATE:  # The history still takes it.
                    keep_row(chunk, design, i, learned.rows, count)
                    count += 1
                restart, low, high = score_row(scorer, estimate, i, reason, here, row)
                if restart:
                    marks[HEAD] = in_order = marks[TAIL]
                    newest = -math.inf
                for j in range(low, high):
                    if len(learned.rows):
                        keep_row(chunk, design, j, learned.rows, count)
                        count += 1
                    # Late rows can stay where they are until a newer one may push some out.
                    late = window.by_time and chunk[m + TIMES, j] < newest
                    if not late and in_order < marks[TAIL]:
                        boundary *= sort_late(window, in_order) >= boundary
                        in_order = marks[TAIL]
                    reason = admit(window, newest, design, chunk, j)
                    if reason != USABLE:  # It was overtaken while it was pending.
                        own.skipped[0, reason] += 1
                        continue
                    if not late:
                        newest, in_order = chunk[m + TIMES, j], marks[TAIL]
                    if late or marks[HEAD] < boundary:
                        add_row(back, chunk, j, row)
                    else:
                        first, boundary = _restack(window, given, fronts, back.values)
        if in_order < marks[TAIL]:
            sort_late(window, in_order)
        learned.outcome[LEARNED], learned.outcome[RESTARTED] = count, 0
        return skips

    return trace_window
