"""The figures, tests and intervals of a regression at one moment."""

import math
import reprlib
import time
from collections.abc import Callable, Sequence
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from livefit.core import estimate, layout
from livefit.core.estimate import Estimate
from livefit.core.inputs import values
from livefit.core.inputs.arguments import check_choice, check_level
from livefit.core.inputs.goal import Goal
from livefit.core.inputs.rows import parse_column, require_same_index
from livefit.core.layout import SKIP_REASONS, Floats
from livefit.core.model import Model
from livefit.core.readings import calibration, figures, predict, report
from livefit.core.readings.forecast import Forecast
from livefit.core.readings.results import Anova, AnovaRow, Prediction, Solution, TTest

if TYPE_CHECKING:
    from livefit.core.readings.diagnostics import Diagnostics
    from livefit.core.readings.verdicts import Verdict


class Fit:
    """An immutable snapshot. A figure that does not exist is NaN, and `status` says why.

    Arrays have one entry for each of `terms`, the intercept first. Figures are on the transformed
    scale, as in R.
    """

    __slots__ = ("_checks", "_estimate", "_model", "_skipped")

    def __init__(
        self,
        model: Model,
        estimate: Estimate,
        skipped: Sequence[int],
        checks: Callable[[], "Diagnostics | None"] | None = None,
    ) -> None:
        self._model, self._estimate, self._skipped = model, estimate, skipped
        self._checks = checks  # Only a printed forecast runs them.

    @property
    def n(self) -> int:
        """The rows that count, whatever they weigh."""
        return int(self._estimate.n)

    @property
    def df_resid(self) -> float:
        df = float(self._estimate.df_resid)
        return int(df) if df.is_integer() else df

    @property
    def inference(self) -> str:
        return self._estimate.inference

    @property
    def df(self) -> float:
        """The degrees of freedom of tests and intervals: `df_resid`, unless inference is robust."""
        return float(figures.df(self._estimate))

    @property
    def skipped(self) -> dict[str, int]:
        """The rows left out since the last reset, by reason."""
        return {why: n for why, n in zip(SKIP_REASONS, self._skipped, strict=False) if n}

    @property
    def status(self) -> str:
        """Either "ok" or why figures are missing. Of several terms, it names those at fault."""
        status = estimate.STATUSES[int(self._estimate.status)]
        names = [self._model.term_names[j] for j in np.flatnonzero(self._estimate.at_fault)]
        return f"{status}: {', '.join(names)}" if names and self._model.k > 1 else status

    @property
    def last_at(self) -> float:
        """The time of the newest row, in seconds since 1970 UTC. NaN if no row had a time."""
        return float(figures.last_at(self._estimate))

    @property
    def age(self) -> float:
        """Seconds from `last_at` to now."""
        return time.time() - self.last_at

    @property
    def alarms(self) -> int | None:
        """How many rows were alarms. This and `alarm_run` are None without `alarm_level`."""
        watch = self._estimate.watch
        return None if watch is None else int(watch[layout.ALARMS])

    @property
    def alarm_run(self) -> int | None:
        """How many of the latest rows were alarms on the side of `last_score`."""
        watch = self._estimate.watch
        return None if watch is None else abs(int(watch[layout.RUN]))

    @property
    def last_score(self) -> float:
        """The latest row's error against the fit from before it, in standard errors."""
        watch = self._estimate.watch
        return math.nan if watch is None else float(watch[layout.LAST_SCORE])

    @property
    def restarts(self) -> int | None:
        """How often the fit began afresh. None without `restart_after`."""
        watch = self._estimate.watch if self._model.options.restart_after else None
        return None if watch is None else int(watch[layout.RESTARTS])

    @property
    def restarted_at(self) -> float:
        """The time of the row from which the fit last began afresh, as in `last_at`."""
        watch = self._estimate.watch
        return math.nan if watch is None else float(watch[layout.RESTARTED_AT])

    @property
    def x_names(self) -> tuple[str, ...]:
        return self._model.x_names

    @property
    def y_name(self) -> str:
        return self._model.y_name

    @property
    def terms(self) -> tuple[str, ...]:
        """The names of the coefficients."""
        return ("(Intercept)", *self._model.term_names)[1 - self._has_intercept :]

    @property
    def coef(self) -> Floats:
        return figures.coef(self._estimate, self._has_intercept)

    @property
    def stderr(self) -> Floats:
        return figures.stderr(self._estimate, self._has_intercept)

    @property
    def t(self) -> Floats:
        return figures.t(self._estimate, self._has_intercept)

    @property
    def p(self) -> Floats:
        """Two-sided, against a coefficient of zero."""
        return figures.p(self._estimate, self._has_intercept)

    @property
    def intercept(self) -> float:
        """0 for a fit through the origin."""
        return float(self._estimate.intercept)

    @property
    def slope(self) -> float:
        return float(self._line("slope").slopes[0])

    @property
    def r(self) -> float:
        """Pearson's correlation."""
        return float(figures.r(self._line("r")))

    @property
    def sse(self) -> float:
        return float(self._estimate.sse)

    @property
    def mse(self) -> float:
        return float(self._estimate.mse)

    @property
    def sigma(self) -> float:
        return math.sqrt(self.mse)

    @property
    def r2(self) -> float:
        """Measured about zero, not the mean, for a fit through the origin. So is `f`."""
        return float(figures.r2(self._estimate))

    @property
    def adj_r2(self) -> float:
        return float(figures.adj_r2(self._estimate))

    @property
    def f(self) -> float:
        return float(self._estimate.f)

    @property
    def f_p(self) -> float:
        return float(figures.f_p(self._estimate))

    @property
    def loglik(self) -> float:
        return float(figures.loglik(self._estimate))

    @property
    def aic(self) -> float:
        """Sigma counts as a parameter, as in R. So it does in `bic`."""
        return 2 * (len(self.terms) + 1) - 2 * self.loglik

    @property
    def bic(self) -> float:
        return math.log(max(self.n, 1)) * (len(self.terms) + 1) - 2 * self.loglik

    @property
    def mean_x(self) -> Any:
        """A number, or an array if there are several terms. So is `sd_x`."""
        return self._per_term(self._estimate.mean_x)

    @property
    def mean_y(self) -> float:
        return float(self._estimate.mean_y)

    @property
    def sd_x(self) -> Any:
        return self._per_term(figures.standard_deviation(self._estimate, self._estimate.sxx))

    @property
    def sd_y(self) -> float:
        return float(figures.standard_deviation(self._estimate, self._estimate.syy))

    @property
    def sxx(self) -> float:
        """About the mean, with or without an intercept. So are `sxy` and `syy`."""
        return float(self._line("sxx").sxx[0])

    @property
    def sxy(self) -> float:
        return float(self._line("sxy").sxy)

    @property
    def syy(self) -> float:
        return float(self._estimate.syy)

    def confint(self, level: float = 0.95) -> Floats:
        """A row of (lower, upper) for each coefficient."""
        variances = figures.variances(self._estimate, self._has_intercept)
        with np.errstate(invalid="ignore"):
            margin = figures.multiplier(self._estimate, check_level(level), variances) * self.stderr
        return np.column_stack([self.coef - margin, self.coef + margin])

    def predict(
        self,
        x: Any,
        interval: str = "confidence",
        level: float = 0.95,
        weight: Any = 1,
        original_scale: bool = False,
    ) -> Prediction:
        """The fitted value at one raw x or at many, with an interval.

        A "confidence" interval holds the true mean at that x, a "prediction" interval a new
        observation of this `weight`, and the "band" the true mean at every x at once.
        `original_scale` undoes `y_transform`; `stderr` has no meaning there and is NaN.
        """
        return predict.predict(
            self._model, self._estimate, x, interval, level, weight, original_scale
        )

    def solve(
        self,
        y: Any,
        interval: str = "prediction",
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
        y: Any,
        direction: str | None = None,
        level: float = 0.95,
        interval: str = "confidence",
        given: Any = None,
    ) -> Forecast:
        """When the line will reach y, looking only forward from its newest x.

        `direction` is "up" if y is a ceiling and "down" if it is a floor. Without it, y is
        "reached" only if the line has crossed it within the data.
        """
        return Forecast.of(self, Goal.of(y, direction, level, interval, given))

    def residuals(self, x: Any, y: Any) -> Any:
        """The transformed y less its fitted value, unweighted, for one row or many."""
        require_same_index(x=x, y=y)
        table, single = predict.parse_x(self._model, x)
        observed = parse_column(y, "y", len(table), may_be_scalar=single)
        rise = predict.fitted(self._model, self._estimate, table)[0]
        residuals = (self._model.scaled(observed, -1) - self._estimate.level) - rise
        return residuals.item() if single else residuals

    def test(
        self, value: float = 0.0, alternative: str = "two-sided", term: str | int | None = None
    ) -> TTest:
        """Test a coefficient against `value`.

        `term` is a name in `terms` or a position in `coef`, and the slope by default.
        `alternative` is "two-sided", "greater" or "less".
        """
        check_choice(alternative, "alternative", ("two-sided", "greater", "less"))
        null = values.number(value, "value")
        t, p = (
            float(figure(self._estimate, self._has_intercept, null)[self._position(term)])
            for figure in (figures.t, figures.p)
        )
        if alternative == "two-sided" or math.isnan(p):
            return TTest(t, p)
        agrees = (t > 0) == (alternative == "greater")
        if self.inference == "anytime":  # Its two tails cannot be split.
            return TTest(t, p if agrees else 1.0)
        return TTest(t, p / 2 if agrees else 1 - p / 2)

    def anova(self) -> Anova:
        e = self._estimate
        with np.errstate(all="ignore"):
            f = e.explained / e.mse
        p = figures.f_above(1, e.df_resid, f)
        if self._model.options.half_life or self.inference != "classical":
            # Such ratios have no F distribution there. A lone term has the test of the whole fit.
            f, p = (np.full(len(f), v if len(f) == 1 else math.nan) for v in (self.f, self.f_p))
        columns = zip(
            self._model.term_names, e.explained.tolist(), f.tolist(), p.tolist(), strict=True
        )
        rows = [AnovaRow(term, 1, ss, ss, f, p) for term, ss, f, p in columns]
        nan, df_total = math.nan, max(float(e.effective_n) - self._has_intercept, 0)
        rows.append(AnovaRow("Residuals", self.df_resid, self.sse, self.mse, nan, nan))
        rows.append(AnovaRow("Total", df_total, float(figures.total(e)), nan, nan, nan))
        return Anova(rows)

    def __str__(self) -> str:
        return report.as_text(self, self._model, self._estimate)

    def _repr_html_(self) -> str:
        return report.as_html(self, self._model, self._estimate)

    def __repr__(self) -> str:
        return report.as_line(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return Fit, (self._model, self._estimate, self._skipped)

    def _linearity(self) -> "Verdict | None":
        try:
            checks = self._checks and self._checks()
        except (ValueError, KeyError):  # It keeps no sample, or has left its fleet.
            return None
        return checks.verdicts[0] if checks and self._resembles(checks.fit) else None

    def _resembles(self, later: "Fit") -> bool:
        """Whether a later fit of the same regression still rests on much the same rows."""
        ours, theirs = self._estimate, later._estimate
        if ours.offsets != theirs.offsets:
            return False
        moved = abs(theirs.high - ours.high) > (ours.high - ours.low) / 4
        return not moved.any() and later.sse / 2 <= self.sse <= 2 * later.sse

    @property
    def _has_intercept(self) -> bool:
        return self._model.options.intercept

    def _line(self, figure: str) -> Estimate:
        if self._model.k > 1:
            raise ValueError(
                f"{figure} needs one predictor; this fit has {self._model.k} terms: see coef"
            )
        return self._estimate

    def _per_term(self, figure: Floats) -> Any:
        return figure.item() if self._model.k == 1 else figure.copy()

    def _position(self, term: str | int | None) -> int:
        terms = self.terms
        if term is None and self._model.k == 1:
            return -1
        if isinstance(term, Integral) and -len(terms) <= int(term) < len(terms):
            return int(term)
        if term in terms:
            return terms.index(term)
        raise ValueError(f"term must be one of {terms} or its position, got {reprlib.repr(term)}")
