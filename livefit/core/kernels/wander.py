"""From a fit's stretches to its posterior, whose columns `numerics/posterior.py` names.

The method follows Müller and Watson's low-frequency inference: a trend is judged by how the means
of a few long stretches vary about it.
"""

import math

import numpy as np

from livefit.core.kernels import kriging as g
from livefit.core.kernels import mixture
from livefit.core.kernels.cycles import cycle_at
from livefit.core.kernels.entries import entry
from livefit.core.kernels.jit import inner
from livefit.core.kernels.scatter import FEWEST, Stack, fit_line, is_white, newest_shift, usual_step
from livefit.core.numerics import posterior as p
from livefit.core.numerics.arrays import Counts, Floats, Matrix, Vector

_PARTS, _HALVINGS = 24, 4  # Stretches are merged into equal parts, and the newest is cut finer.
_MOST = _PARTS + _HALVINGS
# Wander that is briefer than a stretch looks like noise. This much of the noise counts as level.
_BRIEF_SHARE = 1 / 16
# A spike can make the noise look any size. A jump is judged by at most this many usual steps.
_MOST_STEPS = 100


@entry
def fill_posteriors(
    stretches: Stack, used: Counts, sse: Vector, candidates: Matrix, out: Matrix
) -> None:
    """`out` starts as zeros, but for what `remove_cycles` put there."""
    most, lanes = min(stretches.shape[1], _MOST) + g.COLUMNS, candidates.shape[1]
    residuals, merged = np.empty(stretches.shape[1]), np.empty((4, most))
    covariances, systems = np.empty((most, most, g.PROCESSES)), np.empty((most, most, lanes))
    room, estimates = np.empty((3, lanes)), np.empty((mixture.ESTIMATES, lanes))
    for fit in range(len(out)):
        fine, row = stretches[fit, : used[fit]], out[fit]
        row[p.TEXTBOOK] = 1.0
        if len(fine) < FEWEST:
            continue
        count, weight, between = fit_line(fine, residuals, row)
        if not between > 0:
            _give_way(row)
            continue
        k, scatter, inside = _merge(fine, residuals, count, weight, row, merged)
        within, cycle_variance = max(sse[fit] - between, 0.0) + inside, row[p.SCATTER]
        if k < FEWEST or (
            row[p.PERIOD] == 0 and is_white(fine, residuals, k, count, scatter, within)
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
        shift = newest_shift(fine, residuals, mixture.level(row) - row[p.LINE_LEVEL])
        noise = min(row[p.NOISE], _MOST_STEPS * usual_step(fine, residuals) + 1e-9 * row[p.NOISE])
        mixture.add_jump(row, shift, noise * count / weight)
        row[p.LEVEL] = mixture.level(row) + cycle_at(row, row[p.NOW])
        if not (math.isfinite(row[p.LEVEL] + row[p.COVARIANCE]) and row[p.TREND_STDERR] > 0):
            _give_way(row)


@inner
def _give_way(row: Floats) -> None:
    """Say that the textbook's answer stands."""
    for i in range(len(row)):
        row[i] = i == p.TEXTBOOK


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
