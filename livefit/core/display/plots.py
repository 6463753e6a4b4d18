"""Pictures of a fit and of its checks. They need the `plot` extra."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from livefit.core.display import curves, report, sentences, text
from livefit.core.numerics.arrays import Floats
from livefit.core.statistics.checks import FULL_LEVERAGE
from livefit.core.statistics.figures import Figures
from livefit.core.statistics.residuals import Residuals

try:
    from matplotlib import dates, pyplot
except ImportError:
    raise ImportError("plots need matplotlib: install livefit with its `plot` extra") from None

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_GUIDE = {"color": "0.45", "linewidth": 0.9, "linestyle": "--"}
_LINE_COLOUR = "C3"


def _text(name: str) -> str:
    """matplotlib reads what stands between dollar signs as a formula."""
    return text.printable(name).replace("$", r"\$")


def _scatter(ax: Any, x: Any, y: Floats, **style: Any) -> None:
    crowded = len(y) > 200
    ax.scatter(x, y, s=7 if crowded else 20, alpha=0.5 if crowded else 0.85, linewidths=0, **style)


def _label(ax: Any, title: str, x: str, y: str) -> None:
    ax.set(title=title, xlabel=x, ylabel=y)
    ax.spines[["top", "right"]].set_visible(False)


def draw_fit(fit: Figures, sample: Floats, ax: Any, level: float) -> "Figure":
    across, y, along, mean, new, x_name, dated = curves.of_fit(fit, sample, level, 300)
    ax = ax or pyplot.subplots(figsize=(8, 4.8), layout="constrained")[1]
    if dated:
        across, along = (
            np.round(seconds * 1e6).astype("datetime64[us]") for seconds in (across, along)
        )
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(dates.AutoDateLocator()))
    shown = f"{fit.n:,} rows" if len(y) == fit.n else f"{len(y):,} of {fit.n:,} rows"
    _scatter(ax, across, y, label=shown, zorder=2)
    ax.plot(along, mean.value, color=_LINE_COLOUR, label="fit", zorder=3)
    for band, kind, alpha in ((mean, "confidence", 0.3), (new, "prediction", 0.1)):
        style = {"color": _LINE_COLOUR, "alpha": alpha, "linewidth": 0}
        ax.fill_between(along, band.lower, band.upper, label=f"{100 * level:g}% {kind}", **style)
    notes = [f"R² = {text.figure(fit.r2, 3)}" if fit.status == "ok" else fit.status]
    notes += [f"{fit.inference} inference"] * (fit.inference != "classical")
    notes += [f"allowing for {sentences.what_wanders(fit)}"] if curves.is_forecast(fit) else []
    if not math.isnan(fit.last_at):
        notes.append(f"last row {report.last_row(fit)}")
    _label(ax, "", _text(x_name), _text(fit.y_name))
    ax.set_title(
        _text(report.formula(fit._model)) + "\n" + _text(", ".join(notes)), fontsize="medium"
    )
    ax.legend(frameon=False)
    return ax.get_figure(root=True)  # type: ignore[no-any-return]


@np.errstate(all="ignore")
def draw_diagnostics(d: Residuals) -> "Figure":
    figure, axes = pyplot.subplots(2, 3, figsize=(12, 7.2), layout="constrained")
    panels = _residuals, _quantiles, _neighbours, _spread, _leverage, _powers
    for draw, ax in zip(panels, axes.flat, strict=True):
        draw(d, ax)
    rows = f"{d.n:,} rows" if d.exact else f"{d.n:,} sampled rows of {d.fit.n:,}"
    figure.suptitle(_text(f"{report.formula(d.fit._model)}: {rows}"))
    return figure


def _trend(ax: Any, x: Floats, y: Floats) -> None:
    """The means of a few groups of neighbours, to guide the eye."""
    known = np.isfinite(x) & np.isfinite(y)
    order = np.flatnonzero(known)[x[known].argsort()]
    if len(order) >= 9:
        groups = np.array_split(order, min(max(len(order) // 6, 3), 12))
        ax.plot(*([v[group].mean() for group in groups] for v in (x, y)), color=_LINE_COLOUR)


def _residuals(d: Residuals, ax: Any) -> None:
    _scatter(ax, d.fitted, d.residuals)
    _trend(ax, d.fitted, d.residuals)
    ax.axhline(0, **_GUIDE)
    _label(ax, "Residuals against fitted", "fitted value", "residual")


def _quantiles(d: Residuals, ax: Any) -> None:
    scores = np.sort(d.standardised[np.isfinite(d.standardised)])
    lower, middle, upper = (curves.normal_quantiles(len(scores), s) for s in (0.025, 0.5, 0.975))
    ax.fill_between(middle, lower, upper, color="0.88", label="95% at each rank")
    ax.plot(middle, middle, **_GUIDE)
    _scatter(ax, middle, scores)
    ax.legend(frameon=False)
    _label(ax, "Normal Q-Q", "normal quantile", "standardised residual")


def _neighbours(d: Residuals, ax: Any) -> None:
    _scatter(ax, d._previous, d._errors)
    ax.axhline(0, **_GUIDE)
    ax.axvline(0, **_GUIDE)
    title = f"Against the row before (correlation {d.lag1:.2f})"
    _label(ax, title, "previous residual / sigma", "residual / sigma")


def _spread(d: Residuals, ax: Any) -> None:
    sizes = np.sqrt(abs(d.standardised))
    _scatter(ax, d.fitted, sizes)
    _trend(ax, d.fitted, sizes)
    _label(ax, "Scale-location", "fitted value", "√|standardised residual|")


def _leverage(d: Residuals, ax: Any) -> None:
    # A row of leverage 1 has no standardised residual, and is the one most worth seeing.
    scores = np.where(d.leverage >= FULL_LEVERAGE, 0, d.standardised)
    _scatter(ax, d.leverage, scores)
    for rank, point in enumerate(d.influential()):
        if rank and point.cooks < 0.5:
            break
        place = point.leverage, scores[d.rows == point.row][0]
        ax.annotate(point.row, place, xytext=(4, 3), textcoords="offset points", fontsize="small")
    ax.set(xlim=(0, ax.get_xlim()[1] * 1.05), ylim=ax.get_ylim())
    leverage = np.linspace(0, min(ax.get_xlim()[1], 1), 200)[1:]
    for distance, dashes in ((0.5, ":"), (1, "--")):
        edge = np.sqrt(distance * len(d.fit.terms) * (1 - leverage) / leverage)
        style = {"color": _LINE_COLOUR, "linestyle": dashes, "linewidth": 0.9}
        ax.plot(leverage, edge, label=f"Cook's distance {distance}", **style)
        ax.plot(leverage, -edge, **style)
    ax.legend(frameon=False, fontsize="small")
    ax.ticklabel_format(axis="x", scilimits=(-2, 1))
    _label(ax, "Leverage", "leverage", "standardised residual")


def _powers(d: Residuals, ax: Any) -> None:
    _label(ax, "Box-Cox profile", "power of y", "log-likelihood, less its best")
    if not d.power_profile:
        note = "needs residuals, an intercept and y > 0"
        ax.text(0.5, 0.5, note, ha="center", transform=ax.transAxes)
        return
    power, lower, upper, _ = d.boxcox
    reach = min(max(2 * (upper - lower), 0.5), 10)
    grid, best = np.linspace(power - reach, power + reach, 101), d.power_profile(power)
    ax.plot(grid, [d.power_profile(value) - best for value in grid])
    ax.axvspan(max(lower, grid[0]), min(upper, grid[-1]), color="0.88")
    ax.axvline(power, **_GUIDE)
    ax.set_title(f"Box-Cox profile: {power:.2f} (95%: {lower:.2f} to {upper:.2f})")
