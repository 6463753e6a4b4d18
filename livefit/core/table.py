"""The figures of many members as columns."""

import time

import numpy as np

from livefit.core import figures
from livefit.core.estimate import STATUSES, Estimate
from livefit.core.layout import Floats, Ints
from livefit.core.model import Model
from livefit.core.results import Columns


def table(model: Model, keys: list[str], values: Floats, skipped: Ints) -> Columns:
    """From the values of the members' estimates."""
    e, intercept = Estimate(values, model.offsets), model.options.intercept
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
        key=np.array(keys, object),
        n=e.n.astype(np.int64),
        **coefficients,
        r2=figures.r2(e),
        sigma=np.sqrt(e.mse),
        last_at=e.last_at.copy(),
        age=time.time() - e.last_at,
        skipped=skipped.sum(axis=1),
        status=np.array(STATUSES, object)[e.status.astype(int)],
    )
