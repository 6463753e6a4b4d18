"""CSV and its kin. Arrow reads a regular piece, and the `csv` module any other, line by line."""

import csv
import re
from collections.abc import Iterator
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from livefit.files import layout
from livefit.files.cells import MISSING, PADDING, folded, is_value
from livefit.files.problems import FileError, LeftOut
from livefit.files.source import LONGEST_LINE, Source
from livefit.files.tables import Block, Table, block_of

_MOST_WAITED_LINES = 30  # On a pipe, for a header that has the columns.
_MISFITS = 3
_SPELLINGS = [spell(text) for text in MISSING for spell in (str.lower, str.upper, str.title)]

csv.field_size_limit(LONGEST_LINE)


class Delimited(Table):
    def __init__(
        self,
        source: Source,
        head: bytes,
        pieces: Iterator[bytes],
        wanted: set[str],
        delimiter: str | None,
    ) -> None:
        while True:
            lines, length = _first_lines(head)
            told = re.fullmatch(r'(?i)"?sep=(.)"?\s*', lines[0]) if lines else None
            found = layout.of_lines(lines, wanted, delimiter or (told[1] if told else None))
            if found and (not source.live or _is_enough(found[1], wanted, len(lines))):
                break
            if (
                length < len(head)
                or len(head) > 4 * LONGEST_LINE
                or not (more := next(pieces, b""))
            ):
                break
            head += more
        if not found:
            raise FileError("found no rows of numbers or dates" if head.strip() else "it is empty")
        self.delimiter, shape = found
        if shape.complaint:
            raise FileError(
                f"{shape.complaint}: quote cells that hold the delimiter, or set --delimiter"
            )
        self.names, self.sample, self._start = shape.names, shape.sample, shape.start
        self._width, self._source = len(shape.sample[0]), source
        self._misfits: list[str] = []
        self._pieces = chain(
            [head[sum(map(len, head[:length].splitlines(True)[: shape.start])) :]], pieces
        )

    def blocks(
        self, wanted: list[int], plain: dict[int, str], left_out: LeftOut
    ) -> Iterator[Block]:
        first = self._start + 1
        for piece in filter(None, self._pieces):
            if self._source.live and not any(self.names):
                self._follow(piece, wanted)
            columns = self._regular(piece, wanted, plain) or (
                plain and self._regular(piece, wanted, {})
            )
            if columns:
                count = len(columns[wanted[0]])
                yield Block(np.arange(first, first + count), columns)
            else:
                lines = [line.decode(errors="replace") for line in piece.splitlines(True)]
                count = len(lines)
                yield block_of(list(self._rows(lines, first, left_out)), wanted)
            first += count

    def _follow(self, piece: bytes, wanted: list[int]) -> None:
        """A pipe may have opened with a banner or in mid-line: heed later lines that agree."""
        for line in filter(str.strip, piece.decode(errors="replace").splitlines()):
            fits = len(layout.splitter(self.delimiter)(line)) == self._width
            self._misfits = [] if fits else [*self._misfits[-_MISFITS + 1 :], line]
            found = (
                layout.of_lines(self._misfits, set(), None)
                if len(self._misfits) == _MISFITS
                else None
            )
            if found and len(found[1].sample) == _MISFITS and len(found[1].names) > max(wanted):
                self.delimiter, self.names, self._misfits = found[0], found[1].names, []
                self._width = len(self.names)

    def _regular(
        self, piece: bytes, wanted: list[int], plain: dict[int, str]
    ) -> dict[int, pa.Array] | None:
        """The columns, if each line is one row of the usual width. Else None."""
        commented = b"#" in piece and re.search(rb"(?:^|[\r\n])[ \t]*#", piece)
        if len(self.delimiter) > 1 or commented or max(wanted) >= self._width:
            return None
        mark = next(iter(plain.values()), ".")
        types = {str(j): pa.float64() if plain.get(j) == mark else pa.string() for j in wanted}
        try:
            table = arrow_csv.read_csv(
                pa.py_buffer(piece),
                arrow_csv.ReadOptions(
                    column_names=list(map(str, range(self._width))), block_size=LONGEST_LINE + 2
                ),
                arrow_csv.ParseOptions(
                    delimiter=self.delimiter.replace("\0", "\x1f"), ignore_empty_lines=False
                ),
                arrow_csv.ConvertOptions(
                    column_types=types,
                    include_columns=list(types),
                    decimal_point=mark,
                    null_values=_SPELLINGS,
                    strings_can_be_null=False,
                ),
            )
        except pa.ArrowInvalid:
            return None
        if b'"' in piece and len(table) != len(piece.splitlines()):
            return None
        columns = {j: table[str(j)].combine_chunks() for j in wanted}
        if all(map(_has_blanks, columns.values())) and re.search(self._empty_row(), piece):
            return None
        return columns

    def _empty_row(self) -> bytes:
        return rb'(?m)^[ \t"%s]*\r?\n|\r\r' % re.escape(self.delimiter.encode())

    def _rows(
        self, lines: list[str], first: int, left_out: LeftOut
    ) -> Iterator[tuple[int, list[str]]]:
        # In aligned columns a cell that is left blank would shift the rest.
        exact = len(self.delimiter) > 1 or self._source.live
        for i, row in self._records(lines):
            if row is None:
                left_out.add("a comment", [first + i])
            elif not "".join(row).strip(PADDING):
                continue
            elif "".join(row[len(self.names) :]).strip(PADDING):
                left_out.add("too many cells", [first + i])
            elif len(row) < self._width and (
                exact or (self._source.unfinished and i == len(lines) - 1)
            ):
                left_out.add("too few cells", [first + i])
            else:
                yield first + i, row

    def _records(self, lines: list[str]) -> Iterator[tuple[int, list[str] | None]]:
        """Each row and the line that it starts on. None for a comment."""
        split, i = layout.splitter(self.delimiter), 0
        quotable = len(self.delimiter) == 1
        while i < len(lines):
            line, span = lines[i].rstrip("\r\n"), 1
            if "#" in line and layout.is_comment(line):
                yield i, None
            elif quotable and '"' not in line:
                yield i, line.split(self.delimiter)
            else:
                row = split(line)
                if quotable and line.count('"') % 2:
                    row, span = self._over_lines(lines, i) or (row, 1)
                yield i, row
            i += span

    def _over_lines(self, lines: list[str], i: int) -> tuple[list[str], int] | None:
        """A row with a line break in a cell, and its lines. None if the quote is a stray one."""
        alone = [layout.splitter(self.delimiter)(line.rstrip()) for line in lines[i : i + 2]]
        if all(len(row) == self._width and any(map(is_value, row)) for row in alone):
            return None  # Such as a ditto mark.
        following = (lines[j] for j in range(i, min(i + 1000, len(lines))))
        reader = csv.reader(following, delimiter=self.delimiter, skipinitialspace=True, strict=True)
        try:
            row = next(reader)
        except csv.Error:
            return None
        return (row, reader.line_num) if len(row) == self._width else None


def _first_lines(head: bytes) -> tuple[list[str], int]:
    """Enough to show the layout, however many comments come first, and their length in bytes."""
    lines, length, rows = [], 0, 0
    for match in re.finditer(rb"([^\r\n]*)(?:\r\n?|\n|$)", head):
        if rows == layout.HEAD_ROWS or not match[0]:
            break
        lines.append(match[1].decode(errors="replace"))
        length, rows = (
            match.end(),
            rows + bool(lines[-1].strip(",; \t") and not layout.is_comment(lines[-1])),
        )
    return lines, length


def _is_enough(shape: layout.Layout, wanted: set[str], lines: int) -> bool:
    """A device may print a banner first, such as "Baud 9600"."""
    named = any(shape.names) and wanted <= set(map(folded, shape.names)) and bool(wanted)
    bare = not wanted and all(map(is_value, filter(str.strip, shape.sample[-1])))
    return named or bare or len(shape.sample) > 2 or lines > _MOST_WAITED_LINES


def _has_blanks(column: pa.Array) -> bool:
    if pa.types.is_string(column.type):
        return bool(pc.any(pc.equal(pc.utf8_trim_whitespace(column), "")).as_py())
    return bool(column.null_count)
