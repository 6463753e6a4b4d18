"""Tell from a few members whether a fleet's x rises from row to row, as a time or a count does."""

from collections.abc import Callable

import numpy as np

from livefit.core.inputs.rows import Rows
from livefit.core.kernels.scatter import FEWEST
from livefit.core.kernels.summary import COUNT, starts_of
from livefit.core.model import Model
from livefit.core.numerics.arrays import Floats

_MEMBERS, _ROWS_EACH = 4, 32
_RISES_A_FALL = 9  # One member's counter may have started again.
_LARGE_FLEET = 2**12  # Its outlines take megabytes, so they wait until they could show wander.


def is_rising(
    model: Model, rows: Rows, record_of: Callable[[str], Floats | None], members: int
) -> bool:
    """For a line. `record_of` gives a member's record so far, and None for a new member."""
    assert rows.keys
    names, highest = rows.keys.names, starts_of(1, model.k + 1)[1] + 1
    codes = rows.keys.codes[: _ROWS_EACH * max(len(names), _ROWS_EACH)]
    rises = falls = longest = 0
    for code in set(codes[:: -(-len(codes) // _MEMBERS)].tolist()):
        x = rows.x[np.flatnonzero(codes == code), 0]
        count = len(x)
        if (record := record_of(names[code])) is not None and record[COUNT]:
            x, count = np.append(record[highest], x), count + int(record[COUNT])
        rises += int((x[1:] > x[:-1]).sum())
        falls += int((x[1:] < x[:-1]).sum())
        if falls > 1:
            return False
        longest = max(longest, count)
    is_early = longest < FEWEST and max(members, len(names)) > _LARGE_FLEET
    return rises > _RISES_A_FALL * falls and not is_early
