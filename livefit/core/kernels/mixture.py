"""From each candidate error's least squares to one posterior, matched in mean and variance."""

import math

from livefit.core.kernels import kriging as g
from livefit.core.kernels.jit import inner, pasted
from livefit.core.numerics import posterior as p
from livefit.core.numerics.arrays import Floats

# The rows of a table of the candidates' estimates. FADING is the part of the level that dies away.
LIKELIHOOD, SCALE, LEVEL, SLOPE, FADING = range(5)
# Their covariances, over SCALE.
LEVEL_LEVEL, LEVEL_SLOPE, SLOPE_SLOPE, LEVEL_FADING, SLOPE_FADING, FADING_FADING = range(5, 11)
SHARE = 11  # The weight in the mixture at hand.
ESTIMATES = 12

# A wide candidate with less weight than an interval's tails hardly moves the mixture's quantiles,
# but it would rule the variance. So each kind of walk loses this much weight.
_TRIM = 0.04
# A random walk often looks stationary. This holds its false trends under 10% at a nominal 5%.
_TREND_WIDENING = 1.2
# The t ratios at which a forecast follows half of a slope, and half of a jump.
_SLOPE_DOUBT, _JUMP_DOUBT = 2.0, 3.0
_JUMP_LASTS = 0.5  # The chance that it does. Otherwise it dies away, as this entry of the state:
_JUMP_FADES = 3


@inner
def estimate(
    systems: Floats, k: int, determinants: Floats, candidates: Floats, out: Floats
) -> None:
    """Universal kriging, and each candidate's restricted likelihood against the best."""
    corner, best = systems[k:, k:], -math.inf
    for c in range(out.shape[1]):
        a, b = -corner[g.ONE, g.ONE, c], -corner[g.HORIZON, g.ONE, c]
        d = -corner[g.HORIZON, g.HORIZON, c]
        determinant = a * d - b * b
        a, b, d = d / determinant, -b / determinant, a / determinant  # The inverse.
        y0, y1 = -corner[g.Y, g.ONE, c], -corner[g.Y, g.HORIZON, c]
        z0, z1 = -corner[g.PRESENT, g.ONE, c], -corner[g.PRESENT, g.HORIZON, c]
        level, slope = a * y0 + b * y1, b * y0 + d * y1
        squares = -corner[g.Y, g.Y, c] - level * y0 - slope * y1
        out[SCALE, c], out[LEVEL, c], out[SLOPE, c] = squares / (k - 2), level, slope
        out[FADING, c] = -corner[g.Y, g.PRESENT, c] - level * z0 - slope * z1
        out[LEVEL_LEVEL, c], out[LEVEL_SLOPE, c], out[SLOPE_SLOPE, c] = a, b, d
        u, v = a * z0 + b * z1, b * z0 + d * z1
        out[LEVEL_FADING, c], out[SLOPE_FADING, c] = -u, -v
        out[FADING_FADING, c] = corner[g.PRESENT, g.PRESENT, c] + u * z0 + v * z1
        likelihood = -(math.log(determinants[c] * determinant) + (k - 2) * math.log(squares)) / 2
        out[LIKELIHOOD, c] = likelihood if math.isfinite(likelihood) else -math.inf
        best = max(best, out[LIKELIHOOD, c])
    for c in range(out.shape[1]):
        out[LIKELIHOOD, c] = math.exp(out[LIKELIHOOD, c] - best)


@inner
def _share_out(estimates: Floats, candidates: Floats, last_process: int) -> None:
    """Fill in the posterior weights among the processes up to this one."""
    lanes, total, walk, integrated = estimates.shape[1], 0.0, 0.0, 0.0
    for c in range(lanes):
        process = candidates[g.PROCESS, c]
        share = estimates[LIKELIHOOD, c] * candidates[g.PRIOR, c] * (process <= last_process)
        estimates[SHARE, c], total = share, total + share
        walk += share * (process == g.WALK)
        integrated += share * (process == g.INTEGRATED_WALK)
    cut = _TRIM * total
    total -= min(walk, cut) + min(integrated, cut)
    for c in range(lanes):
        if candidates[g.PROCESS, c] >= g.WALK:
            family = walk if candidates[g.PROCESS, c] == g.WALK else integrated
            estimates[SHARE, c] *= 1 - cut / family if family > cut else 0.0
        estimates[SHARE, c] /= total


@inner
def mix_trend(estimates: Floats, candidates: Floats, row: Floats) -> None:
    """Fill in the trend. An integrated walk has no one slope, so it takes no part."""
    _share_out(estimates, candidates, g.WALK)
    mean = square = 0.0
    for c in range(estimates.shape[1]):
        share, slope = estimates[SHARE, c], estimates[SLOPE, c]
        if share > 0:
            mean += share * slope
            square += share * (slope * slope + estimates[SCALE, c] * estimates[SLOPE_SLOPE, c])
    row[p.TREND] = (row[p.LINE_SLOPE] + mean) / row[p.SPAN]
    row[p.TREND_STDERR] = _TREND_WIDENING * math.sqrt(square - mean * mean) / row[p.SPAN]


@pasted
def _at(i: int, j: int) -> int:
    return p.COVARIANCE + i * (i + 1) // 2 + j


@inner
def mix_level(estimates: Floats, candidates: Floats, row: Floats) -> float:
    """Fill in the state, its covariance and the walks. Returns the white noise's variance."""
    _share_out(estimates, candidates, g.INTEGRATED_WALK)
    white = 0.0
    for c in range(estimates.shape[1]):
        weight, e, process = estimates[SHARE, c], estimates[:, c], int(candidates[g.PROCESS, c])
        if not weight > 0:
            continue
        level, slope = e[LEVEL], e[SLOPE]
        scale = weight * e[SCALE]
        white += scale
        variance = scale * candidates[g.VARIANCE, c]
        row[p.STATE] += weight * level
        row[p.STATE + 1] += weight * slope
        row[_at(0, 0)] += scale * e[LEVEL_LEVEL] + weight * level * level
        row[_at(1, 0)] += scale * e[LEVEL_SLOPE] + weight * level * slope
        row[_at(1, 1)] += scale * e[SLOPE_SLOPE] + weight * slope * slope
        if process >= g.WALK:
            row[p.WALK if process == g.WALK else p.INTEGRATED_WALK] += variance
            continue
        i, fading = 2 + process, e[FADING]
        row[p.STATE + i] += weight * fading
        row[_at(0, 0)] += variance  # FADING_FADING lacks it: see COVARIANCE.
        row[_at(i, 0)] += scale * e[LEVEL_FADING] + weight * fading * level
        row[_at(i, 1)] += scale * e[SLOPE_FADING] + weight * fading * slope
        row[_at(i, i)] += scale * e[FADING_FADING] + weight * fading * fading
    for i in range(p.STATES):
        for j in range(i + 1):
            row[_at(i, j)] -= row[p.STATE + i] * row[p.STATE + j]
    row[p.STATE] += row[p.LINE_LEVEL]
    row[p.STATE + 1] += row[p.LINE_SLOPE]
    _shrink_slope(row)
    return white


@inner
def _shrink_slope(row: Floats) -> None:
    """A slope that the wander could explain is mostly not there, so a forecast does not follow it.

    The rest of the state moves with the slope. Its variance grows by the square of the move, so
    that far intervals still hold a weak trend.
    """
    slope, variance = row[p.STATE + 1], row[_at(1, 1)]
    move = _believed(slope, variance, _SLOPE_DOUBT) - slope
    for i in range(p.STATES):
        row[p.STATE + i] += move * (row[_at(max(i, 1), min(i, 1))] / variance)
    row[_at(1, 1)] += move * move


@inner
def add_jump(row: Floats, shift: float, noise: float) -> None:
    """Follow the newest rows if they are far from the level.

    Every candidate is Gaussian, so it takes a jump that is only a few rows old for noise.
    """
    jump = _believed(shift, noise, _JUMP_DOUBT)
    row[p.STATE] += _JUMP_LASTS * jump
    row[p.STATE + _JUMP_FADES] += (1 - _JUMP_LASTS) * jump
    variance = _JUMP_LASTS * (1 - _JUMP_LASTS) * jump * jump
    row[_at(0, 0)] += variance
    row[_at(_JUMP_FADES, 0)] -= variance
    row[_at(_JUMP_FADES, _JUMP_FADES)] += variance


@inner
def _believed(value: float, variance: float, doubt: float) -> float:
    """Nearly all of a value whose t ratio is well above `doubt`, and nearly none of one below."""
    ratio = value * value / (variance * doubt * doubt)
    return value - value / (1 + ratio * ratio * ratio)


@inner
def level(row: Floats) -> float:
    """At the newest x, without cycles."""
    total = row[p.STATE]
    for i in range(2, p.STATES):
        total += row[p.STATE + i]
    return float(total)
