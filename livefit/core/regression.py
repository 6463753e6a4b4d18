"""A regression in this process."""

from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

from livefit.core import codec
from livefit.core.arguments import check_inference
from livefit.core.fit import Fit
from livefit.core.fleet_state import new_state
from livefit.core.holder import Holder
from livefit.core.intake import PointIntake
from livefit.core.layout import Floats
from livefit.core.results import Columns
from livefit.core.rows import parse_one_row
from livefit.core.state import State

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from livefit.core.diagnostics import Diagnostics


class Examined:
    """The ways to look into a regression or a member of a fleet."""

    def _examined(self) -> AbstractContextManager[State]:
        raise NotImplementedError

    def diagnostics(self) -> "Diagnostics":
        """Checks of the model's assumptions, from the sampled rows."""
        from livefit.core.diagnostics import Diagnostics  # scipy.stats takes a second to import.

        return Diagnostics(*self._evidence("classical"))

    def without(self, x: Any, y: Any, weight: Any = None) -> Fit:
        """The classical fit with this point, which must be one of its own, left out."""
        rows = parse_one_row(x, y, weight)
        with self._examined() as state:
            return Fit(*state.without(rows))

    def plot(self, ax: Any = None, level: float = 0.95, inference: str = "classical") -> "Figure":
        """Draw the sampled points, the line, and its confidence and prediction bands."""
        check_inference(inference)
        from livefit.core.plots import draw_fit

        return draw_fit(*self._evidence(inference), ax, level)

    def _evidence(self, inference: str) -> tuple[Fit, Floats]:
        with self._examined() as state:
            return Fit(*state.snapshot(inference)), state.sampled()


class Regression(Holder[State], PointIntake, Examined):
    """Least squares over a stream of points, in constant time per point.

    The options are `intercept`, `x_names`, `y_name`, `x_transform`, `y_transform`, `degree`,
    `x_offset`, `missing`, `x_range`, `y_range`, `window`, `half_life`, `max_lead`, `sample` and
    `robust`. Any thread may add and read.

    >>> reg = Regression()
    >>> reg.extend([1, 2, 3], [2.0, 4.5, 6.0])
    >>> reg.add(4, 8.5)
    >>> round(reg.fit().slope, 6)
    2.1
    """

    _new_state = staticmethod(new_state)
    _decode = staticmethod(codec.decode_state)

    def _examined(self) -> AbstractContextManager[State]:
        return self._current()

    def fit(self, inference: str = "classical") -> Fit:
        """A snapshot of the fit to every point so far.

        "robust" inference survives correlated and unequal errors, and "anytime" repeated reading.
        """
        check_inference(inference)
        with self._lock:  # `_current` would add a tenth to the cost of a read.
            self._drain()
            self._lend()
            return Fit(*self._state.snapshot(inference))

    def trace(
        self,
        x: Any,
        y: Any,
        weight: Any = None,
        at: Any = None,
        *,
        columns: Any = None,
        level: float = 0.95,
    ) -> Columns:
        """`extend`, and return the chosen columns, each with an entry for every row.

        After the row: `n`, `slope`, `intercept`, `coef`, `stderr` and `r2`. Before it: `predicted`,
        the prediction interval `lower` to `upper`, and `z`, the row's error in standard errors.
        """
        with self._current() as state:
            rows, sheet = self._begin_trace((x, y, weight, at), columns, level)
            if len(rows.y):
                state.trace(rows, sheet)
        return sheet.columns()

    def __repr__(self) -> str:
        return self._described(f"n={self.fit().n}")
