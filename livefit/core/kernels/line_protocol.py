"""Find the numeric fields in InfluxDB's line protocol."""
# ruff: noqa: SIM109 (compiled, `in` is a loop)

import math
from typing import NamedTuple

import numpy as np

from livefit.core.kernels.digests import Bytes, Text, digest
from livefit.core.kernels.entries import entry
from livefit.core.kernels.hashing import WordRoom
from livefit.core.kernels.jit import inlined, inner, product, product_error
from livefit.core.numerics.arrays import CountTable, Vector

# Of a field: where its line starts, where the measurement with its tags ends, where its own name
# starts and ends, and the line's timestamp.
LINE, SERIES_STOP, NAME, NAME_STOP, TICKS, PLACES = range(6)
NO_TIME = -(2**63)
# What is wrong with a line.
FINE, NO_FIELD, BAD_NAME, BAD_VALUE, BAD_TIME, NO_ROOM = range(6)

_NEWLINE, _SPACE, _COMMA, _EQUALS, _QUOTE, _BACKSLASH, _TAB, _RETURN, _HASH = b'\n ,="\\\t\r#'
_ZERO, _NINE, _POINT, _PLUS, _MINUS, _E, _I, _U, _T, _LOWER = b"09.+-eiut "
_POWERS = 10.0 ** np.arange(23)  # These are exact.
_MOST_DIGITS = 10**17
_BOOLEANS = np.array(
    [
        int.from_bytes(text, "little")
        for text in b"t T true True TRUE f F false False FALSE".split()
    ],
    np.uint64,
)


class Fields(NamedTuple):
    places: CountTable
    values: Vector  # NaN for a number with too many digits to convert here.
    series: WordRoom  # A digest of the measurement, the tags and the field's name.
    faults: CountTable  # Where each bad line starts, and what is wrong with it.


@inlined
def _at(data: Bytes, i: int) -> int:
    return int(data[i]) if i < len(data) else _NEWLINE


@inlined
def _past_blanks(data: Bytes, i: int) -> int:
    while _at(data, i) == _SPACE or _at(data, i) == _TAB or _at(data, i) == _RETURN:
        i += 1
    return i


@inlined
def _next(data: Bytes, i: int, a: int, b: int) -> int:
    """The next of these bytes that is not escaped, or a space, or the end of the line."""
    while True:
        byte = _at(data, i)
        if byte == a or byte == b or byte == _SPACE or byte == _NEWLINE:
            return i
        i += 1 + (byte == _BACKSLASH and _at(data, i + 1) != _NEWLINE)


@inlined
def _digits(data: Bytes, i: int, number: int, most: int) -> tuple[int, int]:
    """Where they stop, and the number that they continue: -1 once that has passed `most`."""
    while _ZERO <= _at(data, i) <= _NINE:
        number = 10 * number + (_at(data, i) - _ZERO) if 0 <= number <= most else -1
        i += 1
    return i, number


@inner
def _scaled(mantissa: int, exponent: int) -> float:
    """Rounded once, by carrying what the first rounding lost."""
    if mantissa < 0 or abs(exponent) >= len(_POWERS):
        return math.nan
    high, power = float(mantissa), _POWERS[abs(exponent)]
    low = float(mantissa - int(high))
    if exponent >= 0:
        return float(product(high, power) + (product_error(high, power) + low * power))
    rough = high / power
    lost = (high - product(rough, power)) - product_error(rough, power) + low
    return float(rough + lost / power)


@inner
def _value(text: Text, start: int, stop: int) -> tuple[bool, float]:
    """Whether it is a number or a boolean, and its value."""
    data, first = text.data, _at(text.data, start)
    if first > _NINE and stop - start < 8:
        word = text.words[start] & ((np.uint64(1) << np.uint64(8 * (stop - start))) - np.uint64(1))
        for k in range(len(_BOOLEANS)):
            if word == _BOOLEANS[k]:
                return True, 1.0 * (first | _LOWER == _T)
    start += first == _MINUS or first == _PLUS
    point, mantissa = _digits(data, start, 0, _MOST_DIGITS)
    i, count, exponent = point, point - start, 0
    if i + 1 == stop and (_at(data, i) == _I or (_at(data, i) == _U and first != _MINUS)):
        i += 1
    elif _at(data, i) == _POINT:
        i, mantissa = _digits(data, point + 1, mantissa, _MOST_DIGITS)
        count, exponent = count + i - point - 1, point + 1 - i
    if i < stop and _at(data, i) | _LOWER == _E:
        sign = _at(data, i + 1)
        start = i + 1 + (sign == _MINUS or sign == _PLUS)
        i, power = _digits(data, start, 0, 1000)
        count, mantissa = count * (i > start), mantissa if power >= 0 else -1
        exponent += -power if sign == _MINUS else power
    size = _scaled(mantissa, exponent)
    return count > 0 and i == stop, -size if first == _MINUS else size


@inlined
def _line(text: Text, start: int, out: Fields, count: int) -> tuple[int, int, int]:
    """Append its fields. Returns what is wrong, where it ends, and how many there are now."""
    data, first = text.data, count
    stop = _next(data, start, _SPACE, _SPACE)
    series, i = digest(text, start, stop, (np.uint64(0), np.uint64(0))), _past_blanks(data, stop)
    if _at(data, i) == _NEWLINE:
        return NO_FIELD, i, first
    while True:
        name, name_stop = i, _next(data, i, _EQUALS, _COMMA)
        if name_stop == name or _at(data, name_stop) != _EQUALS:
            return BAD_NAME, i, first
        i = name_stop + 1
        if _at(data, i) == _QUOTE:
            i += 1
            while i < len(data) and data[i] != _QUOTE:
                i += 1 + (data[i] == _BACKSLASH)
            i += 1
            if i > len(data) or _next(data, i, _COMMA, _RETURN) != i:
                return BAD_VALUE, name, first
        else:
            i = _next(data, i, _COMMA, _RETURN)
            is_number, value = _value(text, name_stop + 1, i)
            if not is_number or count == len(out.values):
                return NO_ROOM if is_number else BAD_VALUE, i, first
            place, out.values[count] = out.places[count], value
            place[LINE], place[SERIES_STOP], place[NAME], place[NAME_STOP] = (
                start,
                stop,
                name,
                name_stop,
            )
            out.series[count, 0], out.series[count, 1] = digest(text, name, name_stop, series)
            count += 1
        if _at(data, i) != _COMMA:
            break
        i += 1
    i, ticks = _past_blanks(data, i), NO_TIME
    if _at(data, i) != _NEWLINE:
        is_negative = _at(data, i) == _MINUS
        end, ticks = _digits(data, i + is_negative, 0, 9 * _MOST_DIGITS)
        if ticks < 0 or end == i + is_negative or _at(data, _past_blanks(data, end)) != _NEWLINE:
            return BAD_TIME, i, first
        i, ticks = end, -ticks if is_negative else ticks
    for k in range(first, count):
        out.places[k, TICKS] = ticks
    return FINE, i, count


@entry
def find_fields(text: Text, out: Fields) -> tuple[int, int]:
    """Returns how many fields and bad lines there are, or -1 fields if `out` lacks the room."""
    data, i, count, faults = text.data, 0, 0, 0
    while i < len(data):
        i = start = _past_blanks(data, i)
        if _at(data, i) != _NEWLINE and _at(data, i) != _HASH:
            fault, i, count = _line(text, start, out, count)
            if fault == NO_ROOM:
                return -1, faults
            if fault and faults < len(out.faults):
                out.faults[faults, 0], out.faults[faults, 1] = start, fault
            faults += fault != FINE
        while _at(data, i) != _NEWLINE:
            i += 1
        i += 1
    return count, faults
