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

from livefit.core.inputs import epoch, records
from livefit.core.inputs.categories import positions
from livefit.core.inputs.keys import MAX_KEY_LENGTH, from_objects, parse_key
from livefit.core.inputs.records import FROM_DATA
from livefit.core.inputs.rows import UNLABELLED, Labels, Rows, check_weight, parse_point
from livefit.core.inputs.values import number
from livefit.core.model import Model

MOST_BUFFERED = 8192  # Values of x. Larger buffers were no faster.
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
        self._times: list[Any] = []
        self._weights: dict[int, float] = {}
        self._keys: list[Any] = []
        self._labels = UNLABELLED  # What the buffered points said of themselves.
        self._count = 0  # The slots that are filled, or open in `_free`.
        self._free = self._opened = _NO_SLOTS  # The second outlasts an interrupted close.
        self._open = _NO_SLOTS  # As `_free`, which is only for one predictor, for any number.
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

    def _capacity(self) -> int:
        """How many values of x it gathers."""
        return MOST_BUFFERED

    def add(self, x: Any, y: Any = FROM_DATA, weight: Any = None, at: Any = None) -> None:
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
        self.put(x, y, weight, at)

    def add_to_member(
        self, key: Any, x: Any, y: Any = FROM_DATA, weight: Any = None, at: Any = None
    ) -> None:
        """Add one point to a fleet, as `Fleet.add` describes."""
        if not (
            (key.__class__ is str and len(key) <= MAX_KEY_LENGTH and key.isascii())
            or (key.__class__ is int and 0 <= key < 2**64)
        ):
            key = parse_key(key) if isinstance(key, str) else int(parse_key(key))
        if weight is None and at is None and x.__class__ is y.__class__ is float:
            now = time()
            for i in self._free: self._xs[i] = x; self._ys[i] = y; self._times[i] = now; self._keys[i] = key; return  # fmt: skip # noqa: E501, E701, E702
        self.put(x, y, weight, at, key)

    def put(self, x: Any, y: Any, weight: Any, at: Any, key: str | int | None = None) -> None:
        """Plain numbers in any of their usual forms still need no lock."""
        free, p, given = self._open, self.model.predictors, x
        if (formula := self.model.options.formula) or y is FROM_DATA:
            x, y, weight, at = records.picked(formula, records.as_record(x), y, weight, at)
            if x.__class__ is not dict:
                given, free = x, _NO_SLOTS if self.model.has_categories else free
            else:  # Its columns are in the model's order now.
                cells = list(x.values())
                point, at = self._as_numbers(cells, at)
                given, x = (cells, point) if len(cells) > 1 else (cells[0], point[0])
        kind, a = x.__class__, x
        # Once this buffer knows that x is a time, a timestamp is only a number.
        if is_dated := kind is datetime and self._labels.time_column == 0:
            a = number(x, "x")
        if p == 1:
            is_plain = a.__class__ in _PLAIN_NUMBERS
        else:
            if kind is list or kind is tuple:
                a = tuple(x)
            elif kind is dict and tuple(x) == self._labels.x_names:
                a = tuple(x.values())
            else:
                a = x.tolist() if kind is np.ndarray and x.ndim == 1 and x.dtype == float else ()
            is_plain = len(a) == p
            for value in a:
                if value.__class__ is not float and value.__class__ not in _PLAIN_NUMBERS:
                    is_plain = False
        if (
            is_plain
            and y.__class__ in _PLAIN_NUMBERS
            and (weight is None or (weight.__class__ is float and weight >= 0))
            and (at is None or at.__class__ in _PLAIN_TIMES)
        ):
            if at is None and not is_dated:
                t = time()
            else:
                t, self._stamped = a if at is None else number(at, "at"), False
            if self._lead is not None and t > time() + self._lead:
                pass
            elif weight is None:
                for i in free if free is self._open else (): self._xs[i] = a; self._ys[i] = y; self._times[i] = t; self._keys[i] = key; return  # fmt: skip # noqa: E501, E701, E702
            else:
                for i in free if free is self._open else (): self._xs[i] = a; self._ys[i] = y; self._times[i] = t; self._keys[i] = key; self._weights[i] = weight; return  # fmt: skip # noqa: E501, E701, E702
        self._put_under_lock(given, y, weight, at, key)

    def _as_numbers(self, cells: list[Any], at: Any) -> tuple[list[Any], Any]:
        """With levels and a time as the buffered points have them. None stands for any other."""
        point, labels = cells.copy(), self._labels
        if self.model.has_categories and not labels.categories:
            return [None], at
        for j, category in enumerate(labels.categories or ()):
            if category:
                is_text = cells[j].__class__ is str
                point[j] = positions(category.levels).get(cells[j]) if is_text else None
        if (clock := labels.time_column) is not None and cells[clock].__class__ is datetime:
            point[clock] = number(cells[clock], "x")
            return point, point[clock] if at is None else at
        return point, at

    def _put_under_lock(self, x: Any, y: Any, weight: Any, at: Any, key: str | int | None) -> None:
        point: list[Any] = [x]
        labels = UNLABELLED
        if x.__class__ not in _PLAIN_NUMBERS:
            point, labels = parse_point(x, bool(self.model.options.formula))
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
            return self._submit_one(point, y, None, at, labels, key, now)
        with self.lock:
            model, order = self.model.admit(len(point), labels)
            if order:
                point, labels = [point[j] for j in order], labels.reordered(order)
            if labels.categories or model.has_categories:
                if (coded := model.coded(point, labels.categories)) is None:
                    return self._submit_one(point, y, weight, at, labels, key, 0.0)
                point, labels = coded, labels._replace(categories=model.labels.categories)
            self._accepting()
            if model is not self.model:
                self._check_change(model)
            if self._close_slots() * len(point) >= self._capacity():
                self.drain()
            slot = self._count
            for column in (self._keys, self._xs, self._times, self._ys):
                if slot == len(column):
                    column += [None] * max(slot, 2)
            if labels is not UNLABELLED:
                labels = labels.filled_from(self._labels)
            # No call stands among these stores, so no interrupt can come between them.
            self._xs[slot] = point[0] if model.p == 1 else point
            self._ys[slot], self._times[slot], self._keys[slot] = y, at, key
            if labels is not UNLABELLED:
                self._labels = labels
            if weight is not None:
                self._weights[slot] = weight
            self.model, self._count = model, slot + 1
            return self.open_slots()

    def _submit_one(
        self,
        point: list[float],
        y: float,
        weight: float | None,
        at: float,
        labels: Labels,
        key: str | int | None,
        received: float,
    ) -> None:
        weights = None if weight is None else np.array([weight])
        columns = np.array([point], float), np.array([y]), weights, np.array([at])
        rows = Rows(*columns, labels, None, received, self._stamped)
        self.submit(rows if key is None else rows.with_keys(from_objects([key])))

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
        self._free = self._open = _NO_SLOTS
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
        except struct.error, OverflowError:  # An integer beyond the largest double.
            for column in (self._xs, self._ys):
                column[:n] = [_as_floats(values) for values in column[:n]]
            self._copy_points(n, rows.x, rows.y, rows.at)
        if self._labels is not UNLABELLED:
            rows = rows._replace(labels=self._labels)
        if self._keys[0] is not None:
            rows = rows.with_keys(from_objects(self._keys[:n]))
            if rows.labels.integer_keys and not model.labels.integer_keys:
                model = model.admit(model.p, Labels(integer_keys=True))[0]
        if self._weights:
            weights = np.ones(n)
            weights[list(self._weights)] = list(self._weights.values())
            rows = rows._replace(weight=weights)
        try:
            self._commit(model, model.in_seconds(rows))
        finally:
            if not self._count:
                self._labels, self._weights = UNLABELLED, {}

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
        model = self.model
        if model.predictors and (model.options.formula or not model.has_categories):
            size = len(self._ys)
            free = iter(range(self._count, size))
            self._opened, self._count, self._open = free, size, free
            self._free = free if model.predictors == 1 and not model.has_categories else _NO_SLOTS


def _as_floats(values: Any) -> Any:
    is_one = values.__class__ in _PLAIN_NUMBERS
    return number(values, "x") if is_one else [number(value, "x") for value in values]


@functools.lru_cache(maxsize=64)
def _packer(count: int) -> Callable[..., None]:
    return struct.Struct(f"{count}d").pack_into
