"""Find the samples in the protobuf of Prometheus' remote write 1.0.

A request has series in field 1. A series has labels in 1 and samples in 2. A label has its name
in 1 and its value in 2, and a sample its value in 1 and its time in 2.
"""

from typing import NamedTuple

import numpy as np

from livefit.core.kernels.digests import Bytes, IdRoom, Text, digest
from livefit.core.kernels.entries import entry
from livefit.core.kernels.hashing import WordRoom
from livefit.core.kernels.jit import inlined
from livefit.core.numerics.arrays import CountTable

# Of a sample: where its series starts and stops, and its time in milliseconds.
START, STOP, MILLISECONDS, PLACES = range(4)
MALFORMED, NO_ROOM = -1, -2

_VARINT, _EIGHT_BYTES, _BYTES, _FOUR_BYTES = 0, 1, 2, 5
_FIRST, _SECOND = 1 << 3 | _BYTES, 2 << 3 | _BYTES
_VALUE, _TIME = 1 << 3 | _EIGHT_BYTES, 2 << 3 | _VARINT
_STALE = np.uint64(0x7FF0000000000002)  # The NaN that says that a series has ended.


class Samples(NamedTuple):
    places: CountTable
    values: IdRoom  # The bits of doubles.
    series: WordRoom  # A digest of the labels.


@inlined
def _varint(data: Bytes, i: int, stop: int) -> tuple[int, int]:
    """Its value and its end, which lies past `stop` if it is cut short."""
    value = np.uint64(0)
    for k in range(min(stop - i, 10)):
        value |= np.uint64(data[i + k] & 0x7F) << np.uint64(7 * k)
        if data[i + k] < 0x80:
            return int(np.int64(value)), i + k + 1
    return 0, stop + 1


@inlined
def _field(data: Bytes, i: int, stop: int) -> tuple[int, int, int]:
    """Its tag, and where its content starts and ends. That is past `stop` if it is malformed."""
    tag, start = _varint(data, i, stop)
    kind, end = tag & 7, stop + 1
    if kind == _BYTES:
        size, start = _varint(data, start, stop)
        end = start + size if 0 <= size <= stop else end
    elif kind == _VARINT:
        end = _varint(data, start, stop)[1]
    elif kind == _EIGHT_BYTES or kind == _FOUR_BYTES:  # noqa: SIM109
        end = start + (8 if kind == _EIGHT_BYTES else 4)
    return tag, start, end if tag >= 8 else stop + 1


@inlined
def _series(text: Text, start: int, stop: int, out: Samples, count: int) -> int:
    """Append its samples, and return how many there are now."""
    data, first, i, series = text.data, count, start, (np.uint64(0), np.uint64(0))
    while i < stop:
        tag, j, i = _field(data, i, stop)
        if i > stop:
            return MALFORMED
        if tag == _FIRST:
            series = digest(text, j, i, series)
        if tag != _SECOND:
            continue
        value, time = np.uint64(0), 0
        while j < i:
            tag, content, j = _field(data, j, i)
            if j > i:
                return MALFORMED
            value = text.words[content] if tag == _VALUE else value
            time = _varint(data, content, j)[0] if tag == _TIME else time
        if value == _STALE:
            continue
        if count == len(out.values):
            return NO_ROOM
        out.values[count], place = value, out.places[count]
        place[START], place[STOP], place[MILLISECONDS] = start, stop, time
        count += 1
    for k in range(first, count):
        out.series[k, 0], out.series[k, 1] = series
    return count


@entry
def find_samples(text: Text, out: Samples) -> int:
    """Returns how many there are, or MALFORMED, or NO_ROOM."""
    i = count = 0
    while i < len(text.data) and count >= 0:
        tag, start, i = _field(text.data, i, len(text.data))
        if i > len(text.data):
            return MALFORMED
        if tag == _FIRST:
            count = _series(text, start, i, out, count)
    return count


@entry
def find_labels(series: Bytes, out: CountTable) -> int:
    """Write where each name and value starts and ends. Returns as `find_samples` does."""
    i = count = 0
    while i < len(series):
        tag, j, i = _field(series, i, len(series))
        if tag != _FIRST:
            continue
        if count == len(out):
            return NO_ROOM
        out[count] = 0
        while j < i:
            tag, start, j = _field(series, j, i)
            if j > i:
                return MALFORMED
            if tag == _FIRST or tag == _SECOND:  # noqa: SIM109
                out[count, 2 * (tag == _SECOND)], out[count, 2 * (tag == _SECOND) + 1] = start, j
        count += 1
    return count
