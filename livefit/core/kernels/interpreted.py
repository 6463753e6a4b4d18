"""Run kernels uncompiled, with the arithmetic that they have when compiled.

Python raises where the processor gives NaN or infinity. So here every number is numpy's.
"""

import functools
import math
from types import SimpleNamespace
from typing import Any

import numpy as np

from livefit.core.kernels import jit


def _whole(number: Any) -> int:
    return int(number) if abs(number) < 2**63 else -(2**63)


_FLOATING = ("sqrt", "exp", "exp2", "expm1", "log", "log2", "log1p")
_MATH = SimpleNamespace(**vars(math) | {name: getattr(np, name) for name in _FLOATING})
_MATH.floor = lambda number: _whole(np.floor(number))
_ARITHMETIC = {"math": _MATH, "float": np.float64, "int": _whole}


@functools.cache
def _twin(function: Any) -> Any:
    if function.__module__ == jit.__name__:
        return function
    twin = jit.rebuilt(function, _twin)
    constants = (np.float64(c) if type(c) is float else c for c in twin.__code__.co_consts)
    twin.__code__ = twin.__code__.replace(co_consts=tuple(constants))
    twin.__globals__.update(_ARITHMETIC)
    return twin


def run(function: Any, arguments: tuple[Any, ...]) -> Any:
    with np.errstate(all="ignore"):
        result = _twin(function)(*arguments)
    return result.item() if isinstance(result, np.generic) else result
