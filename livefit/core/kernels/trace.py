"""Learn rows into records one by one, to raise alarms and to record figures for each."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from livefit.core.kernels.alarms import GO_ON, REDO, AlarmRules, Scorer, score_row
from livefit.core.kernels.bulk import CHUNK_ROWS, new_chunk, screen
from livefit.core.kernels.entries import entry
from livefit.core.kernels.fading import add_to_record, clear_record, new_scratch, solve_record
from livefit.core.kernels.jit import inlined, on_stack, unrolled
from livefit.core.kernels.members import Members, Routing, slot_of
from livefit.core.kernels.outline import RISING, add_to_outline, clear_outline
from livefit.core.kernels.parts import LEARNED, REDONE, RESTARTED, UNUSABLE
from livefit.core.kernels.recent import note_reading
from livefit.core.kernels.summary import Summary, starts_of
from livefit.core.kernels.window import keep_row
from livefit.core.numerics import estimate as e
from livefit.core.numerics.arrays import Counts, Floats, Matrix
from livefit.core.numerics.scoring import Trace, record_after, wants_figures_after
from livefit.core.numerics.screening import REASONS, USABLE, Batch, Design

_LINE_ESTIMATE, _LINE_SCRATCH = e.offsets(1, 1)[-1], starts_of(1, 2)[2] + 6


class Learned(NamedTuple):
    """What the parts are to learn. Only the kernel knows which rows were skipped as spikes."""

    outcome: Counts
    rows: Matrix  # Unless empty, it gets the raw rows that were learned.


class _Room(NamedTuple):
    chunk: Floats
    n: int
    row: Floats
    scratch: Floats
    estimate: Floats


@inlined
def _trace_chunk(
    target: tuple[Members, Routing, Design, AlarmRules],
    variant: tuple[bool, bool],
    room: _Room,
    trace: Trace,
    learned: Learned,
) -> int:
    """Apart from its caller, which would count references to the arrays at every row."""
    (members, routing, design, rules), (fades, after), skips = target, variant, 0
    (chunk, n, row, scratch, estimate), count = room, learned.outcome[LEARNED]
    _, outlines, half_life = members.recent
    for i in range(n + after):
        slot = slot_of(routing, i)
        record = Summary(members.records[slot], design.p, design.m)
        solve_record(record, design, fades, scratch, estimate)
        if after and i:
            record_after(trace, trace.start + i - 1, estimate, design, row)
        if i == n:
            break
        reason = int(chunk[design.m + REASONS, i])
        skips += reason != USABLE
        if reason == USABLE:
            note_reading(members.recent, slot, chunk, design.m, i)
        scorer = Scorer(rules, members.alarms[slot], members.skipped[slot], design, chunk, n)
        action, first, stop = score_row(scorer, estimate, i, reason, trace, row)
        if action == REDO:
            count, learned.outcome[REDONE] = 0, 1
        if action != GO_ON:
            clear_record(record)
            learned.outcome[RESTARTED] = count + 1
            if outlines.shape[1]:
                clear_outline(outlines[slot], RISING)
        for j in range(first, stop):
            add_to_record(record, fades, half_life, chunk, j, row)
            add_to_outline(outlines[slot], half_life, chunk, j)
            if len(learned.rows):
                keep_row(chunk, design, j, learned.rows, count)
                count += 1
    learned.outcome[LEARNED] = count
    return skips


def record_tracer(line: bool, fades: bool, after: bool) -> Callable[..., int]:
    """`after` says that the trace wants figures from after each row.

    Only a line is quick enough to gain from a kernel for each case.
    """
    return _record_tracer(line, line and fades, line and after)


@functools.cache
def _record_tracer(line: bool, fades: bool, after: bool) -> Callable[..., int]:
    @entry
    @unrolled(line)
    def trace_records(
        members: Members,
        routing: Routing,
        given: Design,
        rules: AlarmRules,
        batch: Batch,
        trace: Trace,
        learned: Learned,
    ) -> int:
        """Returns how many rows were not usable. A trace needs them all to go to one member."""
        design = Design(given.rules, 1, 2, given.intercept, given.is_plain_line) if line else given
        as_asked = members.recent.half_life.length > 0, wants_figures_after(trace)
        p, m, outcome, skips = design.p, design.m, learned.outcome, 0
        # On the stack, the compiler drops the parts of an estimate that nothing reads.
        row = on_stack(2) if line else np.empty(m)
        scratch = on_stack(_LINE_SCRATCH) if line else new_scratch(p, m)
        estimate = on_stack(_LINE_ESTIMATE) if line else np.empty(e.offsets(p, m - 1)[-1])
        chunk = new_chunk(given, len(batch.y), max(rules.restart_after, rules.first_rows))
        outcome[LEARNED] = outcome[UNUSABLE] = outcome[RESTARTED] = outcome[REDONE] = 0
        for start in range(0, len(batch.y), CHUNK_ROWS):
            n = min(len(batch.y) - start, CHUNK_ROWS)
            screen(given, batch, start, n, chunk)
            skips += _trace_chunk(
                (members, Routing(routing.slots, routing.codes[start:]), design, rules),
                (fades, after) if line else as_asked,
                _Room(chunk, n, row, scratch, estimate),
                Trace(trace.where, trace.out, trace.start + start),
                learned,
            )
        if not len(learned.rows):
            outcome[LEARNED], outcome[UNUSABLE] = len(batch.y), skips
        return skips

    return trace_records
