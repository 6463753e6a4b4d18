"""The option `history`: which widths of stretch are kept, and for how long."""

import math
import reprlib
from datetime import timedelta
from itertools import pairwise
from typing import Any

import numpy as np

from livefit.core.inputs import durations

BRIEF = "brief"
MOST_STRETCHES = 100_000
_MOST_WIDTHS = 16
_WIDEST = timedelta(days=3660)
_EXAMPLE = '"1m:3h,1h:90d,1d:10y"'


def parse(value: Any, name: str) -> bool | str:
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if not isinstance(value, str):
        raise TypeError(
            f"{name} must be True, False or such as {_EXAMPLE}, got {reprlib.repr(value)}"
        )
    if value == BRIEF:
        return BRIEF
    if (count := sum(counts(value).values())) > MOST_STRETCHES:
        raise ValueError(f"{name} may keep {MOST_STRETCHES:,} stretches, and this needs {count:,}")
    return ",".join(":".join(map(durations.as_text, pair)) for pair in _pairs(value))


def counts(text: str) -> dict[int, int]:
    """For each width in seconds, how many stretches reach back as far as the text says."""
    found, covered = {}, timedelta()
    for width, kept in _pairs(text):
        # The newest stretch of a width may have only just begun.
        found[int(width.total_seconds())], covered = math.ceil((kept - covered) / width) + 1, kept
    return found


def _pairs(text: str) -> list[tuple[timedelta, timedelta]]:
    parts = [part.split(":") for part in text.split(",", _MOST_WIDTHS)]
    if any(len(part) != 2 for part in parts):
        raise ValueError(
            f'history must be True, False, "{BRIEF}" or up to {_MOST_WIDTHS} widths, each with how '
            f"long to keep it, such as {_EXAMPLE}; got {reprlib.repr(text)}"
        )
    widths, kept = ([durations.parse(p[j].strip(), "history") for p in parts] for j in (0, 1))
    pairs = sorted(zip(widths, kept, strict=True))
    if any(not width or width.microseconds or width > _WIDEST for width in widths):
        raise ValueError("the widths in history must be whole seconds, up to ten years")
    if any(b[0] == a[0] or b[0] % a[0] or b[1] <= a[1] for a, b in pairwise(pairs)):
        raise ValueError(
            "each width in history must be a multiple of the one before, and last longer"
        )
    if any(width > kept for width, kept in pairs):
        raise ValueError(
            f"history names each width first, and then how long to keep it: {_EXAMPLE}"
        )
    return pairs
