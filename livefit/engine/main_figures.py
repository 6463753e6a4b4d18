"""The few figures of a stream that are known without loading it, for lists."""

import math
import time
from typing import Any, NamedTuple

import numpy as np

from livefit.core.numerics.arrays import Floats
from livefit.core.statistics.figures import Figures


class MainFigures(NamedTuple):
    """A fleet has only `n`, which counts its members."""

    n: float = 0
    seen: float = math.nan  # The time of its newest row, or else of its latest write.
    slope: float = math.nan
    r2: float = math.nan
    alarms: float = math.nan

    @classmethod
    def of(cls, state: Any, is_fleet: bool, written: float | None = None) -> "MainFigures":
        main = cls(state.n) if is_fleet else cls(*main_figures(Figures(*state.snapshot())).tolist())
        undated = not is_fleet and main.n and math.isnan(main.seen)
        return main._replace(seen=written or time.time()) if undated else main


def main_figures(fit: Figures) -> Floats:
    """Return the fields of `MainFigures` along the first axis, for one fit or many."""
    absent = fit.n * math.nan
    slope, alarms = absent if fit._model.only_term is None else fit.slope, fit.alarms
    return np.array([fit.n, fit.last_at, slope, fit.r2, absent if alarms is None else alarms])
