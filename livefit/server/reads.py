"""The calls of the service that change nothing."""

import asyncio
import bisect
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from typing import Any, TypeVar

from livefit.core.estimate import STATUS, F
from livefit.core.inputs.arguments import check_level
from livefit.core.layout import Floats
from livefit.core.readings.fit import Fit
from livefit.core.states import codec
from livefit.core.states.fleet_state import FleetState
from livefit.core.states.state import Snapshot, State
from livefit.errors import UnreachableError
from livefit.server import figures
from livefit.server.access import READ, Grant
from livefit.server.exports import Exports
from livefit.server.limits import MIB, Limits
from livefit.server.listing import list_fleets, list_streams
from livefit.server.streams import Streams
from livefit.server.writes import Held
from livefit.v1 import livefit_pb2 as pb
from livefit.wire import calls
from livefit.wire.estimate import estimate_to
from livefit.wire.model import (
    DEFAULT_LEVEL,
    goal_from,
    inference_from,
    model_to,
    optional,
)
from livefit.wire.rows import rows_from
from livefit.wire.table import page_to

Result = TypeVar("Result")

_MAX_TABLE_PAGE = 2500  # With the longest keys, still under a client's default limit.
_QUICK_BYTES = 4 * MIB  # A larger window is read in a thread.
_RECHECK_SECONDS = 0.05  # For the watchers of a member, whom the whole fleet's rows would wake.


class Reads:
    def __init__(self, streams: Streams, limits: Limits) -> None:
        self.streams, self.limits = streams, limits
        self.exports = Exports(streams)
        self.watchers = 0
        self._stopping = False

    def stop(self) -> None:
        """End every wait for a change."""
        self._stopping = True
        for entry in self.streams.catalogue.entries.values():
            entry.changed()

    async def get_model(self, request: pb.GetModelRequest, grant: Grant) -> pb.GetModelResponse:
        model = await self._look(grant, request.stream, lambda state: state.model)
        return pb.GetModelResponse(model=model_to(model))

    async def list_streams(
        self, request: pb.ListStreamsRequest, grant: Grant
    ) -> pb.ListStreamsResponse:
        if request.fleets:
            return list_fleets(self.streams, request, grant)
        return await list_streams(self.streams, request, grant)

    async def export_summary(self, request: pb.ExportSummaryRequest, grant: Grant) -> bytes:
        """Return bare bytes, since a message would copy them. Callers reserve room in `exports`."""
        return await self._look(grant, request.stream, codec.encode, True)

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

    def _require(self, grant: Grant, scope: int, name: str, fleet: bool = False) -> None:
        """A fleet stands for all its members."""
        grant.require(scope, f"{name}/" if fleet or name in self.streams.catalogue.fleets else name)

    def _look(
        self, grant: Grant, name: str, look: Callable[[Held], Result], slow: bool = False
    ) -> Awaitable[Result]:
        self._require(grant, READ, name)
        return self.streams.read(name, look, slow)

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


def _version(snapshot: Snapshot) -> int:
    """The same in every mode of inference: robust changes only the status, f and root."""
    _, estimate, skipped = snapshot
    known = estimate.values[: estimate.offsets[1]].tobytes()
    parts = known[: 8 * STATUS], known[8 * STATUS + 8 : 8 * F], known[8 * F + 8 :]
    watch = b"" if estimate.watch is None else estimate.watch.tobytes()
    return hash((*parts, watch, *skipped)) % 2**64 or 1
