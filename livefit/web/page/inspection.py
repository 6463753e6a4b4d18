"""All that the page needs of one stream's state, taken in one read."""

import math
from typing import NamedTuple

import numpy as np

from livefit.core.inputs.span import Span, parse_moment
from livefit.core.kernels.summary import LAST_AT
from livefit.core.model import Model
from livefit.core.numerics.arrays import Floats
from livefit.core.states import marks, members, past, timeline
from livefit.core.states.fleet import stacked
from livefit.core.states.history import History
from livefit.core.states.marks import KnownRows
from livefit.core.states.state import State
from livefit.core.states.timeline import Timeline
from livefit.core.statistics import forecasts
from livefit.core.statistics.figures import Figures
from livefit.core.statistics.results import Change
from livefit.core.terms import RESPONSE
from livefit.engine.reads import Inspection
from livefit.web.page.query import Query

_HOUR, _DAY = 3600, 86_400
# Whole days keep a daily cycle out of the slopes.
_PERIODS = (1, 5, 15, 60, 300, 900, _HOUR, 3 * _HOUR, 6 * _HOUR, *(_DAY * d for d in (1, 2, 7, 28)))
_MOST_PERIODS = 24


class Slopes(NamedTuple):
    """The slope in each period, with its interval if the stream keeps enough for one."""

    first: Floats
    last: Floats
    value: Floats
    lower: Floats
    upper: Floats


class Seen(NamedTuple):
    whole: Figures
    chosen: Inspection  # Of the range, if one was asked for and can be fitted.
    start: float  # The range to draw.
    end: float
    range_problem: str
    past: Timeline
    rows: KnownRows
    restarts: list[tuple[float, float]]
    slopes: Slopes | None
    change: Change | str  # Or why there is none.

    @classmethod
    def of(cls, query: Query, state: State) -> Seen:
        chosen = whole = Inspection.of(state, query.inference)
        fit, span, fitted, problem = Figures(*whole.classical), None, None, ""
        state.work_out_course(fit._estimate)
        try:
            if span := query.span():
                chosen, fitted = _of_range(state, query.inference, span), span
        except ValueError as error:
            problem = f"The figures are those of all rows, not of the range: {error}."
        for _, estimate, _ in (chosen.classical, chosen.chosen):
            estimate._course = estimate.course  # Later, the rows may have changed.
        start, end, last = span or Span()
        start = start if last is None else fit.last_at - last
        start = -math.inf if math.isnan(start) else start
        line = Timeline.of(state)
        rows = KnownRows.of(state, fit, whole.sample)
        restarts = marks.restarts(fit, line)
        slopes = _slopes(state, fit, line.between(start, end), restarts, query.level)
        change = _change(state, query, fitted)
        return cls(fit, chosen, start, end, problem, line, rows, restarts, slopes, change)


def _of_range(state: State, inference: str, span: Span) -> Inspection:
    found = Inspection.of(state, inference, span)
    if not found.classical[1].n:
        raise ValueError("it has no rows")
    return found


def _change(state: State, query: Query, span: Span | None) -> Change | str:
    if not (text := query.text("at")):
        return ""
    try:
        at = parse_moment(text, "the moment")
        return past.change_at(state.memory, at, span or Span(), query.level)
    except ValueError as error:
        return f"The two sides cannot be compared: {error}."


def _slopes(
    state: State, fit: Figures, line: Timeline, restarts: list[tuple[float, float]], level: float
) -> Slopes | None:
    model, e = state.model, fit._estimate
    if model.slope_term is None or not line.is_time or len(line.rows) < 3:
        return None
    if history := timeline.dated_history(state):
        return _slopes_of_periods(model.of_a_range, history, line, restarts, level)
    is_line_over_time = model.k == 1 and model.axis == 0 and e.high[0] == e.last_at
    return _slopes_between_means(model, line) if is_line_over_time else None


def _slopes_of_periods(
    model: Model,
    history: History,
    line: Timeline,
    restarts: list[tuple[float, float]],
    level: float,
) -> Slopes | None:
    """`line` has the stretches that are wanted. A restart's jump is part of no period."""
    least = (line.last[-1] - line.first[0]) / _MOST_PERIODS
    every = next((each for each in _PERIODS if each >= least), least)
    starts, ends = np.array(restarts).reshape(-1, 2).T
    eras = ends.searchsorted(line.first, "right")
    is_clear = eras == starts.searchsorted(line.last, "right")
    if not len(first := line.first[is_clear]):
        return None
    stretches = history.dated[np.isin(history.dated[:, LAST_AT], line.last[is_clear])]
    # They count back from the newest row, and the oldest takes the rest: a part of one says little.
    ages = np.minimum((first[-1] - first) // every, max((first[-1] - first[0]) // every - 1, 0))
    cuts = np.flatnonzero(np.diff(eras[is_clear] - ages)) + 1
    periods = (past.Range(history, each, math.nan, math.nan) for each in np.split(stretches, cuts))
    snapshots = ((model, each.estimate(model), members.no_skips().tolist()) for each in periods)
    many, _ = stacked(model, snapshots, "classical", True)
    return Slopes(first[[0, *cuts]], many.last_at, *forecasts.trend(model, many, level)[:3])


@np.errstate(all="ignore")
def _slopes_between_means(model: Model, line: Timeline) -> Slopes:
    line = line.coarser(_MOST_PERIODS // 2)
    means = model.terms.scaled(line.mean, RESPONSE, is_reading=False)
    slopes = np.diff(means) / np.diff(line.middle)
    return Slopes(line.middle[:-1], line.middle[1:], slopes, slopes * math.nan, slopes * math.nan)
