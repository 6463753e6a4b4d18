"""The checks of a model's assumptions, with their verdicts and their plots."""

from functools import cached_property
from typing import Any, Literal

lazy from matplotlib.figure import Figure

from livefit.core.display import verdicts
from livefit.core.fit import Fit
from livefit.core.numerics.arrays import Floats
from livefit.core.statistics.residuals import Residuals
lazy from livefit.core.display.plots import draw_diagnostics

type Panel = Literal["residuals", "qq", "lag", "scale", "leverage", "boxcox"]


class Diagnostics(Residuals):
    """Checks of a fit, from a sample of its rows. Print it for the verdicts.

    `rows`, `x`, `y`, `weight`, `at`, `fitted`, `residuals`, `standardised`, `leverage` and `cooks`
    have an entry for each of the `n` sampled rows, in the order that they came. `exact` says that
    those are all the rows. Residuals are those of the full `fit`.

    `reset`, `breusch_pagan`, `shapiro` and `jarque_bera` are tests, each with `stat` and `p`.
    `durbin_watson` and `lag1` measure how each residual follows the one before. A check that the
    rows cannot support is NaN.
    """

    fit: Fit
    _name_row: verdicts.RowNamer = staticmethod(verdicts.by_position)

    def __init__(self, fit: Fit, sample: Floats) -> None:
        super().__init__(Fit(fit._model, fit._estimate, fit._skipped, lambda: self), sample)

    @cached_property
    def verdicts(self) -> list[verdicts.Verdict]:
        """What the checks say of linearity, independence, variance, normality and influence."""
        return verdicts.judge(self, self._name_row)

    @property
    def warnings(self) -> list[str]:
        """The assumptions that the rows speak against."""
        return [verdict.assumption for verdict in self.verdicts if verdict.holds is False]

    def plot(self, panel: Panel | None = None, ax: Any = None) -> "Figure":  # noqa: UP037 (matplotlib may be absent)
        """Draw six views of the residuals, or one `panel`, which may go on your own `ax`.

        The panels are "residuals", "qq", "lag", "scale", "leverage" and "boxcox".
        """
        return draw_diagnostics(self, panel, ax)

    def __repr__(self) -> str:
        return verdicts.as_text(self, self.verdicts)
