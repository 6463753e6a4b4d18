"""The arrays of fixed size that every regression has: alone one row, and in a fleet one each."""

import math
from functools import partial

import numpy as np

from livefit.core.kernels.fading import HalfLife
from livefit.core.kernels.members import Members, Routing, learner, merge_members
from livefit.core.kernels.parts import OUTCOME_SIZE
from livefit.core.kernels.stretches import UNKNOWN
from livefit.core.kernels.summary import COUNT, LAST_AT, Summary, starts_of
from livefit.core.kernels.trace import Learned, record_tracer
from livefit.core.model import Model
from livefit.core.numerics.arrays import Floats, Ints
from livefit.core.numerics.scoring import ALARMS, COEFFICIENTS, HEARD_AT, Trace, wants_figures_after
from livefit.core.numerics.screening import SKIP_REASONS, SPIKE, Batch
from livefit.core.states import Step, recent
from livefit.core.states.alarms import Alarms, alarm_rules
from livefit.core.states.widening import Widening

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
    """A fleet's arrays have room for outlines only once they are `dated`."""
    records, alarms = blank_record(model)[None].repeat(size, 0), Alarms.blank(model, size)
    room = recent.blank(size, dated and model.has_outline, half_life_of(model))
    return Members(records, no_skips(size), alarms, room)


def no_skips(*shape: int) -> Ints:
    return np.zeros((*shape, len(SKIP_REASONS)), np.int64)


def take(members: Members, chosen: slice | Ints) -> Members:
    """A slice gives views, and an array of slots gives copies."""
    records, skipped, alarms, own = members
    return Members(records[chosen], skipped[chosen], alarms[chosen], recent.take(own, chosen))


def widened(members: Members, widening: Widening) -> Members:
    """The same members for a model with more levels. Only a line in numbers has an outline."""
    records, skipped, alarms, own = members
    outlines = own.outlines if widening.new.has_outline else own.outlines[:, :0].copy()
    return Members(
        widening.summaries(records),
        skipped,
        Alarms(widening.old, alarms).widened(widening),
        own._replace(outlines=outlines),
    )


def assign(members: Members, others: Members) -> None:
    """Make the first members copies of the others."""
    size = len(others.records)
    members.records[:size], members.skipped[:size], members.alarms[:size] = others[:3]
    latest, outlines, _ = others.recent
    members.recent.latest[:size], members.recent.outlines[:size] = (
        latest,
        outlines if outlines.size else 0,
    )


def learning_step(
    model: Model,
    members: Members,
    routing: Routing,
    batch: Batch,
    trace: Trace = NO_TRACE,
    learned: Learned | None = None,
) -> Step:
    """Learn row by row, scoring each first if there are alarms or a trace."""
    options, design, line = model.options, model.terms.design, model.is_line
    learned = learned or Learned(np.empty(OUTCOME_SIZE, np.int64), NO_TRACE.out)
    if trace is NO_TRACE and not options.is_scored:
        return partial(learner(line), members, routing, design, batch, learned.outcome)
    after = trace is not NO_TRACE and wants_figures_after(trace)
    kernel = record_tracer(line, bool(options.half_life), after)
    rules = alarm_rules(model)
    return partial(kernel, members, routing, design, rules, batch, trace, learned)


def merge_counts(
    model: Model, ours: Members, slots: Ints, empty: Ints, other: Model, theirs: Members
) -> None:
    """Merge their alarms and skipped rows into our slots, some of which are `empty` of rows."""
    left_out = Alarms(model, ours.alarms).merge(
        slots, empty, Alarms(other, theirs.alarms), theirs.records[:, COUNT] > 0
    )
    ours.skipped[slots] += theirs.skipped
    ours.skipped[slots, SPIKE] += left_out


def merge_records(model: Model, ours: Members, slots: Ints, records: Floats) -> None:
    """It overwrites `records`."""
    merge_members(ours, slots, model.terms.design, records)


def oldest_times(model: Model, summaries: Floats, own: Members) -> Floats:
    """Those of a member's summaries that are no stretches: -inf if undated, else perhaps UNKNOWN.

    The range of x tells, if x is the time.
    """
    newest, j = summaries[:, LAST_AT], model.labels.time_column
    lows, highs = summaries[:, starts_of(model.p, model.k + 1)[1] + (j or 0) :][:, :: model.p].T[:2]
    is_known = (j is not None or recent.is_by_time(own.recent)) & (highs == newest)
    return np.where(newest > -math.inf, np.where(is_known, lows, UNKNOWN), -math.inf)


def extent_of(members: Members) -> tuple[int, float]:
    """A bound on every count of these members, and the newest time that any has seen."""
    records, skipped, alarms, *_ = members
    counts, times = records[:, COUNT] + skipped.sum(axis=1), records[:, LAST_AT]
    if alarms.size:
        counts = np.maximum(counts, alarms[:, ALARMS])
        times = np.maximum(times, alarms[:, HEARD_AT])
    return int(counts.max(initial=0)), float(times.max(initial=-math.inf))
