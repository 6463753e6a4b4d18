"""How a regression remembers its rows. `all_rows` and `window` have the ways that do not fade."""

import dataclasses
import math
from collections.abc import Callable
from functools import partial

import numpy as np

from livefit.core.inputs.rows import Rows
from livefit.core.kernels.members import Members, solve_members
from livefit.core.kernels.parts import OUTCOME_SIZE
from livefit.core.kernels.sample import LAST_ROW
from livefit.core.kernels.stretches import FIRST_AT, USED
from livefit.core.kernels.summary import COUNT, LAST_AT, Summary
from livefit.core.kernels.trace import Learned
from livefit.core.model import Model
from livefit.core.numerics.arrays import LARGEST, Floats, Ints
from livefit.core.numerics.estimate import BEFORE_AT, NEWEST_Y, Course
from livefit.core.numerics.scoring import RESTARTS, Trace
from livefit.core.numerics.screening import KEPT_COLUMNS, Batch
from livefit.core.states import Step, course, members, recent, run
from livefit.core.states.alarms import Alarms
from livefit.core.states.history import History
from livefit.core.states.jackknife import FEWEST_BLOCKS, time_blocks
from livefit.core.states.members import NO_TRACE, ONLY_MEMBER, learning_step, no_skips
from livefit.core.states.parts import Parts
from livefit.core.states.recent import Contents
from livefit.core.states.validity import are_records, require
from livefit.core.states.widening import Widening

SCORED_AT_ONCE = 2**16


class Memory:
    """It keeps a record of fixed size, learns row by row, and has its parts learn the same rows."""

    carried: History | None = None  # See `Window`.

    def __init__(self, model: Model, own: Members) -> None:
        self.model, self.own, self.parts = model, own, Parts(model, own.recent)
        self.summary = Summary(own.records[0], model.p, model.k + 1)
        self.skipped: Ints = own.skipped[0]
        self.history = History(model) if model.options.has_history else None
        self._outcome = Learned(np.empty(OUTCOME_SIZE, np.int64), NO_TRACE.out)

    @staticmethod
    def size(model: Model, members: int, rows: int) -> int:
        """The doubles that it keeps beside its record. See `Part.size`."""
        return 0

    @property
    def n(self) -> int:
        return int(self.summary.values[COUNT])

    @property
    def count(self) -> int:
        """The rows in the fit. A window has more than n while it carries stretches."""
        return self.n

    @property
    def newest(self) -> float:
        """The newest time of a row that its record does not cover."""
        return -math.inf

    @property
    def most_at_once(self) -> int:
        """How many rows `steps` takes."""
        return SCORED_AT_ONCE

    def expiring(self, newest: float) -> int:
        """How many kept rows a row of this time would push out."""
        return 0

    def steps(self, rows: Rows, trace: Trace = NO_TRACE) -> list[Step]:
        """What it takes to learn these rows. Nothing that counts changes until they run."""
        batch = self.model.batch(rows)
        learned, kept = self._room_for_learned(batch)
        steps = [learning_step(self.model, self.own, ONLY_MEMBER, batch, trace, learned)]
        if self.parts.kept:
            steps.append(self.parts.step(self.summary.copy(), no_skips(), kept, learned.outcome))
        return steps + self._history_steps(rows, batch, learned)

    def tidy(self) -> int:
        """A last step, which frees spare room. An interrupt here loses nothing."""
        if self.history:
            self.history.tidy()
        return 0

    def learn(self, rows: Rows, trace: Trace = NO_TRACE) -> int:
        """Returns how many of the rows were not usable."""
        return sum(
            run(self.steps(rows.cut(start, start + SCORED_AT_ONCE), trace_from(trace, start)))
            for start in range(0, len(rows.y) or 1, SCORED_AT_ONCE)
        )

    def merge(self, other: Memory) -> None:
        members.merge_records(self.model, self.own, ONLY_MEMBER.slots, other.own.records.copy())

    def solve(self, out: Floats) -> None:
        solve_members(self.own, ONLY_MEMBER.slots, self.model.terms.design, out[None])

    def all_rows(self) -> Floats | None:
        """The columns [x, y, weight, at] of all its rows, if it still has them."""
        rows = self.parts.sample.rows
        is_complete = rows is not None and len(rows) == self.n
        return rows[:, : self.model.p + KEPT_COLUMNS].T if is_complete else None  # type: ignore[index]

    def past(self, option: bool | str | None = None) -> History:
        """Its history. Without one, the best that its contents make, laid out as `option` says."""
        if self.history and (self.history.used or not self.n):
            return self.history
        model = self.model
        if option is not None:
            model = dataclasses.replace(
                model, options=dataclasses.replace(model.options, history=option)
            )
        history = History(model)
        history.since = self.history.since if self.history else -math.inf
        if self.carried:
            history.merge(self.carried)
        if (rows := self.all_rows()) is not None:
            history.learn_kept(batch_of_kept(rows))
        elif self.n:
            history.append(self._as_stretches(history))
        options, newest = self.model.options, self.summary.values[LAST_AT]
        has_restarted = options.restart_after and self.own.alarms[0, RESTARTS]
        if len(dated := history.dated) and (options.window or has_restarted):
            history.since = float(dated[0, FIRST_AT])
        elif not len(dated) and newest > -math.inf:
            history.since = math.nextafter(newest, math.inf)
        return history

    def forget_order(self) -> None:
        """Take note that the rows came in an order that means nothing. Their times still do."""
        if self.history and self.history.used:
            self.parts.blocks.forget_order()
        else:
            self.parts.forget_order()

    def start_history(self) -> None:
        """From the rows that it has, if they are dated."""
        is_dated = max(self.newest, self.summary.values[LAST_AT]) > -math.inf
        if self.history and is_dated:
            history = self.history = self.past()
            if self.model.labels.time_column is not None and len(history.dated):
                history.own_times = True

    def course(self, values: Floats) -> Callable[[], Course | None] | None:
        """What the estimate that has these values needs, to work out its course later."""
        if (history := self.history) and history.own_times:
            return partial(course.of_history, self.model, history.mark(), values)
        return course.of_own_outline(self.own.recent, values)

    def latest(self) -> Floats:
        return self.own.recent.latest[0].copy()  # type: ignore[no-any-return]

    def recent(self) -> Contents:
        """With an outline from the history, if that has taken its place."""
        contents = recent.contents(self.own.recent, ONLY_MEMBER.slots)
        if self.history and self.history.own_times:
            outline = self._outline_of(self.history)
            contents.counters[:] = outline.counters
            return contents._replace(stretches=outline.stretches)
        return contents

    def start_recent(self) -> None:
        """From the sample and the blocks, for a state with rows but no newest readings."""
        own, blocks = self.own.recent, self.parts.blocks.save()
        if not self.n or not math.isnan(own.latest[0, NEWEST_Y]):
            return
        if recent.is_kept(own) and not own.outlines.item(USED):
            recent.merge(own, ONLY_MEMBER.slots, Contents.of_summaries(self.model, blocks))
        y, _, at = self.parts.sample.counters[-KEPT_COLUMNS:]
        if at == self.summary.values[LAST_AT]:
            own.latest[0, :BEFORE_AT] = at, y

    def merge_past(self, other: Memory) -> None:
        """Before the memories themselves merge."""
        if self.history:
            theirs = other.past(self.model.options.history)
            if self.history.used or len(theirs.dated) or theirs.since > -math.inf:
                self.history = self.past()
                self.history.merge(theirs)
        recent.merge(self.own.recent, ONLY_MEMBER.slots, other.recent())
        if self.history and self.history.own_times:
            recent.void(self.own.recent)

    def rebuild(self, history: History) -> None:
        """Have just the rows of this history, which is laid out for our model."""
        stretches, blocks = history.stretches, self.parts.blocks
        whole = history.joined(stretches, np.array([0, len(stretches)])) if len(stretches) else None
        self.summary.values[:] = (
            members.blank_record(self.model) if whole is None else history.shares(whole)[0]
        )
        if len(history.undated):  # Only a whole sample still knows the order of those.
            blocks.forget_order()
            if (
                (rows := self.all_rows()) is not None
                and self.model.options.has_parts
                and not self.model.options.memory
            ):
                ordered, batch = (
                    Parts(self.model, recent.blank(1, False, self.own.recent.half_life)),
                    batch_of_kept(rows),
                )
                ordered.step(self.summary.copy(), no_skips(), batch._replace(at=batch.at[:0]))()
                blocks.hold(ordered.blocks.summaries or [])
        elif not self.model.options.half_life:
            blocks.hold(time_blocks(history, history.of_the_fit()))
        self.own.recent.outlines[:] = 0
        recent.merge(self.own.recent, ONLY_MEMBER.slots, self._outline_of(history))
        if self.history and history.own_times:
            recent.void(self.own.recent)
        self.history = self.history and history

    def take_over(self, old: Memory) -> None:
        """Go on from a memory of the same kind, whose parts or history may differ from ours."""
        self.merge_past(old)
        self.summary.values[:] = old.summary.values
        self.parts.sample.continue_from(old.parts.sample, self.n)
        if (blocks := old.parts.blocks.summaries) is not None:
            self.parts.blocks.hold(blocks)
        elif self.n:
            self.parts.blocks.forget_order()

    def widened(self, widening: Widening) -> Memory:
        """The same for a model with more levels or predictors."""
        wide = type(self)(widening.new, members.widened(self.own, widening))
        wide.history = self.history and self.history.widened(widening)
        if not self.parts.kept:
            return wide
        wide.parts.blocks.load(
            self.parts.blocks.counters, widening.summaries(self.parts.blocks.save()).ravel(), self.n
        )
        counters, rows = self.parts.sample.counters, self.parts.sample.save()
        counters = np.append(counters[:LAST_ROW], widening.raw(counters[LAST_ROW:]))
        rows = np.hstack(list(map(widening.raw, np.hsplit(rows, [self.model.p + KEPT_COLUMNS]))))
        wide.parts.sample.load(counters, rows.ravel(), self.n)
        return wide

    def blocks(self) -> list[Summary] | None:
        """Those of robust inference: by time if rows have their own, and else as they came."""
        history, counted = self.history, self.parts.blocks.summaries
        if not (history and history.used) or (counted is not None and not history.own_times):
            return counted
        stretches = history.of_the_fit()
        if stretches[:, COUNT].sum() != self.n or (stretches[:1, FIRST_AT] == -math.inf).any():
            return counted
        blocks = time_blocks(history, stretches)
        largest = max((block.values[COUNT] for block in blocks), default=0)
        # Rows that share a few times tell more by their order, if that is known.
        is_even = largest <= max(2 * self.n / FEWEST_BLOCKS, 1)
        return blocks if is_even or (counted is None and len(blocks) > 2) else counted

    def _as_stretches(self, history: History) -> Floats:
        blocks = self.parts.blocks.save()
        summaries = blocks if len(blocks) else self.own.records
        return history.made_of(summaries, members.oldest_times(self.model, summaries, self.own))

    def _outline_of(self, history: History) -> Contents:
        stretches = history.stretches
        in_fit = (
            history.summaries(stretches)
            if self.model.options.half_life
            else history.shares(stretches)
        )
        return Contents.of_summaries(self.model, in_fit[history.shares(stretches)[:, COUNT] > 0])

    def _room_for_learned(self, batch: Batch) -> tuple[Learned, Batch]:
        """If spikes are skipped, only the kernel knows which rows it learns. Also returns those."""
        most_pending = (self.model.options.restart_after or 0) + self.model.first_rows
        if not (most_pending and (self.parts.kept or self.history)):
            return self._outcome, batch
        room = np.empty((self.model.p + KEPT_COLUMNS, len(batch.y) + most_pending))
        return Learned(self._outcome.outcome, room), batch_of_kept(room)

    def _history_for(self, rows: Rows, batch: Batch) -> History | None:
        """Undated rows cost a history nothing until there is a dated one."""
        if (history := self.history) is None:
            return None
        if not history.used:
            if not len(batch.at):
                return None
            history = self.history = self.past()
        if not (history.own_times or rows.stamped) and len(batch.at):
            history.own_times = True
            recent.void(self.own.recent)  # The history is finer.
        return history

    def _history_steps(
        self, rows: Rows, batch: Batch, learned: Learned | None = None
    ) -> list[Step]:
        """They follow those of the sample."""
        if not (history := self._history_for(rows, batch)):
            return []
        if learned and len(learned.rows):
            if Alarms(self.model, self.own.alarms).may_redo:
                history.move()
            return history.steps(
                batch_of_kept(learned.rows), self.parts.sample.arrays.rows, learned.outcome
            )
        return history.steps(batch, self.parts.sample.arrays.rows)

    def with_parts(self) -> Memory:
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

    def _as_stretches(self, history: History) -> Floats:
        """What has faded is part of no range, and so stands with the undated rows."""
        empty = Summary.empty(self.summary.p, self.summary.m).values[None]
        return history.made_of(empty, np.array([-math.inf]), self.own.records)


def batch_of_kept(columns: Floats) -> Batch:
    """From the columns [x, y, weight, at] of rows that were kept."""
    y, weight, at = columns[-KEPT_COLUMNS:]
    return Batch(columns[:-KEPT_COLUMNS].T, y, weight, at, LARGEST)


def trace_from(trace: Trace, start: int) -> Trace:
    return trace if trace is NO_TRACE else trace._replace(start=trace.start + start)
