"""How a fit's readings ran along x, from whichever stretches its memory has.

Most fits are never asked for a forecast. So each only holds on to rows that will not change, and
its course is worked out at first need.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from livefit.core import threads
from livefit.core.kernels import entries
from livefit.core.kernels.cycles import may_have_cycles, remove_cycles
from livefit.core.kernels.kriging import CANDIDATES
from livefit.core.kernels.recent import Recent
from livefit.core.kernels.stretches import USED
from livefit.core.kernels.summary import COUNT, LAST_AT, MEANS
from livefit.core.kernels.wander import fill_posteriors
from livefit.core.model import Model
from livefit.core.numerics import posterior as p
from livefit.core.numerics.arrays import Floats, Ints
from livefit.core.numerics.estimate import MSE, SLOPES, Course, Estimate
from livefit.core.numerics.screening import KEPT_AT, KEPT_WEIGHT, KEPT_Y
from livefit.core.states import recent
from livefit.core.states.history import History, Mark
from livefit.core.terms import RESPONSE

_FITS_A_THREAD = 4096
_MOST_UNCOMPILED = 32  # Each such fit takes a tenth of a second.
_MOST_STRETCHES, _NEWEST_ROWS = 2048, 64  # A larger window is binned, all but its newest rows.


def posteriors(stretches: Floats, used: Ints, sse: Floats, cycles: bool) -> Floats:
    """A row for each fit. `stretches` is (fits, room, 6), and each fit has `used` of them.

    `sse` is that of the line through each fit's rows. With `cycles`, x is a time in seconds.
    """
    if len(used) > _MOST_UNCOMPILED:
        entries.load(fill_posteriors)
    out = np.zeros((len(used), p.SIZE if cycles else p.PROFILE))
    # Cycles have a kernel of their own, so that short or undated streams never wait for it.
    if cycles and may_have_cycles(stretches, used):
        stretches, sse = stretches.copy(), sse.copy()
        remove_cycles(stretches, used, sse, out)

    def fill(cut: slice) -> None:
        fill_posteriors(stretches[cut], used[cut], sse[cut], CANDIDATES, out[cut])

    threads.in_threads(fill, threads.shares(len(used) or 1, _FITS_A_THREAD))
    return out


def _course(stretches: Floats, sse: float, is_time: bool) -> Course | None:
    if not len(stretches) or not recent.are_in_order(stretches) or math.isnan(sse):
        return None
    [row] = posteriors(stretches[None], np.array([len(stretches)]), np.array([sse]), is_time)
    return Course(row[: p.PROFILE + int(row[p.PERIOD])], stretches)


def of_stretches(
    model: Model, history: History, stretches: Floats, values: Floats
) -> Course | None:
    """Of these full stretches, for the estimate that has these values."""
    if model.axis is None or not len(stretches):
        return None
    thin = _adjusted(model, history.summaries(stretches), values)
    whole = Estimate(history.whole(stretches).solve(model.terms.design), model.offsets)
    is_time = (
        model.labels.time_column is not None or (thin[:, p.X_HIGH] == stretches[:, LAST_AT]).all()
    )
    return _course(thin, float(whole.sse), bool(is_time))


def of_history(model: Model, mark: Mark, values: Floats) -> Course | None:
    history, options = History.at(model, mark), model.options
    stretches = history.dated
    if options.half_life and len(stretches):
        stretches = stretches[history.shares(stretches)[:, COUNT] > 0]
        later_rows = stretches[::-1, COUNT].cumsum()[::-1] - stretches[:, COUNT]
        ages = stretches[-1:, LAST_AT] - stretches[:, LAST_AT] if options.by_time else later_rows
        stretches = stretches[ages <= p.HALF_LIVES * options.memory]
    elif options.restart_after:
        stretches = history.of_the_fit()
        stretches = stretches[stretches[:, LAST_AT] > -math.inf]
    return of_stretches(model, history, stretches, values)


def of_outlines(own: Recent, slots: Ints, mse: Floats) -> Course:
    """For many members at once."""
    outlines = recent.settled(own, slots)
    used, stretches = outlines[:, 0, USED].astype(np.int64), np.ascontiguousarray(outlines[:, 1:])
    counts = (stretches[..., p.COUNT] * (np.arange(stretches.shape[1]) < used[:, None])).sum(axis=1)
    return Course(posteriors(stretches, used * ~np.isnan(mse), mse * (counts - 2), False), None)


def of_outline(own: Recent, values: Floats) -> Course | None:
    [outline] = recent.settled(own, np.zeros(1, np.int64))
    stretches = outline[1 : 1 + int(outline[0, USED])]
    return _course(stretches, values[MSE] * (stretches[:, p.COUNT].sum() - 2), False)


def of_own_outline(own: Recent, values: Floats) -> Callable[[], Course | None] | None:
    if not recent.is_kept(own):
        return None
    return partial(of_outline, Recent(own.latest, own.outlines.copy(), own.half_life), values)


def of_window(model: Model, columns: Floats, carried: Floats, values: Floats) -> Course | None:
    """From raw rows, after the summaries of the stretches that the window carries."""
    j, times = model.axis_column, columns[model.p + KEPT_AT]
    if model.options.by_time and (times[1:] < times[:-1]).any():
        columns = columns[:, times.argsort(kind="stable")]
    is_time = (
        model.labels.time_column is not None or (columns[j] == columns[model.p + KEPT_AT]).all()
    )
    if (columns[j, 1:] < columns[j, :-1]).any():
        if not is_time:
            return None
        columns = columns[:, columns[j].argsort(kind="stable")]
    x, weight, n = columns[j], columns[model.p + KEPT_WEIGHT], columns.shape[1]
    y = model.terms.scaled(columns[model.p + KEPT_Y], RESPONSE)
    if model.k > 1:
        y = y - _others(model, values, model.terms.of(columns[: model.p].T).T)
    starts = np.arange(n)
    if n > _MOST_STRETCHES:
        starts = np.append(
            starts[: -_NEWEST_ROWS : n // _MOST_STRETCHES + 1], starts[-_NEWEST_ROWS:]
        )
    stops, weights = np.append(starts[1:], n)[:n], np.add.reduceat(weight, starts)
    means = (v[:1] + np.add.reduceat(weight * (v - v[:1]), starts) / weights for v in (x, y))
    own = np.column_stack([stops - starts, weights, x[starts], x[stops - 1], *means])
    stretches = np.vstack([_adjusted(model, carried, values), own])
    df = stretches[:, p.COUNT].sum() - Estimate(values, model.offsets).rank - 1
    return _course(stretches, values[MSE] * df, bool(is_time))


def stacked(courses: list[Course | None]) -> Course:
    rows = np.zeros(
        (len(courses), max((len(c.posterior) for c in courses if c), default=p.PROFILE))
    )
    rows[:, p.TEXTBOOK] = 1
    for row, course in zip(rows, courses, strict=True):
        if course:
            row[: len(course.posterior)] = course.posterior
    return Course(rows, None)


def _adjusted(model: Model, summaries: Floats, values: Floats) -> Floats:
    """As stretches, with the other predictors held at their means."""
    stretches = recent.as_stretches(model, summaries)
    if model.k > 1:
        stretches[:, p.MEAN_Y] -= _others(model, values, summaries[:, MEANS : MEANS + model.k])
    return stretches


def _others(model: Model, values: Floats, terms: Floats) -> Floats:
    slopes = np.nan_to_num(values[SLOPES : SLOPES + model.k]) * (np.arange(model.k) != model.axis)
    return np.asarray((terms - Estimate(values, model.offsets).mean_x) @ slopes)
