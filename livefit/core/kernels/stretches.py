"""Which stretches a history has. That depends on the times of its rows alone.

A stretch is the rows of one cell of time. Cells are aligned to 1970 UTC, and their widths form a
ladder on which each divides the next. Going back from the newest row, each width takes so many
cells that have rows. All older rows share the finest width that cuts the whole span into few enough
cells: the history's level.

More rows can only make a stretch wider, so the histories of any parts merge into that of the whole.
Counting cells, and not time, means that a row with a wild date costs one stretch and no more.
"""

from typing import NamedTuple

import numpy as np

from livefit.core.kernels.entries import entry
from livefit.core.kernels.jit import inner
from livefit.core.numerics.arrays import LARGEST, Column, Floats, Matrix

# A stretch is a row of numbers. It starts as a summary does, and ends with its oldest time.
FIRST_AT = -1
UNKNOWN = -LARGEST  # The oldest time of rows that were summarised without it.
# The first counters of every history: its stretches, and its level.
USED, LEVEL = range(2)
WIDTHS, COUNTS = range(2)


class Layout(NamedTuple):
    ladder: Matrix  # The widths in seconds, and under each how many cells it takes.
    cells: int  # The most cells that the whole span may have at its level.
    depth: int  # Widths that are more steps than this below the level take none.


@inner
def _cell_start(times: Floats, stop: int, width: float) -> int:
    """Where the cell starts that holds the time before `stop`."""
    edge, start, step = np.floor(times[stop - 1] / width) * width, stop - 1, 1
    while step <= start and times[start - step] >= edge:
        start, step = start - step, 2 * step
    while step > 1:
        step //= 2
        if step <= start and times[start - step] >= edge:
            start -= step
    return start


@inner
def level_of(times: Floats, layout: Layout, least: int) -> int:
    """Merged rows no longer show how many cells they filled, so a level never falls."""
    most = least if len(times) <= layout.cells else layout.ladder.shape[1] - 1
    tried = least
    while least < most:
        stop, cells = len(times), 0
        while stop and cells < layout.cells:
            stop, cells = _cell_start(times, stop, layout.ladder[WIDTHS, tried]), cells + 1
        least, most = (tried + 1, most) if stop else (least, tried)
        tried = (least + most) // 2
    return least


@inner
def cut_sorted(times: Floats, layout: Layout, level: int, starts: Floats, widths: Floats) -> int:
    """Write where each stretch starts and how wide it is, newest first. Returns how many."""
    stop, count = len(times), 0
    for step in range(max(level - layout.depth, 0), level + 1):
        width, last = layout.ladder[WIDTHS, step], count + layout.ladder[COUNTS, step]
        while stop and count < len(starts) and (count < last or step == level):
            stop = _cell_start(times, stop, width)
            starts[count], widths[count], count = stop, width, count + 1
    return count


@entry
def cut_into(times: Column, layout: Layout, least: int, out: Matrix) -> tuple[int, int]:
    """`cut_sorted` into the two rows of `out`. Returns the stretches and the level."""
    level = level_of(times, layout, least)
    return cut_sorted(times, layout, level, out[0], out[1]), level
