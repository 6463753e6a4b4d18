"""A window: its rows, and summaries that are only ever merged, so that a spike leaves no trace.

The rows are cut into panes at fixed positions. A binary tree, with the panes as its leaves from
len(tree) // 2 on, holds their summaries. A read merges O(log n) nodes with the two partial panes.

A time window's rows are in order up to a mark. From the first late row on they stay as they came,
with a heap to tell the earliest. They are sorted in only when one expires and they are many, so
that no order of arrival costs more than O(log n) a row.
"""

import math
from typing import NamedTuple

import numpy as np

from livefit.core.kernels import heap
from livefit.core.kernels.bulk import CHUNK_ROWS, learn_rows, new_chunk, new_workspace, screen
from livefit.core.kernels.entries import entry
from livefit.core.kernels.jit import allocating, inlined, inner, shared
from livefit.core.kernels.summary import LAST_AT, Summary, assign, clear, merge_into
from livefit.core.kernels.vectorised import extremes
from livefit.core.numerics import screening
from livefit.core.numerics.arrays import LARGEST, Counts, Floats, Matrix, Table
from livefit.core.numerics.screening import REASONS, TIMES, USABLE, WEIGHTS, Batch, Design

# The window holds the rows from HEAD to TAIL, and has summarised the panes before PANES_DONE. In a
# time window those before IN_ORDER are sorted, and the last two marks are where the newest two are.
HEAD, TAIL, PANES_DONE, IN_ORDER, SECOND_NEWEST, NEWEST = range(6)
PANE = 256

_WORTH_SORTING = 1 / 16  # The share of the rows that must be unsorted.
_REASONS = len(screening.SKIP_REASONS)
_cutoff, _copy_column = shared(screening.window_cutoff), shared(screening.copy_column)


class WindowArrays(NamedTuple):
    rows: Matrix  # The raw columns, oldest first.
    read_only: Table  # The same array, typed as callers' rows are, to share their compiled code.
    marks: Counts
    tree: Matrix
    heap: Counts  # The positions of the unsorted rows.
    length: float  # A count, or seconds if `by_time`.
    by_time: bool
    most: int  # The most rows that a time window holds.


@inlined
def _first_after(window: WindowArrays, edge: float) -> int:
    """Among the sorted rows."""
    head = window.marks[HEAD]
    while head < window.marks[IN_ORDER] and window.rows[-1, head] <= edge:
        head += 1
    return int(head)


@inlined
def _time_of(window: WindowArrays, mark: int) -> float:
    place = window.marks[mark]
    return window.rows[-1, place] if place >= window.marks[HEAD] else -math.inf


@inlined
def _has_unsorted_by(window: WindowArrays, edge: float) -> bool:
    marks = window.marks
    return bool(marks[IN_ORDER] < marks[TAIL] and window.rows[-1, window.heap[0]] <= edge)


@inlined
def reason_to_skip(window: WindowArrays, at: float) -> int:
    """USABLE, or why a row of this time is skipped."""
    if not window.by_time:
        return USABLE
    edge = _cutoff(max(_time_of(window, NEWEST), at), window.length)
    if at <= edge:
        return screening.LATE
    is_full = window.marks[TAIL] - window.marks[HEAD] >= window.most
    if is_full and window.rows[-1, window.marks[HEAD]] > edge:
        return USABLE if _has_unsorted_by(window, edge) else screening.WINDOW_FULL
    return USABLE


@inlined
def keep_row(chunk: Floats, design: Design, i: int, rows: Floats, place: int) -> None:
    p, m = design.p, design.m
    for j in range(p):
        rows[j, place] = chunk[m + screening.RAW_X + j, i]
    rows[p + screening.KEPT_Y, place] = chunk[m + screening.RAW_Y, i]
    rows[p + screening.KEPT_WEIGHT, place] = chunk[m + WEIGHTS, i]
    rows[p + screening.KEPT_AT, place] = chunk[m + TIMES, i]


@inlined
def admit(window: WindowArrays, design: Design, chunk: Floats, i: int) -> bool:
    """Append row i of the chunk, and expire what it pushes out. Returns whether any rows moved."""
    marks, at, tail = window.marks, chunk[design.m + TIMES, i], window.marks[TAIL]
    keep_row(chunk, design, i, window.rows, tail)
    marks[TAIL] += 1
    if not window.by_time:
        marks[HEAD] += tail - marks[HEAD] >= window.length
        return False
    is_newest = at >= _time_of(window, NEWEST)
    if is_newest and marks[IN_ORDER] == tail:
        marks[IN_ORDER] += 1
    else:
        heap.push(window.heap, tail - marks[IN_ORDER], window.rows[-1], tail)
    if not is_newest:
        if at >= _time_of(window, SECOND_NEWEST):
            marks[SECOND_NEWEST] = tail
        return False
    marks[SECOND_NEWEST], marks[NEWEST], edge = marks[NEWEST], tail, _cutoff(at, window.length)
    marks[HEAD] = _first_after(window, edge)
    if not _has_unsorted_by(window, edge):
        return False
    _expire_unsorted(window, design, edge)
    return True


@inlined
def empty(window: WindowArrays) -> None:
    window.marks[HEAD] = window.marks[IN_ORDER] = window.marks[TAIL]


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


@entry
def append(
    window: WindowArrays, skipped: Counts, design: Design, batch: Batch, passed_over: Counts
) -> int:
    """Append the rows that count, and return how many do not.

    `passed_over`, unless it is empty, gets a 1 for each row that is skipped.
    """
    m, chunk, skips = design.m, new_chunk(design, len(batch.y)), 0
    for start in range(0, len(batch.y), CHUNK_ROWS):
        n = min(len(batch.y) - start, CHUNK_ROWS)
        screen(design, batch, start, n, chunk)
        if not window.by_time and extremes(chunk[m + REASONS, :n])[1] == USABLE:
            _append_chunk(window, design, chunk, n)
            continue
        for i in range(n):
            reason = int(chunk[m + REASONS, i])
            if reason == USABLE:
                reason = reason_to_skip(window, chunk[m + TIMES, i])
            if reason == USABLE:
                admit(window, design, chunk, i)
                continue
            skipped[reason] += 1
            skips += 1
            if len(passed_over):
                passed_over[start + i] = 1
    return skips


@allocating
def _expire_unsorted(window: WindowArrays, design: Design, edge: float) -> None:
    """While they are few, the first sorted row takes the place of each that expires."""
    rows, marks, count = window.rows, window.marks, window.marks[TAIL] - window.marks[IN_ORDER]
    while _has_unsorted_by(window, edge):
        if (
            count >= _WORTH_SORTING * (marks[TAIL] - marks[HEAD])
            or marks[HEAD] + 2 >= marks[IN_ORDER]
        ):
            _sort(window)
            marks[HEAD] = _first_after(window, edge)
            return
        place = window.heap[0]
        for j in range(len(rows)):
            rows[j, place] = rows[j, marks[HEAD]]
        marks[HEAD] += 1
        heap.sink_top(window.heap, count, rows[-1])
        if place // PANE < marks[PANES_DONE]:
            _summarise_panes(window, design, place // PANE, place // PANE + 1)


@allocating
def _sort(window: WindowArrays) -> None:
    rows, marks, head, tail = window.rows, window.marks, window.marks[HEAD], window.marks[TAIL]
    order = np.argsort(rows[-1, head:tail], kind="mergesort")
    for j in range(len(rows)):
        column = rows[j, head:tail].copy()
        for i in range(len(order)):
            rows[j, head + i] = column[order[i]]
    marks[PANES_DONE], marks[IN_ORDER] = 0, tail
    marks[SECOND_NEWEST], marks[NEWEST] = tail - 2, tail - 1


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
def _summarise_panes(window: WindowArrays, design: Design, first: int, last: int) -> None:
    """Those from `first` up to `last`, and the nodes above them."""
    tree, p, m = window.tree, design.p, design.m
    leaves, row = len(tree) // 2, np.empty(m)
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


@allocating
def summarise_from(start: int, window: WindowArrays, design: Design, out: Summary) -> None:
    """Summarise the rows from `start` to the tail, after bringing the tree up to date."""
    marks, tree, row = window.marks, window.tree, np.empty(design.m)
    leaves, last = len(tree) // 2, marks[TAIL] // PANE
    _summarise_panes(window, design, max(marks[PANES_DONE], -(-marks[HEAD] // PANE)), last)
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
