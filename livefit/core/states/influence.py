"""A summary with one of its rows taken out again."""

import numpy as np

from livefit.core.kernels.summary import COUNT, LOG_WEIGHT, MEANS, WEIGHT, Summary

# Subtracting loses as many digits as the sums of squares shrink by. This leaves about five.
_LEAST_SHARE = 1e-10
_ROUNDING = 5e-16


@np.errstate(all="ignore")
def remove_row(whole: Summary, row: Summary, syy: float) -> Summary:
    """`row` is the summary of that row alone. Raises ValueError if no digit could be trusted."""
    summary, _, m = whole
    if summary[COUNT] <= m:
        raise ValueError("too few points would be left for a fit")
    negated = row.copy()
    negated.values[[COUNT, WEIGHT, LOG_WEIGHT]] *= -1
    left = whole.merge(negated)
    rest, again = left.values, left.merge(row).values

    *spreads, sse = kept = [WEIGHT, *whole.pivots]
    shares = rest[kept] / summary[kept]
    # With no residual before, or no degree of freedom after, SSE is zero whatever it rounds to.
    rounding = _ROUNDING**2 * (syy + summary[WEIGHT] * summary[MEANS + m - 1] ** 2)
    exact = summary[sse] <= rounding and abs(rest[sse]) <= rounding
    if exact or (rest[COUNT] == m and abs(shares[-1]) < 1e-6):
        rest[sse], shares[-1] = 0.0, 1.0
    # A spread that would have turned negative was left as it stood, and does not come back.
    returns = np.allclose(again[spreads], summary[spreads], rtol=1e-5, atol=0)
    if not (returns and (shares > 0).all() and shares.prod() > _LEAST_SHARE):
        raise ValueError(
            "leaving that point out would leave no correct digits: either it is not in the fit, "
            "or it outweighs all the others. Fit the other points afresh."
        )
    return left
