"""How kernels are compiled, and the few instructions that numba does not offer."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar, cast

from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic

from livefit.core.kernels.cache import KernelCache

Args = ParamSpec("Args")
Result = TypeVar("Result")

# Read-only arrays of any stride: one compilation takes every float64 array without a copy.
COLUMN = types.Array(types.float64, 1, "A", readonly=True)
TABLE = types.Array(types.float64, 2, "A", readonly=True)
VECTOR = types.float64[::1]
MATRIX = types.float64[:, ::1]
COUNTS = types.int64[::1]
COUNT_TABLE = types.int64[:, ::1]
INDICES = types.Array(types.int64, 1, "C", readonly=True)
CODES = types.Array(types.int32, 1, "C", readonly=True)
ROWS = (TABLE, COLUMN, COLUMN, COLUMN)
NUMBER = types.float64
INTEGER = types.int64
FLAG = types.boolean

# "contract" allows fused multiply-adds. Any wider fastmath would drop NaN checks and TwoSum.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract"}}
_INNER = {**_OPTIONS, "_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}


def inner(function: Callable[Args, Result]) -> Callable[Args, Result]:
    """Compile a function that only kernels call. It counts no references, which is quicker.

    So it must neither make arrays nor return them.
    """
    return cast(Callable[Args, Result], njit(**_INNER)(function))


def inlined(function: Callable[Args, Result]) -> Callable[Args, Result]:
    """As `inner`, for a function called once a row: passing arrays would outweigh its work."""
    return cast(Callable[Args, Result], njit(forceinline=True, **_INNER)(function))


def pasted(function: Callable[Args, Result]) -> Callable[Args, Result]:
    """Compile a function as part of its caller. Each level of calls optimises all below it again,
    so this shortens the first run.
    """
    return cast(Callable[Args, Result], njit(inline="always", **_OPTIONS)(function))


def allocating(function: Callable[Args, Result]) -> Callable[Args, Result]:
    """As `inner`, for a function that makes or returns arrays."""
    return cast(Callable[Args, Result], njit(**{**_INNER, "_nrt": True})(function))


class _Entry(functools.partial[Any]):
    """Calls a loader at first and then, with no Python in between, what that compiled."""

    load: Callable[[], Any]


def entry(*signature: Any) -> Callable[[Callable[Args, Result]], Callable[Args, Result]]:
    """Compile a function that Python calls, or load it from the disk cache, at its first call."""

    def decorate(function: Callable[Args, Result]) -> Callable[Args, Result]:
        # The name tells apart the kernels that one factory makes, in the cache and in the linker.
        function.__qualname__ += "".join(f"_{c.cell_contents}" for c in function.__closure__ or ())
        cache = KernelCache(function)

        @functools.cache
        def load() -> Any:
            compiled = njit(nogil=True, **_OPTIONS)(function)
            compiled._cache = cache
            compiled.compile(signature)
            compiled.disable_compile()
            kernel.__setstate__((compiled, (), None, vars(kernel)))  # type: ignore[attr-defined]
            return compiled

        kernel = _Entry(lambda *args: load()(*args))
        kernel.load = load
        return kernel

    return decorate


def load(*entries: Any) -> None:
    for kernel in entries:
        kernel.load()


def _instruction(emit: Callable[[Any, Any], Any]) -> Callable[[float, float], float]:
    def typed(context: Any, a: Any, b: Any) -> Any:
        signature = types.float64(types.float64, types.float64)
        return signature, lambda context, builder, signature, args: emit(builder, args)

    return cast(Callable[[float, float], float], intrinsic(typed))


def _call(builder: Any, name: str, args: Any, flags: tuple[str, ...] = ()) -> Any:
    double = ir.DoubleType()
    kind = ir.FunctionType(double, [double] * len(args))
    return builder.call(
        builder.module.declare_intrinsic(name, [double], kind), args, fastmath=flags
    )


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
        vector, count = context.make_array(VECTOR)(context, builder), size.literal_value
        data = cgutils.alloca_once(builder, ir.DoubleType(), size=count)
        length, stride = (context.get_constant(types.intp, n) for n in (count, 8))
        context.populate_array(
            vector, data=data, shape=[length], strides=[stride], itemsize=stride, meminfo=None
        )
        return vector._getvalue()

    return VECTOR(size), emit


# A product that is never fused with a sum, and exactly what its rounding lost.
product = _instruction(lambda builder, args: builder.fmul(*args, flags=("arcp",)))
product_error = _instruction(_emit_product_error)
