"""A range of time that a caller asks about."""

import math
import re
import reprlib
from numbers import Real
from typing import Any, NamedTuple, TypedDict

import numpy as np

from livefit.core.inputs import durations, epoch, values
from livefit.core.numerics.arrays import LARGEST

# Text such as 2027 or 20270301 could be a date, or seconds early in 1970.
_DATE_OR_COUNT = re.compile(r"\s*(19|20)\d\d(\d\d){0,2}\s*")


class SpanArguments(TypedDict, total=False):
    """The keywords that choose a range, as in `Regression.fit`."""

    start: Any
    end: Any
    last: Any


class Span(NamedTuple):
    """The rows in [start, end), or those from `last` seconds before the newest on."""

    start: float = -math.inf
    end: float = math.inf
    last: float | None = None

    @classmethod
    def parse(cls, start: Any = None, end: Any = None, last: Any = None) -> Span | None:
        """None if nothing was asked."""
        if last is not None:
            if start is not None or end is not None:
                raise ValueError("last counts back from the newest row: leave out start and end")
            return cls(last=parse_length(last, "last"))
        if start is None and end is None:
            return None
        span = cls(
            -math.inf if start is None else parse_moment(start, "start"),
            math.inf if end is None else parse_moment(end, "end"),
        )
        if not span.start < span.end:
            raise ValueError("start must be before end")
        return span

    def holds(self, times: Any) -> Any:
        """-inf stands for no time, which is in no span."""
        return (times >= self.start) & (times < self.end) & (times > -math.inf)

    @classmethod
    def to_forget(cls, start: Any, end: Any) -> Span:
        if (span := cls.parse(start, end)) is None:
            raise ValueError("forget needs start or end: reset is for forgetting everything")
        return span


def parse_moment(value: Any, argument: str) -> float:
    """A timestamp, an ISO 8601 text or a number, in seconds."""
    if isinstance(value, bool | np.bool_) or (
        isinstance(value, str) and _DATE_OR_COUNT.fullmatch(value)
    ):
        raise ValueError(
            f"{argument} must be a time such as 2027-03-01T12:00, got {reprlib.repr(value)}"
        )
    try:
        number = (
            values.from_text(value) if isinstance(value, str) else values.number(value, argument)
        )
    except ValueError as error:
        raise ValueError(f"{argument}: {error}") from None
    if not abs(seconds := epoch.one_in_seconds(number)) <= LARGEST:
        raise ValueError(f"{argument} must be a time, got {reprlib.repr(value)}")
    return seconds


def parse_length(value: Any, argument: str) -> float:
    """A duration, or a number of seconds."""
    if isinstance(value, Real) and not isinstance(value, bool | np.timedelta64):
        seconds = float(value)
    else:
        seconds = durations.parse(value, argument).total_seconds()
    if not 1e-6 <= seconds <= LARGEST:
        raise ValueError(f"{argument} must be at least a microsecond, got {reprlib.repr(value)}")
    return seconds
