"""The life of a server process: recover, serve until a signal, and close the store."""

import asyncio
import contextlib
import ctypes
import gc
import platform
import resource
import signal
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from livefit.errors import ServerError
from livefit.server import grpc_front
from livefit.server.access import Tls, Tokens
from livefit.server.limits import Limits
from livefit.server.service import Service
from livefit.server.store import Store


class Settings(NamedTuple):
    listen: tuple[str, int]
    data: Path | None
    tls: Tls | None
    tokens: Tokens
    limits: Limits
    producer_expiry: float


async def run(settings: Settings, say: Callable[[str], None]) -> None:
    """The port opens only after recovery, so health cannot say SERVING before."""
    host, port = settings.listen
    _tune_process()
    with _listening(host, port):
        grpc_front.require_free(host, port)
    store = Store(settings.data) if settings.data else None
    service = Service(store, settings.limits, settings.tokens, settings.producer_expiry)
    gc.freeze()  # Else each full collection walks all that numba made, while calls wait.
    loop, stop = asyncio.get_running_loop(), asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, stop.set)
    async with contextlib.AsyncExitStack() as running:
        running.push_async_callback(_let_calls_end)
        service.streams.start()
        running.push_async_callback(service.streams.close)
        with _listening(host, port):
            port = await running.enter_async_context(
                grpc_front.serving(service, host, port, settings.tls)
            )
        count = len(service.streams.catalogue.entries)
        kept = f"{count:,} streams and fleets in {settings.data}" if store else "in memory"
        say(f"livefit is serving on {host}:{port} ({kept})")
        await stop.wait()


@contextlib.contextmanager
def _listening(host: str, port: int) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ServerError(
            f"cannot listen on {host}:{port}: {error.strerror}. Choose another with --listen."
        ) from None


async def _let_calls_end() -> None:
    """gRPC logs a traceback for each call that the closing loop has to cancel."""
    if ending := asyncio.all_tasks() - {asyncio.current_task()}:
        await asyncio.wait(ending, timeout=1)


def _tune_process() -> None:
    # Each sensor takes a descriptor, and the usual soft limit is 1,024.
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    with contextlib.suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    # glibc gives each large message's memory back and faults it in again, a third of bulk time.
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        ctypes.CDLL(None).mallopt(trim_threshold, 64 * 2**20)
        ctypes.CDLL(None).mallopt(mmap_threshold, 16 * 2**20)
