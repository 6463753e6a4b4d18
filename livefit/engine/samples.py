"""One request of a monitoring agent: rows on a time axis, for many fleets at once."""

from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from livefit.core.inputs.reading import Form
from livefit.core.inputs.rows import Labels
from livefit.core.numerics.arrays import Floats

FORM = Form(Labels(("time",), None, 0), 1, False, False, False)


class Samples(NamedTuple):
    """The rows of each fleet stand together, in their order."""

    fleets: list[str]
    counts: list[int]
    keys: list[str]
    values: Floats  # Each row's time and y.
    ids: NDArray[np.uint64]  # As `Origin.row_ids`.
    received: float

    def each(self) -> Iterator[tuple[str, tuple[int, int]]]:
        """Each fleet, with where its rows start and stop."""
        return zip(self.fleets, pairwise(accumulate(self.counts, initial=0)), strict=True)

    def oldest_first(self) -> list[int]:
        """The positions of the rows, with each fleet's in order of time."""
        fleets = np.arange(len(self.fleets)).repeat(self.counts)
        return list(np.lexsort((self.values[:, 0], fleets)).tolist())

    def only(self, is_kept: NDArray[np.bool_]) -> Samples:
        """With just these rows, and the fleets that have any."""
        starts = np.cumsum([0, *self.counts[:-1]])
        counts = np.add.reduceat(is_kept, starts, dtype=np.int64).tolist()
        return Samples(
            [name for name, count in zip(self.fleets, counts, strict=True) if count],
            list(filter(None, counts)),
            np.array(self.keys, object)[is_kept].tolist(),
            self.values[is_kept],
            self.ids[is_kept],
            self.received,
        )
