"""The ways in which the same rows can reach a regression. All must give the same fit."""

import numpy as np


def _rows(*columns):
    return zip(*([None] * len(columns[1]) if c is None else c for c in columns), strict=True)


def in_bulk(make, x, y, weight=None, at=None):
    regression = make()
    regression.extend(x, y, weight, at)
    return regression


def point_by_point(make, x, y, weight=None, at=None):
    regression = make()
    for row in _rows(x, y, weight, at):
        regression.add(*row)
    return regression


def reading_after_each(make, x, y, weight=None, at=None):
    """A read empties the buffer, so that every row is a rotation of its own."""
    regression = make()
    for row in _rows(x, y, weight, at):
        regression.add(*row)
        regression.fit()
    return regression


def split_and_merged(make, x, y, weight=None, at=None):
    regression = make()
    for part in np.split(np.arange(len(y)), sorted([1, len(y) // 3, len(y) // 2])):
        columns = (None if c is None else np.asarray(c)[part] for c in (x, y, weight, at))
        regression.merge(in_bulk(make, *columns))
    return regression


IN_ORDER = [in_bulk, point_by_point, reading_after_each]
WAYS = [*IN_ORDER, split_and_merged]
