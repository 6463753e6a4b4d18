"""Find the spikes among a regression's first rows, which came before there was a fit to judge by.

Those rows are kept, and reviewed a few times as they grow. A review takes out the worst row again
and again, and lets the last one that is a spike to the rest decide, so that spikes cannot hide each
other (B. Rosner 1983, Percentage points for a generalized ESD many-outlier procedure).

The kept rows stand behind a few numbers, as a chunk has them, with 1 in REASONS for a spike.
"""

import math

import numpy as np

from livefit.core.kernels.jit import allocating, inlined, inner
from livefit.core.kernels.spikes import SPIKE_LIMIT, SpikeRules, exceeds, is_flicker, is_spike
from livefit.core.kernels.summary import Summary, add_row, clear, solve, starts_of
from livefit.core.numerics import estimate as e
from livefit.core.numerics import scoring
from livefit.core.numerics.arrays import Floats
from livefit.core.numerics.screening import REASONS, WEIGHTS, Design

# How many rows are kept, the last y, and the least step between two that differed.
COUNT, LAST_Y, RESOLUTION, ROWS = range(4)
OVER = -1  # In place of the count, once no review is to come.
_LEAST_DF, _LEAST_SHARE = 4, 0.6  # What a review leaves at least.


@inner
def is_due(before: int, count: int, most: int, m: int) -> bool:
    """Whether a review is due, now that the kept rows have grown to `count`."""
    due = m + _LEAST_DF + 1
    while due <= before:
        due += due // 3
    return count >= min(due, most)


@inlined
def note_reading(state: Floats, head: int, y: float) -> None:
    step, least = abs(y - state[head + LAST_Y]), state[head + RESOLUTION]
    state[head + LAST_Y] = y
    if 0 < step < least or not least:
        state[head + RESOLUTION] = step


@allocating
def review(
    rules: SpikeRules, design: Design, rows: Floats, start: int, n: int, resolution: float
) -> float:
    """Set REASONS in n columns of the chunk `rows`. Returns about the largest good row's error²."""
    p, m = design.p, design.m
    summary, room = Summary(np.empty(starts_of(p, m)[2]), p, m), np.empty(m)
    estimate, is_out = np.empty(e.offsets(p, m - 1)[-1]), np.zeros(start + n)
    worst, largest = -1, 0.0
    for i in range(start, start + n):
        rows[m + REASONS, i] = 0.0
    for taken in range(int(n * (1 - _LEAST_SHARE)) + 1):
        clear(summary)
        for i in range(start, start + n):
            if not is_out[i]:
                add_row(summary, rows, i, room)
        solve(summary, design, room, estimate)
        if not estimate[e.DF_RESID] >= _LEAST_DF:
            break
        if not taken or _is_spike_to(estimate, rules, design, rows, worst, room, resolution):
            largest = estimate[e.SSE]
            for i in range(start, start + n):
                if is_out[i]:
                    rows[m + REASONS, i] = _is_spike_to(
                        estimate, rules, design, rows, i, room, resolution
                    )
        worst, most = -1, 0.0
        for i in range(start, start + n):
            miss = scoring.miss_of(estimate, design, rows, i, room)
            # That is what SSE would lose without the row.
            loss = miss.error**2 / max(2 / rows[m + WEIGHTS, i] - miss.variance, 1e-12)
            if not is_out[i] and loss > most and abs(miss.error) > miss.rounding:
                worst, most = i, loss
        if worst < 0:
            break
        is_out[worst] = 1.0
    return largest


@inner
def _is_spike_to(
    estimate: Floats,
    rules: SpikeRules,
    design: Design,
    rows: Floats,
    i: int,
    room: Floats,
    resolution: float,
) -> bool:
    miss, df = scoring.miss_of(estimate, design, rows, i, room), estimate[e.DF_RESID]
    stderr = math.sqrt(estimate[e.MSE] * miss.variance)
    usual = 0.0 if stderr > miss.rounding else 1e-9  # No deviation is the first here.
    if is_flicker(rules, miss, resolution):
        return False
    return exceeds(rules.limits, SPIKE_LIMIT, scoring.score(miss, stderr, df), df) and is_spike(
        rules, miss, stderr, usual, 0.0
    )
