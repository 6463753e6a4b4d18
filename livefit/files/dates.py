"""Text as seconds since 1970, in each order of day, month and year. A time with no zone is UTC."""

import calendar
import contextlib
import math
import re
from datetime import date
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from livefit.core.inputs import values
from livefit.core.layout import Floats
from livefit.files.numbers import as_floats

ORDERS = ("dmy", "mdy", "ymd")
DAY = 86_400

_PARTS = (
    r"(?i)^(?P<day>.*?)(?:(?:^|,? +|[T_])(?P<h>\d\d?):(?P<m>\d\d)(?::(?P<s>\d\d(?:[.,]\d+)?))?"
    r" ?(?:(?P<half>[ap])\.? ?m\.?)? ?(?:Z|UTC|GMT)?"
    r" ?(?:(?P<sign>[-+])(?P<zh>\d\d?):?(?P<zm>\d\d)?)?(?P<year> \d{4})?)?$"
)
_RANGE = re.compile(r"(?:^| )(\d\d?):\d\d ?- ?(\d\d?):\d\d$")
_MONTHS = {"jan": 1, "feb": 2, "mar": 3, "apr": 4, "may": 5, "jun": 6, "jul": 7, "aug": 8}
_MONTHS |= {"sep": 9, "oct": 10, "nov": 11, "dec": 12}
_IDLE_WORD = re.compile(r"(mon|tue|wed|thu|fri|sat|sun)[a-z]*|st|nd|rd|th|of|at")


def from_arrow(column: Any) -> Floats:
    """From Arrow's timestamps, dates, times of day and durations."""
    if pa.types.is_time(column.type):
        return as_floats(column.cast(pa.time64("ns")).cast(pa.int64())) / 1e9
    return values.array(column.to_numpy(zero_copy_only=False), "a date")[0]


def read(text: Any, orders: tuple[str, ...]) -> dict[str, Floats]:
    """NaN where a cell is no date in that order. A time alone is seconds since midnight."""
    if _are_ranges(text.drop_null()[:50].to_pylist()):
        return dict.fromkeys(ORDERS, np.full(len(text), math.nan))
    for zone in (None, "UTC"):
        with contextlib.suppress(pa.ArrowInvalid):
            text[:8].cast(pa.timestamp("ns", zone))  # To fail soon.
            return dict.fromkeys(ORDERS, from_arrow(text.cast(pa.timestamp("ns", zone))))
    text = pc.utf8_normalize(text, "NFKC")
    text = pc.replace_substring_regex(text, r" (\d\d?)\.(\d\d)\.(\d\d)$", r" \1:\2:\3")
    text = pc.replace_substring_regex(text, r"^(\d{8}T\d\d)(\d\d)(\d\d)", r"\1:\2:\3")
    parts = pc.extract_regex(text, _PARTS)
    days = pc.binary_join_element_wise(*(pc.struct_field(parts, n) for n in ("day", "year")), "")
    days = days.fill_null("?").dictionary_encode()
    clock, distinct = _clock(parts), days.dictionary.to_pylist()
    stated = len(orders) == 1
    return {
        order: np.array([_midnight(day, order, stated) for day in distinct])[days.indices] + clock
        for order in ORDERS
    }


def _are_ranges(cells: list[str]) -> bool:
    """A span such as 10:00-11:00 would pass for a time and a zone, but zones do not move."""
    matches = filter(None, map(_RANGE.search, cells))
    return 0 < len(cells) == sum(int(match[2]) - int(match[1]) in (0, 1, -23) for match in matches)


def _clock(parts: Any) -> Floats:
    def number(name: str) -> Floats:
        field = pc.replace_substring(pc.struct_field(parts, name), ",", ".")
        return as_floats(pc.utf8_lpad(field, 1, "0"))

    def has(name: str, letter: str) -> Any:
        found = pc.equal(pc.utf8_lower(pc.struct_field(parts, name)), letter).fill_null(False)
        return found.to_numpy(zero_copy_only=False)

    hours, minutes, seconds = map(number, "hms")
    morning, afternoon = has("half", "a"), has("half", "p")
    valid = (
        (hours <= np.where(morning | afternoon, 12, np.where(has("day", ""), 99, 24)))
        & (minutes < 60)
        & (seconds < 61)
    )
    hours = np.where(morning | afternoon, hours % 12 + 12 * afternoon, hours)
    valid &= number("zh") <= 14
    offset = np.where(has("sign", "-"), -60, 60) * (60 * number("zh") + number("zm"))
    return np.where(valid, 3600 * hours + 60 * minutes + seconds - offset, math.nan)


def _midnight(text: str, order: str, stated: bool) -> float:
    if not text:
        return 0.0
    if len(text) > 40 or ":" in text:
        return math.nan
    words = [w for w in re.findall(r"[^\W\d]+|\d+", text.lower()) if not _IDLE_WORD.fullmatch(w)]
    if len(words) == 1 and len(words[0]) == 8:
        words = [words[0][:4], words[0][4:6], words[0][6:]]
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
        year = int(part["y"]) + (
            0
            if len(part["y"]) > 2
            else 2000
            if int(part["y"]) <= date.today().year % 100 + 20
            else 1900
        )
        month = _MONTHS.get(part["m"][:3]) or int(part["m"])
        return calendar.timegm(date(year, month, int(part["d"])).timetuple())
    except (ValueError, OverflowError):
        return math.nan
