"""livefit compile, and a server's use of it"""

import contextlib
import gc
import logging
import math
import os
import subprocess
import sys
import threading
from collections.abc import Iterator

import click

from livefit.core.kernels import entries
from livefit.core.kernels.every import every_kernel
from livefit.core.threads import in_threads

_log = logging.getLogger(__name__)


@click.command()
@click.option("--share", type=(int, int), hidden=True, help="Do the i-th of n shares.")
def compile(share: tuple[int, int] | None) -> None:
    """Compile all kernels now, as when building an image, so that no large input waits for one."""
    if share:
        os.nice(10)
        gc.disable()  # Most of what numba makes stays in use, and would be walked again and again.
        for kernel in every_kernel()[share[0] :: share[1]]:
            if not kernel.is_cached():
                kernel.load()
                gc.collect()
                gc.freeze()
            click.echo()  # It also ends this process, if its parent has gone.
        return
    if not all(kernel.is_cached() for kernel in every_kernel()):
        count = min(os.cpu_count() or 1, 4)
        in_threads(
            lambda i: subprocess.run(_command(i, count), stdout=subprocess.DEVNULL, check=True),
            range(count),
        )
    if not all(kernel.is_cached() for kernel in every_kernel()):
        raise click.ClickException("the kernels cannot be kept: name a folder in NUMBA_CACHE_DIR")


@contextlib.contextmanager
def kernels_for_serving() -> Iterator[None]:
    """Load those that are cached. Another process compiles the rest, which run slowly till then."""
    entries.policy.patience, entries.policy.prefers_cache = math.inf, False
    needed = every_kernel(with_traces=False)
    entries.load(*(kernel for kernel in needed if kernel.is_cached()))
    if entries.are_loaded(needed):
        yield
        return
    _log.info("compiling kernels for a minute or two: until then, large batches wait")
    entries.policy.is_waiting = True

    def load_as_they_come() -> None:
        assert compiler.stdout
        with compiler.stdout:
            for _, kernel in zip(compiler.stdout, every_kernel(), strict=False):
                if kernel in needed and kernel.is_cached():
                    kernel.load()
        if compiler.wait() == 0:
            entries.load(*needed)  # Perhaps no folder could keep them.
        gc.freeze()  # As the server did at its start.
        entries.policy.patience, entries.policy.is_waiting = 0, False

    compiler = subprocess.Popen(_command(0, 1), stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    threading.Thread(target=load_as_they_come, daemon=True).start()
    try:
        yield
    finally:
        compiler.kill()


def _command(share: int, shares: int) -> list[str]:
    return [sys.executable, "-m", "livefit", "compile", "--share", str(share), str(shares)]
