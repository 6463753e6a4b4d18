"""The figures of many members as columns."""

import time

import numpy as np

from livefit.core.estimate import Estimate
from livefit.core.layout import Ints
from livefit.core.model import Model
from livefit.core.readings import figures
from livefit.core.readings.results import Columns, status_column, text_column


def table(model: Model, keys: list[str], e: Estimate, skipped: Ints) -> Columns:
    intercept = model.options.intercept
    coef, stderr, p = (make(e, intercept).T for make in (figures.coef, figures.stderr, figures.p))
    names = [("intercept", "intercept_stderr", "intercept_p")] if intercept else []
    if model.k == 1:
        names.append(("slope", "stderr", "p"))
    else:
        names += [(f"coef_{t}", f"stderr_{t}", f"p_{t}") for t in model.term_names]
    coefficients = {
        name: np.ascontiguousarray(column)
        for three, *each in zip(names, coef, stderr, p, strict=True)
        for name, column in zip(three, each, strict=True)
    }
    return Columns(
        key=text_column(keys),
        n=e.n.astype(np.int64),
        **coefficients,
        r2=figures.r2(e),
        sigma=np.sqrt(e.mse),
        last_at=e.last_at.copy(),
        age=time.time() - e.last_at,
        skipped=skipped.sum(axis=1),
        status=status_column(e.status.astype(int)),
    )
