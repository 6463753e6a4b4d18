"""The one rule for the JSON that sensors send, over HTTP and over MQTT.

It is rows of one stream, or an object of named readings, each for a stream of its own.
"""

import math
import sys
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

TIME_FIELDS = ("at", "time", "timestamp", "ts")
EXAMPLES = '21.5, {"y": 21.5}, {"x": [1, 2], "y": [3, 4]} or {"temperature": 21.5, "humidity": 40}'
ABOUT_ROWS = {"weight", "keys", "keyIndex", "key_index", "stamp", "stamped"}
ABOUT_X = {"labels", "predictors"}
_OF_ROWS = {"x", "y", *ABOUT_ROWS, *ABOUT_X, *TIME_FIELDS}
_MOST_READINGS, _DEEPEST = 100, 8
NO_NUMBER = f"expected some number, as in {EXAMPLES}"
# A clock that was never set starts in 1900, 1970, 1980, 2000 or 2001, or wraps to 2036 or 2106.
_EARLIEST_SET_CLOCK = datetime(2001, 2, 1, tzinfo=UTC).timestamp()
LONGEST_LEAD = 366 * 86_400


def time_field(record: dict[str, Any]) -> str | None:
    return next((name for name in TIME_FIELDS if record.get(name) is not None), None)


def is_unset(at: float, arrived: float) -> bool:
    """Whether a device's clock is. A number that is no time at all is skipped by the server."""
    return -math.inf < at < _EARLIEST_SET_CLOCK or arrived + LONGEST_LEAD < at < sys.float_info.max


def as_rows(payload: Any) -> dict[str, Any] | None:
    """The fields of the proto's `Rows`, with every column a list. None for named readings."""
    if isinstance(payload, int | float):
        return {"y": [payload]}
    if not isinstance(payload, dict):
        raise ValueError(f"expected a number or a JSON object, such as {EXAMPLES}")
    if "value" in payload and "y" not in payload:
        rows = {"y": payload["value"]}
    elif _are_rows(payload):
        is_plain = not any(isinstance(payload.get(name), list) for name in "xy")
        rows = {
            name: value
            for name, value in payload.items()
            if name not in TIME_FIELDS and not (is_plain and _is_remark(name, value))
        }
    else:
        return None
    if name := time_field(payload):
        rows["at"] = payload[name]
    is_one = "y" in rows and not isinstance(rows["y"], list)
    # Serialisers write null for a list that is absent. Beside one y, an x of null is missing.
    rows = {k: v for k, v in rows.items() if v is not None or k == "y" or (k == "x" and is_one)}
    if is_one and isinstance(rows.get("x"), list) and "predictors" not in rows:
        rows["x"] = [rows["x"]]
    for name in ("y", "x", "weight", "at", "keys"):
        if name in rows and not isinstance(rows[name], list | dict):
            rows[name] = [rows[name]] * _count(rows)
    if isinstance(x := rows.get("x"), list) and x and isinstance(x[0], list):
        if any(not isinstance(row, list) or len(row) != len(x[0]) for row in x):
            raise ValueError(
                'the rows of x must be alike, as in {"x": [[1, 2], [3, 5]], "y": [7, 9]}'
            )
        rows["x"], rows["predictors"] = [value for row in x for value in row], len(x[0])
    return rows


def named_readings(record: dict[str, Any]) -> dict[str, float]:
    """Its numbers and booleans but the time, with dots for the steps into nested objects."""
    readings: dict[str, float] = {}
    for name, value in _numbers(record, "", _DEEPEST):
        if len(readings) == _MOST_READINGS:
            raise ValueError(f"an object may have at most {_MOST_READINGS} readings")
        if name not in TIME_FIELDS:
            readings[name] = value
    return readings


def _are_rows(record: dict[str, Any]) -> bool:
    """Lists in x or y are rows even beside other fields, so that a misspelt one is an error."""
    if isinstance(record.get("y"), list) or isinstance(record.get("x"), list):
        return True
    if "y" in record:
        return all(name in _OF_ROWS or _is_remark(name, value) for name, value in record.items())
    return record.keys() <= _OF_ROWS and not isinstance(record.get("weight"), int | float)


def _is_remark(name: str, value: Any) -> bool:
    """Such as a sensor's name."""
    return name not in _OF_ROWS and isinstance(value, str | None)


def _count(rows: dict[str, Any]) -> int:
    return len(rows["y"]) if isinstance(rows.get("y"), list) else 1


def _numbers(record: dict[str, Any], path: str, depth: int) -> Iterator[tuple[str, float]]:
    for name, value in record.items():
        if isinstance(value, int | float):
            yield path + name, value
        elif isinstance(value, dict) and depth:
            yield from _numbers(value, f"{path}{name}.", depth - 1)
