"""Read CSV and its kin. Arrow reads a piece of regular rows, and the `csv` module any other."""

import csv
import re
from collections.abc import Iterator
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from livefit.core.inputs.missing import MISSING
from livefit.files import layout
from livefit.files.cells import TRAILING, folded, is_value
from livefit.files.problems import FileError, LeftOut
from livefit.files.shape import ABOVE, Footer, NumberedRow, Row
from livefit.files.source import LONGEST_LINE, Source
from livefit.files.tables import Block, Marks, Table, blocks_of, picked

_MOST_WAITED_LINES = 30  # How long a live pipe is given to send a header.
_MOST_FIRST_LINES = 20_000
_MISFITS = 3  # So many lines in a row with another layout make a live pipe adopt it.
_SUBTOTAL = re.compile(rb"(?im)^[^,;|\t\n]{0,40}total")
_SPELLINGS = [spell(text) for text in MISSING for spell in (str.lower, str.upper, str.title)]


class Delimited(Table):
    def __init__(
        self,
        source: Source,
        pieces: Iterator[bytes],
        wanted: set[str],
        delimiter: str | None,
        skipped: int,
    ) -> None:
        head = next(pieces, b"")
        while True:
            lines, length = _first_lines(head)
            told = re.fullmatch(r'(?i)"?sep=(.)"?\s*', lines[0]) if lines else None
            if told:
                lines[0] = ""
            found = layout.of_lines(lines, wanted, delimiter or (told[1] if told else None))
            if found and (not source.live or _is_enough(found[1], wanted, len(lines))):
                break
            seen_enough = length < len(head) or len(head) > 4 * LONGEST_LINE
            if seen_enough or not (more := next(pieces, b"")):
                break
            head += more
        if not found:
            empty = (
                f"it has no more than the {skipped:,} lines to skip" if skipped else "it is empty"
            )
            raise FileError("found no rows of numbers or dates" if head.strip() else empty)
        self.delimiter, self._layout = found
        if self._layout.mismatch:
            raise FileError(self._layout.mismatch)
        self.names, self.sample = self._layout.names, self._layout.sample
        self._width, self._source, self._skipped = self._layout.shape.width, source, skipped
        self._misfits: list[str] = []
        start = sum(map(len, head[:length].splitlines(True)[: self._layout.start]))
        self._pieces = chain([head[start:]], pieces)

    def blocks(self, wanted: list[int], marks: Marks, left_out: LeftOut) -> Iterator[Block]:
        left_out.add(ABOVE, [self._skipped + i + 1 for i in self._layout.above])
        first, live = self._skipped + self._layout.start + 1, self._source.live
        footer = Footer(self._layout.shape, self.names, left_out, live)
        for piece in filter(None, self._pieces):
            if piece.isspace():
                first += piece.count(b"\n") or piece.count(b"\r")
                continue
            if live and not any(self.names) and self._adopts_layout(piece, wanted):
                footer.finish()
                footer = Footer(self._layout.shape, self.names, left_out, live)
            columns = None
            if footer.is_empty and not self._may_hold_notes(piece, footer, wanted):
                columns = self._regular(piece, wanted, marks)
                if marks and not columns:
                    columns = self._regular(piece, wanted, {})
            if columns:
                count = len(columns[wanted[0]])
                footer.last_line = first + count - 1
                yield Block(np.arange(first, first + count), columns)
            else:
                lines = [line.decode(errors="replace") for line in piece.splitlines(True)]
                count = len(lines)
                rows = footer.removed_from(self._rows(lines, first, left_out))
                rows = self._of_right_width(rows, first + count - 1, left_out)
                yield from blocks_of(picked(rows, wanted), wanted)
            first += count
        footer.finish()

    def _adopts_layout(self, piece: bytes, wanted: list[int]) -> bool:
        """A pipe may open with a banner or in mid-line, so later lines that agree overrule it."""
        before = self._layout
        for line in filter(str.strip, piece.decode(errors="replace").splitlines()):
            fits = len(layout.splitter(self.delimiter)(line)) == self._width
            self._misfits = [] if fits else [*self._misfits[-_MISFITS + 1 :], line]
            if len(self._misfits) < _MISFITS:
                continue
            found = layout.of_lines(self._misfits, set(), None)
            if found and len(found[1].sample) == _MISFITS and len(found[1].names) > max(wanted):
                (self.delimiter, self._layout), self._misfits = found, []
                self.names, self._width = self._layout.names, self._layout.shape.width
        return self._layout is not before

    def _may_hold_notes(self, piece: bytes, footer: Footer, wanted: list[int]) -> bool:
        """Arrow takes totals or a second preamble for data, unless it reads their labels."""
        shape = self._layout.shape
        if shape.starts_with_value and shape.first not in wanted:
            header = self.delimiter.join(self.names[:2]).encode()
            if (_has(piece, b"otal") or _has(piece, b"OTAL")) and _SUBTOTAL.search(piece):
                return True
            if all(self.names[:2]) and _has(piece, b"\n" + header):
                return True
        last_line = piece[-LONGEST_LINE // 16 :].rstrip(b"\r\n").rpartition(b"\n")[2]
        text = last_line.rpartition(b"\r")[2].decode(errors="replace")
        return footer.could_start_with(layout.splitter(self.delimiter)(text))

    def _regular(self, piece: bytes, wanted: list[int], marks: Marks) -> dict[int, pa.Array] | None:
        """Return the columns if each line is one row of the usual width, and otherwise None."""
        commented = b"#" in piece and re.search(rb"(?:^|[\r\n])[ \t]*#", piece)
        if len(self.delimiter) > 1 or commented or max(wanted) >= self._width:
            return None
        mark = next(iter(marks.values()), ".")
        types = {str(j): pa.float64() if marks.get(j) == mark else pa.string() for j in wanted}
        names, delimiter = list(map(str, range(self._width))), self.delimiter.replace("\0", "\x1f")
        read = arrow_csv.ReadOptions(column_names=names, block_size=LONGEST_LINE + 2)
        parse = arrow_csv.ParseOptions(delimiter=delimiter, ignore_empty_lines=False)
        convert = arrow_csv.ConvertOptions(
            column_types=types, include_columns=list(types), decimal_point=mark
        )
        convert.null_values, convert.strings_can_be_null = _SPELLINGS, False
        try:
            table = arrow_csv.read_csv(pa.py_buffer(piece), read, parse, convert)
        except pa.ArrowInvalid:
            return None
        if b'"' in piece and len(table) != len(piece.splitlines()):
            return None
        columns = {j: table[str(j)].combine_chunks() for j in wanted}
        empty_row = rb'(?m)^[ \t"%s]*\r?\n|\r\r' % re.escape(self.delimiter.encode())
        if all(map(_has_blanks, columns.values())) and re.search(empty_row, piece):
            return None
        return columns

    def _rows(self, lines: list[str], first: int, left_out: LeftOut) -> Iterator[NumberedRow]:
        for i, row in self._records(lines):
            if row is None:
                left_out.add("a comment", [first + i])
            elif "".join(row).strip(TRAILING):
                yield first + i, row

    def _of_right_width(
        self, rows: Iterator[NumberedRow], last: int, left_out: LeftOut
    ) -> Iterator[NumberedRow]:
        # In aligned columns a cell that is left blank would shift the rest.
        exact = len(self.delimiter) > 1 or self._source.live
        for line, row in rows:
            if "".join(row[len(self.names) :]).strip(TRAILING):
                left_out.add("too many cells", [line])
            elif len(row) < self._width and (exact or (self._source.unfinished and line == last)):
                left_out.add("too few cells", [line])
            else:
                yield line, row

    def _records(self, lines: list[str]) -> Iterator[tuple[int, Row | None]]:
        """Yield each row with the line that it starts on. The row of a comment is None."""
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

    def _over_lines(self, lines: list[str], i: int) -> tuple[Row, int] | None:
        """Read a row with a line break in a cell, and count its lines. None for a stray quote."""
        alone = [layout.splitter(self.delimiter)(line.rstrip()) for line in lines[i : i + 2]]
        if all(len(row) == self._width and any(map(is_value, row)) for row in alone):
            return None  # Both lines are whole rows, so the quote is a ditto or an inch mark.
        following = (lines[j] for j in range(i, min(i + 1000, len(lines))))
        reader = csv.reader(following, delimiter=self.delimiter, skipinitialspace=True, strict=True)
        try:
            row = next(reader)
        except csv.Error:
            return None
        return (row, reader.line_num) if len(row) == self._width else None


def _first_lines(head: bytes) -> tuple[list[str], int]:
    """Return enough lines to show the layout, not counting comments, and their size in bytes."""
    lines: list[str] = []
    length = rows = 0
    for match in re.finditer(rb"([^\r\n]*)(?:\r\n?|\n|$)", head):
        if rows == layout.HEAD_ROWS or len(lines) == _MOST_FIRST_LINES or not match[0]:
            break
        lines.append(match[1].decode(errors="replace"))
        length = match.end()
        rows += bool(lines[-1].strip(",; \t") and not layout.is_comment(lines[-1]))
    return lines, length


def _is_enough(found: layout.Layout, wanted: set[str], lines: int) -> bool:
    """Tell whether a live pipe has sent its table, and not just a banner such as "Baud 9600"."""
    named = any(found.names) and wanted <= set(map(folded, found.names)) and bool(wanted)
    bare = not wanted and all(map(is_value, filter(str.strip, found.sample[-1])))
    return named or bare or len(found.sample) > 2 or lines > _MOST_WAITED_LINES


def _has(piece: bytes, word: bytes) -> bool:
    """A search for one byte is ten times as fast, and among numbers it mostly settles this."""
    return all(byte in piece for byte in word) and word in piece


def _has_blanks(column: pa.Array) -> bool:
    if pa.types.is_string(column.type):
        return bool(pc.any(pc.equal(pc.utf8_trim_whitespace(column), "")).as_py())
    return bool(column.null_count)
