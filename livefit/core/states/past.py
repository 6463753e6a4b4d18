"""Read a history: the fit of a range of time, of each period, and on both sides of a moment."""

import functools
import math
from functools import partial
from typing import NamedTuple

import numpy as np

from livefit.core.display import times
from livefit.core.inputs import retention
from livefit.core.inputs.span import Span
from livefit.core.kernels.members import solve_members
from livefit.core.kernels.scatter import FEWEST
from livefit.core.kernels.stretches import FIRST_AT, UNKNOWN
from livefit.core.kernels.summary import COUNT, LAST_AT, MEANS
from livefit.core.model import Model
from livefit.core.numerics import transforms
from livefit.core.numerics.arrays import Floats
from livefit.core.numerics.estimate import BEFORE_AT, MSE, NEWEST_AT, NO_READINGS, Course, Estimate
from livefit.core.states import course, members
from livefit.core.states.history import History
from livefit.core.states.jackknife import fewer_blocks, jackknife, time_blocks
from livefit.core.states.memory import Memory
from livefit.core.statistics import change, inference
from livefit.core.statistics.figures import Figures, Snapshot
from livefit.core.statistics.results import Change, Columns
from livefit.core.statistics.table import table
from livefit.core.terms import RESPONSE

_WEEK, _FIRST_MONDAY = 7 * 86_400, 4 * 86_400
# In `change`, a block must be so many times as long as the errors' memory, if that leaves three.
_MEMORIES_IN_BLOCK, _FEWEST_BLOCKS = 8, 3
_of_a_range = functools.lru_cache(maxsize=256)(lambda model: model.of_a_range)


class Range(NamedTuple):
    """The stretches that have rows in a span, and the edges that hold all of their rows."""

    history: History
    stretches: Floats
    start: float
    end: float

    @classmethod
    def around(cls, history: History, span: Span) -> Range:
        """An edge moves out only if a stretch may have rows on both sides of it."""
        (starts, ends), stretches = history.edges(), history.dated
        firsts, lasts = stretches[:, FIRST_AT], stretches[:, LAST_AT]
        low, high = lasts.searchsorted(span.start), firsts.searchsorted(span.end)
        start, end = span.start, span.end
        if low < high:
            start = starts[low] if firsts[low] < start else start
            end = ends[high - 1] if lasts[high - 1] >= end else end
        return cls(history, stretches[low:high], float(start), float(end))

    @classmethod
    def to_fit(cls, memory: Memory, span: Span) -> Range:
        history = history_of(memory)
        is_brief, asked = history.model.options.history == retention.BRIEF, span
        span = _closed(history, span)
        lacks_start = (
            is_brief and (asked.last or asked.start > -math.inf) and span.start < history.since
        )
        if history.since > -math.inf and (
            lacks_start or span.end <= history.since or not len(history.dated)
        ):
            more = "; history=True keeps later ones" * is_brief
            raise ValueError(f"the rows before {times.edge(history.since)} are in no history{more}")
        found = cls.around(history, span)
        if found.end - found.start > 2 * (span.end - span.start):
            raise ValueError(
                f"the history is too coarse there for so short a range: {found.advice}"
            )
        return found._replace(start=min(max(found.start, history.since), found.end))

    @property
    def n(self) -> int:
        return int(self.stretches[:, COUNT].sum())

    @property
    def advice(self) -> str:
        start = times.edge(self.start) if self.start > -math.inf else "the first row"
        end = times.edge(self.end) if self.end < math.inf else "the last row"
        is_brief = self.history.model.options.history == retention.BRIEF
        more = "; history=True keeps finer stretches" * is_brief
        return f"the nearest edges are {start} and {end}{more}"

    def estimate(self, model: Model, mode: str = "classical") -> Estimate:
        whole = self.history.whole(self.stretches)
        estimate = Estimate(whole.solve(model.terms.design), model.offsets, mode)
        if mode == "robust":
            estimate = jackknife(model, whole, time_blocks(self.history, self.stretches), estimate)
        estimate.span, estimate.latest = (
            np.array([self.start, self.end]),
            newest_readings(model, self.stretches),
        )
        estimate._course = partial(
            course.of_stretches, model, self.history, self.stretches, estimate.values
        )
        return estimate


def newest_readings(model: Model, stretches: Floats) -> Floats:
    """As far as they stand alone in the newest stretches."""
    latest, code = NO_READINGS.copy(), model.terms[RESPONSE].transform
    for place, stretch in zip((NEWEST_AT, BEFORE_AT), stretches[::-1], strict=False):
        if stretch[COUNT] != 1:
            break
        y = stretch[MEANS + model.k, None]
        latest[place : place + 2] = stretch[LAST_AT], transforms.undo(code, y, y, y)[0].item()
    return latest


def history_of(memory: Memory) -> History:
    if not memory.model.options.history:
        raise ValueError("this needs a history, which is off: alter(history=True) starts one")
    history = memory.past()
    if memory.count and not len(history.dated) and history.since == -math.inf:
        raise ValueError("this needs rows with times: make x a timestamp, or give at")
    return history


def _closed(history: History, span: Span) -> Span:
    """With open ends at those of the history."""
    if not len(dated := history.dated):
        return span
    starts, ends = history.edges()
    if span.last is not None:
        return Span(dated[-1, LAST_AT] - span.last, ends[-1])
    start = span.start if span.start > -math.inf else min(starts[0], span.end)
    return Span(start, span.end if span.end < math.inf else max(ends[-1], start))


def _model_for(memory: Memory, span: Span, mode: str) -> Model:
    if mode == "anytime" and span.last is not None:
        raise ValueError("anytime inference needs a range that only grows: give start, not last")
    return _of_a_range(memory.model)  # type: ignore[no-any-return]


def snapshot(memory: Memory, span: Span, mode: str) -> Snapshot:
    """Skipped rows have no stretch, so a range counts none."""
    model = _model_for(memory, span, mode)
    estimate, latest = Range.to_fit(memory, span).estimate(model, mode), memory.latest()
    if latest[NEWEST_AT] == estimate.last_at:
        estimate.latest = latest
    return model, estimate, members.no_skips().tolist()


def periods(memory: Memory, every: float, span: Span, mode: str) -> Columns:
    """A row for each period that has rows. One that the history cannot resolve is longer."""
    model, (history, stretches, start, end) = (
        _model_for(memory, span, mode),
        Range.to_fit(memory, span),
    )
    origin = _FIRST_MONDAY * (every % _WEEK == 0)
    numbers = np.floor((stretches[:, FIRST_AT] - origin) / every)
    cuts = (
        np.flatnonzero(np.diff(numbers, prepend=-math.inf, append=math.inf))
        if len(numbers)
        else np.zeros(1, int)
    )
    joined, starts = history.joined(stretches, cuts), origin + numbers[cuts[:-1]] * every
    places = history.dated[:, LAST_AT].searchsorted(joined[:, LAST_AT])
    ends = np.where(joined[:, LAST_AT] < starts + every, starts + every, history.edges()[1][places])
    starts[1:] = np.maximum(starts[1:], ends[:-1])
    edges = np.column_stack([starts, ends]).clip(
        start if span.start > -math.inf or span.last else history.since,
        span.end if end <= span.end else end,
    )
    edges[joined[:, FIRST_AT] == UNKNOWN, 0] = -math.inf

    each = members.blank_members(model, len(joined), False)
    each.records[:], values = history.summaries(joined), np.empty((len(joined), model.offsets[-1]))
    solve_members(each, np.arange(len(joined)), model.terms.design, values)
    estimates = Estimate(values, model.offsets, mode, np.zeros(len(joined)), span=edges)
    for i in range(len(joined) if mode == "robust" else 0):
        one = Range(history, stretches[cuts[i] : cuts[i + 1]], *edges[i]).estimate(model, mode)
        values[i], estimates.blocks[i] = one.values, one.blocks
    courses: list[Course | None] = [None] * len(joined)
    # Most periods are too coarse to show wander.
    for i in np.flatnonzero(np.diff(cuts) >= FEWEST).tolist():
        own = stretches[cuts[i] : cuts[i + 1]]
        courses[i] = course.of_stretches(model, history, own, values[i])
    estimates._course = course.stacked(courses)
    return table(None, Figures(model, estimates, each.skipped), None)


def change_at(memory: Memory, at: float, span: Span, level: float) -> Change:
    """A stretch with rows on both sides of the moment belongs to neither."""
    model, (history, stretches, start, end) = (
        _model_for(memory, span, ""),
        Range.to_fit(memory, span),
    )
    sides = stretches[stretches[:, LAST_AT] < at], stretches[stretches[:, FIRST_AT] >= at]
    across = Range.around(history, Span(at, at))
    if across.n > min(side[:, COUNT].sum() for side in sides):
        raise ValueError(f"the history is too coarse at that moment: {across.advice}")
    if not all(map(len, sides)):
        raise ValueError(
            f"there are no rows {'after' if len(sides[0]) else 'before'} {times.moment(at)}"
        )
    (before, after), least = _sides(model, history, sides)
    gap = sides[0][-1, LAST_AT], sides[1][0, FIRST_AT]
    effects = change.effects(model, before, after, (at - gap[0]) / (gap[1] - gap[0]), level, least)
    return Change(*effects, at, start, end, int(before.n), int(after.n))


@np.errstate(all="ignore")
def _sides(
    model: Model, history: History, sides: tuple[Floats, ...]
) -> tuple[list[Estimate], list[Estimate]]:
    """The robust estimates, from fewer blocks if errors are slow; and ones of least variance.

    A short side cannot show how slow or how large its errors are, so the longer one tells.
    """
    wholes, blocks = (
        [history.whole(side) for side in sides],
        [time_blocks(history, side) for side in sides],
    )
    plain = [Estimate(whole.solve(model.terms.design), model.offsets) for whole in wholes]
    i = int(plain[1].n > plain[0].n)
    finest = jackknife(model, wholes[i], blocks[i], plain[i])
    # Variances grow by about the number of rows that an error lasts.
    memory = np.fmax.reduce(
        inference.variances(finest, True) / inference.variances(plain[i], True), initial=1
    )
    robust, least = [], []
    for whole, own, classical in zip(wholes, blocks, plain, strict=True):
        count = int(classical.n / (memory * _MEMORIES_IN_BLOCK))
        own = fewer_blocks(own, max(count, _FEWEST_BLOCKS)) if count < len(own) else own
        robust.append(jackknife(model, whole, own, classical))
        least.append(classical.with_values(classical.values.copy()))
        least[-1].values[MSE] = (
            plain[i].mse * min(memory, classical.n / 4) * (count < _FEWEST_BLOCKS)
        )
    return robust, least
