"""Find a column by its name, and learn from its cells how it is to be read."""

import difflib
import re
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from livefit.core.layout import Floats, Ints
from livefit.files import cells, dates, numbers
from livefit.files.cells import folded
from livefit.files.problems import ColumnError, FileError, quoted
from livefit.files.tables import Cells, Table, as_text

_LISTED = 40
_LOOKED_AT = 200
_DATE_NAME = re.compile(r"(?i)date|datum|day|ymd")
_COMPACT_DATE = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])")


def label(table: Table, j: int) -> str:
    return table.names[j] or f"column {j + 1}"


def filled(table: Table) -> list[int]:
    """The columns that hold anything, but for the row numbers that pandas and R put first."""
    numbers = [row[0].strip(cells.PADDING) for row in table.sample]
    counting = all(map(str.isdecimal, numbers)) and not table.names[0] and any(table.names)
    return [
        j
        for j, name in enumerate(table.names)
        if name or any(j < len(row) and row[j].strip(cells.PADDING) for row in table.sample)
        if j or not counting
    ]


def find(table: Table, name: str) -> list[int]:
    """The position of a name or a number; of "Date+Time", both."""
    for same in (str, folded):
        found = [j for j in range(len(table.names)) if same(label(table, j)) == same(name)]
        if name.isdecimal():  # A figure in a corner of the header is no name.
            found = [
                j for j in found if any(row[j : j + 1] != [""] for row in table.sample or [[]])
            ]
        if len(found) > 1:
            places = " and ".join(str(j + 1) for j in found)
            raise ColumnError(f"{quoted(name)} names columns {places}: give the number")
        if found:
            return found
    if name.isdecimal() and 1 <= int(name[:9]) <= len(table.names):
        return [int(name) - 1]
    if name.count("+") == 1 and all(parts := name.split("+")):
        return [j for part in parts for j in find(table, part.strip())]
    near = difflib.get_close_matches(name, table.names, 1)
    hint = f" Did you mean {quoted(near[0])}?" if near else ""
    raise ColumnError(f"there is no column {quoted(name)}.{hint} {listing(table)}")


def has(table: Table, name: str) -> bool:
    """Whether a column has this name. A number is no name here."""
    known = {folded(label(table, j)) for j in range(len(table.names))}
    return folded(name) in known or set(map(folded, name.split("+"))) <= known


def listing(table: Table) -> str:
    named = [f"{j + 1} {quoted(table.names[j])}".removesuffix(" ''") for j in filled(table)]
    return f"The columns are: {', '.join(named[:_LISTED])}{', ...' * (len(named) > _LISTED)}"


def shown(column: Any) -> Any:
    """Any column as text for a person."""
    if isinstance(column, Cells):
        return column.shown
    try:
        return column.cast(pa.string()).fill_null("")
    except pa.ArrowException:
        return pa.array([as_text(value) for value in column.to_pylist()], pa.string())


class Hints(NamedTuple):
    """What the user has said of the file."""

    delimiter: str | None = None
    decimal: str | None = None
    date_order: str | None = None
    encoding: str | None = None
    sheet: str | None = None


class Reading(NamedTuple):
    """A block of a column."""

    by_style: dict[str, Floats]
    missing: Any


class Column:
    """Its styles are the decimal marks, or the orders of a date, that its cells have not ruled out.

    `doubt` is set while those would give some cell different values.
    """

    def __init__(self, table: Table, j: int, hints: Hints, forgiving: bool, part: str = ""):
        self.name, self._table, self._hints = label(table, j), table, hints
        self._forgiving = forgiving  # Then a cell in another style is only unreadable.
        self._part, self._clock = part, part == "time"  # Of "Date+Time".
        self.is_date = False
        self.styles: tuple[str, ...] = ()  # Empty until a cell shows what it holds.
        self.bare = False  # Whether its latest cells were plain numbers.
        self.doubt = ""
        self.example = ""  # Its first unreadable cell.

    def take(self, column: Any, lines: Ints) -> Reading:
        column = column.text if isinstance(column, Cells) else column
        if pa.types.is_dictionary(column.type):
            column = column.dictionary_decode()
        kind = column.type
        if pa.types.is_temporal(kind) or _is_number(kind):
            self.is_date = pa.types.is_timestamp(kind) or pa.types.is_date(kind)
            found = (
                dates.from_arrow(column)
                if pa.types.is_temporal(kind)
                else numbers.as_floats(column)
            )
            return Reading({"": found}, np.isnan(found))
        text = pc.utf8_trim(shown(column), cells.PADDING)
        text = pc.if_else(pc.is_in(pc.ascii_lower(text), pa.array(cells.MISSING)), None, text)
        missing = text.is_null().to_numpy(zero_copy_only=False)
        if not self.styles:
            self._decide_kind(text.drop_null()[:_LOOKED_AT].to_pylist())
        by_style = self._read(text) if self.styles else {"": np.full(len(lines), np.nan)}
        if len(by_style) > 1:
            self._narrow(by_style, text, lines)
        reading = Reading(by_style, missing)
        if not self.example and (unread := np.isnan(self.values(reading)) & ~missing).any():
            self.example = text[int(unread.argmax())].as_py()
        return reading

    def values(self, reading: Reading) -> Floats:
        by_style = reading.by_style
        return by_style[self.styles[0] if len(by_style) > 1 else next(iter(by_style))]

    def _decide_kind(self, first: list[str]) -> None:
        as_numbers, as_dates = (
            sum(map(bool, map(f, first))) for f in (cells.marks_of, cells.is_date)
        )
        compact = _DATE_NAME.search(self.name) and all(map(_COMPACT_DATE.fullmatch, first))
        if as_dates > as_numbers or (first and (self._part or compact)):
            self.is_date = self._clock or not all(re.match(r"\d\d?:", cell) for cell in first)
            self.styles = (self._hints.date_order,) if self._hints.date_order else dates.ORDERS
            self._forgiving |= bool(self._hints.date_order)
        elif as_numbers:
            self.styles = (self._hints.decimal,) if self._hints.decimal else numbers.MARKS
            self._forgiving |= bool(self._hints.decimal)

    def _read(self, text: Any) -> dict[str, Floats]:
        if self.styles[0] in dates.ORDERS:
            dated = pc.binary_join_element_wise("1970-01-01", text, " ") if self._clock else text
            return dates.read(dated, (self._hints.date_order,) if self._hints.date_order else ())
        bare = numbers.read_bare(text, self.styles[0])
        self.bare = bare is not None
        if bare is not None and len(self.styles) == 1:
            return {self.styles[0]: bare}
        if (
            bare is not None
            and not pc.any(pc.match_substring_regex(text, r"^[-+]?[1-9]\d{0,2}\.\d{3}$")).as_py()
        ):
            # Whole numbers say nothing, but after so many, a comma would be a surprise.
            if (bare > np.floor(bare)).any() or (
                len(bare) > 10_000 and self._table.delimiter != ";"
            ):
                self.styles = (".",)
            return {".": bare}
        return {mark: numbers.read(text, mark) for mark in numbers.MARKS}

    def _narrow(self, by_style: dict[str, Floats], text: Any, lines: Ints) -> None:
        readable = {style: ~np.isnan(found) for style, found in by_style.items()}
        most = max(readable[style].sum() for style in self.styles)
        self.styles = tuple(style for style in self.styles if readable[style].sum() == most)
        if (
            most
            and self.styles[1:]
            and self.styles[-1] == "ymd"
            and _is_far_fetched(by_style, self.styles[0], text)
        ):
            self.styles = self.styles[:-1]
        of_numbers, chosen = self.styles[0] in numbers.MARKS, self.styles[0]
        flag = "--decimal" if of_numbers else "--date-order"

        def about(rows: Any) -> str:
            i = int(rows.argmax())
            return f"{quoted(text[i].as_py())} in {quoted(self.name)} on line {lines[i]}"

        foreign = np.logical_or.reduce(list(readable.values())) & ~readable[chosen]
        if foreign.any() and not self._forgiving:
            raise FileError(
                f"{about(foreign)} is not written like the column's other cells: mend it, "
                f"or say which are right with {flag}"
            )
        differing = (
            np.logical_or.reduce([by_style[s] != by_style[chosen] for s in self.styles])
            & readable[chosen]
        )
        if of_numbers and differing.any():
            self.styles = self._by_custom(text[int(differing.argmax())].as_py())
        if len(self.styles) == 1:
            self.doubt = ""
        elif differing.any() and not self.doubt:
            what = (
                "could have a decimal mark or thousands"
                if of_numbers
                else "could have its day or its month first"
            )
            choices = " or ".join(f"{flag} {style}" for style in self.styles)
            self.doubt = f"{about(differing)} {what}, and no other cell tells: say {choices}"

    def _by_custom(self, cell: str) -> tuple[str, ...]:
        """For "1,234" or "1.234": the decimal mark of the other columns, or the usual one."""
        marks = (cells.marks_of(other) for row in self._table.sample for other in row)
        shown_by_others = {mark.pop() for mark in marks if len(mark) == 1}
        if self._table.delimiter == ";":  # There a dot is often in a time or a version.
            sure = shown_by_others == {","} or (shown_by_others == {"."} and "," not in cell)
            return tuple(shown_by_others) if sure else self.styles
        if "," in cell:
            return tuple(shown_by_others) if len(shown_by_others) == 1 else self.styles
        return self.styles if shown_by_others == {","} or "€" in cell else (".",)


def _is_number(kind: Any) -> bool:
    tests = (pa.types.is_floating, pa.types.is_integer, pa.types.is_decimal, pa.types.is_boolean)
    return any(test(kind) for test in tests)


def _is_far_fetched(by_style: dict[str, Floats], other: str, text: Any) -> bool:
    """To read "24/10/16" with its year first. Read wrongly, dates spread over decades."""
    if np.array_equal(by_style["ymd"], by_style[other], equal_nan=True):
        return False
    ours, theirs = (np.nanmax(by_style[s]) - np.nanmin(by_style[s]) for s in ("ymd", other))
    return bool(
        ours > theirs or (ours == theirs and not pc.any(pc.match_substring(text, "-")).as_py())
    )
