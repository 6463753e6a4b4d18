"""A fleet's table, in pages."""

import numpy as np

from livefit.core.estimate import STATUSES
from livefit.core.readings.results import Columns, status_column, text_column
from livefit.errors import ServerError
from livefit.v1 import livefit_pb2 as pb

_STATUS_CODES = dict(zip(STATUSES, pb.Status.values()[1:], strict=True))
_COUNTS = ("n", "skipped")


def page_to(table: Columns) -> pb.GetFleetTableResponse:
    statuses = [_STATUS_CODES[status] for status in table.status]
    page = pb.GetFleetTableResponse(keys=table.key.tolist(), statuses=statuses)
    for name, column in table.items():
        if name not in ("key", "status"):
            page.columns.add(name=name, values=column.tolist())
    return page


def table_from(pages: list[pb.GetFleetTableResponse]) -> Columns:
    if len({tuple(column.name for column in page.columns) for page in pages}) > 1:
        raise ServerError("the fleet's terms changed while its table was read")
    table = Columns(key=text_column([key for page in pages for key in page.keys[:]]))
    for parts in zip(*(page.columns for page in pages), strict=True):
        name, column = parts[0].name, np.concatenate([np.asarray(part.values) for part in parts])
        table[name] = column.astype(np.int64) if name in _COUNTS else column
    codes = np.concatenate([np.asarray(page.statuses, int) for page in pages])
    table["status"] = status_column(codes - pb.STATUS_OK)
    return table
