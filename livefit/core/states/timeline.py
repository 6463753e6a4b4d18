"""How a stream's readings ran, from whatever its state keeps: a history, an outline or rows."""

import math
from typing import NamedTuple

import numpy as np

from livefit.core.kernels.members import solve_members
from livefit.core.kernels.outline import AXIS, ROWS, TIME
from livefit.core.kernels.stretches import FIRST_AT, UNKNOWN, USED
from livefit.core.kernels.summary import LAST_AT
from livefit.core.model import Model
from livefit.core.numerics import posterior, transforms
from livefit.core.numerics.arrays import Floats
from livefit.core.numerics.estimate import BEFORE_AT, NEWEST_AT, Estimate
from livefit.core.numerics.screening import KEPT_AT, KEPT_Y
from livefit.core.states import members, recent
from livefit.core.states.array_fleet import ArrayFleet
from livefit.core.states.fleet import FleetState
from livefit.core.states.history import History
from livefit.core.states.state import State
from livefit.core.terms import RESPONSE

_PAUSES = ROWS - 2  # As many as an outline shows.
_MOST_ROWS = 20_000  # Of a window that has no history, only the newest are read.


class Timeline(NamedTuple):
    """Stretches in order. Most readings of each lay from `low` to `high`, as far as is known."""

    first: Floats
    last: Floats
    rows: Floats
    mean: Floats
    low: Floats
    high: Floats
    is_time: bool  # Otherwise they run along x, or in the order that they came.

    @classmethod
    def of(cls, state: State) -> Timeline:
        model, memory = state.model, state.memory
        if history := dated_history(state):
            return _of_history(model, history)
        if recent.is_kept(own := memory.own.recent) and own.outlines.item(USED):
            stretches = own.outlines[0, 1 : 1 + int(own.outlines.item(USED))].T.copy()
            first, last, rows = stretches[[posterior.X_LOW, posterior.X_HIGH, posterior.COUNT]]
            mean = stretches[posterior.MEAN_Y]
            ends = transforms.undo(model.terms[RESPONSE].transform, mean, mean, mean)
            return cls(first, last, rows, *ends, recent.is_by_time(own))
        at, y = _kept_readings(state)
        is_time = bool(len(at) and at.min() > -math.inf)
        order = at.argsort(kind="stable") if is_time else np.arange(len(at))
        along, y = at[order] if is_time else order.astype(float), y[order]
        return cls(along, along, np.ones(len(y)), y, y, y, is_time)

    @property
    def middle(self) -> Floats:
        return (self.first + self.last) / 2

    def between(self, start: float, end: float) -> Timeline:
        inside = (self.last >= start) & (self.first < end)
        return Timeline._make([*(column[inside] for column in self[:-1]), self.is_time])

    def coarser(self, most: int) -> Timeline:
        """In at most so many stretches of equal width, which keep the lowest and the highest."""
        if len(self.rows) <= 1 or not (span := self.last[-1] - self.first[0]) > 0:
            return self
        cells = np.minimum((self.middle - self.first[0]) / span * most, most - 1).astype(int)
        starts = np.flatnonzero(np.diff(cells, prepend=-1))
        rows = np.add.reduceat(self.rows, starts)
        return Timeline(
            self.first[starts],
            np.maximum.reduceat(self.last, starts),
            rows,
            np.add.reduceat(self.rows * self.mean, starts) / rows,
            np.fmin.reduceat(self.low, starts),
            np.fmax.reduceat(self.high, starts),
            self.is_time,
        )


def dated_history(state: State) -> History | None:
    history = state.memory.history
    return history if history and history.used and len(history.dated) else None


def solved(model: Model, summaries: Floats) -> Estimate:
    """An estimate for each of a history's summaries."""
    model, count = model.of_a_range, len(summaries)
    each, values = members.blank_members(model, count, False), np.empty((count, model.offsets[-1]))
    each.records[:] = summaries
    solve_members(each, np.arange(count), model.terms.design, values)
    return Estimate(values, model.offsets)


@np.errstate(all="ignore")
def _of_history(model: Model, history: History) -> Timeline:
    stretches = history.dated
    e, last = solved(model, history.summaries(stretches)), stretches[:, LAST_AT]
    # No row of n lies more than sqrt(n - 1) standard deviations from their mean.
    reach = np.nan_to_num(np.sqrt(e.syy / e.weight * np.minimum(e.n - 1, 4)))
    code = model.terms[RESPONSE].transform
    ends = transforms.undo(code, e.mean_y, e.mean_y - reach, e.mean_y + reach)
    first = np.where(stretches[:, FIRST_AT] == UNKNOWN, last, stretches[:, FIRST_AT])
    return Timeline(first, last, e.n, *ends, True)


def _kept_readings(state: State) -> Floats:
    """The times and the readings of the rows that it still has."""
    model, memory = state.model, state.memory
    if model.options.window:
        columns = memory.all_rows()
    else:
        columns = None if (rows := memory.parts.sample.rows) is None else rows.T
    if columns is not None:
        return columns[[model.p + KEPT_AT, model.p + KEPT_Y], -_MOST_ROWS:]
    newest_last = memory.latest().reshape(2, 2)[::-1]
    return newest_last[~np.isnan(newest_last[:, 1])].T


def pauses_of_stream(state: State) -> Floats:
    """The newest pauses between rows that it knows exactly, among NaN.

    Those between stretches are such. A long gap is one of them, however long it was.
    """
    if history := dated_history(state):
        newest = history.dated[-_PAUSES - 1 :]
        found = newest[1:, FIRST_AT] - newest[:-1, LAST_AT]
    elif state.model.options.window:
        times = _kept_readings(state)[0]
        found = np.diff(np.unique(times[times > -math.inf])[-_PAUSES - 1 :])
    else:
        return _pauses_of_outlines(state.memory.own.recent.outlines)[0]  # type: ignore[no-any-return]
    return np.append(found, np.full(_PAUSES - len(found), math.nan))


def pauses_of_members(fleet: FleetState, keys: list[str]) -> Floats:
    """The same, with a row for each key."""
    if isinstance(fleet, ArrayFleet):
        return _pauses_of_outlines(fleet._arrays.recent.outlines[fleet._slots_of(keys)])
    return np.array([pauses_of_stream(fleet.member(key)) for key in keys]).reshape(-1, _PAUSES)


def _pauses_of_outlines(outlines: Floats) -> Floats:
    if not outlines.size:
        return np.full((len(outlines), _PAUSES), math.nan)
    found = outlines[:, 2:, posterior.X_LOW] - outlines[:, 1:-1, posterior.X_HIGH]
    known = np.where(outlines[:, 0, AXIS] == TIME, outlines[:, 0, USED] - 1, 0)
    return np.where(np.arange(_PAUSES) < known[:, None], found, math.nan)


@np.errstate(all="ignore")
def usual_pause(model: Model, e: Estimate, pauses: Floats) -> Floats:
    """The median of each fit's pauses, in seconds. NaN if it cannot be told.

    With none, it is the latest pause or the mean one, whichever is shorter, since one long gap
    would spoil either alone.
    """
    ordered = np.sort(np.where(pauses > 0, pauses, math.nan), axis=1)
    known = np.isfinite(ordered).sum(axis=1)
    median = ordered[np.arange(len(ordered)), np.maximum(known - 1, 0) // 2]
    latest, j = e.latest[:, NEWEST_AT] - e.latest[:, BEFORE_AT], model.labels.time_column
    mean = math.nan if j is None else (e.high[:, j] - e.low[:, j]) / (e.n - 1)
    otherwise = np.fmin(np.where((latest > 0) & (latest < math.inf), latest, math.nan), mean)
    return np.where(known > 0, median, otherwise)
