"""What the server does, whatever the transport. The proto file documents each method.

Each takes a request and the caller's grant, which `_look` and `_submit` check.
"""

import asyncio
import contextlib
import inspect
import logging
import re
import time
from collections.abc import AsyncIterator, Callable
from typing import Any

from livefit.core.inputs.keys import parse_key
from livefit.core.model import Model
from livefit.core.options import Options
from livefit.core.states.fleet_state import FleetState
from livefit.errors import OptionsConflictError, StreamNotFoundError
from livefit.server import metrics, writes
from livefit.server.access import ADMIN, READ, WRITE, Grant, Tokens
from livefit.server.limits import MIB, Limits
from livefit.server.logs import as_message, refusal
from livefit.server.pipeline import in_order
from livefit.server.producers import source_of
from livefit.server.reads import Reads
from livefit.server.store import Store
from livefit.server.streams import Outcome, Streams
from livefit.server.writes import Action, Held, Write
from livefit.v1 import livefit_pb2 as pb
from livefit.wire import calls
from livefit.wire.model import (
    model_to,
    options_from,
)
from livefit.wire.rows import rows_from

_NO_ORIGIN = pb.Origin()

_log = logging.getLogger(__name__)


class Service(Reads):
    def __init__(
        self, store: Store | None, limits: Limits, tokens: Tokens, producer_expiry: float
    ) -> None:
        """Checks the whole store, and loads the kernels that it needs so that no call waits."""
        super().__init__(Streams(store, limits, producer_expiry), limits)
        self.tokens = tokens
        self._arriving = 0  # Bytes of summaries on their way in.

    def method(self, name: str) -> Callable[[Any, Grant], Any]:
        """The one that serves the proto's method of this name."""
        act = getattr(self, re.sub("(?<=.)([A-Z])", r"_\1", name).lower())
        if inspect.isasyncgenfunction(act):
            return act  # type: ignore[no-any-return]
        latency = metrics.CALLS.labels(name)

        async def timed(request: Any, grant: Grant) -> Any:
            start = time.perf_counter()
            answer = await act(request, grant)
            if not getattr(request, "known_version", 0):  # Waiting for a change is no latency.
                latency.observe(time.perf_counter() - start)
            return answer

        return timed

    async def create_stream(
        self, request: pb.CreateStreamRequest, grant: Grant
    ) -> pb.CreateStreamResponse:
        name = request.stream
        grant.require(READ, name)
        key = self.streams.catalogue.locate(name)[1]
        if key is None:
            calls.check_name(name)
        else:
            fleet = name.partition("/")[0]
            _require_options(name, await self.streams.read(fleet, lambda s: s.model), request, True)
            parse_key(key)
        model = await self._open(name, False, request, grant)
        return pb.CreateStreamResponse(model=model, member=self._is_member(name))

    async def create_fleet(
        self, request: pb.CreateFleetRequest, grant: Grant
    ) -> pb.CreateFleetResponse:
        name = calls.check_fleet_name(request.fleet)
        return pb.CreateFleetResponse(model=await self._open(name, True, request, grant))

    async def delete_stream(
        self, request: pb.DeleteStreamRequest, grant: Grant
    ) -> pb.DeleteStreamResponse:
        await self._wipe(Action.DELETE, request, grant)
        return pb.DeleteStreamResponse()

    async def reset_stream(
        self, request: pb.ResetStreamRequest, grant: Grant
    ) -> pb.ResetStreamResponse:
        return pb.ResetStreamResponse(model=await self._wipe(Action.RESET, request, grant))

    async def open_producer(
        self, request: pb.OpenProducerRequest, grant: Grant
    ) -> pb.OpenProducerResponse:
        grant.require(WRITE)
        return pb.OpenProducerResponse(producer=await self.streams.producers.issue())

    async def close_producer(
        self, request: pb.CloseProducerRequest, grant: Grant
    ) -> pb.CloseProducerResponse:
        grant.require(WRITE)
        self.streams.producers.release(request.producer)
        return pb.CloseProducerResponse()

    async def get_position(
        self, request: pb.GetPositionRequest, grant: Grant
    ) -> pb.GetPositionResponse:
        name = request.stream
        await self._look(grant, name, lambda _: None)  # It waits for a commit that is under way.
        key = self.streams.catalogue.locate(name)[1]
        source = source_of(pb.Origin(named=request.named), name, key)
        mark = self.streams.producers.mark(source, name if key is None else name.partition("/")[0])
        return pb.GetPositionResponse(position=mark.position, checksum=mark.checksum)

    async def add_rows(self, request: pb.AddRowsRequest, grant: Grant) -> pb.AddRowsResponse:
        return pb.AddRowsResponse(receipt=(await _outcome(self._add(request, grant)[0])).receipt)

    async def create_and_add(self, request: pb.AddRowsRequest, grant: Grant) -> pb.AddRowsResponse:
        """As `add_rows`, for a stream or a fleet that it makes, unless the rows are refused."""
        name, fleet = request.stream, request.rows.HasField("keys")
        if (key := self.streams.catalogue.locate(name)[1]) is not None:
            parse_key(key)
        else:
            (calls.check_fleet_name if fleet else calls.check_name)(name)
            self.limits.check("max_name", len(name))
        options = Options.parse({}, fleet)
        self.limits.check("max_sample", 0 if key is not None else options.sample)
        answer = self._add(request, grant, Model.blank(options))[0]
        return pb.AddRowsResponse(receipt=(await _outcome(answer)).receipt)

    async def stream_rows(
        self, requests: AsyncIterator[pb.StreamRowsRequest], grant: Grant
    ) -> AsyncIterator[pb.StreamRowsResponse]:
        grant.require(WRITE)
        async with contextlib.aclosing(
            in_order(requests, lambda r: self._add(r, grant))
        ) as results:
            async for result in results:
                if isinstance(result, Outcome):
                    yield pb.StreamRowsResponse(receipt=result.receipt)
                else:
                    yield pb.StreamRowsResponse(refusal=as_message(*refusal(result)))

    async def merge_summary(
        self, requests: AsyncIterator[pb.MergeSummaryRequest], grant: Grant
    ) -> pb.MergeSummaryResponse:
        grant.require(WRITE)
        first, summary = None, bytearray()
        try:
            async for request in requests:
                first = first or request
                summary += request.summary
                self._arriving += len(request.summary)
                self._require(grant, WRITE, first.stream)
                self.limits.check("max_message", len(request.summary) / MIB)
                self.limits.check("max_summary", len(summary) / MIB)
                self.limits.check("max_memory", self._arriving / MIB)
            if first is None:
                raise ValueError("summary is needed")
            whole: bytes | bytearray = summary
            if first.lengths:
                whole = await asyncio.to_thread(writes.joined, summary, first.lengths, self._room)
            write = Write(Action.MERGE, payload=whole, received=time.time())
            _, model = await _outcome(self._submit(grant, WRITE, first.stream, write, first.origin))
        finally:
            self._arriving -= len(summary)
        return pb.MergeSummaryResponse(model=model_to(model) if model else None)

    def _room(self, model: Model, size: int) -> None:
        self.limits.check("max_memory", size / MIB)

    def _is_member(self, name: str) -> bool:
        return self.streams.catalogue.locate(name)[1] is not None

    def _submit(
        self,
        grant: Grant,
        scope: int,
        name: str,
        write: Write,
        origin: pb.Origin,
        fleet: bool = False,
    ) -> "asyncio.Future[Outcome | Exception]":
        keys = write.rows and write.rows.keys
        # A token may be for some members only, and then not for the fleet's named producers.
        if keys and not (fleet or grant.covers(f"{name}/") or origin.named):
            for key in keys.names or [""]:
                grant.require(scope, f"{name}/{key}")
        else:
            self._require(grant, scope, name, fleet)
        return self.streams.write(name, write, origin, fleet)

    def _add(
        self,
        request: pb.AddRowsRequest | pb.StreamRowsRequest,
        grant: Grant,
        blank: Model | None = None,
    ) -> tuple["asyncio.Future[Outcome | Exception]", int]:
        """The answer to come, and the size of the batch."""
        grant.require(WRITE)
        payload = request.rows.SerializeToString()
        self.limits.check("max_message", len(payload) / MIB)
        rows = rows_from(request.rows, time.time())
        write = Write(Action.ADD, None, payload, rows, clocked=not request.rows.x, blank=blank)
        fleet = bool(blank and rows.keys)
        return self._submit(grant, WRITE, request.stream, write, request.origin, fleet), len(
            payload
        )

    async def _wipe(
        self, action: Action, request: pb.DeleteStreamRequest | pb.ResetStreamRequest, grant: Grant
    ) -> pb.Model | None:
        origin = pb.Origin(key=request.key) if request.key else _NO_ORIGIN
        receipt, model = await _outcome(
            self._submit(grant, ADMIN, request.stream, Write(action), origin)
        )
        if not receipt.duplicates:
            _log.info("%s %r", action.name.lower(), request.stream)
        return model_to(model) if model else None

    async def _open(
        self,
        name: str,
        fleet: bool,
        request: pb.CreateStreamRequest | pb.CreateFleetRequest,
        grant: Grant,
    ) -> pb.Model:
        def describe(state: Held) -> tuple[Model, bool]:
            return state.model, isinstance(state, FleetState)

        self._require(grant, READ, name, fleet)
        try:
            model, is_fleet = await self.streams.read(name, describe)
        except StreamNotFoundError:
            options = options_from(request.options, fleet)
            self.limits.check("max_name", 0 if self._is_member(name) else len(name))
            self.limits.check("max_sample", options.sample)
            self.limits.check(
                "max_window", options.window if isinstance(options.window, int) else 0
            )
            write = Write(Action.CREATE, blank=Model.blank(options))
            await _outcome(self._submit(grant, WRITE, name, write, _NO_ORIGIN, fleet))
            model, is_fleet = await self.streams.read(name, describe)
        if is_fleet != fleet:
            raise OptionsConflictError(f"{name!r} exists as a {'fleet' if is_fleet else 'stream'}")
        _require_options(name, model, request, fleet or self._is_member(name))
        return model_to(model)


async def _outcome(answer: "asyncio.Future[Outcome | Exception]") -> Outcome:
    if isinstance(result := await answer, Exception):
        raise result
    return result


def _require_options(
    name: str, model: Model, request: pb.CreateStreamRequest | pb.CreateFleetRequest, fleet: bool
) -> None:
    if request.HasField("options") and (
        differences := model.options.differences(options_from(request.options, fleet))
    ):
        raise OptionsConflictError(f"{name!r} exists with other options: {differences}")
