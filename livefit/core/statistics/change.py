"""How a fit's level and slopes differ on the two sides of a moment."""

from typing import Any

import numpy as np

from livefit.core.model import Model
from livefit.core.numerics import scoring
from livefit.core.numerics.arrays import Floats
from livefit.core.numerics.estimate import Estimate
from livefit.core.statistics import inference, student
from livefit.core.statistics.results import NO_EFFECT, Effect
from livefit.core.terms import RESPONSE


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
    terms = _terms_between(model, before, after, share)
    values, variances = np.stack([_figures(model, e, terms) for e in (before, after)], axis=1)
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
        dict(zip(model.terms.names, of_terms, strict=True)),
    )


def _terms_between(model: Model, before: Estimate, after: Estimate, share: float) -> Floats:
    """A predictor that rises through the moment, like time, is taken there, others at the mean."""
    rises = before.high <= after.low
    at_the_moment = model.terms.of((before.high + share * (after.low - before.high))[None])[:, 0]
    means = np.average([before.mean_x, after.mean_x], 0, [before.weight, after.weight])
    sources = [term.source for term in model.terms.table[:RESPONSE]]
    return np.where(rises[sources], at_the_moment, means)[:, None]


def _figures(model: Model, e: Estimate, terms: Floats) -> Any:
    """The level at these terms and the slopes, and under them their variances."""
    room = np.empty((model.k + 1, 1))
    rise, variance = scoring.predict(e.values, model.terms.design, terms, slice(None), room)
    return [
        [*(e.level + rise), *e.slopes],
        e.mse * np.append(variance, inference.variances(e, False)),
    ]
