"""`add` and `extend`, for a regression in this process and for a stream on a server alike."""

import struct
import threading
from abc import ABC, abstractmethod
from itertools import chain
from time import time
from typing import Any

import numpy as np

from livefit.core.layout import Floats
from livefit.core.model import Model
from livefit.core.rows import UNLABELLED, Rows, check_weight, parse_point, parse_rows
from livefit.core.values import number

_MOST_BUFFERED = 8192  # Values of x. Larger buffers were no faster.
_PLAIN_NUMBERS = frozenset({float, int, np.float64, np.float32, np.int64, np.int32})


class Intake(ABC):
    """Validates rows at the call, gathers single points, and hands batches to `_deliver` in order.

    The quick path of `add` takes no lock. It reads `_room` and commits `_count` with no call in
    between, so the interpreter cannot switch threads or raise KeyboardInterrupt half-way. All else
    holds `_lock`, and shuts that path by setting `_room` to 0 before it touches the buffer.
    """

    def __init__(self, model: Model) -> None:
        self._model = model
        self._lock = threading.RLock()
        self._xs: list[Any] = []
        self._ys: list[Any] = []
        self._times: list[float] = []
        self._weights: dict[int, float] = {}
        self._count = 0
        self._room = 0

    @abstractmethod
    def _deliver(self, rows: Rows) -> None:
        """Take rows that passed validation. Their arrays may be the caller's own."""

    def _opened(self) -> None:
        """Let `add` take its quick path until the buffer is next drained or full."""
        if self._model.predictors == 1:
            self._room = len(self._ys)

    def add(self, x: Any, y: Any, weight: Any = None, at: Any = None) -> None:
        """Add one point. `x` is a number, a timestamp, or one value for each predictor.

        `weight` is a precision weight. `at` is the point's time, as a timestamp or in seconds; it
        defaults to `x` if that is a timestamp, and else to now.
        """
        if (
            weight is None
            and at is None
            and (x.__class__ is float or x.__class__ in _PLAIN_NUMBERS)
            and (y.__class__ is float or y.__class__ in _PLAIN_NUMBERS)
        ):
            now = time()
            slot = self._count
            if slot < self._room:
                self._xs[slot] = x
                self._ys[slot] = y
                self._times[slot] = now
                self._count = slot + 1
                return
        self._add_any(x, y, weight, at)

    def _add_any(self, x: Any, y: Any, weight: Any, at: Any) -> None:
        point, labels = ([x], UNLABELLED) if x.__class__ in _PLAIN_NUMBERS else parse_point(x)
        y = number(y, "y")
        if weight is not None:
            weight = check_weight(number(weight, "weight"))
        if at is not None:
            at = number(at, "at")
        else:
            at = time() if labels.time_column is None else point[labels.time_column]
        with self._lock:
            self._model, order = self._model.admit(len(point), labels)
            self._room = 0
            if self._count * len(point) >= _MOST_BUFFERED:
                self._drain()
            slot = self._count
            if slot == len(self._ys):
                for column in (self._xs, self._ys, self._times):
                    column.extend([0.0] * max(slot, 2))
            if order:
                point = [point[j] for j in order]
            self._xs[slot] = point[0] if len(point) == 1 else point
            self._ys[slot], self._times[slot] = y, at
            if weight is not None:
                self._weights[slot] = weight
            self._count = slot + 1
            self._opened()

    def extend(self, x: Any, y: Any, weight: Any = None, at: Any = None) -> None:
        """Add many points. `x` is (n,) or (n, p): a list, numpy, pandas, polars or Arrow.

        `weight` and `at` are each one value or n. `at` defaults to `x` if that holds timestamps.
        """
        self.submit(parse_rows(x, y, weight, at))

    def submit(self, rows: Rows) -> None:
        """As `extend`, for rows that are already parsed."""
        if len(rows.y):
            with self._lock:
                model, rows = self._model.conform(rows)
                self._drain()
                self._deliver(rows)
                self._model = model

    def _drain(self) -> None:
        """Deliver the buffered points. The caller holds the lock."""
        self._room = 0
        n, p = self._count, self._model.p
        if not n:
            return
        xs = self._xs[:n] if p == 1 else list(chain.from_iterable(self._xs[:n]))
        table = _as_floats(self._ys[:n] + self._times[:n] + xs)
        weights = None
        if self._weights:
            weights = np.ones(n)
            weights[list(self._weights)] = list(self._weights.values())
        x = table[2 * n :].reshape(n, p)
        self._count, self._weights = 0, {}
        self._deliver(Rows(x, table[:n], weights, table[n : 2 * n], self._model.labels))


def _as_floats(numbers: list[Any]) -> Floats:
    try:  # Three times as fast as np.array.
        return np.frombuffer(struct.pack(f"{len(numbers)}d", *numbers))
    except struct.error:  # An integer beyond the largest double.
        return np.array([number(value, "x") for value in numbers])
