"""What a `Regression` and a `Fleet` share: a state in this process, behind a lock and a buffer."""

import contextlib
import time
from collections.abc import Callable, Iterator
from typing import Any, Generic, Self, TypeVar

from livefit.core.inputs.arguments import Summarised, summary_of
from livefit.core.inputs.intake import Intake
from livefit.core.inputs.rows import Rows
from livefit.core.interrupts import fork_safe_lock, uninterrupted
from livefit.core.layout import SKIP_REASONS
from livefit.core.model import Model
from livefit.core.options import Options
from livefit.core.states import codec
from livefit.core.states.fleet_state import FleetState
from livefit.core.states.kinds import check_merge
from livefit.core.states.state import State

Held = TypeVar("Held", State, FleetState)
Result = TypeVar("Result")


class Holder(Intake, Generic[Held]):
    _state: Held
    _is_fleet = False

    def __init__(self, **options: Any) -> None:
        self._hold(self._new_state(Model.blank(Options.parse(options, self._is_fleet))))

    @staticmethod
    def _new_state(model: Model) -> Held:
        raise NotImplementedError

    @staticmethod
    def _decode(data: bytes) -> Held:
        raise NotImplementedError

    def merge(self, other: Summarised) -> None:
        """Add the rows of another of the same kind and options, here or on a server."""
        theirs = self._decode(summary_of(other))
        with self._current() as state:
            check_merge(state, theirs, time.time())
            self._change(state.merge, theirs)

    def reset(self) -> None:
        """Forget everything but the options."""
        with self._current():
            blank = Model.blank(self._model.options)
            self._state, self._model = self._new_state(blank), blank

    def to_bytes(self) -> bytes:
        """The whole state, in a form that later releases also read."""
        with self._current() as state:
            return codec.encode(state)

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        holder = cls.__new__(cls)
        holder._hold(cls._decode(data))
        return holder

    def __reduce__(self) -> tuple[Any, ...]:
        return self.from_bytes, (self.to_bytes(),)

    def _hold(self, state: Held) -> None:
        super().__init__(state.model)
        self._state, self._lock = state, fork_safe_lock()
        with self._lock:
            state.load_kernels()

    def _deliver(self, model: Model, rows: Rows) -> None:
        self._state.learn(model, rows)

    def _commit(self, model: Model, rows: Rows) -> None:
        if model is self._state.model and (learn := self._state.single_step(rows)):
            self._count = 0
            learn()
        else:
            uninterrupted(super()._commit, model, rows)

    def _change(self, change: Callable[..., Result], *arguments: Any) -> Result:
        """Change the state, wholly or not at all. The caller holds `_current`."""

        def change_and_follow() -> Result:
            try:
                return change(*arguments)
            finally:
                self._model = self._state.model

        return uninterrupted(change_and_follow)

    @contextlib.contextmanager
    def _current(self) -> Iterator[Held]:
        """The state with every point in it."""
        with self._lock:
            self._drain()
            yield self._state

    def _skipped(self) -> dict[str, int]:
        with self._current() as state:
            counts = state.all_skipped().tolist()
        return {reason: n for reason, n in zip(SKIP_REASONS, counts, strict=True) if n}

    def _described(self, size: str) -> str:
        options = "".join(
            f", {k}={v!r}" for k, v in self._model.options.chosen(self._is_fleet).items()
        )
        return f"<{type(self).__name__} {size}{options}>"
