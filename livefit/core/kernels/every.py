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
    traces: list[object] = []
    for line, fades in product((True, False), repeat=2):
        members.learner(line)
        window_trace.window_tracer(line)
        trace.record_tracer(line, fades, False)
        traces.append(trace.record_tracer(line, fades, True))
    return [kernel for kernel in ENTRIES if with_traces or kernel not in traces]
