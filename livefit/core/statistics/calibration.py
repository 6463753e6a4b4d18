"""Which x gave a reading."""

import math
from typing import Any

import numpy as np

from livefit.core.inputs import values
from livefit.core.inputs.rows import parse_column, parse_weights, require_same_index
from livefit.core.model import Model
from livefit.core.numerics import transforms
from livefit.core.numerics.arrays import Floats
from livefit.core.numerics.estimate import CONSTANT_Y, Estimate
from livefit.core.statistics.inverse import Crossing, parse_given
from livefit.core.statistics.results import SOLUTIONS, Solution, named
from livefit.core.terms import RESPONSE

_AT_ONCE = 2**13  # Readings, so that the working arrays stay in the cache.


@np.errstate(all="ignore")
def solve(
    model: Model, e: Estimate, y: Any, given: Any, interval: str, level: float, weight: Any
) -> Solution:
    single = not values.is_collection(y)
    if not single:
        require_same_index(y=y, given=given, weight=weight)
    readings = np.array([values.number(y, "y")]) if single else values.array(y, "y")[0]
    n = len(readings)
    readings, weights = parse_column(readings, "y", n), parse_weights(weight, n)
    table, unknown = parse_given(model, given, n, 0)
    e, cuts = e.as_one_of_many(), (slice(i, i + _AT_ONCE) for i in range(0, n or 1, _AT_ONCE))
    parts = []
    for cut in cuts:
        scaled, others = model.terms.scaled(readings[cut], RESPONSE), (table[cut], unknown)
        crossing = Crossing(model, e, scaled, others, interval, level, weights[cut])
        parts.append(_solve(e, crossing))
    *ends, codes, outside, roots = map(np.concatenate, zip(*parts, strict=True))
    if single:
        found = tuple(roots[~np.isnan(roots)].tolist())
        return Solution(*(end.item() for end in ends), SOLUTIONS[codes[0]], outside.item(), found)  # type: ignore[call-arg]
    return Solution(*ends, named(codes, SOLUTIONS), outside, roots)  # type: ignore[call-arg]


def _solve(e: Estimate, crossing: Crossing) -> tuple[Any, ...]:
    low, high, offset = crossing.low[0], crossing.high[0], crossing.offset
    scaled = crossing.roots()
    roots = crossing.raw(scaled, scaled, scaled)[0]
    mirrors = crossing.code == transforms.SQUARE
    if mirrors:
        scaled, roots = np.hstack([scaled, scaled]), np.hstack([roots, 2 * offset - roots])
    distance = np.nan_to_num(np.maximum(low - roots, roots - high), nan=math.inf, posinf=math.inf)
    # A reading at the very edge of the data must not fall outside by rounding.
    within = distance <= 1e-12 * (high - low)
    nearest = np.arange(len(roots)), distance.argmin(axis=1)
    origin, several = scaled[nearest], within.sum(axis=1) > 1

    lower, upper = _hull(crossing, np.where(np.isnan(origin), crossing.centre, origin), origin)
    for root in np.where(within, scaled, math.nan).T:
        lower, upper = crossing.holding(root, lower, upper)
    unbounded = np.isinf(lower) | np.isinf(upper)
    value, lower, upper = crossing.raw(origin, lower, upper)
    if crossing.code == transforms.RECIPROCAL:
        lower[unbounded], upper[unbounded] = -math.inf, math.inf
    if mirrors:
        value, negative = roots[nearest], roots[nearest] < offset
        lower, upper = (
            np.where(negative | several, 2 * offset - upper, lower),
            np.where(negative & ~several, 2 * offset - lower, upper),
        )
    faults = {
        "no reading": ~crossing.usable,
        "no fit": np.isnan(crossing.about(crossing.centre)[0]).any(axis=1)
        | (e.status == CONSTANT_Y),
        "two roots": several,
        "no root": np.isnan(value),
        "too few points": np.isnan(e.mse) | np.isnan(lower),
        "unbounded": unbounded | np.isinf(lower) | np.isinf(upper),
    }
    codes = np.select(np.broadcast_arrays(*faults.values()), list(map(SOLUTIONS.index, faults)))
    outside = (~within.any(axis=1) | crossing.given_outside) & crossing.usable
    return np.where(several, math.nan, value), lower, upper, codes, outside, np.sort(roots)


def _hull(crossing: Crossing, origin: Floats, root: Floats) -> tuple[Floats, Floats]:
    """Around all the intervals. Of a curve's, only those that hold the root or meet the data."""
    starts, stops, _ = crossing.stretches(origin)
    if crossing.degree > 1:
        first, last = np.sort([crossing.scaled(crossing.low), crossing.scaled(crossing.high)], 0)
        meets = (starts <= last) & (stops >= first)
        kept = meets | ((starts <= root[:, None]) & (stops >= root[:, None]))
        starts, stops = np.where(kept, starts, math.nan), np.where(kept, stops, math.nan)
    lower, upper = np.fmin.reduce(starts, axis=1), np.fmax.reduce(stops, axis=1)
    return crossing.holding(root, lower, upper)
