"""The ways to look into one regression, alone or in a fleet."""

import weakref
from typing import TYPE_CHECKING, Any

from livefit.core.holder import Holder
from livefit.core.inputs.arguments import check_inference
from livefit.core.inputs.rows import Rows, parse_one_row, parse_rows
from livefit.core.layout import Floats
from livefit.core.readings.diagnostics import Diagnostics
from livefit.core.readings.fit import Fit
from livefit.core.readings.frozen import frozen_trace
from livefit.core.readings.results import Columns
from livefit.core.readings.sheet import Sheet
from livefit.core.states.footprint import most_rows
from livefit.core.states.state import State

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class LateChecks:
    """Runs the model checks for a `Fit`, without keeping its regression or its fleet alive.

    It holds on to a state that is no larger than its sample, to check that once the rest is gone.
    """

    def __init__(self, holder: Holder[Any], key: str | None, state: State) -> None:
        self._holder, self._key = weakref.ref(holder), key
        is_small = 0 < most_rows(state.model) <= state.model.options.sample
        self._state = state if is_small else None

    def __call__(self) -> Diagnostics | None:
        holder: Any = self._holder()
        if holder is not None:
            return (holder if self._key is None else holder[self._key]).diagnostics()  # type: ignore[no-any-return]
        return self._state and Diagnostics(Fit(*self._state.snapshot()), self._state.sampled())


class Single:
    """What a `Regression` and a member of a `Fleet` do alike."""

    @property
    def _holder(self) -> Holder[Any]:
        raise NotImplementedError

    def _own(self, whole: Any, create: bool = False) -> State:
        """This regression's part of the holder's state."""
        raise NotImplementedError

    def fit(self, inference: str = "classical") -> Fit:
        raise NotImplementedError

    def trace(
        self,
        x: Any,
        y: Any,
        weight: Any = None,
        at: Any = None,
        *,
        columns: Any = None,
        level: float = 0.95,
        learn: bool = True,
    ) -> Columns:
        """`extend`, and return the chosen columns, each with an entry for every row.

        After the row: `n`, `slope`, `intercept`, `coef`, `stderr` and `r2`. Before it: `predicted`,
        the prediction interval `lower` to `upper`, and `z`, the row's error in standard errors.
        With `learn=False` the rows are only scored, against the fit as it stands.
        """
        rows = parse_rows(x, y, weight, at)
        if learn:
            return self._trace(rows, columns, level)
        return frozen_trace(self.fit(), rows, columns, level)

    def _trace(self, rows: Rows, columns: Any, level: float) -> Columns:
        with self._holder._current() as whole:
            model = whole.model
            if len(rows.y):
                model, rows = model.conform(rows)
            sheet = Sheet(model, len(rows.y), columns, level)

            def learn() -> None:
                whole.adopt(model)
                self._own(whole, create=True).trace(rows, sheet)

            if len(rows.y):
                self._holder._change(learn)
        return sheet.columns()

    def diagnostics(self) -> Diagnostics:
        """Checks of the model's assumptions, from the sampled rows."""
        return Diagnostics(*self._evidence("classical"))

    def without(self, x: Any, y: Any, weight: Any = None) -> Fit:
        """The classical fit with this point, which must be one of its own, left out."""
        rows = parse_one_row(x, y, weight)
        with self._holder._current() as whole:
            return Fit(*self._own(whole).without(rows))

    def plot(self, ax: Any = None, level: float = 0.95, inference: str = "classical") -> "Figure":
        """Draw the sampled points, the line, and its confidence and prediction bands."""
        check_inference(inference)
        from livefit.core.readings.plots import draw_fit

        return draw_fit(*self._evidence(inference), ax, level)

    def _evidence(self, inference: str) -> tuple[Fit, Floats]:
        with self._holder._current() as whole:
            state = self._own(whole)
            return Fit(*state.snapshot(inference)), state.sampled()
