"""Cross products as U'DU, with D diagonal and U unit upper triangular: a factor with no roots.

Row i stores D[i] and then U[i, i+1:]. For the centred columns [x, y] that is (Sxx, slope, SSE).

W. M. Gentleman (1973), Least squares computations by Givens transformations without square roots.
A. J. Miller (1992), Algorithm AS 274.
"""

from typing import NamedTuple

from livefit.core.kernels.jit import inlined
from livefit.core.numerics.arrays import Floats

# A smaller sum of squares counts as zero: dividing by it could overflow.
TINY = 1e-290
# A row that leaves a pivot less than this share could overflow as it is rotated in.
_SWAMPED = 1e-30


class Factor(NamedTuple):
    """That of m columns, which stands in `values` from `start` on."""

    values: Floats
    start: int
    m: int


@inlined
def element(factor: Factor, i: int, j: int) -> float:
    """D[i] if i == j, else U[i, j]."""
    return factor.values[factor.start + i * factor.m - i * (i - 1) // 2 + j - i]  # type: ignore[no-any-return]


@inlined
def rotate_in(factor: Factor, row: Floats, weight: float) -> None:
    """Add weight * row'row with Givens rotations. Overwrites `row`."""
    values, pivot, m = factor
    for i in range(m - 1):
        value = row[i]
        gain = weight * value
        grown = values[pivot] + gain * value
        if gain != 0 and grown >= TINY:
            keep, take = values[pivot] / grown, gain / grown
            if keep < _SWAMPED:
                # What is left of the row is the same if it is divided by `value` and weighs more.
                weight = values[pivot] * (take * value)
                for j in range(i + 1, m):
                    old, new = values[pivot + j - i], row[j]
                    row[j], values[pivot + j - i] = new / value - old, keep * old + take * new
            else:
                weight *= keep
                for j in range(i + 1, m):
                    old, new = values[pivot + j - i], row[j]
                    row[j] = new - value * old
                    # A correction rounds least, but cancels when the row outweighs all before it.
                    values[pivot + j - i] = (
                        old + take * row[j] if keep > 0.5 else keep * old + take * new
                    )
            values[pivot] = grown
        pivot += m - i
    values[pivot] += weight * row[m - 1] * row[m - 1]


@inlined
def add_factor(factor: Factor, other: Factor, row: Floats) -> None:
    for i in range(factor.m):
        for j in range(factor.m):
            row[j] = element(other, i, j) if j > i else 1.0 * (j == i)
        rotate_in(factor, row, element(other, i, i))


@inlined
def leave_out(factor: Factor, j: int, row: Floats) -> None:
    """Pass what column j explained on to the later ones, as if it were not there."""
    values, start, m = factor
    pivot = start + j * m - j * (j - 1) // 2
    weight = values[pivot]
    for i in range(m):
        row[i] = values[pivot + i - j] if i > j else 0.0
    for i in range(m - j):
        values[pivot + i] = 0.0
    rotate_in(factor, row, weight)


@inlined
def scale_factor(factor: Factor, by: float) -> None:
    values, pivot, m = factor
    for i in range(m):
        scaled = values[pivot] * by
        values[pivot] = scaled if scaled >= TINY else 0.0
        pivot += m - i


@inlined
def sum_of_squares(factor: Factor, j: int) -> float:
    total = element(factor, j, j)
    for i in range(j):
        total += element(factor, i, i) * element(factor, i, j) * element(factor, i, j)
    return total


@inlined
def back_substitute(factor: Factor, j: int, shares: Floats) -> None:
    """The coefficients of column j on the columns before it."""
    for i in range(j - 1, -1, -1):
        share = element(factor, i, j)
        for later in range(i + 1, j):
            share -= element(factor, i, later) * shares[later]
        shares[i] = share
