"""A regression in this process."""

from typing import Any, Self

from livefit.core import codec
from livefit.core.arguments import Summarised, check_inference, summary_of
from livefit.core.fit import Fit
from livefit.core.intake import Intake
from livefit.core.model import Model
from livefit.core.options import Options
from livefit.core.rows import Rows
from livefit.core.state import State


class Regression(Intake):
    """Least squares over a stream of points, in constant time and memory per point.

    The options are `intercept`, `x_names`, `y_name`, `x_transform`, `y_transform`, `degree`,
    `x_offset`, `missing`, `x_range` and `y_range`. Any thread may add and read.

    >>> reg = Regression()
    >>> reg.extend([1, 2, 3], [2.0, 4.5, 6.0])
    >>> reg.add(4, 8.5)
    >>> round(reg.fit().slope, 6)
    2.1
    """

    def __init__(self, **options: Any) -> None:
        self._start(State(Model.blank(Options.parse(options))))

    def _deliver(self, model: Model, rows: Rows) -> None:
        self._state.learn(model, rows)

    def fit(self, inference: str = "classical") -> Fit:
        """A snapshot of the fit to every point so far."""
        check_inference(inference)
        with self._lock:
            self._drain()
            self._opened()
            return Fit(*self._state.snapshot())

    def merge(self, other: Summarised) -> None:
        """Add the points of another regression or of a stream. The options must be the same."""
        state = codec.decode(summary_of(other))
        with self._lock:
            self._drain()
            self._state.merge(state)
            self._model = self._state.model

    def reset(self) -> None:
        """Forget every point and keep the options."""
        with self._lock:
            self._drain()
            self._model = Model.blank(self._model.options)
            self._state = State(self._model)

    def to_bytes(self) -> bytes:
        """The whole state, in a form that later releases also read."""
        with self._lock:
            self._drain()
            return codec.encode(self._state)

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        regression = cls.__new__(cls)
        regression._start(codec.decode(data))
        return regression

    def _start(self, state: State) -> None:
        super().__init__(state.model)
        self._state = state
        state.load_kernels()  # Now, while an interrupted compilation can cost no buffered point.

    def __reduce__(self) -> tuple[Any, ...]:
        return self.from_bytes, (self.to_bytes(),)

    def __repr__(self) -> str:
        chosen = self._model.options.chosen().items()
        options = "".join(f", {name}={value!r}" for name, value in chosen)
        return f"<Regression n={self.fit().n}{options}>"
