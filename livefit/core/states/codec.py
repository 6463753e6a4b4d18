"""A state or a fleet as bytes. docs/formats.md describes them.

Decoding checks everything first, since the kernels trust the sizes of their arrays.
"""

import json
import struct
import zlib
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from livefit.core import layout
from livefit.core.inputs.keys import Keys
from livefit.core.inputs.rows import Labels
from livefit.core.layout import Floats
from livefit.core.model import Model
from livefit.core.options import Options
from livefit.core.states import alarms
from livefit.core.states.array_fleet import ArrayFleet
from livefit.core.states.bank import no_skips
from livefit.core.states.fleet_state import FleetState
from livefit.core.states.footprint import Room, footprint, key_bytes
from livefit.core.states.kinds import new_fleet, new_state
from livefit.core.states.state import State
from livefit.core.states.validity import LARGEST_COUNT, are_counts, are_records, require

MAGIC = b"LVFT"
VERSION = 1
_PREFIX = struct.Struct("<4sHI")  # Magic, version, length of the header.
_CHECKSUM = struct.Struct("<I")


def encode(state: State | FleetState, only: list[str] | None = None) -> bytes:
    """`only` chooses some of a fleet's members."""
    model, keys = state.model, [] if isinstance(state, State) else only or state.keys()
    header: dict[str, Any] = {
        "options": model.options.chosen(),
        "predictors": model.predictors,
        **model.labels._asdict(),
        "keys": None if isinstance(state, State) else keys,
    }
    arrays: list[Any]
    if isinstance(state, ArrayFleet):
        slots = state.slots(keys)
        skipped, watches, arrays = (
            state.skipped[slots],
            state.watches[slots],
            [state.records[slots]],
        )
    else:
        each = [state] if isinstance(state, State) else list(map(state.member, keys))
        dumps, skipped = [one.dump() for one in each], no_skips(0)
        skipped = np.array([one.skipped for one in each]) if each else skipped
        watches = np.array([one.watch for one in each]).reshape(len(each), alarms.watch_size(model))
        arrays, header["sizes"] = dumps, list(map(len, dumps))
    if model.options.restart_after:
        header["tails"] = True
    # Counts of zero would be two fifths of a fleet's bytes.
    occurring: Any = np.flatnonzero(skipped.any(axis=0)) if skipped.any() else []
    header["reasons"] = [layout.SKIP_REASONS[reason] for reason in occurring]
    arrays = [skipped[:, occurring], alarms.to_stored(model, watches), *arrays]
    text = json.dumps(header, separators=(",", ":")).encode()
    parts: list[Any] = [_PREFIX.pack(MAGIC, VERSION, len(text)), text]
    parts += (np.ascontiguousarray(array, "<f8") for array in arrays)
    checksum = 0
    for part in parts:  # Joined only once, since each copy of a large state costs memory.
        checksum = zlib.crc32(part, checksum)
    return b"".join([*parts, _CHECKSUM.pack(checksum)])


def decode_state(data: bytes | bytearray) -> State:
    state = decode(data, _no_fleet)
    assert isinstance(state, State)
    return state


def _no_fleet(model: Model, size: int) -> None:
    raise ValueError("expected one regression, got a fleet")


def decode_fleet(data: bytes | bytearray, room: Room | None = None) -> FleetState:
    """Before any member is made, `room` gets the model and their bytes, and may raise."""
    state = decode(data, room)
    if isinstance(state, State):
        raise ValueError("expected a fleet, got one regression")
    return state


def decode(data: bytes | bytearray, room: Room | None) -> State | FleetState:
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
        return _restore(
            header, np.frombuffer(body[_PREFIX.size + length :], "<f8").astype(float), room
        )
    except (
        ValueError,
        TypeError,
        LookupError,
        AttributeError,
        ArithmeticError,
        RecursionError,
    ) as error:
        raise ValueError(f"data is not a valid livefit summary: {error}") from None


def _restore(header: dict[str, Any], numbers: Floats, room: Room | None) -> State | FleetState:
    model, keys = _model(header), header["keys"]
    size, reasons = 1 if keys is None else len(keys), header["reasons"]
    counts = numbers[: size * len(reasons)].reshape(size, len(reasons))
    require(are_counts(counts) and (model.predictors or not counts.any()), "skipped rows")
    skipped, numbers = no_skips(size), numbers[counts.size :]
    skipped[:, [layout.SKIP_REASONS.index(reason) for reason in reasons]] = counts
    watches, numbers = np.split(numbers, [size * alarms.stored_size(model)])
    watches = watches.reshape(size, alarms.stored_size(model))
    watches = alarms.from_stored(model, watches, "tails" in header)
    require(alarms.are_watches(model, watches), "alarms")
    least = 0 if model.options.window else layout.summary_size(model.p, model.k + 1)
    require(len(numbers) >= size * least, "sizes")
    if room and keys is not None:
        room(model, footprint(model, size, 0, True, key_bytes(keys)))

    whole = new_state(model) if keys is None else new_fleet(model)
    if isinstance(whole, FleetState):
        whole.enrol(Keys.of(keys, []).names)
        require(len(whole.members) == size, "keys")
    if isinstance(whole, ArrayFleet):
        whole.records[:], whole.skipped[:] = numbers.reshape(whole.records.shape), skipped
        whole.watches[:] = watches
        require(are_records(model, whole.records), "summaries")
        return whole
    ends = list(accumulate(map(_whole, header["sizes"]), initial=0))
    require(ends[-1] == len(numbers), "sizes")
    each = [whole] if isinstance(whole, State) else map(whole.member, keys)
    for one, (start, stop), skips, watch in zip(
        each, pairwise(ends), skipped, watches, strict=True
    ):
        one.restore(numbers[start:stop])
        one.skipped[:], one.watch[:] = skips, watch
    return whole


def _model(header: dict[str, Any]) -> Model:
    model = Model.blank(Options.parse(header["options"]))
    if not header["predictors"]:
        return model
    names, y_name, time_column = (header[key] for key in Labels._fields)
    time_column = None if time_column is None else _whole(time_column)
    labels = Labels(tuple(names) if names else None, y_name, time_column)
    return model.admit(_whole(header["predictors"]), labels)[0]


def _whole(value: Any) -> int:
    require(type(value) is int and 0 <= value <= LARGEST_COUNT, "counts")
    return int(value)
