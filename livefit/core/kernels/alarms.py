"""Score a row against the fit from before it, and decide what is learned.

With `restart_after`, an alarm is held out of the fit until its run ends. Learned at once, the first
row of a jump would widen the interval that the next must fall outside, and so would a spike. Such
a pending row is kept as a chunk has it, with 1 in REASONS for a spike, and then its error.
"""

import math
from typing import NamedTuple

from livefit.core.kernels import first_rows, spikes
from livefit.core.kernels.jit import inlined, inner
from livefit.core.kernels.spikes import ALARM_LIMIT, SPIKE_LIMIT, SpikeRules, exceeds, limit_of
from livefit.core.numerics import estimate as e
from livefit.core.numerics import scoring
from livefit.core.numerics.arrays import Floats, Ints
from livefit.core.numerics.scoring import LARGEST_ERROR, PENDING, RUN, USUAL_SCORE, WIDENING, Miss
from livefit.core.numerics.screening import REASONS, SPIKE, TIMES, USABLE, WEIGHTS, Design

# What to do before the chosen rows are learned: nothing, start afresh, or forget all earlier rows.
GO_ON, RESTART, REDO = range(3)

_CALM = 20  # While the usual score is below this, the noise has not grown.
# A row of a run stands apart if it is so many standard errors, and so many times the others' range,
# from them.
_APART, _RANGES = 8, 5
# Skewed or heavy-tailed noise raises runs of alarms by chance. So each run that ends within this
# margin of passing for a jump widens the limit for jumps by a step, and each row narrows it again.
_MARGIN, _WIDEST = 1.2, 20
WIDENING_STEP = 1.1


class AlarmRules(NamedTuple):
    spikes: SpikeRules
    restart_after: int  # 0 for no restarts.
    narrowing: float  # The factor by which each row narrows the limit for jumps.
    first_rows: int  # How many `first_rows` keeps. 0 unless outliers are skipped.
    scored_terms: int  # How many have a usual score of their own: all or none.


class Scorer(NamedTuple):
    """What one regression's rows are scored with."""

    rules: AlarmRules
    state: Floats  # Empty without alarms.
    skipped: Ints
    design: Design
    chunk: Floats  # The screened rows.
    spare: int  # The first of its free columns, where pending rows go to be learned.


class _Verdict(NamedTuple):
    """What scoring found of one row."""

    side: int  # 1 for an alarm above the fit, -1 for one below, or 0.
    before: int  # The RUN up to this row.
    is_spike: bool
    is_calm: bool
    stderr: float
    mse: float
    df: float


@inlined
def _pending(scorer: Scorer, row: int) -> int:
    """Where a pending row starts in the state. Its error stands just before the next."""
    return PENDING + row * (len(scorer.chunk) + 1)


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
    stop = _release(scorer, count, True)
    if stop > scorer.spare and _MARGIN * _least_error(scorer, count) > limit:
        scorer.state[WIDENING] = min((1 + scorer.state[WIDENING]) * WIDENING_STEP, _WIDEST) - 1
    return stop


@inner
def _drop_stray(scorer: Scorer, count: int, least: float) -> bool:
    """Drop a pending row whose error is far from all the others', which agree. False if none is."""
    state, skips_outliers = scorer.state, scorer.rules.first_rows
    for row in range(count if count > 2 else 0):
        low, high, own = math.inf, -math.inf, state[_pending(scorer, row + 1) - 1]
        for other in range(count):
            if other != row:
                error = state[_pending(scorer, other + 1) - 1]
                low, high = min(low, error), max(high, error)
        # Where outliers are common, several may come in a row, and only agreement makes a jump.
        if max(low - own, own - high) > max(least, _RANGES * (high - low) * (not skips_outliers)):
            for j in range(_pending(scorer, row), _pending(scorer, count - 1)):
                state[j] = state[j + len(scorer.chunk) + 1]
            return True
    return False


@inner
def _among_first_rows(
    scorer: Scorer, first: int, stop: int, is_spike: bool
) -> tuple[int, int, int]:
    """Keep these columns, and review the kept rows if that is due. Returns as `score_row` does."""
    rules, state, skipped, design, chunk, spare = scorer
    counter, width, flag = _pending(scorer, rules.restart_after), len(chunk), design.m + REASONS
    before, learned = int(state[counter]), stop - first - is_spike
    count = before + stop - first
    state[counter] = count if count < rules.first_rows else first_rows.OVER
    if count > rules.first_rows:
        return GO_ON, first, first + learned
    for row in range(before, count):
        for j in range(width):
            state[counter + first_rows.ROWS + row * width + j] = (
                is_spike if j == flag else chunk[j, first + row - before]
            )
    if not first_rows.is_due(before, count, rules.first_rows, design.m):
        return GO_ON, first, first + learned
    for row in range(count):
        for j in range(width):
            chunk[j, spare + row] = state[counter + first_rows.ROWS + row * width + j]
    state[LARGEST_ERROR] = first_rows.review(
        rules.spikes, design, chunk, spare, count, state[counter + first_rows.RESOLUTION]
    )
    stop, has_changed = spare, False
    for row in range(count):
        kept, found = counter + first_rows.ROWS + row * width + flag, chunk[flag, spare + row]
        has_changed |= state[kept] != found
        skipped[SPIKE] += int(found - state[kept])
        state[kept] = found
        for j in range(width):
            chunk[j, stop] = chunk[j, spare + row]
        stop += not found
    if not has_changed:
        return GO_ON, stop - learned, stop
    _forget_usual_scores(scorer)
    return REDO, spare, stop


@inlined
def _forget_usual_scores(scorer: Scorer) -> None:
    state = scorer.state
    state[USUAL_SCORE] = 0.0
    for j in range(len(state) - scorer.rules.scored_terms, len(state)):
        state[j] = min(abs(state[j]), 1.0)


@inlined
def end_first_rows(scorer: Scorer) -> None:
    """For when they are no longer all the rows that the history has."""
    if scorer.rules.first_rows:
        scorer.state[_pending(scorer, scorer.rules.restart_after)] = first_rows.OVER


@inlined
def _judge(scorer: Scorer, estimate: Floats, miss: Miss, i: int) -> tuple[bool, int, int, int]:
    """Returns whether row i is an alarm, and then as `score_row` does."""
    (rules, restart_after, _, skips_outliers, terms), state, skipped, design, chunk, _ = scorer
    (mse, df), limits = scoring.noise_of(estimate, state), rules.limits
    stderr = math.sqrt(mse * miss.variance)
    z, before = scoring.score(miss, stderr, df), int(state[RUN])
    side = (1 if z > 0 else -1) if exceeds(limits, ALARM_LIMIT, z, df) else 0
    run = before + side if before * side > 0 else side
    state[scoring.ALARMS] += abs(side)
    state[scoring.LAST_SCORE], state[RUN] = z, run
    if not (restart_after or skips_outliers):
        return side != 0, GO_ON, i, i + 1

    is_spike, usual, resolution = False, state[USUAL_SCORE], 0.0
    if skips_outliers:
        first_rows.note_reading(state, _pending(scorer, restart_after), chunk[design.m - 1, i])
        resolution = state[_pending(scorer, restart_after) + first_rows.RESOLUTION]
    if (
        side != 0
        and exceeds(limits, SPIKE_LIMIT, z, df)
        and not spikes.is_flicker(rules, miss, resolution)
    ):
        # An error that is still in the fit cannot be larger than all of them together.
        sse = estimate[e.SSE]
        largest = sse if sse < state[LARGEST_ERROR] else state[LARGEST_ERROR]
        # Just after a restart, a stray row would decide so small a fit.
        is_spike = df > estimate[e.DF_RESID] and usual < _CALM
        own = max(usual, spikes.usual_of_terms(state, terms, chunk, i))
        is_spike |= spikes.is_spike(rules, miss, stderr, own, largest)
    has_noise, leverage = stderr > miss.rounding, miss.variance * chunk[design.m + WEIGHTS, i] - 1
    spikes.note_score(rules, state, z, has_noise)
    for j in range(0 if math.isnan(z) else terms):
        if chunk[j, i]:
            at = len(state) - terms + j
            state[at] = spikes.note_score_of_term(rules, state[at], z, has_noise, leverage)
    # Garbage among the first rows cannot be told from noise, and must not set the bar for ever.
    if not is_spike and estimate[e.DF_RESID] >= scoring.SETTLED_DF:
        spikes.note_noise(state, miss)
    if restart_after:
        verdict = _Verdict(side, before, is_spike, usual < _CALM, stderr, mse, df)
        action, first, stop = _follow_run(scorer, verdict, miss, i)
        is_spike = False  # The run has left its spikes out.
    else:
        action, first, stop = GO_ON, i, i + 1
        skipped[SPIKE] += is_spike
    if action == RESTART:
        end_first_rows(scorer)
    if skips_outliers and state[_pending(scorer, restart_after)] != first_rows.OVER:
        action, first, stop = _among_first_rows(scorer, first, stop, is_spike)
        return side != 0, action, first, stop
    return side != 0, action, first, stop - is_spike


@inlined
def _follow_run(scorer: Scorer, verdict: _Verdict, miss: Miss, i: int) -> tuple[int, int, int]:
    """Hold row i out while a run of alarms lasts. Returns as `score_row` does."""
    (rules, restart_after, narrowing, _, _), state, skipped, design, chunk, spare = scorer
    (side, before, is_spike, is_calm, stderr, mse, df), run = verdict, int(state[RUN])
    state[WIDENING] = max((1 + state[WIDENING]) * narrowing - 1, 0.0)
    if not (side or before):
        return GO_ON, i, i + 1
    stop, limit = spare, stderr * limit_of(rules.limits[ALARM_LIMIT], df)
    if before and before * side <= 0:
        stop = _end_run(scorer, abs(before), limit * (1 + state[WIDENING]))
    if not side:
        for j in range(len(chunk)):
            chunk[j, stop] = chunk[j, i]
        return GO_ON, spare, stop + 1

    start, times = _pending(scorer, abs(run) - 1), design.m + TIMES
    for j in range(len(chunk)):
        state[start + j] = chunk[j, i]
    state[start + design.m + REASONS], state[start + len(chunk)] = is_spike, miss.error
    state[scoring.HEARD_AT] = max(state[scoring.HEARD_AT], chunk[times, i])
    if abs(run) < restart_after:
        return GO_ON, spare, stop
    apart = _APART * max(stderr, miss.rounding)
    if is_calm and _drop_stray(scorer, restart_after, apart):
        state[RUN] -= side
        skipped[SPIKE] += 1
        return GO_ON, spare, stop
    state[RUN], limit = 0, limit * (1 + state[WIDENING])
    if state[WIDENING] and _least_error(scorer, restart_after) < limit:
        return GO_ON, spare, _end_run(scorer, restart_after, limit)
    at = state[PENDING + times]
    state[scoring.RESTARTS] += 1
    state[scoring.RESTARTED_AT], state[scoring.OLD_MSE] = at if at > -math.inf else math.nan, mse
    state[LARGEST_ERROR] = 0
    _forget_usual_scores(scorer)
    return RESTART, spare, _release(scorer, restart_after, False)


@inlined
def score_row(
    scorer: Scorer, estimate: Floats, i: int, reason: int, trace: scoring.Trace, v: Floats
) -> tuple[int, int, int]:
    """Score row i of the chunk and record that, or count why it is skipped.

    Returns GO_ON, RESTART or REDO, and the columns of the chunk to learn then.
    """
    miss = Miss(math.nan, math.nan, math.nan, math.nan)
    alarm, action, first, stop = False, GO_ON, i, i + 1
    if reason != USABLE:
        scorer.skipped[reason] += 1
        stop = i
    else:
        miss = scoring.miss_of(estimate, scorer.design, scorer.chunk, i, v)
        if len(scorer.state):
            alarm, action, first, stop = _judge(scorer, estimate, miss, i)
    if len(trace.out):
        scoring.record_before(trace, trace.start + i, estimate, miss)
        if len(scorer.state):
            scoring.record(trace, scoring.ALARM, trace.start + i, 1.0 * alarm)
            scoring.record(
                trace, scoring.TRACE_RESTARTS, trace.start + i, scorer.state[scoring.RESTARTS]
            )
    return action, first, stop
