"""A regression in this process."""

import functools

from livefit.core.holder import Holder
from livefit.core.inputs.arguments import check_inference
from livefit.core.inputs.intake import PointIntake
from livefit.core.readings.fit import Fit
from livefit.core.single import LateChecks, Single
from livefit.core.states import codec
from livefit.core.states.kinds import new_state
from livefit.core.states.state import State


class Regression(Holder[State], PointIntake, Single):
    """Least squares over a stream of points, in constant time per point.

    The options are `intercept`, `x_names`, `y_name`, `x_transform`, `y_transform`, `degree`,
    `x_offset`, `missing`, `x_range`, `y_range`, `window`, `half_life`, `max_lead`, `alarm_level`,
    `restart_after`, `sample` and `robust`. Any thread may add and read.

    >>> reg = Regression()
    >>> reg.extend([1, 2, 3], [2.0, 4.5, 6.0])
    >>> reg.add(4, 8.5)
    >>> round(reg.fit().slope, 6)
    2.1
    """

    _new_state = staticmethod(new_state)
    _decode = staticmethod(codec.decode_state)

    @property
    def _holder(self) -> Holder[State]:
        return self

    def _own(self, whole: State, create: bool = False) -> State:
        return whole

    def fit(self, inference: str = "classical") -> Fit:
        """A snapshot of the fit to every point so far.

        "robust" inference survives correlated and unequal errors, and "anytime" repeated reading.
        """
        check_inference(inference)
        with self._lock:  # `_current` would add a tenth to the cost of a read.
            self._drain()
            self._lend()
            return Fit(*self._state.snapshot(inference), self._checks)

    @functools.cached_property
    def _checks(self) -> LateChecks:
        return LateChecks(self, None, self._state)

    def reset(self) -> None:
        """Forget everything but the options."""
        super().reset()
        vars(self).pop("_checks", None)

    def __repr__(self) -> str:
        return self._described(f"n={self.fit().n}")
