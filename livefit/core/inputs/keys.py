"""The keys of a fleet's rows, as a list of names and each row's position in it."""

import functools
import importlib.util
import itertools
import operator
import re
import reprlib
import struct
from collections import defaultdict
from collections.abc import Callable
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
lazy import pyarrow as pa

from livefit.core import threads
from livefit.core.inputs import values
from livefit.core.numerics.arrays import Codes

MAX_KEY_LENGTH = 255
_CHUNK = 2**13  # Python objects looked up at once: few enough to stay in the cache.
_INTEGER = re.compile(r"0|-?[1-9][0-9]*")
_FEW = 200  # Up to here, numpy's calls cost more than Python's loop.
_SHARE = 2**20  # Keys that a thread encodes at once.


class Keys(NamedTuple):
    """Names may repeat, and some may have no row."""

    names: list[str]
    codes: Codes
    longest: int  # No name has more bytes in UTF-8.
    are_integers: bool = False  # The caller gave them so.

    @classmethod
    def of(cls, names: list[str], codes: Any, argument: str = "keys") -> Keys:
        longest = max(map(len, names), default=0)
        if longest > MAX_KEY_LENGTH:
            raise ValueError(
                f"{argument} may have at most {MAX_KEY_LENGTH} characters, got {longest}"
            )
        is_ascii = values.check_unicode("".join(names), argument).isascii()
        return cls(names, np.ascontiguousarray(codes, np.int32), longest * (1 if is_ascii else 4))

    def compact(self) -> Keys:
        """With only the names that have a row."""
        used, codes = _rank(self.codes, len(self.names))
        return self._replace(names=[self.names[i] for i in used.tolist()], codes=codes)


# It numbers numpy's integers or a column of Arrow's in a quicker way, or else gives None.
Numbering = Callable[[Any], Keys | None]


def parse_key(key: Any) -> str:
    name = _name(key)
    return name if len(name) <= MAX_KEY_LENGTH and name.isascii() else Keys.of([name], []).names[0]


def parse_keys(keys: Any, n: int, quicker: Numbering = lambda _: None) -> Keys:
    if not values.is_collection(keys) or not hasattr(keys, "__len__"):
        raise TypeError(
            f"keys must be a sequence with a key for each row, got {reprlib.repr(keys)}"
        )
    if len(keys) != n:
        raise ValueError(f"keys and x must have the same length, got {len(keys)} and {n}")
    if n == 0:
        return Keys.of([], [])
    if isinstance(keys, list | tuple):
        return from_objects(keys)
    if is_arrow(keys):
        return _from_arrow(keys, quicker)
    array = keys if isinstance(keys, np.ma.MaskedArray) else values.as_numpy(keys, "keys")
    if array.ndim != 1:
        raise ValueError(f"keys must be one column, got the shape {array.shape}")
    if array.dtype.kind in "Mm":
        raise TypeError(f"keys must be text or integers, got {array.dtype}")
    if array.dtype.kind in "iu" and not np.ma.is_masked(array):
        return _integers(np.asarray(array), quicker)
    return from_objects(array)


def as_given(names: list[str], were_integers: bool | None) -> list[Any]:
    """The names as integers, if the rows had such keys and every name is one."""
    if not (were_integers and all(map(_INTEGER.fullmatch, names))):
        return names
    return list(map(int, names))


def _integers(keys: np.ndarray[Any, Any], quicker: Numbering) -> Keys:
    return (quicker(keys) or _from_integers(keys))._replace(are_integers=True)


def _name(key: Any) -> str:
    if isinstance(key, str):
        return str.__str__(key)  # The value, not the label, of an enum.
    if isinstance(key, Integral) and not isinstance(key, bool | np.timedelta64):
        return str(int(key))
    raise TypeError(f"keys must be text or integers, got {reprlib.repr(key)}")


def from_objects(keys: Any) -> Keys:
    code_of: dict[Any, int] = defaultdict(itertools.count().__next__)
    codes = np.empty(len(keys), np.int32)
    for start in range(0, len(keys), _CHUNK):
        chunk = keys[start : start + _CHUNK]
        chunk = chunk.tolist() if isinstance(chunk, np.ndarray) else chunk
        try:
            found = operator.itemgetter(*chunk)(code_of) if len(chunk) > 1 else [code_of[chunk[0]]]
        except TypeError:
            found = list(map(_name, chunk))  # Raises, and names the key.
        struct.Struct(f"{len(chunk)}i").pack_into(codes.data, 4 * start, *found)
    if set(map(type, code_of)) == {str}:
        return Keys.of(list(code_of), codes)
    if not all(isinstance(key, str) for key in code_of):  # True and 1.0 would hide behind 1.
        for key in dict(zip(map(type, keys), keys, strict=True)).values():
            _name(key)
    are_integers = not any(isinstance(key, str) for key in code_of)
    return Keys.of(list(map(_name, code_of)), codes)._replace(are_integers=are_integers)


def _from_integers(keys: np.ndarray[Any, Any]) -> Keys:
    if len(keys) <= _FEW:
        return from_objects(keys.tolist())
    shares = threads.shares(len(keys), _SHARE)
    ends = threads.in_threads(lambda cut: (int(keys[cut].min()), int(keys[cut].max())), shares)
    low, high = min(ends)[0], max(end for _, end in ends)
    if high - low > 8 * len(keys) + 1000 or high - low >= 2**31:
        if len(keys) > _CHUNK and importlib.util.find_spec("pyarrow"):  # Hashing beats sorting.
            return hashed(pa.chunked_array([keys.astype(keys.dtype.newbyteorder("="), copy=False)]))
        distinct, positions = np.unique(keys, return_inverse=True)
        return Keys.of(list(map(str, distinct.tolist())), positions)
    codes = np.empty(len(keys), np.int32)
    wide = np.uint64 if keys.dtype.kind == "u" else np.int64
    subtract = functools.partial(np.subtract, dtype=wide, casting="unsafe")
    threads.in_threads(lambda cut: subtract(keys[cut], wide(low), out=codes[cut]), shares)
    if high - low < len(keys) // 64:  # Naming them all costs less than finding which occur.
        return Keys.of(list(map(str, range(low, high + 1))), codes)
    used, codes = _rank(codes, high - low + 1)
    return Keys.of([str(low + i) for i in used.tolist()], codes)


def _rank(codes: Codes, size: int) -> tuple[np.ndarray[Any, Any], Codes]:
    """The codes that occur, and each one's position among them."""
    occurs, rank = np.zeros(size, bool), np.empty(size, np.int32)
    occurs[codes] = True
    used = np.flatnonzero(occurs)
    rank[used] = np.arange(len(used))
    return used, rank[codes]


def is_arrow(keys: Any) -> bool:
    """Whether this is a column that pyarrow can read without a Python object for each row."""
    exports = hasattr(keys, "__arrow_c_stream__") or hasattr(keys, "__arrow_c_array__")
    if not exports or values.column_names(keys) or isinstance(getattr(keys, "dtype", 0), np.dtype):
        return False
    return importlib.util.find_spec("pyarrow") is not None


def _from_arrow(keys: Any, quicker: Numbering) -> Keys:
    try:
        column = pa.chunked_array([keys] if isinstance(keys, pa.Array) else keys)
    except pa.ArrowException:  # Such as categories that mix text and integers.
        return from_objects(list(keys))
    if column.null_count:
        raise TypeError("keys must be text or integers, got None")
    if pa.types.is_integer(column.type):
        return _integers(column.to_numpy(), quicker)

    if pa.types.is_dictionary(column.type):  # Chunks can hold more names than their index type.
        column = column.cast(pa.dictionary(pa.int32(), column.type.value_type))
        return hashed(column)._replace(are_integers=pa.types.is_integer(column.type.value_type))
    return quicker(column) or hashed(column)


def hashed(column: Any, argument: str = "keys") -> Keys:
    def encode(cut: slice) -> Any:
        share = column[cut].dictionary_encode()
        return share.chunk(0) if share.num_chunks == 1 else share.combine_chunks()

    def renumber(i: int) -> None:
        numbers = joint.indices[starts[i] : starts[i + 1]].to_numpy()
        numbers.take(encoded[i].indices.to_numpy(), out=codes[shares[i]], mode="clip")

    shares, codes = threads.shares(len(column), _SHARE), np.empty(len(column), np.int32)
    encoded = threads.in_threads(encode, shares)
    joint = pa.concat_arrays([share.dictionary for share in encoded]).dictionary_encode()
    starts = np.cumsum([0, *(len(share.dictionary) for share in encoded)])
    threads.in_threads(renumber, range(len(shares)))
    return Keys.of(list(map(_name, joint.dictionary.to_pylist())), codes, argument)
