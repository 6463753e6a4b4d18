"""Compile kernels before a call needs them, since that would stall the event loop for seconds."""

from livefit.core.kernels import groups, jit, members, sample, solve, stream, summary, window
from livefit.core.kernels.trace import record_tracer
from livefit.core.kernels.window_trace import window_tracer
from livefit.core.options import Options


def load_common() -> None:
    jit.load(stream.learn, solve.solve, summary.merge)


def load_for(options: Options, fleet: bool) -> None:
    if fleet:
        jit.load(groups.group, groups.learn_groups)
    if options.window:
        jit.load(window.keep, window.expire, window.summarise)
        jit.load(groups.learn_groups, stream.file_tiles, sample.pick)  # To sample a large one.
    elif options.half_life or fleet:
        jit.load(members.learner(True), members.learner(False), sample.pick)
        jit.load(members.merge_members, members.solve_members)
    for line in (True, False) if options.alarm_level else ():
        jit.load(
            window_tracer(line)
            if options.window
            else record_tracer(line, bool(options.half_life), False)
        )
