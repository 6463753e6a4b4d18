"""Compile kernels with numba. This is the only module that imports it."""

import functools
import pickle
import sys
from collections.abc import Callable
from typing import Any, get_args

import numba
from llvmlite import binding, ir
from numba import njit, typeof, types
from numba.core import caching, cgutils, compiler, serialize
from numba.core.codegen import JITCodeLibrary
from numba.core.imputils import impl_ret_borrowed
from numba.core.runtime import rtsys
from numba.extending import intrinsic

from livefit.core.kernels import cache, jit
from livefit.core.numerics import arrays

_NO_NAN = "nnan", "nsz"
_SCALARS = {int: types.int64, float: types.float64, bool: types.boolean}
# "contract" allows fused multiply-adds. Any wider fastmath would drop NaN checks and TwoSum.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract"}}
_INNER = {**_OPTIONS, "_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}


class _Unoptimised(JITCodeLibrary):  # type: ignore[misc]
    """Code that is only ever inlined. Optimised alone, its loops would be set up for large sizes,
    and would no longer unroll in a caller that knows the sizes to be small.
    """

    def _optimize_final_module(self) -> None:
        """Leave it to the caller."""


class _ForInlining(compiler.Compiler):  # type: ignore[misc]
    def __init__(self, typing: Any, target: Any, library: Any, *more: Any) -> None:
        super().__init__(typing, target, _Unoptimised(target.codegen(), "inlined"), *more)


class _Rolled(JITCodeLibrary):  # type: ignore[misc]
    """Code whose loops are not unrolled, which numba has no option for."""

    def _optimize_final_module(self) -> None:
        tuning = binding.create_pipeline_tuning_options(speed_level=3)
        tuning.loop_unrolling, tuning.loop_vectorization, tuning.loop_interleaving = (
            False,
            True,
            True,
        )
        builder = binding.create_pass_builder(self._codegen._tm, tuning)
        passes = builder.getModulePassManager()
        passes.add_refprune_pass()
        passes.run(self._final_module, builder)


class _NotUnrolling(compiler.Compiler):  # type: ignore[misc]
    def __init__(self, typing: Any, target: Any, library: Any, *more: Any) -> None:
        (rolled := _Rolled(target.codegen(), "rolled")).enable_object_caching()
        super().__init__(typing, target, rolled, *more)


# A function would otherwise inherit `forceinline` from the caller that compiles it first.
_DECORATORS = {
    jit.inner: njit(forceinline=False, **_INNER),
    jit.inlined: njit(forceinline=True, pipeline_class=_ForInlining, **_INNER),
    jit.pasted: njit(inline="always", **_OPTIONS),
    jit.allocating: njit(forceinline=False, **{**_INNER, "_nrt": True}),
}


class _Cache(caching.NullCache):  # type: ignore[misc]
    """Takes the place of a dispatcher's cache."""

    def __init__(self, function: Any) -> None:
        self._function = function

    def load_overload(self, signature: Any, context: Any) -> Any:
        # numba would import all that compiling needs, which takes longer than the loading.
        rtsys.initialize(context)
        payload = cache.read(self._function, _toolchain(context.codegen()))
        return payload and compiler.CompileResult._rebuild(context, *pickle.loads(payload))

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if not compiled.library.has_dynamic_globals:  # It would hold addresses in this process.
            # numba would also keep the bitcode, which only a compiled caller needs. Of the module
            # that takes its place, it reads just the name of the function that Python calls.
            name = compiled.fndesc.llvm_cpython_wrapper_name
            stub = f'define void @"{name}"() {{ ret void }}'
            compiled.library._shared_module = binding.parse_assembly(stub)
            payload = serialize.dumps(compiled._reduce())
            cache.write(self._function, _toolchain(compiled.codegen), payload)


def _toolchain(codegen: Any) -> str:
    return repr((numba.__version__, sys.implementation.cache_tag, codegen.magic_tuple()))


def is_cached(function: Any) -> bool:
    codegen = numba.core.registry.cpu_target.target_context.codegen()
    return cache.read(function, _toolchain(codegen)) is not None


def dispatcher_of(function: Any) -> Any:
    """With the types of its annotations compiled, or loaded from the disk cache."""
    whole = jit.rebuilt(function, lambda callee: _compiled(callee, jit.inlined))
    pipeline = compiler.Compiler if getattr(function, "is_unrolled", True) else _NotUnrolling
    dispatcher = njit(nogil=True, no_cfunc_wrapper=True, pipeline_class=pipeline, **_OPTIONS)(whole)
    dispatcher._cache = _Cache(function)
    dispatcher.compile(_types_of(function))
    return dispatcher


def check_arguments(function: Any, arguments: tuple[Any, ...]) -> None:
    if not _fit(arguments, signature := _types_of(function)):
        raise TypeError(f"{function.__name__} takes {signature}, got {typeof(arguments)}")


@functools.cache
def _compiled(function: Any, default: Any) -> Any:
    """What kernels call in its place. `default` is its kind if it has none."""
    if function in _COUNTERPARTS:
        return _COUNTERPARTS[function]
    if whole := getattr(function, "shared", None):
        return _compiled(whole, jit.inner)
    kind = getattr(function, "kind", default)
    return _DECORATORS[kind](jit.rebuilt(function, lambda callee: _compiled(callee, default)))


def _types_of(annotated: Any) -> tuple[Any, ...]:
    """Those of a function's arguments, or of a named tuple's fields."""
    return tuple(_type_of(hint) for hint in jit.hints_of(annotated))


def _type_of(hint: Any) -> Any:
    if hasattr(hint, "__metadata__"):
        _, element, *shape = get_args(hint)
        return types.Array(getattr(types, element), *shape)
    return _SCALARS.get(hint) or types.BaseTuple.from_types(_types_of(hint), hint)


def _fit(value: Any, kind: Any) -> bool:
    if isinstance(kind, tuple | types.BaseTuple):
        return len(value) == len(kind) and all(map(_fit, value, kind, strict=True))
    if not isinstance(kind, types.Array):
        return True
    flags = value.flags
    fits = (kind.layout == "A" or flags.c_contiguous) and (flags.writeable or not kind.mutable)
    return bool(fits and value.dtype == kind.dtype.name and value.ndim == kind.ndim)


def _instruction(emit: Callable[[Any, Any], Any]) -> Any:
    def typed(context: Any, a: Any, b: Any) -> Any:
        signature = types.float64(types.float64, types.float64)
        return signature, lambda context, builder, signature, args: emit(builder, args)

    return intrinsic(typed)


def _call(builder: Any, name: str, args: Any, flags: tuple[str, ...] = ()) -> Any:
    double = ir.DoubleType()
    kind = ir.FunctionType(double, [double] * len(args))
    function = builder.module.declare_intrinsic(name, [double], kind)
    return builder.call(function, args, fastmath=flags)


def _emit_product_error(builder: Any, args: Any) -> Any:
    return _call(builder, "llvm.fma", [*args, builder.fneg(builder.fmul(*args))])


@intrinsic  # type: ignore[untyped-decorator]
def _select(context: Any, condition: Any, chosen: Any, otherwise: Any) -> Any:
    signature = types.float64(types.boolean, types.float64, types.float64)
    return signature, lambda context, builder, signature, args: builder.select(*args)


@intrinsic  # type: ignore[untyped-decorator]
def _prefetch(context: Any, address: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer, flags = ir.IntType(8).as_pointer(), [ir.IntType(32)(flag) for flag in (1, 3, 1)]
        kind = ir.FunctionType(ir.VoidType(), [pointer, *(flag.type for flag in flags)])
        function = builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind)
        builder.call(function, [builder.inttoptr(args[0], pointer), *flags])

    return types.void(types.uintp), emit


@intrinsic(prefer_literal=True)  # type: ignore[untyped-decorator]
def _on_stack(context: Any, size: Any) -> Any:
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
def _read_only(context: Any, array: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return impl_ret_borrowed(context, builder, signature.return_type, args[0])

    return array.copy(layout="A", readonly=True)(array), emit


def _squared_norm(values: arrays.Floats, start: int, v: arrays.Floats) -> float:
    total = 0.0
    for i in range(len(v)):
        along = 0.0
        for j in range(len(v)):
            along += values[start + i * len(v) + j] * v[j]
        total += along * along
    return total


_COUNTERPARTS: dict[Any, Any] = {
    arrays.each: range,
    arrays.select: _select,
    arrays.squared_norm: _DECORATORS[jit.inlined](_squared_norm),
    jit.plus: _instruction(
        lambda builder, args: builder.fadd(*args, flags=("reassoc", "contract"))
    ),
    jit.lesser: _instruction(lambda builder, args: _call(builder, "llvm.minnum", args, _NO_NAN)),
    jit.greater: _instruction(lambda builder, args: _call(builder, "llvm.maxnum", args, _NO_NAN)),
    jit.product: _instruction(lambda builder, args: builder.fmul(*args, flags=("arcp",))),
    jit.product_error: _instruction(_emit_product_error),
    jit.prefetch: _prefetch,
    jit.on_stack: _on_stack,
    jit.read_only: _read_only,
}
