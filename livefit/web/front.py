"""Serve a `Service` over HTTP."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator

from aiohttp import web
from aiohttp.typedefs import Handler

from livefit.agents.series import Series
from livefit.engine.limits import MIB
from livefit.server.access import Tls
from livefit.server.service import Service
from livefit.web import agents, api, guard, prometheus
from livefit.web.express import Express
from livefit.web.influx import LineDoor
from livefit.web.page import routes as page
from livefit.web.selection import Selection
from livefit.wire import calls

_GRACE_SECONDS = 1.0
# aiohttp's log would quote malformed requests, and so perhaps a token.
_SILENT = logging.Logger("livefit.http", logging.CRITICAL)


def application(
    service: Service, selected: list[Selection], only_loopback: bool, for_agents: list[web.RouteDef]
) -> web.Application:
    @web.middleware
    async def guarded(request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            guard.check_sender(request, only_loopback)
            return await handler(request)
        except Exception as error:
            return api.failure(error)

    async def secure(request: web.Request, response: web.StreamResponse) -> None:
        response.headers.update(guard.HEADERS)

    async def health(request: web.Request) -> web.Response:
        if service.engine.is_disk_failing:
            return web.Response(text="the disk refuses writes\n", status=503)
        return web.Response(text="ok\n")

    most = service.engine.limits.max_message * MIB
    app = web.Application(middlewares=[guarded], client_max_size=most)
    app.on_response_prepare.append(secure)
    app.add_routes(api.routes(service))
    page.add_to(app, service)
    app.add_routes([prometheus.route(service, selected), *for_agents, web.get("/healthz", health)])
    return app


@contextlib.asynccontextmanager
async def serving(
    service: Service, host: str, port: int, tls: Tls | None, selected: list[Selection]
) -> AsyncIterator[int]:
    """Serve until the block ends, and yield the port. Raises OSError if it cannot listen."""
    only_loopback = calls.is_loopback(host) and not service.tokens
    lines = LineDoor(service, series := Series(service.engine.rules))
    for_agents = [*lines.routes(), agents.remote_write_route(service, series)]
    runner = web.AppRunner(
        application(service, selected, only_loopback, for_agents),
        logger=_SILENT,
        access_log=None,
        auto_decompress=False,  # It would unpack the body of a caller who has no token.
        handler_cancellation=True,
        shutdown_timeout=_GRACE_SECONDS,
    )
    await runner.setup()
    assert runner.server
    express = Express(service, lines, only_loopback, runner.server)
    loop = asyncio.get_running_loop()
    async with contextlib.AsyncExitStack() as running:
        running.push_async_callback(runner.cleanup)
        running.callback(service.engine.end_watches)
        running.callback(express.close)
        running.callback(asyncio.create_task(express.close_idle()).cancel)
        context = tls.context() if tls else None
        listener = await loop.create_server(
            express, host.strip("[]"), port, ssl=context, backlog=1024
        )
        running.callback(listener.close)
        yield listener.sockets[0].getsockname()[1]
