"""The memory of a regression over its last rows, or its last span of time."""

import dataclasses
import math
import weakref
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from livefit.core.inputs.rows import Rows
from livefit.core.kernels.members import Members
from livefit.core.kernels.slide import FIGURES, slide
from livefit.core.kernels.stretches import FIRST_AT, UNKNOWN
from livefit.core.kernels.summary import COUNT, LAST_AT, Summary, solve_into, starts_of
from livefit.core.kernels.window import (
    HEAD,
    IN_ORDER,
    PANE,
    SECOND_NEWEST,
    TAIL,
    WindowArrays,
    append,
    summarise,
)
from livefit.core.kernels.window_trace import window_tracer
from livefit.core.model import Model
from livefit.core.numerics.arrays import LARGEST, Floats, Ints
from livefit.core.numerics.estimate import LATEST_SIZE, SLOPES, Course
from livefit.core.numerics.scoring import RESTARTED_AT, RESTARTS, Trace
from livefit.core.numerics.screening import KEPT_AT, KEPT_COLUMNS, WINDOW_FULL, window_cutoff
from livefit.core.options import most_window_rows
from livefit.core.states import Step, course, run
from livefit.core.states.alarms import Alarms, alarm_rules
from livefit.core.states.all_rows import AllRows
from livefit.core.states.history import History
from livefit.core.states.jackknife import time_blocks
from livefit.core.states.members import NO_TRACE, blank_members, no_skips
from livefit.core.states.memory import Memory, batch_of_kept, trace_from
from livefit.core.states.sliding import SHARE, slide_in_threads
from livefit.core.states.validity import require
from livefit.core.states.widening import Widening

_AT_ONCE = 2**17  # Values, so that a large batch needs little more room than the window.
_FEWEST_TO_SLIDE = 256
_UNWANTED = np.empty(0, np.int64)


class Window(Memory):
    """It keeps the raw rows, oldest first, and summarises them when a read needs that.

    A window that was given to older rows, or that lost some, lacks raw rows at its old end. It then
    carries the history's stretches in their place, until later rows push those out.
    """

    _carried: History | None = None
    _lent: weakref.WeakValueDictionary[int, Floats] | None = None  # The rows that fits hold.

    def __init__(self, model: Model, own: Members) -> None:
        super().__init__(model, own)
        self._move(np.empty((model.p + KEPT_COLUMNS, 0)), 0)

    @staticmethod
    def size(model: Model, members: int, rows: int) -> int:
        # It keeps room to grow, and the summaries of its panes.
        width = 2 * (model.p + KEPT_COLUMNS + 2 * starts_of(model.p, model.k + 1)[2] // PANE)
        return width * min(rows, members * model.most_kept_rows)

    @property
    def n(self) -> int:
        return self._arrays.marks.item(TAIL) - self._arrays.marks.item(HEAD)

    @property
    def carried(self) -> History | None:  # type: ignore[override]
        if carried := self._carried:
            inside = self._inside(carried.stretches, self.n)
            if len(inside) < carried.used:
                self._carried = carried.holding(inside) if len(inside) else None
        return self._carried

    @property
    def count(self) -> int:
        return self.n + int(self.carried.stretches[:, COUNT].sum()) if self.carried else self.n

    @property
    def columns(self) -> Floats:
        """The columns [x, y, weight, at] of the rows in the window."""
        if self._is_unsorted:
            self._move(self._as_they_stand, 0)
        return self._as_they_stand

    @property
    def _as_they_stand(self) -> Floats:
        rows, _, marks, *_ = self._arrays
        return rows[:, marks[HEAD] : marks[TAIL]]

    @property
    def _is_unsorted(self) -> bool:
        marks = self._arrays.marks
        return self._arrays.by_time and marks.item(IN_ORDER) < marks.item(TAIL)

    @property
    def _newest_two(self) -> Floats:
        """The columns of the newest row, after those of the one before if there is one."""
        if self._is_unsorted and self.n > 1:
            return self._arrays.rows[:, self._arrays.marks[SECOND_NEWEST:]]
        return self._as_they_stand[:, -2:]

    @property
    def newest(self) -> float:
        carried = self.carried.stretches[-1, LAST_AT] if self.carried else -math.inf
        rows = self._newest_two if self._arrays.by_time else self.columns
        return float(rows[-1].max(initial=carried))

    @property
    def most_at_once(self) -> int:
        return max(self.n // 2, _AT_ONCE // len(self._arrays.rows))

    def expiring(self, newest: float) -> int:
        edge = newest - self.model.options.memory
        return int(self.columns[-1].searchsorted(edge, "right")) * self.model.options.by_time

    def steps(self, rows: Rows, trace: Trace = NO_TRACE) -> list[Step]:
        model, options, batch = self.model, self.model.options, self.model.batch(rows)
        if trace is NO_TRACE and not options.is_scored:
            return self._appending(rows, self.skipped) + self._history_steps(rows, batch)
        self._make_room(len(rows.y))
        self._spare_lent_rows(batch.at)
        rules, learned = (
            alarm_rules(model),
            self._room_for_learned(batch)[0],
        )
        arguments = self._arrays, self.own, model.terms.design, rules, batch, trace, learned
        return [
            partial(window_tracer(model.is_line), *arguments),
            *self._history_steps(rows, batch, learned),
        ]

    def tidy(self) -> int:
        self._make_room(0)
        return super().tidy()

    def learn(self, rows: Rows, trace: Trace = NO_TRACE) -> int:
        start = skips = 0
        slid = set[int]()
        if self._lacking(trace) is not None:
            slid = slide_in_threads(self.model.batch(rows), int(self.model.options.memory), trace)
        while start < len(rows.y) or not start:
            lacking = self._lacking(trace)
            stop = start + (lacking or self.most_at_once)
            if slid:
                stop = min(stop, (start // SHARE + 1) * SHARE)
            if start in slid:
                stop = min(start + SHARE, len(rows.y))
                self._take_slid(rows.cut(start, stop))
            elif lacking != 0 or not self._slide(rows.cut(start, stop), trace_from(trace, start)):
                skips += run(self.steps(rows.cut(start, stop), trace_from(trace, start)))
            start = stop
        return skips

    def merge(self, other: Memory) -> None:
        # Rows too old for the joint window have expired; they were not late.
        skipped = self._take(other.save().reshape(len(self.columns), -1).copy())
        self.skipped[WINDOW_FULL] += skipped[WINDOW_FULL]
        if other.carried:
            self.carry(other.carried.stretches)

    def course(self, values: Floats) -> Callable[[], Course | None] | None:
        if self.model.axis is None:
            return None
        carried = self.carried.stretches if self.carried else self.own.records[:0]
        columns = self._as_they_stand
        if self._arrays.by_time:
            self._lent = weakref.WeakValueDictionary() if self._lent is None else self._lent
            self._lent[id(columns)] = columns
        return partial(course.of_window, self.model, columns, carried, values)

    def latest(self) -> Floats:
        columns, pending = self._newest_two, self.model.options.restart_after
        if pending:
            columns = np.hstack([columns, Alarms(self.model, self.own.alarms).pending()])[:, -2:]
        *_, ys, _, times = columns.tolist()
        readings = [number for pair in zip(times[::-1], ys[::-1], strict=True) for number in pair]
        return np.array([*readings, *self.own.recent.latest[0]][:LATEST_SIZE])

    def all_rows(self) -> Floats:
        return self.columns

    def take_over(self, old: Memory) -> None:
        self.merge_past(old)
        self.hold(old.save())
        self._carried = old.carried and old.carried.holding(old.carried.stretches, self.model)

    def widened(self, widening: Widening) -> Memory:
        wide = super().widened(widening)
        assert isinstance(wide, Window)
        wide.hold(widening.raw(self.columns.T).T)
        wide._carried = self.carried and self.carried.widened(widening)
        return wide

    def fill(self, columns: Floats, history: History) -> None:
        """Have these rows, and before them the stretches that the window reaches."""
        self.hold(columns)
        older = history.dated.copy()
        if not self.history and not self.n and len(older) > len(inside := self._inside(older, 0)):
            older[-len(inside) - 1, FIRST_AT] = (
                UNKNOWN  # No history would keep the rows of that one.
            )
        older = self._inside(older, 0)
        older = older[older[:, FIRST_AT] < self.columns[-1].min(initial=math.inf)]
        self._carried, self.history = None, self.history and history
        if len(older):
            self.hold(self.columns[:, self.columns[-1] > older[-1, LAST_AT]])
            self.carry(older)

    def hold(self, columns: Floats) -> None:
        """Have the latest of these raw rows in place of any others."""
        options = self.model.options
        columns = (columns if options.by_time else columns[:, -int(options.memory) :]).copy()
        self._move(columns[:, :0], 0)
        self._take(columns)
        if not options.by_time and self.n == columns.shape[1]:
            self.columns[-1] = columns[-1]

    def carry(self, stretches: Floats) -> None:
        self._carried = self._carried or History(self.model)
        self._carried.append(stretches)

    def solve(self, out: Floats) -> None:
        summary = Summary(np.empty_like(self.summary.values), self.summary.p, self.summary.m)
        summarise(self._arrays, self.model.terms.design, summary)
        if self.carried:
            summary = summary.merge(self.carried.whole(self.carried.stretches))
        solve_into(summary, self.model.terms.design, out)

    def with_parts(self) -> Memory:
        off: dict[str, Any] = dict.fromkeys(("window", "alarm_level", "restart_after", "outliers"))
        options = dataclasses.replace(self.model.options, history=False, **off)
        model = dataclasses.replace(self.model, options=options)
        memory, times, order = (
            AllRows(model, blank_members(model, 1)),
            self.columns[-1],
            np.arange(self.n),
        )
        columns = self.columns
        if times.min(initial=0) > -math.inf and (times[1:] < times[:-1]).any():
            columns = columns[:, order := times.argsort(kind="stable")]
        x, y, weight, at, _ = batch_of_kept(columns)
        memory.learn(Rows(x, y, weight if (weight != 1).any() else None))
        sampled = memory.parts.sample.save()
        places = sampled[:, -1].astype(int)
        sampled[:, model.p + KEPT_AT], sampled[:, -1] = at[places], order[places]
        if carried := self.carried:
            memory.summary.values[:] = memory.summary.merge(carried.whole(carried.stretches)).values
            blocks = memory.parts.blocks
            blocks.hold(time_blocks(carried, carried.stretches) + (blocks.summaries or []))
        return memory

    def save(self) -> Floats:
        return self.columns

    def load(self, numbers: Floats) -> Floats:
        columns = numbers.reshape(len(self.columns), -1)
        require(self.model.predictors or not len(numbers), "window")
        self.hold(columns)
        require(self.n == columns.shape[1] and (columns[-1] <= LARGEST).all(), "window")
        return numbers[:0]

    def _inside(self, stretches: Floats, later_rows: int) -> Floats:
        """Those that lie wholly in the window, when so many rows follow them.

        One whose oldest time is unknown stays until its newest row leaves.
        """
        options, firsts = self.model.options, stretches[:, FIRST_AT]
        is_whole = firsts == UNKNOWN
        if options.by_time:
            newest = stretches[:, LAST_AT].max(initial=self._newest_two[-1].max(initial=-LARGEST))
            is_inside = np.where(is_whole, stretches[:, LAST_AT], firsts) > window_cutoff(
                newest, options.memory
            )
        else:
            counts = np.where(is_whole, 1, stretches[:, COUNT])
            is_inside = later_rows + counts[::-1].cumsum()[::-1] <= options.memory
        if options.restart_after and self.own.alarms[0, RESTARTS]:
            is_inside &= (
                np.where(is_whole, stretches[:, LAST_AT], firsts)
                >= self.own.alarms[0, RESTARTED_AT]
            )
        return stretches[is_inside]

    @property
    def _most_released(self) -> int:
        """How many earlier rows may come in with a batch: pending ones, or those of each review."""
        may_redo = self.model.options.outliers and Alarms(self.model, self.own.alarms).may_redo
        return (self.model.options.restart_after or 0) + (
            6 * self.model.first_rows if may_redo else 0
        )

    def _appending(self, rows: Rows, skipped: Ints) -> list[Step]:
        self._make_room(len(rows.y))
        design, batch = self.model.terms.design, self.model.batch(rows)
        self._spare_lent_rows(batch.at)
        return [partial(append, self._arrays, skipped, design, batch, _UNWANTED)]

    def _spare_lent_rows(self, times: Floats) -> None:
        """Leave the rows that fits hold as they are, if these times may make a late row expire."""
        if self._lent and len(times):
            rows, _, _, _, heap, length, *_ = self._arrays
            earliest = min(
                np.fmin.reduce(times), rows[-1, heap[0]] if self._is_unsorted else math.inf
            )
            may_be_held = self._most_released  # Such rows come later than their call.
            if may_be_held or earliest <= window_cutoff(np.fmax.reduce(times), length):
                self._move(self._as_they_stand, len(times) + may_be_held)

    def _take(self, columns: Floats) -> Ints:
        """Append rows that another window kept. Returns those that were skipped, by reason."""
        (x, y, weight, at, _), skipped, start = batch_of_kept(columns), no_skips(), 0
        rows = Rows(x, y, weight, at if self.model.options.by_time else None)
        while start < len(y):
            stop = start + self.most_at_once
            run(self._appending(rows.cut(start, stop), skipped))
            start = stop
        return skipped

    def _lacking(self, trace: Trace) -> int | None:
        """How many more rows `_slide` needs in the window, or None if it does not apply."""
        options, design = self.model.options, self.model.terms.design
        if trace is NO_TRACE or options.is_scored or options.by_time or options.memory <= 2:
            return None
        applies = design.is_plain_line and design.intercept
        wanted = {figure for figure, place in enumerate(trace.where.tolist()) if place >= 0}
        return int(options.memory) - self.n if applies and wanted <= FIGURES else None

    def _take_slid(self, rows: Rows) -> None:
        """They are all usable, and only the last ones stay."""
        n, size = len(rows.y), int(self.model.options.memory)
        run(self._history_steps(rows, self.model.batch(rows)))
        run(self._appending(rows.cut(max(n - size, 0), n), self.skipped))

    def _slide(self, rows: Rows, trace: Trace) -> bool:
        """Trace the rows by the quick method, or return False with nothing changed."""
        model, size, n = self.model, self.n, len(rows.y)
        if n < max(size // 4, _FEWEST_TO_SLIDE):
            return False
        self._make_room(n)
        self.solve(estimate := np.empty(model.offsets[-1]))
        marks, skipped, passed_over = self._arrays.marks, no_skips(), np.zeros(n, np.int64)
        trial = self._arrays._replace(marks=marks.copy())
        append(trial, skipped, model.terms.design, model.batch(rows), passed_over)
        x, y, weight, _ = trial.rows[:, marks[HEAD] : trial.marks[TAIL]]
        # The first window is the one from before these rows, which a skipped row repeats.
        out = np.empty((len(trace.out), len(x) - size + 1))
        if (weight != 1).any() or not slide(
            x, y, size, estimate[SLOPES], Trace(trace.where, out, 0)
        ):
            return False
        chosen = np.cumsum(1 - passed_over) if skipped.any() else slice(1, None)
        trace.out[:, trace.start : trace.start + n] = out[:, chosen]
        remembering = self._history_steps(rows, model.batch(rows))
        marks[:] = trial.marks
        self.skipped += skipped
        run(remembering)
        return True

    def _make_room(self, more: int) -> None:
        """Move to a larger array if need be, and to a smaller one if it is mostly empty."""
        more += self._most_released
        capacity = self._arrays.rows.shape[1]
        is_roomy = capacity > 3 * (self.n + more) + 16
        if is_roomy or self._arrays.marks.item(TAIL) + more > capacity:
            self._move(self._as_they_stand, more)

    def _move(self, columns: Floats, more: int) -> None:
        """Into a new array, with room for `more` rows and enough to make moving rare."""
        options, n = self.model.options, columns.shape[1]
        rows = np.empty((len(columns), n + max(more, n // 2) + 4))
        order = columns[-1].argsort(kind="stable") if n and self._is_unsorted else slice(n)
        for column, source in zip(rows, columns, strict=True):
            column[:n] = source[order]
        marks = np.array([0, n, 0, n, n - 2, n - 1], np.int64)
        tree = np.zeros((2 * (rows.shape[1] // PANE), len(self.summary.values)))
        extent = options.memory, options.by_time, most_window_rows(self.model.p)
        heap = np.empty(rows.shape[1] * options.by_time, np.int64)
        self._arrays, self._lent = WindowArrays(rows, rows, marks, tree, heap, *extent), None
