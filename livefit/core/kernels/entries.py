"""The kernels that Python calls. Compiling one takes seconds, which small inputs need not wait for.

A kernel that is in the disk cache is loaded at its first call. Any other runs uncompiled, until a
call is large or its calls have taken a second in all.
"""

import dataclasses
import functools
import os
import sys
import threading
import time
from collections.abc import Callable
from typing import Any, get_args

from livefit.core.interrupts import uninterrupted
from livefit.core.kernels import cache, interpreted, jit
lazy from livefit.core.kernels import native

MOST_UNCOMPILED = 2000  # Rows in a call.
IS_OFF = os.environ.get("NUMBA_DISABLE_JIT", "0") not in ("", "0")


@dataclasses.dataclass
class Policy:
    patience: float = 1.0  # The seconds for which a kernel may run uncompiled.
    prefers_cache: bool = True  # Loading takes half a second, more than one small fit does.
    is_waiting: bool = False  # Another process is compiling them, so calls may be slow.
    on_compiling: Callable[[], None] = lambda: None


policy = Policy()
ENTRIES: list[Entry] = []


class Entry(functools.partial[Any]):
    """Once it is compiled, no Python stands between the caller and the machine code."""

    function: Any
    dispatcher: Any = None
    is_compiled = False  # Only then can no interrupt fall within a call.
    _seconds = 0.0
    _may_be_cached = True

    def load(self) -> None:
        """Compile it, unless the disk cache has it."""
        with self._loading:
            if not (self.dispatcher or IS_OFF):
                if native.is_cached(self.function):
                    # An interrupt within llvmlite can make it free the same memory twice.
                    uninterrupted(self._get_dispatcher)
                else:
                    policy.on_compiling()
                    self._get_dispatcher()  # This takes so long that Ctrl-C must end it.

    def is_cached(self) -> bool:
        if not cache.may_hold(self.function):  # That much is known without importing numba.
            return False
        return native.is_cached(self.function)

    def _get_dispatcher(self) -> None:
        self.dispatcher = native.dispatcher_of(self.function)

    def _start(self, function: Any) -> Entry:
        self.function, self._loading = function, threading.Lock()
        self._become(self._choose)
        return self

    def _become(self, function: Any) -> None:
        self.__setstate__((function, (), None, vars(self)))  # type: ignore[attr-defined]

    def _choose(self, *arguments: Any) -> Any:
        if not self.dispatcher and self._is_worth_loading(arguments):
            self.load()
        if self.dispatcher:
            # Only this call is checked: numba's own check takes longer than learning a point.
            native.check_arguments(self.function, arguments)
            [compiled] = self.dispatcher.overloads.values()
            self._become(compiled.entry_point)
            self.is_compiled = True
            return self(*arguments)
        start = time.perf_counter()
        result = interpreted.run(self.function, arguments)
        self._seconds += time.perf_counter() - start
        return result

    def _is_worth_loading(self, arguments: tuple[Any, ...]) -> bool:
        if self._seconds >= policy.patience or _rows(arguments, self.function) > MOST_UNCOMPILED:
            return True
        # Once numba is imported, a further kernel loads in milliseconds.
        if not (policy.prefers_cache or ("numba" in sys.modules and not policy.is_waiting)):
            return False
        self._may_be_cached = self._may_be_cached and self.is_cached()
        return self._may_be_cached


def entry[**Args, Result](function: Callable[Args, Result]) -> Callable[Args, Result]:
    """Its annotations give the types to compile it for."""
    # The name tells apart the kernels that one factory makes, in the cache and in the linker.
    function.__qualname__ += "".join(f"_{c.cell_contents}" for c in function.__closure__ or ())
    ENTRIES.append(kernel := Entry(function)._start(function))
    return kernel


def load(*kernels: Any) -> None:
    for kernel in kernels:
        kernel.load()


def are_loaded(kernels: list[Entry]) -> bool:
    return IS_OFF or all(kernel.dispatcher for kernel in kernels)


def _rows(values: tuple[Any, ...], annotated: Any, is_nested: bool = False) -> int:
    """The longest axis of a call's inputs. Writable arrays within a named tuple are state."""
    most = 0
    for value, hint in zip(values, jit.hints_of(annotated), strict=False):
        if isinstance(value, tuple):
            most = max(most, _rows(value, hint, True))
        elif hasattr(hint, "__metadata__") and (get_args(hint)[-1] or not is_nested):
            most = max(most, *value.shape)
    return most // int(annotated.items_a_row()) if hasattr(annotated, "items_a_row") else most
