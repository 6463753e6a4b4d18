"""The live page's files, and the two calls that it repeats. Those are no public interface."""

import asyncio
import contextlib
import mimetypes
import time
from collections.abc import Awaitable, Callable
from importlib import resources
from typing import Any

from aiohttp import web

from livefit.core.readings.plain import as_json
from livefit.server.access import Grant
from livefit.server.service import Service
from livefit.v1 import livefit_pb2 as pb
from livefit.web.api import grant_of
from livefit.web.overview import overview
from livefit.web.view import view
from livefit.wire.model import inference_to

_SHARE = 0.03  # Of the server's time, for all open pages together.
_SOONEST, _LATEST = 0.5, 15.0

Answer = Callable[[Service, Grant, Any], Awaitable[dict[str, Any]]]


def routes(service: Service) -> list[web.RouteDef]:
    free_at = 0.0

    def repeated(answer: Answer) -> Any:
        """The answer tells the page when to ask again, which is later the more that pages cost."""

        async def handle(request: web.Request) -> web.Response:
            nonlocal free_at
            content = await answer(service, grant_of(request, service), request.query)
            now = time.monotonic()
            free_at = min(max(free_at, now) + content.pop("cost") / _SHARE, now + _LATEST)
            return web.json_response(
                text=as_json(content | {"again": max(free_at - now, _SOONEST)})
            )

        return handle

    files = [_file(path) for path in resources.files("livefit.web").joinpath("static").iterdir()]
    return [
        *files,
        web.get("/page/streams", repeated(overview)),
        web.get("/page/view", repeated(_view)),
    ]


def _file(path: Any) -> web.RouteDef:
    body, kind = path.read_bytes(), mimetypes.guess_type(path.name)[0]

    async def handle(request: web.Request) -> web.Response:
        return web.Response(body=body, content_type=kind, charset="utf-8")

    return web.get("/" if path.name == "index.html" else f"/static/{path.name}", handle)


async def _view(service: Service, grant: Grant, query: Any) -> dict[str, Any]:
    start, name = time.perf_counter(), query.get("stream", "")
    request = pb.GetEstimateRequest(stream=name)
    classical, sample = await service.evidence(request, grant)
    with contextlib.suppress(ValueError):  # It keeps no sample.
        classical, sample = await service.evidence(request, grant, sampled=True)
    chosen, refused = classical, ""
    if (inference := query.get("inference", "classical")) != "classical":
        request.inference = inference_to(inference)
        try:
            chosen, _ = await service.evidence(request, grant)
        except ValueError as error:
            refused = f"Showing classical inference, since {error}."
    reading = min(time.perf_counter() - start, 0.002)  # The rest was waiting.
    content = await asyncio.to_thread(view, classical, chosen, sample, query)
    return content | {
        "refused": refused,
        "now": time.time(),
        "cost": content["cost"] + reading,
        "seen": service.streams.seen(name, classical),
    }
