"""A field for each predictor: what was typed there, and what stands in for it if nothing was."""

import math
from typing import Any

import numpy as np

from livefit.core.display import amounts
from livefit.core.fit import Fit
from livefit.core.numerics.arrays import Floats
from livefit.core.statistics.results import Prediction
from livefit.web.page import phrases
from livefit.web.page.query import Query, field_of_predictor, number


class Predictors:
    """The chart and a limit go `along` one predictor, and hold the others at their `values`.

    A category's value is the position of its level.
    """

    def __init__(self, fit: Fit, known_x: Floats, query: Query) -> None:
        model, self._fit, self.problem = fit._model, fit, ""
        self.levels = model.levels
        self.is_time = [phrases.is_time(model, j, fit._estimate.high) for j in range(model.p)]
        numbers = [name for name, own in zip(fit.x_names, self.levels, strict=True) if not own]
        self.choices = [] if any(self.is_time) else numbers
        chosen = (
            query.text("along") if query.text("along") in numbers else [*numbers, fit.x_names[0]][0]
        )
        self.along = self.is_time.index(True) if any(self.is_time) else fit.x_names.index(chosen)
        self.takes_limit = bool(numbers and model.terms.names)  # It needs a number to go along.
        self._usual = [self._usual_value(j, known_x[:, j]) for j in range(model.p)]
        # A level is always chosen, so with only categories there is nothing left to type.
        self.values, self.is_asked = np.array(self._usual), all(self.levels)
        for j, name in enumerate(fit.x_names):
            try:
                if (typed := query.predictor(j)).strip():
                    self.values[j], self.is_asked = self._parse(j, typed), True
            except ValueError as error:
                self.problem = f"{name}: {error}."

    def fields(self) -> list[dict[str, Any]]:
        return [
            {
                "field": field_of_predictor(j),
                "name": name,
                "is_time": self.is_time[j],
                "levels": self.levels[j],
                "usual": self._shown(j, self._usual[j]),
            }
            for j, name in enumerate(self._fit.x_names)
            if self._fit._model.terms.names  # `y ~ 1` has a predictor in name only.
        ]

    def described(self, with_along: bool) -> phrases.Sentence:
        parts: phrases.Sentence = []
        for j, name in enumerate(self._fit.x_names):
            if with_along or j != self.along:
                parts += [
                    ", ",
                    "" if self.is_time[j] else f"{name} = ",
                    self._shown(j, self.values[j]),
                ]
        return parts[1:]

    def given(self) -> dict[str, Any] | None:
        """The others, as `time_to` takes them."""
        others = self._by_name(self.values[None])
        del others[self._fit.x_names[self.along]]
        return {name: column[0] for name, column in others.items()} or None

    def held(self, along: Floats) -> Floats:
        """Rows with these values along, and the others where they are held."""
        table = np.tile(self.values, (len(along), 1))
        table[:, self.along] = along
        return table

    def predict(self, table: Floats, interval: Any, level: float) -> Prediction:
        """Over time it is a forecast, and otherwise R's."""
        fit = self._fit
        method = fit.forecast if fit.wanders or any(self.is_time) else fit.predict
        return method(self._by_name(table), interval, level, original_scale=True)

    def _by_name(self, table: Floats) -> dict[str, Any]:
        return {
            name: [levels[int(i)] for i in column] if levels else column
            for name, levels, column in zip(self._fit.x_names, self.levels, table.T, strict=True)
        }

    def _parse(self, j: int, typed: str) -> float:
        if not self.levels[j]:
            return number(typed, self.is_time[j])
        if typed not in self.levels[j]:
            raise ValueError(f"it has no level {typed!r}")
        return self.levels[j].index(typed)

    def _usual_value(self, j: int, known: Floats) -> float:
        e, known = self._fit._estimate, known[np.isfinite(known)]
        if self.levels[j]:
            return float(np.bincount(known.astype(int), minlength=1).argmax())
        if self.is_time[j] or not self._fit.n:
            return float(e.high[j]) if self._fit.n else math.nan
        middle = float(np.median(known) if len(known) else (e.low[j] + e.high[j]) / 2)
        spread = e.high[j] - e.low[j]
        return round(middle, 2 - math.floor(math.log10(spread))) if spread > 0 else middle

    def _shown(self, j: int, value: float) -> str | dict[str, float]:
        if self.levels[j]:
            return self.levels[j][int(value)]
        if math.isnan(value):
            return ""
        # Without separators, so that it can be typed in again.
        return phrases.moment(value) if self.is_time[j] else amounts.exactly(value).replace(",", "")
