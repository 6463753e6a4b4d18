"""The arrays of fixed size that every regression has: alone one row, and in a fleet one each."""

import math
from functools import partial

import numpy as np

from livefit.core.kernels.fading import HalfLife
from livefit.core.kernels.members import Members, Routing, learner, merge_members
from livefit.core.kernels.stretches import FIRST_AT, UNKNOWN, USED
from livefit.core.kernels.summary import COUNT, LAST_AT, Summary, starts_of
from livefit.core.kernels.trace import Learned, record_tracer
from livefit.core.model import Model
from livefit.core.numerics.arrays import Floats, Ints
from livefit.core.numerics.scoring import ALARMS, COEFFICIENTS, HEARD_AT, TRACE_N, Trace
from livefit.core.numerics.screening import SKIP_REASONS, SPIKE, Batch
from livefit.core.states import Step, outlines
from livefit.core.states.alarms import Alarms, alarm_rules

ONLY_MEMBER = Routing(np.zeros(1, np.int64), np.empty(0, np.int32))
NO_TRACE = Trace(np.full(COEFFICIENTS, -1), np.empty((0, 0)), 0)


def blank_record(model: Model) -> Floats:
    """An empty summary. With a half-life, also the second one and the sums of the decays."""
    summary = Summary.empty(model.p, model.k + 1).values
    return np.concatenate([summary, summary, [0, 0]]) if model.options.half_life else summary


def half_life_of(model: Model) -> HalfLife:
    options = model.options
    length = options.memory if options.half_life else 0.0
    return HalfLife(length, math.exp2(-1 / length) if length and not options.by_time else -1.0)


def blank_members(model: Model, size: int, dated: bool = True) -> Members:
    """Only `dated` ones have room for outlines."""
    records, alarms = blank_record(model)[None].repeat(size, 0), Alarms.blank(model, size)
    room = outlines.blank(size, dated and model.has_outline)
    return Members(records, no_skips(size), alarms, room, half_life_of(model))


def no_skips(*shape: int) -> Ints:
    return np.zeros((*shape, len(SKIP_REASONS)), np.int64)


def take(members: Members, chosen: slice | Ints) -> Members:
    """A slice gives views, and an array of slots gives copies."""
    records, skipped, alarms, room, half_life = members
    return Members(records[chosen], skipped[chosen], alarms[chosen], room[chosen], half_life)


def assign(members: Members, others: Members) -> None:
    """Make the first members copies of the others."""
    size = len(others.records)
    members.records[:size], members.skipped[:size], members.alarms[:size] = others[:3]
    members.outlines[:size] = others.outlines if others.outlines.size else 0


def learning_step(
    model: Model,
    members: Members,
    routing: Routing,
    batch: Batch,
    trace: Trace = NO_TRACE,
    learned: Learned | None = None,
) -> Step:
    """Learn row by row, scoring each first if there are alarms or a trace."""
    options, design, line = model.options, model.terms.design, model.k == 1
    learned = learned or Learned(np.empty(3, np.int64), NO_TRACE.out)
    if trace is NO_TRACE and not options.alarm_level:
        return partial(learner(line), members, routing, design, batch, learned.outcome)
    after = trace is not NO_TRACE and bool((trace.where[TRACE_N:] >= 0).any())
    kernel = record_tracer(line, bool(options.half_life), after)
    rules = alarm_rules(options.alarm_level, options.restart_after)
    return partial(kernel, members, routing, design, rules, batch, trace, learned)


def merge_counts(
    model: Model, ours: Members, slots: Ints, empty: Ints, other: Model, theirs: Members
) -> None:
    """Merge their alarms and skipped rows into our slots, some of which are `empty` of rows."""
    left_out = Alarms(model, ours.alarms).merge(slots, empty, Alarms(other, theirs.alarms))
    ours.skipped[slots] += theirs.skipped
    ours.skipped[slots, SPIKE] += left_out


def merge_records(model: Model, ours: Members, slots: Ints, records: Floats) -> None:
    """It overwrites `records`."""
    merge_members(ours, slots, model.terms.design, records)


def outlines_of(model: Model, members: Members, slots: Ints) -> tuple[Floats, Floats]:
    """As `outlines.contents`. If none are kept, each dated record is one stretch."""
    if members.outlines.size:
        return outlines.contents(members.outlines, slots)
    records = members.records[slots]
    counters = np.column_stack([records[:, LAST_AT] > -math.inf, np.zeros(len(slots))])
    return counters, outlines.of_summaries(records, oldest_times(model, records, members.outlines))


def load_outlines(model: Model, members: Members, counters: Floats, saved: list[Floats]) -> None:
    """Into the first slots. If none were saved, they start from the records."""
    slots = np.arange(len(counters))
    if counters[:, USED].any():
        outlines.require_valid(stretches := saved[0])
    else:
        counters, stretches = outlines_of(
            model, members._replace(outlines=outlines.blank(0, False)), slots
        )
    outlines.merge(members.outlines, slots, counters, stretches)


def oldest_times(model: Model, summaries: Floats, kept: Floats) -> Floats:
    """Those of summaries that are no stretches: -inf if undated, and else perhaps UNKNOWN.

    If each has an outline in `kept`, that tells. So does the range of x, if x is the time.
    """
    newest, j = summaries[:, LAST_AT], model.labels.time_column
    firsts, ranges = np.full(len(newest), UNKNOWN), starts_of(model.p, model.k + 1)[1]
    if j is not None:
        is_the_time = summaries[:, ranges + model.p + j] == newest
        firsts = np.where(is_the_time, summaries[:, ranges + j], firsts)
    if kept.size and len(kept) == len(firsts):
        firsts = np.where(kept[:, 0, USED] > 0, kept[:, 1, FIRST_AT], firsts)
    return np.where(newest > -math.inf, np.minimum(firsts, newest), -math.inf)


def extent_of(members: Members) -> tuple[int, float]:
    """A bound on every count of these members, and the newest time that any has seen."""
    records, skipped, alarms, *_ = members
    counts, times = records[:, COUNT] + skipped.sum(axis=1), records[:, LAST_AT]
    if alarms.size:
        counts = np.maximum(counts, alarms[:, ALARMS])
        times = np.maximum(times, alarms[:, HEARD_AT])
    return int(counts.max(initial=0)), float(times.max(initial=-math.inf))
