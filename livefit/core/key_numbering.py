"""Number the keys of a large batch with kernels, which are several times as fast as Arrow."""

import secrets
import sys
from collections.abc import Callable
from itertools import chain
from typing import Any

import numpy as np

from livefit.core import threads
from livefit.core.inputs.keys import Keys
from livefit.core.kernels.hashing import ABSENT, MOST_WORDS, KeyTable, number_keys, pack_text
from livefit.core.pieces import pieces

_FEWEST = 2**16  # Fewer keys are not worth loading a kernel for.
_SHARE = 2**15
_SHARES_A_TURN = 16  # Otherwise threads would wait for each other to fault in the same pages.
_BUCKETS_A_KEY = 16  # A collision costs a wrong guess of the processor's, and room costs little.

Share = tuple[slice, Callable[[], Any]]  # Some rows, and what gives their keys as words.


def numbered(keys: Any) -> Keys | None:
    """From numpy's integers or Arrow's text, with no nulls. None if other ways are better."""
    if len(keys) < _FEWEST or sys.byteorder != "little":
        return None
    return _of_integers(keys) if isinstance(keys, np.ndarray) else _of_text(keys)


def _of_integers(keys: Any) -> Keys:
    wide = np.uint64 if keys.dtype.kind == "u" else np.int64

    def words_of(cut: slice) -> Callable[[], Any]:
        return lambda: np.ascontiguousarray(keys[cut], wide).view(np.uint64)[:, None]

    shares = [(cut, words_of(cut)) for cut in threads.shares(len(keys), _SHARE)]
    distinct, codes = _number(shares, len(keys), 1)
    return Keys.of(list(map(str, distinct.view(wide).ravel().tolist())), codes)


def _of_text(column: Any) -> Keys | None:
    offset_type = {"string": np.int32, "large_string": np.int64}.get(str(column.type))
    if offset_type is None or column.num_chunks * _SHARE > 16 * len(column):
        return None
    parts, start = [], 0
    for chunk in filter(len, column.chunks):
        _, offsets, text = chunk.buffers()
        offsets = np.frombuffer(offsets, offset_type)[chunk.offset :][: len(chunk) + 1]
        text = np.frombuffer(text or b"", np.uint8)
        for i in range(0, len(chunk), _SHARE):
            count = len(some := offsets[i : i + _SHARE + 1]) - 1
            parts.append((slice(start, start + count), some, text))
            start += count
    longest = max(threads.in_threads(_longest, list(pieces(parts, _SHARES_A_TURN))))
    if (width := longest // 8 + 1) > MOST_WORDS:
        return None

    def words_of(offsets: Any, text: Any) -> Callable[[], Any]:
        def pack() -> Any:
            words, own = np.empty((len(offsets) - 1, width), np.uint64), text[offsets[0] :]
            if offsets[-1] + 8 * width > len(text):
                own = np.append(own, np.zeros(8 * width, np.uint8))
            at_each_byte = np.ndarray(len(own) - 7, np.uint64, own, strides=[1])
            pack_text(np.subtract(offsets, offsets[0], dtype=np.int64), at_each_byte, words)
            return words

        return pack

    distinct, codes = _number([(cut, words_of(*rest)) for cut, *rest in parts], start, width)
    packed = distinct.view(f"V{8 * width}").ravel().tolist()
    return Keys.of([each[: each[-1]].decode() for each in packed], codes)


def _longest(parts: list[Any]) -> int:
    return max(int((offsets[1:] - offsets[:-1]).max()) for _, offsets, _ in parts)


def _number(shares: list[Share], n: int, width: int) -> tuple[Any, Any]:
    """Returns the distinct keys and each row's code.

    The first shares mostly have all the keys. Threads then only look the others up.
    """
    table, codes = table_of(np.empty((0, width), np.uint64)), np.empty(n, np.int32)

    def add(share: Share) -> bool:
        """Returns whether it had new keys."""
        nonlocal table
        before, words = table.used[0], share[1]()
        while number_keys(table, words, True, codes[share[0]]):
            table = table_of(table.keys)
        return bool(table.used[0] > before)

    def look_up(some: list[Share]) -> list[Share]:
        """Returns those with keys that are absent."""
        return [share for share in some if number_keys(table, share[1](), False, codes[share[0]])]

    waiting = shares[::-1]
    while waiting and add(waiting.pop()):
        pass
    for share in chain(*threads.in_threads(look_up, list(pieces(waiting, _SHARES_A_TURN)))):
        add(share)
    return table.keys[: table.used[0]], codes


def table_of(keys: Any) -> KeyTable:
    """With these keys, and room for as many again."""
    room = max(2 * len(keys), 2**14)
    buckets = np.full(min(_BUCKETS_A_KEY * room, max(2 * room, 2**18)), ABSENT, np.int32)
    table = KeyTable(
        np.empty((room, keys.shape[1]), np.uint64),
        buckets,
        np.zeros(1, np.int64),
        secrets.randbits(63) | 1,
    )
    number_keys(table, keys, True, np.empty(len(keys), np.int32))
    return table
