"""Number distinct keys with a multiplicative hash table. A key is a row of 64-bit words."""

from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray

from livefit.core.kernels.entries import entry
from livefit.core.kernels.jit import inlined
from livefit.core.numerics.arrays import Counts, Ints

type _Unsigned = NDArray[np.uint64]
type Words = Annotated[_Unsigned, "uint64", 2, "C", True]
type WordRoom = Annotated[_Unsigned, "uint64", 2, "C", False]
type CodeRoom = Annotated[NDArray[np.int32], "int32", 1, "C", False]
type Offsets = Annotated[Ints, "int64", 1, "C", True]
type WordAtEachByte = Annotated[_Unsigned, "uint64", 1, "A", True]

ABSENT = -1
MOST_WORDS = 8
# For each size of text, the bits of each word that it fills.
_MASKS = (np.tri(8 * MOST_WORDS, k=-1, dtype=np.uint8) * np.uint8(255)).view(np.uint64)


class KeyTable(NamedTuple):
    keys: WordRoom  # In the order of their codes.
    buckets: CodeRoom  # Their number is a power of two, and larger than that of the keys.
    used: Counts  # How many keys it has.
    multiplier: int  # It is odd and random, so that no choice of keys is always slow.


@inlined
def _number(table: KeyTable, words: _Unsigned, width: int, may_add: bool, codes: CodeRoom) -> int:
    keys, buckets, count, multiplier = table
    mask, absent = np.uint64(len(buckets) - 1), 0
    for i in range(len(words)):
        mixed = np.uint64(0)
        for j in range(width):
            mixed = (mixed ^ words[i, j]) * np.uint64(multiplier)
            mixed ^= mixed >> np.uint64(32)
        bucket = (mixed * np.uint64(multiplier)) >> np.uint64(32) & mask
        code = buckets[bucket]
        while code != ABSENT:
            difference = np.uint64(0)
            for j in range(width):
                difference |= keys[np.uint32(code), j] ^ words[i, j]
            if not difference:
                break
            bucket = (bucket + np.uint64(1)) & mask
            code = buckets[bucket]
        codes[i] = code
        if code == ABSENT and may_add and count[0] < len(keys):
            for j in range(width):
                keys[count[0], j] = words[i, j]
            codes[i] = buckets[bucket] = count[0]
            count[0] += 1
        elif code == ABSENT:
            absent += 1
    return absent


@entry
def number_keys(table: KeyTable, words: Words, may_add: bool, codes: CodeRoom) -> int:
    """Write each key's code. Returns how many are ABSENT, for want of leave or room to add them."""
    if words.shape[1] == 1:  # With a constant width, the loops over it disappear.
        return _number(table, words, 1, may_add, codes)
    if words.shape[1] == 2:
        return _number(table, words, 2, may_add, codes)
    if words.shape[1] == 3:
        return _number(table, words, 3, may_add, codes)
    return _number(table, words, words.shape[1], may_add, codes)


@inlined
def _pack(offsets: Offsets, text: _Unsigned, width: int, out: _Unsigned) -> None:
    for i in range(len(out)):
        start, size = np.uint64(offsets[i]), np.uint64(offsets[i + 1] - offsets[i])
        for j in range(width):
            out[i, j] = text[start + np.uint64(8 * j)] & _MASKS[size, j]
        out[i, width - 1] |= size << np.uint64(56)


@entry
def pack_text(offsets: Offsets, text: WordAtEachByte, out: WordRoom) -> None:
    """Row i gets the bytes from offsets[i] to offsets[i + 1], then zeros, and last their number.

    The text must go on for a whole row after the start of each.
    """
    if out.shape[1] == 2:
        return _pack(offsets, text, 2, out)
    if out.shape[1] == 3:
        return _pack(offsets, text, 3, out)
    return _pack(offsets, text, out.shape[1], out)
