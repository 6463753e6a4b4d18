"""The backtest's cases, cut from the real series in LIVEFIT_TEST_DATA's folder `sensors`."""

import csv
import gzip
import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from livefit.core.numerics.arrays import Floats

HOUR, DAY = 3600.0, 86400.0
CEILING = 95.0

Series = tuple[Floats, Floats]


def load() -> dict[str, Series]:
    folder = Path(os.environ.get("LIVEFIT_TEST_DATA", "")) / "sensors"
    if not (paths := sorted(folder.glob("*.csv.gz"))):
        raise SystemExit("Set LIVEFIT_TEST_DATA to a folder that holds sensors/*.csv.gz.")
    return {path.name.removesuffix(".csv.gz"): _read(path) for path in paths}


def _read(path: Path) -> Series:
    with gzip.open(path, "rt") as file:
        times, values = zip(*list(csv.reader(file))[1:], strict=True)
    t = np.array(times, "datetime64[s]").astype(float)
    order = np.argsort(t, kind="stable")
    return t[order], np.array(values, float)[order]


def scaled(y: Floats, low: float, high: float) -> Floats:
    return low + (high - low) * (y - y.min()) / np.ptp(y)


def origins(t: Floats, y: Floats) -> Iterator[tuple[Floats, Floats, Floats, Floats]]:
    """The times and readings of a past, and of 25 rows in the next quarter as many."""
    for past in (100, 1000):
        future = past // 4
        if len(t) >= past + future:
            for end in np.linspace(past, len(t) - future, 5).astype(int):
                later = end - 1 + np.arange(1, 26) * (future // 25)
                yield t[end - past : end], y[end - past : end], t[later], y[later]


def fills(t: Floats, y: Floats) -> Iterator[tuple[Floats, Floats, float]]:
    """The past of a disk that this traffic fills, and the time at which it is full."""
    used = scaled(np.cumsum(y), 50, CEILING)
    for share in (0.3, 0.5, 0.7, 0.9):
        end = int(share * len(t))
        yield t[:end], used[:end], t[np.argmax(used)]


def looks(t: Floats, y: Floats, window: float) -> Iterator[Series]:
    """Up to 140 windows of a series that stays well under the ceiling."""
    y = scaled(y, 30, 75)
    for end in np.linspace(np.searchsorted(t, t[0] + DAY), len(t), 140).astype(int):
        start = np.searchsorted(t, t[end - 1] - window, "right")
        if end - start >= 6:
            yield t[start:end], y[start:end]


def with_leak(t: Floats, y: Floats) -> Floats:
    """The readings with a leak of 20 a day, which is half a day from the ceiling."""
    return y - np.median(y) + CEILING + 20 * ((t - t[-1]) / DAY - 0.5)


def growing_taxi(t: Floats, y: Floats) -> tuple[Floats, Floats, float]:
    """28 days of `nyc_taxi` with growth added, and the time at which it first meets the ceiling."""
    start = np.datetime64("2014-09-08", "s").astype(float)
    t, y = t[t >= start], y[t >= start]
    past = t < start + 28 * DAY
    y = 30 + 45 * (y - y[past].min()) / np.ptp(y[past]) + 0.5 * (t - start) / DAY
    return t[past], y[past], t[np.argmax(y >= CEILING)]
