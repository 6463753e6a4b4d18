"""Some members as numbers, on their way to bytes or to a copy."""

from collections.abc import Iterable, Iterator
from itertools import accumulate, pairwise, starmap
from typing import NamedTuple

import numpy as np

from livefit.core.kernels.stretches import USED
from livefit.core.model import Model
from livefit.core.numerics.arrays import Floats, Ints
from livefit.core.states.alarms import Alarms
from livefit.core.states.members import no_skips
from livefit.core.states.recent import Contents

# What is saved of a member's history beside its stretches: how many they are, its level in seconds,
# its `since` and `own_times`, and how many more stretches follow that a window carries.
STRETCHES, LEVEL, SINCE, OWN_TIMES, CARRIED, PAST_COUNTERS = range(6)


class Saved(NamedTuple):
    """Each field has the members in the same order."""

    skipped: Ints
    alarms: Floats
    bodies: list[Floats]
    sizes: list[int] | None  # Of each member's body. None if all are bare records.
    pasts: Floats
    stretches: list[Floats]
    recent: Contents

    @classmethod
    def of_each(cls, model: Model, members: Iterable[Saved]) -> Saved:
        each = list(members)
        return cls(
            np.vstack([no_skips(0), *(one.skipped for one in each)]),
            np.vstack([Alarms.blank(model, 0), *(one.alarms for one in each)]),
            [body for one in each for body in one.bodies],
            [size for one in each for size in one.sizes or ()],
            np.vstack([no_pasts(0), *(one.pasts for one in each)]),
            [table for one in each for table in one.stretches],
            Contents._make(
                map(np.vstack, zip(Contents.blank(0), *(one.recent for one in each), strict=True))
            ),
        )

    def joined(self) -> Saved:
        """With the bodies as one flat array and the stretches as one table, for `load`."""
        stretches = [np.vstack(self.stretches)] if self.stretches else []
        return self._replace(
            bodies=[np.concatenate([[], *self.bodies], axis=None)], stretches=stretches
        )

    def each(self) -> Iterator[Saved]:
        """The members one by one, of a joined whole that has `sizes`."""
        counts = (self.pasts[:, STRETCHES] + self.pasts[:, CARRIED]).astype(int).tolist()
        outlined = self.recent.counters[:, USED].astype(int).tolist()
        cuts = (
            starmap(slice, pairwise(accumulate(n, initial=0)))
            for n in (self.sizes or (), counts, outlined)
        )
        for i, (body, stretches, outline) in enumerate(zip(*cuts, strict=True)):
            own, tables = slice(i, i + 1), [table[stretches] for table in self.stretches]
            recent = Contents(self.recent.heads[own], self.recent.stretches[outline])
            yield Saved(
                self.skipped[own],
                self.alarms[own],
                [self.bodies[0][body]],
                None,
                self.pasts[own],
                tables,
                recent,
            )


def no_pasts(members: int) -> Floats:
    pasts = np.zeros((members, PAST_COUNTERS))
    pasts[:, SINCE] = -np.inf
    return pasts
