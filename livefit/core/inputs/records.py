"""Take a formula's columns, or columns that are given by name, out of a table or a record."""

import reprlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from livefit.core.inputs import formula as formulas
from livefit.core.inputs import values


class _FromData:
    def __repr__(self) -> str:
        return "<from the data>"


FROM_DATA: Any = _FromData()  # The default of y, since None is a missing reading.


def as_table(x: Any) -> Any:
    """A list of records as a dict of columns. Anything else stays as it is."""
    first = x[0] if isinstance(x, list | tuple) and x else None
    if not (isinstance(first, Mapping) or hasattr(first, "_fields")):
        return x
    records = [row._asdict() if hasattr(row, "_fields") else row for row in x]
    if any(not isinstance(row, Mapping) or row.keys() != records[0].keys() for row in records):
        raise ValueError("the rows of x must all have the same names")
    return {name: [row[name] for row in records] for name in records[0]}


def as_record(x: Any) -> Any:
    """A named tuple, or a row of a pandas table or a record array, as a dict."""
    if x.__class__ is dict:
        return x
    if isinstance(x, np.void):
        return {name: x[name] for name in x.dtype.names or ()}
    if hasattr(x, "_asdict"):
        return x._asdict()
    is_row = hasattr(x, "keys") and values.column_names(x) is None
    return dict(x) if is_row and all(isinstance(name, str) for name in x.keys()) else x  # noqa: SIM118


def column_of(data: Any, name: str, argument: str) -> Any:
    if data.__class__ is dict and name in data:
        return data[name]
    names = values.column_names(data)
    if names is None:
        raise TypeError(f"{argument} names the column {name!r}, so x must be a table or a record")
    if name not in names:
        raise ValueError(f"{argument} needs the column {name!r}, and x has {reprlib.repr(names)}")
    return data[name]


def chosen(data: Any, names: Sequence[str]) -> Any:
    """Just these columns, if it has them all. Otherwise it stays as it is."""
    present = values.column_names(data)
    has_more = present is not None and len(present) > len(names) and set(names) <= set(present)
    return {name: data[name] for name in names} if has_more else data


def picked(formula: str | None, data: Any, y: Any, weight: Any, at: Any) -> tuple[Any, ...]:
    """x, y, weight and at. With a formula, the last two may be the names of columns."""
    if formula is None:
        if y is FROM_DATA:
            raise TypeError('y is needed, unless there is a formula such as formula="y ~ x"')
        return data, y, weight, at
    if y is FROM_DATA:
        y = column_of(data, formulas.parse(formula).response.first.column, "the formula")
    if isinstance(weight, str):
        weight = column_of(data, weight, "weight")
    if isinstance(at, str):
        at = column_of(data, at, "at")
    return predictors(formula, data, y), y, weight, at


def predictors(formula: str, data: Any, like: Any) -> Any:
    """`y ~ 1` gets one that is zero, in the shape of `like`."""
    if not (names := formulas.predictors_of(formula)):
        return np.zeros(len(like)) if values.is_collection(like) else 0.0
    if data.__class__ is not dict and values.column_names(data) is None:
        return data
    return {name: column_of(data, name, "the formula") for name in names}
