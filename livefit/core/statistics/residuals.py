"""The residuals of a sample of rows, and the statistics that check a model by them."""

import math
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from livefit.core.numerics.arrays import Floats
from livefit.core.numerics.posterior import HALF_LIVES
from livefit.core.statistics import checks, predict, rounding
from livefit.core.statistics.checks import FULL_LEVERAGE, BoxCox, Check
from livefit.core.statistics.figures import Figures
from livefit.core.terms import RESPONSE

# Residuals smaller than this share of y are its rounding.
_ROUNDING = 5e-16
_TINY = 1e-300
_ENOUGH_READINGS = 50  # To show their last decimal place.


class Point(NamedTuple):
    """A sampled row, and how it bears on the fit."""

    row: int
    x: Any
    y: float
    at: float
    residual: float
    leverage: float
    cooks: float


class _Measured(NamedTuple):
    """Rows against a fit. `design` and `errors` are times the square root of the weight."""

    x: Floats
    y: Floats
    weight: Floats
    at: Floats
    terms: Floats
    design: Floats
    rise: Floats
    variance: Floats
    residuals: Floats
    errors: Floats

    @classmethod
    def of(cls, fit: Figures, held: Floats) -> _Measured:
        model, e = fit._model, fit._estimate
        x, (y, weight, at) = held[:, : model.p], held[:, model.p :].T
        rise, variance, centred = predict.fitted(model, e, x)
        terms, design = centred[:, 1:], centred[:, 1 - model.options.intercept :]
        residuals, roots = (model.terms.scaled(y, RESPONSE) - e.level) - rise, np.sqrt(weight)
        at = np.where(at > -math.inf, at, math.nan)
        design, errors = roots[:, None] * design, roots * residuals
        return cls(x, y, weight, at, terms, design, rise, variance, residuals, errors)


class Residuals:
    """The figures of `Diagnostics`, which describes them."""

    @np.errstate(all="ignore")
    def __init__(self, fit: Figures, sample: Floats) -> None:
        self.fit, self._sample = fit, sample
        self.n, self.exact = len(sample), len(sample) == fit.n
        now, before = (_Measured.of(fit, held) for held in np.split(sample[:, :-1], 2, axis=1))
        self.rows = sample[:, -1].astype(int)
        self.y, self.weight, self.at = now.y, now.weight, now.at
        self.x = now.x[:, 0] if len(fit.x_names) == 1 else now.x
        self.fitted, self.residuals = fit._estimate.level + now.rise, now.residuals
        self.leverage = now.weight * now.variance

        errors, previous, mse, size = (
            now.errors,
            before.errors,
            fit.mse,
            int(fit._coefficients_fitted),
        )
        forgets, self._span = bool(fit._model.options.half_life), None
        self._outliers_unseen, self._expected_lag1 = False, math.nan
        if forgets:
            self.leverage = np.full(self.n, math.nan)
        if self.n > size + 1 and np.isfinite(errors).all():
            self._span = checks.basis(now.design)
            shift, overlap = checks.refit(now.design, errors, before.design)
            own = errors - now.design @ shift
            own_sse = float(own @ own)
            self._outliers_unseen = not forgets and checks.is_far_below(own_sse, self.n - size, mse)
            # A fit to the newest rows, or one bent by rows that are not here, would lend these rows
            # faults that they do not have. Judge them by a fit of their own.
            if forgets or self._outliers_unseen:
                errors, previous = own, previous - before.design @ shift
                mse = own_sse / (self.n - size)
            if forgets:
                self.leverage = np.square(self._span).sum(axis=1)
            self._expected_lag1 = -overlap / ((self.n if forgets else fit.n) - size)
        if not errors @ errors > _ROUNDING**2 * (now.weight @ self.fitted**2):
            self._span = None

        self.residual_quartiles = np.quantile(errors if self.n else [math.nan], np.arange(5) / 4)
        free = np.where(self.leverage < FULL_LEVERAGE, 1 - self.leverage, math.nan)
        self.standardised = errors / np.sqrt(mse * free)
        self.cooks = self.standardised**2 * self.leverage / (free * size)
        self._errors, self._previous = errors / np.sqrt(mse), previous / np.sqrt(mse)

        self._sigma, self._terms = np.sqrt(mse), now.terms
        self._rise = now.rise / abs(now.rise).max(initial=_TINY)
        self._pairs = int(np.isfinite(previous).sum())
        self.reset = Check()
        self.durbin_watson = self.lag1 = math.nan
        if self._span is not None:
            self.reset = checks.reset(self._span, self._errors, np.sqrt(now.weight) * self._rise**2)
            self.durbin_watson, self.lag1 = checks.serial(
                self._errors, self._previous, self.exact and self._pairs >= self.n - 1
            )

    # A summary prints the residuals without these, and need not wait for `scipy.stats`.

    @cached_property
    def breusch_pagan(self) -> Check:
        """The test that the noise has one size at every x."""
        return self._checked(partial(checks.breusch_pagan, self._terms))

    @cached_property
    def shapiro(self) -> Check:
        """Shapiro and Wilk's test that the errors are normal."""
        return self._checked(checks.shapiro)

    @cached_property
    def jarque_bera(self) -> Check:
        """The same by their skew and their tails."""
        return self._checked(checks.jarque_bera)

    @np.errstate(all="ignore")
    def _checked(self, check: Callable[[Floats], Check]) -> Check:
        return Check() if self._span is None else check(self._errors)

    @cached_property
    def unfaded(self) -> Residuals:
        """Under a half-life, those of the rows that still count. Else the same."""
        options = self.fit._model.options
        ages = (
            np.nanmax(self.at, initial=-math.inf) - self.at
            if options.by_time
            else np.arange(self.n)[::-1]
        )
        counts = ages <= HALF_LIVES * options.memory
        return (
            self
            if not options.half_life or counts.all()
            else Residuals(self.fit, self._sample[counts])
        )

    @cached_property
    def _runs_over_time(self) -> bool:
        """Whether the one predictor is a time, or never falls."""
        model, order = self.fit._model, np.lexsort([self.rows, np.nan_to_num(self.at)])
        is_time = model.labels.time_column is not None
        return (
            model.p == 1
            and model.terms[0].is_smooth
            and (is_time or bool((np.diff(self.x[order]) >= 0).all()))
        )

    @cached_property
    def _least_variance(self) -> float:
        """That of the readings' rounding, as a share of the errors' variance."""
        step = rounding.resolution(self.y[:_ENOUGH_READINGS]).min()
        variances = rounding.variance_of_rounding(self.fit._model, self.y, step) * self.weight
        return float(np.nan_to_num(np.median(variances) / self._sigma**2))

    @cached_property
    def power_profile(self) -> checks.PowerProfile | None:
        """The log-likelihood of a power of the raw y, which needs an intercept and y > 0."""
        if self._span is None or not self.fit._has_intercept or (self.y <= 0).any():
            return None
        return checks.PowerProfile(self._span, np.sqrt(self.weight), self.y)

    @cached_property
    def boxcox(self) -> BoxCox:
        """The power of y that fits best, with its 95% interval and the nearest `y_transform`."""
        return self.power_profile.best() if self.power_profile else BoxCox()

    def influential(self, count: int = 5) -> list[Point]:
        """The sampled rows that move the fit most, by Cook's distance; leverage 1 comes first."""
        scores = np.where(self.leverage >= FULL_LEVERAGE, math.inf, self.cooks)
        columns = self.rows, self.x, self.y, self.at, self.residuals, self.leverage, self.cooks
        return [
            Point(*(column[i].tolist() for column in columns))
            for i in np.argsort(-scores, kind="stable")[:count]
            if not math.isnan(scores[i])
        ]
