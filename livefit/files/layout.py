"""From the first lines: what separates the cells, which is the header, and where rows begin."""

import csv
import re
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple

from livefit.files.cells import PADDING, folded, is_missing, is_value
from livefit.files.problems import FileError

HEAD_ROWS = 300
MOST_COLUMNS = 16_384
WIDE_SPACES, SPACES, DATED_SPACES, ONE_COLUMN = (
    "wide spaces",
    "spaces",
    "spaces, not in dates",
    "\0",
)
_SURE = ("\t", ";", "|")  # Unlike commas and spaces, these are never part of a value.
_WORD = r'"[^"]*"|\S+'
_CELLS = {
    WIDE_SPACES: re.compile(r"\S+(?: \S+)*"),
    SPACES: re.compile(_WORD),
    DATED_SPACES: re.compile(rf"\d+[-/.]\d+[-/.]\d+ \d+:\d\S*(?: [AP]M\b)?|{_WORD}"),
}
_OPEN_CELL = re.compile(r'(^|[,;|\t]) *"([^"]|"")*$')
_CLOSED_CELL = re.compile(r'([^"]|"")*" *([,;|\t]|$)')
_UNIT = re.compile(
    r"(?i)[(\[].*[)\]]|utc|sec|min|ms|[sh%-]|(deg|°) ?[cf]"
    r"|[mk]?[vaw]|kwh|pp[mb]|[hk]?pa|m?bar|[mk]g|hz"
)
_NEAR_THE_TOP = 15


class Layout(NamedTuple):
    names: list[str]  # Empty ones where the file has none.
    start: int  # The first row after the header.
    sample: list[list[str]]  # Rows of data.
    rank: tuple[Any, ...]  # Of one way to split the lines against another.
    complaint: str = ""


def splitter(delimiter: str) -> Callable[[str], list[str]]:
    if delimiter in _CELLS:
        return _CELLS[delimiter].findall
    return lambda line: next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])


def is_comment(line: str) -> bool:
    return line.lstrip().startswith("#") and not re.match(r"(?i)\s*#(n/a|[a-z/0]+[!?])", line)


def of_lines(
    lines: list[str], wanted: set[str], delimiter: str | None
) -> tuple[str, Layout] | None:
    """The delimiter that makes the best table, and that table. None if there are no values."""
    found, whole, lines = [], lines, _joined(lines)
    for candidate in [delimiter] if delimiter else [*_SURE, ",", *_CELLS, ONE_COLUMN]:
        split = splitter(candidate)
        rows = [[] if is_comment(line) else split(line) for line in lines]
        comments = {i: split(line.strip("# ")) for i, line in enumerate(lines) if is_comment(line)}
        layout = of_rows(rows, wanted, comments, aligned=candidate in _CELLS)
        if layout and (delimiter or candidate == ONE_COLUMN or len(layout.sample[0]) > 1):
            while whole[layout.start] != lines[layout.start] == "":  # The header's further lines.
                layout = layout._replace(start=layout.start + 1)
            sound, headed, *values = layout.rank
            headed &= candidate != ONE_COLUMN or not any(map(is_value, layout.names[0].split(",")))
            found.append(((sound, headed, candidate in _SURE, *values), candidate, layout))
    return max(found, key=lambda each: each[0])[1:] if found else None


def _joined(lines: list[str]) -> list[str]:
    """With a quoted cell that runs over several lines put on its first, and the others emptied."""
    lines = lines.copy()
    for i, line in enumerate(lines):
        if line.count('"') % 2 and _OPEN_CELL.search(line):
            end = next((j for j in range(i + 1, len(lines)) if lines[j].count('"') % 2), i)
            if _CLOSED_CELL.match(lines[end]):
                lines[i : end + 1] = [" ".join(lines[i : end + 1]), *[""] * (end - i)]
    return lines


class _Body(NamedTuple):
    """What the rows of data are like."""

    width: int
    typical: list[list[str]]
    numeric: list[int]  # The columns that hold numbers or dates.
    first: int


def _is_all_words(row: list[str], width: int) -> bool:
    words = [cell for cell in row if not (is_missing(cell) or any(map(str.isdigit, cell)))]
    return len(set(words)) == len(row) == width > 1


def _body(rows: list[list[str]]) -> _Body | None:
    valued = [row for row in rows if any(map(is_value, row))]
    later = valued[len(valued) // 2 :]  # Lines above the table can hold values too.
    if not later:
        return None
    width = Counter(map(len, reversed(later))).most_common(1)[0][0]
    typical = [row for row in later if len(row) == width]
    numeric = [
        j
        for j, column in enumerate(zip(*typical, strict=True))
        if 2 * sum(map(is_value, column)) > sum(not is_missing(cell) for cell in column)
    ]
    # A line such as "Range,0,100" can stand above the names.
    named = (i for i, row in enumerate(rows[:_NEAR_THE_TOP]) if _is_all_words(row, width))
    for i, row in list(enumerate(rows))[next(named, 0) :]:
        present = [row[j] for j in numeric if j < len(row) and not is_missing(row[j])]
        if len(row) >= width and present and all(map(is_value, present)):
            return _Body(width, typical, numeric, i)
    return None


def of_rows(
    rows: list[list[str]],
    wanted: set[str],
    comments: dict[int, list[str]] | None = None,
    aligned: bool = False,
) -> Layout | None:
    """`wanted` are the folded names that the header should have."""
    if max(map(len, rows), default=0) > MOST_COLUMNS:
        raise FileError(f"a table may have at most {MOST_COLUMNS:,} columns")
    if not (body := _body(rows)):
        return None
    filled = max(map(_filled, body.typical))
    columns = sum(not all(map(is_missing, column)) for column in zip(*body.typical, strict=True))
    line, names = _header(rows, comments or {}, body.first, wanted, columns) or (-1, [])
    names, complaint = [name.strip(PADDING) for name in names], ""
    matches = len(wanted & set(map(folded, names)))
    fits = len(names) == body.width or _filled(names) == filled
    headed = fits and any(map(str.isalpha, "".join(names)))
    if aligned and len(names) == filled - 1 > 0 and (matches or len(names) > 1):
        names = ["", *names]  # R and pandas print row names under no name.
    elif len(names) < filled or (aligned and not fits):  # It is a title, unless it has our names.
        if matches:
            complaint = f"line {line + 1} has {len(names)} names, but the rows have {filled} cells"
        names = []
    below = [row for row in rows[line + 1 :] if any(map(str.isdigit, "".join(row)))]
    regular = [row for row in below if len(row) >= filled and any(map(is_value, row))]
    sound = 2 * len(regular) > len(below), not complaint, matches
    rank = sound, headed, len(body.numeric), len(body.numeric) / filled
    sample = [row for row in regular if len(row) == body.width] or body.typical
    return Layout(names + [""] * (body.width - len(names)), line + 1, sample, rank, complaint)


def _filled(row: list[str]) -> int:
    """Its length without trailing empty cells."""
    return max((j + 1 for j, cell in enumerate(row) if cell.strip(PADDING)), default=0)


def _header(
    rows: list[list[str]],
    comments: dict[int, list[str]],
    first: int,
    wanted: set[str],
    columns: int,
) -> tuple[int, list[str]] | None:
    """Of titles, notes, names and units above the `first` row of data, the names."""
    for i, row in enumerate(rows):
        if wanted and wanted <= {folded(cell.strip(PADDING)) for cell in row}:
            return i, row

    def merit(candidate: tuple[int, list[str]]) -> tuple[int, ...]:
        cells = [cell for cell in (cell.strip(PADDING) for cell in candidate[1]) if cell]
        doubtful = sum(
            is_value(cell) or bool(_UNIT.fullmatch(cell)) or cell.endswith(":") for cell in cells
        )
        words = sum(any(map(str.isalpha, cell)) for cell in cells)
        return len(wanted & set(map(folded, cells))), min(words, columns), -doubtful, candidate[0]

    above = [
        (i, row)
        for i, row in enumerate(rows[:first])
        if sum(bool(c.strip(PADDING)) for c in row) >= min(columns, 2)
    ]
    commented = [
        (i, row) for i, row in comments.items() if i < first and len(row) == len(rows[first])
    ]
    # With a value in it, a line that has none of our names is a bad row or a note.
    above = [c for c in above if merit(c)[0] or not any(map(is_value, c[1])) or merit(c)[1] > 1]
    return max(above or commented, key=merit, default=None)
