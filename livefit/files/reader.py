"""Turn a file's chosen columns into batches of rows for a regression."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from livefit.core.inputs.rows import Labels, Rows
from livefit.core.numerics.arrays import Floats, Ints
from livefit.files.fields import Field, read_fields, time_column
from livefit.files.formats import open_table
from livefit.files.hints import Hints
from livefit.files.names import filled, find, label, listing
from livefit.files.problems import ColumnError, FileError, LeftOut, quoted
from livefit.files.shape import ABOVE
from livefit.files.source import Source
from livefit.files.tables import Table


class Choice(NamedTuple):
    """The columns to fit, each by name or by number."""

    x: Sequence[str] = ()
    y: str | None = None
    weight: str | None = None
    at: str | None = None
    by: Sequence[str] = ()

    def names(self) -> list[str]:
        return [name for name in (*self.x, self.y, self.weight, self.at, *self.by) if name]


class RowReader:
    """Yields batches of usable rows, with their line numbers.

    If it is `clocked` and no column is chosen for x, then x is the time of arrival.
    """

    def __init__(
        self, source: Source, choice: Choice, hints: Hints, left_out: LeftOut, clocked: bool = False
    ) -> None:
        self._table = table = open_table(source, choice.names(), hints)
        self._live, self._hints, self._left_out = source.live, hints, left_out
        x, y = _completed(table, choice, clocked)
        timed = time_column(x, choice.at, hints)

        def field(name: str, is_axis: bool) -> Field:
            is_time = timed is not None and find(table, name) == find(table, timed)
            return Field(table, name, hints, self._live, is_time, is_axis)

        self._x = [field(name, True) for name in x]
        roles = {"y": y, "weight": choice.weight, "at": choice.at}
        self._others = {role: field(name, role == "at") for role, name in roles.items() if name}
        self._by = [j for name in choice.by for j in find(table, name)]
        if len({field.name for field in self._x}) < len(x):
            raise ColumnError("-x names a column twice")

    def __iter__(self) -> Iterator[tuple[Rows, Ints]]:
        fields, count = [*self._x, *self._others.values()], 0
        key_name = "+".join(label(self._table, j) for j in self._by)
        for block, values, missing, keys in read_fields(
            self._table, fields, self._by, [], self._hints, self._left_out, self._live
        ):
            lines, usable = block.lines, np.ones(len(block.lines), bool)
            for field, found, blank in zip(fields, values, missing, strict=True):
                if (absent := np.isnan(found) & usable).any():
                    what = field.parts[0].expected
                    self._left_out.add(f"{field.name} is missing", lines[absent & blank])
                    self._left_out.add(f"{field.name} is not {what}", lines[absent & ~blank])
                    usable &= ~absent
            if keys and "" in keys.names:
                blank = keys.codes == keys.names.index("")
                self._left_out.add(f"{key_name} is missing", lines[blank & usable])
                usable &= ~blank
            if not usable.all():
                values, lines = [found[usable] for found in values], lines[usable]
                keys = keys and keys._replace(codes=keys.codes[usable])
            if len(lines):
                count += len(lines)
                yield self._rows(values, lines)._replace(keys=keys), lines
        if not count:
            reasons = unread(fields) or [why for why in self._left_out.counts if why != ABOVE]
            raise FileError(": ".join(["no row has all its numbers", *reasons[:1]]))

    def _rows(self, values: list[Floats], lines: Ints) -> Rows:
        x = values[: len(self._x)]
        other = dict(zip(self._others, values[len(x) :], strict=True))
        weight = other.get("weight")
        if weight is not None and (weight < 0).any():
            raise FileError(f"the weight on line {lines[(weight < 0).argmax()]} is negative")
        names, y_name = tuple(field.name for field in self._x), self._others["y"].name
        clock = next((j for j, field in enumerate(self._x) if field.is_date), None)
        if not x:
            x, names, clock = [np.full(len(lines), time.time())], ("time",), 0
        table = x[0][:, None] if len(x) == 1 else np.array(x).T
        return Rows(table, other["y"], weight, other.get("at"), Labels(names, y_name, clock))


def unread(fields: list[Field]) -> list[str]:
    """Describe the first unreadable cell of each column that had one."""
    return [
        f"{quoted(part.name)} holds {quoted(part.example)}{part.advice}"
        for field in fields
        for part in field.parts
        if part.example
    ]


def _completed(table: Table, choice: Choice, clocked: bool) -> tuple[Sequence[str], str]:
    """Return x and y. One that was not named is filled in if the file leaves no choice."""
    taken = {j for name in choice.names() for j in find(table, name)}
    x, y, uses = choice.x, choice.y, Counter(table.names)
    free = [
        table.names[j] if table.names[j] and uses[table.names[j]] == 1 else str(j + 1)
        for j in filled(table)
        if j not in taken
    ]
    if clocked and not x and (y or len(free) == 1):
        return (), y or free[0]
    if not (x and y):
        if len(free) != (not x) + (not y):
            needed = " and ".join(flag for flag, given in (("-x", x), ("-y", y)) if not given)
            raise ColumnError(f"choose columns with {needed}. {listing(table)}")
        x, y = x or free[:1], y or free[-1]
    return x, y
