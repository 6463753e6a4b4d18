"""Take the rows of a range of time out of a regression or a fleet."""

import math

import numpy as np

from livefit.core.display import times
from livefit.core.inputs.span import Span
from livefit.core.kernels.stretches import FIRST_AT
from livefit.core.kernels.summary import COUNT, LAST_AT
from livefit.core.states.alarms import Alarms
from livefit.core.states.fleet import in_member
from livefit.core.states.history import History
from livefit.core.states.kinds import AnyState
from livefit.core.states.memory import Memory
from livefit.core.states.past import Range, history_of
from livefit.core.states.state import State
from livefit.core.states.window import Window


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


def _remove(memory: Memory, span: Span) -> None:
    history, sample = _history(memory), memory.parts.sample
    newest = max(memory.newest, memory.summary.values[LAST_AT])
    rest = history.holding(history.stretches[~span.holds(history.stretches[:, FIRST_AT])])
    Alarms(memory.model, memory.own.alarms).forget(span, newest)
    sample.forget(span, memory.n)
    if isinstance(memory, Window):
        memory.fill(memory.columns[:, ~span.holds(memory.columns[-1])], rest)
    else:
        memory.rebuild(rest)
