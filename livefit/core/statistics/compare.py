"""The slope that a fleet's members share, and the members that depart from it."""

import math
import reprlib
from typing import Any

import numpy as np

from livefit.core.model import Model
from livefit.core.numerics.arrays import Floats
from livefit.core.numerics.estimate import Estimate
from livefit.core.statistics import inference, student
from livefit.core.statistics.comparable import means_another_thing
from livefit.core.statistics.results import Columns, Comparison, text_column

_FEWEST_FOR_SPREAD = 5  # Fewer members say too little of how far members usually differ.
_MEDIAN_DEVIATION = 0.6744897501960817  # That of a standard normal value.
_EFFICIENCY = 0.37  # The median deviation is worth so many degrees of freedom for each member.


@np.errstate(all="ignore")
def compare(
    model: Model, keys: list[str], e: Estimate, term: str | None, level: float
) -> Comparison:
    """Every other coefficient is each member's own."""
    j = _position(model, term)
    own = e.slopes[:, j], inference.variances(e, False)[:, j]
    slopes, variances = np.where(means_another_thing(model, e)[:, j + 1], math.nan, own)
    fitted = np.isfinite(slopes) & (variances > 0)
    weights = 1 / variances[fitted]
    common = weights @ slopes[fitted] / weights.sum()
    between, df_between = weights @ np.square(slopes[fitted] - common), max(len(weights) - 1, 0)
    noisy = e.mse >= 0  # A member at one x has no slope, but still shows the noise.
    within, df_within = e.mse[noisy] @ e.df_resid[noisy], e.df_resid[noisy].sum()
    f = between / df_between / (within / df_within)
    df = df_within + df_between
    stderr = np.sqrt((within + between) / df / weights.sum())
    margin = student.quantile(np.asarray(df), level) * stderr
    p = student.f_p_value(df_between, df_within, f)
    members = _members(slopes, np.sqrt(e.mse * variances), e.df_resid, level)
    columns = Columns(key=text_column(keys), n=e.n.astype(np.int64), **members)
    figures = common, stderr, common - margin, common + margin, f, p
    return Comparison._make([*map(float, figures), columns])


def _position(model: Model, term: str | None) -> int:
    names = model.terms.names
    if term is None and model.slope_term is not None:
        return model.slope_term
    if term not in names:
        raise ValueError(f"term must be one of {names}, got {reprlib.repr(term)}")
    return model.terms.shown[names.index(term)]


def _members(slopes: Floats, stderrs: Floats, dfs: Floats, level: float) -> dict[str, Any]:
    """Each against the median, which the members that stand out do not move.

    Real members never have quite the same slope. So to its own error each adds how far they differ
    as a rule, beyond their errors.
    """
    known = np.isfinite(slopes) & np.isfinite(stderrs)
    count, differences, p = known.sum(), slopes * math.nan, slopes * math.nan
    if count > 1:
        differences = slopes - np.median(slopes[known])
        usual, spread = np.median(stderrs[known]) ** 2, 0.0
        if count >= _FEWEST_FOR_SPREAD:
            spread = max((np.median(abs(differences[known])) / _MEDIAN_DEVIATION) ** 2 - usual, 0)
        # The median of two is their mean, and that of many varies by pi / 2 times as much.
        own, of_median = stderrs[known] ** 2, (usual + spread) * math.pi / 2 / count
        total = own + spread + of_median
        df = total**2 / (own**2 / dfs[known] + spread**2 / (_EFFICIENCY * count))
        t = np.where(differences[known] == 0, 0, differences[known] / np.sqrt(total))
        p[known] = _holm(student.p_value(np.where(df > 0, df, dfs[known]), t))
    return {
        "slope": slopes.copy(),
        "stderr": stderrs,
        "difference": differences,
        "p": p,
        "stands_out": p < 1 - level,
    }


def _holm(p: Floats) -> Floats:
    """Adjusted so that the chance of any false finding is at most the one stated."""
    order, adjusted = p.argsort(), np.empty(len(p))
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1)).clip(max=1)
    return adjusted
