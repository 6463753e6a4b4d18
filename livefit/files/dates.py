"""Read dates as seconds since 1970, and a time of day alone as seconds since midnight."""

import calendar
import contextlib
import math
import re
from datetime import date, datetime
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from livefit.core.inputs import epoch, values
from livefit.core.numerics.arrays import Floats
from livefit.files.clocks import DAY
from livefit.files.numbers import as_floats

ORDERS = ("dmy", "mdy", "ymd")

_PER_SECOND = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}
_EXCEL_1970 = 25_569
_PARTS = (
    r"(?i)^(?P<day>.*?)(?:(?:^|,? +|[T_])(?P<h>\d{1,5}):(?P<m>\d\d)(?::(?P<s>\d\d(?:[.,]\d+)?))?"
    r" ?(?:(?P<half>[ap])\.? ?m\.?)? ?(?P<zone>Z|UTC|GMT)?"
    r" ?(?:(?P<sign>[-+])(?P<zh>\d\d?):?(?P<zm>\d\d)?)?(?P<year> \d{4})?)?$"
)
_SPAN = re.compile(r"(?:^| )(\d\d?):(\d\d) ?- ?(\d\d?):(\d\d)$")
_MONTHS = {"jan": 1, "feb": 2, "mar": 3, "apr": 4, "may": 5, "jun": 6, "jul": 7, "aug": 8}
_MONTHS |= {"sep": 9, "oct": 10, "nov": 11, "dec": 12}
_IDLE_WORD = re.compile(r"(mon|tue|wed|thu|fri|sat|sun)[a-z]*|st|nd|rd|th|of|at")


class Times(NamedTuple):
    by_order: dict[str, Floats]  # A cell that is no date in an order has NaN there.
    local: Any  # Whether a cell has no zone: one bool for all, or an array.


def is_time_of_day(cell: str) -> bool:
    return bool(re.match(r"\s*\d{1,5}:", cell))


def from_arrow(column: Any) -> Floats:
    """Convert Arrow's timestamps, dates, times of day and durations."""
    if pa.types.is_time(column.type):
        return as_floats(column.cast(pa.time64("ns")).cast(pa.int64())) / 1e9
    return values.array(column.to_numpy(zero_copy_only=False), "a date")[0]


def from_unit(counts: Floats, unit: str) -> Floats:
    """Convert counts of a --time-unit. One that lies outside the calendar becomes NaN."""
    counts = np.clip(counts, -1e30, 1e30)  # So that nothing is infinite or overflows.
    if unit == "excel":  # A spreadsheet keeps a time to the millisecond.
        seconds = np.round((counts - _EXCEL_1970) * DAY, 3)
    else:
        seconds = counts / _PER_SECOND[unit]
    return np.where(epoch.in_seconds(seconds) == seconds, seconds, math.nan)


def period_of(pattern: str) -> float:
    """Return the seconds after which the times of a strptime format repeat."""
    directives = set(re.findall("%(.)", pattern))
    if directives & set("YyGcx"):
        return math.inf
    return 365 * DAY if directives & set("mbBdjUW") else DAY


def read_formatted(text: Any, pattern: str) -> Times:
    """Read with a strptime format. Without a year, the seconds count from the start of one."""
    prefix, full = ("", pattern) if period_of(pattern) == math.inf else ("1970 ", f"%Y {pattern}")
    # strptime would read "130" as 13:00 with %H%M, so fields that touch need all their digits.
    touching = re.findall(r"(?:%[YymdjHMS]){2,}", pattern)

    def seconds(cell: str) -> float:
        try:
            moment = datetime.strptime(prefix + cell, full)
        except ValueError:
            return math.nan
        padded = all(moment.strftime(run) in cell for run in touching)
        return values.number(moment, "a date") if padded else math.nan

    encoded = text.fill_null("").dictionary_encode()
    found = np.array(list(map(seconds, encoded.dictionary.to_pylist())))[encoded.indices]
    return Times({"": found}, not re.search("%:?[zZ]", pattern))


def read(text: Any, stated: str | None) -> Times:
    """Read dates in their usual forms. `stated` is the order that the user gave, if any."""
    for zone in (None, "UTC"):
        with contextlib.suppress(pa.ArrowInvalid):
            text[:8].cast(pa.timestamp("ns", zone))  # Most other forms fail here, and cheaply.
            found = from_arrow(text.cast(pa.timestamp("ns", zone)))
            return Times(dict.fromkeys(ORDERS, found), zone is None)
    text = pc.utf8_normalize(text, "NFKC")
    text = pc.replace_substring_regex(text, r" (\d\d?)\.(\d\d)\.(\d\d)$", r" \1:\2:\3")
    text = pc.replace_substring_regex(text, r"^(\d{8})T?(\d\d)(\d\d)(\d\d)", r"\1T\2:\3:\4")
    parts = pc.extract_regex(text, _PARTS)
    days = pc.binary_join_element_wise(*(pc.struct_field(parts, n) for n in ("day", "year")), "")
    days = days.fill_null("?").dictionary_encode()
    clock, distinct = _clock(parts), days.dictionary.to_pylist()
    by_order = {
        order: np.array([_midnight(day, order, bool(stated)) for day in distinct])[days.indices]
        + clock
        for order in ORDERS
    }
    return Times(by_order, _is(parts, "zone", "") & _is(parts, "sign", ""))


def are_spans(cells: list[str]) -> bool:
    """Tell spans such as 10:00-11:00 from times with a zone. A zone stays as the time moves."""
    matches = list(filter(None, map(_SPAN.search, cells)))
    if not 0 < len(cells) == len(matches):
        return False
    starts, ends = (np.array([60 * int(m[i]) + int(m[i + 1]) for m in matches]) for i in (1, 3))
    lengths = (ends - starts) % (24 * 60)
    if len(set(ends)) == 1:
        return len(set(starts)) == 1 and 0 < lengths[0] <= 60
    return len(set(lengths)) == 1 or len(set(ends)) > 2 or set(ends[:-1]) == set(starts[1:])


def _is(parts: Any, name: str, text: str) -> Any:
    found = pc.equal(pc.utf8_lower(pc.struct_field(parts, name)), text).fill_null(False)
    return found.to_numpy(zero_copy_only=False)


def _clock(parts: Any) -> Floats:
    """Return the seconds since midnight, less the zone's offset."""

    def number(name: str) -> Floats:
        field = pc.replace_substring(pc.struct_field(parts, name), ",", ".")
        return as_floats(pc.utf8_lpad(field, 1, "0"))

    hours, minutes, seconds = map(number, "hms")
    morning, afternoon = _is(parts, "half", "a"), _is(parts, "half", "p")
    most_hours = np.where(morning | afternoon, 12, np.where(_is(parts, "day", ""), math.inf, 24))
    valid = (hours <= most_hours) & (minutes < 60) & (seconds < 61) & (number("zh") <= 14)
    hours = np.where(morning | afternoon, hours % 12 + 12 * afternoon, hours)
    offset = np.where(_is(parts, "sign", "-"), -60, 60) * (60 * number("zh") + number("zm"))
    return np.where(valid, 3600 * hours + 60 * minutes + seconds - offset, math.nan)


def _midnight(text: str, order: str, stated: bool) -> float:
    """Return the start of a day, given as text. The text's own form can overrule `order`."""
    if not text:
        return 0.0
    if len(text) > 40 or ":" in text:
        return math.nan
    words = [w for w in re.findall(r"[^\W\d]+|\d+", text.lower()) if not _IDLE_WORD.fullmatch(w)]
    if len(words) == 1 and (len(words[0]) == 8 or (stated and len(words[0]) == 6)):
        digits = words[0]
        cut = len(digits) - 4 if order == "ymd" or not stated else 2
        words = [digits[:cut], digits[cut : cut + 2], digits[cut + 2 :]]
    months = [i for i, word in enumerate(words) if word[:3] in _MONTHS]
    years = [i for i, word in enumerate(words) if len(word) == 4 and word.isdigit()]
    if len(words) == 2 and len(years) == 1:  # A month stands for its first day.
        words, order = [words[years[0]], words[1 - years[0]], "1"], "ymd"
    elif years == [0]:
        order = "ymd"
    elif months and not (stated and order == "ymd"):
        order = "mdy" if months == [0] else "dmy"
    elif not stated and "." in text:  # Only days come first with dots.
        order = "dmy"
    elif order == "ymd" and years:
        return math.nan
    try:
        part = dict(zip(order, words, strict=True))
        year = int(part["y"])
        if len(part["y"]) <= 2:
            year += 2000 if year <= date.today().year % 100 + 20 else 1900
        month = _MONTHS.get(part["m"][:3]) or int(part["m"])
        return calendar.timegm(date(year, month, int(part["d"])).timetuple())
    except ValueError, OverflowError:
        return math.nan
