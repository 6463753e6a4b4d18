"""Score a row against the fit from before it, and decide what is learned.

With `restart_after`, an alarm is held out of the fit until its run ends. Learned at once, the first
row of a jump would widen the interval that the next must fall outside, and so would a spike. Such
a pending row is kept as a chunk has it, with 1 in REASONS for a spike, and then its error.
"""

import math
from typing import NamedTuple

from livefit.core.kernels.jit import inlined, inner
from livefit.core.numerics import estimate as e
from livefit.core.numerics import scoring
from livefit.core.numerics.arrays import Floats, Ints, Matrix
from livefit.core.numerics.scoring import LARGEST_ERROR, PENDING, RUN, SPIKE_SHARE, WIDENING, Miss
from livefit.core.numerics.screening import REASONS, SPIKE, TIMES, USABLE, Design

# If spikes make up more than this share of the last twenty rows or so, the noise has grown.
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
_ALARM_LIMIT, _SPIKE_LIMIT = range(2)


class AlarmRules(NamedTuple):
    # The scores beyond which a row is an alarm, and may be a spike. Each is the normal quantile,
    # then a Chebyshev series in 2 / df - 1 for the logarithm of Student's.
    limits: Matrix
    restart_after: int  # 0 for no restarts.
    narrowing: float  # The factor by which each row narrows the limit for jumps.


class Scorer(NamedTuple):
    """What one regression's rows are scored with."""

    rules: AlarmRules
    state: Floats  # Empty without alarms.
    skipped: Ints
    design: Design
    chunk: Floats  # The screened rows.
    spare: int  # The first of its free columns, where pending rows go to be learned.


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
def _pending(scorer: Scorer, row: int) -> int:
    """Where a pending row starts in the state. Its error stands just before the next."""
    return PENDING + row * (len(scorer.chunk) + 1)


@inner
def _is_spike(state: Floats, miss: Miss, stderr: float, sse: float) -> bool:
    """Whether an error that no normal noise would make is also too large for any other noise."""
    if stderr > miss.rounding:
        # An error that is still in the fit cannot be larger than all of them together.
        largest = sse if sse < state[LARGEST_ERROR] else state[LARGEST_ERROR]
        usual = math.sqrt(largest * miss.variance)
        return bool(abs(miss.error) > max(_GROSS * stderr, _UNHEARD_OF * usual))
    # With no noise to go by, the readings themselves are the scale. Zeros give none.
    size = miss.rounding / scoring.ROUNDING
    return bool(size > 0 and (state[SPIKE_SHARE] == 0 or abs(miss.error) > _GROSS * size))


@inner
def _release(scorer: Scorer, count: int, skip_spikes: bool) -> int:
    """Copy so many pending rows to the chunk's free columns, and return where they stop."""
    _, state, skipped, design, chunk, stop = scorer
    for row in range(count):
        if skip_spikes and state[_pending(scorer, row) + design.m + REASONS]:
            skipped[SPIKE] += 1
            continue
        for j in range(len(chunk)):
            chunk[j, stop] = state[_pending(scorer, row) + j]
        stop += 1
    return stop


@inner
def _least_error(scorer: Scorer, count: int) -> float:
    least = math.inf
    for row in range(count):
        least = min(least, abs(scorer.state[_pending(scorer, row + 1) - 1]))
    return least


@inner
def _end_run(scorer: Scorer, count: int, limit: float) -> int:
    """The pending rows were no jump, whose least error is `limit`. Returns as `_release` does."""
    stop = _release(scorer, count, scorer.state[SPIKE_SHARE] <= _MOST_SPIKES)
    if stop > scorer.spare and _MARGIN * _least_error(scorer, count) > limit:
        scorer.state[WIDENING] = min((1 + scorer.state[WIDENING]) * WIDENING_STEP, _GROSS) - 1
    return stop


@inner
def _drop_stray(scorer: Scorer, count: int, least: float) -> bool:
    """Drop a pending row whose error is far from all the others', which agree. False if none is."""
    state = scorer.state
    for row in range(count if count > 2 else 0):
        low, high, own = math.inf, -math.inf, state[_pending(scorer, row + 1) - 1]
        for other in range(count):
            if other != row:
                error = state[_pending(scorer, other + 1) - 1]
                low, high = min(low, error), max(high, error)
        if max(low - own, own - high) > max(least, _RANGES * (high - low)):
            for j in range(_pending(scorer, row), _pending(scorer, count - 1)):
                state[j] = state[j + len(scorer.chunk) + 1]
            return True
    return False


@inlined
def _judge(scorer: Scorer, estimate: Floats, miss: Miss, i: int) -> tuple[bool, bool, int, int]:
    """Returns whether row i is an alarm and whether to restart, and the columns to learn then."""
    (limits, restart_after, narrowing), state, skipped, design, chunk, spare = scorer
    mse, df = scoring.noise_of(estimate, state)
    stderr = math.sqrt(mse * miss.variance)
    z, before = scoring.score(miss, stderr, df), int(state[RUN])
    side = (1 if z > 0 else -1) if _exceeds(limits, _ALARM_LIMIT, z, df) else 0
    run = before + side if before * side > 0 else side
    state[scoring.ALARMS] += abs(side)
    state[scoring.LAST_SCORE], state[RUN] = z, run
    if not restart_after:
        return side != 0, False, i, i + 1

    just_restarted = df > estimate[e.DF_RESID]  # A stray row would decide so small a fit.
    is_spike = (
        side != 0
        and _exceeds(limits, _SPIKE_LIMIT, z, df)
        and (just_restarted or _is_spike(state, miss, stderr, estimate[e.SSE]))
    )
    share = state[SPIKE_SHARE] + _RECENT * (is_spike - state[SPIKE_SHARE])
    state[SPIKE_SHARE] = share if share > 1e-9 else 0.0  # Numbers near zero are slow.
    state[WIDENING] = max((1 + state[WIDENING]) * narrowing - 1, 0.0)
    # Garbage among the first rows cannot be told from noise, and must not set the bar for ever.
    is_noise = not is_spike and estimate[e.DF_RESID] >= scoring.SETTLED_DF
    if is_noise and miss.error * miss.error > state[LARGEST_ERROR] * miss.variance:
        state[LARGEST_ERROR] = miss.error * miss.error / miss.variance
    if not (side or before):
        return False, False, i, i + 1
    stop, limit = spare, stderr * _limit(limits[_ALARM_LIMIT], df)
    if before and before * side <= 0:
        stop = _end_run(scorer, abs(before), limit * (1 + state[WIDENING]))
    if not side:
        for j in range(len(chunk)):
            chunk[j, stop] = chunk[j, i]
        return False, False, spare, stop + 1

    start, times = _pending(scorer, abs(run) - 1), design.m + TIMES
    for j in range(len(chunk)):
        state[start + j] = chunk[j, i]
    state[start + design.m + REASONS], state[start + len(chunk)] = is_spike, miss.error
    state[scoring.HEARD_AT] = max(state[scoring.HEARD_AT], chunk[times, i])
    if abs(run) < restart_after:
        return True, False, spare, stop
    apart = _APART * max(stderr, miss.rounding)
    if share <= _MOST_SPIKES and _drop_stray(scorer, restart_after, apart):
        state[RUN] -= side
        skipped[SPIKE] += 1
        return True, False, spare, stop
    state[RUN], limit = 0, limit * (1 + state[WIDENING])
    if state[WIDENING] and _least_error(scorer, restart_after) < limit:
        return True, False, spare, _end_run(scorer, restart_after, limit)
    at = state[PENDING + times]
    state[scoring.RESTARTS] += 1
    state[scoring.RESTARTED_AT], state[scoring.OLD_MSE] = at if at > -math.inf else math.nan, mse
    state[SPIKE_SHARE] = state[LARGEST_ERROR] = 0
    return True, True, spare, _release(scorer, restart_after, False)


@inlined
def score_row(
    scorer: Scorer, estimate: Floats, i: int, reason: int, trace: scoring.Trace, v: Floats
) -> tuple[bool, int, int]:
    """Score row i of the chunk and record that, or count why it is skipped.

    Returns whether to restart, and the columns of the chunk to learn then.
    """
    miss = Miss(math.nan, math.nan, math.nan, math.nan)
    alarm, restart, first, stop = False, False, i, i + 1
    if reason != USABLE:
        scorer.skipped[reason] += 1
        stop = i
    else:
        miss = scoring.miss_of(estimate, scorer.design, scorer.chunk, i, v)
        if len(scorer.state):
            alarm, restart, first, stop = _judge(scorer, estimate, miss, i)
    if len(trace.out):
        scoring.record_before(trace, trace.start + i, estimate, miss)
        if len(scorer.state):
            scoring.record(trace, scoring.ALARM, trace.start + i, 1.0 * alarm)
            scoring.record(
                trace, scoring.TRACE_RESTARTS, trace.start + i, scorer.state[scoring.RESTARTS]
            )
    return restart, first, stop
