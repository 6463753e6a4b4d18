"""A sensor's JSON as the rows of each stream that it feeds. `wire/plain.py` has the rule."""

import contextlib
import math
import time
from collections import defaultdict
from typing import Any

import numpy as np

from livefit.core.inputs import formula as formulas
from livefit.core.inputs import values
from livefit.core.inputs.epoch import one_in_seconds
from livefit.core.inputs.records import FROM_DATA
from livefit.core.inputs.rows import parse_rows
from livefit.engine.rules import Rules
from livefit.v1 import livefit_pb2 as pb
from livefit.web import messages
from livefit.wire import plain
from livefit.wire.rows import rows_to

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
            _append(columns[stream], more)
        if len(columns) > _MOST_STREAMS:
            raise ValueError(f"a body may feed at most {_MOST_STREAMS:,} streams")
    if not has_numbers:
        raise ValueError(plain.NO_NUMBER)
    return {stream: _message(fields) for stream, fields in columns.items()}


def rows_of_records(payload: Any, formula: str) -> pb.Rows | None:
    """Objects that have a formula's columns, each a value or a list. None for any other body."""
    records = payload if isinstance(payload, list) else [payload]
    if not (records and all(isinstance(each, dict) for each in records)):
        return None
    parsed, names = formulas.parse(formula), set(formulas.predictors_of(formula))
    y, present = parsed.response.first.column, {name for record in records for name in record}
    others = present - names - {y}
    if y not in present or ("x" in others and not present & names):
        return None
    if others & plain.ABOUT_X and y == "y" and present & names <= {"x"}:
        return None
    _refuse_unread(records, others)
    never_times = {y, *parsed.factor_columns}
    clocks = [name for name in plain.TIME_FIELDS if name not in never_times]
    clock, now = next((name for name in clocks if name in present), None), time.time()
    for name in names - present - set(clocks):
        raise ValueError(f"the stream's formula needs the field {name!r}")
    columns, beside = defaultdict[str, list[Any]](list), dict[str, Any]()
    about = others & plain.ABOUT_ROWS
    for record in records:
        count = len(record[y]) if isinstance(record.get(y), list) else 1
        for name in {*names, y, clock or y}:
            cell = record.get(name if name in present else clock)
            columns[name] += cell if isinstance(cell, list) else [cell] * count
        if about:
            own = {name: record.get(name) for name in about}
            _append(beside, plain.as_rows(own | {"y": [0] * count}) or {})
    for name in columns.keys() - never_times:
        if name in clocks:
            columns[name] = [_moment(now if cell is None else cell) for cell in columns[name]]
        elif _is_time(next((cell for cell in columns[name] if cell is not None), None)):
            with contextlib.suppress(ValueError):  # Text such as "2026-spring" is a level.
                columns[name] = [None if c is None else _moment(c) for c in columns[name]]
    at = columns[clock] if clock else None
    try:
        rows = rows_to(parse_rows(dict(columns), FROM_DATA, None, at, formula))
    except TypeError as error:
        raise ValueError(str(error)) from None
    _fill(rows, {name: value for name, value in beside.items() if name != "y"})
    rows.stamp |= len(rows.y) == 1
    return rows


def _refuse_unread(records: list[dict[str, Any]], others: set[str]) -> None:
    """Further columns are ignored, but a writer counts on these fields."""
    for name in others & plain.ABOUT_X:
        if any(record.get(name) is not None for record in records):
            raise ValueError(f"{name!r} describes x, and cannot stand beside a formula's columns")
    if "origin" in others and any(isinstance(record.get("origin"), dict) for record in records):
        raise ValueError("'origin' belongs in the query, as in ?origin.key=7, and not in the body")


def _moment(cell: Any) -> Any:
    seconds = values.from_text(cell) if isinstance(cell, str) else cell
    if not isinstance(seconds, int | float):
        raise ValueError("a time must be a number, or text such as 2027-03-01T12:00Z")
    seconds = one_in_seconds(values.number(seconds, "a time"))
    return np.datetime64(round(seconds * 1e6), "us") if abs(seconds) < 1e12 else None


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


def _append(columns: dict[str, Any], more: dict[str, Any]) -> None:
    if not columns:
        return columns.update(more)
    if columns.keys() != more.keys() or any(
        not (isinstance(value, list) and isinstance(columns[name], list)) and value != columns[name]
        for name, value in more.items()
    ):
        raise ValueError(
            "the objects of a list must agree on which of x, a time and keys they have"
        )
    for name, value in more.items():
        if isinstance(value, list):
            columns[name] += value
    return None


def _fill(rows: pb.Rows, fields: dict[str, Any]) -> None:
    if isinstance(keys := fields.get("keys"), list):
        if not set(map(type, keys)) <= {str, int}:
            raise ValueError('keys must be text or integers, as in {"keys": ["a", 7], ...}')
        fields["keys"] = {"names": list(map(str, keys))}
    messages.fill(rows, fields)


def _message(fields: dict[str, Any]) -> pb.Rows:
    x = fields.get("x")
    x_is_time = isinstance(x, list) and _is_time(x[0] if x else None) and "labels" not in fields
    if x_is_time:
        fields["labels"] = {"x_names": ["time"] * ("predictors" not in fields), "time_column": 0}
    for name in ("at", "x")[: 1 + x_is_time]:
        if isinstance(column := fields.get(name), list) and str in set(map(type, column)):
            fields[name] = [values.from_text(v) if isinstance(v, str) else v for v in column]
    _fill(rows := pb.Rows(), fields)
    if len(rows.y) > 1 and not (rows.x or rows.at or rows.stamp):
        raise ValueError(
            'several readings need their x or their times, as in {"y": [21.5, 21.7], '
            '"at": ["2027-03-01T12:00Z", "2027-03-01T12:01Z"]}'
        )
    if rows.x and not rows.y:
        raise ValueError(f"y is needed, as in {plain.EXAMPLES}")
    rows.stamp |= len(rows.y) == 1 or bool(rows.at)
    return rows


def _is_time(value: Any) -> bool:
    return isinstance(value, str) and value[4:5] == "-" and value[:4].isdecimal()
