"""Learn rows one by one, and record figures for each.

Figure f of `layout` goes to out[where[f]], or nowhere if that is -1, from column `offset` on. A
line gets kernels of its own, in which the sizes are constants and the loops unroll.
"""

import functools
import math
from collections.abc import Callable

import numpy as np

from livefit.core import estimate as e
from livefit.core.kernels import jit
from livefit.core.kernels.forgetting import new_scratch, solve_record
from livefit.core.kernels.jit import allocating, entry, inlined, inner
from livefit.core.kernels.members import add_to_record, decay_step
from livefit.core.kernels.screen import BLOCK_ROWS, REASONS, TIMES, WEIGHTS, new_block, screen
from livefit.core.kernels.solve import offsets, solve_into
from livefit.core.kernels.summary import add_row, add_summary, assign, clear, summary_size
from livefit.core.kernels.window import admit, held_rows, newest_held, summarise_from
from livefit.core.layout import (
    COEFFICIENTS,
    HEAD,
    LARGEST,
    PANE,
    PANES_DONE,
    PREDICTED,
    PREDICTION_DF,
    PREDICTION_STDERR,
    R2,
    TAIL,
    TRACE_N,
    USABLE,
    Floats,
    Ints,
    Z,
)

_SHEET = (jit.INDICES, jit.MATRIX, jit.INTEGER)
Sheet = tuple[Ints, Floats]


@inlined
def _note(sheet: Sheet, figure: int, column: int, value: float) -> None:
    where, out = sheet
    if where[figure] >= 0:
        out[where[figure], column] = value


@inlined
def _spread(estimate: Floats, p: int, m: int, v: Floats) -> float:
    """|root v|^2: the variance of v . [level, slopes], in units of mse."""
    root, total = offsets(p, m - 1)[5], 0.0
    for i in range(m):
        along = 0.0
        for j in range(m):
            along += estimate[root + i * m + j] * v[j]
        total += along * along
    return total


@inlined
def _note_before(
    sheet: Sheet,
    column: int,
    estimate: Floats,
    p: int,
    m: int,
    intercept: bool,
    block: Floats,
    i: int,
    usable: bool,
    v: Floats,
) -> None:
    where = sheet[0]
    if max(where[PREDICTED], where[PREDICTION_STDERR], where[Z]) < 0:
        return
    mean_x, rise = offsets(p, m - 1)[1], 0.0 if usable else math.nan
    v[0] = 1.0 + rise
    for j in range(m - 1):
        v[j + 1] = block[j, i] - (estimate[mean_x + j] if intercept else 0.0)
        rise += estimate[e.SLOPES + j] * v[j + 1]
    stderr = math.sqrt(estimate[e.MSE] * (_spread(estimate, p, m, v) + 1 / block[m + WEIGHTS, i]))
    _note(sheet, PREDICTED, column, estimate[e.LEVEL] + rise)
    _note(sheet, PREDICTION_STDERR, column, stderr)
    _note(sheet, PREDICTION_DF, column, estimate[e.DF_RESID])
    _note(sheet, Z, column, ((block[m - 1, i] - estimate[e.LEVEL]) - rise) / stderr)


@inlined
def _note_after(sheet: Sheet, column: int, estimate: Floats, p: int, m: int, v: Floats) -> None:
    where = sheet[0]
    _, mean_x, _, explained, _, _, _, _, _ = offsets(p, m - 1)
    _note(sheet, TRACE_N, column, estimate[e.N])
    if where[R2] >= 0:
        ssr = 0.0
        for j in range(m - 1):
            ssr += estimate[explained + j]
        _note(sheet, R2, column, ssr / (ssr + estimate[e.SSE]))
    for j in range(m):
        _note(sheet, COEFFICIENTS + j, column, estimate[e.SLOPES + j - 1 if j else e.INTERCEPT])
        if where[COEFFICIENTS + m + j] >= 0:
            for term in range(m):  # The intercept is the fitted value at zero.
                v[term] = 1.0 * (term == j) if j or not term else -estimate[mean_x + term - 1]
            stderr = math.sqrt(estimate[e.MSE] * _spread(estimate, p, m, v))
            _note(sheet, COEFFICIENTS + m + j, column, stderr)


@functools.cache
def record_tracer(line: bool) -> Callable[..., None]:
    @entry(
        *(jit.VECTOR, jit.COUNTS, jit.MATRIX, jit.INTEGER, jit.FLAG),
        *(jit.NUMBER, jit.FLAG, jit.NUMBER, *jit.ROWS, *_SHEET),
    )
    def trace_record(
        record: Floats,
        skipped: Ints,
        rules: Floats,
        columns: int,
        intercept: bool,
        half_life: float,
        by_time: bool,
        horizon: float,
        x: Floats,
        y: Floats,
        weight: Floats,
        at: Floats,
        where: Ints,
        out: Floats,
        offset: int,
    ) -> None:
        p, m = (1, 2) if line else (x.shape[1], columns)
        row, block, scratch = np.empty(m), new_block(p, m, len(y)), new_scratch(p, m)
        estimate, step = np.empty(offsets(p, m - 1)[-1]), decay_step(half_life, by_time)
        solve_record(record, p, m, intercept, scratch, estimate)
        for start in range(0, len(y), BLOCK_ROWS):
            n = min(len(y) - start, BLOCK_ROWS)
            screen(rules, horizon, m, (x, y, weight, at), start, n, block)
            for i in range(n):
                column, usable = offset + start + i, block[m + REASONS, i] == USABLE
                _note_before((where, out), column, estimate, p, m, intercept, block, i, usable, row)
                if usable:
                    add_to_record(record, p, m, block, i, half_life, step, row)
                    solve_record(record, p, m, intercept, scratch, estimate)
                else:
                    skipped[int(block[m + REASONS, i])] += 1
                _note_after((where, out), column, estimate, p, m, row)

    return trace_record


@inner
def _sink(held: Floats, marks: Ints) -> int:
    """Move the last row back to its place in time, and return that."""
    place = marks[TAIL] - 1
    while place > marks[HEAD] and held[-1, place - 1] > held[-1, place]:
        for j in range(len(held)):
            held[j, place - 1], held[j, place] = held[j, place], held[j, place - 1]
        place -= 1
    marks[PANES_DONE] = min(marks[PANES_DONE], place // PANE)
    return int(place)


@allocating
def _restack(
    held: Floats,
    marks: Ints,
    tree: Floats,
    rules: Floats,
    p: int,
    m: int,
    plain_line: bool,
    fronts: Floats,
    back: Floats,
) -> tuple[int, int]:
    """Returns where the rows of `fronts` start and stop."""
    first, n = marks[HEAD], min(marks[TAIL] - marks[HEAD], PANE)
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
def window_tracer(line: bool) -> Callable[..., None]:
    """Two stacks: `fronts[i]` summarises the oldest rows from the i-th on, and `back` the rest."""

    @entry(
        *(jit.MATRIX, jit.TABLE, jit.COUNTS, jit.MATRIX, jit.COUNTS, jit.MATRIX, jit.INTEGER),
        *(jit.FLAG, jit.FLAG, jit.NUMBER, jit.FLAG, jit.INTEGER, jit.NUMBER, *jit.ROWS, *_SHEET),
    )
    def trace_window(
        held: Floats,
        frozen: Floats,  # `held` again, with the type that the other kernels were compiled for.
        marks: Ints,
        tree: Floats,
        skipped: Ints,
        rules: Floats,
        columns: int,
        plain_line: bool,
        intercept: bool,
        length: float,
        by_time: bool,
        most: int,
        horizon: float,
        x: Floats,
        y: Floats,
        weight: Floats,
        at: Floats,
        where: Ints,
        out: Floats,
        offset: int,
    ) -> None:
        p, m = (1, 2) if line else (x.shape[1], columns)
        size, extent = summary_size(p, m), (length, by_time, most)
        row, block, estimate = np.empty(m), new_block(p, m, len(y)), np.empty(offsets(p, m - 1)[-1])
        fronts, back, whole = np.empty((PANE + 1, size)), np.empty(size), np.empty(size)
        summarise_from(marks[HEAD], frozen, marks, tree, rules, m, plain_line, whole)
        solve_into(whole, p, m, intercept, row, estimate)
        first = boundary = 0
        for start in range(0, len(y), BLOCK_ROWS):
            n = min(len(y) - start, BLOCK_ROWS)
            screen(rules, horizon, m, (x, y, weight, at), start, n, block)
            for i in range(n):
                column, newest = offset + start + i, newest_held(held, marks)
                reason = admit(held, marks, extent, newest, p, m, block, i, y[start + i])
                usable = reason == USABLE
                _note_before((where, out), column, estimate, p, m, intercept, block, i, usable, row)
                if usable:
                    late = by_time and block[m + TIMES, i] < newest
                    place = _sink(held, marks) if late else marks[TAIL] - 1
                    if not marks[HEAD] < boundary <= place:
                        first, boundary = _restack(
                            frozen, marks, tree, rules, p, m, plain_line, fronts, back
                        )
                    else:
                        add_row(back, p, m, block, i, row)
                    assign(whole, back, p, m)
                    add_summary(whole, fronts[marks[HEAD] - first], p, m, row)
                    solve_into(whole, p, m, intercept, row, estimate)
                else:
                    skipped[reason] += 1
                _note_after((where, out), column, estimate, p, m, row)

    return trace_window
