"""What forecasts need beside a record: the two newest readings, and the outline."""

import math
from typing import NamedTuple

import numpy as np

from livefit.core.kernels import outline as o
from livefit.core.kernels.bulk import CHUNK_ROWS, cut, new_chunk, screen
from livefit.core.kernels.entries import entry
from livefit.core.kernels.fading import HalfLife
from livefit.core.kernels.jit import ONE, allocating, inlined, inner
from livefit.core.kernels.stretches import LEVEL, USED
from livefit.core.kernels.vectorised import is_sorted
from livefit.core.numerics.arrays import Counts, Floats, Matrix, Tables
from livefit.core.numerics.estimate import BEFORE_AT, BEFORE_Y, LATEST_SIZE, NEWEST_AT, NEWEST_Y
from livefit.core.numerics.posterior import X_HIGH
from livefit.core.numerics.screening import RAW_Y, REASONS, TIMES, USABLE, Batch, Design

_FEWEST_TO_CUT = 16


class Recent(NamedTuple):
    """Each member has a slot: a row of each array."""

    latest: Matrix
    outlines: Tables  # With no rows if they are not kept.
    half_life: HalfLife


@inlined
def _offer(latest: Floats, at: float, y: float) -> None:
    """Of two readings with one time, or with none, the one that came later is the newer."""
    if at >= latest[NEWEST_AT] or at == -math.inf:
        latest[BEFORE_AT], latest[BEFORE_Y] = latest[NEWEST_AT], latest[NEWEST_Y]
        latest[NEWEST_AT], latest[NEWEST_Y] = at, y
    elif at >= latest[BEFORE_AT]:
        latest[BEFORE_AT], latest[BEFORE_Y] = at, y


@inlined
def note_reading(recent: Recent, slot: int, chunk: Floats, m: int, i: int) -> None:
    """Row i of the chunk, which is usable, whether or not the fit takes it."""
    _offer(recent.latest[slot], chunk[m + TIMES, i], chunk[m + RAW_Y, i])


@inner
def _note_newest(latest: Floats, design: Design, batch: Batch, skips: int, chunk: Floats) -> None:
    newest = before = -1
    bar = -math.inf  # The time that a row must pass to be one of the two.
    for i in range(len(batch.y) - 1, -1, -1):
        if before >= 0 and not len(batch.at):
            break
        if len(batch.at) and not batch.at[i] > bar:
            continue
        if skips:
            screen(design, batch, i, ONE, chunk)
            if chunk[design.m + REASONS, 0] != USABLE:
                continue
        is_newest = newest < 0 or (len(batch.at) and batch.at[i] > batch.at[newest])
        newest, before = (i, newest) if is_newest else (newest, i)
        bar = batch.at[before] if before >= 0 and len(batch.at) else bar
    for i in (before, newest):
        if i >= 0:
            _offer(latest, batch.at[i] if len(batch.at) else -math.inf, batch.y[i])


@allocating
def follow(
    recent: Recent, slot: int, design: Design, batch: Batch, skips: int, chunk: Floats
) -> None:
    """Take in a batch. `skips` is 0 if all its rows are usable."""
    _note_newest(recent.latest[slot], design, batch, skips, chunk)
    outline, (x, y, weight, at, _) = recent.outlines[slot], batch
    if not len(outline) or outline[0, o.AXIS] == o.VOID:
        return
    used, is_plain = int(outline[0, USED]), design.is_plain_line and not (skips or len(weight))
    goes_on = len(y) >= _FEWEST_TO_CUT and (not used or x[0, 0] >= outline[used, X_HIGH])
    is_rising = is_plain and goes_on and is_sorted(x[:_FEWEST_TO_CUT, 0])
    along = np.ascontiguousarray(x[: len(y) if is_rising else 0, 0])
    if is_rising and is_sorted(along):
        outline[0, o.AXIS] = o.TIME if len(at) and at[-1] == x[-1, 0] else o.RISING
        o.add_sorted(outline, recent.half_life, along, np.ascontiguousarray(y))
        return
    for start in range(0, len(y), CHUNK_ROWS):
        if outline[0, o.AXIS] != o.VOID:
            n = min(len(y) - start, CHUNK_ROWS)
            screen(design, batch, start, n, chunk)
            for i in range(n):
                if chunk[design.m + REASONS, i] == USABLE:
                    o.add_to_outline(outline, recent.half_life, chunk, i)


@entry
def follow_groups(
    recent: Recent, slots: Counts, skips: Counts, edges: Counts, design: Design, batch: Batch
) -> None:
    """Slot k, unless it is -1, takes in the rows from edges[k] to edges[k + 1]."""
    chunk = new_chunk(design, len(batch.y))
    for k in range(len(slots)):
        if slots[k] >= 0:
            follow(recent, slots[k], design, cut(batch, edges[k], edges[k + 1]), skips[k], chunk)


@entry
def merge_recent(recent: Recent, slots: Counts, heads: Matrix, stretches: Matrix) -> None:
    """A head is a member's latest readings and then its outline's counters. All end up settled."""
    stop = 0
    for k in range(len(slots)):
        for j in (BEFORE_AT, NEWEST_AT):
            if not math.isnan(heads[k, j + 1]):
                _offer(recent.latest[slots[k]], heads[k, j], heads[k, j + 1])
        outline, counters = recent.outlines[slots[k]], heads[k, LATEST_SIZE:]
        start, stop = stop, stop + int(counters[USED])
        if not len(outline):
            continue
        if min(outline[0, o.AXIS], counters[o.AXIS]) == o.VOID:
            o.clear_outline(outline, o.VOID)
            continue
        outline[0, LEVEL] = max(outline[0, LEVEL], counters[LEVEL])
        outline[0, o.AXIS] = counters[o.AXIS] if start < stop else outline[0, o.AXIS]
        for i in range(start, stop):
            o.insert(outline, recent.half_life, stretches[i])
        o.settle(outline, recent.half_life)
