"""What the text of one cell looks like, before anything is known of its column."""

import functools
import re
import unicodedata

# In lower case. Spreadsheets' errors stand for no reading too.
MISSING = (
    *(
        "",
        "na",
        "n/a",
        "n.a.",
        "n.a",
        "nan",
        "-nan",
        "nat",
        "null",
        "(null)",
        "none",
        "nil",
        "<na>",
    ),
    *("missing", "\\n", "-", "--", "---", "\N{EN DASH}", "\N{EM DASH}", "?", ".", "#n/a", "#na"),
    *("#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!", "#nv"),
)
PADDING = ' \t"\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{ZERO WIDTH SPACE}\ufeff\0'
GROUPING = " '\N{RIGHT SINGLE QUOTATION MARK}"
RAISED = "[²³¹⁰-⁹]"  # Powers and footnotes, which NFKC would turn into digits.
UNITS = "$€£¥%"

_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = re.compile(
    rf"(?i)(?:[a-z]{{3,9}},? )?(?:\d{{1,4}}[-/.] ?\d\d?[-/.] ?\d{{1,4}}"
    rf"|\d{{4}}-\d\d|\d\d?/\d{{4}}|\d{{8}}T\d{{6}}Z?"
    r"|\d\d?:\d\d"
    rf"|(?:\d{{1,4}}[a-z]{{0,2}}[-/. ]*)?{_MONTH}[-/. ]+\d\d?(?:[a-z]{{2}})?[-/, ]*\d*)"
    r"(?:(?:,? |[T_:.])[-+:.\d apmutcgz]*(?:,\d+ *$)?)?"
)


def group_pattern(mark: str) -> str:
    """Of what may separate the thousands in a number with this decimal mark."""
    return f"[{GROUPING}{',' if mark == '.' else '.'}]"


def number_pattern(mark: str) -> str:
    """Of a number with this decimal mark, for both Python and Arrow."""
    group = group_pattern(mark)
    whole = rf"(?:[1-9]\d{{0,2}}(?:{group}\d{{3}})+|[1-9]\d?(?:{group}\d\d)+{group}\d{{3}}|\d+)"
    return rf"(?i)^[-+]?(?:(?:{whole}(?:[{mark}]\d*)?|[{mark}]\d+)(?:e[-+]?\d+)?|inf|infinity)$"


_NUMBERS = {mark: re.compile(number_pattern(mark)) for mark in ".,"}
# After NFKC, these make a number of what accountants and typesetters write. For Python and Arrow.
REWRITES = (
    (f" ?[{UNITS}] ?", ""),
    ("^[\N{MINUS SIGN}\N{EN DASH}]", "-"),
    (r"^\((.*)\)$", r"-\1"),
    (r"^(.*\d)-$", r"-\1"),
)


def is_missing(cell: str) -> bool:
    return cell.strip(PADDING).lower() in MISSING


def marks_of(cell: str) -> set[str]:
    """The decimal marks with which it is a number."""
    if not any(map(str.isdecimal, cell)) or re.search(RAISED, cell):
        return set()
    bare = unicodedata.normalize("NFKC", cell).strip(PADDING)
    for pattern, replacement in REWRITES:
        bare = re.sub(pattern, replacement, bare)
    return {mark for mark, pattern in _NUMBERS.items() if pattern.match(bare)}


def is_date(cell: str) -> bool:
    return bool(_DATE.fullmatch(cell.strip(PADDING))) and not marks_of(cell)


@functools.lru_cache(maxsize=4096)
def is_value(cell: str) -> bool:
    return len(cell) < 100 and (bool(marks_of(cell)) or is_date(cell))


def folded(name: str) -> str:
    """Names that differ only in case or spaces are the same."""
    return " ".join(name.casefold().split())
