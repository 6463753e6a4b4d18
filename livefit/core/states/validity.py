"""Whether numbers that came from outside can be what they claim to be.

Sums may have overflowed, so NaN and infinity pass where they cannot harm a kernel.
"""

from typing import Any

import numpy as np

from livefit.core.kernels.summary import COUNT, LAST_AT, WEIGHT, Summary, starts_of
from livefit.core.model import Model
from livefit.core.numerics.arrays import LARGEST, Floats

MOST_ROWS = 2**53  # Doubles count exactly up to here, so no merge may pass it.
LARGEST_COUNT = 2**62  # Rows that are added after such a merge must still load.


def require(holds: Any, what: str) -> None:
    if not holds:
        raise ValueError(f"its {what} cannot have come from any rows")


def are_counts(numbers: Floats) -> bool:
    whole = numbers == np.floor(numbers)
    return bool(((numbers >= 0) & (numbers <= LARGEST_COUNT) & whole).all())


def are_records(model: Model, records: Floats, blank: Floats) -> bool:
    """Whether each row is `blank`, a summary, or the record of a fit that fades."""
    p, m = model.p, model.k + 1
    (_, ranges, size), used = starts_of(p, m), records[(records != blank).any(axis=1)]
    (low, high), decays = np.split(used[:, ranges:size], 2, axis=1), used[:, 2 * size :]
    squares = np.add.outer(range(0, len(blank) - 2, size), [WEIGHT, *Summary.empty(p, m).pivots])
    return not len(used) or bool(
        model.predictors
        and are_counts(used[:, COUNT] - 1)
        and not (used[:, squares] < 0).any()
        and ((low >= -LARGEST) & (low <= high) & (high <= LARGEST)).all()
        and (used[:, LAST_AT] <= LARGEST).all()
        and ((decays > 0) & (decays <= LARGEST_COUNT)).all()
    )
