"""Score a row against the fit from before it, and decide what is learned.

With `restart_after`, an alarm is held out of the fit until its run ends. Learned at once, the first
row of a jump would widen the interval that the next must fall outside, and so would a spike.
`layout` describes `watch`, and `states.alarms` the `limits`.
"""

import math

from livefit.core import estimate as e
from livefit.core import scoring
from livefit.core.kernels.jit import inlined, inner
from livefit.core.kernels.solve import offsets
from livefit.core.layout import (
    ALARMS,
    HEARD_AT,
    LARGEST_ERROR,
    LAST_SCORE,
    OLD_MSE,
    REASONS,
    RESTARTED_AT,
    RESTARTS,
    RUN,
    SPIKE,
    SPIKE_SHARE,
    TIMES,
    WAITING,
    WEIGHTS,
    WIDENING,
    Floats,
    Ints,
)
from livefit.core.scoring import ROUNDING

# Spikes that make up more of the last twenty rows or so are the new noise.
_RECENT, _MOST_SPIKES = 0.05, 0.2
# A row of a run stands apart if it is so many standard errors, and so many times the others' range,
# from them.
_APART, _RANGES = 8, 5
# A spike is so many standard errors off, and so many times the largest error that was noise.
_GROSS, _UNHEARD_OF = 20, 2
# Skewed or heavy-tailed noise raises runs of alarms by chance. So each run that ends within this
# margin of passing for a jump widens the limit for jumps by a step, and each row narrows it again.
_MARGIN = 1.2
WIDENING_STEP = 1.1
_ALARM_LIMIT, _SPIKE_LIMIT, _NARROWING = range(3)

# A row's error, its variance in units of mse, and the error that rounding alone can make.
Miss = tuple[float, float, float]

_can_judge = inlined(scoring.can_judge)
_noise = inlined(scoring.noise)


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
) -> tuple[float, Miss]:
    """Row i's predicted value, and how it misses that."""
    mean_x, rise, size = offsets(p, m - 1)[1], 0.0, abs(estimate[e.LEVEL])
    v[0] = 1.0
    for j in range(m - 1):
        v[j + 1] = block[j, i] - (estimate[mean_x + j] if intercept else 0.0)
        rise += estimate[e.SLOPES + j] * v[j + 1]
        size += abs(estimate[e.SLOPES + j]) * (abs(block[j, i]) + abs(v[j + 1]))
    variance = spread(estimate, p, m, v) + 1 / block[m + WEIGHTS, i]
    error = (block[m - 1, i] - estimate[e.LEVEL]) - rise
    return estimate[e.LEVEL] + rise, (error, variance, ROUNDING * size)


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


@inlined
def _held(block: Floats, row: int) -> int:
    """Where a held row starts in the watch. Its error stands just before the next."""
    return WAITING + row * (len(block) + 1)


@inner
def _release(
    watch: Floats, held: int, sift: bool, skipped: Ints, block: Floats, m: int, to: int
) -> int:
    """Copy the held rows to the block from column `to` on, and return where they stop."""
    for row in range(held):
        if sift and watch[_held(block, row) + m + REASONS]:
            skipped[SPIKE] += 1
            continue
        for j in range(len(block)):
            block[j, to] = watch[_held(block, row) + j]
        to += 1
    return to


@inner
def _drop_stray(watch: Floats, held: int, block: Floats, least: float) -> bool:
    """Drop a held row whose error is far from all the others', which agree. False if none is."""
    for row in range(held if held > 2 else 0):
        low, high, own = math.inf, -math.inf, watch[_held(block, row + 1) - 1]
        for other in range(held):
            if other != row:
                error = watch[_held(block, other + 1) - 1]
                low, high = min(low, error), max(high, error)
        if max(low - own, own - high) > max(least, _RANGES * (high - low)):
            for j in range(_held(block, row), _held(block, held - 1)):
                watch[j] = watch[j + len(block) + 1]
            return True
    return False


@inner
def _is_spike(watch: Floats, miss: Miss, stderr: float, sse: float) -> bool:
    """Whether an error that no normal noise would make is also too large for any other noise."""
    error, variance, rounding = miss
    if stderr > rounding:
        # An error that is still in the fit cannot be larger than all of them together.
        largest = sse if sse < watch[LARGEST_ERROR] else watch[LARGEST_ERROR]
        return abs(error) > max(_GROSS * stderr, _UNHEARD_OF * math.sqrt(largest * variance))
    # With no noise to go by, the readings themselves are the scale. Zeros give none.
    size = rounding / ROUNDING
    return size > 0 and (watch[SPIKE_SHARE] == 0 or abs(error) > _GROSS * size)


@inner
def _least_error(watch: Floats, held: int, block: Floats) -> float:
    least = math.inf
    for row in range(held):
        least = min(least, abs(watch[_held(block, row + 1) - 1]))
    return least


@inner
def _end_run(
    watch: Floats, held: int, limit: float, skipped: Ints, block: Floats, m: int, to: int
) -> int:
    """The held rows were no jump. `limit` is the error of an alarm. Returns as `_release`."""
    stop = _release(watch, held, watch[SPIKE_SHARE] <= _MOST_SPIKES, skipped, block, m, to)
    if stop > to and _MARGIN * _least_error(watch, held, block) > limit * (1 + watch[WIDENING]):
        watch[WIDENING] = min((1 + watch[WIDENING]) * WIDENING_STEP, _GROSS) - 1
    return stop


@inlined
def judge(
    alarms: tuple[Floats, Floats, int],
    estimate: Floats,
    miss: Miss,
    skipped: Ints,
    m: int,
    row: tuple[Floats, int, int],
) -> tuple[bool, bool, int, int]:
    """Returns whether the row is an alarm and whether to restart, and the columns to learn then."""
    (watch, limits, restart_after), (error, variance, rounding) = alarms, miss
    block, i, spare = row
    mse, df = _noise(estimate[e.MSE], max(estimate[e.DF_RESID], 0.0), watch[OLD_MSE])
    stderr, z = math.sqrt(mse * variance), math.nan
    if _can_judge(stderr, rounding, df):
        z = error / stderr if abs(error) > rounding else 0.0
    side = (1 if z > 0 else -1) if _exceeds(limits, _ALARM_LIMIT, z, df) else 0
    before = int(watch[RUN])
    run = before + side if before * side > 0 else side
    watch[ALARMS] += abs(side)
    watch[LAST_SCORE], watch[RUN] = z, run
    if not restart_after:
        return side != 0, False, i, i + 1

    just_restarted = df > estimate[e.DF_RESID]  # A stray row would decide so small a fit.
    is_spike = (
        side != 0
        and _exceeds(limits, _SPIKE_LIMIT, z, df)
        and (just_restarted or _is_spike(watch, miss, stderr, estimate[e.SSE]))
    )
    share = watch[SPIKE_SHARE] + _RECENT * (is_spike - watch[SPIKE_SHARE])
    watch[SPIKE_SHARE] = share if share > 1e-9 else 0.0  # Numbers near zero are slow.
    watch[WIDENING] = max((1 + watch[WIDENING]) * limits[_NARROWING, 0] - 1, 0.0)
    if not is_spike and error * error > watch[LARGEST_ERROR] * variance:
        watch[LARGEST_ERROR] = error * error / variance
    if not (side or before):
        return False, False, i, i + 1
    stop, sift = spare, share <= _MOST_SPIKES
    limit = stderr * _limit(limits[_ALARM_LIMIT], df)
    if before and before * side <= 0:
        stop = _end_run(watch, abs(before), limit, skipped, block, m, spare)
    if not side:
        for j in range(len(block)):
            block[j, stop] = block[j, i]
        return False, False, spare, stop + 1

    start = _held(block, abs(run) - 1)
    for j in range(len(block)):
        watch[start + j] = block[j, i]
    watch[start + m + REASONS], watch[start + len(block)] = is_spike, error
    watch[HEARD_AT] = max(watch[HEARD_AT], block[m + TIMES, i])
    if abs(run) < restart_after:
        return True, False, spare, stop
    if sift and _drop_stray(watch, restart_after, block, _APART * max(stderr, rounding)):
        watch[RUN] -= side
        skipped[SPIKE] += 1
        return True, False, spare, stop
    if watch[WIDENING] and _least_error(watch, restart_after, block) < limit * (
        1 + watch[WIDENING]
    ):
        watch[RUN] = 0
        return True, False, spare, _end_run(watch, restart_after, limit, skipped, block, m, spare)
    at = watch[WAITING + m + TIMES]
    watch[RESTARTS] += 1
    watch[RESTARTED_AT], watch[OLD_MSE] = at if at > -math.inf else math.nan, mse
    watch[RUN] = watch[SPIKE_SHARE] = watch[LARGEST_ERROR] = 0
    return True, True, spare, _release(watch, restart_after, False, skipped, block, m, spare)
