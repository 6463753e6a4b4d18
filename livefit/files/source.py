"""Read a file or a pipe as UTF-8, in pieces that hold whole lines."""

import codecs
import gzip
import io
import math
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
_ENCODINGS = ["utf_8", "cp1252"]
_WIDE_ENCODINGS = ["utf_16", "utf_16_le", "utf_16_be", "utf_32"]
_GZIP_RATIO, _GZIP_FLOOR = 300, 2**25
_MOST_LINES_IN_A_CELL = 1000


class Source:
    """An open file or pipe.

    With `eager`, a pipe is live: its lines are passed on as they come. With `growing`, a last line
    that has no line end is held back, since it may be half written.
    """

    def __init__(self, file: Any, eager: bool = False, growing: bool = False) -> None:
        self.file, status = file, os.fstat(file.fileno())
        self.size = status.st_size if stat.S_ISREG(status.st_mode) else None
        self.live = eager and self.size is None
        self.magic: bytes = file.peek(8)[:8]
        self._zipped = self.magic.startswith(b"\x1f\x8b")
        self.growing = growing
        self.unfinished = b""  # The last line, if it has no line end.

    def seekable(self) -> Any:
        return self.file if self.size is not None else io.BytesIO(self.file.read())

    def pieces(self, chunks: Iterator[bytes], skip: int = 0) -> Iterator[bytes]:
        """Regroup the chunks of `decoded` into whole lines, and drop the first `skip` lines."""
        for piece in self._whole_lines(chunks):
            if skip:
                lines = piece.splitlines(True)
                piece, skip = b"".join(lines[skip:]), max(skip - len(lines), 0)
            if piece:
                yield piece

    def _whole_lines(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        rest = b""
        for chunk in chunks:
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
        if last := rest[:ended] if self.growing else rest:
            yield last

    def decoded(self, encoding: str | None) -> Iterator[bytes]:
        """Return the content as chunks of UTF-8, which may end anywhere."""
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
                if self._zipped and self.size:
                    require_ratio(stream.tell(), self.size, _GZIP_RATIO, _GZIP_FLOOR)
                # A chunk that ends with a line is passed on with no further copy.
                yield chunk if self.live else chunk + stream.readline(1000)
                size = _PIECE
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise FileError(f"the gzip data is damaged or cut short: {error}") from None


def require_ratio(unpacked: int, packed: int, ratio: int, floor: int) -> None:
    """Refuse a file that unpacks to more than `floor` bytes and `ratio` times its own size."""
    if unpacked > max(floor, ratio * packed):
        raise FileError(
            f"the file unpacks to more than {ratio:,} times its size: save it as plain CSV"
        )


def _encoding_of(head: bytes) -> str:
    end = head.rfind(b"\n") + 1 or len(head)  # The head may stop in the middle of a character.
    wide = b"\0" in head
    matches = charset_normalizer.from_bytes(
        head[: end - end % 4 if wide else end],
        cp_isolation=_ENCODINGS + _WIDE_ENCODINGS * wide,
        threshold=math.inf,
    )
    best = matches.best()
    # The library ranks by how much the text looks like prose, which a table's header does not.
    is_utf8 = any("utf_8" in match.could_be_from_charset for match in matches)
    return "utf_8" if not best or (is_utf8 and best.encoding in _ENCODINGS) else best.encoding


def _require_short_lines(data: bytes) -> None:
    start = 0
    while len(data) - start > LONGEST_LINE:
        window = start, start + LONGEST_LINE + 1
        start = data.rfind(b"\n", *window) + 1 or data.rfind(b"\r", *window) + 1
        if not start:
            raise FileError(f"a line is longer than {LONGEST_LINE:,} bytes: is this a table?")


def _outside_quotes(data: bytes, end: int) -> int:
    """Find a line end at or shortly before `end` that is not inside a quoted cell."""
    cut, odd = end, b'"' in data and data.count(b'"', 0, end) % 2
    for _ in range(_MOST_LINES_IN_A_CELL if odd else 0):
        before = data.rfind(b"\n", 0, max(cut - 1, 0)) + 1
        if data.count(b'"', before, cut) % 2:
            return before if end - before < LONGEST_LINE else end
        cut = before
    return end
