"""What the server does, whatever the transport. The proto file documents each method.

Each takes a request and the caller's grant, which `_look` and `_submit` check.
"""

import asyncio
import bisect
import contextlib
import inspect
import logging
import re
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from typing import Any, TypeVar

from livefit.core.estimate import STATUS, F
from livefit.core.inputs.arguments import check_level
from livefit.core.inputs.keys import parse_key
from livefit.core.layout import Floats
from livefit.core.model import Model
from livefit.core.readings.fit import Fit
from livefit.core.states import codec
from livefit.core.states.fleet_state import FleetState
from livefit.core.states.state import Snapshot, State
from livefit.errors import OptionsConflictError, StreamNotFoundError, UnreachableError
from livefit.server import figures, metrics, warmup, writes
from livefit.server.access import ADMIN, READ, WRITE, Grant, Tokens
from livefit.server.limits import MIB, Limits
from livefit.server.listing import list_fleets, list_streams
from livefit.server.logs import refusal
from livefit.server.pipeline import in_order
from livefit.server.producers import source_of
from livefit.server.store import Store
from livefit.server.streams import Outcome, Streams
from livefit.server.writes import Action, Held, Write
from livefit.v1 import livefit_pb2 as pb
from livefit.wire import calls
from livefit.wire.estimate import estimate_to
from livefit.wire.model import (
    DEFAULT_LEVEL,
    goal_from,
    inference_from,
    model_to,
    optional,
    options_from,
)
from livefit.wire.rows import rows_from
from livefit.wire.table import page_to

Result = TypeVar("Result")

_MAX_TABLE_PAGE = 2500  # With the longest keys, still under a client's default limit.
_QUICK_BYTES = 4 * MIB  # A larger window is read in a thread.
_RECHECK_SECONDS = 0.05  # For the watchers of a member, whom the whole fleet's rows would wake.
_NO_ORIGIN = pb.Origin()

_log = logging.getLogger(__name__)


class Service:
    def __init__(
        self, store: Store | None, limits: Limits, tokens: Tokens, producer_expiry: float
    ) -> None:
        """Checks the whole store, and loads the commonest kernels so that no call waits."""
        self.limits, self.tokens = limits, tokens
        self.streams = Streams(store, limits, producer_expiry)
        self.watchers = 0
        self._arriving = 0  # Bytes of summaries on their way in.
        self._stopping = False
        warmup.load_common()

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

    def stop(self) -> None:
        """End every wait for a change."""
        self._stopping = True
        for entry in self.streams.catalogue.entries.values():
            entry.changed()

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

    async def get_model(self, request: pb.GetModelRequest, grant: Grant) -> pb.GetModelResponse:
        model = await self._look(grant, request.stream, lambda state: state.model)
        return pb.GetModelResponse(model=model_to(model))

    async def list_streams(
        self, request: pb.ListStreamsRequest, grant: Grant
    ) -> pb.ListStreamsResponse:
        if request.fleets:
            return list_fleets(self.streams, request, grant)
        return await list_streams(self.streams, request, grant)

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
                    code, message = refusal(result)
                    yield pb.StreamRowsResponse(
                        refusal=pb.Refusal(code=code.value[0], message=message)
                    )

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
            write = Write(Action.MERGE, payload=whole)
            _, model = await _outcome(self._submit(grant, WRITE, first.stream, write, first.origin))
        finally:
            self._arriving -= len(summary)
        return pb.MergeSummaryResponse(model=model_to(model) if model else None)

    async def export_summary(
        self, request: pb.ExportSummaryRequest, grant: Grant
    ) -> pb.ExportSummaryResponse:
        return pb.ExportSummaryResponse(
            summary=await self._look(grant, request.stream, codec.encode, True)
        )

    async def get_fit(self, request: pb.GetFitRequest, grant: Grant) -> pb.GetFitResponse:
        snapshot, _ = await self.evidence(request, grant)
        return pb.GetFitResponse(
            fit=figures.fit_message(snapshot, optional(request, "level", DEFAULT_LEVEL))
        )

    async def get_diagnostics(
        self, request: pb.GetDiagnosticsRequest, grant: Grant
    ) -> pb.GetDiagnosticsResponse:
        snapshot, sample = await self.evidence(
            pb.GetEstimateRequest(stream=request.stream), grant, True
        )
        checked = await asyncio.to_thread(
            figures.diagnostics_message, Fit(*snapshot), sample, request.points
        )
        return pb.GetDiagnosticsResponse(diagnostics=checked)

    async def get_fleet_table(
        self, request: pb.GetFleetTableRequest, grant: Grant
    ) -> pb.GetFleetTableResponse:
        def read_page(fleet: Held) -> pb.GetFleetTableResponse:
            if not isinstance(fleet, FleetState):
                raise ValueError(f"{request.fleet!r} is a stream, not a fleet")
            most = _MAX_TABLE_PAGE // (1 + fleet.model.k // 8)
            # A token is "/<last key>", since a key may be empty.
            token, every = request.page_token, fleet.keys()
            start = bisect.bisect_right(every, token[1:]) if token else 0
            keys = every[start : start + min(request.page_size or most, most)]
            goal = goal_from(request.time_to) if request.HasField("time_to") else None
            page = page_to(fleet.table(keys, inference_from(request.inference), goal))
            page.next_page_token = f"/{keys[-1]}" if start + len(keys) < len(every) else ""
            return page

        return await self._look(grant, request.fleet, read_page, True)

    async def predict(self, request: pb.PredictRequest, grant: Grant) -> pb.PredictResponse:
        fit = Fit(*(await self.evidence(request, grant))[0])
        return await asyncio.to_thread(figures.predictions, fit, request)

    async def solve(self, request: pb.SolveRequest, grant: Grant) -> pb.SolveResponse:
        fit = Fit(*(await self.evidence(request, grant))[0])
        return await asyncio.to_thread(figures.solutions, fit, request)

    async def time_to(self, request: pb.TimeToRequest, grant: Grant) -> pb.TimeToResponse:
        snapshot, _ = await self.evidence(request, grant)
        if not request.HasField("goal"):
            raise ValueError("goal is needed")
        evidence = None
        with contextlib.suppress(ValueError):  # It keeps no sample.
            evidence = await self.evidence(
                pb.GetEstimateRequest(stream=request.stream), grant, True
            )
        return await asyncio.to_thread(
            figures.forecast_message, snapshot, evidence, goal_from(request.goal)
        )

    async def watch_fit(
        self, request: pb.WatchFitRequest, grant: Grant
    ) -> AsyncIterator[pb.WatchFitResponse]:
        level = check_level(optional(request, "level", DEFAULT_LEVEL))
        interval = optional(request, "interval", calls.DEFAULT_WATCH_INTERVAL)
        calls.check_seconds(interval, "interval")
        version = 0
        with self._watching(grant, request.stream):
            while True:
                await self._change_from(grant, request.stream, version)
                snapshot, _ = await self.evidence(request, grant)
                version = _version(snapshot)
                yield pb.WatchFitResponse(fit=figures.fit_message(snapshot, level))
                await asyncio.sleep(interval)

    async def get_estimate(
        self, request: pb.GetEstimateRequest, grant: Grant
    ) -> pb.GetEstimateResponse:
        if request.known_version:
            with self._watching(grant, request.stream), contextlib.suppress(TimeoutError):
                async with asyncio.timeout(calls.check_seconds(request.wait, "wait")):
                    await self._change_from(grant, request.stream, request.known_version)
        snapshot, sample = await self.evidence(request, grant, request.sample)
        response = estimate_to(*snapshot)
        response.version = _version(snapshot)
        if request.sample:
            response.sample.extend(sample.ravel().tolist())
        return response

    def _room(self, model: Model, size: int) -> None:
        self.limits.check("max_memory", size / MIB)

    def _is_member(self, name: str) -> bool:
        return self.streams.catalogue.locate(name)[1] is not None

    def _require(self, grant: Grant, scope: int, name: str, fleet: bool = False) -> None:
        """A fleet stands for all its members."""
        grant.require(scope, f"{name}/" if fleet or name in self.streams.catalogue.fleets else name)

    def _look(
        self, grant: Grant, name: str, look: Callable[[Held], Result], slow: bool = False
    ) -> Awaitable[Result]:
        self._require(grant, READ, name)
        return self.streams.read(name, look, slow)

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
        if keys and not (grant.covers(f"{name}/") or origin.named):
            for key in keys.names or [""]:
                grant.require(scope, f"{name}/{key}")
        else:
            self._require(grant, scope, name, fleet)
        return self.streams.write(name, write, origin, fleet)

    def _add(
        self, request: pb.AddRowsRequest | pb.StreamRowsRequest, grant: Grant
    ) -> tuple["asyncio.Future[Outcome | Exception]", int]:
        """The answer to come, and the size of the batch."""
        grant.require(WRITE)
        payload = request.rows.SerializeToString()
        self.limits.check("max_message", len(payload) / MIB)
        rows = rows_from(request.rows, time.time())
        write = Write(Action.ADD, None, payload, rows)
        return self._submit(grant, WRITE, request.stream, write, request.origin), len(payload)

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

    async def evidence(
        self, request: Any, grant: Grant, sampled: bool = False
    ) -> tuple[Snapshot, Any]:
        """The snapshot that a request asks for, and the sampled rows if those are wanted."""
        name, inference = request.stream, inference_from(request.inference)
        without = (
            rows_from(request.without)
            if hasattr(request, "without") and request.HasField("without")
            else None
        )
        if without and inference != "classical":
            raise ValueError("without gives only classical inference")

        def look(state: Held) -> tuple[Snapshot, Floats | None]:
            if not isinstance(state, State):
                raise ValueError(f"{name!r} is a fleet: name a member, as in '{name}/<key>'")
            snapshot = state.without(without) if without else state.snapshot(inference)
            return snapshot, state.sampled() if sampled else None

        entry = self.streams.catalogue.locate(name)[0]
        large = bool(
            entry and entry.size > _QUICK_BYTES and entry.state and entry.state.model.options.window
        )
        return await self._look(grant, name, look, large or sampled or inference == "robust")

    @contextlib.contextmanager
    def _watching(self, grant: Grant, name: str) -> Iterator[None]:
        self._require(grant, READ, name)
        self.limits.check("max_watchers", self.watchers + 1)
        self.watchers += 1
        try:
            yield
        finally:
            self.watchers -= 1

    async def _change_from(self, grant: Grant, name: str, version: int) -> None:
        """Wait until the stream has another version. Other members' rows give it none."""
        request = pb.GetEstimateRequest(stream=name)
        while not self._stopping:
            entry, key = self.streams.catalogue.locate(name)
            change = entry.change() if entry else None
            if _version((await self.evidence(request, grant))[0]) != version or not change:
                return
            if key is not None:
                await asyncio.sleep(_RECHECK_SECONDS)
            await change.wait()
        raise UnreachableError("the server is stopping")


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


def _version(snapshot: Snapshot) -> int:
    """The same in every mode of inference: robust changes only the status, f and root."""
    _, estimate, skipped = snapshot
    known = estimate.values[: estimate.offsets[1]].tobytes()
    parts = known[: 8 * STATUS], known[8 * STATUS + 8 : 8 * F], known[8 * F + 8 :]
    watch = b"" if estimate.watch is None else estimate.watch.tobytes()
    return hash((*parts, watch, *skipped)) % 2**64 or 1
