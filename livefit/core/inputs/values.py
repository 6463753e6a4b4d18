"""Read callers' numbers, timestamps and columns as float64. Anything missing becomes NaN."""

import math
import reprlib
import sys
from collections.abc import Iterator, Mapping, MappingView
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from itertools import chain
from numbers import Real
from operator import attrgetter
from typing import Any

import numpy as np

from livefit.core.numerics.arrays import Floats
from livefit.core.threads import in_threads, shares

_TIMESTAMPS = (date, np.datetime64)
_NOT_A_TIME = np.iinfo(np.int64).min
_SHARE = 2**19  # Fewer are not worth a thread.


def is_timestamp(value: Any) -> bool:
    return isinstance(value.as_py() if hasattr(value, "as_py") else value, _TIMESTAMPS)


def is_collection(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return value.ndim > 0
    is_table = hasattr(value, "column_names")
    iterable = is_table or hasattr(value, "__iter__") or isinstance(value, np.void)
    return iterable and not isinstance(value, str | bytes)


def as_list(value: Any) -> list[Any]:
    """The items of a collection, or a lone value as one item."""
    return list(value) if is_collection(value) else [value]


def number(value: Any, argument: str) -> float:
    """One value as a float. Timestamps are seconds since 1970 UTC, and durations are seconds."""
    if isinstance(value, float):
        return float(value)
    if isinstance(value, datetime) and value == value:  # pandas' NaT is a datetime too.
        return (value if value.tzinfo else value.replace(tzinfo=UTC)).timestamp()
    if isinstance(value, np.datetime64 | np.timedelta64):
        return float(_seconds(np.array([value]))[0])
    if isinstance(value, int | np.floating | np.bool_ | Decimal | Real):
        try:
            return float(value)
        except OverflowError:
            return sys.float_info.max
    if value is None or value is np.ma.masked or type(value).__name__ in ("NAType", "NaTType"):
        return math.nan
    if isinstance(value, date):
        return datetime(value.year, value.month, value.day, tzinfo=UTC).timestamp()
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, np.ndarray) and value.ndim == 0:
        return number(value[()], argument)
    if hasattr(value, "as_py"):  # An Arrow scalar.
        return number(value.as_py(), argument)
    kind = "text" if isinstance(value, str | bytes) else type(value).__name__
    raise TypeError(f"{argument} must be a number or a timestamp, got {kind} {reprlib.repr(value)}")


def from_text(text: str) -> float:
    """A number or an ISO 8601 time, as a person types it."""
    try:
        return float(text)
    except ValueError:
        try:
            return number(datetime.fromisoformat(text.strip()), "a time")
        except ValueError:
            raise ValueError(
                f"expected a number or a time such as 2027-03-01T12:00, got {reprlib.repr(text)}"
            ) from None


def check_unicode(text: str, argument: str) -> str:
    try:
        text.encode()
    except UnicodeEncodeError as error:
        near = text[max(error.start - 20, 0) : error.end]
        raise ValueError(f"{argument} must be valid Unicode, got {near!r}") from None
    return text


def _seconds(times: np.ndarray[Any, Any]) -> Floats:
    unit, step = np.datetime_data(times.dtype)
    per_second = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}.get(unit)
    if per_second is None or step != 1:
        return _seconds(times.astype(f"{times.dtype.kind}8[us]"))
    ticks = times.astype(times.dtype.newbyteorder("="), copy=False).view(np.int64)
    seconds = np.empty(ticks.shape)

    def convert(cut: slice) -> None:
        some, out = ticks[cut], seconds[cut]
        if unit == "ns":  # A double cannot hold today's count of nanoseconds.
            whole = some // per_second
            np.add(whole, (some - whole * per_second) / per_second, out=out)
        else:
            np.divide(some, per_second, out=out)
        out[some == _NOT_A_TIME] = math.nan

    in_threads(convert, shares(len(ticks) or 1, _SHARE))
    return seconds


def column_names(table: Any) -> list[Any] | None:
    """The column names of a table, a record array or a dict; None for anything else."""
    if isinstance(table, Mapping):
        return list(table)
    if isinstance(table, np.ndarray):
        return list(table.dtype.names) if table.dtype.names else None
    for attribute in ("column_names", "columns"):
        if hasattr(type(table), attribute):  # pandas also offers its labels as attributes.
            return list(getattr(table, attribute))
    return None


def array(values: Any, argument: str) -> tuple[Floats, int | None]:
    """The values as floats of the same shape, and the first column that held timestamps."""
    if values.__class__ is not np.ndarray and _is_category(values):
        raise TypeError(
            f"{argument} must hold numbers, got categories: if they are amounts, convert them "
            "with .astype(float)"
        )
    raw = as_numpy(values, argument)
    kind = raw.dtype.kind
    time_column = 0 if kind == "M" else None
    listed = isinstance(values, list | tuple) and raw.ndim <= 2
    # From a list, numpy drops masks, and gives numbers the type of text or durations beside them.
    if kind in "fiub" and not (listed and values and isinstance(values[0], np.ma.MaskedArray)):
        floats = raw.astype(np.float64, copy=False)
    elif kind in "Mm" and not (listed and kind == "m"):
        floats = _seconds(raw)
    else:
        if listed:
            cells = list(chain.from_iterable(values) if raw.ndim == 2 else values)
        else:
            cells = raw.ravel().tolist()
        floats, first = _from_cells(cells, argument)
        floats = floats.reshape(raw.shape)
        if first is not None:
            time_column = first % raw.shape[1] if raw.ndim == 2 else 0
    if isinstance(values, np.ma.MaskedArray):
        floats = np.where(np.ma.getmaskarray(values), math.nan, floats)
    return floats, time_column


def _is_category(values: Any) -> bool:
    """A categorical column of pandas, or the dictionary of integers that it becomes in Arrow."""
    coded = getattr(values, "type", None)
    if hasattr(coded, "index_type"):
        return "int" in str(getattr(coded, "value_type", ""))
    return type(getattr(values, "dtype", None)).__name__ == "CategoricalDtype"


def _from_cells(cells: list[Any], argument: str) -> tuple[Floats, int | None]:
    """Python objects as floats, and the position of the first timestamp."""
    kinds = set(map(type, cells))
    if kinds <= {float, type(None)}:
        return np.array(cells, float), None
    if kinds == {datetime} and all(map(attrgetter("tzinfo"), cells)):
        return np.fromiter(map(datetime.timestamp, cells), float, len(cells)), 0
    dated = (i for i, cell in enumerate(cells) if is_timestamp(cell))
    may_be_dated = not kinds <= {float, int, Decimal, type(None)}
    return np.array([number(cell, argument) for cell in cells]), next(
        dated, None
    ) if may_be_dated else None


def as_numpy(values: Any, argument: str) -> np.ndarray[Any, Any]:
    if isinstance(values, Iterator):
        raise TypeError(
            f"{argument} must be a list or an array, got an iterator: wrap it in list()"
        )
    if isinstance(values, MappingView):
        values = list(values)  # type: ignore[call-overload]
    if hasattr(getattr(values, "type", None), "index_type"):  # Arrow would fill in the nulls.
        values = values.cast(values.type.value_type)
    dtype = getattr(values, "dtype", None)
    if getattr(dtype, "tz", None):  # pandas would hand over one object a row.
        return np.asarray(values, dtype=f"datetime64[{values.dtype.unit}]")
    try:
        return np.asarray(values)
    except ValueError:
        raise ValueError(f"the rows of {argument} must all have the same length") from None
