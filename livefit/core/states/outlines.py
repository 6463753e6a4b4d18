"""The brief histories of some members, which `kernels.outline` describes."""

import math

import numpy as np

from livefit.core.kernels import outline as kernel
from livefit.core.kernels.outline import COLUMNS, LADDER, MEAN_X, MEAN_Y, ROWS
from livefit.core.kernels.stretches import FIRST_AT, LEVEL, USED, WIDTHS
from livefit.core.kernels.summary import COUNT, LAST_AT, MEANS, WEIGHT
from livefit.core.numerics.arrays import LARGEST, Floats, Ints
from livefit.core.states.validity import are_counts, require

DOUBLES = ROWS * COLUMNS


def blank(members: int, kept: bool) -> Floats:
    return np.zeros((members, ROWS * kept, COLUMNS))


def contents(outlines: Floats, slots: Ints) -> tuple[Floats, Floats]:
    """For each slot its count of stretches and its level in seconds; and all those stretches."""
    if not outlines.shape[1]:
        return np.zeros((len(slots), 2)), np.empty((0, COLUMNS))
    kernel.merge_outlines(outlines, slots, np.zeros((len(slots), 2)), np.empty((0, COLUMNS)))
    used, levels = outlines[slots, 0, USED], outlines[slots, 0, LEVEL].astype(int)
    members, places = np.nonzero(np.arange(ROWS - 1) < used[:, None])
    return np.column_stack([used, LADDER[WIDTHS, levels]]), outlines[slots[members], places + 1]


def merge(outlines: Floats, slots: Ints, counters: Floats, stretches: Floats) -> None:
    """Add what `contents` gave."""
    if len(stretches):
        levels = LADDER[WIDTHS, 1:].searchsorted(counters[:, LEVEL], "right")
        kernel.merge_outlines(
            outlines, slots, np.column_stack([counters[:, USED], levels]), stretches
        )


def of_summaries(summaries: Floats, firsts: Floats) -> Floats:
    """The stretches of an outline, from those of a line's summaries that have dated rows."""
    stretches = np.empty((len(summaries), COLUMNS))
    columns = [COUNT, WEIGHT, LAST_AT]
    stretches[:, [*columns, MEAN_X, MEAN_Y]] = summaries[:, [*columns, MEANS, MEANS + 1]]
    stretches[:, FIRST_AT] = firsts
    return stretches[(summaries[:, LAST_AT] > -math.inf) & (firsts > -math.inf)]


def require_valid(stretches: Floats) -> None:
    firsts, lasts = stretches[:, FIRST_AT], stretches[:, LAST_AT]
    in_order = (firsts >= -LARGEST) & (firsts <= lasts) & (lasts <= LARGEST)
    require(in_order.all() and are_counts(stretches[:, COUNT] - 1), "history")
    require(not (stretches[:, WEIGHT] < 0).any(), "history")
