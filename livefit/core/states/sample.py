"""The part of a state that checks and plots need: a sample of its raw rows."""

import math
from typing import Any

import numpy as np

from livefit.core.inputs.span import Span
from livefit.core.kernels import sample as kernel
from livefit.core.kernels.sample import CAPACITY, CHANCE, DRAWS, GAP, LAST_ROW, OFFERED, SAMPLED
from livefit.core.model import Model
from livefit.core.numerics.arrays import Floats
from livefit.core.numerics.screening import KEPT_AT, KEPT_COLUMNS
from livefit.core.states.validity import MOST_ROWS, are_counts, require

_RARE = 0.01


class Sample:
    def __init__(self, model: Model) -> None:
        options, self._p, self._width = model.options, model.p, model.p + KEPT_COLUMNS
        self.counters = np.array([0.0] * LAST_ROW + [math.nan] * self._width)
        size = 0 if options.window else options.sample
        self.counters[CAPACITY], self.counters[CHANCE] = size, 1
        rows = np.empty((0, model.sample_width))
        self.arrays = kernel.SampleArrays(self.counters, rows, size, bool(options.half_life))
        self.may_grow = size > 0

    @staticmethod
    def size(model: Model, members: int, rows: int) -> int:
        most = 0 if model.options.window else model.options.sample
        return model.sample_width * min(rows, members * most)

    @property
    def rows(self) -> Floats | None:
        """In the order that they came. None if a sample is not kept, or was lost in a merge."""
        return self._in_order() if self.counters[CAPACITY] else None

    def continue_from(self, other: Sample, n: int) -> None:
        """Start with another's rows, and go on as a sample of n rows would."""
        counters, rows, size = self.counters, other._in_order(), self.arrays.size
        counters[:] = other.counters
        if self.arrays[2:] == other.arrays[2:] and len(rows) == min(n, size):
            return self._hold(other.save())
        count = min(size, n, len(rows))
        chosen = np.random.default_rng(n).choice(len(rows), count, replace=False)
        counters[CAPACITY], counters[GAP], counters[OFFERED] = size, 0, max(counters[OFFERED], n)
        counters[CHANCE] = 1.0 if self.arrays.latest or n < size else max(size, 1) / (n + 1)
        counters[DRAWS] *= not self.arrays.latest
        return self._hold(
            rows[len(rows) - count :] if self.arrays.latest else rows[np.sort(chosen)]
        )

    def keep(self, chosen: Any) -> None:
        """Only these of `rows`. Later rows fill the room at the rate that keeps the sample even."""
        if not chosen.all():
            self.counters[DRAWS] *= not self.arrays.latest
            self._hold(self._in_order()[chosen])

    def forget(self, span: Span, n: int) -> None:
        """The memory has n rows so far."""
        rows, counters, at = self.save(), self.counters, self._width - 1
        rows[span.holds(rows[:, self._width + at]), self._width : -1] = math.inf
        if span.holds(counters[LAST_ROW + at]):
            counters[LAST_ROW:] = math.inf
        stays, gone = (
            ~span.holds(self._in_order()[:, at]),
            np.sort(rows[span.holds(rows[:, at]), -1]),
        )
        self.keep(stays)
        if len(rows) == n:  # Only then is it known how far each row moves up.
            self.save()[:, -1] -= gone.searchsorted(self.save()[:, -1])
            counters[OFFERED] -= len(gone)

    def make_room(self, more: int) -> None:
        """The array grows as it fills, since many members of a fleet may have few rows."""
        needed = self.counters.item(SAMPLED) + more
        if needed > len(self.arrays.rows):
            self._hold(self.save(), 2 * int(needed))

    def merge(self, other: Sample, n: int, other_n: int) -> None:
        if other_n:
            self._draw_from_both(other, n, other_n)
        if self.counters[CAPACITY]:
            self.counters[OFFERED] += other.counters[OFFERED]

    def forget_order(self) -> None:
        # NaN would mark a first row, which a merge gives the row before it.
        self.arrays.rows[:, self._width : -1] = self.counters[LAST_ROW:] = math.inf

    def save(self) -> Floats:
        return self.arrays.rows[: int(self.counters[SAMPLED])]

    def load(self, counters: Floats, numbers: Floats, n: int) -> Floats:
        counts = counters[[SAMPLED, CAPACITY, GAP, DRAWS, OFFERED]]
        require(are_counts(counts) and 0 < counters[CHANCE] <= 1, "counts")
        require(counters[SAMPLED] <= min(n, counters[CAPACITY]), "counts")
        require(counters[CAPACITY] <= self.arrays.size, "counts")
        shape = int(counters[SAMPLED]), self.arrays.rows.shape[1]
        rows = numbers[: math.prod(shape)].reshape(shape)
        is_exact, places = counters[OFFERED] < MOST_ROWS, rows[:, -1]
        require(
            are_counts(places) and (not is_exact or (places < counters[OFFERED]).all()), "sample"
        )
        self.counters[:] = counters
        self._hold(rows)
        return numbers[rows.size :]

    def _in_order(self) -> Floats:
        return self.save()[self.save()[:, -1].argsort()]

    def _hold(self, rows: Floats, room: int = 0) -> None:
        size = self.arrays.size
        # A place of -1 marks a slot that no row has taken.
        held = np.full((min(max(len(rows), room), size), rows.shape[1]), -1.0)
        held[: len(rows)] = rows
        arrays, may_grow = self.arrays._replace(rows=held), len(held) < size
        self.arrays, self.counters[SAMPLED], self.may_grow = arrays, len(rows), may_grow

    def _draw_from_both(self, other: Sample, n: int, other_n: int) -> None:
        counters, width = self.counters, self._width
        ours, theirs = self._in_order(), other._in_order()
        for kept, count in ((len(ours), n), (len(theirs), other_n)):
            if kept < count:  # No more can be drawn evenly than either kept.
                counters[CAPACITY] = min(counters[CAPACITY], kept)
        theirs[:, -1] += counters[OFFERED]
        theirs[np.isnan(theirs[:, width]), width:-1] = counters[LAST_ROW:]
        rows, size = np.concatenate([ours, theirs]), min(int(counters[CAPACITY]), n + other_n)
        if self.arrays.latest:
            rows = rows[rows[:, self._p + KEPT_AT].argsort(kind="stable")][len(rows) - size :]
            counters[DRAWS] = 0
        elif size:
            random = np.random.default_rng([n, other_n])
            from_ours = (random.choice(n + other_n, size, replace=False) < n).sum()
            ours, theirs = random.permutation(ours), random.permutation(theirs)
            rows = np.concatenate([ours[:from_ours], theirs[: size - from_ours]])
            if size == counters[CAPACITY]:  # Where Algorithm L would stand after so many rows.
                counters[CHANCE] = random.beta(size, n + other_n - size + 1)
                counters[GAP] = random.geometric(counters[CHANCE]) - 1
        counters[LAST_ROW:] = other.counters[LAST_ROW:]
        self._hold(rows[:size])


def linked_by_time(rows: Floats, is_complete: bool) -> Floats:
    """Sampled rows, each with the row before it in time where all have one."""
    width = rows.shape[1] // 2
    times, before = rows[:, width - 1], rows[:, width:-1]
    if not len(rows) or times.min() == -math.inf:
        return rows
    if is_complete:
        order, steps_back = (
            times.argsort(kind="stable"),
            (np.diff(times) < 0).mean() if len(rows) > 1 else 0,
        )
        if steps_back < _RARE and not np.diff(times[order]).all():
            order = np.arange(len(rows))  # A clock that was set back repeats its times.
        before[order[0]], before[order[1:]] = math.nan, rows[order[:-1], :width]
    else:
        before[before[:, -1] > times] = math.inf
    return rows
