"""Tell from a few members whether a fleet's x rises from row to row, as a time or a count does."""

import math
from collections.abc import Callable, Iterator

from livefit.core.inputs.rows import Rows
from livefit.core.kernels.scatter import FEWEST
from livefit.core.kernels.summary import COUNT, starts_of
from livefit.core.model import Model
from livefit.core.numerics.arrays import LARGEST, Floats
from livefit.core.terms import RESPONSE

RecordOf = Callable[[str], Floats | None]  # A member's record so far, and None for a new member.

_MEMBERS_OF_A_MERGE, _ROWS_EACH = 32, 32
_RISES_A_FALL = 9  # One member's counter may have started again.
_LARGE_FLEET = 2**12  # Its outlines take megabytes, so they wait until they could show wander.
_LOW = starts_of(1, 2)[1]  # In a line's record, the range of x starts here.


def is_rising(model: Model, rows: Rows, record_of: RecordOf, members: int) -> bool:
    """For a line, and a batch of rows."""
    assert rows.keys
    names, codes, n = rows.keys.names, rows.keys.codes, len(rows.y)
    reach, runs = _ROWS_EACH * max(len(names), _ROWS_EACH), []
    # These rows are of several members, whether those take turns or follow one another.
    for code, i in {codes.item(i): i for i in (n - 1, n // 2, min(1, n - 1), 0)}.items():
        start = max(min(i, n - reach), 0)
        own = (codes[start : start + reach] == code).nonzero()[0][:_ROWS_EACH].tolist()
        runs.append(_run(record_of(names[code]), _usable_x(model, rows, start, own)))
    return _are_rising(runs, max(members, len(names)))


def is_rising_in_merge(keys: list[str], ours: RecordOf, theirs: RecordOf, members: int) -> bool:
    """For two fleets of lines. `keys` are theirs."""
    runs = []
    for key in keys[:: len(keys) // _MEMBERS_OF_A_MERGE + 1]:
        if (record := theirs(key)) is not None and record[COUNT]:
            rises, count = _run(ours(key), iter([record[_LOW]]))
            runs.append((rises, count - 1 + int(record[COUNT])))
    return _are_rising(runs, max(members, len(keys)))


def _usable_x(model: Model, rows: Rows, start: int, places: list[int]) -> Iterator[float]:
    """One at a time, since an x in no order soon falls. Screening them all would cost more."""
    terms, weight = model.terms, rows.weight
    for place in places:
        pair = (rows.x.item(i := start + place, 0), terms[0]), (rows.y.item(i), terms[RESPONSE])
        for value, scale in pair:
            is_sane = scale.low <= value <= scale.high and abs(value) <= LARGEST
            if not is_sane or value in terms.sentinels:
                break
        else:
            if weight is None or weight.item(i) > 0:
                yield pair[0][0]


def _run(record: Floats | None, xs: Iterator[float]) -> tuple[int, int]:
    """How often a member's x rises, and its count of rows. -1 and 0 if x falls."""
    rises, count = 0, 0 if record is None else int(record.item(COUNT))
    highest = record.item(_LOW + 1) if count and record is not None else math.nan
    for x in xs:
        if x < highest:
            return -1, 0
        rises, count, highest = rises + (x > highest), count + 1, x
    return rises, count


def _are_rising(runs: list[tuple[int, int]], members: int) -> bool:
    is_early = members > _LARGE_FLEET and all(count < FEWEST for _, count in runs)
    return not is_early and sum(n if n >= 0 else -_RISES_A_FALL for n, _ in runs) > 0
