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
