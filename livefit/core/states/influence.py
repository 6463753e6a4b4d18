"""A summary with one of its rows taken out again."""

import numpy as np

from livefit.core.kernels.factor import Factor, leave_out
from livefit.core.kernels.summary import COUNT, LOG_WEIGHT, MEANS, WEIGHT, Summary
from livefit.core.model import Model
from livefit.core.numerics import scoring
from livefit.core.numerics.estimate import Estimate

# Subtracting loses as many digits as the sums of squares shrink by. This leaves about five.
_LEAST_SHARE = 1e-10
_ROUNDING = 5e-16
_HUGE = 1e300


@np.errstate(all="ignore")
def remove_row(whole: Summary, row: Summary, model: Model) -> Summary:
    """`row` is the summary of that row alone. Raises ValueError if no digit could be trusted."""
    centred, m = model.terms.design._replace(intercept=True), whole.m
    e = Estimate(_without_baselines(whole).solve(centred), model.offsets)
    fitted = int(e.rank) + 1
    if e.n <= fitted or np.isnan(e.level):
        raise ValueError("too few points would be left for a fit")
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


def _without_baselines(whole: Summary) -> Summary:
    """With no ranges to tell a baseline by, solving takes the terms in the factor's own order."""
    unranged = whole.copy()
    unranged.values[-2 * whole.p :] = np.nan
    return unranged
