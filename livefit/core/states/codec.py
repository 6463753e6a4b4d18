"""A state or a fleet as bytes. docs/formats.md describes them.

Decoding checks everything first, since the kernels trust the sizes of their arrays.
"""

import io
import json
import struct
import zlib
from collections.abc import Callable
from itertools import chain
from typing import Any

import numpy as np

from livefit.core.inputs import categories
from livefit.core.inputs.categories import Category
from livefit.core.inputs.keys import Keys
from livefit.core.inputs.rows import Labels
from livefit.core.kernels.stretches import USED
from livefit.core.kernels.summary import starts_of
from livefit.core.model import Model
from livefit.core.numerics.arrays import LARGEST, Floats
from livefit.core.numerics.estimate import LATEST_SIZE
from livefit.core.numerics.posterior import STRETCH_SIZE
from livefit.core.numerics.screening import SKIP_REASONS
from livefit.core.options import FLEET_DEFAULTS, Options
from livefit.core.pieces import pieces, to_json
from livefit.core.states.alarms import Alarms
from livefit.core.states.fleet import FleetState, text_bytes
from livefit.core.states.history import stretch_width
from livefit.core.states.kinds import AnyState, new_fleet
from livefit.core.states.members import no_skips
from livefit.core.states.recent import HEAD_SIZE, Contents
from livefit.core.states.saved import CARRIED, PAST_COUNTERS, STRETCHES, Saved, no_pasts
from livefit.core.states.state import State
from livefit.core.states.validity import LARGEST_COUNT, are_counts, require

# It raises unless a state of this model may take so many bytes.
type SizeCheck = Callable[[Model, int], None]

MAGIC = b"LVFT"
VERSION = 2
_PREFIX = struct.Struct("<4sHI")  # Magic, version, length of the header.
_CHECKSUM = struct.Struct("<I")
_ALWAYS_LABELS = Labels._fields[:3]
_MALFORMED = ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError


def encode(state: AnyState, only: list[str] | None = None) -> bytes:
    """`only` chooses some of a fleet's members."""
    model, keys = state.model, only or state.keys()
    skipped, alarms, bodies, sizes, pasts, stretches, (heads, outlines) = state.save(keys or [])
    heads = heads[:, : HEAD_SIZE if heads[:, LATEST_SIZE:].any() else LATEST_SIZE]
    has_past = bool(pasts[:, [STRETCHES, CARRIED]].any())
    # Counts of zero would be two fifths of a fleet's bytes.
    occurring: Any = np.flatnonzero(skipped.any(axis=0)) if skipped.any() else []
    header = {
        "options": model.options.chosen(),
        "predictors": model.predictors,
        **{k: v for k, v in model.labels._asdict().items() if v or k in _ALWAYS_LABELS},
        "keys": keys,
        **({} if sizes is None else {"sizes": sizes}),
        **({"tails": True} if model.options.restart_after else {}),
        **({"history": True} if has_past else {}),
        "recent": heads.shape[1],
        "reasons": [SKIP_REASONS[reason] for reason in occurring],
    }
    arrays = [
        skipped[:, occurring],
        Alarms(model, alarms).save(),
        heads,
        outlines,
        *([pasts, *stretches] if has_past else []),
        *bodies,
    ]
    text = to_json(header, (",", ":")).encode()
    whole, checksum = io.BytesIO(), 0  # It gives its bytes without a copy.
    numbers = (np.ascontiguousarray(array, "<f8").ravel().view(np.uint8) for array in arrays)
    for part in chain[Any]([_PREFIX.pack(MAGIC, VERSION, len(text)), text], numbers):
        for piece in pieces(memoryview(part), 2**20):
            whole.write(piece)
            checksum = zlib.crc32(piece, checksum)
    whole.write(_CHECKSUM.pack(checksum))
    return whole.getvalue()


def decode_state(data: bytes | bytearray) -> State:
    state = decode(data, _no_fleet)
    assert isinstance(state, State)
    return state


def _no_fleet(model: Model, size: int) -> None:
    raise ValueError("expected one regression, got a fleet")


def decode_fleet(data: bytes | bytearray, check_size: SizeCheck | None = None) -> FleetState:
    """Before any member is made, `check_size` gets the model and their bytes, and may raise."""
    state = decode(data, check_size)
    if isinstance(state, State):
        raise ValueError("expected a fleet, got one regression")
    return state


def decode(data: bytes | bytearray, check_size: SizeCheck | None) -> AnyState:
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
        numbers = np.frombuffer(body[_PREFIX.size + length :], "<f8").astype(float)
        return _restore(_upgraded(header, version), numbers, check_size)
    except _MALFORMED as error:
        raise ValueError(f"data is not a valid livefit summary: {error}") from None


def _upgraded(header: dict[str, Any], version: int) -> dict[str, Any]:
    """Format 1 has no history. Its states start one from the rows and summaries that they have."""
    if version == 1 and header["keys"] is not None:
        header["options"]["history"] = FLEET_DEFAULTS["history"]
    return header


def _recent(members: int, width: int, numbers: Floats) -> tuple[Contents, Floats]:
    """What `numbers` start with, where each head has this width, and the rest of them."""
    heads, start = Contents.blank(members).heads, members * width
    heads[:, :width] = numbers[:start].reshape(members, width)
    require(are_counts(counts := heads[:, LATEST_SIZE + USED]), "outline")
    stop = start + int(counts.sum()) * STRETCH_SIZE
    contents = Contents(heads, numbers[start:stop].reshape(int(counts.sum()), STRETCH_SIZE))
    contents.require_valid()
    return contents, numbers[stop:]


def _pasts(model: Model, members: int, numbers: Floats) -> tuple[Floats, list[Floats], Floats]:
    """The counters and the stretches that `numbers` start with, and the rest of them."""
    pasts = numbers[: members * PAST_COUNTERS].reshape(members, PAST_COUNTERS)
    counts, width = pasts[:, [STRETCHES, CARRIED]], stretch_width(model)
    require(
        model.predictors and are_counts(counts) and (pasts[:, :CARRIED] <= LARGEST).all(), "history"
    )
    stop = pasts.size + int(counts.sum()) * width
    return pasts, [numbers[pasts.size : stop].reshape(int(counts.sum()), width)], numbers[stop:]


def _restore(header: dict[str, Any], numbers: Floats, check_size: SizeCheck | None) -> AnyState:
    model, keys, reasons = _model(header), header["keys"], header["reasons"]
    members = 1 if keys is None else len(keys)
    counts = numbers[: members * len(reasons)].reshape(members, len(reasons))
    require(are_counts(counts) and (model.predictors or not counts.any()), "skipped rows")
    skipped = no_skips(members)
    skipped[:, [SKIP_REASONS.index(reason) for reason in reasons]] = counts
    alarms, numbers = Alarms.load(model, members, numbers[counts.size :], "tails" in header)
    recent, numbers = _recent(members, _whole(header.get("recent", 0)), numbers)
    pasts, stretches = no_pasts(members), list[Floats]()
    if "history" in header:
        pasts, stretches, numbers = _pasts(model, members, numbers)
    least = 0 if model.options.window else starts_of(model.p, model.k + 1)[2]
    sizes = list(map(_whole, header["sizes"])) if "sizes" in header else None
    require(len(numbers) >= members * least, "sizes")
    require(sizes is None or sum(sizes) == len(numbers), "sizes")

    saved = Saved(skipped, alarms, [numbers], sizes, pasts, stretches, recent)
    if keys is None:
        (state := State(model)).load(keys, saved)
        return state
    fleet = new_fleet(model)
    if check_size:
        check_size(
            model,
            fleet.size(
                stretches=sum(map(len, [*stretches, recent.stretches])),
                members=members,
                text=text_bytes(keys),
            ),
        )
    fleet.add_members(Keys.of(keys, []).names)
    require(fleet.n == members, "keys")
    fleet.load(keys, saved)
    return fleet


def _model(header: dict[str, Any]) -> Model:
    model = Model.blank(Options.parse(header["options"]))
    if not header["predictors"]:
        return model
    names, y_name, time_column = (header[key] for key in _ALWAYS_LABELS)
    time_column = None if time_column is None else _whole(time_column)
    names, integer_keys = tuple(names) if names else None, bool(header.get("integer_keys")) or None
    labels = Labels(names, y_name, time_column, None, integer_keys)
    model = model.admit(_whole(header["predictors"]), labels)[0]
    found = (
        each and Category(*map(tuple, each)) for each in header.get("categories", model.categories)
    )
    return model.with_categories(tuple(each and categories.check(each) for each in found))


def _whole(value: Any) -> int:
    require(type(value) is int and 0 <= value <= LARGEST_COUNT, "counts")
    return int(value)
