"""Many streams of one model, solved together, with when each was last heard from."""

import dataclasses
import time
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from livefit.core.numerics.arrays import Floats
from livefit.core.numerics.estimate import SXX
from livefit.core.states import timeline
from livefit.core.states.fleet import FleetState, stacked
from livefit.core.states.state import State
from livefit.core.statistics.figures import Figures, Snapshot
from livefit.engine.main_figures import ends_undated
from livefit.engine.manifest import Manifest
from livefit.engine.write_times import WriteTimes


class Solved(NamedTuple):
    """What a group needs of a stream that is no member."""

    name: str
    snapshot: Snapshot
    seen: float
    pauses: Floats

    @classmethod
    def of(cls, manifest: Manifest, state: State) -> Solved:
        state.work_out_course((snapshot := state.snapshot())[1])
        return cls(manifest.name, snapshot, manifest.figures.seen, timeline.pauses_of_stream(state))


@dataclasses.dataclass(frozen=True)
class Group:
    """The figures have a leading axis, with an entry for each name."""

    names: list[str]
    fits: Figures
    seen: Any  # The time of the newest row, or of the latest write if that had none.
    pause: Any  # The usual seconds between rows. NaN if that is not known.

    @classmethod
    def of_members(
        cls, own: Manifest, fleet: FleetState, keys: list[str], with_course: bool, times: WriteTimes
    ) -> Group:
        fits = Figures(fleet.model, *fleet.estimates(keys, with_course=with_course))
        names, pauses = (
            [f"{own.name}/{key}" for key in keys],
            timeline.pauses_of_members(fleet, keys),
        )
        written = np.full(len(keys), np.nan_to_num(own.figures.seen, nan=time.time()))
        return cls._heard(names, fits, pauses, written, times)

    @classmethod
    def of_streams(cls, solved: list[Solved], times: WriteTimes) -> list[Group]:
        groups, alike = [], defaultdict(list)
        for each in solved:
            alike[each.snapshot[0]].append(each)
        for model, some in alike.items():
            names, snapshots, seen, pauses = zip(*some, strict=True)
            fits = Figures(model, *stacked(model, snapshots, "classical", True))
            groups.append(cls._heard(list(names), fits, np.array(pauses), np.array(seen), times))
        return groups

    @classmethod
    def _heard(
        cls, names: list[str], fits: Figures, pauses: Floats, written: Floats, times: WriteTimes
    ) -> Group:
        """Rows tell their own times. For those that have none, the writes tell."""
        e = fits._estimate
        seen, pause = np.array(fits.last_at), timeline.usual_pause(fits._model, e, pauses)
        if len(undated := np.flatnonzero(ends_undated(fits))):
            contents = np.hstack([e.values[:, : e.offsets[SXX]], e.latest, fits._skipped])
            seen[undated], between_writes = times.look(
                [names[i] for i in undated], contents[undated], written[undated], time.time()
            )
            pause[undated] = np.where(np.isnan(between_writes), pause[undated], between_writes)
        return cls(names, fits, seen, pause)
