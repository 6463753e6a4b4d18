"""InfluxDB's routes for writing, with the statuses by which its clients decide to retry."""

import asyncio
import base64
import bisect
import contextlib
import json
import re
import time
from collections import defaultdict
from collections.abc import Coroutine, Mapping
from itertools import accumulate
from typing import Any, NamedTuple

from aiohttp import web

from livefit.agents import databases, line_protocol
from livefit.agents.series import Series
from livefit.core.kernels.entries import policy
from livefit.engine.grants import WRITE, Grant
from livefit.server.service import Service
from livefit.web import bodies
from livefit.web.agents import RETRY, body_limit, status_of
from livefit.web.offloading import in_thread_unless

PATHS = "/write", "/api/v2/write"
_VERSION = {"X-Influxdb-Version": "1.8-compatible", "X-Influxdb-Build": "livefit"}
_CODES = {400: "invalid", 401: "unauthorized", 403: "forbidden", 413: "request too large"}
_SMALL_BYTES, _QUICK_BYTES = 2**12, 2**18
# An open quote would reach into the next body.
_WHOLE_TEXTS = re.compile(rb'(?:[^"\\]|(?<==)"[^"\\\n]*(?<!=)")*+')
_MOST_TOGETHER, _MOST_LISTED, _GROUP_SECONDS = 256, 10, 0.02
_EXAMPLE = "A line looks like: disk,host=db1 used=71.5 1800000000000000000"

Fault = tuple[int, Exception]  # Where a line starts, and why it was not taken.


class Reply(NamedTuple):
    status: int = 204
    text: str = ""

    @classmethod
    def refusing(cls, status: int, message: str) -> Reply:
        """Clients of version 1 read `error`, and those of version 2 the others."""
        code = _CODES.get(status, "unavailable")
        return cls(status, json.dumps({"error": message, "code": code, "message": message}) + "\n")

    @property
    def headers(self) -> dict[str, str]:
        return _VERSION | (RETRY if self.status == 503 else {})

    def response(self) -> web.Response:
        if not self.text:
            return web.Response(status=self.status, headers=self.headers)
        return web.json_response(text=self.text, status=self.status, headers=self.headers)


_TAKEN = Reply()
Request = tuple[bytes, asyncio.Future[Reply]]


class _Settings(NamedTuple):
    """What requests must share to be parsed as one."""

    grant: Grant
    per_second: float
    database: databases.Tags


class LineDoor:
    """Small bodies that arrive together are parsed and committed as one."""

    def __init__(self, service: Service, series: Series) -> None:
        self._service, self._series = service, series
        self._waiting: dict[_Settings, list[Request]] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    def routes(self) -> list[web.RouteDef]:
        writes = (web.post(path, self._handle) for path in PATHS)
        return [*writes, web.get("/ping", _ping), web.route("*", "/query", self._query)]

    def grant(self, authorization: str, query: Mapping[str, str]) -> Grant:
        """A token may also be the password, with any user name."""
        scheme, _, token = authorization.partition(" ")
        if scheme.lower() == "basic":
            with contextlib.suppress(ValueError):
                token = base64.b64decode(token).decode().partition(":")[2]
        token = token or query.get("p", "")
        if ":" in token and not self._service.tokens.knows(token):
            token = token.partition(":")[2]
        grant = self._service.tokens.grant(f"Bearer {token}" if token else "")
        self._service.engine.authorize(grant, WRITE)
        return grant

    def write(self, grant: Grant, query: Mapping[str, str], body: bytes) -> asyncio.Future[Reply]:
        precision = query.get("precision") or "ns"
        if not (per_second := line_protocol.PRECISIONS.get(precision)):
            raise ValueError("precision must be one of ns, us, ms, s, m and h")
        settings = _Settings(grant, per_second, databases.tags_of_query(query))
        answer = asyncio.get_running_loop().create_future()
        if len(body) > _SMALL_BYTES or (b'"' in body and not _WHOLE_TEXTS.fullmatch(body)):
            self._spawn(self._answer(settings, [(body, answer)]))
        elif (waiting := self._waiting.get(settings)) is None:
            self._waiting[settings] = [(body, answer)]
            self._spawn(self._answer_in_groups(settings))
        else:
            waiting.append((body, answer))
        return answer

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)
        return task

    async def _handle(self, request: web.Request) -> web.Response:
        try:
            grant = self.grant(request.headers.get("Authorization", ""), request.query)
            body = await bodies.unpacked(request, body_limit(self._service))
            return (await self.write(grant, request.query, body)).response()
        except Exception as error:
            return Reply.refusing(*status_of(error)).response()

    async def _query(self, request: web.Request) -> web.Response:
        """Telegraf creates its database before it writes."""
        text = request.query.get("q") or str((await request.post()).get("q", ""))
        if re.match(r"\s*create\s+database\s", text, re.IGNORECASE):
            return Reply(200, '{"results": [{"statement_id": 0}]}\n').response()
        return Reply.refusing(
            400, "livefit takes InfluxDB's writes, but not its queries"
        ).response()

    async def _answer_in_groups(self, settings: _Settings) -> None:
        waiting = self._waiting[settings]
        while waiting:
            count = 0
            while count < len(waiting) < _MOST_TOGETHER:  # Each turn of the loop may bring more.
                count = len(waiting)
                await asyncio.sleep(0)
            group, waiting[:_MOST_TOGETHER] = waiting[:_MOST_TOGETHER], []
            # A group whose fleet is busy must not hold up the next.
            answering = self._spawn(self._answer(settings, group))
            await asyncio.wait([answering], timeout=_GROUP_SECONDS)
        del self._waiting[settings]

    async def _answer(self, settings: _Settings, group: list[Request]) -> None:
        texts = [body for body, _ in group]
        starts = [*accumulate((len(each) + 1 for each in texts), initial=0)]
        faults = defaultdict(list)
        try:
            found, unlisted = await self._feed(settings, b"\n".join(texts))
            for start, error in found:
                i = bisect.bisect_right(starts, start) - 1
                faults[i].append((start - starts[i], error))
            replies = [
                _reply(t, faults[i], unlisted) if i in faults else _TAKEN
                for i, t in enumerate(texts)
            ]
        except Exception as error:
            replies = [Reply.refusing(*status_of(error))] * len(group)
        for (_, answer), reply in zip(group, replies, strict=True):
            if not answer.done():
                answer.set_result(reply)

    async def _feed(self, settings: _Settings, body: bytes) -> tuple[list[Fault], int]:
        """Also returns how many more lines are bad."""
        (grant, per_second, database), now = settings, time.time()
        is_quick = len(body) < _QUICK_BYTES and not policy.is_waiting
        found, bad, count = await in_thread_unless(
            is_quick, line_protocol.parse, body, per_second, now, database
        )
        samples, predictors, order, unreadable = await self._series.sort(found, now)
        assert found.lines is not None
        faults = {start: SyntaxError(why) for start, why in bad}
        faults |= {int(found.lines[i]): SyntaxError(why) for i, why in unreadable}
        refused = await self._service.engine.add_samples(grant, samples, predictors)
        lost = {start: e for rows, e in refused for start in found.lines[order[rows]].tolist()}
        return sorted((lost | faults).items(), key=lambda fault: fault[0]), count - len(bad)


def _reply(body: bytes, faults: list[Fault], unlisted: int) -> Reply:
    """The rest was taken, and InfluxDB's words for that tell clients not to send it again."""
    refusals = {id(error): error for _, error in faults if not isinstance(error, SyntaxError)}
    statuses = {number: status_of(error, is_partial=True) for number, error in refusals.items()}
    status, message = max(statuses.values(), default=(400, ""))
    if status != 400:
        return Reply.refusing(status, message)
    lines = [
        f"line {body.count(10, 0, start) + 1}: {statuses.get(id(error), (0, error))[1]}"
        for start, error in faults[:_MOST_LISTED]
    ]
    heading = "partial write: " + "unable to parse " * (not refusals)
    ending = f" dropped={len(faults) + unlisted}" + f". {_EXAMPLE}" * (not refusals)
    return Reply.refusing(400, heading + "; ".join(lines) + ending)


async def _ping(request: web.Request) -> web.Response:
    return _TAKEN.response()
