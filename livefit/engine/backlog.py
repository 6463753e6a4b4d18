"""Which readings a stream can take without a transaction, and where those wait."""

import dataclasses
import math
from array import array

import numpy as np

from livefit.core.inputs import epoch
from livefit.core.inputs.reading import Form, Reading
from livefit.core.inputs.rows import Rows
from livefit.core.numerics.arrays import LARGEST
from livefit.core.numerics.screening import window_cutoff
from livefit.core.states.kinds import AnyState
from livefit.core.states.state import bytes_of
from livefit.core.terms import RESPONSE
from livefit.engine.store import Record


class Intake:
    """Tells the readings that a stream is sure to use, once it has taken one of their form."""

    __slots__ = (
        *("_clock", "_missing", "_newest", "_ranges", "_room"),
        *("form", "lead", "model", "outline_bytes", "reading_bytes"),
    )

    def __init__(self, state: AnyState, form: Form) -> None:
        model, terms = state.model, state.model.terms
        self.model, self.form = model, form
        self.follow(state)
        # A reading's columns may stand in another order than the model's.
        order = model.admit(model.p, self.form.labels)[1] or range(model.p)
        ranges = [terms.safe_range(j) for j in (*np.argsort(order), RESPONSE)]
        ranges += [(1 / LARGEST, LARGEST)] * self.form.is_weighted
        ranges += [epoch.SECONDS] * self.form.is_dated
        self._clock = -1  # The place of the time that must not lie in the future.
        if (j := model.labels.time_column) is not None:
            (low, high), (earliest, latest) = ranges[order[j]], epoch.SECONDS
            ranges[order[j]] = max(low, earliest), min(high, latest)
            self._clock = -1 if self.form.is_dated else order[j]
        self._ranges, self._missing, self.lead = ranges, terms.sentinels, model.options.lead
        self.reading_bytes = 8 * len(ranges) + bytes_of(model, 1, 1, 1) - bytes_of(model, 1, 0, 0)

    def follow(self, state: AnyState) -> None:
        """After each transaction. A time window skips late rows, and any once it is full."""
        self._newest, self._room = -math.inf, 0
        # Any reading may show that x rises, and so give every member an outline.
        may_start = state.is_fleet and not state.model.options.has_objects and not state.stretches
        self.outline_bytes = state.size(stretches=1) - state.size() if may_start else 0
        if state.model.options.has_time_window:
            self._newest, self._room = state.newest, state.model.most_kept_rows - state.fullest

    def expect(self, newest: float, count: int) -> None:
        """Take note of readings that are on their way to the stream."""
        self._newest, self._room = max(self._newest, newest), self._room - count

    def takes(self, reading: Reading) -> bool:
        form, values, _, received = reading
        options = self.model.options
        if form != self.form or self.model.has_categories:  # Any reading may bring a new level.
            return False
        for value, (low, high) in zip(values, self._ranges, strict=False):
            if not low <= value <= high or value in self._missing:
                return False
        if not options.by_time:
            return True
        if (at := values[self._clock]) > received + self.lead:
            return False
        if not options.window:
            return True
        self.expect(at, 1)
        return self._room > 0 and at > window_cutoff(self._newest, options.memory)


@dataclasses.dataclass(slots=True)
class Backlog:
    """A stream's readings that are on disk in shared records, and not yet in any of its own."""

    form: Form
    first_record: int
    values: array[float] = dataclasses.field(default_factory=lambda: array("d"))
    keys: list[str] = dataclasses.field(default_factory=list)
    progress: dict[int, Record] = dataclasses.field(default_factory=dict)  # Of their producers.
    count: int = 0
    learned: int = 0  # So many are in the loaded state.
    received: float = -math.inf  # The clock at the latest.
    reserved: int = 0  # The bytes by which they may grow the state.

    def append(self, key: str | None, values: list[float], received: float) -> None:
        self.values.fromlist(values)
        if key is not None:
            self.keys.append(key)
        self.count += 1
        if received > self.received:
            self.received = received

    def extend(self, keys: list[str], values: bytes, received: float) -> None:
        self.values.frombytes(values)
        self.keys += keys
        self.count += len(keys)
        if received > self.received:
            self.received = received

    def rows(self, start: int = 0) -> Rows:
        values = self.values[start * self.form.width :]
        return self.form.rows(values, self.keys[start:], self.received)
