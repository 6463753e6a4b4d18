"""Screen raw rows a chunk at a time, summarise each chunk, and merge it into a summary."""

import math
from typing import NamedTuple

import numpy as np

from livefit.core.kernels.entries import entry
from livefit.core.kernels.jit import allocating, inner, pasted, shared
from livefit.core.kernels.summary import LAST_AT, Summary, add_row, merge_into, starts_of
from livefit.core.kernels.vectorised import extremes, magnitude, summarise_chunk, summarise_line
from livefit.core.numerics import screening
from livefit.core.numerics.arrays import LARGEST, Counts, CountTable, Floats, Ints, Matrix
from livefit.core.numerics.screening import RAW_X, REASONS, TIMES, USABLE, Batch, Design

CHUNK_ROWS = 1024
_LINE_ROWS = 8192
_FEWEST_FOR_CHUNK = 8
_FEWEST_FOR_LINE = 64

screen = shared(screening.screen)


class Workspace(NamedTuple):
    row: Floats
    part: Summary
    chunk: Floats


@allocating
def new_chunk(design: Design, rows: int, spare: int = 0) -> Floats:
    # The extra width keeps the columns from sharing cache sets.
    return np.empty((design.m + RAW_X + design.p, min(rows, CHUNK_ROWS) + 8 + spare))


@allocating
def new_workspace(design: Design, rows: int) -> Workspace:
    p, m = design.p, design.m
    return Workspace(
        np.empty(m), Summary(np.zeros(starts_of(p, m)[2]), p, m), new_chunk(design, rows)
    )


@allocating
def cut(batch: Batch, start: int, stop: int) -> Batch:
    x, y, weight, at, horizon = batch
    return Batch(x[start:stop], y[start:stop], weight[start:stop], at[start:stop], horizon)


@inner
def _drop_skipped(chunk: Floats, m: int, n: int, skipped: Ints) -> int:
    """Count the rows to skip and fill their places from the end. Returns how many rows remain."""
    reasons = chunk[m + REASONS]
    for i in range(n - 1, -1, -1):
        if reasons[i] != USABLE:
            skipped[int(reasons[i])] += 1
            n -= 1
            for j in range(len(chunk)):
                chunk[j, i] = chunk[j, n]
    return n


@pasted
def _add_chunk(summary: Summary, n: int, space: Workspace) -> None:
    row, part, chunk = space
    if n < _FEWEST_FOR_CHUNK:
        for i in range(n):
            add_row(summary, chunk, i, row)
        return
    values, p, m = part
    summarise_chunk(chunk, n, part)
    values[LAST_AT], ranges = extremes(chunk[m + TIMES, :n])[1], starts_of(p, m)[1]
    for j in range(p):
        values[ranges + j], values[ranges + p + j] = extremes(chunk[m + RAW_X + j, :n])
    merge_into(summary, values, row)


@allocating
def learn_rows(
    summary: Summary, skipped: Ints, design: Design, batch: Batch, space: Workspace
) -> int:
    """Returns how many rows were skipped."""
    x, y, weight, at, _ = batch
    part, skips = space.part.values, 0
    for start in range(0, len(y), _LINE_ROWS):
        stop = min(start + _LINE_ROWS, len(y))
        if design.is_plain_line and stop - start >= _FEWEST_FOR_LINE and not len(weight):
            times = np.ascontiguousarray(at[start:stop])
            points = np.ascontiguousarray(x[start:stop, 0]), np.ascontiguousarray(y[start:stop])
            if magnitude(times) <= LARGEST and summarise_line(*points, part):
                part[LAST_AT] = extremes(times)[1] if len(times) else -math.inf
                merge_into(summary, part, space.row)
                continue
        for first in range(start, stop, CHUNK_ROWS):
            n = min(stop - first, CHUNK_ROWS)
            screen(design, batch, first, n, space.chunk)
            usable = _drop_skipped(space.chunk, design.m, n, skipped)
            _add_chunk(summary, usable, space)
            skips += n - usable
    return skips


@entry
def learn_groups(
    summaries: Matrix, skipped: CountTable, edges: Counts, design: Design, batch: Batch
) -> None:
    """Summary i learns the rows from edges[i] to edges[i + 1]."""
    space = new_workspace(design, len(batch.y))
    for i in range(len(summaries)):
        summary = Summary(summaries[i], design.p, design.m)
        group = cut(batch, edges[i], edges[i + 1])
        learn_rows(summary, skipped[i], design, group, space)
