"""Whether numbers that came from outside can be what they claim to be.

Sums may have overflowed, so NaN and infinity pass where they cannot harm a kernel.
"""

from typing import Any

import numpy as np

from livefit.core import layout
from livefit.core.layout import Floats
from livefit.core.model import Model

MOST_ROWS = 2**53  # Doubles count exactly up to here, so no merge may pass it.
LARGEST_COUNT = 2**62  # Rows that are added after such a merge must still load.


def require(holds: Any, what: str) -> None:
    if not holds:
        raise ValueError(f"its {what} cannot have come from any rows")


def are_counts(numbers: Floats) -> bool:
    return bool(
        ((numbers >= 0) & (numbers <= LARGEST_COUNT) & (numbers == np.floor(numbers))).all()
    )


def are_records(model: Model, records: Floats) -> bool:
    p, m, forgetting = model.p, model.k + 1, bool(model.options.half_life)
    size = layout.summary_size(p, m)
    used = records[(records != layout.empty_record(p, m, forgetting)).any(axis=1)]
    low, high = np.split(used[:, layout.range_start(m) : size], 2, axis=1)
    decays = used[:, 2 * size :]

    def are_moments(start: int) -> bool:
        moments = used[:, start : start + layout.range_start(m)]
        return not (moments[:, [layout.WEIGHT, *layout.pivots(m)]] < 0).any()

    return not len(used) or bool(
        model.predictors
        and are_counts(used[:, layout.COUNT] - 1)
        and all(map(are_moments, (0, size) if forgetting else (0,)))
        and ((low >= -layout.LARGEST) & (low <= high) & (high <= layout.LARGEST)).all()
        and (used[:, layout.LAST_AT] <= layout.LARGEST).all()
        and ((decays > 0) & (decays <= LARGEST_COUNT)).all()
    )
