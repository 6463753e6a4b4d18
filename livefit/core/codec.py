"""A state as bytes. docs/formats.md describes them."""

import json
import struct
import zlib
from typing import Any

import numpy as np

from livefit.core import layout
from livefit.core.model import Model
from livefit.core.options import Options
from livefit.core.rows import Labels
from livefit.core.state import State

MAGIC = b"LVFT"
VERSION = 1
_PREFIX = struct.Struct("<4sHI")  # Magic, version, length of the header.
_CHECKSUM = struct.Struct("<I")
_MOST_ROWS = 2**53


def encode(state: State) -> bytes:
    model = state.model
    header = {
        "options": model.options.chosen(),
        "predictors": model.predictors,
        **model.labels._asdict(),
        "skipped": dict(zip(layout.SKIP_REASONS, state.skipped.tolist(), strict=True)),
    }
    text = json.dumps(header, separators=(",", ":")).encode()
    body = _PREFIX.pack(MAGIC, VERSION, len(text)) + text + state.summary.astype("<f8").tobytes()
    return body + _CHECKSUM.pack(zlib.crc32(body))


def decode(data: bytes) -> State:
    """Check everything first: the kernels trust the sizes of their arrays."""
    if not isinstance(data, bytes | bytearray | memoryview):
        raise TypeError(f"data must be bytes, got {type(data).__name__}")
    data = bytes(data)
    if len(data) < _PREFIX.size + _CHECKSUM.size or not data.startswith(MAGIC):
        raise ValueError("data is not a livefit summary")
    _, version, length = _PREFIX.unpack_from(data)
    if version > VERSION:
        raise ValueError(
            f"data has format {version}, and this livefit reads up to {VERSION}: upgrade"
        )
    body = data[: -_CHECKSUM.size]
    if data[-_CHECKSUM.size :] != _CHECKSUM.pack(zlib.crc32(body)):
        raise ValueError("data is damaged or cut short: its checksum does not match")
    try:
        header = json.loads(body[_PREFIX.size : _PREFIX.size + length])
        return _restore(header, np.frombuffer(body[_PREFIX.size + length :], "<f8"))
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
        raise ValueError(f"data is not a valid livefit summary: {error}") from None


def _restore(header: dict[str, Any], numbers: layout.Floats) -> State:
    model = Model.blank(Options.parse(header["options"]))
    if header["predictors"]:
        names, y_name, time_column = (header[key] for key in Labels._fields)
        time_column = None if time_column is None else _whole(time_column)
        labels = Labels(tuple(names) if names else None, y_name, time_column)
        model = model.admit(_whole(header["predictors"]), labels)[0]
    state = State(model)
    for reason, count in header["skipped"].items():
        state.skipped[layout.SKIP_REASONS.index(reason)] = _whole(count)
    if not np.array_equal(numbers, state.summary):
        if not model.predictors or not _is_summary(numbers, model.p, model.k + 1):
            raise ValueError("its numbers cannot have come from any rows")
        state.summary[:] = numbers
    return state


def _whole(value: Any) -> int:
    if type(value) is not int or not 0 <= value <= _MOST_ROWS:
        raise ValueError("a count is not a whole number in range")
    return value


def _is_summary(numbers: layout.Floats, p: int, m: int) -> bool:
    if len(numbers) != layout.summary_size(p, m):
        return False
    count, last_at = numbers[layout.COUNT], numbers[layout.LAST_AT]
    pivots = layout.factor_start(m) + np.cumsum([0, *range(m, 1, -1)])
    low, high = numbers[layout.range_start(m) :].reshape(2, p)
    return bool(
        np.isfinite(np.delete(numbers, layout.LAST_AT)).all()
        and last_at <= layout.LARGEST
        and 1 <= count <= _MOST_ROWS
        and count == int(count)
        and numbers[layout.WEIGHT] > 0
        and (numbers[pivots] >= 0).all()
        and (low <= high).all()
    )
