"""Tell a spike from noise. `outliers="skip"` and `restart_after` differ only in their `SpikeRules`.

A spike is far beyond the noise of the fit, and also far beyond the usual error of the last rows. So
once a jump or a louder noise has lasted, its rows count again. A level may be too rare to move that
usual error, so each term has its own too, of the rows in which it is not zero.
"""

import math
from typing import NamedTuple

from livefit.core.kernels.jit import inlined, inner
from livefit.core.numerics import scoring
from livefit.core.numerics.arrays import Floats, Matrix, select
from livefit.core.numerics.scoring import LARGEST_ERROR, USUAL_SCORE, Miss

ALARM_LIMIT, SPIKE_LIMIT = range(2)
_TIMES_USUAL = 2.5  # A spike's score is so many times that which a fifth of the last rows exceed.
_LARGEST_USUAL = 1e30
_LASTING = 1000  # With no noise to go by, a usual score of this shows that a change has lasted.
_WITHOUT_NOISE = 0.999  # Readings that are all alike are this slow to forget a spike.
_OF_ONE_ROW = 0.9  # A prediction with this variance, in units of the noise, rests on one row.


class SpikeRules(NamedTuple):
    # The scores beyond which a row is an alarm, and may be a spike. Each is the normal quantile,
    # then a Chebyshev series in 2 / df - 1 for the logarithm of Student's.
    limits: Matrix
    gross: float  # A spike is so many standard errors off,
    unheard_of: float  # and so many times the largest error that was noise.
    flicker: float  # With no noise to go by, it is so many times the reading.
    rise: float  # The factors by which a row moves the usual score up and down.
    fall: float


@inner
def limit_of(series: Floats, df: float) -> float:
    """Clenshaw's sum of a Chebyshev series."""
    u, later, latest = 2 / df - 1, 0.0, 0.0
    for i in range(len(series) - 1, 1, -1):
        later, latest = series[i] + 2 * u * later - latest, later
    return math.exp(series[1] + u * later - latest)


@inlined
def exceeds(limits: Floats, which: int, z: float, df: float) -> bool:
    return bool(abs(z) > limits[which, 0] and abs(z) > limit_of(limits[which], df))


@inner
def is_spike(rules: SpikeRules, miss: Miss, stderr: float, usual: float, largest: float) -> bool:
    """Whether an error that no normal noise would make is also too large for any other noise.

    `usual` and `largest` are as USUAL_SCORE and LARGEST_ERROR.
    """
    error = abs(miss.error)
    if not stderr > miss.rounding:  # The readings themselves are the scale. Zeros give none.
        size = miss.rounding / scoring.ROUNDING
        return bool(
            size > 0 and (usual == 0 or (error > rules.flicker * size and usual < _LASTING))
        )
    bar = max(rules.gross, _TIMES_USUAL * (1 + usual)) * stderr
    return bool(error > max(bar, rules.unheard_of * math.sqrt(miss.variance * largest)))


@inner
def is_flicker(rules: SpikeRules, miss: Miss, resolution: float) -> bool:
    """Whether a steady sensor's last digit has moved, which is no spike however rare it is."""
    error, size = abs(miss.error), miss.rounding / scoring.ROUNDING
    is_small = error <= rules.flicker * size or abs(miss.predicted) < resolution / 2
    return bool(error <= 1.5 * resolution and is_small)


@inlined
def _stepped(rules: SpikeRules, usual: float, z: float, has_noise: bool) -> float:
    """A step toward each score tracks a quantile of them."""
    fall = select(has_noise or usual > 2 * rules.rise, rules.fall, _WITHOUT_NOISE)
    step = select(abs(z) > usual, rules.rise, fall)
    return float(min(max(usual * step, 1.0), _LARGEST_USUAL))


@inlined
def note_score(rules: SpikeRules, state: Floats, z: float, has_noise: bool) -> None:
    state[USUAL_SCORE] = _stepped(rules, 1 + state[USUAL_SCORE], z, has_noise) - 1


@inner
def usual_of_terms(state: Floats, terms: int, chunk: Floats, i: int) -> float:
    """The largest for row i, as USUAL_SCORE. Those of the terms end the state."""
    usual = 1.0
    for j in range(terms):
        if chunk[j, i]:
            usual = max(usual, abs(state[len(state) - terms + j]))
    return usual - 1


@inlined
def note_score_of_term(
    rules: SpikeRules, usual: float, z: float, has_noise: bool, leverage: float
) -> float:
    """A term's next usual score, which is 0 until one of its rows is scored.

    If a level's first two rows disagree, the third decides. Until then the score is negative.
    """
    if usual < 0:
        return min(max(abs(z), 1.0), _LARGEST_USUAL)
    if not usual and leverage >= _OF_ONE_ROW and abs(z) > rules.gross:
        return -min(abs(z), _LARGEST_USUAL)
    return _stepped(rules, max(usual, 1.0), z, has_noise)


@inlined
def note_noise(state: Floats, miss: Miss) -> None:
    if miss.error * miss.error > state[LARGEST_ERROR] * miss.variance:
        state[LARGEST_ERROR] = miss.error * miss.error / miss.variance
