"""All that a regression remembers, and the operations on it. Not safe across threads."""

import numpy as np

from livefit.core.inputs.rows import Rows
from livefit.core.inputs.span import Span
from livefit.core.kernels import entries
from livefit.core.kernels.members import Members
from livefit.core.model import Model
from livefit.core.numerics.arrays import Floats, Ints
from livefit.core.numerics.estimate import LATEST_SIZE, Course, Estimate
from livefit.core.numerics.scoring import Trace
from livefit.core.numerics.screening import KEPT_AT, SKIP_REASONS
from livefit.core.states import Step, members, past, recent, run, tidying
from livefit.core.states.alarms import Alarms
from livefit.core.states.all_rows import AllRows
from livefit.core.states.history import History
from livefit.core.states.influence import remove_row
from livefit.core.states.jackknife import jackknife
from livefit.core.states.members import NO_TRACE, ONLY_MEMBER, blank_members, blank_record
from livefit.core.states.memory import Fading, Memory
from livefit.core.states.parts import Parts
from livefit.core.states.sample import linked_by_time
from livefit.core.states.saved import CARRIED, Saved, no_pasts
from livefit.core.states.validity import require
from livefit.core.states.widening import Widening
from livefit.core.states.window import Window
from livefit.core.statistics.figures import Snapshot

_OBJECT_BYTES = 3000  # The Python objects of a state.


def memory_for(model: Model) -> type[Memory]:
    return Window if model.options.window else Fading if model.options.half_life else AllRows


def bytes_of(model: Model, members: int, rows: int, stretches: int, as_objects: bool = True) -> int:
    """About the memory of so many regressions, with so many rows and stretches in all."""
    doubles = members * (
        len(blank_record(model)) + len(SKIP_REASONS) + Alarms.size(model) + LATEST_SIZE
    )
    doubles += memory_for(model).size(model, members, rows)
    doubles += sum(kind.size(model, members, rows) for kind in Parts.KINDS)
    doubles += History.size(model, members, stretches)
    doubles += (
        members * recent.OUTLINE_DOUBLES * (model.has_outline and (as_objects or stretches > 0))
    )
    return 8 * doubles + members * _OBJECT_BYTES * as_objects


class State:
    """One memory, with its parts and its alarms. A fleet passes in the row of one member."""

    is_fleet = False
    _course: tuple[bytes, Course | None] = b"", None

    def __init__(self, model: Model, own: Members | None = None) -> None:
        self.model = model
        self.memory = memory_for(model)(model, own or blank_members(model, 1))

    @property
    def n(self) -> int:
        return self.memory.count

    @property
    def kept(self) -> int:
        """How many raw rows it holds."""
        return min(self.n, self.model.most_kept_rows)

    fullest = kept

    @property
    def newest(self) -> float:
        """The newest time that it has seen."""
        return self.extent()[1]

    @property
    def stretches(self) -> int:
        """How many it holds in full."""
        history, carried = self.memory.history, self.memory.carried
        return (history.used if history else 0) + (carried.used if carried else 0)

    def size(
        self,
        model: Model | None = None,
        rows: int = 0,
        stretches: int = 0,
        members: int = 0,
        text: int = 0,
    ) -> int:
        """Its bytes, as they would be with more rows and stretches. The rest is for a fleet."""
        return bytes_of(model or self.model, 1, self.kept + rows, self.stretches + stretches)

    def keys(self) -> None:
        """A fleet lists its members here."""

    def all_skipped(self) -> Ints:
        return self.memory.skipped

    def extent(self) -> tuple[int, float]:
        """A bound on each of its counts, and the newest time that it has seen."""
        count, newest = members.extent_of(self.memory.own)
        return count, max(newest, self.memory.newest)

    def load_kernels(self) -> None:
        """Have those compiled that learn rows."""
        steps = self.memory.steps(Rows(np.empty((0, self.model.p)), np.empty(0)))
        entries.load(*(step.func for step in steps))

    def adopt(self, model: Model) -> None:
        """Take on what `self.model` became when it admitted rows or a merge."""
        if model.p != self.model.p:
            self.memory = memory_for(model)(model, blank_members(model, 1))
        elif model.levels != self.model.levels:
            self.memory = self.memory.widened(Widening(self.model, model))
        self.model = self.memory.model = model

    def copy(self) -> State:
        (twin := State(self.model)).load(None, self.save().joined())
        return twin

    def clear(self) -> None:
        own = self.memory.own
        members.assign(own, blank_members(self.model, 1, False))
        self.memory = memory_for(self.model)(self.model, own)

    def steps(self, rows: Rows) -> list[Step] | None:
        """`learn` as steps, for rows that leave the model as it is. None if they are too many."""
        n, memory = len(rows.y), self.memory
        if n > 1 and n > memory.most_at_once:
            return None
        steps = memory.steps(rows)
        return [*steps, tidying(memory)] if n > 1 or self.model.options.by_time else steps

    def learn(self, model: Model, rows: Rows, trace: Trace = NO_TRACE) -> int:
        """Take what `self.model.conform` returned. Returns how many of the rows were skipped."""
        self.adopt(model)
        steps = self.steps(rows) if trace is NO_TRACE else None
        return run(steps) if steps else self.memory.learn(rows, trace) + self.memory.tidy()

    trace = learn

    def merge(self, other: State) -> None:
        self.adopt(self.model.merged(other.model))
        if other.model.predictors:
            if other.model.levels != self.model.levels:
                (other := other.copy()).adopt(other.model.with_categories(self.model.categories))
            ours, theirs = self.memory, other.memory
            slot, empty = ONLY_MEMBER.slots, np.flatnonzero([not self.n])
            ours.merge_past(theirs)
            members.merge_counts(self.model, ours.own, slot, empty, other.model, theirs.own)
            ours.parts.merge(theirs.parts, ours.n, theirs.n)
            ours.merge(theirs)

    def refusal_of(self, inference: str) -> str | None:
        """Why this mode of inference would not keep its promise here, or None if it would."""
        refusal = self.model.options.refusal_of(inference)
        if (
            inference == "robust"
            and not refusal
            and self.memory.parts.kept
            and self.memory.blocks() is None
        ):
            return (
                "robust inference needs the order of the rows, which a merge or a repair loses for "
                "those that have no times or kept no history: give every row a time, or send all "
                "in order to one regression"
            )
        return refusal

    def snapshot(self, inference: str = "classical", span: Span | None = None) -> Snapshot:
        model, memory = self.model, self.memory
        if span:
            return past.snapshot(memory, span, inference)
        memory.solve(values := np.empty(model.offsets[-1]))
        estimate = Estimate(
            values, model.offsets, inference, 0, None, None, memory.latest(), memory.course(values)
        )
        if inference != "classical" and (refusal := self.refusal_of(inference)):
            raise ValueError(refusal)
        if inference == "robust":
            whole = memory.with_parts()
            estimate = jackknife(model, whole.summary, whole.blocks() or [], estimate)
        if model.options.alarm_level:
            estimate.alarms = Alarms(model, memory.own.alarms).figures()[0]  # type: ignore[index]
        return model, estimate, memory.skipped.tolist()

    def work_out_course(self, estimate: Estimate) -> None:
        """Now and not at first need, as a server must. It is kept while the rows stay the same."""
        rows = estimate.values[: estimate.offsets[1]].tobytes()
        if rows == self._course[0]:
            estimate._course = self._course[1]
        self._course = rows, estimate.course

    def sample_rows(self, span: Floats | None = None) -> Floats | None:
        """The rows of the sample in the order that they came, or None if it has none.

        `span` is that of a range's estimate. A sample serves it only if it is of all rows.
        """
        options = self.model.options
        if not options.sample or (span is not None and (options.memory or options.restart_after)):
            return None
        if (rows := self.memory.with_parts().parts.sample.rows) is None:
            return None
        is_complete = len(rows) == self.memory.n
        if span is not None:
            rows = rows[Span(*span).holds(rows[:, self.model.p + KEPT_AT])]
        return linked_by_time(rows, is_complete)

    def sampled(self, span: Floats | None = None) -> Floats:
        """The same, for a caller who cannot do without."""
        if (rows := self.sample_rows(span)) is not None:
            return rows
        if self.sample_rows() is not None:
            raise ValueError(
                "with a window, a half_life or restarts, no rows of a range are sampled"
            )
        if self.model.options.sample:
            raise ValueError("there is no sample, since a regression without one was merged in")
        raise ValueError("diagnostics and plots need rows: set the option sample, such as 1000")

    def without(self, rows: Rows) -> Snapshot:
        """The classical fit with one row left out."""
        if self.model.options.memory:
            raise ValueError("without needs a regression with no window or half_life")
        if len(rows.y) != 1:
            raise ValueError(f"without takes one point, got {len(rows.y)}")
        one, (model, estimate, skipped) = State(self.model.without_parts), self.snapshot()
        conforming, rows = model.conform(rows)
        if conforming.levels != model.levels or one.memory.learn(rows):
            raise ValueError("that point is not in the fit: it would be skipped")
        rest = remove_row(self.memory, rows, one.memory.summary)
        values = rest.solve(model.terms.design)
        return model, Estimate(values, model.offsets, alarms=estimate.alarms), skipped

    def save(self, keys: list[str] | None = None) -> Saved:
        body = [self.memory.save(), *self.memory.parts.save()]
        memory, size = self.memory, sum(each.size for each in body)
        pasts, stretches = no_pasts(1), []
        if history := memory.history:
            stretches.append(history.stretches)
            pasts[0, :CARRIED] = history.used, history.level, history.since, history.own_times
        if carried := memory.carried:
            stretches.append(carried.stretches)
            pasts[0, CARRIED] = carried.used
        return Saved(
            memory.own.skipped,
            memory.own.alarms,
            body,
            [size],
            pasts,
            stretches,
            recent.contents(memory.own.recent, ONLY_MEMBER.slots),
        )

    def load(self, keys: list[str] | None, saved: Saved) -> None:
        """Take what `save` gave, once joined. Raises ValueError if it cannot be that."""
        memory = self.memory
        numbers = memory.load(saved.bodies[0])
        memory.parts.load(numbers, memory.n)
        memory.own.skipped[:], memory.own.alarms[:] = saved.skipped, saved.alarms
        recent.merge(memory.own.recent, ONLY_MEMBER.slots, saved.recent)
        count, level, since, own_times, carried = saved.pasts[0].tolist()
        require(
            (memory.history or not count) and (isinstance(memory, Window) or not carried), "history"
        )
        if count or carried:
            History(self.model).require_valid(saved.stretches[0])
        if memory.history and count:
            memory.history.append(saved.stretches[0][: int(count)], level)
            memory.history.since, memory.history.own_times = since, bool(own_times)
        if carried and isinstance(memory, Window):
            memory.carry(saved.stretches[0][int(count) :])
        memory.start_recent()
        if not count:
            memory.start_history()
