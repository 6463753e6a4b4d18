"""Daily and weekly cycles, found in the stretches' means and then taken out of them.

This is the classical decomposition: a moving average of one period removes the wander, and what is
left is averaged by the hour of the period. Each harmonic of that profile is then weighed against
the noise at its own frequency, so that a slow wander does not pass for a cycle.
"""

import math

import numpy as np

from livefit.core.kernels.entries import entry
from livefit.core.kernels.jit import allocating, inner, pasted
from livefit.core.kernels.scatter import FEWEST, WritableStack, fit_line, squared_steps
from livefit.core.numerics import posterior as p
from livefit.core.numerics.arrays import Counts, Floats, Ints, Matrix, Vector

_MOST_HOURS = 5 * p.WEEK_HOURS  # Older habits say little about the next weeks.
_FEWEST_PERIODS = 1.9  # Two whole periods of readings span a little less than two.
_SHORTEST_WAVE = 3  # In hours.
_LEAST_RATIO = 1.2  # A harmonic with a smaller F ratio is dropped.
_LEAST_EVIDENCE = 6.5  # As -log p. About 2% of random walks are given a cycle.
_ANGLES = 2 * np.pi * np.arange(p.WEEK_HOURS) / p.WEEK_HOURS
_COS, _SIN = np.cos(_ANGLES), np.sin(_ANGLES)


@inner
def cycle_at(row: Floats, x: float) -> float:
    period, hours = int(row[p.PERIOD]), (x - row[p.PHASE]) / p.HOUR
    if period == 0:
        return 0.0
    whole = math.floor(hours)
    before, after = row[p.PROFILE + whole % period], row[p.PROFILE + (whole + 1) % period]
    return float(before + (hours - whole) * (after - before))


def may_have_cycles(stretches: Floats, used: Ints) -> bool:
    fits = np.flatnonzero(used >= FEWEST)
    spans = stretches[fits, used[fits] - 1, p.X_HIGH, None] - stretches[fits, :1, p.X_LOW]
    return bool((spans >= _FEWEST_PERIODS * p.DAY_HOURS * p.HOUR).any())


@entry
def remove_cycles(stretches: WritableStack, used: Counts, sse: Vector, out: Matrix) -> None:
    """Move any cycles from `stretches` and `sse` to `out`. SCATTER gets their error's variance."""
    residuals = np.empty(stretches.shape[1])
    for fit in range(len(out)):
        fine, row = stretches[fit, : used[fit]], out[fit]
        between = fit_line(fine, residuals, row)[2] if len(fine) >= FEWEST else 0.0
        for period in (p.DAY_HOURS, p.WEEK_HOURS):
            if between > 0 and row[p.SPAN] >= _FEWEST_PERIODS * period * p.HOUR:
                row[p.SCATTER] += _add_cycle(fine, residuals, period, row)
        if row[p.PERIOD] == 0:
            continue
        within, explained = max(sse[fit] - between, 0.0), 0.0
        for i in range(len(fine)):
            mean, spread = _over_stretch(fine[i], row)
            fine[i, p.MEAN_Y] -= mean
            explained += fine[i, p.WEIGHT] * spread
        count, _, between = fit_line(fine, residuals, row)
        # Wide stretches may be older than the cycles, so these never explain all that is within.
        least = min(within / 10, (count / len(fine) - 1) * squared_steps(fine, residuals) / 2)
        sse[fit] = between + max(within - explained, least)


@inner
def _over_stretch(stretch: Floats, row: Floats) -> tuple[float, float]:
    """The mean and variance of the cycles at a stretch's rows, taken as evenly spaced."""
    width = stretch[p.X_HIGH] - stretch[p.X_LOW]
    points = int(min(stretch[p.COUNT], 2 + width / p.HOUR))
    if points < 2 or width < p.HOUR:
        return cycle_at(row, stretch[p.MEAN_X]), 0.0
    step = width / (stretch[p.COUNT] - 1) * stretch[p.COUNT] / points
    first, points = stretch[p.MEAN_X] - step * (points - 1) / 2, min(points, 2 * p.WEEK_HOURS)
    total = squares = 0.0
    for j in range(points):
        value = cycle_at(row, first + j * step)
        total, squares = total + value, squares + value * value
    return total / points, squares / points - (total / points) ** 2


@allocating
def _add_cycle(stretches: Floats, residuals: Floats, period: int, row: Floats) -> float:
    """Add this cycle to `row` if it is there. Returns the variance of its estimate."""
    hours = int(min(row[p.SPAN] / p.HOUR + 2, _MOST_HOURS))
    first = math.floor(row[p.NOW] / p.HOUR) - hours + 1
    room = np.zeros((6, max(hours, period)))
    values, weights, left = room[0, :hours], room[1, :hours], room[2, :hours]
    profile, counts, found = room[3, :period], room[4, :period], room[5, :period]
    phase = _by_hour(stretches, residuals, row, first, period, values, weights)
    if row[p.PERIOD]:
        _level_out(values, weights, period)
    cells, occupied = _average(values, weights, first, left, profile, counts)
    if occupied < 4 or cells < 1.8 * occupied:
        return 0.0
    noise, correlation = _noise(left, weights, first, profile)
    df = cells - occupied - cells / occupied
    noise = noise / df * (1 - correlation**2)
    # Harmonics of the week that are also the day's were dealt with before.
    step, kept, strongest = p.WEEK_HOURS // period, 0.0, 0.0
    for harmonic in range(1, min(period // _SHORTEST_WAVE, (occupied - 1) // 2) + 1):
        if step == 1 and harmonic % 7 == 0:
            continue
        lag = _COS[harmonic * step * max(period // occupied, 1) % p.WEEK_HOURS]
        spectrum = noise / (1 - 2 * correlation * lag + correlation**2)
        ratio = _take_harmonic(profile, counts, harmonic * step, spectrum, found)
        kept += max(1 - _LEAST_RATIO / ratio, 0.0) * 2 * spectrum / cells
        # The F test's -log p. Higher harmonics are less likely, and must show more.
        order = min(harmonic, 3 + harmonic // 2)
        strongest = max(strongest, df / 2 * math.log1p(2 * ratio / df) - 2 * math.log(order))
    if not strongest > _LEAST_EVIDENCE:
        return 0.0
    known = int(row[p.PERIOD])
    for hour in range(period - 1, -1, -1):
        row[p.PROFILE + hour] = found[hour] + (row[p.PROFILE + hour % known] if known else 0.0)
    row[p.DAILY if period == p.DAY_HOURS else p.WEEKLY], row[p.PERIOD] = 1.0, period
    if not known:
        row[p.PHASE] = phase
    return kept


@pasted
def _by_hour(
    stretches: Floats,
    residuals: Floats,
    row: Floats,
    first: int,
    period: int,
    values: Floats,
    weights: Floats,
) -> float:
    """Each hour's mean residual, less the cycles known. Returns how far into an hour rows lie."""
    offset = total = 0.0
    for i in range(len(stretches)):
        x, weight = stretches[i, p.MEAN_X], stretches[i, p.WEIGHT]
        hour = math.floor(x / p.HOUR) - first
        narrow = stretches[i, p.X_HIGH] - stretches[i, p.X_LOW] < period * p.HOUR / 7
        if 0 <= hour < len(values) and narrow:
            values[hour] += weight * (residuals[i] - _over_stretch(stretches[i], row)[0])
            weights[hour] += weight
            offset, total = offset + weight * (x - (hour + first) * p.HOUR), total + weight
    for hour in range(len(values)):
        if weights[hour] > 0:
            values[hour], weights[hour] = values[hour] / weights[hour], 1.0
    return offset / total


@pasted
def _level_out(values: Floats, present: Floats, period: int) -> None:
    """Take out the slope from the first period to the last, which no cycle of that period has.

    A daily cycle tilts the line. Over two weeks, that tilt would pass for a weekly cycle.
    """
    lag, rise, pairs = period * ((len(values) - 1) // period), 0.0, 0.0
    lag -= period * (lag > period and len(values) - lag < period / 2)
    for hour in range(len(values) - lag):
        both = present[hour] * present[hour + lag]
        rise, pairs = rise + both * (values[hour + lag] - values[hour]), pairs + both
    for hour in range(len(values)):
        values[hour] -= present[hour] * hour * rise / (max(pairs, 1.0) * lag)


@pasted
def _average(
    values: Floats, present: Floats, first: int, left: Floats, profile: Floats, counts: Floats
) -> tuple[float, int]:
    """Fill `left` with the values less their moving average, and `profile` with its means.

    Returns the number of hours that have rows, and of the profile's entries that have.
    """
    hours, period = len(values), len(profile)
    for hour in range(hours):
        counts[(first + hour) % period] += present[hour]
    # A gap leaves some of the cycle in the moving average. The second pass takes that out.
    for _ in range(2):
        total = count = 0.0
        end, entering, leaving = 0, first % period, first % period
        for hour in range(hours):
            while end < min(max(hour + period // 2, period), hours):
                total += present[end] * (values[end] - profile[entering])
                count += present[end]
                entering = entering + 1 if entering + 1 < period else 0
                if end >= period:
                    total -= present[end - period] * (values[end - period] - profile[leaving])
                    count -= present[end - period]
                    leaving = entering
                end += 1
            left[hour] = values[hour] - total / count if present[hour] else 0.0
        for j in range(period):
            total = 0.0
            for hour in range((j - first) % period, hours, period):
                total += left[hour]
            profile[j] = total / max(counts[j], 1.0)
    cells, occupied = 0.0, 0
    for count in counts:
        cells, occupied = cells + count, occupied + (count > 0)
    return cells, occupied


@pasted
def _noise(left: Floats, present: Floats, first: int, profile: Floats) -> tuple[float, float]:
    """The sum of squares about the profile, and the correlation of neighbours there."""
    squares = products = before = 0.0
    for hour in range(len(left)):
        if present[hour]:
            value = left[hour] - profile[(first + hour) % len(profile)]
            squares, products, before = squares + value * value, products + value * before, value
    return squares, max(products / squares, 0.0) if squares > 0 else 0.0


@pasted
def _take_harmonic(
    profile: Floats, counts: Floats, step: int, spectrum: float, found: Floats
) -> float:
    """Move one harmonic from `profile` to `found`, shrunk by its F ratio, which is returned."""
    along_cos = along_sin = cos_norm = total = 0.0
    angle = 0
    for j in range(len(profile)):
        along_cos += counts[j] * profile[j] * _COS[angle]
        along_sin += counts[j] * profile[j] * _SIN[angle]
        cos_norm, total = cos_norm + counts[j] * _COS[angle] ** 2, total + counts[j]
        angle = angle + step - (p.WEEK_HOURS if angle + step >= p.WEEK_HOURS else 0)
    # Where hours are missing, this errs toward a smaller wave.
    a, b = along_cos / max(cos_norm, total / 2), along_sin / max(total - cos_norm, total / 2)
    ratio = (a * along_cos + b * along_sin) / (2 * spectrum)
    if not ratio > _LEAST_RATIO:
        return _LEAST_RATIO
    for j in range(len(profile)):  # The angle has come full circle.
        wave = a * _COS[angle] + b * _SIN[angle]
        profile[j] -= wave
        found[j] += (1 - _LEAST_RATIO / ratio) * wave
        angle = angle + step - (p.WEEK_HOURS if angle + step >= p.WEEK_HOURS else 0)
    return float(ratio)
