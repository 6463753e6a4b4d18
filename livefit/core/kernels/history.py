"""Keep a summary for each stretch of time.

Each batch is cut into stretches of its own, which are appended. Settling later merges them all into
a new table, so a row of a table never changes once it is in use.

Where a half-life or restarts make the fit differ from that of all rows, each stretch also has its
share of the fit: a record of the same rows, as the memory holds them. Rows with no time form one
stretch, dated -inf.
"""

import math
from typing import NamedTuple

import numpy as np

from livefit.core.kernels import bulk
from livefit.core.kernels.bulk import CHUNK_ROWS, learn_rows, new_chunk, new_workspace, screen
from livefit.core.kernels.entries import entry
from livefit.core.kernels.fading import HalfLife, add_to_record, clear_record, merge_record
from livefit.core.kernels.jit import allocating, inner, pasted, read_only
from livefit.core.kernels.parts import LEARNED, REDONE, RESTARTED
from livefit.core.kernels.sample import link_by_time
from livefit.core.kernels.stretches import FIRST_AT, LEVEL, USED, Layout, cut_sorted, level_of
from livefit.core.kernels.summary import (
    COUNT,
    LAST_AT,
    Summary,
    add_row,
    assign,
    clear,
    merge_into,
    starts_of,
)
from livefit.core.kernels.vectorised import is_sorted
from livefit.core.numerics import screening
from livefit.core.numerics.arrays import LARGEST, Column, Counts, Floats, Matrix, Vector
from livefit.core.numerics.screening import KEPT_COLUMNS, REASONS, USABLE, Batch, Design

# After USED and LEVEL: the stretches that are settled, those whose shares a restart has voided, and
# the newest time.
SETTLED, VOIDED, NEWEST, COUNTERS = range(2, 6)
_FEWEST_IN_BULK = 32
_REASONS = len(screening.SKIP_REASONS)


class HistoryArrays(NamedTuple):
    counters: Vector
    table: Matrix  # A row for each stretch: its summary, any share, and its oldest time.
    layout: Layout
    half_life: HalfLife


@entry
def are_sorted(times: Column) -> bool:
    return is_sorted(np.ascontiguousarray(times))  # Only then does the loop vectorise.


@allocating
def _sorting_order(times: Floats) -> Counts:
    return np.arange(len(times)) if is_sorted(times) else np.argsort(times, kind="mergesort")


@inner
def _gather(column: Floats, chosen: Counts, out: Floats) -> None:
    for i in range(len(chosen)):
        out[i] = column[np.uint64(chosen[i])]


@allocating
def _usable_in_order(design: Design, batch: Batch, chunk: Floats) -> Batch:
    chosen, times, n = np.empty(len(batch.y), np.int64), np.empty(len(batch.y)), 0
    for start in range(0, len(batch.y), CHUNK_ROWS):
        count = min(len(batch.y) - start, CHUNK_ROWS)
        screen(design, batch, start, count, chunk)
        for i in range(count):
            chosen[n], times[n] = start + i, batch.at[start + i]
            n += chunk[design.m + REASONS, i] == USABLE
    p, order = design.p, _sorting_order(times[:n])
    columns = np.empty((p + KEPT_COLUMNS, n))
    chosen = chosen[order]
    for j in range(p):
        _gather(batch.x[:, j], chosen, columns[j])
    for j, column in enumerate((batch.y, batch.weight, batch.at)):
        _gather(column, chosen[: len(column)], columns[p + j])
    y, weight, at = read_only(columns[p]), read_only(columns[p + 1]), read_only(columns[p + 2])
    return Batch(read_only(columns[:p].T), y, weight[: len(batch.weight)], at, LARGEST)


@pasted
def _append(history: HistoryArrays, design: Design, batch: Batch, chunk: Floats) -> bool:
    """Append the stretches of sorted rows. If a dated one is not usable, change nothing."""
    counters, table, layout, half_life = history
    (p, m), n, used = (design.p, design.m), len(batch.y), int(counters[USED])
    size, is_dated, level = starts_of(p, m)[2], len(batch.at) > 0, int(counters[LEVEL])
    cuts, count = np.zeros((2, min(n, len(table) - used))), min(n, 1)
    if is_dated:
        level = level_of(batch.at, layout, level)
        count = cut_sorted(batch.at, layout, level, cuts[0], cuts[1])
    space, skipped, low, high = new_workspace(design, n), np.empty(_REASONS, np.int64), 0, 0
    for k in range(count - 1, -1, -1):
        start, stop, stretch = int(cuts[0, k]), int(cuts[0, k - 1]) if k else n, table[used]
        summary, share = Summary(stretch[:size], p, m), Summary(stretch[size:FIRST_AT], p, m)
        clear(summary)
        if half_life.length:
            clear_record(share)
        in_bulk = stop - start >= _FEWEST_IN_BULK and not half_life.length
        if in_bulk:
            learn_rows(summary, skipped, design, bulk.cut(batch, start, stop), space)
        for i in range(stop if in_bulk else start, stop):
            if i >= high:
                low, high = i, min(i + CHUNK_ROWS // 4, n)
                screen(design, batch, low, high - low, chunk)
            if chunk[m + REASONS, i - low] == USABLE:
                add_row(summary, chunk, i - low, space.row)
                if half_life.length:
                    add_to_record(share, True, half_life, chunk, i - low, space.row)
        if is_dated and stretch[COUNT] < stop - start:
            return False
        if len(share.values) and not half_life.length:
            assign(share, stretch)
        stretch[FIRST_AT] = batch.at[start] if is_dated else -math.inf
        used += stretch[COUNT] > 0
    counters[USED], counters[LEVEL] = used, level
    return True


@pasted
def _learn(
    history: HistoryArrays, sample: Floats, design: Design, batch: Batch, late: bool
) -> None:
    chunk, in_order = new_chunk(design, len(batch.y)), is_sorted(batch.at)
    is_ready = in_order
    while not (is_ready and _append(history, design, batch, chunk)):
        batch, is_ready = _usable_in_order(design, batch, chunk), True
    if len(batch.at):
        if late or not in_order or batch.at[0] < history.counters[NEWEST]:
            link_by_time(sample, batch)
        history.counters[NEWEST] = max(history.counters[NEWEST], batch.at[-1])


@entry
def learn_history(
    history: HistoryArrays,
    sample: Matrix,
    design: Design,
    outcome: Counts,
    late: bool,
    batch: Batch,
) -> int:
    """The table must have room. It mends the `sample`'s links for late rows, and returns 0.

    `late` says that the rows came in another order than they have here.
    If `outcome` is not empty, a memory wrote the rows out, and some of them may be dated -inf.
    """
    x, y, weight, at, horizon = batch
    start, n = 0, outcome[LEARNED] if len(outcome) else len(y)
    if len(outcome) and outcome[REDONE]:
        for j in range(COUNTERS):
            history.counters[j] = -math.inf if j == NEWEST else 0.0
    while start < n:
        stop, times = n, at
        if len(outcome):
            restart, is_dated, stop = outcome[RESTARTED] - 1, at[start] > -math.inf, start + 1
            if start == restart:
                history.counters[VOIDED] = history.counters[USED]
            while stop < n and stop != restart and (at[stop] > -math.inf) == is_dated:
                stop += 1
            times = at[: len(at) * is_dated]
        _learn(
            history,
            sample,
            design,
            bulk.cut(Batch(x, y, weight, times, horizon), start, stop),
            late,
        )
        start = stop
    return 0


@inner
def _join(stretch: Summary, later: Floats, half_life: HalfLife, row: Floats) -> None:
    """Overwrites the later one."""
    values, p, m = stretch
    size = starts_of(p, m)[2]
    merge_into(stretch, later, row)
    if len(values) > size + 1:
        merge_record(Summary(values[size:FIRST_AT], p, m), later[size:FIRST_AT], half_life, row)


@allocating
def _join_runs(
    history: HistoryArrays, order: Counts, edges: Counts, design: Design, out: Floats
) -> None:
    (counters, table, _, half_life), (p, m) = history, (design.p, design.m)
    size, row, later = starts_of(p, m)[2], np.empty(m), np.empty(table.shape[1])
    for k in range(len(edges) - 1):
        for i in range(edges[k], edges[k + 1]):
            copy = out[k] if i == edges[k] else later
            for j in range(len(copy)):
                copy[j] = table[order[i], j]
            if order[i] < counters[VOIDED] and len(copy) > size + 1:
                clear_record(Summary(copy[size:FIRST_AT], p, m))
            if i > edges[k]:
                _join(Summary(out[k], p, m), later, half_life, row)


@entry
def join_runs(history: HistoryArrays, edges: Counts, design: Design, out: Matrix) -> None:
    """Row k of `out` joins the stretches from edges[k] to edges[k + 1]."""
    _join_runs(history, np.arange(len(history.table)), edges, design, out)


@entry
def settle(history: HistoryArrays, design: Design, out: Matrix) -> tuple[int, int]:
    """Write the stretches that all the rows make. Returns how many, and the level."""
    counters, table, layout, _ = history
    used = int(counters[USED])
    order = _sorting_order(table[:used, FIRST_AT].copy())
    times, places, n, reach = np.empty(used), np.empty(used, np.int64), 0, -math.inf
    for i in range(used):  # Stretches that overlap can never be told apart again.
        if not i or table[order[i], FIRST_AT] > reach:
            times[n], places[n], n = table[order[i], FIRST_AT], i, n + 1
        reach = max(reach, table[order[i], LAST_AT])
    cuts, firsts = np.empty((2, n)), read_only(times[:n])
    level = level_of(firsts, layout, int(counters[LEVEL]))
    count = cut_sorted(firsts, layout, level, cuts[0], cuts[1])
    edges = np.empty(count + 1, np.int64)
    for k in range(count + 1):
        edges[k] = places[int(cuts[0, count - 1 - k])] if k < count else used
    _join_runs(history, order, edges, design, out)
    return count, level
