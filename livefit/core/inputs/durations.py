"""Lengths of time, such as "15m", "1h30m" or pandas' "1D"."""

import re
import reprlib
from datetime import timedelta
from fractions import Fraction
from typing import Any

import numpy as np

from livefit.core.inputs import values

_UNITS = {
    "y": timedelta(days=365.25),
    "w": timedelta(weeks=1),
    "d": timedelta(days=1),
    "h": timedelta(hours=1),
    "m": timedelta(minutes=1),
    "s": timedelta(seconds=1),
    "ms": timedelta(milliseconds=1),
    "us": timedelta(microseconds=1),
}
# pandas' names for the same, old and new, and its nanoseconds.
_ALIASES = {
    "w": "week weeks",
    "d": "day days",
    "h": "hr hour hours",
    "m": "t min minute minutes",
    "s": "sec second seconds",
    "ms": "l milli millis millisecond milliseconds",
    "us": "u µs micro micros microsecond microseconds",
}
_MICROSECONDS = {
    name: Fraction(length // _UNITS["us"])
    for unit, length in _UNITS.items()
    for name in (unit, *_ALIASES.get(unit, "").split())
} | dict.fromkeys(("n", "ns", "nano", "nanos", "nanosecond", "nanoseconds"), Fraction(1, 1000))
_FREQUENCIES = ("W", "D", "h", "min", "s", "ms", "us")  # pandas takes these without a number.
_AMBIGUOUS = {
    "M": 'could mean minutes or months: write such as "1min" or "30d"',
    "M[Ss]": 'could mean milliseconds or months: write such as "1ms" or "30d"',
    "ME|Q[ES]?|(?i:mo|months?|quarters?)": 'has no fixed length: write days, such as "30d"',
    "A|Y[ES]?|(?i:years?)": 'has no fixed length: write "365d", or "1y" for 365.25 days',
}

_NUMBER = r"(\d+(?:\.\d*)?|\.\d+)"
_PART = re.compile(rf"{_NUMBER} ?([a-zA-Zµ]+)(?:,? )?")
_CLOCK = re.compile(r"(?<![\d.:])(\d+):([0-5]\d):([0-5]\d(?:\.\d+)?)\Z")
_ISO = re.compile(rf"P(?P<date>(?:{_NUMBER}[YMWD])*)(?:T(?P<time>(?:{_NUMBER}[HMS])+))?")
_LONGEST_TEXT = 100


def parse(value: Any, argument: str) -> timedelta:
    """A duration that is not negative, to the microsecond."""
    span, parts = None, _parts(value)
    expected = f'{argument} must be a time such as "15m" or "1h30m"'
    for _, unit in parts:
        for pattern, reason in _AMBIGUOUS.items():
            if re.fullmatch(pattern, unit):
                raise ValueError(f"{expected}; in {reprlib.repr(value)}, {unit!r} {reason}")
    try:
        if isinstance(value, timedelta | np.timedelta64):
            span = timedelta(seconds=values.number(value, argument))
        elif parts:
            total = sum(Fraction(n) * _MICROSECONDS[unit.lower()] for n, unit in parts)
            span = timedelta(microseconds=round(total))
    except KeyError, OverflowError, ValueError:
        pass
    if span is None or span < timedelta():
        raise ValueError(
            f"{expected} (units: {', '.join(_UNITS)}), or a timedelta; got {reprlib.repr(value)}"
        )
    return span


def _parts(value: Any) -> list[tuple[str, str]]:
    """Each number with its unit, or nothing if the value is not text of that form."""
    if not isinstance(value, str) or len(value) > _LONGEST_TEXT:
        return []
    if value in _FREQUENCIES:
        return [("1", value)]
    if iso := _ISO.fullmatch(value):  # There an M is minutes only after the T.
        value = iso["date"] + (iso["time"] or "").lower()
    text = _CLOCK.sub(r"\1h\2m\3s", value)
    return [] if _PART.sub("", text) else _PART.findall(text)


def as_text(span: timedelta) -> str:
    """Exactly, in a form that `parse` reads."""
    text = ""
    for unit in ("d", "h", "m", "s", "ms", "us"):
        count, span = divmod(span, _UNITS[unit])
        text += f"{count}{unit}" if count else ""
    return text or "0s"
