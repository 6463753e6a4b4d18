"""Topic filters."""

import re
from collections.abc import Callable, Sequence
from itertools import combinations, zip_longest

_FILTER = re.compile(r"(?:(?:\+|[^/+#]*)/)*(?:[+#]|[^/+#]*)")


def check(filters: Sequence[str]) -> None:
    for each in filters:
        if not (each and each.isprintable() and _FILTER.fullmatch(each)):
            raise ValueError(
                f"{each!r} is no topic filter: + stands for a level, and # for the rest"
            )
    for a, b in combinations(filters, 2):
        if _overlap(a, b):  # A broker may send a copy for each.
            raise ValueError(f"{a!r} and {b!r} overlap, so a message could count twice")


def matcher(filters: Sequence[str]) -> Callable[[str], object]:
    patterns = (re.escape(re.sub(r"^\$share/[^/]+/", "", each)) for each in filters)
    joined = "|".join(patterns).replace(r"\+", "[^/]*").replace(r"/\#", "(?:/.*)?")
    return re.compile(joined.replace(r"\#", ".*"), re.DOTALL).fullmatch


def _overlap(a: str, b: str) -> bool:
    for levels in zip_longest(a.split("/"), b.split("/")):
        if "#" in levels:
            return True
        if None in levels or ("+" not in levels and levels[0] != levels[1]):
            return False
    return True
