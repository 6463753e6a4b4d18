"""Summarise many members' points where they lie, with no sorting.

As in `summarise_line`, each point is measured against a guessed line, and a member's sums count
only if correcting the guess cancels few digits.
"""

import math

import numpy as np

from livefit.core.kernels.entries import entry
from livefit.core.kernels.factor import TINY
from livefit.core.kernels.jit import greater, inlined, lesser
from livefit.core.kernels.vectorised import summarise_sums
from livefit.core.numerics.arrays import LARGEST, Codes, Counts, Matrix, Series, Vector
from livefit.core.numerics.estimate import BEFORE_Y, NEWEST_Y

# A member's row has the guess; the sums of d = x - X0 and of the error e; and the range of x.
X0, Y0, SLOPE, D, E, DD, DE, EE, N, LOW, HIGH, COLUMNS = range(12)
_BLOCK = 256


@entry
def add_points(sums: Matrix, step: int, codes: Codes, x: Series, y: Series) -> int:
    """Take one block of points in every `step`. Returns how many were not usable."""
    skips = 0
    for start in range(0, len(codes), _BLOCK * step):
        block = slice(start, start + _BLOCK)
        skips += _add_block(sums, codes[block], x[block], y[block])
    return skips


@inlined
def _add_block(sums: Matrix, codes: Codes, x: Series, y: Series) -> int:
    skips = 0
    for i in range(len(codes)):
        own, xi, yi = np.uint32(codes[i]), x[i], y[i]
        if not (abs(xi) <= LARGEST) & (abs(yi) <= LARGEST):
            skips += 1
            continue
        d = xi - sums[own, X0]
        e = (yi - sums[own, Y0]) - sums[own, SLOPE] * d
        sums[own, D] += d
        sums[own, E] += e
        sums[own, DD] += d * d
        sums[own, DE] += d * e
        sums[own, EE] += e * e
        sums[own, N] += 1
        sums[own, LOW], sums[own, HIGH] = lesser(sums[own, LOW], xi), greater(sums[own, HIGH], xi)
    return skips


@entry
def add_sums(sums: Matrix, others: Matrix) -> None:
    """Both have the same guesses."""
    for k in range(len(sums)):
        for j in range(D, LOW):
            sums[k, j] += others[k, j]
        sums[k, LOW] = min(sums[k, LOW], others[k, LOW])
        sums[k, HIGH] = max(sums[k, HIGH], others[k, HIGH])


@entry
def correct_guesses(sums: Matrix, summaries: Matrix, cancellation: Vector) -> None:
    """Write each member's summary, and by what factor it cancelled. Its line is the next guess."""
    for k in range(len(sums)):
        own, cancellation[k] = sums[k], math.inf
        if not own[N]:
            continue
        line, totals = (own[X0], own[Y0], own[SLOPE]), (own[D], own[E], own[DD], own[DE], own[EE])
        sxx, slope, sse = summarise_sums(own[N], line, totals, own[LOW], own[HIGH], summaries[k])
        own[X0] += own[D] / own[N]
        own[Y0] += (own[E] + own[SLOPE] * own[D]) / own[N]
        if sxx >= TINY and abs(slope) < LARGEST:
            own[SLOPE] = slope
            if 0 < sse < math.inf:
                cancellation[k] = max(own[DD] / sxx, own[EE] / sse)


@entry
def note_last_two(latest: Matrix, lacking: Counts, codes: Codes, x: Series, y: Series) -> None:
    """Of undated points. Each member is `lacking` 2 readings, or none if it is to be left alone."""
    total = lacking.sum()
    for i in range(len(codes) - 1, -1, -1):
        if not total:
            return
        own = codes[i]
        if lacking[own] and abs(x[i]) <= LARGEST and abs(y[i]) <= LARGEST:
            latest[own, NEWEST_Y if lacking[own] == 2 else BEFORE_Y] = y[i]
            lacking[own] -= 1
            total -= 1
