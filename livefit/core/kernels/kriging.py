"""Generalised least squares on the stretches' means, under each of many candidate errors at once.

A candidate is white noise plus one process: Ornstein-Uhlenbeck, a random walk or an integrated one.
The candidates are the last axis of every array, so that each step runs in vector lanes.

A stretch's age is its distance from the newest x, in spans. The walks start from zero at that x and
run backward. So the line's coefficients are the present level and slope, and what the walks do
next is independent of the data.
"""

import math

import numpy as np

from livefit.core.kernels.jit import inner
from livefit.core.numerics.arrays import Floats
from livefit.core.numerics.posterior import TIME_CONSTANTS

# The rows of a table of merged stretches. WHITE is the variance of the white noise's mean.
AGE, WIDTH, WHITE, RESIDUAL = range(4)
# The processes. Those below WALK are Ornstein-Uhlenbeck's, with the TIME_CONSTANTS.
WALK = len(TIME_CONSTANTS)
INTEGRATED_WALK = WALK + 1
PROCESSES = WALK + 2
# The columns of Z. PRESENT is the covariance with the process at the newest x.
ONE, HORIZON, PRESENT, Y = range(4)
COLUMNS = 4
# The rows of a table of candidates.
PROCESS, VARIANCE, PRIOR = range(3)

_TIME_CONSTANTS = np.array(TIME_CONSTANTS)
TYPICAL_SHARE = 1 / 16  # Of the span or the weight. White noise has variance 1 over such a stretch.


def _candidates() -> Floats:
    """Each process at several ratios to the white noise. There are 32, which fills the lanes."""
    families = []  # The prior weight, the variance about the line, and the ratios.
    for tau, prior in zip(TIME_CONSTANTS, (1, 1, 1, 0.25), strict=True):
        z = TYPICAL_SHARE / tau
        families.append((prior, 2 * (z + math.expm1(-z)) / z**2, np.array([0.3, 2, 12, 200])))
    families += [(1, 1 / 15, np.geomspace(1, 1e3, 8)), (0.5, 1 / 420, np.geomspace(3, 1e5, 8))]
    table = [
        (process, ratio / variance, prior / len(ratios))
        for process, (prior, variance, ratios) in enumerate(families)
        for ratio in ratios
    ]
    return np.array(table).T.copy()


CANDIDATES = _candidates()


@inner
def fill_covariances(merged: Floats, k: int, out: Floats) -> None:
    """out[i, j, process] for the averages over stretches i >= j, which are ordered by age.

    Row k gets their covariance with the process at age 0.
    """
    age, width = merged[AGE], merged[WIDTH]
    for process in range(WALK):
        tau = _TIME_CONSTANTS[process]
        reach = 0.0
        for i in range(k):
            z = max(width[i] / tau, 1e-5)
            lost = -math.expm1(-z)
            gap = math.exp(min(reach - age[i] + width[i] / 2, 0.0) / tau)
            # Row k + 1 carries each covariance with the process at the last stretch's far end.
            for j in range(i):
                out[i, j, process] = out[k + 1, j, process] * gap * lost / z
                out[k + 1, j, process] *= gap * (1 - lost)
            out[i, i, process], out[k + 1, i, process] = 2 * (z - lost) / (z * z), lost / z
            out[k, i, process] = math.exp((width[i] / 2 - age[i]) / tau) * lost / z
            reach = age[i] + width[i] / 2
    for j in range(k):
        square, cube = age[j] ** 2 + width[j] ** 2 / 12, age[j] * (age[j] ** 2 + width[j] ** 2 / 4)
        for i in range(j, k):
            out[i, j, WALK], out[i, j, INTEGRATED_WALK] = age[j], square * age[i] / 2 - cube / 6
        out[j, j, WALK] -= width[j] / 6
        out[j, j, INTEGRATED_WALK] += width[j] ** 3 / 120
        out[k, j, WALK] = out[k, j, INTEGRATED_WALK] = 0.0


@inner
def fill_systems(
    merged: Floats, k: int, covariances: Floats, candidates: Floats, out: Floats
) -> None:
    """The lower triangle of [[V, Z], [Z', 0]], for each candidate's covariance V and columns Z."""
    lanes = out.shape[2]
    for i in range(k + 1):
        row = i if i < k else k + PRESENT
        for j in range(min(i + 1, k)):
            for c in range(lanes):
                process = np.uint32(candidates[PROCESS, c])
                out[row, j, c] = candidates[VARIANCE, c] * covariances[i, j, process]
    for j in range(k):
        white, horizon, y = merged[WHITE, j], -merged[AGE, j], merged[RESIDUAL, j]
        for c in range(lanes):
            out[j, j, c] += white
            out[k + ONE, j, c], out[k + HORIZON, j, c], out[k + Y, j, c] = 1.0, horizon, y
    for i in range(k, k + COLUMNS):
        for j in range(k, i + 1):
            for c in range(lanes):
                out[i, j, c] = 0.0


@inner
def eliminate(systems: Floats, k: int, room: Floats) -> None:
    """Eliminate V, which leaves -Z' inv(V) Z in the corner and V's determinant in room[0]."""
    size, lanes = k + COLUMNS, systems.shape[2]
    determinant, inverse, ratio = room[0], room[1], room[2]
    for c in range(lanes):
        determinant[c] = 1.0
    for j in range(k):
        pivot = systems[j, j]
        for c in range(lanes):
            determinant[c] *= pivot[c]
            inverse[c] = 1 / pivot[c]
        for i in range(j + 1, size):
            below = systems[i, j]
            for c in range(lanes):
                ratio[c] = below[c] * inverse[c]
            for m in range(j + 1, i + 1):
                target, source = systems[i, m], systems[m, j]
                for c in range(lanes):
                    target[c] -= ratio[c] * source[c]
