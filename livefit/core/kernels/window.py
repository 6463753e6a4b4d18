"""A window: its rows, and summaries that are only ever merged, so that a spike leaves no trace.

The rows are cut into panes at fixed positions. A binary tree, with the panes as its leaves from
len(tree) // 2 on, holds their summaries. A read merges O(log n) nodes with the two partial panes.
"""

import math
from typing import NamedTuple

import numpy as np

from livefit.core.kernels.bulk import CHUNK_ROWS, learn_rows, new_chunk, new_workspace, screen
from livefit.core.kernels.jit import allocating, entry, inlined, inner, shared
from livefit.core.kernels.summary import LAST_AT, Summary, assign, clear, merge_into
from livefit.core.kernels.vectorised import extremes
from livefit.core.numerics import screening
from livefit.core.numerics.arrays import LARGEST, Counts, Floats, Matrix, Table
from livefit.core.numerics.screening import REASONS, TIMES, USABLE, WEIGHTS, Batch, Design

# The window holds the rows from HEAD to TAIL, and has summarised the panes before PANES_DONE.
HEAD, TAIL, PANES_DONE = range(3)
PANE = 256

_REASONS = len(screening.SKIP_REASONS)
_cutoff, _copy_column = shared(screening.window_cutoff, inner), shared(screening.copy_column, inner)


class WindowArrays(NamedTuple):
    rows: Matrix  # The raw columns, oldest first.
    read_only: Table  # The same array, typed as callers' rows are, to share their compiled code.
    marks: Counts
    tree: Matrix
    length: float  # A count, or seconds if `by_time`.
    by_time: bool
    most: int  # The most rows that a time window holds.


@inlined
def _first_after(window: WindowArrays, edge: float) -> int:
    head = window.marks[HEAD]
    while head < window.marks[TAIL] and window.rows[-1, head] <= edge:
        head += 1
    return int(head)


@inlined
def head_after(window: WindowArrays, newest: float, at: float) -> tuple[int, int]:
    """USABLE or why a row of this time is skipped, and where the window starts once it is in."""
    head, tail = window.marks[HEAD], window.marks[TAIL]
    if not window.by_time:
        return USABLE, head + (tail - head >= window.length)
    edge = _cutoff(max(newest, at), window.length)
    if at <= edge:
        return screening.LATE, head
    head = _first_after(window, edge)
    return screening.WINDOW_FULL if tail - head >= window.most else USABLE, head


@inlined
def keep_row(chunk: Floats, design: Design, i: int, rows: Floats, place: int) -> None:
    p, m = design.p, design.m
    for j in range(p):
        rows[j, place] = chunk[m + screening.RAW_X + j, i]
    rows[p + screening.KEPT_Y, place] = chunk[m + screening.RAW_Y, i]
    rows[p + screening.KEPT_WEIGHT, place] = chunk[m + WEIGHTS, i]
    rows[p + screening.KEPT_AT, place] = chunk[m + TIMES, i]


@inlined
def admit(window: WindowArrays, newest: float, design: Design, chunk: Floats, i: int) -> int:
    """Expire what row i of the chunk pushes out and append it, or return why it is skipped."""
    reason, head = head_after(window, newest, chunk[design.m + TIMES, i])
    if reason == USABLE:
        keep_row(chunk, design, i, window.rows, window.marks[TAIL])
        window.marks[HEAD], window.marks[TAIL] = head, window.marks[TAIL] + 1
    return reason


@inner
def _append_chunk(window: WindowArrays, design: Design, chunk: Floats, n: int) -> None:
    """`admit` for a count window and a chunk with nothing to skip, a column at a time."""
    p, m, rows, marks = design.p, design.m, window.rows, window.marks
    tail = marks[TAIL] + n
    cut = slice(marks[TAIL], tail)
    for j in range(p):
        _copy_column(chunk[m + screening.RAW_X + j], 0.0, rows[j, cut])
    _copy_column(chunk[m + screening.RAW_Y], 0.0, rows[p + screening.KEPT_Y, cut])
    _copy_column(chunk[m + WEIGHTS], 0.0, rows[p + screening.KEPT_WEIGHT, cut])
    _copy_column(chunk[m + TIMES], 0.0, rows[p + screening.KEPT_AT, cut])
    marks[HEAD], marks[TAIL] = max(marks[HEAD], tail - int(window.length)), tail


@inner
def newest_time(window: WindowArrays) -> float:
    marks = window.marks
    return window.rows[-1, marks[TAIL] - 1] if marks[TAIL] > marks[HEAD] else -math.inf


@entry
def append(
    window: WindowArrays, skipped: Counts, design: Design, batch: Batch, passed_over: Counts
) -> int:
    """Append the rows that count, and return how many do not. A time window then needs `settle`.

    `passed_over`, unless it is empty, gets a 1 for each row that is skipped.
    """
    m, chunk, newest, skips = design.m, new_chunk(design, len(batch.y)), newest_time(window), 0
    for start in range(0, len(batch.y), CHUNK_ROWS):
        n = min(len(batch.y) - start, CHUNK_ROWS)
        screen(design, batch, start, n, chunk)
        if not window.by_time and extremes(chunk[m + REASONS, :n])[1] == USABLE:
            _append_chunk(window, design, chunk, n)
            continue
        for i in range(n):
            reason = int(chunk[m + REASONS, i])
            if reason == USABLE:
                reason = admit(window, newest, design, chunk, i)
            if reason == USABLE:
                newest = max(newest, chunk[m + TIMES, i])
                continue
            skipped[reason] += 1
            skips += 1
            if len(passed_over):
                passed_over[start + i] = 1
    return skips


@allocating
def sort_late(window: WindowArrays, in_order: int) -> int:
    """Put the rows from `in_order` on in their places in time. Returns the first that may move."""
    rows, marks = window.rows, window.marks
    earliest, start = extremes(rows[-1, in_order : marks[TAIL]])[0], max(in_order, marks[HEAD])
    while start > marks[HEAD] and rows[-1, start - 1] > earliest:
        start -= 1
    order = np.argsort(rows[-1, start : marks[TAIL]], kind="mergesort")
    for j in range(len(rows)):
        column = rows[j, start : marks[TAIL]].copy()
        for i in range(len(order)):
            rows[j, start + i] = column[order[i]]
    marks[PANES_DONE] = min(marks[PANES_DONE], start // PANE)
    return int(start)


@entry
def settle(window: WindowArrays, in_order: int) -> int:
    """Sort in any late rows from `in_order` on, and expire those that newer rows hid. Skips 0."""
    times = window.rows[-1]
    for i in range(max(in_order, window.marks[HEAD] + 1), window.marks[TAIL]):
        if times[i] < times[i - 1]:
            sort_late(window, in_order)
            window.marks[HEAD] = _first_after(window, _cutoff(newest_time(window), window.length))
            break
    return 0


@allocating
def kept_batch(window: WindowArrays, start: int, stop: int) -> Batch:
    """Without their times, which a row of a count window may lack, and without weights of 1."""
    view, p = window.read_only, len(window.read_only) - screening.KEPT_COLUMNS
    x, y = view[:p, start:stop].T, view[p + screening.KEPT_Y, start:stop]
    weights = view[p + screening.KEPT_WEIGHT, start:stop]
    weighted = extremes(window.rows[p + screening.KEPT_WEIGHT, start:stop]) != (1.0, 1.0)
    return Batch(x, y, weights[: len(y) * weighted], weights[:0], LARGEST)


@allocating
def _add_rows(
    summary: Summary, window: WindowArrays, design: Design, start: int, stop: int
) -> None:
    if start < stop:
        batch, space = kept_batch(window, start, stop), new_workspace(design, stop - start)
        learn_rows(summary, np.empty(_REASONS, np.int64), design, batch, space)
        newest = extremes(window.rows[-1, start:stop])[1]
        summary.values[LAST_AT] = max(summary.values[LAST_AT], newest)


@allocating
def summarise_from(start: int, window: WindowArrays, design: Design, out: Summary) -> None:
    """Summarise the rows from `start` to the tail, after bringing the tree up to date."""
    marks, tree, p, m = window.marks, window.tree, design.p, design.m
    leaves, row = len(tree) // 2, np.empty(m)
    first, last = max(marks[PANES_DONE], -(-marks[HEAD] // PANE)), marks[TAIL] // PANE
    for pane in range(first, last):
        leaf = Summary(tree[leaves + pane], p, m)
        clear(leaf)
        _add_rows(leaf, window, design, pane * PANE, (pane + 1) * PANE)
    low, high = leaves + first, leaves + last - 1
    while first < last and high > 1:
        low, high = max(low // 2, 1), high // 2
        for node in range(high, low - 1, -1):
            parent = Summary(tree[node], p, m)
            assign(parent, tree[2 * node])
            merge_into(parent, tree[2 * node + 1], row)
    marks[PANES_DONE] = last

    clear(out)
    first = -(-start // PANE)
    low, high = leaves + first, leaves + last
    while low < high:
        if low % 2:
            merge_into(out, tree[low], row)
        if high % 2:
            merge_into(out, tree[high - 1], row)
        low, high = (low + 1) // 2, high // 2
    _add_rows(out, window, design, start, min(first * PANE, marks[TAIL]))
    _add_rows(out, window, design, max(first, last) * PANE, marks[TAIL])


@entry
def summarise(window: WindowArrays, design: Design, out: Summary) -> None:
    summarise_from(window.marks[HEAD], window, design, out)
