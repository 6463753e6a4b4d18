"""Keep a bounded sample of the usable rows, each with the usable row before it.

The uniform sample jumps from one candidate to the next, so most rows cost nothing (K.-H. Li 1994,
Algorithm L). A candidate that is no usable row is passed over. The draws come from a counter, so
the sample depends on the rows alone, and not on how they were cut into calls.
"""

import math
from typing import Any

import numpy as np

from livefit.core.kernels import jit
from livefit.core.kernels.jit import entry, inner
from livefit.core.kernels.screen import RawRows, new_block, screen
from livefit.core.layout import (
    CAPACITY,
    CHANCE,
    DRAWS,
    GAP,
    HELD_AT,
    HELD_COLUMNS,
    HELD_WEIGHT,
    HELD_Y,
    LAST_ROW,
    OFFERED,
    REASONS,
    SAMPLED,
    USABLE,
    Floats,
)

_FARTHEST = 2.0**52
# numba compiles a function anew for each literal that is passed to it, but not for these.
_ZERO: Any = np.int64(0)
_ONE: Any = np.int64(1)


@inner
def _uniform(ledger: Floats) -> float:
    """Strictly between 0 and 1, by SplitMix64 (Steele, Lea and Flood 2014)."""
    ledger[DRAWS] += 1
    bits = np.uint64(ledger[DRAWS]) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return (float((bits ^ (bits >> np.uint64(31))) >> np.uint64(12)) + 0.5) / 2.0**52


@inner
def _usable_from(
    i: int, stop: int, rules: Floats, horizon: float, m: int, rows: RawRows, block: Floats
) -> int:
    """The last usable row from i back to `stop`, or else stop - 1."""
    while i >= stop:
        screen(rules, horizon, m, rows, i, _ONE, block)
        if block[m + REASONS, 0] == USABLE:
            break
        i -= 1
    return i


@inner
def _copy_row(rows: RawRows, i: int, out: Floats) -> None:
    x, y, weight, at = rows
    p = x.shape[1]
    for j in range(p):
        out[j] = x[i, j]
    out[p + HELD_Y] = y[i]
    out[p + HELD_WEIGHT] = weight[i] if len(weight) else 1.0
    out[p + HELD_AT] = at[i] if len(at) else -math.inf


@inner
def pick_rows(
    ledger: Floats,
    sample: Floats,
    latest: bool,
    rules: Floats,
    horizon: float,
    m: int,
    rows: RawRows,
    skips: int,
    block: Floats,
) -> None:
    """`skips` of the rows are not usable. With `latest`, the sample is a ring of the last rows."""
    n, width, capacity = len(rows[1]), rows[0].shape[1] + HELD_COLUMNS, int(ledger[CAPACITY])
    offered, first_slot, last_slot = ledger[OFFERED], capacity, -1
    i = int(ledger[GAP])
    if latest:
        i = max(n - capacity - skips, 0)
    while i < n:
        if not skips or (skips < n and _usable_from(i, i, rules, horizon, m, rows, block) == i):
            if ledger[SAMPLED] < capacity:
                slot = int(ledger[SAMPLED])
                ledger[SAMPLED] += 1
            elif latest:
                slot = int(ledger[DRAWS]) % capacity
                ledger[DRAWS] += 1
            else:
                slot = int(_uniform(ledger) * capacity)
            if ledger[SAMPLED] == capacity and not latest:
                ledger[CHANCE] *= math.exp(math.log(_uniform(ledger)) / capacity)
            sample[slot, -1] = offered + i
            first_slot, last_slot = min(first_slot, slot), max(last_slot, slot)
        i += 1
        if ledger[CHANCE] < 1:
            i += int(min(math.log(_uniform(ledger)) / math.log1p(-ledger[CHANCE]), _FARTHEST))
    ledger[GAP], ledger[OFFERED] = i - n, offered + n

    # Only now fetch the rows, since most of those drawn from a large batch were replaced.
    for slot in range(first_slot, last_slot + 1):
        i = int(sample[slot, -1] - offered)
        if 0 <= i < n:
            _copy_row(rows, i, sample[slot])
            before = _usable_from(i - 1, _ZERO, rules, horizon, m, rows, block) if skips else i - 1
            if before >= 0:
                _copy_row(rows, before, sample[slot, width:])
            else:
                for j in range(width):
                    sample[slot, width + j] = ledger[LAST_ROW + j]
    if skips < n:
        last = _usable_from(n - 1, _ZERO, rules, horizon, m, rows, block) if skips else n - 1
        _copy_row(rows, last, ledger[LAST_ROW:])


@entry(
    jit.VECTOR, jit.MATRIX, jit.FLAG, jit.MATRIX, jit.NUMBER, jit.INTEGER, *jit.ROWS, jit.INTEGER
)
def pick(
    ledger: Floats,
    sample: Floats,
    latest: bool,
    rules: Floats,
    horizon: float,
    m: int,
    x: Floats,
    y: Floats,
    weight: Floats,
    at: Floats,
    skips: int,
) -> None:
    block = new_block(x.shape[1], m, 1)
    pick_rows(ledger, sample, latest, rules, horizon, m, (x, y, weight, at), skips, block)
