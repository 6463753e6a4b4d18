"""Keep a bounded sample of the usable rows, each with the usable row before it.

The uniform sample jumps from one candidate to the next, so most rows cost nothing (K.-H. Li 1994,
Algorithm L). A candidate that is no usable row is passed over. The draws come from a counter, so
the sample depends on the rows alone, and not on how they were cut into calls.
"""

import math
from typing import NamedTuple

import numpy as np

from livefit.core.kernels.bulk import screen
from livefit.core.kernels.jit import ONE, ZERO, inner
from livefit.core.numerics import screening
from livefit.core.numerics.arrays import Floats, Matrix, Vector
from livefit.core.numerics.screening import REASONS, USABLE, Batch, Design

# The rows in the sample and the most that may be; the chance, the gap and the draws of Algorithm L;
# and the rows offered. The counters end with the last usable row.
SAMPLED, CAPACITY, CHANCE, GAP, DRAWS, OFFERED, LAST_ROW = range(7)

_FARTHEST = 2.0**52


class SampleArrays(NamedTuple):
    counters: Vector
    rows: Matrix  # Each is a raw row, the usable row before it, and its place among all offered.
    size: int  # As the option says. A merge can lower the capacity.
    latest: bool  # The sample is a ring of the last rows, and not uniform.


@inner
def clear_sample(sample: SampleArrays) -> None:
    for i in range(len(sample.counters)):
        sample.counters[i] = 0.0 if i < LAST_ROW else math.nan
    sample.counters[CAPACITY], sample.counters[CHANCE] = sample.size, 1.0


@inner
def _uniform(counters: Floats) -> float:
    """Strictly between 0 and 1, by SplitMix64 (Steele, Lea and Flood 2014)."""
    counters[DRAWS] += 1
    bits = np.uint64(counters[DRAWS]) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return (float((bits ^ (bits >> np.uint64(31))) >> np.uint64(12)) + 0.5) / 2.0**52


@inner
def _last_usable(i: int, stop: int, design: Design, batch: Batch, chunk: Floats) -> int:
    """The last usable row from i back to `stop`, or else stop - 1."""
    while i >= stop:
        screen(design, batch, i, ONE, chunk)
        if chunk[design.m + REASONS, 0] == USABLE:
            break
        i -= 1
    return i


@inner
def _copy_row(batch: Batch, i: int, out: Floats) -> None:
    x, y, weight, at, _ = batch
    p = x.shape[1]
    for j in range(p):
        out[j] = x[i, j]
    out[p + screening.KEPT_Y] = y[i]
    out[p + screening.KEPT_WEIGHT] = weight[i] if len(weight) else 1.0
    out[p + screening.KEPT_AT] = at[i] if len(at) else -math.inf


@inner
def learn_sample(
    sample: SampleArrays, design: Design, batch: Batch, skips: int, chunk: Floats
) -> None:
    """`skips` of the rows are not usable."""
    counters, rows, _, latest = sample
    n, width, capacity = len(batch.y), design.p + screening.KEPT_COLUMNS, int(counters[CAPACITY])
    offered, first_slot, last_slot = counters[OFFERED], capacity, -1
    i = max(n - capacity - skips, 0) if latest else int(counters[GAP])
    while i < n:
        if not skips or (skips < n and _last_usable(i, i, design, batch, chunk) == i):
            if counters[SAMPLED] < capacity:
                slot = int(counters[SAMPLED])
                counters[SAMPLED] += 1
            elif latest:
                slot = int(counters[DRAWS]) % capacity
                counters[DRAWS] += 1
            else:
                slot = int(_uniform(counters) * capacity)
            if counters[SAMPLED] == capacity and not latest:
                counters[CHANCE] *= math.exp(math.log(_uniform(counters)) / capacity)
            rows[slot, -1] = offered + i
            first_slot, last_slot = min(first_slot, slot), max(last_slot, slot)
        i += 1
        if counters[CHANCE] < 1:
            i += int(min(math.log(_uniform(counters)) / math.log1p(-counters[CHANCE]), _FARTHEST))
    counters[GAP], counters[OFFERED] = i - n, offered + n

    # Only now fetch the rows, since most of those drawn from a large batch were replaced.
    for slot in range(first_slot, last_slot + 1):
        i = int(rows[slot, -1] - offered)
        if 0 <= i < n:
            _copy_row(batch, i, rows[slot])
            before = _last_usable(i - 1, ZERO, design, batch, chunk) if skips else i - 1
            if before >= 0:
                _copy_row(batch, before, rows[slot, width:])
            else:
                for j in range(width):
                    rows[slot, width + j] = counters[LAST_ROW + j]
    if skips < n:
        last = _last_usable(n - 1, ZERO, design, batch, chunk) if skips else n - 1
        _copy_row(batch, last, counters[LAST_ROW:])


@inner
def link_by_time(rows: Floats, batch: Batch) -> None:
    """Offer sorted, usable rows as the ones that come before the sampled `rows` in time."""
    times, width = batch.at, rows.shape[1] // 2
    for slot in range(len(rows)):
        own, linked = rows[slot, width - 1], rows[slot, 2 * width - 1]
        if rows[slot, -1] < 0 or not times[0] < own:
            continue
        before, size = 0, len(times)
        while size > 1:
            before += size // 2 * (times[before + size // 2] < own)
            size -= size // 2
        if not times[before] <= linked <= own:
            _copy_row(batch, before, rows[slot, width:])
