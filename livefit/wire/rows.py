"""Batches of rows.

A packed `repeated double` is an array's own bytes behind a short prefix, so requests are put
together here without filling a message. Protobuf reads two requests that are joined end to end as
one with the rows of both, which is how the client gathers small batches.
"""

import functools
from array import array
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from livefit.core.inputs.categories import Categories
from livefit.core.inputs.keys import Keys
from livefit.core.inputs.rows import Labels, Rows, parse_rows
from livefit.core.numerics.arrays import Floats
from livefit.v1 import livefit_pb2 as pb
from livefit.wire.model import labels_from, labels_to

CALL_BYTES = 2**20  # All that nginx lets through in one call, by default.
BATCH_BYTES = CALL_BYTES * 7 // 8  # The rest is for a message's names and its origin.

_COLUMNS = (
    (pb.Rows.X_FIELD_NUMBER, "<f8"),
    (pb.Rows.Y_FIELD_NUMBER, "<f8"),
    (pb.Rows.WEIGHT_FIELD_NUMBER, "<f8"),
    (pb.Rows.AT_FIELD_NUMBER, "<f8"),
    (pb.Rows.KEY_INDEX_FIELD_NUMBER, "<i4"),
)
_NAME_OVERHEAD = 3
_KEY_INDEX_BYTES = 4


class RowsRequest(NamedTuple):
    """An AddRowsRequest or a StreamRowsRequest, which are alike, with the bytes of its rows."""

    stream: str
    origin: pb.Origin
    rows: pb.Rows
    encoded: bytes

    @classmethod
    def parse(cls, data: bytes) -> RowsRequest:
        request = _request_with_unparsed_rows().FromString(data)
        encoded = b"".join(request.rows)
        return cls(request.stream, request.origin, pb.Rows.FromString(encoded), encoded)


@functools.cache
def _request_with_unparsed_rows() -> Any:
    """Return a class like AddRowsRequest, whose `rows` are the bytes of each such field."""
    file = descriptor_pb2.FileDescriptorProto.FromString(pb.DESCRIPTOR.serialized_pb)
    request = next(message for message in file.message_type if message.name == "AddRowsRequest")
    rows = next(field for field in request.field if field.name == "rows")
    rows.type, rows.label = rows.TYPE_BYTES, rows.LABEL_REPEATED
    rows.ClearField("type_name")
    copy = descriptor_pool.DescriptorPool().AddSerializedFile(file.SerializeToString())
    return message_factory.GetMessageClass(copy.message_types_by_name[request.name])


def batches(rows: Rows) -> Iterator[Rows]:
    """Cut rows so that each part's columns and keys take at most BATCH_BYTES."""
    n, keys = len(rows.y), rows.keys
    columns = rows.x.shape[1] + 1 + (rows.weight is not None) + (rows.at is not None)
    row_bytes, name_bytes = 8 * columns, 0
    if keys:
        row_bytes, name_bytes = row_bytes + _KEY_INDEX_BYTES, keys.longest + _NAME_OVERHEAD
    all_names = len(keys.names) * name_bytes if keys else 0
    # If the names are few, each part carries them all, and the server looks them up once.
    own_names = all_names > min(BATCH_BYTES // 2, n * name_bytes)
    if own_names:
        step = BATCH_BYTES // (row_bytes + name_bytes)
    else:
        step = (BATCH_BYTES - all_names) // row_bytes
    for start in range(0, n, step):
        part = rows if n <= step else rows.cut(start, start + step)
        yield part._replace(keys=part.keys.compact()) if own_names and part.keys else part


def request_head(stream: str, rows: Rows) -> bytes:
    """A StreamRowsRequest with all that describes these rows, and none of them."""
    message = pb.Rows(
        predictors=rows.x.shape[1], labels=labels_to(rows.labels), stamped=rows.stamped
    )
    if rows.keys:
        message.keys.names.extend(rows.keys.names)
    return pb.StreamRowsRequest(stream=stream, rows=message).SerializeToString()


def request_body(rows: Rows, head: bytes = b"") -> bytes:
    """The bytes that add these rows to a StreamRowsRequest, behind `head`."""
    parts: list[bytes | memoryview] = []
    columns = *rows[:4], rows.keys.codes if rows.keys else None
    for (number, dtype), column in zip(_COLUMNS, columns, strict=True):
        if column is not None:
            packed = np.ascontiguousarray(column, dtype).data.cast("B")
            parts += field_prefix(number, len(packed)), packed
    prefix = field_prefix(pb.StreamRowsRequest.ROWS_FIELD_NUMBER, sum(map(len, parts)))
    return b"".join([head, prefix, *parts])


def rows_to(rows: Rows) -> pb.Rows:
    return pb.StreamRowsRequest.FromString(request_body(rows, request_head("", rows))).rows


def field_prefix(number: int, length: int) -> bytes:
    """What protobuf puts in front of a field of this number and so many bytes."""
    prefix = [number << 3 | 2]
    while length >= 0x80:
        prefix.append(length & 0x7F | 0x80)
        length >>= 7
    return bytes([*prefix, length])


def packed_field(number: int, values: array[float]) -> bytes:
    data = np.asarray(values, "<f8").tobytes()
    return field_prefix(number, len(data)) + data


def as_table(flat: Floats, predictors: int) -> Floats:
    if len(flat) % predictors:
        raise ValueError(f"x must hold {predictors} values for each row, got {len(flat)} in all")
    return flat.reshape(-1, predictors)


def rows_from(message: pb.Rows, received: float = 0.0) -> Rows:
    columns = message.x, message.y, message.weight, message.at
    x, y, weight, at = (np.asarray(column, np.float64) for column in columns)
    labels, stamped = labels_from(message.labels), message.stamped
    if message.stamp:
        x, at, labels, stamped = stamp_with(np.full(len(y), received), x, at, labels, stamped)
    table = as_table(x, message.predictors or 1)
    if not message.predictors and len(x) > len(y):
        raise ValueError(f"x and y have {len(x)} and {len(y)} values, and predictors is not set")
    _check_codes(table, labels.categories)
    rows = parse_rows(table, y, weight if len(weight) else None, at if len(at) else None)
    return rows._replace(
        labels=labels, keys=_keys_from(message), received=received, stamped=stamped
    )


def _check_codes(x: Floats, categories: Categories | None) -> None:
    if categories and len(categories) != x.shape[1]:
        raise ValueError(f"categories must have one entry for each of {x.shape[1]} predictors")
    for codes, category in zip(x.T, categories or (), strict=False):
        if (
            category
            and ((codes < 0) | (codes >= len(category.levels)) | (codes > np.floor(codes))).any()
        ):
            raise ValueError("in x, a category must hold the position of one of its levels, or NaN")


def stamp_with[Column: (Floats, list[float])](
    clock: Column, x: Column, at: Column, labels: Labels, stamped: bool
) -> tuple[Column, Column, Labels, bool]:
    """Rows with no time get the clock's, and rows with no x get their time as x."""
    if labels.time_column is None:
        if not len(at):
            at, stamped = clock, len(x) > 0
        if not len(x):
            x, labels = at, labels._replace(x_names=labels.x_names or ("time",), time_column=0)
    return x, at, labels, stamped


def _keys_from(message: pb.Rows) -> Keys | None:
    if not message.HasField("keys") and not message.key_index:
        return None
    keys, index = _names(message.keys.SerializeToString()), np.asarray(message.key_index, np.uint32)
    if not len(index):
        index = np.arange(len(keys.names), dtype=np.uint32)
    if len(index) != len(message.y) or (len(index) and index.max() >= len(keys.names)):
        raise ValueError("keys and key_index must give each row one of the names")
    return keys._replace(codes=index.view(np.int32))


@functools.lru_cache(maxsize=8)
def _names(data: bytes) -> Keys:
    return Keys.of(pb.Keys.FromString(data).names[:], [])
