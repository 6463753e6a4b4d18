"""Gather each member's rows, so that they can be summarised in blocks."""

from typing import Any

import numpy as np

from livefit.core.kernels import jit
from livefit.core.kernels.jit import entry, inlined
from livefit.core.kernels.learn import learn_rows, new_space
from livefit.core.layout import Codes, Floats, Ints


@inlined
def _next_place(places: Any, code: int) -> Any:
    own = np.uint32(code)  # Unsigned numbers spare the check for negative indices.
    place = places[own]
    places[own] += 1
    return place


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
    places = starts.astype(np.uint32)
    if out.shape[1] == 2:  # The commonest case, a third faster without the branches below.
        for i in range(len(codes)):
            place = _next_place(places, codes[i])
            out[place, 0], out[place, 1] = x[i, 0], y[i]
        return starts
    for i in range(len(codes)):
        place = _next_place(places, codes[i])
        out[place, p] = y[i]
        for j in range(p):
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
    space = new_space(x.shape[1], m, len(y))
    for code in range(len(summaries)):
        cut = slice(starts[code], starts[code + 1])
        rows = x[cut], y[cut], weight[cut], at[cut]
        learn_rows(summaries[code], skipped[code], rules, m, plain_line, rows, space)
