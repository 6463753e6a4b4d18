"""The types of arrays, and the few operations that numpy and the kernels each do their own way."""

from collections.abc import Iterable
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]
type Ints = NDArray[np.int64]

# Python passes a kernel these. Each gives the type, the axes, the order ("A" for any strides) and
# whether it is read-only.
type Vector = Annotated[Floats, "float64", 1, "C", False]
type Matrix = Annotated[Floats, "float64", 2, "C", False]
type Tables = Annotated[Floats, "float64", 3, "C", False]
type Counts = Annotated[Ints, "int64", 1, "C", False]
type CountTable = Annotated[Ints, "int64", 2, "C", False]
type Codes = Annotated[NDArray[np.int32], "int32", 1, "C", True]
type Series = Annotated[Floats, "float64", 1, "C", True]
type Column = Annotated[Floats, "float64", 1, "A", True]
type Table = Annotated[Floats, "float64", 2, "A", True]

# Values beyond this are absurd. Below it, a weighted square cannot overflow.
LARGEST = 1e100


def each(n: int) -> Iterable[Any]:
    """The positions of n rows: all at once for numpy, and one at a time in a kernel."""
    return [slice(n)]


def select(condition: Any, chosen: Any, otherwise: Any) -> Any:
    return np.where(condition, chosen, otherwise)


def squared_norm(values: Floats, start: int, v: Floats) -> Any:
    """|A v|^2, where the square matrix A stands in `values` from `start` on, row after row."""
    matrix = values[start : start + len(v) ** 2].reshape(len(v), len(v))
    return np.square(matrix @ v).sum(axis=0)
