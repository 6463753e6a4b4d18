"""Read the columns that a user named as numbers, times, levels and keys."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc

from livefit.core.inputs.categories import Category
from livefit.core.inputs.keys import Keys
from livefit.core.numerics.arrays import Floats, Ints
from livefit.files import cells, clocks, columns, dates
from livefit.files.columns import Column, Reading
from livefit.files.formats import parsing
from livefit.files.hints import Hints
from livefit.files.levels import Kind, LevelColumn, encoded
from livefit.files.names import find, label
from livefit.files.problems import ColumnError, FileError, FlagError, LeftOut, quoted
from livefit.files.tables import Block, Marks, Table

_MOST_ROWS_IN_DOUBT = 3_000_000  # That is twelve days at a few rows a second.


class Field:
    """One variable: a column, or several that are joined into a time.

    A field `is_time` if it is the one that --time-format and --time-unit describe. It `is_axis`
    if it is a predictor or a row's time, which runs on where a time of day passes midnight.
    """

    def __init__(
        self,
        table: Table,
        name: str,
        hints: Hints,
        live: bool,
        is_time: bool,
        is_axis: bool,
        kind: Kind = "numbers",
    ) -> None:
        self.positions = find(table, name)
        self.name = "+".join(label(table, j) for j in self.positions)
        if not is_time:
            hints = hints._replace(time_format=None, time_unit=None)
        self._format = hints.time_format
        if self._format or len(self.positions) == 1:
            kinds = ["time" * is_time]
        elif len(self.positions) == 2:
            kinds = ["date", "clock"]
        else:
            raise ColumnError(
                f"say how {quoted(self.name)} makes a time, with a space between its columns, "
                "as in --time-format '%Y %m %d %H %M'"
            )
        names = [label(table, j) for j in self.positions] if kinds[1:] else [self.name]
        self.parts = [Column(table, n, hints, live, k) for n, k in zip(names, kinds, strict=True)]
        self._local_time = clocks.LocalTime(self.name, hints.timezone)
        period = dates.period_of(self._format) if self._format else clocks.DAY
        remedy = "join it to its date, as in Date+Time"
        may_wrap = is_axis and (period > clocks.DAY or not _has_dates(table))
        self._rollover = clocks.Rollover(self.name, period, is_axis, "" if may_wrap else remedy)
        self.has_local_times = False
        if self.positions[1:] and kind == "levels":
            raise ColumnError(f"{quoted(self.name)} joins columns, which only makes a time")
        is_told_time = self.positions[1:] or hints.time_format or hints.time_unit
        self.levels = LevelColumn(
            self.name, "numbers" if is_told_time and kind == "either" else kind, live
        )
        self.may_be_levels = kind == "either" and not is_told_time

    @property
    def expected(self) -> str:
        return "text" if self.levels.kind == "levels" else self.parts[0].expected

    @property
    def is_date(self) -> bool:
        return self.parts[0].is_date

    def take(self, block: Block) -> list[Reading]:
        own = [block.columns[j] for j in self.positions]
        if reading := self.levels.take(own[0], block.lines):
            return [reading]
        if self._format:
            text = [pc.utf8_trim(columns.shown(column), cells.PADDING) for column in own]
            own = [pc.binary_join_element_wise(*map(columns.with_nulls, text), " ")]
        return [part.take(c, block.lines) for part, c in zip(self.parts, own, strict=True)]

    def values(self, readings: list[Reading], lines: Ints, series: clocks.Series) -> Floats:
        """Return the block's numbers, now that no doubt is left of how they are written."""
        if readings[0].category:
            return readings[0].by_style[""]
        first, found = self.parts[0], self.parts[0].values(readings[0])
        if readings[1:]:
            if (found % clocks.DAY > 0).any():
                raise FileError(
                    f"{quoted(first.name)} must hold only dates, to be joined to a time"
                )
            found = found + self.parts[1].values(readings[1])
        if first.is_time_of_day:
            return self._rollover.unwrap(found, lines, series)
        local = readings[-1].local
        if not (first.is_date and np.any(local)):
            return found
        self.has_local_times = True
        if np.all(local):
            return self._local_time.to_utc(found, lines, series)
        converted = self._local_time.to_utc(np.where(local, found, np.nan), lines, series)
        return np.where(local, converted, found)


def _has_dates(table: Table) -> bool:
    first = table.sample[0] if table.sample else []
    return any(cells.is_date(cell) and not dates.is_time_of_day(cell) for cell in first)


def time_column(x: Sequence[str], at: str | None, hints: Hints) -> str | None:
    """Return the name of the column that --time-format and --time-unit describe."""
    joined = [name for name in x if "+" in name]
    candidates = [at] if at else joined or x
    if len(candidates) != 1:
        reason = "name the column of times with --at, which may be one of the predictors too"
        hints.refuse("time_format", "time_unit", reason=reason)
        return None
    return candidates[0]


class Numbers(NamedTuple):
    """A block with each field as numbers, which are NaN where a cell is missing or unreadable."""

    block: Block
    values: list[Floats]
    missing: list[Any]
    keys: Keys | None  # A row with a blank key has the name "".
    categories: list[Category | None]  # Of each field whose numbers are codes in this block.


def read_fields(
    table: Table,
    fields: list[Field],
    by: list[int],
    as_text: list[int],
    hints: Hints,
    left_out: LeftOut,
    live: bool = False,
) -> Iterator[Numbers]:
    """Read the fields, and the keys in the columns `by`. Each block keeps the columns `as_text`.

    Blocks are held back while a column's decimal mark or order of day and month is in doubt.
    """
    kept = {*as_text, *by}
    wanted = sorted(kept.union(*(field.positions for field in fields)))
    parts = [part for field in fields for part in field.parts]
    marks: Marks = {}
    waiting: list[tuple[Block, list[list[Reading]]]] = []
    numbering: dict[str, int] = {}
    doubt, checked = "", False
    with parsing():
        for block in table.blocks(wanted, marks, left_out):
            readings = [field.take(block) for field in fields]
            waiting.append((block._replace(columns={j: block.columns[j] for j in kept}), readings))
            marks.clear()
            marks.update(_bare_marks(fields, kept))
            if doubt := next((part.doubt for part in parts if part.doubt), ""):
                if live or sum(len(b.lines) for b, _ in waiting) > _MOST_ROWS_IN_DOUBT:
                    break
                continue
            while waiting:
                found = _settled(fields, by, numbering, *waiting.pop(0))
                if not checked and not np.isnan(found.values).any(axis=0).all():
                    _require_use(hints, fields)
                    checked = True
                yield found
    if doubt:
        raise FileError(doubt)


def _bare_marks(fields: list[Field], kept: set[int]) -> Marks:
    """Return the decimal mark of each column that is needed only as bare numbers."""
    marks = {f.positions[0]: f.parts[0].bare_mark for f in fields}
    as_text = kept.union(*(f.positions for f in fields if f.parts[1:] or not f.parts[0].bare_mark))
    return {j: mark for j, mark in marks.items() if j not in as_text}


def _settled(
    fields: list[Field],
    by: list[int],
    numbering: dict[str, int],
    block: Block,
    readings: list[list[Reading]],
) -> Numbers:
    keys, series = _keys([block.columns[j] for j in by], block.lines) if by else None, None
    if keys and any(field.is_date or field.parts[0].is_time_of_day for field in fields):
        numbers = [numbering.setdefault(name, len(numbering)) for name in keys.names]
        series = np.array(numbers, np.int32)[keys.codes]
    values = [f.values(own, block.lines, series) for f, own in zip(fields, readings, strict=True)]
    missing = [np.logical_or.reduce([reading.missing for reading in own]) for own in readings]
    return Numbers(block, values, missing, keys, [own[0].category for own in readings])


def _require_use(hints: Hints, fields: list[Field]) -> None:
    """Refuse the flags that had no effect on the first usable rows."""
    if not any(part.styles[:1] == (hints.date_order,) for f in fields for part in f.parts):
        hints.refuse("date_order", reason="none of the chosen columns has dates as text")
    if not any(part.styles[:1] == (hints.decimal,) for f in fields for part in f.parts):
        hints.refuse("decimal", reason="none of the chosen columns has numbers as text")
    if hints.timezone and not any(field.has_local_times for field in fields):
        raise FlagError(
            "--timezone cannot apply: none of the chosen columns has dates without a zone. "
            "If one should be read as dates, say how with --time-format"
        )


def _keys(parts: list[Any], lines: Ints) -> Keys:
    """Join each row's cells with "+". If any of them is blank, so is the key."""
    text = [pc.utf8_trim(columns.shown(part), cells.PADDING) for part in parts]
    if text[1:]:
        # Escaping keeps ("a+b", "c") apart from ("a", "b+c").
        text = [pc.replace_substring_regex(part, r"[+\\]", r"\\\0") for part in text]
        text = [pc.if_else(pc.equal(part, ""), None, part) for part in text]
        text = [pc.binary_join_element_wise(*text, "+").fill_null("")]
    return Keys.of(*encoded(text[0], lines, "key"))
