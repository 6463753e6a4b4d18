"""Read a message's payload."""

import json
import math
import sys
from collections.abc import Sequence
from datetime import UTC, datetime, tzinfo
from typing import Any, NamedTuple

from livefit.core.inputs import values
from livefit.core.inputs.epoch import one_in_seconds

LONGEST_PAYLOAD = 2**16
# A clock that was never set starts in 1900, 1970, 1980, 2000 or 2001, or wraps to 2036 or 2106.
_EARLIEST_SET_CLOCK = datetime(2001, 2, 1, tzinfo=UTC).timestamp()
LONGEST_LEAD = 366 * 86_400


class Reading(NamedTuple):
    x: list[float]  # Empty if x is the time.
    y: float
    at: float | None  # None if the payload has no time, or the device's clock was not set.
    identified: bool  # It has a time or an id, so an equal payload is the same reading.
    second_at: float | None = None  # A local time has a second meaning when clocks go back.
    zone_assumed: bool = False  # Neither the payload nor the user gave a zone, so it is UTC.


class Fields(NamedTuple):
    """The parts of a payload to read. Each is a path into JSON, with dots between its steps."""

    x: Sequence[str] = ()
    y: str = "value"
    at: str | None = None
    id: str | None = None
    timezone: tzinfo | None = None

    def read(self, payload: bytes, arrived: float) -> Reading:
        """Raises ValueError if the payload is malformed."""
        if len(payload) > LONGEST_PAYLOAD:
            raise ValueError(f"it has over {LONGEST_PAYLOAD:,} bytes")
        payload = payload.rstrip(b"\0")
        if b"{" not in payload and b"[" not in payload and self == _NONE_CHOSEN:
            return Reading([], float(payload.strip(b'" \t\r\n')), None, False)
        try:
            record = json.loads(payload.decode(errors="replace"))
            x = [_number(_find(record, path)) for path in self.x]
            y = _number(_find(record, self.y))
            if self.at:
                at, second_at, zone_assumed = _time(_find(record, self.at), self.timezone)
            has_id = self.id is not None and _find(record, self.id) is not None
        except (TypeError, OverflowError, RecursionError) as error:
            raise ValueError(str(error)) from None
        # An unset clock repeats its times after each reboot, so they identify nothing.
        if not self.at or _is_unset(at, arrived):
            return Reading(x, y, None, has_id)
        return Reading(x, y, at, True, second_at, zone_assumed)


_NONE_CHOSEN = Fields()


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


def _time(value: Any, zone: tzinfo | None) -> tuple[float, float | None, bool]:
    """The `at`, `second_at` and `zone_assumed` of a reading."""
    try:
        return one_in_seconds(float(value)), None, False
    except ValueError:
        text = value.strip()
    if text.startswith("0000-00-00"):  # Some firmware writes this until its clock is set.
        return 0.0, None, False
    seconds, moment = values.from_text(text), datetime.fromisoformat(text)
    if moment.tzinfo or not zone:
        return seconds, None, not moment.tzinfo
    first, second = (moment.replace(tzinfo=zone, fold=fold).timestamp() for fold in (0, 1))
    return first, second if second > first else None, False


def _is_unset(at: float, arrived: float) -> bool:
    """A number that is no time at all is not unset. The server skips its row."""
    return -math.inf < at < _EARLIEST_SET_CLOCK or arrived + LONGEST_LEAD < at < sys.float_info.max
