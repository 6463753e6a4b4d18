"""Which coefficients can be set beside those of other fits of the same model.

A fit that lacks a category's baseline measures from another level, as R does. One that lacks a
combination of levels leaves a term out, and others take up its part. Their names stay the same.
"""

from typing import Any

import numpy as np

from livefit.core.model import Model
from livefit.core.numerics import transforms
from livefit.core.numerics.estimate import Estimate
from livefit.core.numerics.scoring import ALIASED
from livefit.core.terms import Term

_INTERCEPT = Term("", (), 0)


def means_another_thing(model: Model, e: Estimate) -> Any:
    """For each of [intercept, terms] along the last axis, whether it does in this fit."""
    found = np.zeros((*e.n.shape, model.k + 1), bool)
    if not model.has_categories:
        return found
    table, is_left_out = model.terms.table, np.isnan(e.slopes)
    for j in model.terms.shown:
        if not (lacks := is_left_out[..., j]).any():
            continue
        aliases = e.aliases[..., j * model.k : (j + 1) * model.k]
        if (is_baseline := np.isinf(aliases[..., j])).any():
            found[is_baseline] |= [_takes_up(term, table[j]) for term in (_INTERCEPT, *table)]
        found[..., : j + 1] |= lacks[..., None] & _repeated_by(model, e, j, aliases)
    return found


def _takes_up(term: Term, baseline: Term) -> bool:
    """Whether its coefficient shifts when that term becomes a baseline."""
    own, theirs = (
        sorted(f for f in each.factors if f.transform != transforms.LEVEL)
        for each in (term, baseline)
    )
    categories = {f.column for f in baseline.factors}
    return own == theirs and all(f.column in categories for f in term.contrasts)


@np.errstate(all="ignore")
def _repeated_by(model: Model, e: Estimate, j: int, aliases: Any) -> Any:
    """Of the intercept and the terms before j, those that add up to term j in the fit's rows."""
    shares, allowed, means = aliases[..., :j], aliases[..., j, None], e.mean_x[..., :j]
    has_intercept, parts = model.options.intercept, shares * means
    spreads = np.sqrt(e.sxx[..., :j] / e.weight[..., None] + (not has_intercept) * means**2)
    constant = e.mean_x[..., j, None] - parts.sum(axis=-1, keepdims=True)
    excess = abs(constant) - ALIASED * abs(parts).sum(axis=-1, keepdims=True)
    return np.concatenate([excess * has_intercept, abs(shares) * spreads], axis=-1) > allowed
