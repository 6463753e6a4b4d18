"""The words that kernels are written in.

A kernel is plain Python, marked with how to compile it. `native` compiles it, `interpreted` runs it
as it is, and `entries` chooses between the two.
"""

import functools
import inspect
import math
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Any, get_type_hints

import numpy as np

from livefit.core.kernels.cache import SOURCES

# numba compiles a function anew for each literal that is passed to it, but not for these.
ZERO: Any = np.int64(0)
ONE: Any = np.int64(1)


def inner[Function: Callable[..., Any]](function: Function) -> Function:
    """A function that only kernels call. It counts no references, which is quicker.

    So it must neither make arrays nor return them.
    """
    return _marked(function, inner)


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """As `inner`, for a function called once a row: passing arrays would outweigh its work.

    A function with no mark, such as those of `numerics`, is of this kind.
    """
    return _marked(function, inlined)


def pasted[Function: Callable[..., Any]](function: Function) -> Function:
    """A function that is compiled as part of its caller. Each level of calls optimises all below it
    again, so this shortens compiling.
    """
    return _marked(function, pasted)


def allocating[Function: Callable[..., Any]](function: Function) -> Function:
    """As `inner`, for a function that makes or returns arrays."""
    return _marked(function, allocating)


def unrolled[Function: Callable[..., Any]](is_unrolled: bool) -> Callable[[Function], Function]:
    """Whether an entry's loops may be unrolled. Over a few columns, that only pays if the compiler
    knows their number.
    """

    def mark(function: Function) -> Function:
        vars(function)["is_unrolled"] = is_unrolled
        return function

    return mark


def shared[Function: Callable[..., Any]](function: Function) -> Function:
    """A function of `numerics` as an `inner` one, and likewise those that it calls."""
    twin: Any = FunctionType(function.__code__, function.__globals__)
    twin.shared = function
    return twin  # type: ignore[no-any-return]


def _marked[Function: Callable[..., Any]](function: Function, kind: Any) -> Function:
    vars(function)["kind"] = kind
    return function


@functools.cache
def hints_of(annotated: Any) -> list[Any]:
    """The types of a function's arguments or a named tuple's fields, with aliases spelled out."""
    hints = get_type_hints(annotated, include_extras=True)
    return [getattr(hint, "__value__", hint) for name, hint in hints.items() if name != "return"]


def rebuilt(function: Any, counterpart: Callable[[Any], Any]) -> Any:
    """The same function, calling a counterpart in place of each of ours."""
    names = function.__code__.co_names

    def with_counterparts(scope: dict[str, Any]) -> dict[str, Any]:
        return scope | {name: replaced(scope[name]) for name in names if name in scope}

    def replaced(value: Any) -> Any:
        if inspect.isfunction(value):
            return counterpart(value)
        if inspect.ismodule(value) and value.__package__ in SOURCES:
            functions = {k: v for k, v in vars(value).items() if inspect.isfunction(v)}
            module = ModuleType(value.__name__)
            vars(module).update(vars(value) | with_counterparts(functions))
            return module
        return value

    scope = with_counterparts(function.__globals__)
    twin = FunctionType(function.__code__, scope, None, function.__defaults__, function.__closure__)
    twin.__qualname__ = function.__qualname__
    return twin


# Each of the rest is compiled to an instruction that numba does not offer.


def plus(a: float, b: float) -> float:
    """A sum that may run in any order, and so in vector lanes, while its terms stay strict."""
    return a + b


def lesser(a: float, b: float) -> float:
    """As `plus`. It gives no particular answer for NaN."""
    return min(a, b)


def greater(a: float, b: float) -> float:
    return max(a, b)


def product(a: float, b: float) -> float:
    """It is never fused with a sum."""
    return a * b


def product_error(a: float, b: float) -> float:
    """Exactly what the rounding of their product lost."""
    return math.fma(a, b, -(a * b)) if math.isfinite(a * b) else math.nan


def prefetch(address: int) -> None:
    """Start to load the memory at an address, such as `array.ctypes.data`, for writing."""


def on_stack(size: int) -> Any:
    """A vector of constant size that lives as long as the function that makes it."""
    return np.empty(size)


def read_only(array: Any) -> Any:
    """The array typed as callers' columns are, so that it shares their compiled code."""
    return array
