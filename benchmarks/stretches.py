"""Rows cut into the stretches that a stream's history and a fleet's member keep."""

import numpy as np

from benchmarks.sensors import DAY
from livefit.core.numerics.arrays import Floats

_TIERS = ((1.0, 61), (60.0, 180), (900.0, 85), (3600.0, 817), (DAY, 697))


def of_stream(t: Floats, y: Floats) -> Floats:
    widest = max([width for width, _ in _TIERS if width * 96 < t[-1] - t[0]], default=0.0)
    widest = min([width for width, _ in _TIERS if width > widest], default=DAY)
    starts, end = np.floor(t / widest) * widest, len(t)
    for width, kept in _TIERS:
        if width < widest and end:
            own = np.floor(t[:end] / width) * width
            oldest = np.searchsorted(own, np.unique(own)[-kept:][0])
            starts[oldest:end], end = own[oldest:], oldest
    return _summarise(t, y, starts)


def of_member(t: Floats, y: Floats) -> Floats:
    width = DAY * 2 ** np.ceil(np.log2((t[-1] - t[0]) / 18 / DAY))
    starts = np.floor(t / width) * width
    edge = (np.floor(t[-1] / width * 16) + 1) * width / 16
    for part in (16, 8, 4, 2):
        edge, newer = np.floor(edge / width * part - 0.5) * width / part, edge
        starts[(t >= edge) & (t < newer)] = edge + 1e-3
    return _summarise(t, y, starts)


def _summarise(t: Floats, y: Floats, labels: Floats) -> Floats:
    first = np.flatnonzero(np.diff(labels, prepend=np.nan))
    count = np.diff(first, append=len(t))
    mean_t = t[0] + np.add.reduceat(t - t[0], first) / count
    mean_y = np.add.reduceat(y, first) / count
    return np.column_stack([count, count, t[first], t[first + count - 1], mean_t, mean_y])
