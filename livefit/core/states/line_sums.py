"""Summarise a large batch of plain, undated points for many members, without sorting it."""

import math
from typing import Any, NamedTuple

import numpy as np

from livefit.core import threads
from livefit.core.inputs.rows import Rows
from livefit.core.kernels import line_sums as kernel
from livefit.core.kernels.line_sums import COLUMNS, HIGH, LOW, D, N
from livefit.core.kernels.members import Members
from livefit.core.model import Model
from livefit.core.numerics.arrays import LARGEST, Floats, Ints
from livefit.core.states import members

_SHARE, MOST_ROWS = 2**22, 2**25
_FEWEST_MEMBERS, _FEWEST_EACH = 256, 64  # Sorting is as quick for fewer members.
_PILOT_STEP = 24  # The first guesses come from one block of rows in so many.
# Each addition may round. So these bound the error of any figure at about 1e-10, and mostly 1e-14.
_MOST_CANCELLATION, _MOST_ROUNDINGS = 64, 2**21


class Summed(NamedTuple):
    part: Members  # A slot for each name of the keys.
    done: Ints  # The slots that have all their usable rows.
    rest: Rows  # The rows that no slot has.


def applies(model: Model, rows: Rows) -> bool:
    assert rows.keys
    batch, names = model.batch(rows), len(rows.keys.names)
    is_plain = model.terms.design.is_plain_line and not (len(batch.weight) or len(batch.at))
    return is_plain and _FEWEST_MEMBERS <= names <= min(len(rows.y), _SHARE) // _FEWEST_EACH


def summarise(model: Model, rows: Rows) -> Summed:
    assert rows.keys
    n, size = len(rows.y), len(rows.keys.names)
    columns = rows.keys.codes, np.ascontiguousarray(rows.x[:, 0]), np.ascontiguousarray(rows.y)
    part, cancellation = members.blank_members(model, size, False), np.empty(size)
    share = -(-n // (2 * -(-n // (2 * _SHARE))))  # An even number of equal ones.
    sums = np.zeros((size, COLUMNS))
    sums[:, :2] = [value if abs(value) <= LARGEST else 0 for value in (rows.x[0, 0], rows.y[0])]
    for step in (_PILOT_STEP, 1, 1):
        skips = _sum_up(sums, columns, share, step)
        kernel.correct_guesses(sums, part.records, cancellation)
        roundings = cancellation * np.clip(sums[:, N], 1, share)
        is_done = (cancellation <= _MOST_CANCELLATION) & (roundings <= _MOST_ROUNDINGS)
        if (left := sums[~is_done, N].sum()) < n / 8 and step == 1:
            break
    kernel.note_last_two(part.recent.latest, 2 * is_done.astype(np.int64), *columns)
    is_left: Any = ~is_done[columns[0]] if left else np.zeros(n * bool(skips), bool)
    if skips:
        is_left |= ~((abs(columns[1]) <= LARGEST) & (abs(columns[2]) <= LARGEST))
    return Summed(part, np.flatnonzero(is_done), rows.take(np.flatnonzero(is_left)))


def _sum_up(sums: Floats, points: Any, share: int, step: int) -> int:
    """Start afresh from the guesses in `sums`. Returns how many points were not usable."""
    sums[:, D:LOW], sums[:, LOW], sums[:, HIGH] = 0, math.inf, -math.inf

    def add(cut: slice) -> tuple[Floats, int]:
        own = sums.copy()
        return own, kernel.add_points(own, step, *(column[cut] for column in points))

    each, skips = zip(*threads.in_threads(add, threads.shares(len(points[0]), share)), strict=True)
    for own in each:
        kernel.add_sums(sums, own)
    return sum(skips)
