"""Changes and comparisons as sentences."""

import math

from livefit.core.display import text, times
from livefit.core.display.report import with_interval
from livefit.core.model import Model
from livefit.core.statistics.results import Change, Comparison, Effect
from livefit.core.terms import RESPONSE


def of_change(model: Model, change: Change, level: float) -> str:
    def line(what: str, effect: Effect, scale: float = 1, unit: str = "") -> str:
        value, lower, upper, _, before, after = (figure * scale for figure in effect)
        digits = text.digits(max(abs(before), abs(after)), upper - value, least=4)
        sides = f"from {text.figure(before, digits)} to {text.figure(after, digits)}"
        verdict = (
            "cannot tell"
            if math.isnan(effect.p)
            else "changed"
            if effect.p < 1 - level
            else "no clear change"
        )
        change = with_interval(value, lower, upper, unit, level, least=4)
        return f"  {what}: {verdict}; {sides}, by {change}, {text.p_is(effect.p)}"

    lines = [
        f"Change of {model.terms[RESPONSE].name} at {times.moment(change.at)}, with "
        f"{change.n_before:,} rows before and {change.n_after:,} after:",
        line("Level", change.level),
    ]
    clock = None if model.labels.time_column is None else model.terms[model.labels.time_column]
    for j, (name, effect) in zip(model.terms.shown, change.terms.items(), strict=False):
        if clock and j == model.slope_term == clock.term and not clock.transform:
            unit = times.unit(min(change.end - change.at, change.at - change.start))
            lines.append(line("Slope", effect, times.UNITS[unit], f" per {unit}"))
        else:
            lines.append(line("Slope" if len(change.terms) == 1 else f"Slope of {name}", effect))
    return "\n".join(map(text.printable, lines))


def of_comparison(comparison: Comparison, level: float, per_second: bool) -> str:
    scale, unit = (times.UNITS["day"], " per day") if per_second else (1, "")
    slope, _, lower, upper, f, p, members = comparison
    common = with_interval(slope * scale, lower * scale, upper * scale, unit, level)
    outstanding = ", ".join(map(str, members.key[members.stands_out])) or "none"
    lines = [
        f"Common slope: {common}",
        f"Test that the slopes differ: F = {text.figure(f)}, {text.p_is(p)}",
        f"Members that stand out: {outstanding}",
    ]
    return "\n".join(map(text.printable, lines))
