"""The life of a server process: recover, serve until a signal, and close the store."""

import asyncio
import contextlib
import gc
import resource
import signal
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from livefit.cli.compiling import kernels_for_serving
from livefit.engine.alerts import Thresholds
from livefit.engine.limits import Limits
from livefit.engine.rules import Rule
from livefit.engine.store import Store
from livefit.errors import ServerError
from livefit.server import grpc_front
from livefit.server.access import Tls, Tokens
from livefit.server.service import Service
from livefit.web import alertmanager, front
from livefit.web.selection import Selection


class Settings(NamedTuple):
    listen: tuple[str, int]
    data: Path | None
    tls: Tls | None
    tokens: Tokens
    limits: Limits
    producer_expiry: float
    http: tuple[str, int] | None
    metrics: list[Selection]
    rules: list[Rule]
    alerting: tuple[str, Thresholds, float] | None  # Also the URL, and the pause between looks.


async def run(settings: Settings, say: Callable[[str], None]) -> None:
    """The port opens only after recovery, so health cannot say SERVING before."""
    host, port = settings.listen
    _allow_many_connections()
    for flag, address in (("--listen", settings.listen), ("--http", settings.http)):
        if address:
            with _listening(*address, flag):
                grpc_front.require_free(*address)
    store = Store(settings.data) if settings.data else None
    service = Service(
        store, settings.limits, settings.tokens, settings.producer_expiry, settings.rules
    )
    loop, stop = asyncio.get_running_loop(), asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, stop.set)
    async with contextlib.AsyncExitStack() as running:
        running.enter_context(kernels_for_serving())
        _keep_pauses_short()
        running.push_async_callback(_let_calls_end)
        await running.enter_async_context(service.engine.running())
        with _listening(host, port, "--listen"):
            grpc_server = grpc_front.serving(service, host, port, settings.tls)
            port = await running.enter_async_context(grpc_server)
        also = ""
        if settings.http:
            with _listening(*settings.http, "--http"):
                http_server = front.serving(service, *settings.http, settings.tls, settings.metrics)
                bound = await running.enter_async_context(http_server)
            also = f" and http{'s' * bool(settings.tls)}://{settings.http[0]}:{bound}"
        if settings.alerting:
            informing = alertmanager.keep_informed(service.engine, *settings.alerting)
            running.callback(asyncio.create_task(informing).cancel)
        count = service.engine.stream_count
        kept = f"{count:,} streams and fleets in {settings.data}" if store else "in memory"
        say(f"livefit is serving on {host}:{port}{also} ({kept})")
        await stop.wait()


@contextlib.contextmanager
def _listening(host: str, port: int, flag: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ServerError(
            f"cannot listen on {host}:{port}: {error.strerror}. Choose another with {flag}."
        ) from None


async def _let_calls_end() -> None:
    """gRPC logs a traceback for each call that the closing loop has to cancel."""
    if ending := asyncio.all_tasks() - {asyncio.current_task()}:
        await asyncio.wait(ending, timeout=1)


def _keep_pauses_short() -> None:
    gc.freeze()  # Else each full collection walks all that numba made, while calls wait.
    gc.set_threshold(10_000, 3, 30)  # Calls in progress are no garbage, and can be thousands.
    sys.setswitchinterval(0.0005)  # Each system call of the event loop waits so long for a thread.


def _allow_many_connections() -> None:
    # Each sensor takes a descriptor, and the usual soft limit is 1,024.
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    with contextlib.suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
