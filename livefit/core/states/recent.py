"""The newest readings and the outlines of some members, which `kernels.recent` keeps."""

from typing import NamedTuple

import numpy as np

from livefit.core.kernels.fading import HalfLife
from livefit.core.kernels.outline import AXIS, COUNTERS, LADDER, RISING, ROWS, TIME, VOID
from livefit.core.kernels.recent import Recent, merge_recent
from livefit.core.kernels.stretches import LEVEL, USED, WIDTHS
from livefit.core.kernels.summary import COUNT, LAST_AT, MEANS, WEIGHT, starts_of
from livefit.core.model import Model
from livefit.core.numerics import posterior
from livefit.core.numerics.arrays import LARGEST, Floats, Ints
from livefit.core.numerics.estimate import LATEST_SIZE, NO_READINGS
from livefit.core.numerics.posterior import STRETCH_SIZE, X_HIGH, X_LOW
from livefit.core.states.validity import are_counts, require

OUTLINE_DOUBLES = ROWS * STRETCH_SIZE
HEAD_SIZE = LATEST_SIZE + COUNTERS


class Contents(NamedTuple):
    """What some members have, as it is saved and merged."""

    heads: Floats  # The latest readings, then the outline's counters with its level as a width.
    stretches: Floats  # Those of all the outlines, one after another.

    @classmethod
    def blank(cls, members: int) -> Contents:
        return cls(np.tile([*NO_READINGS, 0, 0, RISING], (members, 1)), np.empty((0, STRETCH_SIZE)))

    @classmethod
    def of_summaries(cls, model: Model, summaries: Floats) -> Contents:
        """One member's outline, from its consecutive summaries. It is void if their x falls."""
        contents, summaries = cls.blank(1), summaries[summaries[:, COUNT] > 0]
        if not (model.has_outline and len(summaries)):
            return contents
        stretches = as_stretches(model, summaries)
        if not are_in_order(stretches):
            contents.counters[0, AXIS] = VOID
            return contents
        is_time = stretches[-1, X_HIGH] == summaries[-1, LAST_AT]
        contents.counters[0] = len(stretches), 0, TIME if is_time else RISING
        return cls(contents.heads, stretches)

    @property
    def counters(self) -> Floats:
        return self.heads[:, LATEST_SIZE:]

    def require_valid(self) -> None:
        counters, lows, highs = self.counters, self.stretches[:, X_LOW], self.stretches[:, X_HIGH]
        require(not (abs(self.heads[:, 1:LATEST_SIZE:2]) > LARGEST).any(), "readings")
        require((self.heads[:, :LATEST_SIZE:2] <= LARGEST).all(), "readings")
        require(np.isin(counters[:, AXIS], (VOID, RISING, TIME)).all(), "outline")
        require(((lows >= -LARGEST) & (lows <= highs) & (highs <= LARGEST)).all(), "outline")
        require(are_counts(self.stretches[:, posterior.COUNT] - 1), "outline")
        require(not (self.stretches[:, posterior.WEIGHT] < 0).any(), "outline")


def blank(members: int, with_outlines: bool, half_life: HalfLife) -> Recent:
    outlines = np.zeros((members, ROWS * with_outlines, STRETCH_SIZE))
    return Recent(NO_READINGS[None].repeat(members, 0), outlines, half_life)


def take(recent: Recent, chosen: slice | Ints) -> Recent:
    return Recent(recent.latest[chosen], recent.outlines[chosen], recent.half_life)


def settled(recent: Recent, slots: Ints) -> Floats:
    """A copy of these outlines."""
    merge(copy := take(recent, slots), np.arange(len(slots)), Contents.blank(len(slots)))
    return copy.outlines


def contents(recent: Recent, slots: Ints) -> Contents:
    heads, stretches = Contents.blank(len(slots))
    heads[:, :LATEST_SIZE] = recent.latest[slots]
    if recent.outlines.size:
        merge(recent, slots, Contents.blank(len(slots)))
        heads[:, LATEST_SIZE:] = counters = recent.outlines[slots, 0, :COUNTERS]
        heads[:, LATEST_SIZE + LEVEL] = LADDER[WIDTHS, counters[:, LEVEL].astype(int)] * (
            counters[:, LEVEL] > 0
        )
        members, places = np.nonzero(np.arange(ROWS - 1) < counters[:, USED, None])
        stretches = recent.outlines[slots[members], places + 1]
    return Contents(heads, stretches)


def merge(recent: Recent, slots: Ints, others: Contents) -> None:
    heads, level = others.heads.copy(), LATEST_SIZE + LEVEL
    heads[:, level] = LADDER[WIDTHS, 1:].searchsorted(heads[:, level], "right")
    merge_recent(recent, slots, heads, np.ascontiguousarray(others.stretches))


def start_outlines(model: Model, recent: Recent, records: Floats) -> None:
    """Give each member's rows so far one stretch, in outlines that are still blank."""
    slots = np.flatnonzero(records[:, COUNT])
    recent.outlines[slots, 1] = stretches = as_stretches(model, records[slots])
    is_time = stretches[:, X_HIGH] == records[slots, LAST_AT]
    recent.outlines[slots, 0, USED] = 1
    recent.outlines[slots, 0, AXIS] = np.where(is_time, TIME, RISING)


def void(recent: Recent) -> None:
    recent.outlines[:, :1, :COUNTERS] = 0, 0, VOID


def is_kept(recent: Recent) -> bool:
    """Whether the first member has an outline that is not void."""
    return bool(recent.outlines.size and recent.outlines.item(AXIS) != VOID)


def goes_on_with(recent: Recent, x: float) -> bool:
    outline = recent.outlines[0]
    return bool(not outline[0, USED] or x >= outline[int(outline[0, USED]), X_HIGH])


def is_by_time(recent: Recent) -> bool:
    """Whether the first member's outline shows that x is each row's time."""
    return bool(recent.outlines.size and recent.outlines.item(AXIS) == TIME)


def as_stretches(model: Model, summaries: Floats) -> Floats:
    """With the columns of `numerics.posterior`, along the model's `axis`."""
    j, low, term = model.axis_column, starts_of(model.p, model.k + 1)[1], model.axis or 0
    stretches = summaries[
        :, [COUNT, WEIGHT, low + j, low + model.p + j, MEANS + term, MEANS + model.k]
    ]
    stretches[:, posterior.MEAN_X] += model.terms[j].offset
    return np.ascontiguousarray(stretches)


def are_in_order(stretches: Floats) -> bool:
    return bool((stretches[:-1, X_HIGH] <= stretches[1:, X_LOW]).all())
