"""Learn rows into a window one by one, to raise alarms and to record figures for each.

The fit comes from two stacks: `fronts[i]` summarises the oldest rows from the i-th on, and `back`
the rest.
"""

import functools
from collections.abc import Callable

import numpy as np

from livefit.core.kernels.alarms import GO_ON, REDO, AlarmRules, Scorer, end_first_rows, score_row
from livefit.core.kernels.bulk import CHUNK_ROWS, new_chunk, screen
from livefit.core.kernels.entries import entry
from livefit.core.kernels.jit import allocating, unrolled
from livefit.core.kernels.members import Members
from livefit.core.kernels.parts import LEARNED, REDONE, RESTARTED
from livefit.core.kernels.summary import (
    Summary,
    add_row,
    assign,
    clear,
    merge,
    solve,
    starts_of,
)
from livefit.core.kernels.trace import Learned
from livefit.core.kernels.window import (
    HEAD,
    PANE,
    TAIL,
    WindowArrays,
    admit,
    empty,
    keep_row,
    kept_batch,
    reason_to_skip,
    summarise_from,
)
from livefit.core.numerics.arrays import Floats
from livefit.core.numerics.estimate import offsets
from livefit.core.numerics.scoring import Trace, record_after, wants_figures_after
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
    @unrolled(line)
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
        size, depth = starts_of(p, m)[2], min(total + 1, PANE)  # A few rows need no deep stack.
        row, estimate = np.empty(m), np.empty(offsets(p, m - 1)[-1])
        chunk = new_chunk(given, total, max(rules.restart_after, rules.first_rows))
        fronts, learned.outcome[REDONE] = np.empty((depth + 1, size)), 0
        back, whole = Summary(np.empty(size), p, m), Summary(np.empty(size), p, m)
        first, boundary = _restack(window, given, fronts, back.values)
        skips, count, after = 0, 0, wants_figures_after(trace)
        for start in range(0, total, CHUNK_ROWS):
            n = min(total - start, CHUNK_ROWS)
            screen(given, batch, start, n, chunk)
            scorer = Scorer(rules, own.alarms[0], own.skipped[0], design, chunk, n)
            here = Trace(trace.where, trace.out, trace.start + start)
            for i in range(n + after):
                assign(whole, back.values)
                merge(whole, fronts[marks[HEAD] - first], row)
                solve(whole, design, row, estimate)
                if after and i:
                    record_after(here, here.start + i - 1, estimate, design, row)
                if i == n:
                    break
                reason = int(chunk[m + REASONS, i])
                if reason == USABLE:
                    reason = reason_to_skip(window, chunk[m + TIMES, i])
                skips += reason != USABLE
                if len(learned.rows) and reason >= LATE:  # The history still takes it.
                    end_first_rows(scorer)
                    keep_row(chunk, design, i, learned.rows, count)
                    count += 1
                action, low, high = score_row(scorer, estimate, i, reason, here, row)
                if action == REDO:
                    count, learned.outcome[REDONE] = 0, 1
                if action != GO_ON:
                    empty(window)
                for j in range(low, high):
                    if len(learned.rows):
                        keep_row(chunk, design, j, learned.rows, count)
                        count += 1
                    reason = reason_to_skip(window, chunk[m + TIMES, j])
                    if reason != USABLE:  # It was overtaken while it was pending.
                        own.skipped[0, reason] += 1
                        continue
                    moved = admit(window, design, chunk, j)
                    if moved or marks[HEAD] >= boundary:
                        # Once one row has moved, so will the next, and a deep stack is wasted.
                        stack = fronts[: 2 if moved else len(fronts)]
                        first, boundary = _restack(window, given, stack, back.values)
                    else:
                        add_row(back, chunk, j, row)
        learned.outcome[LEARNED], learned.outcome[RESTARTED] = count, 0
        return skips

    return trace_window
