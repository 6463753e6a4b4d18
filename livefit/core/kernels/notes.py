"""What a trace does around each row: raise alarms, and record figures.

Figure f of `layout` goes to out[where[f]], or nowhere if that is -1.
"""

import math

from livefit.core import estimate as e
from livefit.core.kernels import jit
from livefit.core.kernels.alarms import foresee, judge, spread
from livefit.core.kernels.jit import inlined
from livefit.core.kernels.solve import offsets
from livefit.core.layout import (
    ALARM,
    COEFFICIENTS,
    PREDICTED,
    PREDICTION_DF,
    PREDICTION_STDERR,
    R2,
    RESTARTS,
    TRACE_N,
    TRACE_RESTARTS,
    USABLE,
    Floats,
    Ints,
    Z,
)

ALARM_RULES = (jit.MATRIX, jit.INTEGER)  # The limits, and `restart_after`.
SHEET = (jit.INDICES, jit.MATRIX, jit.INTEGER)  # `where`, `out`, and the column of the first row.
Sheet = tuple[Ints, Floats]


@inlined
def _note(sheet: Sheet, figure: int, column: int, value: float) -> None:
    where, out = sheet
    if where[figure] >= 0:
        out[where[figure], column] = value


@inlined
def meet(
    place: tuple[Sheet, int],
    fit: tuple[Floats, int, int, bool],
    alarms: tuple[Floats, Floats, int],
    skipped: Ints,
    reason: int,
    row: tuple[Floats, int, int],
    v: Floats,
) -> tuple[bool, int, int]:
    """Score a row or count why not. Returns whether to restart, and the columns to learn then.

    `row` is a block, the row's column in it, and the first of its free columns.
    """
    (sheet, column), (estimate, p, m, intercept), (block, i, _) = place, fit, row
    watch, predicted, miss = alarms[0], math.nan, (math.nan, math.nan, math.nan)
    alarm, restart, first, stop = False, False, i, i + 1
    if reason != USABLE:
        skipped[reason] += 1
        stop = i
    else:
        predicted, miss = foresee(estimate, p, m, intercept, block, i, v)
        if len(watch):
            alarm, restart, first, stop = judge(alarms, estimate, miss, skipped, m, row)
    if len(sheet[1]):
        stderr = math.sqrt(estimate[e.MSE] * miss[1])
        _note(sheet, PREDICTED, column, predicted)
        _note(sheet, PREDICTION_STDERR, column, stderr)
        _note(sheet, PREDICTION_DF, column, estimate[e.DF_RESID])
        _note(sheet, Z, column, miss[0] / stderr)
        if len(watch):
            _note(sheet, ALARM, column, alarm)
            _note(sheet, TRACE_RESTARTS, column, watch[RESTARTS])
    return restart, first, stop


@inlined
def note_after(sheet: Sheet, column: int, estimate: Floats, p: int, m: int, v: Floats) -> None:
    where = sheet[0]
    _, mean_x, _, explained, _, _, _, _, _ = offsets(p, m - 1)
    _note(sheet, TRACE_N, column, estimate[e.N])
    if where[R2] >= 0:
        ssr = 0.0
        for j in range(m - 1):
            ssr += estimate[explained + j]
        _note(sheet, R2, column, ssr / (ssr + estimate[e.SSE]))
    for j in range(m):
        _note(sheet, COEFFICIENTS + j, column, estimate[e.SLOPES + j - 1 if j else e.INTERCEPT])
        if where[COEFFICIENTS + m + j] >= 0:
            for term in range(m):  # The intercept is the fitted value at zero.
                v[term] = 1.0 * (term == j) if j or not term else -estimate[mean_x + term - 1]
            stderr = math.sqrt(estimate[e.MSE] * spread(estimate, p, m, v))
            _note(sheet, COEFFICIENTS + m + j, column, stderr)
