"""The table from a caller's raw columns to the terms of a model."""

import functools
import math
from typing import NamedTuple

import numpy as np

from livefit.core.numerics import screening, transforms
from livefit.core.numerics.arrays import LARGEST, Floats
from livefit.core.numerics.screening import RAW_X, SENTINELS, Batch, Design
from livefit.core.options import UNBOUNDED, Options

RESPONSE = -1  # Stands for y, among raw columns and among terms.
_NOTATION = {None: "{}", "square": "{}^2", "reciprocal": "1/{}"}


class Term(NamedTuple):
    """transform(raw column - offset), or else the product of two earlier terms."""

    name: str
    source: int  # The raw column.
    left: int = -1
    right: int = -1
    transform: int = transforms.IDENTITY
    offset: float = 0.0
    low: float = -LARGEST  # The plausible range of the raw column.
    high: float = LARGEST


class Terms:
    """A term for each predictor, then those that are made from them, and last the response."""

    def __init__(self, table: list[Term], p: int, options: Options) -> None:
        self.table, self.k = table, len(table) - 1
        self.names = tuple(term.name for term in table[:RESPONSE])
        self.coefficient_names = ("(Intercept)", *self.names)[not options.intercept :]
        # A float32 column holds -9.99 as another number than the one that the caller wrote.
        narrow = (np.float32(v) for v in options.missing if 1e-37 < abs(v) < 3.4028236e38)
        sentinels = self.sentinels = {*options.missing, *map(float, narrow)}
        rules = np.array([[*term[1:], *sentinels] for term in table], float)
        is_plain = table[1:] == [Term(table[RESPONSE].name, RESPONSE)] and not sentinels
        is_plain &= table[0] == Term(table[0].name, 0)
        self.design = Design(rules, p, len(table), options.intercept, is_plain)

    def __getitem__(self, j: int) -> Term:
        return self.table[j]

    def safe_range(self, column: int) -> tuple[float, float]:
        """Raw values in it are never skipped, unless they are `sentinels`. Others may be."""
        term = self[column]
        degree = 1 + sum(each.left >= 0 for each in self.table)
        reach = (LARGEST / 10) ** (0.5 / degree)  # Even the highest power of a square is sane.
        low = term.offset - reach
        if term.transform != transforms.IDENTITY:
            low = math.nextafter(term.offset + 1 / reach, math.inf)
        return max(low, term.low), min(term.offset + reach, term.high)

    @np.errstate(all="ignore")
    def scaled(self, raw: Floats, column: int, is_reading: bool = True) -> Floats:
        """A raw column as it is fitted, in or out of its range. NaN where it has no such value.

        Only a reading can be one of the `missing` values: a threshold is a number like any other.
        """
        term = self[column]
        fitted = transforms.transform(term.transform, raw - term.offset)
        exists = (abs(raw) <= LARGEST) & (abs(fitted) <= LARGEST)
        for sentinel in self.design.rules[column, SENTINELS:] if is_reading else ():
            exists &= raw != sentinel
        return np.where(exists, fitted, math.nan)

    @np.errstate(all="ignore")
    def of(self, x: Floats) -> Floats:
        """The (k, n) terms of (n, p) raw predictors."""
        columns = np.empty((self.k, len(x)))
        for j, (_, source, left, right, *_) in enumerate(self.table[:RESPONSE]):
            is_raw = left < 0
            columns[j] = self.scaled(x[:, source], j) if is_raw else columns[left] * columns[right]
        return columns

    @np.errstate(all="ignore")
    def readable(self, raw: Floats, column: int) -> Floats:
        """Raw values as they are, but NaN where a fit would skip them."""
        reasons = np.full(len(raw), float(screening.USABLE))
        screening.screen_column(raw, self.design.rules[column], np.empty(len(raw)), reasons)
        return np.where(reasons == screening.USABLE, raw, math.nan)

    @np.errstate(all="ignore")
    def screen(self, batch: Batch) -> Floats:
        """The chunk that a kernel would make of these rows."""
        chunk = np.empty((self.design.m + RAW_X + self.design.p, len(batch.y)))
        screening.screen(self.design, batch, 0, len(batch.y), chunk)
        return chunk


@functools.lru_cache(maxsize=1024)  # The many streams of a server mostly have the same.
def terms_of(options: Options, x_names: tuple[str, ...], y_name: str) -> Terms:
    def term(name: str, source: int, transform: str | None, *numbers: float) -> Term:
        name = _NOTATION.get(transform, f"{transform}({{}})").format(name)
        return Term(name, source, -1, -1, transforms.NAMES.index(transform), *numbers)

    p, offset, table = len(x_names), options.x_offset, []
    chosen, ranges = options.x_transform or (None,), options.x_range or (UNBOUNDED,)
    for j, name in enumerate(x_names):
        name = f"({name} {'-' if offset > 0 else '+'} {abs(offset):.15g})" if offset else name
        table.append(term(name, j, chosen[j % len(chosen)], offset, *ranges[j % len(ranges)]))
    base = f"({table[0].name})" if chosen[0] in ("square", "reciprocal") else table[0].name
    table += [Term(f"{base}^{power}", 0, power - 2, 0) for power in range(2, options.degree + 1)]
    table.append(term(y_name, RESPONSE, options.y_transform, 0.0, *options.y_range))
    return Terms(table, p, options)
