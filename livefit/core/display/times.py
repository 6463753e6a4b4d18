"""Seconds as moments and lengths of time."""

from datetime import UTC, datetime, timedelta

UNITS = {"year": 365.25 * 86400, "day": 86400, "hour": 3600, "minute": 60, "second": 1}
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def as_datetime(seconds: float) -> datetime | None:
    """None if there is no such moment in the years 1 to 9999."""
    try:
        return _EPOCH + timedelta(seconds=seconds)
    except (OverflowError, ValueError):
        return None


def moment(seconds: float) -> str:
    known = as_datetime(seconds)
    return f"{known:%Y-%m-%d %H:%M:%S} UTC" if known else f"{seconds:.15g} s"


def unit(seconds: float) -> str:
    return next((name for name, size in UNITS.items() if seconds >= size), "second")


def length(seconds: float, whole: bool = False) -> str:
    count = seconds / UNITS[unit(seconds)]
    shown = f"{int(count):.6g}" if whole else f"{count:.3g}"
    return f"{shown} {unit(seconds)}{'s' * (shown != '1')}"


def age(seconds: float) -> str:
    return f"{length(abs(seconds), whole=True)} {'ago' if seconds > -1 else 'ahead'}"
