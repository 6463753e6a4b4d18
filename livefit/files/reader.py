"""Turn a file's chosen columns into batches of rows for a regression."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from livefit.core.inputs import formula as formulas
from livefit.core.inputs.categories import Category
from livefit.core.inputs.rows import Labels, Rows
from livefit.core.numerics.arrays import Floats, Ints
from livefit.files.fields import Field, read_fields, time_column
from livefit.files.formats import open_table
from livefit.files.hints import Hints
from livefit.files.levels import Kind, kinds_in
from livefit.files.names import filled, find, has, label, listing
from livefit.files.problems import ColumnError, FileError, LeftOut, quoted
from livefit.files.shape import ABOVE
from livefit.files.source import Source
from livefit.files.tables import Table

CLOCK = "time"  # The name of the time of arrival.


class Choice(NamedTuple):
    """The columns to fit, each by name or by number."""

    x: Sequence[str] = ()
    y: str | None = None
    weight: str | None = None
    at: str | None = None
    by: Sequence[str] = ()
    formula: str | None = None  # In place of x and y.
    kind_of: Callable[[str], Kind] = lambda _: "either"  # What is known of a predictor, by name.

    def names(self) -> list[str]:
        return [name for name in (*self.x, self.y, self.weight, self.at, *self.by) if name]


class RowReader:
    """Yields batches of usable rows, with their line numbers.

    If it is `clocked`, x is the time of arrival where no column is chosen for it, and so is a
    formula's `time` where there is no such column.
    """

    def __init__(
        self, source: Source, choice: Choice, hints: Hints, left_out: LeftOut, clocked: bool = False
    ) -> None:
        self._live, self._hints, self._left_out = source.live, hints, left_out
        kinds = kinds_in(choice.formula) if choice.formula else {}
        sure = [name for name in kinds if not (clocked and name == CLOCK)]
        response = choice.formula and formulas.parse(choice.formula).response.first.column
        choice = choice._replace(x=sure, y=response) if response else choice
        self._table = table = open_table(source, choice.names(), hints)
        if response:
            x: Sequence[str] = [name for name in kinds if name in sure or has(table, name)]
            y = response
        else:
            x, y = _completed(table, choice, clocked)
        timed = time_column([n for n in x if kinds.get(n) != "levels"], choice.at, hints)

        def field(name: str, is_axis: bool, kind: Kind = "numbers") -> Field:
            is_time = timed is not None and find(table, name) == find(table, timed)
            return Field(table, name, hints, self._live, is_time, is_axis, kind)

        def predictor(name: str) -> Field:
            said = kinds.get(name, "either")
            known = choice.kind_of(name if response else label(table, find(table, name)[0]))
            return field(name, True, known if said == "either" else said)

        self._x = [predictor(name) for name in x]
        roles = {"y": y, "weight": choice.weight, "at": choice.at}
        self._others = {role: field(name, role == "at") for role, name in roles.items() if name}
        self._by = [j for name in choice.by for j in find(table, name)]
        in_file = [each.name for each in self._x]
        if len(set(in_file)) < len(x) or (response and self._others["y"].name in in_file):
            raise ColumnError(f"{'--formula' if response else '-x'} names a column twice")
        # A formula's columns keep its spelling.
        self._read, self._y_name = (
            list(x) if response else in_file,
            response or self._others["y"].name,
        )
        self._names = list(kinds) if response else in_file or [CLOCK]

    def __iter__(self) -> Iterator[tuple[Rows, Ints]]:
        fields, count = [*self._x, *self._others.values()], 0
        key_name = "+".join(label(self._table, j) for j in self._by)
        for block, values, missing, keys, categories in read_fields(
            self._table, fields, self._by, [], self._hints, self._left_out, self._live
        ):
            lines, usable = block.lines, np.ones(len(block.lines), bool)
            for field, found, blank in zip(fields, values, missing, strict=True):
                if (absent := np.isnan(found) & usable).any():
                    what = field.expected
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
                yield self._rows(values, categories, lines)._replace(keys=keys), lines
        if not count:
            reasons = unread(fields) or [why for why in self._left_out.counts if why != ABOVE]
            raise FileError(": ".join(["no row has all its numbers", *reasons[:1]]))

    def _rows(self, values: list[Floats], categories: list[Category | None], lines: Ints) -> Rows:
        other = dict(zip(self._others, values[len(self._x) :], strict=True))
        weight = other.get("weight")
        if weight is not None and (weight < 0).any():
            raise FileError(f"the weight on line {lines[(weight < 0).argmax()]} is negative")
        read = zip(values, categories, (field.is_date for field in self._x), strict=False)
        by_name = dict(zip(self._read, read, strict=True))
        arrival = np.broadcast_to(time.time(), len(lines)), None, True
        chosen = [by_name.get(name, arrival) for name in self._names]
        # `y ~ 1` has one predictor, which it ignores.
        x, levels, are_times = zip(*chosen or [(np.zeros(len(lines)), None, False)], strict=True)
        clock = are_times.index(True) if any(are_times) else None
        table = x[0][:, None] if len(x) == 1 and self._x else np.array(x).T
        labels = Labels(
            tuple(self._names) or None, self._y_name, clock, levels if any(levels) else None
        )
        return Rows(table, other["y"], weight, other.get("at"), labels)


def unread(fields: list[Field]) -> list[str]:
    """Describe the first unreadable cell of each column that had one."""
    return [
        f"{quoted(part.name)} holds {quoted(part.example)}{part.advice}"
        + ". If it is a level, put factor() around the column in a --formula" * field.may_be_levels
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
