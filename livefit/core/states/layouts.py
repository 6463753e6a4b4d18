"""The ladder of widths that a model's history has."""

import functools
from itertools import pairwise
from typing import Any

import numpy as np

from livefit.core.inputs import retention
from livefit.core.kernels.stretches import COUNTS, Layout
from livefit.core.model import Model

_DAY = 86_400
_NARROWEST, _WIDEST = 2.0**-20, 2**39  # About a microsecond, and more than all years to 9999.
# A summary grows with the square of the terms. So each default serves up to so many of them.
_DEFAULTS = {4: "1s:1m,1m:3h,15m:1d,1h:35d,1d:2y", 12: "1m:30m,1h:3d,1d:60d"}
_USUAL_WIDTHS = {1: 0, 60: 0, 900: 0, 3600: 0, _DAY: 0}
# No step of a ladder is wider than five times the one before, or twice if it only doubles. These
# many cells leave the span at least 16.
_CELLS, _CELLS_IF_DOUBLING = 96, 32


def layout_of(model: Model) -> Layout:
    return _layout(model.options.history, model.k)


def most_stretches(layout: Layout) -> int:
    return int(layout.ladder[COUNTS].sum()) + layout.cells


@functools.lru_cache(maxsize=256)
def _layout(history: bool | str, terms: int) -> Layout:
    default = next((text for most, text in _DEFAULTS.items() if terms <= most), None)
    if isinstance(history, str) and history != retention.BRIEF:
        counts = retention.counts(history)
    elif default:
        counts = _USUAL_WIDTHS | (retention.counts(default) if history is True else {})
    else:
        return _ladder([_DAY], {}, _CELLS_IF_DOUBLING)
    # Widths that divide a day keep robust inference the same whatever else is kept.
    usual = (w for w in _USUAL_WIDTHS if all(not w % own or not own % w for own in counts))
    widths = [1]
    for narrow, wide in pairwise(sorted({*usual, *counts})):
        for factor in _prime_factors(wide // narrow):
            widths.append(widths[-1] * factor)
    return _ladder(widths, counts, _CELLS)


def _ladder(middle: list[int], counts: dict[Any, int], cells: int) -> Layout:
    """It halves below these widths and doubles above them."""
    widths: list[float] = list(middle)
    while widths[0] > _NARROWEST:
        widths.insert(0, widths[0] / 2)
    while widths[-1] < _WIDEST:
        widths.append(widths[-1] * 2)
    ladder: Any = np.array([widths, [counts.get(width, 0) for width in widths]], np.float64)
    return Layout(ladder, cells, len(widths))


def _prime_factors(number: int) -> list[int]:
    """The largest first, which gives the rounder widths."""
    factors, factor = [], 2
    while factor * factor <= number:
        if number % factor:
            factor += 1
        else:
            factors.append(factor)
            number //= factor
    return [number, *reversed(factors)]
