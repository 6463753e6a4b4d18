"""The live page's files, and the two calls that it repeats. Those are no public interface."""

import asyncio
import mimetypes
import time
from collections.abc import Awaitable, Callable
from importlib import resources
from typing import Any

from aiohttp import web

from livefit.core.display.json_text import as_json
from livefit.engine.engine import Engine
from livefit.engine.grants import Grant
from livefit.server.service import Service
from livefit.web.api import grant_of
from livefit.web.view import view

_SHARE = 0.03  # All open pages together get this much of the server's time.
_SOONEST, _LATEST = 0.5, 15.0
_PAGE, _FARTHEST = 50, 10_000

Answer = Callable[[Engine, Grant, Any], Awaitable[dict[str, Any]]]


def routes(service: Service) -> list[web.RouteDef]:
    free_at = 0.0

    def repeated(answer: Answer) -> Any:
        """The answer tells the page when to ask again, which is later the more that pages cost."""

        async def handle(request: web.Request) -> web.Response:
            nonlocal free_at
            content = await answer(service.engine, grant_of(request, service), request.query)
            now = time.monotonic()
            free_at = min(max(free_at, now) + content.pop("cost") / _SHARE, now + _LATEST)
            content["again"] = max(free_at - now, _SOONEST)
            return web.json_response(text=as_json(content))

        return handle

    files = map(_file, resources.files("livefit.web").joinpath("static").iterdir())
    calls = {"/page/streams": _overview, "/page/view": _view}
    return [*files, *(web.get(path, repeated(answer)) for path, answer in calls.items())]


def _file(path: Any) -> web.RouteDef:
    body, kind = path.read_bytes(), mimetypes.guess_type(path.name)[0]

    async def handle(request: web.Request) -> web.Response:
        return web.Response(body=body, content_type=kind, charset="utf-8")

    return web.get("/" if path.name == "index.html" else f"/static/{path.name}", handle)


async def _overview(engine: Engine, grant: Grant, query: Any) -> dict[str, Any]:
    offset = min(max(int(query.get("offset", 0)), 0), _FARTHEST)
    order = query.get("sort", "name"), query.get("descending") == "true"
    listing = engine.listing(grant)
    rows, total, seconds = await listing.ranked(query.get("search", ""), *order, offset + _PAGE)
    page = [{"name": name, **figures._asdict()} for name, figures in rows[offset:]]
    cost = seconds + 0.001
    return {"streams": page, "total": total, "offset": offset, "now": time.time(), "cost": cost}


async def _view(engine: Engine, grant: Grant, query: Any) -> dict[str, Any]:
    start, inference = time.perf_counter(), query.get("inference", "classical")
    found, seen = await engine.inspect(grant, query.get("stream", ""), inference)
    reading = min(time.perf_counter() - start, 0.002)  # The rest was waiting.
    content = await asyncio.to_thread(view, found, query)
    content["cost"] += reading
    refused = f"Showing classical inference, since {found.refusal}." if found.refusal else ""
    return content | {"refused": refused, "now": time.time(), "seen": seen}
