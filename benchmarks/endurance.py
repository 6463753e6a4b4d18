"""The long runs behind docs/scale.md. Name some, or none for all: about an hour and a half."""

import functools
import sys
import tempfile
from pathlib import Path

import numpy as np

from tests import faults, load


def through(fault):
    def run(folder):
        sent, miscounted, error = fault(folder, 200)
        return f"{sent:,} rows sent, {miscounted} lost or doubled, relative error {error:.0e}"

    return run


def soak(folder, **sizes):
    counted, watched, times, memory = load.soak(folder, **sizes)
    median, p99 = np.quantile(times, [0.5, 0.99]) * 1000
    own, mapped = (
        " ".join(f"{part.max():.0f}" for part in np.array_split(kind, 10)) for kind in memory.T
    )
    return (
        f"{counted:,} readings, {watched} watchers; fit takes {median:.1f} ms, p99 {p99:.1f} ms; "
        f"its own MiB in each tenth of the run: {own}; those of mapped files: {mapped}"
    )


def restart(folder):
    seconds = load.restart(folder, members=10**6, streams=20_000)
    size = sum(path.stat().st_size for path in folder.iterdir()) / 1e9
    return ", ".join(f"{kind} after {s:.1f} s" for kind, s in seconds.items()) + f"; {size:.1f} GB"


RUNS = {name: through(getattr(faults, name)) for name in ("killing", "cutting", "filling")}
RUNS |= {
    "soak": functools.partial(soak, sensors=1000, watchers=200, seconds=600),
    "doors": functools.partial(soak, sensors=100, watchers=20, seconds=3600, at_each_door=20),
    "restart": restart,
}

if __name__ == "__main__":
    for name in sys.argv[1:] or RUNS:
        with tempfile.TemporaryDirectory() as folder:
            print(f"{name}: {RUNS[name](Path(folder))}", flush=True)
