"""Which line of a file a sampled row came from."""

from collections import deque
from typing import Any

import numpy as np

lazy from livefit.core.inputs.rows import Rows

_RECENT_ROWS = 10**6


class Lines:
    """A sampled row's position tells, unless a window or a restart has numbered the rows afresh.

    It is then sought by its values among the last million.
    """

    def __init__(self, renumbers: bool) -> None:
        self._renumbers, self._count = renumbers, 0
        self._column, self._has_numbers = 0, True
        self._recent = deque[tuple[Any, Any, Any]]()
        self._runs: list[Any] = []  # Each run of consecutive lines, as its first position and line.

    def note(self, rows: Rows, lines: Any) -> None:
        if self._renumbers:
            # The code of a level changes as others appear.
            levels = rows.labels.categories or [None]
            self._column = next((j for j, each in enumerate(levels) if not each), self._column)
            self._has_numbers = not all(levels)
            self._recent.append((rows.x[:, self._column], rows.y, lines))
            self._count += len(lines)
            while self._count - len(self._recent[0][2]) > _RECENT_ROWS:
                self._count -= len(self._recent.popleft()[2])
        else:
            starts = np.flatnonzero(np.diff(lines, prepend=-2) != 1)
            self._runs.append([self._count + starts, lines[starts]])
            self._count += len(lines)

    def name(self, d: Any, i: int) -> str:
        if self._runs:
            positions, lines = np.hstack(self._runs)
            run = positions.searchsorted(d.rows[i], "right") - 1
            return f"line {lines[run] + d.rows[i] - positions[run]}"
        for x, y, lines in reversed(self._recent):
            has_x = (x == np.ravel(d.x[i])[self._column]) if self._has_numbers else True
            if len(found := lines[has_x & (y == d.y[i])]):
                return f"line {found[-1]}"
        return "a row"
