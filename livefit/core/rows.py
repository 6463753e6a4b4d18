"""A batch of observations, and the one validator that builds it for core, client and server."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from livefit.core import values
from livefit.core.layout import Floats


class Labels(NamedTuple):
    """What the data says about itself."""

    x_names: tuple[str, ...] | None = None
    y_name: str | None = None
    time_column: int | None = None  # The predictor that holds timestamps.


UNLABELLED = Labels()


class Rows(NamedTuple):
    x: Floats  # (n, p); the others are (n,).
    y: Floats
    weight: Floats | None = None
    at: Floats | None = None
    labels: Labels = UNLABELLED

    def cut(self, start: int, stop: int) -> "Rows":
        x, y, weight, at, labels = self
        return Rows(
            x[start:stop],
            y[start:stop],
            None if weight is None else weight[start:stop],
            None if at is None else at[start:stop],
            labels,
        )


def parse_rows(x: Any, y: Any, weight: Any = None, at: Any = None) -> Rows:
    table, labels = parse_table(x)
    n = len(table)
    y_values = parse_column(y, "y", n, may_be_scalar=False)
    weights = None if weight is None else parse_column(weight, "weight", n)
    if weights is not None and n:
        check_weight(np.fmin.reduce(weights))
    times = None if at is None else parse_column(at, "at", n)
    y_names = _names(values.column_names(y) or [getattr(y, "name", None)])
    if y_names:
        labels = labels._replace(y_name=y_names[0])
    return Rows(table, y_values, weights, times, labels)


def parse_table(x: Any) -> tuple[Floats, Labels]:
    """Many rows of predictors, as (n, p)."""
    names = values.column_names(x)
    if names is None:
        _require_collection(x, "x")
        table, time_column = values.array(x, "x")
        if table.ndim == 1:
            return table[:, None], Labels(_names([getattr(x, "name", None)]), None, time_column)
        if table.ndim != 2:
            raise ValueError(f"x must have the shape (n,) or (n, p), got {table.shape}")
        return table, Labels(None, None, time_column)
    if not names or len(set(names)) < len(names):
        raise ValueError("x must have at least one column, and no two of the same name")
    columns, times = zip(*(values.array(x[name], "x") for name in names), strict=True)
    if any(column.ndim != 1 or len(column) != len(columns[0]) for column in columns):
        raise ValueError("the columns of x must all be sequences of the same length")
    time_column = next((j for j, time in enumerate(times) if time is not None), None)
    table = columns[0][:, None] if len(columns) == 1 else np.array(columns).T
    return table, Labels(_names(names), None, time_column)


def parse_point(x: Any) -> tuple[list[float], Labels]:
    """One row of predictors: a value, p values, a dict or a row of a pandas table."""
    names = None
    if not values.is_collection(x):
        cells = [x]
    elif isinstance(x, Mapping):
        names, cells = _names(list(x)), list(x.values())
    elif isinstance(x, set | frozenset) or values.column_names(x) is not None:
        raise TypeError(f"x must be one row of values, got a {type(x).__name__}")
    else:
        names, cells = _names(list(x.keys())) if hasattr(x, "keys") else None, list(x)
    point = [values.number(cell, "x") for cell in cells]
    for j, cell in enumerate(cells):
        if values.is_timestamp(cell):
            return point, Labels(names, None, j)
    return point, Labels(names) if names else UNLABELLED


def parse_column(column: Any, argument: str, n: int, may_be_scalar: bool = True) -> Floats:
    if may_be_scalar and not values.is_collection(column):
        return np.broadcast_to(values.number(column, argument), n)
    if values.column_names(column) is None:
        _require_collection(column, argument)
    floats = values.array(column, argument)[0]
    if floats.ndim == 2 and floats.shape[1] == 1:
        floats = floats[:, 0]
    if floats.ndim != 1:
        raise ValueError(f"{argument} must be one column, got the shape {floats.shape}")
    if len(floats) != n:
        raise ValueError(f"x and {argument} must have the same length, got {n} and {len(floats)}")
    return floats


def check_weight(weight: float) -> float:
    if weight < 0:
        raise ValueError(f"weight must not be negative, got {weight:g}")
    return weight


def _require_collection(column: Any, argument: str) -> None:
    if not values.is_collection(column):
        values.number(column, argument)  # Text is the better complaint.
        raise TypeError(f"{argument} must be a sequence, got one value: use add() for one point")


def _names(names: list[Any]) -> tuple[str, ...] | None:
    return tuple(names) if all(isinstance(name, str) and name for name in names) else None
