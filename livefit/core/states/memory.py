"""How a regression remembers its rows: all of them alike, or fading. `window` has the third way."""

import math

import numpy as np

from livefit.core.inputs.rows import Rows
from livefit.core.kernels.blocks import merge_tiles
from livefit.core.kernels.bulk import learn_groups
from livefit.core.kernels.members import Members, solve_members
from livefit.core.kernels.parts import learn
from livefit.core.kernels.summary import COUNT, Summary, merge_in_place, solve_into
from livefit.core.kernels.trace import Learned
from livefit.core.model import Model
from livefit.core.numerics.arrays import LARGEST, Floats, Ints
from livefit.core.numerics.scoring import Trace
from livefit.core.numerics.screening import KEPT_COLUMNS, Batch
from livefit.core.states import Step, members, run
from livefit.core.states.alarms import Alarms
from livefit.core.states.members import NO_TRACE, ONLY_MEMBER, learning_step, no_skips
from livefit.core.states.parts import Parts
from livefit.core.states.validity import are_records, require
from livefit.core.threads import in_threads

# A large batch is cut into shares of this many values, each summarised by some thread. The cuts do
# not depend on the number of cores, and so neither do the figures.
SHARE = 2**21
_TILES_IN_SHARE = 32
_SCORED_AT_ONCE = 2**16


class Memory:
    """It keeps a record of fixed size, learns row by row, and has its parts learn the same rows."""

    def __init__(self, model: Model, own: Members) -> None:
        self.model, self.own, self.parts = model, own, Parts(model)
        self.summary = Summary(own.records[0], model.p, model.k + 1)
        self.skipped: Ints = own.skipped[0]
        self._outcome = Learned(np.empty(3, np.int64), NO_TRACE.out)

    @staticmethod
    def size(model: Model, members: int, rows: int) -> int:
        """The doubles that it keeps beside its record. See `Part.size`."""
        return 0

    @property
    def n(self) -> int:
        return int(self.summary.values[COUNT])

    @property
    def newest(self) -> float:
        """The newest time of a row that its record does not cover."""
        return -math.inf

    @property
    def most_at_once(self) -> int:
        """How many rows `steps` takes."""
        return _SCORED_AT_ONCE

    def expiring(self, newest: float) -> int:
        """How many kept rows a row of this time would push out."""
        return 0

    def steps(self, rows: Rows, trace: Trace = NO_TRACE) -> list[Step]:
        """What it takes to learn these rows. Nothing that counts changes until they run."""
        model, batch = self.model, self.model.batch(rows)
        learned, for_parts = self._outcome, batch
        if not self.parts.kept:
            return [learning_step(model, self.own, ONLY_MEMBER, batch, trace, learned)]
        if most_pending := model.options.restart_after:
            room = np.empty((model.p + KEPT_COLUMNS, len(rows.y) + most_pending))
            learned, for_parts = Learned(learned.outcome, room), batch_of_kept(room)
        return [
            learning_step(model, self.own, ONLY_MEMBER, batch, trace, learned),
            self.parts.step(self.summary.copy(), no_skips(), for_parts, learned.outcome),
        ]

    def tidy(self) -> int:
        """A last step, which frees the room of expired rows. An interrupt here loses nothing."""
        return 0

    def learn(self, rows: Rows, trace: Trace = NO_TRACE) -> int:
        """Returns how many of the rows were not usable."""
        return sum(
            run(self.steps(rows.cut(start, start + _SCORED_AT_ONCE), trace_from(trace, start)))
            for start in range(0, len(rows.y) or 1, _SCORED_AT_ONCE)
        )

    def merge(self, other: "Memory") -> None:
        members.merge_records(self.model, self.own, ONLY_MEMBER.slots, other.own.records.copy())

    def solve(self, out: Floats) -> None:
        solve_members(self.own, ONLY_MEMBER.slots, self.model.terms.design, out[None])

    def with_parts(self) -> "Memory":
        """A memory of the same rows that has its blocks and its sample."""
        return self

    def save(self) -> Floats:
        return self.summary.values

    def load(self, numbers: Floats) -> Floats:
        """Take what `save` gave, and return the numbers that follow it."""
        record, blank = numbers[: len(self.summary.values)], members.blank_record(self.model)
        require(len(record) == len(blank), "summary")
        require(are_records(self.model, record[None], blank), "summary")
        self.summary.values[:] = record
        return numbers[len(record) :]


class Fading(Memory):
    """Rows fade with a half-life, so each must be learned in its turn."""


class AllRows(Memory):
    """Every row counts alike, so rows that are not scored can be learned in bulk."""

    @property
    def most_at_once(self) -> int:
        is_scored = self.model.options.alarm_level
        return _SCORED_AT_ONCE if is_scored else 2 * SHARE // self.summary.m - 1

    def steps(self, rows: Rows, trace: Trace = NO_TRACE) -> list[Step]:
        if self.model.options.alarm_level or trace is not NO_TRACE:
            return super().steps(rows, trace)
        return [self.parts.step(self.summary, self.skipped, self.model.batch(rows))]

    def learn(self, rows: Rows, trace: Trace = NO_TRACE) -> int:
        options, is_large = self.model.options, len(rows.y) > self.most_at_once
        if trace is NO_TRACE and not options.alarm_level:
            return self._learn_in_threads(rows) if is_large else run(self.steps(rows))
        if len(rows.y) > _SCORED_AT_ONCE and not options.restart_after:
            return self._score_in_threads(rows, trace)
        return super().learn(rows, trace)

    def merge(self, other: Memory) -> None:
        merge_in_place(self.summary, other.summary)

    def solve(self, out: Floats) -> None:
        solve_into(self.summary, self.model.options.intercept, out)

    def _learn_in_threads(self, rows: Rows) -> int:
        """Summarise tiles side by side, then merge them in order."""
        model, batch, n = self.model, self.model.batch(rows), len(rows.y)
        edges = np.append(np.arange(0, n, SHARE // self.summary.m // _TILES_IN_SHARE), n)
        tiles, skipped, *_ = members.blank_members(model, len(edges) - 1)

        def summarise(first: int) -> None:
            share = slice(first, first + _TILES_IN_SHARE)
            learn_groups(tiles[share], skipped[share], edges[first:], model.terms.design, batch)

        in_threads(summarise, range(0, len(tiles), _TILES_IN_SHARE))
        # The blocks and the sample learn apart here, so each is paired with one that keeps nothing.
        (blocks, sample), absent = self.parts.arrays(n), Parts(model.without_parts).arrays(0)
        design, i = model.terms.design, 0
        while (i := i + merge_tiles(self.summary, blocks, tiles[i:])) < len(tiles):
            straddling = model.batch(rows.cut(edges[i], edges[i + 1]))
            only_blocks = absent._replace(blocks=blocks)
            learn(self.summary, no_skips(), only_blocks, design, straddling, no_skips()[:0])
            i += 1
        self.skipped += skipped.sum(axis=0)
        outcome = np.array([n, skipped.sum(), 0], np.int64)
        learn(self.summary, no_skips(), absent._replace(sample=sample), design, batch, outcome)
        return int(skipped.sum())

    def _score_in_threads(self, rows: Rows, trace: Trace) -> int:
        """Learning in bulk costs a fiftieth of scoring, and gives each share its first fit."""
        starts = range(0, len(rows.y), _SCORED_AT_ONCE)
        shares = [rows.cut(start, start + _SCORED_AT_ONCE) for start in starts]
        scratch = [members.blank_members(self.model, 1) for _ in shares]
        for share, own in zip(shares, scratch, strict=True):
            own.records[:] = self.own.records
            self.parts.step(self.summary, self.skipped, self.model.batch(share))()

        def score(i: int) -> int:
            batch, part = self.model.batch(shares[i]), trace_from(trace, starts[i])
            return learning_step(self.model, scratch[i], ONLY_MEMBER, batch, part)()

        skips, alarms = in_threads(score, range(len(shares))), Alarms(self.model, self.own.alarms)
        for share, own, unusable in zip(shares, scratch, skips, strict=True):
            alarms.follow_with(own.alarms[0], len(share.y) - unusable)
        return sum(skips)


def batch_of_kept(columns: Floats) -> Batch:
    """From the columns [x, y, weight, at] of rows that were kept."""
    y, weight, at = columns[-KEPT_COLUMNS:]
    return Batch(columns[:-KEPT_COLUMNS].T, y, weight, at, LARGEST)


def trace_from(trace: Trace, start: int) -> Trace:
    return trace if trace is NO_TRACE else trace._replace(start=start)
