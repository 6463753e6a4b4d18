"""From a source to columns of numbers, and from those to rows for a regression."""

import contextlib
import re
import time
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from livefit.core.inputs.keys import MAX_KEY_LENGTH, Keys
from livefit.core.inputs.rows import Labels, Rows
from livefit.core.layout import Floats, Ints
from livefit.files import cells, columns, dates
from livefit.files.columns import Column, Hints, Reading
from livefit.files.delimited import Delimited
from livefit.files.problems import ColumnError, FileError, LeftOut, quoted
from livefit.files.source import Source
from livefit.files.tables import Block, JsonLines, Parquet, Table, Workbook

_MOST_ROWS_IN_DOUBT = 3_000_000  # Twelve days at a few rows a second.
_OTHER_FORMATS = {
    b"\xd0\xcf\x11\xe0": "an old or encrypted Excel file: save it as xlsx or CSV",
    b"%PDF": "a PDF, not a table",
    b"\x89PNG": "a picture, not a table",
    b"LVFT": "a saved model, not a table",
    b"SQLite f": "a database: export a table as CSV",
}


def open_table(source: Source, names: Sequence[str], hints: Hints) -> Table:
    """`names` are the columns that will be asked for, which help to find the header."""
    parts = (part.strip() for name in names for part in name.split("+"))
    wanted = {cells.folded(part) for part in parts if not (part.isdecimal() and len(part) < 4)}
    for magic, what in _OTHER_FORMATS.items():
        if source.magic.startswith(magic):
            raise FileError(f"this is {what}")
    with _parsing():
        if source.magic.startswith(b"PAR1"):
            return Parquet(source.seekable())
        if source.magic.startswith(b"PK\x03\x04"):
            return Workbook(source.seekable(), wanted, hints.sheet)
    pieces = source.pieces(hints.encoding)
    head = next(pieces, b"")
    while (
        source.live
        and len(head) < 10_000
        and not re.search(rb"[\d{]", head)
        and (more := next(pieces, b""))
    ):
        head += more
    if re.search(rb'(?m)^[ \t\[]*\{\s*"', head[:10_000]):
        return JsonLines(head, pieces, names if source.live else ())
    return Delimited(source, head, pieces, wanted, hints.delimiter)


@contextlib.contextmanager
def _parsing() -> Iterator[None]:
    warnings.filterwarnings("ignore", module="openpyxl")  # It remarks on styles.
    try:
        yield
    except (pa.ArrowException, zipfile.BadZipFile, SyntaxError, KeyError, OSError) as error:
        raise FileError(f"the file is damaged, or is not xlsx or Parquet: {error}") from None


class Field:
    """One column, or a date and a time of day."""

    def __init__(self, table: Table, name: str, hints: Hints, live: bool) -> None:
        self.positions = columns.find(table, name)
        roles = ["date", "time"] if len(self.positions) == 2 else [""]
        self.parts = [
            Column(table, j, hints, live, role)
            for j, role in zip(self.positions, roles, strict=True)
        ]
        self.name = "+".join(part.name for part in self.parts)


class Numbers(NamedTuple):
    """A block, with each field as numbers. A row has NaN where it is `missing` or unreadable."""

    block: Block
    values: list[Floats]
    missing: list[Any]


def read_fields(
    table: Table, fields: list[Field], as_text: list[int], left_out: LeftOut, live: bool
) -> Iterator[Numbers]:
    """The columns `as_text` are in each block too. Blocks wait while a style is in doubt."""
    parts = [
        (j, part) for field in fields for j, part in zip(field.positions, field.parts, strict=True)
    ]
    plain: dict[int, str] = {}
    waiting: list[tuple[Block, dict[Column, Reading]]] = []
    doubt = ""
    with _parsing():
        for block in table.blocks(sorted({*as_text, *dict(parts)}), plain, left_out):
            readings = {part: part.take(block.columns[j], block.lines) for j, part in parts}
            waiting.append(
                (block._replace(columns={j: block.columns[j] for j in as_text}), readings)
            )
            plain.clear()
            plain.update(
                (j, p.styles[0])
                for j, p in parts
                if p.bare and len(p.styles) == 1 and j not in as_text
            )
            if doubt := next((part.doubt for _, part in parts if part.doubt), ""):
                if live or sum(len(b.lines) for b, _ in waiting) > _MOST_ROWS_IN_DOUBT:
                    break
                continue
            while waiting:
                yield _settled(fields, *waiting.pop(0))
    if doubt:
        raise FileError(doubt)


def _settled(fields: list[Field], block: Block, readings: dict[Column, Reading]) -> Numbers:
    values, missing = [], []
    for first, *rest in (field.parts for field in fields):
        if rest and (first.values(readings[first]) % dates.DAY > 0).any():
            raise FileError(f"{quoted(first.name)} must hold only dates, to be joined to a time")
        values.append(
            sum((part.values(readings[part]) for part in rest), first.values(readings[first]))
        )
        missing.append(np.logical_or.reduce([readings[part].missing for part in (first, *rest)]))
    return Numbers(block, values, missing)


def keys_of(column: Any, lines: Ints) -> tuple[Keys, Any]:
    """Each row's key, and whether it is blank."""
    text = pc.utf8_trim(columns.shown(column), cells.PADDING).dictionary_encode()
    names, codes = text.dictionary.to_pylist(), text.indices.to_numpy()
    for code, name in enumerate(names):
        if "\ufffd" in name or len(name) > MAX_KEY_LENGTH:
            fault = "is not in the encoding of the lines before: set --encoding"
            if "\ufffd" not in name:
                fault = f"has more than {MAX_KEY_LENGTH} characters"
            raise FileError(
                f"the key {quoted(name)} on line {lines[(codes == code).argmax()]} {fault}"
            )
    return Keys.of(names, codes), codes == (names.index("") if "" in names else -1)


class Choice(NamedTuple):
    """The columns to fit, each by name or by number."""

    x: Sequence[str] = ()
    y: str | None = None
    weight: str | None = None
    at: str | None = None
    by: str | None = None

    def names(self) -> list[str]:
        return [name for name in (*self.x, *self[1:]) if name]


class RowReader:
    """Batches of usable rows, with their line numbers. With no x, it is the time of arrival."""

    def __init__(
        self, source: Source, choice: Choice, hints: Hints, left_out: LeftOut, clocked: bool = False
    ):
        self._table = table = open_table(source, choice.names(), hints)
        self._live, self._left_out = source.live, left_out
        x, y = _completed(table, choice, clocked)
        self._x = [Field(table, name, hints, self._live) for name in x]
        self._others = {
            role: Field(table, name, hints, self._live)
            for role, name in (("y", y), ("weight", choice.weight), ("at", choice.at))
            if name
        }
        self._by = columns.find(table, choice.by)[:1] if choice.by else []
        if len({field.name for field in self._x}) < len(x):
            raise ColumnError("-x names a column twice")

    def __iter__(self) -> Iterator[tuple[Rows, Ints]]:
        fields, count = [*self._x, *self._others.values()], 0
        for block, values, missing in read_fields(
            self._table, fields, self._by, self._left_out, self._live
        ):
            lines, usable, keys = block.lines, np.ones(len(block.lines), bool), None
            for field, found, blank in zip(fields, values, missing, strict=True):
                if (absent := np.isnan(found) & usable).any():
                    what = "a date" if field.parts[0].is_date else "a number"
                    self._left_out.add(f"{field.name} is missing", lines[absent & blank])
                    self._left_out.add(f"{field.name} is not {what}", lines[absent & ~blank])
                    usable &= ~absent
                if field.parts[0].styles[:1] == dates.ORDERS[:1] and not field.parts[0].is_date:
                    _require_one_day(field, found, lines)
            for j in self._by:
                keys, blank = keys_of(block.columns[j], lines)
                self._left_out.add(
                    f"{columns.label(self._table, j)} is missing", lines[blank & usable]
                )
                usable &= ~blank
            if not usable.all():
                values, lines = [found[usable] for found in values], lines[usable]
                keys = keys and keys._replace(codes=keys.codes[usable])
            if len(lines):
                count += len(lines)
                yield self._rows(values, lines)._replace(keys=keys), lines
        if not count:
            bad = [
                f"{quoted(p.name)} holds {quoted(p.example)}"
                for f in fields
                for p in f.parts
                if p.example
            ]
            bad += self._left_out.counts
            raise FileError("no row has all its numbers" + "".join(f": {each}" for each in bad[:1]))

    def _rows(self, values: list[Floats], lines: Ints) -> Rows:
        x, other = (
            values[: len(self._x)],
            dict(zip(self._others, values[len(self._x) :], strict=True)),
        )
        weight = other.get("weight")
        if weight is not None and (weight < 0).any():
            raise FileError(f"the weight on line {lines[(weight < 0).argmax()]} is negative")
        clock = next((j for j, field in enumerate(self._x) if field.parts[0].is_date), None)
        labels = Labels(tuple(field.name for field in self._x), self._others["y"].name, clock)
        if not x:
            x, labels = (
                [np.full(len(lines), time.time())],
                labels._replace(x_names=("time",), time_column=0),
            )
        table = x[0][:, None] if len(x) == 1 else np.array(x).T
        return Rows(table, other["y"], weight, other.get("at"), labels)


def _completed(table: Table, choice: Choice, clocked: bool) -> tuple[Sequence[str], str]:
    """x and y, where the file leaves no choice of those that were not named."""
    taken = {j for name in choice.names() for j in columns.find(table, name)}
    x, y = choice.x, choice.y
    # A number is the one name that every column has, unless the header has numbers too.
    free = [
        table.names[j] if table.names.count(table.names[j]) == 1 and table.names[j] else str(j + 1)
        for j in columns.filled(table)
        if j not in taken
    ]
    if clocked and not x and (y or len(free) == 1):
        return (), y or free[0]
    if not (x and y):
        if len(free) != (not x) + (not y):
            needed = " and ".join(flag for flag, given in (("-x", x), ("-y", y)) if not given)
            raise ColumnError(f"choose columns with {needed}. {columns.listing(table)}")
        x, y = x or free[:1], y or free[-1]
    return x, y


def _require_one_day(field: Field, seconds: Floats, lines: Ints) -> None:
    seconds, lines = seconds[~np.isnan(seconds)], lines[~np.isnan(seconds)]
    steps = np.diff(seconds)
    if (wraps := steps * np.sign(np.median(steps) if steps[1:].size else 1) < -dates.DAY / 2).any():
        raise FileError(
            f"the time in {quoted(field.name)} passes midnight on line "
            f"{lines[wraps.argmax() + 1]}: join it to its date, as in Date+Time"
        )
