"""The small result of solving a summary. A `Fit` is a function of it."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from livefit.core.numerics.arrays import Floats

# An estimate is one flat array, so that a kernel fills it in one call: these scalars, then the
# vectors of `offsets`.
SCALARS = (
    "n",
    "effective_n",
    "df_resid",
    "weight",
    "log_weight",
    "last_at",
    "status",
    "mean_y",
    "syy",
    "sxy",
    "sse",
    "mse",
    "f",
    "intercept",
    "level",
)
(
    N,
    EFFECTIVE_N,
    DF_RESID,
    WEIGHT,
    LOG_WEIGHT,
    LAST_AT,
    STATUS,
    MEAN_Y,
    SYY,
    SXY,
    SSE,
    MSE,
    F,
    INTERCEPT,
    LEVEL,
    SLOPES,
) = range(len(SCALARS) + 1)
VECTORS = (
    *("slopes", "mean_x", "sxx", "explained", "at_fault", "root", "low", "high"),
    *("aliases", "moments"),
)
MEAN_X, SXX, EXPLAINED, AT_FAULT, ROOT, LOW, HIGH, ALIASES, MOMENTS = range(1, 10)  # In `offsets`.

STATUSES = (
    "ok",
    "too few points",
    "constant x",
    "collinear predictors",
    "constant y",
    "x varies in one block only",
    "overflow",
)
OK, TOO_FEW_POINTS, CONSTANT_X, COLLINEAR, CONSTANT_Y, ONE_BLOCK, OVERFLOW = range(len(STATUSES))


# The two newest readings, each as its time and its raw y.
NEWEST_AT, NEWEST_Y, BEFORE_AT, BEFORE_Y, LATEST_SIZE = range(5)
NO_READINGS = np.array([-math.inf, math.nan] * 2)


class Course(NamedTuple):
    """How the readings of a fit over time ran. `numerics.posterior` lays out both."""

    posterior: Floats  # With the leading axes of the estimate.
    stretches: Floats | None  # Only one fit has them, and from a server only with its sample.


def offsets(p: int, k: int) -> tuple[int, ...]:
    """Where each of VECTORS starts, and last the size of the estimate."""
    root = SLOPES + 5 * k
    low = root + (k + 1) ** 2
    moments = low + 2 * p + k * k
    return (
        SLOPES, SLOPES + k, root - 3 * k, root - 2 * k, root - k, root, low, low + p, low + 2 * p,
        moments, moments + 2 * (k + 1) + (k + 1) * (k + 2) // 2,
    )  # fmt: skip


class _Scalar:
    def __set_name__(self, owner: type, name: str) -> None:
        self._index = SCALARS.index(name)

    def __get__(self, estimate: Estimate, owner: Any) -> Floats:
        return estimate.values[..., self._index]


class _Vector:
    def __set_name__(self, owner: type, name: str) -> None:
        self._index = VECTORS.index(name)

    def __get__(self, estimate: Estimate, owner: Any) -> Floats:
        start, stop = estimate.offsets[self._index : self._index + 2]
        return estimate.values[..., start:stop]


class Estimate:
    """Names for the parts of one estimate, or of many along leading axes.

    With `centre` the means of the terms (zero without an intercept) and v = [1, terms - centre],
    the fitted value is v . [level, slopes] and its variance is mse * |root v|^2.

    A term that is left out has the slope NaN, and counts as zero. Its row of `aliases` has its
    shares of the terms before it, and then how far it may differ from their sum in a prediction.
    """

    __slots__ = ("_course", "alarms", "blocks", "inference", "latest", "offsets", "span", "values")

    n = _Scalar()
    effective_n = _Scalar()  # Less than n under forgetting.
    df_resid = _Scalar()
    weight = _Scalar()  # The sum of the weights.
    log_weight = _Scalar()  # The sum of their logarithms.
    last_at = _Scalar()
    status = _Scalar()
    mean_y = _Scalar()
    syy = _Scalar()
    sxy = _Scalar()  # Of the first term.
    sse = _Scalar()
    mse = _Scalar()
    f = _Scalar()
    intercept = _Scalar()
    level = _Scalar()

    slopes = _Vector()
    mean_x = _Vector()
    sxx = _Vector()
    explained = _Vector()  # The sum of squares that each term adds to those before it.
    at_fault = _Vector()  # 1 for the terms that are constant or collinear.
    root = _Vector()  # (k + 1) by (k + 1), by rows.
    low = _Vector()  # The range of each raw predictor.
    high = _Vector()
    aliases = _Vector()  # k by k, by rows.
    moments = _Vector()  # The summary's means and factor.

    def __init__(
        self,
        values: Floats,
        offsets: tuple[int, ...],
        inference: str = "classical",
        blocks: Any = 0,
        alarms: Floats | None = None,
        span: Floats | None = None,
        latest: Floats = NO_READINGS,
        course: Course | Callable[[], Course | None] | None = None,
    ) -> None:
        self.values, self.offsets = values, offsets
        self.inference, self.blocks = inference, blocks  # How many, in robust inference.
        self.alarms = alarms  # Their state as `scoring` lays it out, without the pending rows.
        self.span = span  # The start and the end, if it is of a range of the history.
        self.latest, self._course = latest, course

    @property
    def course(self) -> Course | None:
        """None unless x is a time, or has never fallen. It is worked out at first need."""
        if callable(course := self._course):
            course = self._course = course()
        return course

    def with_values(self, values: Floats) -> Estimate:
        return Estimate(*self._fields(values, self._course))

    def __reduce__(self) -> tuple[Any, ...]:
        return Estimate, self._fields(self.values, self.course)

    def _fields(self, values: Floats, course: Any) -> tuple[Any, ...]:
        return (
            values,
            self.offsets,
            self.inference,
            self.blocks,
            self.alarms,
            self.span,
            self.latest,
            course,
        )

    @property
    def rank(self) -> Any:
        """How many terms were fitted."""
        return np.count_nonzero(~np.isnan(self.slopes), axis=-1)

    @property
    def root_matrix(self) -> Floats:
        size = self.slopes.shape[-1] + 1
        return self.root.reshape(*self.n.shape, size, size)

    def one(self, i: int) -> Estimate:
        """Of many along a leading axis, without its alarms and its span."""
        blocks, latest = (
            np.broadcast_to(self.blocks, self.n.shape),
            self.latest.reshape(-1, LATEST_SIZE),
        )
        course = self.course and Course(self.course.posterior[i], None)
        own = latest[i % len(latest)]
        return Estimate(
            self.values[i], self.offsets, self.inference, blocks[i], latest=own, course=course
        )

    def as_one_of_many(self) -> Estimate:
        """With a leading axis of length 1."""

        def course() -> Course | None:
            return self.course and Course(self.course.posterior[None], None)

        return Estimate(*self._fields(self.values[None], course))
