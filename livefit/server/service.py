"""What the server does, whatever the transport. The proto file documents each method.

Everything runs on one event loop, and no write awaits half-way, so each is atomic.
"""

import asyncio
import bisect
import contextlib
from collections.abc import AsyncIterator
from itertools import islice

import numpy as np

import livefit
from livefit.core.estimate import STATUS, F
from livefit.core.inputs.arguments import check_level
from livefit.core.inputs.keys import parse_key
from livefit.core.model import Model
from livefit.core.readings.fit import Fit
from livefit.core.readings.predict import INTERVALS
from livefit.core.states import codec
from livefit.core.states.fleet_state import FleetState
from livefit.core.states.kinds import new_fleet, new_state
from livefit.core.states.state import Snapshot, State
from livefit.errors import OptionsConflictError, UnreachableError
from livefit.server import warmup
from livefit.server.figures import (
    diagnostics_message,
    fit_message,
    forecast_message,
    prediction_messages,
    solution_messages,
)
from livefit.server.streams import Streams
from livefit.v1 import livefit_pb2 as pb
from livefit.wire import calls
from livefit.wire.estimate import estimate_to
from livefit.wire.model import (
    DEFAULT_LEVEL,
    choice_from,
    goal_from,
    inference_from,
    model_to,
    optional,
    options_from,
)
from livefit.wire.rows import as_table, rows_from
from livefit.wire.table import page_to

_MAX_PAGE = 1000
_MAX_TABLE_PAGE = 2500  # With the longest keys, still under a client's default limit.
_MAX_PREDICTIONS = 10_000
_MAX_SUMMARY_BYTES = 2**30


class Service:
    def __init__(self) -> None:
        self._streams = Streams()
        self._stopping = False

    def start(self) -> None:
        """Load the commonest kernels, so that no call waits for them."""
        warmup.load_common()

    def stop(self) -> None:
        """End every wait for a change."""
        self._stopping = True
        for entry in self._streams.entries.values():
            entry.changed()

    async def create_stream(self, request: pb.CreateStreamRequest) -> pb.CreateStreamResponse:
        name = request.stream
        if not self._streams.fleet_of(name):
            await self._create(calls.check_name(name), request.options, False)
        if member := self._streams.fleet_of(name):
            _require_options(name, member[0].model, request, True)
            member[0].enrol([parse_key(member[1])])
        return pb.CreateStreamResponse(
            model=self._opened(name, State, request), member=bool(member)
        )

    async def create_fleet(self, request: pb.CreateFleetRequest) -> pb.CreateFleetResponse:
        await self._create(calls.check_fleet_name(request.fleet), request.options, True)
        return pb.CreateFleetResponse(model=self._opened(request.fleet, FleetState, request))

    async def get_model(self, request: pb.GetModelRequest) -> pb.GetModelResponse:
        return pb.GetModelResponse(model=model_to(self._streams.any(request.stream).model))

    async def list_streams(self, request: pb.ListStreamsRequest) -> pb.ListStreamsResponse:
        size, streams = min(request.page_size or _MAX_PAGE, _MAX_PAGE), self._streams
        find = streams.fleet_names if request.fleets else streams.names
        names = list(islice(find(request.prefix, request.page_token), size + 1))
        page = [pb.StreamInfo(name=name, n=streams.any(name).n) for name in names[:size]]
        token = names[size - 1] if len(names) > size else ""
        return pb.ListStreamsResponse(streams=page, next_page_token=token)

    async def delete_stream(self, request: pb.DeleteStreamRequest) -> pb.DeleteStreamResponse:
        self._streams.remove(request.stream)
        return pb.DeleteStreamResponse()

    async def reset_stream(self, request: pb.ResetStreamRequest) -> pb.ResetStreamResponse:
        entry, key = self._streams.find(request.stream)
        if key is None:
            entry.state = type(entry.state)(Model.blank(entry.state.model.options))
        else:
            self._streams.stream(request.stream).clear()
        entry.changed()
        return pb.ResetStreamResponse(model=model_to(entry.state.model))

    async def add_rows(self, request: pb.AddRowsRequest) -> pb.AddRowsResponse:
        return pb.AddRowsResponse(receipt=self._add(request.stream, request.rows))

    async def stream_rows(
        self, requests: AsyncIterator[pb.StreamRowsRequest]
    ) -> AsyncIterator[pb.StreamRowsResponse]:
        async for request in requests:
            try:
                response = pb.StreamRowsResponse(receipt=self._add(request.stream, request.rows))
            except calls.EXPECTED_ERRORS as error:
                code, message = calls.status_of(error)
                refusal = pb.Refusal(code=code.value[0], message=message)
                response = pb.StreamRowsResponse(refusal=refusal)
            yield response

    async def merge_summary(
        self, requests: AsyncIterator[pb.MergeSummaryRequest]
    ) -> pb.MergeSummaryResponse:
        name, summary = "", bytearray()
        async for request in requests:
            name = name or request.stream
            summary += request.summary
            if len(summary) > _MAX_SUMMARY_BYTES:
                raise ValueError("summary may have at most 1 GiB")
        entry, key = self._streams.find(name)
        if isinstance(entry.state, State):
            entry.state.merge(codec.decode_state(summary))
        elif key is None:
            entry.state.merge(codec.decode_fleet(summary))
        else:
            entry.state.merge_member(key, codec.decode_state(summary))
        entry.changed()
        return pb.MergeSummaryResponse(model=model_to(entry.state.model))

    async def export_summary(self, request: pb.ExportSummaryRequest) -> pb.ExportSummaryResponse:
        return pb.ExportSummaryResponse(summary=codec.encode(self._streams.any(request.stream)))

    async def get_fit(self, request: pb.GetFitRequest) -> pb.GetFitResponse:
        snapshot = self._read(request)
        return pb.GetFitResponse(
            fit=fit_message(snapshot, optional(request, "level", DEFAULT_LEVEL))
        )

    async def get_diagnostics(self, request: pb.GetDiagnosticsRequest) -> pb.GetDiagnosticsResponse:
        state = self._streams.stream(request.stream)
        evidence = Fit(*state.snapshot()), state.sampled()
        checked = await asyncio.to_thread(diagnostics_message, *evidence, request.points)
        return pb.GetDiagnosticsResponse(diagnostics=checked)

    async def get_fleet_table(self, request: pb.GetFleetTableRequest) -> pb.GetFleetTableResponse:
        fleet = self._streams.fleet(request.fleet)
        most = _MAX_TABLE_PAGE // (1 + fleet.model.k // 8)
        # A token is "/<last key>", since a key may be empty.
        token, every = request.page_token, fleet.keys()
        start = bisect.bisect_right(every, token[1:]) if token else 0
        keys = every[start : start + min(request.page_size or most, most)]
        goal = goal_from(request.time_to) if request.HasField("time_to") else None
        page = page_to(fleet.table(keys, inference_from(request.inference), goal))
        page.next_page_token = f"/{keys[-1]}" if start + len(keys) < len(every) else ""
        return page

    async def predict(self, request: pb.PredictRequest) -> pb.PredictResponse:
        state = self._streams.stream(request.stream)
        x = as_table(np.asarray(request.x, np.float64), state.model.p)
        if len(x) > _MAX_PREDICTIONS:
            raise ValueError(f"x may hold at most {_MAX_PREDICTIONS:,} rows, got {len(x):,}")
        many = Fit(*state.snapshot(inference_from(request.inference))).predict(
            x,
            choice_from(request.interval, "interval", INTERVALS, "confidence"),
            optional(request, "level", DEFAULT_LEVEL),
            optional(request, "weight", 1),
            request.original_scale,
        )
        return pb.PredictResponse(predictions=prediction_messages(many))

    async def solve(self, request: pb.SolveRequest) -> pb.SolveResponse:
        state = self._streams.stream(request.stream)
        if len(request.y) > _MAX_PREDICTIONS:
            raise ValueError(f"y may hold at most {_MAX_PREDICTIONS:,} readings")
        given = {c.name: c.values[0] if len(c.values) == 1 else c.values[:] for c in request.given}
        many = await asyncio.to_thread(
            Fit(*state.snapshot(inference_from(request.inference))).solve,
            np.asarray(request.y, np.float64),
            choice_from(request.interval, "interval", INTERVALS, "prediction"),
            optional(request, "level", DEFAULT_LEVEL),
            given or None,
            optional(request, "weight", 1),
        )
        return pb.SolveResponse(solutions=solution_messages(many))

    async def time_to(self, request: pb.TimeToRequest) -> pb.TimeToResponse:
        state, checks = self._streams.stream(request.stream), None
        if not request.HasField("goal"):
            raise ValueError("goal is needed")
        with contextlib.suppress(ValueError):  # It keeps no sample.
            evidence = Fit(*state.snapshot()), state.sampled()
            checks = lambda: livefit.Diagnostics(*evidence)  # noqa: E731
        fit = Fit(*state.snapshot(inference_from(request.inference)), checks)
        return await asyncio.to_thread(forecast_message, fit, goal_from(request.goal))

    async def watch_fit(self, request: pb.WatchFitRequest) -> AsyncIterator[pb.WatchFitResponse]:
        level = check_level(optional(request, "level", DEFAULT_LEVEL))
        interval = optional(request, "interval", calls.DEFAULT_WATCH_INTERVAL)
        calls.check_seconds(interval, "interval")
        version, inference = 0, inference_from(request.inference)
        while True:
            await self._change_from(request.stream, version)
            snapshot = self._streams.stream(request.stream).snapshot(inference)
            version = _version(snapshot)
            yield pb.WatchFitResponse(fit=fit_message(snapshot, level))
            await asyncio.sleep(interval)

    async def get_estimate(self, request: pb.GetEstimateRequest) -> pb.GetEstimateResponse:
        if request.known_version:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(calls.check_seconds(request.wait, "wait")):
                    await self._change_from(request.stream, request.known_version)
        snapshot = self._read(request)
        response = estimate_to(*snapshot)
        response.version = _version(snapshot)
        if request.sample:
            response.sample.extend(self._streams.stream(request.stream).sampled().ravel().tolist())
        return response

    def _read(self, request: pb.GetFitRequest | pb.GetEstimateRequest) -> Snapshot:
        state, inference = self._streams.stream(request.stream), inference_from(request.inference)
        if not request.HasField("without"):
            return state.snapshot(inference)
        if inference != "classical":
            raise ValueError("without gives only classical inference")
        return state.without(rows_from(request.without))

    async def _create(self, name: str, message: pb.Options, fleet: bool) -> None:
        if name not in self._streams.entries:
            options = options_from(message, fleet)
            if fleet or options.memory or options.alarm_level:
                await asyncio.to_thread(warmup.load_for, options, fleet)
            if name not in self._streams.entries and not self._streams.fleet_of(name):
                self._streams.add(name, (new_fleet if fleet else new_state)(Model.blank(options)))

    def _opened(
        self, name: str, kind: type, request: pb.CreateStreamRequest | pb.CreateFleetRequest
    ) -> pb.Model:
        state = self._streams.any(name)
        if not isinstance(state, kind):
            other = "stream" if isinstance(state, State) else "fleet"
            raise OptionsConflictError(f"{name!r} exists as a {other}")
        _require_options(
            name, state.model, request, kind is FleetState or bool(self._streams.fleet_of(name))
        )
        return model_to(state.model)

    def _add(self, name: str, message: pb.Rows) -> pb.Receipt:
        (entry, key), rows = self._streams.find(name), rows_from(message)
        if not len(rows.y):
            return pb.Receipt()
        if bool(rows.keys) != (isinstance(entry.state, FleetState) and key is None):
            raise ValueError("keys must be given for a fleet, and only for one")
        state = entry.state
        skipped = state.learn(*state.model.conform(rows if key is None else rows.under(key)))
        entry.changed()
        return pb.Receipt(used=len(rows.y) - skipped, skipped=skipped)

    async def _change_from(self, name: str, version: int) -> None:
        """Wait until the stream has another version. Other members' rows give it none."""
        while not self._stopping:
            if _version(self._streams.stream(name).snapshot()) != version:
                return
            await self._streams.find(name)[0].next_change()
        raise UnreachableError("the server is stopping")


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
