"""A file or a pipe as pieces of UTF-8 that end with a line."""

import codecs
import gzip
import io
import os
import stat
import zlib
from collections.abc import Iterator
from itertools import chain
from typing import Any

import charset_normalizer

from livefit.files.problems import FileError

LONGEST_LINE = 2**20
_FIRST_PIECE = 2**20  # Its cells are looked at more closely than later ones.
_PIECE = 2**22
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
_MOST_LINES_IN_A_CELL = 1000


class Source:
    """If `eager`, a pipe's lines go on as they come. If `growing`, a last line needs its end."""

    def __init__(self, file: Any, eager: bool = False, growing: bool = False) -> None:
        self.file, status = file, os.fstat(file.fileno())
        self.size = status.st_size if stat.S_ISREG(status.st_mode) else None
        self.live = eager and self.size is None
        self.magic: bytes = file.peek(8)[:8]
        self._zipped = self.magic.startswith(b"\x1f\x8b")
        self._growing = growing
        self.unfinished = b""  # A last line without an end.

    def seekable(self) -> Any:
        return self.file if self.size is not None else io.BytesIO(self.file.read())

    def pieces(self, encoding: str | None) -> Iterator[bytes]:
        rest = b""
        for chunk in self._decoded(encoding):
            data = rest + chunk if rest else chunk
            _require_short_lines(data)
            # A last \r may be the first half of \r\n, unless this is a pipe that has only those.
            end = data.rfind(b"\n") + 1 or data.rfind(b"\r", 0, len(data) - (not self.live)) + 1
            end = end if self.live else _outside_quotes(data, end)
            rest = data[end:]
            if end:
                yield data[:end]
        ended = max(rest.rfind(b"\n"), rest.rfind(b"\r")) + 1
        self.unfinished = rest[ended:].strip()
        if last := rest[:ended] if self._growing else rest:
            yield last

    def _decoded(self, encoding: str | None) -> Iterator[bytes]:
        chunks = self._chunks()
        first = next(chunks, b"")
        encoding = encoding or _encoding_of(first)
        if codecs.lookup(encoding).name == "utf-8":
            return chain([first.removeprefix(codecs.BOM_UTF8)], chunks)
        return map(str.encode, codecs.iterdecode(chain([first], chunks), encoding, "replace"))

    def _chunks(self) -> Iterator[bytes]:
        stream, size = gzip.open(self.file) if self._zipped else self.file, _FIRST_PIECE  # noqa: SIM115
        try:
            while chunk := stream.read1(size) if self.live else stream.read(size):
                # A chunk that ends with a line is passed on with no further copy.
                yield chunk if self.live else chunk + stream.readline(1000)
                size = _PIECE
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise FileError(f"the gzip data is damaged or cut short: {error}") from None


def _encoding_of(head: bytes) -> str:
    end = head.rfind(b"\n") + 1 or len(head)  # The head may stop in the middle of a character.
    whole = head[: end - end % 4] if b"\0" in head else head[:end]
    match = charset_normalizer.from_bytes(whole, cp_isolation=_ENCODINGS, threshold=1).best()
    return match.encoding if match else "utf_8"


def _require_short_lines(data: bytes) -> None:
    start = 0
    while len(data) - start > LONGEST_LINE:
        window = start, start + LONGEST_LINE + 1
        start = data.rfind(b"\n", *window) + 1 or data.rfind(b"\r", *window) + 1
        if not start:
            raise FileError(f"a line is longer than {LONGEST_LINE:,} bytes: is this a table?")


def _outside_quotes(data: bytes, end: int) -> int:
    """The end of a line at or shortly before `end` that is not inside a quoted cell."""
    cut, odd = end, b'"' in data and data.count(b'"', 0, end) % 2
    for _ in range(_MOST_LINES_IN_A_CELL if odd else 0):
        before = data.rfind(b"\n", 0, max(cut - 1, 0)) + 1
        if data.count(b'"', before, cut) % 2:
            return before if end - before < LONGEST_LINE else end
        cut = before
    return end
