"""A summary with one of its rows taken out again."""

import numpy as np

from livefit.core.inputs.rows import Rows
from livefit.core.kernels.factor import Factor, leave_out
from livefit.core.kernels.summary import COUNT, LOG_WEIGHT, MEANS, WEIGHT, Summary
from livefit.core.numerics import scoring
from livefit.core.numerics.arrays import Floats
from livefit.core.numerics.estimate import Estimate
from livefit.core.states.memory import Memory

# Subtracting loses as many digits as the sums of squares shrink by. This leaves about five.
_LEAST_SHARE = 1e-10
_ROUNDING = 5e-16
_HUGE = 1e300
# A point that is typed in or computed again may be off by this share of a column's range.
_NEAR = 1e-6
_OTHER_WEIGHT = "that point is not in the fit with that weight: pass the one it was added with"


@np.errstate(all="ignore")
def remove_row(memory: Memory, point: Rows, row: Summary) -> Summary:
    """`row` summarises the point alone. Raises ValueError if no digit could be trusted."""
    whole, model = memory.summary, memory.model
    centred, m = model.terms.design._replace(intercept=True), whole.m
    e = Estimate(_without_baselines(whole).solve(centred), model.offsets)
    fitted = int(e.rank) + 1
    if e.n <= fitted or np.isnan(e.level):
        raise ValueError("too few points would be left for a fit")
    _require_among(memory, point, row)
    # A term that repeats others, as a category's last level does, has only rounding for a pivot.
    # Once that is zero, subtracting passes it by.
    whole, is_repeated = whole.copy(), np.isnan(e.slopes)
    summary, pivots = whole.values, np.array(whole.pivots)
    for j in np.flatnonzero(is_repeated).tolist():
        leave_out(Factor(summary, whole.pivots[0], m), j, np.empty(m))
    negated = row.copy()
    negated.values[[COUNT, WEIGHT, LOG_WEIGHT]] *= -1
    left = whole.merge(negated)
    # Adding passes by only a huge pivot. One of zero would take in the whole row.
    (rigid := left.copy()).values[pivots[:-1][is_repeated]] = _HUGE
    rest, again = left.values, rigid.merge(row).values

    *spreads, sse = kept = [WEIGHT, *pivots[:-1][~is_repeated], pivots[-1]]
    shares = rest[kept] / summary[kept]
    # With no residual before, or no degree of freedom after, SSE is zero whatever it rounds to.
    rounding = _ROUNDING**2 * (e.syy + summary[WEIGHT] * summary[MEANS + m - 1] ** 2)
    exact = summary[sse] <= rounding and abs(rest[sse]) <= rounding
    if exact or (rest[COUNT] == fitted and abs(shares[-1]) < 1e-6):
        rest[sse], shares[-1] = 0.0, 1.0
    # A spread that would have turned negative was left as it stood, and does not come back.
    returns = np.allclose(again[spreads], summary[spreads], rtol=1e-5, atol=0)
    # A row of the fit repeats those terms as all others do, and so has a prediction.
    terms = row.values[MEANS : MEANS + m, None]
    rise = scoring.predict(e.values, centred, terms, slice(None), np.empty((m, 1)))[0]
    if not (
        returns and np.isfinite(rise).all() and (shares > 0).all() and shares.prod() > _LEAST_SHARE
    ):
        raise ValueError(
            "leaving that point out would leave no correct digits: either it is not in the fit, "
            "or it outweighs all the others. Fit the other points afresh."
        )
    return left


def _require_among(memory: Memory, point: Rows, alone: Summary) -> None:
    """Raise ValueError if what is kept shows that the point, summarised `alone`, is not a row."""
    whole, p, kept = memory.summary.values, memory.model.p, memory.all_rows()
    if kept is not None:
        columns, given = kept[:-1], np.array([*point.x[0], point.y[0], alone.values[WEIGHT]])
        slack = _slack(columns.min(axis=1), columns.max(axis=1))
        is_near = abs(columns.T - given) <= slack
        if not is_near[:, :-1].all(axis=1).any():
            raise ValueError("that point is not in the fit: no row has its x and y")
        if not is_near.all(axis=1).any():
            raise ValueError(_OTHER_WEIGHT)
        return
    low, high = whole[-2 * p : -p], whole[-p:]
    if (np.maximum(low - point.x[0], point.x[0] - high) > _slack(low, high)).any():
        raise ValueError("that point is not in the fit: its x is outside the range of the rows")
    # The geometric mean of the other weights cannot exceed their mean.
    n, weight, logs = (whole[i] - alone.values[i] for i in (COUNT, WEIGHT, LOG_WEIGHT))
    weight, logs = weight + 1e-9 * whole[WEIGHT], logs - 1e-9 * abs(whole[LOG_WEIGHT])
    if weight <= 0 or logs > n * np.log(weight / n):
        raise ValueError(_OTHER_WEIGHT)


def _slack(low: Floats, high: Floats) -> Floats:
    slack: Floats = _NEAR * (high - low) + 2 * _ROUNDING * np.maximum(-low, high)
    return slack


def _without_baselines(whole: Summary) -> Summary:
    """With no ranges to tell a baseline by, solving takes the terms in the factor's own order."""
    unranged = whole.copy()
    unranged.values[-2 * whole.p :] = np.nan
    return unranged
