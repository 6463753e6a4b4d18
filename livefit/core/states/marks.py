"""The single rows that a state still knows, which of them were alarms, and when it restarted.

A state counts its alarms and restarts, but has the times of only the latest. The others are found
again here, as far as its sample and its history show them.
"""

import dataclasses
import math
from typing import Any, NamedTuple

import numpy as np

from livefit.core.inputs.rows import Rows
from livefit.core.kernels.summary import COUNT
from livefit.core.model import Model
from livefit.core.numerics import transforms
from livefit.core.numerics.arrays import Floats
from livefit.core.numerics.screening import KEPT_AT, KEPT_COLUMNS, KEPT_Y
from livefit.core.states import timeline
from livefit.core.states.alarms import Alarms
from livefit.core.states.state import State
from livefit.core.states.timeline import Timeline
from livefit.core.statistics.figures import Figures
from livefit.core.statistics.trace import TraceTable
from livefit.core.terms import RESPONSE

_CLEAR_JUMP = 8  # So many times the usual step between stretches.


class KnownRows(NamedTuple):
    """A predictor that is not known is NaN, and a time that a row lacks is -inf."""

    x: Floats
    y: Floats
    at: Floats
    is_alarm: Any

    @classmethod
    def of(cls, state: State, fit: Figures, sample: Floats | None) -> KnownRows:
        """`fit` and `sample` are those of the whole state."""
        model, p = state.model, state.model.p
        learned = _sampled(model, sample)
        if (learned[:, p + KEPT_AT] > -math.inf).all():
            learned = _with_others(learned, _alone_in_a_stretch(state))
            learned = learned[learned[:, p + KEPT_AT].argsort(kind="stable")]
        held = learned[:0]  # With restarts, the alarms of the present run are not yet learned.
        if model.options.restart_after:
            held = Alarms(model, state.memory.own.alarms).pending().T
        rows = np.vstack([learned, held])
        rows = _with_others(rows, _newest(model, fit))
        is_alarm, run = np.zeros(len(rows), bool), fit.alarm_run or 0
        if fit.alarms:
            is_alarm[: len(learned)] = _scored_again(model, fit, learned, fit.alarms - len(held))
            is_alarm[len(learned) : len(learned) + len(held)] = True
            # Of a run that was learned, only the two newest readings are surely known.
            newest = rows[:, p + KEPT_AT].argsort(kind="stable")[::-1][: min(run, 2)]
            is_alarm[newest] |= np.isin(rows[newest, p + KEPT_Y], fit._estimate.latest[1::2])
        return cls(rows[:, :p], rows[:, p + KEPT_Y], rows[:, p + KEPT_AT], is_alarm)

    def take(self, chosen: Any) -> KnownRows:
        return KnownRows._make(column[chosen] for column in self)


def _sampled(model: Model, sample: Floats | None) -> Floats:
    """A sample also has the row before each of its own, which doubles what can be drawn."""
    width = model.p + KEPT_COLUMNS
    if sample is None:
        return np.empty((0, width))
    is_new = np.isfinite(sample[:, width]) & (np.diff(sample[:, -1], prepend=-1) > 1)
    in_order = np.column_stack([is_new, np.ones(len(sample), bool)]).ravel()
    pairs = np.hstack([sample[:, width:-1], sample[:, :width]]).reshape(-1, width)
    return pairs.compress(in_order, axis=0)


def _alone_in_a_stretch(state: State) -> Floats:
    model = state.model
    if not (history := timeline.dated_history(state)):
        return np.empty((0, model.p + KEPT_COLUMNS))
    e = timeline.solved(model, history.summaries(history.dated[history.dated[:, COUNT] == 1]))
    y = transforms.undo(model.terms[RESPONSE].transform, e.mean_y, e.mean_y, e.mean_y)[0]
    return np.column_stack([e.low, y, e.weight, e.last_at])


def _newest(model: Model, fit: Figures) -> Floats:
    """The two newest readings, if they have times."""
    at, y = fit._estimate.latest.reshape(2, 2)[::-1].T
    rows = np.column_stack([np.full((2, model.p), math.nan), y, np.ones(2), at])
    return rows.compress(at > -math.inf, axis=0)


def _with_others(rows: Floats, others: Floats) -> Floats:
    """Rows are told apart by their times."""
    return np.vstack([rows, others[~np.isin(others[:, -1], rows[:, -1])]])


def _scored_again(model: Model, fit: Figures, rows: Floats, most: int) -> Any:
    """Score each row against those before it, as the stream did. The farthest count first."""
    scored = np.flatnonzero(~(rows[:, model.p + KEPT_AT] < fit.restarted_at))
    is_alarm, (y, weight, at) = np.zeros(len(rows), bool), rows[scored, model.p :].T.copy()
    if not len(scored):
        return is_alarm
    plain = model.without_parts
    options = dataclasses.replace(plain.options, alarm_level=model.options.alarm_level)
    again = State(dataclasses.replace(plain, options=options))
    table = TraceTable(again.model, len(y), ["z", "alarm"], 0.95)
    x = rows[scored, : model.p]
    again.memory.learn(Rows(x, y, weight, at if options.by_time else None), table.trace)
    found = table.columns()
    alarms = np.flatnonzero(found.alarm)
    is_alarm[scored[alarms[(-abs(found.z[alarms])).argsort()[:most]]]] = True
    return is_alarm


def restarts(fit: Figures, past: Timeline) -> list[tuple[float, float]]:
    """In order, each as the times that it lies between. Only the last is known exactly."""
    last = fit.restarted_at
    return [] if math.isnan(last) else [*_earlier_restarts(fit, past), (last, last)]


@np.errstate(all="ignore")
def _earlier_restarts(fit: Figures, past: Timeline) -> list[tuple[float, float]]:
    """The largest clear jumps before the last restart."""
    before = past.between(-math.inf, fit.restarted_at)
    before = before.between(-math.inf, before.first[-1]) if len(before.rows) else before
    if (fit.restarts or 0) < 2 or not past.is_time or len(before.rows) < 4:
        return []
    steps, lengths = np.diff(before.mean), np.diff(before.middle)
    sizes = abs(steps - np.nanmedian(steps / lengths) * lengths)
    sizes /= np.sqrt(1 / before.rows[1:] + 1 / before.rows[:-1])
    least, found = _CLEAR_JUMP * np.nanmedian(sizes), list[tuple[float, float]]()
    while len(found) < (fit.restarts or 0) - 1 and sizes[i := int(sizes.argmax())] > least:
        found.append((float(before.first[i]), float(before.last[i + 1])))
        sizes[max(i - 1, 0) : i + 2] = 0  # A jump within a stretch shows on both sides of it.
    return sorted(found)
