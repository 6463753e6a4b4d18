"""What the estimators for scikit-learn and river share."""

import dataclasses
import math
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np

from livefit.core.fit import Fit
from livefit.core.inputs.rows import UNLABELLED
from livefit.core.model import Model
from livefit.core.numerics.arrays import Floats
from livefit.core.options import check_labels
from livefit.core.regression import Regression
from livefit.core.states import codec
from livefit.core.states.state import State
from livefit.core.states.widening import Widening

# Parameters of both estimators that are options of the same name.
_OPTIONS = ("window", "half_life", "restart_after", "outliers")


def new_regression(estimator: Any, features: Iterable[Any]) -> Regression:
    """With the estimator's parameters as its options."""
    options = {name: v for name in _OPTIONS if (v := getattr(estimator, name)) is not None}
    names = _names(features) or None
    return Regression(intercept=estimator.fit_intercept, x_names=names, **options)


def widened(regression: Regression, features: Collection[Any]) -> Regression:
    """A copy with these predictors. The new ones come last, and were 0 in every row so far."""
    old = codec.decode_state(regression.to_bytes())
    options = dataclasses.replace(old.model.options, x_names=_names(features))
    new = State(Model.blank(options).admit(len(features), UNLABELLED)[0])
    new.memory = old.memory.widened(Widening(old.model, new.model))
    return Regression.from_bytes(codec.encode(new))


def _names(features: Iterable[Any]) -> tuple[str, ...]:
    try:
        return check_labels(list(map(str, features)), "features")
    except ValueError:  # An empty or repeated name is no reason to refuse the data.
        return ()


def finite_line(fit: Fit, p: int) -> tuple[float, Floats]:
    """The intercept and the p slopes, with no NaN: both libraries always need a prediction.

    A slope that does not exist is 0. If none exists, the intercept is the mean of y, or 0.
    """
    slopes = fit.coef[-p:]
    known = np.isfinite(slopes)
    # Repeats of a few rows would be interpolated, where the same rows with weights have no fit.
    if fit.n >= len(fit.coef) and known.any():
        return float(fit.intercept), np.where(known, slopes, 0.0)
    has_mean = len(fit.coef) > p and math.isfinite(fit.mean_y)
    return float(fit.mean_y) if has_mean else 0.0, np.zeros(p)
