"""Serve a `Service` over HTTP, and keep other sites' pages away from it."""

import contextlib
import logging
from collections.abc import AsyncIterator
from urllib.parse import urlsplit

from aiohttp import web
from aiohttp.typedefs import Handler

from livefit.engine.limits import MIB
from livefit.errors import AccessError
from livefit.server.access import Tls
from livefit.server.service import Service
from livefit.web import api, page, prometheus
from livefit.web.selection import Selection
from livefit.wire import calls

_GRACE_SECONDS = 1.0
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
# aiohttp's log would quote malformed requests, and so perhaps a token.
_SILENT = logging.Logger("livefit.http", logging.CRITICAL)


def _check_sender(request: web.Request, only_loopback: bool) -> None:
    """A browser sends any site's requests to loopback, and lets a site give that its own name."""
    host, headers = request.headers.get("Host", ""), request.headers
    if only_loopback and host and not calls.is_loopback(urlsplit(f"//{host}").hostname or ""):
        raise AccessError("a server without tokens answers only to localhost or its address")
    # A proxy may rewrite Host, and the page asks for its scripts with an Origin. They hold no data.
    public = request.path.startswith("/static/")
    foreign = not public and "Origin" in headers and urlsplit(headers["Origin"]).netloc != host
    # Following a link to the page is harmless.
    fetched = headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin")
    if foreign or (fetched and request.path != "/"):
        raise AccessError("pages of other origins may not call this server")
    if request.method in ("POST", "PUT", "PATCH") and request.content_type != "application/json":
        raise web.HTTPUnsupportedMediaType(
            text="send 'Content-Type: application/json', as curl --json does"
        )


def application(service: Service, selected: list[Selection], loopback: bool) -> web.Application:
    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        try:
            _check_sender(request, loopback and not service.tokens)
            return await handler(request)
        except Exception as error:
            return api.failure(error, service)

    async def secure(request: web.Request, response: web.StreamResponse) -> None:
        response.headers.update(_HEADERS)

    most = service.engine.limits.max_message * MIB
    app = web.Application(middlewares=[guard], client_max_size=most)
    app.on_response_prepare.append(secure)
    app.add_routes([*api.routes(service), *page.routes(service)])
    app.add_routes([prometheus.route(service, selected)])
    return app


@contextlib.asynccontextmanager
async def serving(
    service: Service, host: str, port: int, tls: Tls | None, selected: list[Selection]
) -> AsyncIterator[int]:
    """Serve until the block ends, and yield the port. Raises OSError if it cannot listen."""
    app = application(service, selected, calls.is_loopback(host))
    runner = web.AppRunner(
        app,
        logger=_SILENT,
        access_log=None,
        handler_cancellation=True,
        shutdown_timeout=_GRACE_SECONDS,
    )
    await runner.setup()
    try:
        context = tls.context() if tls else None
        await web.TCPSite(runner, host.strip("[]"), port, ssl_context=context, backlog=1024).start()
        yield runner.addresses[0][1]
    finally:
        service.engine.end_watches()
        await runner.cleanup()
