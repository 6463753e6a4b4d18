"""When a fit will reach a value, as `Fit.time_to` answers it."""

import dataclasses
from collections.abc import Callable
from functools import cached_property
from typing import Any

from livefit.core.display import sentences, times
from livefit.core.display.verdicts import Verdict
from livefit.core.inputs.goal import DIRECTIONS, Direction, Goal
from livefit.core.statistics.figures import Figures
from livefit.core.statistics.outlook import REACHED, Outlook, outlook_of_one
from livefit.core.statistics.results import FORECASTS


@dataclasses.dataclass(frozen=True, repr=False)
class Forecast:
    """`status` is "reached", "approaching", "moving away" or "no clear trend".

    `value`, `lower` and `upper` are datetimes if x is a timestamp, with None for no such time.
    `remaining` runs from the newest row to `value`, in the units of x: seconds for timestamps.
    `fitted` is the level at the newest row, and `cycles` names any that the forecast follows.
    """

    status: str
    value: Any
    lower: Any
    upper: Any
    remaining: float
    fitted: float
    direction: Direction | None
    extrapolated: bool
    cycles: tuple[str, ...]
    _fit: Figures
    _goal: Goal
    _outlook: Outlook
    _linearity: Callable[[], Verdict | None]

    @cached_property
    def curvature(self) -> str | None:
        """What the model checks say against the line, "" if nothing, and None if they cannot tell.

        They run when this is first read, on the rows that the regression has sampled by then.
        If those are no longer much like the rows of the fit, they cannot tell.
        """
        verdict = self._linearity()
        if verdict is None or verdict.holds is None:
            return None
        return "" if verdict.holds else f"{verdict.text} ({verdict.evidence})"

    def __repr__(self) -> str:
        return sentences.forecast(self._fit, self._goal, self._outlook, self.curvature)


def forecast(fit: Figures, goal: Goal, linearity: Callable[[], Verdict | None]) -> Forecast:
    one = outlook_of_one(fit._model, fit._estimate, goal)
    dated = fit._model.labels.time_column is not None
    value, lower, upper = (times.as_datetime(end) if dated else end for end in one[1:4])
    return Forecast(
        FORECASTS[one.status], value, lower, upper, one.value - one.now, one.fitted,
        (None, *DIRECTIONS)[one.direction], one.status != REACHED, fit.cycles * goal.wander,
        fit, goal._replace(y=one.y), one, linearity,
    )  # fmt: skip
