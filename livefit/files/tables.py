"""Each format as named columns, read in blocks of cells."""

import io
import json
import re
import zipfile
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from datetime import date, time, timedelta
from decimal import Decimal
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from livefit.core.layout import Ints
from livefit.files import layout
from livefit.files.cells import folded
from livefit.files.problems import FileError, LeftOut

_BLOCK_ROWS = 2**16
_LARGEST_WORKBOOK = 2**30


class Block(NamedTuple):
    lines: Ints  # Of each row, from 1.
    columns: dict[int, Any]  # Arrow arrays, by position.


class Table(ABC):
    names: list[str]
    sample: list[list[str]]  # Some first rows as text.
    delimiter = ","

    @abstractmethod
    def blocks(
        self, wanted: list[int], plain: dict[int, str], left_out: LeftOut
    ) -> Iterator[Block]:
        """`plain` has the decimal mark of the columns that are known to hold bare numbers.

        It may change between blocks. Those columns may come as numbers, and save a step.
        """


class Typed(str):
    """The text of a number that was stored as one. It reads the same with either decimal mark."""

    shown: str

    @classmethod
    def of(cls, value: float | Decimal) -> "Typed":
        sign, digits, exponent = Decimal(str(value)).as_tuple()
        whole = isinstance(exponent, str) or not exponent
        typed = cls(value if whole else f"{'-' * sign}{''.join(map(str, digits))}e{exponent}")
        typed.shown = str(value)
        return typed


def as_text(value: Any) -> str:
    if isinstance(value, str | None):
        return value or ""
    if isinstance(value, timedelta):
        value = value.total_seconds()
    if isinstance(value, float | Decimal):
        return Typed.of(value)
    if isinstance(value, date | time):
        return value.isoformat()
    return str(int(value)) if isinstance(value, int) else json.dumps(value, default=str)


class Cells(NamedTuple):
    """A column that mixes stored numbers and text: to read from, and to show."""

    text: Any
    shown: Any


def block_of(rows: list[tuple[int, list[str]]], wanted: list[int]) -> Block:
    """From rows of text with their line numbers."""
    columns = {}
    for j in wanted:
        cells = [row[j] if j < len(row) else "" for _, row in rows]
        text = pa.array(cells, pa.string())
        if Typed in set(map(type, cells)):
            text = Cells(text, pa.array([getattr(cell, "shown", cell) for cell in cells]))
        columns[j] = text
    return Block(np.array([line for line, _ in rows], np.int64), columns)


def _in_blocks(rows: Iterator[tuple[int, list[str]]], wanted: list[int]) -> Iterator[Block]:
    while some := list(islice(rows, _BLOCK_ROWS)):
        yield block_of(some, wanted)


class JsonLines(Table):
    """An object a line. Nested names are joined with dots."""

    def __init__(self, head: bytes, pieces: Iterator[bytes], expected: Sequence[str]) -> None:
        self._pieces = chain([head], pieces)
        first = list(filter(None, map(_record, head.splitlines()[: 10 * layout.HEAD_ROWS])))
        if not first:
            raise FileError("JSON must hold one whole object on each line, as in JSON Lines")
        self.names = list(dict.fromkeys(chain(*first)))
        known = set(map(folded, self.names))  # On a pipe, a name may come with a later line.
        self.names += [n for n in expected if not (folded(n) in known or n.isdecimal() or "+" in n)]
        self.sample = [self._row(record) for record in first[: layout.HEAD_ROWS]]

    def blocks(
        self, wanted: list[int], plain: dict[int, str], left_out: LeftOut
    ) -> Iterator[Block]:
        number, chosen = 0, set(wanted)
        for piece in self._pieces:
            rows = []
            for line in piece.splitlines():
                number += 1
                if (record := _record(line)) is not None:
                    rows.append((number, self._row(record, chosen)))
                elif line.strip(b"[], \t"):
                    left_out.add("not a JSON object", [number])
            yield block_of(rows, wanted)

    def _row(self, record: dict[str, Any], chosen: set[int] | None = None) -> list[str]:
        names = enumerate(self.names)
        return [as_text(record.get(n)) if chosen is None or j in chosen else "" for j, n in names]


def _record(line: bytes) -> dict[str, Any] | None:
    try:
        text = line.decode(errors="replace").strip("\ufeff\x1e, \t")
        record = json.loads(_LONE_SURROGATE.sub("\ufffd", text) if "\\u" in text else text)
        return dict(_flat(record, "")) if isinstance(record, dict) else None
    except (ValueError, RecursionError):
        return None


_LONE_SURROGATE = re.compile(r"(?i)\\ud[89ab]\w\w(?!\\ud[c-f])|(?<!\\ud[89ab]\w\w)\\ud[c-f]\w\w")


def _flat(record: dict[str, Any], prefix: str) -> Iterable[tuple[str, Any]]:
    for name, value in record.items():
        if isinstance(value, dict):
            yield from _flat(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value


class Workbook(Table):
    """The one sheet that is asked for, or that has the columns."""

    def __init__(self, file: io.BufferedIOBase, wanted: set[str], sheet: str | None) -> None:
        import openpyxl

        if sum(part.file_size for part in zipfile.ZipFile(file).infolist()) > _LARGEST_WORKBOOK:
            raise FileError("the workbook unpacks to more than 1 GiB: save it as CSV")
        sheets = openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets
        found = {}
        for each in sheets:
            named = folded(each.title) == folded(sheet) if sheet else each.sheet_state == "visible"
            head = list(islice(_rows_of(each), layout.HEAD_ROWS)) if named else []
            if shape := layout.of_rows(head, wanted):
                found[each.title] = each, shape
        fitting = {k: v for k, v in found.items() if wanted <= set(map(folded, v[1].names))}
        if len(fitting or found) != 1 and (fitting or not found):
            listed = ", ".join(map(repr, fitting or [each.title for each in sheets]))
            trouble = "several sheets hold such a table" if fitting else "found no table of numbers"
            raise FileError(f"{trouble}: choose one of {listed} with --sheet")
        self._sheet, shape = next(iter((fitting or found).values()))
        self.names = [getattr(name, "shown", name) for name in shape.names]
        self.sample, self._start = shape.sample, shape.start

    def blocks(
        self, wanted: list[int], plain: dict[int, str], left_out: LeftOut
    ) -> Iterator[Block]:
        rows = islice(enumerate(_rows_of(self._sheet), 1), self._start, None)
        return _in_blocks((row for row in rows if any(map(str.strip, row[1]))), wanted)


def _rows_of(sheet: Any) -> Iterator[list[str]]:
    width = min(sheet.max_column or 0, 256)
    sheet.reset_dimensions()  # Some programs write wrong ones.
    for row in sheet.iter_rows(values_only=True):
        yield [*map(as_text, row), *[""] * (width - len(row))]


class Parquet(Table):
    """Rows are numbered from 1, as if they were lines."""

    def __init__(self, file: io.BufferedIOBase) -> None:
        from pyarrow import parquet

        self._file = parquet.ParquetFile(file, pre_buffer=False)
        self.names, self.sample = self._file.schema_arrow.names, []

    def blocks(
        self, wanted: list[int], plain: dict[int, str], left_out: LeftOut
    ) -> Iterator[Block]:
        start, names = 1, [self.names[j] for j in wanted]
        for batch in self._file.iter_batches(4 * _BLOCK_ROWS, columns=names):
            columns = {j: batch.column(self.names[j]) for j in wanted}
            yield Block(np.arange(start, start + len(batch)), columns)
            start += len(batch)
