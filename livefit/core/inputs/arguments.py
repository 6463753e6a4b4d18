"""Checks of the arguments that are not data, shared by the core and the client."""

import inspect
import reprlib
from collections.abc import Collection
from numbers import Real
from typing import Any, Literal, Protocol, get_args

type Inference = Literal["classical", "robust", "anytime"]
INFERENCES: tuple[Inference, ...] = get_args(Inference.__value__)


class Summarised(Protocol):
    def to_bytes(self) -> bytes: ...


def check_choice(value: Any, argument: str, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        listed = ", ".join(map(repr, choices))
        raise ValueError(f"{argument} must be one of {listed}; got {reprlib.repr(value)}")


def check_inference(inference: Any) -> None:
    if inference != "classical":
        check_choice(inference, "inference", INFERENCES)


def check_level(level: Any) -> float:
    if level.__class__ is not float and not isinstance(level, Real):
        raise TypeError(f"level must be a number such as 0.95, got {reprlib.repr(level)}")
    share = float(level)
    if not 0 < share < 1:
        raise ValueError(f"level must lie between 0 and 1, such as 0.95; got {level}")
    return share


def summary_of(other: Summarised) -> bytes:
    to_bytes = getattr(other, "to_bytes", None)
    if to_bytes is None or isinstance(other, int) or inspect.iscoroutinefunction(to_bytes):
        raise TypeError(f"other must be a Regression or a stream, got {type(other).__name__}")
    return other.to_bytes()
