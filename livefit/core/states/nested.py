"""The fit of a smaller model, from the estimate of a larger one."""

import reprlib

import numpy as np

from livefit.core.inputs.rows import Labels
from livefit.core.kernels import summary as kernel
from livefit.core.kernels.summary import MEANS, Summary, choose_columns
from livefit.core.model import Model
from livefit.core.numerics.estimate import Estimate
from livefit.core.options import Options


def without_terms(model: Model, e: Estimate, names: tuple[str, ...]) -> tuple[Model, Estimate]:
    if e.inference == "robust" or model.options.half_life:
        raise ValueError(
            "drop needs a classical or anytime fit with no half_life: to test the terms, use test"
        )
    small = _smaller(model, names)
    whole, part = Summary.empty(model.p, model.k + 1), Summary.empty(small.p, small.k + 1)
    whole.values[MEANS : MEANS + len(e.moments)] = e.moments
    places = {identity: j for j, identity in enumerate(model.terms.identities)}
    chosen = [*(places.get(identity, -1) for identity in small.terms.identities), model.k]
    choose_columns(whole, np.array(chosen, np.int64), part)
    counts = kernel.COUNT, kernel.WEIGHT, kernel.LOG_WEIGHT, kernel.LAST_AT
    part.values[list(counts)] = e.n, e.weight, e.log_weight, np.fmax(e.last_at, -np.inf)
    part.values[-2 * small.p :] = 0
    if columns := _columns(model, small):
        part.values[-2 * small.p :] = *e.low[columns], *e.high[columns]
    values = part.solve(small.terms.design)
    return small, Estimate(values, small.offsets, e.inference, span=e.span, latest=e.latest)


def _smaller(model: Model, names: tuple[str, ...]) -> Model:
    terms, groups = model.terms, {name: i for i, name in enumerate(model.terms.groups)}
    for i, places in enumerate(terms.groups.values()):
        if len(shown := set(places) & set(terms.shown)) == 1:
            groups.setdefault(terms.all_names[shown.pop()], i)
    for name in names:
        if not isinstance(name, str) or name not in groups:
            raise ValueError(
                f"drop takes whole terms of the formula, which are {', '.join(terms.groups)}; "
                f"got {reprlib.repr(name)}"
            )
    gone = {groups[name] for name in names}
    kept = tuple(term for i, term in enumerate(terms.formula.terms) if i not in gone)
    same = {
        name: getattr(model.options, name) for name in ("missing", "window", "ceiling", "floor")
    }
    blank = Model.blank(Options.parse({"formula": terms.formula._replace(terms=kept).text, **same}))
    columns, clock = _columns(model, blank), model.labels.time_column
    small = Model(
        blank.options,
        blank.p,
        Labels(time_column=columns.index(clock) if clock in columns else None),
    )
    return small.with_categories(tuple(model.categories[j] for j in columns) or (None,))


def _columns(model: Model, small: Model) -> list[int]:
    return (
        [model.x_names.index(name) for name in small.x_names] if small.terms.formula.terms else []
    )
