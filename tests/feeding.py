"""The ways in which the same rows can reach a regression. All must give the same fit."""

import numpy as np


def _rows(x, y, weight):
    return zip(x, y, [None] * len(y) if weight is None else weight, strict=True)


def in_bulk(make, x, y, weight=None):
    regression = make()
    regression.extend(x, y, weight)
    return regression


def point_by_point(make, x, y, weight=None):
    regression = make()
    for row in _rows(x, y, weight):
        regression.add(*row)
    return regression


def reading_after_each(make, x, y, weight=None):
    """A read empties the buffer, so that every row is a rotation of its own."""
    regression = make()
    for row in _rows(x, y, weight):
        regression.add(*row)
        regression.fit()
    return regression


def split_and_merged(make, x, y, weight=None):
    regression = make()
    for part in np.split(np.arange(len(y)), sorted([1, len(y) // 3, len(y) // 2])):
        share = None if weight is None else np.asarray(weight)[part]
        regression.merge(in_bulk(make, np.asarray(x)[part], np.asarray(y)[part], share))
    return regression


WAYS = [in_bulk, point_by_point, reading_after_each, split_and_merged]
