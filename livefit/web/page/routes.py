"""The page's addresses, and the pace at which it may ask."""

import mimetypes
from collections.abc import Awaitable, Callable
from importlib import resources
from typing import Any

from aiohttp import web

from livefit.core.display.json_text import as_json
from livefit.engine.grants import READ, Grant
from livefit.engine.listing import Listing
from livefit.engine.rationing import Budget, Rationed
from livefit.server.service import Service
from livefit.web.api import grant_of
from livefit.web.page import overview, view
from livefit.web.page.query import Query

# Of the server's time, the answers to all open pages get one share, and their surveys another.
_ANSWERS_SHARE, _SURVEYS_SHARE = 0.025, 0.025
_SOONEST, _LATEST = 0.5, 20.0
_CALL_SECONDS = 0.001  # About what a call costs on the event loop.

Answer = Callable[[Grant, Listing, Query], Awaitable[dict[str, Any]]]


def add_to(app: web.Application, service: Service) -> None:
    engine, surveys = service.engine, Rationed(_SURVEYS_SHARE)
    budget = Budget(_ANSWERS_SHARE, _LATEST)

    def repeated(answer: Answer) -> Any:
        """The answer tells the page when to ask again, which is later the more that pages cost."""

        async def handle(request: web.Request) -> web.Response:
            listing = engine.listing(grant := grant_of(request, service))
            content = await answer(grant, listing, Query(request.query))
            budget.spend(listing.seconds + _CALL_SECONDS)
            content |= {"again": max(budget.wait_for(), _SOONEST), "prefix": grant.prefix}
            return web.json_response(text=await listing.in_thread(as_json, content))

        return handle

    def streams(grant: Grant, listing: Listing, query: Query) -> Awaitable[dict[str, Any]]:
        # A token for some of a fleet's members may see the fleet's page, with just those.
        if query.fleet and not grant.prefix.startswith(f"{query.fleet}/"):
            engine.authorize(grant, READ, query.fleet, True)
        return overview.overview(listing, surveys, query)

    def stream(grant: Grant, listing: Listing, query: Query) -> Awaitable[dict[str, Any]]:
        engine.authorize(grant, READ, query.stream)
        return view.view(listing, query)

    async def close(_: web.Application) -> None:
        surveys.close()

    app.add_routes(map(_file, resources.files("livefit.web").joinpath("static").iterdir()))
    app.router.add_get("/page/streams", repeated(streams))
    app.router.add_get("/page/view", repeated(stream))
    app.on_cleanup.append(close)


def _file(path: Any) -> web.RouteDef:
    body, kind = path.read_bytes(), mimetypes.guess_type(path.name)[0]

    async def handle(request: web.Request) -> web.Response:
        return web.Response(body=body, content_type=kind, charset="utf-8")

    return web.get("/" if path.name == "index.html" else f"/static/{path.name}", handle)
