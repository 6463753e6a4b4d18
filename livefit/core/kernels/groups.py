"""Gather each member's rows, so that they can be summarised in chunks."""

from typing import Any

import numpy as np

from livefit.core.kernels.entries import entry
from livefit.core.kernels.jit import inlined
from livefit.core.numerics.arrays import Codes, Counts, Ints, Matrix, Vector
from livefit.core.numerics.screening import Batch


@inlined
def _next_place(places: Any, code: int) -> Any:
    own = np.uint32(code)  # Unsigned numbers spare the check for negative indices.
    place = places[own]
    places[own] += 1
    return place


@entry
def group(codes: Codes, size: int, batch: Batch, out: Matrix) -> Ints:
    """A stable counting sort into the rows [x, y, weight, at] of `out`, less empty columns.

    Returns where each of the `size` codes starts, and last the number of rows.
    """
    x, y, weight, at, _ = batch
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


@entry
def ungroup(codes: Codes, starts: Counts, grouped: Vector, out: Vector) -> None:
    """Put a value for each of the rows that `group` sorted back in their order."""
    places = starts.astype(np.uint32)
    for i in range(len(codes)):
        out[i] = grouped[_next_place(places, codes[i])]
