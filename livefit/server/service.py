"""What the server does, whatever the transport. The proto file documents each method.

Everything runs on one event loop, and no write awaits half-way, so each is atomic.
"""

import asyncio
from collections.abc import AsyncIterator

import numpy as np

from livefit.core import codec
from livefit.core.arguments import check_level
from livefit.core.fit import Fit
from livefit.core.model import Model
from livefit.core.options import Options
from livefit.core.predict import INTERVALS
from livefit.core.state import State
from livefit.errors import OptionsConflictError, UnreachableError
from livefit.server.figures import fit_message, prediction_messages
from livefit.server.streams import Stream, Streams
from livefit.v1 import livefit_pb2 as pb
from livefit.wire import calls
from livefit.wire.estimate import estimate_to
from livefit.wire.model import model_to, optional, options_from
from livefit.wire.rows import as_table, rows_from

_MAX_PAGE = 1000
_MAX_PREDICTIONS = 10_000
_DEFAULT_LEVEL = 0.95


class Service:
    def __init__(self) -> None:
        self._streams = Streams()
        self._stopping = False

    def start(self) -> None:
        """Load the kernels, so that no call waits for them."""
        State(Model.blank(Options())).load_kernels()

    def stop(self) -> None:
        """End every wait for a change."""
        self._stopping = True
        for stream in self._streams.by_name.values():
            stream.changed()

    async def create_stream(self, request: pb.CreateStreamRequest) -> pb.CreateStreamResponse:
        name, options = calls.check_name(request.stream), options_from(request.options)
        if name not in self._streams.by_name:
            self._streams.add(name, State(Model.blank(options)))
        model = self._streams[name].state.model
        if request.HasField("options"):
            _require_options(name, model.options, options)
        return pb.CreateStreamResponse(model=model_to(model))

    async def list_streams(self, request: pb.ListStreamsRequest) -> pb.ListStreamsResponse:
        size = min(request.page_size or _MAX_PAGE, _MAX_PAGE)
        names = self._streams.names(request.prefix, request.page_token, size + 1)
        page = [pb.StreamInfo(name=name, n=self._streams[name].state.n) for name in names[:size]]
        token = names[size - 1] if len(names) > size else ""
        return pb.ListStreamsResponse(streams=page, next_page_token=token)

    async def delete_stream(self, request: pb.DeleteStreamRequest) -> pb.DeleteStreamResponse:
        self._streams.remove(request.stream)
        return pb.DeleteStreamResponse()

    async def reset_stream(self, request: pb.ResetStreamRequest) -> pb.ResetStreamResponse:
        stream = self._streams[request.stream]
        stream.state = State(Model.blank(stream.state.model.options))
        stream.changed()
        return pb.ResetStreamResponse(model=model_to(stream.state.model))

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

    async def merge_summary(self, request: pb.MergeSummaryRequest) -> pb.MergeSummaryResponse:
        stream = self._streams[request.stream]
        stream.state.merge(codec.decode(request.summary))
        stream.changed()
        return pb.MergeSummaryResponse(model=model_to(stream.state.model))

    async def export_summary(self, request: pb.ExportSummaryRequest) -> pb.ExportSummaryResponse:
        return pb.ExportSummaryResponse(summary=codec.encode(self._streams[request.stream].state))

    async def get_fit(self, request: pb.GetFitRequest) -> pb.GetFitResponse:
        level = optional(request, "level", _DEFAULT_LEVEL)
        return pb.GetFitResponse(fit=fit_message(self._streams[request.stream].state, level))

    async def predict(self, request: pb.PredictRequest) -> pb.PredictResponse:
        state = self._streams[request.stream].state
        x = as_table(np.asarray(request.x, np.float64), state.model.p)
        if len(x) > _MAX_PREDICTIONS:
            raise ValueError(f"x may hold at most {_MAX_PREDICTIONS:,} rows, got {len(x):,}")
        kinds = dict(enumerate((INTERVALS[0], *INTERVALS)))
        many = Fit(*state.snapshot()).predict(
            x,
            kinds.get(request.interval, f"number {request.interval}"),
            optional(request, "level", _DEFAULT_LEVEL),
            optional(request, "weight", 1),
            request.original_scale,
        )
        return pb.PredictResponse(predictions=prediction_messages(many))

    async def watch_fit(self, request: pb.WatchFitRequest) -> AsyncIterator[pb.WatchFitResponse]:
        level = check_level(optional(request, "level", _DEFAULT_LEVEL))
        interval = optional(request, "interval", calls.DEFAULT_WATCH_INTERVAL)
        calls.check_seconds(interval, "interval")
        version = 0
        while True:
            stream = await self._other_than(request.stream, version, None)
            version = stream.version
            yield pb.WatchFitResponse(fit=fit_message(stream.state, level))
            await asyncio.sleep(interval)

    async def get_estimate(self, request: pb.GetEstimateRequest) -> pb.GetEstimateResponse:
        stream = self._streams[request.stream]
        if request.known_version:
            wait = calls.check_seconds(request.wait, "wait")
            stream = await self._other_than(request.stream, request.known_version, wait)
        response = estimate_to(*stream.state.snapshot())
        response.version = stream.version
        return response

    def _add(self, name: str, message: pb.Rows) -> pb.Receipt:
        stream, rows = self._streams[name], rows_from(message)
        if not len(rows.y):
            return pb.Receipt()
        skipped = stream.state.learn(*stream.state.model.conform(rows))
        stream.changed()
        return pb.Receipt(used=len(rows.y) - skipped, skipped=skipped)

    async def _other_than(self, name: str, version: int, timeout: float | None) -> Stream:
        """The stream, once it has another version or the time is up."""
        if self._streams[name].version == version and not self._stopping:
            await self._streams[name].next_change(timeout)
        if self._stopping:
            raise UnreachableError("the server is stopping")
        return self._streams[name]


def _require_options(name: str, existing: Options, wanted: Options) -> None:
    if differences := existing.differences(wanted):
        raise OptionsConflictError(f"the stream {name!r} exists with other options: {differences}")
