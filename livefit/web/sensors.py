"""A sensor's JSON as the rows of each stream that it feeds. `wire/plain.py` has the rule."""

import math
import time
from collections import defaultdict
from typing import Any

from livefit.core.inputs import values
from livefit.core.inputs.epoch import one_in_seconds
from livefit.engine.rules import Rules
from livefit.v1 import livefit_pb2 as pb
from livefit.web.columns import append, fill, is_time
from livefit.wire import plain

_MOST_STREAMS = 1000


def rows_by_stream(name: str, payload: Any, rules: Rules) -> dict[str, pb.Rows]:
    """A list of objects gives a row for each."""
    if isinstance(payload, list) and payload and all(isinstance(each, dict) for each in payload):
        records = payload
    else:
        records = [payload]
    columns, has_numbers = defaultdict[str, dict[str, Any]](dict), False
    for record in records:
        if _has_unset_clock(record, now := time.time()):
            record = {name: v for name, v in record.items() if name not in plain.TIME_FIELDS}
            record |= {"at": now} if len(records) > 1 else {}
        if (rows := plain.as_rows(record)) is None:
            readings = plain.named_readings(record)
            found, has_numbers = (
                _named(name, record, readings, rules),
                has_numbers or bool(readings),
            )
        else:
            found, has_numbers = {name: rows}, True
        for stream, more in found.items():
            append(columns[stream], more)
        if len(columns) > _MOST_STREAMS:
            raise ValueError(f"a body may feed at most {_MOST_STREAMS:,} streams")
    if not has_numbers:
        raise ValueError(plain.NO_NUMBER)
    return {stream: _message(fields) for stream, fields in columns.items()}


def _has_unset_clock(record: Any, now: float) -> bool:
    """A time in `at` is taken as it is, so that any past can be sent."""
    if not isinstance(record, dict) or (field := plain.time_field(record)) in (None, "at"):
        return False
    if not isinstance(given := record[field], int | float | str):
        return False
    at = values.from_text(given) if isinstance(given, str) else values.number(given, "a time")
    return plain.is_unset(one_in_seconds(at), now)


def _named(
    name: str, record: dict[str, Any], readings: dict[str, float], rules: Rules
) -> dict[str, dict[str, Any]]:
    clock, found = plain.time_field(record), {}
    for field, y in readings.items():
        if (rule := rules.of_series(stream := f"{name}/{field}")).drop:
            continue
        rows: dict[str, Any] = {"y": [y], **({"at": [record[clock]]} if clock else {})}
        if rule.x:
            rows["x"] = [readings.get(each, math.nan) for each in rule.x]
            rows |= {"predictors": len(rule.x), "labels": {"x_names": list(rule.x)}}
        found[stream] = rows
    return found


def _message(fields: dict[str, Any]) -> pb.Rows:
    x = fields.get("x")
    x_is_time = isinstance(x, list) and is_time(x[0] if x else None) and "labels" not in fields
    if x_is_time:
        fields["labels"] = {"x_names": ["time"] * ("predictors" not in fields), "time_column": 0}
    for name in ("at", "x")[: 1 + x_is_time]:
        if isinstance(column := fields.get(name), list) and str in set(map(type, column)):
            fields[name] = [values.from_text(v) if isinstance(v, str) else v for v in column]
    fill(rows := pb.Rows(), fields)
    if len(rows.y) > 1 and not (rows.x or rows.at or rows.stamp):
        raise ValueError(
            'several readings need their x or their times, as in {"y": [21.5, 21.7], '
            '"at": ["2027-03-01T12:00Z", "2027-03-01T12:01Z"]}'
        )
    if rows.x and not rows.y:
        raise ValueError(f"y is needed, as in {plain.EXAMPLES}")
    rows.stamp |= len(rows.y) == 1 or bool(rows.at)
    return rows
