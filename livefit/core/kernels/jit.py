"""How kernels are compiled, and the few instructions that numba does not offer."""

import functools
import inspect
from collections.abc import Callable
from types import FunctionType
from typing import Any, ParamSpec, TypeVar, cast, get_args, get_type_hints

import numpy as np
from llvmlite import ir
from numba import njit, typeof, types
from numba.core import cgutils
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.imputils import impl_ret_borrowed
from numba.extending import intrinsic

from livefit.core.kernels.cache import KernelCache
from livefit.core.numerics import arrays

Args = ParamSpec("Args")
Result = TypeVar("Result")

_SCALARS = {int: types.int64, float: types.float64, bool: types.boolean}

# numba compiles a function anew for each literal that is passed to it, but not for these.
ZERO: Any = np.int64(0)
ONE: Any = np.int64(1)
# "contract" allows fused multiply-adds. Any wider fastmath would drop NaN checks and TwoSum.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract"}}
_INNER = {**_OPTIONS, "_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}


def inner(function: Callable[Args, Result]) -> Callable[Args, Result]:
    """Compile a function that only kernels call. It counts no references, which is quicker.

    So it must neither make arrays nor return them.
    """
    return cast(Callable[Args, Result], njit(**_INNER)(function))


class _Unoptimised(JITCodeLibrary):  # type: ignore[misc]
    """Code that is only ever inlined. Optimised alone, its loops would be set up for large sizes,
    and would no longer unroll in a caller that knows the sizes to be small.
    """

    def _optimize_final_module(self) -> None:
        """Leave it to the caller."""


class _ForInlining(Compiler):  # type: ignore[misc]
    def __init__(self, typing: Any, target: Any, library: Any, *more: Any) -> None:
        super().__init__(typing, target, _Unoptimised(target.codegen(), "inlined"), *more)


def inlined(function: Callable[Args, Result]) -> Callable[Args, Result]:
    """As `inner`, for a function called once a row: passing arrays would outweigh its work."""
    return cast(
        Callable[Args, Result],
        njit(forceinline=True, pipeline_class=_ForInlining, **_INNER)(function),
    )


def pasted(function: Callable[Args, Result]) -> Callable[Args, Result]:
    """Compile a function as part of its caller. Each level of calls optimises all below it again,
    so this shortens the first run.
    """
    return cast(Callable[Args, Result], njit(inline="always", **_OPTIONS)(function))


def allocating(function: Callable[Args, Result]) -> Callable[Args, Result]:
    """As `inner`, for a function that makes or returns arrays."""
    return cast(Callable[Args, Result], njit(**{**_INNER, "_nrt": True})(function))


def shared(function: Callable[Args, Result], decorate: Any = inlined) -> Callable[Args, Result]:
    """Compile a function of `numerics`, and those that it calls by name."""
    return cast(Callable[Args, Result], _compile_shared(function, decorate))


@functools.cache
def _compile_shared(function: Any, decorate: Any) -> Any:
    scope = dict(function.__globals__)
    for name in function.__code__.co_names:
        if inspect.isfunction(called := scope.get(name)):
            scope[name] = _ONE_ROW_FORMS.get(called) or _compile_shared(called, decorate)
    return decorate(FunctionType(function.__code__, scope))


@inlined
def _squared_norm(values: arrays.Floats, start: int, v: arrays.Floats) -> float:
    total = 0.0
    for i in range(len(v)):
        along = 0.0
        for j in range(len(v)):
            along += values[start + i * len(v) + j] * v[j]
        total += along * along
    return total


@intrinsic  # type: ignore[untyped-decorator]
def _select(context: Any, condition: Any, chosen: Any, otherwise: Any) -> Any:
    signature = types.float64(types.boolean, types.float64, types.float64)
    return signature, lambda context, builder, signature, args: builder.select(*args)


_ONE_ROW_FORMS: dict[Any, Any] = {
    arrays.each: range,
    arrays.select: _select,
    arrays.squared_norm: _squared_norm,
}


class _Entry(functools.partial[Any]):
    """Calls a loader at first and then, with no Python in between, what that compiled."""

    load: Callable[[], Any]


def entry(function: Callable[Args, Result]) -> Callable[Args, Result]:
    """Compile a function that Python calls, or load it from the disk cache, at its first call.

    Its annotations give the types. Only the first call is checked against them, since numba's own
    check of named tuples takes longer than learning a point.
    """
    # The name tells apart the kernels that one factory makes, in the cache and in the linker.
    function.__qualname__ += "".join(f"_{c.cell_contents}" for c in function.__closure__ or ())
    signature = _types_of(function)

    @functools.cache
    def load() -> Any:
        dispatcher = njit(nogil=True, **_OPTIONS)(function)
        dispatcher._cache = KernelCache(function)
        return dispatcher, dispatcher.compile(signature)

    def first_call(*arguments: Any) -> Any:
        if not _fit(arguments, signature):
            raise TypeError(f"{function.__name__} takes {signature}, got {typeof(arguments)}")
        kernel.__setstate__((load()[1], (), None, vars(kernel)))  # type: ignore[attr-defined]
        return kernel(*arguments)

    kernel = _Entry(first_call)
    kernel.load = load
    return kernel


def load(*entries: Any) -> None:
    for kernel in entries:
        kernel.load()


def _types_of(annotated: Any) -> tuple[Any, ...]:
    """Those of a function's arguments, or of a named tuple's fields."""
    hints = get_type_hints(annotated, include_extras=True)
    return tuple(_type_of(hint) for name, hint in hints.items() if name != "return")


def _type_of(hint: Any) -> Any:
    if hasattr(hint, "__metadata__"):
        _, element, *shape = get_args(hint)
        return types.Array(getattr(types, element), *shape)
    return _SCALARS.get(hint) or types.BaseTuple.from_types(_types_of(hint), hint)


def _fit(value: Any, kind: Any) -> bool:
    if isinstance(kind, tuple | types.BaseTuple):
        return len(value) == len(kind) and all(map(_fit, value, kind))
    if not isinstance(kind, types.Array):
        return True
    flags = value.flags
    fits = (kind.layout == "A" or flags.c_contiguous) and (flags.writeable or not kind.mutable)
    return bool(fits and value.dtype == kind.dtype.name and value.ndim == kind.ndim)


def _instruction(emit: Callable[[Any, Any], Any]) -> Callable[[float, float], float]:
    def typed(context: Any, a: Any, b: Any) -> Any:
        signature = types.float64(types.float64, types.float64)
        return signature, lambda context, builder, signature, args: emit(builder, args)

    return cast(Callable[[float, float], float], intrinsic(typed))


def _call(builder: Any, name: str, args: Any, flags: tuple[str, ...] = ()) -> Any:
    double = ir.DoubleType()
    kind = ir.FunctionType(double, [double] * len(args))
    function = builder.module.declare_intrinsic(name, [double], kind)
    return builder.call(function, args, fastmath=flags)


def _emit_product_error(builder: Any, args: Any) -> Any:
    return _call(builder, "llvm.fma", [*args, builder.fneg(builder.fmul(*args))])


# Reductions that may run in any order, and so in vector lanes, while the arithmetic that feeds
# them stays strict. `lesser` and `greater` give no particular answer for NaN.
plus = _instruction(lambda builder, args: builder.fadd(*args, flags=("reassoc", "contract")))
lesser = _instruction(lambda builder, args: _call(builder, "llvm.minnum", args, ("nnan", "nsz")))
greater = _instruction(lambda builder, args: _call(builder, "llvm.maxnum", args, ("nnan", "nsz")))


@intrinsic  # type: ignore[untyped-decorator]
def prefetch(context: Any, address: Any) -> Any:
    """Start to load the memory at an address, such as `array.ctypes.data`, for writing."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer, flags = ir.IntType(8).as_pointer(), [ir.IntType(32)(flag) for flag in (1, 3, 1)]
        kind = ir.FunctionType(ir.VoidType(), [pointer, *(flag.type for flag in flags)])
        function = builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind)
        builder.call(function, [builder.inttoptr(args[0], pointer), *flags])

    return types.void(types.uintp), emit


@intrinsic(prefer_literal=True)  # type: ignore[untyped-decorator]
def on_stack(context: Any, size: Any) -> Any:
    """A vector of constant size that lives as long as the function that makes it."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector, count = context.make_array(types.float64[::1])(context, builder), size.literal_value
        data = cgutils.alloca_once(builder, ir.DoubleType(), size=count)
        length, stride = (context.get_constant(types.intp, n) for n in (count, 8))
        context.populate_array(
            vector, data=data, shape=[length], strides=[stride], itemsize=stride, meminfo=None
        )
        return vector._getvalue()

    return types.float64[::1](size), emit


@intrinsic  # type: ignore[untyped-decorator]
def read_only(context: Any, array: Any) -> Any:
    """The array typed as callers' columns are, so that it shares their compiled code."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return impl_ret_borrowed(context, builder, signature.return_type, args[0])

    return array.copy(layout="A", readonly=True)(array), emit


# A product that is never fused with a sum, and exactly what its rounding lost.
product = _instruction(lambda builder, args: builder.fmul(*args, flags=("arcp",)))
product_error = _instruction(_emit_product_error)
