"""Many regressions with the same options, in this process."""

import time
from collections.abc import Iterator
from typing import Any

from livefit.core.holder import Holder
from livefit.core.inputs.arguments import Summarised, check_inference, summary_of
from livefit.core.inputs.goal import Goal
from livefit.core.inputs.keys import parse_key
from livefit.core.inputs.rows import parse_keyed_rows, parse_rows
from livefit.core.readings.fit import Fit
from livefit.core.readings.results import Columns
from livefit.core.regression import Regression
from livefit.core.single import LateChecks, Single
from livefit.core.states import codec
from livefit.core.states.fleet_state import FleetState
from livefit.core.states.kinds import check_merge, new_fleet
from livefit.core.states.state import State


class Fleet(Holder[FleetState]):
    """A regression for each key. It takes the options of a `Regression`.

    Keys are text or integers, and 7 is "7". A member appears with its first row.
    """

    _is_fleet = True
    _new_state = staticmethod(new_fleet)
    _decode = staticmethod(codec.decode_fleet)

    def add(self, key: str | int, x: Any, y: Any, weight: Any = None, at: Any = None) -> None:
        self._put(x, y, weight, at, parse_key(key))

    def extend(self, keys: Any, x: Any, y: Any, weight: Any = None, at: Any = None) -> None:
        """As `Regression.extend`, with a key for each row, in any order."""
        self._submit(parse_keyed_rows(keys, x, y, weight, at))

    def table(self, inference: str = "classical", time_to: Any = None, **forecast: Any) -> Columns:
        """The figures of every member, in order of key, as columns for pandas or polars.

        With `time_to`, also when each will reach that value; the keywords are `Fit.time_to`'s.
        """
        check_inference(inference)
        goal = Goal.parse(time_to, forecast)
        with self._current() as state:
            return state.table(state.keys(), inference, goal)

    def keys(self) -> list[str]:
        with self._current() as state:
            return state.keys().copy()

    def remove(self, key: str | int) -> None:
        with self._current() as state:
            self._change(state.remove, parse_key(key))

    __delitem__ = remove

    def __getitem__(self, key: str | int) -> "Member":
        with self._current() as state:
            state.require(parse_key(key))
        return Member(self, parse_key(key))

    def __contains__(self, key: str | int) -> bool:
        with self._current() as state:
            return parse_key(key) in state.members

    def __iter__(self) -> Iterator[str]:
        return iter(self.keys())

    def __len__(self) -> int:
        with self._current() as state:
            return len(state.members)

    def __repr__(self) -> str:
        return self._described(f"members={len(self)}")


class Member(Single):
    """One regression of a fleet, with the methods of a `Regression`. A copy is a `Regression`."""

    def __init__(self, fleet: Fleet, key: str) -> None:
        self._fleet, self.key = fleet, key

    def add(self, x: Any, y: Any, weight: Any = None, at: Any = None) -> None:
        self._fleet._put(x, y, weight, at, self.key)

    def extend(self, x: Any, y: Any, weight: Any = None, at: Any = None) -> None:
        self._fleet._submit(parse_rows(x, y, weight, at).under(self.key))

    def fit(self, inference: str = "classical") -> Fit:
        check_inference(inference)
        with self._fleet._current() as state:
            member = state.member(self.key)
            return Fit(*member.snapshot(inference), LateChecks(self._fleet, self.key, member))

    def merge(self, other: Summarised) -> None:
        theirs = codec.decode_state(summary_of(other))
        with self._fleet._current() as state:
            check_merge(state.member(self.key), theirs, time.time())
            self._fleet._change(state.merge_member, self.key, theirs)

    def reset(self) -> None:
        """Forget this member's rows. It stays in the fleet."""
        with self._fleet._current() as state:
            self._fleet._change(state.member(self.key).clear)

    def to_bytes(self) -> bytes:
        with self._fleet._current() as state:
            return codec.encode(state.member(self.key))

    @property
    def _holder(self) -> Fleet:
        return self._fleet

    def _own(self, whole: FleetState, create: bool = False) -> State:
        if create:
            whole.enrol([self.key])
        return whole.member(self.key)

    def __reduce__(self) -> tuple[Any, ...]:
        return Regression.from_bytes, (self.to_bytes(),)

    def __repr__(self) -> str:
        return f"<Member {self.key!r} of {self._fleet!r}>"
