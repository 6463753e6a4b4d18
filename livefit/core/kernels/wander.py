"""From a fit's stretches to its posterior, whose columns `numerics/posterior.py` names.

The method follows Müller and Watson's low-frequency inference: a trend is judged by how the means
of a few long stretches vary about it.
"""

import math
from typing import Annotated, TypeAlias

import numpy as np

from livefit.core.kernels import kriging as g
from livefit.core.kernels import mixture
from livefit.core.kernels.cycles import cycle_at, remove_cycles
from livefit.core.kernels.jit import entry, inner
from livefit.core.numerics import posterior as p
from livefit.core.numerics.arrays import Counts, Floats, Ints, Matrix, Vector
from livefit.core.threads import in_threads

Stack: TypeAlias = Annotated[Floats, "float64", 3, "C", True]

_FEWEST = 5  # Fewer stretches cannot tell one error from another.
_PARTS, _HALVINGS = 24, 4  # Stretches are merged into equal parts, and the newest is cut finer.
_MOST = _PARTS + _HALVINGS
_ROUNDING = 2.0**-50
_FITS_A_THREAD = 4096
# Wander that is briefer than a stretch looks like noise. This much of the noise counts as level.
_BRIEF_SHARE = 1 / 16


def posteriors(stretches: Floats, used: Ints, sse: Floats, cycles: bool) -> Floats:
    """A row for each fit. `stretches` is (fits, room, 6). Each fit has `used` of them.

    `sse` is that of the least-squares line through each fit's rows. With `cycles`, x is a time in
    seconds, and the rows are longer.
    """
    out = np.zeros((len(used), p.SIZE if cycles else p.PROFILE))

    def fill(start: int) -> None:
        cut = slice(start, start + _FITS_A_THREAD)
        fill_posteriors(stretches[cut], used[cut], sse[cut], g.CANDIDATES, out[cut])

    in_threads(fill, range(0, max(len(used), 1), _FITS_A_THREAD))
    return out


@entry
def fill_posteriors(
    stretches: Stack, used: Counts, sse: Vector, candidates: Matrix, out: Matrix
) -> None:
    """`out` starts as zeros. Cycles are looked for if it has room for them."""
    most, lanes = min(stretches.shape[1], _MOST) + g.COLUMNS, candidates.shape[1]
    residuals, merged = np.empty(stretches.shape[1]), np.empty((4, most))
    covariances, systems = np.empty((most, most, g.PROCESSES)), np.empty((most, most, lanes))
    room, estimates = np.empty((3, lanes)), np.empty((mixture.ESTIMATES, lanes))
    for fit in range(len(out)):
        fine, row = stretches[fit, : used[fit]], out[fit]
        row[p.TEXTBOOK] = 1.0
        if len(fine) < _FEWEST:
            continue
        count, weight, between = _fit_line(fine, residuals, row)
        if not between > 0:
            _give_way(row)
            continue
        within, cycle_variance = max(sse[fit] - between, 0.0), 0.0
        if len(row) == p.SIZE:
            cycle_variance, explained = remove_cycles(fine, residuals, row)
            # Wide stretches may be older than the cycles, so they never explain everything.
            least = min(within / 10, (count - len(fine)) / len(fine) * _steps(fine, residuals) / 2)
            within = max(within - explained, least)
        k, scatter, inside = _merge(fine, residuals, count, weight, row, merged)
        within += inside
        if k < _FEWEST or (
            row[p.PERIOD] == 0 and _is_white(fine, residuals, k, count, scatter, within)
        ):
            _give_way(row)
            continue
        g.fill_covariances(merged, k, covariances)
        g.fill_systems(merged, k, covariances, candidates, systems)
        g.eliminate(systems, k, room)
        mixture.estimate(systems, k, room[0], candidates, estimates)
        mixture.mix_trend(estimates, candidates, row)
        white = mixture.mix_level(estimates, candidates, row) * weight * g.TYPICAL_SHARE
        row[p.TEXTBOOK], row[p.DF], row[p.SCATTER] = 0.0, k - 2, scatter / weight + cycle_variance
        # With few rows to a stretch, the candidates' white noise has to stand in.
        row[p.NOISE] = (within + 2 * white) / (count - k + 2)
        # The cycles' error counts twice, as fitting them also made the residuals look smaller.
        row[p.COVARIANCE] += 2 * cycle_variance + _BRIEF_SHARE * row[p.NOISE] * count / weight
        shift = _newest_shift(fine, residuals, mixture.level(row) - row[p.LINE_LEVEL])
        mixture.add_jump(row, shift, row[p.NOISE] * count / weight)
        row[p.LEVEL] = mixture.level(row) + cycle_at(row, row[p.NOW])
        if not (math.isfinite(row[p.LEVEL] + row[p.COVARIANCE]) and row[p.TREND_STDERR] > 0):
            _give_way(row)


@inner
def _give_way(row: Floats) -> None:
    """Say that the textbook's answer stands."""
    for i in range(len(row)):
        row[i] = i == p.TEXTBOOK


@inner
def _fit_line(fine: Floats, residuals: Floats, row: Floats) -> tuple[float, float, float]:
    """Fit the means. Returns the rows' count and weight, and the residuals' sum of squares.

    That is 0 if it is all rounding error.
    """
    now, last = fine[-1, p.X_HIGH], fine[-1, p.MEAN_Y]
    span = now - fine[0, p.X_LOW]
    count = weight = mean_x = mean_y = sxx = sxy = squares = 0.0
    for i in range(len(fine)):
        count, weight = count + fine[i, p.COUNT], weight + fine[i, p.WEIGHT]
        mean_x += fine[i, p.WEIGHT] * (fine[i, p.MEAN_X] - now)
        mean_y += fine[i, p.WEIGHT] * (fine[i, p.MEAN_Y] - last)
    mean_x, mean_y = mean_x / weight, mean_y / weight
    for i in range(len(fine)):
        dx = fine[i, p.MEAN_X] - now - mean_x
        sxx += fine[i, p.WEIGHT] * dx * dx
        sxy += fine[i, p.WEIGHT] * dx * (fine[i, p.MEAN_Y] - last - mean_y)
    slope = sxy / sxx
    for i in range(len(fine)):
        dx = fine[i, p.MEAN_X] - now - mean_x
        residuals[i] = fine[i, p.MEAN_Y] - last - mean_y - slope * dx
        squares += fine[i, p.WEIGHT] * residuals[i] ** 2
    row[p.NOW], row[p.SPAN] = now, span
    row[p.LINE_LEVEL], row[p.LINE_SLOPE] = last + mean_y - slope * mean_x, slope * span
    rounding = _ROUNDING * (abs(last) + abs(slope) * (abs(now) + span))
    return count, weight, squares if squares > weight * rounding * rounding else 0.0


@inner
def _merge(
    fine: Floats, residuals: Floats, count: float, weight: float, row: Floats, merged: Floats
) -> tuple[int, float, float]:
    """Merge the stretches, newest first.

    Returns how many that gives, and the residuals' sums of squares between and within them.
    """
    now, span = row[p.NOW], row[p.SPAN]
    k, newer, between, within = 0, 0.0, 0.0, 0.0
    i = len(fine) - 1
    while i >= 0:
        high, low, group = fine[i, p.X_HIGH], 0.0, -math.inf
        total = age = mean = 0.0
        while i >= 0:
            # Half by x and half by count, so that neither a gap nor a burst takes all the groups.
            distance = (now - fine[i, p.MEAN_X]) / span
            place = _PARTS * (distance + (newer + fine[i, p.COUNT] / 2) / count) / 2
            own = np.floor(place if place >= 1 else math.log2(place))
            own = min(own, _PARTS - 1) if own > -_HALVINGS else -_HALVINGS
            if total > 0 and (own > group or len(fine) <= _MOST):
                break
            w, step = fine[i, p.WEIGHT], residuals[i] - mean
            within += w * total / (total + w) * step * step
            total += w
            mean, age = mean + w / total * step, age + w / total * (distance - age)
            group, low, newer = max(group, own), fine[i, p.X_LOW], newer + fine[i, p.COUNT]
            i -= 1
        # The widest range about the mean that stays within the stretch.
        half = min(age - (now - high) / span, (now - low) / span - age)
        merged[g.AGE, k], merged[g.WIDTH, k] = age, 2 * max(half, 0.0)
        merged[g.WHITE, k], merged[g.RESIDUAL, k] = weight * g.TYPICAL_SHARE / total, mean
        k, between = k + 1, between + total * mean * mean
    return k, between, within


@inner
def _newest_shift(fine: Floats, residuals: Floats, expected: float) -> float:
    """How far the three newest rows all lie to one side of what is expected. A spike gives 0."""
    low, high, count, i = math.inf, -math.inf, 0.0, len(fine) - 1
    while count < 3 and i >= 0:
        low, high = min(low, residuals[i] - expected), max(high, residuals[i] - expected)
        count, i = count + fine[i, p.COUNT], i - 1
    return max(low, 0.0) + min(high, 0.0)


@inner
def _steps(fine: Floats, residuals: Floats) -> float:
    """The sum of the squared steps from each standardised residual to the next."""
    total = before = 0.0
    for i in range(len(fine)):
        value = math.sqrt(fine[i, p.WEIGHT]) * residuals[i]
        total, before = total + (i > 0) * (value - before) * (value - before), value
    return total


@inner
def _is_white(
    fine: Floats, residuals: Floats, k: int, count: float, between: float, within: float
) -> bool:
    """Whether the residuals pass an F test of the merged means, and Durbin and Watson's test.

    Finer stretches can also show a spike. The limits are z scores, set so that each way through
    rejects about 3.5% of clean lines.
    """
    m = len(fine)
    squares = largest = 0.0
    for i in range(m):
        square = fine[i, p.WEIGHT] * residuals[i] * residuals[i]
        squares, largest = squares + square, max(largest, square)
    serial = (1 - _steps(fine, residuals) / squares / 2 + 1 / (m - 2)) * math.sqrt(m + 1)
    if count <= k:
        return serial < 1.8
    # Paulson's normal approximation to F.
    a, b = 2 / (9 * (k - 2)), 2 / (9 * (count - k))
    root = min(between / (k - 2) / (within / (count - k)), 1e30) ** (1 / 3)
    spread = ((1 - b) * root - (1 - a)) / math.sqrt(a + b * root * root)
    if m == k:
        return bool(-2.7 < spread < 1.87 and serial < 2.7)
    spike = largest / squares * m > 2 * math.log(m) + 8
    return bool(spread < 2.2 and -3 < serial < 2.2 and not spike)
