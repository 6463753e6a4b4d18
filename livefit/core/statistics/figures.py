"""The one list of figures, behind `Fit`, fleets' tables, the proto, JSON and metrics.

To add one, write it here and give the proto's `Fit` a field of the same name.
"""

import math
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from livefit.core.inputs.arguments import check_level
from livefit.core.model import Model
from livefit.core.numerics import scoring
from livefit.core.numerics.arrays import Floats
from livefit.core.numerics.estimate import NEWEST_Y, STATUSES, Estimate
from livefit.core.numerics.screening import SKIP_REASONS
from livefit.core.statistics import forecasts, inference, wander
from livefit.core.statistics.figure import ONE_TERM, Figure, Need, figure

# What a fit is made of: its model, its estimate and its skipped rows by reason.
type Snapshot = tuple[Model, Estimate, list[int]]

# A figure that does not exist comes out of its formula as NaN, with no warning.
_quietly = np.errstate(all="ignore")
_ALARMS = Need(lambda model: model.options.alarm_level, None)
_RESTARTS = Need(lambda model: model.options.restart_after, None)


def count(value: Any) -> int | None:
    """The kind of a count that does not always exist."""
    return int(value)


def _array(value: Any) -> Floats:
    return np.array(value)


def _whole_or_not(value: Any) -> float:
    return int(value) if float(value).is_integer() else float(value)


def _per_term(value: Floats) -> Any:
    return value.item() if len(value) == 1 else value.copy()


def _by_reason(counts: Any) -> dict[str, int]:
    return {reason: n for reason, n in zip(SKIP_REASONS, counts, strict=False) if n}


def _names(value: Any) -> tuple[str, ...]:
    return tuple(value)


class Figures:
    """Those of one estimate, or of many along a leading axis."""

    __slots__ = ("_estimate", "_model", "_skipped")

    def __init__(self, model: Model, estimate: Estimate, skipped: Sequence[int] | Any = ()) -> None:
        self._model, self._estimate, self._skipped = model, estimate, skipped

    @figure(int, in_tables=True, metric="rows")
    def n(self) -> Any:
        """The rows that count, whatever they weigh."""
        return self._estimate.n

    @figure(_whole_or_not)
    def df_resid(self) -> Any:
        """The residual degrees of freedom: no whole number under a half-life."""
        return self._estimate.df_resid

    @figure(float)
    def df(self) -> Any:
        """The degrees of freedom of tests and intervals: `df_resid`, unless inference is robust."""
        return inference.df(self._estimate)

    @figure(str)
    def inference(self) -> Any:
        """How standard errors, tests and intervals are made: classical, robust or anytime."""
        return self._estimate.inference

    @figure(str)
    def status(self) -> Any:
        """Either "ok" or why figures are missing. Of several terms, it names those at fault."""
        status = STATUSES[int(self._estimate.status)]
        e, terms = self._estimate, self._model.terms
        names = [terms.all_names[j] for j in np.flatnonzero(e.at_fault)]
        if not names or (self._model.k == 1 and not self._model.has_categories):
            return status
        is_baseline = np.isinf(e.aliases[:: terms.k + 1])
        moved = [terms.all_names[j] for j in terms.shown if is_baseline[j]]
        return f"{status}: {', '.join(names)}" + f"; the baseline is {', '.join(moved)}" * bool(
            moved
        )

    @figure(_names)
    def x_names(self) -> Any:
        """The names of the predictors."""
        return self._model.x_names

    @figure(str)
    def y_name(self) -> Any:
        """The name of the response."""
        return self._model.y_name

    @figure(_names)
    def terms(self) -> Any:
        """The names of the coefficients."""
        return self._model.terms.coefficient_names

    @figure(_array)
    def coef(self) -> Any:
        """The coefficients. That of a term which is constant, or repeats others, is NaN."""
        e = self._estimate
        coefficients = np.concatenate([e.intercept[..., None], e.slopes], -1)
        return coefficients[..., self._model.terms.coefficients]

    @figure(_array)
    @_quietly
    def stderr(self) -> Any:
        """The standard error of each coefficient."""
        return np.sqrt(self._estimate.mse)[..., None] * np.sqrt(self._variances())

    @figure(_array)
    @_quietly
    def t(self) -> Any:
        """Each coefficient over its standard error."""
        return self.coef / self.stderr

    @figure(_array)
    def p(self) -> Any:
        """The two-sided p-value of each coefficient, against zero."""
        return inference.p_values(self._estimate, self.t, self._variances)

    @figure(float)
    def intercept(self) -> Any:
        """The fitted value where every term is zero: 0 for a fit through the origin."""
        return self._estimate.intercept

    @figure(float, ONE_TERM)
    def slope(self) -> Any:
        """The change in y per unit of x: per second on a time axis."""
        return self._estimate.slopes[..., self._model.only_term]

    @figure(float, ONE_TERM)
    @_quietly
    def r(self) -> Any:
        """Pearson's correlation."""
        r = self.sxy / (np.sqrt(self.sxx) * np.sqrt(self._estimate.syy))
        return np.where(np.isnan(self.slope), math.nan, np.clip(r, -1, 1))

    @figure(float)
    def sse(self) -> Any:
        """The weighted sum of the squared residuals."""
        return self._estimate.sse

    @figure(float)
    def mse(self) -> Any:
        """The variance of the noise, for a row of weight 1."""
        return self._estimate.mse

    @figure(float, in_tables=True, metric="r2")
    @_quietly
    def r2(self) -> Any:
        """R-squared. For a fit through the origin it is measured about zero, as `f` is."""
        return scoring.r_squared(self._estimate.explained.sum(axis=-1), self._estimate.sse)

    @figure(float, in_tables=True, metric="sigma")
    @_quietly
    def sigma(self) -> Any:
        """The residual standard error."""
        return np.sqrt(self._estimate.mse)

    @figure(float)
    @_quietly
    def adj_r2(self) -> Any:
        """R-squared, adjusted for the number of terms."""
        e = self._estimate
        return self.r2 - e.sse / (e.explained.sum(axis=-1) + e.sse) * e.rank / e.df_resid

    @figure(float)
    def f(self) -> Any:
        """The statistic of the F-test that every slope is zero."""
        return self._estimate.f

    @figure(float)
    def f_p(self) -> Any:
        """The p-value of that test."""
        e = self._estimate
        return inference.joint_p(e, e.rank, e.f, lambda: self.p[..., self._has_intercept :])

    @figure(float)
    @_quietly
    def loglik(self) -> Any:
        """The log-likelihood under normal errors."""
        e = self._estimate
        deviance = e.n * (math.log(2 * math.pi) + 1 + np.log(e.sse / e.n))
        return np.where(e.df_resid > 0, (e.log_weight - deviance) / 2, math.nan)

    @figure(float)
    def aic(self) -> Any:
        """Akaike's information criterion. Sigma counts as a parameter, as in R."""
        return 2 * (self._coefficients_fitted + 1) - 2 * self.loglik

    @figure(float)
    def bic(self) -> Any:
        """The Bayesian information criterion. Sigma counts as a parameter, as in R."""
        return (
            np.log(np.maximum(self._estimate.n, 1)) * (self._coefficients_fitted + 1)
            - 2 * self.loglik
        )

    @figure(_per_term)
    def mean_x(self) -> Any:
        """The weighted mean of x: a number, or an array if there are several terms."""
        return self._estimate.mean_x[..., self._model.terms.shown]

    @figure(float)
    def mean_y(self) -> Any:
        """The weighted mean of y."""
        return self._estimate.mean_y

    @figure(_per_term)
    def sd_x(self) -> Any:
        """The standard deviation of x: a number, or an array if there are several terms."""
        return self._standard_deviation(self._estimate.sxx.T[self._model.terms.shown]).T

    @figure(float)
    def sd_y(self) -> Any:
        """The standard deviation of y, with the weights scaled to average 1."""
        return self._standard_deviation(self._estimate.syy)

    @figure(float, ONE_TERM)
    def sxx(self) -> Any:
        """The weighted sum of squares of x about its mean, with or without an intercept."""
        return self._estimate.sxx[..., self._model.only_term]

    @figure(float, ONE_TERM)
    def sxy(self) -> Any:
        """The weighted sum of products of x and y about their means."""
        e = self._estimate
        return e.sxy if self._model.k == 1 else self.slope * self.sxx

    @figure(float)
    def syy(self) -> Any:
        """The weighted sum of squares of y about its mean."""
        return self._estimate.syy

    @figure(float, in_tables=True)
    def last_at(self) -> Any:
        """The time of the newest row, in seconds since 1970 UTC. NaN if no row had a time."""
        if self._estimate.alarms is None:
            return self._estimate.last_at
        heard = self._alarm(scoring.HEARD_AT)  # A row that is held out shows a live sensor too.
        return np.fmax(self._estimate.last_at, np.where(heard > -math.inf, heard, math.nan))

    @figure(float, in_tables=True, metric="last_y")
    def last_y(self) -> Any:
        """The newest usable reading, as it came."""
        return self._estimate.latest[..., NEWEST_Y] + 0 * self._estimate.n

    @figure(bool)
    def wanders(self) -> Any:
        """Whether trends and forecasts allow for wander or cycles, unlike the textbook's."""
        return wander.is_found(self._estimate)

    @figure(_names)
    def cycles(self) -> Any:
        """Those that forecasts follow: "daily", "weekly" or both."""
        return forecasts.cycles(self._estimate)

    @figure(float)
    def start(self) -> Any:
        """The fit of a range has the rows from this time on, in seconds. Otherwise NaN."""
        return math.nan if self._estimate.span is None else self._estimate.span[..., 0]

    @figure(float)
    def end(self) -> Any:
        """The fit of a range has the rows before this time, in seconds. Otherwise NaN."""
        return math.nan if self._estimate.span is None else self._estimate.span[..., 1]

    @figure(float, in_tables=True)
    def age(self) -> Any:
        """The seconds from `last_at` to now."""
        return time.time() - self.last_at

    @figure(_by_reason, in_tables=True)
    def skipped(self) -> Any:
        """The rows left out since the last reset, by reason. A table gives their total."""
        return self._skipped if self._estimate.values.ndim == 1 else np.sum(self._skipped, axis=1)

    @figure(count, _ALARMS, in_tables=True, metric="alarms_total")
    def alarms(self) -> Any:
        """How many rows were alarms. None without `alarm_level`."""
        return self._alarm(scoring.ALARMS)

    @figure(count, _ALARMS, in_tables=True, metric="alarm_run")
    def alarm_run(self) -> Any:
        """How many of the latest rows were alarms on one side. None without `alarm_level`."""
        return abs(self._alarm(scoring.RUN))

    @figure(float, Need(_ALARMS.is_met), in_tables=True)
    def last_score(self) -> Any:
        """The latest row's error against the fit from before it, in standard errors."""
        return self._alarm(scoring.LAST_SCORE)

    @figure(count, _RESTARTS, in_tables=True, metric="restarts_total")
    def restarts(self) -> Any:
        """How often the fit began afresh after a jump. None without `restart_after`."""
        return self._alarm(scoring.RESTARTS)

    @figure(float, Need(_RESTARTS.is_met), in_tables=True)
    def restarted_at(self) -> Any:
        """The time of the row from which the fit last began afresh, as in `last_at`."""
        return self._alarm(scoring.RESTARTED_AT)

    @_quietly
    def confint(self, level: float = 0.95) -> Floats:
        """A row of (lower, upper) for each coefficient."""
        variances, coef = self._variances(), self.coef
        margin = inference.multiplier(self._estimate, check_level(level), variances) * self.stderr
        return np.stack([coef - margin, coef + margin], axis=-1)

    @property
    def _has_intercept(self) -> bool:
        return self._model.options.intercept

    @property
    def _coefficients_fitted(self) -> Any:
        return self._estimate.rank + self._has_intercept

    @property
    def _root(self) -> Floats:
        """Of the coefficients' covariance over mse."""
        return inference.root(self._estimate)[..., self._model.terms.coefficients]

    def _variances(self) -> Floats:
        return inference.variances(self._estimate, True)[..., self._model.terms.coefficients]

    def _alarm(self, which: int) -> Any:
        assert self._estimate.alarms is not None
        return self._estimate.alarms[..., which]

    @_quietly
    def _standard_deviation(self, sum_of_squares: Floats) -> Floats:
        e = self._estimate
        return np.sqrt(sum_of_squares / e.weight * e.effective_n / (e.effective_n - 1))


FIGURES: dict[str, Figure[Any]] = {
    name: member for name, member in vars(Figures).items() if isinstance(member, Figure)
}
# Those that are whole numbers in a table.
COUNTS = {name for name, each in FIGURES.items() if each.kind in (int, count, _by_reason)}


def values_of(fit: Figures) -> dict[str, Any]:
    """Every figure of one fit, but those that need one term if it has more."""
    names = (
        n for n, each in FIGURES.items() if each.need is not ONE_TERM or ONE_TERM.is_met(fit._model)
    )
    return {name: getattr(fit, name) for name in names}
