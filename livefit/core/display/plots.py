"""Pictures of a fit and of its checks. They need the `plot` extra."""

import math
import textwrap
from functools import partial
from typing import Any

import numpy as np

from livefit.core.display import curves, report, sentences, text
from livefit.core.inputs.arguments import check_choice
from livefit.core.numerics.arrays import Floats
from livefit.core.statistics.checks import FULL_LEVERAGE
from livefit.core.statistics.figures import Figures
from livefit.core.statistics.residuals import Residuals

try:
    from matplotlib import dates, pyplot
    from matplotlib.figure import Figure
    from matplotlib.font_manager import FontProperties
    from matplotlib.layout_engine import ConstrainedLayoutEngine
    from matplotlib.textpath import text_to_path
except ImportError:
    raise ImportError("plots need matplotlib: install livefit with its `plot` extra") from None


_GUIDE = {"color": "0.45", "linewidth": 0.9, "linestyle": "--"}
_LINE_COLOUR = "C3"


def _new_figure(width: float, height: float) -> Figure:
    """It is pyplot's, so that `pyplot.show()` and the end of a notebook's cell show it."""
    return pyplot.figure(figsize=(width, height), layout="constrained")


def _shown_once(ax: Any) -> Figure:
    """A notebook shows a cell's value and then every open figure, so being shown closes it."""
    figure: Figure = ax.get_figure(root=True)
    if pyplot.get_backend().endswith("inline"):
        vars(figure)["_repr_mimebundle_"] = partial(_close, figure)
    return figure


def _close(figure: Figure, **formats: Any) -> None:
    """IPython calls this as it shows the figure. None leaves the drawing to its usual formats."""
    pyplot.close(figure)


def _points(ax: Any, pixels: float) -> float:
    return float(pixels * 72 / ax.figure.dpi)


def _wrap(words: str, points: float, most: int, font: FontProperties) -> list[str]:
    """At most so many lines of that length, ending in "…" if words are left over."""
    words = text.printable(words)
    letters = min(len(words), int(3 * points / font.get_size_in_points()))
    while True:
        lines = textwrap.wrap(words, letters := max(letters, 4))
        if len(lines) > most:  # textwrap's own cut would drop the whole of a long name.
            lines[most - 1 :] = [" ".join(lines[most - 1 :])[: letters - 1] + "…"]
        sizes = (text_to_path.get_text_width_height_descent(s, font, False) for s in lines)
        longest = max((size[0] for size in sizes), default=0)
        if longest <= points or letters <= 4:
            # matplotlib reads what stands between dollar signs as a formula.
            return [line.replace("$", r"\$") for line in lines]
        letters = min(letters - 1, int(max(map(len, lines)) * points / longest))


def _label(ax: Any, title: str, x: str, y: str, notes: str = "") -> None:
    """Fit the text to the axes. Only a figure with a layout engine makes room for more lines."""
    width, height = (_points(ax, side) for side in ax.bbox.size)
    figure, font = ax.get_figure(root=True), FontProperties()
    if figure.get_layout_engine():
        of_title, of_label = (5, 2) if height > 150 else (2, 1)
    else:
        room = _points(ax, figure.bbox.y1 - ax.bbox.y1) - pyplot.rcParams["axes.titlepad"]
        of_title, of_label = 2 if room > 2.4 * font.get_size_in_points() else 1, 1
    below = _wrap(notes, width, of_title // 2, font) if of_title > 1 else []
    above = _wrap(title, width, min(of_title - len(below), 3), font)
    ax.set_title("\n".join(above + below), fontsize="medium")
    for axis, name, length in ((ax.xaxis, x, width), (ax.yaxis, y, 0.85 * height)):
        axis.set_label_text("\n".join(_wrap(name, length, of_label, axis.label.get_font())))
    ax.spines[["top", "right"]].set_visible(False)


def _scatter(ax: Any, x: Any, y: Floats, **style: Any) -> None:
    crowded = len(y) > 200
    ax.scatter(x, y, s=7 if crowded else 20, alpha=0.5 if crowded else 0.85, linewidths=0, **style)


def draw_fit(fit: Figures, sample: Floats, ax: Any, level: float, band: bool = False) -> Figure:
    curve = curves.of_fit(fit, sample, level, 300)
    across, y, along, mean, new, x_name, dated = curve
    ax = ax or _new_figure(8, 4.8).subplots()
    if dated:
        across, along = _dates(across), _dates(along)
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(dates.AutoDateLocator()))
    shown = f"{fit.n:,} rows" if len(y) == fit.n else f"{len(y):,} of {fit.n:,} rows"
    _scatter(ax, across, y, label=shown, zorder=2)
    ax.plot(along, mean.value, color=_LINE_COLOUR, label="fit", zorder=3)
    for ends, kind, alpha in ((mean, "confidence", 0.3), (new, "prediction", 0.1)):
        style = {"color": _LINE_COLOUR, "alpha": alpha, "linewidth": 0}
        ax.fill_between(along, ends.lower, ends.upper, label=f"{100 * level:g}% {kind}", **style)
    if band:
        _simultaneous(ax, fit, sample, curve, level)
    notes = [f"R² = {text.figure(fit.r2, 3)}" if fit.status == "ok" else fit.status]
    notes += [f"{fit.inference} inference"] * (fit.inference != "classical")
    notes += [f"allowing for {sentences.what_wanders(fit)}"] if curves.is_forecast(fit) else []
    if not math.isnan(fit.last_at):
        notes.append(f"last row {report.last_row(fit)}")
    _label(ax, report.formula(fit._model), x_name, fit.y_name, ", ".join(notes))
    ax.legend(frameon=False)
    return _shown_once(ax)


def _dates(seconds: Floats) -> Any:
    return np.round(seconds * 1e6).astype("datetime64[us]")


def _simultaneous(ax: Any, fit: Figures, sample: Floats, curve: curves.Curve, level: float) -> None:
    if curves.is_forecast(fit):  # The plain line's band would be far too narrow.
        ax.plot([], [], " ", label="no simultaneous band for a forecast")
        return
    is_line = curves.is_along_x(fit)
    x = curve.along[:, None] if is_line else sample[curve.across.argsort(), : fit._model.p]
    ends = curves.at(fit, x, "band", level)
    along = _dates(curve.along) if curve.dated else curve.along if is_line else ends.value
    style = {"color": _LINE_COLOUR, "linewidth": 0.9 if is_line else 0.5, "linestyle": "--"}
    ax.plot(along, ends.lower, label=f"{100 * level:g}% simultaneous", **style)
    ax.plot(along, ends.upper, **style)


@np.errstate(all="ignore")
def draw_diagnostics(d: Residuals, panel: str | None = None, ax: Any = None) -> Figure:
    if panel is not None:
        check_choice(panel, "panel", _PANELS)
    if ax is not None:
        if panel is None:
            raise ValueError(f"ax takes one panel: choose it from {', '.join(_PANELS)}")
        _PANELS[panel](d, ax)
        return _shown_once(ax)
    figure = _new_figure(6.4, 4.8) if panel else _new_figure(12, 7.2)
    axes = [figure.subplots()] if panel else figure.subplots(2, 3).ravel()
    ConstrainedLayoutEngine().execute(figure)  # Titles are wrapped to the panels' laid-out width.
    for name, ax in zip([panel] if panel else _PANELS, axes, strict=True):
        _PANELS[name](d, ax)
    rows = f"{d.n:,} rows" if d.exact else f"{d.n:,} sampled rows of {d.fit.n:,}"
    title, formula = figure.suptitle(""), report.formula(d.fit._model)
    wrap = partial(_wrap, points=0.9 * 72 * figure.get_figwidth(), font=title.get_fontproperties())
    whole = wrap(f"{formula}: {rows}", most=2)
    title.set_text("\n".join(whole if len(whole) == 1 else [*wrap(formula, most=2), rows]))
    return _shown_once(ax)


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
        edge = np.sqrt(distance * np.isfinite(d.fit.coef).sum() * (1 - leverage) / leverage)
        style = {"color": _LINE_COLOUR, "linestyle": dashes, "linewidth": 0.9}
        ax.plot(leverage, edge, label=f"Cook's distance {distance}", **style)
        ax.plot(leverage, -edge, **style)
    ax.legend(frameon=False, fontsize="small")
    ax.ticklabel_format(axis="x", scilimits=(-2, 1))
    _label(ax, "Leverage", "leverage", "standardised residual")


def _powers(d: Residuals, ax: Any) -> None:
    names = "power of y", "log-likelihood, less its best"
    if not d.power_profile:
        _label(ax, "Box-Cox profile", *names)
        note = "needs residuals, an intercept and y > 0"
        ax.text(0.5, 0.5, note, ha="center", transform=ax.transAxes)
        return
    power, lower, upper, _ = d.boxcox
    reach = min(max(2 * (upper - lower), 0.5), 10)
    grid, best = np.linspace(power - reach, power + reach, 101), d.power_profile(power)
    ax.plot(grid, [d.power_profile(value) - best for value in grid])
    ax.axvspan(max(lower, grid[0]), min(upper, grid[-1]), color="0.88")
    ax.axvline(power, **_GUIDE)
    _label(ax, f"Box-Cox profile: {power:.2f} (95%: {lower:.2f} to {upper:.2f})", *names)


_PANELS = {
    "residuals": _residuals,
    "qq": _quantiles,
    "lag": _neighbours,
    "scale": _spread,
    "leverage": _leverage,
    "boxcox": _powers,
}
