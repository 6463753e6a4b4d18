"""All the kernels, to compile them ahead of need."""

import importlib
import pkgutil
from itertools import product

from livefit.core.kernels import members, trace, window_trace
from livefit.core.kernels.entries import ENTRIES, Entry


def every_kernel(with_traces: bool = True) -> list[Entry]:
    """A server makes no traces."""
    for module in pkgutil.iter_modules(importlib.import_module(__package__).__path__):
        if module.name != "native":
            importlib.import_module(f"{__package__}.{module.name}")
    for line in (True, False):
        members.learner(line)
        window_trace.window_tracer(line)
    for fades, after in product((True, False), repeat=2):
        trace.record_tracer(True, fades, after)
    trace.record_tracer(False, False, False)
    traces = [trace.record_tracer(True, fades, True) for fades in (True, False)]
    return [kernel for kernel in ENTRIES if with_traces or kernel not in traces]
