"""Gather each member's rows, so that they can be summarised in blocks."""

import numpy as np

from livefit.core.kernels import jit
from livefit.core.kernels.jit import entry
from livefit.core.kernels.learn import learn_rows
from livefit.core.layout import Codes, Floats, Ints


@entry(jit.CODES, jit.INTEGER, *jit.ROWS, jit.MATRIX)
def group(
    codes: Codes, size: int, x: Floats, y: Floats, weight: Floats, at: Floats, out: Floats
) -> Ints:
    """A stable counting sort into the rows [x, y, weight, at] of `out`, less empty columns.

    Returns where each of the `size` codes starts, and last the number of rows.
    """
    p, starts = x.shape[1], np.zeros(size + 1, np.int64)
    for i in range(len(codes)):
        starts[np.uint32(codes[i] + 1)] += 1
    for code in range(size):
        starts[code + 1] += starts[code]
    places = starts.copy()
    for i in range(len(codes)):
        own = np.uint32(codes[i])  # Unsigned, to spare the check for negative indices.
        place = np.uint64(places[own])
        places[own] += 1
        out[place, 0], out[place, p] = x[i, 0], y[i]
        for j in range(1, p):
            out[place, j] = x[i, j]
        if len(weight):
            out[place, p + 1] = weight[i]
        if len(at):
            out[place, -1] = at[i]
    return starts


@entry(jit.MATRIX, jit.COUNT_TABLE, jit.INDICES, jit.MATRIX, jit.INTEGER, jit.FLAG, *jit.ROWS)
def learn_groups(
    summaries: Floats,
    skipped: Ints,
    starts: Ints,
    rules: Floats,
    m: int,
    plain_line: bool,
    x: Floats,
    y: Floats,
    weight: Floats,
    at: Floats,
) -> None:
    for code in range(len(summaries)):
        cut = slice(starts[code], starts[code + 1])
        rows = x[cut], y[cut], weight[cut], at[cut]
        learn_rows(summaries[code], skipped[code], rules, m, plain_line, rows)
