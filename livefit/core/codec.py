"""A state or a fleet as bytes. docs/formats.md describes them.

Decoding checks everything first, since the kernels trust the sizes of their arrays.
"""

import json
import struct
import zlib
from typing import Any

import numpy as np

from livefit.core import layout
from livefit.core.fleet_state import ArrayFleet, FleetState, new_fleet, new_state
from livefit.core.keys import Keys
from livefit.core.layout import Floats
from livefit.core.model import Model
from livefit.core.options import Options
from livefit.core.rows import Labels
from livefit.core.state import State, empty_record, no_skips
from livefit.core.window import Window

MAGIC = b"LVFT"
VERSION = 1
_PREFIX = struct.Struct("<4sHI")  # Magic, version, length of the header.
_CHECKSUM = struct.Struct("<I")
_MOST_ROWS = 2**53


def encode(state: State | FleetState) -> bytes:
    model, keys = state.model, None if isinstance(state, State) else state.keys()
    header = {
        "options": model.options.chosen(),
        "predictors": model.predictors,
        **model.labels._asdict(),
        "reasons": layout.SKIP_REASONS,
        "keys": keys,
    }
    if isinstance(state, ArrayFleet):
        slots = state.slots(state.keys())
        arrays = [state.skipped[slots], state.records[slots]]
    else:
        each = [state] if isinstance(state, State) else list(map(state.member, state.keys()))
        arrays = [one.skipped for one in each]
        arrays += [one.held if isinstance(one, Window) else one.record for one in each]
        if model.options.window:
            header["held"] = [one.n for one in each]
    text = json.dumps(header, separators=(",", ":")).encode()
    numbers = (np.ascontiguousarray(array, "<f8").tobytes() for array in arrays)
    body = b"".join([_PREFIX.pack(MAGIC, VERSION, len(text)), text, *numbers])
    return body + _CHECKSUM.pack(zlib.crc32(body))


def decode_state(data: bytes | bytearray) -> State:
    state = _decode(data)
    if not isinstance(state, State):
        raise ValueError("expected one regression, got a fleet")
    return state


def decode_fleet(data: bytes | bytearray) -> FleetState:
    state = _decode(data)
    if isinstance(state, State):
        raise ValueError("expected a fleet, got one regression")
    return state


def _decode(data: bytes | bytearray) -> State | FleetState:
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
    body = memoryview(data)[: -_CHECKSUM.size]
    if data[-_CHECKSUM.size :] != _CHECKSUM.pack(zlib.crc32(body)):
        raise ValueError("data is damaged or cut short: its checksum does not match")
    try:
        header = json.loads(data[_PREFIX.size : _PREFIX.size + length])
        return _restore(header, np.frombuffer(body[_PREFIX.size + length :], "<f8").astype(float))
    except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as error:
        raise ValueError(f"data is not a valid livefit summary: {error}") from None


def _restore(header: dict[str, Any], numbers: Floats) -> State | FleetState:
    model, keys = _model(header), header["keys"]
    size, reasons = 1 if keys is None else len(keys), header["reasons"]
    counts = numbers[: size * len(reasons)].reshape(size, len(reasons))
    _require(_are_counts(counts) and (model.predictors or not counts.any()), "skipped rows")
    skipped, numbers = no_skips(size), numbers[counts.size :]
    skipped[:, [layout.SKIP_REASONS.index(reason) for reason in reasons]] = counts
    if model.options.window:
        sizes = [_whole(n) * (model.p + layout.HELD_COLUMNS) for n in header["held"]]
        _require(len(sizes) == size and sum(sizes) == len(numbers), "sizes")
        _require(model.predictors or not len(numbers), "rows")
        parts: Any = np.split(numbers, np.cumsum(sizes, dtype=np.int64))[:size]
    else:
        parts = numbers.reshape(size, len(empty_record(model)))
        _require(_are_records(model, parts), "summaries")

    whole = new_state(model) if keys is None else new_fleet(model)
    if isinstance(whole, FleetState):
        whole.enrol(Keys.of(keys, []).names)
        _require(len(whole.members) == size, "keys")
    if isinstance(whole, ArrayFleet):
        whole.records[:], whole.skipped[:] = parts, skipped
        return whole
    each = [whole] if isinstance(whole, State) else map(whole.member, keys)
    for one, part, skips in zip(each, parts, skipped, strict=True):
        one.skipped[:] = skips
        if isinstance(one, Window):
            one.restore(part.reshape(model.p + layout.HELD_COLUMNS, -1))
        else:
            one.record[:] = part
    return whole


def _model(header: dict[str, Any]) -> Model:
    model = Model.blank(Options.parse(header["options"]))
    if not header["predictors"]:
        return model
    names, y_name, time_column = (header[key] for key in Labels._fields)
    time_column = None if time_column is None else _whole(time_column)
    labels = Labels(tuple(names) if names else None, y_name, time_column)
    return model.admit(_whole(header["predictors"]), labels)[0]


def _require(holds: Any, what: str) -> None:
    if not holds:
        raise ValueError(f"its {what} cannot have come from any rows")


def _whole(value: Any) -> int:
    _require(type(value) is int and 0 <= value <= _MOST_ROWS, "counts")
    return int(value)


def _are_counts(numbers: Floats) -> bool:
    return bool(((numbers >= 0) & (numbers <= _MOST_ROWS) & (numbers == np.floor(numbers))).all())


def _are_records(model: Model, records: Floats) -> bool:
    p, m = model.p, model.k + 1
    size = layout.summary_size(p, m)
    used = records[(records != empty_record(model)).any(axis=1)]
    starts = (0, size) if model.options.half_life else (0,)
    pivots = layout.factor_start(m) + np.cumsum([0, *range(m, 1, -1)])
    low, high = np.split(used[:, layout.range_start(m) : size], 2, axis=1)
    moments = [used[:, start : start + layout.range_start(m)] for start in starts]
    return not len(used) or bool(
        model.predictors
        and _are_counts(used[:, layout.COUNT] - 1)
        and all(np.isfinite(np.delete(each, layout.LAST_AT, axis=1)).all() for each in moments)
        and all(
            (each[:, pivots] >= 0).all() and (each[:, layout.WEIGHT] > 0).all() for each in moments
        )
        and ((low >= -layout.LARGEST) & (low <= high) & (high <= layout.LARGEST)).all()
        and (used[:, layout.LAST_AT] <= layout.LARGEST).all()
        and ((used[:, 2 * size :] >= 1) & (used[:, 2 * size :] <= _MOST_ROWS)).all()
    )
