"""The figures, tests and intervals of a regression at one moment."""

import math
import reprlib
from collections.abc import Callable, Sequence
from numbers import Integral
from typing import Any, Literal

import numpy as np

from livefit.core.display import report, text
from livefit.core.display.verdicts import Verdict, equal_variance, linearity
from livefit.core.forecast import Forecast, forecast
from livefit.core.inputs import values
from livefit.core.inputs.arguments import check_choice, check_level
from livefit.core.inputs.goal import Direction, Goal, Interval
from livefit.core.inputs.rows import parse_column, require_same_index
from livefit.core.model import Model
from livefit.core.numerics.estimate import Estimate
from livefit.core.statistics import calibration, forecasts, inference, predict, student
from livefit.core.statistics.figures import Figures
from livefit.core.statistics.predict import IntervalOrBand
from livefit.core.statistics.residuals import Residuals
from livefit.core.statistics.results import AnovaRow, Prediction, Solution, Trend, TTest
from livefit.core.terms import RESPONSE


class Anova(tuple[AnovaRow, ...]):
    """A row for what each term adds to those before it, then "Residuals" and "Total"."""

    def __repr__(self) -> str:
        return text.as_text(report.anova(self))

    def _repr_html_(self) -> str:
        return text.as_html(report.anova(self))


class Fit(Figures):
    """An immutable snapshot. A figure that does not exist is NaN, and `status` says why.

    Arrays have one entry for each of `terms`, the intercept first. Figures are on the transformed
    scale, as in R.
    """

    __slots__ = ("_checks",)

    def __init__(
        self,
        model: Model,
        estimate: Estimate,
        skipped: Sequence[int],
        checks: Callable[[], Residuals | None] | None = None,
    ) -> None:
        self._model, self._estimate, self._skipped = model, estimate, skipped
        self._checks = checks  # Only a printed forecast runs them.

    def predict(
        self,
        x: Any,
        interval: IntervalOrBand = "confidence",
        level: float = 0.95,
        weight: Any = 1,
        original_scale: bool = False,
    ) -> Prediction:
        """The fitted value at one raw x or at many, with an interval.

        A "confidence" interval holds the true mean at that x, a "prediction" interval a new
        observation of this `weight`, and the "band" the true mean at every x at once.
        `original_scale` undoes `y_transform`; `stderr` has no meaning there and is NaN.
        """
        model, estimate = self._model, self._estimate
        return predict.predict(model, estimate, x, interval, level, weight, original_scale)

    def trend(self, level: float = 0.95) -> Trend:
        """The slope per unit of x, or of time. Its interval allows for any wander."""
        many = forecasts.trend(self._model, self._estimate.as_one_of_many(), check_level(level))
        return Trend._make(part.item() for part in many)

    def forecast(
        self,
        x: Any,
        interval: Interval = "prediction",
        level: float = 0.95,
        weight: Any = 1,
        original_scale: bool = False,
    ) -> Prediction:
        """As `predict`, but from where the readings are now, and allowing for wander and cycles.

        A "prediction" interval holds a reading at that x, and a "confidence" interval the level.
        """
        return forecasts.forecast(
            self._model, self._estimate, x, interval, level, weight, original_scale
        )

    def solve(
        self,
        y: Any,
        interval: Interval = "prediction",
        level: float = 0.95,
        given: Any = None,
        weight: Any = 1,
    ) -> Solution:
        """The raw x that gave one raw reading or many, with Fieller's interval.

        A "prediction" interval is for a reading of this `weight`, and a "confidence" interval for
        a y that is known exactly. `given` maps the names of the other predictors to their values.
        """
        return calibration.solve(self._model, self._estimate, y, given, interval, level, weight)

    def time_to(
        self,
        y: Any = None,
        direction: Direction | None = None,
        level: float = 0.95,
        interval: Interval = "confidence",
        given: Any = None,
        wander: bool = True,
    ) -> Forecast:
        """When the level will reach y, by default the ceiling or the floor, from the newest x on.

        `direction` is "up" if y is a ceiling and "down" if it is a floor. Without it, y is
        "reached" only if it was crossed within the data. `wander=False` extends the plain line.
        """
        return forecast(
            self, Goal.of(y, direction, level, interval, given, wander), self._linearity
        )

    def residuals(self, x: Any, y: Any) -> Any:
        """The transformed y less its fitted value, unweighted, for one row or many."""
        require_same_index(x=x, y=y)
        table, single = predict.parse_x(self._model, x)
        observed = parse_column(y, "y", len(table), may_be_scalar=single)
        rise = predict.fitted(self._model, self._estimate, table)[0]
        residuals = (self._model.terms.scaled(observed, RESPONSE) - self._estimate.level) - rise
        return residuals.item() if single else residuals

    def test(
        self,
        value: float = 0.0,
        alternative: Literal["two-sided", "greater", "less"] = "two-sided",
        term: str | int | None = None,
    ) -> TTest:
        """Test a coefficient against `value`.

        `term` is a name in `terms` or a position in `coef`, and the slope by default.
        `alternative` is "two-sided", "greater" or "less".
        """
        check_choice(alternative, "alternative", ("two-sided", "greater", "less"))
        null = values.number(value, "value")
        with np.errstate(all="ignore"):
            each = (self.coef - null) / self.stderr
        j = self._position(term)
        t = float(each[j])
        p = float(inference.p_values(self._estimate, self._has_intercept, each)[j])
        if alternative == "two-sided" or math.isnan(p):
            return TTest(t, p)
        agrees = (t > 0) == (alternative == "greater")
        if self.inference == "anytime":  # Its two tails cannot be split.
            return TTest(t, p if agrees else 1.0)
        return TTest(t, p / 2 if agrees else 1 - p / 2)

    def anova(self) -> Anova:
        """The sequential analysis of variance, as R's `anova` gives it."""
        e = self._estimate
        with np.errstate(all="ignore"):
            f = e.explained / e.mse
        p = student.f_p_value(1, e.df_resid, f)
        if self._model.options.half_life or self.inference != "classical":
            # Such ratios have no F distribution there. A lone term has the test of the whole fit.
            f, p = (np.full(len(f), v if len(f) == 1 else math.nan) for v in (self.f, self.f_p))
        names = self._model.terms.names
        columns = zip(names, e.explained.tolist(), f.tolist(), p.tolist(), strict=True)
        rows = [AnovaRow(term, 1, ss, ss, f, p) for term, ss, f, p in columns]
        nan, df_total = math.nan, max(float(e.effective_n) - self._has_intercept, 0)
        rows.append(AnovaRow("Residuals", self.df_resid, self.sse, self.mse, nan, nan))
        rows.append(AnovaRow("Total", df_total, float(e.explained.sum() + e.sse), nan, nan, nan))
        return Anova(rows)

    def __str__(self) -> str:
        return report.as_text(self, self._cautions())

    def _repr_html_(self) -> str:
        return report.as_html(self, self._cautions())

    def __repr__(self) -> str:
        return report.as_line(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return Fit, (self._model, self._estimate, self._skipped)

    def _cautions(self) -> list[str]:
        """What the sampled rows say against the promise of anytime inference."""
        checks = self._checks() if self._checks and self.inference == "anytime" else None
        if checks and equal_variance(checks).holds is False:
            return ["Here the noise changes with x, so they do not hold: give weights."]
        return []

    def _linearity(self) -> Verdict | None:
        checks = self._checks() if self._checks else None
        return linearity(checks) if checks and self._resembles(checks.fit) else None

    def _resembles(self, later: Figures) -> bool:
        """Whether a later fit of the same regression still rests on much the same rows."""
        ours, theirs = self._estimate, later._estimate
        if ours.offsets != theirs.offsets:
            return False
        moved = abs(theirs.high - ours.high) > (ours.high - ours.low) / 4
        return not moved.any() and later.sse / 2 <= self.sse <= 2 * later.sse

    def _position(self, term: str | int | None) -> int:
        terms = self.terms
        if term is None and self._model.k == 1:
            return -1
        if isinstance(term, Integral) and -len(terms) <= int(term) < len(terms):
            return int(term)
        if term in terms:
            return terms.index(term)
        raise ValueError(f"term must be one of {terms} or its position, got {reprlib.repr(term)}")
