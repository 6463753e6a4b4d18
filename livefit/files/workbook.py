"""Read one sheet of an xlsx workbook."""

import zipfile
from collections.abc import Iterator
from datetime import datetime
from itertools import islice
from typing import Any, BinaryIO

lazy import openpyxl
lazy from openpyxl.styles.numbers import is_datetime
lazy from openpyxl.utils.datetime import to_excel

from livefit.files import layout
from livefit.files.cells import folded
from livefit.files.problems import FileError, LeftOut
from livefit.files.shape import ABOVE, Footer, Row
from livefit.files.source import require_ratio
from livefit.files.tables import Block, Marks, Table, as_text, blocks_of, picked

_LARGEST = 2**30
_RATIO, _FLOOR = 100, 2**23
_LAST_ROW = 2**20  # A spreadsheet has no more.
_USUAL_WIDTH = 256


class Workbook(Table):
    """The sheet that was named, or else the only one that has the wanted columns."""

    def __init__(self, file: BinaryIO, wanted: set[str], sheet: str | None, skip: int) -> None:
        parts = zipfile.ZipFile(file).infolist()
        if (size := sum(part.file_size for part in parts)) > _LARGEST:
            raise FileError("the workbook unpacks to more than 1 GiB: save it as CSV")
        require_ratio(size, file.seek(0, 2), _RATIO, _FLOOR)
        sheets = openpyxl.load_workbook(file, read_only=True, data_only=True).worksheets
        found = {}
        for each in sheets:
            named = folded(each.title) == folded(sheet) if sheet else each.sheet_state == "visible"
            if named and (table := layout.of_rows(_head(each, skip), wanted)):
                found[each.title] = each, table
        fitting = {k: v for k, v in found.items() if wanted <= set(map(folded, v[1].names))}
        if len(fitting or found) != 1 and (fitting or not found):
            listed = ", ".join(map(repr, fitting or [each.title for each in sheets]))
            trouble = "several sheets hold such a table" if fitting else "found no table of numbers"
            raise FileError(f"{trouble}: choose one of {listed} with --sheet")
        self._sheet, self._layout = next(iter((fitting or found).values()))
        self.names, self.sample, self._skip = self._layout.names, self._layout.sample, skip

    def blocks(self, wanted: list[int], marks: Marks, left_out: LeftOut) -> Iterator[Block]:
        left_out.add(ABOVE, [self._skip + i + 1 for i in self._layout.above])
        # openpyxl fills in every cell up to a row's last, so far columns are cut off.
        width = max(wanted[-1] + 1, min(len(self.names), _USUAL_WIDTH))
        if width > max(_USUAL_WIDTH, 10 * len(self._layout.shape.filled)):
            raise FileError(f"column {width:,} has cells, and most before it are empty: move it")
        start = self._skip + self._layout.start
        texts = (list(map(_text, row)) for row in _cells(self._sheet, start, width))
        rows = enumerate(texts, start + 1)
        footer = Footer(self._layout.shape, self.names, left_out)
        data = footer.removed_from(row for row in rows if any(map(str.strip, row[1])))
        yield from blocks_of(picked(data, wanted), wanted)
        footer.finish()


def _head(sheet: Any, skip: int) -> list[Row]:
    """Return the first rows, each as wide as the widest."""
    sheet.reset_dimensions()  # Some programs write wrong ones.
    rows, width = [], 0
    for cells in islice(_cells(sheet, skip, None), layout.HEAD_ROWS):
        row = list(map(_text, cells))
        rows.append(row if any(row[_USUAL_WIDTH:]) else row[:_USUAL_WIDTH])
        width = max(width, len(rows[-1]))
        if width * len(rows) > layout.HEAD_CELLS:
            break
    return [row + [""] * (width - len(row)) for row in rows]


def _cells(sheet: Any, skip: int, width: int | None) -> Iterator[tuple[Any, ...]]:
    """Yield each row's cells, up to `width`."""
    rows = sheet.iter_rows(min_row=skip + 1, max_col=width)
    previous = None
    for row in islice(rows, max(_LAST_ROW - skip, 0)):
        yield () if row is previous else row  # openpyxl fills a gap with one empty row, repeated.
        previous = row
    if next(rows, None) is not None:
        raise FileError(f"the sheet has a cell below row {_LAST_ROW:,}, the last that can exist")


def _text(cell: Any) -> str:
    if (value := cell.value) is None:
        return ""
    # openpyxl gives a time past 24 hours as one of the calendar's first dates.
    if (
        isinstance(value, datetime)
        and value.year <= cell.parent.parent.epoch.year + 1
        and is_datetime(cell.number_format.lower()) == "time"
    ):
        days = int(to_excel(value, cell.parent.parent.epoch))
        return f"{24 * days + value.hour}:{value:%M:%S.%f}"
    return as_text(value)
