"""The outline of a line's rows along x: a few stretches, each with only its means.

It is a table of fixed size, with its counters in the first row and its stretches in order after
that. They have the columns of `numerics.posterior`. Once x has fallen it is no time, and the
outline is void.
"""

import numpy as np

from livefit.core.kernels.fading import HalfLife
from livefit.core.kernels.jit import inlined, inner, on_stack, plus
from livefit.core.kernels.stretches import LEVEL, USED, Layout, cut_sorted, level_of
from livefit.core.numerics.arrays import Floats
from livefit.core.numerics.posterior import (
    COUNT,
    HALF_LIVES,
    MEAN_X,
    MEAN_Y,
    STRETCH_SIZE,
    WEIGHT,
    X_HIGH,
    X_LOW,
)
from livefit.core.numerics.screening import RAW_X, TIMES, WEIGHTS

# After USED and LEVEL comes what x is. If it is each row's time, rows may come in any order.
AXIS, COUNTERS = 2, 3
VOID, RISING, TIME = -1, 0, 1
# The span has up to 18 cells, and its newest end is cut into halves down to a sixteenth of one.
_CELLS, _DEPTH = 18, 4
ROWS = _CELLS + _DEPTH + 2  # With the counters, and room for one more stretch.
LADDER = np.array([86400 * 2.0 ** np.arange(-350, 320), np.ones(670)])
LAYOUT = Layout(LADDER, _CELLS, _DEPTH)


@inlined
def _take(stretch: Floats, count: float, weight: float, x: float, y: float, high: float) -> None:
    stretch[COUNT] += count
    stretch[WEIGHT] += weight
    share = weight / stretch[WEIGHT] if weight else 0.0
    stretch[MEAN_X] += share * (x - stretch[MEAN_X])
    stretch[MEAN_Y] += share * (y - stretch[MEAN_Y])
    stretch[X_HIGH] = max(stretch[X_HIGH], high)


@inner
def _join(stretch: Floats, later: Floats) -> None:
    _take(stretch, later[COUNT], later[WEIGHT], later[MEAN_X], later[MEAN_Y], later[X_HIGH])


@inner
def _copy(source: Floats, target: Floats) -> None:
    for j in range(STRETCH_SIZE):
        target[j] = source[j]


@inner
def _first_unfaded(outline: Floats, half_life: HalfLife) -> int:
    """Without the faded rows, the others can stay fine however long the stream runs."""
    first = last = int(outline[0, USED])
    if not half_life.length or (half_life.step < 0 and outline[0, AXIS] != TIME):
        return 1
    age = 0.0
    while first > 1:
        gap = outline[last, X_HIGH] - outline[first - 1, X_HIGH]
        age = gap if half_life.step < 0 else age + outline[first, COUNT]
        if age > HALF_LIVES * half_life.length:
            break
        first -= 1
    return max(first, 1)


@inner
def settle(outline: Floats, half_life: HalfLife) -> None:
    stretches = outline[_first_unfaded(outline, half_life) : 1 + int(outline[0, USED])]
    lows, layout, starts = stretches[:, X_LOW], Layout(LADDER, _CELLS, _DEPTH), on_stack(ROWS)
    level = level_of(lows, layout, int(outline[0, LEVEL]))
    count = cut_sorted(lows, layout, level, starts, on_stack(ROWS))
    for k in range(count):
        start = int(starts[count - 1 - k])
        _copy(stretches[start], outline[1 + k])
        for i in range(start + 1, int(starts[count - 2 - k]) if k + 1 < count else len(stretches)):
            _join(outline[1 + k], stretches[i])
    outline[0, USED], outline[0, LEVEL] = count, level


@inner
def insert(outline: Floats, half_life: HalfLife, stretch: Floats) -> None:
    """Put it in its place, and join any that then overlap."""
    if outline[0, USED] == ROWS - 1:
        settle(outline, half_life)
    place = used = int(outline[0, USED]) + 1
    while place > 1 and outline[place - 1, X_LOW] > stretch[X_LOW]:
        _copy(outline[place - 1], outline[place])
        place -= 1
    _copy(stretch, outline[place])
    kept = max(place - 1, 1)
    for i in range(kept + 1, used + 1):
        if outline[i, X_LOW] <= outline[kept, X_HIGH]:
            _join(outline[kept], outline[i])
        else:
            kept += 1
            _copy(outline[i], outline[kept])
    outline[0, USED] = kept


@inner
def _add_apart(outline: Floats, half_life: HalfLife, weight: float, x: float, y: float) -> None:
    for i in range(int(outline[0, USED]), 0, -1):
        if outline[i, X_LOW] <= x:
            if x <= outline[i, X_HIGH]:
                return _take(outline[i], 1.0, weight, x, y, x)
            break
    one = on_stack(STRETCH_SIZE)
    one[COUNT], one[WEIGHT], one[MEAN_Y] = 1.0, weight, y
    one[X_LOW] = one[X_HIGH] = one[MEAN_X] = x
    return insert(outline, half_life, one)


@inlined
def clear_outline(outline: Floats, axis: int) -> None:
    outline[0, USED], outline[0, LEVEL], outline[0, AXIS] = 0.0, 0.0, axis


@inlined
def add_to_outline(outline: Floats, half_life: HalfLife, chunk: Floats, i: int) -> None:
    """Row i of a line's chunk."""
    if not len(outline) or outline[0, AXIS] == VOID:
        return
    x, y, weight = chunk[2 + RAW_X, i], chunk[1, i], chunk[2 + WEIGHTS, i]
    used, is_time = int(outline[0, USED]), x == chunk[2 + TIMES, i]
    if used and x < outline[used, X_HIGH] and not is_time:
        clear_outline(outline, VOID)
        return
    outline[0, AXIS] = TIME if is_time else RISING
    low, width = outline[used, X_LOW], LADDER[0, max(int(outline[0, LEVEL]) - _DEPTH, 0)]
    if used and low <= x < (np.floor(low / width) + 1) * width:
        _take(outline[used], 1.0, weight, x, y, x)
    else:
        _add_apart(outline, half_life, weight, x, y)


@inner
def add_sorted(outline: Floats, half_life: HalfLife, x: Floats, y: Floats) -> None:
    """Cutting unweighted rows first spares the many fine stretches that would soon be joined."""
    layout, starts, one = Layout(LADDER, _CELLS, _DEPTH), on_stack(ROWS), on_stack(STRETCH_SIZE)
    outline[0, LEVEL] = level = level_of(x, layout, int(outline[0, LEVEL]))
    for k in range(cut_sorted(x, layout, level, starts, on_stack(ROWS)) - 1, -1, -1):
        cut = slice(int(starts[k]), int(starts[k - 1]) if k else len(x))
        one[COUNT] = one[WEIGHT] = len(x[cut])
        one[X_LOW], one[X_HIGH] = x[cut][0], x[cut][-1]
        one[MEAN_X], one[MEAN_Y] = _mean(x[cut]), _mean(y[cut])
        insert(outline, half_life, one)


@inner
def _mean(values: Floats) -> float:
    total, first = 0.0, values[0]
    for i in range(len(values)):
        total = plus(total, values[i] - first)
    return float(first + total / len(values))
