"""The errors that reading can raise, and the count of rows that it left out."""

from collections.abc import Callable, Sequence
from typing import Any

LINES_SHOWN = 3


class FileError(ValueError):
    """The file cannot be read, or not without guessing."""


class ColumnError(ValueError):
    """The columns that were asked for are not there."""


class FlagError(ValueError):
    """A flag cannot apply to this file or to these columns."""


def quoted(text: object) -> str:
    return repr(str(text)[:40]) + "..." * (len(str(text)) > 40)


class LeftOut:
    """Counts the rows that were not used, and keeps the first line numbers for each reason."""

    def __init__(self, on_first: Callable[[str], None] = lambda _: None) -> None:
        self.counts: dict[str, int] = {}
        self.lines: dict[str, list[int]] = {}
        self._on_first = on_first

    def add(self, reason: str, lines: Sequence[int] | Any, count: int | None = None) -> None:
        if count := len(lines) if count is None else count:
            is_new, known = reason not in self.counts, self.lines.get(reason, [])
            self.counts[reason] = self.counts.get(reason, 0) + count
            self.lines[reason] = sorted([*known, *map(int, lines[:LINES_SHOWN])])[:LINES_SHOWN]
            if is_new:
                self._on_first(f"Left out {self._describe(reason)}")

    def as_json(self) -> dict[str, Any]:
        return {why: {"rows": n, "lines": self.lines[why]} for why, n in self.counts.items()}

    def __bool__(self) -> bool:
        return bool(self.counts)

    def __str__(self) -> str:
        total = sum(self.counts.values())
        head = f"Left out {total:,} row{'s' * (total != 1)}:"
        return "\n".join([head, *(f"  {self._describe(reason)}" for reason in self.counts)])

    def _describe(self, reason: str) -> str:
        count, lines = self.counts[reason], self.lines[reason]
        more = ", ..." * (count > len(lines))
        where = f" (line{'s' * (count > 1)} {', '.join(map(str, lines))}{more})" if lines else ""
        return f"{count:,}: {reason}{where}"
