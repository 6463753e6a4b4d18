"""Classify the text of one cell, without regard to its column."""

import functools
import re
import unicodedata

from livefit.core.inputs.missing import MISSING

PADDING = ' \t"\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{ZERO WIDTH SPACE}\ufeff\0'
TRAILING = PADDING + ",;"  # Some programs end a cell or a line with a second delimiter.
GROUPING = " '\N{RIGHT SINGLE QUOTATION MARK}"
RAISED = "[²³¹⁰-⁹]"  # Powers and footnotes, which NFKC would turn into digits.
SYMBOLS = "$€£¥%"
_LETTERS = "A-Za-z°℃℉\N{MICRO SIGN}\N{GREEK SMALL LETTER MU}\N{OHM SIGN}\u03a9"
# A number and its unit, as in "20.5 °C". Both Python and Arrow use this pattern.
QUANTITY = rf"^(?P<number>.*\d)[ \xa0]?(?P<unit>[{_LETTERS}][{_LETTERS}/·^²³]{{0,9}}[23]?)$"

_LONGEST_VALUE = 100
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = re.compile(
    rf"(?i)(?:[a-z]{{3,9}},? )?(?:\d{{1,4}}[-/.] ?\d\d?[-/.] ?\d{{1,4}}"
    rf"|\d{{4}}-\d\d|\d\d?/\d{{4}}|\d{{8}}T\d{{6}}Z?"
    r"|\d{1,5}:\d\d(?!\d)"
    rf"|(?:\d{{1,4}}[a-z]{{0,2}}[-/. ]*)?{_MONTH}[-/. ]+\d\d?(?:[a-z]{{2}})?[-/, ]*\d*)"
    r"(?:(?:,? |[T_:.])[-+:.\d apmutcgz]*(?:,\d+ *$)?)?"
)


def group_pattern(mark: str) -> str:
    """Return a pattern for what may separate thousands, given the decimal mark."""
    return f"[{GROUPING}{',' if mark == '.' else '.'}]"


def number_pattern(mark: str) -> str:
    """Return a pattern for a number with this decimal mark. Both Python and Arrow use it."""
    group = group_pattern(mark)
    whole = rf"(?:[1-9]\d{{0,2}}(?:{group}\d{{3}})+|[1-9]\d?(?:{group}\d\d)+{group}\d{{3}}|\d+)"
    return rf"(?i)^[-+]?(?:(?:{whole}(?:[{mark}]\d*)?|[{mark}]\d+)(?:e[-+]?\d+)?|inf|infinity)$"


_NUMBERS = {mark: re.compile(number_pattern(mark)) for mark in ".,"}
# Applied after NFKC, these turn what accountants and typesetters write into a plain number.
REWRITES = (
    (f" ?[{SYMBOLS}] ?", ""),
    ("^[\N{MINUS SIGN}\N{EN DASH}]", "-"),
    (r"^\((.*)\)$", r"-\1"),
    (r"^(.*\d)-$", r"-\1"),
)


def trimmed(cell: str) -> str:
    return cell.lstrip(PADDING).rstrip(TRAILING)


def is_missing(cell: str) -> bool:
    return trimmed(cell).lower() in MISSING


def marks_of(cell: str) -> set[str]:
    """Return the decimal marks with which the cell is a number."""
    if not any(map(str.isdecimal, cell)) or re.search(RAISED, cell):
        return set()
    bare = trimmed(unicodedata.normalize("NFKC", cell))
    for pattern, replacement in REWRITES:
        bare = re.sub(pattern, replacement, bare)
    return {mark for mark, pattern in _NUMBERS.items() if pattern.match(bare)}


def is_date(cell: str) -> bool:
    return bool(_DATE.fullmatch(trimmed(cell))) and not marks_of(cell)


@functools.lru_cache(maxsize=4096)
def is_value(cell: str) -> bool:
    """Tell whether the cell is a number or a date."""
    return len(cell) < _LONGEST_VALUE and (bool(marks_of(cell)) or is_date(cell))


@functools.lru_cache(maxsize=4096)
def unit_of(cell: str) -> str:
    """Return the unit that follows the cell's number, or "" if it is no such cell."""
    match = len(cell) < _LONGEST_VALUE and re.match(QUANTITY, trimmed(cell))
    return match["unit"] if match and marks_of(match["number"]) else ""


def folded(name: str) -> str:
    """Return a form that is equal for names that differ only in case or spaces."""
    return " ".join(name.casefold().split())
