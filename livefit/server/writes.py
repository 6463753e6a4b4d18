"""The changes that calls make to a state. The log replays them with the same code."""

import enum
import struct
import time
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple, TypeAlias

import numpy as np

from livefit.core.inputs.keys import parse_key
from livefit.core.inputs.rows import Rows
from livefit.core.model import Model
from livefit.core.states import codec
from livefit.core.states.bank import raw
from livefit.core.states.fleet_state import FleetState
from livefit.core.states.footprint import Room, footprint, key_bytes
from livefit.core.states.kinds import ObjectFleet, check_merge, new_fleet, new_state
from livefit.core.states.state import State
from livefit.errors import LimitError, StreamNotFoundError
from livefit.server import warmup
from livefit.v1 import livefit_pb2 as pb
from livefit.wire.rows import rows_from

Held: TypeAlias = State | FleetState

_LOGGED = struct.Struct("<BdIi")  # The action, the clock, the rows to pass over, the key's length.
_QUICK_STEPS = 2**19  # About a millisecond.


class Action(enum.IntEnum):
    ADD = 1
    MERGE = 2
    CREATE = 3
    RESET = 4
    DELETE = 5


class Write(NamedTuple):
    action: Action
    key: str | None = None  # Of the member that it is for.
    payload: bytes | bytearray = b""  # The Rows message, or the summary.
    rows: Rows | None = None  # The payload, read and dated.
    first: int = 0  # The rows before this one were counted earlier.
    clocked: bool = False  # Its x is the time, since it came with none.
    blank: Model | None = None  # With it, a stream, a fleet or a member that is absent is made.
    received: float = 0.0  # The clock, for a merge. 0 in the logs of a release that did not check.

    def encode(self) -> bytes:
        key, received = (self.key or "").encode(), (self.rows or self).received
        head = _LOGGED.pack(self.action, received, self.first, -1 if self.key is None else len(key))
        return b"".join([head, key, self.payload])

    @classmethod
    def decode(cls, data: bytes) -> "Write":
        action, received, first, length = _LOGGED.unpack_from(data)
        end = _LOGGED.size + max(length, 0)
        key, payload, rows = (
            data[_LOGGED.size : end].decode() if length >= 0 else None,
            data[end:],
            None,
        )
        if action == Action.ADD:
            rows = rows_from(pb.Rows.FromString(payload), received)
        return cls(Action(action), key, payload, rows, first, received=received)

    def is_quick(self, state: Held | None) -> bool:
        """Whether the event loop can afford it."""
        if state is None or self.action == Action.MERGE:
            return False
        if self.rows is None:
            return self.key is not None or isinstance(state, State)
        options, width = state.model.options, max(state.model.k, self.rows.x.shape[1]) + 1
        steps = len(self.rows.y) * width**2
        if options.alarm_level:  # A late row may move all of a time window.
            steps *= 16 * width + (state.kept if options.window and options.by_time else 0)
        elif options.memory or isinstance(state, FleetState):
            steps *= 16
        if self.rows.keys:
            steps += len(self.rows.keys.names) * (2**14 if isinstance(state, ObjectFleet) else 2**6)
        return steps <= _QUICK_STEPS


def size_of(state: Held, model: Model | None = None, new: Sequence[str] = (), rows: int = 0) -> int:
    """Its bytes, or what they would be under that model with new members and more rows."""
    model, kept = model or state.model, state.kept + rows
    if isinstance(state, State):
        return footprint(model, 1, kept, False)
    return footprint(model, state.n + len(new), kept, True, state.key_bytes + key_bytes(new))


def create(blank: Model, fleet: bool, room: Room) -> Held:
    room(blank, footprint(blank, not fleet, 0, fleet))
    warmup.load(warmup.Needs.of(blank.options, fleet))
    return new_fleet(blank) if fleet else new_state(blank)


def require_member(state: Held, write: Write) -> None:
    if write.key is not None and write.blank is None:
        assert isinstance(state, FleetState)
        if write.key not in state.members:
            raise StreamNotFoundError(f"the fleet has no member {write.key[:100]!r}")


def apply(state: Held, write: Write, room: Room) -> tuple[Held | None, int]:
    """The state afterwards, and how many rows were skipped. If it refuses, nothing has changed."""
    action, key = write.action, write.key
    if write.rows is not None:
        return state, _add(state, write, write.rows, room)
    if action == Action.MERGE:
        _merge(state, key, write.payload, room, write.received)
    elif isinstance(state, FleetState) and key is not None:
        if action == Action.CREATE:
            room(state.model, size_of(state, new=[key]))
            state.enrol([parse_key(key)])
        elif action == Action.RESET:
            state.member(key).clear()
        else:
            state.remove(key)
    elif action == Action.RESET:
        return type(state)(Model.blank(state.model.options)), 0
    return None if action == Action.DELETE and key is None else state, 0


def _add(state: Held, write: Write, rows: Rows, room: Room) -> int:
    if bool(rows.keys) != (isinstance(state, FleetState) and write.key is None):
        raise ValueError("keys must be given for a fleet, and only for one")
    if write.clocked and state.n and state.model.labels.time_column is None:
        raise ValueError("x is needed, since this stream's x is not a time")
    if write.first:
        rows = rows.cut(write.first, len(rows.y))
    model, rows = state.model.conform(rows if write.key is None else rows.under(write.key))
    # Most batches name only old members, but telling which are new would cost a look-up each.
    members, longest = (len(rows.keys.names), rows.keys.longest) if rows.keys else (0, 0)
    at_most = footprint(model, members, len(rows.y), True, members * longest) if members else 0
    try:
        room(model, size_of(state, model, rows=len(rows.y)) + at_most)
    except LimitError:  # Only near the limit is it worth a closer look.
        room(model, size_of(state, model, *_growth(state, rows)))
    return state.learn(model, rows)


def _growth(state: Held, rows: Rows) -> tuple[list[str], int]:
    """The members that these rows add, and how many rows at most, once older ones have expired."""
    at = raw(rows)[3] if state.model.options.by_time else np.zeros(len(rows.y))
    at = np.where(np.isfinite(rows.y) & (at <= state.model.horizon(rows.received)), at, -np.inf)
    if not (rows.keys and isinstance(state, FleetState)):
        assert isinstance(state, State)
        return [], len(at) - state.expiring(at.max())
    keys = rows.keys.compact()
    newest = np.full(len(keys.names), -np.inf)
    np.maximum.at(newest, keys.codes, at)
    latest = dict(zip(keys.names, newest.tolist(), strict=True))
    old = [name for name in latest if name in state.members]
    expiring = sum(state.member(name).expiring(latest[name]) for name in old if state.kept)
    return [name for name in latest if name not in state.members], len(at) - expiring


def _merge(
    state: Held, key: str | None, summary: bytes | bytearray, room: Room, now: float = 0.0
) -> None:
    if isinstance(state, FleetState) and key is None:
        fleet = codec.decode_fleet(summary, room)
        if now:
            check_merge(state, fleet, now)
        new = [key for key in fleet.members if key not in state.members]
        model = state.model.merged(fleet.model)
        room(model, size_of(state, model, new, fleet.kept))
        state.merge(fleet)
        return
    other = codec.decode_state(summary)
    if now:
        check_merge(state if isinstance(state, State) else state.member(key or ""), other, now)
    model = state.model.merged(other.model)
    room(model, size_of(state, model, rows=other.kept))
    if isinstance(state, State):
        state.merge(other)
    else:
        state.merge_member(key or "", other)


def joined(data: bytearray, lengths: Sequence[int], room: Room) -> bytes:
    """One summary of several that stand end to end."""
    ends = list(accumulate(lengths, initial=0))
    if ends[-1] != len(data):
        raise ValueError(f"lengths add up to {ends[-1]:,} bytes, and summary has {len(data):,}")
    whole = codec.decode(data[: ends[1]], room)
    for start, stop in pairwise(ends[1:]):
        _merge(whole, None, data[start:stop], room, time.time())
    return codec.encode(whole)
