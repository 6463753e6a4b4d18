"""What the doors for agents share, and the one for Prometheus' remote write."""

import time

from aiohttp import web

from livefit.agents import remote_write
from livefit.agents.series import Series
from livefit.core.kernels.entries import policy
from livefit.engine.grants import WRITE
from livefit.engine.limits import MIB
from livefit.errors import LimitError
from livefit.server.refusals import refusal
from livefit.server.service import Service
from livefit.web import bodies
from livefit.web.api import grant_of
from livefit.web.offloading import in_thread_unless

REMOTE_WRITE = "/api/v1/write"
RETRY = {"Retry-After": "5"}
# Agents send a request again after a 5xx, and give it up after any other.
_STATUSES = {"UNAUTHENTICATED": 401, "PERMISSION_DENIED": 403, "UNAVAILABLE": 503, "ABORTED": 503}
_QUICK_BYTES = 2**17


def body_limit(service: Service) -> int:
    """Their text is several times as long as a message with the same rows."""
    return 8 * service.engine.limits.max_message * MIB


def status_of(error: Exception, is_partial: bool = False) -> tuple[int, str]:
    if isinstance(error, web.RequestPayloadError | ConnectionResetError):
        error = ValueError("the body was cut short or damaged")
    code, message = refusal(error)
    if isinstance(error, LimitError) and not is_partial:
        return 413, message
    return 500 if code.name == "INTERNAL" else _STATUSES.get(code.name, 400), message


def remote_write_route(service: Service, series: Series) -> web.RouteDef:
    async def write(request: web.Request) -> tuple[int, str]:
        service.engine.authorize(grant := grant_of(request, service), WRITE)
        if "io.prometheus.write.v2" in request.headers.get("Content-Type", ""):
            return 415, "livefit takes remote write 1.0"
        body = await bodies.read(request, most := body_limit(service))
        is_quick = len(body) < _QUICK_BYTES and not policy.is_waiting
        found, declared = await in_thread_unless(is_quick, remote_write.parse, body, most)
        samples, predictors, _, unreadable = await series.sort(found, time.time())
        refused = await service.engine.add_samples(grant, samples, predictors, declared)
        problems = [status_of(error, is_partial=True) for _, error in refused]
        return max([*problems, *((400, why) for _, why in unreadable[:1])], default=(204, ""))

    async def handle(request: web.Request) -> web.Response:
        try:
            status, message = await write(request)
        except Exception as error:
            status, message = status_of(error)
        text = f"{message}\n" if message else None
        return web.Response(status=status, text=text, headers=RETRY if status == 503 else None)

    return web.post(REMOTE_WRITE, handle)
