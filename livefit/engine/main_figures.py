"""The few figures of a stream that are known without loading it, for lists."""

import math
import time
from typing import Any, NamedTuple

import numpy as np

from livefit.core.numerics.estimate import NEWEST_AT, NEWEST_Y
from livefit.core.statistics.figures import Figures


class MainFigures(NamedTuple):
    """A fleet has only `n`, which counts its members, and the time of its latest write."""

    n: float = 0
    seen: float = math.nan  # The time of its newest row, or of its latest write if that had none.
    # The store's format has room for these, which nothing reads.
    slope: float = math.nan
    r2: float = math.nan
    alarms: float = math.nan

    @classmethod
    def of(cls, state: Any, is_fleet: bool, written: float | None = None) -> MainFigures:
        if is_fleet:
            return cls(state.n, written or time.time())
        fit = Figures(*state.snapshot())
        return cls(fit.n, (written or time.time()) if ends_undated(fit) else fit.last_at)


def ends_undated(fit: Figures) -> Any:
    """Whether the row that came last had no time, for one fit or many."""
    latest = fit._estimate.latest
    came_undated = (latest[..., NEWEST_AT] == -math.inf) & ~np.isnan(latest[..., NEWEST_Y])
    return came_undated | (np.isnan(fit.last_at) & (fit.n > 0))
