"""Batches of rows.

A packed `repeated double` is an array's own bytes behind a short prefix, so requests are put
together here without filling a message. Protobuf reads two requests that are joined end to end as
one with the rows of both, which is how the client gathers small batches.
"""

import functools

import numpy as np

from livefit.core.layout import Floats
from livefit.core.rows import Labels, Rows, parse_rows
from livefit.v1 import livefit_pb2 as pb
from livefit.wire.model import labels_from, labels_to

_COLUMNS = (
    pb.Rows.X_FIELD_NUMBER,
    pb.Rows.Y_FIELD_NUMBER,
    pb.Rows.WEIGHT_FIELD_NUMBER,
    pb.Rows.AT_FIELD_NUMBER,
)


@functools.lru_cache(maxsize=1024)
def request_head(stream: str, predictors: int, labels: Labels) -> bytes:
    """A StreamRowsRequest with no rows yet."""
    rows = pb.Rows(predictors=predictors, labels=labels_to(labels))
    return pb.StreamRowsRequest(stream=stream, rows=rows).SerializeToString()


def request_body(rows: Rows, head: bytes = b"") -> bytes:
    """The bytes that add these rows to a StreamRowsRequest, behind `head`."""
    parts: list[bytes | memoryview] = []
    for number, column in zip(_COLUMNS, rows[:4], strict=True):
        if column is not None:
            packed = np.ascontiguousarray(column, "<f8").data.cast("B")
            parts += _prefix(number, len(packed)), packed
    prefix = _prefix(pb.StreamRowsRequest.ROWS_FIELD_NUMBER, sum(map(len, parts)))
    return b"".join([head, prefix, *parts])


def _prefix(number: int, length: int) -> bytes:
    prefix = [number << 3 | 2]
    while length >= 0x80:
        prefix.append(length & 0x7F | 0x80)
        length >>= 7
    return bytes([*prefix, length])


def as_table(flat: Floats, predictors: int) -> Floats:
    if len(flat) % predictors:
        raise ValueError(f"x must hold {predictors} values for each row, got {len(flat)} in all")
    return flat.reshape(-1, predictors)


def rows_from(message: pb.Rows) -> Rows:
    x, y, weight, at = (
        np.asarray(column, np.float64)
        for column in (message.x, message.y, message.weight, message.at)
    )
    table = as_table(x, message.predictors or 1)
    rows = parse_rows(table, y, weight if len(weight) else None, at if len(at) else None)
    return rows._replace(labels=labels_from(message.labels))
