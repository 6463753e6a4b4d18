"""Small batches that wait to be learned as one, since a call costs as much as thousands of rows."""

from itertools import chain
from typing import Any

import numpy as np

from livefit.core.inputs.keys import Keys, from_objects
from livefit.core.inputs.reading import Form
from livefit.core.inputs.rows import Rows


class SmallBatches:
    """Copies of consecutive batches with the same columns and labels."""

    def __init__(self, first: Rows) -> None:
        self._form, self.count = Form.of(first), 0
        self._batches: list[tuple[Any, ...]] = []
        self.append(first)

    def can_take(self, rows: Rows) -> bool:
        return Form.of(rows) == self._form

    def append(self, rows: Rows) -> None:
        x, y, weight, at, _, keys, received, _ = rows
        weights, times = (
            b"" if weight is None else weight.tobytes(),
            b"" if at is None else at.tobytes(),
        )
        if keys and len(keys.names) > len(y):
            keys = keys.compact()
        self._batches.append((x.tobytes(), y.tobytes(), weights, times, keys, received))
        self.count += len(y)

    def joined(self) -> Rows:
        *columns, keys, received = zip(*self._batches, strict=True)
        x, y, weight, at = [np.frombuffer(b"".join(each)) if each[0] else None for each in columns]
        labels, p, _, _, stamped = self._form
        table, all_keys = np.reshape(x, (-1, p)), keys[0] and _joined_keys(keys)  # type: ignore[arg-type]
        return Rows(table, y, weight, at, labels, all_keys, received[-1], stamped)  # type: ignore[arg-type]


def _joined_keys(parts: tuple[Keys, ...]) -> Keys:
    if len(parts) == 1:
        return parts[0]
    names, codes, *_ = zip(*parts, strict=True)
    starts = np.cumsum([0, *map(len, names[:-1])], dtype=np.int32).repeat(list(map(len, codes)))
    distinct = from_objects(list(chain.from_iterable(names)))
    return distinct._replace(codes=distinct.codes[np.concatenate(codes) + starts])
