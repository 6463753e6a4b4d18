"""The members of a fleet whose slopes differ from the others'."""

import math
from typing import Any

import numpy as np

from livefit.core.model import Model
from livefit.core.numerics.estimate import Estimate
from livefit.core.statistics.compare import compare
from livefit.engine.listing import Listing
from livefit.web.page.phrases import Rate

_MOST_SHOWN = 20


async def compared(listing: Listing, fleet: str, term: str, level: float) -> dict[str, Any]:
    """`term` is the one whose slopes count, if there are several."""
    names, values, model = list[str](), list[Any](), None
    async for group in listing.groups(f"{fleet}/", with_course=False):
        if model is None or model.offsets != group.fits._model.offsets:
            names, values, model = [], [], group.fits._model  # Its first rows may come meanwhile.
        names += group.names
        values.append(group.fits._estimate.values)
    if model is None:
        return _nothing([], "")
    return await listing.in_thread(_described, model, names, values, term, level)


def _described(
    model: Model, names: list[str], values: list[Any], term: str, level: float
) -> dict[str, Any]:
    terms, e = model.terms.names, Estimate(np.vstack(values), model.offsets)
    if not terms:
        return _nothing([], "")
    term = (
        term if term in terms else model.terms.all_names[model.slope_term or model.terms.shown[0]]
    )
    j, members = model.terms.shown[terms.index(term)], compare(model, names, e, term, level).members
    if not len(known := np.flatnonzero(np.isfinite(members.difference))):
        return _nothing(list(terms), term)
    usual = float(np.median(members.slope[known]))
    odd = np.flatnonzero(members.stands_out)
    odd = odd[(-abs(members.difference[odd])).argsort()]
    spread = float(np.median(abs(members.difference[known]))) or math.nan
    # The usual slope may be next to nothing, which would call for far too long a unit.
    size = float(np.median(abs(members.slope[odd if len(odd) else known])))
    low, high = np.median(e.low[known], 0), np.median(e.high[known], 0)
    rate = Rate.of(model, low, high, size, j).named(model)
    differ = (
        f"{len(odd):,} {'differs' if len(odd) == 1 else 'differ'}" if len(odd) else "None differs"
    )
    more = f" These are the farthest {_MOST_SHOWN}." if len(odd) > _MOST_SHOWN else ""
    return {
        "terms": list(terms),
        "term": term,
        "sentence": f"The usual member changes by {rate.signed(usual, spread)}. {differ} from the "
        f"rest by more than chance allows at {100 * level:g}%.{more}",
        "members": [
            {
                "name": names[i],
                "slope": rate.signed(members.slope[i], members.stderr[i]),
                "difference": rate.signed(members.difference[i], max(members.stderr[i], spread)),
            }
            for i in odd[:_MOST_SHOWN]
        ],
    }


def _nothing(terms: list[str], term: str) -> dict[str, Any]:
    sentence = "Too few members have a slope to compare."
    return {"terms": terms, "term": term, "sentence": sentence, "members": []}
