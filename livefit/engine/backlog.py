"""Which readings a stream can take without a transaction, and where those wait."""

import dataclasses
import math
from array import array

import numpy as np

from livefit.core.inputs import epoch
from livefit.core.inputs.reading import Form, Reading
from livefit.core.inputs.rows import Rows
from livefit.core.model import Model
from livefit.core.numerics.arrays import LARGEST
from livefit.core.states.state import bytes_of
from livefit.core.terms import RESPONSE
from livefit.engine.store import Record


class Intake:
    """Tells the readings that a stream is sure to use, once it has taken one of their form."""

    __slots__ = ("_clock", "_missing", "_ranges", "form", "lead", "model", "reading_bytes")

    def __init__(self, model: Model, form: Form) -> None:
        self.model, self.form, terms = model, form, model.terms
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

    def takes(self, reading: Reading) -> bool:
        form, values, _, received = reading
        options = self.model.options
        # In a time window, only the rows so far can tell whether one is late.
        # Any reading may bring a new level.
        if form != self.form or (options.window and options.by_time) or self.model.has_categories:
            return False
        for value, (low, high) in zip(values, self._ranges, strict=False):
            if not low <= value <= high or value in self._missing:
                return False
        return not options.by_time or values[self._clock] <= received + self.lead


@dataclasses.dataclass(slots=True)
class Backlog:
    """A stream's readings that are on disk in shared records, and not yet in any of its own."""

    form: Form
    first_record: int
    values: "array[float]" = dataclasses.field(default_factory=lambda: array("d"))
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
