"""Translate each method of the proto, which documents it, into a call of the engine."""

import asyncio
import contextlib
import re
import time
from collections.abc import AsyncIterator, Callable, Sequence
from typing import Any

from google.protobuf.message import Message

from livefit.core.fit import Fit
from livefit.core.inputs.arguments import check_level
from livefit.core.inputs.span import Span, parse_length, parse_moment
from livefit.core.kernels.entries import policy
from livefit.core.pieces import pieces
from livefit.engine import metrics
from livefit.engine.alerts import Alert, Thresholds
from livefit.engine.engine import Engine
from livefit.engine.grants import WRITE, Grant
from livefit.engine.jobs import Receipt
from livefit.engine.limits import MIB, Limits
from livefit.engine.producers import Origin
from livefit.engine.reads import Query
from livefit.engine.rules import Rule, Rules
from livefit.engine.store import Store
from livefit.engine.writes import Action, Batch, RowsCodec
from livefit.server import bulky, figures
from livefit.server.access import Tokens
from livefit.server.pipeline import in_order, receipt_to
from livefit.v1 import livefit_pb2 as pb
from livefit.wire import SERVICE, calls
from livefit.wire.estimate import estimate_to
from livefit.wire.model import (
    existing,
    goal_from,
    inference_from,
    level_of,
    model_to,
    optional,
    options_from,
    span_from,
)
from livefit.wire.readings import reading_from
from livefit.wire.results import change_to, comparison_to
from livefit.wire.rows import RowsRequest, rows_from, rows_to
from livefit.wire.table import fill_table

_MAX_PAGE = 1000
_BULKY_SAMPLE = 100_000  # Numbers.

ROWS_CODEC = RowsCodec(
    encode=lambda rows: rows_to(rows).SerializeToString(),
    decode=lambda data, received: rows_from(pb.Rows.FromString(data), received),
    canonical=lambda data: pb.Rows.FromString(data).SerializeToString(),
)


class Service:
    def __init__(
        self,
        store: Store | None,
        limits: Limits,
        tokens: Tokens,
        expiry: float,
        rules: Sequence[Rule] = (),
    ) -> None:
        self.engine, self.tokens = Engine(store, limits, expiry, ROWS_CODEC, Rules(rules)), tokens
        self._watched: tuple[Any, ...] = None, None, None  # The next watcher likely gets the same.

    def method(self, name: str) -> Callable[[Any, Grant], Any]:
        """Return the function that serves the proto's method of this name, and times it."""
        act = getattr(self, re.sub("(?<=.)([A-Z])", r"_\1", name).lower())
        if SERVICE.methods_by_name[name].server_streaming:
            return act  # type: ignore[no-any-return]
        latency = metrics.CALLS.labels(name)

        async def timed(request: Any, grant: Grant) -> Any:
            start = time.perf_counter()
            answer = await act(request, grant)
            if not getattr(request, "known_version", 0):  # Waiting for a change is no latency.
                latency.observe(time.perf_counter() - start)
            return answer

        return timed

    async def create_stream(self, request: pb.CreateStreamRequest, grant: Grant) -> Message:
        model, member = await self.engine.open(grant, request.stream, False, _options(request))
        return pb.CreateStreamResponse(
            model=model_to(model), member=member, compiling=policy.is_waiting
        )

    async def create_fleet(self, request: pb.CreateFleetRequest, grant: Grant) -> Message:
        model, _ = await self.engine.open(grant, request.fleet, True, _options(request))
        return pb.CreateFleetResponse(model=model_to(model), compiling=policy.is_waiting)

    async def get_model(self, request: pb.GetModelRequest, grant: Grant) -> Message:
        return pb.GetModelResponse(model=model_to(await self.engine.model(grant, request.stream)))

    async def list_streams(self, request: pb.ListStreamsRequest, grant: Grant) -> Message:
        listing, size = self.engine.listing(grant), min(request.page_size or _MAX_PAGE, _MAX_PAGE)
        if request.fleets:
            found = listing.fleets(request.prefix, request.page_token)
        else:
            found = await listing.counts(
                request.prefix, request.page_token, size + 1, request.where[:]
            )
        page = [pb.StreamInfo(name=name, n=n) for name, n in found[:size]]
        token = page[-1].name if len(found) > size else ""
        return pb.ListStreamsResponse(streams=page, next_page_token=token)

    async def delete_stream(self, request: pb.DeleteStreamRequest, grant: Grant) -> Message:
        await self.engine.erase(grant, request.stream, Action.DELETE, request.key)
        return pb.DeleteStreamResponse()

    async def reset_stream(self, request: pb.ResetStreamRequest, grant: Grant) -> Message:
        model = await self.engine.erase(grant, request.stream, Action.RESET, request.key)
        return pb.ResetStreamResponse(model=model_to(model) if model else None)

    async def forget_rows(self, request: pb.ForgetRowsRequest, grant: Grant) -> Message:
        span = Span.to_forget(optional(request, "start"), optional(request, "end"))
        rows = await self.engine.forget(grant, request.stream, span, request.key, request.dry_run)
        return pb.ForgetRowsResponse(rows=rows)

    async def alter_stream(self, request: pb.AlterStreamRequest, grant: Grant) -> Message:
        changes = dict.fromkeys(request.defaults) | options_from(request.options)
        done = await self.engine.alter(grant, request.stream, changes, request.key)
        model = model_to(done.model) if done.model else None
        return pb.AlterStreamResponse(model=model, notes=done.answer or ["It was altered before."])

    async def rename_stream(self, request: pb.RenameStreamRequest, grant: Grant) -> Message:
        await self.engine.rename(grant, request.stream, request.to, request.key)
        return pb.RenameStreamResponse()

    async def open_producer(self, request: pb.OpenProducerRequest, grant: Grant) -> Message:
        return pb.OpenProducerResponse(producer=await self.engine.open_producer(grant))

    async def close_producer(self, request: pb.CloseProducerRequest, grant: Grant) -> Message:
        self.engine.close_producer(grant, request.producer)
        return pb.CloseProducerResponse()

    async def get_position(self, request: pb.GetPositionRequest, grant: Grant) -> Message:
        progress = await self.engine.progress(grant, request.stream, request.named)
        return pb.GetPositionResponse(position=progress.position, checksum=progress.checksum)

    async def add_rows(self, request: RowsRequest, grant: Grant, create: bool = False) -> Message:
        return pb.AddRowsResponse(receipt=receipt_to(await self._add(request, grant, create)))

    def stream_rows(self, requests: AsyncIterator[RowsRequest], grant: Grant) -> AsyncIterator[Any]:
        self.engine.authorize(grant, WRITE)  # A reader's call ends before its first batch.
        return in_order(requests, lambda request: self._add(request, grant))

    async def merge_summary(
        self, requests: AsyncIterator[pb.MergeSummaryRequest], grant: Grant
    ) -> Message:
        if (first := await anext(requests, None)) is None:
            raise ValueError("summary is needed")

        async def parts(request: pb.MergeSummaryRequest | None) -> AsyncIterator[bytes]:
            while request:
                self.engine.limits.check("max_message", len(piece := request.summary) / MIB)
                yield piece
                request = await anext(requests, None)

        sizes, origin = first.lengths[:], _origin(first.origin)
        done = await self.engine.merge(grant, first.stream, parts(first), sizes, origin)
        return pb.MergeSummaryResponse(model=model_to(done.model) if done.model else None)

    async def export_summary(self, request: pb.ExportSummaryRequest, grant: Grant) -> bytes:
        """Return bare bytes, since a message would copy them. See `Engine.reserve_export`."""
        return await self.engine.export(grant, request.stream)

    async def download_summary(
        self, request: pb.DownloadSummaryRequest, grant: Grant
    ) -> AsyncIterator[Message]:
        async with self.engine.reserve_export(grant, request.stream):
            for piece in pieces(await self.engine.export(grant, request.stream), MIB):
                yield pb.DownloadSummaryResponse(piece=piece)

    async def download_backup(
        self, request: pb.DownloadBackupRequest, grant: Grant
    ) -> AsyncIterator[Message]:
        async with contextlib.aclosing(self.engine.backup(grant)) as copy:
            async for piece in copy:
                yield pb.DownloadBackupResponse(piece=piece)

    async def list_alerts(self, request: pb.ListAlertsRequest, grant: Grant) -> Message:
        lengths = {name: optional(request, name) for name in Thresholds._fields}
        given = {name: parse_length(v, name) for name, v in lengths.items() if v is not None}
        found, watched = await self.engine.alerts(grant, request.prefix, Thresholds(**given))
        alerts = [
            existing(Alert._fields, a._replace(kind=f"ALERT_KIND_{a.kind.upper()}")) for a in found
        ]
        return pb.ListAlertsResponse(alerts=alerts, watched=watched)

    async def get_fit(self, request: pb.GetFitRequest, grant: Grant) -> Message:
        answer = await self.engine.read(grant, request.stream, _query(request))
        return pb.GetFitResponse(fit=figures.fit_message(answer.snapshot, level_of(request)))

    async def get_fleet_table(self, request: pb.GetFleetTableRequest, grant: Grant) -> Message:
        # A token is "/<last key>", since a key may be empty.
        after = request.page_token[1:] if request.page_token else None
        goal = goal_from(request.time_to) if request.HasField("time_to") else None
        table, more = await self.engine.table(
            grant,
            request.fleet,
            after,
            request.page_size,
            inference_from(request.inference),
            goal,
            span_from(request),
            request.where[:],
        )
        page: pb.GetFleetTableResponse = await asyncio.to_thread(
            fill_table, pb.GetFleetTableResponse(), table
        )
        page.next_page_token = f"/{page.keys[-1]}" if more else ""
        return page

    async def get_history(self, request: pb.GetHistoryRequest, grant: Grant) -> Any:
        every, span = parse_length(request.every, "every"), span_from(request) or Span()
        inference = inference_from(request.inference)
        table = await self.engine.periods(grant, request.stream, every, span, inference)
        return await asyncio.to_thread(fill_table, pb.GetHistoryResponse(), table)

    async def get_change(self, request: pb.GetChangeRequest, grant: Grant) -> Message:
        at, span = parse_moment(optional(request, "at"), "at"), span_from(request) or Span()
        level = check_level(level_of(request))
        return change_to(await self.engine.change(grant, request.stream, at, span, level))

    async def compare_members(self, request: pb.CompareMembersRequest, grant: Grant) -> Message:
        term, level, span = (
            optional(request, "term"),
            check_level(level_of(request)),
            span_from(request),
        )
        found = await self.engine.compare(
            grant, request.fleet, request.prefix, term, level, span, request.where[:]
        )
        return await asyncio.to_thread(comparison_to, found)

    async def get_diagnostics(self, request: pb.GetDiagnosticsRequest, grant: Grant) -> Message:
        answer = await self.engine.read(
            grant, request.stream, Query(sample=True, span=span_from(request))
        )
        is_bulky = answer.sample is not None and answer.sample.size > _BULKY_SAMPLE
        return await bulky.build(is_bulky, figures.diagnostics_message, answer, request.points)

    async def predict(self, request: pb.PredictRequest, grant: Grant) -> Message:
        query = _query(request)
        if request.total and not request.independent:
            query = query._replace(inference="robust")
        answer = await self.engine.read(grant, request.stream, query)
        return await asyncio.to_thread(figures.predictions, Fit(*answer.snapshot), request)

    async def solve(self, request: pb.SolveRequest, grant: Grant) -> Message:
        answer = await self.engine.read(grant, request.stream, _query(request))
        return await asyncio.to_thread(figures.solutions, Fit(*answer.snapshot), request)

    async def test_terms(self, request: pb.TestTermsRequest, grant: Grant) -> Message:
        answer = await self.engine.read(grant, request.stream, _query(request))
        return await asyncio.to_thread(figures.tests, Fit(*answer.snapshot), request)

    async def time_to(self, request: pb.TimeToRequest, grant: Grant) -> Message:
        query = _query(request)
        found = await self.engine.inspect(grant, request.stream, query.inference, query.span)
        if found.refusal:
            raise ValueError(found.refusal)
        return await asyncio.to_thread(figures.forecast_message, found, goal_from(request.goal))

    async def watch_fit(self, request: pb.WatchFitRequest, grant: Grant) -> AsyncIterator[Message]:
        level = check_level(level_of(request))
        interval = optional(request, "interval", calls.DEFAULT_WATCH_INTERVAL)
        calls.check_seconds(interval, "interval")
        answers = self.engine.watch(grant, request.stream, _query(request))
        async with contextlib.aclosing(answers):
            async for answer in answers:
                if self._watched[0] is not answer or self._watched[1] != level:
                    fit = figures.fit_message(answer.snapshot, level)
                    self._watched = answer, level, pb.WatchFitResponse(fit=fit)
                yield self._watched[2]
                await asyncio.sleep(interval)

    async def get_estimate(self, request: pb.GetEstimateRequest, grant: Grant) -> Message:
        query, answer = _query(request, request.sample), None
        if request.known_version:
            wait = calls.check_seconds(request.wait, "wait")
            answers = self.engine.watch(grant, request.stream, query.probe, request.known_version)
            with contextlib.suppress(TimeoutError):
                async with contextlib.aclosing(answers), asyncio.timeout(wait):
                    answer = await anext(answers)
        if answer is None or query.probe is not query:
            answer = await self.engine.read(grant, request.stream, query)
        response = estimate_to(*answer.snapshot)
        response.version = answer.version
        if answer.sample is not None:
            response.sample.extend(answer.sample.ravel().tolist())
            if (course := answer.snapshot[1].course) and course.stretches is not None:
                response.stretches.extend(course.stretches.ravel().tolist())
        return response

    def _add(
        self, request: RowsRequest, grant: Grant, create: bool = False
    ) -> asyncio.Future[Receipt]:
        self.engine.limits.check("max_message", len(request.encoded) / MIB)
        rows = reading_from(request.rows, now := time.time()) or rows_from(request.rows, now)
        batch = Batch(rows, request.encoded, not request.rows.x)
        return self.engine.add(grant, request.stream, batch, _origin(request.origin), create)


def _options(request: pb.CreateStreamRequest | pb.CreateFleetRequest) -> dict[str, Any] | None:
    return options_from(request.options) if request.HasField("options") else None


def _origin(message: pb.Origin) -> Origin:
    if producer := message.producer:  # The commonest, and a third of the cost.
        return Origin(producer, None, None, None, message.position, message.after_gap)
    fields: dict[str, Any] = {field.name: value for field, value in message.ListFields()}
    if "row_ids" in fields:
        fields["row_ids"] = message.row_ids.ids
    return Origin(**fields)


def _query(request: Any, sample: bool = False) -> Query:
    inference, without = inference_from(request.inference), None
    if hasattr(request, "without") and request.HasField("without"):
        without = rows_from(request.without)
    return Query(inference, without, sample, span_from(request))
