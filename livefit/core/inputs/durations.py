"""Lengths of time, such as "15m" or "1h30m"."""

import re
import reprlib
from datetime import timedelta
from typing import Any

import numpy as np

from livefit.core.inputs import values

_UNITS = {
    "y": timedelta(days=365.25),
    "w": timedelta(weeks=1),
    "d": timedelta(days=1),
    "h": timedelta(hours=1),
    "min": timedelta(minutes=1),
    "m": timedelta(minutes=1),
    "s": timedelta(seconds=1),
    "ms": timedelta(milliseconds=1),
    "us": timedelta(microseconds=1),
}
_PART = re.compile(rf"(\d+(?:\.\d*)?) ?({'|'.join(_UNITS)})(?![a-z]) ?")
_LONGEST_TEXT = 50


def parse(value: Any, argument: str) -> timedelta:
    """A duration that is not negative, to the microsecond."""
    span = None
    try:
        if isinstance(value, timedelta | np.timedelta64):
            span = timedelta(seconds=values.number(value, argument))
        elif (
            isinstance(value, str) and 0 < len(value) <= _LONGEST_TEXT and not _PART.sub("", value)
        ):
            span = sum((float(n) * _UNITS[unit] for n, unit in _PART.findall(value)), timedelta())
    except (OverflowError, ValueError):
        pass
    if span is None or span < timedelta():
        raise ValueError(
            f'{argument} must be a time such as "15m" or "1h30m" (units: {", ".join(_UNITS)}), '
            f"or a timedelta; got {reprlib.repr(value)}"
        )
    return span


def as_text(span: timedelta) -> str:
    """Exactly, in a form that `parse` reads."""
    text = ""
    for unit in ("d", "h", "m", "s", "ms", "us"):
        count, span = divmod(span, _UNITS[unit])
        text += f"{count}{unit}" if count else ""
    return text or "0s"
