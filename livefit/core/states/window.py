"""The state of a regression over its last rows, or its last span of time."""

import dataclasses
import math
from collections.abc import Iterator

import numpy as np

from livefit.core import layout
from livefit.core.inputs.rows import Rows
from livefit.core.kernels import window as kernels
from livefit.core.kernels.slide import FIGURES, slide
from livefit.core.kernels.window_trace import window_tracer
from livefit.core.layout import HEAD, HELD_COLUMNS, PANE, TAIL, Floats, Ints
from livefit.core.model import Model
from livefit.core.options import most_window_rows
from livefit.core.readings.sheet import Sheet
from livefit.core.states import alarms
from livefit.core.states.bank import (
    empty_record,
    extent_of,
    held_as_rows,
    no_skips,
    raw,
    sheet_arguments,
)
from livefit.core.states.state import State
from livefit.core.states.validity import require

_CHUNK = 2**17  # Values taken in at once, so that a large batch needs little more than the window.
_FEWEST_TO_SLIDE = 256
_UNWANTED = np.empty(0, np.int64)


class Window(State):
    """Holds the raw rows, oldest first. Summaries are made when a read needs them."""

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._hold_nothing()

    @property
    def n(self) -> int:
        return self._marks.item(TAIL) - self._marks.item(HEAD)

    @property
    def held(self) -> Floats:
        """The columns [x, y, weight, at] of the rows in the window."""
        return self._held[:, self._marks[HEAD] : self._marks[TAIL]]

    def expiring(self, newest: float) -> int:
        options = self.model.options
        return int(self.held[-1].searchsorted(newest - options.memory, "right")) * options.by_time

    def extent(self) -> tuple[int, float]:
        count, heard = extent_of(
            empty_record(self.model)[None], self.skipped[None], self.watch[None]
        )
        return count, max(heard, self.held[-1].max(initial=-math.inf))

    def clear(self) -> None:
        super().clear()
        self._hold_nothing()

    def dump(self) -> Floats:
        return self.held.ravel()

    def restore(self, numbers: Floats) -> None:
        held = numbers.reshape(len(self._held), -1)
        require(self.model.predictors or not len(numbers), "window")
        self._take_held(held, no_skips())
        require(self.n == held.shape[1] and (held[-1] <= layout.LARGEST).all(), "window")
        if not self.model.options.by_time:
            self.held[-1] = held[-1]

    def trace(self, rows: Rows, sheet: Sheet | None) -> int:
        model, options, skips = self.model, self.model.options, 0
        for start, chunk in self._chunks(rows, self._lacks(sheet) if sheet else None):
            if sheet and self._slide(chunk, sheet, start):
                continue
            skips += window_tracer(model.k == 1)(
                *(self._held, self._held, self._marks, self._tree, self.skipped, self.watch),
                *(model.rules, model.k + 1, model.is_plain_line, options.intercept, *self._extent),
                *(
                    model.horizon(rows.received),
                    alarms.limits(options.alarm_level),
                    options.restart_after or 0,
                ),
                *(*raw(chunk), *sheet_arguments(sheet, start)),
            )
        return skips

    def _lacks(self, sheet: Sheet) -> int | None:
        """How many more rows `_slide` needs in the window, or None if it does not apply."""
        options = self.model.options
        plain = self.model.is_plain_line and options.intercept and set(sheet.wanted) <= FIGURES
        size = None if options.alarm_level else options.window
        return size - self.n if plain and isinstance(size, int) and size > 2 else None

    def _slide(self, rows: Rows, sheet: Sheet, start: int) -> bool:
        """Trace the rows by the quick method, or return False with nothing changed."""
        size, n = self.n, len(rows.y)
        if self._lacks(sheet) != 0 or n < max(size // 4, _FEWEST_TO_SLIDE):
            return False
        slope = self.snapshot()[1].slopes.item()
        marks, skipped, passed_over = self._marks.copy(), no_skips(), np.zeros(n, np.int64)
        self._append(rows, marks, skipped, layout.LARGEST, passed_over)
        x, y, weight, _ = self._held[:, self._marks[HEAD] : marks[TAIL]]
        # The first window is the one from before these rows, which a skipped row repeats.
        out = np.empty((len(sheet.out), len(x) - size + 1))
        if (weight != 1).any() or not slide(x, y, size, slope, sheet.where, out):
            return False
        chosen = np.cumsum(1 - passed_over) if skipped.any() else slice(1, None)
        sheet.out[:, start : start + n] = out[:, chosen]
        self._marks[:] = marks
        self.skipped += skipped
        return True

    def _start(self) -> None:
        super()._start()
        self._hold_nothing()

    def _hold_nothing(self) -> None:
        options = self.model.options
        self._extent = options.memory, options.by_time, most_window_rows(self.model.p)
        self._move(np.empty((self.model.p + HELD_COLUMNS, 0)), 0)

    def _detailed(self) -> State:
        options = dataclasses.replace(self.model.options, window=None)
        state = State(dataclasses.replace(self.model, options=options))
        state._learn(held_as_rows(self.held)._replace(at=None))
        sample = state.detail.sample[: min(self.n, options.sample)]
        sample[:, len(self._held) - 1] = self.held[-1, sample[:, -1].astype(int)]  # Their times.
        return state

    def _learn(self, rows: Rows) -> int:
        before = sum(self.skipped.tolist())
        self._keep(rows, self.skipped, self.model.horizon(rows.received))
        return sum(self.skipped.tolist()) - before

    def _merge(self, other: State) -> None:
        assert isinstance(other, Window)
        skipped = no_skips()
        self._take_held(other.held.copy(), skipped)
        # Rows too old for the joint window have expired; they were not late.
        self.skipped[layout.WINDOW_FULL] += skipped[layout.WINDOW_FULL]

    def _solve(self, values: Floats) -> None:
        model = self.model
        m, plain = model.k + 1, model.is_plain_line
        kernels.summarise(self._held, self._marks, self._tree, model.rules, m, plain, self.record)
        super()._solve(values)

    def _take_held(self, held: Floats, skipped: Ints) -> None:
        y, weight, at = held[-HELD_COLUMNS:]
        rows = Rows(held[:-HELD_COLUMNS].T, y, weight, at if self.model.options.by_time else None)
        self._keep(rows, skipped, layout.LARGEST)

    def _keep(self, rows: Rows, skipped: Ints, horizon: float) -> None:
        for _, chunk in self._chunks(rows):
            sorted_until = self._marks.item(TAIL)
            earliest = self._append(chunk, self._marks, skipped, horizon, _UNWANTED)
            if earliest < math.inf:
                kernels.settle(self._held, self._marks, sorted_until, self.model.options.memory)

    def _append(
        self, rows: Rows, marks: Ints, skipped: Ints, horizon: float, passed_over: Ints
    ) -> float:
        rules, m = self.model.rules, self.model.k + 1
        return kernels.keep(
            self._held, marks, skipped, rules, m, *self._extent, horizon, *raw(rows), passed_over
        )

    def _chunks(self, rows: Rows, first: int | None = None) -> Iterator[tuple[int, Rows]]:
        """Each chunk and where it starts, once there is room for it. `first` sizes the first."""
        start, total, waiting = 0, len(rows.y), self.model.options.restart_after or 0
        while start < total or not start:
            size = min(total - start, first or max(self.n // 2, _CHUNK // len(self._held)))
            first = None
            if self._marks.item(TAIL) + size + waiting > self._held.shape[1]:
                self._move(self.held, size + waiting)
            yield start, rows if size == total else rows.cut(start, start + size)
            start += max(size, 1)
        if self._held.shape[1] > 3 * self.n + 16 + waiting:
            self._move(self.held, 0)

    def _move(self, held: Floats, more: int) -> None:
        """Into a new array, with room for `more` rows and enough to make moving rare."""
        n = held.shape[1]
        capacity = n + max(more, n // 2) + 4
        moved = np.empty((len(held), capacity))
        moved[:, :n] = held
        tree = np.zeros((2 * (capacity // PANE), len(self.record)))
        self._held, self._tree, self._marks = moved, tree, np.array([0, n, 0], np.int64)
