"""Tell texts apart by 128 bits, and remember 64-bit ids."""

from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from livefit.core.kernels.entries import entry
from livefit.core.kernels.hashing import WordAtEachByte
from livefit.core.kernels.jit import inlined

type Bytes = Annotated[NDArray[np.uint8], "uint8", 1, "C", True]
type Ids = Annotated[NDArray[np.uint64], "uint64", 1, "C", True]
type IdRoom = Annotated[NDArray[np.uint64], "uint64", 1, "C", False]
type Flags = Annotated[NDArray[np.bool_], "boolean", 1, "C", False]
type Digest = tuple[Any, Any]

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


class Text(NamedTuple):
    """Bytes, and the same as the words that start at each."""

    data: Bytes
    words: WordAtEachByte
    multipliers: Ids  # Two, which are odd and random.

    @staticmethod
    def items_a_row() -> int:
        """About so many bytes cost as much as a row does in other kernels."""
        return 32

    @classmethod
    def of(cls, data: Any, multipliers: Any) -> Text:
        padded = b"".join([data, bytes(8)])
        words = np.ndarray(len(padded) - 7, np.uint64, padded, strides=[1])
        return cls(np.frombuffer(padded, np.uint8)[:-8], words, multipliers)


class IdSet(NamedTuple):
    table: IdRoom  # It must never be full, and its size is a power of two.


@inlined
def digest(text: Text, start: int, stop: int, before: Digest) -> Digest:
    """Of the bytes from `start` to `stop`, after those that gave `before`."""
    a, b = before[0] + np.uint64(stop - start), before[1]
    for i in range(start, stop, 8):
        word = text.words[i] << np.uint64(8 * max(i + 8 - stop, 0))
        a, b = (a ^ word) * text.multipliers[0], (b + word) * text.multipliers[1]
        a, b = a ^ (a >> np.uint64(32)), b ^ (b >> np.uint64(29))
    return a, b


@entry
def mark_known(held: IdSet, ids: Ids, add: bool, known: Flags) -> None:
    """Flag the ids that are held already."""
    table, mask = held.table, np.uint64(len(held.table) - 1)
    for i in range(len(ids)):
        wanted = max(ids[i], np.uint64(1))  # 0 marks a free place.
        place = (wanted * _GOLDEN) >> np.uint64(36) & mask
        while table[place] and table[place] != wanted:
            place = (place + np.uint64(1)) & mask
        if table[place]:
            known[i] = True
        elif add:
            table[place] = wanted
