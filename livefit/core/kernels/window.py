"""A window: its rows, and summaries that are only ever merged, so that a spike leaves no trace.

The rows are cut into panes at fixed positions. A binary tree, with the panes as its leaves from
len(tree) // 2 on, holds their summaries. A read merges O(log n) nodes with the two partial panes.
`held` and `marks` are described in `layout`. `length` is a count, or seconds if `by_time`.
"""

import math

import numpy as np

from livefit.core import layout
from livefit.core.kernels import jit
from livefit.core.kernels.blocks import extremes
from livefit.core.kernels.jit import allocating, entry, inlined, inner
from livefit.core.kernels.learn import learn_rows, new_space
from livefit.core.kernels.screen import BLOCK_ROWS, RawRows, copy_column, new_block, screen
from livefit.core.kernels.summary import assign, clear, merge_into
from livefit.core.layout import (
    HEAD,
    HELD_AT,
    HELD_COLUMNS,
    HELD_WEIGHT,
    HELD_Y,
    LAST_AT,
    LATE,
    PANE,
    PANES_DONE,
    RAW_X,
    RAW_Y,
    REASONS,
    SKIP_REASONS,
    TAIL,
    TIMES,
    USABLE,
    WEIGHTS,
    WINDOW_FULL,
    Floats,
    Ints,
)

_REASONS = len(SKIP_REASONS)

cutoff = inner(layout.cutoff)


@inlined
def _first_after(held: Floats, marks: Ints, edge: float) -> int:
    head = marks[HEAD]
    while head < marks[TAIL] and held[-1, head] <= edge:
        head += 1
    return int(head)


@inlined
def head_after(
    held: Floats, marks: Ints, extent: tuple[float, bool, int], newest: float, at: float
) -> tuple[int, int]:
    """USABLE or why a row of this time is skipped, and where the window starts once it is in."""
    length, by_time, most = extent
    head, tail = marks[HEAD], marks[TAIL]
    if not by_time:
        return USABLE, head + (tail - head >= length)
    edge = cutoff(max(newest, at), length)
    if at <= edge:
        return LATE, head
    head = _first_after(held, marks, edge)
    return WINDOW_FULL if tail - head >= most else USABLE, head


@inlined
def copy_row(block: Floats, p: int, m: int, i: int, held: Floats, place: int) -> None:
    for j in range(p):
        held[j, place] = block[m + RAW_X + j, i]
    held[p + HELD_Y, place] = block[m + RAW_Y, i]
    held[p + HELD_WEIGHT, place] = block[m + WEIGHTS, i]
    held[p + HELD_AT, place] = block[m + TIMES, i]


@inlined
def admit(
    held: Floats,
    marks: Ints,
    extent: tuple[float, bool, int],
    newest: float,
    p: int,
    m: int,
    block: Floats,
    i: int,
) -> int:
    """Expire what row i of the block pushes out and append it, or return why it is skipped."""
    reason, head = head_after(held, marks, extent, newest, block[m + TIMES, i])
    if reason == USABLE:
        copy_row(block, p, m, i, held, marks[TAIL])
        marks[HEAD], marks[TAIL] = head, marks[TAIL] + 1
    return reason


@inner
def _append_block(held: Floats, marks: Ints, length: int, m: int, block: Floats, y: Floats) -> None:
    """`admit` for a count window and a block with nothing to skip, a column at a time."""
    p, tail = len(held) - HELD_COLUMNS, marks[TAIL] + len(y)
    cut = slice(marks[TAIL], tail)
    for j in range(p):
        copy_column(block[m + RAW_X + j], 0.0, held[j, cut])
    copy_column(y, 0.0, held[p + HELD_Y, cut])
    copy_column(block[m + WEIGHTS], 0.0, held[p + HELD_WEIGHT, cut])
    copy_column(block[m + TIMES], 0.0, held[p + HELD_AT, cut])
    marks[HEAD], marks[TAIL] = max(marks[HEAD], tail - length), tail


@inner
def newest_held(held: Floats, marks: Ints) -> float:
    return held[-1, marks[TAIL] - 1] if marks[TAIL] > marks[HEAD] else -math.inf


@entry(
    *(jit.MATRIX, jit.COUNTS, jit.COUNTS, jit.MATRIX, jit.INTEGER),
    *(jit.NUMBER, jit.FLAG, jit.INTEGER, jit.NUMBER, *jit.ROWS, jit.COUNTS),
)
def keep(
    held: Floats,
    marks: Ints,
    skipped: Ints,
    rules: Floats,
    m: int,
    length: float,
    by_time: bool,
    most: int,
    horizon: float,
    x: Floats,
    y: Floats,
    weight: Floats,
    at: Floats,
    passed_over: Ints,
) -> float:
    """Append the rows that count. Returns the earliest time that came out of order, or inf.

    `passed_over`, unless it is empty, gets a 1 for each row that is skipped.
    """
    p, block = x.shape[1], new_block(x.shape[1], m, len(y))
    newest, earliest = newest_held(held, marks), math.inf
    for start in range(0, len(y), BLOCK_ROWS):
        n = min(len(y) - start, BLOCK_ROWS)
        screen(rules, horizon, m, (x, y, weight, at), start, n, block)
        if not by_time and extremes(block[m + REASONS, :n])[1] == USABLE:
            _append_block(held, marks, int(length), m, block, y[start : start + n])
            continue
        for i in range(n):
            reason = int(block[m + REASONS, i])
            if reason == USABLE:
                reason = admit(held, marks, (length, by_time, most), newest, p, m, block, i)
            if reason != USABLE:
                skipped[reason] += 1
                if len(passed_over):
                    passed_over[start + i] = 1
            elif block[m + TIMES, i] >= newest:
                newest = block[m + TIMES, i]
            elif by_time:
                earliest = min(earliest, block[m + TIMES, i])
    return earliest


@allocating
def sort_late(held: Floats, marks: Ints, in_order: int) -> int:
    """Put the rows from `in_order` on in their places in time. Returns the first that may move."""
    earliest, start = extremes(held[-1, in_order : marks[TAIL]])[0], max(in_order, marks[HEAD])
    while start > marks[HEAD] and held[-1, start - 1] > earliest:
        start -= 1
    order = np.argsort(held[-1, start : marks[TAIL]], kind="mergesort")
    for j in range(len(held)):
        column = held[j, start : marks[TAIL]].copy()
        for i in range(len(order)):
            held[j, start + i] = column[order[i]]
    marks[PANES_DONE] = min(marks[PANES_DONE], start // PANE)
    return int(start)


@entry(jit.MATRIX, jit.COUNTS, jit.INTEGER, jit.NUMBER)
def settle(held: Floats, marks: Ints, in_order: int, span: float) -> None:
    """Sort in the late rows, and expire those that newer rows hid."""
    sort_late(held, marks, in_order)
    marks[HEAD] = _first_after(held, marks, cutoff(newest_held(held, marks), span))


@allocating
def held_rows(held: Floats, start: int, stop: int) -> RawRows:
    """Without their times, which a row of a count window may lack, and without weights of 1."""
    p = len(held) - HELD_COLUMNS
    weights = held[p + HELD_WEIGHT, start:stop]
    weighted = extremes(weights) != (1.0, 1.0)
    x, y = held[:p, start:stop].T, held[p + HELD_Y, start:stop]
    return x, y, weights[: len(y) * weighted], weights[:0]


@allocating
def _add_held(
    summary: Floats, held: Floats, start: int, stop: int, rules: Floats, m: int, plain_line: bool
) -> None:
    if start < stop:
        rows = held_rows(held, start, stop)
        space = new_space(len(held) - HELD_COLUMNS, m, stop - start)
        learn_rows(summary, np.empty(_REASONS, np.int64), rules, m, plain_line, rows, space)
        summary[LAST_AT] = max(summary[LAST_AT], extremes(held[-1, start:stop])[1])


@allocating
def summarise_from(
    start: int,
    held: Floats,
    marks: Ints,
    tree: Floats,
    rules: Floats,
    m: int,
    plain_line: bool,
    out: Floats,
) -> None:
    """Summarise the rows from `start` to the tail, after bringing the tree up to date."""
    p, leaves, row = len(held) - HELD_COLUMNS, len(tree) // 2, np.empty(m)
    first, last = max(marks[PANES_DONE], -(-marks[HEAD] // PANE)), marks[TAIL] // PANE
    for pane in range(first, last):
        clear(tree[leaves + pane], p, m)
        _add_held(tree[leaves + pane], held, pane * PANE, (pane + 1) * PANE, rules, m, plain_line)
    low, high = leaves + first, leaves + last - 1
    while first < last and high > 1:
        low, high = max(low // 2, 1), high // 2
        for node in range(high, low - 1, -1):
            assign(tree[node], tree[2 * node], p, m)
            merge_into(tree[node], tree[2 * node + 1], p, m, row)
    marks[PANES_DONE] = last

    clear(out, p, m)
    first = -(-start // PANE)
    low, high = leaves + first, leaves + last
    while low < high:
        if low % 2:
            merge_into(out, tree[low], p, m, row)
        if high % 2:
            merge_into(out, tree[high - 1], p, m, row)
        low, high = (low + 1) // 2, high // 2
    _add_held(out, held, start, min(first * PANE, marks[TAIL]), rules, m, plain_line)
    _add_held(out, held, max(first, last) * PANE, marks[TAIL], rules, m, plain_line)


@entry(jit.TABLE, jit.COUNTS, jit.MATRIX, jit.MATRIX, jit.INTEGER, jit.FLAG, jit.VECTOR)
def summarise(
    held: Floats, marks: Ints, tree: Floats, rules: Floats, m: int, plain_line: bool, out: Floats
) -> None:
    summarise_from(marks[HEAD], held, marks, tree, rules, m, plain_line, out)
