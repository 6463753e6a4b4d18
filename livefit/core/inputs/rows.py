"""A batch of observations, and the one validator that builds it for core, client and server."""

import math
import zlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from livefit.core.inputs import categories, records, values
from livefit.core.inputs.categories import Categories
from livefit.core.inputs.keys import Keys, Numbering, parse_keys
from livefit.core.numerics.arrays import Floats

_FLOAT, _SHORT_LIST = np.dtype(float), 100


class ColumnNames(tuple[str, ...]):
    """Names from a table or a record. They must match, even for a lone predictor."""


class Labels(NamedTuple):
    """What the data says about itself."""

    x_names: tuple[str, ...] | None = None
    y_name: str | None = None
    time_column: int | None = None  # The predictor that holds timestamps.
    categories: Categories | None = None  # None if all are numbers.
    integer_keys: bool | None = None  # A fleet's keys came as integers.

    def reordered(self, order: list[int] | None) -> Labels:
        names, _, time_column, known, _ = self
        if not order or not names:
            return self
        return self._replace(
            x_names=tuple(names[j] for j in order),
            time_column=None if time_column is None else order.index(time_column),
            categories=known and tuple(known[j] for j in order),
        )

    def filled_from(self, other: Labels) -> Labels:
        fields: Any = (b if a is None else a for a, b in zip(self, other, strict=True))
        return Labels(*fields)


UNLABELLED = Labels()


class Rows(NamedTuple):
    x: Floats  # (n, p); the others are (n,).
    y: Floats
    weight: Floats | None = None
    at: Floats | None = None
    labels: Labels = UNLABELLED
    keys: Keys | None = None  # In a fleet.
    received: float = 0.0  # The clock when they came. 0 if `max_lead` is not to be checked.
    stamped: bool = False  # Their times only say when they came.

    def cut(self, start: int, stop: int) -> Rows:
        return self.take(slice(start, stop))

    def take(self, chosen: Any) -> Rows:
        x, y, weight, at, labels, keys, received, stamped = self
        weight, at = (None if column is None else column[chosen] for column in (weight, at))
        keys = None if keys is None else keys._replace(codes=keys.codes[chosen])
        return Rows(x[chosen], y[chosen], weight, at, labels, keys, received, stamped)

    def with_keys(self, keys: Keys) -> Rows:
        labels = self.labels._replace(integer_keys=True) if keys.are_integers else self.labels
        return self._replace(keys=keys, labels=labels)

    def under(self, key: str) -> Rows:
        return self._replace(keys=Keys.of([key], np.zeros(len(self.y), np.int32)))


def parse_rows(
    x: Any, y: Any, weight: Any = None, at: Any = None, formula: str | None = None
) -> Rows:
    if formula or y is records.FROM_DATA:
        x, y, weight, at = records.picked(formula, records.as_table(x), y, weight, at)
    if rows := _plain_rows(x, y, weight, at):
        return rows
    require_same_index(x=x, y=y, weight=weight, at=at)
    table, labels = parse_table(x, bool(formula))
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


def _plain_rows(x: Any, y: Any, weight: Any, at: Any) -> Rows | None:
    """The commonest batches, over which the general path would take longer than learning does."""
    if weight is not None or (xs := _plain(x)) is None or (ys := _plain(y)) is None:
        return None
    if len(xs) != len(ys) or not (
        at is None or ((at := _plain(at)) is not None and len(at) == len(ys))
    ):
        return None
    return Rows(xs[:, None], ys, None, at)


def _plain(column: Any) -> Floats | None:
    if column.__class__ is not list:
        return column if _is_ready(column) else None
    if len(column) > _SHORT_LIST:
        return None
    for value in column:
        if value.__class__ is not float and (value.__class__ is not int or abs(value) > 2**63):
            return None
    return np.array(column, float)


def parse_keyed_rows(
    keys: Any, x: Any, y: Any, weight: Any, at: Any, formula: str | None, *quicker: Numbering
) -> Rows:
    if formula and isinstance(keys, str):
        keys = records.column_of(x := records.as_table(x), keys, "keys")
    require_same_index(keys=keys, x=x, y=y, weight=weight, at=at)
    rows = parse_rows(x, y, weight, at, formula)
    return rows.with_keys(parse_keys(keys, len(rows.y), *quicker))


def parse_one_row(x: Any, y: Any, weight: Any, formula: str | None) -> Rows:
    x, y, weight, _ = records.picked(
        formula, records.as_record(x) if formula else x, y, weight, None
    )
    point, labels = parse_point(x, bool(formula))
    return parse_rows([point], [values.number(y, "y")], weight)._replace(labels=labels)


def require_same_index(**columns: Any) -> None:
    """pandas pairs rows by index, and we by position. They must come to the same."""
    first, index = "", None
    for second, given in columns.items():
        for column in given.values() if isinstance(given, dict) else (given,):
            if not hasattr(column, "iloc"):
                continue
            if index is None or len(index) != len(column.index) or index.equals(column.index):
                first, index = second, column.index
                continue
            which = f"the columns of {first}" if first == second else f"{first} and {second}"
            raise ValueError(
                f"{which} have different pandas indexes: align them, or pass .to_numpy() to pair "
                "their rows by position"
            )


def parse_table(x: Any, with_booleans: bool = False) -> tuple[Floats, Labels]:
    """Many rows of predictors, as (n, p). Booleans are 0 and 1, unless they are to be levels."""
    if _is_ready(x):
        return x[:, None], UNLABELLED
    if (names := values.column_names(x := records.as_table(x))) is not None:
        if not names or len(set(names)) < len(names):
            raise ValueError("x must have at least one column, and no two of the same name")
        return _of_columns([x[name] for name in names], _names(names, ColumnNames), with_booleans)
    _require_collection(x, "x")
    if _are_rows_with_text(x):
        return _of_columns(list(zip(*x, strict=True)), None, with_booleans)
    name = _names([getattr(x, "name", None)])
    if coded := categories.parse_column(x, with_booleans):
        return coded[0][:, None], Labels(name, categories=coded[1:])
    table, time_column = values.array(x, "x")
    if table.ndim == 1:
        return table[:, None], Labels(name, None, time_column)
    if table.ndim != 2:
        raise ValueError(f"x must have the shape (n,) or (n, p), got {table.shape}")
    return table, Labels(None, None, time_column)


def _are_rows_with_text(x: Any) -> bool:
    first = x[0] if isinstance(x, list | tuple | np.ndarray) and len(x) else None
    if not isinstance(first, list | tuple | np.ndarray) or not values.is_collection(first):
        return False
    has_text = any(isinstance(cell, str) for cell in first)
    return has_text and all(values.is_collection(row) and len(row) == len(first) for row in x)


def _of_columns(
    given: list[Any], names: tuple[str, ...] | None, with_booleans: bool
) -> tuple[Floats, Labels]:
    columns, found, time_column = [], [], None
    for j, each in enumerate(given):
        coded = categories.parse_column(each, with_booleans)
        column, time = (coded[0], None) if coded else values.array(each, "x")
        columns.append(column)
        found.append(coded and coded[1])
        time_column = j if time_column is None and time is not None else time_column
    if any(column.ndim != 1 or len(column) != len(columns[0]) for column in columns):
        raise ValueError("the columns of x must all be sequences of the same length")
    table = columns[0][:, None] if len(columns) == 1 else np.array(columns).T
    return table, Labels(names, None, time_column, tuple(found) if any(found) else None)


def _is_ready(column: Any) -> bool:
    return column.__class__ is np.ndarray and column.ndim == 1 and column.dtype == _FLOAT


def parse_point(x: Any, with_booleans: bool = False) -> tuple[list[float], Labels]:
    """One row of predictors: a value, p values, a dict or a row of a pandas table."""
    names = None
    if not values.is_collection(x):
        cells = [x]
    elif isinstance(x, np.void):
        names = _names(list(x.dtype.names or ()), ColumnNames)
        cells = [x[name] for name in x.dtype.names or ()]
    elif isinstance(x, Mapping):
        names, cells = _names(list(x), ColumnNames), list(x.values())
    elif isinstance(x, set | frozenset) or values.column_names(x) is not None:
        raise TypeError(f"x must be one row of values, got a {type(x).__name__}")
    else:
        names = _names(list(x.keys() if hasattr(x, "keys") else getattr(x, "_fields", ())))
        cells = list(x)
    point, found, time_column = [], [], None
    for j, cell in enumerate(cells):
        is_level = isinstance(cell, str) or (with_booleans and isinstance(cell, bool | np.bool_))
        level = categories.level_of(cell) if is_level else ""
        point.append(0.0 if level else math.nan if is_level else values.number(cell, "x"))
        found.append(categories.Category((level,)) if level else None)
        if time_column is None and not is_level and values.is_timestamp(cell):
            time_column = j
    if names or time_column is not None or any(found):
        return point, Labels(names, None, time_column, tuple(found) if any(found) else None)
    return point, UNLABELLED


def parse_column(column: Any, argument: str, n: int, may_be_scalar: bool = True) -> Floats:
    if _is_ready(column) and len(column) == n:
        return np.asarray(column)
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
        first = "y" if argument == "given" else "x"
        raise ValueError(
            f"{first} and {argument} must have the same length, got {n} and {len(floats)}"
        )
    return floats


def parse_weights(weight: Any, n: int) -> Floats:
    """Those of observations yet to come, for which 0 makes no sense."""
    weights = parse_column(weight, "weight", n)
    if not (weights > 0).all():
        raise ValueError("weight must be positive")
    return weights


def check_weight(weight: float) -> float:
    if weight < 0:
        raise ValueError(f"weight must not be negative, got {weight:g}")
    return weight


def _require_collection(column: Any, argument: str) -> None:
    if not values.is_collection(column):
        values.number(column, argument)  # Text is the better complaint.
        raise TypeError(f"{argument} must be a sequence, got one value: use add() for one point")


def _names(names: list[Any], kind: type[tuple[str, ...]] = tuple) -> tuple[str, ...] | None:
    """None for no names, and for the 0, 1, ... that pandas gives in their place."""
    if names == list(range(len(names))) or not all(
        isinstance(n, str | int) and n != "" for n in names
    ):
        return None
    return kind(map(str, names))


def fingerprint(rows: Rows, before: int = 0) -> int:
    """A checksum of these rows after those that had the one `before`, however they were cut."""
    columns = [column for column in rows[:4] if column is not None]
    if rows.keys:
        columns.append(_checksums(rows.keys.names)[rows.keys.codes])
    table = np.ascontiguousarray(np.column_stack(columns), "<f8")
    for j, category in enumerate(rows.labels.categories or ()):
        if category:
            table[:, j] = categories.recoded(table[:, j], _checksums(category.levels))
    table[np.isnan(table)] = np.nan  # It has many forms.
    return zlib.crc32(table.data, before) if table.size else before


def _checksums(names: Sequence[str]) -> Floats:
    return np.array([zlib.crc32(name.encode()) for name in names], float)
