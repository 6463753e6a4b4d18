"""The options of a regression, checked and put in one normal form."""

import dataclasses
import inspect
import math
import reprlib
from collections.abc import Callable, Iterable, Mapping
from datetime import date, timedelta
from functools import cached_property
from numbers import Real
from typing import Any, Literal, TypedDict

import numpy as np

from livefit.core.inputs import durations, retention, values
from livefit.core.inputs import formula as formulas
from livefit.core.numerics import transforms
from livefit.core.numerics.arrays import LARGEST
from livefit.core.numerics.screening import KEPT_COLUMNS

MAX_PREDICTORS = 64
MAX_DEGREE = 5
MAX_SENTINELS = 64
MAX_SAMPLE = 100_000
MAX_LABEL_LENGTH = 1000
MAX_RUN = 100
_DEFAULT_ALARM_LEVEL = 0.999
_NO_PREDICTOR = "(none)"  # `y ~ 1` has one that it ignores.
_SAID_BY_A_FORMULA = (
    "intercept",
    "x_names",
    "y_name",
    "x_transform",
    "y_transform",
    "degree",
    "x_offset",
)
_MAX_WINDOW_VALUES = 40_000_000

Range = tuple[float, float]
UNBOUNDED = (-LARGEST, LARGEST)
FLEET_DEFAULTS = {"sample": 0, "robust": False, "history": retention.BRIEF}


def _flag(value: Any, name: str) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, got {reprlib.repr(value)}")
    return bool(value)


def check_label(value: Any, name: str) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{name} must be text, got {reprlib.repr(value)}")
    if not 0 < len(value) <= MAX_LABEL_LENGTH:
        raise ValueError(f"{name} must have 1 to {MAX_LABEL_LENGTH} characters, got {len(value)}")
    return values.check_unicode(str(value), name)


def check_labels(value: Any, name: str) -> tuple[str, ...]:
    labels = tuple(check_label(label, name) for label in values.as_list(value))
    if len(set(labels)) < len(labels):
        raise ValueError(f"{name} must not repeat a name")
    return labels


def _transform(value: Any, name: str) -> str | None:
    if not isinstance(value, str | None) or value not in transforms.NAMES:
        choices = ", ".join(filter(None, transforms.NAMES))
        raise ValueError(f"{name} must be one of {choices}; got {reprlib.repr(value)}")
    return value


def _transforms(value: Any, name: str) -> tuple[str | None, ...]:
    chosen = tuple(_transform(each, name) for each in values.as_list(value))
    return () if chosen == (None,) else chosen


def _whole(least: int, most: int) -> Callable[[Any, str], int]:
    def parse(value: Any, name: str) -> int:
        if not _is_number(value) or not least <= value <= most or value != int(value):
            raise ValueError(
                f"{name} must be a whole number from {least} to {most:,}, got {reprlib.repr(value)}"
            )
        return int(value)

    return parse


def _alarm_level(value: Any, name: str) -> float:
    if not _is_number(value) or not 0.5 <= value < 1:
        raise ValueError(
            f"{name} must be from 0.5 to below 1, such as 0.999; got {reprlib.repr(value)}"
        )
    return float(value)


def _outliers(value: Any, name: str) -> str | None:
    if not isinstance(value, str) or value not in ("keep", "skip"):
        raise ValueError(f'{name} must be "keep" or "skip", got {reprlib.repr(value)}')
    return None if value == "keep" else value


def _offset(value: Any, name: str) -> float:
    offset = values.number(value, name)
    if not abs(offset) <= LARGEST:
        raise ValueError(f"{name} must be a finite number or a timestamp, got {offset}")
    return offset


def _limit(value: Any, name: str) -> float:
    if not _is_number(value) or not abs(value) <= LARGEST:
        raise ValueError(f"{name} must be a finite number, got {reprlib.repr(value)}")
    return float(value)


def _sentinels(value: Any, name: str) -> tuple[float, ...]:
    numbers = {values.number(each, name) for each in values.as_list(value)}
    if len(numbers) > MAX_SENTINELS:
        raise ValueError(f"{name} takes at most {MAX_SENTINELS} values, got {len(numbers)}")
    return tuple(sorted(filter(math.isfinite, numbers)))


def _range(value: Any, name: str) -> Range:
    ends = [None, None] if value is None else values.as_list(value)
    if len(ends) == 2:
        low = -LARGEST if ends[0] is None else max(values.number(ends[0], name), -LARGEST)
        high = LARGEST if ends[1] is None else min(values.number(ends[1], name), LARGEST)
        if low <= high:
            return low, high
    raise ValueError(f"{name} must be (low, high) with low <= high, got {reprlib.repr(value)}")


def _ranges(value: Any, name: str) -> tuple[Range, ...]:
    items = values.as_list(value)
    is_list = not items or any(map(values.is_collection, items))
    ranges = tuple(_range(each, name) for each in (items if is_list else [items]))
    return () if ranges == (UNBOUNDED,) else ranges


def _window(value: Any, name: str) -> int | timedelta:
    if not _is_number(value):
        return _duration(value, name)
    if not 1 <= value <= most_window_rows(1) or value != int(value):
        raise ValueError(
            f"{name} must be a whole number of points up to {most_window_rows(1):,}, "
            f'or a time such as "15m"; got {reprlib.repr(value)}'
        )
    return int(value)


def _half_life(value: Any, name: str) -> float | timedelta:
    if not _is_number(value):
        return _duration(value, name)
    if not 0 < value <= LARGEST:
        raise ValueError(f"{name} must be a positive number of points or a time, got {value}")
    return float(value)


def _lead(value: Any, name: str) -> timedelta:
    return durations.parse(f"{float(value):f}s" if _is_number(value) else value, name)


def _duration(value: Any, name: str) -> timedelta:
    span = durations.parse(value, name)
    if not span:
        raise ValueError(f"{name} must be at least a microsecond, got {reprlib.repr(value)}")
    return span


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool | np.timedelta64)


def most_window_rows(p: int) -> int:
    return _MAX_WINDOW_VALUES // (p + KEPT_COLUMNS)


def _option(default: Any, parse: Callable[[Any, str], Any], help: str) -> Any:
    return dataclasses.field(default=default, metadata={"parse": parse, "help": help})


type Transform = Literal["log", "log10", "sqrt", "cbrt", "square", "reciprocal"]
type Duration = str | timedelta | np.timedelta64
type Number = float | np.number[Any]
type Value = Number | date | np.datetime64


class OptionArguments(TypedDict, total=False):
    """The options as a caller gives them. None stands for the default."""

    formula: str | None
    intercept: bool | None
    x_names: str | Iterable[str] | None
    y_name: str | None
    x_transform: Transform | Iterable[Transform | None] | None
    y_transform: Transform | None
    degree: int | None
    x_offset: Value | None
    missing: Number | Iterable[Number] | None
    x_range: Iterable[Value | Iterable[Value | None] | None] | None
    y_range: Iterable[Number | None] | None
    window: int | Duration | None
    half_life: float | Duration | None
    max_lead: float | Duration | None
    alarm_level: float | None
    restart_after: int | None
    outliers: Literal["keep", "skip"] | None
    sample: int | None
    robust: bool | None
    history: bool | str | None
    ceiling: Number | None
    floor: Number | None


@dataclasses.dataclass(frozen=True)
class Options:
    """The same in normal form. In `x_transform` and `x_range`, one entry serves every predictor."""

    # fmt: off
    formula: str | None = _option(None, formulas.normalised,
        'The model in R\'s notation, such as "y ~ log(x) + g". Rows are then tables or records.')
    intercept: bool = _option(True, _flag,
        "False fits through the origin.")
    x_names: tuple[str, ...] = _option((), check_labels,
        "A label for each predictor. By default the names come from the data.")
    y_name: str | None = _option(None, check_label,
        "A label for the response.")
    x_transform: tuple[str | None, ...] = _option((), _transforms,
        "As y_transform: one for all predictors, or a list with one or None for each.")
    y_transform: str | None = _option(None, _transform,
        '"log", "log10", "sqrt", "cbrt", "square" or "reciprocal". Rows still hold raw values.')
    degree: int = _option(1, _whole(1, MAX_DEGREE),
        "Fit a polynomial in the one predictor, up to degree 5.")
    x_offset: float = _option(0.0, _offset,
        "A number or timestamp to subtract from the one predictor.")
    missing: tuple[float, ...] = _option((), _sentinels,
        'One value or several that mean "no reading", such as -200.')
    x_range: tuple[Range, ...] = _option((), _ranges,
        "As y_range: one for all predictors, or a list with one for each.")
    y_range: Range = _option(UNBOUNDED, _range,
        "Skip the rows outside (low, high). None leaves an end open.")
    window: int | timedelta | None = _option(None, _window,
        'Fit only the last so many rows, or a time such as "15m".')
    half_life: float | timedelta | None = _option(None, _half_life,
        'Halve the weight of a row over so many later rows, or a time such as "1h".')
    max_lead: timedelta = _option(timedelta(hours=1), _lead,
        'With either in time, how far ahead of the clock a row may be dated. Default "1h".')
    alarm_level: float | None = _option(None, _alarm_level,
        "Count the rows outside the prediction interval of this level, such as 0.999.")
    restart_after: int | None = _option(None, _whole(1, MAX_RUN),
        "Start afresh after so many alarms in a row on one side.")
    outliers: str | None = _option(None, _outliers,
        '"skip" leaves out the rows that lie far beyond the noise. Default "keep".')
    sample: int = _option(1000, _whole(0, MAX_SAMPLE),
        "The rows to keep for checks and plots. Default 1000, and in a fleet 0.")
    robust: bool = _option(True, _flag,
        "Keep what robust inference needs. Default True, and in a fleet False.")
    history: bool | str = _option(True, retention.parse,
        'Summaries by time: True, False, or such as "1m:3h,1h:90d". In a fleet by default "brief".')
    ceiling: float | None = _option(None, _limit,
        "A value that y should stay below, such as 95. Summaries, tables and metrics watch it.")
    floor: float | None = _option(None, _limit,
        "As ceiling, for a value that y should stay above.")
    # fmt: on

    @classmethod
    def parse(cls, given: Mapping[str, Any], fleet: bool = False) -> Options:
        """Check a caller's keyword arguments. None stands for the default."""
        parsed = parse_each(given)
        if "restart_after" in parsed:
            parsed.setdefault("alarm_level", _DEFAULT_ALARM_LEVEL)
        if "formula" in parsed:
            parsed = _with_formula(parsed)
        options = cls(**(FLEET_DEFAULTS | parsed if fleet else parsed))
        if options.window and options.half_life:
            raise ValueError("window and half_life are two ways to forget: choose one")
        if options.max_lead != cls.max_lead and not options.by_time:
            raise ValueError("max_lead needs a window or half_life that is a time")
        if (
            options.floor is not None
            and options.ceiling is not None
            and options.floor >= options.ceiling
        ):
            raise ValueError("floor must be below ceiling")
        options._check_predictors()
        return options

    def altered(self, changes: Mapping[str, Any], fleet: bool) -> Options:
        """With these changes, where None is the default. What they leave no room for goes too."""
        kept, parsed = self.chosen(fleet), parse_each(changes)
        for name, rival in (("window", "half_life"), ("half_life", "window")):
            if name in parsed:
                kept.pop(rival, None)
        if "alarm_level" in changes and "alarm_level" not in parsed:
            kept.pop("restart_after", None)
        lead = kept.pop("max_lead", None)
        options = Options.parse(kept | dict(changes), fleet)
        return (
            Options.parse(kept | {"max_lead": lead, **changes}, fleet)
            if options.by_time
            else options
        )

    @cached_property
    def by_time(self) -> bool:
        """Whether the times of rows decide what is remembered."""
        return isinstance(self.window or self.half_life, timedelta)

    @cached_property
    def has_time_window(self) -> bool:
        return bool(self.window) and self.by_time

    @cached_property
    def lead(self) -> float:
        """How many seconds ahead of the clock a row may be dated."""
        return self.max_lead.total_seconds() if self.by_time else math.inf

    @cached_property
    def memory(self) -> float:
        """The window or the half-life, in points or seconds. 0 if there is neither."""
        length = self.window or self.half_life or 0
        return length.total_seconds() if isinstance(length, timedelta) else float(length)

    @cached_property
    def is_scored(self) -> bool:
        """Whether each row is judged by the fit from before it."""
        return bool(self.alarm_level or self.outliers)

    @cached_property
    def skips_spikes(self) -> bool:
        return bool(self.restart_after or self.outliers)

    @cached_property
    def has_parts(self) -> bool:
        """Whether there are blocks or a sample to keep beside the summary."""
        return bool(self.sample or (self.robust and not self.half_life)) and not self.window

    @cached_property
    def limits(self) -> dict[str, float]:
        """The ceiling and the floor that it has, by the direction in which each is reached."""
        return {way: y for way, y in (("up", self.ceiling), ("down", self.floor)) if y is not None}

    @cached_property
    def has_history(self) -> bool:
        """Whether stretches have full summaries, as robust inference needs even of a brief one."""
        if self.history == retention.BRIEF:
            return self.robust and not self.memory
        return bool(self.history)

    @cached_property
    def has_objects(self) -> bool:
        """Whether a regression's size varies, so that it cannot be a row of a fleet's arrays."""
        return bool(self.window or self.has_parts or self.has_history)

    @cached_property
    def sample_bounds_rows(self) -> bool:
        """Whether there is a sample, and no more raw rows are kept than it holds."""
        return bool(self.sample) and not (
            self.window and (self.by_time or self.memory > self.sample)
        )

    def refusal_of(self, inference: str) -> str | None:
        """Why this mode of inference would not keep its promise here, or None if it would."""
        if inference == "anytime" and self.memory:
            instead = "'robust'" if self.window else "'classical'"
            return (
                f"anytime inference needs every row to count in full: use {instead}, "
                "or a regression without window or half_life"
            )
        if inference == "robust" and self.half_life:
            return "robust inference has no guarantee with a half_life: use a window"
        if inference == "robust" and not self.robust:
            return "robust inference needs the option robust=True"
        return None

    def predictors(self) -> int:
        """The number of predictors that the options imply, or 0 if they leave it open."""
        return max(self._predictor_counts().values())

    def _predictor_counts(self) -> dict[str, int]:
        return {
            "x_names": len(self.x_names),
            "x_transform": len(self.x_transform) if len(self.x_transform) > 1 else 0,
            "x_range": len(self.x_range) if len(self.x_range) > 1 else 0,
            "degree": int(self.degree > 1),
            "x_offset": int(self.x_offset != 0),
        }

    def _check_predictors(self) -> None:
        counts = self._predictor_counts()
        implied = {name: count for name, count in counts.items() if count}
        said = ", ".join(f"{name} is for {count}" for name, count in implied.items())
        if len(set(implied.values())) > 1:
            raise ValueError(f"the options disagree on the number of predictors: {said}")
        if max(counts.values()) > MAX_PREDICTORS:
            raise ValueError(f"there can be at most {MAX_PREDICTORS} predictors: {said}")

    def chosen(self, fleet: bool = False) -> dict[str, Any]:
        """The options that differ from their defaults, with durations as text."""
        plain = Options.parse({"formula": self.formula}, fleet)
        return {
            name: self._shown(name)
            for name in ["formula"] * bool(self.formula) + self.differing(plain)
        }

    def listed(self, fleet: bool = False) -> str:
        """The same as text to follow other text, such as ", degree=2"."""
        return "".join(f", {name}={value!r}" for name, value in self.chosen(fleet).items())

    def differences(self, other: Options, ignore: Iterable[str] = ()) -> str:
        """Such as "degree is 1, not 2". Empty if there are none."""
        return "; ".join(
            f"{name} is {reprlib.repr(self._shown(name))}, not {reprlib.repr(other._shown(name))}"
            for name in self.differing(other)
            if name not in ignore
        )

    def _shown(self, name: str) -> Any:
        value = getattr(self, name)
        return durations.as_text(value) if isinstance(value, timedelta) else value

    def differing(self, other: Options) -> list[str]:
        return [name for name in _PARSERS if getattr(self, name) != getattr(other, name)]


_PARSERS = {field.name: field.metadata["parse"] for field in dataclasses.fields(Options)}


def _with_formula(parsed: dict[str, Any]) -> dict[str, Any]:
    """With the options that the formula settles. The caller's own must agree."""
    formula = formulas.parse(parsed["formula"])
    y = formula.response.first
    said = {name: getattr(Options, name) for name in _SAID_BY_A_FORMULA} | {
        "intercept": formula.intercept,
        "x_names": check_labels(
            formulas.predictors_of(parsed["formula"]) or _NO_PREDICTOR, "formula"
        ),
        "y_name": check_label(y.column, "formula"),
        "y_transform": transforms.NAMES[y.transform],
    }
    for name in (name for name in said if parsed.get(name, said[name]) != said[name]):
        raise ValueError(f"{name} cannot stand beside a formula: write it into the formula")
    return parsed | said


def parse_each(given: Mapping[str, Any]) -> dict[str, Any]:
    """Those that are not None, each checked by itself."""
    for name in given.keys() - _PARSERS.keys():
        raise TypeError(f"{reprlib.repr(name)} is not an option; they are {', '.join(_PARSERS)}")
    return {name: _PARSERS[name](v, name) for name, v in given.items() if v is not None}


def documents_options[Documented](target: Documented) -> Documented:
    """End a docstring with a line on each option, for `help`."""
    lines = (f"{field.name}: {field.metadata['help']}" for field in dataclasses.fields(Options))
    opening = inspect.cleandoc(target.__doc__ or "")
    target.__doc__ = "\n    ".join([f"{opening}\n\nOptions:", *lines])
    return target
