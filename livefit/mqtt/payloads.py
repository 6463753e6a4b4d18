"""A message's payload as a row."""

import json
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from livefit.core.inputs import values

LONGEST_PAYLOAD = 2**16
_MILLISECONDS_FROM = 1e11  # As seconds, that would be past the year 5000.


class Reading(NamedTuple):
    x: list[float]  # Empty if x is the time.
    y: float
    at: float | None
    identified: bool  # It has a time or an id, so an equal payload is the same reading.


class Fields(NamedTuple):
    """Paths into JSON, with dots between the steps. A bare number counts only if none is chosen."""

    x: Sequence[str] = ()
    y: str = "value"
    at: str | None = None
    id: str | None = None

    def read(self, payload: bytes) -> Reading:
        """Raises ValueError if the payload is malformed."""
        if len(payload) > LONGEST_PAYLOAD:
            raise ValueError(f"it has over {LONGEST_PAYLOAD:,} bytes")
        payload = payload.rstrip(b"\0")
        if b"{" not in payload and b"[" not in payload and self == _UNCHOSEN:
            return Reading([], float(payload.strip(b'" \t\r\n')), None, False)
        try:
            record = json.loads(payload.decode(errors="replace"))
            x = [_number(_find(record, path)) for path in self.x]
            at = _time(_find(record, self.at)) if self.at else None
            named = self.id is not None and _find(record, self.id) is not None
            return Reading(x, _number(_find(record, self.y)), at, named or at is not None)
        except (TypeError, OverflowError, RecursionError) as error:
            raise ValueError(str(error)) from None


_UNCHOSEN = Fields()


def _find(record: Any, path: str) -> Any:
    if isinstance(record, dict) and path in record:
        return record[path]
    try:
        for step in path.split("."):
            record = record[int(step) if isinstance(record, list) else step]
    except (LookupError, TypeError, ValueError):
        raise ValueError(f"it has no field {path!r}") from None
    return record


def _number(value: Any) -> float:
    return math.nan if value is None else float(value)


def _time(value: Any) -> float:
    seconds = values.from_text(value) if isinstance(value, str) else float(value)
    while _MILLISECONDS_FROM <= seconds < math.inf:  # Or microseconds, or nanoseconds.
        seconds /= 1000
    return seconds
