"""What the methods of a fit return."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from livefit.core.inputs.keys import as_given

FORECASTS = ("reached", "approaching", "moving away", "no clear trend")
SOLUTIONS = ("ok", "unbounded", "too few points", "no root", "two roots", "no fit", "no reading")


class Prediction(NamedTuple):
    """Numbers for one x, arrays for many.

    `stderr` is the one behind the interval: for a prediction interval it includes the noise of the
    new observation. `extrapolated` says that a predictor lies outside the range of the data.
    """

    value: Any
    lower: Any
    upper: Any
    stderr: Any
    extrapolated: Any


class Trend(NamedTuple):
    """The change in y per unit of x, with its interval and the p-value of there being none."""

    value: Any
    lower: Any
    upper: Any
    p: Any


class Solution(NamedTuple):
    """Numbers for one reading, arrays for many. x is raw: transforms are undone.

    `status` is "ok"; "unbounded" if an end is infinite; "two roots" if several x within the data
    give the reading, when `value` is NaN and the interval spans them; or why there is no value or
    no interval: "no root", "no reading", "no fit" or "too few points". `roots` has every x that
    gives the reading, within the data or not.
    """

    value: Any
    lower: Any
    upper: Any
    status: Any
    extrapolated: Any
    roots: Any


class Columns(dict[str, Any]):
    """Arrays by name, as pandas and polars take them. Each is also an attribute."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(
                f"there is no column {name!r}, only {', '.join(self.keys())}"
            ) from None


class Predictions(Columns):
    """A `Prediction` for many x. It unpacks as one does, and pandas takes it as columns."""

    _fields = Prediction._fields

    def __iter__(self) -> Iterator[Any]:
        return iter(self.values())

    def __getitem__(self, key: Any) -> Any:
        return super().__getitem__(key) if isinstance(key, str) else tuple(self)[key]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(tuple(self), dtype)

    def _asdict(self) -> dict[str, Any]:
        return dict(self.items())


class TraceColumns(Columns):
    """Those of several terms are "coef_<term>" and so on, and "coef" gives them as one table."""

    def __missing__(self, name: str) -> Any:
        each = [column for key, column in self.items() if key.startswith(f"{name}_")]
        if not each or name == "slope":
            raise KeyError(name)
        return np.column_stack(each)


def text_column(texts: Any) -> Any:
    # polars can tell that objects are text only from the first of them.
    return np.asarray(texts, object) if len(texts) else np.array([], str)


def with_keys_as_given(table: Columns, were_integers: bool | None) -> Columns:
    """With integer keys, and in their order, if the rows had such keys."""
    names = table.key.tolist() if were_integers else []
    if not names or (keys := as_given(names, True)) is names:
        return table
    column = np.array(keys)
    column = column if column.dtype.kind in "iu" else np.array(keys, object)  # Never a float.
    order = column.argsort()
    return Columns({name: each[order] for name, each in (table | {"key": column}).items()})


def named(codes: Any, names: tuple[str, ...]) -> Any:
    return text_column(np.array(names, object)[codes])


class Effect(NamedTuple):
    """How much a figure changed, with its interval and its p-value; and the figure on each side."""

    value: float
    lower: float
    upper: float
    p: float
    before: float
    after: float


NO_EFFECT = Effect._make([np.nan] * len(Effect._fields))


class Change(NamedTuple):
    """How the fit of the rows from `at` to `end` differs from that from `start` to `at`.

    `level` is the jump of the fitted value at that moment. `slope` is that of the only term, or of
    time, and else NaN; `terms` has the change of each by its name. Times are in seconds.
    """

    level: Effect
    slope: Effect
    terms: dict[str, Effect]
    at: float
    start: float
    end: float
    n_before: int
    n_after: int


class Comparison(NamedTuple):
    """The `slope` that members share, with its interval, and the test (`f`, `p`) that they differ.

    `members` has the columns key, n, slope, stderr, difference (from the median), p (adjusted for
    how many there are) and stands_out.
    """

    slope: float
    stderr: float
    lower: float
    upper: float
    f: float
    p: float
    members: Columns


class TTest(NamedTuple):
    """The t statistic of a coefficient against a value, and its p-value."""

    t: float
    p: float


class Contrast(NamedTuple):
    """The test of a weighted sum of coefficients, and that sum with its two-sided interval."""

    t: float
    p: float
    value: float
    stderr: float
    lower: float
    upper: float


class FTest(NamedTuple):
    """The test that several coefficients or contrasts are all zero, on `df` and `df_resid`."""

    f: float
    p: float
    df: int
    df_resid: float


class AnovaRow(NamedTuple):
    """A term's share of the sum of squares, and its F-test."""

    term: str
    df: float
    sum_sq: float
    mean_sq: float
    f: float
    p: float
