"""Give a regression or a fleet other options, and keep what it has learned."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from livefit.core.display import alterations
from livefit.core.inputs.rows import Rows
from livefit.core.kernels.stretches import FIRST_AT
from livefit.core.kernels.summary import COUNT, LAST_AT, Summary
from livefit.core.model import Model
from livefit.core.numerics.arrays import Floats
from livefit.core.numerics.scoring import RESTARTED_AT, RESTARTS
from livefit.core.numerics.screening import KEPT_COLUMNS, REASONS, USABLE
from livefit.core.states.alarms import Alarms
from livefit.core.states.history import History
from livefit.core.states.kinds import AnyState, new_fleet
from livefit.core.states.members import blank_record
from livefit.core.states.memory import Memory, batch_of_kept
from livefit.core.states.saved import Saved
from livefit.core.states.state import State
from livefit.core.states.window import Window

_OF_THE_TERMS = ("formula", "x_transform", "y_transform", "degree", "x_offset")
# The options that decide what a state keeps. The others only decide how rows are read or solved.
_OF_THE_STATE = ("window", "half_life", "max_lead", "restart_after", "sample", "robust", "history")
_LEAST_DECAY = 1e-100  # Its square is still far from zero.


def altered(whole: Any, changes: Mapping[str, Any]) -> tuple[AnyState, list[str]]:
    """Returns a new state, and what each change does for past rows. The old one stays as it is."""
    old, model = whole.model, whole.model.altered(changes, whole.is_fleet)
    names, keys = old.options.differing(model.options), whole.keys()
    if not names:
        return whole, ["These are its options already."]
    if fixed := [name for name in names if name in _OF_THE_TERMS]:
        if keys or whole.extent()[0]:
            raise ValueError(
                f"{fixed[0]} cannot change, since past rows are kept only as sums of their terms: "
                "reset first, or start another regression"
            )
        return _loaded(model, keys, None), alterations.notes(old.options, model.options, True)
    is_exact, saved = True, None
    structure = {
        name: getattr(model.options, name) for name in (*_OF_THE_STATE, "alarm_level", "outliers")
    }
    between = dataclasses.replace(old, options=dataclasses.replace(old.options, **structure))
    if old.options.has_objects or set(names) & set(_OF_THE_STATE):
        members = []
        for state in [whole] if keys is None else map(whole.member, keys):
            state, is_replayed = _restructured(state, between)
            _drop_unusable(state.memory, model)
            members.append(state.save())
            is_exact &= is_replayed
        saved = Saved.of_each(model, members)
    else:
        saved = whole.save(keys)
        counts = np.reshape(saved.bodies[0], (len(saved.skipped), len(blank_record(old))))[:, COUNT]
        saved = saved._replace(alarms=Alarms(old, saved.alarms).continued_as(model, counts > 0))
    return _loaded(model, keys, saved), alterations.notes(old.options, model.options, is_exact)


def _loaded(model: Model, keys: list[str] | None, saved: Saved | None) -> AnyState:
    whole: Any = State(model) if keys is None else new_fleet(model)
    if keys is not None:
        whole.add_members(keys)
    if saved:
        whole.load(keys, saved.joined())
    return whole  # type: ignore[no-any-return]


def _restructured(state: State, model: Model) -> tuple[State, bool]:
    """Also returns whether every row of the fit has the weight that it would always have had."""
    (old, before), after = (state.memory, state.model.options), model.options
    new, alarms = State(model), Alarms(state.model, old.own.alarms)
    memory, is_exact = new.memory, True
    memory.own.skipped[:], memory.own.alarms[:] = (
        old.own.skipped,
        alarms.continued_as(model, [old.count > 0]),
    )
    keeps_fit = (before.window, before.half_life) == (after.window, after.half_life)
    keeps_fit &= bool(after.window or bool(before.restart_after) == bool(after.restart_after))
    if (alarms.pending()[-1] == -math.inf).any():
        _require_no_times_needed(model, old, True)
    if keeps_fit:
        memory.take_over(old)
    else:
        is_exact = _refit(memory, old)
    if before.restart_after != after.restart_after:  # The rows that were held out are judged anew.
        for row in alarms.pending().T:
            x, y, weight, at, _ = batch_of_kept(row[:, None])
            new.learn(model, Rows(x, y, weight, at if at[0] > -math.inf else None))
    return new, is_exact


def _refit(memory: Memory, old: Memory) -> bool:
    """Fill a memory of another kind from the old one's rows, or else from its history."""
    model, rows, memory.own.recent.latest[0] = memory.model, old.all_rows(), old.latest()
    past = old.past(model.options.history if model.options.has_history else True)
    counts = np.maximum(past.stretches[:, COUNT], past.shares(past.stretches)[:, COUNT])
    is_complete = rows is not None and rows.shape[1] == counts.sum()
    if (past.shares(past.undated)[:, LAST_AT] == -math.inf).any():
        _require_no_times_needed(model, old, rows is not None)
    if rows is not None and is_complete:
        (history := History(model)).learn_kept(batch_of_kept(rows))
        history.since, history.own_times = past.since, past.own_times
    else:
        history = past.holding(restated(past, memory), model)
    if isinstance(memory, Window):
        memory.fill(np.empty((model.p + KEPT_COLUMNS, 0)) if rows is None else rows, history)
        return rows is not None and not memory.carried
    memory.rebuild(history)
    memory.parts.sample.continue_from(old.with_parts().parts.sample, memory.n)
    return (is_complete or not model.options.half_life) and past.since == -math.inf


def _require_no_times_needed(model: Model, old: Memory, has_rows: bool) -> None:
    options = model.options
    if options.by_time:
        raise ValueError(
            "a window or half_life in time needs dated rows, and past ones are not: reset first"
        )
    if options.memory and not has_rows and not (options.half_life and old.model.options.half_life):
        raise ValueError(
            "past rows have no times and are kept only as a summary, so the latest cannot be told "
            "from the rest: reset first"
        )


def restated(past: History, memory: Memory) -> Floats:
    """The stretches, with the shares that they have in this memory."""
    model, stretches, alarms = memory.model, past.stretches, memory.own.alarms
    summaries, firsts = past.summaries(stretches), stretches[:, FIRST_AT]
    shares, blank = summaries.copy(), blank_record(model)
    has_faded = past.shares(stretches)[:, COUNT] > summaries[:, COUNT]
    if model.options.half_life:
        shares = np.array(
            [_faded(model, *each) for each in zip(summaries, firsts, strict=True)]
        ).reshape(-1, len(blank))
        if has_faded.any():
            shares[has_faded] = past.shares(stretches)[has_faded]
    elif has_faded.any() and not model.options.window:
        raise ValueError("past rows have faded, and no history has their full weights: reset first")
    if model.options.restart_after and alarms[0, RESTARTS]:
        shares[~(firsts >= alarms[0, RESTARTED_AT])] = blank
    return History(model).made_of(summaries, firsts, shares)


def _faded(model: Model, summary: Floats, first: float) -> Floats:
    """A record in which all of a stretch's rows weigh as its middle one would."""
    age = (
        (summary[LAST_AT] - first)
        if model.options.by_time and first > -math.inf
        else summary[COUNT] - 1
    )
    decay = max(math.exp2(-max(age, 0) / 2 / model.options.memory), _LEAST_DECAY)
    scaled = (
        Summary(summary.copy(), model.p, model.k + 1).scale(by).values for by in (decay, decay**2)
    )
    return np.concatenate([*scaled, summary[COUNT] * np.array([decay, decay**2])])


def _drop_unusable(memory: Memory, model: Model) -> None:
    """Raw rows are screened again whenever they are read, so they must pass the new ranges."""

    def reasons(columns: Floats) -> Any:
        batch = batch_of_kept(columns)
        return model.terms.screen(batch._replace(at=batch.at[:0]))[model.k + 1 + REASONS]

    if isinstance(memory, Window):
        why = reasons(memory.columns)
        np.add.at(memory.skipped, why[why != USABLE].astype(int), 1)
        memory.hold(memory.columns[:, why == USABLE])
    elif (rows := memory.parts.sample.rows) is not None:
        memory.parts.sample.keep(reasons(rows[:, : model.p + KEPT_COLUMNS].T) == USABLE)
