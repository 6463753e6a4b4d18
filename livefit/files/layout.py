"""Find a table in a file's first lines: its delimiter, its header and its first row."""

import csv
import re
from collections.abc import Callable
from itertools import chain, groupby, islice
from typing import NamedTuple

from livefit.files.cells import folded, is_missing, is_value, trimmed, unit_of
from livefit.files.problems import FileError, quoted
from livefit.files.shape import (
    Row,
    Shape,
    as_names,
    count_values,
    filled_length,
    has_values,
    is_heading,
)

HEAD_ROWS = 300
HEAD_CELLS = 200_000  # A very wide table is judged by fewer rows.
MOST_COLUMNS = 16_384
# These stand for a delimiter where a line is not split at one character.
WIDE_SPACES, SPACES, DATED_SPACES = "wide spaces", "spaces", "spaces, not in dates"
ONE_COLUMN = "\0"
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
_MOST_ROWS_ABOVE_NAMES = 15


class Layout(NamedTuple):
    """Where the table is. Lines are counted from 0."""

    names: list[str]  # A column that has no name has "".
    start: int  # The line of the first row.
    above: list[int]  # The lines before it, other than the header, comments and empty ones.
    shape: Shape
    sample: list[Row]
    rank: tuple[float, ...]  # The best way to split the lines has the highest.
    mismatch: str = ""  # It says why the names that were asked for cannot be used.


def splitter(delimiter: str) -> Callable[[str], Row]:
    if delimiter in _CELLS:
        return _CELLS[delimiter].findall
    return lambda line: next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])


def is_comment(line: str) -> bool:
    return line.lstrip().startswith("#") and not re.match(r"(?i)\s*#(n/a|[a-z/0]+[!?])", line)


def require_width(columns: int) -> None:
    if columns > MOST_COLUMNS:
        raise FileError(f"a table may have at most {MOST_COLUMNS:,} columns")


def of_lines(
    lines: list[str], wanted: set[str], delimiter: str | None
) -> tuple[str, Layout] | None:
    """Return the delimiter that makes the best table, and its layout. None if none has values."""
    found, lines = [], _joined(lines)
    for candidate in [delimiter] if delimiter else [*_SURE, ",", *_CELLS, ONE_COLUMN]:
        split = splitter(candidate)
        rows = [[] if is_comment(line) else split(line) for line in lines]
        comments = {i: split(line.strip("# ")) for i, line in enumerate(lines) if is_comment(line)}
        layout = of_rows(rows, wanted, comments, lines if candidate in _CELLS else None)
        if layout and (delimiter or candidate == ONE_COLUMN or layout.shape.width > 1):
            sound, lined_up, matches, headed, *values = layout.rank
            if candidate == ONE_COLUMN and any(map(is_value, layout.names[0].split(","))):
                headed = False
            rank = sound, lined_up, matches, headed, candidate in _SURE, *values
            found.append((rank, candidate, layout))
    return max(found, key=lambda each: each[0])[1:] if found else None


def _joined(lines: list[str]) -> list[str]:
    """Move each quoted cell that runs over several lines to its first, and empty the others."""
    lines = lines.copy()
    for i, line in enumerate(lines):
        if line.count('"') % 2 and _OPEN_CELL.search(line):
            end = next((j for j in range(i + 1, len(lines)) if lines[j].count('"') % 2), i)
            if _CLOSED_CELL.match(lines[end]):
                lines[i : end + 1] = [" ".join(lines[i : end + 1]), *[""] * (end - i)]
    return lines


def of_rows(
    rows: list[Row],
    wanted: set[str],
    comments: dict[int, Row] | None = None,
    aligned: list[str] | None = None,
) -> Layout | None:
    """Find the table in rows of cells. Return None if they hold no column of values.

    `wanted` has the folded names that the header should have. `aligned` has the lines themselves,
    if they were split at spaces.
    """
    require_width(max(map(len, rows), default=0))
    section = _section(rows, wanted)
    valued = [rows[i] for i in section if has_values(rows[i])]
    if not valued or not (shape := Shape(valued)).numeric:
        return None
    if (first := _first_typical_row(rows, section, shape)) is None:
        return None
    above = range(section.start, first)
    line, names = _named_header(rows, above, wanted) or _likely_header(
        rows, comments or {}, above, shape, wanted, bool(aligned)
    )
    if names and rows[line]:
        line = rows.index(rows[line])  # Files that were joined repeat their header.
    filled = max(map(filled_length, shape.typical))
    matches, count = len(wanted & set(as_names(names))), filled_length(names)
    fits = len(names) == shape.width or count == filled
    headed = fits and any(map(str.isalpha, "".join(names)))
    start, mismatch = _start(rows, line if names else None, first, shape), ""
    if aligned and count == filled - 1 > 0 and _has_row_names(aligned[line], aligned[first]):
        names = ["", *names]
    elif names and not fits and (aligned or len(names) < filled or names[0].endswith(":")):
        if matches:  # Without a name that was asked for, the line is only a title.
            cells = ", ".join(f"{j} {quoted(c)}" for j, c in enumerate(rows[first][:filled][:8], 1))
            mismatch = (
                f"the header has {count} names, but the rows have {filled} cells: "
                f"give all columns by number. The first row has {cells}"
            )
        names = []
    after_names = rows[max(line + 1, section.start) : section.stop]
    below = [row for row in after_names if any(map(str.isdigit, "".join(row)))]
    regular = [row for row in below if len(row) >= filled and has_values(row)]
    # A split that leaves commas at the ends of its cells has missed the delimiter.
    clean = {j for j in shape.numeric if not shape.typical[-1][j].endswith(",")}
    sound = 2 * len(regular) > len(below)
    names = [trimmed(getattr(name, "shown", name)) for name in names]
    skipped = [i for i in range(start) if filled_length(rows[i]) and not (names and i == line)]
    sample = [row for row in rows[start:] if len(row) == shape.width and shape.is_like(row)]
    rank = sound, not mismatch, matches, headed, len(clean & {*shape.unitless}), len(clean) / filled
    names += [""] * (shape.width - len(names))
    return Layout(names, start, skipped, shape, sample or shape.typical, rank, mismatch)


def _section(rows: list[Row], wanted: set[str]) -> range:
    """Of tables that stand one below another, find the one with the wanted names or most rows."""
    sections, start, size = [], 0, 0
    for valued, group in groupby(range(len(rows)), lambda i: has_values(rows[i])):
        lines = list(group)
        last, stop = rows[lines[-1]], lines[-1] + 1
        if valued:
            size += sum(count_values(rows[i]) > 1 for i in lines)
        elif size and lines[1:] and stop < len(rows) and is_heading(last, rows[stop]):
            sections.append((size, range(start, lines[0])))
            start, size = lines[0], 0
    sections.append((size, range(start, len(rows))))

    def merit(section: tuple[int, range]) -> tuple[bool, int, int]:
        size, lines = section
        return any(wanted <= set(as_names(rows[i])) for i in lines), size, lines.start

    return max(sections, key=merit)[1] if sections[1:] else sections[0][1]


def _first_typical_row(rows: list[Row], section: range, shape: Shape) -> int | None:
    """Rows of the table's shape can stand above its names too, as "Range,0,100" does.

    So a line of names starts the table anew, unless a table is clearly under way.
    """
    found = (i for i in section if shape.is_typical(rows[i]))
    typical = list(islice(found, 2 * _MOST_ROWS_ABOVE_NAMES))
    seen: list[list[str]] = []
    for i in range(section.start, typical[-1]) if typical else ():
        if list(shape.values_in(rows[i])).count(False) < len(shape.numeric):
            continue
        names, above = as_names(rows[i]), sum(line < i for line in typical)
        distinct = len({names[j] for j in shape.numeric})
        most = int(distinct > 1) if seen else _MOST_ROWS_ABOVE_NAMES
        if above > most or (above and names in seen):
            break
        if distinct > 1 or len(shape.numeric) == 1:
            typical = typical[above:]
            seen.append(names)
    return typical[0] if typical else None


def _named_header(rows: list[Row], above: range, wanted: set[str]) -> tuple[int, Row] | None:
    """Find the line with all the wanted names. Of several, take the nearest above the rows."""
    # Names such as 2020 make a header look like a row, so it can lie further down too.
    lines = chain(reversed(above), range(len(rows))) if wanted else ()
    return next(((i, rows[i]) for i in lines if wanted <= set(as_names(rows[i]))), None)


def _likely_header(
    rows: list[Row],
    comments: dict[int, Row],
    above: range,
    shape: Shape,
    wanted: set[str],
    aligned: bool,
) -> tuple[int, Row]:
    """Choose the line of names among the titles, notes and units above the first row."""
    columns, width = len(shape.filled), len(rows[above.stop])

    def merit(line: tuple[int, Row]) -> tuple[int, ...]:
        cells = [trimmed(cell) for cell in line[1] if not is_missing(cell)]
        doubtful = sum(bool(is_value(c) or unit_of(c) or _UNIT.fullmatch(c)) for c in cells)
        doubtful += sum(cell.endswith(":") for cell in cells) + len(cells) - len(set(cells))
        words = sum("_" in cell or any(map(str.isalpha, cell)) for cell in cells)
        return len(wanted & set(map(folded, cells))), min(words, columns), -doubtful, line[0]

    # Any sentence splits into words, so names that may be prose must stand right above the rows.
    adjacent = []
    for i in reversed(above):
        row = comments.get(i, rows[i])
        if any(map(str.isalpha, "".join(row))) and len(row) in (width, width - (i not in comments)):
            adjacent.append(i)
        elif any(map(str.isalnum, "".join(row))) or (i in comments and not row):
            break
    lines = []
    for i in reversed(above):
        if shape.is_typical(rows[i]):
            break  # Any names further up belong to this row, which is not the table's.
        matches, words, *_ = merit((i, rows[i]))
        # A line with a value in it, and few words, is a bad row or a note.
        has_words = words > 1 or (words and not any(map(is_value, rows[i])))
        is_wide = sum(map(bool, as_names(rows[i]))) >= min(columns, 2)
        if is_wide and (matches or (has_words and (i in adjacent or not aligned))):
            lines.append((i, rows[i]))
    named = [i for i in above if len(wanted) > 1 and wanted <= set(as_names(comments.get(i, [])))]
    commented = [(i, comments[i]) for i in {*named, *adjacent} if i in comments]
    return max(lines + commented if named else lines or commented, key=merit, default=(-1, []))


def _start(rows: list[Row], header: int | None, first: int, shape: Shape) -> int:
    """Find where the rows begin. Those before the first typical one may just have bad cells."""
    if header is None:
        while first and shape.is_like(rows[first - 1]):
            first -= 1
        return first
    below = range(header + 1, len(rows))
    return next((i for i in below if as_names(rows[i]) and not shape.is_note(rows[i])), len(rows))


def _has_row_names(header: str, row: str) -> bool:
    """R and pandas put row names under no name: they quote them, or leave a gap above them."""
    first_cell = row.split()[0]
    above_it = header[: row.index(first_cell) + len(first_cell)]
    return (row.startswith('"') and header.startswith('"')) or not above_it.strip()
