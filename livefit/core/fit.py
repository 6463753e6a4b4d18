"""The figures, tests and intervals of a regression at one moment."""

import math
import reprlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, overload

import numpy as np

from livefit.core.display import report, text
from livefit.core.display.verdicts import Verdict, equal_variance, linearity
from livefit.core.forecast import Forecast, forecast
from livefit.core.inputs import values
from livefit.core.inputs.arguments import check_choice, check_level
from livefit.core.inputs.goal import INTERVALS, Direction, Goal, Interval
from livefit.core.inputs.records import FROM_DATA, as_record, as_table, picked
from livefit.core.inputs.rows import parse_column, parse_weights, require_same_index
from livefit.core.model import Model
from livefit.core.numerics.arrays import Floats
from livefit.core.numerics.estimate import Estimate
from livefit.core.statistics import (
    calibration,
    contrasts,
    forecasts,
    inflation,
    predict,
    student,
    totals,
)
from livefit.core.statistics.figures import Figures
from livefit.core.statistics.predict import IntervalOrBand
from livefit.core.statistics.residuals import Residuals
from livefit.core.statistics.results import (
    AnovaRow,
    Columns,
    Contrast,
    FTest,
    Prediction,
    Solution,
    Trend,
    TTest,
    text_column,
)
from livefit.core.terms import RESPONSE
lazy from livefit.core.states.nested import without_terms

type Alternative = Literal["two-sided", "greater", "less"]
_SAMPLED: Any = object()  # The default of x, since None is a missing value.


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

    __slots__ = ("_checks", "_robust")

    def __init__(
        self,
        model: Model,
        estimate: Estimate,
        skipped: Sequence[int],
        checks: Callable[[], Residuals | None] | None = None,
        robust: Callable[[], Estimate | None] | None = None,
    ) -> None:
        self._model, self._estimate, self._skipped = model, estimate, skipped
        # These look at the regression as it is by then, and only when an answer needs them.
        self._checks, self._robust = checks, robust

    @property
    def cov(self) -> Floats:
        """The covariance of the coefficients, in this fit's mode of inference."""
        return np.asarray(self._estimate.mse * (self._root.T @ self._root))

    @property
    def vif(self) -> Floats:
        """The variance inflation factor of each coefficient. The intercept has none."""
        factors = np.append(math.nan, inflation.of_terms(self._estimate))
        return np.asarray(factors[self._model.terms.coefficients])

    def table(self, level: float = 0.95) -> Columns:
        """A row for each coefficient, as columns for pandas or polars."""
        lower, upper = self.confint(level).T.copy()
        tests = {"estimate": self.coef, "stderr": self.stderr, "t": self.t, "p": self.p}
        return Columns(term=text_column(self.terms), **tests, lower=lower, upper=upper)

    def predict(
        self,
        x: Any = _SAMPLED,
        interval: IntervalOrBand = "confidence",
        level: float = 0.95,
        weight: Any = 1,
        original_scale: bool = False,
    ) -> Prediction:
        """The fitted value at one raw x or at many, or else at the sampled rows, with an interval.

        A "confidence" interval holds the true mean at that x, a "prediction" interval a new
        observation of this `weight`, and the "band" the true mean at every x at once.
        `original_scale` undoes `y_transform`; `stderr` has no meaning there and is NaN.
        """
        model, estimate = self._model, self._estimate
        x = self._sampled_x() if x is _SAMPLED else x
        return predict.predict(model, estimate, x, interval, level, weight, original_scale)

    def total(
        self,
        x: Any,
        interval: Interval = "prediction",
        level: float = 0.95,
        weight: Any = 1,
        independent: bool = False,
    ) -> Prediction:
        """The sum of the predictions for consecutive rows, with an interval for correlated errors.

        A "prediction" interval holds the sum of new readings, and a "confidence" interval that of
        their means. `independent` gives the textbook's interval.
        """
        table = predict.parse_x(self._model, x)[0]
        return self._total(table, interval, level, parse_weights(weight, len(table)), independent)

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

    def residuals(self, x: Any, y: Any = FROM_DATA) -> Any:
        """The transformed y less its fitted value, unweighted, for one row or many."""
        if y is FROM_DATA:
            y = picked(self._model.options.formula, as_record(as_table(x)), y, None, None)[1]
        require_same_index(x=x, y=y)
        table, single = predict.parse_x(self._model, x)
        observed = parse_column(y, "y", len(table), may_be_scalar=single)
        rise = predict.fitted(self._model, self._estimate, table)[0]
        residuals = (self._model.terms.scaled(observed, RESPONSE) - self._estimate.level) - rise
        return residuals.item() if single else residuals

    @overload
    def test(
        self,
        value: Mapping[str, float],
        alternative: Alternative = ...,
        *,
        equals: float = ...,
        level: float = ...,
    ) -> Contrast: ...
    @overload
    def test(self, value: str | Sequence[str | Mapping[str, float]]) -> FTest: ...
    @overload
    def test(
        self, value: float = ..., alternative: Alternative = ..., term: str | int | None = ...
    ) -> TTest: ...

    def test(
        self,
        value: Any = 0.0,
        alternative: Alternative = "two-sided",
        term: str | int | None = None,
        *,
        equals: float = 0.0,
        level: float = 0.95,
    ) -> TTest | Contrast | FTest:
        """Test a coefficient against a number, a contrast against `equals`, or several jointly.

        `term` is a name in `terms` or a position in `coef`, and the slope by default. A contrast is
        a dict such as {"a": 1, "b": -1}. A list of terms or contrasts, or a name such as "g" for
        all of a category's terms, tests that all are zero.
        """
        check_choice(alternative, "alternative", ("two-sided", "greater", "less"))
        if isinstance(value, Mapping) and term is None:
            weights, null = contrasts.weights_of(self, value), values.number(equals, "equals")
            return contrasts.single(self, weights, null, alternative, check_level(level))
        if equals:
            raise ValueError("equals is for one contrast")
        if isinstance(value, str) or values.is_collection(value):
            if alternative != "two-sided" or term is not None:
                raise ValueError("a joint test takes no alternative and no term")
            return contrasts.joint(self, values.as_list(value))
        null, weights = values.number(value, "value"), contrasts.weights_of(self, {term: 1})
        return TTest(*contrasts.single(self, weights, null, alternative, level)[:2])

    def drop(self, *terms: str) -> Fit:
        """The fit of the same rows without these terms of the formula. It allows for no wander."""
        return Fit(*without_terms(self._model, self._estimate, terms), self._skipped)

    def compare(self, other: Fit) -> FTest:
        """Test the larger of two nested fits against the smaller, as R's `anova` of both does."""
        if not isinstance(other, Fit):
            raise TypeError(f"other must be a Fit, got {reprlib.repr(other)}")
        return contrasts.nested(self, other)

    @np.errstate(all="ignore")
    def anova(self) -> Anova:
        """The sequential analysis of variance, as R's `anova` gives it."""
        e, groups, nan, rows = self._estimate, self._model.terms.groups, math.nan, []
        for term, places in groups.items():
            df, ss = int(np.count_nonzero(~np.isnan(e.slopes[places]))), e.explained[places].sum()
            f = float(ss / df / e.mse)
            p = float(student.f_p_value(df, e.df_resid, f))
            if self._model.options.half_life or self.inference != "classical":
                # Such ratios have no F distribution there. A lone term has the test of the fit.
                f, p = (self.f, self.f_p) if len(groups) == 1 else (nan, nan)
            rows.append(AnovaRow(term, df, float(ss), float(ss / df), f, p))
        df_total = max(float(e.effective_n) - self._has_intercept, 0)
        rows.append(AnovaRow("Residuals", self.df_resid, self.sse, self.mse, nan, nan))
        rows.append(AnovaRow("Total", df_total, float(e.explained.sum() + e.sse), nan, nan, nan))
        return Anova(rows)

    def __str__(self) -> str:
        return report.as_text(self, self._sampled_errors(), self._cautions())

    def _repr_html_(self) -> str:
        return report.as_html(self, self._sampled_errors(), self._cautions())

    def __repr__(self) -> str:
        return report.as_line(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return Fit, (self._model, self._estimate, self._skipped)

    def _total(
        self, table: Floats, interval: str, level: float, weights: Floats, independent: bool
    ) -> Prediction:
        check_choice(interval, "interval", INTERVALS)
        robust = None
        if not independent:
            robust = (
                self._estimate if self.inference == "robust" else self._robust and self._robust()
            )
            if not robust:
                raise ValueError(
                    "total allows for correlated errors by robust inference, which this fit cannot "
                    "reach: use fit('robust'), or if errors are independent, independent=True"
                )
        noise = float((1 / weights).sum()) * (interval == "prediction")
        return totals.total(self._model, self._estimate, table, noise, check_level(level), robust)

    def _sampled_x(self) -> Any:
        if (checks := self._checks and self._checks()) is None:
            raise ValueError("x is needed, since this fit has no sampled rows")
        theirs, x = checks.fit._model, checks.x.reshape(checks.n, -1 if checks.n else 1)
        if not theirs.labels.categories:
            return x
        return {
            name: np.array(levels, object)[column.astype(int)] if levels else column
            for name, levels, column in zip(theirs.x_names, theirs.levels, x.T, strict=True)
        }

    def _sampled_errors(self) -> Floats:
        """The sampled rows' weighted residuals, unless rows have come since this fit."""
        checks = self._checks() if self._checks else None
        if checks is None or (checks.fit.n, checks.fit.sse) != (self.n, self.sse):
            return np.empty(0)
        return checks.residuals * np.sqrt(checks.weight)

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
