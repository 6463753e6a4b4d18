"""Move what was learned to a model with more levels or predictors, whose terms were 0 so far."""

import numpy as np

from livefit.core.inputs.categories import recoded
from livefit.core.kernels.summary import COUNT, MEANS, starts_of
from livefit.core.model import Model
from livefit.core.numerics.arrays import Floats, Ints


class Widening:
    """New predictors come after the old ones."""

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
        ranges = self.raw(old[..., -2 * p : -p]), self.raw(old[..., -p:])
        for ends, of_no_rows in zip(ranges, (np.inf, -np.inf), strict=True):
            ends[old[..., COUNT] == 0, p:] = of_no_rows
        new[..., -2 * self.new.p :] = np.concatenate(ranges, axis=-1)
        return np.hstack([new.reshape(len(table), count * new.shape[2]), table[:, count * size :]])

    def raw(self, rows: Floats) -> Floats:
        """Raw rows as the new model has them. The last axis starts with the predictors."""
        raw = np.insert(rows, [self.old.p] * (self.new.p - self.old.p), 0.0, axis=-1)
        for j, codes in self._codes.items():
            raw[..., j] = recoded(raw[..., j], codes)
        return raw

    @staticmethod
    def _size(model: Model) -> int:
        return starts_of(model.p, model.k + 1)[2]


def _places(model: Model, columns: Ints) -> Ints:
    """Where a summary has its counts, and the means and the factor of these columns."""
    factor, m = starts_of(model.p, model.k + 1)[0], model.k + 1
    i, j = (columns[each] for each in np.triu_indices(len(columns)))
    triangle = factor + i * m - i * (i - 1) // 2 + j - i
    means = MEANS + columns, MEANS + m + columns
    return np.concatenate([np.arange(MEANS), *means, triangle])
