"""Turn raw rows into columns of terms, and decide which rows count.

The loops run down the columns without branching, so that they vectorise.
"""

import math
from typing import NamedTuple

from livefit.core.numerics import transforms
from livefit.core.numerics.arrays import LARGEST, Column, Floats, Matrix, Table, each, select

# Why a row is skipped.
SKIP_REASONS = (
    *("missing", "infinite", "absurd", "out_of_range", "outside_domain", "zero_weight"),
    *("future", "late", "window_full", "spike"),
)
MISSING, INFINITE, ABSURD, OUT_OF_RANGE, OUTSIDE_DOMAIN, ZERO_WEIGHT = range(6)
FUTURE, LATE, WINDOW_FULL, SPIKE = range(6, len(SKIP_REASONS))
USABLE = -1

# A rule fills the chunk's column TARGET with a function of its column SOURCE, times its column LEFT
# unless that is -1. IS_CONTRAST marks a level that is measured from a baseline. A raw column's
# first rule ends with its range and the values that mean "no reading", and any other with NaN.
TARGET, LEFT, SOURCE, TRANSFORM, OFFSET, PERIOD, IS_CONTRAST, LOW, HIGH, SENTINELS = range(10)

# A chunk of screened rows has the m columns [terms, y] and then these, counted from m. RAW_X is the
# first of p.
WEIGHTS, TIMES, REASONS, RAW_Y, RAW_X = range(5)

# Windows and samples keep a raw row as its p predictors and then these, counted from p.
KEPT_Y, KEPT_WEIGHT, KEPT_AT, KEPT_COLUMNS = range(4)

_LEAST_WEIGHT = math.ulp(0.0)


class Design(NamedTuple):
    """A model's terms as numbers: a rule for each factor of the m columns [terms, y]."""

    rules: Matrix
    p: int
    m: int
    intercept: bool
    is_plain_line: bool  # There is one term, and the rules pass every sane value as it is.


class Batch(NamedTuple):
    """Raw rows. `weight` and `at` are empty if the caller gave none."""

    x: Table
    y: Column
    weight: Column
    at: Column
    horizon: float  # The latest time that a row may have.


def screen(design: Design, batch: Batch, start: int, n: int, chunk: Floats) -> None:
    """Fill the chunk from n rows. Its REASONS column says USABLE, or why to skip the row."""
    m, stop = design.m, start + n
    reasons = chunk[m + REASONS, :n]
    copy_column(batch.y[:0], float(USABLE), reasons)
    copy_column(batch.y[start:stop], 0.0, chunk[m + RAW_Y, :n])
    for j in range(design.p):
        copy_column(batch.x[start:stop, j], 0.0, chunk[m + RAW_X + j, :n])
    for r in range(len(design.rules)):
        rule = design.rules[r]
        raw, column = chunk[int(rule[SOURCE]), :n], chunk[int(rule[TARGET]), :n]
        if rule[LOW] <= rule[HIGH]:
            _screen_raw(raw, rule, reasons)
        if rule[LEFT] < 0:
            _fill(column, raw, rule, reasons)
            continue
        left, right = chunk[int(rule[LEFT])], chunk[m + TIMES, :n]  # The times come later.
        _fill(right, raw, rule, reasons)
        for i in each(n):
            column[i] = left[i] * right[i]
        if rule[TRANSFORM] < transforms.LEVEL:
            _require_computed(column, float(ABSURD), reasons)

    weights, times = chunk[m + WEIGHTS, :n], chunk[m + TIMES, :n]
    copy_column(batch.weight[start:stop], 1.0, weights)
    if len(batch.weight):
        _require(weights, _LEAST_WEIGHT, LARGEST, float(ZERO_WEIGHT), reasons)
    copy_column(batch.at[start:stop], -math.inf, times)
    if len(batch.at):
        _require(times, -LARGEST, batch.horizon, float(FUTURE), reasons)


def _screen_raw(raw: Floats, rule: Floats, reasons: Floats) -> None:
    for sentinel in rule[SENTINELS:]:
        for i in each(len(raw)):
            is_missing = (raw[i] == sentinel) & (reasons[i] == USABLE)
            reasons[i] = select(is_missing, float(MISSING), reasons[i])
    _require(raw, rule[LOW], rule[HIGH], float(OUT_OF_RANGE), reasons)


def _fill(column: Floats, raw: Floats, rule: Floats, reasons: Floats) -> None:
    """As `transforms.of_factor`, with a loop for each kind so that each can vectorise."""
    code, offset, period = int(rule[TRANSFORM]), rule[OFFSET], rule[PERIOD]
    if code == transforms.IDENTITY:
        for i in each(len(raw)):
            column[i] = raw[i] - offset
    elif code == transforms.LEVEL:
        for i in each(len(raw)):
            column[i] = transforms.indicator(raw[i], offset)
    else:
        if code >= transforms.SINE:
            for i in each(len(raw)):
                column[i] = transforms.wave(code, raw[i], offset, period)
        elif code >= transforms.BELOW:
            for i in each(len(raw)):
                column[i] = transforms.hinge(code, raw[i], offset)
        else:
            for i in each(len(raw)):
                column[i] = transforms.transform(code, raw[i] - offset)
        _require_computed(column, float(OUTSIDE_DOMAIN), reasons)


def copy_column(source: Floats, default: float, column: Floats) -> None:
    if len(source):
        for i in each(len(column)):
            column[i] = source[i]
    else:
        for i in each(len(column)):
            column[i] = default


def window_cutoff(newest: float, span: float) -> float:
    """Rows up to this time are out of a time window. The newest never is."""
    # Times are rounded, and a row that was meant to lie on the edge must not slip in.
    rounding = 2.3e-16 * abs(newest)
    return min(newest - span + max(rounding, 2.3e-16 * span), newest - rounding)


def _require(column: Floats, low: float, high: float, outside: float, reasons: Floats) -> None:
    """Give a reason to the rows outside [low, high] that have none yet."""
    for i in each(len(column)):
        value = column[i]
        reason = select((low <= value) & (value <= high), float(USABLE), outside)
        reason = select(abs(value) > LARGEST, float(ABSURD), reason)
        reason = select(abs(value) == math.inf, float(INFINITE), reason)
        reason = select(value != value, float(MISSING), reason)
        reasons[i] = select(reasons[i] == USABLE, reason, reasons[i])


def _require_computed(column: Floats, not_finite: float, reasons: Floats) -> None:
    for i in each(len(column)):
        reason = select(abs(column[i]) < math.inf, float(ABSURD), not_finite)
        keep = (reasons[i] != USABLE) | (abs(column[i]) <= LARGEST)
        reasons[i] = select(keep, reasons[i], reason)
