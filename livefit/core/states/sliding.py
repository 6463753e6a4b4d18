"""Trace a long batch over a count window straight from the caller's rows, on several threads."""

from itertools import compress

import numpy as np

from livefit.core.kernels.slide import slide
from livefit.core.numerics.scoring import Trace
from livefit.core.numerics.screening import Batch
from livefit.core.states.memory import trace_from
from livefit.core.threads import in_threads

SHARE = 2**17


def slide_in_threads(batch: Batch, size: int, trace: Trace) -> set[int]:
    """Returns where the shares start that could be traced so. All their rows are usable."""
    if len(batch.weight) or not size < SHARE < len(batch.y):
        return set()

    def slide_share(start: int) -> bool:
        cut = slice(start - size + 1, start + SHARE)
        x, y = np.ascontiguousarray(batch.x[cut, 0]), np.ascontiguousarray(batch.y[cut])
        with np.errstate(all="ignore"):
            dx = x[:size] - x[:size].mean()
            slope = float((dx * (y[:size] - y[0])).sum() / (dx * dx).sum())
        are_timely = (abs(batch.at[cut]) <= batch.horizon).all()
        return bool(are_timely) and slide(x, y, size, slope, trace_from(trace, start))

    starts = range(SHARE, len(batch.y), SHARE)
    return set(compress(starts, in_threads(slide_share, starts)))
