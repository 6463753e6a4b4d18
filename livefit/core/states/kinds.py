"""What is done alike for a regression and for a fleet."""

from typing import Any, TypeAlias

import numpy as np

from livefit.core.display import times
from livefit.core.inputs import epoch
from livefit.core.model import Model
from livefit.core.states.array_fleet import ArrayFleet
from livefit.core.states.fleet import FleetState
from livefit.core.states.object_fleet import ObjectFleet
from livefit.core.states.state import State
from livefit.core.states.validity import MOST_ROWS

AnyState: TypeAlias = State | FleetState


def new_fleet(model: Model) -> FleetState:
    return (ObjectFleet if model.options.has_objects else ArrayFleet)(model)


def check_time_axis(state: AnyState, model: Model) -> None:
    """Refuse a model that makes x a time, if the numbers so far given for it are not seconds."""
    j, options = model.labels.time_column, model.options
    if j is None or state.model.labels.time_column is not None:
        return
    known = state.snapshot()[1] if isinstance(state, State) else state.estimates(state.keys())[0]
    highest = known.high[..., j].ravel() if state.model.predictors else np.empty(0)
    numbers = {"its earlier values are": highest, "x_offset is": np.array([options.x_offset])}
    numbers["x_range is"] = np.array([max(model.terms[j].low, 0)])
    for what, values in numbers.items():
        if not epoch.are_seconds(values):
            raise ValueError(
                f"{model.x_names[j]} is now a time, and {what} too large for seconds since 1970: "
                "use seconds or timestamps throughout, and not milliseconds"
            )


def check_merge(whole: Any, key: str | None, theirs: AnyState, now: float) -> None:
    """Refuse a merge that would mix columns or units, overflow a count or shut out later rows."""
    ours = whole if key is None else whole.member(key)
    a, b, model = ours.model, theirs.model, ours.model.merged(theirs.model)
    names = a.labels.x_names, b.labels.x_names
    if a.p == 1 and all(names) and names[0] != names[1] and a.x_names != b.x_names:
        raise ValueError(
            f"other cannot be merged: it has the column {b.x_names[0]!r}, not {a.x_names[0]!r}. "
            "If they are the same, give both the same x_names"
        )
    check_time_axis(whole, model)
    check_time_axis(theirs, model)
    (count, _), (more, newest) = ours.extent(), theirs.extent()
    if count + more > MOST_ROWS:
        raise ValueError("other cannot be merged: together they would count over 2^53 rows")
    if newest > ours.model.horizon(now):
        raise ValueError(
            f"other cannot be merged: it has a row dated {times.moment(newest)}, which is more "
            "than max_lead ahead of the clock"
        )
