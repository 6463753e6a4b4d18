"""The one rule for a number that stands for a time: it counts seconds since 1970.

A number that would lie outside the years 1 to 9999 cannot. It is read as milliseconds,
microseconds or nanoseconds if that puts it before 2100. At most one of them does, so this is no
guess. Any other is absurd, and its row is skipped.
"""

import math
import sys

import numpy as np

from livefit.core.numerics.arrays import Floats
from livefit.core.threads import in_threads, shares

_YEAR_1, _YEAR_10000, _YEAR_2100 = -62_135_596_800.0, 253_402_300_800.0, 4_102_444_800.0
SECONDS = _YEAR_1, _YEAR_10000 - 1  # Times from the one to the other stay as they are.
_SHARE = 2**20  # Fewer are not worth a thread.
_FINER_UNITS = (1e3, 1e6, 1e9)


def are_seconds(times: Floats) -> bool:
    """Whether `in_seconds` would leave them all as they are."""
    if times.size == 1:  # A reduction costs microseconds.
        return not ((time := times.item()) < _YEAR_1 or time >= _YEAR_10000)
    if len(times) > _SHARE:
        return all(in_threads(lambda cut: are_seconds(times[cut]), shares(len(times), _SHARE)))
    earliest, latest = np.fmin.reduce(times, initial=0), np.fmax.reduce(times, initial=0)
    return bool(earliest >= _YEAR_1 and latest < _YEAR_10000)


def in_seconds(times: Floats) -> Floats:
    """The same array if it needs no change. NaN and infinity stay as they are."""
    if are_seconds(times):
        return times
    outside = ((times < _YEAR_1) | (times >= _YEAR_10000)) & (abs(times) < math.inf)
    seconds = np.where(outside, sys.float_info.max, times)
    for unit in _FINER_UNITS:
        fits = outside & (times >= _YEAR_10000 * unit / 1000) & (times < _YEAR_2100 * unit)
        seconds[fits] = times[fits] / unit
    return seconds


def one_in_seconds(time: float) -> float:
    return time if _YEAR_1 <= time < _YEAR_10000 else in_seconds(np.array([time])).item()
