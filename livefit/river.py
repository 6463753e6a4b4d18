"""A regression as a regressor of river. It needs the `river` extra."""

import math
import reprlib
import time
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from livefit import adapters
from livefit.core.fit import Fit
from livefit.core.numerics.arrays import LARGEST
from livefit.core.options import MAX_PREDICTORS, Duration
from livefit.core.regression import Regression

try:
    from river import base
except ImportError as error:
    raise ImportError(
        "livefit.river needs river: install livefit with its `river` extra"
    ) from error

__all__ = ["LiveRegressor"]


class LiveRegressor(base.Regressor):
    """Exact least squares, a row at a time, with no learning rate and no need for scaling.

    A feature that a row lacks is 0, and so a new feature was 0 in all earlier rows. The parameters
    are options of `livefit.Regression`, where `fit_intercept` is `intercept`. `regression` is that
    regression, until the next new feature.

    A coefficient that does not exist counts as 0, and with no fit the prediction is the mean of y.
    """

    def __init__(
        self,
        fit_intercept: bool = True,
        window: int | Duration | None = None,
        half_life: float | Duration | None = None,
        restart_after: int | None = None,
        outliers: str | None = None,
    ) -> None:
        self.fit_intercept = fit_intercept
        self.window = window
        self.half_life = half_life
        self.restart_after = restart_after
        self.outliers = outliers
        self.regression: Regression = adapters.new_regression(self, ())
        self._features: dict[Hashable, None] = {}  # In the order of the regression's predictors.

    def learn_one(self, x: Mapping[Any, Any], y: Any, w: float = 1.0, at: Any = None) -> None:
        """Learn a row of precision weight `w`. `at` is its time, and by default now."""
        features, regression = self._features, self.regression
        if new := x.keys() - features.keys():
            # The order decides which of two collinear features counts, so it must not be the row's.
            features = features | dict.fromkeys(sorted(new, key=repr))
            if len(features) > MAX_PREDICTORS:
                raise ValueError(
                    f"there can be at most {MAX_PREDICTORS} features, and "
                    f"{reprlib.repr(list(features)[MAX_PREDICTORS])} would be one more"
                )
            # A regression's predictors are fixed, so a wider one takes over.
            regression = adapters.widened(regression, features)
        regression.add(_row(x, features), y, w, time.time() if at is None else at)
        self._features, self.regression = features, regression

    def predict_one(self, x: Mapping[Any, Any]) -> float:
        """The fitted value. A feature whose value is None, NaN or infinite counts as its mean."""
        fit, row = self.fit, np.array(_row(x, self._features))
        intercept, slopes = adapters.finite_line(fit, len(row))
        if not (usable := abs(row) <= LARGEST).all():
            row = np.where(usable, row, np.nan_to_num(fit.mean_x))
        return float(row @ slopes + intercept)

    @property
    def fit(self) -> Fit:
        """A snapshot of the fit, with its tests and intervals."""
        return self.regression.fit()

    @property
    def weights(self) -> dict[Hashable, float]:
        """The slope of each feature."""
        slopes = adapters.finite_line(self.fit, len(self._features) or 1)[1]
        return dict(zip(self._features, slopes.tolist(), strict=False))

    @property
    def intercept(self) -> float:
        """0 without `fit_intercept`."""
        return adapters.finite_line(self.fit, len(self._features) or 1)[0]


def _row(x: Mapping[Any, Any], features: Mapping[Hashable, None]) -> list[float]:
    """A regression needs a predictor, so until there is a feature, a zero stands in."""
    return [_number(name, x.get(name, 0.0)) for name in features] or [0.0]


def _number(name: Hashable, value: Any) -> float:
    if value is None:
        return math.nan
    if isinstance(value, str) or not hasattr(value, "__float__"):
        raise TypeError(
            f"feature {reprlib.repr(name)} must be a number, got {reprlib.repr(value)}: "
            "encode it first, as with river's OneHotEncoder"
        )
    return float(value)
