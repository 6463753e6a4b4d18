"""The changes that calls make to a state. The log replays them with the same code."""

import enum
import struct
import time
from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple, cast

import numpy as np

from livefit.core.inputs.keys import parse_key
from livefit.core.inputs.reading import Reading
from livefit.core.inputs.rows import Rows
from livefit.core.kernels import entries
from livefit.core.model import Model
from livefit.core.states import codec
from livefit.core.states.alter import altered
from livefit.core.states.codec import SizeCheck
from livefit.core.states.fleet import FleetState, text_bytes
from livefit.core.states.forget import forget
from livefit.core.states.kinds import AnyState, check_columns, check_merge, new_fleet
from livefit.core.states.state import State
from livefit.engine.limits import MIB, Limits
from livefit.errors import LimitError, OptionsConflictError, StreamNotFoundError

_LOGGED = struct.Struct("<BdIi")  # The action, the clock, the rows to pass over, the key's length.
_QUICK_STEPS = 2**19  # About a millisecond.
_HEADROOM = 8  # Rows wait for members only while the server has room for so many times as many.


class Action(enum.IntEnum):
    ADD = 1
    MERGE = 2
    CREATE = 3
    RESET = 4
    DELETE = 5
    FORGET = 6
    ALTER = 7
    RENAME = 8


# These are never logged: each is committed as a new snapshot.
REPAIRS = Action.FORGET, Action.ALTER, Action.RENAME


class RowsCodec(NamedTuple):
    """The encoding of rows in the log, which the engine itself does not know."""

    encode: Callable[[Rows], bytes]
    decode: Callable[[bytes, float], Rows]  # It also takes the time when they arrived.
    canonical: Callable[[bytes], bytes]  # It gives all encodings of one batch the same bytes.


class Batch(NamedTuple):
    rows: Rows | Reading
    # The log keeps these, so `RowsCodec.decode` must give `rows` from them. A reading needs them
    # only beside an idempotency key.
    encoded: bytes
    x_is_clock: bool = False  # The rows came with no x, and got their time as x.


class Write(NamedTuple):
    action: Action
    key: str | None = None  # The key of the member that it is for.
    payload: bytes | bytearray = b""  # The encoded rows, or the summary.
    rows: Rows | None = None
    x_is_clock: bool = False
    blank: Model | None = None  # With it, a stream, a fleet or a member that is absent is made.
    reading: Reading | None = None  # It stands for `rows`, until those are needed.
    is_from_agent: bool = False
    duplicates: int = 0  # So many of the first rows were counted before.
    received: float = 0.0  # The clock, for a merge. With 0, the merge is not checked against it.
    is_replayed: bool = False  # It was acknowledged once, so no newer rule may refuse it.
    argument: Any = None  # A repair's span, changes or new name.

    @classmethod
    def repair(cls, action: Action, argument: Any) -> Write:
        """Its payload only tells a retry from another use of the same idempotency key."""
        return cls(action, payload=repr(argument).encode(), argument=argument)

    @property
    def length(self) -> int:
        """The number of a producer's positions that the write takes."""
        return 1 if self.rows is None else len(self.rows.y)

    def with_rows(self, rows_codec: RowsCodec) -> Write:
        if self.reading is None:
            return self
        rows = self.reading.rows()
        return self._replace(rows=rows, payload=self.payload or rows_codec.encode(rows))

    def encode(self) -> bytes:
        key, received = (self.key or "").encode(), (self.rows or self).received
        size = -1 if self.key is None else len(key)
        head = _LOGGED.pack(self.action, received, self.duplicates, size)
        return b"".join([head, key, self.payload])

    @classmethod
    def decode(cls, data: bytes, rows_codec: RowsCodec) -> Write:
        action, received, duplicates, size = _LOGGED.unpack_from(data)
        end = _LOGGED.size + max(size, 0)
        key, payload = data[_LOGGED.size : end].decode() if size >= 0 else None, data[end:]
        rows = rows_codec.decode(payload, received) if action == Action.ADD else None
        write = cls(Action(action), key, payload, rows, duplicates=duplicates, received=received)
        return write._replace(is_replayed=True)

    def is_quick(self, state: AnyState | None) -> bool:
        """Whether the event loop can afford it."""
        if state is None or self.action in (Action.MERGE, *REPAIRS) or entries.policy.is_waiting:
            return False
        if self.rows is None:
            return self.key is not None or not state.is_fleet
        if self.rows.labels.categories not in (None, state.model.labels.categories):
            return False  # A new level widens all that is kept.
        options, width = state.model.options, max(state.model.k, self.rows.x.shape[1]) + 1
        steps = len(self.rows.y) * width**2
        if options.is_scored:
            steps *= 16 * width
        elif options.memory or state.is_fleet:
            steps *= 16
        if options.window:  # A late row, or one that finds no room, moves all the others.
            steps += state.kept * width**2
        if self.rows.keys:
            steps_a_member = 2**14 if options.has_objects else 2**6
            steps += len(self.rows.keys.names) * steps_a_member
        return steps <= _QUICK_STEPS


def _growth(state: Any, rows: Rows) -> tuple[list[str], int]:
    """The members that these rows add, and how many rows at most, once older ones have expired."""
    at = state.model.batch(rows).at if state.model.options.by_time else np.zeros(len(rows.y))
    at = np.where(np.isfinite(rows.y) & (at <= state.model.horizon(rows.received)), at, -np.inf)
    if not rows.keys:
        return [], len(at) - state.memory.expiring(at.max())
    keys = rows.keys.compact()
    newest = np.full(len(keys.names), -np.inf)
    np.maximum.at(newest, keys.codes, at)
    latest = dict(zip(keys.names, newest.tolist(), strict=True))
    old = [name for name in latest if name in state.members]
    expiring = sum(state.member(name).memory.expiring(latest[name]) for name in old if state.kept)
    return [name for name in latest if name not in state.members], len(at) - expiring


def create(blank: Model, fleet: bool, check_size: SizeCheck) -> AnyState:
    state = new_fleet(blank) if fleet else State(blank)
    check_size(blank, state.size())
    return state


def require_member(fleet: AnyState, key: str) -> None:
    if key not in cast(FleetState, fleet).members:
        raise StreamNotFoundError(f"the fleet has no member {key[:100]!r}")


def apply(state: AnyState, write: Write, check_size: SizeCheck) -> tuple[AnyState | None, Any]:
    """Return the state afterwards, and the rows skipped or a repair's answer.

    A refusal changes nothing.
    """
    whole_fleet = write.key is None and state.is_fleet
    if write.rows is not None:
        if bool(write.rows.keys) != whole_fleet:
            raise ValueError("keys must be given for a fleet, and only for one")
        return state, _add(state, write, write.rows, check_size)
    if write.action in REPAIRS:
        return _repair(state, write, check_size)
    if write.action == Action.MERGE:
        _merge(state, whole_fleet, write, check_size)
    elif write.key is not None:
        _change_member(cast(FleetState, state), write.key, write.action, check_size)
    elif write.action == Action.RESET:
        return type(state)(Model.blank(state.model.options)), 0
    elif write.action == Action.DELETE:
        return None, 0
    return state, 0


def _repair(state: Any, write: Write, check_size: SizeCheck) -> tuple[AnyState, Any]:
    action, key, argument = write.action, write.key, write.argument
    if action == Action.FORGET:
        return state, forget(state if key is None else state.member(key), argument)
    if action == Action.ALTER:
        if key is not None:
            raise ValueError("members share their options: alter the fleet")
        state, notes = altered(state, argument)
        check_size(state.model, state.size())
        return state, notes
    if key is not None:
        if (new := parse_key(argument.partition("/")[2])) in state.members:
            raise OptionsConflictError(f"{argument!r} exists already")
        state.rename(key, new)
    return state, None


def _change_member(fleet: FleetState, key: str, action: Action, check_size: SizeCheck) -> None:
    if action == Action.CREATE:
        check_size(fleet.model, fleet.size(members=1, text=text_bytes([key])))
        fleet.add_members([parse_key(key)])
    elif action == Action.RESET:
        fleet.member(key).clear()
    else:
        fleet.remove(key)


def _add(state: AnyState, write: Write, rows: Rows, check_size: SizeCheck) -> int:
    if write.x_is_clock and state.n and state.model.labels.time_column is None:
        raise ValueError("x is needed, since this stream's x is not a time")
    if write.duplicates:
        rows = rows.cut(write.duplicates, len(rows.y))
    model, rows = state.model.conform(rows if write.key is None else rows.under(write.key))
    if not write.is_replayed:
        check_columns(state, model)
    stretches = len(model.batch(rows).at)
    if isinstance(state, FleetState):
        stretches = stretches or state.runs_over_time(model, rows)
    try:  # Telling which members are new would cost a look-up each, so take all to be.
        members, longest = (len(rows.keys.names), rows.keys.longest) if rows.keys else (0, 0)
        check_size(model, state.size(model, len(rows.y), stretches, members, members * longest))
    except LimitError:  # Only near the limit is it worth a closer look.
        if isinstance(state, FleetState):
            state.catch_up()
        new, more = _growth(state, rows)
        check_size(model, state.size(model, more, stretches, len(new), text_bytes(new)))
    skipped = state.learn(model, rows)
    if isinstance(state, FleetState) and (waiting := state.waiting_bytes):
        try:
            check_size(model, state.size() + _HEADROOM * waiting)
        except LimitError:
            state.catch_up()
    return skipped


def _merge(state: Any, whole_fleet: bool, write: Write, check_size: SizeCheck) -> None:
    key, data = write.key, write.payload
    other: Any = codec.decode_fleet(data, check_size) if whole_fleet else codec.decode_state(data)
    if write.received:
        check_merge(state, key, other, write.received)
    new = [each for each in other.members if each not in state.members] if whole_fleet else []
    model = state.model.merged(other.model)
    runs_on = state.runs_on_with(other) if state.is_fleet else other.newest > -np.inf
    stretches = max(other.stretches, runs_on)
    check_size(model, state.size(model, other.kept, stretches, len(new), text_bytes(new)))
    if key is None:
        state.merge(other)
    else:
        state.merge_member(key, other)


def join(data: bytearray, lengths: Sequence[int], limits: Limits) -> bytes:
    """Make one summary of several that stand end to end."""

    def check_size(_: Model, size: int) -> None:
        limits.check("max_memory", size / MIB)

    ends = list(accumulate(lengths, initial=0))
    if ends[-1] != len(data):
        raise ValueError(f"lengths add up to {ends[-1]:,} bytes, and summary has {len(data):,}")
    whole = codec.decode(data[: ends[1]], check_size)
    for start, stop in pairwise(ends[1:]):
        apply(whole, Write(Action.MERGE, None, data[start:stop], received=time.time()), check_size)
    return codec.encode(whole)
