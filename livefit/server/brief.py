"""The few figures of a stream that are known without loading it, for lists."""

import math
import time
from typing import NamedTuple

import numpy as np

from livefit.core.estimate import Estimate
from livefit.core.layout import ALARMS, Floats
from livefit.core.readings import figures
from livefit.core.states.state import State
from livefit.server.writes import Held


class Brief(NamedTuple):
    """Of a fleet, only `n`: its members."""

    n: float = 0
    seen: float = math.nan  # The time of its newest row, or else of its latest write.
    slope: float = math.nan
    r2: float = math.nan
    alarms: float = math.nan


def briefs(e: Estimate) -> Floats:
    """The figures of `Brief` along the first axis, for one estimate or many."""
    absent = e.n * math.nan
    slope = e.slopes[..., 0] if e.slopes.shape[-1] == 1 else absent
    alarms = absent if e.watch is None else e.watch[..., ALARMS]
    return np.array([e.n, figures.last_at(e), slope, figures.r2(e), alarms])


def brief_of(state: Held) -> Brief:
    if not isinstance(state, State):
        return Brief(state.n)
    brief = Brief(*briefs(state.snapshot()[1]).tolist())
    return brief._replace(seen=time.time()) if brief.n and math.isnan(brief.seen) else brief
