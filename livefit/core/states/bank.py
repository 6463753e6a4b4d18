"""Hand rows to the kernels, for a bank of records: those of a fleet, or of a fleet of one."""

from typing import TypeAlias

import numpy as np

from livefit.core import layout
from livefit.core.inputs.rows import Rows
from livefit.core.kernels import members
from livefit.core.kernels.screen import RawRows
from livefit.core.kernels.trace import record_tracer
from livefit.core.layout import Floats, Ints
from livefit.core.model import Model
from livefit.core.readings.sheet import Sheet
from livefit.core.states import alarms

# The records, the counts of skipped rows and the watches: a row of each for each member.
Bank: TypeAlias = tuple[Floats, Ints, Floats]

ABSENT = np.empty(0)
ONLY_SLOT = np.zeros(1, np.int64)
_NO_CODES = np.empty(0, np.int32)
_NOWHERE = np.empty((0, 0))
_NO_SHEET = np.full(layout.COEFFICIENTS, -1), _NOWHERE, 0


def raw(rows: Rows) -> RawRows:
    x, y, weight, at, labels, _, _ = rows
    if at is None:
        at = ABSENT if labels.time_column is None else x[:, labels.time_column]
    return x, y, ABSENT if weight is None else weight, at


def empty_record(model: Model) -> Floats:
    return layout.empty_record(model.p, model.k + 1, bool(model.options.half_life))


def no_skips(*shape: int) -> Ints:
    return np.zeros((*shape, len(layout.SKIP_REASONS)), np.int64)


def empty_records(model: Model, size: int) -> tuple[Floats, Ints]:
    """So many records, and their counts of skipped rows."""
    return np.tile(empty_record(model), (size, 1)), no_skips(size)


def extent_of(records: Floats, skipped: Ints, watches: Floats) -> tuple[int, float]:
    """A bound on each count of any of these members, and the newest time that any has seen."""
    counts, times = records[:, layout.COUNT] + skipped.sum(axis=1), records[:, layout.LAST_AT]
    if watches.size:
        counts = np.maximum(counts, watches[:, layout.ALARMS])
        times = np.maximum(times, watches[:, layout.HEARD_AT])
    return int(counts.max(initial=0)), float(times.max(initial=-np.inf))


def held_as_rows(held: Floats) -> Rows:
    """Rows as a window holds them. They keep their times only if all have one."""
    y, weight, at = held[-layout.HELD_COLUMNS :]
    weighted, dated = (weight != 1).any(), at.min(initial=0) > -np.inf
    return Rows(
        held[: -layout.HELD_COLUMNS].T, y, weight if weighted else None, at if dated else None
    )


def learn_members(model: Model, records: Floats, skipped: Ints, slots: Ints, rows: Rows) -> int:
    """Row i goes to record slots[rows.keys.codes[i]]. Returns how many rows were skipped."""
    options, codes = model.options, rows.keys.codes if rows.keys else _NO_CODES
    timing = options.memory, options.by_time, model.horizon(rows.received)
    kernel = members.learner(model.k == 1)
    return kernel(records, skipped, slots, codes, model.rules, model.k + 1, *timing, *raw(rows))


def sheet_arguments(sheet: Sheet | None, start: int) -> tuple[Ints, Floats, int]:
    return (sheet.where, sheet.out, start) if sheet else _NO_SHEET


def trace_members(
    model: Model,
    bank: Bank,
    slots: Ints,
    rows: Rows,
    sheet: Sheet | None = None,
    start: int = 0,
    taken: Floats = _NOWHERE,
) -> tuple[int, int]:
    """As `learn_members`, scoring each row first. The kernel says what it returns."""
    options, codes = model.options, rows.keys.codes if rows.keys else _NO_CODES
    after = bool(sheet and max(sheet.wanted, default=0) >= layout.TRACE_N)
    return record_tracer(model.k == 1, bool(options.half_life), after)(
        *(*bank, slots, codes, model.rules, model.k + 1, options.intercept, options.memory),
        *(options.by_time, model.horizon(rows.received), alarms.limits(options.alarm_level)),
        *(options.restart_after or 0, taken, *raw(rows), *sheet_arguments(sheet, start)),
    )
