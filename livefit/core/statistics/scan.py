"""When a forecast with seasons or hinges will first reach a value. No formula gives that."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from livefit.core.inputs.goal import Goal
from livefit.core.model import Model
from livefit.core.numerics import posterior, transforms
from livefit.core.numerics.arrays import Floats
from livefit.core.numerics.estimate import Estimate
from livefit.core.statistics import forecasts, wander

_HORIZONS = np.append(0, 2.0 ** np.arange(-9, 20.5, 0.5))  # In spans.
_POINTS_A_WAVE, _MOST_POINTS = 64, 4096  # So a peak is missed by a thousandth of its height.
_CUTS, _MOST_ROUNDS, _PRECISION = 32, 16, 1e-9


class Scan:
    """Along predictor j of one fit, with the others as in the row `given`."""

    def __init__(self, model: Model, e: Estimate, goal: Goal, given: Floats, j: int) -> None:
        self._model, self._estimate, self._goal, self._given, self._j = model, e, goal, given, j
        self.now, self.span = float(e.high[j]), float(e.high[j] - e.low[j])
        waves = [
            f for own in model.terms.factors_of(j) for f in own if f.transform >= transforms.SINE
        ]
        periods, lengths = [f.period for f in waves], [f.period / f.offset for f in waves]
        if goal.wander and e.course and (hours := e.course.posterior[posterior.PERIOD]):
            periods, lengths = [*periods, hours * posterior.HOUR], [*lengths, 4 * posterior.HOUR]
        self._period = max(periods, default=0.0)
        self._step = max(min(lengths, default=0.0) / _POINTS_A_WAVE, self._period / _MOST_POINTS)

    def at(self, x: Floats) -> Floats:
        """The forecast, its lower end and its upper end, each in the shape of x."""
        model, e, goal = self._model, self._estimate, self._goal
        table = np.tile(self._given, (x.size, 1))
        table[:, self._j] = x.ravel()
        wanders = goal.wander and bool(wander.is_found(e))
        found = forecasts.band(model, e, table, goal.interval, goal.level, np.ones(1), wanders)
        return np.reshape(found[:3], (3, *x.shape))

    def arrivals(self, y: float, is_rising: bool) -> list[float]:
        """When the forecast gets to y, and the earliest and latest that it may. inf for never."""
        sign, ends = (1, (0, 2, 1)) if is_rising else (-1, (0, 1, 2))

        def is_past(end: int, x: Floats) -> Any:
            return sign * (self.at(x)[end] - y) >= 0

        return [self._first(partial(is_past, end)) for end in ends]

    def _first(self, is_past: Callable[[Floats], Any]) -> float:
        """Narrow down the first period that has a crossing, and then the crossing in it."""
        step, starts = self._step, self.now + (self.span or 1) * _HORIZONS
        offsets = np.arange(0, self._period + step, step) if step else np.zeros(1)
        found = math.inf
        for _ in range(_MOST_ROUNDS):
            if len(offsets) > 1:  # All periods are tried at the same phases.
                starts = self.now + step * np.round((starts - self.now) / step)
            if not (past := is_past(starts[:, None] + offsets).any(axis=1)).any():
                break
            low, found = starts[max(past.argmax() - 1, 0)], starts[past.argmax()]
            if len(offsets) > 1 and found - low <= self._period:
                starts, offsets = np.arange(low, found + self._period + 2 * step, step), np.zeros(1)
            elif found - low <= _PRECISION * self.span:
                break
            else:
                starts = np.linspace(low, found, _CUTS + 1)
        return float(found)
