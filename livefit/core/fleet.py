"""Many regressions with the same options, in this process."""

from collections.abc import Iterable, Iterator
from typing import Any, Self, Unpack

from livefit.core.inputs.arguments import (
    Inference,
    Summarised,
    check_inference,
    check_level,
    summary_of,
)
from livefit.core.inputs.goal import Goal, GoalArguments
from livefit.core.inputs.keys import as_given, parse_key
from livefit.core.inputs.records import FROM_DATA
from livefit.core.inputs.rows import parse_keyed_rows
from livefit.core.inputs.span import Span, SpanArguments
from livefit.core.inputs.tags import Where, parse_where, selected
from livefit.core.key_numbering import numbered
from livefit.core.local import LocalStream
from livefit.core.model import Model
from livefit.core.options import OptionArguments, Options, documents_options
from livefit.core.regression import Regression
from livefit.core.states import codec
from livefit.core.states.fleet import FleetState
from livefit.core.states.kinds import new_fleet
from livefit.core.statistics.results import Columns, Comparison, with_keys_as_given
from livefit.core.statistics.trace import TraceColumn


@documents_options
class Fleet:
    """A regression for each key: `fleet[key]` is that member.

    Keys are text or integers, and 7 is "7". A member appears with its first row.
    """

    def __init__(self, **options: Unpack[OptionArguments]) -> None:
        self._hold(new_fleet(Model.blank(Options.parse(options, fleet=True))))

    def add(
        self, key: str | int, x: Any, y: Any = FROM_DATA, weight: Any = None, at: Any = None
    ) -> None:
        """As `Regression.add`, for the member with this key."""
        self._stream.add_to_member(key, x, y, weight, at)

    def extend(
        self, keys: Any, x: Any, y: Any = FROM_DATA, weight: Any = None, at: Any = None
    ) -> None:
        """As `Regression.extend`, with a key for each row. With a formula, `keys` may be a name."""
        formula = self._stream.model.options.formula
        self._stream.submit(parse_keyed_rows(keys, x, y, weight, at, formula, numbered))

    def trace(
        self,
        keys: Any,
        x: Any,
        y: Any = FROM_DATA,
        weight: Any = None,
        at: Any = None,
        *,
        columns: TraceColumn | Iterable[TraceColumn] | None = None,
        level: float = 0.95,
        inference: Inference = "classical",
    ) -> Columns:
        """`extend`, and return each row's figures in its own member, as `Regression.trace` does."""
        formula = self._stream.model.options.formula
        rows = parse_keyed_rows(keys, x, y, weight, at, formula, numbered)
        return self._stream.trace(rows, columns, level, inference)

    def table(
        self,
        inference: Inference = "classical",
        time_to: Any = None,
        *,
        start: Any = None,
        end: Any = None,
        last: Any = None,
        where: Where = None,
        **forecast: Unpack[GoalArguments],
    ) -> Columns:
        """The figures of every member, in order of key, as columns for pandas or polars.

        With `time_to`, also when each will reach that value; the keywords are `Fit.time_to`'s.
        `start`, `end` and `last` choose a range of each member's history, as in `Regression.fit`.
        `where`, such as {"host": "db*"}, chooses members by the tags in their keys.
        """
        check_inference(inference)
        goal, span = Goal.parse(time_to, forecast), Span.parse(start, end, last)
        with self._stream.lock:
            fleet: FleetState = self._stream.current()
            table = fleet.table(selected(fleet.keys(), parse_where(where)), inference, goal, span)
            return with_keys_as_given(table, fleet.model.labels.integer_keys)

    def compare(
        self,
        prefix: str = "",
        level: float = 0.95,
        term: str | None = None,
        *,
        where: Where = None,
        **span: Unpack[SpanArguments],
    ) -> Comparison:
        """The shared slope of the members with this prefix, whether they differ, and which most.

        Each has its own intercept. Of several terms, `term` names the one, by default time.
        `where` is as in `table`.
        """
        asked = parse_key(prefix), term, check_level(level), Span.parse(**span), parse_where(where)
        found: Comparison = self._stream.read(None, lambda fleet: fleet.compare(*asked))
        are_integers = self._stream.model.labels.integer_keys
        return found._replace(members=with_keys_as_given(found.members, are_integers))

    def forget(self, start: Any = None, end: Any = None, *, dry_run: bool = False) -> int:
        """As `Regression.forget`, in every member or in none."""
        return self._stream.forget(None, Span.to_forget(start, end), dry_run)

    def alter(self, **options: Unpack[OptionArguments]) -> list[str]:
        """As `Regression.alter`, for every member."""
        return self._stream.alter(options)

    def keys(self) -> list[Any]:
        """The keys of the members, sorted. They are integers if rows gave them so."""
        names = self._stream.read(None, lambda fleet: list(fleet.keys()))
        return sorted(as_given(names, self._stream.model.labels.integer_keys))

    def remove(self, key: str | int) -> None:
        """Remove a member. Raises KeyError if there is none."""
        self._stream.change(lambda fleet: fleet.remove(parse_key(key)))

    def merge(self, other: Summarised) -> None:
        """Add the rows of another fleet with the same options, here or on a server."""
        if isinstance(other, Fleet):
            self._stream.merge(None, other._stream.read(None, FleetState.copy))
        else:
            self._stream.merge(None, codec.decode_fleet(summary_of(other)))

    def reset(self) -> None:
        """Remove every member, and keep the options."""
        self._stream.reset()

    def to_bytes(self) -> bytes:
        """The whole state, in a form that later releases also read."""
        return self._stream.read(None, codec.encode)

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        """The fleet that `to_bytes` saved. Raises ValueError if the bytes are not that."""
        (fleet := cls.__new__(cls))._hold(codec.decode_fleet(data))
        return fleet

    __delitem__ = remove

    def __getitem__(self, key: str | int) -> Member:
        if key not in self:
            self._stream.read(parse_key(key), id)  # It raises the KeyError.
        return Member(self, parse_key(key))

    def __contains__(self, key: str | int) -> bool:
        return self._stream.read(None, lambda fleet: parse_key(key) in fleet.members)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.keys())

    def __len__(self) -> int:
        return self._stream.read(None, lambda fleet: len(fleet.members))

    def __reduce__(self) -> tuple[Any, ...]:
        return self.from_bytes, (self.to_bytes(),)

    def __repr__(self) -> str:
        options = self._stream.model.options.listed(fleet=True)
        return f"<{type(self).__name__} members={len(self)}{options}>"

    def _hold(self, state: FleetState) -> None:
        self._stream = LocalStream(state)
        if type(self).add is Fleet.add:  # Passing the call on would add half to its cost.
            self.add = self._stream.add_to_member  # type: ignore[method-assign]


class Member(Regression):
    """One regression of a fleet, under its `key`. A copy of it is a `Regression`."""

    def __init__(self, fleet: Fleet, key: str) -> None:
        self._fleet, self._stream = fleet, fleet._stream
        self.key = self._key = key

    def reset(self) -> None:
        """Forget this member's rows. It stays in the fleet."""
        self._stream.change(lambda fleet: fleet.member(self.key).clear())

    def __reduce__(self) -> tuple[Any, ...]:
        return Regression.from_bytes, (self.to_bytes(),)

    def __repr__(self) -> str:
        return f"<Member {self.key!r} of {self._fleet!r}>"
