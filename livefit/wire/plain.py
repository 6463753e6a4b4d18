"""The one rule for the JSON that sensors send, over HTTP and over MQTT.

It is rows of one stream, or an object of named readings, each for a stream of its own.
"""

from collections.abc import Iterator
from typing import Any

TIME_FIELDS = ("at", "time", "timestamp", "ts")
EXAMPLES = '21.5, {"y": 21.5}, {"x": [1, 2], "y": [3, 4]} or {"temperature": 21.5, "humidity": 40}'
_OF_ROWS = {"x", "y", "weight", "keys", "keyIndex", "key_index", "labels", "predictors"}
_OF_ROWS |= {"stamp", "stamped", *TIME_FIELDS}
_MOST_READINGS, _DEEPEST = 100, 8


def time_field(record: dict[str, Any]) -> str | None:
    return next((name for name in TIME_FIELDS if record.get(name) is not None), None)


def as_rows(payload: Any) -> dict[str, Any] | None:
    """The fields of the proto's `Rows`, with every column a list. None for named readings."""
    if isinstance(payload, int | float):
        return {"y": [payload]}
    if not isinstance(payload, dict):
        raise ValueError(f"expected a number or a JSON object, such as {EXAMPLES}")
    if "value" in payload and "y" not in payload:
        rows = {"y": payload["value"]}
    elif _are_rows(payload):
        rows = {name: value for name, value in payload.items() if name not in TIME_FIELDS}
    else:
        return None
    if name := time_field(payload):
        rows["at"] = payload[name]
    is_one = "y" in rows and not isinstance(rows["y"], list)
    if is_one and isinstance(rows.get("x"), list) and "predictors" not in rows:
        rows["x"] = [rows["x"]]
    for name in ("y", "x", "weight", "at", "keys"):
        if name in rows and not isinstance(rows[name], list | dict):
            is_absent = rows[name] is None and name not in ("x", "y")
            rows[name] = [rows[name]] * (0 if is_absent else 1 if name == "y" else _count(rows))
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
    if not readings:
        raise ValueError(f"expected some number, as in {EXAMPLES}")
    return readings


def _are_rows(record: dict[str, Any]) -> bool:
    """Lists in x or y are rows even beside other fields, so that a misspelt one is an error."""
    if isinstance(record.get("y"), list) or isinstance(record.get("x"), list):
        return True
    is_named = "y" not in record and isinstance(record.get("weight"), int | float)  # A scale's.
    return record.keys() <= _OF_ROWS and not is_named


def _count(rows: dict[str, Any]) -> int:
    return len(rows["y"]) if isinstance(rows.get("y"), list) else 1


def _numbers(record: dict[str, Any], path: str, depth: int) -> Iterator[tuple[str, float]]:
    for name, value in record.items():
        if isinstance(value, int | float):
            yield path + name, value
        elif isinstance(value, dict) and depth:
            yield from _numbers(value, f"{path}{name}.", depth - 1)
