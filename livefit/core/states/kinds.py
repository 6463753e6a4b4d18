"""What is done alike for a regression and for a fleet."""

import reprlib
from typing import Any

import numpy as np

from livefit.core.display import times
from livefit.core.inputs import epoch
from livefit.core.model import Model
from livefit.core.numerics.estimate import Estimate
from livefit.core.states.array_fleet import ArrayFleet
from livefit.core.states.fleet import FleetState
from livefit.core.states.object_fleet import ObjectFleet
from livefit.core.states.state import State
from livefit.core.states.validity import MOST_ROWS
from livefit.errors import NotANumberError

type AnyState = State | FleetState


def new_fleet(model: Model) -> FleetState:
    return (ObjectFleet if model.options.has_objects else ArrayFleet)(model)


def check_columns(state: AnyState, model: Model) -> None:
    """Refuse a model that reads a predictor in another way than the rows so far were read."""
    if model.labels.categories and model.p == state.model.p:
        _check_categories(state, model)
    _check_time_axis(state, model)


def _estimates(state: AnyState) -> Estimate:
    return state.snapshot()[1] if isinstance(state, State) else state.estimates(state.keys())[0]


def _check_categories(state: AnyState, model: Model) -> None:
    for name, old, new in zip(model.x_names, state.model.levels, model.levels, strict=True):
        if new and not old and _estimates(state).n.any():
            raise NotANumberError(
                f"{name} must be a number, as it was so far; got text {reprlib.repr(new[0])}"
            )


def _check_time_axis(state: AnyState, model: Model) -> None:
    """Refuse a model that makes x a time, if the numbers so far given for it are not seconds."""
    j, options = model.labels.time_column, model.options
    if j is None or state.model.labels.time_column is not None:
        return
    highest = _estimates(state).high[..., j].ravel() if state.model.predictors else np.empty(0)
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
    check_columns(whole, model)
    check_columns(theirs, model)
    (count, _), (more, newest) = ours.extent(), theirs.extent()
    if count + more > MOST_ROWS:
        raise ValueError("other cannot be merged: together they would count over 2^53 rows")
    if newest > ours.model.horizon(now):
        raise ValueError(
            f"other cannot be merged: it has a row dated {times.moment(newest)}, which is more "
            "than max_lead ahead of the clock"
        )
