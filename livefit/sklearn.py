"""A regression as an estimator of scikit-learn. It needs the `sklearn` extra."""

from typing import Any, Self

import numpy as np

from livefit import adapters
from livefit.core.fit import Fit
from livefit.core.numerics.arrays import Floats
from livefit.core.options import Duration
from livefit.core.regression import Regression

try:
    from sklearn.base import BaseEstimator, RegressorMixin
    from sklearn.utils.validation import check_array, check_is_fitted, validate_data
except ImportError as error:
    raise ImportError(
        "livefit.sklearn needs scikit-learn: install livefit with its `sklearn` extra"
    ) from error

__all__ = ["LiveRegressor"]


class LiveRegressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Least squares whose `partial_fit` gives exactly the fit of all the batches so far.

    The parameters are options of `livefit.Regression`, where `fit_intercept` is `intercept`. They
    are read by `fit` and by the first `partial_fit`. `regression_` is that regression.

    A coefficient that does not exist counts as 0, and with no fit the prediction is the mean of y.
    """

    regression_: Regression

    def __init__(
        self,
        *,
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

    def fit(self, X: Any, y: Any, sample_weight: Any = None, at: Any = None) -> Self:
        """Forget all earlier rows, and learn these. `at` holds their times."""
        if self.__sklearn_is_fitted__():
            del self.regression_
        return self.partial_fit(X, y, sample_weight, at)

    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None, at: Any = None) -> Self:
        """Learn these rows too. `at` holds their times."""
        is_first = not self.__sklearn_is_fitted__()
        X, y = validate_data(self, X, y, reset=is_first, dtype=np.float64, y_numeric=True)
        if sample_weight is not None and not np.isscalar(sample_weight):
            sample_weight = check_array(sample_weight, ensure_2d=False, input_name="sample_weight")
        if is_first:
            if sample_weight is not None and not np.any(sample_weight):
                raise ValueError("sample_weight must not be zero for all of the first rows")
            regression = adapters.new_regression(self, getattr(self, "feature_names_in_", ()))
        else:
            regression = self.regression_
        regression.extend(X, y, sample_weight, at)
        self.regression_ = regression
        return self

    def predict(self, X: Any) -> Floats:
        """The fitted value of each row. `fit_.predict` has intervals too."""
        intercept, slopes = self._line()
        table: Floats = validate_data(self, X, reset=False, dtype=np.float64)
        return table @ slopes + intercept

    @property
    def fit_(self) -> Fit:
        """A snapshot of the fit, with its tests and intervals."""
        check_is_fitted(self)
        return self.regression_.fit()

    @property
    def coef_(self) -> Floats:
        """The slope of each feature."""
        return self._line()[1]

    @property
    def intercept_(self) -> float:
        """0 without `fit_intercept`."""
        return self._line()[0]

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "regression_")

    def _line(self) -> tuple[float, Floats]:
        return adapters.finite_line(self.fit_, self.n_features_in_)
