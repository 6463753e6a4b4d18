"""How a fit's level and slopes differ on the two sides of a moment."""

import math
from typing import Any

import numpy as np

from livefit.core.model import Model
from livefit.core.numerics import scoring, transforms
from livefit.core.numerics.arrays import Floats
from livefit.core.numerics.estimate import Estimate
from livefit.core.statistics import inference, student
from livefit.core.statistics.comparable import means_another_thing
from livefit.core.statistics.results import NO_EFFECT, Effect


@np.errstate(all="ignore")
def effects(
    model: Model,
    before: Estimate,
    after: Estimate,
    share: float,
    level: float,
    least: list[Estimate],
) -> tuple[Effect, Effect, dict[str, Effect]]:
    """Of the level, the slope and each term. The moment is this `share` of the way between them.

    The variances on each side are no less than those of its estimate in `least`.
    """
    # If one side lacks a level of a category, both can still be asked at that side's means.
    for weights in ((before.weight, after.weight), (1, 0), (0, 1)):
        terms = _terms_between(model, before, after, share, weights)
        values, variances = np.stack([_figures(model, e, terms) for e in (before, after)], axis=1)
        if not (model.has_categories and np.isnan(values[:, 0]).any()):
            break
    variances = np.maximum(variances, np.nan_to_num([_figures(model, e, terms)[1] for e in least]))
    dfs = np.array([[inference.df(before)], [inference.df(after)]])
    total, difference = variances.sum(axis=0), values[1] - values[0]
    # Welch's degrees of freedom. With no noise at all, any will do.
    df = np.where(total > 0, 1 / (np.square(variances / total) / dfs).sum(axis=0), dfs.min())
    stderr = np.sqrt(total)
    margin, p = student.quantile(df, level) * stderr, student.p_value(df, difference / stderr)
    columns = difference, difference - margin, difference + margin, p, *values
    of_level, *of_terms = (Effect(*row) for row in np.column_stack(columns).tolist())
    j = model.slope_term
    return (
        of_level,
        NO_EFFECT if j is None else of_terms[j],
        {model.terms.all_names[j]: of_terms[j] for j in model.terms.shown},
    )


def _terms_between(
    model: Model, before: Estimate, after: Estimate, share: float, weights: Any
) -> Floats:
    """A predictor that rises through the moment, like time, is taken there, others at the mean."""
    moment, table = before.high + share * (after.low - before.high), model.terms.table
    terms = np.average([before.mean_x, after.mean_x], 0, weights)
    means = {(): 1.0} | {term.factors: mean for term, mean in zip(table, terms, strict=True)}
    rising = {
        name for name, a, b in zip(model.x_names, before.high, after.low, strict=True) if a <= b
    }
    for j, term in enumerate(table):
        # Seasons and levels are taken at their means too.
        own = [f for f in term.factors if f.column in rising and f.transform < transforms.LEVEL]
        if own and (rest := tuple(f for f in term.factors if f not in own)) in means:
            each = (
                transforms.of_factor(f.transform, moment[model.x_names.index(f.column)], *f[2:])
                for f in own
            )
            terms[j] = means[rest] * math.prod(each)
    return terms[:, None]


def _figures(model: Model, e: Estimate, terms: Floats) -> Any:
    """The level at these terms and the slopes, and under them their variances."""
    room = np.empty((model.k + 1, 1))
    rise, variance = scoring.predict(e.values, model.terms.design, terms, slice(None), room)
    slopes = np.where(means_another_thing(model, e)[1:], math.nan, e.slopes)
    return [
        [*(e.level + rise), *slopes],
        e.mse * np.append(variance, inference.variances(e, False)),
    ]
