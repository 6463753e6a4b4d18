"""The state of a `Regression` or a `Fleet` in this process, behind its lock and its buffer."""

import operator
import time
import weakref
from collections.abc import Callable, Mapping
from typing import Any, cast

from livefit.core.buffer import MOST_BUFFERED, RowBuffer
from livefit.core.inputs.rows import Rows
from livefit.core.inputs.span import Span
from livefit.core.interrupts import fork_safe_lock, uninterrupted
from livefit.core.kernels.entries import MOST_UNCOMPILED
from livefit.core.model import Model
from livefit.core.numerics.estimate import Estimate
from livefit.core.numerics.screening import SKIP_REASONS
from livefit.core.small_batches import SmallBatches
from livefit.core.states import are_compiled
from livefit.core.states.alter import altered
from livefit.core.states.fleet import FleetState
from livefit.core.states.forget import forget
from livefit.core.states.kinds import check_columns, check_merge
from livefit.core.states.state import State
from livefit.core.statistics.figures import Figures
from livefit.core.statistics.residuals import Residuals
from livefit.core.statistics.results import Columns
from livefit.core.statistics.trace import TraceTable

_SMALL_BATCH = 128
# Each member that has rows in a batch costs a look-up, and as an object as much as a call.
_HELD_FOR_EACH, _MOST_HELD = 128, 2**17


class LocalStream[Whole: (State, FleetState)](RowBuffer):
    """Any thread may use it. Where a method takes a key, None stands for the whole state."""

    def __init__(self, state: Whole) -> None:
        super().__init__(state.model, fork_safe_lock())
        self._state: Whole = state
        self._held: SmallBatches | None = None  # While there are any, no point is buffered.
        self._is_unread = False  # The last call was a small batch, so more may follow.
        self.weak: weakref.ref[LocalStream[Any]] = weakref.ref(self)

    def current(self, key: str | None = None) -> Any:
        """The state or a member, with every point in it. The caller holds the lock."""
        self.drain()
        self.open_slots()
        self._is_unread = False
        return self._state if key is None else self._state.member(key)  # type: ignore[attr-defined]

    def submit(self, rows: Rows) -> None:
        with self.lock:
            if not self._hold(rows):
                super().submit(rows)

    def drain(self) -> None:
        if self._held:
            self._accepting()
        super().drain()

    def read[Result](self, key: str | None, look: Callable[[Any], Result]) -> Result:
        with self.lock:
            return look(self.current(key))

    def change[Result](self, change: Callable[[Whole], Result]) -> Result:
        """Change the state wholly or not at all."""

        def change_and_follow() -> Result:
            try:
                return change(self._state)
            finally:
                self._follow(self._state.model)

        with self.lock:
            self.drain()
            return uninterrupted(change_and_follow)

    def merge(self, key: str | None, theirs: Any) -> None:
        def merge(whole: Any) -> None:
            check_merge(whole, key, theirs, time.time())
            return whole.merge(theirs) if key is None else whole.merge_member(key, theirs)  # type: ignore[no-any-return]

        self.change(merge)

    def trace(self, rows: Rows, columns: Any, level: float, inference: str) -> Columns:
        def learn(whole: Whole) -> TraceTable:
            model, conformed = whole.model.conform(rows) if len(rows.y) else (whole.model, rows)
            table = TraceTable(model, len(rows.y), columns, level, inference)
            if len(rows.y):
                check_columns(whole, model)
                whole.trace(model, conformed, table.trace)
            return table

        return self.change(learn).columns()

    def reset(self) -> None:
        def start_afresh(whole: Whole) -> None:
            self._state, self._stamped = type(whole)(Model.blank(whole.model.options)), True

        self.change(start_afresh)

    def forget(self, key: str | None, span: Span, dry_run: bool) -> int:
        def remove(whole: Any) -> int:
            return forget(whole if key is None else whole.member(key), span, dry_run)

        return self.change(remove)

    def alter(self, changes: Mapping[str, Any]) -> list[str]:
        def replace(whole: Any) -> list[str]:
            state, notes = altered(whole, changes)
            self._state = cast(Whole, state)
            return notes

        return self.change(replace)

    def skipped(self) -> dict[str, int]:
        counts = self.read(None, lambda whole: whole.all_skipped()).tolist()
        return {reason: n for reason, n in zip(SKIP_REASONS, counts, strict=True) if n}

    def _hold(self, rows: Rows) -> bool:
        """Keep a small batch for later, if nothing about it needs attention now."""
        n, model = len(rows.y), self.model
        is_small = n <= _SMALL_BATCH or (self._has_objects and n <= self._capacity() // 4)
        follows_another, self._is_unread = self._is_unread, is_small
        if not (n and is_small and follows_another):
            return False
        conforming, rows = model.conform(rows)
        if conforming is not model:
            return False
        if model.options.by_time and not ((batch := model.batch(rows)).at <= batch.horizon).all():
            return False  # It would be judged by a later clock.
        if (held := self._held) and held.count * model.p < self._capacity() and held.can_take(rows):
            held.append(rows)
        else:
            self.drain()
            self._held = SmallBatches(rows)
        return True

    @property
    def _has_objects(self) -> bool:
        return self._state.is_fleet and self.model.options.has_objects

    def _capacity(self) -> int:
        if not self._state.is_fleet:
            return MOST_BUFFERED
        return min(max(_HELD_FOR_EACH * self._state.n, MOST_BUFFERED), _MOST_HELD)

    def _accepting(self) -> None:
        if self._held:
            self._commit(self.model, self._held.joined())

    def _check_change(self, model: Model) -> None:
        if model.labels[2:4] != self.model.labels[2:4]:  # The time column and the categories.
            self.drain()
            check_columns(self._state, model)

    def _deliver(self, model: Model, rows: Rows) -> None:
        self._held = None
        self._state.learn(model, rows)

    def _commit(self, model: Model, rows: Rows) -> None:
        if (
            model is self._state.model
            and (steps := self._state.steps(rows))
            and are_compiled(steps)
        ):
            calls = map(operator.call, steps)
            self._count, self._held = 0, None
            sum(calls)  # As `run` does, but an interrupt could come between that line and a call.
        else:
            if len(rows.y) > MOST_UNCOMPILED and not self._state.is_fleet:
                State(model).load_kernels()  # Here Ctrl-C can still end the wait for it.
            uninterrupted(super()._commit, model, rows)


def later[Result](
    weak: weakref.ref[LocalStream[Any]],
    key: str | None,
    remains: State | None,
    look: Callable[[State], Result],
) -> Result | None:
    """Look at the state for a `Fit`, which must not keep its regression or its fleet alive.

    It may keep a state that is no larger than its sample: `remains`, once the rest is gone.
    """
    if (stream := weak()) is None:
        return look(remains) if remains else None
    with stream.lock:
        is_there = key is None or key in stream.current().members
        return look(stream.current(key)) if is_there else None


def residuals_of(state: State) -> Residuals | None:
    sample = state.sample_rows()
    return None if sample is None else Residuals(Figures(*state.snapshot()), sample)


def robust_estimate_of(state: State, span: Span | None = None) -> Estimate | None:
    return None if not span and state.refusal_of("robust") else state.snapshot("robust", span)[1]
