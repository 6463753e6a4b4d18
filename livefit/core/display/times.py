"""Seconds as moments and lengths of time."""

import math
from datetime import UTC, datetime, timedelta

UNITS = {"year": 365.25 * 86400, "day": 86400, "hour": 3600, "minute": 60, "second": 1}
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def as_datetime(seconds: float) -> datetime | None:
    """None if there is no such moment in the years 1 to 9999."""
    try:
        return _EPOCH + timedelta(seconds=seconds)
    except OverflowError, ValueError:
        return None


def moment(seconds: float) -> str:
    known = as_datetime(seconds)
    return f"{known:%Y-%m-%d %H:%M:%S} UTC" if known else f"{seconds:.15g} s"


def edge(seconds: float) -> str:
    """Exactly, as it can be typed in again."""
    known = as_datetime(seconds)
    is_exact = known is not None and known.timestamp() == seconds
    return known.isoformat().replace("+00:00", "Z") if known and is_exact else repr(float(seconds))


def span(start: float, end: float) -> str:
    first = moment(start) if start > -math.inf else "the first row"
    return f"from {first} to {f'before {moment(end)}' if end < math.inf else 'the last row'}"


def unit(seconds: float) -> str:
    return next((name for name, size in UNITS.items() if seconds >= size), "second")


def length(seconds: float, whole: bool = False) -> str:
    count = seconds / UNITS[unit(seconds)]
    shown = f"{int(count):.6g}" if whole else f"{count:.3g}"
    return f"{shown} {unit(seconds)}{'s' * (shown != '1')}"


def age(seconds: float) -> str:
    return f"{length(abs(seconds), whole=True)} {'ago' if seconds > -1 else 'ahead'}"
