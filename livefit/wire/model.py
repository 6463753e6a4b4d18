"""Options, labels and models."""

import functools
import math
from collections.abc import Iterable, Mapping
from datetime import timedelta
from typing import Any

from livefit.core.inputs import categories
from livefit.core.inputs.arguments import INFERENCES, check_inference
from livefit.core.inputs.categories import Category
from livefit.core.inputs.goal import DIRECTIONS, INTERVALS, Goal
from livefit.core.inputs.rows import Labels
from livefit.core.inputs.span import Span
from livefit.core.model import Model
from livefit.core.numerics import transforms
from livefit.core.numerics.arrays import LARGEST
from livefit.core.options import FLEET_DEFAULTS, Options, Range
from livefit.v1 import livefit_pb2 as pb

DEFAULT_LEVEL = 0.95


def _range_to(ends: Range) -> pb.Range:
    low, high = (None if abs(end) == LARGEST else end for end in ends)
    return pb.Range(low=low, high=high)


def _range_from(message: pb.Range) -> tuple[float | None, float | None]:
    return optional(message, "low"), optional(message, "high")


def _transform_from(code: int) -> str | None:
    return transforms.NAMES[code] if 0 <= code < len(transforms.NAMES) else f"number {code}"


def _extent_to(length: float | timedelta) -> pb.Extent:
    if isinstance(length, timedelta):
        return pb.Extent(seconds=length.total_seconds())
    return pb.Extent(points=length)


def _extent_from(message: pb.Extent) -> float | str:
    return f"{message.seconds:f}s" if message.HasField("seconds") else message.points


_FLAGS = {"true": True, "false": False}
# Options that are not listed travel as they are.
_CONVERTERS: dict[str, tuple[Any, Any]] = {
    "x_transform": (transforms.NAMES.index, _transform_from),
    "y_transform": (transforms.NAMES.index, _transform_from),
    "x_range": (_range_to, _range_from),
    "y_range": (_range_to, _range_from),
    "window": (_extent_to, _extent_from),
    "half_life": (_extent_to, _extent_from),
    "history": (lambda kept: str(kept).lower(), lambda text: _FLAGS.get(text, text)),
    "max_lead": (timedelta.total_seconds, float),
}
_TO, _FROM = range(2)


def is_repeated(field: Any) -> bool:
    """protobuf 5 lacks `is_repeated`, and 7 lacks `label`."""
    return isinstance(field.default_value, list)


def _convert(name: str, value: Any, direction: int) -> Any:
    convert = _CONVERTERS[name][direction] if name in _CONVERTERS else lambda same: same
    repeated = is_repeated(pb.Options.DESCRIPTOR.fields_by_name[name])
    return [convert(each) for each in value] if repeated else convert(value)


def optional(message: Any, field: str, default: Any = None) -> Any:
    return getattr(message, field) if message.HasField(field) else default


def options_to(parsed: Mapping[str, Any]) -> pb.Options:
    """Those that are not given are left to the defaults of a stream, or of a fleet."""
    return pb.Options(**{k: _convert(k, v, _TO) for k, v in parsed.items() if v is not None})


def options_from(message: pb.Options) -> dict[str, Any]:
    """Return those that were chosen, for `Options.parse`."""
    return {f.name: _convert(f.name, v, _FROM) for f, v in message.ListFields()}


def unsent(names: Iterable[str], message: pb.Options) -> list[str]:
    """Those that the message lacks, as it does any that is None or empty."""
    return sorted(set(names) - {field.name for field, _ in message.ListFields()})


def span_to(span: Span | None) -> dict[str, Any]:
    """The fields of a request."""
    fields = span._asdict() if span else {}
    return {name: v for name, v in fields.items() if v is not None and math.isfinite(v)}


def span_from(request: Any) -> Span | None:
    names = (name for name in Span._fields if hasattr(request, name))
    return Span.parse(**{name: optional(request, name) for name in names})


def existing(names: Iterable[str], values: Iterable[Any]) -> Any:
    """Fields for a message, in which a figure that does not exist is absent."""
    pairs = zip(names, values, strict=True)
    return {name: v for name, v in pairs if not (isinstance(v, float) and math.isnan(v))}


def level_of(message: Any) -> float:
    return float(optional(message, "level", DEFAULT_LEVEL))


def inference_to(inference: str) -> pb.Inference.ValueType:
    check_inference(inference)
    return pb.Inference.ValueType(INFERENCES.index(inference) + pb.INFERENCE_CLASSICAL)


def choice_from(code: int, argument: str, choices: tuple[str, ...], default: Any) -> Any:
    """An enum of the proto, whose values count `choices` from 1."""
    if not 0 <= code <= len(choices):
        raise ValueError(f"{argument} must be one of {', '.join(choices)}; got number {code}")
    return choices[code - 1] if code else default


def inference_from(code: int) -> str:
    return str(choice_from(code, "inference", INFERENCES, INFERENCES[0]))


def goal_to(goal: Goal) -> pb.Goal:
    direction: Any = (None, *DIRECTIONS).index(goal.direction)
    interval: Any = INTERVALS.index(goal.interval) + 1
    given = {"": goal.given} if isinstance(goal.given, float | str) else goal.given or {}
    levels = {name: value for name, value in given.items() if isinstance(value, str)}
    return pb.Goal(
        y=goal.y,
        direction=direction,
        level=goal.level,
        interval=interval,
        given={name: float(value) for name, value in given.items() if name not in levels},
        levels=levels,
        wander=goal.wander,
    )


def goal_from(message: pb.Goal) -> Goal:
    direction = choice_from(message.direction, "direction", DIRECTIONS, None)
    interval = choice_from(message.interval, "interval", INTERVALS, INTERVALS[0])
    named = {**message.given, **message.levels}
    given = named[""] if list(named) == [""] else named or None
    return Goal.of(
        optional(message, "y"),
        direction,
        level_of(message),
        interval,
        given,
        optional(message, "wander", True),
    )


def labels_to(labels: Labels) -> pb.Labels:
    listed = [pb.Category(**each._asdict() if each else {}) for each in labels.categories or ()]
    fields: dict[str, Any] = labels._asdict() | {"categories": listed}
    return pb.Labels(**fields)


def labels_from(message: pb.Labels) -> Labels:
    names, time_column = tuple(message.x_names), optional(message, "time_column")
    found = tuple(
        categories.check(Category(tuple(each.levels), tuple(each.order))) if each.levels else None
        for each in message.categories
    )
    return Labels(
        names if all(names) and names else None,
        message.y_name or None,
        time_column,
        found if any(found) else None,
        message.integer_keys or None,
    )


# Every read of a fit carries its model, which seldom changes.
@functools.lru_cache(maxsize=1024)
def model_to(model: Model) -> pb.Model:
    # A stream and a fleet differ in some defaults, so those are always sent.
    chosen = {
        name: getattr(model.options, name) for name in (*model.options.chosen(), *FLEET_DEFAULTS)
    }
    options, labels = options_to(chosen), labels_to(model.labels)
    return pb.Model(options=options, predictors=model.predictors, labels=labels)


def model_from(message: pb.Model) -> Model:
    return _parse_model(message.SerializeToString())


@functools.lru_cache(maxsize=1024)
def _parse_model(data: bytes) -> Model:
    message = pb.Model.FromString(data)
    options = Options.parse(options_from(message.options), False)
    return Model(options, message.predictors, labels_from(message.labels))
