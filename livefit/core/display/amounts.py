"""Figures with no more digits than their intervals support, and rates in a readable unit."""

import math

from livefit.core.display import times

_MOST_DIGITS = 15
_PLAIN = 1e-4, 1e9  # Sizes outside these get an exponent.
_LEAST_RATE = 0.01


def rounded(value: float, margin: float = math.nan) -> str:
    """To the second digit of the margin. Without one, to six digits."""
    if not math.isfinite(value):
        return "unknown" if math.isnan(value) else "∞" if value > 0 else "-∞"
    if not abs(value) * 10.0**-_MOST_DIGITS < margin < math.inf:
        return _short_exponent(f"{value:,.6g}")
    place = int(f"{margin:.1e}".partition("e")[2]) - 1
    value = round(value, -place) + 0.0  # Adding zero takes the sign from a negative zero.
    if _PLAIN[0] <= max(abs(value), margin) < _PLAIN[1]:
        return f"{value:,.{max(-place, 0)}f}"
    if not value:
        return "0"
    return _short_exponent(f"{value:.{max(math.floor(math.log10(abs(value))) - place, 0)}e}")


def exactly(value: float) -> str:
    return _short_exponent(f"{value:,.12g}")


def reading(value: float, noise: float) -> str:
    """As it came, but without the digits that are far below its noise."""
    margin = min(noise, abs(value) / 10) if noise > 0 and value else math.nan
    return min(exactly(value), rounded(value, margin), key=len)


def with_ends(value: float, lower: float, upper: float) -> tuple[str, str, str]:
    """All three to the same place, which the nearer end decides."""
    sides = [side for side in (value - lower, upper - value) if 0 < side < math.inf]
    margin = min(sides, default=math.nan)
    return rounded(value, margin), rounded(lower, margin), rounded(upper, margin)


def rate_unit(per_second: float, span: float) -> str:
    """That of the rows' span, up to a day, or a longer one if the rate would be tiny in that."""
    shortest = min(times.UNITS[times.unit(span)], times.UNITS["day"])
    units = [name for name, size in reversed(times.UNITS.items()) if size >= shortest]
    is_readable = (name for name in units if abs(per_second) * times.UNITS[name] >= _LEAST_RATE)
    return next(is_readable, units[0])


def _short_exponent(text: str) -> str:
    digits, mark, exponent = text.partition("e")
    return f"{digits}e{int(exponent)}" if mark else text
