"""Compile kernels before a call needs them, since that would stall the event loop for seconds."""

from typing import NamedTuple

from livefit.core.kernels import (
    blocks,
    bulk,
    cycles,
    groups,
    history,
    jit,
    members,
    parts,
    recent,
    stretches,
    summary,
    wander,
    window,
)
from livefit.core.kernels.trace import record_tracer
from livefit.core.kernels.window_trace import window_tracer
from livefit.core.options import Options


class KernelSet(NamedTuple):
    """What decides which kernels a stream runs."""

    fleet: bool = False
    window: bool = False
    fades: bool = False
    alarms: bool = False

    @classmethod
    def of(cls, options: Options, fleet: bool) -> "KernelSet":
        return cls(fleet, *map(bool, (options.window, options.half_life, options.alarm_level)))


def load(kernels: KernelSet) -> None:
    """For a line and for more terms, since only the first rows may show which it is."""
    jit.load(parts.learn, summary.solve_into, summary.merge_in_place, members.solve_members)
    jit.load(history.learn_history, history.settle, history.join_runs, history.are_sorted)
    jit.load(stretches.cut_into, recent.merge_recent, wander.fill_posteriors, cycles.remove_cycles)
    if kernels.fleet:
        jit.load(groups.group, bulk.learn_groups, recent.follow_groups)
    if kernels.window:
        jit.load(window.append, window.settle, window.summarise)
        jit.load(
            bulk.learn_groups, blocks.merge_tiles, recent.follow_groups
        )  # To sample a large one.
    elif kernels.fades or kernels.fleet:
        jit.load(members.merge_members)
    for line in (True, False):
        if kernels.alarms:
            jit.load(
                window_tracer(line) if kernels.window else record_tracer(line, kernels.fades, False)
            )
        elif (kernels.fades or kernels.fleet) and not kernels.window:
            jit.load(members.learner(line))
