"""Take callers' points and batches, for a regression here and for a stream on a server alike."""

import functools
import struct
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from datetime import datetime
from itertools import chain
from operator import length_hint
from time import time
from typing import Any

import numpy as np

from livefit.core.inputs import epoch
from livefit.core.inputs.keys import from_objects
from livefit.core.inputs.rows import UNLABELLED, Rows, check_weight, parse_point
from livefit.core.inputs.values import number
from livefit.core.model import Model

_MOST_BUFFERED = 8192  # Values of x. Larger buffers were no faster.
_NO_SLOTS: Iterator[int] = iter(())
_NO_ROWS = Rows(np.empty((0, 0)), np.empty(0))
_PLAIN_NUMBERS = frozenset({float, int, np.float64, np.float32, np.int64, np.int32})
_PLAIN_TIMES = _PLAIN_NUMBERS | {datetime}


class RowBuffer(ABC):
    """Validates rows at the call, gathers single points, and hands batches to `_deliver` in order.

    `add` fills open slots with no lock. All else that touches the buffer holds `lock`, and first
    closes those slots.
    """

    model: Model  # It counts the buffered points too.

    def __init__(self, model: Model, lock: Any) -> None:
        self.lock = lock
        self._xs: list[Any] = []
        self._ys: list[Any] = []
        self._times: list[float] = []
        self._weights: dict[int, float] = {}
        self._keys: list[str] = []
        self._labels = UNLABELLED  # What the buffered points said of themselves.
        self._count = 0  # The slots that are filled, or open in `_free`.
        self._free = self._opened = _NO_SLOTS  # The second outlasts an interrupted close.
        self._stamped = True  # No point has come with a time of its own.
        self._follow(model)
        self._batch = _NO_ROWS  # Its arrays serve again while drains keep their size.

    @abstractmethod
    def _deliver(self, model: Model, rows: Rows) -> None:
        """Take rows that conform to this model. Their arrays may change afterwards."""

    def _commit(self, model: Model, rows: Rows) -> None:
        """Deliver rows, adopt their model and empty the buffer, which holds these rows or none."""
        self._count = 0
        self._deliver(model, rows)
        self.model = model

    def _follow(self, model: Model) -> None:
        """Judge later rows by this model, whose options may have been altered."""
        self.model, self._lead = model, model.options.lead if model.options.by_time else None

    def _accepting(self) -> None:  # noqa: B027
        """Called before valid rows are taken. It may refuse them."""

    def _check_change(self, model: Model) -> None:  # noqa: B027
        """Called before rows that change the model are taken. It may refuse them."""

    def add(self, x: Any, y: Any, weight: Any = None, at: Any = None) -> None:
        """Add one point to a regression, as `Regression.add` describes."""
        if (
            weight is None
            and at is None
            and (x.__class__ is float or x.__class__ in _PLAIN_NUMBERS)
            and (y.__class__ is float or y.__class__ in _PLAIN_NUMBERS)
        ):
            now = time()
            # No lock: on one line with no call, nothing can interrupt this, not even a debugger.
            for i in self._free: self._xs[i] = x; self._ys[i] = y; self._times[i] = now; return  # fmt: skip # noqa: E501, E701, E702
        elif y.__class__ in _PLAIN_NUMBERS and (
            weight is None or (weight.__class__ is float and weight >= 0)
        ):
            # Once this buffer knows that x is a time, a timestamp is only a number.
            dated = x.__class__ is datetime and self._labels.time_column == 0
            a: Any = number(x, "x") if dated else x
            if a.__class__ in _PLAIN_NUMBERS and (at is None or at.__class__ in _PLAIN_TIMES):
                t: Any = number(at, "at") if at is not None else a if dated else time()
                if at is not None or dated:
                    self._stamped = False
                if self._lead is not None and t > time() + self._lead:
                    pass
                elif weight is None:
                    for i in self._free: self._xs[i] = a; self._ys[i] = y; self._times[i] = t; return  # fmt: skip # noqa: E501, E701, E702
                else:
                    for i in self._free: self._xs[i] = a; self._ys[i] = y; self._times[i] = t; self._weights[i] = weight; return  # fmt: skip # noqa: E501, E701, E702
        self.put(x, y, weight, at)

    def put(self, x: Any, y: Any, weight: Any, at: Any, key: str | None = None) -> None:
        point, labels = ([x], UNLABELLED) if x.__class__ in _PLAIN_NUMBERS else parse_point(x)
        y = number(y, "y")
        if weight is not None:
            weight = check_weight(number(weight, "weight"))
        if at is not None or labels.time_column is not None:
            self._stamped = False
        if at is not None:
            at = number(at, "at")
        else:
            at = time() if labels.time_column is None else point[labels.time_column]
        if self._lead is not None and (now := time()) + self._lead < epoch.one_in_seconds(at):
            # The buffer holds only points that were in time when they came. This one is skipped.
            rows = Rows(
                np.array([point], float), np.array([y]), None, np.array([at]), labels, None, now
            )
            return self.submit(rows if key is None else rows.under(key))
        with self.lock:
            model, order = self.model.admit(len(point), labels)
            self._accepting()
            if model is not self.model:
                self._check_change(model)
            if self._close_slots() * len(point) >= _MOST_BUFFERED:
                self.drain()
            slot = self._count
            for column in (self._xs, self._times, self._ys):
                if slot == len(column):
                    column += [0.0] * max(slot, 2)
            if order:
                point = [point[j] for j in order]
            if labels is not UNLABELLED:
                labels = labels.reordered(order).filled_from(self._labels)
            # No call stands among these stores, so no interrupt can come between them.
            self._xs[slot] = point[0] if model.p == 1 else point
            self._ys[slot], self._times[slot] = y, at
            if labels is not UNLABELLED:
                self._labels = labels
            if weight is not None:
                self._weights[slot] = weight
            if key is not None:
                self._keys[slot:] = [key]
            self.model, self._count = model, slot + 1
            return self.open_slots() if key is None else None

    def submit(self, rows: Rows) -> None:
        if len(rows.y):
            with self.lock:
                model, rows = self.model.conform(rows)
                self._accepting()
                if model is not self.model:
                    self._check_change(model)
                self.drain()
                self._commit(model, rows)

    def _close_slots(self) -> int:
        """Take back the open slots that were not used. Returns how many are filled."""
        self._free = _NO_SLOTS
        self._count, self._opened = self._count - length_hint(self._opened), _NO_SLOTS
        return self._count

    def drain(self) -> None:
        """Deliver the buffered points. The caller holds the lock."""
        if not (n := self._close_slots()):
            return
        model, rows = self.model, self._batch
        if rows.x.shape != (n, model.p) or rows.stamped != self._stamped:
            columns = np.empty((n, model.p)), np.empty(n), None, np.empty(n)
            rows = self._batch = Rows(*columns, stamped=self._stamped)
        try:
            self._copy_points(n, rows.x, rows.y, rows.at)
        except (struct.error, OverflowError):  # An integer beyond the largest double.
            for column in (self._xs, self._ys):
                column[:n] = [number(value, "x") for value in column[:n]]
            self._copy_points(n, rows.x, rows.y, rows.at)
        if self._labels is not UNLABELLED:
            rows = rows._replace(labels=self._labels)
        if self._keys:
            rows = rows._replace(keys=from_objects(self._keys[:n]))
        if self._weights:
            weights = np.ones(n)
            weights[list(self._weights)] = list(self._weights.values())
            rows = rows._replace(weight=weights)
        try:
            self._commit(model, model.in_seconds(rows))
        finally:
            if not self._count:
                self._labels, self._keys, self._weights = UNLABELLED, [], {}

    def _copy_points(self, n: int, x: Any, y: Any, at: Any) -> None:
        if x.size == 1:  # A read after every point.
            x[0, 0], y[0], at[0] = self._xs[0], self._ys[0], self._times[0]
            return
        # Three times as fast as assigning lists to the arrays.
        _packer(x.size)(x, 0, *(self._xs[:n] if x.size == n else chain.from_iterable(self._xs[:n])))
        _packer(n)(y, 0, *self._ys[:n])
        _packer(n)(at, 0, *self._times[:n])

    def open_slots(self) -> None:
        """Let `add` fill the rest of the buffer. The caller holds the lock, and has closed them."""
        if self.model.predictors == 1:
            size = len(self._ys)
            free = iter(range(self._count, size))
            self._opened, self._count, self._free = free, size, free


@functools.lru_cache(maxsize=64)
def _packer(count: int) -> Callable[..., None]:
    return struct.Struct(f"{count}d").pack_into
