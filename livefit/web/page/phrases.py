"""The page's sentences. Each is a list of texts and moments, as only the browser knows its zone."""

import math
import re
from typing import Any, NamedTuple

import numpy as np

from livefit.core.display import amounts, text, times
from livefit.core.fit import Fit
from livefit.core.model import Model
from livefit.core.numerics import transforms
from livefit.core.numerics.arrays import Floats
from livefit.core.statistics import outlook
from livefit.core.statistics.figures import Figures
from livefit.core.statistics.results import Change, Effect, Prediction, Solution
from livefit.core.terms import RESPONSE, Term

Sentence = list[str | dict[str, float]]
_MOST_CROSSINGS = 4


def moment(seconds: float, margin: float = 0.0) -> str | dict[str, float]:
    """The browser prints it no finer than the margin supports."""
    if times.as_datetime(seconds) is None:
        return "never" if seconds == math.inf else "a time beyond the calendar"
    return {"time": seconds, "margin": margin if margin < math.inf else 0.0}


def with_dates(refusal: str) -> str:
    """The history names an edge in seconds if a date cannot hold it exactly."""
    head, mark, edges = refusal.partition("the nearest edges are ")
    return head + mark + re.sub(r"\d{9,}\.\d+", lambda m: times.moment(float(m[0])), edges)


def roughly(seconds: float) -> str:
    """A length to two digits."""
    size = times.UNITS[times.unit(seconds)]
    return times.length(float(f"{seconds / size:.2g}") * size)


def is_time(model: Model, j: int, high: Floats) -> bool:
    """Whether predictor j is a timestamp, or the only one and looks like one. It goes to `high`."""
    if model.p > 1:
        return model.labels.time_column == j
    return bool(outlook.is_time(model, outlook.Outlook._make([high[0]] * 9)))


def with_interval(value: float, lower: float, upper: float, level: float, unit: str = "") -> str:
    shown, least, most = amounts.with_ends(value, lower, upper)
    interval = "" if math.isnan(lower) else f" ({100 * level:g}% interval {least} to {most})"
    return f"{shown}{unit}{interval}"


def _is_of_levels(term: Term) -> bool:
    return all(factor.transform == transforms.LEVEL for factor in term.factors)


def scale_of(model: Model) -> str:
    """Beside the readings, a figure of a transformed y would pass for one in their unit."""
    return f" in {model.terms[RESPONSE].name}" if model.terms[RESPONSE].transform else ""


class Rate(NamedTuple):
    """How to say a term's slope: times `scale`, and then `unit`."""

    scale: float
    unit: str

    @classmethod
    def of(
        cls, model: Model, low: Floats, high: Floats, slope: float, j: int | None = None
    ) -> Rate:
        """By default of the model's own slope. `low` and `high` are the predictors' range."""
        term = model.terms.table[(model.slope_term or 0) if j is None else j]
        factor, *others = term.factors
        column = model.x_names.index(factor.column)
        if not (others or factor.transform) and is_time(model, column, high):
            unit = amounts.rate_unit(slope, high[column] - low[column])
            return cls(times.UNITS[unit], f" per {unit}")
        return cls(1.0, "" if _is_of_levels(term) else f" per unit of {term.name}")

    def named(self, model: Model) -> Rate:
        """For a place that does not say what it is the slope of."""
        return self._replace(unit=self.unit + scale_of(model))

    def signed(self, slope: float, margin: float) -> str:
        shown = amounts.rounded(slope * self.scale, margin * self.scale)
        return "+" * bool(slope > 0 and shown.strip("0.")) + shown + self.unit

    def in_brief(self, value: float, lower: float, upper: float) -> str:
        if math.isnan(value):
            return ""
        # A list has room for three digits.
        margin = max(abs(value) / 10, upper - value if upper < math.inf else 0)
        return "no clear trend" if lower <= 0 <= upper else self.signed(value, margin)

    def in_full(self, value: float, lower: float, upper: float, level: float) -> str:
        scale, unit = self
        return with_interval(value * scale, lower * scale, upper * scale, level, unit)


def trend(fit: Fit, level: float) -> Sentence:
    """What the fit says when no limit is in question."""
    model, e, name = fit._model, fit._estimate, fit._model.terms[RESPONSE].name
    if model.slope_term is None or _is_of_levels(model.terms.table[model.slope_term]):
        if math.isnan(fit.sigma):
            return [f"{name} has no fit yet: {fit.status}."]
        noise = amounts.rounded(fit.sigma, fit.sigma)
        if not model.terms.names:
            lower, upper = fit.confint(level)[0]
            mean = with_interval(fit.coef[0], lower, upper, level)
            return [f"{name} averages {mean}, and scatters by about {noise}."]
        share = f"{100 * fit.r2:.3g}% of" if fit.r2 >= 0 else "all"
        return [f"The fit explains {share} the variation of {name}, and misses by about {noise}."]
    value, lower, upper, _ = fit.trend(level)
    if math.isnan(value):
        return [f"{name} has no trend yet: {fit.status}."]
    rate = Rate.of(model, e.low, e.high, value)
    if lower <= 0 <= upper:
        return [f"{name} has no clear trend: {rate.in_full(value, lower, upper, level)}."]
    if value < 0:
        return [f"{name} falls by {rate.in_full(-value, -upper, -lower, level)}."]
    return [f"{name} rises by {rate.in_full(value, lower, upper, level)}."]


def newest_reading(fit: Figures) -> str:
    return amounts.reading(fit.last_y, math.nan if fit._model.options.y_transform else fit.sigma)


def arrival(fit: Fit, one: Any, j: int, level: float, now: float) -> Sentence:
    """`one` is the outlook of this fit along predictor j."""
    name, is_dated = fit.y_name, is_time(fit._model, j, fit._estimate.high)
    ways = {y: way for way, y in fit._model.options.limits.items()}
    y = amounts.exactly(one.y)
    goal = f"its {'ceiling' if ways[one.y] == 'up' else 'floor'} of {y}" if one.y in ways else y
    if math.isnan(one.fitted):
        return [f"{name} has no fit yet to tell when it reaches {goal}: {fit.status}."]
    if one.status == outlook.REACHED:
        is_past = (fit.last_y - one.y) * (-1 if one.direction == outlook.DOWN else 1) > 0
        return [f"{name} {'is past' if is_past and is_dated else 'has reached'} {goal}."]
    if one.status == outlook.MOVING_AWAY:
        return [f"{name} is not heading for {goal}."]
    if one.status == outlook.NO_CLEAR_TREND:
        first = f"{name} is not clearly heading for {goal}."
        if not math.isfinite(one.lower):
            return [first]
        ahead = (one.lower - one.now) / 10
        earliest = moment(one.lower, ahead) if is_dated else amounts.rounded(one.lower, ahead)
        where = "" if is_dated else f"{fit.x_names[j]} = "
        return [f"{first} It could get there from {where}", earliest, " on."]
    if not is_dated:
        x = with_interval(one.value, one.lower, one.upper, level)
        return [f"{name} reaches {goal} at {fit.x_names[j]} = {x}."]
    margin = min(one.value - one.lower, one.upper - one.value)
    value, lower, upper = (moment(each, margin) for each in one[1:4])
    left = one.value - now
    when = f"reaches {goal} in {roughly(left)}," if left >= 1 else f"was due to reach {goal}"
    ends = [lower, " to ", upper] if one.upper < math.inf else ["from ", lower, " on"]
    return [f"{name} {when} on ", value, f" ({100 * level:g}% interval ", *ends, ")."]


def crossing(fit: Fit, y: float, j: int, found: Solution, level: float) -> Sentence:
    """Where the fit equals y along predictor j, which need not lie ahead."""
    what = f"{fit.y_name} is {amounts.exactly(y)}"
    if math.isinf(found.upper - found.lower):
        return [f"These rows cannot tell at which {fit.x_names[j]} {what}."]
    x = with_interval(found.value, found.lower, found.upper, level)
    return [f"{what} at {fit.x_names[j]} = {x}."]


def crossings(fit: Fit, y: float, j: int, x: Floats, mean: Prediction, level: float) -> Sentence:
    """Where a fit that bends passes y, from its values at many x."""
    name, along, goal = fit.y_name, fit.x_names[j], amounts.exactly(y)
    gap, outside = mean.value - y, np.flatnonzero((mean.lower > y) | (mean.upper < y))
    if len(outside) == len(x) and (np.sign(gap) == np.sign(gap[0])).all():
        side = "above" if gap[0] > 0 else "below"
        return [f"{name} stays {side} {goal} at every {along} so far."]
    found = []
    for i in np.flatnonzero((gap[:-1] * gap[1:] <= 0) & (gap[:-1] != 0))[:_MOST_CROSSINGS]:
        value = x[i] + (x[i + 1] - x[i]) * gap[i] / (gap[i] - gap[i + 1])
        lower = x[outside[outside <= i]].max(initial=-math.inf)
        upper = x[outside[outside > i]].min(initial=math.inf)
        found.append((value, lower, upper))
    if not found or not np.isfinite(found).all():
        return [f"These rows cannot tell at which {along} {name} is {goal}."]
    places = " and at ".join(with_interval(*each, level) for each in found)
    return [f"{name} is {goal} at {along} = {places}."]


def prediction(fit: Fit, at: Sentence, mean: Prediction, new: Prediction, level: float) -> Sentence:
    if math.isnan(mean.value):
        return ["The fit gives no value at ", *at, "."]
    _, least, most = amounts.with_ends(*new[:3])
    one = f" One reading lies from {least} to {most}, at {100 * level:g}%."
    return [
        "At ",
        *at,
        f", {fit.y_name} is {with_interval(mean.value, mean.lower, mean.upper, level)}.",
        "" if math.isnan(new.lower) else one,
        " That is beyond the rows so far." * bool(mean.extrapolated),
    ]


def change(fit: Fit, found: Change, level: float) -> list[Sentence]:
    def said(what: str, effect: Effect, rate: Rate) -> Sentence:
        value, lower, upper, _, before, after = (each * rate.scale for each in effect)
        sides = " to ".join(amounts.rounded(each, upper - value) for each in (before, after))
        verdict = "changed" if effect.p < 1 - level else "shows no clear change"
        verdict = "cannot be judged" if math.isnan(effect.p) else verdict
        by = with_interval(value, lower, upper, level)
        return [f"{what} {verdict}: from {sides}{rate.unit}, by {by}."]

    model, e = fit._model, fit._estimate
    sides = f"{found.n_before:,} rows before ", moment(found.at), f" and {found.n_after:,} after."
    lines: list[Sentence] = [[*sides], said("The level", found.level, Rate(1, scale_of(model)))]
    for j, (name, effect) in zip(model.terms.shown, found.terms.items(), strict=False):
        rate = Rate.of(model, e.low, e.high, max(abs(effect.before), abs(effect.after)), j)
        what = "The slope" if j == model.slope_term and rate.unit else f"The coefficient of {name}"
        is_slope = j == model.slope_term or not rate.unit.startswith(" per unit")
        lines.append(said(what, effect, (rate if is_slope else Rate(1, "")).named(model)))
    return lines


def coefficients(fit: Fit, level: float) -> list[list[str]]:
    """A table with its heading. A slope over time is in a readable unit."""
    model, e = fit._model, fit._estimate
    rows = [["Term", "Estimate", f"{100 * level:g}% interval", "Std. error", "p"]]
    columns = zip(fit.terms, fit.coef, fit.confint(level), fit.stderr, fit.p, strict=True)
    places = [-1] * model.options.intercept + model.terms.shown
    for j, (name, value, ends, stderr, p) in zip(places, columns, strict=True):
        rate = Rate.of(model, e.low, e.high, value, j) if j >= 0 else Rate(1, "")
        shown, lower, upper = amounts.with_ends(value * rate.scale, *(ends * rate.scale))
        error = amounts.rounded(stderr * rate.scale, stderr * rate.scale)
        name += "" if rate.unit in ("", f" per unit of {name}") else f",{rate.unit}"
        rest = ["", "", ""] if math.isnan(stderr) else [f"{lower} to {upper}", error, _p(p)]
        rows.append([name, shown, *rest])
    return rows


def _p(p: float) -> str:
    return "" if math.isnan(p) else "< 0.0001" if p < 1e-4 else text.figure(p, 2)
