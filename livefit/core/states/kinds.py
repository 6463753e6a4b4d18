"""What is done alike for a regression and for a fleet."""

from typing import TypeAlias

from livefit.core.display import times
from livefit.core.model import Model
from livefit.core.states.array_fleet import ArrayFleet
from livefit.core.states.fleet import FleetState
from livefit.core.states.object_fleet import ObjectFleet
from livefit.core.states.state import State
from livefit.core.states.validity import MOST_ROWS

AnyState: TypeAlias = State | FleetState


def new_fleet(model: Model) -> FleetState:
    return (ObjectFleet if model.options.window or model.options.has_parts else ArrayFleet)(model)


def check_merge(ours: AnyState, theirs: AnyState, now: float) -> None:
    """Refuse a merge that would make a count inexact, or shut out every later row."""
    ours.model.merged(theirs.model)
    (count, _), (more, newest) = ours.extent(), theirs.extent()
    if count + more > MOST_ROWS:
        raise ValueError("other cannot be merged: together they would count over 2^53 rows")
    if newest > ours.model.horizon(now):
        raise ValueError(
            f"other cannot be merged: it has a row dated {times.moment(newest)}, which is more "
            "than max_lead ahead of the clock"
        )
