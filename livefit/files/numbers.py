"""Read a column of text as numbers, with either decimal mark."""

import contextlib
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from livefit.core.numerics.arrays import Floats
from livefit.files.cells import RAISED, REWRITES, group_pattern, number_pattern

MARKS = (".", ",")


def as_floats(column: Any) -> Floats:
    """Convert an Arrow column to floats. Null becomes NaN."""
    return column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)  # type: ignore[no-any-return]


def read_bare(text: Any, mark: str) -> Floats | None:
    """Read cells that are all bare numbers, quickly. Return None if any is not."""
    if mark == ",":
        if pc.any(pc.match_substring(text, ".")).as_py():
            return None
        text = pc.replace_substring(text, ",", ".")
    with contextlib.suppress(pa.ArrowInvalid):
        return as_floats(text)
    return None


def read(text: Any, mark: str) -> Floats:
    """Read numbers in any form. A cell that is no number with this mark becomes NaN."""
    if (bare := read_bare(text, mark)) is not None:
        return bare
    text = pc.utf8_normalize(pc.replace_substring_regex(text, RAISED, "?"), "NFKC")
    for pattern, replacement in REWRITES:
        text = pc.replace_substring_regex(text, pattern, replacement)
    text = pc.if_else(pc.match_substring_regex(text, number_pattern(mark)), text, None)
    text = pc.replace_substring_regex(text, group_pattern(mark), "")
    return as_floats(pc.replace_substring(text, ",", "."))
