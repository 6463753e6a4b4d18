"""livefit compile, and a server's use of it"""

import contextlib
import gc
import logging
import math
import os
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Iterator

import click

from livefit.core.kernels import entries
from livefit.core.kernels.every import every_kernel
from livefit.core.threads import in_threads

_log = logging.getLogger(__name__)


@click.command()
@click.option("--worker", is_flag=True, hidden=True, help="Compile those named on standard input.")
def compile(worker: bool) -> None:
    """Compile all kernels now, as when building an image, so that no large input waits for one."""
    if worker:
        _work()
        return
    # The slowest go first, so that the processes meet among quick ones and end together.
    kernels = sorted(every_kernel(), key=lambda kernel: kernel.function.__name__ != "trace_window")
    missing = deque(kernel for kernel in kernels if not kernel.is_cached())

    def compile_from_one_end(number: int) -> None:
        # Neighbours call the same functions, which each process has to compile for itself.
        take = missing.pop if number % 2 else missing.popleft
        with _start_worker() as process, contextlib.suppress(IndexError):
            while _compile_in(process, take()):
                pass
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, process.args)

    if missing:
        in_threads(compile_from_one_end, range(min(os.process_cpu_count() or 1, 4, len(missing))))
    if not all(kernel.is_cached() for kernel in kernels):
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
        with compiler:
            for kernel in needed:
                if _compile_in(compiler, kernel) and kernel.is_cached():
                    kernel.load()
        if compiler.wait() == 0:
            entries.load(*needed)  # Perhaps no folder could keep them.
        gc.freeze()  # As the server did at its start.
        entries.policy.patience, entries.policy.is_waiting = 0, False

    compiler = _start_worker(stderr=subprocess.DEVNULL)
    threading.Thread(target=load_as_they_come, daemon=True).start()
    try:
        yield
    finally:
        compiler.kill()


def _start_worker(stderr: int | None = None) -> subprocess.Popen[bytes]:
    command, pipe = [sys.executable, "-m", "livefit", "compile", "--worker"], subprocess.PIPE
    return subprocess.Popen(command, bufsize=0, stdin=pipe, stdout=pipe, stderr=stderr)


def _compile_in(worker: subprocess.Popen[bytes], kernel: entries.Entry) -> bool:
    """Returns False if the worker has ended."""
    assert worker.stdin
    assert worker.stdout
    with contextlib.suppress(BrokenPipeError):
        worker.stdin.write(f"{_name_of(kernel)}\n".encode())
    return bool(worker.stdout.readline())


def _work() -> None:
    """Answer each name with an empty line. The input also ends if the parent has gone."""
    os.nice(10)
    gc.disable()  # Most of what numba makes stays in use, and would be walked again and again.
    kernels = {_name_of(kernel): kernel for kernel in every_kernel()}
    for line in sys.stdin:
        if not (kernel := kernels[line.strip()]).is_cached():
            kernel.load()
            gc.collect()
            gc.freeze()
        click.echo()


def _name_of(kernel: entries.Entry) -> str:
    return f"{kernel.function.__module__}.{kernel.function.__qualname__}"
