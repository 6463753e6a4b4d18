"""What a regression keeps of its past: a summary for each stretch of time."""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from livefit.core import threads
from livefit.core.kernels import history as kernel
from livefit.core.kernels.history import NEWEST, SETTLED, VOIDED, HistoryArrays
from livefit.core.kernels.stretches import (
    COUNTS,
    FIRST_AT,
    LEVEL,
    UNKNOWN,
    USED,
    WIDTHS,
    Layout,
    cut_into,
)
from livefit.core.kernels.summary import COUNT, LAST_AT, Summary, starts_of
from livefit.core.model import Model
from livefit.core.numerics.arrays import Floats, Ints
from livefit.core.numerics.screening import REASONS, USABLE, Batch
from livefit.core.states import Step, members, run
from livefit.core.states.layouts import layout_of, most_stretches
from livefit.core.states.validity import are_records, require
from livefit.core.states.widening import Widening

NO_OUTCOME, NO_SAMPLE = np.empty(0, np.int64), np.empty((0, 0))
# numpy sorts several times as fast as a kernel, and fastest within the cache.
_FEWEST_TO_PRESORT, _SORTED_AT_ONCE = 2048, 2**16
_AT_ONCE = 2**18  # One bad row makes the kernel copy all the others.
_SLACK, _RARE = 32, 0.05  # See `cut_loosely` and `take_tiles`.


type Mark = tuple[Floats, Floats]


class Cut(NamedTuple):
    """The stretches that sorted times make, oldest first."""

    starts: Ints
    widths: Floats
    level: float  # As `History.level`.


def cut_at_edges(times: Floats, layout: Layout, least: int = 0) -> Cut:
    out = np.empty((2, min(len(times), most_stretches(layout))))
    count, level = cut_into(times, layout, least, out)
    starts, widths = out[:, :count][:, ::-1]
    return Cut(starts.astype(np.int64), widths, layout.ladder[WIDTHS, level])


def stretch_width(model: Model) -> int:
    options = model.options
    has_share = options.half_life or (options.restart_after and not options.window)
    share = len(members.blank_record(model)) if has_share else 0
    return starts_of(model.p, model.k + 1)[2] + share + 1


class History:
    def __init__(self, model: Model) -> None:
        self.model, self._size = model, starts_of(model.p, model.k + 1)[2]
        self.layout, self._design = layout_of(model), model.terms.design
        self._most = most_stretches(self.layout)
        counters = np.zeros(kernel.COUNTERS)
        counters[NEWEST] = -math.inf
        table = np.empty((0, stretch_width(model)))
        self._arrays = HistoryArrays(counters, table, self.layout, members.half_life_of(model))
        self.since = -math.inf  # It lacks the rows from before this time.
        self.own_times = False  # Some rows came with a time, and were not dated by the clock.

    def mark(self) -> Mark:
        """All that `at` needs. It is cheap, since the rows in use never change."""
        return self._arrays.counters.copy(), self._arrays.table

    @classmethod
    def at(cls, model: Model, mark: Mark) -> History:
        """As it was, to be read."""
        history = cls(model)
        history._arrays = history._arrays._replace(counters=mark[0], table=mark[1])
        return history

    @staticmethod
    def size(model: Model, members: int, rows: int) -> int:
        """The doubles that so many members take, who between them have so many stretches."""
        if not model.options.has_history:
            return 0
        return stretch_width(model) * min(rows, members * most_stretches(layout_of(model))) * 5 // 4

    @property
    def used(self) -> int:
        """How many stretches it holds, settled or not."""
        return int(self._arrays.counters.item(USED))

    @property
    def level(self) -> float:
        """The width in seconds that its oldest rows have come to."""
        return float(self.layout.ladder[WIDTHS, self._step])

    @property
    def _step(self) -> int:
        return int(self._arrays.counters[LEVEL])

    @property
    def stretches(self) -> Floats:
        """In order of time, after any that holds the undated rows. They never change."""
        if self._arrays.counters[SETTLED] < self.used:
            self._settle()
        return self._arrays.table[: self.used]

    @property
    def dated(self) -> Floats:
        return self.stretches[len(self.undated) :]

    @property
    def undated(self) -> Floats:
        first = self.stretches[:1]
        return first.compress(first[:, FIRST_AT] == -math.inf, axis=0)

    def of_the_fit(self) -> Floats:
        """The stretches with only the rows that are in the fit, which must not fade."""
        shares = self.shares(self.stretches)[:, : self._size]
        return self.made_of(shares, self.stretches[:, FIRST_AT])[shares[:, COUNT] > 0]

    def summaries(self, stretches: Floats) -> Floats:
        return stretches[:, : self._size]

    def shares(self, stretches: Floats) -> Floats:
        """What each adds to the memory's record."""
        has_share = stretches.shape[1] > self._size + 1
        return stretches[:, self._size * has_share : FIRST_AT]

    def steps(
        self, batch: Batch, sample: Floats = NO_SAMPLE, outcome: Ints = NO_OUTCOME
    ) -> list[Step]:
        """See `kernels.history.learn_history`."""
        room, late, parts = len(batch.y), False, [batch]
        if room >= _FEWEST_TO_PRESORT and not len(outcome):
            late = not kernel.are_sorted(batch.at)
            cuts = threads.shares(room, _SORTED_AT_ONCE if late else _AT_ONCE)
            parts = [_taken(batch, cut) for cut in cuts]
            parts = (
                threads.in_threads(lambda part: _taken(part, part.at.argsort()), parts)
                if late
                else parts
            )
            room = min(room, len(parts) * self._most)
        self._make_room(room)
        learn, arrays, design = kernel.learn_history, self._arrays, self._design
        return [partial(learn, arrays, sample, design, outcome, late, each) for each in parts]

    def take_tiles(self, tiles: Floats, edges: Ints, cut: Cut, batch: Batch) -> bool:
        """Take the summaries of sorted rows between these edges, which `cut_loosely` gave.

        Returns False, with nothing changed, if the rows are late or too many were skipped.
        """
        counts, firsts = tiles[:, COUNT], batch.at[edges[:-1]]
        emptied = np.count_nonzero(np.add.reduceat(counts, edges.searchsorted(cut.starts)) == 0)
        is_late = firsts[0] < self._arrays.counters[NEWEST]
        if is_late or emptied > _SLACK // 2 or counts.sum() < (1 - _RARE) * len(batch.y):
            return False
        starts_badly = ~self._is_usable(batch, edges[:-1]) & (counts > 0)
        for i in np.flatnonzero(starts_badly):
            rows = np.arange(edges[i], edges[i + 1])
            firsts[i] = batch.at[rows[self._is_usable(batch, rows).argmax()]]
        self.append(self.made_of(tiles, firsts)[counts > 0], cut.level)
        return True

    def tidy(self) -> None:
        """Free the room that a large batch took."""
        if len(self._arrays.table) > self._most * 5 // 4:
            self._settle()

    def learn_kept(self, batch: Batch) -> None:
        """Rows that a window or a sample kept, in the order that they came."""
        run(self.steps(batch, NO_SAMPLE, np.array([len(batch.y), 0, 0, 0], np.int64)))

    def cut_loosely(self, times: Floats) -> Cut:
        """Finer than need be, so that it still serves if some cells have no usable row."""
        ladder, cells, depth = self.layout
        ladder = ladder + np.outer([0, _SLACK], ladder[COUNTS] > 0)
        return cut_at_edges(times, Layout(ladder, cells + _SLACK, depth), self._step)

    def edges(self) -> tuple[Floats, Floats]:
        """Where each dated stretch starts and ends: at round times, if its neighbours allow."""
        stretches = self.stretches
        firsts, lasts = stretches[:, FIRST_AT], stretches[:, LAST_AT]
        widths = cut_at_edges(firsts, self.layout, self._step).widths
        starts, ends = np.floor(firsts / widths) * widths, (np.floor(lasts / widths) + 1) * widths
        starts[1:] = np.where(starts[1:] > lasts[:-1], starts[1:], firsts[1:])
        ends[:-1] = np.minimum(ends[:-1], starts[1:])
        starts[firsts == UNKNOWN] = -math.inf
        return starts[firsts > -math.inf], ends[firsts > -math.inf]

    def joined(self, stretches: Floats, edges: Ints) -> Floats:
        """Row k joins those from edges[k] to edges[k + 1], of which there must be some."""
        out = np.empty((len(edges) - 1, stretches.shape[1]))
        table, counters = np.ascontiguousarray(stretches), np.zeros(kernel.COUNTERS)
        arrays = self._arrays._replace(counters=counters, table=table)
        kernel.join_runs(
            arrays, np.ascontiguousarray(edges, np.int64), self.model.terms.design, out
        )
        return out

    def whole(self, stretches: Floats) -> Summary:
        """The summary of all their rows."""
        whole = Summary.empty(self.model.p, self.model.k + 1)
        if len(stretches):
            whole.values[:] = self.joined(stretches, np.array([0, len(stretches)]))[0, : self._size]
        return whole

    def made_of(self, summaries: Floats, firsts: Floats, shares: Floats | None = None) -> Floats:
        """Stretches of this history's width. Without `shares`, all their rows are in the fit."""
        room = self._arrays.table.shape[1] - self._size - 1
        return np.column_stack(
            [summaries, (summaries if shares is None else shares)[:, :room], firsts]
        )

    def append(self, stretches: Floats, level: float = 0.0) -> None:
        """`level` is that of the history that they come from."""
        self._make_room(len(stretches))
        counters, table, *_ = self._arrays
        table[self.used : self.used + len(stretches)] = stretches
        widths = self.layout.ladder[WIDTHS]
        counters[LEVEL] = max(counters[LEVEL], widths[1:].searchsorted(level, "right"))
        counters[NEWEST] = stretches[:, LAST_AT].max(initial=counters[NEWEST])
        counters[USED] += len(stretches)
        self._settle()

    def merge(self, other: History) -> None:
        # Rows from before their restart would count here, if we keep no shares.
        theirs = (
            other.stretches
            if stretch_width(self.model) >= stretch_width(other.model)
            else other.of_the_fit()
        )
        summaries, shares = other.summaries(theirs), other.shares(theirs)
        stretches = self.made_of(summaries, theirs[:, FIRST_AT], shares)
        self.append(stretches, other.level)
        self.since, self.own_times = max(self.since, other.since), self.own_times | other.own_times

    def holding(self, stretches: Floats, model: Model | None = None) -> History:
        """A history that is otherwise the same."""
        twin = History(model or self.model)
        twin.append(stretches, self.level if len(stretches) else 0.0)
        twin.since, twin.own_times = self.since, self.own_times
        return twin

    def widened(self, widening: Widening) -> History:
        return self.holding(widening.summaries(self.stretches), widening.new)

    def move(self) -> None:
        """To a table of its own, so that its rows in use may change without changing a `mark`."""
        self._arrays = self._arrays._replace(table=self._arrays.table.copy())

    def require_valid(self, stretches: Floats) -> None:
        model, blank = self.model, members.blank_record(self.model)
        summaries, shares = self.summaries(stretches), self.shares(stretches)
        firsts, lasts = stretches[:, FIRST_AT], stretches[:, LAST_AT]
        is_dated = (firsts >= UNKNOWN) & (firsts <= lasts) & (stretches[:, COUNT] > 0)
        require((is_dated | ((firsts == -math.inf) & (lasts == -math.inf))).all(), "history")
        require(are_records(model, summaries, blank[: self._size]), "history")
        require(are_records(model, shares, blank), "history")

    def _is_usable(self, batch: Batch, rows: Ints) -> Any:
        return self.model.terms.screen(_taken(batch, rows))[self._design.m + REASONS] == USABLE

    def _make_room(self, more: int) -> None:
        if self._arrays.counters.item(USED) + more > len(self._arrays.table):
            self._settle(more)

    def _settle(self, room: int = 0) -> None:
        """Move to a new table. An interrupt here loses nothing."""
        counters, table, *_ = arrays = self._arrays
        most = min(self.used, self._most)
        settled = np.empty((most + max(room, most // 4, 4), table.shape[1]))
        if counters[SETTLED] == self.used and not counters[VOIDED]:
            settled[:most] = table[:most]
        else:
            count, level = kernel.settle(arrays, self._design, settled)
            counters = np.array([count, level, count, 0, counters[NEWEST]], float)
        self._arrays = arrays._replace(counters=counters, table=settled)


def _taken(batch: Batch, rows: Ints | slice) -> Batch:
    x, y, weight, at = (column[rows] if len(column) else column for column in batch[:4])
    return Batch(x, y, weight, at, batch.horizon)
