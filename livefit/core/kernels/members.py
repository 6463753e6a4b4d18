"""Learn, merge and solve records that are the rows of one array. A regression is a fleet of one.

A line gets kernels of its own, in which the sizes are constants and the loops unroll.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from livefit.core.kernels import fading
from livefit.core.kernels.bulk import CHUNK_ROWS, new_chunk, screen
from livefit.core.kernels.entries import entry
from livefit.core.kernels.fading import add_to_record, solve_record
from livefit.core.kernels.jit import inlined, prefetch, unrolled
from livefit.core.kernels.outline import add_to_outline
from livefit.core.kernels.parts import LEARNED, REDONE, RESTARTED, UNUSABLE
from livefit.core.kernels.recent import Recent, note_reading
from livefit.core.kernels.summary import Summary
from livefit.core.numerics.arrays import Codes, Counts, CountTable, Floats, Matrix
from livefit.core.numerics.screening import REASONS, USABLE, Batch, Design

_AHEAD = 4


class Members(NamedTuple):
    """Each member has a slot: a row of each array."""

    records: Matrix
    skipped: CountTable
    alarms: Matrix
    recent: Recent


class Routing(NamedTuple):
    """Row i is for the slot slots[codes[i]]. With no codes, all are for slots[0]."""

    slots: Counts
    codes: Codes


@inlined
def slot_of(routing: Routing, i: int) -> int:
    return routing.slots[routing.codes[i] if len(routing.codes) else 0]  # type: ignore[no-any-return]


@inlined
def _learn_chunk(
    members: Members, routing: Routing, design: Design, chunk: Floats, n: int, row: Floats
) -> int:
    """Apart from its caller, which would count references to the arrays at every row."""
    (records, skipped, _, recent), half_life, skips = members, members.recent.half_life, 0
    for i in range(n):
        if i + _AHEAD < len(routing.codes):  # A large fleet's records are not in the cache.
            coming = records[slot_of(routing, i + _AHEAD)]
            prefetch(coming.ctypes.data)
            prefetch(coming[8:].ctypes.data)
            prefetch(coming[-1:].ctypes.data)
        slot, reason = slot_of(routing, i), chunk[design.m + REASONS, i]
        if reason == USABLE:
            record = Summary(records[slot], design.p, design.m)
            add_to_record(record, half_life.length > 0, half_life, chunk, i, row)
            note_reading(recent, slot, chunk, design.m, i)
            add_to_outline(recent.outlines[slot], half_life, chunk, i)
        else:
            skipped[slot, int(reason)] += 1
            skips += 1
    return skips


@functools.cache
def learner(line: bool) -> Callable[..., int]:
    @entry
    @unrolled(line)
    def learn_members(
        members: Members, routing: Routing, given: Design, batch: Batch, outcome: Counts
    ) -> int:
        """Returns how many rows were skipped."""
        design = Design(given.rules, 1, 2, given.intercept, given.is_plain_line) if line else given
        row, chunk, skips = np.empty(design.m), new_chunk(given, len(batch.y)), 0
        for start in range(0, len(batch.y), CHUNK_ROWS):
            n = min(len(batch.y) - start, CHUNK_ROWS)
            rest = Routing(routing.slots, routing.codes[start:])
            screen(given, batch, start, n, chunk)
            skips += _learn_chunk(members, rest, design, chunk, n, row)
        outcome[LEARNED], outcome[UNUSABLE] = len(batch.y), skips
        outcome[RESTARTED] = outcome[REDONE] = 0
        return skips

    return learn_members


@entry
def merge_members(members: Members, slots: Counts, design: Design, others: Matrix) -> None:
    """Merge the record others[i], which is overwritten, into slots[i]."""
    row = np.empty(design.m)
    for i in range(len(slots)):
        record = Summary(members.records[slots[i]], design.p, design.m)
        fading.merge_record(record, others[i], members.recent.half_life, row)


@entry
def solve_members(members: Members, slots: Counts, design: Design, out: Matrix) -> None:
    scratch, fades = fading.new_scratch(design.p, design.m), members.recent.half_life.length > 0
    for i in range(len(slots)):
        record = Summary(members.records[slots[i]], design.p, design.m)
        solve_record(record, design, fades, scratch, out[i])
