"""The few figures of a stream that are known without loading it, for lists."""

import math
import time
from typing import Any, NamedTuple

import numpy as np

from livefit.core.estimate import Estimate
from livefit.core.layout import ALARMS, Floats
from livefit.core.readings import figures


class MainFigures(NamedTuple):
    """A fleet has only `n`, which counts its members."""

    n: float = 0
    seen: float = math.nan  # The time of its newest row, or else of its latest write.
    slope: float = math.nan
    r2: float = math.nan
    alarms: float = math.nan

    @classmethod
    def of(cls, state: Any, is_fleet: bool) -> "MainFigures":
        main = cls(state.n) if is_fleet else cls(*main_figures(state.snapshot()[1]).tolist())
        undated = not is_fleet and main.n and math.isnan(main.seen)
        return main._replace(seen=time.time()) if undated else main


def main_figures(e: Estimate) -> Floats:
    """Return the fields of `MainFigures` along the first axis, for one estimate or many."""
    absent = e.n * math.nan
    slope = e.slopes[..., 0] if e.slopes.shape[-1] == 1 else absent
    alarms = absent if e.watch is None else e.watch[..., ALARMS]
    return np.array([e.n, figures.last_at(e), slope, figures.r2(e), alarms])
