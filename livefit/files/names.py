"""Find a table's columns by name or number, and list them for a message."""

import difflib

from livefit.files import cells
from livefit.files.cells import folded
from livefit.files.problems import ColumnError, quoted
from livefit.files.tables import Table

_LISTED = 40


def label(table: Table, j: int) -> str:
    return table.names[j] or f"column {j + 1}"


def filled(table: Table) -> list[int]:
    """Return the columns that hold anything, except the row numbers that pandas and R put first."""
    numbers = [row[0].strip(cells.PADDING) for row in table.sample]
    counting = all(map(str.isdecimal, numbers)) and not table.names[0] and any(table.names)
    return [
        j
        for j, name in enumerate(table.names)
        if name or any(j < len(row) and cells.trimmed(row[j]) for row in table.sample)
        if j or not counting
    ]


def find(table: Table, name: str) -> list[int]:
    """Return the position of a column, by name or number. "Date+Time" has several."""
    for same in (str, folded):
        found = [j for j in range(len(table.names)) if same(label(table, j)) == same(name)]
        if name.isdecimal():  # A number in the header names a column only if that has cells.
            rows = table.sample or [[]]
            found = [j for j in found if any(row[j : j + 1] != [""] for row in rows)]
        if len(found) > 1:
            places = " and ".join(str(j + 1) for j in found)
            raise ColumnError(f"{quoted(name)} names columns {places}: give the number")
        if found:
            return found
    if name.isdecimal() and 1 <= int(name[:9]) <= len(table.names):
        return [int(name) - 1]
    if "+" in name and all(parts := name.split("+")):
        return [j for part in parts for j in find(table, part.strip())]
    near = difflib.get_close_matches(name, table.names, 1)
    hint = f" Did you mean {quoted(near[0])}?" if near else ""
    raise ColumnError(f"there is no column {quoted(name)}.{hint} {listing(table)}")


def has(table: Table, name: str) -> bool:
    """Tell whether a column has this name. A column's number does not count."""
    known = {folded(label(table, j)) for j in range(len(table.names))}
    return folded(name) in known or set(map(folded, name.split("+"))) <= known


def listing(table: Table) -> str:
    named = [f"{j + 1} {quoted(table.names[j])}".removesuffix(" ''") for j in filled(table)]
    return f"The columns are: {', '.join(named[:_LISTED])}{', ...' * (len(named) > _LISTED)}"
