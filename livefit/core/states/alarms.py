"""What alarms keep beside a fit: a row of `layout`'s watch figures for each regression."""

import functools
import math

import numpy as np
from numpy.polynomial import chebyshev
from scipy import special

from livefit.core import layout
from livefit.core.kernels.alarms import WIDENING_STEP
from livefit.core.layout import (
    ALARMS,
    LARGEST_ERROR,
    LAST_SCORE,
    RESTARTED_AT,
    RESTARTS,
    RUN,
    WAITING,
    Floats,
    Ints,
)
from livefit.core.model import Model
from livefit.core.states.validity import are_counts

# With few degrees of freedom, a spike must be farther off than it otherwise would.
_SPIKE_LEVEL = 0.9999
# The limit for jumps widens once false alarms are so many times as common as they should be.
_EXCESS_OF_ALARMS = 5
_TERMS = 40
_NONE = np.empty((0, 0))


def _width(model: Model) -> int:
    return model.k + 1 + layout.RAW_X + model.p + 1


def watch_size(model: Model) -> int:
    options = model.options
    return WAITING + (options.restart_after or 0) * _width(model) if options.alarm_level else 0


def empty_watch(model: Model) -> Floats:
    watch = np.zeros(watch_size(model))
    if len(watch):
        watch[LAST_SCORE] = watch[RESTARTED_AT] = watch[layout.OLD_MSE] = math.nan
        watch[layout.HEARD_AT] = -math.inf
    return watch


@functools.lru_cache(maxsize=64)
def limits(level: float | None) -> Floats:
    """The scores beyond which a row is an alarm, and a spike, for kernels that have no scipy.

    Each is the normal quantile, then a Chebyshev series in 2 / df - 1 for the log of Student's.
    A third row starts with the factor by which each row narrows the limit for jumps.
    """
    if not level:
        return _NONE

    def row(tail: float) -> list[float]:
        nodes = chebyshev.chebpts1(_TERMS)
        series = chebyshev.chebfit(
            nodes, np.log(-special.stdtrit(2 / (nodes + 1), tail)), _TERMS - 1
        )
        return [-special.ndtri(tail), *series]

    narrowing = [WIDENING_STEP ** (_EXCESS_OF_ALARMS * (level - 1))] * (_TERMS + 1)
    return np.array([row((1 - level) / 2), row((1 - max(level, _SPIKE_LEVEL)) / 2), narrowing])


def stored_size(model: Model) -> int:
    return max(watch_size(model) - (WAITING - LARGEST_ERROR), 0)


def to_stored(model: Model, watches: Floats) -> Floats:
    """What is known of the noise's tails goes in the room of the last held row, which is free."""
    stored = np.delete(watches, slice(LARGEST_ERROR, WAITING), axis=1)
    if model.options.restart_after:
        stored[:, LARGEST_ERROR - WAITING :] = watches[:, LARGEST_ERROR:WAITING]
    return stored


def from_stored(model: Model, stored: Floats, has_tails: bool) -> Floats:
    if not model.options.alarm_level:
        return stored
    tails = stored[:, LARGEST_ERROR - WAITING :] if has_tails else 0
    return np.insert(stored, [LARGEST_ERROR] * (WAITING - LARGEST_ERROR), tails, axis=1)


def continue_watch(watch: Floats, later: Floats, scored: int) -> None:
    """Follow `watch` with one that started afresh and `scored` so many rows, with no restarts."""
    if len(watch) and scored:
        unbroken = abs(later[RUN]) == scored and later[RUN] * watch[RUN] > 0
        watch[ALARMS] += later[ALARMS]
        watch[LAST_SCORE], watch[RUN] = later[LAST_SCORE], later[RUN] + unbroken * watch[RUN]


def merge_watches(model: Model, ours: Floats, empty: Ints, other: Model, theirs: Floats) -> Ints:
    """Change `ours`, a row each. Returns how many rows the others held that are now left out.

    Counts add up if they mean the same. A regression that was `empty` goes on where the other was.
    """
    held = np.zeros(len(theirs), np.int64)
    if other.options.restart_after:
        held += abs(theirs[:, RUN]).astype(np.int64)
    a, b = model.options, other.options
    if a.alarm_level and (a.alarm_level, a.restart_after) == (b.alarm_level, b.restart_after):
        ours[:, [ALARMS, RESTARTS]] += theirs[:, [ALARMS, RESTARTS]]
        ours[:, RESTARTED_AT] = np.fmax(ours[:, RESTARTED_AT], theirs[:, RESTARTED_AT])
        ours[empty], held[empty] = theirs[empty], 0
    return held


def are_watches(model: Model, watches: Floats) -> bool:
    if not model.options.alarm_level:
        return True
    runs, most = abs(watches[:, RUN]), model.options.restart_after or 0
    m, rows = model.k + 1, watches[:, WAITING:].reshape(len(watches), most, _width(model))
    held = rows[np.arange(most) < runs[:, None], :-1]
    times, shares = held[:, m + layout.TIMES], watches[:, layout.SPIKE_SHARE]
    return bool(
        are_counts(watches[:, [ALARMS, RESTARTS]])
        and are_counts(runs)
        and (model.predictors or not runs.any())
        and (not most or (runs < most).all())
        and (watches[:, layout.HEARD_AT] <= layout.LARGEST).all()
        and ((shares >= 0) & (shares <= 1)).all()
        and (watches[:, LARGEST_ERROR:WAITING] >= 0).all()
        and not (abs(watches[:, RESTARTED_AT]) > layout.LARGEST).any()
        and np.isfinite(np.delete(held, m + layout.TIMES, axis=1)).all()
        and (held[:, m + layout.WEIGHTS] > 0).all()
        and (
            (abs(times) <= layout.LARGEST) | ((times == -math.inf) & (not model.options.by_time))
        ).all()
    )
