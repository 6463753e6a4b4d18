"""Read a message's payload."""

import contextlib
import json
import math
import reprlib
from collections.abc import Iterator, Sequence
from datetime import datetime, tzinfo
from typing import Any, NamedTuple

from livefit.core.inputs import values
from livefit.core.inputs.epoch import one_in_seconds
from livefit.wire import plain

LONGEST_PAYLOAD = 2**16
CLOCK = "time"  # As a predictor, the time of a reading.


class Reading(NamedTuple):
    x: list[float]  # Empty if x is the time.
    y: float
    at: float | None  # None if the payload has no time, or the device's clock was not set.
    identified: bool  # It has a chosen time or an id, so an equal payload is the same reading.
    second_at: float | None = None  # A local time has a second meaning when clocks go back.
    zone_assumed: bool = False  # Neither the payload nor the user gave a zone, so it is UTC.
    field: str | None = None  # With one, it is for the stream "<topic>/<field>".


class Fields(NamedTuple):
    """The parts of a payload to read. Each is a path into JSON, with dots between its steps."""

    x: Sequence[str] = ()
    y: str | Sequence[str] = "value"  # Several each feed a stream of their own.
    at: str | None = None
    id: str | None = None
    timezone: tzinfo | None = None
    is_y_chosen: bool = False  # Even if it is the default.
    ignores_time: bool = False

    def read(self, payload: bytes, arrived: float) -> list[Reading]:
        """Raises ValueError if the payload is malformed."""
        if len(payload) > LONGEST_PAYLOAD:
            raise ValueError(f"it has over {LONGEST_PAYLOAD:,} bytes")
        payload = payload.rstrip(b"\0")
        if b"{" not in payload and b"[" not in payload and self._takes_bare_numbers:
            return [Reading([], float(payload.strip(b'" \t\r\n')), None, False)]
        try:
            parsed = json.loads(payload.decode(errors="replace"))
            is_list = parsed and isinstance(parsed, list) and not self._has_chosen_y
            records = (
                one for each in (parsed if is_list else [parsed]) for one in self._records(each)
            )
            readings = [each for record in records for each in self._readings(*record, arrived)]
        except (TypeError, OverflowError, RecursionError) as error:
            raise ValueError(str(error)) from None
        if not readings:
            raise ValueError(plain.NO_NUMBER)
        return readings

    @property
    def _has_chosen_y(self) -> bool:
        return self.is_y_chosen or self.y != _NONE_CHOSEN.y

    @property
    def _takes_bare_numbers(self) -> bool:
        return self.y == _NONE_CHOSEN.y and not (self.x or self.at or self.id)

    def _records(self, record: Any) -> Iterator[tuple[Any, dict[Any, Any], str | None]]:
        """Each with its values of y by their field, or None for the topic's own; and its time's."""
        if self._has_chosen_y or (isinstance(record, dict) and "value" in record):
            yield record, _chosen(record, self.y), self._time_field(record)
        elif not isinstance(record, dict):
            raise ValueError(f"expected objects, such as {plain.EXAMPLES}")
        elif (rows := plain.as_rows(record)) is None:
            others = {*self.x, self.at, self.id}
            named = {k: v for k, v in plain.named_readings(record).items() if k not in others}
            yield record, named, self._time_field(record)
        elif rows.keys() - {"y", "at", *self.x} or not rows.get("y"):
            raise ValueError('rows may have only y, a time and with -x also x, as in {"y": 21.5}')
        elif len(rows["y"]) > 1 and "at" not in rows and not self.x:
            raise ValueError('several readings need their times, as in {"y": [1, 2], "at": [...]}')
        else:
            for row in zip(*rows.values(), strict=True):
                one = record | dict(zip(rows, row, strict=True))
                if field := plain.time_field(record):
                    one[field] = one["at"]
                yield one, {None: one["y"]}, self._time_field(one)

    def _time_field(self, record: Any) -> str | None:
        """Unless it was chosen, a field that holds no time must not cost the reading."""
        if self.at or self.ignores_time or not isinstance(record, dict):
            return self.at
        responses = [self.y] if isinstance(self.y, str) else self.y
        field = plain.time_field({k: v for k, v in record.items() if k not in responses})
        with contextlib.suppress(ValueError, TypeError, OverflowError):
            if field and math.isfinite(_time(record[field], self.timezone)[0]):
                return field
        return None

    def _readings(
        self, record: Any, ys: dict[Any, Any], time: str | None, arrived: float
    ) -> Iterator[Reading]:
        x = [_number(_find(record, path)) for path in self.x]
        has_id = self.id is not None and _find(record, self.id) is not None
        at, *more = _time(_find(record, time), self.timezone) if time else (0.0,)
        # An unset clock repeats its times after each reboot, so they identify nothing.
        # Nor does a time that was not chosen, which may be coarse or constant.
        is_set, identified = not plain.is_unset(at, arrived), has_id or bool(self.at)
        when: Any = (at, identified, *more) if is_set else (None, has_id, None, False)
        return (Reading._make([x, _number(y), *when, field]) for field, y in ys.items())


_NONE_CHOSEN = Fields()


def _chosen(record: Any, y: str | Sequence[str]) -> dict[Any, Any]:
    """Of several fields, a payload need not have all."""
    if isinstance(y, str):
        return {None: _find(record, y)}
    found: dict[Any, Any] = {}
    for path in y:
        with contextlib.suppress(ValueError):
            found[path] = _find(record, path)
    return found or {None: _find(record, y[0])}


def _find(record: Any, path: str) -> Any:
    if isinstance(record, dict) and path in record:
        return record[path]
    try:
        for step in path.split("."):
            record = record[int(step) if isinstance(record, list) else step]
    except LookupError, TypeError, ValueError:
        raise ValueError(f"it has no field {path!r}") from None
    return record


def _number(value: Any) -> float:
    try:
        return math.nan if value is None else float(value)
    except ValueError:
        raise ValueError(
            f"the bridge reads numbers, and got the text {reprlib.repr(value)}"
        ) from None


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
