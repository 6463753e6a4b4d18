"""Read a column's cells as numbers or dates, learning from them how they are written."""

import re
from collections import Counter
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from livefit.core.inputs.categories import Category
from livefit.core.inputs.missing import MISSING
from livefit.core.numerics.arrays import Floats, Ints
from livefit.files import cells, dates, numbers
from livefit.files.hints import Hints
from livefit.files.problems import FileError, quoted
from livefit.files.shape import majority
from livefit.files.signs import Signs
from livefit.files.tables import Cells, Table, as_text

_LOOKED_AT = 200
_DATE_NAME = re.compile(r"(?i)date|datum|day|ymd")
_DIGITS_OF_A_DATE = re.compile(r"\d{6}|\d{8}|\d{14}")
_DOTTED_THOUSANDS = r"^[-+]?[1-9]\d{0,2}\.\d{3}$"
_ORDERS = [(order,) for order in dates.ORDERS]
_COMPACT_DATE = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])")


def shown(column: Any) -> Any:
    """Return any column as the text that a person would see."""
    if isinstance(column, Cells):
        return column.shown
    try:
        return column.cast(pa.string()).fill_null("")
    except pa.ArrowException:
        return pa.array([as_text(value) for value in column.to_pylist()], pa.string())


def with_nulls(text: Any) -> Any:
    """Replace each spelling of a missing value with null."""
    return pc.if_else(pc.is_in(pc.ascii_lower(text), pa.array(MISSING)), None, text)


class Reading(NamedTuple):
    """A block of one column, read in each style that the column may be written in."""

    by_style: dict[str, Floats]
    missing: Any
    local: Any = False  # Whether a date has no zone: one bool for all, or an array.
    category: Category | None = None  # With one, the numbers are the codes of its levels.


class Column:
    """Reads one column, block by block, and learns from its cells how they are written.

    A style is a decimal mark, or an order of day, month and year. `styles` has those that the
    cells have not ruled out, and `doubt` is set while they would give a cell different values.

    `kind` is "date" or "clock" for the halves of "Date+Time", "time" for another column that the
    time flags describe, and otherwise "". If `forgiving`, a cell in another style or unit is
    unreadable instead of an error.
    """

    def __init__(self, table: Table, name: str, hints: Hints, forgiving: bool, kind: str) -> None:
        self.name, self._table, self._hints = name, table, hints
        self._forgiving, self._kind = forgiving, kind
        self._time_unit = None if kind == "clock" else hints.time_unit
        self.is_date, self.is_time_of_day = bool(self._time_unit), False
        self.styles: tuple[str, ...] = ()  # It is empty until a cell shows what the column holds.
        self._unit = ""  # What follows each number, such as "°C".
        self._signs = Signs()
        self._bare = False  # Whether the latest cells were all numbers with no unit or grouping.
        self.doubt = ""
        self.example = ""  # The first unreadable cell.

    @property
    def bare_mark(self) -> str:
        """The decimal mark if it is settled and the cells are bare numbers, and otherwise ""."""
        return self.styles[0] if self._bare and len(self.styles) == 1 else ""

    @property
    def expected(self) -> str:
        if self.is_date or self.is_time_of_day:
            return "a date" if self.is_date else "a time"
        if self._signs.are_mixed:
            return f"a number in {self._signs.sign}" if self._signs.sign else "a plain number"
        return f"a number in {self._unit}" if self._unit else "a number"

    @property
    def advice(self) -> str:
        """What to add to a message about the unreadable `example`."""
        if self._hints.time_format or self._time_unit:
            return f", which does not fit --time-{'unit' if self._time_unit else 'format'}"
        return ". If that is a time, give its --time-format or --time-unit" * bool(self._kind)

    def take(self, column: Any, lines: Ints) -> Reading:
        column = column.text if isinstance(column, Cells) else column
        if pa.types.is_dictionary(column.type):
            column = column.dictionary_decode()
        compact = self._kind in ("time", "date") and self._hints.date_order and not self.styles
        if pa.types.is_temporal(column.type):
            return self._take_times(column)
        if _is_number(column.type) and not (compact or self.styles[:1] in _ORDERS):
            found = numbers.as_floats(column)
            by_style = self._in_one_sign({"": found}, None, lines)
            reading = Reading(by_style, np.isnan(found), self._time_unit == "excel")
        else:
            column = pc.utf8_rtrim(pc.utf8_ltrim(shown(column), cells.PADDING), cells.TRAILING)
            column = with_nulls(column)
            reading = self._take_text(column, lines)
        if not self.example and (unread := np.isnan(self.values(reading)) & ~reading.missing).any():
            self.example = str(column[int(unread.argmax())].as_py())
        return reading

    def values(self, reading: Reading) -> Floats:
        by_style = reading.by_style
        found = by_style[self.styles[0] if len(by_style) > 1 else next(iter(by_style))]
        return dates.from_unit(found, self._time_unit) if self._time_unit else found

    def _take_times(self, column: Any) -> Reading:
        if self._time_unit:
            self._hints.refuse("time_unit", reason=f"{quoted(self.name)} holds times already")
        self.is_date = pa.types.is_timestamp(column.type) or pa.types.is_date(column.type)
        self.is_time_of_day = pa.types.is_time(column.type)
        found = dates.from_arrow(column)
        return Reading({"": found}, np.isnan(found), not getattr(column.type, "tz", None))

    def _take_text(self, text: Any, lines: Ints) -> Reading:
        missing = text.is_null().to_numpy(zero_copy_only=False)
        if pattern := self._hints.time_format:
            self.is_date = dates.period_of(pattern) == np.inf
            self.is_time_of_day = not self.is_date
            by_style, local = dates.read_formatted(text, pattern)
            return Reading(by_style, missing, local)
        if not self.styles:
            self._decide_kind(text.drop_null()[:_LOOKED_AT].to_pylist())
        if not self.styles:  # A log may open with many lines such as "warming up".
            self._decide_kind(text.drop_null()[-_LOOKED_AT:].to_pylist())
        if not self.styles:
            return Reading({"": np.full(len(lines), np.nan)}, missing)
        if self.styles[0] in dates.ORDERS:
            is_clock = self._kind == "clock"
            dated = pc.binary_join_element_wise("1970-01-01", text, " ") if is_clock else text
            by_style, local = dates.read(dated, self._hints.date_order)
        else:
            text = self._without_unit(text, lines) if self._unit else text
            by_style, local = self._read_numbers(text), self._time_unit == "excel"
            by_style = self._in_one_sign(by_style, None if self._bare else text, lines)
        if len(by_style) > 1:
            self._narrow(by_style, text, lines)
        return Reading(by_style, missing, local)

    def _decide_kind(self, first: list[str]) -> None:
        """Let the majority of the first cells say whether they are dates or numbers."""
        hints = self._hints
        tests = cells.marks_of, cells.is_date, cells.unit_of
        as_numbers, as_dates, with_units = (sum(map(bool, map(test, first))) for test in tests)
        if self._time_unit and as_dates > as_numbers:
            hints.refuse("time_unit", reason=f"{quoted(self.name)} holds times already")
        if hints.date_order and self._kind:
            compact = majority(map(_DIGITS_OF_A_DATE.fullmatch, first))
        else:
            named = _DATE_NAME.search(self.name)
            compact = bool(named) and all(map(_COMPACT_DATE.fullmatch, first))
        dated = as_dates > as_numbers or compact or self._kind in ("date", "clock")
        if first and dated and not self._time_unit:
            times_of_day = majority(map(dates.is_time_of_day, first))
            self.is_time_of_day = times_of_day and self._kind != "clock"
            self.is_date = not self.is_time_of_day
            if not dates.are_spans(first):
                self.styles = (hints.date_order,) if hints.date_order else dates.ORDERS
        elif as_numbers or with_units:
            if with_units > as_numbers:
                self._unit = Counter(filter(None, map(cells.unit_of, first))).most_common(1)[0][0]
            self.styles = (hints.decimal,) if hints.decimal else numbers.MARKS

    def _without_unit(self, text: Any, lines: Ints) -> Any:
        """Return the numbers before the column's unit. A cell without that unit becomes null."""
        parts = pc.extract_regex(text, cells.QUANTITY)
        number, unit = (pc.struct_field(parts, name) for name in ("number", "unit"))
        same = pc.equal(unit, self._unit)
        for i in pc.indices_nonzero(pc.invert(same)).to_pylist() if not self._forgiving else ():
            if other := cells.unit_of(text[i].as_py()):
                raise self._mixed_units(self._unit, other, lines[i])
        return pc.if_else(same, number, None)

    def _in_one_sign(self, by_style: dict[str, Floats], text: Any, lines: Ints) -> Any:
        """Return `by_style`, with NaN for a number that has another sign than the column's."""
        rows, other = self._signs.misfits(text, list(by_style.values()))
        if not len(rows):
            return by_style
        if not self._forgiving:
            raise self._mixed_units(self._signs.sign or "", other, lines[rows[0]])
        is_misfit = np.isin(np.arange(len(lines)), rows)
        return {style: np.where(is_misfit, np.nan, found) for style, found in by_style.items()}

    def _mixed_units(self, unit: str, other: str, line: int) -> FileError:
        usual, odd = (quoted(each) if each else "plain numbers" for each in (unit, other))
        return FileError(
            f"{quoted(self.name)} is in {usual}, but on line {line} in {odd}: "
            "write all its numbers in one unit, or if they are levels, put factor() around the "
            "column in a --formula"
        )

    def _read_numbers(self, text: Any) -> dict[str, Floats]:
        bare = numbers.read_bare(text, self.styles[0])
        self._bare = bare is not None and not self._unit
        if bare is not None and len(self.styles) == 1:
            return {self.styles[0]: bare}
        if bare is not None and not _any_matches(text, _DOTTED_THOUSANDS):
            # Whole numbers show no mark, but after so many of them a comma would be a surprise.
            many = len(bare) > 10_000 and self._table.delimiter != ";"
            if many or (bare > np.floor(bare)).any():
                self.styles = (".",)
            return {".": bare}
        return {mark: numbers.read(text, mark) for mark in numbers.MARKS}

    def _narrow(self, by_style: dict[str, Floats], text: Any, lines: Ints) -> None:
        """Keep the styles that read the most cells, and note whether they still disagree."""
        readable = {style: ~np.isnan(found) for style, found in by_style.items()}
        most = max(readable[style].sum() for style in self.styles)
        self.styles = tuple(style for style in self.styles if readable[style].sum() == most)
        may_be_ymd = most and self.styles[1:] and self.styles[-1] == "ymd"
        if may_be_ymd and _is_far_fetched(by_style, self.styles[0], text):
            self.styles = self.styles[:-1]
        of_numbers, chosen = self.styles[0] in numbers.MARKS, self.styles[0]
        flag = "--decimal" if of_numbers else "--date-order"

        def about(rows: Any) -> str:
            i = int(rows.argmax())
            return f"{quoted(text[i].as_py())} in {quoted(self.name)} on line {lines[i]}"

        foreign = np.logical_or.reduce(list(readable.values())) & ~readable[chosen]
        stated = self._hints.decimal if of_numbers else self._hints.date_order
        if foreign.any() and not (self._forgiving or stated):
            raise FileError(
                f"{about(foreign)} is not written like the column's other cells: mend it, "
                f"or say which are right with {flag}"
            )
        differing = np.logical_or.reduce([by_style[s] != by_style[chosen] for s in self.styles])
        differing &= readable[chosen]
        if of_numbers and differing.any():
            self.styles = self._by_custom(text[int(differing.argmax())].as_py())
        if len(self.styles) == 1:
            self.doubt = ""
        elif differing.any() and not self.doubt:
            what = "a decimal mark or thousands" if of_numbers else "its day or its month first"
            choices = " or ".join(f"{flag} {style}" for style in self.styles)
            cell = about(differing)
            self.doubt = f"{cell} could have {what}, and no other cell tells: say {choices}"

    def _by_custom(self, cell: str) -> tuple[str, ...]:
        """Settle "1,234" or "1.234" by the other columns' decimal mark, or by the usual one."""
        marks = (cells.marks_of(other) for row in self._table.sample for other in row)
        shown_by_others = {mark.pop() for mark in marks if len(mark) == 1}
        if self._table.delimiter == ";":  # There a dot is often in a time or a version.
            sure = shown_by_others == {","} or (shown_by_others == {"."} and "," not in cell)
            return tuple(shown_by_others) if sure else self.styles
        if "," in cell:
            return tuple(shown_by_others) if len(shown_by_others) == 1 else self.styles
        return self.styles if shown_by_others == {","} or "€" in cell else (".",)


def _any_matches(text: Any, pattern: str) -> bool:
    return bool(pc.any(pc.match_substring_regex(text, pattern)).as_py())


def _is_number(kind: Any) -> bool:
    tests = (pa.types.is_floating, pa.types.is_integer, pa.types.is_decimal, pa.types.is_boolean)
    return any(test(kind) for test in tests)


def _is_far_fetched(by_style: dict[str, Floats], other: str, text: Any) -> bool:
    """Tell whether "24/10/16" is unlikely to start with its year. Misread dates span decades."""
    if np.array_equal(by_style["ymd"], by_style[other], equal_nan=True):
        return False
    ours, theirs = (np.nanmax(by_style[s]) - np.nanmin(by_style[s]) for s in ("ymd", other))
    return bool(ours > theirs or (ours == theirs and not _any_matches(text, "-")))
