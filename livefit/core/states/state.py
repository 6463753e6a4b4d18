"""All that a regression remembers, and the operations on it. Not safe across threads."""

from typing import NamedTuple

import numpy as np

from livefit.core.inputs.rows import Rows
from livefit.core.kernels.members import Members
from livefit.core.model import Model
from livefit.core.numerics.arrays import Floats, Ints
from livefit.core.numerics.estimate import Estimate
from livefit.core.numerics.scoring import Trace
from livefit.core.numerics.screening import SKIP_REASONS
from livefit.core.states import Step, members, run
from livefit.core.states.alarms import Alarms
from livefit.core.states.influence import remove_row
from livefit.core.states.jackknife import jackknife
from livefit.core.states.members import NO_TRACE, ONLY_MEMBER, blank_members, blank_record
from livefit.core.states.memory import AllRows, Fading, Memory
from livefit.core.states.parts import Parts
from livefit.core.states.window import Window
from livefit.core.statistics.figures import Snapshot

_OBJECT_BYTES = 3000  # The Python objects of a state.


class Saved(NamedTuple):
    """Some members as numbers, in order."""

    skipped: Ints
    alarms: Floats
    bodies: list[Floats]
    sizes: list[int] | None  # Of each member's body. None if all are bare records.

    def joined(self) -> "Saved":
        """With the bodies as one flat array, as `load` takes them."""
        return self._replace(bodies=[np.concatenate([[], *self.bodies], axis=None)])


def memory_for(model: Model) -> type[Memory]:
    return Window if model.options.window else Fading if model.options.half_life else AllRows


def bytes_of(model: Model, members: int, rows: int, as_objects: bool = True) -> int:
    """About the memory of so many regressions, which between them were given so many rows."""
    doubles = members * (len(blank_record(model)) + len(SKIP_REASONS) + Alarms.size(model))
    doubles += memory_for(model).size(model, members, rows)
    doubles += sum(kind.size(model, members, rows) for kind in Parts.KINDS)
    return 8 * doubles + members * _OBJECT_BYTES * as_objects


class State:
    """One memory, with its parts and its alarms. A fleet passes in the row of one member."""

    is_fleet = False

    def __init__(self, model: Model, own: Members | None = None) -> None:
        self.model = model
        self.memory = memory_for(model)(model, own or blank_members(model, 1))

    @property
    def n(self) -> int:
        return self.memory.n

    @property
    def kept(self) -> int:
        """How many raw rows it holds."""
        return min(self.n, self.model.most_kept_rows)

    def size(
        self, model: Model | None = None, rows: int = 0, members: int = 0, text: int = 0
    ) -> int:
        """Its bytes, or what they would be with more rows. The rest is for a fleet."""
        return bytes_of(model or self.model, 1, self.kept + rows)

    def keys(self) -> None:
        """A fleet lists its members here."""

    def all_skipped(self) -> Ints:
        return self.memory.skipped

    def extent(self) -> tuple[int, float]:
        """A bound on each of its counts, and the newest time that it has seen."""
        count, newest = members.extent_of(self.memory.own)
        return count, max(newest, self.memory.newest)

    def load_kernels(self) -> None:
        """Have those compiled that learning and reading need."""
        run(self.memory.steps(Rows(np.empty((0, self.model.p)), np.empty(0))))
        self.snapshot()

    def adopt(self, model: Model) -> None:
        """Take on what `self.model` became when it admitted rows or a merge."""
        if model.p != self.model.p:
            self.memory = memory_for(model)(model, blank_members(model, 1))
        self.model = model

    def copy(self) -> "State":
        (twin := State(self.model)).load(None, self.save().joined())
        return twin

    def clear(self) -> None:
        own = self.memory.own
        members.assign(own, blank_members(self.model, 1))
        self.memory = memory_for(self.model)(self.model, own)

    def steps(self, rows: Rows) -> list[Step] | None:
        """`learn` as steps, for rows that leave the model as it is. None if they are too many."""
        n, memory = len(rows.y), self.memory
        if n > 1 and n > memory.most_at_once:
            return None
        steps = memory.steps(rows)
        return [*steps, memory.tidy] if self.model.options.by_time else steps

    def learn(self, model: Model, rows: Rows, trace: Trace = NO_TRACE) -> int:
        """Take what `self.model.conform` returned. Returns how many of the rows were skipped."""
        self.adopt(model)
        steps = self.steps(rows) if trace is NO_TRACE else None
        return run(steps) if steps else self.memory.learn(rows, trace)

    def merge(self, other: "State") -> None:
        self.adopt(self.model.merged(other.model))
        if other.model.predictors:
            ours, theirs = self.memory, other.memory
            slot, empty = ONLY_MEMBER.slots, np.flatnonzero([not self.n])
            members.merge_counts(self.model, ours.own, slot, empty, other.model, theirs.own)
            ours.parts.merge(theirs.parts, ours.n, theirs.n)
            ours.merge(theirs)

    def refusal_of(self, inference: str) -> str | None:
        """Why this mode of inference would not keep its promise here, or None if it would."""
        refusal = self.model.options.refusal_of(inference)
        is_mixed = self.memory.parts.kept and self.memory.parts.blocks.summaries is None
        if inference == "robust" and not refusal and is_mixed:
            return (
                "robust inference needs consecutive rows, and a merge brought in some that overlap "
                "in time, are unsorted, have no times, or kept no blocks: send all rows in order "
                "to one regression"
            )
        return refusal

    def snapshot(self, inference: str = "classical") -> Snapshot:
        model, memory = self.model, self.memory
        memory.solve(values := np.empty(model.offsets[-1]))
        estimate = Estimate(values, model.offsets, inference)
        if inference != "classical" and (refusal := self.refusal_of(inference)):
            raise ValueError(refusal)
        if inference == "robust":
            whole = memory.with_parts()
            estimate = jackknife(model, whole.summary, whole.parts.blocks.summaries or [], estimate)
        if model.options.alarm_level:
            estimate.alarms = Alarms(model, memory.own.alarms).figures()[0]  # type: ignore[index]
        return model, estimate, memory.skipped.tolist()

    def sample_rows(self) -> Floats | None:
        """The rows of the sample in the order that they came, or None if it has none."""
        return self.memory.with_parts().parts.sample.rows if self.model.options.sample else None

    def sampled(self) -> Floats:
        """The same, for a caller who cannot do without."""
        if (rows := self.sample_rows()) is not None:
            return rows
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
        if one.memory.learn(self.model.conform(rows)[1]):
            raise ValueError("that point is not in the fit: it would be skipped")
        rest = remove_row(self.memory.summary, one.memory.summary, float(estimate.syy))
        estimate.values = rest.solve(model.options.intercept)
        return model, estimate, skipped

    def save(self, keys: list[str] | None = None) -> Saved:
        body = [self.memory.save(), *self.memory.parts.save()]
        own, size = self.memory.own, sum(each.size for each in body)
        return Saved(own.skipped, own.alarms, body, [size])

    def load(self, keys: list[str] | None, saved: Saved) -> None:
        """Take what `save` gave, with its bodies joined. Raises ValueError if it cannot be that."""
        memory = self.memory
        numbers = memory.load(saved.bodies[0])
        memory.parts.load(numbers, memory.n)
        memory.own.skipped[:], memory.own.alarms[:] = saved.skipped, saved.alarms
