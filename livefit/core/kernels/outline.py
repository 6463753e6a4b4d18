"""The brief history of a fleet's member: a few stretches, each with only its means.

An outline is a table of fixed size, with its counters in the first row and its stretches in order
after that.
"""

import math

import numpy as np

from livefit.core.kernels.bulk import CHUNK_ROWS, new_chunk, screen
from livefit.core.kernels.jit import entry, inlined, inner, on_stack
from livefit.core.kernels.stretches import FIRST_AT, LEVEL, USED, Layout, cut_sorted, level_of
from livefit.core.kernels.summary import COUNT, LAST_AT, WEIGHT
from livefit.core.numerics.arrays import Counts, Floats, Matrix, Tables
from livefit.core.numerics.screening import REASONS, TIMES, USABLE, WEIGHTS, Batch, Design

MEAN_X, MEAN_Y, COLUMNS = 2, 4, 6  # The others stand where a full stretch has them.
# The span has up to 18 cells, and its newest end is cut into halves down to a sixteenth of one.
_CELLS, _DEPTH = 18, 4
ROWS = _CELLS + _DEPTH + 2  # With the counters, and room for one more stretch.
LADDER = np.array([86400 * 2.0 ** np.arange(-36, 24), np.ones(60)])


@inlined
def _take(stretch: Floats, count: float, weight: float, x: float, y: float, last: float) -> None:
    stretch[COUNT] += count
    stretch[WEIGHT] += weight
    share = weight / stretch[WEIGHT] if weight else 0.0
    stretch[MEAN_X] += share * (x - stretch[MEAN_X])
    stretch[MEAN_Y] += share * (y - stretch[MEAN_Y])
    stretch[LAST_AT] = max(stretch[LAST_AT], last)


@inner
def _join(stretch: Floats, later: Floats) -> None:
    _take(stretch, later[COUNT], later[WEIGHT], later[MEAN_X], later[MEAN_Y], later[LAST_AT])


@inner
def _copy(source: Floats, target: Floats) -> None:
    for j in range(COLUMNS):
        target[j] = source[j]


@inner
def _settle(outline: Floats) -> None:
    stretches, layout = outline[1 : 1 + int(outline[0, USED])], Layout(LADDER, _CELLS, _DEPTH)
    starts, level = on_stack(ROWS), level_of(stretches[:, FIRST_AT], layout, int(outline[0, LEVEL]))
    count = cut_sorted(stretches[:, FIRST_AT], layout, level, starts, on_stack(ROWS))
    for k in range(count):
        start = int(starts[count - 1 - k])
        _copy(stretches[start], stretches[k])
        for i in range(start + 1, int(starts[count - 2 - k]) if k + 1 < count else len(stretches)):
            _join(stretches[k], stretches[i])
    outline[0, USED], outline[0, LEVEL] = count, level


@inner
def _insert(outline: Floats, stretch: Floats) -> None:
    """Put it in its place, and join any that then overlap."""
    if outline[0, USED] == ROWS - 1:
        _settle(outline)
    place = used = int(outline[0, USED]) + 1
    while place > 1 and outline[place - 1, FIRST_AT] > stretch[FIRST_AT]:
        _copy(outline[place - 1], outline[place])
        place -= 1
    _copy(stretch, outline[place])
    kept = max(place - 1, 1)
    for i in range(kept + 1, used + 1):
        if outline[i, FIRST_AT] <= outline[kept, LAST_AT]:
            _join(outline[kept], outline[i])
        else:
            kept += 1
            _copy(outline[i], outline[kept])
    outline[0, USED] = kept


@inner
def _add_apart(outline: Floats, weight: float, x: float, y: float, at: float) -> None:
    for i in range(int(outline[0, USED]), 0, -1):
        if outline[i, FIRST_AT] <= at <= outline[i, LAST_AT]:
            return _take(outline[i], 1.0, weight, x, y, at)
    one = on_stack(COLUMNS)
    one[COUNT], one[WEIGHT], one[MEAN_X], one[MEAN_Y] = 1.0, weight, x, y
    one[LAST_AT] = one[FIRST_AT] = at
    return _insert(outline, one)


@inlined
def add_to_outline(outline: Floats, chunk: Floats, i: int) -> None:
    """Row i of a line's chunk, if it has a time."""
    x, y, weight, at = chunk[0, i], chunk[1, i], chunk[2 + WEIGHTS, i], chunk[2 + TIMES, i]
    newest = outline[int(outline[0, USED])]
    width = LADDER[0, max(int(outline[0, LEVEL]) - _DEPTH, 0)]
    first = newest[FIRST_AT]
    if outline[0, USED] and first <= at < (np.floor(first / width) + 1) * width:
        _take(newest, 1.0, weight, x, y, at)
    elif at > -math.inf:
        _add_apart(outline, weight, x, y, at)


@entry
def learn_outlines(
    outlines: Tables, slots: Counts, edges: Counts, design: Design, batch: Batch
) -> int:
    """Slot k, unless it is -1, learns the dated rows from edges[k] to edges[k + 1]. Returns 0."""
    chunk, layout = new_chunk(design, len(batch.y)), Layout(LADDER, _CELLS, _DEPTH)
    for k in range(len(edges) - 1):
        outline = outlines[slots[k]]
        for start in range(edges[k], edges[k + 1] * (slots[k] >= 0), CHUNK_ROWS):
            n = min(edges[k + 1] - start, CHUNK_ROWS)
            screen(design, batch, start, n, chunk)
            times, is_clean = chunk[2 + TIMES, :n], True
            for i in range(n):
                is_clean &= (chunk[2 + REASONS, i] == USABLE) & (times[max(i - 1, 0)] <= times[i])
            if not is_clean:
                for i in range(n):
                    if chunk[2 + REASONS, i] == USABLE:
                        add_to_outline(outline, chunk, i)
                continue
            # Cutting sorted rows first spares the many fine stretches that would soon be joined.
            outline[0, LEVEL] = level = level_of(times, layout, int(outline[0, LEVEL]))
            starts, stretch = on_stack(ROWS), on_stack(COLUMNS)
            for j in range(cut_sorted(times, layout, level, starts, on_stack(ROWS)) - 1, -1, -1):
                _summarise(chunk, int(starts[j]), int(starts[j - 1]) if j else n, stretch)
                _insert(outline, stretch)
    return 0


@inner
def _summarise(chunk: Floats, start: int, stop: int, stretch: Floats) -> None:
    total = x = y = 0.0
    for i in range(start, stop):
        weight = chunk[2 + WEIGHTS, i]
        total += weight
        x += weight * (chunk[0, i] - chunk[0, start])
        y += weight * (chunk[1, i] - chunk[1, start])
    stretch[COUNT], stretch[WEIGHT] = stop - start, total
    stretch[MEAN_X], stretch[MEAN_Y] = chunk[0, start] + x / total, chunk[1, start] + y / total
    stretch[FIRST_AT], stretch[LAST_AT] = chunk[2 + TIMES, start], chunk[2 + TIMES, stop - 1]


@entry
def merge_outlines(outlines: Tables, slots: Counts, counters: Matrix, stretches: Matrix) -> None:
    """Slot k takes as many of the next stretches as counters[k] says. All end up settled."""
    start = 0
    for k in range(len(slots)):
        outline, stop = outlines[slots[k]], start + int(counters[k, USED])
        outline[0, LEVEL] = max(outline[0, LEVEL], counters[k, LEVEL])
        for i in range(start, stop):
            _insert(outline, stretches[i])
        _settle(outline)
        start = stop
