"""What the methods of a fit return."""

from typing import Any, NamedTuple

import numpy as np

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
            raise AttributeError(f"there is no column {name!r}, only {', '.join(self)}") from None


def text_column(texts: Any) -> Any:
    # polars can tell that objects are text only from the first of them.
    return np.asarray(texts, object) if len(texts) else np.array([], str)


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


class AnovaRow(NamedTuple):
    """A term's share of the sum of squares, and its F-test."""

    term: str
    df: float
    sum_sq: float
    mean_sq: float
    f: float
    p: float
