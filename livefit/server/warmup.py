"""Compile kernels before a call needs them, since that would stall the event loop for seconds."""

from typing import NamedTuple

from livefit.core.kernels import groups, jit, members, sample, solve, stream, summary, window
from livefit.core.kernels.trace import record_tracer
from livefit.core.kernels.window_trace import window_tracer
from livefit.core.options import Options


class Needs(NamedTuple):
    """What decides which kernels a stream runs."""

    fleet: bool = False
    window: bool = False
    fades: bool = False
    alarms: bool = False

    @classmethod
    def of(cls, options: Options, fleet: bool) -> "Needs":
        return cls(fleet, *map(bool, (options.window, options.half_life, options.alarm_level)))


def load(needs: Needs) -> None:
    """For a line and for more terms, since only the first rows may show which it is."""
    jit.load(stream.learn, solve.solve, summary.merge)
    if needs.fleet:
        jit.load(groups.group, groups.learn_groups)
    if needs.window:
        jit.load(window.keep, window.settle, window.summarise)
        jit.load(groups.learn_groups, stream.file_tiles, sample.pick)  # To sample a large one.
    elif needs.fades or needs.fleet:
        jit.load(sample.pick, members.merge_members, members.solve_members)
    for line in (True, False):
        if needs.alarms:
            jit.load(
                window_tracer(line) if needs.window else record_tracer(line, needs.fades, False)
            )
        elif (needs.fades or needs.fleet) and not needs.window:
            jit.load(members.learner(line))
