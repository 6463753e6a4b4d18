"""Move what was learned to a model that has more levels. Their terms were zero so far."""

import numpy as np

from livefit.core.inputs.categories import recoded
from livefit.core.kernels.summary import MEANS, starts_of
from livefit.core.model import Model
from livefit.core.numerics.arrays import Floats, Ints


class Widening:
    def __init__(self, old: Model, new: Model) -> None:
        self.old, self.new = old, new
        places = {identity: j for j, identity in enumerate(new.terms.identities)}
        pairs = [(j, places[each]) for j, each in enumerate(old.terms.identities) if each in places]
        columns = np.array([*pairs, (old.k, new.k)]).T
        self.old_terms, self.new_terms = columns[:, :-1]
        self._from, self._to = (_places(*each) for each in zip((old, new), columns, strict=True))
        self._codes = {
            j: category.codes_in(new.categories[j])
            for j, category in enumerate(old.categories)
            if category
        }

    def summaries(self, table: Floats) -> Floats:
        """Each row has one summary or more, end to end, and then any few numbers."""
        (size, count), p = (
            (self._size(self.old), table.shape[1] // self._size(self.old)),
            self.old.p,
        )
        old = table[:, : count * size].reshape(len(table), count, size)
        new = np.zeros((len(table), count, self._size(self.new)))
        new[..., self._to] = old[..., self._from]
        for ends in (new[..., -2 * p : -p], new[..., -p:]):
            self.recode(ends)
        return np.hstack([new.reshape(len(table), count * new.shape[2]), table[:, count * size :]])

    def recode(self, raw: Floats) -> Floats:
        """In place. The last axis starts with the predictors."""
        for j, codes in self._codes.items():
            raw[..., j] = recoded(raw[..., j], codes)
        return raw

    @staticmethod
    def _size(model: Model) -> int:
        return starts_of(model.p, model.k + 1)[2]


def _places(model: Model, columns: Ints) -> Ints:
    """Where a summary has all that concerns these columns."""
    (factor, ranges, size), m = starts_of(model.p, model.k + 1), model.k + 1
    i, j = (columns[each] for each in np.triu_indices(len(columns)))
    triangle = factor + i * m - i * (i - 1) // 2 + j - i
    means = MEANS + columns, MEANS + m + columns
    return np.concatenate([np.arange(MEANS), *means, triangle, np.arange(ranges, size)])
