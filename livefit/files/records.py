"""Read JSON: an object on each line, or an array of objects. Nested names are joined with dots."""

import codecs
import json
import re
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

from livefit.files import layout
from livefit.files.cells import folded
from livefit.files.problems import FileError, LeftOut, quoted
from livefit.files.source import LONGEST_LINE
from livefit.files.tables import Block, Marks, Table, as_text, blocks_of

# A batch is what has arrived at one time: line numbers, with what each line's JSON holds.
Batch = list[tuple[int, Any]]

_NAMING_RECORDS = 3000
_LONGEST_PREFIX = 255
_MOST_SPARSE_COLUMNS = 100
_BETWEEN_OBJECTS = re.compile(r"[\s,\[\]]*")
_LONE_SURROGATE = re.compile(r"(?i)\\ud[89ab]\w\w(?!\\ud[c-f])|(?<!\\ud[89ab]\w\w)\\ud[c-f]\w\w")


def is_array(head: bytes) -> bool:
    """Tell whether the text opens an array of objects, or an object that runs over lines."""
    return bool(re.match(rb"\s*(\[\s*\{|\{[ \t]*[\r\n])", head))


def has_lines(head: bytes) -> bool:
    return bool(re.search(rb'(?m)^[ \t\[]*\{\s*"', head[:10_000]))


class Records(Table):
    """The first records give the columns. `expected` adds names that may come only later."""

    def __init__(self, batches: Iterator[Batch], expected: Sequence[str]) -> None:
        head = next(filter(None, batches), [])
        self._batches = chain([head], batches)
        first, names = [], dict[str, None]()
        for _, value in head[:_NAMING_RECORDS]:
            if isinstance(value, dict):
                first.append(_flat(value))
                names |= dict.fromkeys(first[-1])
                layout.require_width(len(names))
        if not names:
            raise FileError("JSON must be an array of objects, or have one object on each line")
        known = set(map(folded, names))
        later = [n for n in expected if not (folded(n) in known or n.isdecimal() or "+" in n)]
        self.names, self._widest = [*names, *later], max(map(len, first))
        count = min(layout.HEAD_ROWS, layout.HEAD_CELLS // len(names))
        self.sample = [[as_text(record.get(n)) for n in self.names] for record in first[:count]]

    def blocks(self, wanted: list[int], marks: Marks, left_out: LeftOut) -> Iterator[Block]:
        if len(wanted) > max(_MOST_SPARSE_COLUMNS, 10 * self._widest):
            raise FileError(
                f"the objects have {len(wanted):,} different names, but none has more than "
                f"{self._widest:,}: a table needs the same names in each"
            )
        names = [self.names[j] for j in wanted]
        for batch in self._batches:
            others = [line for line, value in batch if not isinstance(value, dict)]
            left_out.add("not a JSON object", others)
            records = ((line, _flat(value)) for line, value in batch if isinstance(value, dict))
            rows = ((line, [as_text(record.get(n)) for n in names]) for line, record in records)
            yield from blocks_of(rows, wanted)


def of_lines(pieces: Iterator[bytes], skipped: int) -> Iterator[Batch]:
    first = skipped + 1
    for piece in pieces:
        lines = piece.splitlines()
        yield [(i, _parsed(line)) for i, line in enumerate(lines, first) if line.strip(b"[], \t")]
        first += len(lines)


def of_array(chunks: Iterator[bytes], growing: bool) -> Iterator[Batch]:
    """Parse one object at a time, so that an array of any length takes little memory."""
    decoder, text, line = json.JSONDecoder(), "", 1
    for chunk in codecs.iterdecode(chunks, "utf-8", "replace"):
        text, start, batch = _without_surrogates(text + chunk), 0, []
        while True:
            gap = _BETWEEN_OBJECTS.match(text, start)
            assert gap
            line, start = line + gap[0].count("\n"), gap.end()
            try:
                value, end = decoder.raw_decode(text, start)
            except ValueError, RecursionError:  # The next chunk may hold the rest of it.
                break
            batch.append((line, value))
            line, start = line + text.count("\n", start, end), end
        yield batch
        if len(text := text[start:]) > LONGEST_LINE:
            break
    if text and (not growing or len(text) > LONGEST_LINE):
        raise FileError(f"the JSON value on line {line} is damaged, cut short or over 1 MiB long")


def _parsed(line: bytes) -> Any:
    text = line.decode(errors="replace").strip("\ufeff\x1e, \t")
    try:
        return json.loads(_without_surrogates(text))
    except ValueError, RecursionError:
        return None


def _without_surrogates(text: str) -> str:
    """JSON can spell half a character, which Arrow refuses."""
    return _LONE_SURROGATE.sub("\ufffd", text) if "\\u" in text else text


def _flat(record: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    # Each field repeats the prefix, so a long one would multiply the record's size.
    if len(prefix) > _LONGEST_PREFIX:
        raise FileError(f"the name {quoted(prefix)} has more than {_LONGEST_PREFIX} characters")
    flat: dict[str, Any] = {}
    for name, value in record.items():
        if isinstance(value, dict):
            flat |= _flat(value, f"{prefix}{name}.")
        else:
            flat[prefix + name] = value
    return flat
