"""Model checks, from a fit and a sample of its rows."""

import math
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from livefit.core import checks, predict, verdicts
from livefit.core.checks import BoxCox, Check
from livefit.core.fit import Fit
from livefit.core.layout import HELD_AT, HELD_COLUMNS, HELD_WEIGHT, HELD_Y, Floats

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Residuals smaller than this share of y are its rounding.
_ROUNDING = 1e-14


class Point(NamedTuple):
    row: int
    x: Any
    y: float
    at: float
    residual: float
    leverage: float
    cooks: float


class Diagnostics:
    """Arrays have an entry for each sampled row, in the order that the rows came.

    Residuals are those of the full fit. A check that the rows cannot support is NaN.
    """

    @np.errstate(all="ignore")
    def __init__(self, fit: Fit, sample: Floats) -> None:
        model, e = fit._model, fit._estimate
        p, width = model.p, model.p + HELD_COLUMNS
        self.fit, self.n, self.exact = fit, len(sample), len(sample) == fit.n
        self.rows = sample[:, -1].astype(np.int64)
        self.x = sample[:, 0] if p == 1 else sample[:, :p]
        self.y, self.weight = sample[:, p + HELD_Y], sample[:, p + HELD_WEIGHT]
        self.at = np.where(sample[:, p + HELD_AT] > -math.inf, sample[:, p + HELD_AT], math.nan)

        def measure(held: Floats) -> tuple[Floats, Floats, Floats]:
            rise, distances = predict.fitted(model, e, held[:, :p])
            design = np.column_stack(
                [np.ones((len(held), int(model.options.intercept))), distances]
            )
            return rise, design, (model.scaled(held[:, p + HELD_Y], -1) - e.level) - rise

        rise, design, self.residuals = measure(sample)
        _, design_before, before = measure(sample[:, width:])
        self.fitted, self._roots = e.level + rise, np.sqrt(self.weight)
        self._terms = design[:, int(model.options.intercept) :]
        self.leverage = self.weight * predict.variance_at(e, self._terms)
        errors, mse, weighted = self._roots * self.residuals, fit.mse, self._roots[:, None] * design
        self._testable = (
            self.n > design.shape[1] + 1 and np.isfinite([errors, weighted.sum(1)]).all()
        )
        self._span = checks.basis(weighted) if self._testable else weighted
        if model.options.half_life and self._testable:
            # The fit is for the newest rows, so judge the older ones by a line through them all.
            shift = np.linalg.lstsq(weighted / abs(weighted).max(axis=0, initial=1e-300), errors)[0]
            before = before - design_before / abs(weighted).max(axis=0, initial=1e-300) @ shift
            errors = checks.unexplained(self._span, errors)
            self.leverage, mse = (
                np.square(self._span).sum(axis=1),
                errors @ errors / (self.n - self._span.shape[1]),
            )
        elif model.options.half_life:
            self.leverage = np.full(self.n, math.nan)
        self._testable &= np.linalg.norm(errors) > _ROUNDING * np.linalg.norm(
            self._roots * self.fitted
        )

        self.residual_quartiles = np.percentile(
            errors if self.n else [math.nan], [0, 25, 50, 75, 100]
        )
        free = np.where(self.leverage < 1 - 1e-10, 1 - self.leverage, math.nan)
        self.standardised = errors / np.sqrt(mse * free)
        self.cooks = self.standardised**2 * self.leverage / (free * design.shape[1])
        self._errors, self._before = (
            errors / np.sqrt(mse),
            np.sqrt(sample[:, width + p + HELD_WEIGHT] / mse) * before,
        )
        self._rise = rise / abs(rise).max(initial=1e-300)

        self.reset = self.breusch_pagan = self.shapiro = self.jarque_bera = Check()
        self.durbin_watson = self.lag1 = math.nan
        if self._testable:
            self._test()

    def _test(self) -> None:
        errors = self._errors
        self.reset = checks.reset(self._span, errors, self._roots * self._rise**2)
        self.breusch_pagan = checks.breusch_pagan(self._terms, errors)
        self.shapiro, self.jarque_bera = checks.shapiro(errors), checks.jarque_bera(errors)
        paired = ~np.isnan(self._before)
        now, before = errors[paired], self._before[paired]
        squares = errors @ errors if self.exact else (now @ now + before @ before) / 2
        self.durbin_watson = float(np.square(now - before).sum() / squares)
        self.lag1 = float(now @ before / squares)

    @cached_property
    def power_profile(self) -> checks.PowerProfile | None:
        """The log-likelihood of a power of the raw y, which needs an intercept and y > 0."""
        applies = self._testable and self.fit._has_intercept and (self.y > 0).all()
        return checks.PowerProfile(self._span, self._roots, self.y) if applies else None

    @cached_property
    def boxcox(self) -> BoxCox:
        return self.power_profile.best() if self.power_profile else BoxCox()

    def influential(self, count: int = 5) -> list[Point]:
        """The sampled rows that move the fit most, by Cook's distance; leverage 1 comes first."""
        scores = np.where(self.leverage >= 1 - 1e-10, math.inf, self.cooks)
        columns = self.rows, self.x, self.y, self.at, self.residuals, self.leverage, self.cooks
        return [
            Point(*(column[i].tolist() for column in columns))
            for i in np.argsort(-scores, kind="stable")[:count]
            if not math.isnan(scores[i])
        ]

    @cached_property
    def verdicts(self) -> list[verdicts.Verdict]:
        return verdicts.judge(self)

    @property
    def warnings(self) -> list[str]:
        """The assumptions that the rows speak against."""
        return [verdict.assumption for verdict in self.verdicts if verdict.holds is False]

    def plot(self) -> "Figure":
        """Draw six views of the residuals."""
        from livefit.core.plots import draw_diagnostics

        return draw_diagnostics(self)

    def __repr__(self) -> str:
        return verdicts.as_text(self)
