"""JSON objects that have a formula's columns, as the rows of its stream."""

import contextlib
import time
from typing import Any

import numpy as np

from livefit.core.inputs import formula as formulas
from livefit.core.inputs import values
from livefit.core.inputs.epoch import one_in_seconds
from livefit.core.inputs.records import FROM_DATA
from livefit.core.inputs.rows import parse_rows
from livefit.v1 import livefit_pb2 as pb
from livefit.web.columns import append, fill, is_time
from livefit.wire import plain
from livefit.wire.rows import rows_to

Records = list[dict[str, Any]]
Columns = dict[str, list[Any]]


def rows_of_records(payload: Any, formula: str) -> pb.Rows | None:
    """Each column is a value or a list. None for a body that does not have these columns."""
    records = payload if isinstance(payload, list) else [payload]
    if not (records and all(isinstance(each, dict) for each in records)):
        return None
    y, predictors = formulas.parse(formula).response.first.column, formulas.predictors_of(formula)
    present = {name for record in records for name in record}
    if not _are_columns(present, y, set(predictors)):
        return None
    others = present - {y, *predictors}
    _refuse_unread(records, others)
    rows = _rows_of_columns(records, present, formula)
    fill(rows, _fields_of_rows(records, others & plain.ABOUT_ROWS, y))
    rows.stamp |= len(rows.y) == 1
    return rows


def _are_columns(present: set[str], y: str, predictors: set[str]) -> bool:
    """Otherwise the fields are a plain x and y, or named readings."""
    others = present - predictors - {y}
    has_plain_x = "x" in others and not present & predictors
    describes_x = others & plain.ABOUT_X and y == "y" and present & predictors <= {"x"}
    return y in present and not (has_plain_x or describes_x)


def _refuse_unread(records: Records, others: set[str]) -> None:
    """Further columns are ignored, but a writer counts on these fields."""
    for name in others & plain.ABOUT_X:
        if any(record.get(name) is not None for record in records):
            raise ValueError(f"{name!r} describes x, and cannot stand beside a formula's columns")
    if "origin" in others and any(isinstance(record.get("origin"), dict) for record in records):
        raise ValueError("'origin' belongs in the query, as in ?origin.key=7, and not in the body")


def _rows_of_columns(records: Records, present: set[str], formula: str) -> pb.Rows:
    parsed, predictors = formulas.parse(formula), set(formulas.predictors_of(formula))
    y = parsed.response.first.column
    never_times = {y, *parsed.factor_columns}
    clocks = [name for name in plain.TIME_FIELDS if name not in never_times]
    clock = next((name for name in clocks if name in present), None)
    for name in predictors - present - set(clocks):
        raise ValueError(f"the stream's formula needs the field {name!r}")
    # A formula's `time` may come under another of the time's names.
    columns = {
        name: _column(records, name if name in present else clock, y)
        for name in {*predictors, y, clock or y}
    }
    _read_times(columns, clocks, never_times)
    try:
        return rows_to(
            parse_rows(columns, FROM_DATA, None, columns[clock] if clock else None, formula)
        )
    except TypeError as error:
        raise ValueError(str(error)) from None


def _column(records: Records, field: str | None, y: str) -> list[Any]:
    """A lone value stands for all the rows of its object."""
    column: list[Any] = []
    for record in records:
        cell = None if field is None else record.get(field)
        column += cell if isinstance(cell, list) else [cell] * _row_count(record, y)
    return column


def _row_count(record: dict[str, Any], y: str) -> int:
    return len(record[y]) if isinstance(record.get(y), list) else 1


def _read_times(columns: Columns, clocks: list[str], never_times: set[str]) -> None:
    """A column holds times if its name says so, or if all its text does."""
    now = time.time()
    for name in columns.keys() - never_times:
        cells = columns[name]
        if name in clocks:
            columns[name] = [_moment(now if cell is None else cell) for cell in cells]
        elif is_time(next((cell for cell in cells if cell is not None), None)):
            with contextlib.suppress(ValueError):  # Text such as "2026-spring" is a level.
                columns[name] = [None if cell is None else _moment(cell) for cell in cells]


def _moment(cell: Any) -> Any:
    seconds = values.from_text(cell) if isinstance(cell, str) else cell
    if not isinstance(seconds, int | float):
        raise ValueError("a time must be a number, or text such as 2027-03-01T12:00Z")
    seconds = one_in_seconds(values.number(seconds, "a time"))
    return np.datetime64(round(seconds * 1e6), "us") if abs(seconds) < 1e12 else None


def _fields_of_rows(records: Records, names: set[str], y: str) -> dict[str, Any]:
    """Weights, keys and the like, read as they are beside a plain y."""
    fields: dict[str, Any] = {}
    for record in records if names else ():
        own = {name: record.get(name) for name in names}
        append(fields, plain.as_rows(own | {"y": [0] * _row_count(record, y)}) or {})
    return {name: value for name, value in fields.items() if name != "y"}
