"""Take the rows of a range of time out of a regression or a fleet."""

import math

import numpy as np

from livefit.core.display import times
from livefit.core.inputs.span import Span
from livefit.core.kernels.stretches import FIRST_AT
from livefit.core.kernels.summary import COUNT, LAST_AT
from livefit.core.numerics.estimate import SSE
from livefit.core.numerics.scoring import OLD_MSE, RESTARTED_AT, RESTARTS
from livefit.core.states.alarms import Alarms
from livefit.core.states.alter import restated
from livefit.core.states.fleet import in_member
from livefit.core.states.history import History
from livefit.core.states.kinds import AnyState
from livefit.core.states.memory import Memory
from livefit.core.states.past import Range, history_of, newest_readings
from livefit.core.states.state import State
from livefit.core.states.window import Window

_MOST_EXTRA_ERROR = 1.05


def forget(whole: AnyState, span: Span, dry_run: bool = False) -> int:
    """Returns how many rows the span has. A refusal, for any member, changes nothing."""
    if isinstance(whole, State):
        count = _count(whole.memory, span)
        if count and not dry_run:
            _remove(whole.memory, span)
        return count
    counts = {k: in_member(k, _count, whole.member(k).memory, span) for k in whole.members}
    for key in filter(counts.get, () if dry_run else counts):
        _remove(whole.member(key).memory, span)
    return sum(counts.values())


def _history(memory: Memory) -> History:
    """A window that keeps none has its rows, and needs only the stretches that it carries."""
    if isinstance(memory, Window) and not memory.history:
        return memory.carried or History(memory.model)
    return history_of(memory)


def _count(memory: Memory, span: Span) -> int:
    history, options = _history(memory), memory.model.options
    found = Range.around(history, span)
    firsts, lasts = found.stretches[:, FIRST_AT], found.stretches[:, LAST_AT]
    if not (span.holds(firsts) & span.holds(lasts)).all():
        raise ValueError(f"that would also take rows from outside the range: {found.advice}")
    for faded in history.shares(history.undated) if options.half_life else ():
        if faded[LAST_AT] >= span.start and faded[LAST_AT] > -math.inf:
            raise ValueError(
                f"the rows up to {times.edge(faded[LAST_AT])} have faded into one summary, and "
                "only a reset removes them: history=True keeps later ones apart"
            )
        if faded[COUNT] and faded[LAST_AT] == -math.inf:
            raise ValueError("under a half_life, forget needs every row to have a time")
    held = Alarms(memory.model, memory.own.alarms).pending()[-1]
    if isinstance(memory, Window) and not memory.history:
        held = np.append(held, memory.columns[-1])
    return found.n + int(span.holds(held).sum())


def _before_its_restarts(memory: Memory, span: Span, rest: History) -> History | None:
    """Undo the restarts that these rows caused, to them and back, if there were no others."""
    alarms, dated = memory.own.alarms[0], rest.dated
    if not (memory.model.options.restart_after and memory.history):
        return None
    later = dated[:, FIRST_AT] >= span.end
    came_back = (
        later.any() and not later.all() and alarms[RESTARTED_AT] == dated[later][0, FIRST_AT]
    )
    if not (
        alarms[RESTARTS] == 2
        if came_back
        else span.holds(alarms[RESTARTED_AT]) and alarms[RESTARTS] == 1
    ):
        return None
    if later.any():  # The level must be as it was.
        both, *sides = (rest.whole(some) for some in (dated, dated[later], dated[~later]))
        sse, *apart = (each.solve(memory.model.terms.design)[SSE] for each in (both, *sides))
        if sse > _MOST_EXTRA_ERROR * np.nansum(apart):
            return None
    alarms[[RESTARTS, RESTARTED_AT, OLD_MSE]] = 0, math.nan, math.nan
    return rest.holding(restated(rest, memory))


def _remove(memory: Memory, span: Span) -> None:
    history, sample = _history(memory), memory.parts.sample
    newest = max(memory.newest, memory.summary.values[LAST_AT])
    rest = history.holding(history.stretches[~span.holds(history.stretches[:, FIRST_AT])])
    Alarms(memory.model, memory.own.alarms).forget(span, newest)
    rest = _before_its_restarts(memory, span, rest) or rest
    sample.forget(span, memory.n)
    if span.holds(memory.own.recent.latest[0, ::2]).any():
        memory.own.recent.latest[0] = newest_readings(memory.model, rest.dated)
    if isinstance(memory, Window):
        memory.fill(memory.columns[:, ~span.holds(memory.columns[-1])], rest)
    else:
        memory.rebuild(rest)
