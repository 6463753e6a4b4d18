"""Awkward streams of rows, and plainly what a window or a half-life makes of them."""

import math
from types import SimpleNamespace

import numpy as np
from hypothesis import strategies as st


@st.composite
def awkward(draw, longest):
    """Rows with late and equal times, gaps, spikes, flat stretches and bad readings."""
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    n, p = draw(st.integers(5, longest)), draw(st.sampled_from([1, 1, 2]))

    def sometimes(share):
        return (random.random(n) < share) & draw(st.booleans())

    at = 1.7e9 + np.cumsum(random.integers(0, 3, n) + 500 * sometimes(3 / n))
    at -= sometimes(0.2) * random.integers(0, draw(st.sampled_from([5, 600])), n)
    x = random.normal(size=(n, p))
    y = x.sum(axis=1) + random.normal(size=n)
    y[sometimes(0.05)] = math.nan
    y[sometimes(2 / n)] = 1e7
    weight = random.uniform(0.1, 10, n) if draw(st.booleans()) else np.ones(n)
    return SimpleNamespace(x=x, y=y, weight=weight, at=at, random=random)


def part(rows, chosen):
    return rows.x[chosen], rows.y[chosen], rows.weight[chosen], rows.at[chosen]


def in_window(rows, stop, window):
    """The positions of the rows that a window holds after `stop` rows."""
    usable = np.flatnonzero(~np.isnan(rows.y[:stop]))
    if isinstance(window, int) or not len(usable):
        return usable[-window:] if len(usable) else usable
    return usable[rows.at[usable] > rows.at[usable].max() - float(window.removesuffix("s"))]


def decays(rows, stop, half_life):
    """The positions of the usable rows among the first `stop`, and how far each has faded."""
    usable = np.flatnonzero(~np.isnan(rows.y[:stop]))
    if isinstance(half_life, str):
        ages = rows.at[usable].max() - rows.at[usable]
        return usable, 0.5 ** (ages / float(half_life.removesuffix("s")))
    return usable, 0.5 ** (np.arange(len(usable))[::-1] / half_life)
