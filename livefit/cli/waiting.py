"""Use the time that reading and compiling take, and say what is taking it."""

import functools
import queue
import sys
import threading
from collections.abc import Iterable, Iterator
from typing import Any

import click

lazy from livefit.core.kernels.entries import policy
lazy from livefit.files.source import Source

_AHEAD = 12
_LARGE_FILE = 2**24


def read_ahead[Item](items: Iterable[Item]) -> Iterator[Item]:
    """Starts at once in a thread, which gets its first batches ready while the core is imported."""
    ready: queue.Queue[Any] = queue.Queue(_AHEAD)

    def work() -> None:
        try:
            for item in items:
                ready.put(item)
            ready.put(StopIteration())
        except BaseException as error:
            ready.put(error)

    def take() -> Any:
        if isinstance(item := ready.get(), BaseException):
            raise item
        return item

    threading.Thread(target=work, daemon=True).start()
    return iter(take, None)


def with_progress[Item](items: Iterable[Item], source: Source) -> Iterator[Item]:
    size = source.size or 0
    hidden = size < _LARGE_FILE or not sys.stderr.isatty()
    with click.progressbar(length=size, label="Reading", file=sys.stderr, hidden=hidden) as bar:
        for item in items:
            yield item
            if not hidden:
                bar.update(source.file.tell() - bar.pos)


def use_kernels_once() -> None:
    """Spare a small file the loading of kernels. If any has to be compiled, say so once."""

    @functools.cache
    def announce() -> None:
        click.echo("Compiling for a first large input: it takes 10 to 30 seconds...", err=True)

    policy.prefers_cache, policy.on_compiling = False, announce
