"""Tags, or Prometheus' labels, as a member's key such as `host=db1,path=/var`."""

import fnmatch
import hashlib
import re
import reprlib
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from livefit.core.inputs.keys import MAX_KEY_LENGTH

type Where = Mapping[str, str] | Iterable[str] | str | None

_ESCAPES = str.maketrans({each: f"\\{each}" for each in "\\,="})
_PART = r"(?:[^\\,=]|\\.)"
_TAG = re.compile(f"({_PART}+)=({_PART}*)(?:,|\\Z)", re.DOTALL)
_ESCAPED = re.compile(r"\\(.)", re.DOTALL)


def key_of(tags: Mapping[str, str]) -> str:
    """If they are too long for a key, the longest give way to a digest of all, as the tag `_id`."""
    parts = ["=".join(part.translate(_ESCAPES) for part in tag) for tag in sorted(tags.items())]
    if len(key := ",".join(parts)) <= MAX_KEY_LENGTH:
        return key
    kept = {mark := "_id=" + hashlib.blake2b(key.encode(), digest_size=8).hexdigest()}
    room = MAX_KEY_LENGTH - len(mark)
    for part in sorted(parts, key=len):
        if (room := room - len(part) - 1) >= 0:
            kept.add(part)
    return ",".join(part for part in [*parts, mark] if part in kept)


def tags_of(key: str) -> dict[str, str]:
    """Empty for a key of any other form."""
    tags, start = {}, 0
    while start < len(key):
        if not (found := _TAG.match(key, start)):
            return {}
        name, value = (
            _ESCAPED.sub(r"\1", part) if "\\" in part else part for part in found.groups()
        )
        tags[name], start = value, found.end()
    return tags


def parse_where(where: Any) -> list[str]:
    """From a mapping of tags to shell patterns, or from texts such as "host=db*"."""
    if isinstance(where, Mapping):
        where = [f"{name}={pattern}" for name, pattern in where.items()]
    conditions = [where] if isinstance(where, str) else list(where or ())
    for each in conditions:
        if not (isinstance(each, str) and each.find("=") > 0):
            raise ValueError(f"where must look like host=db1, got {reprlib.repr(each)}")
    return conditions


def selector(where: Iterable[str]) -> Callable[[str], bool]:
    """Tells whether a key meets all the conditions. A tag that it lacks counts as empty."""
    conditions = [each.split("=", 1) for each in parse_where(where)]

    def is_selected(key: str) -> bool:
        tags = tags_of(key)
        return all(
            tags.get(name, "") == pattern or fnmatch.fnmatchcase(tags.get(name, ""), pattern)
            for name, pattern in conditions
        )

    return is_selected


def selected(keys: list[str], where: Iterable[str]) -> list[str]:
    return list(filter(selector(where), keys)) if where else keys
