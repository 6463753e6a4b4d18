"""What the estimators for scikit-learn and river share."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from livefit.core.fit import Fit
from livefit.core.numerics.arrays import Floats
from livefit.core.options import check_labels
from livefit.core.regression import Regression

# Parameters of both estimators that are options of the same name.
_OPTIONS = ("window", "half_life", "restart_after", "outliers")


def new_regression(estimator: Any, features: Iterable[Any]) -> Regression:
    """With the estimator's parameters as its options."""
    options = {name: v for name in _OPTIONS if (v := getattr(estimator, name)) is not None}
    try:
        names = check_labels(list(map(str, features)), "features")
    except ValueError:  # An empty or repeated name is no reason to refuse the data.
        names = ()
    return Regression(intercept=estimator.fit_intercept, x_names=names or None, **options)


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
