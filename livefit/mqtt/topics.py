"""Check topic filters, and match topics against them."""

import re
from collections.abc import Callable, Sequence
from itertools import combinations, zip_longest

_FILTER = re.compile(r"(?:(?:\+|[^/+#]*)/)*(?:[+#]|[^/+#]*)")
_SHARE = re.compile(r"^\$(?:share/[^/]+|queue)/")  # EMQX's $queue/ is a group without a name.


def check(filters: Sequence[str]) -> None:
    for each in filters:
        if not (_unshared(each) and each.isprintable() and _FILTER.fullmatch(each)):
            raise ValueError(
                f"{each!r} is no topic filter: + stands for a level, and # for the rest"
            )
    for a, b in combinations(filters, 2):
        if _overlap(_unshared(a), _unshared(b)):  # A broker may send a copy for each.
            raise ValueError(f"{a!r} and {b!r} overlap, so a message could count twice")


def is_shared(topic_filter: str) -> bool:
    """Whether the broker divides the filter's messages among a group of subscribers."""
    return bool(_SHARE.match(topic_filter))


def matcher(filters: Sequence[str]) -> Callable[[str], object]:
    """A function that tells whether a topic matches any of the filters."""
    patterns = (re.escape(_unshared(each)) for each in filters)
    joined = "|".join(patterns).replace(r"\+", "[^/]*").replace(r"/\#", "(?:/.*)?")
    return re.compile(joined.replace(r"\#", ".*"), re.DOTALL).fullmatch


def _unshared(topic_filter: str) -> str:
    return _SHARE.sub("", topic_filter)


def _overlap(a: str, b: str) -> bool:
    for levels in zip_longest(a.split("/"), b.split("/")):
        if "#" in levels:
            return True
        if None in levels or ("+" not in levels and levels[0] != levels[1]):
            return False
    return True
