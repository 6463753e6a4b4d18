"""Score a row against the fit from before it, and decide what is learned.

With `restart_after`, an alarm is held out of the fit until its run ends. Learned at once, the first
row of a jump would widen the interval that the next must fall outside, and so would a spike.
`layout` describes `watch`, and `states.alarms` the `limits`.
"""

import math

from livefit.core import estimate as e
from livefit.core.kernels.jit import inlined, inner
from livefit.core.kernels.solve import offsets
from livefit.core.layout import (
    ALARMS,
    LAST_SCORE,
    REASONS,
    RESTARTED_AT,
    RESTARTS,
    RUN,
    SPIKE_SHARE,
    TIMES,
    WAITING,
    WEIGHTS,
    Floats,
    Ints,
)

# An error below this share of the values that made it is their rounding.
_ROUNDING = 2e-15
# Rounded readings often lie on a line by chance, but seldom with so many to spare.
_FEWEST_FOR_EXACT = 8
# Spikes that make up more of the last twenty rows or so are the new noise.
_RECENT, _MOST_SPIKES = 0.05, 0.2
_ALARM_LIMIT, _SPIKE_LIMIT = range(2)


@inlined
def spread(estimate: Floats, p: int, m: int, v: Floats) -> float:
    """|root v|^2: the variance of v . [level, slopes], in units of mse."""
    root, total = offsets(p, m - 1)[5], 0.0
    for i in range(m):
        along = 0.0
        for j in range(m):
            along += estimate[root + i * m + j] * v[j]
        total += along * along
    return total


@inlined
def foresee(
    estimate: Floats, p: int, m: int, intercept: bool, block: Floats, i: int, v: Floats
) -> tuple[float, float, float, float]:
    """Row i's predicted value, the standard error of that, its error and what rounding can make."""
    mean_x, rise, size = offsets(p, m - 1)[1], 0.0, abs(estimate[e.LEVEL])
    v[0] = 1.0
    for j in range(m - 1):
        v[j + 1] = block[j, i] - (estimate[mean_x + j] if intercept else 0.0)
        rise += estimate[e.SLOPES + j] * v[j + 1]
        size += abs(estimate[e.SLOPES + j]) * (abs(block[j, i]) + abs(v[j + 1]))
    stderr = math.sqrt(estimate[e.MSE] * (spread(estimate, p, m, v) + 1 / block[m + WEIGHTS, i]))
    error = (block[m - 1, i] - estimate[e.LEVEL]) - rise
    return estimate[e.LEVEL] + rise, stderr, error, _ROUNDING * size


@inlined
def score(stderr: float, error: float, rounding: float, df: float) -> float:
    """The error in standard errors, or NaN if the fit cannot judge it."""
    if not (df >= 1 and stderr >= 0) or (stderr <= rounding and df < _FEWEST_FOR_EXACT):
        return math.nan
    return error / stderr if abs(error) > rounding else 0.0


@inner
def _limit(series: Floats, df: float) -> float:
    """Clenshaw's sum of a Chebyshev series."""
    u, later, latest = 2 / df - 1, 0.0, 0.0
    for i in range(len(series) - 1, 1, -1):
        later, latest = series[i] + 2 * u * later - latest, later
    return math.exp(series[1] + u * later - latest)


@inlined
def _exceeds(limits: Floats, which: int, z: float, df: float) -> bool:
    return bool(abs(z) > limits[which, 0] and abs(z) > _limit(limits[which], df))


@inner
def _release(
    watch: Floats, held: int, skipped_as_spikes: Ints, block: Floats, m: int, to: int
) -> int:
    """Copy the held rows to the block from column `to` on, and return where they stop.

    Spikes are left out and counted, unless there is nowhere to count them.
    """
    for row in range(held):
        start = WAITING + row * len(block)
        if len(skipped_as_spikes) and watch[start + m + REASONS]:
            skipped_as_spikes[0] += 1
            continue
        for j in range(len(block)):
            block[j, to] = watch[start + j]
        to += 1
    return to


@inlined
def judge(
    watch: Floats,
    limits: Floats,
    restart_after: int,
    z: float,
    df: float,
    spikes: Ints,
    block: Floats,
    m: int,
    i: int,
    spare: int,
) -> tuple[bool, bool, int, int]:
    """Returns whether row i is an alarm and whether to restart, and the columns to learn then.

    The block needs `restart_after` free columns from `spare` on.
    """
    side = (1 if z > 0 else -1) if _exceeds(limits, _ALARM_LIMIT, z, df) else 0
    before = int(watch[RUN])
    run = before + side if before * side > 0 else side
    watch[ALARMS] += abs(side)
    watch[LAST_SCORE], watch[RUN] = z, run
    if not restart_after:
        return side != 0, False, i, i + 1

    is_spike = side != 0 and _exceeds(limits, _SPIKE_LIMIT, z, df)
    share = watch[SPIKE_SHARE] = watch[SPIKE_SHARE] + _RECENT * (is_spike - watch[SPIKE_SHARE])
    if share < 1e-9:  # It would fade into the slow numbers near zero.
        watch[SPIKE_SHARE] = 0.0
    if not (side or before):
        return False, False, i, i + 1
    stop = spare
    if before * side <= 0:
        stop = _release(watch, abs(before), spikes[: share <= _MOST_SPIKES], block, m, spare)
    if not side:
        for j in range(len(block)):
            block[j, stop] = block[j, i]
        return False, False, spare, stop + 1
    start = WAITING + (abs(run) - 1) * len(block)
    for j in range(len(block)):
        watch[start + j] = block[j, i]
    watch[start + m + REASONS] = is_spike
    if abs(run) < restart_after:
        return True, False, spare, stop
    at = watch[WAITING + m + TIMES]
    watch[RESTARTS] += 1
    watch[RESTARTED_AT], watch[RUN], watch[SPIKE_SHARE] = at if at > -math.inf else math.nan, 0, 0
    return True, True, spare, _release(watch, restart_after, spikes[:0], block, m, spare)
