"""The shape that a table's rows share, by which they are told from the lines around them."""

import functools
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np
import pyarrow as pa

from livefit.files import numbers
from livefit.files.cells import folded, is_date, is_missing, is_value, trimmed, unit_of
from livefit.files.problems import LeftOut

Row = list[str]
NumberedRow = tuple[int, Row]

ABOVE, BELOW = "above the table", "below the table"
_LONGEST_FOOTER = 1000
_TOTAL = re.compile(r"(?i)((grand|sub)[ -]?)?totals?:?")
_SUMMARY = re.compile(
    r"(?i)(.* )?(sub-?)?totals?\b.*"
    r"|(all|sum|summe|gesamt|mean|average|avg|median|min|minimum|max|maximum|count|std?\.? ?dev)\W*"
)
_WORD = re.compile(r"^\D+$|^\W*[^\W\d]{2}")


def has_values(row: Row) -> bool:
    return any(is_value(cell) or unit_of(cell) for cell in row)


def count_values(row: Row) -> int:
    """Count up to two. A setting has one value, and a row that can be fitted has more."""
    return len(list(islice(filter(is_value, row), 2)))


def filled_length(row: Row) -> int:
    """Return the row's length without the empty cells at its end."""
    return next((j for j in range(len(row), 0, -1) if trimmed(row[j - 1])), 0)


def as_names(row: Row) -> list[str]:
    """Return the row in a form that compares equal when a header is repeated."""
    return [folded(trimmed(cell)) for cell in row[: filled_length(row)]]


def is_heading(row: Row, below: Row) -> bool:
    """Tell whether the row has a name of its own for each cell of the row below."""
    names = as_names(row)
    return len(set(names)) == len(names) == filled_length(below) > 1 and not has_values(row)


class Shape:
    """A table's width, and which of its columns hold numbers or dates."""

    def __init__(self, valued: list[Row]) -> None:
        later = valued[len(valued) // 2 :]  # Lines above the table can hold values too.
        cells_by_width: Counter[int] = Counter()
        for row in reversed(later):
            cells_by_width[len(row)] += count_values(row) or 1
        self.width = cells_by_width.most_common(1)[0][0]
        self.typical = [row for row in later if len(row) == self.width]
        self._valued = [row for row in valued if len(row) == self.width]
        columns = zip(*self.typical, strict=True)
        present = [[cell for cell in column if not is_missing(cell)] for column in columns]
        self.filled = [j for j, column in enumerate(present) if column]
        self.unitless = [j for j in self.filled if majority(map(is_value, present[j]))]
        others = set(self.filled) - set(self.unitless)
        self._with_units = {j for j in others if majority(map(unit_of, present[j]))}
        self.numeric = sorted({*self.unitless, *self._with_units})
        # A line that is not data shows it in the first column, where its label stands.
        self.first = self.filled[0]
        labels = present[self.first]
        numbered = (trimmed(label)[0].isdecimal() for label in labels)
        self.starts_with_value = self.first in self.numeric or all(numbered)
        self.starts_with_date = all(map(is_date, labels))

    def values_in(self, row: Row) -> Iterator[bool]:
        """Tell for each cell of a numeric column whether it is a value. Skip missing cells."""
        for j in self.numeric:
            if j < len(row) and not is_missing(cell := row[j]):
                yield is_value(cell) or (j in self._with_units and bool(unit_of(cell)))

    def is_like(self, row: Row) -> bool:
        """Tell whether the row has the table's width and is no note. It may have bad cells."""
        wide_enough = len(row) > self.numeric[-1] and filled_length(row) <= self.width
        return wide_enough and any(self.values_in(row)) and not self.is_note(row)

    def is_typical(self, row: Row) -> bool:
        return self.is_like(row) and all(self.values_in(row)) and not as_names(row[: self.first])

    def is_note(self, row: Row) -> bool:
        """Tell whether the row has a label in place of its first value, or text and no values."""
        label = self.label(row)
        if self.starts_with_value and not is_missing(label):
            if self.starts_with_date and label.isdecimal():
                return True
            if _WORD.search(label) and not is_value(label):
                return True
        if any(self.values_in(row)):
            return False
        return len(row) <= self.numeric[0] or any(True for _ in self.values_in(row))

    def summary_label(self, row: Row) -> str | None:
        """Return the word that marks the row as a total or a mean, or None if there is none."""
        label = next(filter(None, map(trimmed, row)), "")
        if _SUMMARY.fullmatch(label[:100]):
            return label
        return next(filter(_TOTAL.fullmatch, map(trimmed, row)), None)

    def label(self, row: Row) -> str:
        return trimmed(row[self.first]) if self.first < len(row) else ""

    def adds_up(self, row: Row) -> bool:
        """Tell whether one of the row's numbers reaches the sum of its column's first rows."""
        cells = pa.array([trimmed(row[j]) if j < len(row) else "" for j in self.unitless])
        return any((numbers.read(cells, mark) >= sums).any() for mark, sums in self._sums.items())

    @functools.cached_property
    def _sums(self) -> dict[str, np.ndarray]:
        """The least that a total of each numeric column can be, with each decimal mark."""
        rows = [row for row in self._valued if self.label(row) and self.is_typical(row)]
        cells = pa.array([trimmed(row[j]) for row in rows for j in self.unitless], pa.string())
        sums = {}
        for mark in numbers.MARKS if rows[2:] else ():
            table = numbers.read(cells, mark).reshape(len(rows), -1)
            summable = (table >= 0).all(axis=0) & ((table > 0).sum(axis=0) > 2)
            sums[mark] = np.where(summable, 0.99 * table.sum(axis=0), np.nan)
        return sums


def majority(tests: Iterable[object]) -> bool:
    passed = list(map(bool, tests))
    return 2 * sum(passed) > len(passed)


class Footer:
    """Takes totals, notes and any second table off the end of a table's rows.

    A row that looks like a footer is held until a row of data follows it, or the file ends.
    """

    def __init__(self, shape: Shape, header: Row, left_out: LeftOut, live: bool = False) -> None:
        self._shape, self._header = shape, as_names(header)
        self._left_out, self._live = left_out, live
        self._held: list[NumberedRow] = []
        self._labels_of_data: set[str] = set()  # A key such as "total" that many rows have.
        self.last_line = 0  # The line of the latest row of data.
        self._in_other_table = False

    @property
    def is_empty(self) -> bool:
        return not (self._held or self._in_other_table)

    def could_start_with(self, row: Row) -> bool:
        shape = self._shape
        if self._is_plainly_data(row):
            return False
        label = shape.summary_label(row)
        if label is not None:
            return label not in self._labels_of_data
        if shape.first and filled_length(row[: shape.first]):
            return True  # It has a label in a column that the table leaves empty.
        if shape.label(row) or "" in self._labels_of_data:
            return shape.is_note(row)
        if shape.is_note(row) or shape.adds_up(row):
            return True
        self._labels_of_data.add("")
        return False

    def removed_from(self, rows: Iterable[NumberedRow]) -> Iterator[NumberedRow]:
        """Pass on the table's rows. `rows` has no empty ones, and may come in several calls."""
        for line, row in rows:
            if self._in_other_table:
                self._left_out.add(BELOW, [line])
                self._in_other_table = as_names(row) != self._header
            elif self._live and not any(self._shape.values_in(row)):
                yield line, row  # It will be left out anyway, and its report should not wait.
            elif self.could_start_with(row):
                self._held.append((line, row))
                if len(self._held) > _LONGEST_FOOTER or self._repeats_a_label(row):
                    yield from self._release()
            elif self._held and self._opens_other_table(row):
                self._held.append((line, row))
                self.finish()
                self._in_other_table = True
            else:
                if self._held:
                    yield from self._release()
                self.last_line = line
                yield line, row

    def finish(self) -> None:
        self._left_out.add(BELOW, [line for line, _ in self._held])
        self._held = []

    def _is_plainly_data(self, row: Row) -> bool:
        """A quick test that settles most rows, since the full one would triple the reading time."""
        shape = self._shape
        if len(row) < shape.width or not row[shape.numeric[-1]][-1:].isdecimal():
            return False
        label = row[0].strip()
        if shape.first or not label or "total" in "".join(row).lower():
            return False
        if shape.starts_with_value:
            return label[0].isdecimal() and not (shape.starts_with_date and label.isdecimal())
        return not _SUMMARY.fullmatch(label[:100]) and row[shape.numeric[-1]][0].isdecimal()

    def _repeats_a_label(self, row: Row) -> bool:
        label = None if self._shape.starts_with_value else self._shape.summary_label(row)
        earlier = (self._shape.summary_label(other) for _, other in self._held[:-1])
        return label is not None and label in earlier

    def _opens_other_table(self, row: Row) -> bool:
        """Tell whether the held lines end with other names, set off by a blank line or a title."""
        if self._live or any(as_names(held) == self._header for _, held in self._held):
            return False
        line, last = self._held[-1]
        return line > self.last_line + 1 and is_heading(last, row)

    def _release(self) -> Iterator[NumberedRow]:
        held, self._held = self._held, []
        # Where files were joined, the lines before a repeated header are a preamble.
        header = max((line for line, row in held if as_names(row) == self._header), default=0)
        self._left_out.add(ABOVE, [line for line, _ in held if line < header])
        for line, row in held:
            if line < header:
                continue
            label = self._shape.summary_label(row)
            if label and self._shape.starts_with_value and self._shape.is_note(row):
                self._left_out.add("a subtotal", [line])
                continue
            if label or not self._shape.label(row):
                self._labels_of_data.add(label or "")
            yield line, row
