"""What every format is read as: a table of named columns, which comes in blocks of rows."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from datetime import date, time, timedelta
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from livefit.core.numerics.arrays import Ints
from livefit.files.problems import LeftOut
from livefit.files.shape import NumberedRow, Row

Marks = dict[int, str]  # The decimal mark of each column that has held only bare numbers so far.

BLOCK_BYTES = 2**24
_BYTES_A_CELL = 64  # What Python spends on a string, beyond its text.


class Block(NamedTuple):
    lines: Ints  # The line number of each row, counted from 1.
    columns: dict[int, Any]  # Arrow arrays, by their position in the table.


class Table(ABC):
    names: list[str]
    sample: list[Row]  # The first rows, as text.
    delimiter = ","

    @abstractmethod
    def blocks(self, wanted: list[int], marks: Marks, left_out: LeftOut) -> Iterator[Block]:
        """Read the columns at the `wanted` positions.

        A column in `marks` may be returned as numbers, which saves a step. `marks` may change
        between blocks.
        """


class StoredNumber(str):
    """The text of a number that was stored as one. It reads the same with either decimal mark."""

    shown: str

    @classmethod
    def of(cls, value: float | Decimal) -> StoredNumber:
        sign, digits, exponent = Decimal(str(value)).as_tuple()
        whole = isinstance(exponent, str) or not exponent
        typed = cls(value if whole else f"{'-' * sign}{''.join(map(str, digits))}e{exponent}")
        typed.shown = str(value)
        return typed


class StoredBoolean(str):
    """The 0 or 1 of a stored boolean, which as a predictor is a level."""


def as_text(value: Any) -> str:
    if isinstance(value, str | None):
        return value or ""
    if isinstance(value, bool):
        return StoredBoolean(int(value))
    if isinstance(value, timedelta):
        value = value.total_seconds()
    if isinstance(value, float | Decimal):
        return StoredNumber.of(value)
    if isinstance(value, date | time):
        return value.isoformat()
    return str(value) if isinstance(value, int) else json.dumps(value, default=str)


class Cells(NamedTuple):
    """A column that mixes stored values and text, in a form for each use."""

    text: Any
    shown: Any
    as_levels: Any


def blocks_of(rows: Iterable[NumberedRow], wanted: list[int]) -> Iterator[Block]:
    """Gather rows that hold only the wanted cells into blocks of a bounded size."""
    gathered, size = [], 0
    for line, row in rows:
        gathered.append((line, row))
        size += sum(map(len, row)) + _BYTES_A_CELL * len(row)
        if size > BLOCK_BYTES:
            yield _block(gathered, wanted)
            gathered, size = [], 0
    if gathered:
        yield _block(gathered, wanted)


def picked(rows: Iterable[NumberedRow], wanted: list[int]) -> Iterator[NumberedRow]:
    """Keep only the wanted cells of each row. Those beyond a short row's end are empty."""
    return ((line, [row[j] if j < len(row) else "" for j in wanted]) for line, row in rows)


def _block(rows: list[NumberedRow], wanted: list[int]) -> Block:
    columns = {}
    for place, j in enumerate(wanted):
        cells = [row[place] for _, row in rows]
        text = pa.array(cells, pa.string())
        if {StoredNumber, StoredBoolean} & (kinds := set(map(type, cells))):
            shown = as_levels = pa.array([getattr(cell, "shown", cell) for cell in cells])
            if StoredBoolean in kinds:
                are_booleans = pa.array([isinstance(cell, StoredBoolean) for cell in cells])
                words = pc.if_else(pc.equal(text, "1"), "TRUE", "FALSE")
                as_levels = pc.if_else(are_booleans, words, shown)
            text = Cells(text, shown, as_levels)
        columns[j] = text
    return Block(np.array([line for line, _ in rows], np.int64), columns)
