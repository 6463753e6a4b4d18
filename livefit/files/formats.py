"""Tell a file's format from its first bytes, and open it as a table."""

import contextlib
import csv
import re
import zipfile
from collections.abc import Iterator, Sequence
from itertools import chain

import pyarrow as pa

from livefit.files import cells, records
from livefit.files.delimited import Delimited
from livefit.files.hints import Hints
from livefit.files.parquet import Parquet
from livefit.files.problems import FileError
from livefit.files.source import Source
from livefit.files.tables import Table
from livefit.files.workbook import Workbook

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
    if hints.time_format:
        hints.refuse("time_unit", reason="--time-format describes the same column")
    for magic, what in _OTHER_FORMATS.items():
        if source.magic.startswith(magic):
            raise FileError(f"this is {what}")
    with parsing():
        if source.magic.startswith(b"PK\x03\x04"):
            hints.refuse("delimiter", "encoding", reason="the file is a workbook")
            return Workbook(source.seekable(), wanted, hints.sheet, hints.skip)
        hints.refuse("sheet", reason="the file is not a workbook")
        if source.magic.startswith(b"PAR1"):
            hints.refuse("delimiter", "encoding", "skip", reason="the file is Parquet")
            return Parquet(source.seekable())
    expected = names if source.live else ()
    head, chunks = _peek(source.decoded(hints.encoding), source.live)
    if records.is_array(head):
        hints.refuse("delimiter", "skip", reason="the file is a JSON array")
        return records.Records(records.of_array(chunks, source.growing), expected)
    head, pieces = _peek(source.pieces(chunks, hints.skip), source.live)
    if records.has_lines(head):
        hints.refuse("delimiter", reason="the file is JSON Lines")
        return records.Records(records.of_lines(pieces, hints.skip), expected)
    with parsing():
        return Delimited(source, pieces, wanted, hints.delimiter, hints.skip)


def _peek(chunks: Iterator[bytes], live: bool) -> tuple[bytes, Iterator[bytes]]:
    """Return enough of the text to tell its format, and all of it again."""
    head = next(chunks, b"")
    while (
        live and len(head) < 10_000 and not re.search(rb"\d", head) and (more := next(chunks, b""))
    ):
        head += more
    return head, chain([head], chunks)


@contextlib.contextmanager
def parsing() -> Iterator[None]:
    """Turn the errors of the parsing libraries into a `FileError`."""
    try:
        yield
    except csv.Error as error:
        raise FileError(f"a line cannot be split into cells: {error}") from None
    except (pa.ArrowException, zipfile.BadZipFile, SyntaxError, KeyError, OSError) as error:
        raise FileError(f"the file is damaged, or is not xlsx or Parquet: {error}") from None
