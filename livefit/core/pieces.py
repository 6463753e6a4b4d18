"""Work on long lists in pieces, since one call on a million items stops all other threads."""

import json
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any

_PIECE, _SAMPLED = 2**14, 2**7


def pieces[Items: Sequence[Any]](items: Items, size: int = _PIECE) -> Iterator[Items]:
    for start in range(0, len(items), size):
        yield items[start : start + size]  # type: ignore[misc]


def sorted_with(ordered: list[str], others: list[str]) -> list[str]:
    """A sample sort of both lists, of which the first is sorted."""
    if len(ordered) + len(others) <= _PIECE:
        return sorted(ordered + others)
    runs = [ordered, *(sorted(piece) for piece in pieces(others))]
    sample = sorted(chain.from_iterable(run[::_SAMPLED] for run in runs))
    whole, starts = list[str](), [0] * len(runs)
    for bound in [*sample[:: _PIECE // _SAMPLED], None]:
        stops = [len(run) if bound is None else bisect_left(run, bound) for run in runs]
        parts = zip(runs, starts, stops, strict=True)
        whole += sorted(chain.from_iterable(run[start:stop] for run, start, stop in parts))
        starts = stops
    return whole


def to_json(value: Any, separators: tuple[str, str] = (", ", ": ")) -> str:
    """As `json.dumps`, for dictionaries that may hold long lists."""
    comma, colon = separators
    if isinstance(value, dict):
        fields = (json.dumps(name) + colon + to_json(v, separators) for name, v in value.items())
        return f"{{{comma.join(fields)}}}"
    if isinstance(value, list):
        parts = (json.dumps(piece, separators=separators) for piece in pieces(value, _PIECE // 16))
        return f"[{comma.join(part[1:-1] for part in parts)}]"
    return json.dumps(value, separators=separators)
